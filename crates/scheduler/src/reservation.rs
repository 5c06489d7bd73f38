//! Reservations, which keep large asks from starving.
//!
//! One is made only when later demand is about to overtake an ask that does not fit, and only on a node where that ask
//! will fit once finite containers end. It holds no more than the ask's size, on the node and in its queues. It ends in
//! the step in which its demand does, and moves or lapses when it stops gaining room.

use heddle_model::Timestamp;

use crate::account::Account;
use crate::container::Container;
use crate::demand::Demand;
use crate::index::{Key, Summary};
use crate::node::Node;
use crate::partition::Partition;
use crate::scheduler::Timer;
use crate::vector::{Vector, whole};
use crate::{Availability, Scheduler};

/// A demand's patience doubles with each lapse, up to this many times, so that it outlasts long containers in the end.
const DOUBLINGS: u8 = 4;

pub(crate) struct Reservation {
    pub demand: Key<Demand>,
    pub node: Key<Node>,
    /// The application's account.
    pub account: Key<Account>,
    pub size: Vector,
    pub need: Vector,
    pub purpose: Purpose,
    /// Containers that have been warned for it, in the order in which they were chosen.
    pub victims: Vec<Key<Container>>,
    /// How much of `need` was to be had when it was last reviewed.
    gained: Vector,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Ordinary,
    /// It holds the room that preemption frees. Its victims are killed at that time.
    Preempting {
        kill_at: Timestamp,
        within_queue: bool,
    },
}

impl Purpose {
    /// The part of a reservation of this size that preemption is making room for.
    pub fn promise(self, size: Vector) -> Vector {
        if self == Self::Ordinary { Vector::ZERO } else { size }
    }
}

impl Scheduler {
    pub(crate) fn may_reserve_more(&self, partition: Key<Partition>) -> bool {
        let (partition, share) = (&self.partitions[partition], self.settings.reservation.node_share);
        let cap = whole(f64::from(partition.count(Availability::Open)) * share).max((share > 0.0).into());
        u64::from(partition.ordinary_reservations) < cap
    }

    /// Reserves the best node for the demand, or makes it rest if none will do.
    pub(crate) fn reserve_anywhere(&mut self, key: Key<Demand>) {
        match self.reservable_node(&self.demands[key]) {
            Some(node) => self.reserve_ordinarily(key, node),
            None => self.rest(key),
        }
    }

    fn reservable_node(&self, demand: &Demand) -> Option<Key<Node>> {
        self.partitions[demand.partition].potential.any_room_for(&demand.need)?;
        let lasting = |account: &Account| account.usage.permanent + account.usage.claimed;
        let mut caps = self.chain(demand.account).filter_map(|(_, it)| Some(it.cap()?.less(lasting(it))));
        if !caps.all(|left| demand.need.fits(&left)) {
            return None;
        }
        let suits = |node| self.nodes[node].reservations.is_empty() && self.could_ever_serve(demand, node);
        let some_room = self.measure.need(self.measure.minimum);
        self.best_node(demand, demand.partition, |it| &it.room, &some_room, suits)
            .or_else(|| self.best_node(demand, demand.partition, |it| &it.potential, &demand.need, suits))
    }

    fn reserve_ordinarily(&mut self, demand: Key<Demand>, node: Key<Node>) {
        let key = self.reserve(demand, node, Purpose::Ordinary);
        self.await_progress(key);
    }

    /// The caller sets its timer.
    pub(crate) fn reserve(&mut self, demand: Key<Demand>, node: Key<Node>, purpose: Purpose) -> Key<Reservation> {
        let Demand { account, size, need, partition, .. } = self.demands[demand];
        let (victims, gained) = (Vec::new(), Vector::ZERO);
        let key = self.reservations.insert(Reservation { demand, node, account, size, need, purpose, victims, gained });
        let listing = ((u64::from(purpose == Purpose::Ordinary), self.next_serial(), 0), Summary::of(need));
        let partition = &mut self.partitions[partition];
        self.ranked_reservations.set(&mut partition.reservations, key, Some(listing));
        partition.ordinary_reservations += u32::from(purpose == Purpose::Ordinary);
        if need.fits(&self.nodes[node].free()) {
            partition.ripe.insert(key);
        }
        self.nodes[node].reservations.push(key);
        self.nodes[node].claimed += size;
        self.index_room(node);
        self.charge(account, |usage| {
            usage.reservations += 1;
            usage.claimed += size;
            usage.promised += purpose.promise(size);
        });
        self.demands[demand].reservations.push(key);
        self.list_demand(demand);
        self.stir(self.nodes[node].partition);
        key
    }

    pub(crate) fn drop_reservation(&mut self, key: Key<Reservation>) {
        self.timers.cancel(&Timer::Reservation(key));
        let Reservation { demand, node, account, size, purpose, victims, .. } = self.reservations.remove(key);
        let partition = &mut self.partitions[self.nodes[node].partition];
        self.ranked_reservations.set(&mut partition.reservations, key, None);
        partition.ordinary_reservations -= u32::from(purpose == Purpose::Ordinary);
        partition.ripe.remove(&key);
        self.nodes[node].reservations.retain(|other| *other != key);
        self.nodes[node].claimed -= size;
        self.index_grown_room(node);
        self.charge(account, |usage| {
            usage.reservations -= 1;
            usage.claimed -= size;
            usage.promised -= purpose.promise(size);
        });
        self.demands[demand].reservations.retain(|other| *other != key);
        self.list_demand(demand);
        self.pass_on_victims(node, victims, purpose);
    }

    pub(crate) fn drop_reservations_on(&mut self, node: Key<Node>) {
        while let Some(reservation) = self.nodes[node].reservations.last() {
            self.drop_reservation(*reservation);
        }
    }

    pub(crate) fn drop_reservations_for(&mut self, demand: Key<Demand>) {
        while let Some(reservation) = self.demands[demand].reservations.last() {
            self.drop_reservation(*reservation);
        }
    }

    /// What its queues' maximums leave for the reservation. Other reservations do not stand in its way.
    fn quota_for(&self, key: Key<Reservation>) -> Vector {
        let caps = self.chain(self.reservations[key].account).filter_map(|(_, it)| Some(it.cap()?.less(it.usage.used)));
        caps.fold(Vector::UNLIMITED, Vector::least)
    }

    pub(crate) fn quota_allows(&self, key: Key<Reservation>) -> bool {
        let Reservation { need, account, purpose, ref victims, .. } = self.reservations[key];
        // A user at their limit swaps one container for another, so the first has to end.
        let awaits_swap = matches!(purpose, Purpose::Preempting { within_queue: true, .. }) && !victims.is_empty() && {
            let (user, leaf) = self.user_and_leaf(account);
            self.load_with(user, self.accounts[user].usage.used) > self.bar(leaf)
        };
        !awaits_swap && need.fits(&self.quota_for(key))
    }

    /// How much of what the reservation needs is there, on its node and in its queues.
    pub(crate) fn gained(&self, key: Key<Reservation>) -> Vector {
        let Reservation { node, need, .. } = self.reservations[key];
        need.least(self.nodes[node].free()).least(self.quota_for(key))
    }

    pub(crate) fn await_progress(&mut self, key: Key<Reservation>) {
        self.reservations[key].gained = self.gained(key);
        let doublings = self.demands[self.reservations[key].demand].lapses.min(DOUBLINGS);
        let patience = self.settings.reservation.patience.saturating_mul(1 << doublings);
        self.timers.set(Timer::Reservation(key), self.now + patience);
    }

    pub(crate) fn review_reservation(&mut self, key: Key<Reservation>) {
        let Reservation { demand, node, need, purpose, gained, ref victims, .. } = self.reservations[key];
        if !victims.is_empty() {
            return self.kill_victims(key);
        }
        let is_coming = purpose != Purpose::Ordinary && self.has_warned_neighbour(node);
        if is_coming || !self.gained(key).fits(&gained) {
            return self.await_progress(key);
        }
        let other = self.reservable_node(&self.demands[demand]).filter(|_| purpose == Purpose::Ordinary);
        let progress = |node: Key<Node>| need.least(self.nodes[node].free());
        let better = other.filter(|other| progress(node).fits(&progress(*other)) && progress(node) != progress(*other));
        self.drop_reservation(key);
        match better {
            Some(node) => self.reserve_ordinarily(demand, node),
            None => {
                self.demands[demand].lapses = self.demands[demand].lapses.saturating_add(1);
                self.rest(demand);
            }
        }
    }

    fn rest(&mut self, key: Key<Demand>) {
        self.demands[key].resting = true;
        self.timers.set(Timer::Rested(key), self.now + self.settings.reservation.patience);
        self.list_demand(key);
    }

    pub(crate) fn end_rest(&mut self, key: Key<Demand>) {
        self.demands[key].resting = false;
        self.list_demand(key);
    }
}
