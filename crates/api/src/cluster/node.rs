//! Nodes, as the manager sees them.

use std::sync::Arc;

use heddle_model::{NodeId, NodeReport, NodeState, Resource, Timestamp, Usage};
use serde::{Deserialize, Serialize};

use crate::ResourceInfo;

/// `nodes`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodesReply {
    pub nodes: Nodes,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Nodes {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub node: Vec<Node>,
}

/// `nodes/{id}`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeReply {
    pub node: Node,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    pub rack: Arc<str>,
    pub state: NodeState,
    pub id: NodeId,
    pub node_host_name: Arc<str>,
    /// Empty once the node has left.
    #[serde(rename = "nodeHTTPAddress")]
    pub http_address: String,
    pub last_health_update: Timestamp,
    pub version: Arc<str>,
    pub health_report: String,
    pub num_containers: u32,
    #[serde(rename = "usedMemoryMB")]
    pub used_memory_mb: u64,
    #[serde(rename = "availMemoryMB")]
    pub available_memory_mb: u64,
    pub used_virtual_cores: u64,
    pub available_virtual_cores: u64,
    #[serde(flatten, skip_deserializing)]
    opportunistic: Opportunistic,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub node_labels: Vec<Arc<str>>,
    #[serde(default)]
    pub resource_utilization: Utilization,
    pub used_resource: ResourceInfo,
    pub available_resource: ResourceInfo,
    pub total_resource: ResourceInfo,
}

/// Heddle grants no opportunistic containers, so these are always zero.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Opportunistic {
    num_running_opport_containers: u32,
    used_memory_opport_g_b: u32,
    used_virtual_cores_opport: u32,
    num_queued_containers: u32,
}

/// Measured use. CPU is in cores. YARN's shape has no way to say "not measured yet", so that reads as zero.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Utilization {
    #[serde(rename = "nodePhysicalMemoryMB")]
    pub machine_memory_mb: u64,
    #[serde(rename = "nodeVirtualMemoryMB")]
    pub machine_virtual_memory_mb: u64,
    #[serde(rename = "nodeCPUUsage")]
    pub machine_cores: f64,
    #[serde(rename = "aggregatedContainersPhysicalMemoryMB")]
    pub containers_memory_mb: u64,
    #[serde(rename = "aggregatedContainersVirtualMemoryMB")]
    pub containers_virtual_memory_mb: u64,
    #[serde(rename = "containersCPUUsage")]
    pub containers_cores: f64,
}

impl From<&NodeReport> for Utilization {
    fn from(report: &NodeReport) -> Self {
        let (machine, containers) =
            (report.machine_usage.unwrap_or_default(), report.containers_usage.unwrap_or_default());
        let cores = |usage: Usage| f64::from(usage.millicores.unwrap_or(0)) / 1000.0;
        Self {
            machine_memory_mb: machine.memory_mb,
            machine_virtual_memory_mb: machine.virtual_memory_mb.unwrap_or(0),
            machine_cores: cores(machine),
            containers_memory_mb: containers.memory_mb,
            containers_virtual_memory_mb: containers.virtual_memory_mb.unwrap_or(0),
            containers_cores: cores(containers),
        }
    }
}

/// The room on a node that a new container could take.
pub fn available_on(report: &NodeReport) -> Resource {
    if report.state == NodeState::Running { report.capacity.saturating_sub(&report.used) } else { Resource::default() }
}

impl From<&NodeReport> for Node {
    fn from(report: &NodeReport) -> Self {
        let available = available_on(report);
        Self {
            rack: report.rack.clone(),
            state: report.state,
            id: report.id.clone(),
            node_host_name: report.id.host.clone(),
            http_address: if report.state.is_active() { report.http_address() } else { String::new() },
            last_health_update: report.health.checked_at,
            version: report.version.clone(),
            health_report: report.health.report.clone(),
            num_containers: report.containers,
            used_memory_mb: report.used.memory_mb,
            available_memory_mb: available.memory_mb,
            used_virtual_cores: report.used.vcores,
            available_virtual_cores: available.vcores,
            opportunistic: Opportunistic::default(),
            node_labels: report.partition.iter().cloned().collect(),
            resource_utilization: report.into(),
            used_resource: (&report.used).into(),
            available_resource: ResourceInfo(available),
            total_resource: (&report.capacity).into(),
        }
    }
}

/// A `POST` to `nodes/{id}/resource`.
#[derive(Clone, Debug, Deserialize)]
pub struct NodeResize {
    pub resource: ResourceInfo,
}
