//! Turns capacities into amounts of a partition, each time the settings or the partition's size change.
//!
//! For each resource type, a parent's guarantee goes first to absolute capacities, then what is left to percentages,
//! then what is left to weights. Absolute capacities shrink in proportion when there is not enough for them.

use heddle_model::queue::{Amount, AutoCreation, Capacity, Ordering};

use super::{Queue, ROOT};
use crate::Scheduler;
use crate::index::Key;
use crate::partition::{BORROWED, Partition};
use crate::vector::{DIMENSIONS, Vector, whole};

/// Unrounded, so that errors do not add up from level to level.
type Exact = [f64; DIMENSIONS];

pub(super) fn amount_of(capacity: &Capacity, name: &str) -> Option<Amount> {
    match capacity {
        Capacity::Uniform(amount) => Some(*amount),
        Capacity::ByType(by_type) => by_type.get(name).copied(),
    }
}

/// Shares `whole` out among siblings.
fn divide(whole: f64, amounts: &[Option<Amount>]) -> impl Iterator<Item = f64> {
    let (mut absolute, mut percent, mut weight) = (0.0, 0.0, 0.0);
    for amount in amounts.iter().flatten() {
        match amount {
            Amount::Absolute(amount) => absolute += *amount as f64,
            Amount::Percent(amount) => percent += amount,
            Amount::Weight(amount) => weight += amount,
        }
    }
    let after_absolute = (whole - absolute).max(0.0);
    let after_percent = after_absolute * (1.0 - percent / 100.0).max(0.0);
    // A sum that is 100 within the tolerance is taken as it is written.
    let hundred = if percent > 100.1 { percent } else { 100.0 };
    amounts.iter().map(move |amount| match *amount {
        Some(Amount::Absolute(amount)) if absolute > whole => amount as f64 * whole / absolute,
        Some(Amount::Absolute(amount)) => amount as f64,
        Some(Amount::Percent(amount)) => after_absolute * amount / hundred,
        Some(Amount::Weight(amount)) if weight > 0.0 => after_percent * amount / weight,
        _ => 0.0,
    })
}

/// Gives each its full amount, in order, for as long as `whole` lasts, and the rest nothing.
fn all_or_nothing(whole: f64, amounts: &[Option<Amount>]) -> impl Iterator<Item = f64> {
    let mut left = whole * (1.0 + 1e-9);
    amounts.iter().map(move |amount| {
        let wanted = divide(whole, &[*amount]).sum();
        let given = if wanted <= left { wanted } else { 0.0 };
        left -= given;
        given
    })
}

impl Scheduler {
    pub(crate) fn invalidate_all_quotas(&mut self) {
        self.partitions.keys().into_iter().for_each(|partition| self.invalidate_quotas(partition));
    }

    pub(crate) fn update_quotas(&mut self) {
        for partition in (0..self.partitions.len()).map(Key::at) {
            if std::mem::take(&mut self.partitions[partition].quotas_stale) {
                let sources = if partition == BORROWED { &self.lenders[..] } else { &[partition] };
                self.partitions[partition].total =
                    sources.iter().fold(Vector::ZERO, |sum, it| sum + self.partitions[*it].size);
                let mut total = self.partitions[partition].total.0.map(|amount| amount as f64);
                // Fractions must come out right before any node has registered.
                total[0] = total[0].max(1e-3);
                self.set_quota(ROOT, partition, total, total, total[0]);
                self.gangs.note_change();
            }
        }
    }

    fn set_quota(&mut self, key: Key<Queue>, partition: Key<Partition>, guarantee: Exact, maximum: Exact, memory: f64) {
        let (queue, total) = (&self.queues[key], self.partitions[partition].total);
        let by_priority =
            queue.parent.is_some_and(|it| self.queues[it].rules.ordering == Ordering::PriorityUtilization);
        let account = queue.account(partition);
        let quota = self.accounts[account].quota_mut();
        (quota.guarantee, quota.maximum) = (Vector(guarantee.map(whole)), Vector(maximum.map(whole)));
        quota.capped = partition != BORROWED && !self.measure.need(total).fits(&quota.maximum);
        if quota.capped {
            quota.maximum = self.measure.round_down(quota.maximum);
        }
        quota.guaranteed_share = self.measure.share(&quota.guarantee, &total);
        quota.fractions = (guarantee[0] / memory, maximum[0] / memory);
        quota.priority = by_priority.then(|| queue.rules.written.priority.unwrap_or(0));
        (quota.serial, quota.is_leaf) = (queue.serial, queue.is_leaf);
        if !self.accounts[account].children.is_empty() {
            self.mark_stale(account);
        }
        if !self.queues[key].is_leaf {
            for (child, guarantee, maximum) in self.children_quotas(key, partition, guarantee, maximum) {
                self.set_quota(child, partition, guarantee, maximum, memory);
            }
            return;
        }
        self.update_user_ceiling(account);
        for user in self.ranked_accounts.members(&self.accounts[account].children) {
            self.mark_stale(user);
        }
        if !self.accounts[account].quota().awaiting_users.is_empty() {
            self.activation.changed_leaves.insert(account);
        }
    }

    fn children_quotas(
        &self,
        parent: Key<Queue>,
        partition: Key<Partition>,
        guarantee: Exact,
        maximum: Exact,
    ) -> Vec<(Key<Queue>, Exact, Exact)> {
        let (parent, label) = (&self.queues[parent], &*self.partitions[partition].label);
        let mut quotas: Vec<_> = parent.children.iter().map(|child| (*child, [0.0; DIMENSIONS], maximum)).collect();
        // Leaves from a legacy template have their capacity while they have applications, first come first served.
        let first_come = matches!(parent.creation, AutoCreation::Legacy { .. });
        if first_come {
            quotas.sort_by_key(|(child, ..)| self.queues[*child].occupied);
        }
        let written: Vec<_> = quotas.iter().map(|(child, ..)| self.queues[*child].rules.partition(label)).collect();
        for (dimension, name) in self.measure.names().iter().enumerate() {
            let amounts = quotas.iter().zip(&written).map(|((child, ..), written)| {
                let child = &self.queues[*child];
                match written.and_then(|written| written.capacity.as_ref()) {
                    Some(_) if first_come && child.applications == 0 => None,
                    Some(capacity) => amount_of(capacity, name),
                    None if child.is_auto_created && !first_come && child.rules.may_use(label) => {
                        Some(Amount::Weight(1.0))
                    }
                    None => None,
                }
            });
            let amounts: Vec<_> = amounts.collect();
            let parts: Vec<_> = match first_come {
                true => all_or_nothing(guarantee[dimension], &amounts).collect(),
                false => divide(guarantee[dimension], &amounts).collect(),
            };
            for (((_, guarantee, maximum), written), part) in quotas.iter_mut().zip(&written).zip(parts) {
                if let Some(own) = written.and_then(|written| amount_of(written.maximum.as_ref()?, name)) {
                    maximum[dimension] = divide(maximum[dimension], &[Some(own)]).sum();
                }
                guarantee[dimension] = part.min(maximum[dimension]);
            }
        }
        quotas
    }
}
