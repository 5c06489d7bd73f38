//! The resource-tracker protocol, but for its keys.

use std::time::Duration;

use heddle_model::{
    ContainerStatus, ExitStatus, Grant, Health, Heartbeat, HeldContainer, LogAggregationReport, NodeAction, NodeId,
    NodeOrders, NodeRegistration, Owner, Refusal, Timestamp,
};

use super::status::{encoded_node_status, read_node_status};
use super::{all, each, in_range, known, milliseconds, number, optional, partition, present, required};
use super::{same_variants, signed, strings, texts, unsigned};
use crate::messages;
use crate::token::ContainerPermit;

/// The release of YARN whose protocols these are. Stock nodes can be set to demand a minimum.
const MANAGER_VERSION: &str = concat!("3.5.0-heddle-", env!("CARGO_PKG_VERSION"));

same_variants!(NodeAction, messages::NodeAction, Normal | Resync | Shutdown);

impl From<&NodeId> for messages::NodeRequest {
    fn from(node: &NodeId) -> Self {
        Self { node_id: Some(node.into()) }
    }
}

impl TryFrom<messages::NodeRequest> for NodeId {
    type Error = Refusal;

    fn try_from(request: messages::NodeRequest) -> Result<Self, Refusal> {
        required(request.node_id, "node id")
    }
}

impl From<&NodeRegistration> for messages::RegisterNodeRequest {
    fn from(node: &NodeRegistration) -> Self {
        let status = node.health.as_ref().map(|health| messages::NodeStatus {
            node_id: Some((&node.id).into()),
            health: Some(health.into()),
            ..Default::default()
        });
        Self {
            node_id: Some((&node.id).into()),
            http_port: Some(node.http_port.into()),
            capacity: Some((&node.capacity).into()),
            version: Some(node.version.clone()),
            containers: each(&node.containers),
            applications: each(node.applications.iter().copied()),
            labels: node.labels.as_deref().map(write_labels),
            status,
            heddle: node.is_heddle.then_some(true),
            separates_accounts: node.separates_accounts.then_some(true),
        }
    }
}

impl TryFrom<messages::RegisterNodeRequest> for NodeRegistration {
    type Error = Refusal;

    fn try_from(node: messages::RegisterNodeRequest) -> Result<Self, Refusal> {
        let (is_heddle, http_port) = (node.heddle(), in_range(node.http_port(), "node's web port")?);
        let id: NodeId = required(node.node_id, "node id")?;
        let containers = node.containers.into_iter().map(|container| held_container(container, &id, http_port));
        Ok(Self {
            containers: containers.collect::<Result<_, _>>()?,
            id,
            http_port,
            capacity: required(node.capacity, "node's resource")?,
            version: node.version.unwrap_or_default(),
            is_heddle,
            separates_accounts: node.separates_accounts.unwrap_or_default(),
            health: node.status.and_then(|status| status.health).map(Into::into),
            labels: node.labels.map(read_labels),
            applications: all(node.applications)?,
        })
    }
}

impl From<&HeldContainer> for messages::RecoveredContainer {
    fn from(HeldContainer { grant, status }: &HeldContainer) -> Self {
        Self {
            container_id: Some(grant.id.into()),
            state: number::<messages::ContainerState>(status.state),
            resource: Some((&grant.resource).into()),
            priority: Some(grant.priority.into()),
            diagnostics: Some(status.diagnostics.clone()),
            exit_status: Some(status.exit_status.0),
            creation_time: Some(signed(grant.granted_at.0)),
            label: Some(grant.partition.as_deref().unwrap_or_default().to_owned()),
            version: Some(signed(grant.version)),
            request_id: Some(grant.request_id),
            tags: strings(&grant.tags),
        }
    }
}

fn held_container(held: messages::RecoveredContainer, node: &NodeId, http_port: u16) -> Result<HeldContainer, Refusal> {
    let id = required(held.container_id, "container id")?;
    let status = ContainerStatus {
        state: known::<messages::ContainerState>(held.state, "container state")?.into(),
        exit_status: ExitStatus(held.exit_status()),
        diagnostics: held.diagnostics.clone().unwrap_or_default(),
        ..ContainerStatus::running(id)
    };
    let grant = Grant {
        id,
        node: node.clone(),
        http_port,
        priority: held.priority.unwrap_or_default().priority(),
        request_id: held.request_id(),
        partition: partition(held.label()),
        version: unsigned(held.version()),
        is_master: false,
        granted_at: Timestamp(unsigned(held.creation_time())),
        resource: required(held.resource, "container's resource")?,
        tags: texts(held.tags),
    };
    Ok(HeldContainer { grant, status })
}

fn write_labels(labels: &[String]) -> messages::NodeLabels {
    let label = |name: &String| messages::NodeLabel { name: Some(name.clone()), exclusive: None };
    messages::NodeLabels { labels: labels.iter().map(label).collect() }
}

fn read_labels(labels: messages::NodeLabels) -> Vec<String> {
    labels.labels.into_iter().filter_map(|label| label.name).collect()
}

impl From<&Health> for messages::NodeHealth {
    fn from(health: &Health) -> Self {
        let report_time = Some(signed(health.checked_at.0));
        Self { healthy: Some(health.healthy), report: Some(health.report.clone()), report_time }
    }
}

impl From<messages::NodeHealth> for Health {
    fn from(health: messages::NodeHealth) -> Self {
        let checked_at = Timestamp(unsigned(health.report_time()));
        Self { healthy: health.healthy(), report: health.report.unwrap_or_default(), checked_at }
    }
}

/// Without the known keys, which `NodeKeys::heartbeat_request` adds.
impl From<&Heartbeat> for messages::HeartbeatRequest {
    fn from(heartbeat: &Heartbeat) -> Self {
        let status = messages::NodeStatus {
            node_id: Some((&heartbeat.node).into()),
            response_id: Some(heartbeat.response_id),
            health: Some((&heartbeat.health).into()),
            containers_utilization: heartbeat.containers_usage.map(Into::into),
            node_utilization: heartbeat.machine_usage.map(Into::into),
        };
        Self {
            credentials_version: None,
            status: Some(encoded_node_status(&status, &heartbeat.containers)),
            container_key: None,
            node_key: None,
            labels: heartbeat.labels.as_deref().map(write_labels),
            log_aggregation: each(&heartbeat.log_aggregation),
        }
    }
}

impl TryFrom<messages::HeartbeatRequest> for Heartbeat {
    type Error = Refusal;

    fn try_from(request: messages::HeartbeatRequest) -> Result<Self, Refusal> {
        let (status, containers) = read_node_status(&present(request.status, "node status")?)?;
        Ok(Self {
            response_id: status.response_id(),
            node: required(status.node_id, "node id")?,
            health: present(status.health, "node's health")?.into(),
            containers,
            containers_usage: status.containers_utilization.and_then(messages::Utilization::usage),
            machine_usage: status.node_utilization.and_then(messages::Utilization::usage),
            labels: request.labels.map(read_labels),
            log_aggregation: all(request.log_aggregation)?,
        })
    }
}

impl From<&LogAggregationReport> for messages::LogAggregationReport {
    fn from(report: &LogAggregationReport) -> Self {
        Self {
            application_id: Some(report.application.into()),
            status: number::<messages::LogAggregationStatus>(report.status),
            diagnostics: Some(report.diagnostics.clone()),
        }
    }
}

impl TryFrom<messages::LogAggregationReport> for LogAggregationReport {
    type Error = Refusal;

    fn try_from(report: messages::LogAggregationReport) -> Result<Self, Refusal> {
        Ok(Self {
            application: required(report.application_id, "application id")?,
            status: report.status().into(),
            diagnostics: report.diagnostics.unwrap_or_default(),
        })
    }
}

/// The answer to a registration, but for the keys and the manager's id.
pub(crate) fn admission(orders: &NodeOrders) -> messages::RegisterNodeResponse {
    messages::RegisterNodeResponse {
        action: number::<messages::NodeAction>(orders.action),
        diagnostics: Some(orders.diagnostics.clone()),
        version: Some(MANAGER_VERSION.to_owned()),
        labels_accepted: Some(true),
        capacity: orders.capacity.as_ref().map(Into::into),
        heddle: Some(true),
        ..Default::default()
    }
}

pub(crate) fn read_admission(response: messages::RegisterNodeResponse) -> Result<NodeOrders, Refusal> {
    Ok(NodeOrders {
        action: response.action().into(),
        diagnostics: response.diagnostics.unwrap_or_default(),
        capacity: optional(response.capacity)?,
        ..NodeOrders::default()
    })
}

/// The answer to a heartbeat, but for the keys. `container` signs a grant.
pub(crate) fn orders(
    orders: &NodeOrders,
    container: impl Fn(&Owner, &Grant) -> messages::Container,
) -> messages::HeartbeatResponse {
    messages::HeartbeatResponse {
        response_id: Some(orders.response_id),
        container_key: None,
        node_key: None,
        action: number::<messages::NodeAction>(orders.action),
        containers_to_clean_up: each(orders.clean_up.iter().copied()),
        applications_to_clean_up: each(orders.finished_applications.iter().copied()),
        next_interval: Some(signed(milliseconds(orders.next_heartbeat))),
        diagnostics: Some(orders.diagnostics.clone()),
        containers_to_forget: each(orders.acknowledged.iter().copied()),
        labels_accepted: Some(true),
        signals: each(orders.signals.iter().copied()),
        capacity: orders.capacity.as_ref().map(Into::into),
        credentials: Vec::new(),
        credentials_version: None,
        containers_to_update: orders.updated.iter().map(|(owner, grant)| container(owner, grant)).collect(),
    }
}

pub(crate) fn read_orders(response: messages::HeartbeatResponse) -> Result<NodeOrders, Refusal> {
    // These come from the manager itself, on the connection that brings the keys, so there is nothing to verify.
    let updated = response.containers_to_update.iter().map(|container| {
        let permit = ContainerPermit::read(present(container.token.as_ref(), "updated container's token")?)?;
        Ok((permit.owner, permit.grant))
    });
    Ok(NodeOrders {
        updated: updated.collect::<Result<_, Refusal>>()?,
        response_id: response.response_id(),
        action: response.action().into(),
        next_heartbeat: Duration::from_millis(unsigned(response.next_interval())),
        diagnostics: response.diagnostics.unwrap_or_default(),
        clean_up: all(response.containers_to_clean_up)?,
        acknowledged: all(response.containers_to_forget)?,
        finished_applications: all(response.applications_to_clean_up)?,
        signals: all(response.signals)?,
        capacity: optional(response.capacity)?,
    })
}
