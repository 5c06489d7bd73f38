//! User limits and the masters' share, with the meanings that they have in YARN.
//!
//! A user's *load* is their share of the partition divided by their weight, and a leaf's *bar* is its user limit as a
//! share. A user is served while their load is at most the bar, so the last container may carry them past it.

use crate::Scheduler;
use crate::account::Account;
use crate::index::Key;
use crate::partition::BORROWED;
use crate::vector::Vector;

/// Lets a load that equals the bar but for rounding pass.
const TOLERANCE: f64 = 1.0 + 1e-12;

impl Scheduler {
    pub(crate) fn total_of(&self, account: Key<Account>) -> &Vector {
        &self.partitions[self.accounts[account].partition].total
    }

    /// `amount` as a share of the account's partition.
    pub(crate) fn share_of(&self, account: Key<Account>, amount: Vector) -> f64 {
        self.measure.share(&amount, self.total_of(account))
    }

    pub(crate) fn load(&self, user: Key<Account>) -> f64 {
        self.load_with(user, self.accounts[user].usage.committed())
    }

    /// The user's load if they held `held`.
    pub(crate) fn load_with(&self, user: Key<Account>, held: Vector) -> f64 {
        let share = self.share_of(user, held);
        if share > 0.0 { share / self.member_of(user).weight } else { 0.0 }
    }

    pub(crate) fn bar(&self, leaf: Key<Account>) -> f64 {
        self.accounts[leaf].quota().fixed_bar.unwrap_or_else(|| self.bar_at(leaf, self.user_limit(leaf)))
    }

    fn bar_at(&self, leaf: Key<Account>, limit: Vector) -> f64 {
        self.share_of(leaf, limit) * TOLERANCE
    }

    /// Works out the parts of a leaf's user limit that do not change with its use.
    pub(crate) fn update_user_ceiling(&mut self, leaf: Key<Account>) {
        let (account, rules) = (&self.accounts[leaf], &self.queue_of(leaf).rules);
        let ceiling = match rules.user_limit_factor {
            Some(factor) if account.quota().guaranteed_share > 0.0 => self.working_capacity(leaf).scaled(factor),
            _ => account.quota().maximum,
        };
        let ceiling = self.measure.round_up(ceiling);
        let fixed_bar = if account.partition == BORROWED {
            Some(f64::INFINITY)
        } else {
            let users_do_not_share = rules.minimum_user_limit >= 1.0 && rules.user_weights.is_empty();
            // A limit of the whole partition is none, though reservations can take a load past it.
            users_do_not_share
                .then(|| self.bar_at(leaf, ceiling))
                .map(|bar| if bar >= 1.0 { f64::INFINITY } else { bar })
        };
        let quota = self.accounts[leaf].quota_mut();
        (quota.user_ceiling, quota.fixed_bar) = (ceiling, fixed_bar);
    }

    /// The guarantee, but at least one smallest container, so that a tiny queue makes progress.
    fn working_capacity(&self, leaf: Key<Account>) -> Vector {
        self.larger(leaf, self.accounts[leaf].quota().guarantee, self.measure.minimum)
    }

    fn larger(&self, account: Key<Account>, first: Vector, second: Vector) -> Vector {
        let total = self.total_of(account);
        if self.measure.share(&first, total) >= self.measure.share(&second, total) { first } else { second }
    }

    /// The limit for a user of weight 1: an equal part of what users with demand hold, but no less than
    /// `minimum-user-limit-percent` of the queue and no more than `user-limit-factor` allows.
    pub(crate) fn user_limit(&self, leaf: Key<Account>) -> Vector {
        let (account, measure, total) = (&self.accounts[leaf], &self.measure, self.total_of(leaf));
        let (quota, capacity) = (account.quota(), self.working_capacity(leaf));
        let used = measure.share(&account.usage.committed(), total);
        let current = match used < measure.share(&capacity, total) {
            true => capacity,
            false => measure.round_up(total.scaled_up(used)) + measure.minimum,
        };
        let weight = if quota.active_weight == 0 { 1.0 } else { quota.active_weight as f64 / 1000.0 };
        let equal_part = (quota.active_used + account.usage.claimed + measure.minimum).scaled_up(1.0 / weight);
        let least_part = current.scaled_up(self.queue_of(leaf).rules.minimum_user_limit);
        let limit = measure.round_up(self.larger(leaf, equal_part, least_part));
        if measure.share(&limit, total) < measure.share(&quota.user_ceiling, total) {
            limit
        } else {
            quota.user_ceiling
        }
    }

    pub(crate) fn weighted_user_limit(&self, leaf: Key<Account>, weight: f64) -> Vector {
        self.measure.round_down(self.user_limit(leaf).scaled(weight))
    }

    /// What the maximums of the account's queues still allow.
    pub(crate) fn quota_left(&self, account: Key<Account>) -> Vector {
        self.chain(account).fold(Vector::UNLIMITED, |left, (_, account)| left.least(account.headroom()))
    }

    /// Whether the user limit and every maximum above an application's account allow `need` more.
    pub(crate) fn limits_allow(&self, application: Key<Account>, need: &Vector) -> bool {
        let (user, leaf) = self.user_and_leaf(application);
        self.load(user) <= self.bar(leaf) && need.fits(&self.quota_left(leaf))
    }

    /// What a queue could still be given, by its own and its parents' maximums and the partition's size.
    pub(crate) fn available_to(&self, queue: Key<Account>) -> Vector {
        let left = self.chain(queue).map(|(_, account)| account.quota().maximum.less(account.usage.used));
        left.fold(Vector::UNLIMITED, Vector::least)
    }

    /// The masters' share is of the guarantee, or in the default partition of what the queue could hold now, if more.
    pub(crate) fn master_limit(&self, leaf: Key<Account>) -> Vector {
        let account = &self.accounts[leaf];
        let label = &self.partitions[account.partition].label;
        let (guarantee, reach) = (account.quota().guarantee, account.usage.used + self.available_to(leaf));
        let base = if label.is_empty() && self.measure.need(guarantee).fits(&reach) { reach } else { guarantee };
        self.measure.round_up(base.scaled_up(self.queue_of(leaf).rules.master_share(label)))
    }

    /// The part of the masters' share that one of `users` may hold.
    pub(crate) fn user_master_limit(&self, leaf: Key<Account>, weight: f64, users: u32) -> Vector {
        let (account, rules) = (&self.accounts[leaf], &self.queue_of(leaf).rules);
        let part = (rules.minimum_user_limit.max(1.0 / f64::from(users.max(1))) * weight).min(1.0);
        let part = rules.user_limit_factor.map_or(1.0, |factor| factor * part);
        let share = rules.master_share(&self.partitions[account.partition].label);
        self.measure.round_up(account.quota().guarantee.scaled_up(share * part)).least(self.master_limit(leaf))
    }
}
