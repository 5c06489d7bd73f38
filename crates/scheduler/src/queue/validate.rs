//! Checks settings, for a start, a refresh and `heddle check` alike. Each message starts with the key at fault.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use heddle_model::queue::{
    Amount, AutoCreation, Calculator, Capacity, KEY_PREFIX, Ordering, PlacementAction, QueueProperties, QueueSettings,
    SchedulerSettings, queue_key,
};
use heddle_model::{Refusal, RefusalKind, Resource};
use rustc_hash::FxHashSet;

use super::placement::VARIABLES;
use super::rules::{Rules, cluster_maximum, covers};
use super::{configured, is_leaf};
use crate::vector::{LARGEST_AMOUNT, Measure};
use crate::{MAXIMUM_CUSTOM_TYPES, MAXIMUM_NAME_BYTES, MAXIMUM_QUEUE_DEPTH, MAXIMUM_QUEUES};

/// How far from 100 siblings' percentages may add up, as in YARN.
const SUM_TOLERANCE: f64 = 0.05;
const LARGEST_FACTOR: f64 = 1e9;

type Checked = Result<(), Refusal>;

/// Says whether a [`Scheduler`](crate::Scheduler) would take these settings, and if not, which key is wrong and how.
pub fn validate(settings: &SchedulerSettings) -> Result<(), Refusal> {
    check_resources(settings)?;
    check_globals(settings)?;
    let mut checker = Checker { settings, measure: Measure::new(settings), queues: 0 };
    require(settings.root.name == "root" && !is_leaf(&settings.root), || {
        format!("{} must name at least one queue", queue_key("root", "", "queues"))
    })?;
    checker.queue("root", &settings.root, None, 0)?;
    for (path, templates) in &settings.templates {
        for (name, template) in [("", &templates.common), ("leaf-", &templates.leaf), ("parent-", &templates.parent)] {
            checker.properties(&format!("{path}.auto-queue-creation-v2.{name}template"), template)?;
        }
    }
    check_placement_rules(settings)
}

fn require(condition: bool, message: impl FnOnce() -> String) -> Checked {
    if condition { Ok(()) } else { Err(RefusalKind::Invalid.because(message())) }
}

fn within(key: &str, value: f64, range: RangeInclusive<f64>) -> Checked {
    require(range.contains(&value), || {
        format!("{key} is {value}, but must be from {} to {}", range.start(), range.end())
    })
}

fn check_factor(key: &str, factor: f64) -> Checked {
    require(factor == -1.0 || (0.0..=LARGEST_FACTOR).contains(&factor), || {
        format!("{key} is {factor}, but must be from 0 to {LARGEST_FACTOR}, or -1 for no limit")
    })
}

/// A name that can be part of a path and of a key.
pub(super) fn is_queue_name(name: &str) -> bool {
    let forbidden = |character: char| character.is_whitespace() || character.is_control() || ".,*".contains(character);
    (1..=MAXIMUM_NAME_BYTES).contains(&name.len()) && !name.contains(forbidden)
}

fn check_resources(settings: &SchedulerSettings) -> Checked {
    let types = &settings.resource_types;
    require(types.len() <= MAXIMUM_CUSTOM_TYPES, || {
        format!("yarn.resource-types names {} types; the limit is {MAXIMUM_CUSTOM_TYPES}", types.len())
    })?;
    require(types.is_empty() || settings.calculator == Calculator::Dominant, || {
        format!(
            "{KEY_PREFIX}.resource-calculator must be DominantResourceCalculator, or {} would limit nothing",
            types[0]
        )
    })?;
    let measure = Measure::new(settings);
    let maximum = cluster_maximum(settings, &measure);
    require(measure.minimum.memory() > 0, || "yarn.scheduler.minimum-allocation-mb must be above 0".to_owned())?;
    for (dimension, name) in measure.names().iter().enumerate() {
        require(measure.dimension(name) == Some(dimension), || format!("yarn.resource-types repeats {name}"))?;
        let (least, most) = (measure.minimum.0[dimension], maximum.0[dimension]);
        require(least <= most, || {
            let key = match name.as_str() {
                Resource::MEMORY => "yarn.scheduler.maximum-allocation-mb".to_owned(),
                Resource::VCORES => "yarn.scheduler.maximum-allocation-vcores".to_owned(),
                _ => format!("yarn.resource-types.{name}.maximum-allocation"),
            };
            format!("{key} is {most}, below the minimum allocation of {least}")
        })?;
    }
    Ok(())
}

fn check_globals(settings: &SchedulerSettings) -> Checked {
    within(&format!("{KEY_PREFIX}.maximum-am-resource-percent"), settings.master_share, 0.0..=100.0)?;
    within(&format!("{KEY_PREFIX}.minimum-user-limit-percent"), settings.minimum_user_limit_percent, 0.0..=100.0)?;
    check_factor(&format!("{KEY_PREFIX}.user-limit-factor"), settings.user_limit_factor)?;
    within("heddle.scheduler.reservation.node-share", settings.reservation.node_share, 0.0..=1.0)?;
    let (preemption, prefix) = (&settings.preemption, "yarn.resourcemanager.monitor.capacity.preemption");
    for (name, value, most) in [
        ("total_preemption_per_round", preemption.share_per_round, 1.0),
        ("max_ignored_over_capacity", preemption.ignored_over_capacity, LARGEST_FACTOR),
        ("natural_termination_factor", preemption.natural_termination_factor, 1.0),
        ("intra-queue-preemption.minimum-threshold", preemption.within_queue_threshold, LARGEST_FACTOR),
        ("intra-queue-preemption.max-allowable-limit", preemption.within_queue_share_per_round, 1.0),
    ] {
        within(&format!("{prefix}.{name}"), value, 0.0..=most)?;
    }
    for (key, period) in [
        ("heddle.scheduler.reservation.patience-ms", settings.reservation.patience),
        (&format!("{prefix}.monitoring_interval"), preemption.interval),
    ] {
        require(period >= Duration::from_millis(1), || format!("{key} must be at least 1 ms"))?;
    }
    Ok(())
}

/// A rule whose queue is spelt out must be able to find or create it.
fn check_placement_rules(settings: &SchedulerSettings) -> Checked {
    if settings.placement_rules.is_empty() {
        return Ok(());
    }
    let queues = configured(settings);
    // A rule may name a queue by any end of its path.
    let names_of = |is_wanted: fn(&QueueSettings) -> bool| -> FxHashSet<&str> {
        let paths = queues.iter().filter(|(_, queue)| is_wanted(queue)).map(|(path, _)| path.as_str());
        paths.flat_map(|path| std::iter::successors(Some(path), |rest| Some(rest.split_once('.')?.1))).collect()
    };
    let (leaves, creators) = (names_of(is_leaf), names_of(|queue| queue.auto_creation != AutoCreation::Off));
    for (number, rule) in (1..).zip(&settings.placement_rules) {
        let PlacementAction::Place { queue, .. } = &rule.action else { continue };
        let problem =
            |problem: &str| format!("{KEY_PREFIX}.queue-mappings: rule {number} places in {queue:?}, {problem}");
        let mut variables = queue.split('.').filter(|part| part.starts_with('%')).peekable();
        if variables.peek().is_some() {
            let known = variables.all(|variable| VARIABLES.contains(&variable));
            require(known, || problem(&format!("but the only variables are {}", VARIABLES.join(", "))))?;
            continue;
        }
        let creatable = queue.match_indices('.').any(|(dot, _)| creators.contains(&queue[..dot]));
        require(leaves.contains(&**queue) || creatable, || problem("which is not a leaf queue and cannot be created"))?;
    }
    Ok(())
}

struct Checker<'a> {
    settings: &'a SchedulerSettings,
    measure: Measure,
    queues: usize,
}

impl Checker<'_> {
    fn queue(&mut self, path: &str, queue: &QueueSettings, parent: Option<&Rules>, depth: usize) -> Checked {
        let key = |property| queue_key(path, "", property);
        self.properties(path, &queue.properties)?;
        let rules = Rules::resolve(queue.properties.clone(), parent, is_leaf(queue), self.settings, &self.measure);
        check_rules(path, &rules, parent)?;
        if let AutoCreation::Legacy { template, .. } = &queue.auto_creation {
            self.properties(&format!("{path}.leaf-queue-template"), template)?;
            require(queue.children.is_empty(), || {
                format!("{} is set, so queue {path} may not list children too", key("auto-create-child-queue.enabled"))
            })?;
        }
        self.queues += queue.children.len();
        require(self.queues <= MAXIMUM_QUEUES, || {
            format!("{} passes the limit of {MAXIMUM_QUEUES} queues", key("queues"))
        })?;
        require(depth < MAXIMUM_QUEUE_DEPTH || queue.children.is_empty(), || {
            format!("{} passes the limit of {MAXIMUM_QUEUE_DEPTH} levels", key("queues"))
        })?;
        let mut names = BTreeSet::new();
        for child in &queue.children {
            let name = &child.name;
            require(is_queue_name(name), || {
                format!(
                    "{} names {name:?}: use 1 to {MAXIMUM_NAME_BYTES} bytes, with no space, dot or star",
                    key("queues")
                )
            })?;
            require(names.insert(name), || format!("{} names {name} twice", key("queues")))?;
            self.queue(&format!("{path}.{name}"), child, Some(&rules), depth + 1)?;
        }
        let labels = queue.children.iter().flat_map(|child| child.properties.partitions.keys()).map(String::as_str);
        for label in labels.chain([""]).collect::<BTreeSet<_>>() {
            self.siblings(path, queue, label)?;
            if parent.is_none() {
                self.fractions(path, queue, label, (1.0, 1.0))?;
            }
        }
        Ok(())
    }

    /// What can be judged without knowing the queue's place in the tree.
    fn properties(&self, path: &str, properties: &QueueProperties) -> Checked {
        let key = |property: &str| queue_key(path, "", property);
        for (label, partition) in &properties.partitions {
            let key = |property| queue_key(path, label, property);
            partition.capacity.iter().try_for_each(|capacity| self.capacity(&key("capacity"), capacity))?;
            if let Some(maximum) = &partition.maximum {
                self.capacity(&key("maximum-capacity"), maximum)?;
                require(!maximum.amounts().any(|amount| matches!(amount, Amount::Weight(_))), || {
                    format!("{} is a weight, but must be a percentage or an absolute amount", key("maximum-capacity"))
                })?;
            }
            partition
                .master_share
                .map_or(Ok(()), |share| within(&key("maximum-am-resource-percent"), share, 0.0..=100.0))?;
        }
        if let Some(percent) = properties.minimum_user_limit_percent {
            within(&key("minimum-user-limit-percent"), percent, 0.0..=100.0)?;
        }
        properties.user_limit_factor.map_or(Ok(()), |factor| check_factor(&key("user-limit-factor"), factor))?;
        for (user, weight) in &properties.user_weights {
            within(&key(&format!("user-settings.{user}.weight")), *weight, 0.0..=LARGEST_FACTOR)?;
        }
        let cluster = cluster_maximum(self.settings, &self.measure);
        for (name, amount) in &properties.maximum_allocation {
            let dimension = self.dimension(&key("maximum-allocation"), name)?;
            let (least, most) = (self.measure.minimum.0[dimension], cluster.0[dimension]);
            require((least..=most).contains(amount), || {
                format!(
                    "{} has {amount} {name}, outside the cluster's range of {least} to {most}",
                    key("maximum-allocation")
                )
            })?;
        }
        Ok(())
    }

    fn dimension(&self, key: &str, name: &str) -> Result<usize, Refusal> {
        let message = || format!("{key} names the resource type {name:?}, which is not in yarn.resource-types");
        self.measure.dimension(name).ok_or_else(|| RefusalKind::Invalid.because(message()))
    }

    fn capacity(&self, key: &str, capacity: &Capacity) -> Checked {
        if let Capacity::ByType(by_type) = capacity {
            by_type.keys().try_for_each(|name| self.dimension(key, name).map(drop))?;
        }
        capacity.amounts().try_for_each(|amount| match amount {
            Amount::Percent(percent) => within(key, percent, 0.0..=100.0),
            Amount::Weight(weight) => within(key, weight, 0.0..=LARGEST_FACTOR),
            Amount::Absolute(amount) => within(key, amount as f64, 0.0..=LARGEST_AMOUNT as f64),
        })
    }

    /// Legacy mode wants one kind of capacity among siblings, and percentages that add up.
    fn siblings(&self, path: &str, parent: &QueueSettings, label: &str) -> Checked {
        let Some(first) = parent.children.first().filter(|_| self.settings.legacy_queue_mode) else { return Ok(()) };
        let key = |child: &QueueSettings| queue_key(&format!("{path}.{}", child.name), label, "capacity");
        let written: Vec<_> =
            parent.children.iter().filter_map(|child| Some((child, capacity_of(child, label)?))).collect();
        require(!written.is_empty() || !label.is_empty(), || {
            format!("{} is not set, nor is any sibling's: the children of {path} must share out 100", key(first))
        })?;
        let mut kinds =
            written.iter().flat_map(|(child, capacity)| capacity.amounts().map(move |it| (child, kind(it))));
        let first_kind = kinds.find(|(_, kind)| kind.is_some());
        if let (Some((one, Some(kind))), Some((other, Some(other_kind)))) =
            (first_kind, kinds.find(|(_, other)| other.is_some() && first_kind.is_some_and(|first| first.1 != *other)))
        {
            let advice = format!("siblings may mix kinds only if {KEY_PREFIX}.legacy-queue-mode.enabled is false");
            return require(false, || format!("{} is {other_kind} but {}'s is {kind}: {advice}", key(other), one.name));
        }
        let percents: Vec<_> =
            written.iter().filter_map(|(child, capacity)| Some((child, percent(capacity)?))).collect();
        let sum: f64 = percents.iter().map(|(_, percent)| percent).sum();
        require(sum == 0.0 || (sum - 100.0).abs() <= SUM_TOLERANCE, || {
            let parts: Vec<_> =
                percents.iter().take(20).map(|(child, percent)| format!("{} {percent}", child.name)).collect();
            let (key, sum) = (key(percents[0].0), (sum * 1000.0).round() / 1000.0);
            format!("{key}: the capacities of the children of {path} add up to {sum}, not 100 ({})", parts.join(", "))
        })?;
        let Some(Capacity::ByType(whole)) = capacity_of(parent, label).filter(|_| path != "root") else {
            return Ok(());
        };
        for (name, amount) in whole {
            let sum: u64 = written.iter().filter_map(|(_, capacity)| absolute(capacity, name)).sum();
            require(!matches!(amount, Amount::Absolute(most) if sum > *most), || {
                let key = queue_key(path, label, "capacity");
                format!("{key} has less {name} than the {sum} that the children of {path} are guaranteed together")
            })?;
        }
        Ok(())
    }

    /// No queue is guaranteed more than its maximum. `above` is the parent's two fractions of the partition.
    fn fractions(&self, path: &str, parent: &QueueSettings, label: &str, above: (f64, f64)) -> Checked {
        for child in &parent.children {
            let path = format!("{path}.{}", child.name);
            let key = queue_key(&path, label, "maximum-capacity");
            let (capacity, maximum) =
                (capacity_of(child, label), child.properties.partitions.get(label).and_then(|it| it.maximum.as_ref()));
            let own = |capacity: Option<&Capacity>, default| capacity.and_then(percent).unwrap_or(default) / 100.0;
            let (least, most) = (above.0 * own(capacity, 0.0), above.1 * own(maximum, 100.0));
            require(least <= most + SUM_TOLERANCE / 100.0, || {
                format!(
                    "{key} allows queue {path} {:.2}% of the cluster, less than its guarantee of {:.2}%",
                    most * 100.0,
                    least * 100.0
                )
            })?;
            for name in self.measure.names() {
                if let Some((least, most)) =
                    capacity.and_then(|it| absolute(it, name)).zip(maximum.and_then(|it| absolute(it, name)))
                {
                    require(least <= most, || {
                        format!("{key} allows queue {path} {most} {name}, less than its guarantee of {least}")
                    })?;
                }
            }
            self.fractions(&path, child, label, (least, most))?;
        }
        Ok(())
    }
}

/// What can be judged only once inheritance is applied.
fn check_rules(path: &str, rules: &Rules, parent: Option<&Rules>) -> Checked {
    let key = |property: &str| queue_key(path, "", property);
    require(parent.is_none_or(|parent| covers(Some(&parent.labels), &rules.labels)), || {
        format!("{} gives queue {path} labels that its parent may not use", key("accessible-node-labels"))
    })?;
    require(rules.may_use(&rules.default_label), || {
        let label = &rules.default_label;
        format!("{} is {label:?}, which queue {path} may not use", key("default-node-label-expression"))
    })?;
    let is_leaf = matches!(rules.ordering, Ordering::Fifo | Ordering::Fair);
    require(rules.written.ordering.is_none_or(|written| written == rules.ordering), || {
        let choices =
            if is_leaf { "fifo or fair for a leaf" } else { "utilization or priority-utilization for a parent" };
        format!("{} must be {choices}", key("ordering-policy"))
    })?;
    if let Some((default, maximum)) = rules.written.default_lifetime_seconds.zip(rules.maximum_lifetime) {
        require(default <= maximum.as_secs(), || {
            format!("{} is {default}, above the maximum of {}", key("default-application-lifetime"), maximum.as_secs())
        })?;
    }
    for (user, weight) in rules.user_weights.iter().filter(|_| is_leaf) {
        require(weight * rules.minimum_user_limit <= 1.0 + 1e-6, || {
            let (key, percent) = (key(&format!("user-settings.{user}.weight")), rules.minimum_user_limit * 100.0);
            format!(
                "{key} is {weight}, but a minimum-user-limit-percent of {percent} allows at most {}",
                100.0 / percent
            )
        })?;
    }
    Ok(())
}

fn capacity_of<'a>(queue: &'a QueueSettings, label: &str) -> Option<&'a Capacity> {
    queue.properties.partitions.get(label)?.capacity.as_ref()
}

/// A percentage of 0 goes with any kind.
fn kind(amount: Amount) -> Option<&'static str> {
    match amount {
        Amount::Percent(percent) => (percent > 0.0).then_some("a percentage"),
        Amount::Weight(_) => Some("a weight"),
        Amount::Absolute(_) => Some("an absolute amount"),
    }
}

fn percent(capacity: &Capacity) -> Option<f64> {
    if let Capacity::Uniform(Amount::Percent(percent)) = capacity { Some(*percent) } else { None }
}

fn absolute(capacity: &Capacity, name: &str) -> Option<u64> {
    if let Some(Amount::Absolute(amount)) = super::quota::amount_of(capacity, name) { Some(amount) } else { None }
}
