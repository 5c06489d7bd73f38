//! An application's attempts and containers.

use heddle_model::{
    AttemptId, AttemptRecord, AttemptState, ContainerId, ContainerReport, ContainerState, Grant, Links, NodeId,
    Resource, Scheme, Timestamp,
};
use serde::Serialize;

use crate::Entries;

/// `apps/{id}/appattempts`.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AttemptsReply {
    pub app_attempts: Attempts,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempts {
    pub app_attempt: Vec<Attempt>,
}

/// What is not known yet is empty text.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    pub id: u32,
    pub start_time: Timestamp,
    pub finished_time: Timestamp,
    pub container_id: String,
    pub node_http_address: String,
    pub node_id: String,
    pub logs_link: String,
    pub app_attempt_id: AttemptId,
    pub app_attempt_state: AttemptState,
}

impl Attempt {
    pub fn new(attempt: &AttemptRecord, scheme: Scheme, user: &str) -> Self {
        let of_master =
            |text: &dyn Fn(&Grant) -> String| attempt.master_container.as_ref().map(text).unwrap_or_default();
        Self {
            id: attempt.id.number,
            start_time: attempt.started_at,
            finished_time: attempt.finished_at.unwrap_or_default(),
            container_id: of_master(&|grant| grant.id.to_string()),
            node_http_address: of_master(&Grant::http_address),
            node_id: of_master(&|grant| grant.node.to_string()),
            logs_link: of_master(&|grant| grant.log_url(scheme, user)),
            app_attempt_id: attempt.id,
            app_attempt_state: attempt.state,
        }
    }
}

/// `apps/{id}/appattempts/{id}`, whose fields are named unlike the listing's.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AttemptReply {
    pub app_attempt: AttemptDetails,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AttemptDetails {
    pub app_attempt_id: AttemptId,
    pub host: String,
    pub rpc_port: i32,
    pub tracking_url: String,
    pub original_tracking_url: String,
    pub diagnostics_info: String,
    pub app_attempt_state: AttemptState,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub am_container_id: Option<ContainerId>,
    pub started_time: Timestamp,
    pub finished_time: Timestamp,
}

impl AttemptDetails {
    pub fn new(attempt: &AttemptRecord, links: &Links) -> Self {
        let address = attempt.address.as_ref();
        Self {
            app_attempt_id: attempt.id,
            host: address.map_or("N/A", |address| &address.host).to_owned(),
            rpc_port: address.map_or(-1, |address| address.rpc_port),
            tracking_url: links.tracking_url(attempt.id.application),
            original_tracking_url: address.map_or("N/A", |address| &address.tracking_url).to_owned(),
            diagnostics_info: attempt.diagnostics.clone(),
            app_attempt_state: attempt.state,
            am_container_id: attempt.master_container.as_ref().map(|grant| grant.id),
            started_time: attempt.started_at,
            finished_time: attempt.finished_at.unwrap_or_default(),
        }
    }
}

/// `apps/{id}/appattempts/{id}/containers`, which alone among the listings has no outer wrapper.
#[derive(Clone, Debug, Serialize)]
pub struct ContainersReply {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub container: Vec<Container>,
}

/// `apps/{id}/appattempts/{id}/containers/{id}`.
#[derive(Clone, Debug, Serialize)]
pub struct ContainerReply {
    pub container: Container,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Container {
    pub container_id: ContainerId,
    #[serde(rename = "allocatedMB")]
    pub allocated_mb: u64,
    pub allocated_v_cores: u64,
    pub assigned_node_id: NodeId,
    pub priority: i32,
    pub started_time: Timestamp,
    pub finished_time: Timestamp,
    pub elapsed_time: u64,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub diagnostics_info: String,
    pub log_url: String,
    pub container_exit_status: i32,
    pub container_state: ContainerState,
    pub node_http_address: String,
    pub node_id: NodeId,
    pub allocated_resources: Entries<String, u64>,
}

impl Container {
    pub fn new(report: &ContainerReport, scheme: Scheme, now: Timestamp) -> Self {
        let (grant, size) = (&report.grant, &report.grant.resource);
        let amounts =
            [(Resource::MEMORY, size.memory_mb), (Resource::VCORES, size.vcores)].into_iter().chain(size.custom());
        Self {
            container_id: grant.id,
            allocated_mb: size.memory_mb,
            allocated_v_cores: size.vcores,
            assigned_node_id: grant.node.clone(),
            priority: grant.priority,
            started_time: grant.granted_at,
            finished_time: report.finished_at.unwrap_or_default(),
            elapsed_time: report.finished_at.unwrap_or(now).0.saturating_sub(grant.granted_at.0),
            diagnostics_info: report.diagnostics.clone(),
            log_url: grant.log_url(scheme, &report.user),
            container_exit_status: report.exit_status.map_or(0, |status| status.0),
            container_state: report.state,
            node_http_address: scheme.origin(grant.http_address()),
            node_id: grant.node.clone(),
            allocated_resources: amounts.map(|(name, amount)| (name.to_owned(), amount)).collect(),
        }
    }
}
