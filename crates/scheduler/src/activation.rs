//! The two gates that an attempt passes before it is served: the limits on parallel applications, then the masters'
//! share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use heddle_model::queue::Cause;

use crate::Scheduler;
use crate::account::Account;
use crate::application::{Application, Member};
use crate::index::{Key, Rankings, Summary};
use crate::node::Node;
use crate::scheduler::Timer;
use crate::vector::Vector;

/// The masters' share follows what other queues use and how many users have demand. Such changes are too frequent to
/// follow one by one, so waiting masters are looked at again this long after any.
const RECHECK: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// Between attempts.
    Idle,
    /// At a limit on parallel applications.
    HeldBack,
    /// At the masters' share.
    Awaiting,
    Active,
}

#[derive(Default)]
pub(crate) struct Activation {
    pub running_by_user: BTreeMap<Arc<str>, u32>,
    /// Members with applications that are held back.
    pub held_back: BTreeSet<Key<Member>>,
    /// One of those may now run.
    pub turn_may_be_free: bool,
    pub ranked: Rankings<Application>,
    /// Leaves' accounts with applications that await the masters' share.
    pub awaiting_leaves: BTreeSet<Key<Account>>,
    /// Those of them in which something has changed.
    pub changed_leaves: BTreeSet<Key<Account>>,
}

impl Scheduler {
    /// Puts a new attempt before the first gate that applies to it.
    pub(crate) fn enter_line(&mut self, key: Key<Application>) {
        let application = &self.applications[key];
        let others_first = self.activation.turn_may_be_free && !self.activation.held_back.is_empty();
        if application.running || (!others_first && self.parallel_limit(application.member).is_none()) {
            self.take_turn(key);
        } else {
            self.set_stage(key, Stage::HeldBack);
        }
    }

    fn take_turn(&mut self, key: Key<Application>) {
        self.set_running(key, true);
        self.set_stage(key, if self.applications[key].master.is_some() { Stage::Awaiting } else { Stage::Active });
    }

    /// An application that has containers from before a restart passed both gates then.
    pub(crate) fn resume_application(&mut self, key: Key<Application>, master: Option<(Key<Node>, Vector)>) {
        let stage = self.applications[key].stage;
        match master {
            Some((node, size)) if stage != Stage::Idle => {
                self.set_stage(key, Stage::Idle);
                self.applications[key].master = Some((self.application_account(key, self.nodes[node].partition), size));
                self.set_running(key, true);
                self.set_stage(key, Stage::Active);
            }
            Some(_) => {}
            None => {
                self.end_gang(key);
                if stage == Stage::HeldBack {
                    self.take_turn(key);
                }
            }
        }
    }

    pub(crate) fn set_running(&mut self, key: Key<Application>, running: bool) {
        let application = &mut self.applications[key];
        if std::mem::replace(&mut application.running, running) == running {
            return;
        }
        let (queue, user) = (application.queue, &self.members[application.member].user);
        let step = |count: &mut u32| *count = if running { *count + 1 } else { *count - 1 };
        let count = self.activation.running_by_user.entry(user.clone()).or_default();
        step(count);
        if *count == 0 {
            self.activation.running_by_user.remove(user);
        }
        self.for_each_queue_above(queue, |queue| step(&mut queue.running));
        self.activation.turn_may_be_free |= !running;
        self.stirred = true;
    }

    pub(crate) fn set_stage(&mut self, key: Key<Application>, stage: Stage) {
        if self.applications[key].stage != stage {
            self.file_by_stage(key, false);
            self.applications[key].stage = stage;
            self.file_by_stage(key, true);
            for (_, account) in self.applications[key].accounts.clone() {
                self.mark_stale(account);
            }
            self.stirred = true;
        }
    }

    /// Enters the application in the lists and totals of its stage, or takes it out of them.
    fn file_by_stage(&mut self, key: Key<Application>, present: bool) {
        let application = &self.applications[key];
        let (rank, member, queue) = (application.arrival_rank(), application.member, application.queue);
        let step = |count: &mut u32| *count = if present { *count + 1 } else { *count - 1 };
        match (application.stage, application.master) {
            (Stage::Idle, _) | (Stage::Awaiting, None) => {}
            (Stage::HeldBack, _) => {
                let held_back = &mut self.members[member].held_back;
                if present {
                    held_back.insert(rank, key);
                } else {
                    held_back.remove(&rank);
                }
                include(&mut self.activation.held_back, member, !held_back.is_empty());
                self.activation.turn_may_be_free |= present && self.parallel_limit(member).is_none();
            }
            (Stage::Awaiting, Some((account, size))) => {
                let (user, leaf) = self.user_and_leaf(account);
                let listing = present.then(|| (rank, Summary::of(self.measure.need(size))));
                self.activation.ranked.set(&mut self.accounts[user].awaiting, key, listing);
                let user_waits = !self.accounts[user].awaiting.is_empty();
                let users = &mut self.accounts[leaf].quota_mut().awaiting_users;
                include(users, user, user_waits);
                include(&mut self.activation.awaiting_leaves, leaf, !users.is_empty());
                include(&mut self.activation.changed_leaves, leaf, !users.is_empty());
            }
            (Stage::Active, master) => {
                step(&mut self.members[member].active_applications);
                self.for_each_queue_above(queue, |queue| step(&mut queue.active));
                if let Some((account, size)) = master {
                    self.charge(account, |usage| if present { usage.masters += size } else { usage.masters -= size });
                    let (_, leaf) = self.user_and_leaf(account);
                    if !present && self.activation.awaiting_leaves.contains(&leaf) {
                        self.activation.changed_leaves.insert(leaf);
                    }
                }
            }
        }
    }

    /// The limit that keeps the member from running one more application.
    pub(crate) fn parallel_limit(&self, member: Key<Member>) -> Option<Cause> {
        let Member { user, queue, .. } = &self.members[member];
        let full = self.queues_above(*queue).find_map(|queue| {
            let limit = queue.rules.maximum_parallel.filter(|limit| queue.running >= *limit)?;
            Some(Cause::QueueParallelApplications { queue: queue.path.to_string(), limit })
        });
        full.or_else(|| {
            let own = self.settings.maximum_parallel_applications_by_user.get(&**user).copied();
            let running = || self.activation.running_by_user.get(user).copied().unwrap_or(0);
            let limit = own.or(self.settings.maximum_parallel_applications_per_user).filter(|it| running() >= *it)?;
            Some(Cause::UserParallelApplications { user: user.to_string(), limit, set_for_user: own.is_some() })
        })
    }

    pub(crate) fn activate_applications(&mut self) {
        while self.activation.turn_may_be_free {
            let firsts = self.activation.held_back.iter().filter(|member| self.parallel_limit(**member).is_none());
            match firsts.filter_map(|member| self.members[*member].held_back.first_key_value()).min() {
                Some((_, key)) => self.take_turn(*key),
                None => self.activation.turn_may_be_free = false,
            }
        }
        while let Some(leaf) = self.activation.changed_leaves.pop_first() {
            self.rank_stale_accounts();
            if let Some(key) = self.next_master(leaf) {
                self.set_stage(key, Stage::Active);
            }
        }
    }

    /// The first waiting application whose master fits the leaf's share and its user's. A leaf in which no master runs
    /// takes one of any size.
    fn next_master(&self, leaf: Key<Account>) -> Option<Key<Application>> {
        let account = &self.accounts[leaf];
        let (left, users) = (self.master_limit(leaf).less(account.usage.masters), self.competing_users(leaf));
        let firsts = account.quota().awaiting_users.iter().filter_map(|key| {
            let user = &self.accounts[*key];
            let room = match account.usage.masters == Vector::ZERO {
                true => Vector::UNLIMITED,
                false => {
                    self.activation.ranked.summary(&user.awaiting).filter(|smallest| smallest.need.fits(&left))?;
                    let limit = self.user_master_limit(leaf, self.member_of(*key).weight, users);
                    left.least(limit.less(user.usage.masters))
                }
            };
            self.activation.ranked.find(&user.awaiting, |it| it.need.fits(&room), |key, rank| Some((rank, key)))
        });
        firsts.min().map(|(_, key)| key)
    }

    /// Users with demand, and users whose every application waits.
    pub(crate) fn competing_users(&self, leaf: Key<Account>) -> u32 {
        let quota = self.accounts[leaf].quota();
        let waiting = quota.awaiting_users.iter().filter(|user| self.member_of(**user).active_applications == 0);
        quota.active_users + waiting.count() as u32
    }

    pub(crate) fn arm_master_check(&mut self) {
        if !self.activation.awaiting_leaves.is_empty() && self.timers.deadline(&Timer::Masters).is_none() {
            self.timers.set(Timer::Masters, self.now + RECHECK);
        }
    }

    pub(crate) fn check_masters_again(&mut self) {
        self.activation.changed_leaves.clone_from(&self.activation.awaiting_leaves);
        self.activate_applications();
    }
}

fn include<T: Ord>(set: &mut BTreeSet<T>, member: T, included: bool) {
    if included {
        set.insert(member);
    } else {
        set.remove(&member);
    }
}
