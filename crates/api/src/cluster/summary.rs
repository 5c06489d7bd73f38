//! The cluster as a whole.

use std::sync::Arc;

use heddle_model::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{ResourceInfo, Versions};

/// `info`.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct InfoReply {
    pub cluster_info: Info,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Info {
    pub id: u64,
    pub started_on: Timestamp,
    pub state: &'static str,
    pub ha_state: &'static str,
    pub rm_state_store_name: &'static str,
    pub resource_manager_version: String,
    pub resource_manager_build_version: String,
    pub resource_manager_version_built_on: String,
    #[serde(flatten)]
    pub versions: Versions,
    pub ha_zoo_keeper_connection_state: &'static str,
}

/// `userinfo`.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UserReply {
    pub rm_login_user: String,
    pub requested_user: Arc<str>,
}

/// `metrics`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MetricsReply {
    pub cluster_metrics: Metrics,
}

/// Every amount covers all partitions.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metrics {
    pub apps_submitted: u64,
    pub apps_completed: u64,
    pub apps_pending: u64,
    pub apps_running: u64,
    pub apps_failed: u64,
    pub apps_killed: u64,
    #[serde(rename = "reservedMB")]
    pub reserved_mb: u64,
    #[serde(rename = "availableMB")]
    pub available_mb: u64,
    #[serde(rename = "allocatedMB")]
    pub allocated_mb: u64,
    #[serde(rename = "pendingMB")]
    pub pending_mb: u64,
    pub reserved_virtual_cores: u64,
    pub available_virtual_cores: u64,
    pub allocated_virtual_cores: u64,
    pub pending_virtual_cores: u64,
    pub containers_allocated: u64,
    pub containers_reserved: u64,
    pub containers_pending: u64,
    #[serde(rename = "totalMB")]
    pub total_mb: u64,
    /// What containers really use.
    #[serde(rename = "utilizedMB")]
    pub utilized_mb: u64,
    pub total_virtual_cores: u64,
    pub utilized_virtual_cores: u64,
    /// Of what is allocated.
    #[serde(rename = "utilizedMBPercent")]
    pub utilized_mb_percent: u64,
    pub utilized_virtual_cores_percent: u64,
    pub total_nodes: u64,
    pub lost_nodes: u64,
    pub unhealthy_nodes: u64,
    pub decommissioning_nodes: u64,
    pub decommissioned_nodes: u64,
    pub rebooted_nodes: u64,
    pub active_nodes: u64,
    pub shutdown_nodes: u64,
    pub total_used_resources_across_partition: ResourceInfo,
    pub total_cluster_resources_across_partition: ResourceInfo,
    pub total_reserved_resources_across_partition: ResourceInfo,
    pub total_allocated_containers_across_partition: u64,
    pub cross_partition_metrics_available: bool,
    /// Heddle's addition.
    pub partitions: Vec<PartitionMetrics>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PartitionMetrics {
    /// Empty is the default partition.
    pub partition_name: String,
    pub total: ResourceInfo,
    pub allocated: ResourceInfo,
    pub available: ResourceInfo,
    pub reserved: ResourceInfo,
    pub pending: ResourceInfo,
}
