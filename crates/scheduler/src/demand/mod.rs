//! Unmet asks. One [`Demand`] stands for any number of identical containers, and is forgotten once they are delivered.
//!
//! YARN's counts are absolute, and an application cannot know of grants that it has not been sent. So a demand keeps
//! the count as the application last knew it, and the grants not yet delivered: the difference is what is outstanding.

mod choice;
mod constraint;
mod gang;
mod growth;
mod intake;
mod locality;
mod search;
mod serve;
mod sleep;
mod tags;

use std::sync::Arc;

use heddle_model::{ApplicationId, Ask, ContainerId, Timestamp};

pub(crate) use self::constraint::Condition;
pub(crate) use self::gang::{Forming, Gangs};
pub(crate) use self::growth::Growths;
pub(crate) use self::locality::Locality;
pub(crate) use self::sleep::Sleepers;
pub(crate) use self::tags::TagCounts;
use crate::Scheduler;
use crate::account::Account;
use crate::application::Application;
use crate::index::{Key, Rank, Summary};
use crate::partition::{BORROWED, DEFAULT, Partition};
use crate::reservation::Reservation;
use crate::scheduler::Timer;
use crate::vector::Vector;

/// What tells one of an application's asks from another, in the order in which they are served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DemandName {
    pub priority: i32,
    pub request_id: i64,
    pub kind: Kind,
}

impl DemandName {
    const MASTER: Self = Self { priority: 0, request_id: Ask::NO_REQUEST_ID, kind: Kind::Master };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Master,
    /// Clients keep rows for each size as they wrote it, before any rounding.
    Rows(Vector),
    SchedulingRequest,
}

/// A number of containers as the application knows it, and how many of them it has been granted unawares.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Count {
    pub asked: u32,
    pub undelivered: u32,
}

impl Count {
    pub fn outstanding(self) -> u32 {
        self.asked.saturating_sub(self.undelivered)
    }

    pub fn is_spent(self) -> bool {
        self == Self::default()
    }

    fn settle(&mut self, delivered: bool) {
        self.undelivered -= 1;
        self.asked = self.asked.saturating_sub(delivered.into());
    }
}

pub(crate) struct Demand {
    pub application: Key<Application>,
    pub partition: Key<Partition>,
    /// The application's account in `partition`.
    pub account: Key<Account>,
    pub count: Count,
    /// How many containers the accounts have as pending.
    pub charged: u32,
    /// Out of the ranking of its own partition, and of that for borrowing.
    pub asleep: [bool; 2],
    /// It may not reserve for now, as its last reservation lapsed or no node would do.
    pub resting: bool,
    /// How many of its reservations have lapsed since its last grant.
    pub lapses: u8,
    pub size: Vector,
    /// The part of `size` that is scheduled.
    pub need: Vector,
    pub name: DemandName,
    pub serial: u64,
    /// Since when it has been outstanding.
    pub since: Timestamp,
    pub reservations: Vec<Key<Reservation>>,
    pub locality: Option<Box<Locality>>,
    pub condition: Option<Box<Condition>>,
    pub tags: Option<Arc<Vec<Arc<str>>>>,
}

impl Demand {
    pub fn is_master(&self) -> bool {
        self.name.kind == Kind::Master
    }

    /// Outstanding containers that have no reservation.
    pub fn unreserved(&self) -> u32 {
        self.count.outstanding().saturating_sub(self.reservations.len() as u32)
    }

    fn rank(&self) -> Rank {
        (self.name.priority.abs_diff(i32::MIN).into(), self.name.request_id.abs_diff(i64::MIN), self.serial)
    }
}

/// A grant that the application has not been sent.
pub(crate) struct Undelivered {
    pub sequence: u64,
    /// `None` once the container has ended.
    pub demand: Option<Key<Demand>>,
    /// The host and rack rows that it was counted against.
    pub rows: [Option<Arc<str>>; 2],
}

impl Scheduler {
    /// The application now knows of every grant polled so far, and its next counts will allow for them.
    pub fn mark_delivered(&mut self, id: ApplicationId) {
        let Some(&key) = self.application_keys.get(&id) else { return };
        for grant in std::mem::take(&mut self.applications[key].undelivered) {
            if let Some(demand) = grant.demand {
                self.settle_grant(demand, grant.rows, true);
                if self.demands[demand].count.is_spent() {
                    self.remove_demand(demand);
                }
            }
        }
    }

    pub(crate) fn ask_again_if_undelivered(&mut self, key: Key<Application>, id: ContainerId) {
        let Application { attempt, undelivered, .. } = &mut self.applications[key];
        if id.attempt == *attempt
            && id.epoch() == self.epoch
            && let Ok(position) = undelivered.binary_search_by_key(&id.sequence(), |grant| grant.sequence)
            && let Some(demand) = undelivered[position].demand.take()
        {
            let rows = std::mem::take(&mut undelivered[position].rows);
            self.settle_grant(demand, rows, false);
            self.demand_changed(demand);
        }
    }

    fn settle_grant(&mut self, key: Key<Demand>, rows: [Option<Arc<str>>; 2], delivered: bool) {
        self.demands[key].count.settle(delivered);
        for place in rows.iter().flatten() {
            self.change_row(key, place, |row| row.count.settle(delivered));
        }
    }

    /// The application's demand of this name, with nothing asked if it is new. Its partition and size become these.
    fn demand_named(&mut self, application: Key<Application>, name: DemandName, terms: intake::Terms) -> Key<Demand> {
        let (partition, size) = terms;
        let (account, need) = (self.application_account(application, partition), self.measure.need(size));
        let serial = self.next_serial();
        let key = *self.applications[application].demands.entry(name).or_insert_with(|| {
            self.demands.insert(Demand {
                application,
                partition,
                account,
                count: Count::default(),
                charged: 0,
                asleep: [false; 2],
                resting: false,
                lapses: 0,
                size,
                need,
                name,
                serial,
                since: self.now,
                reservations: Vec::new(),
                locality: None,
                condition: None,
                tags: None,
            })
        });
        if (self.demands[key].partition, self.demands[key].size) != terms {
            self.suspend_demand(key);
            let demand = &mut self.demands[key];
            (demand.partition, demand.account, demand.size, demand.need) = (partition, account, size, need);
            self.reopen_rows(key);
        }
        key
    }

    /// Takes the demand out of every total and index, until its count is set again.
    fn suspend_demand(&mut self, key: Key<Demand>) {
        self.demands[key].count.asked = 0;
        self.unwatch(key);
        self.recount_demand(key);
    }

    pub(crate) fn remove_demand(&mut self, key: Key<Demand>) {
        self.suspend_demand(key);
        self.forget_rows(key);
        let demand = self.demands.remove(key);
        if demand.resting {
            self.timers.cancel(&Timer::Rested(key));
        }
        self.applications[demand.application].demands.remove(&demand.name);
        if demand.is_master() {
            self.list_demands_of(demand.application);
        }
    }

    /// Follows any change that the application made.
    fn demand_changed(&mut self, key: Key<Demand>) {
        if self.demands[key].count.is_spent() {
            return self.remove_demand(key);
        }
        self.unwatch(key);
        for reservation in self.demands[key].reservations.clone() {
            if !self.accepts(&self.demands[key], self.reservations[reservation].node) {
                self.drop_reservation(reservation);
            }
        }
        self.recount_demand(key);
    }

    /// Brings pending totals, reservations and rankings into line with the demand's count.
    pub(crate) fn recount_demand(&mut self, key: Key<Demand>) {
        let demand = &mut self.demands[key];
        let outstanding = demand.count.outstanding();
        let before = std::mem::replace(&mut demand.charged, outstanding);
        if before != outstanding {
            if before == 0 {
                demand.since = self.now;
            }
            let difference = u64::from(outstanding).wrapping_sub(before.into());
            let (account, amount) = (demand.account, demand.size.times(difference));
            self.charge(account, |usage| {
                usage.pending_containers = usage.pending_containers.wrapping_add(difference);
                usage.pending += amount;
            });
            self.mark_stale(account);
        }
        while let Some(surplus) = self.demands[key].reservations.get(outstanding as usize..).and_then(<[_]>::last) {
            self.drop_reservation(*surplus);
        }
        self.list_demand(key);
    }

    /// How the demand should be ranked in its own partition, and for borrowing.
    pub(crate) fn demand_listings(&self, demand: &Demand) -> [Option<(Rank, Summary)>; 2] {
        let application = &self.applications[demand.application];
        let in_gang = application.forming.is_some() && !demand.is_master();
        // A gang's sleep takes its whole application out of the rankings, so its master has to be placed first.
        if demand.count.outstanding() == 0 || (in_gang && application.demands.contains_key(&DemandName::MASTER)) {
            return [None; 2];
        }
        let may_reserve = !in_gang && !demand.resting && demand.unreserved() > 0;
        let may_borrow = self.may_borrow(demand);
        [
            (!demand.asleep[0]).then(|| (demand.rank(), Summary { may_reserve, ..Summary::of(demand.need) })),
            (may_borrow && !demand.asleep[1]).then(|| (demand.rank(), Summary::of(demand.need))),
        ]
    }

    /// Borrowed room can be taken back at any time, which would cost a master, a service or a gang too much.
    pub(crate) fn may_borrow(&self, demand: &Demand) -> bool {
        let application = &self.applications[demand.application];
        !self.lenders.is_empty()
            && demand.partition == DEFAULT
            && !(demand.is_master() || demand.is_confined() || application.permanent || application.forming.is_some())
    }

    pub(crate) fn list_demand(&mut self, key: Key<Demand>) {
        let Demand { application, account, .. } = self.demands[key];
        let [own, borrowing] = self.demand_listings(&self.demands[key]);
        if self.ranked_demands[0].set(&mut self.accounts[account].demands, key, own) {
            self.mark_stale(account);
        }
        if self.ranked_demands[1].listing(key) != borrowing {
            let account = self.application_account(application, BORROWED);
            self.ranked_demands[1].set(&mut self.accounts[account].demands, key, borrowing);
            self.mark_stale(account);
        }
    }

    pub(super) fn list_demands_of(&mut self, application: Key<Application>) {
        self.demands_of(application).into_iter().for_each(|demand| self.list_demand(demand));
    }

    /// A copy, so that they may change while it is walked.
    pub(crate) fn demands_of(&self, application: Key<Application>) -> Vec<Key<Demand>> {
        self.applications[application].demands.values().copied().collect()
    }
}
