//! Reports of applications, attempts, containers and nodes.

use heddle_model::{
    ApplicationRecord, ApplicationReport, ApplicationState, AttemptRecord, AttemptState, ContainerReport, ExitStatus,
    Links, LogAggregationStatus, MasterKind, NodeCounts, NodeReport, NodeState, Resource, Timestamp,
};

use super::client::iso_8601;
use super::{number, same_variants, signed};
use crate::direct::Written;
use crate::messages::{self, TimeoutKind};

/// What YARN shows where there is nothing to show. Some clients wait for it to change.
const ABSENT: &str = "N/A";
const DEFAULT_PARTITION: &str = "<DEFAULT_PARTITION>";

same_variants!(
    ApplicationState,
    messages::ApplicationState,
    New | NewSaving | Submitted | Accepted | Running | Finished | Failed | Killed
);
same_variants!(
    AttemptState => messages::AttemptState,
    Scheduled | Allocated | Launched | Running | Finishing | Finished | Failed | Killed
);
same_variants!(
    NodeState,
    messages::NodeState,
    New | Running | Unhealthy | Decommissioning | Decommissioned | Lost | Rebooted | Shutdown
);
same_variants!(
    LogAggregationStatus,
    messages::LogAggregationStatus,
    Disabled | NotStarted | Running | RunningWithFailure | Succeeded | Failed | TimedOut
);

/// What reports need besides the model's.
#[derive(Clone, Copy, Debug)]
pub struct ReportContext<'a> {
    pub links: &'a Links,
    pub now: Timestamp,
}

fn time(time: Option<Timestamp>) -> Option<i64> {
    Some(time.map_or(0, |time| signed(time.0)))
}

/// The host, RPC port and page of an attempt's master.
fn master_address(attempt: &AttemptRecord) -> (Option<String>, Option<i32>, Option<String>) {
    let address = attempt.address.as_ref();
    let page = address.map(|address| address.tracking_url.as_str()).filter(|url| !url.is_empty());
    (
        Some(address.map_or(ABSENT, |address| &address.host).to_owned()),
        Some(address.map_or(-1, |address| address.rpc_port)),
        Some(page.unwrap_or(ABSENT).to_owned()),
    )
}

impl ReportContext<'_> {
    /// Without `master_token`, which only the owner of an unmanaged master may be given.
    pub fn application(&self, report: &ApplicationReport) -> messages::ApplicationReport {
        let (record, attempt) = (&*report.record, report.record.current_attempt());
        let (host, rpc_port, original_tracking_url) = master_address(attempt);
        let label = |label: &str| if label.is_empty() { DEFAULT_PARTITION } else { label }.to_owned();
        let master_label = attempt.master_container.as_ref().and_then(|grant| grant.partition.as_deref());
        messages::ApplicationReport {
            application_id: Some(record.id.into()),
            user: Some(record.user().to_owned()),
            queue: Some(record.queue.clone()),
            name: Some(record.name.clone()),
            host,
            rpc_port,
            state: number::<messages::ApplicationState>(record.state()),
            tracking_url: Some(self.tracking_url(record, attempt)),
            diagnostics: Some(report.diagnostics.clone()),
            start_time: time(Some(record.submitted_at)),
            finish_time: time(record.finished_at()),
            final_status: number::<messages::FinalStatus>(record.final_status()),
            usage: Some(self.usage(report)),
            original_tracking_url,
            current_attempt_id: Some(attempt.id.into()),
            progress: Some(report.progress),
            application_type: Some(record.kind.clone()),
            master_token: None,
            client_token: None,
            tags: record.tags.clone(),
            log_aggregation_status: number::<messages::LogAggregationStatus>(report.log_aggregation),
            unmanaged: Some(record.master == MasterKind::Unmanaged),
            priority: Some(record.priority.into()),
            label: Some(record.partition.as_deref().map_or_else(|| "<Not set>".to_owned(), label)),
            master_label: Some(label(master_label.unwrap_or_default())),
            timeouts: vec![self.lifetime(record)],
            launch_time: time(record.launched_at),
            submit_time: time(Some(record.submitted_at)),
        }
    }

    pub fn attempt(&self, record: &ApplicationRecord, attempt: &AttemptRecord) -> messages::AttemptReport {
        let (host, rpc_port, original_tracking_url) = master_address(attempt);
        messages::AttemptReport {
            attempt_id: Some(attempt.id.into()),
            host,
            rpc_port,
            tracking_url: Some(self.tracking_url(record, attempt)),
            diagnostics: Some(attempt.diagnostics.clone()),
            state: number::<messages::AttemptState>(attempt.state),
            master_container_id: attempt.master_container.as_ref().map(|grant| grant.id.into()),
            original_tracking_url,
            start_time: time(Some(attempt.started_at)),
            finish_time: time(attempt.finished_at),
        }
    }

    /// An unmanaged master runs outside the cluster, so its page is not proxied.
    fn tracking_url(&self, record: &ApplicationRecord, attempt: &AttemptRecord) -> String {
        match record.master {
            MasterKind::Unmanaged => master_address(attempt).2.unwrap_or_default(),
            MasterKind::Launched | MasterKind::BuiltIn => self.links.tracking_url(record.id),
        }
    }

    fn usage(&self, report: &ApplicationReport) -> messages::UsageReport {
        let (usage, consumed) = (&report.usage, report.usage.consumed_at(self.now));
        let by_type = |memory: u64, vcores: u64| {
            let entry = |(key, value): (&str, u64)| messages::NumberEntry { key: key.to_owned(), value: signed(value) };
            [(Resource::MEMORY, memory), (Resource::VCORES, vcores)].map(entry).into()
        };
        messages::UsageReport {
            used_containers: Some(signed(usage.used_containers)),
            reserved_containers: Some(signed(usage.reserved_containers)),
            used: Some((&usage.used).into()),
            reserved: Some((&usage.reserved).into()),
            needed: Some((&(usage.used.clone() + &usage.reserved)).into()),
            memory_seconds: Some(signed(consumed.memory_mb_seconds)),
            vcore_seconds: Some(signed(consumed.vcore_seconds)),
            queue_percent: Some(usage.queue_percentage),
            cluster_percent: Some(usage.cluster_percentage),
            resource_seconds: by_type(consumed.memory_mb_seconds, consumed.vcore_seconds),
        }
    }

    fn lifetime(&self, record: &ApplicationRecord) -> messages::TimeoutReportEntry {
        let remaining = |expiry: Timestamp| if record.outcome.is_some() { 0 } else { expiry.since(self.now).as_secs() };
        let timeout = messages::TimeoutReport {
            kind: TimeoutKind::Lifetime.into(),
            expiry: Some(iso_8601(record.expires_at)),
            remaining_seconds: Some(record.expires_at.map_or(-1, |expiry| signed(remaining(expiry)))),
        };
        messages::TimeoutReportEntry { kind: Some(timeout.kind), timeout: Some(timeout) }
    }

    pub fn container(&self, report: &ContainerReport) -> messages::ContainerReport {
        let (grant, scheme) = (&report.grant, self.links.scheme);
        messages::ContainerReport {
            container_id: Some(grant.id.into()),
            resource: Some((&grant.resource).into()),
            node_id: Some((&grant.node).into()),
            priority: Some(grant.priority.into()),
            creation_time: time(Some(grant.granted_at)),
            finish_time: time(report.finished_at),
            diagnostics: Some(report.diagnostics.clone()),
            log_url: Some(grant.log_url(scheme, &report.user)),
            exit_status: Some(report.exit_status.unwrap_or(ExitStatus::INVALID).0),
            state: number::<messages::ContainerState>(report.state),
            node_http_address: Some(scheme.origin(grant.http_address())),
            execution_type: Some(messages::ExecutionType::Guaranteed.into()),
        }
    }
}

impl Written {
    /// Adds to an `ApplicationsResponse`. A report is twice as large built as written, so a listing keeps none built.
    pub fn add_application(&mut self, report: &messages::ApplicationReport) {
        self.message(1, report);
    }
}

impl From<&NodeReport> for messages::NodeReport {
    fn from(node: &NodeReport) -> Self {
        Self {
            node_id: Some((&node.id).into()),
            http_address: Some(node.http_address()),
            rack: Some(node.rack.to_string()),
            used: Some((&node.used).into()),
            capacity: Some((&node.capacity).into()),
            containers: Some(signed(node.containers)),
            state: number::<messages::NodeState>(node.state),
            health_report: Some(node.health.report.clone()),
            health_report_time: time(Some(node.health.checked_at)),
            labels: node.partition.iter().map(ToString::to_string).collect(),
            containers_utilization: node.containers_usage.map(Into::into),
            node_utilization: node.machine_usage.map(Into::into),
            update_kind: None,
        }
    }
}

/// From the state of every node that the manager remembers.
pub fn cluster_metrics(nodes: impl IntoIterator<Item = NodeState>) -> messages::ClusterMetricsResponse {
    let counts = NodeCounts::from_iter(nodes);
    let metrics = messages::ClusterMetrics {
        nodes: Some(signed(counts.members)),
        active_nodes: Some(signed(counts.active)),
        unhealthy_nodes: Some(signed(counts.unhealthy)),
        decommissioning_nodes: Some(signed(counts.decommissioning)),
        decommissioned_nodes: Some(signed(counts.decommissioned)),
        lost_nodes: Some(signed(counts.lost)),
        rebooted_nodes: Some(signed(counts.rebooted)),
        shutdown_nodes: Some(signed(counts.shutdown)),
    };
    messages::ClusterMetricsResponse { metrics: Some(metrics) }
}
