//! The queue tree as a site wrote it. `None` means not written: the scheduler applies inheritance and defaults.
//! Keys here start with `yarn.scheduler.capacity.<queue path>.`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Acl;

/// One configured queue.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueSettings {
    /// The last part of the queue's path.
    pub name: String,
    /// `queues`.
    pub children: Vec<QueueSettings>,
    pub properties: QueueProperties,
    pub auto_creation: AutoCreation,
}

impl QueueSettings {
    /// A leaf with this capacity in the default partition, and nothing else written.
    pub fn new(name: &str, capacity: Capacity) -> Self {
        let mut queue = Self { name: name.to_owned(), ..Self::default() };
        queue.properties.partition_mut("").capacity = Some(capacity);
        queue
    }
}

/// What can be written for a queue, or in a template for auto-created queues.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueProperties {
    /// By label (`accessible-node-labels.<label>.*`). The default partition's label is empty.
    pub partitions: BTreeMap<String, PartitionSettings>,
    /// `state`: true for `STOPPED`.
    pub stopped: Option<bool>,
    /// `accessible-node-labels`.
    pub accessible_labels: Option<LabelAccess>,
    /// `default-node-label-expression`, trimmed.
    pub default_label: Option<String>,
    /// `minimum-user-limit-percent`.
    pub minimum_user_limit_percent: Option<f64>,
    /// `user-limit-factor`. -1 lifts the limit.
    pub user_limit_factor: Option<f64>,
    /// `user-settings.<user>.weight`, by user.
    pub user_weights: BTreeMap<String, f64>,
    /// `maximum-applications`. A negative value counts as not written.
    pub maximum_applications: Option<u32>,
    /// `max-parallel-apps`.
    pub maximum_parallel_applications: Option<u32>,
    /// `maximum-allocation`, `maximum-allocation-mb` and `-vcores`, by type: `memory-mb`, `vcores` or a custom name.
    pub maximum_allocation: BTreeMap<String, u64>,
    /// `ordering-policy`.
    pub ordering: Option<Ordering>,
    /// `priority`: the queue's rank among siblings under `priority-utilization`.
    pub priority: Option<i32>,
    /// `default-application-priority`.
    pub default_application_priority: Option<i32>,
    /// `maximum-application-lifetime`, in seconds. 0 is unlimited; a negative value counts as not written.
    pub maximum_lifetime_seconds: Option<u64>,
    /// `default-application-lifetime`, likewise.
    pub default_lifetime_seconds: Option<u64>,
    /// `acl_submit_applications`.
    pub submit_acl: Option<Acl>,
    /// `acl_administer_queue`.
    pub administer_acl: Option<Acl>,
    /// `acl_application_max_priority`: each entry's users and groups, and the highest and default priority they get.
    pub priority_acls: Vec<PriorityAcl>,
    /// `disable_preemption`.
    pub preemption_disabled: Option<bool>,
    /// `intra-queue-preemption.disable_preemption`.
    pub intra_queue_preemption_disabled: Option<bool>,
    /// `auto-queue-creation-v2.queue-auto-removal.enable`.
    pub auto_removal: Option<bool>,
}

impl QueueProperties {
    /// The settings for a label, made empty on first use.
    pub fn partition_mut(&mut self, label: &str) -> &mut PartitionSettings {
        self.partitions.entry(label.to_owned()).or_default()
    }
}

/// One `[user=.. group=.. max_priority=.. default_priority=..]` entry.
#[derive(Clone, Debug, PartialEq)]
pub struct PriorityAcl {
    pub acl: Acl,
    pub maximum_priority: i32,
    pub default_priority: Option<i32>,
}

/// A queue's share of one partition.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PartitionSettings {
    /// `capacity`. -1 counts as not written.
    pub capacity: Option<Capacity>,
    /// `maximum-capacity`. -1 counts as not written.
    pub maximum: Option<Capacity>,
    /// `maximum-am-resource-percent`, a fraction.
    pub master_share: Option<f64>,
}

/// A capacity or a maximum capacity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub enum Capacity {
    /// `12.5` or `2w`: the same for every resource type.
    Uniform(Amount),
    /// `[memory=10240,vcores=12]` or `[memory=50%,vcores=2w]`, by type: `memory-mb`, `vcores` or a custom name.
    ByType(BTreeMap<String, Amount>),
}

impl Capacity {
    /// The one amount, or that of each type.
    pub fn amounts(&self) -> impl Iterator<Item = Amount> {
        let (uniform, by_type) = match self {
            Self::Uniform(amount) => (Some(amount), None),
            Self::ByType(by_type) => (None, Some(by_type.values())),
        };
        uniform.into_iter().chain(by_type.into_iter().flatten()).copied()
    }
}

/// How much of one resource type of its parent a queue has.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub enum Amount {
    /// From 0 to 100.
    Percent(f64),
    Weight(f64),
    /// In the type's own unit: megabytes for memory.
    Absolute(u64),
}

/// The labelled partitions that a queue may use. Every queue may use the default partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LabelAccess {
    /// `*`.
    All,
    Only(Vec<String>),
}

/// The order in which a leaf serves its applications, or a parent its children.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Ordering {
    /// `fifo`, a leaf's default: by priority, then by age.
    Fifo,
    /// `fair`: the application that holds least goes first.
    Fair,
    /// `utilization`, a parent's default: the child that uses least of its guarantee goes first.
    Utilization,
    /// `priority-utilization`: by the children's `priority` among those under their guarantee, then among the rest.
    PriorityUtilization,
}

/// Whether queues are created beneath this one when an application is placed there.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum AutoCreation {
    #[default]
    Off,
    /// `auto-create-child-queue.enabled`: leaves only, and no configured children.
    Legacy {
        /// `leaf-queue-template.*`.
        template: Box<QueueProperties>,
        /// `auto-create-child-queue.max-queues`, 1000 unless written.
        maximum_queues: u32,
        /// `auto-create-child-queue.fail-on-exceeding-parent-capacity`.
        refuse_beyond_capacity: bool,
    },
    /// `auto-queue-creation-v2.enabled`: leaves and parents, beside children that are configured with weights.
    Flexible {
        /// `auto-queue-creation-v2.max-queues`, 1000 unless written.
        maximum_queues: u32,
        /// `auto-queue-creation-v2.maximum-queue-depth`, 2 unless written.
        maximum_depth: u32,
    },
}

/// The properties of queues that are created directly beneath one path.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Templates {
    /// `auto-queue-creation-v2.template.*`.
    pub common: QueueProperties,
    /// `auto-queue-creation-v2.leaf-template.*`, which wins over `common`.
    pub leaf: QueueProperties,
    /// `auto-queue-creation-v2.parent-template.*`, which wins over `common`.
    pub parent: QueueProperties,
}
