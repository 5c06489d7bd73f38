//! The conversation between an application's master and the manager.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    ApplicationAcls, Ask, BlacklistChange, Constraint, ContainerId, ContainerStatus, FinalStatus, Grant, NodeId,
    NodeReport, Resource, SchedulingRequest, UpdateKind, UpdateRequest,
};

/// Where a master can be reached, exactly as it said.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MasterAddress {
    pub host: String,
    pub rpc_port: i32,
    /// May be empty, or lack a scheme.
    pub tracking_url: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MasterRegistration {
    pub address: MasterAddress,
    /// Constraints for every scheduling request that has exactly these tags and no constraint of its own.
    pub constraints: Vec<(Vec<Arc<str>>, Constraint)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MasterWelcome {
    pub maximum_allocation: Resource,
    pub queue: String,
    pub acls: ApplicationAcls,
    pub earlier_containers: Vec<Grant>,
    /// The nodes of `earlier_containers`, each of which needs a node token.
    pub new_nodes: Vec<NodeId>,
    /// False when the scheduler counts memory only.
    pub schedules_vcores: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AllocateRequest {
    pub response_id: i32,
    pub progress: f32,
    pub asks: Vec<Ask>,
    pub scheduling_requests: Vec<SchedulingRequest>,
    pub releases: Vec<ContainerId>,
    pub blacklist: BlacklistChange,
    pub updates: Vec<UpdateRequest>,
    pub tracking_url: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AllocateReply {
    pub response_id: i32,
    pub granted: Vec<Grant>,
    /// Nodes for which the master has no current node token yet.
    pub new_nodes: Vec<NodeId>,
    pub completed: Vec<ContainerStatus>,
    pub headroom: Resource,
    pub cluster_nodes: u32,
    pub priority: i32,
    /// Nodes that became usable or unusable since the last reply.
    pub updated_nodes: Vec<Arc<NodeReport>>,
    /// Containers that will be preempted unless the master gives up as much itself.
    pub preemption: Vec<(ContainerId, Resource)>,
    pub updated: Vec<(UpdateKind, Grant)>,
    pub update_errors: Vec<UpdateError>,
    /// Containers of earlier attempts that a node reported after this one registered.
    pub earlier_containers: Vec<Grant>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UpdateError {
    pub request: UpdateRequest,
    /// YARN's constant, such as `INCORRECT_CONTAINER_VERSION_ERROR`.
    pub reason: &'static str,
    pub current_version: Option<u32>,
}

/// A master's last word.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MasterFarewell {
    pub status: FinalStatus,
    pub diagnostics: String,
    pub tracking_url: String,
}
