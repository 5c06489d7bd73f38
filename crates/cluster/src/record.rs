//! What the core stores, and under which keys. The serde forms here are the manager's state format.

use std::collections::BTreeMap;
use std::sync::Arc;

use heddle_model::{ApplicationId, ApplicationRecord, DelegationRecord, MasterSpec, NodeId, Resource, Timestamp};
use serde::{Deserialize, Serialize};

use crate::service::ServiceRecord;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    Application(Arc<ApplicationRecord>),
    /// Apart from the application, as it is large, never changes, and holds credentials that end with it.
    Master {
        application: ApplicationId,
        spec: Arc<MasterSpec>,
    },
    Node(NodeRecord),
    Delegation(Arc<DelegationRecord>),
    /// The cluster's labels, each with whether it is exclusive.
    Labels(BTreeMap<Arc<str>, bool>),
    /// The label that an administrator gave a node, or with port 0 every node of a host.
    NodeLabel {
        node: NodeId,
        label: Option<Arc<str>>,
    },
    Service(ServiceRecord),
}

/// A node that a restarted manager waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeRecord {
    pub id: NodeId,
    pub http_port: u16,
    /// The size that an administrator gave it.
    pub capacity: Option<Resource>,
    /// Present while it is being decommissioned.
    pub drain_until: Option<Timestamp>,
    /// An administrator keeps new work off it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_closed: bool,
}

pub(crate) const LABELS_KEY: &str = "labels";

pub(crate) fn application_key(id: ApplicationId) -> String {
    format!("application/{id}")
}

pub(crate) fn master_key(id: ApplicationId) -> String {
    format!("master/{id}")
}

pub(crate) fn node_key(id: &NodeId) -> String {
    format!("node/{id}")
}

pub(crate) fn node_label_key(id: &NodeId) -> String {
    format!("node-label/{id}")
}
