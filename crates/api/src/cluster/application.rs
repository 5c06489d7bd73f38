//! Applications.

use heddle_model::{
    ApplicationId, ApplicationRecord, ApplicationReport, ApplicationState, FinalStatus, Links, LogAggregationStatus,
    MasterKind, Refusal, RefusalKind, Resource, Timestamp,
};
use serde::{Deserialize, Serialize};

use super::{PartitionUsage, Usages};
use crate::shapes::lenient;
use crate::{Entries, calendar_time};

/// How YARN writes an expiry time.
const EXPIRY_FORMAT: &str = "%Y-%m-%dT%H:%M:%S%.3f%z";

/// `apps`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApplicationsReply {
    pub apps: Applications,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Applications {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub app: Vec<Application>,
}

/// `apps/{id}`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApplicationReply {
    pub app: Application,
}

/// What a finished application holds is given as -1.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Application {
    pub id: ApplicationId,
    pub user: String,
    pub name: String,
    pub queue: String,
    pub state: ApplicationState,
    pub final_status: FinalStatus,
    /// From 0 to 100.
    pub progress: f32,
    #[serde(rename = "trackingUI")]
    pub tracking_ui: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tracking_url: Option<String>,
    pub diagnostics: String,
    pub cluster_id: u64,
    pub application_type: String,
    pub application_tags: String,
    pub priority: i32,
    pub started_time: Timestamp,
    pub launch_time: Timestamp,
    pub finished_time: Timestamp,
    pub elapsed_time: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub am_container_logs: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub am_host_http_address: Option<String>,
    #[serde(rename = "amRPCAddress", skip_serializing_if = "Option::is_none")]
    pub am_rpc_address: Option<String>,
    #[serde(default)]
    pub master_node_id: String,
    #[serde(rename = "allocatedMB")]
    pub allocated_mb: i64,
    pub allocated_v_cores: i64,
    #[serde(rename = "reservedMB")]
    pub reserved_mb: i64,
    pub reserved_v_cores: i64,
    pub running_containers: i64,
    pub memory_seconds: u64,
    pub vcore_seconds: u64,
    pub queue_usage_percentage: f32,
    pub cluster_usage_percentage: f32,
    #[serde(skip_deserializing)]
    pub resource_seconds_map: Entries<&'static str, u64>,
    #[serde(rename = "preemptedResourceMB")]
    pub preempted_resource_mb: u64,
    pub preempted_resource_v_cores: u64,
    #[serde(rename = "numNonAMContainerPreempted")]
    pub preempted_containers: u64,
    #[serde(rename = "numAMContainerPreempted")]
    pub preempted_masters: u64,
    pub log_aggregation_status: LogAggregationStatus,
    pub unmanaged_application: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app_node_label_expression: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub am_node_label_expression: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none", skip_deserializing)]
    pub resource_info: Option<Usages>,
    #[serde(skip_serializing_if = "Option::is_none", skip_deserializing)]
    pub timeouts: Option<Timeouts>,
}

impl Application {
    pub fn new(report: &ApplicationReport, cluster_id: u64, links: &Links, now: Timestamp) -> Self {
        let (record, usage) = (&*report.record, &report.usage);
        let attempt = record.current_attempt();
        let master = attempt.master_container.as_ref();
        let is_live = record.outcome.is_none();
        let held = |amount: u64| if is_live { i64::try_from(amount).unwrap_or(i64::MAX) } else { -1 };
        let consumed = record.outcome.as_ref().map_or_else(|| usage.consumed_at(now), |outcome| outcome.consumed);
        let tracking_ui = match record.state() {
            ApplicationState::Running => Some("ApplicationMaster"),
            state => state.is_final().then_some("History"),
        };
        let partition = record.partition.as_deref().unwrap_or_default();
        Self {
            id: record.id,
            user: record.user().to_owned(),
            name: record.name.clone(),
            queue: record.queue.clone(),
            state: record.state(),
            final_status: record.final_status(),
            progress: report.progress * 100.0,
            tracking_ui: tracking_ui.unwrap_or("UNASSIGNED").to_owned(),
            tracking_url: tracking_ui.map(|_| links.tracking_url(record.id)),
            diagnostics: report.diagnostics.clone(),
            cluster_id,
            application_type: record.kind.clone(),
            application_tags: record.tags.join(","),
            priority: record.priority,
            started_time: record.submitted_at,
            launch_time: record.launched_at.unwrap_or_default(),
            finished_time: record.finished_at().unwrap_or_default(),
            elapsed_time: record.finished_at().unwrap_or(now).0.saturating_sub(record.submitted_at.0),
            am_container_logs: master.map(|grant| grant.log_url(links.scheme, record.user())),
            am_host_http_address: master.map(|grant| grant.http_address()),
            am_rpc_address: attempt.address.as_ref().map(|address| format!("{}:{}", address.host, address.rpc_port)),
            master_node_id: master.map(|grant| grant.node.to_string()).unwrap_or_default(),
            allocated_mb: held(usage.used.memory_mb),
            allocated_v_cores: held(usage.used.vcores),
            reserved_mb: held(usage.reserved.memory_mb),
            reserved_v_cores: held(usage.reserved.vcores),
            running_containers: held(usage.used_containers.into()),
            memory_seconds: consumed.memory_mb_seconds,
            vcore_seconds: consumed.vcore_seconds,
            queue_usage_percentage: usage.queue_percentage,
            cluster_usage_percentage: usage.cluster_percentage,
            resource_seconds_map: Entries::from_iter([
                (Resource::MEMORY, consumed.memory_mb_seconds),
                (Resource::VCORES, consumed.vcore_seconds),
            ]),
            preempted_resource_mb: consumed.preempted_memory_mb,
            preempted_resource_v_cores: consumed.preempted_vcores,
            preempted_containers: consumed.preempted_containers,
            preempted_masters: consumed.preempted_masters,
            log_aggregation_status: report.log_aggregation,
            unmanaged_application: record.master == MasterKind::Unmanaged,
            app_node_label_expression: Some(partition.to_owned()),
            am_node_label_expression: Some(
                master.and_then(|grant| grant.partition.as_deref()).unwrap_or_default().to_owned(),
            ),
            resource_info: is_live.then(|| Usages {
                resource_usages_by_partition: vec![PartitionUsage {
                    am_used: Some(master.map(|grant| (&grant.resource).into()).unwrap_or_default()),
                    ..PartitionUsage::new(partition, &usage.used, &usage.reserved, &usage.pending)
                }],
            }),
            timeouts: Some(Timeouts { timeout: [Timeout::new(record, now)] }),
        }
    }
}

/// `apps/{id}/timeouts`.
#[derive(Clone, Debug, Serialize)]
pub struct TimeoutsReply {
    pub timeouts: Timeouts,
}

#[derive(Clone, Debug, Serialize)]
pub struct Timeouts {
    pub timeout: [Timeout; 1],
}

/// `apps/{id}/timeouts/LIFETIME`, and both directions of `apps/{id}/timeout`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TimeoutBody {
    pub timeout: Timeout,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Timeout {
    #[serde(rename = "type")]
    pub kind: TimeoutKind,
    pub expiry_time: String,
    #[serde(skip_deserializing)]
    pub remaining_time_in_seconds: i64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum TimeoutKind {
    Lifetime,
}

impl Timeout {
    pub fn expiry(&self) -> Result<Timestamp, Refusal> {
        let time = jiff::Timestamp::strptime("%Y-%m-%dT%H:%M:%S%.f%z", &self.expiry_time).ok();
        time.and_then(|time| time.as_millisecond().try_into().ok()).map(Timestamp).ok_or_else(|| {
            let message =
                format!("expiryTime {:?} is not a time such as 2030-01-31T23:59:00.000+0000", self.expiry_time);
            RefusalKind::Invalid.because(message)
        })
    }

    pub fn new(record: &ApplicationRecord, now: Timestamp) -> Self {
        let (expiry_time, remaining_time_in_seconds) = match record.expires_at {
            None => ("UNLIMITED".to_owned(), -1),
            Some(end) => (
                calendar_time(end).strftime(EXPIRY_FORMAT).to_string(),
                if record.outcome.is_some() { 0 } else { end.since(now).as_secs() as i64 },
            ),
        };
        Self { kind: TimeoutKind::Lifetime, expiry_time, remaining_time_in_seconds }
    }
}

/// `apps/{id}/state`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct StateBody {
    pub state: ApplicationState,
}

/// A `PUT` to `apps/{id}/state`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StateChange {
    pub state: ApplicationState,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnostics: Option<String>,
}

/// Both directions of `apps/{id}/queue`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueueBody {
    pub queue: String,
}

/// Both directions of `apps/{id}/priority`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PriorityBody {
    #[serde(deserialize_with = "lenient::value")]
    pub priority: Option<i32>,
}

/// `appstatistics`.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StatisticsReply {
    pub app_stat_info: Statistics,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Statistics {
    pub stat_item: Vec<Statistic>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Statistic {
    pub state: ApplicationState,
    #[serde(rename = "type")]
    pub kind: String,
    pub count: usize,
}
