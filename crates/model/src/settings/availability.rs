//! Several managers, and the ZooKeeper that they share.

use std::time::Duration;

use super::Address;
use crate::Secret;

/// The managers of a cluster that has several.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Availability {
    /// The manager whose addresses the other settings give, if the configuration or the machine says which.
    pub own_id: Option<String>,
    /// In the order of `yarn.resourcemanager.ha.rm-ids`.
    pub managers: Vec<PeerManager>,
    pub zookeeper: ZooKeeperSettings,
}

/// Where one of several managers is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PeerManager {
    pub id: String,
    pub tracker_address: Address,
    pub web_address: Address,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ZooKeeperSettings {
    /// A connection string: `host:port` with commas between, and perhaps a path after the last.
    pub servers: String,
    /// The cluster's own znode.
    pub root: String,
    /// How long a silent leader keeps the lead.
    pub timeout: Duration,
    /// For every znode that is made.
    pub acl: Vec<ZooKeeperAclEntry>,
    /// Each is `user:password`.
    pub digests: Vec<Secret>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ZooKeeperAclEntry {
    pub scheme: String,
    pub id: String,
    /// Some of the letters `rwcda`.
    pub permissions: String,
}
