//! Who holds and wants what: one tree of accounts for each partition.
//!
//! The levels are queues, then the users of a leaf, then their applications. An account's usage is the sum of its
//! children's. It is listed in its parent's ranking exactly when it has demand that its own limits might allow; changes
//! only mark it stale, and [`Scheduler::rank_stale_accounts`] lists it again once, however many there were.

use std::collections::BTreeSet;

use heddle_model::queue::Ordering;

use crate::Scheduler;
use crate::activation::Stage;
use crate::application::{Application, Member};
use crate::demand::Demand;
use crate::index::{Key, Rank, Ranking, Summary, descending};
use crate::partition::{BORROWED, Partition};
use crate::queue::Queue;
use crate::vector::Vector;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)] // Keeps what each grant touches together.
pub(crate) struct Usage {
    pub containers: u64,
    pub used: Vector,
    pub pending_containers: u64,
    pub pending: Vector,
    pub reservations: u64,
    /// The sizes of the reservations. They count against limits, as if they were granted.
    pub claimed: Vector,
    /// The part of `claimed` that preemption is making room for.
    pub promised: Vector,
    /// The part of `used` that preemption has warned or is killing.
    pub doomed: Vector,
    /// The part of `used` that is not expected to end.
    pub permanent: Vector,
    /// The masters of active attempts, whether or not they have been placed yet.
    pub masters: Vector,
}

impl Usage {
    /// What counts against limits.
    pub fn committed(&self) -> Vector {
        self.used + self.claimed
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, u64::wrapping_add);
    }

    pub fn subtract(&mut self, other: &Self) {
        self.combine(other, u64::wrapping_sub);
    }

    fn combine(&mut self, other: &Self, operation: fn(u64, u64) -> u64) {
        *self = Self {
            containers: operation(self.containers, other.containers),
            used: self.used.zip(other.used, operation),
            pending_containers: operation(self.pending_containers, other.pending_containers),
            pending: self.pending.zip(other.pending, operation),
            reservations: operation(self.reservations, other.reservations),
            claimed: self.claimed.zip(other.claimed, operation),
            promised: self.promised.zip(other.promised, operation),
            doomed: self.doomed.zip(other.doomed, operation),
            permanent: self.permanent.zip(other.permanent, operation),
            masters: self.masters.zip(other.masters, operation),
        };
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Owner {
    Queue(Key<Queue>),
    User(Key<Member>),
    Application(Key<Application>),
}

#[repr(C)]
pub(crate) struct Account {
    pub parent: Option<Key<Account>>,
    pub owner: Owner,
    pub partition: Key<Partition>,
    pub children: Ranking<Account>,
    /// An application's demand that is awake.
    pub demands: Ranking<Demand>,
    /// 1 for an active application with demand. For a user, the sum of that.
    pub wanting: u32,
    pub depth: u8,
    pub stale: bool,
    /// A queue's.
    pub quota: Option<Box<Quota>>,
    pub usage: Usage,
    /// A user's applications that wait for the masters' share.
    pub awaiting: Ranking<Application>,
}

/// A queue's entitlement in one partition, worked out again whenever the settings or the partition's size change.
#[derive(Default)]
pub(crate) struct Quota {
    /// Whether `maximum` is below the partition's total. If not, only the nodes' room limits the queue.
    pub capped: bool,
    pub maximum: Vector,
    pub guarantee: Vector,
    /// `guarantee` as a share of the partition.
    pub guaranteed_share: f64,
    /// The guarantee and the maximum as fractions of the partition's memory, known even while it has no nodes.
    pub fractions: (f64, f64),
    /// The queue's priority, if its parent goes by priorities.
    pub priority: Option<i32>,
    pub serial: u64,
    pub is_leaf: bool,
    /// The most that `user-limit-factor` lets a user of weight 1 have.
    pub user_ceiling: Vector,
    /// The load up to which users are served, where it does not depend on the other users.
    pub fixed_bar: Option<f64>,
    /// Of the users with demand: their number, their weights in thousandths, and their use.
    pub active_users: u32,
    pub active_weight: u64,
    pub active_used: Vector,
    /// Users' accounts with applications that wait for the masters' share.
    pub awaiting_users: BTreeSet<Key<Account>>,
}

impl Account {
    pub fn quota(&self) -> &Quota {
        self.quota.as_deref().expect("only a queue's account is asked for its quota")
    }

    pub fn quota_mut(&mut self) -> &mut Quota {
        self.quota.as_deref_mut().expect("only a queue's account is asked for its quota")
    }

    /// The maximum, for a queue that has one below its partition's size.
    pub fn cap(&self) -> Option<&Vector> {
        self.quota.as_deref().filter(|quota| quota.capped).map(|quota| &quota.maximum)
    }

    /// What its own maximum still allows.
    pub fn headroom(&self) -> Vector {
        self.cap().map_or(Vector::UNLIMITED, |maximum| maximum.less(self.usage.committed()))
    }

    pub fn above(&self) -> Key<Account> {
        self.parent.expect("users and applications have a parent account")
    }
}

impl Scheduler {
    pub(crate) fn open_account(
        &mut self,
        parent: Option<Key<Account>>,
        owner: Owner,
        partition: Key<Partition>,
    ) -> Key<Account> {
        self.accounts.insert(Account {
            parent,
            owner,
            partition,
            children: Ranking::default(),
            demands: Ranking::default(),
            wanting: 0,
            depth: parent.map_or(0, |parent| self.accounts[parent].depth + 1),
            stale: false,
            quota: matches!(owner, Owner::Queue(_)).then(Box::default),
            usage: Usage::default(),
            awaiting: Ranking::default(),
        })
    }

    /// The account must hold nothing and want nothing.
    pub(crate) fn close_account(&mut self, key: Key<Account>) {
        self.rank_stale_accounts();
        let account = self.accounts.remove(key);
        debug_assert!(account.usage == Usage::default() && self.ranked_accounts.listing(key).is_none());
    }

    /// The account and those above it.
    pub(crate) fn chain(&self, key: Key<Account>) -> impl Iterator<Item = (Key<Account>, &Account)> {
        std::iter::successors(Some(key), |key| self.accounts[*key].parent).map(|key| (key, &self.accounts[key]))
    }

    /// The user's and the leaf's account above an application's.
    pub(crate) fn user_and_leaf(&self, application: Key<Account>) -> (Key<Account>, Key<Account>) {
        let user = self.accounts[application].above();
        (user, self.accounts[user].above())
    }

    /// Applies `change` to the account and all above it.
    pub(crate) fn charge(&mut self, key: Key<Account>, change: impl Fn(&mut Usage)) {
        let (mut next, mut active_change) = (Some(key), None);
        while let Some(key) = next {
            let account = &mut self.accounts[key];
            if let Some(difference) = active_change.take() {
                account.quota_mut().active_used += difference;
            }
            if account.wanting > 0 && matches!(account.owner, Owner::User(_)) {
                let before = account.usage.used;
                change(&mut account.usage);
                active_change = Some(account.usage.used - before);
            } else {
                change(&mut account.usage);
            }
            next = account.parent;
            if !account.stale && (!account.children.is_empty() || !account.demands.is_empty()) {
                self.mark_stale(key);
            }
        }
    }

    pub(crate) fn mark_stale(&mut self, key: Key<Account>) {
        let account = &mut self.accounts[key];
        if !std::mem::replace(&mut account.stale, true) {
            let depth = usize::from(account.depth);
            if self.stale_accounts.len() <= depth {
                self.stale_accounts.resize_with(depth + 1, Vec::new);
            }
            self.stale_accounts[depth].push(key);
            let partition = account.partition;
            self.stir(partition);
        }
    }

    /// Brings every ranking up to date, from the applications upwards.
    pub(crate) fn rank_stale_accounts(&mut self) {
        for depth in (0..self.stale_accounts.len()).rev() {
            while let Some(key) = self.stale_accounts[depth].pop() {
                self.accounts[key].stale = false;
                if let Owner::Application(application) = self.accounts[key].owner {
                    self.set_wanting(key, self.wants(key, application));
                }
                self.list_account(key, self.listing(key));
            }
        }
    }

    pub(crate) fn list_account(&mut self, key: Key<Account>, listing: Option<(Rank, Summary)>) {
        if let Some(parent) = self.accounts[key].parent
            && self.ranked_accounts.set(&mut self.accounts[parent].children, key, listing)
        {
            self.mark_stale(parent);
        }
    }

    pub(crate) fn wants(&self, key: Key<Account>, application: Key<Application>) -> bool {
        self.accounts[key].usage.pending_containers > 0 && self.applications[application].stage == Stage::Active
    }

    /// Keeps the leaf's totals over users with demand, from which user limits follow.
    pub(crate) fn set_wanting(&mut self, key: Key<Account>, wanting: bool) {
        if std::mem::replace(&mut self.accounts[key].wanting, u32::from(wanting)) == u32::from(wanting) {
            return;
        }
        let (user, leaf) = self.user_and_leaf(key);
        let weight = self.member_of(user).weight_in_thousandths();
        let user = &mut self.accounts[user];
        user.wanting = if wanting { user.wanting + 1 } else { user.wanting - 1 };
        if user.wanting != u32::from(wanting) {
            return;
        }
        let used = user.usage.used;
        let quota = self.accounts[leaf].quota_mut();
        if wanting {
            quota.active_users += 1;
            quota.active_weight += weight;
            quota.active_used += used;
        } else {
            quota.active_users -= 1;
            quota.active_weight -= weight;
            quota.active_used -= used;
        }
        self.mark_stale(leaf);
    }

    /// Where the account belongs in its parent's ranking, given its own.
    pub(crate) fn listing(&self, key: Key<Account>) -> Option<(Rank, Summary)> {
        let account = &self.accounts[key];
        match account.owner {
            Owner::Application(application) => {
                let summary = self.demands_in(account.partition).summary(&account.demands)?;
                let state = &self.applications[application];
                (state.stage == Stage::Active && !state.gang_is_asleep())
                    .then(|| (self.application_rank(application, key), summary))
            }
            Owner::User(_) => {
                let summary = Summary { load: self.load(key), ..self.ranked_accounts.summary(&account.children)? };
                Some((self.ranked_accounts.first_rank(&account.children)?, summary))
            }
            Owner::Queue(_) => {
                let summary = match account.quota().is_leaf && !account.children.is_empty() {
                    true => self.ranked_accounts.summary_within(&account.children, self.bar(key)),
                    false => self.ranked_accounts.summary(&account.children),
                };
                let summary = summary.filter(|summary| summary.need.fits(&account.headroom()))?;
                Some((self.queue_rank(account), summary))
            }
        }
    }

    pub(crate) fn application_rank(&self, key: Key<Application>, account: Key<Account>) -> Rank {
        let application = &self.applications[key];
        match self.queues[application.queue].rules.ordering {
            Ordering::Fair => (0, self.accounts[account].usage.committed().memory(), application.serial),
            _ => application.arrival_rank(),
        }
    }

    /// Queues with a guarantee go before those without, and then the least used; of equals, the larger.
    pub(crate) fn queue_rank(&self, account: &Account) -> Rank {
        let quota = account.quota();
        let share = self.measure.share(&account.usage.committed(), &self.partitions[account.partition].total);
        let utilization = if quota.guaranteed_share > 0.0 { share / quota.guaranteed_share } else { share };
        // Single precision makes equals of utilizations that differ only by rounding.
        let utilization = utilization as f32;
        let class = match quota.guaranteed_share > 0.0 {
            true => u64::from(quota.priority.is_some() && utilization >= 1.0),
            false => 2,
        };
        let smallness = !(quota.guaranteed_share as f32).to_bits();
        let usage = u64::from(utilization.to_bits()) << 32 | u64::from(smallness);
        (class << 32 | descending(quota.priority.unwrap_or(0)), usage, quota.serial)
    }

    pub(crate) fn demands_in(&self, partition: Key<Partition>) -> &crate::index::Rankings<Demand> {
        &self.ranked_demands[usize::from(partition == BORROWED)]
    }

    pub(crate) fn member_of(&self, user: Key<Account>) -> &Member {
        match self.accounts[user].owner {
            Owner::User(member) => &self.members[member],
            owner => unreachable!("{owner:?} is not a user"),
        }
    }

    pub(crate) fn queue_of(&self, queue: Key<Account>) -> &Queue {
        match self.accounts[queue].owner {
            Owner::Queue(queue) => &self.queues[queue],
            owner => unreachable!("{owner:?} is not a queue"),
        }
    }
}
