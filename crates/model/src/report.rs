//! What the manager tells readers. Reports are immutable and shared.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::queue::Reason;
use crate::{
    ApplicationRecord, Consumed, ContainerState, ExitStatus, Grant, Health, LogAggregationStatus, NodeId, NodeState,
    Resource, Timestamp, Usage,
};

#[derive(Clone, Debug, PartialEq)]
pub struct ApplicationReport {
    pub record: Arc<ApplicationRecord>,
    /// From 0 to 1.
    pub progress: f32,
    /// Why it waits, or how it ended.
    pub diagnostics: String,
    pub usage: ApplicationUsage,
    pub log_aggregation: LogAggregationStatus,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ApplicationUsage {
    pub used: Resource,
    pub used_containers: u32,
    pub reserved: Resource,
    pub reserved_containers: u32,
    pub pending: Resource,
    pub pending_containers: u64,
    pub queue_percentage: f32,
    pub cluster_percentage: f32,
    /// Up to `measured_at`; `used` has been held since.
    pub consumed: Consumed,
    pub measured_at: Timestamp,
}

impl ApplicationUsage {
    pub fn consumed_at(&self, now: Timestamp) -> Consumed {
        let seconds = now.since(self.measured_at).as_secs();
        Consumed {
            memory_mb_seconds: self.consumed.memory_mb_seconds + self.used.memory_mb * seconds,
            vcore_seconds: self.consumed.vcore_seconds + self.used.vcores * seconds,
            ..self.consumed
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContainerReport {
    pub grant: Grant,
    pub user: Arc<str>,
    pub state: ContainerState,
    pub finished_at: Option<Timestamp>,
    pub exit_status: Option<ExitStatus>,
    pub diagnostics: String,
    pub usage: Option<Usage>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeReport {
    pub id: NodeId,
    pub http_port: u16,
    pub rack: Arc<str>,
    /// `None` is the default partition.
    pub partition: Option<Arc<str>>,
    pub version: Arc<str>,
    pub state: NodeState,
    pub health: Health,
    pub capacity: Resource,
    /// Includes room that is still draining.
    pub used: Resource,
    pub reserved: Resource,
    pub containers: u32,
    pub containers_usage: Option<Usage>,
    pub machine_usage: Option<Usage>,
    /// When a draining node will be decommissioned, whatever it still runs.
    pub drain_deadline: Option<Timestamp>,
}

impl NodeReport {
    /// `host:port`, without a scheme.
    pub fn http_address(&self) -> String {
        format!("{}:{}", self.id.host, self.http_port)
    }
}

/// Counts since the manager started. Gauges are not here: they are derived from the other reports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Counters {
    pub applications_submitted: u64,
    pub applications_finished: u64,
    pub applications_failed: u64,
    pub applications_killed: u64,
    pub containers_granted: u64,
    pub containers_ended: u64,
    pub containers_preempted: u64,
}

impl std::ops::AddAssign for Counters {
    fn add_assign(&mut self, other: Self) {
        self.applications_submitted += other.applications_submitted;
        self.applications_finished += other.applications_finished;
        self.applications_failed += other.applications_failed;
        self.applications_killed += other.applications_killed;
        self.containers_granted += other.containers_granted;
        self.containers_ended += other.containers_ended;
        self.containers_preempted += other.containers_preempted;
    }
}

/// How many nodes are in each state, as YARN groups them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NodeCounts {
    /// New or running.
    pub active: u64,
    pub unhealthy: u64,
    pub decommissioning: u64,
    pub decommissioned: u64,
    pub lost: u64,
    pub rebooted: u64,
    pub shutdown: u64,
    /// Those that are part of the cluster, whether or not they take new work.
    pub members: u64,
}

impl FromIterator<NodeState> for NodeCounts {
    fn from_iter<States: IntoIterator<Item = NodeState>>(states: States) -> Self {
        let mut counts = Self::default();
        for state in states {
            counts.members += u64::from(state.is_active());
            *match state {
                NodeState::New | NodeState::Running => &mut counts.active,
                NodeState::Unhealthy => &mut counts.unhealthy,
                NodeState::Decommissioning => &mut counts.decommissioning,
                NodeState::Decommissioned => &mut counts.decommissioned,
                NodeState::Lost => &mut counts.lost,
                NodeState::Rebooted => &mut counts.rebooted,
                NodeState::Shutdown => &mut counts.shutdown,
            } += 1;
        }
        counts
    }
}

/// Why an application waits. Empty if it does not.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Explanation {
    pub reasons: Vec<Reason>,
    /// Faults of nodes that keep room from being used.
    pub notes: Vec<String>,
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.reasons.iter().map(Reason::to_string).chain(self.notes.iter().cloned()).collect();
        f.write_str(&lines.join("\n"))
    }
}
