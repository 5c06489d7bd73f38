//! Grants containers, in the order that the search gives.

use heddle_model::ContainerId;

use super::choice::Choice;
use super::search::Search;
use super::{Demand, Undelivered};
use crate::container::{Container, Role};
use crate::index::Key;
use crate::node::Node;
use crate::partition::{BORROWED, Partition};
use crate::reservation::Reservation;
use crate::vector::Vector;
use crate::{Decision, Placement, Scheduler};

impl Scheduler {
    /// Serves the partition's demand until none fits, or the budget is spent.
    pub(crate) fn serve_partition(&mut self, partition: Key<Partition>, budget: &mut usize) {
        self.serve_reservations(partition, budget);
        let (root, partitions, budget_before) = (self.root_account(partition), [partition], *budget);
        while *budget > 0 {
            self.wake_for_grown_nodes();
            self.rank_stale_accounts();
            let search = Search::new(self, &partitions);
            let Some(demand) = search.first(root, Vector::UNLIMITED) else {
                // A grant can end a reservation, and so make way for another.
                let state = &mut self.partitions[partition];
                state.stirred = *budget < budget_before && !state.reservations.is_empty();
                return;
            };
            let overtakes = search.passed_over() && self.may_reserve_more(partition);
            if overtakes
                && let Some(first) = Search::new(self, &partitions).reserving().first(root, Vector::UNLIMITED)
                && first != demand
            {
                *budget -= 1;
                self.reserve_anywhere(first);
            } else if self.joins_gang(demand) {
                let work = self.place_gang(self.demands[demand].application);
                *budget = budget.saturating_sub(work);
            } else {
                // A tag can wake a rival, and then the order has to be worked out again.
                let batch = self.demands[demand].tags.is_none() || self.sleepers.by_subject.is_empty();
                let batch = batch && self.is_unrivalled(self.demands[demand].account);
                *budget -= self.place(demand, if batch { *budget } else { 1 });
            }
        }
    }

    /// Grants up to `most` containers to a demand that the search chose, and returns the work done.
    fn place(&mut self, key: Key<Demand>, most: usize) -> usize {
        let Demand { account, need, partition, .. } = self.demands[key];
        let mut work = 0;
        loop {
            work += 1;
            match self.choose_node(key, true) {
                Choice::Node(node) => drop(self.grant(key, node)),
                Choice::Wait(end) => self.sleep_until(key, end),
                Choice::Nowhere => self.sleep_on_restrictions(key, false),
            }
            let demand = &self.demands[key];
            if work == most
                || demand.asleep[0]
                || demand.unreserved() == 0
                || !self.limits_allow(account, &need)
                || self.partitions[partition].room.any_room_for(&need).is_none()
            {
                self.finish_granting(key);
                return work;
            }
        }
    }

    /// Reserved demand goes before all other: on its own node once that has the room, or on any that has it sooner.
    fn serve_reservations(&mut self, partition: Key<Partition>, budget: &mut usize) {
        if self.partitions[partition].reservations.is_empty() {
            return;
        }
        for key in self.partitions[partition].ripe.clone() {
            if *budget > 0 && self.partitions[partition].ripe.contains(&key) {
                let Reservation { demand, node, need, .. } = self.reservations[key];
                if !need.fits(&self.nodes[node].free()) {
                    self.partitions[partition].ripe.remove(&key);
                } else if !self.accepts(&self.demands[demand], node) {
                    self.drop_reservation(key);
                } else if self.quota_allows(key) {
                    self.fulfil(key, node, budget);
                }
            }
        }
        while *budget > 0 {
            let partitions = [partition];
            let search = Search::new(self, &partitions);
            let served = self.ranked_reservations.find(
                &self.partitions[partition].reservations,
                |it| search.has_room_for(&it.need),
                |key, _| {
                    let demand = self.quota_allows(key).then(|| &self.demands[self.reservations[key].demand])?;
                    Some((key, self.node_with_room(demand, partition)?))
                },
            );
            let Some((key, node)) = served else { return };
            self.fulfil(key, node, budget);
        }
    }

    fn fulfil(&mut self, key: Key<Reservation>, node: Key<Node>, budget: &mut usize) {
        let demand = self.reservations[key].demand;
        self.drop_reservation(key);
        self.grant(demand, node);
        self.finish_granting(demand);
        *budget -= 1;
    }

    /// Lends the room that non-exclusive partitions have left to demand that the default partition cannot serve.
    pub(crate) fn serve_borrowers(&mut self, budget: &mut usize) {
        while *budget > 0 && !self.lenders.is_empty() {
            self.rank_stale_accounts();
            let first = Search::new(self, &self.lenders).first(self.root_account(BORROWED), Vector::UNLIMITED);
            let Some(key) = first else { return };
            *budget -= 1;
            match self.lenders.iter().find_map(|lender| self.node_with_room(&self.demands[key], *lender)) {
                Some(node) => drop(self.grant(key, node)),
                None => self.sleep_on_restrictions(key, true),
            }
            self.finish_granting(key);
        }
    }

    /// The caller follows one or more grants with `finish_granting`.
    pub(super) fn grant(&mut self, key: Key<Demand>, node: Key<Node>) -> Key<Container> {
        let rows = self.count_rows(key, node);
        let demand = &mut self.demands[key];
        let application = &mut self.applications[demand.application];
        application.minted += 1;
        let id = ContainerId::new(application.attempt, self.epoch, application.minted);
        demand.lapses = 0;
        let role = if demand.is_master() {
            demand.count.asked = 0;
            Role::Master
        } else {
            demand.count.undelivered += 1;
            application.undelivered.push(Undelivered { sequence: application.minted, demand: Some(key), rows });
            if self.nodes[node].partition == demand.partition { application.worker_role() } else { Role::Borrower }
        };
        self.decisions.push_back(Decision::Granted(Placement {
            id,
            node: node.index(),
            size: self.measure.resource(demand.size),
            priority: demand.name.priority,
            request_id: demand.name.request_id,
            tags: demand.tags.as_deref().cloned().unwrap_or_default(),
            is_master: demand.is_master(),
        }));
        self.sleepers.note_grant();
        self.gangs.note_change();
        let (size, owner, tags) = (demand.size, (demand.application, role), demand.tags.clone());
        self.create_container(id, node, size, Some(owner), tags)
    }

    pub(super) fn finish_granting(&mut self, key: Key<Demand>) {
        if self.demands[key].count.is_spent() { self.remove_demand(key) } else { self.recount_demand(key) }
    }
}
