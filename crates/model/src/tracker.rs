//! The conversation between a node and the manager.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    ApplicationId, ContainerId, ContainerStatus, Grant, LogAggregation, LogAggregationStatus, NodeId, Resource, Signal,
    Timestamp, Usage,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeRegistration {
    pub id: NodeId,
    pub http_port: u16,
    pub capacity: Resource,
    pub version: String,
    /// A Heddle node can be asked to heartbeat at once.
    pub is_heddle: bool,
    /// It runs containers under other accounts than its own. A stock node does not say, so false is assumed.
    pub separates_accounts: bool,
    pub health: Option<Health>,
    /// Labels from the node's own configuration.
    pub labels: Option<Vec<String>>,
    /// What the node still holds from before its own restart or the manager's.
    pub containers: Vec<HeldContainer>,
    pub applications: Vec<ApplicationId>,
}

/// A container as its node remembers it from its token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeldContainer {
    /// `is_master` is not on the wire, and is false here.
    pub grant: Grant,
    pub status: ContainerStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Health {
    pub healthy: bool,
    pub report: String,
    pub checked_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Heartbeat {
    pub node: NodeId,
    /// The id of the last reply that the node saw.
    pub response_id: i32,
    pub health: Health,
    /// Every container that the node has, and every completion not yet acknowledged.
    pub containers: Vec<ContainerStatus>,
    pub containers_usage: Option<Usage>,
    pub machine_usage: Option<Usage>,
    /// Present when the node's own labels have changed.
    pub labels: Option<Vec<String>>,
    pub log_aggregation: Vec<LogAggregationReport>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogAggregationReport {
    pub application: ApplicationId,
    pub status: LogAggregationStatus,
    pub diagnostics: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NodeAction {
    #[default]
    Normal,
    /// Register again, with the containers that are held.
    Resync,
    Shutdown,
}

/// The answer to a heartbeat. A registration is answered by its `action`, `diagnostics` and `capacity`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeOrders {
    pub response_id: i32,
    pub action: NodeAction,
    /// Why, when the action is not `Normal`.
    pub diagnostics: String,
    pub next_heartbeat: Duration,
    pub clean_up: Vec<ContainerId>,
    /// Completions that the node may stop reporting.
    pub acknowledged: Vec<ContainerId>,
    pub finished_applications: Vec<ApplicationId>,
    pub signals: Vec<(ContainerId, Signal)>,
    /// Containers whose size has changed.
    pub updated: Vec<(Owner, Grant)>,
    /// Present when an operator has set the node's size.
    pub capacity: Option<Resource>,
}

/// What a container token says about the application.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    pub user: Arc<str>,
    pub log_aggregation: Option<Arc<LogAggregation>>,
}

/// How nodes leave that the host lists no longer admit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decommission {
    Now,
    /// They take no new work, and leave once their work has ended or the time is up. The exclude file's own time
    /// for a host comes first, then this one (`Duration::MAX` for no limit), then the configured one.
    Gracefully(Option<Duration>),
    /// Those that are draining leave at once, and the lists are not applied.
    Forcefully,
}
