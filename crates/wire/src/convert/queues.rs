//! Reports of queues.

use std::collections::BTreeMap;

use heddle_model::Counters;
use heddle_model::queue::{Amount, Capacity, QueuePartitionReport, QueueReport, QueueState};
use rustc_hash::FxHashMap;

use super::{each, number, same_variants, signed};
use crate::messages::{self, QueueRight};

same_variants!(QueueState => messages::QueueState, Running | Draining | Stopped);

/// Describes `top` for `getQueueInfo`, with those of its descendants that are in `queues`.
pub fn queue_info(
    top: &QueueReport,
    queues: &[QueueReport],
    counters: &BTreeMap<String, Counters>,
) -> messages::QueueInfo {
    describe(top, &queues.iter().map(|queue| (queue.path.as_str(), queue)).collect(), counters)
}

fn describe(
    queue: &QueueReport,
    by_path: &FxHashMap<&str, &QueueReport>,
    counters: &BTreeMap<String, Counters>,
) -> messages::QueueInfo {
    let main = &queue.default_partition;
    let children = queue.children.iter().filter_map(|path| by_path.get(path.as_str()));
    let weight = match main.configured_capacity {
        Some(Capacity::Uniform(Amount::Weight(weight))) => weight,
        _ => -1.0,
    };
    messages::QueueInfo {
        name: Some(queue.name.clone()),
        capacity: Some(main.capacity as f32),
        maximum_capacity: Some(main.maximum_capacity as f32),
        current_capacity: Some(main.used_capacity as f32),
        state: number::<messages::QueueState>(queue.state),
        children: children.map(|child| describe(child, by_path, counters)).collect(),
        applications: Vec::new(),
        accessible_labels: queue.accessible_labels.clone(),
        default_label: Some(queue.default_label.clone()).filter(|label| !label.is_empty()),
        statistics: Some(statistics(queue, counters.get(&queue.path).copied().unwrap_or_default())),
        preemption_disabled: Some(queue.preemption_disabled),
        partitions: each([main].into_iter().chain(&queue.labelled_partitions)),
        intra_queue_preemption_disabled: Some(queue.intra_queue_preemption_disabled),
        weight: Some(weight as f32),
        path: Some(queue.path.clone()),
        max_parallel_applications: Some(queue.maximum_parallel_applications.map_or(i32::MAX, signed)),
        scheduler_type: Some("CapacityScheduler".to_owned()),
    }
}

fn statistics(queue: &QueueReport, counters: Counters) -> messages::QueueStatistics {
    let main = &queue.default_partition;
    let available = main.guaranteed.saturating_sub(&main.used);
    let amount = |amount: u64| Some(signed(amount));
    messages::QueueStatistics {
        applications_submitted: amount(counters.applications_submitted),
        applications_completed: amount(counters.applications_finished),
        applications_killed: amount(counters.applications_killed),
        applications_failed: amount(counters.applications_failed),
        applications_running: amount(queue.active_applications.into()),
        applications_pending: amount(queue.applications.saturating_sub(queue.active_applications).into()),
        active_users: amount(main.users.iter().filter(|user| user.is_active).count() as u64),
        available_memory: amount(available.memory_mb),
        allocated_memory: amount(main.used.memory_mb),
        pending_memory: amount(main.pending.memory_mb),
        reserved_memory: amount(main.reserved.memory_mb),
        available_vcores: amount(available.vcores),
        allocated_vcores: amount(main.used.vcores),
        pending_vcores: amount(main.pending.vcores),
        reserved_vcores: amount(main.reserved.vcores),
        allocated_containers: amount(main.containers),
        pending_containers: amount(main.pending_containers),
        reserved_containers: amount(main.reserved_containers),
    }
}

impl From<&QueuePartitionReport> for messages::PartitionCapacities {
    fn from(partition: &QueuePartitionReport) -> Self {
        let capacities = messages::QueueCapacities {
            capacity: Some(partition.capacity as f32),
            absolute_capacity: Some(partition.absolute_capacity as f32),
            maximum_capacity: Some(partition.maximum_capacity as f32),
            absolute_maximum_capacity: Some(partition.absolute_maximum_capacity as f32),
            master_share: Some(partition.master_share as f32),
            effective_minimum: Some((&partition.guaranteed).into()),
            effective_maximum: Some((&partition.maximum).into()),
        };
        Self { partition: partition.label.clone(), capacities: Some(capacities) }
    }
}

/// One entry of `getQueueUserAcls`.
pub fn queue_rights(path: &str, may_submit: bool, may_administer: bool) -> messages::QueueRights {
    let rights = [may_submit.then_some(QueueRight::Submit), may_administer.then_some(QueueRight::Administer)];
    messages::QueueRights { queue: Some(path.to_owned()), rights: each(rights.into_iter().flatten()) }
}
