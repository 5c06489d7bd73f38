//! The capacity scheduler's tree. Capacities are percentages.

use std::collections::HashMap;

use heddle_model::Resource;
use heddle_model::queue::{Amount, Capacity, Ordering, QueuePartitionReport, QueueReport, QueueState, QueueUserReport};
use serde::Serialize;

use crate::ResourceInfo;

/// `scheduler`.
#[derive(Debug, Serialize)]
pub struct SchedulerReply<'a> {
    scheduler: Scheduler<'a>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Scheduler<'a> {
    scheduler_info: Option<Queue<'a>>,
}

impl<'a> SchedulerReply<'a> {
    /// `reports` has the root first.
    pub fn new(reports: &'a [QueueReport]) -> Self {
        let by_path = reports.iter().map(|report| (&*report.path, report)).collect();
        let root = reports.first().map(|root| Queue { kind: Some("capacityScheduler"), ..Queue::new(root, &by_path) });
        Self { scheduler: Scheduler { scheduler_info: root } }
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Queue<'a> {
    /// First, so that the XML form can make an attribute of it.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    kind: Option<&'static str>,
    queue_path: &'a str,
    #[serde(flatten)]
    shares: Shares,
    num_applications: u32,
    max_parallel_apps: u32,
    queue_name: &'a str,
    is_absolute_resource: bool,
    state: QueueState,
    #[serde(skip_serializing_if = "Option::is_none")]
    queues: Option<Children<'a>>,
    resources_used: ResourceInfo,
    node_labels: &'a [String],
    #[serde(skip_serializing_if = "str::is_empty")]
    default_node_label_expression: &'a str,
    allocated_containers: u64,
    reserved_containers: u64,
    pending_containers: u64,
    capacities: Capacities<'a>,
    resources: Usages,
    min_effective_capacity: ResourceInfo,
    max_effective_capacity: ResourceInfo,
    maximum_allocation: ResourceInfo,
    queue_acls: Acls,
    queue_priority: i32,
    ordering_policy_info: Ordering,
    mode: &'static str,
    queue_type: &'static str,
    creation_method: &'static str,
    #[serde(flatten)]
    leaf: Option<Leaf<'a>>,
}

#[derive(Debug, Serialize)]
struct Children<'a> {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    queue: Vec<Queue<'a>>,
}

impl<'a> Queue<'a> {
    fn new(report: &'a QueueReport, by_path: &HashMap<&str, &'a QueueReport>) -> Self {
        let default = &report.default_partition;
        let partitions = || [default].into_iter().chain(&report.labelled_partitions);
        let children = report.children.iter().filter_map(|path| by_path.get(&**path));
        let mode = match default.configured_capacity.iter().flat_map(Capacity::amounts).next() {
            Some(Amount::Weight(_)) => "weight",
            Some(Amount::Absolute(_)) => "absolute",
            Some(Amount::Percent(_)) | None => "percentage",
        };
        let acl = |access_type, acl: &heddle_model::Acl| Acl { access_type, access_control_list: acl.to_string() };
        Self {
            kind: report.is_leaf.then_some("capacitySchedulerLeafQueueInfo"),
            queue_path: &report.path,
            shares: default.into(),
            num_applications: report.applications,
            max_parallel_apps: report.maximum_parallel_applications.unwrap_or(i32::MAX as u32),
            queue_name: &report.name,
            is_absolute_resource: mode == "absolute",
            state: report.state,
            queues: (!report.is_leaf)
                .then(|| Children { queue: children.map(|child| Self::new(child, by_path)).collect() }),
            resources_used: (&default.used).into(),
            node_labels: &report.accessible_labels,
            default_node_label_expression: &report.default_label,
            allocated_containers: partitions().map(|partition| partition.containers).sum(),
            reserved_containers: partitions().map(|partition| partition.reserved_containers).sum(),
            pending_containers: partitions().map(|partition| partition.pending_containers).sum(),
            capacities: Capacities { queue_capacities_by_partition: partitions().map(Into::into).collect() },
            resources: Usages { resource_usages_by_partition: partitions().map(Into::into).collect() },
            min_effective_capacity: (&default.guaranteed).into(),
            max_effective_capacity: (&default.maximum).into(),
            maximum_allocation: (&report.maximum_allocation).into(),
            queue_acls: Acls {
                queue_acl: [acl("ADMINISTER_QUEUE", &report.administer_acl), acl("SUBMIT_APP", &report.submit_acl)],
            },
            queue_priority: report.priority,
            ordering_policy_info: report.ordering,
            mode,
            queue_type: if report.is_leaf { "leaf" } else { "parent" },
            creation_method: if report.is_auto_created { "dynamicFlexible" } else { "static" },
            leaf: report.is_leaf.then(|| report.into()),
        }
    }
}

/// The amounts that a capacity gives outright.
fn absolute(capacity: Option<&Capacity>) -> ResourceInfo {
    let Some(Capacity::ByType(amounts)) = capacity else { return ResourceInfo::default() };
    ResourceInfo(amounts.iter().fold(Resource::default(), |resource, (name, amount)| match amount {
        Amount::Absolute(amount) => resource.with(name, *amount),
        Amount::Percent(_) | Amount::Weight(_) => resource,
    }))
}

fn percent(fraction: f64) -> f32 {
    (fraction * 100.0) as f32
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Shares {
    capacity: f32,
    used_capacity: f32,
    max_capacity: f32,
    absolute_capacity: f32,
    absolute_max_capacity: f32,
    absolute_used_capacity: f32,
    weight: f64,
    normalized_weight: f64,
}

impl From<&QueuePartitionReport> for Shares {
    fn from(report: &QueuePartitionReport) -> Self {
        let weight = report.configured_capacity.iter().flat_map(Capacity::amounts).find_map(|amount| match amount {
            Amount::Weight(weight) => Some(weight),
            Amount::Percent(_) | Amount::Absolute(_) => None,
        });
        Self {
            capacity: percent(report.capacity),
            used_capacity: percent(report.used_capacity),
            max_capacity: percent(report.maximum_capacity),
            absolute_capacity: percent(report.absolute_capacity),
            absolute_max_capacity: percent(report.absolute_maximum_capacity),
            absolute_used_capacity: percent(report.absolute_used_capacity),
            weight: weight.unwrap_or(-1.0),
            normalized_weight: weight.map_or(0.0, |_| report.capacity),
        }
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Capacities<'a> {
    queue_capacities_by_partition: Vec<PartitionCapacities<'a>>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct PartitionCapacities<'a> {
    partition_name: &'a str,
    #[serde(flatten)]
    shares: Shares,
    #[serde(rename = "maxAMLimitPercentage")]
    master_share: f32,
    configured_min_resource: ResourceInfo,
    configured_max_resource: ResourceInfo,
    effective_min_resource: ResourceInfo,
    effective_max_resource: ResourceInfo,
}

impl<'a> From<&'a QueuePartitionReport> for PartitionCapacities<'a> {
    fn from(report: &'a QueuePartitionReport) -> Self {
        Self {
            partition_name: &report.label,
            shares: report.into(),
            master_share: percent(report.master_share),
            configured_min_resource: absolute(report.configured_capacity.as_ref()),
            configured_max_resource: absolute(report.configured_maximum.as_ref()),
            effective_min_resource: (&report.guaranteed).into(),
            effective_max_resource: (&report.maximum).into(),
        }
    }
}

/// What a queue or an application holds and wants.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usages {
    pub resource_usages_by_partition: Vec<PartitionUsage>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PartitionUsage {
    pub partition_name: String,
    pub used: ResourceInfo,
    pub reserved: ResourceInfo,
    pub pending: ResourceInfo,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub am_used: Option<ResourceInfo>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub am_limit: Option<ResourceInfo>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_am_limit: Option<ResourceInfo>,
}

impl PartitionUsage {
    pub(super) fn new(partition: &str, used: &Resource, reserved: &Resource, pending: &Resource) -> Self {
        let (used, reserved, pending) = (used.into(), reserved.into(), pending.into());
        Self { partition_name: partition.to_owned(), used, reserved, pending, ..Self::default() }
    }
}

impl From<&QueuePartitionReport> for PartitionUsage {
    fn from(report: &QueuePartitionReport) -> Self {
        Self {
            am_used: Some((&report.masters_used).into()),
            am_limit: Some((&report.master_limit).into()),
            user_am_limit: Some((&report.user_master_limit).into()),
            ..Self::new(&report.label, &report.used, &report.reserved, &report.pending)
        }
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Acls {
    queue_acl: [Acl; 2],
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Acl {
    access_type: &'static str,
    access_control_list: String,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Leaf<'a> {
    num_active_applications: u32,
    num_pending_applications: u32,
    num_containers: u64,
    max_applications: u32,
    max_applications_per_user: u32,
    user_limit: f64,
    users: Users<'a>,
    user_limit_factor: f64,
    #[serde(rename = "configuredMaxAMResourceLimit")]
    master_share: f64,
    #[serde(rename = "AMResourceLimit")]
    master_limit: ResourceInfo,
    #[serde(rename = "usedAMResource")]
    masters_used: ResourceInfo,
    #[serde(rename = "userAMResourceLimit")]
    user_master_limit: ResourceInfo,
    preemption_disabled: bool,
    intra_queue_preemption_disabled: bool,
    default_priority: i32,
    is_auto_created_leaf_queue: bool,
    max_application_lifetime: i64,
    default_application_lifetime: i64,
}

impl<'a> From<&'a QueueReport> for Leaf<'a> {
    fn from(report: &'a QueueReport) -> Self {
        let default = &report.default_partition;
        let lifetime = |seconds: Option<u64>| seconds.and_then(|seconds| seconds.try_into().ok()).unwrap_or(-1);
        Self {
            num_active_applications: report.active_applications,
            num_pending_applications: report.applications.saturating_sub(report.active_applications),
            num_containers: report.labelled_partitions.iter().chain([default]).map(|one| one.containers).sum(),
            max_applications: report.maximum_applications,
            max_applications_per_user: report.maximum_applications_per_user,
            user_limit: report.minimum_user_limit_percent,
            users: Users { user: default.users.iter().map(Into::into).collect() },
            user_limit_factor: report.user_limit_factor,
            master_share: default.master_share,
            master_limit: (&default.master_limit).into(),
            masters_used: (&default.masters_used).into(),
            user_master_limit: (&default.user_master_limit).into(),
            preemption_disabled: report.preemption_disabled,
            intra_queue_preemption_disabled: report.intra_queue_preemption_disabled,
            default_priority: report.default_application_priority,
            is_auto_created_leaf_queue: report.is_auto_created,
            max_application_lifetime: lifetime(report.maximum_lifetime_seconds),
            default_application_lifetime: lifetime(report.default_lifetime_seconds),
        }
    }
}

#[derive(Debug, Serialize)]
struct Users<'a> {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    user: Vec<User<'a>>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct User<'a> {
    username: &'a str,
    resources_used: ResourceInfo,
    num_pending_applications: u32,
    num_active_applications: u32,
    #[serde(rename = "AMResourceUsed")]
    masters_used: ResourceInfo,
    user_resource_limit: ResourceInfo,
    user_weight: f64,
    is_active: bool,
}

impl<'a> From<&'a QueueUserReport> for User<'a> {
    fn from(report: &'a QueueUserReport) -> Self {
        Self {
            username: &report.name,
            resources_used: (&report.used).into(),
            num_pending_applications: report.applications.saturating_sub(report.active_applications),
            num_active_applications: report.active_applications,
            masters_used: (&report.masters_used).into(),
            user_resource_limit: (&report.limit).into(),
            user_weight: report.weight,
            is_active: report.is_active,
        }
    }
}
