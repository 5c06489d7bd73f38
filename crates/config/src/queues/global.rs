//! Keys that hold for the whole scheduler. Their defaults are the model's; a test holds the texts here to them.

use std::time::Duration;

use heddle_model::queue::{Calculator, IntraQueueOrder, KEY_PREFIX, PreemptionSettings, SchedulerSettings};
use heddle_model::settings::format::{
    AMOUNT, COUNT, FLAG, FRACTION, Format, INTERVAL_MILLISECONDS, MEGABYTES, MILLISECONDS, NAMES, SECONDS, decimal,
    unless_negative, whole,
};

use crate::finding::{Severity, quoted};
use crate::reader::{Field, Reader, fields};
use crate::resources::ResourceTypes;

pub const PREEMPTION_PREFIX: &str = "yarn.resourcemanager.monitor.capacity.preemption.";
const POLICIES_KEY: &str = "yarn.resourcemanager.scheduler.monitor.policies";
const PREEMPTION_POLICY: &str = "ProportionalCapacityPreemptionPolicy";
/// Policies whose work the scheduler always does.
const BUILT_IN_POLICIES: [&str; 3] =
    [PREEMPTION_POLICY, "QueueManagementDynamicEditPolicy", "AutoCreatedQueueDeletionPolicy"];

pub const NUMBER: Format<f64> = Format::new("a number", decimal);
pub const INTEGER: Format<i32> = Format::new("a whole number", whole);
pub const LIMIT: Format<Option<u32>> = Format::new("a whole number, or -1", |text| unless_negative(text, whole));
const CALCULATOR: Format<Calculator> = Format::new(
    "org.apache.hadoop.yarn.util.resource.DefaultResourceCalculator or .DominantResourceCalculator",
    |text| match text.trim().strip_prefix("org.apache.hadoop.yarn.util.resource.")? {
        "DefaultResourceCalculator" => Some(Calculator::Memory),
        "DominantResourceCalculator" => Some(Calculator::Dominant),
        _ => None,
    },
);
const ORDER: Format<IntraQueueOrder> =
    Format::new("userlimit_first or priority_first", |text| match text.trim().to_ascii_lowercase().as_str() {
        "userlimit_first" => Some(IntraQueueOrder::UserLimitFirst),
        "priority_first" => Some(IntraQueueOrder::PriorityFirst),
        _ => None,
    });

pub const FIELDS: &[Field<SchedulerSettings>] = fields! {
    /// The least memory of a container. Asks are rounded up to a multiple of it.
    "yarn.scheduler.minimum-allocation-mb" ("1024") => minimum_allocation.memory_mb = MEGABYTES;
    /// The fewest vcores of a container.
    "yarn.scheduler.minimum-allocation-vcores" ("1") => minimum_allocation.vcores = AMOUNT;
    /// The most memory of a container.
    "yarn.scheduler.maximum-allocation-mb" ("8192") => maximum_allocation.memory_mb = MEGABYTES;
    /// The most vcores of a container.
    "yarn.scheduler.maximum-allocation-vcores" ("4") => maximum_allocation.vcores = AMOUNT;
    /// The highest priority of an application.
    "yarn.cluster.max-application-priority" ("0") => maximum_priority = INTEGER;
    /// Whether memory alone is scheduled, or every type.
    "yarn.scheduler.capacity.resource-calculator" ("org.apache.hadoop.yarn.util.resource.DefaultResourceCalculator")
        => calculator = CALCULATOR;
    /// The most applications in the cluster, shared among queues by their capacity.
    "yarn.scheduler.capacity.maximum-applications" ("10000") => maximum_applications = COUNT;
    /// The most applications in each queue, in place of that share.
    "yarn.scheduler.capacity.global-queue-max-application" ("-1") => maximum_applications_per_queue = LIMIT;
    /// The fraction of a queue that masters may use. It is 0.5 where no queues are configured at all.
    "yarn.scheduler.capacity.maximum-am-resource-percent" ("0.1") => master_share = NUMBER;
    /// For queues that set none.
    "yarn.scheduler.capacity.minimum-user-limit-percent" ("100") => minimum_user_limit_percent = NUMBER;
    /// For queues that set none.
    "yarn.scheduler.capacity.user-limit-factor" ("1") => user_limit_factor = NUMBER;
    /// For queues that set none.
    "yarn.scheduler.capacity.max-parallel-apps" ("-1") => maximum_parallel_applications = LIMIT;
    /// The most applications of one user that run at once. For one user: `user.USER.max-parallel-apps`.
    "yarn.scheduler.capacity.user.max-parallel-apps" ("-1") => maximum_parallel_applications_per_user = LIMIT;
    /// Whether placement rules also apply to applications that name a queue.
    "yarn.scheduler.capacity.queue-mappings-override.enable" ("false") => placement_overrides_request = FLAG;
    /// Whether siblings must use one kind of capacity, with percentages that add up to 100.
    "yarn.scheduler.capacity.legacy-queue-mode.enabled" ("true") => legacy_queue_mode = FLAG;
    /// How long an auto-created queue stays once it is empty.
    "yarn.scheduler.capacity.auto-queue-creation-v2.queue-expiration-time" ("300") => queue_expiry = SECONDS;
    /// How long an ask holds out for its hosts, and as long again for its racks. It is 0 by default where
    /// `yarn.scheduler.capacity.node-locality-delay` is 0 or -1.
    "heddle.scheduler.locality-wait-ms" ("1000") => locality_wait = MILLISECONDS;
    /// The share of a partition's nodes that may be reserved at once; 0 turns reservations off.
    "heddle.scheduler.reservation.node-share" ("0.1") => reservation.node_share = FRACTION;
    /// A reservation that gains no room for so long moves or lapses.
    "heddle.scheduler.reservation.patience-ms" ("60000") => reservation.patience = INTERVAL_MILLISECONDS;
    /// Whether containers are preempted.
    "yarn.resourcemanager.scheduler.monitor.enable" ("false") => preemption.enabled = FLAG;
};

pub const PREEMPTION_FIELDS: &[Field<PreemptionSettings>] = fields! {
    /// Whether nothing is warned or killed after all.
    "observe_only" ("false") => observe_only = FLAG;
    /// The time between rounds while demand waits.
    "monitoring_interval" ("3000") => interval = INTERVAL_MILLISECONDS;
    /// The time from the warning to the kill.
    "max_wait_before_kill" ("15000") => wait_before_kill = MILLISECONDS;
    /// The fraction of a partition that one round may take.
    "total_preemption_per_round" ("0.1") => share_per_round = NUMBER;
    /// A queue that is over its guarantee by this fraction, or less, is left alone.
    "max_ignored_over_capacity" ("0.1") => ignored_over_capacity = NUMBER;
    /// The fraction of what a queue is owed that one round takes back.
    "natural_termination_factor" ("0.2") => natural_termination_factor = NUMBER;
    /// Whether what is left beyond the guarantees is shared out too.
    "preemption-to-balance-queue-after-satisfied.enabled" ("false") => balance_beyond_guarantees = FLAG;
    /// The time from the warning to the kill, for that.
    "preemption-to-balance-queue-after-satisfied.max-wait-before-kill" ("300000") => balance_wait_before_kill = MILLISECONDS;
    /// Whether applications take from others in their own queue.
    "intra-queue-preemption.enabled" ("false") => within_queues = FLAG;
    /// The fraction of its guarantee that a queue must be using for that.
    "intra-queue-preemption.minimum-threshold" ("0.5") => within_queue_threshold = NUMBER;
    /// The fraction of a queue's guarantee that one round may take within it.
    "intra-queue-preemption.max-allowable-limit" ("0.2") => within_queue_share_per_round = NUMBER;
    /// Which wins where priorities and user limits disagree.
    "intra-queue-preemption.preemption-order-policy" ("userlimit_first") => within_queue_order = ORDER;
};

pub fn read(reader: &mut Reader<'_>, types: &ResourceTypes, settings: &mut SchedulerSettings) {
    let delay_key = format!("{KEY_PREFIX}.node-locality-delay");
    match reader.get(&delay_key, &INTEGER) {
        Some(..=0) => settings.locality_wait = Duration::ZERO,
        // YARN's default, which most files repeat.
        Some(40) | None => {}
        Some(_) => {
            reader.report(Severity::Ignored, &delay_key, "it counts heartbeats; set heddle.scheduler.locality-wait-ms")
        }
    }
    reader.apply("", FIELDS, settings);
    reader.apply(PREEMPTION_PREFIX, PREEMPTION_FIELDS, &mut settings.preemption);
    warn_of_share_above_one(reader, &format!("{KEY_PREFIX}.maximum-am-resource-percent"), settings.master_share);

    settings.resource_types.clone_from(&types.names);
    types.read_bound(reader, "minimum-allocation", &mut settings.minimum_allocation);
    types.read_bound(reader, "maximum-allocation", &mut settings.maximum_allocation);

    let user_prefix = format!("{KEY_PREFIX}.user.");
    for suffix in reader.properties.suffixes(&user_prefix) {
        if let Some(user) = suffix.strip_suffix(".max-parallel-apps") {
            let limit = reader.get(&format!("{user_prefix}{suffix}"), &COUNT);
            settings.maximum_parallel_applications_by_user.extend(limit.map(|limit| (user.to_owned(), limit)));
        }
    }

    if settings.preemption.enabled
        && let Some(policies) = reader.get(POLICIES_KEY, &NAMES)
    {
        let is = |policy: &str, name: &str| {
            policy.starts_with("org.apache.hadoop.") && policy.rsplit('.').next() == Some(name)
        };
        settings.preemption.enabled = policies.iter().any(|policy| is(policy, PREEMPTION_POLICY));
        if let Some(policy) = policies.iter().find(|policy| !BUILT_IN_POLICIES.iter().any(|name| is(policy, name))) {
            reader.refuse(POLICIES_KEY, format!("{} is a Java class that is not built in", quoted(policy)));
        }
    }
}

pub fn warn_of_share_above_one(reader: &mut Reader<'_>, key: &str, share: f64) {
    if share > 1.0 {
        let message = format!("this is a fraction, so {share} sets no limit; for {share}% write {}", share / 100.0);
        reader.report(Severity::Warning, key, message);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_documented_defaults_are_the_real_ones() {
        let real = SchedulerSettings::with_queues(Vec::new());
        let mut documented = real.clone();
        for field in FIELDS {
            (field.apply)(&mut documented, field.key.default).unwrap();
        }
        for field in PREEMPTION_FIELDS {
            (field.apply)(&mut documented.preemption, field.key.default).unwrap();
        }
        assert_eq!(documented, real);
    }
}
