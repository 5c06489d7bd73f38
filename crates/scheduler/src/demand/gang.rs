//! Gangs: an attempt's first containers, granted together or not at all.
//!
//! A gang is placed by granting its containers one by one, and taking them all back if one does not fit. One that waits
//! holds nothing, so no two can deadlock.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use heddle_model::Timestamp;

use super::Demand;
use super::choice::Choice;
use crate::application::Application;
use crate::container::Role;
use crate::index::Key;
use crate::scheduler::Timer;
use crate::{Decision, Scheduler};

/// How long a gang waits before another try, for each container that the last one placed in vain.
const PAUSE_PER_CONTAINER: Duration = Duration::from_micros(100);

/// A gang that has not been placed yet.
pub(crate) struct Forming {
    pub size: u32,
    /// Its application is out of the rankings until something changes.
    pub asleep: bool,
    /// How many containers its last try placed.
    pub placed: u32,
    next_try: Timestamp,
}

#[derive(Default)]
pub(crate) struct Gangs {
    /// Those that have no retry timer.
    pub asleep: BTreeSet<Key<Application>>,
    changed: bool,
}

impl Gangs {
    pub fn note_change(&mut self) {
        self.changed = true;
    }
}

impl Scheduler {
    /// An attempt that inherits containers carries on the gang of the one before.
    pub(crate) fn begin_gang(&mut self, key: Key<Application>) {
        let Application { gang: Some(gang), containers, .. } = &self.applications[key] else { return };
        if containers.iter().filter_map(|it| self.containers[*it].holder).all(|holder| holder.role == Role::Master) {
            let forming = Forming { size: gang.size, asleep: false, placed: 0, next_try: self.now };
            self.applications[key].forming = Some(Box::new(forming));
        }
    }

    pub(super) fn start_gang_clock(&mut self, key: Key<Application>) {
        if let Application { forming: Some(_), gang: Some(gang), .. } = &self.applications[key] {
            if self.timers.deadline(&Timer::GangTimeout(key)).is_none() {
                self.timers.set(Timer::GangTimeout(key), self.now + gang.timeout);
            }
            self.wake_gang(key);
        }
    }

    pub(crate) fn end_gang(&mut self, key: Key<Application>) {
        if self.applications[key].forming.is_some() {
            self.wake_gang(key);
            self.timers.cancel(&Timer::GangTimeout(key));
            self.applications[key].forming = None;
            self.list_demands_of(key);
        }
    }

    pub(crate) fn joins_gang(&self, demand: Key<Demand>) -> bool {
        let demand = &self.demands[demand];
        self.applications[demand.application].forming.is_some() && !demand.is_master()
    }

    /// The containers that the application has asked for, its master aside.
    pub(crate) fn gang_members_asked(&self, key: Key<Application>) -> impl Iterator<Item = Key<Demand>> {
        let demands = self.applications[key].demands.values().filter(|demand| !self.demands[**demand].is_master());
        demands.flat_map(|demand| std::iter::repeat_n(*demand, self.demands[*demand].count.outstanding() as usize))
    }

    /// Places the gang whole or puts it to sleep, and returns the work done.
    pub(super) fn place_gang(&mut self, key: Key<Application>) -> usize {
        let Application { minted, ref undelivered, ref forming, .. } = self.applications[key];
        let size = forming.as_ref().map_or(0, |forming| forming.size as usize);
        let before = (self.decisions.len(), undelivered.len(), self.gangs.changed);
        let mut members: Vec<_> = self.gang_members_asked(key).take(size).collect();
        let mut placed = Vec::new();
        if members.len() == size {
            members.sort_by_key(|demand| Reverse(self.demands[*demand].need));
            for demand in members.iter().copied() {
                let allowed = self.limits_allow(self.demands[demand].account, &self.demands[demand].need);
                let Some(Choice::Node(node)) = allowed.then(|| self.choose_node(demand, false)) else { break };
                placed.push(self.grant(demand, node));
            }
        }
        if placed.len() == size {
            members.dedup();
            members.into_iter().for_each(|demand| self.recount_demand(demand));
            self.end_gang(key);
            return size;
        }
        placed.iter().rev().for_each(|container| self.free_container(*container));
        self.decisions.truncate(before.0);
        self.gangs.changed = before.2;
        self.gangs.asleep.insert(key);
        let application = &mut self.applications[key];
        application.undelivered.truncate(before.1);
        application.minted = minted;
        if let Some(forming) = &mut application.forming {
            forming.placed = placed.len() as u32;
            forming.next_try = self.now + PAUSE_PER_CONTAINER * forming.placed;
        }
        self.set_gang_asleep(key, true);
        placed.len() + 1
    }

    fn set_gang_asleep(&mut self, key: Key<Application>, asleep: bool) {
        let application = &mut self.applications[key];
        if let Some(forming) = &mut application.forming {
            forming.asleep = asleep;
            application.accounts.clone().into_iter().for_each(|(_, account)| self.mark_stale(account));
        }
    }

    pub(crate) fn wake_gang(&mut self, key: Key<Application>) {
        self.gangs.asleep.remove(&key);
        self.timers.cancel(&Timer::GangRetry(key));
        self.set_gang_asleep(key, false);
    }

    pub(crate) fn wake_gangs(&mut self) {
        if std::mem::take(&mut self.gangs.changed) {
            while let Some(key) = self.gangs.asleep.pop_first() {
                match self.applications[key].forming.as_ref().map(|forming| forming.next_try) {
                    Some(next_try) if next_try > self.now => self.timers.set(Timer::GangRetry(key), next_try),
                    _ => self.wake_gang(key),
                }
            }
        }
    }

    pub(crate) fn time_gang_out(&mut self, key: Key<Application>) {
        let application = self.applications[key].attempt.application;
        // With nothing asked for any more there is no reason, and the next ask starts the clock again.
        if let Some(reason) = self.why(application, self.now).into_iter().next() {
            self.end_attempt(key);
            self.decisions.push_back(Decision::GangTimedOut { application, reason: Box::new(reason) });
        }
    }
}
