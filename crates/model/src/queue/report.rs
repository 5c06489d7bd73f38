//! What the scheduler shows of its queues and partitions. Fractions run from 0 to 1.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Capacity, Ordering};
use crate::Resource;

/// One queue. A listing is flat, with each parent before its children.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct QueueReport {
    /// `root.a.b`.
    pub path: String,
    /// `b`.
    pub name: String,
    /// The children's paths.
    pub children: Vec<String>,
    /// Applications run only in leaves. A parent of auto-created queues may have no children and still be no leaf.
    pub is_leaf: bool,
    pub is_auto_created: bool,
    pub state: QueueState,
    pub ordering: Ordering,
    pub priority: i32,
    /// `*` stands for all.
    pub accessible_labels: Vec<String>,
    /// Empty is the default partition.
    pub default_label: String,
    /// Admitted applications, here and beneath.
    pub applications: u32,
    /// Those that neither the masters' share nor a limit on parallel applications holds back.
    pub active_applications: u32,
    pub maximum_applications: u32,
    pub maximum_applications_per_user: u32,
    pub maximum_parallel_applications: Option<u32>,
    pub minimum_user_limit_percent: f64,
    /// -1 means no limit.
    pub user_limit_factor: f64,
    pub maximum_allocation: Resource,
    pub default_application_priority: i32,
    pub maximum_lifetime_seconds: Option<u64>,
    pub default_lifetime_seconds: Option<u64>,
    pub preemption_disabled: bool,
    pub intra_queue_preemption_disabled: bool,
    #[schema(value_type = String)]
    pub submit_acl: crate::Acl,
    #[schema(value_type = String)]
    pub administer_acl: crate::Acl,
    /// The default partition.
    pub default_partition: QueuePartitionReport,
    /// The labelled partitions that the queue may use, or has borrowed from.
    pub labelled_partitions: Vec<QueuePartitionReport>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum QueueState {
    Running,
    /// Stopped, with applications still to finish.
    Draining,
    Stopped,
}

/// One queue in one partition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct QueuePartitionReport {
    /// Empty is the default partition.
    pub label: String,
    pub configured_capacity: Option<Capacity>,
    pub configured_maximum: Option<Capacity>,
    /// The guarantee as a fraction of the parent's.
    pub capacity: f64,
    /// The maximum as a fraction of the parent's.
    pub maximum_capacity: f64,
    /// The guarantee as a fraction of the partition.
    pub absolute_capacity: f64,
    pub absolute_maximum_capacity: f64,
    /// Use as a fraction of the guarantee. It exceeds 1 while the queue borrows.
    pub used_capacity: f64,
    pub absolute_used_capacity: f64,
    pub guaranteed: Resource,
    pub maximum: Resource,
    pub used: Resource,
    pub pending: Resource,
    pub reserved: Resource,
    pub containers: u64,
    pub pending_containers: u64,
    pub reserved_containers: u64,
    /// `maximum-am-resource-percent`.
    pub master_share: f64,
    pub master_limit: Resource,
    /// The masters' limit for a user of weight 1.
    pub user_master_limit: Resource,
    pub masters_used: Resource,
    /// In a leaf, by name.
    pub users: Vec<QueueUserReport>,
}

/// One user in one leaf and partition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct QueueUserReport {
    pub name: String,
    pub weight: f64,
    pub applications: u32,
    pub active_applications: u32,
    /// Whether the user is asking for more.
    pub is_active: bool,
    pub used: Resource,
    pub limit: Resource,
    pub masters_used: Resource,
}

/// The totals of one partition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PartitionReport {
    /// Empty is the default partition.
    pub label: String,
    pub exclusive: bool,
    /// Nodes that take new containers.
    pub open_nodes: u32,
    /// The capacity of open nodes, and what is still in use on the others.
    pub total: Resource,
    pub used: Resource,
    pub pending: Resource,
    pub reserved: Resource,
    pub containers: u64,
    pub pending_containers: u64,
    pub reserved_containers: u64,
}
