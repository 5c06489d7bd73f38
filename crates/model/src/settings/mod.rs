//! Typed settings of both daemons.
//!
//! Each key is declared once, with [`settings!`](crate::settings!). `Settings::default()` is what an empty
//! configuration folder gives, except that no machine has been measured.

mod access;
mod address;
mod availability;
mod declare;
pub mod format;
mod kerberos;
mod manager;
mod node;
mod tls;

use std::sync::Arc;

pub use access::{AccessSettings, ProxyUser};
pub use address::{Address, parse_host};
pub use availability::{Availability, PeerManager, ZooKeeperAclEntry, ZooKeeperSettings};
pub use declare::{Defaults, Key, Source};
pub use kerberos::{GuardedProtocol, KerberosSettings, Protection, Protections, ServicePolicy};
pub use manager::{
    DnsSettings, HostLists, LabelSource, ManagerSettings, ServiceSettings, TRACKER_ADDRESS, TopologySettings,
};
pub use node::{
    AccountSettings, CacheSettings, ContainmentSettings, DiskSettings, HealthSettings, LogSettings, NodeSettings,
    Tracking,
};
pub use tls::{Password, TlsSettings, TlsVersions};

crate::settings! {
    /// Everything that a configuration folder says.
    pub struct Settings {}
    groups {
        /// Who may get in, on either daemon.
        access: AccessSettings,
        /// The manager's settings.
        manager: ManagerSettings,
        /// A node's settings.
        node: NodeSettings,
    }
    derived {
        /// Every key that the files set, in order of name, with secrets hidden.
        properties: Vec<Property> = Vec::new(),
    }
}

/// A key that a file sets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Property {
    /// The key.
    pub name: String,
    /// Its value, with references expanded.
    pub value: String,
    /// `FILE:LINE`.
    pub source: String,
    /// Whether later files may not change it.
    pub is_final: bool,
}

impl Settings {
    /// Where a key's value came from, for messages: `KEY at FILE:LINE`, or `the default of KEY`.
    pub fn origin(&self, key: &str) -> String {
        match self.properties.iter().find(|property| property.name == key) {
            Some(property) => format!("{key} at {}", property.source),
            None => format!("the default of {key}"),
        }
    }
}

/// Reads the configuration folder again, with the files that it names. This blocks.
///
/// The error is for the administrator who asked: it gives the file, line and cause of each refusal.
pub type Loader = Arc<dyn Fn() -> Result<Settings, String> + Send + Sync>;

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn each_key_is_declared_once_and_its_default_parses() {
        let mut defaults = Defaults::default();
        let settings = Settings::read(&mut defaults);
        let names: BTreeSet<_> = defaults.keys.iter().map(|key| key.name).collect();
        assert_eq!(names.len(), defaults.keys.len());
        assert_eq!(settings.node.managers, [Address::loopback(8031)]);
    }
}
