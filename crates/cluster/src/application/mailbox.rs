//! News that waits for a master's next call.

use std::collections::BTreeMap;
use std::sync::Arc;

use heddle_model::{ContainerId, ContainerStatus, Grant, NodeId, NodeReport, Resource, UpdateKind};

use crate::node::NodeKey;

#[derive(Default)]
pub(crate) struct Mailbox {
    /// May name containers that have been taken back since.
    pub(crate) granted: Vec<ContainerId>,
    /// Only a built-in master hears of starts.
    pub(crate) started: Vec<ContainerId>,
    pub(crate) completed: Vec<Completion>,
    /// Containers of earlier attempts that were found after the master registered.
    pub(crate) inherited: Vec<ContainerId>,
    pub(crate) updated: Vec<(UpdateKind, Grant)>,
    /// Changes to the nodes that the application has used.
    pub(crate) updated_nodes: BTreeMap<NodeId, Arc<NodeReport>>,
    /// Repeated in each reply, for as long as the warning stands.
    pub(crate) preemption: BTreeMap<ContainerId, Resource>,
}

pub(crate) struct Completion {
    pub(crate) status: ContainerStatus,
    /// The node that repeats it until it is acknowledged.
    pub(crate) node: Option<NodeKey>,
}

impl Mailbox {
    pub(crate) fn resized(&mut self, grant: Grant, shrinks: bool) {
        self.updated.push((if shrinks { UpdateKind::Decrease } else { UpdateKind::Increase }, grant));
    }
}
