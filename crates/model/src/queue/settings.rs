//! Settings that hold for the whole scheduler. Keys without a prefix start with `yarn.scheduler.capacity.`.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Amount, Capacity, PlacementRule, QueueSettings, Templates};
use crate::Resource;

/// Everything that decides who gets what. The scheduler validates it, at start and at each refresh alike.
#[derive(Clone, Debug, PartialEq)]
pub struct SchedulerSettings {
    /// The queue named `root`, and all beneath it.
    pub root: QueueSettings,
    /// `<path>.auto-queue-creation-v2.*template.*`, by `<path>` as written. A `*` in it stands for any one queue.
    pub templates: BTreeMap<String, Templates>,
    /// `queue-mappings`, application-name mappings or JSON rules, in the order in which they are tried.
    pub placement_rules: Vec<PlacementRule>,
    /// `queue-mappings-override.enable`: the rules also apply to an application that names its queue.
    pub placement_overrides_request: bool,
    /// `legacy-queue-mode.enabled`: siblings use one kind of capacity, and percentages add up to 100.
    pub legacy_queue_mode: bool,
    /// `resource-calculator`.
    pub calculator: Calculator,
    /// `yarn.resource-types`: the names of the types besides memory and vcores.
    pub resource_types: Vec<String>,
    /// `yarn.scheduler.minimum-allocation-*`. Asks are rounded up to a multiple of it.
    pub minimum_allocation: Resource,
    /// `yarn.scheduler.maximum-allocation-*`. A custom type that it does not name has no maximum.
    pub maximum_allocation: Resource,
    /// `maximum-applications`, shared among queues by their capacity.
    pub maximum_applications: u32,
    /// `global-queue-max-application`: the same limit for each queue, in place of a share of the above.
    pub maximum_applications_per_queue: Option<u32>,
    /// `maximum-am-resource-percent`, a fraction, for queues that set none.
    pub master_share: f64,
    /// `minimum-user-limit-percent`, for queues that set none.
    pub minimum_user_limit_percent: f64,
    /// `user-limit-factor`, for queues that set none. -1 lifts the limit.
    pub user_limit_factor: f64,
    /// `max-parallel-apps`, for queues that set none.
    pub maximum_parallel_applications: Option<u32>,
    /// `user.max-parallel-apps`.
    pub maximum_parallel_applications_per_user: Option<u32>,
    /// `user.<name>.max-parallel-apps`, by user.
    pub maximum_parallel_applications_by_user: BTreeMap<String, u32>,
    /// `yarn.cluster.max-application-priority`.
    pub maximum_priority: i32,
    /// `yarn.acl.enable`. Queue ACLs are not consulted without it.
    pub acls_enabled: bool,
    /// `heddle.scheduler.locality-wait-ms`: how long an ask holds out for its hosts, and as long again for its racks.
    /// Zero where `node-locality-delay` is 0 or -1.
    pub locality_wait: Duration,
    /// `auto-queue-creation-v2.queue-expiration-time`: how long an auto-created queue stays once it is empty.
    pub queue_expiry: Duration,
    pub reservation: ReservationSettings,
    pub preemption: PreemptionSettings,
}

impl SchedulerSettings {
    /// YARN's defaults for every key, around the given queues: the base for a site's `capacity-scheduler.xml`.
    pub fn with_queues(queues: Vec<QueueSettings>) -> Self {
        Self {
            root: QueueSettings { name: "root".to_owned(), children: queues, ..QueueSettings::default() },
            templates: BTreeMap::new(),
            placement_rules: Vec::new(),
            placement_overrides_request: false,
            legacy_queue_mode: true,
            calculator: Calculator::Memory,
            resource_types: Vec::new(),
            minimum_allocation: Resource::new(1024, 1),
            maximum_allocation: Resource::new(8192, 4),
            maximum_applications: 10_000,
            maximum_applications_per_queue: None,
            master_share: 0.1,
            minimum_user_limit_percent: 100.0,
            user_limit_factor: 1.0,
            maximum_parallel_applications: None,
            maximum_parallel_applications_per_user: None,
            maximum_parallel_applications_by_user: BTreeMap::new(),
            maximum_priority: 0,
            acls_enabled: false,
            locality_wait: Duration::from_secs(1),
            queue_expiry: Duration::from_secs(300),
            reservation: ReservationSettings::default(),
            preemption: PreemptionSettings::default(),
        }
    }
}

/// The settings where there is no `capacity-scheduler.xml`: one queue, and a masters' share that does not stall a laptop.
impl Default for SchedulerSettings {
    fn default() -> Self {
        let default = QueueSettings::new("default", Capacity::Uniform(Amount::Percent(100.0)));
        Self { master_share: 0.5, ..Self::with_queues(vec![default]) }
    }
}

/// Which resource types are scheduled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Calculator {
    /// `DefaultResourceCalculator`: memory alone. Other types are counted, but limit nothing.
    Memory,
    /// `DominantResourceCalculator`: every type must fit, and shares are compared by the largest.
    Dominant,
}

/// How nodes are set aside for asks that are too large for the free gaps.
#[derive(Clone, Debug, PartialEq)]
pub struct ReservationSettings {
    /// `heddle.scheduler.reservation.node-share`: the fraction of a partition's nodes that may be reserved at once.
    /// It always allows one node, unless it is 0, which turns reservations off.
    pub node_share: f64,
    /// `heddle.scheduler.reservation.patience-ms`: a reservation that gains no room for so long moves or lapses.
    pub patience: Duration,
}

impl Default for ReservationSettings {
    fn default() -> Self {
        Self { node_share: 0.1, patience: Duration::from_secs(60) }
    }
}

/// Keys here start with `yarn.resourcemanager.monitor.capacity.preemption.`.
#[derive(Clone, Debug, PartialEq)]
pub struct PreemptionSettings {
    /// `yarn.resourcemanager.scheduler.monitor.enable`, with the preemption policy among the monitor's policies.
    pub enabled: bool,
    /// `observe_only`: nothing is warned or killed.
    pub observe_only: bool,
    /// `monitoring_interval`: the time between rounds while demand waits.
    pub interval: Duration,
    /// `max_wait_before_kill`: the time from the warning to the kill.
    pub wait_before_kill: Duration,
    /// `total_preemption_per_round`: the fraction of a partition that one round may warn.
    pub share_per_round: f64,
    /// `max_ignored_over_capacity`: a queue this fraction over its guarantee, or less, is left alone.
    pub ignored_over_capacity: f64,
    /// `natural_termination_factor`: the fraction of what a queue is owed that one round takes back.
    pub natural_termination_factor: f64,
    /// `preemption-to-balance-queue-after-satisfied.enabled`: what is left over the guarantees is shared out too.
    pub balance_beyond_guarantees: bool,
    /// `preemption-to-balance-queue-after-satisfied.max-wait-before-kill`.
    pub balance_wait_before_kill: Duration,
    /// `intra-queue-preemption.enabled`.
    pub within_queues: bool,
    /// `intra-queue-preemption.minimum-threshold`: the fraction of its guarantee that a queue must be using.
    pub within_queue_threshold: f64,
    /// `intra-queue-preemption.max-allowable-limit`: the fraction of a queue's guarantee that one round may warn.
    pub within_queue_share_per_round: f64,
    /// `intra-queue-preemption.preemption-order-policy`.
    pub within_queue_order: IntraQueueOrder,
}

impl Default for PreemptionSettings {
    fn default() -> Self {
        Self {
            enabled: false,
            observe_only: false,
            interval: Duration::from_secs(3),
            wait_before_kill: Duration::from_secs(15),
            share_per_round: 0.1,
            ignored_over_capacity: 0.1,
            natural_termination_factor: 0.2,
            balance_beyond_guarantees: false,
            balance_wait_before_kill: Duration::from_secs(300),
            within_queues: false,
            within_queue_threshold: 0.5,
            within_queue_share_per_round: 0.2,
            within_queue_order: IntraQueueOrder::UserLimitFirst,
        }
    }
}

/// Which claim wins inside a queue when priorities and user limits disagree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntraQueueOrder {
    /// `userlimit_first`: no user is taken below their limit.
    UserLimitFirst,
    /// `priority_first`: a higher priority takes from a lower one, whoever owns it.
    PriorityFirst,
}
