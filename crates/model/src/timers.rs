//! Deadlines, for cores that are told the time.

use std::collections::{BTreeMap, BTreeSet};

use crate::Timestamp;

/// Each timer has at most one deadline, and a cancelled timer leaves nothing behind.
pub struct Timers<Timer> {
    by_time: BTreeSet<(Timestamp, Timer)>,
    times: BTreeMap<Timer, Timestamp>,
}

impl<Timer> Default for Timers<Timer> {
    fn default() -> Self {
        Self { by_time: BTreeSet::new(), times: BTreeMap::new() }
    }
}

impl<Timer: Ord + Clone> Timers<Timer> {
    /// In place of any earlier setting.
    pub fn set(&mut self, timer: Timer, at: Timestamp) {
        self.cancel(&timer);
        self.times.insert(timer.clone(), at);
        self.by_time.insert((at, timer));
    }

    pub fn cancel(&mut self, timer: &Timer) {
        if let Some((timer, at)) = self.times.remove_entry(timer) {
            self.by_time.remove(&(at, timer));
        }
    }

    pub fn deadline(&self, timer: &Timer) -> Option<Timestamp> {
        self.times.get(timer).copied()
    }

    pub fn first_deadline(&self) -> Option<Timestamp> {
        self.by_time.first().map(|(at, _)| *at)
    }

    pub fn take_due(&mut self, now: Timestamp) -> Option<(Timestamp, Timer)> {
        self.first_deadline().filter(|at| *at <= now)?;
        let (at, timer) = self.by_time.pop_first()?;
        self.times.remove(&timer);
        Some((at, timer))
    }

    pub fn all(&self) -> impl Iterator<Item = &Timer> {
        self.times.keys()
    }
}
