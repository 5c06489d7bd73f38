//! Preemption: taking room back for demand that is entitled to it.
//!
//! Every kill has a named beneficiary. A round makes a reservation for one container on one node, and warns just enough
//! containers for that reservation to come true. The warnings end with the reservation, and are checked again before the
//! kill. The reservation then holds the room, so that nobody else can take it.

mod between;
mod shares;
mod victims;
mod within;

use std::time::Duration;

use crate::container::{Container, Fate};
use crate::index::Key;
use crate::node::Node;
use crate::partition::BORROWED;
use crate::reservation::{Purpose, Reservation};
use crate::scheduler::Timer;
use crate::{Decision, Scheduler};

/// Containers that one round may look at, so that it does not stall other calls.
const ROUND_WORK: usize = 50_000;
/// What carrying out one plan counts for.
const PLAN_WORK: usize = 50;
/// How soon a round that ran out of work goes on, if it made progress.
const RESUMPTION: Duration = Duration::from_millis(10);

/// What is left of a round's work.
struct Work(usize);

impl Work {
    fn spend(&mut self, amount: usize) {
        self.0 = self.0.saturating_sub(amount);
    }

    fn remains(&self) -> bool {
        self.0 > 0
    }
}

impl Scheduler {
    /// Rounds run only while demand waits and something has changed, so a cluster at rest has no timer.
    pub(crate) fn arm_preemption(&mut self) {
        let settings = &self.settings.preemption;
        if settings.enabled
            && !settings.observe_only
            && self.demands.len() > 0
            && self.timers.deadline(&Timer::Preemption).is_none()
        {
            self.timers.set(Timer::Preemption, self.now + settings.interval);
        }
    }

    pub(crate) fn run_preemption_round(&mut self) {
        if !self.settings.preemption.enabled || self.settings.preemption.observe_only {
            return;
        }
        let (mut work, reservations_before) = (Work(ROUND_WORK), self.preempting_reservations().count());
        for partition in self.partitions.keys().into_iter().filter(|partition| *partition != BORROWED) {
            let usage = self.accounts[self.root_account(partition)].usage;
            if usage.pending_containers > 0 && usage.containers > 0 {
                self.preempt_between_queues(partition, &mut work);
                if self.settings.preemption.within_queues {
                    self.preempt_within_queues(partition, &mut work);
                }
            }
        }
        if !work.remains() {
            let made_progress = self.preempting_reservations().count() > reservations_before;
            let pause = if made_progress { RESUMPTION } else { self.settings.preemption.interval };
            self.timers.set(Timer::Preemption, self.now + pause);
        }
    }

    fn preempting_reservations(&self) -> impl Iterator<Item = &Reservation> {
        self.reservations.iter().map(|(_, it)| it).filter(|reservation| reservation.purpose != Purpose::Ordinary)
    }

    pub(crate) fn has_warned_neighbour(&self, node: Key<Node>) -> bool {
        self.nodes[node].reservations.iter().any(|reservation| !self.reservations[*reservation].victims.is_empty())
    }

    /// The wait is over. The kills happen only if they still let the beneficiary run, and are still due.
    pub(crate) fn kill_victims(&mut self, key: Key<Reservation>) {
        self.spare_needless_victims(key);
        let Reservation { demand, node, purpose, ref victims, .. } = self.reservations[key];
        let within_queue = matches!(purpose, Purpose::Preempting { within_queue: true, .. });
        let still_due = within_queue || victims.iter().all(|victim| self.is_beyond_guarantee(*victim));
        if !still_due || !self.will_come_true(key) || !self.accepts(&self.demands[demand], node) {
            return self.drop_reservation(key);
        }
        for victim in std::mem::take(&mut self.reservations[key].victims) {
            self.set_fate(victim, Fate::Killed);
            self.decisions.push_back(Decision::Preempt { id: self.containers[victim].id });
        }
        self.await_progress(key);
    }

    fn is_beyond_guarantee(&self, key: Key<Container>) -> bool {
        let container = &self.containers[key];
        container.is_borrower()
            || container.holder.is_some_and(|holder| {
                let leaf = self.user_and_leaf(holder.account).1;
                self.share_of(leaf, self.accounts[leaf].usage.used) > self.accounts[leaf].quota().guaranteed_share
            })
    }

    /// The victims of a reservation that has ended are spared, unless another on the node was counting on them.
    pub(crate) fn pass_on_victims(&mut self, node: Key<Node>, victims: Vec<Key<Container>>, purpose: Purpose) {
        let Purpose::Preempting { kill_at, within_queue } = purpose else { return };
        let heir = self.nodes[node].reservations.iter().find_map(|key| match self.reservations[*key].purpose {
            Purpose::Preempting { kill_at, within_queue: same } if same == within_queue => Some((*key, kill_at)),
            _ => None,
        });
        match heir {
            Some((heir, own_kill_at)) if !victims.is_empty() => {
                let kill_at = kill_at.max(own_kill_at);
                victims.iter().for_each(|victim| self.set_fate(*victim, Fate::Warned(heir)));
                self.reservations[heir].victims.extend(victims);
                self.reservations[heir].purpose = Purpose::Preempting { kill_at, within_queue };
                self.timers.set(Timer::Reservation(heir), kill_at);
                self.spare_needless_victims(heir);
            }
            _ => victims.into_iter().for_each(|victim| self.spare(victim)),
        }
    }

    /// For a container whose queue or partition is about to change, which voids the case against it.
    pub(crate) fn withdraw_warning(&mut self, key: Key<Container>) {
        while let Some(Fate::Warned(reservation)) = self.containers[key].holder.map(|holder| holder.fate) {
            self.drop_reservation(reservation);
        }
    }

    fn spare(&mut self, key: Key<Container>) {
        self.set_fate(key, Fate::Safe);
        self.decisions.push_back(Decision::Spared { id: self.containers[key].id });
    }
}
