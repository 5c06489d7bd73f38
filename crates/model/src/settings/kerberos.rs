//! Kerberos, the protection of RPC, and who may speak each protocol.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use super::format::{
    FLAG, Format, INTERVAL_MILLISECONDS, INTERVAL_SECONDS, NAMES, OPTIONAL_PATH, OPTIONAL_TEXT, TEXT, list,
};
use crate::{Acl, settings};

const METHOD: Format<bool> = Format::new("simple or kerberos", |text| is_second(text, ["simple", "kerberos"]));
const MECHANISM: Format<bool> = Format::new("hadoop or MIT", |text| is_second(text, ["hadoop", "mit"]));
const PROTECTIONS: Format<Protections> = Format::new("authentication, integrity or privacy, comma-separated", |text| {
    let levels = list(text, |name| Protections::ALL.iter().find(|level| name.eq_ignore_ascii_case(level.name())))?;
    (!levels.is_empty()).then(|| levels.into_iter().collect())
});

fn is_second(text: &str, words: [&str; 2]) -> Option<bool> {
    words.iter().position(|word| text.trim().eq_ignore_ascii_case(word)).map(|index| index == 1)
}

settings! {
    /// How callers prove who they are. None of it changes while a daemon runs.
    pub struct KerberosSettings {
        /// With `kerberos`, every caller on every port needs a ticket or a token.
        enabled: bool = METHOD("hadoop.security.authentication", "simple"),
        /// The levels at which RPC that has proved a ticket or a token may go on: bare, signed or encrypted.
        protections: Protections = PROTECTIONS("hadoop.rpc.protection", "authentication"),
        /// The rules that make a principal a user.
        name_rules: String = TEXT("hadoop.security.auth_to_local", "DEFAULT"),
        /// With `MIT`, a principal that the rules do not shorten is a user by its whole name.
        keeps_realms: bool = MECHANISM("hadoop.security.auth_to_local.mechanism", "hadoop"),

        /// The manager's principal. `_HOST` stands for its host's name.
        manager_principal: Option<String> = OPTIONAL_TEXT("yarn.resourcemanager.principal", ""),
        /// The file with its keys.
        manager_keytab: Option<PathBuf> = OPTIONAL_PATH("yarn.resourcemanager.keytab", "/etc/krb5.keytab"),
        /// The nodes' principal. No other may join as a node.
        node_principal: Option<String> = OPTIONAL_TEXT("yarn.nodemanager.principal", ""),
        /// The file with a node's keys.
        node_keytab: Option<PathBuf> = OPTIONAL_PATH("yarn.nodemanager.keytab", "/etc/krb5.keytab"),

        /// The web ports' principal. Unset or `*`, it is every `HTTP/host` in their keytab.
        web_principal: Option<String> = OPTIONAL_TEXT("hadoop.http.authentication.kerberos.principal", ""),
        /// The file with its keys. Unset, it is the daemon's own keytab.
        web_keytab: Option<PathBuf> = OPTIONAL_PATH("hadoop.http.authentication.kerberos.keytab", ""),
        /// The manager's web principal, if that of all web ports is not set.
        manager_web_principal: Option<String> = OPTIONAL_TEXT("yarn.resourcemanager.webapp.spnego-principal", ""),
        /// The manager's web keytab, if that of all web ports is not set.
        manager_web_keytab: Option<PathBuf> = OPTIONAL_PATH("yarn.resourcemanager.webapp.spnego-keytab-file", ""),
        /// A node's web principal, if that of all web ports is not set.
        node_web_principal: Option<String> = OPTIONAL_TEXT("yarn.nodemanager.webapp.spnego-principal", ""),
        /// A node's web keytab, if that of all web ports is not set.
        node_web_keytab: Option<PathBuf> = OPTIONAL_PATH("yarn.nodemanager.webapp.spnego-keytab-file", ""),
        /// How long the cookie lasts that a web caller gets for a ticket.
        cookie_life: Duration = INTERVAL_SECONDS("hadoop.http.authentication.token.validity", "36000"),
        /// Paths, such as `/metrics`, that anyone may read without a ticket, as the static web user.
        open_paths: Vec<String> = NAMES("hadoop.http.authentication.kerberos.endpoint.whitelist", ""),

        /// How long one of the manager's delegation tokens lasts after it is made or renewed.
        token_renewal: Duration =
            INTERVAL_MILLISECONDS("yarn.resourcemanager.delegation.token.renew-interval", "86400000"),
        /// How long it lasts at most.
        token_life: Duration = INTERVAL_MILLISECONDS("yarn.resourcemanager.delegation.token.max-lifetime", "604800000"),
        /// Whether the manager, as a proxy user of HDFS, fetches tokens for applications that have none, or whose own
        /// can be renewed no further.
        fetches_tokens: bool = FLAG("yarn.resourcemanager.proxy-user-privileges.enabled", "false"),
    }
}

/// What follows a login on an RPC connection. The numbers are SASL's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    /// Nothing is signed.
    Authentication = 1,
    /// Everything is signed.
    Integrity = 2,
    /// Everything is signed and encrypted.
    Privacy = 4,
}

impl Protection {
    fn name(self) -> &'static str {
        match self {
            Self::Authentication => "authentication",
            Self::Integrity => "integrity",
            Self::Privacy => "privacy",
        }
    }
}

/// A set of levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Protections(u8);

impl Protections {
    /// The weakest alone.
    pub const AUTHENTICATION: Self = Self(1);
    /// All three.
    pub const ALL: Self = Self(7);

    /// From SASL's mask.
    pub fn from_bits(bits: u8) -> Self {
        Self(bits & Self::ALL.0)
    }

    /// As SASL's mask.
    pub fn bits(self) -> u8 {
        self.0
    }

    /// Whether `level` is among them.
    pub fn contains(self, level: Protection) -> bool {
        self.0 & level as u8 != 0
    }

    /// The weakest first.
    pub fn iter(self) -> impl Iterator<Item = Protection> {
        let all = [Protection::Authentication, Protection::Integrity, Protection::Privacy];
        all.into_iter().filter(move |level| self.contains(*level))
    }
}

impl From<Protection> for Protections {
    fn from(level: Protection) -> Self {
        Self(level as u8)
    }
}

impl FromIterator<Protection> for Protections {
    fn from_iter<Levels: IntoIterator<Item = Protection>>(levels: Levels) -> Self {
        Self(levels.into_iter().fold(0, |bits, level| bits | level as u8))
    }
}

impl fmt::Display for Protections {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&Vec::from_iter(self.iter().map(Protection::name)).join(","))
    }
}

/// The protocols that `hadoop-policy.xml` guards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GuardedProtocol {
    /// The clients' port.
    Client,
    /// The masters' port.
    Master,
    /// The nodes' port on the manager.
    Tracker,
    /// The port of `rmadmin`.
    Admin,
    /// The calls on that port about which manager is active.
    Availability,
    /// A node's own port.
    Containers,
}

impl GuardedProtocol {
    /// Every one.
    pub const ALL: [Self; 6] =
        [Self::Client, Self::Master, Self::Tracker, Self::Admin, Self::Availability, Self::Containers];

    /// What its keys begin with.
    pub fn key(self) -> &'static str {
        match self {
            Self::Client => "security.applicationclient.protocol",
            Self::Master => "security.applicationmaster.protocol",
            Self::Tracker => "security.resourcetracker.protocol",
            Self::Admin => "security.resourcemanager-administration.protocol",
            Self::Availability => "security.ha.service.protocol",
            Self::Containers => "security.containermanagement.protocol",
        }
    }
}

/// Who may speak a protocol, and from where. Hosts are names, addresses, networks or `*`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServicePolicy {
    /// Those who may.
    pub allowed: Acl,
    /// Those among them who may not.
    pub blocked: Acl,
    /// Where they may call from.
    pub hosts: Vec<String>,
    /// Where they may not.
    pub blocked_hosts: Vec<String>,
}
