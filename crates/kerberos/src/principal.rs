//! Principals as Hadoop writes them, and its `_HOST`.

use std::net::IpAddr;

const ANY_HOST: &str = "_HOST";

/// `first[/host][@REALM]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Principal<'a> {
    /// A user or a service.
    pub first: &'a str,
    pub host: Option<&'a str>,
    pub realm: Option<&'a str>,
}

impl<'a> Principal<'a> {
    /// `None` for an empty part, a third part, or an escape, by which one name could pass for another.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (name, realm) = text.split_once('@').map_or((text, None), |(name, realm)| (name, Some(realm)));
        let (first, host) = name.split_once('/').map_or((name, None), |(first, host)| (first, Some(host)));
        let is_plain = |part: &str| !part.is_empty() && !part.contains(['/', '@', '\\']);
        [Some(first), host, realm].into_iter().flatten().all(is_plain).then_some(Self { first, host, realm })
    }

    /// Whether this is `pattern`, in which `_HOST` stands for any host and no realm for `default_realm`.
    pub fn matches(&self, pattern: &Principal<'_>, default_realm: &str) -> bool {
        self.first == pattern.first
            && (self.host == pattern.host || self.host.is_some() && pattern.host == Some(ANY_HOST))
            && self.realm == Some(pattern.realm.unwrap_or(default_realm))
    }
}

/// `pattern` with the name of `host` for its `_HOST`.
pub fn with_host(pattern: &str, host: &str) -> String {
    match Principal::parse(pattern) {
        Some(Principal { first, host: Some(ANY_HOST), realm }) => {
            format!("{first}/{}{}", host_name(host), realm.map(|realm| format!("@{realm}")).unwrap_or_default())
        }
        _ => pattern.to_owned(),
    }
}

/// The name that `host` has in principals: a name in lower case, an address's name in DNS, and for `0.0.0.0` this
/// machine's full name.
pub fn host_name(host: &str) -> String {
    let found = match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) if address.is_unspecified() => own_name(),
        Ok(address) => dns_lookup::lookup_addr(&address).ok(),
        Err(_) => None,
    };
    found.as_deref().unwrap_or(host).to_ascii_lowercase()
}

fn own_name() -> Option<String> {
    let short = dns_lookup::get_hostname().ok()?;
    let address = dns_lookup::lookup_host(&short).ok().and_then(|addresses| addresses.min_by_key(IpAddr::is_ipv6));
    Some(address.and_then(|address| dns_lookup::lookup_addr(&address).ok()).unwrap_or(short))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_second_part_stands_for_the_host() {
        assert_eq!(with_host("rm/_HOST@A.TEST", "One.Example"), "rm/one.example@A.TEST");
        assert_eq!(with_host("rm/_HOST", "one"), "rm/one");
        assert_eq!(with_host("rm/x_HOST@A.TEST", "one"), "rm/x_HOST@A.TEST");
    }

    #[test]
    fn a_pattern_fixes_the_service_and_the_realm() {
        let matches = |name, pattern| Principal::parse(name).unwrap().matches(&Principal::parse(pattern).unwrap(), "A");
        assert!(matches("nm/one@A", "nm/_HOST@A") && matches("nm/one@A", "nm/_HOST") && matches("nm@B", "nm@B"));
        for other in ["nm@A", "nm/one@B", "ada/one@A"] {
            assert!(!matches(other, "nm/_HOST"), "{other}");
        }
        assert!(!matches("nm/two@A", "nm/one@A"));
        for odd in ["", "@A", "a/b/c@A", "a@b@A", r"nm\/one@A"] {
            assert_eq!(Principal::parse(odd), None);
        }
    }
}
