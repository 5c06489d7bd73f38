//! Who is calling, and lists of who may.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Someone who has been let in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    pub user: Arc<str>,
    /// The primary group comes first.
    pub groups: Arc<[String]>,
    /// Where it calls from, for the audit log.
    #[serde(skip)]
    pub address: Option<IpAddr>,
    /// Under Kerberos, it has shown no ticket, and so may not handle delegation tokens.
    #[serde(skip)]
    pub lacks_ticket: bool,
}

impl Caller {
    /// A user in no group.
    pub fn named(user: &str) -> Self {
        Self { user: user.into(), groups: Arc::new([]), address: None, lacks_ticket: false }
    }
}

/// Hadoop's access list: `*`, or `user,user group,group`. The default admits nobody.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Acl {
    everyone: bool,
    users: Vec<String>,
    groups: Vec<String>,
}

impl Acl {
    pub fn everyone() -> Self {
        Self { everyone: true, ..Self::default() }
    }

    /// The first space parts users from groups, so the text must not be trimmed: `" ops"` names a group.
    pub fn parse(text: &str) -> Self {
        let (users, groups) = text.split_once(' ').unwrap_or((text, ""));
        if users.trim() == "*" || groups.trim() == "*" {
            return Self::everyone();
        }
        let names = |list: &str| {
            list.split([',', '\n']).map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect()
        };
        Self { everyone: false, users: names(users), groups: names(groups) }
    }

    pub fn allows(&self, caller: &Caller) -> bool {
        self.everyone
            || self.users.iter().any(|user| **user == *caller.user)
            || self.groups.iter().any(|group| caller.groups.contains(group))
    }
}

impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.everyone { f.write_str("*") } else { write!(f, "{} {}", self.users.join(","), self.groups.join(",")) }
    }
}

impl From<String> for Acl {
    fn from(text: String) -> Self {
        Self::parse(&text)
    }
}

impl From<Acl> for String {
    fn from(acl: Acl) -> Self {
        acl.to_string()
    }
}

/// Who, besides its owner and administrators, may see or change an application.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApplicationAcls {
    pub view: Option<Acl>,
    pub modify: Option<Acl>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_mean_what_they_mean_to_hadoop() {
        let ada = Caller { groups: ["ops".to_owned()].into(), ..Caller::named("ada") };
        for (text, allowed) in
            [("*", true), (" *", true), ("bob,ada", true), (" ops", true), ("bob dev, ops", true), ("ops", false)]
        {
            assert_eq!(Acl::parse(text).allows(&ada), allowed, "{text:?}");
            assert_eq!(Acl::parse(&Acl::parse(text).to_string()), Acl::parse(text));
        }
        for nobody in ["", " ", " ada"] {
            assert!(!Acl::parse(nobody).allows(&ada), "{nobody:?}");
        }
    }
}
