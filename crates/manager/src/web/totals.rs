//! The cluster's gauges. They are sums over the nodes' and applications' own reports, so they always agree with the
//! listings.

use std::collections::BTreeMap;

use heddle_api::ResourceInfo;
use heddle_api::cluster::{Metrics, PartitionMetrics, available_on};
use heddle_cluster::View;
use heddle_model::queue::PartitionReport;
use heddle_model::{ApplicationState, Counters, NodeCounts, NodeState, Resource};

pub(super) fn metrics(view: &View, partitions: &[PartitionReport], counters: Counters) -> Metrics {
    let nodes: NodeCounts = view.nodes.values().map(|node| node.state).collect();
    let mut metrics = Metrics {
        active_nodes: nodes.active,
        unhealthy_nodes: nodes.unhealthy,
        decommissioning_nodes: nodes.decommissioning,
        decommissioned_nodes: nodes.decommissioned,
        lost_nodes: nodes.lost,
        rebooted_nodes: nodes.rebooted,
        shutdown_nodes: nodes.shutdown,
        apps_submitted: counters.applications_submitted,
        apps_completed: counters.applications_finished,
        apps_failed: counters.applications_failed,
        apps_killed: counters.applications_killed,
        containers_pending: partitions.iter().map(|partition| partition.pending_containers).sum(),
        containers_reserved: partitions.iter().map(|partition| partition.reserved_containers).sum(),
        cross_partition_metrics_available: true,
        partitions: by_partition(view, partitions),
        ..Metrics::default()
    };
    for report in view.applications.values() {
        metrics.apps_pending += u64::from(report.record.state() == ApplicationState::Accepted);
        metrics.apps_running += u64::from(report.record.state() == ApplicationState::Running);
    }
    let mut millicores = 0;
    for node in view.nodes.values() {
        metrics.containers_allocated += u64::from(node.containers);
        if let Some(usage) = node.containers_usage.filter(|_| node.state.is_active()) {
            metrics.utilized_mb += usage.memory_mb;
            millicores += u64::from(usage.millicores.unwrap_or(0));
        }
    }
    let sum = |part: fn(&PartitionMetrics) -> &ResourceInfo| -> Resource {
        metrics.partitions.iter().map(|one| &part(one).0).sum()
    };
    let (total, allocated, reserved) = (sum(|one| &one.total), sum(|one| &one.allocated), sum(|one| &one.reserved));
    let (available, pending) = (sum(|one| &one.available), sum(|one| &one.pending));
    Metrics {
        reserved_mb: reserved.memory_mb,
        available_mb: available.memory_mb,
        allocated_mb: allocated.memory_mb,
        pending_mb: pending.memory_mb,
        total_mb: total.memory_mb,
        reserved_virtual_cores: reserved.vcores,
        available_virtual_cores: available.vcores,
        allocated_virtual_cores: allocated.vcores,
        pending_virtual_cores: pending.vcores,
        total_virtual_cores: total.vcores,
        utilized_virtual_cores: millicores / 1000,
        utilized_mb_percent: (metrics.utilized_mb * 100).checked_div(allocated.memory_mb).unwrap_or(0),
        utilized_virtual_cores_percent: (millicores / 10).checked_div(allocated.vcores).unwrap_or(0),
        total_nodes: view.nodes.len() as u64,
        total_allocated_containers_across_partition: metrics.containers_allocated,
        total_used_resources_across_partition: ResourceInfo(allocated),
        total_cluster_resources_across_partition: ResourceInfo(total),
        total_reserved_resources_across_partition: ResourceInfo(reserved),
        ..metrics
    }
}

fn by_partition(view: &View, partitions: &[PartitionReport]) -> Vec<PartitionMetrics> {
    let mut sums = BTreeMap::<&str, PartitionMetrics>::new();
    for partition in partitions {
        sums.entry(&partition.label).or_default().pending = (&partition.pending).into();
    }
    for node in view.nodes.values().filter(|node| node.state.is_active()) {
        let sum = sums.entry(node.partition.as_deref().unwrap_or_default()).or_default();
        // A node that takes no new work counts only for what it still runs.
        sum.total.0 += if node.state == NodeState::Running { &node.capacity } else { &node.used };
        sum.allocated.0 += &node.used;
        sum.available.0 += &available_on(node);
        sum.reserved.0 += &node.reserved;
    }
    sums.into_iter().map(|(label, sum)| PartitionMetrics { partition_name: label.to_owned(), ..sum }).collect()
}
