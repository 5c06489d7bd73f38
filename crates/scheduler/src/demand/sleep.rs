//! Demand that fits some node's room but may not use it. It leaves the ranking until its blocker changes.
//!
//! Such demand has already refused every node with room for it, so only a node that gains that much room, or a change in
//! the tags that it looks at, or the end of a wait, can help.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use heddle_model::{ApplicationId, Timestamp};

use super::Demand;
use super::constraint::Subject;
use crate::Scheduler;
use crate::index::Key;
use crate::node::Node;
use crate::scheduler::Timer;
use crate::vector::Vector;

#[derive(Default)]
pub(crate) struct Sleepers {
    /// Watched host and rack rows, and sleepers that are pinned to a host.
    pub by_place: BTreeSet<(Arc<str>, Key<Demand>)>,
    /// Sleepers that any node might serve.
    pub by_need: BTreeMap<Vector, BTreeSet<Key<Demand>>>,
    pub by_subject: BTreeSet<(Subject, Key<Demand>)>,
    /// Sleepers that no wait will help.
    pub restricted: BTreeSet<Key<Demand>>,
    /// Nodes that have gained room since the last step, with the least that they had.
    grown: BTreeMap<Key<Node>, Vector>,
    /// When `restricted` is next looked at, if other demand has been served by then.
    next_rousing: Option<Timestamp>,
    overtaken: bool,
}

impl Sleepers {
    pub fn note_growth(&mut self, node: Key<Node>, before: impl FnOnce() -> Vector) {
        if !self.by_place.is_empty() || !self.by_need.is_empty() {
            let least = self.grown.entry(node).or_insert(Vector::UNLIMITED);
            *least = least.least(before());
        }
    }

    pub fn note_grant(&mut self) {
        self.overtaken = true;
    }

    pub fn forget_node(&mut self, node: Key<Node>) {
        self.grown.remove(&node);
    }
}

fn watchers<T: Ord + Clone>(set: &BTreeSet<(T, Key<Demand>)>, of: T) -> Vec<Key<Demand>> {
    set.range((of.clone(), Key::FIRST)..=(of, Key::LAST)).map(|(_, demand)| *demand).collect()
}

impl Scheduler {
    /// Its rows are already watched.
    pub(super) fn sleep_until(&mut self, key: Key<Demand>, end: Timestamp) {
        self.demands[key].asleep[0] = true;
        self.timers.set(Timer::Wake(key), end);
        self.list_demand(key);
    }

    /// Takes the demand out of its own partition's ranking, or out of that for borrowing.
    pub(super) fn sleep_on_restrictions(&mut self, key: Key<Demand>, borrowing: bool) {
        let (demand, sleepers) = (&mut self.demands[key], &mut self.sleepers);
        demand.asleep[usize::from(borrowing)] = true;
        if !borrowing && sleepers.restricted.insert(key) && sleepers.restricted.len() == 1 {
            sleepers.next_rousing = Some(self.now + self.settings.reservation.patience);
        }
        if let Some(host) = demand.pinned_host() {
            sleepers.by_place.insert((host.clone(), key));
        } else if !demand.is_confined() {
            sleepers.by_need.entry(demand.need).or_default().insert(key);
        }
        if let Some(condition) = &demand.condition {
            sleepers.by_subject.extend(condition.subjects().into_iter().map(|subject| (subject, key)));
            if let Some(wait) = condition.next_relaxation(self.now.since(demand.since)) {
                let end = demand.since + wait;
                self.timers.set(Timer::Wake(key), end);
            }
        }
        self.list_demand(key);
    }

    pub(crate) fn wake(&mut self, key: Key<Demand>) {
        self.unwatch(key);
        self.list_demand(key);
    }

    /// Ends the demand's sleep, but leaves listing it to the caller.
    pub(super) fn unwatch(&mut self, key: Key<Demand>) {
        let (demand, sleepers) = (&mut self.demands[key], &mut self.sleepers);
        if std::mem::take(&mut demand.asleep) == [false; 2] {
            return;
        }
        sleepers.restricted.remove(&key);
        if let Some(host) = demand.pinned_host() {
            sleepers.by_place.remove(&(host.clone(), key));
        }
        if sleepers.by_need.get_mut(&demand.need).is_some_and(|same| same.remove(&key) && same.is_empty()) {
            sleepers.by_need.remove(&demand.need);
        }
        for subject in demand.condition.iter().flat_map(|condition| condition.subjects()) {
            sleepers.by_subject.remove(&(subject, key));
        }
        self.timers.cancel(&Timer::Wake(key));
    }

    pub(crate) fn wake_for_grown_nodes(&mut self) {
        while let Some((key, before)) = self.sleepers.grown.pop_first() {
            let node = &self.nodes[key];
            let (room, places) = (self.usable_room(node), [node.id.host.clone(), node.rack.clone()]);
            let newly_fitting =
                self.sleepers.by_need.range(..=room).filter(|(need, _)| need.fits(&room) && !need.fits(&before));
            let helped = newly_fitting.flat_map(|(_, demands)| demands).filter(|demand| {
                let demand = &self.demands[**demand];
                (demand.partition == node.partition || demand.asleep[1]) && self.accepts(demand, key)
            });
            for demand in helped.copied().collect::<Vec<_>>() {
                self.wake(demand);
            }
            for place in places {
                for demand in watchers(&self.sleepers.by_place, place.clone()) {
                    if self.demands[demand].need.fits(&room) {
                        if self.demands[demand].locality.is_some() {
                            self.change_row(demand, &place, |row| row.watched = false);
                        }
                        self.wake(demand);
                    }
                }
            }
        }
    }

    pub(super) fn wake_for_tag(&mut self, tag: &Arc<str>, application: ApplicationId) {
        if !self.sleepers.by_subject.is_empty() {
            self.wake_for(Subject::Containers(tag.clone(), None));
            self.wake_for(Subject::Containers(tag.clone(), Some(application)));
        }
    }

    pub(crate) fn wake_for_application_tags(&mut self, tags: &[String]) {
        tags.iter().for_each(|tag| self.wake_for(Subject::Applications(tag.clone())));
    }

    fn wake_for(&mut self, subject: Subject) {
        watchers(&self.sleepers.by_subject, subject).into_iter().for_each(|demand| self.wake(demand));
    }

    /// A sleeper is not seen to be overtaken, so smaller asks could keep the nodes that it accepts full for ever. Now
    /// and then, while others are being served, each gets the chance to reserve one.
    pub(crate) fn rouse_sleepers(&mut self) {
        let sleepers = &mut self.sleepers;
        if sleepers.overtaken && sleepers.next_rousing.is_some_and(|time| time <= self.now) {
            sleepers.overtaken = false;
            sleepers.next_rousing =
                (!sleepers.restricted.is_empty()).then(|| self.now + self.settings.reservation.patience);
            for key in sleepers.restricted.clone() {
                let demand = &self.demands[key];
                let within_limits = self.limits_allow(demand.account, &demand.need);
                if within_limits
                    && self.may_reserve_more(demand.partition)
                    && demand.unreserved() > 0
                    && !demand.resting
                {
                    self.reserve_anywhere(key);
                }
            }
        }
    }
}
