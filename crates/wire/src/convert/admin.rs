//! The administration protocol.

use std::time::Duration;

use heddle_model::{Decommission, NodeId, Refusal, Resource};

use super::{in_range, present, required};
use crate::messages::{self, DecommissionKind};

impl TryFrom<messages::RefreshNodesRequest> for Decommission {
    type Error = Refusal;

    fn try_from(request: messages::RefreshNodesRequest) -> Result<Self, Refusal> {
        let kind = request.kind.map_or(Ok(DecommissionKind::Normal), |kind| in_range(kind, "kind of decommission"))?;
        let time = |seconds: i32| seconds.try_into().map_or(Duration::MAX, Duration::from_secs);
        Ok(match kind {
            DecommissionKind::Normal => Self::Now,
            DecommissionKind::Graceful => Self::Gracefully(request.timeout_seconds.map(time)),
            DecommissionKind::Forceful => Self::Forcefully,
        })
    }
}

impl TryFrom<messages::NodeResourcesRequest> for Vec<(NodeId, Resource)> {
    type Error = Refusal;

    fn try_from(request: messages::NodeResourcesRequest) -> Result<Self, Refusal> {
        let read = |node: messages::NodeResource| {
            let capacity = required(node.option.and_then(|option| option.resource), "node's resource")?;
            Ok((required(node.node_id, "node id")?, capacity))
        };
        request.nodes.into_iter().map(read).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeLabel {
    pub name: String,
    pub exclusive: bool,
}

impl TryFrom<messages::AddLabelsRequest> for Vec<NodeLabel> {
    type Error = Refusal;

    fn try_from(request: messages::AddLabelsRequest) -> Result<Self, Refusal> {
        if request.labels.is_empty() {
            return Ok(request.names.into_iter().map(|name| NodeLabel { name, exclusive: true }).collect());
        }
        let read = |label: messages::NodeLabel| {
            Ok(NodeLabel { exclusive: label.exclusive(), name: present(label.name, "label's name")? })
        };
        request.labels.into_iter().map(read).collect()
    }
}

/// Each node and the labels that it is given. Port 0 stands for every node of the host.
impl TryFrom<messages::ReplaceLabelsRequest> for Vec<(NodeId, Vec<String>)> {
    type Error = Refusal;

    fn try_from(request: messages::ReplaceLabelsRequest) -> Result<Self, Refusal> {
        let read = |entry: messages::LabelsOfNode| Ok((required(entry.node_id, "node id")?, entry.labels));
        request.nodes.into_iter().map(read).collect()
    }
}
