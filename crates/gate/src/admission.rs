//! Whether a caller without a token is let in, under which name, and what it may then do.

use std::net::IpAddr;

use heddle_model::settings::AccessSettings;
use heddle_model::{Acl, Caller, Refusal, RefusalKind};
use ipnet::IpNet;
use nix::unistd::Uid;

use crate::{Gate, Peer};

const LONGEST_USER_NAME: usize = 256;

/// The kinds of port that take callers without a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Port {
    /// Client RPC, REST and pages.
    Client,
    /// Where nodes register. A node is handed the keys of all containers, so no ordinary account may act as one.
    Tracker,
    Admin,
}

/// What is known about a caller without taking its word.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Evidence {
    pub(crate) address: IpAddr,
    /// The account behind its socket, if that is on this machine.
    pub(crate) owner: Option<Uid>,
}

/// How far a caller is believed about its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Trust {
    AnyName,
    OwnName(Uid),
}

impl Gate {
    /// Lets in a connection that has proved nothing, as the user that it claims to be. With no claim it is the
    /// socket's owner, or else the static web user.
    pub async fn admit(&self, port: Port, peer: Peer, claimed: Option<&str>) -> Result<Caller, Refusal> {
        self.admit_on(port, Evidence { address: peer.address(), owner: peer.owner().await }, claimed).await
    }

    pub(crate) async fn admit_on(
        &self,
        port: Port,
        evidence: Evidence,
        claimed: Option<&str>,
    ) -> Result<Caller, Refusal> {
        let settings = self.settings();
        let trust = trust(&settings, Uid::effective(), port, evidence)?;
        let user = match (claimed, evidence.owner) {
            (Some(claimed), _) => checked_name(claimed)?.to_owned(),
            (None, Some(owner)) => self.0.accounts.name(owner).await,
            (None, None) => checked_name(&settings.static_web_user)?.to_owned(),
        };
        if let Trust::OwnName(owner) = trust {
            let own = self.0.accounts.name(owner).await;
            if own != user {
                return Err(denied(format!("the local account {own} may not call as {user}")));
            }
        }
        Ok(self.caller(&user).await)
    }

    pub(crate) fn could_admit(&self, evidence: Evidence) -> bool {
        self.has_kerberos() || trust(&self.settings(), Uid::effective(), Port::Client, evidence).is_ok()
    }

    /// The user with their groups. For names that a token or the cluster secret has proved.
    pub async fn caller(&self, user: &str) -> Caller {
        let groups = match self.settings().static_groups.get(user) {
            Some(groups) => groups.clone(),
            None => self.0.accounts.groups(user).await,
        };
        Caller { groups: groups.into(), ..Caller::named(user) }
    }

    /// Lets an admitted caller act for another user, if `hadoop.proxyuser.*` allows it.
    pub async fn act_for(&self, real: &Caller, peer: Peer, user: &str) -> Result<Caller, Refusal> {
        let (settings, address) = (self.settings(), peer.address());
        let effective = self.caller(checked_name(user)?).await;
        let keys = format!("hadoop.proxyuser.{}", real.user);
        let rule = settings.proxy_users.get(&*real.user).filter(|rule| {
            rule.users.iter().any(|name| name == "*" || name == user)
                || rule.groups.iter().any(|group| group == "*" || effective.groups.contains(group))
        });
        let Some(rule) = rule else {
            return Err(denied(format!("{} may not act for {user}; see {keys}.users and .groups", real.user)));
        };
        if host_matches(&rule.hosts, address).await {
            return Ok(effective);
        }
        Err(denied(format!("{} may not act for others from {address}; see {keys}.hosts", real.user)))
    }

    /// Whether the caller is in `yarn.admin.acl` or has the daemon's own name.
    pub async fn is_administrator(&self, caller: &Caller) -> bool {
        self.settings().administrators.allows(caller) || *caller.user == self.own_name().await
    }

    /// The user that the daemon's principal is, or else the name of its account.
    pub async fn own_name(&self) -> String {
        match self.0.realm.get() {
            Some(realm) => realm.own_name.clone(),
            None => self.0.accounts.name(Uid::effective()).await,
        }
    }

    /// Refuses anyone but an administrator. `action` completes "may not ...".
    pub async fn require_administrator(&self, caller: &Caller, action: &str) -> Result<(), Refusal> {
        let refusal = || denied(format!("{} may not {action}: that is for those in yarn.admin.acl", caller.user));
        self.is_administrator(caller).await.then_some(()).ok_or_else(refusal)
    }

    /// Whether the caller may do what `acl` guards to an application of `owner`'s. As in YARN, everyone may while
    /// `yarn.acl.enable` is false.
    pub async fn permits(&self, caller: &Caller, owner: &str, acl: Option<&Acl>) -> bool {
        !self.settings().acls_enabled
            || *caller.user == *owner
            || acl.is_some_and(|acl| acl.allows(caller))
            || self.is_administrator(caller).await
    }
}

fn trust(settings: &AccessSettings, daemon: Uid, port: Port, evidence: Evidence) -> Result<Trust, Refusal> {
    let Evidence { address, owner } = evidence;
    if settings.kerberos.enabled {
        return Err(denied("this cluster requires Kerberos, and believes no name that is not proved".to_owned()));
    }
    let (networks, key) = match port {
        Port::Client => (&settings.trusted_networks, "heddle.trusted-networks"),
        Port::Tracker | Port::Admin => (&settings.trusted_peers, "heddle.trusted-peers"),
    };
    if networks.iter().any(|network| network.contains(&address)) {
        return Ok(Trust::AnyName);
    }
    let or_secret = if port == Port::Client { "" } else { ", and did not prove heddle.cluster-secret-file" };
    match owner {
        Some(owner) if owner.is_root() || owner == daemon => Ok(Trust::AnyName),
        // Another account's job would run with the rights of the daemon's.
        Some(owner) if settings.shared_account || !daemon.is_root() || port == Port::Tracker => Err(denied(format!(
            "this daemon serves only its own account (uid {daemon}) and root here: the caller is uid {owner}, \
             {address} is not in {key}{or_secret}"
        ))),
        Some(owner) => Ok(Trust::OwnName(owner)),
        None => Err(denied(format!("the caller at {address} is not in {key}{or_secret}"))),
    }
}

/// Names become parts of paths, headers and log lines.
pub(crate) fn checked_name(name: &str) -> Result<&str, Refusal> {
    let is_plain = !matches!(name, "" | "." | "..")
        && name.len() <= LONGEST_USER_NAME
        && !name.chars().any(|character| character.is_control() || character == '/');
    is_plain.then_some(name).ok_or_else(|| {
        RefusalKind::Invalid.because(format!(
            "a user name has 1 to {LONGEST_USER_NAME} bytes, no slash or control character, and is not . or .."
        ))
    })
}

pub(crate) async fn host_matches(hosts: &[String], address: IpAddr) -> bool {
    for host in hosts {
        let matches = match host.parse::<IpNet>() {
            Ok(network) => network.contains(&address),
            Err(_) if host == "*" => true,
            Err(_) => {
                tokio::net::lookup_host((&**host, 0)).await.is_ok_and(|mut all| all.any(|one| one.ip() == address))
            }
        };
        if matches {
            return true;
        }
    }
    false
}

pub(crate) fn denied(message: String) -> Refusal {
    RefusalKind::AccessDenied.because(message)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOT: Uid = Uid::from_raw(0);
    const YARN: Uid = Uid::from_raw(900);
    const ADA: Uid = Uid::from_raw(1000);

    fn local(owner: Uid) -> Evidence {
        Evidence { address: [127, 0, 0, 1].into(), owner: Some(owner) }
    }

    #[test]
    fn local_accounts_are_believed_as_far_as_their_rights_go() {
        let (plain, shared) =
            (AccessSettings::default(), AccessSettings { shared_account: true, ..Default::default() });
        for (settings, daemon, port, caller, expected) in [
            (&plain, YARN, Port::Client, ROOT, Some(Trust::AnyName)),
            (&plain, YARN, Port::Tracker, YARN, Some(Trust::AnyName)),
            (&plain, YARN, Port::Client, ADA, None),
            (&plain, ROOT, Port::Client, ADA, Some(Trust::OwnName(ADA))),
            (&plain, ROOT, Port::Admin, ADA, Some(Trust::OwnName(ADA))),
            (&plain, ROOT, Port::Tracker, ADA, None),
            (&shared, ROOT, Port::Client, ADA, None),
        ] {
            assert_eq!(trust(settings, daemon, port, local(caller)).ok(), expected, "{daemon} {port:?} {caller}");
        }
    }

    #[tokio::test]
    async fn an_ordinary_account_cannot_borrow_a_name() {
        let gate = Gate::new(&AccessSettings::default()).unwrap();
        let stranger = local(Uid::from_raw(3_999_999));
        let refusal = gate.admit_on(Port::Client, stranger, Some("root")).await.unwrap_err();
        assert_eq!(refusal.kind, RefusalKind::AccessDenied);
        let as_itself = gate.admit_on(Port::Client, stranger, Some("3999999")).await;
        assert_eq!(as_itself.is_ok(), Uid::effective().is_root());

        gate.share_account();
        gate.refresh(&AccessSettings::default());
        assert!(gate.admit_on(Port::Client, stranger, Some("3999999")).await.is_err());
    }

    #[test]
    fn names_that_could_leave_a_folder_or_a_line_are_refused() {
        for name in ["", "..", "a/b", "a\nb", &"x".repeat(257)] {
            assert!(checked_name(name).is_err(), "{name:?}");
        }
        assert!(checked_name("dr.who").is_ok() && checked_name("CORP\\Ada Lovelace").is_ok());
    }
}
