//! The share of a partition that each leaf would hold if containers could be handed out afresh.
//!
//! A parent's share is divided in proportion to its children's guarantees, but no child gets more than it wants or may
//! have, nor less than what cannot be taken from it.

use crate::Scheduler;
use crate::account::Account;
use crate::application::account_in;
use crate::index::Key;
use crate::partition::Partition;
use crate::queue::{Queue, ROOT};

/// Queues without a guarantee share equally what the others do not want.
const LEAST_WEIGHT: f64 = 1e-12;

struct Claimant {
    account: Key<Account>,
    weight: f64,
    least: f64,
    most: f64,
    children: Vec<Claimant>,
}

impl Claimant {
    fn at_level(&self, level: f64) -> f64 {
        (level * self.weight).clamp(self.least, self.most)
    }

    fn share_out(&self, share: f64, leaves: &mut Vec<(Key<Account>, f64)>) {
        if self.children.is_empty() {
            return leaves.push((self.account, share));
        }
        // The level is found by halving a range of its logarithm, as the weights span many orders of magnitude.
        let (mut low, mut high) = (LEAST_WEIGHT, 2.0 / LEAST_WEIGHT);
        for _ in 0..48 {
            let level = (low * high).sqrt();
            let given: f64 = self.children.iter().map(|child| child.at_level(level)).sum();
            if given > share { high = level } else { low = level }
        }
        self.children.iter().for_each(|child| child.share_out(child.at_level(low), leaves));
    }
}

impl Scheduler {
    /// Each leaf that holds or wants anything, with its ideal share.
    pub(super) fn ideal_shares(&self, partition: Key<Partition>) -> Vec<(Key<Account>, f64)> {
        let mut leaves = Vec::new();
        if let Some(root) = self.claimant(ROOT, partition) {
            root.share_out(1.0, &mut leaves);
        }
        leaves
    }

    fn claimant(&self, key: Key<Queue>, partition: Key<Partition>) -> Option<Claimant> {
        let (queue, account) = (&self.queues[key], self.queues[key].account(partition));
        let (usage, quota) = (&self.accounts[account].usage, self.accounts[account].quota());
        if usage.containers + usage.pending_containers == 0 {
            return None;
        }
        let children: Vec<_> = queue.children.iter().filter_map(|child| self.claimant(*child, partition)).collect();
        let (least, wanted) = if queue.is_leaf {
            let used = self.share_of(account, usage.used);
            let beyond = if self.settings.preemption.balance_beyond_guarantees { 1.0 } else { used };
            let wanted = (used + self.servable_demand(queue, partition)).min(beyond.max(quota.guaranteed_share));
            (if queue.rules.preemption_disabled { used } else { 0.0 }, wanted)
        } else {
            (children.iter().map(|child| child.least).sum(), children.iter().map(|child| child.most).sum())
        };
        let most = wanted.min(self.share_of(account, quota.maximum)).max(least);
        Some(Claimant { account, weight: quota.guaranteed_share.max(LEAST_WEIGHT), least, most, children })
    }

    /// What the leaf's users ask for, as far as their limit lets them have it.
    fn servable_demand(&self, leaf: &Queue, partition: Key<Partition>) -> f64 {
        let quota = self.accounts[leaf.account(partition)].quota();
        let users = leaf.members.values().map(|member| &self.members[*member]).filter(|_| quota.active_users > 0);
        let servable = users.filter_map(|member| {
            let key = account_in(&member.accounts, partition).filter(|key| self.accounts[*key].wanting > 0)?;
            let usage = &self.accounts[key].usage;
            let left = (quota.user_ceiling.scaled(member.weight) + self.measure.minimum).less(usage.used);
            Some(self.share_of(key, usage.pending).min(self.share_of(key, left)))
        });
        servable.sum()
    }
}
