//! `/ws/v1/node`. Each `...Reply` is a whole body.

use heddle_model::{ApplicationId, ContainerId, NodeId, Timestamp};
use serde::{Deserialize, Serialize, Serializer};

use crate::Versions;
use crate::shapes::lenient;

/// `/ws/v1/node` and `/ws/v1/node/info`.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct InfoReply {
    pub node_info: Info,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Info {
    pub health_report: String,
    /// Despite the names, these three are the node's capacity.
    #[serde(rename = "totalVmemAllocatedContainersMB")]
    pub virtual_memory_mb: u64,
    #[serde(rename = "totalPmemAllocatedContainersMB")]
    pub memory_mb: u64,
    #[serde(rename = "totalVCoresAllocatedContainers")]
    pub vcores: u64,
    pub vmem_check_enabled: bool,
    pub pmem_check_enabled: bool,
    pub last_node_update_time: Timestamp,
    /// Such as `memory-mb (unit=Mi), vcores`.
    pub resource_types: String,
    pub node_healthy: bool,
    pub node_manager_version: String,
    pub node_manager_build_version: String,
    pub node_manager_version_built_on: String,
    #[serde(flatten)]
    pub versions: Versions,
    pub id: NodeId,
    pub node_host_name: String,
    pub nm_startup_time: Timestamp,
}

/// `/ws/v1/node/apps`.
#[derive(Clone, Debug, Serialize)]
pub struct ApplicationsReply {
    pub apps: Applications,
}

#[derive(Clone, Debug, Serialize)]
pub struct Applications {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub app: Vec<Application>,
}

/// `/ws/v1/node/apps/{id}`.
#[derive(Clone, Debug, Serialize)]
pub struct ApplicationReply {
    pub app: Application,
}

#[derive(Clone, Debug, Serialize)]
pub struct Application {
    pub id: ApplicationId,
    /// `RUNNING`, `FINISHING_CONTAINERS_WAIT` or `FINISHED`.
    pub state: &'static str,
    pub user: String,
    #[serde(rename = "containerids", skip_serializing_if = "Vec::is_empty")]
    pub container_ids: Vec<ContainerId>,
}

/// `/ws/v1/node/containers`.
#[derive(Clone, Debug, Serialize)]
pub struct ContainersReply {
    pub containers: Containers,
}

#[derive(Clone, Debug, Serialize)]
pub struct Containers {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub container: Vec<Container>,
}

/// `/ws/v1/node/containers/{id}`.
#[derive(Clone, Debug, Serialize)]
pub struct ContainerReply {
    pub container: Container,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Container {
    pub id: ContainerId,
    /// `LOCALIZING`, `RUNNING`, `KILLING` or `DONE`.
    pub state: &'static str,
    pub exit_code: i32,
    pub diagnostics: String,
    pub user: String,
    #[serde(rename = "totalMemoryNeededMB")]
    pub memory_mb: u64,
    #[serde(rename = "totalVCoresNeeded")]
    pub vcores: u64,
    /// `GUARANTEED`.
    pub execution_type: &'static str,
    pub container_logs_link: String,
    pub node_id: NodeId,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub container_log_files: Vec<String>,
}

/// `/ws/v1/node/containers/{id}/logs`, and Heddle's `/ws/v1/node/apps/{id}/logs`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LogsReply {
    #[serde(rename = "containerLogsInfo", serialize_with = "bare_if_alone", deserialize_with = "lenient::list")]
    pub containers: Vec<ContainerLogs>,
}

fn bare_if_alone<S: Serializer>(containers: &[ContainerLogs], serializer: S) -> Result<S::Ok, S::Error> {
    match containers {
        [only] => only.serialize(serializer),
        _ => containers.serialize(serializer),
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ContainerLogs {
    #[serde(rename = "containerLogInfo", default, deserialize_with = "lenient::list")]
    pub files: Vec<LogFile>,
    /// `LOCAL` or `AGGREGATED`.
    pub log_aggregation_type: String,
    pub container_id: ContainerId,
    pub node_id: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LogFile {
    pub file_name: String,
    /// Bytes, as text.
    pub file_size: String,
    /// Such as `Sat Jan 02 08:50:44 +0000 2027`.
    pub last_modified_time: String,
}

impl LogFile {
    pub fn new(name: &str, bytes: u64, modified: Timestamp) -> Self {
        let modified = crate::shapes::calendar_time(modified).strftime("%a %b %d %T +0000 %Y").to_string();
        Self { file_name: name.to_owned(), file_size: bytes.to_string(), last_modified_time: modified }
    }
}

/// The query of Heddle's `/ws/v1/node/containers/{id}/logs/{file}/raw`, which sends a log's bytes and nothing else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct RawLogQuery {
    /// The first byte. A negative number counts from the end.
    pub offset: i64,
    /// Waits for the file, and goes on until the container has ended and all is sent.
    pub follow: bool,
}
