//! Queues that are created when an application is placed in them, and removed some time after their last one ends.

use heddle_model::queue::{Amount, AutoCreation, Capacity, PartitionSettings, QueueProperties, queue_key};
use heddle_model::{Refusal, RefusalKind};

use super::Queue;
use super::validate::is_queue_name;
use crate::index::Key;
use crate::partition::DEFAULT;
use crate::scheduler::Timer;
use crate::{MAXIMUM_NAME_BYTES, MAXIMUM_QUEUE_DEPTH, MAXIMUM_QUEUES, Scheduler};

/// Writes whatever `top` has over `base`.
fn overlay(base: &mut QueueProperties, top: &QueueProperties) {
    macro_rules! take_written {
        ($base:expr, $top:expr, $($field:ident),*) => {
            $(if $top.$field.is_some() { $base.$field.clone_from(&$top.$field); })*
        };
    }
    for (label, top) in &top.partitions {
        let base: &mut PartitionSettings = base.partition_mut(label);
        take_written!(base, top, capacity, maximum, master_share);
    }
    take_written!(base, top, stopped, accessible_labels, default_label, minimum_user_limit_percent, user_limit_factor);
    take_written!(base, top, maximum_applications, maximum_parallel_applications, ordering, priority, auto_removal);
    take_written!(base, top, default_application_priority, maximum_lifetime_seconds, default_lifetime_seconds);
    take_written!(base, top, submit_acl, administer_acl, preemption_disabled, intra_queue_preemption_disabled);
    base.user_weights.extend(top.user_weights.clone());
    base.maximum_allocation.extend(top.maximum_allocation.clone());
    if !top.priority_acls.is_empty() {
        base.priority_acls.clone_from(&top.priority_acls);
    }
}

impl Scheduler {
    pub(super) fn creates_queues(&self, key: Key<Queue>) -> bool {
        let queue = &self.queues[key];
        queue.creation != AutoCreation::Off || (queue.is_auto_created && !queue.is_leaf)
    }

    /// Creates a queue for each of `names`, each beneath the one before, and returns the last, which is a leaf.
    pub(super) fn create_queues(
        &mut self,
        parent: Key<Queue>,
        names: &[&str],
        recovering: bool,
    ) -> Result<Key<Queue>, Refusal> {
        if let Some(problem) = self.creation_problem(parent, names, recovering) {
            let path = self.path_of(Some(parent), &names.join("."));
            return Err(RefusalKind::Invalid.because(format!("queue {path:?} cannot be created: {problem}")));
        }
        let mut key = parent;
        for (position, name) in (1..).zip(names) {
            let is_leaf = position == names.len();
            key = self.add_queue(Some(key), name, self.template_for(key, is_leaf), is_leaf);
            self.queues[key].is_auto_created = true;
        }
        self.invalidate_all_quotas();
        Ok(key)
    }

    fn creation_problem(&self, key: Key<Queue>, names: &[&str], recovering: bool) -> Option<String> {
        let parent = &self.queues[key];
        let levels = self.queues_above(key).take_while(|queue| queue.is_auto_created).count() + names.len();
        let anchor = self.queues_above(key).find(|queue| !queue.is_auto_created)?;
        let setting = |property: &str| queue_key(&anchor.path, "", property);
        if !names.iter().all(|name| is_queue_name(name)) {
            return Some(format!("a name must be 1 to {MAXIMUM_NAME_BYTES} bytes, with no space, comma or star"));
        }
        if self.queues.len() + names.len() > MAXIMUM_QUEUES
            || self.queues_above(key).count() + names.len() > MAXIMUM_QUEUE_DEPTH
        {
            return Some(format!("the limits are {MAXIMUM_QUEUES} queues and {MAXIMUM_QUEUE_DEPTH} levels"));
        }
        let (prefix, most_queues, most_levels) = match anchor.creation {
            AutoCreation::Flexible { maximum_queues, maximum_depth } => {
                ("auto-queue-creation-v2", maximum_queues, maximum_depth)
            }
            AutoCreation::Legacy { maximum_queues, .. } => ("auto-create-child-queue", maximum_queues, 1),
            AutoCreation::Off => return Some(format!("{} is not set", setting("auto-queue-creation-v2.enabled"))),
        };
        let capacity = |queue: &Queue| queue.rules.partition("").and_then(|partition| partition.capacity.clone());
        let mut configured = parent.children.iter().map(|child| &self.queues[*child]).filter(|it| !it.is_auto_created);
        if levels > most_levels as usize {
            Some(format!("queues are created at most {most_levels} levels beneath {}", anchor.path))
        } else if recovering {
            None
        } else if parent.children.len() >= most_queues as usize {
            Some(format!(
                "{} already has {most_queues} children ({})",
                parent.path,
                setting(&format!("{prefix}.max-queues"))
            ))
        } else if self.settings.legacy_queue_mode
            && let Some(sibling) =
                configured.find(|it| !matches!(capacity(it), Some(Capacity::Uniform(Amount::Weight(_)))))
        {
            Some(format!(
                "created queues have weights, so {} must be one too",
                queue_key(&sibling.path, "", "capacity")
            ))
        } else {
            self.is_oversubscribed(parent).then(|| {
                let key = setting("auto-create-child-queue.fail-on-exceeding-parent-capacity");
                format!("the capacity of {} is all given out ({key})", parent.path)
            })
        }
    }

    fn is_oversubscribed(&self, parent: &Queue) -> bool {
        let AutoCreation::Legacy { template, refuse_beyond_capacity: true, .. } = &parent.creation else {
            return false;
        };
        let children =
            parent.children.iter().filter(|child| self.queues[**child].applications > 0).count() as f64 + 1.0;
        let capacity = template.partitions.get("").and_then(|partition| partition.capacity.as_ref());
        match capacity.and_then(|capacity| super::quota::amount_of(capacity, heddle_model::Resource::MEMORY)) {
            Some(Amount::Percent(percent)) => percent * children > 100.001,
            Some(Amount::Absolute(memory)) => {
                memory as f64 * children > self.accounts[parent.account(DEFAULT)].quota().guarantee.memory() as f64
            }
            _ => false,
        }
    }

    /// The properties of a queue that is created directly beneath `parent`.
    pub(super) fn template_for(&self, parent: Key<Queue>, is_leaf: bool) -> QueueProperties {
        let parent = &self.queues[parent];
        if let AutoCreation::Legacy { template, .. } = &parent.creation {
            return (**template).clone();
        }
        // As in YARN: such a leaf's guarantee is small and changes, so the limits that follow from it are lifted.
        let mut properties = QueueProperties { user_limit_factor: Some(-1.0), ..QueueProperties::default() };
        properties.partition_mut("").master_share = Some(1.0);
        let matches = |pattern: &str| {
            let (pattern, path) = (pattern.split('.'), parent.path.split('.'));
            pattern.clone().count() == path.clone().count()
                && pattern.zip(path).all(|(it, part)| it == "*" || it == part)
        };
        let mut matching: Vec<_> = self.settings.templates.iter().filter(|(pattern, _)| matches(pattern)).collect();
        matching.sort_by_key(|(pattern, _)| std::cmp::Reverse(pattern.matches('*').count()));
        for (_, templates) in &matching {
            overlay(&mut properties, &templates.common);
        }
        for (_, templates) in &matching {
            overlay(&mut properties, if is_leaf { &templates.leaf } else { &templates.parent });
        }
        properties
    }

    /// Follows an application's arrival in a leaf, or its departure.
    pub(crate) fn note_occupancy(&mut self, key: Key<Queue>, arrived: bool) {
        let Queue { is_auto_created: true, parent: Some(parent), applications, .. } = self.queues[key] else { return };
        if applications != u32::from(arrived) {
            return;
        }
        if arrived {
            let serial = self.next_serial();
            self.for_each_queue_above(key, |queue| queue.occupied = Some(serial));
            self.timers.cancel(&Timer::QueueExpiry(key));
        } else {
            self.emptied_queues.insert(key);
            self.stirred = true;
        }
        if matches!(self.queues[parent].creation, AutoCreation::Legacy { .. }) {
            self.invalidate_all_quotas();
        }
    }

    pub(crate) fn start_queue_expiries(&mut self) {
        while let Some(key) = self.emptied_queues.pop_first() {
            if self.is_unused(key) && self.timers.deadline(&Timer::QueueExpiry(key)).is_none() {
                self.timers.set(Timer::QueueExpiry(key), self.now + self.settings.queue_expiry);
            }
        }
    }

    fn is_unused(&self, key: Key<Queue>) -> bool {
        let queue = &self.queues[key];
        let stays = queue.occupied.is_some() && queue.rules.written.auto_removal == Some(false);
        queue.is_auto_created && queue.applications == 0 && queue.children.is_empty() && !stays
    }

    /// Removes the queue, and then its parents, as far as they are auto-created, empty and not waiting to expire.
    pub(crate) fn remove_unused_queues(&mut self, key: Key<Queue>) {
        let is_expiring =
            self.emptied_queues.contains(&key) || self.timers.deadline(&Timer::QueueExpiry(key)).is_some();
        if self.is_unused(key) && !is_expiring {
            let parent = self.queues[key].parent;
            self.remove_queue(key);
            parent.into_iter().for_each(|parent| self.remove_unused_queues(parent));
        }
    }
}
