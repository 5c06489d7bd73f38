//! A queue's properties once inheritance and defaults are applied.

use std::collections::BTreeMap;
use std::time::Duration;

use heddle_model::Acl;
use heddle_model::queue::{LabelAccess, Ordering, PartitionSettings, QueueProperties, SchedulerSettings};

use crate::vector::{LARGEST_AMOUNT, Measure, Vector};

pub(crate) struct Rules {
    pub written: QueueProperties,
    pub stopped: bool,
    pub labels: LabelAccess,
    pub default_label: String,
    /// A fraction.
    pub minimum_user_limit: f64,
    pub user_limit_factor: Option<f64>,
    pub user_weights: BTreeMap<String, f64>,
    pub maximum_parallel: Option<u32>,
    pub maximum_allocation: Vector,
    pub ordering: Ordering,
    pub maximum_lifetime: Option<Duration>,
    /// As written here or above. Zero is unlimited.
    default_lifetime: Option<Duration>,
    /// Those of the queues above apply as well.
    pub submit_acl: Acl,
    pub administer_acl: Acl,
    pub preemption_disabled: bool,
    pub intra_queue_preemption_disabled: bool,
    master_share: f64,
}

impl Rules {
    pub fn resolve(
        written: QueueProperties,
        parent: Option<&Self>,
        is_leaf: bool,
        settings: &SchedulerSettings,
        measure: &Measure,
    ) -> Self {
        let mut maximum_allocation =
            parent.map_or_else(|| cluster_maximum(settings, measure), |it| it.maximum_allocation);
        for (name, amount) in &written.maximum_allocation {
            if let Some(dimension) = measure.dimension(name) {
                maximum_allocation.0[dimension] = *amount;
            }
        }
        let mut user_weights = parent.map(|parent| parent.user_weights.clone()).unwrap_or_default();
        user_weights.extend(written.user_weights.clone());
        let ordering = match (written.ordering, is_leaf) {
            (Some(ordering @ (Ordering::Fifo | Ordering::Fair)), true) => ordering,
            (_, true) => Ordering::Fifo,
            (Some(ordering @ (Ordering::Utilization | Ordering::PriorityUtilization)), false) => ordering,
            (_, false) => parent.map_or(Ordering::Utilization, |parent| parent.ordering),
        };
        let acl =
            |acl: &Option<Acl>| acl.clone().unwrap_or_else(|| parent.map_or_else(Acl::everyone, |_| Acl::default()));
        let inherited = |own: Option<bool>, of: fn(&Self) -> bool| own.unwrap_or_else(|| parent.is_some_and(of));
        Self {
            stopped: written.stopped == Some(true) || parent.is_some_and(|parent| parent.stopped),
            labels: parent
                .map_or(LabelAccess::All, |it| written.accessible_labels.as_ref().unwrap_or(&it.labels).clone()),
            default_label: match (&written.default_label, parent) {
                (Some(label), _) => label.clone(),
                // As in YARN, a queue that may use less than its parent does not take its parent's default.
                (None, Some(parent)) if covers(written.accessible_labels.as_ref(), &parent.labels) => {
                    parent.default_label.clone()
                }
                (None, _) => String::new(),
            },
            minimum_user_limit: written.minimum_user_limit_percent.unwrap_or(settings.minimum_user_limit_percent)
                / 100.0,
            user_limit_factor: Some(written.user_limit_factor.unwrap_or(settings.user_limit_factor))
                .filter(|it| *it >= 0.0),
            user_weights,
            maximum_parallel: written.maximum_parallel_applications.or(settings.maximum_parallel_applications),
            maximum_allocation,
            ordering,
            maximum_lifetime: match written.maximum_lifetime_seconds {
                Some(seconds) => (seconds > 0).then(|| Duration::from_secs(seconds)),
                None => parent.and_then(|parent| parent.maximum_lifetime),
            },
            default_lifetime: written
                .default_lifetime_seconds
                .map(Duration::from_secs)
                .or(parent.and_then(|it| it.default_lifetime)),
            submit_acl: acl(&written.submit_acl),
            administer_acl: acl(&written.administer_acl),
            preemption_disabled: inherited(written.preemption_disabled, |it| it.preemption_disabled),
            intra_queue_preemption_disabled: inherited(written.intra_queue_preemption_disabled, |it| {
                it.intra_queue_preemption_disabled
            }),
            master_share: written.partitions.get("").and_then(|it| it.master_share).unwrap_or(settings.master_share),
            written,
        }
    }

    pub fn may_use(&self, label: &str) -> bool {
        match &self.labels {
            LabelAccess::Only(labels) if !label.is_empty() => labels.iter().any(|known| known == label),
            _ => true,
        }
    }

    /// What is written for a partition that the queue may use.
    pub fn partition(&self, label: &str) -> Option<&PartitionSettings> {
        self.written.partitions.get(label).filter(|_| self.may_use(label))
    }

    pub fn master_share(&self, label: &str) -> f64 {
        self.partition(label).and_then(|partition| partition.master_share).unwrap_or(self.master_share)
    }

    pub fn weight_of(&self, user: &str) -> f64 {
        self.user_weights.get(user).copied().unwrap_or(1.0)
    }

    /// The lifetime of an application that asks for `requested`. `None` is unlimited.
    pub fn lifetime(&self, requested: Option<Duration>) -> Option<Duration> {
        let limited = |lifetime: &Duration| !lifetime.is_zero();
        let wanted = requested.filter(limited).or(self.default_lifetime.filter(limited));
        wanted.into_iter().chain(self.maximum_lifetime).min()
    }
}

/// Whether `own`, which is inherited if it is not written, has every label of `other`.
pub(super) fn covers(own: Option<&LabelAccess>, other: &LabelAccess) -> bool {
    match (own, other) {
        (None | Some(LabelAccess::All), _) => true,
        (Some(LabelAccess::Only(_)), LabelAccess::All) => false,
        (Some(LabelAccess::Only(own)), LabelAccess::Only(other)) => other.iter().all(|label| own.contains(label)),
    }
}

pub(crate) fn cluster_maximum(settings: &SchedulerSettings, measure: &Measure) -> Vector {
    let mut maximum = measure.vector(&settings.maximum_allocation);
    let unnamed = maximum.0[2..measure.names().len()].iter_mut().filter(|amount| **amount == 0);
    unnamed.for_each(|amount| *amount = LARGEST_AMOUNT);
    maximum
}
