//! Finds the demand that is first in line among all that fit, by one descent through the accounts' rankings.

use std::cell::Cell;

use heddle_model::queue::Ordering;

use super::Demand;
use crate::Scheduler;
use crate::account::{Account, Owner};
use crate::index::{Key, Rank, Summary};
use crate::partition::Partition;
use crate::vector::Vector;

/// One search, over rankings that are up to date.
pub(crate) struct Search<'a> {
    scheduler: &'a Scheduler,
    /// Whose nodes may be used.
    partitions: &'a [Key<Partition>],
    /// Also stop at demand that does not fit, if it may reserve.
    reserving: bool,
    /// The room of a node that has been seen, which answers most questions without the index.
    known_room: Cell<Vector>,
    /// Demand that may reserve was passed over, because it does not fit.
    passed_over: Cell<bool>,
}

impl<'a> Search<'a> {
    pub fn new(scheduler: &'a Scheduler, partitions: &'a [Key<Partition>]) -> Self {
        Self { scheduler, partitions, reserving: false, known_room: Cell::default(), passed_over: Cell::new(false) }
    }

    pub fn reserving(self) -> Self {
        Self { reserving: true, ..self }
    }

    pub fn passed_over(&self) -> bool {
        self.passed_over.get()
    }

    pub fn has_room_for(&self, need: &Vector) -> bool {
        need.fits(&self.known_room.get())
            || self.partitions.iter().any(|partition| {
                let room = self.scheduler.partitions[*partition].room.any_room_for(need);
                room.inspect(|room| self.known_room.set(*room)).is_some()
            })
    }

    fn admits(&self, summary: &Summary, quota: &Vector) -> bool {
        if summary.need.fits(quota) && self.has_room_for(&summary.need) {
            return true;
        }
        self.passed_over.set(self.passed_over.get() || summary.may_reserve);
        self.reserving && summary.may_reserve
    }

    /// The first demand beneath a queue's account. `quota` is what the maximums above that queue allow.
    pub fn first(&self, queue: Key<Account>, quota: Vector) -> Option<Key<Demand>> {
        let (account, ranked) = (&self.scheduler.accounts[queue], &self.scheduler.ranked_accounts);
        if account.children.is_empty() {
            return None;
        }
        let quota = quota.least(account.headroom());
        if !account.quota().is_leaf {
            return ranked.find(&account.children, |it| self.admits(it, &quota), |child, _| self.first(child, quota));
        }
        // Users are ranked by their first application, which need not be their first that fits.
        let bar = self.scheduler.bar(queue);
        let mut best: Option<(Rank, Key<Demand>)> = None;
        ranked.find(
            &account.children,
            |it| it.load <= bar && self.admits(it, &quota),
            |user, user_rank| {
                if best.is_none_or(|(rank, _)| user_rank < rank) {
                    best = best.into_iter().chain(self.first_of_user(user, &quota)).min();
                }
                best.filter(|(rank, _)| *rank <= user_rank)
            },
        );
        best.map(|(_, demand)| demand)
    }

    fn first_of_user(&self, user: Key<Account>, quota: &Vector) -> Option<(Rank, Key<Demand>)> {
        let Scheduler { accounts, ranked_accounts, .. } = self.scheduler;
        ranked_accounts.find(
            &accounts[user].children,
            |it| self.admits(it, quota),
            |application, rank| {
                let Account { partition, demands, .. } = &accounts[application];
                let ranked = self.scheduler.demands_in(*partition);
                ranked.find(demands, |it| self.admits(it, quota), |demand, _| Some((rank, demand)))
            },
        )
    }
}

impl Scheduler {
    /// Whether the application's account stays first in line however much it is granted, for want of rivals.
    pub(super) fn is_unrivalled(&self, application: Key<Account>) -> bool {
        self.chain(application).skip(1).all(|(_, account)| {
            self.ranked_accounts.has_one_member(&account.children)
                || matches!(account.owner, Owner::User(member)
                    if self.queues[self.members[member].queue].rules.ordering == Ordering::Fifo)
        })
    }
}
