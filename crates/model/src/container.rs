//! A container as it is granted and as it ends.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{ContainerId, ContainerState, NodeId, Resource, Scheme, Timestamp, logs_path};

/// Room on a node. With the application's user it is all that a container token says.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    pub id: ContainerId,
    pub node: NodeId,
    /// The node's web port.
    pub http_port: u16,
    pub resource: Resource,
    pub priority: i32,
    pub request_id: i64,
    pub tags: Vec<Arc<str>>,
    /// `None` is the default partition.
    pub partition: Option<Arc<str>>,
    /// Rises with each resize.
    pub version: u32,
    pub is_master: bool,
    pub granted_at: Timestamp,
}

impl Grant {
    /// `host:port`, without a scheme.
    pub fn http_address(&self) -> String {
        format!("{}:{}", self.node.host, self.http_port)
    }

    /// The node's page for this container's logs.
    pub fn log_url(&self, scheme: Scheme, user: &str) -> String {
        scheme.origin(self.http_address()) + &logs_path(self.id, user)
    }
}

/// A process's own code (128 + n for signal n), or a negative reason why YARN ended it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct ExitStatus(pub i32);

impl ExitStatus {
    pub const SUCCESS: Self = Self(0);
    /// Not ended yet, or ended before its command began.
    pub const INVALID: Self = Self(-1000);
    /// Released, or lost with its node.
    pub const ABORTED: Self = Self(-100);
    pub const DISKS_FAILED: Self = Self(-101);
    pub const PREEMPTED: Self = Self(-102);
    pub const EXCEEDED_VIRTUAL_MEMORY: Self = Self(-103);
    pub const EXCEEDED_PHYSICAL_MEMORY: Self = Self(-104);
    pub const KILLED_BY_MASTER: Self = Self(-105);
    pub const KILLED_BY_MANAGER: Self = Self(-106);
    pub const KILLED_AFTER_APPLICATION: Self = Self(-107);
    pub const EXCEEDED_LOG_LIMIT: Self = Self(-109);
    /// Its keeper died, so its real status is unknown.
    pub const LOST: Self = Self(154);

    /// True when the cluster, not the program, is the cause. Such an end uses up no attempt.
    pub fn is_cluster_fault(self) -> bool {
        matches!(self, Self::ABORTED | Self::DISKS_FAILED | Self::PREEMPTED | Self::KILLED_BY_MANAGER)
    }
}

impl fmt::Display for ExitStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContainerStatus {
    pub id: ContainerId,
    pub state: ContainerState,
    /// `INVALID` until the state is `Complete`.
    pub exit_status: ExitStatus,
    pub diagnostics: String,
    pub resource: Option<Resource>,
    /// Absent until measured, and from stock nodes.
    pub usage: Option<Usage>,
}

impl ContainerStatus {
    pub fn running(id: ContainerId) -> Self {
        Self { state: ContainerState::Running, ..Self::complete(id, ExitStatus::INVALID, "") }
    }

    pub fn complete(id: ContainerId, exit_status: ExitStatus, diagnostics: impl Into<String>) -> Self {
        let diagnostics = diagnostics.into();
        Self { id, state: ContainerState::Complete, exit_status, diagnostics, resource: None, usage: None }
    }
}

/// Measured use of a container, of all containers of a node, or of a machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    pub memory_mb: u64,
    pub peak_memory_mb: Option<u64>,
    pub virtual_memory_mb: Option<u64>,
    /// Thousandths of a core. Absent until there are two samples to compare.
    pub millicores: Option<u32>,
}
