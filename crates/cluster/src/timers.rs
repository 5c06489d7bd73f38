//! Deadlines. Each timer has at most one, and a cancelled timer leaves nothing behind.

use std::collections::{BTreeMap, BTreeSet};

use heddle_model::{ApplicationId, Timestamp};

use crate::node::NodeKey;
use crate::service::ServiceTimer;

/// The liveness timers are not moved by each heartbeat: they fire, look at the last one, and set themselves again.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    MasterLiveness(ApplicationId),
    Lifetime(ApplicationId),
    LastWords(ApplicationId),
    Uploads(ApplicationId),
    NodeLiveness(NodeKey),
    Drain(NodeKey),
    Recovery,
    /// The expiry of a delegation token, by its sequence number.
    Delegation(i32),
    Service(ServiceTimer),
}

#[derive(Default)]
pub(crate) struct Timers {
    by_time: BTreeSet<(Timestamp, Timer)>,
    times: BTreeMap<Timer, Timestamp>,
}

impl Timers {
    pub(crate) fn set(&mut self, timer: Timer, at: Timestamp) {
        self.cancel(&timer);
        self.times.insert(timer.clone(), at);
        self.by_time.insert((at, timer));
    }

    pub(crate) fn cancel(&mut self, timer: &Timer) {
        if let Some((timer, at)) = self.times.remove_entry(timer) {
            self.by_time.remove(&(at, timer));
        }
    }

    pub(crate) fn next(&self) -> Option<Timestamp> {
        self.by_time.first().map(|(at, _)| *at)
    }

    pub(crate) fn take_due(&mut self, now: Timestamp) -> Option<(Timestamp, Timer)> {
        self.next().filter(|at| *at <= now)?;
        let (at, timer) = self.by_time.pop_first()?;
        self.times.remove(&timer);
        Some((at, timer))
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Timer> {
        self.times.keys()
    }
}
