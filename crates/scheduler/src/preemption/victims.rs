//! Chooses the fewest containers whose end lets one waiting container run, in room and in quota.

use std::cmp::Reverse;

use heddle_model::{ContainerId, Timestamp};

use super::{PLAN_WORK, Work};
use crate::account::Account;
use crate::application::{Application, account_in};
use crate::container::{Container, Fate, Holder, Role};
use crate::demand::Demand;
use crate::index::{Key, Rank};
use crate::node::Node;
use crate::reservation::{Purpose, Reservation};
use crate::scheduler::Timer;
use crate::vector::Vector;
use crate::{Decision, Scheduler};

/// The most candidates that a round lists. The nodes are searched for any others.
const POOL_SIZE: usize = 4096;

/// Says whether a container may be taken, given those that are already chosen.
pub(super) type Eligibility<'a> = &'a dyn Fn(&Container, Holder, &[Key<Container>]) -> bool;

/// The containers that a round would rather take, in that order.
#[derive(Default)]
pub(super) struct Pool {
    containers: Vec<Key<Container>>,
    /// Those before this are taken.
    start: usize,
    is_partial: bool,
}

/// One waiting container, on one node.
#[derive(Clone, Copy)]
struct Case {
    demand: Key<Demand>,
    node: Key<Node>,
    /// Its size, unless a reservation has already put that in the totals.
    unclaimed: Vector,
    within_queue: bool,
}

/// What is missing: room on the node, or quota in this account.
struct Lack {
    account: Option<Key<Account>>,
    missing: Vector,
}

pub(super) struct Plan {
    demand: Key<Demand>,
    node: Key<Node>,
    victims: Vec<Key<Container>>,
    within_queue: bool,
}

impl Pool {
    /// Drops the first containers for good, for as long as they are taken or `is_spent` holds.
    pub fn skip(&mut self, scheduler: &Scheduler, is_spent: impl Fn(Holder) -> bool) {
        let holders = self.containers[self.start..].iter().map(|key| scheduler.containers[*key].holder);
        self.start +=
            holders.take_while(|holder| holder.is_none_or(|it| it.fate != Fate::Safe || is_spent(it))).count();
    }
}

impl Plan {
    pub fn has_victims(&self) -> bool {
        !self.victims.is_empty()
    }
}

impl Scheduler {
    /// The leaf's applications that have an account in its partition, in the order in which it serves them.
    pub(super) fn applications_in(&self, leaf: Key<Account>, work: &mut Work) -> Vec<(Key<Application>, Key<Account>)> {
        let keys = self.queue_of(leaf).members.values().flat_map(|member| &self.members[*member].applications);
        let account =
            |key: Key<Application>| account_in(&self.applications[key].accounts, self.accounts[leaf].partition);
        let mut all: Vec<_> = keys.filter_map(|key| Some((*key, account(*key)?))).collect();
        all.sort_by_cached_key(|(key, account)| self.application_rank(*key, *account));
        work.spend(all.len() / 4);
        all
    }

    /// The application's demand that preemption could serve, in order.
    pub(super) fn claims_of(&self, key: Key<Application>, account: Key<Account>, work: &mut Work) -> Vec<Key<Demand>> {
        let waits_for_locality =
            |key: &Key<Demand>| self.demands[*key].asleep[0] && !self.sleepers.restricted.contains(key);
        let demands = self.applications[key].demands.values().filter(|_| self.accounts[account].wanting > 0);
        let demands = demands.filter(|it| self.demands[**it].account == account && self.demands[**it].unreserved() > 0);
        let claims: Vec<_> =
            demands.filter(|it| !self.joins_gang(**it) && !waits_for_locality(it)).take(work.0).copied().collect();
        work.spend(claims.len() / 4);
        claims
    }

    /// Lists the leaves' containers: borrowers first and masters last, and otherwise from the last application in line
    /// and its newest container.
    pub(super) fn pool(&self, leaves: &[Key<Account>], work: &mut Work) -> Pool {
        let mut pool = Pool::default();
        for leaf in leaves {
            if pool.is_partial {
                break;
            }
            for (application, account) in self.applications_in(*leaf, work).into_iter().rev() {
                let (all, start) = (&self.applications[application].containers, pool.containers.len());
                let is_safe = |holder: Holder| holder.account == account && holder.fate == Fate::Safe;
                let safe = all.iter().rev().filter(|key| self.containers[**key].holder.is_some_and(is_safe));
                pool.containers.extend(safe.take(POOL_SIZE - start));
                pool.containers[start..].sort_by_key(|key| Reverse(self.containers[*key].id));
                pool.is_partial = pool.containers.len() == POOL_SIZE;
            }
        }
        pool.containers.sort_by_key(|key| self.containers[*key].holder.map(|holder| holder.role));
        work.spend(pool.containers.len() / 4);
        pool
    }

    /// A node and victims for one container of the demand. Masters are victims only if nothing else will do.
    pub(super) fn plan(
        &self,
        key: Key<Demand>,
        within_queue: bool,
        pool: &mut Pool,
        eligible: Eligibility<'_>,
        work: &mut Work,
    ) -> Option<Plan> {
        pool.skip(self, |_| false);
        let (demand, candidates) = (&self.demands[key], &pool.containers[pool.start..]);
        let slots = &self.partitions[demand.partition].slots;
        let roomy = self.node_with_room(demand, demand.partition);
        [false, true].into_iter().find_map(|masters_too| {
            let eligible = |key: Key<Container>, chosen: &[Key<Container>]| {
                let container = &self.containers[key];
                container.holder.is_some_and(|it| {
                    it.fate == Fate::Safe && (masters_too || it.role != Role::Master) && eligible(container, it, chosen)
                }) && !chosen.contains(&key)
            };
            let others = (0..slots.extent()).filter(|_| pool.is_partial);
            let others = others.map(|step| Key::at((self.next_preempted_slot + step) % slots.extent()));
            let others = others.filter(|slot| slots.contains(*slot)).map(|slot| (slots[slot], None));
            let listed = candidates.iter().map(|key| (self.containers[*key].node, Some(*key)));
            // Half of the work is kept for the pass that may take masters.
            let floor = if masters_too { 0 } else { work.0 / 2 };
            let mut tried = std::collections::BTreeSet::new();
            for (node, first) in roomy.map(|node| (node, None)).into_iter().chain(listed).chain(others) {
                if work.0 <= floor {
                    break;
                }
                work.spend(1);
                let is_possible = self.nodes[node].is_open() && demand.need.fits(&self.nodes[node].capacity);
                if is_possible
                    && first.is_none_or(|it| eligible(it, &[]))
                    && tried.insert(node)
                    && self.accepts(demand, node)
                {
                    let case = Case { demand: key, node, unclaimed: demand.size, within_queue };
                    if let Some(victims) = self.victims_for(case, first, candidates, eligible, work) {
                        work.spend(PLAN_WORK);
                        return Some(Plan { demand: key, node, victims, within_queue });
                    }
                }
            }
            None
        })
    }

    fn victims_for(
        &self,
        case: Case,
        first: Option<Key<Container>>,
        pool: &[Key<Container>],
        eligible: impl Fn(Key<Container>, &[Key<Container>]) -> bool,
        work: &mut Work,
    ) -> Option<Vec<Key<Container>>> {
        let (mut chosen, mut neighbours): (Vec<_>, _) = (first.into_iter().collect(), None);
        while let Some(Lack { account, missing }) = self.lack(case, &chosen, &[]) {
            let candidates = match account {
                Some(_) => pool,
                None => neighbours.get_or_insert_with(|| {
                    let mut all = self.nodes[case.node].containers.clone();
                    all.sort_by_cached_key(|key| self.victim_rank(*key));
                    work.spend(all.len());
                    all
                }),
            };
            let helps = |key: &Key<Container>| {
                self.containers[*key].size.least(missing) != Vector::ZERO
                    && account.is_none_or(|account| self.is_beneath(*key, account))
                    && eligible(*key, &chosen)
            };
            let position = candidates.iter().position(helps);
            work.spend(position.unwrap_or(candidates.len()) / 4 + 1);
            chosen.push(candidates[position?]);
        }
        for position in (0..chosen.len()).rev() {
            let victim = chosen.remove(position);
            if self.lack(case, &chosen, &[]).is_some() {
                chosen.insert(position, victim);
            }
        }
        Some(chosen)
    }

    fn victim_rank(&self, key: Key<Container>) -> Option<(Role, Reverse<Rank>, Reverse<ContainerId>)> {
        let Container { id, holder, .. } = self.containers[key];
        holder.map(|it| (it.role, Reverse(self.application_rank(it.application, it.account)), Reverse(id)))
    }

    fn is_beneath(&self, key: Key<Container>, account: Key<Account>) -> bool {
        self.containers[key].holder.is_some_and(|holder| self.chain(holder.account).any(|(key, _)| key == account))
    }

    /// What the account will hold once its doomed containers, and those in `chosen`, have ended.
    pub(super) fn held_after(&self, account: Key<Account>, chosen: &[Key<Container>]) -> Vector {
        let usage = &self.accounts[account].usage;
        usage.used - usage.doomed - self.sizes(chosen, |key| self.is_beneath(key, account))
    }

    fn sizes(&self, containers: &[Key<Container>], counts: impl Fn(Key<Container>) -> bool) -> Vector {
        containers.iter().filter(|key| counts(**key)).fold(Vector::ZERO, |sum, key| sum + self.containers[*key].size)
    }

    /// What the case would still lack if `more` were doomed too, and `spared` were not. Ordinary reservations give way.
    fn lack(&self, case: Case, more: &[Key<Container>], spared: &[Key<Container>]) -> Option<Lack> {
        let (demand, node) = (&self.demands[case.demand], &self.nodes[case.node]);
        let lack = |account, wanted: Vector, room: Vector| {
            let missing = wanted.less(room).least(demand.need);
            (missing != Vector::ZERO).then_some(Lack { account, missing })
        };
        let is_here = |key: Key<Container>| self.containers[key].node == case.node;
        // Room that was released and did not come before the demand's last reservation lapsed may never come.
        let stuck = match demand.lapses {
            0 => Vector::ZERO,
            _ => self.sizes(&node.containers, |key| self.containers[key].holder.is_none()),
        };
        let staying = node.occupied - node.leaving + stuck - self.sizes(more, is_here) + self.sizes(spared, is_here);
        let reservations = node.reservations.iter().map(|key| &self.reservations[*key]);
        let promised = reservations.fold(case.unclaimed, |sum, it| sum + it.purpose.promise(it.size));
        let afterwards = |key: Key<Account>| {
            let spared = self.sizes(spared, |container| self.is_beneath(container, key));
            self.held_after(key, more) + spared + self.accounts[key].usage.promised + case.unclaimed
        };
        let over_maximum =
            || self.chain(demand.account).find_map(|(key, it)| lack(Some(key), afterwards(key), *it.cap()?));
        // A user at their limit may only swap one container for another.
        let over_user_limit = || {
            let (user, leaf) = Some(self.user_and_leaf(demand.account)).filter(|_| case.within_queue)?;
            let is_over = self.load_with(user, afterwards(user).less(demand.size)) > self.bar(leaf);
            lack(Some(user), afterwards(user), self.accounts[user].usage.used).filter(|_| is_over)
        };
        lack(None, staying + promised, node.capacity).or_else(over_maximum).or_else(over_user_limit)
    }

    fn case_of(&self, key: Key<Reservation>) -> Case {
        let Reservation { demand, node, purpose, .. } = self.reservations[key];
        let within_queue = matches!(purpose, Purpose::Preempting { within_queue: true, .. });
        Case { demand, node, unclaimed: Vector::ZERO, within_queue }
    }

    pub(super) fn will_come_true(&self, key: Key<Reservation>) -> bool {
        self.lack(self.case_of(key), &[], &[]).is_none()
    }

    pub(super) fn spare_needless_victims(&mut self, key: Key<Reservation>) {
        for position in (0..self.reservations[key].victims.len()).rev() {
            if self.lack(self.case_of(key), &[], &self.reservations[key].victims[position..=position]).is_none() {
                let victim = self.reservations[key].victims.remove(position);
                self.spare(victim);
            }
        }
    }

    /// Reserves the node and warns the victims.
    pub(super) fn carry_out(&mut self, plan: Plan, kill_at: Timestamp) {
        let Plan { demand, node, victims, within_queue } = plan;
        let key = self.reserve(demand, node, Purpose::Preempting { kill_at, within_queue });
        for victim in &victims {
            self.set_fate(*victim, Fate::Warned(key));
            self.decisions.push_back(Decision::Warned { id: self.containers[*victim].id });
        }
        match victims.is_empty() {
            true => self.await_progress(key),
            false => self.timers.set(Timer::Reservation(key), kill_at),
        }
        self.reservations[key].victims = victims;

        // Ordinary reservations would take the room or the quota that is being freed.
        let is_tight = |account: &Account| {
            let usage = &account.usage;
            usage.claimed != usage.promised
                && account.cap().is_some_and(|cap| !self.measure.need(usage.committed()).fits(cap))
        };
        let tight =
            self.chain(self.demands[demand].account).filter(|(_, account)| is_tight(account)).last().map(|it| it.0);
        let mut rivals = self.nodes[node].reservations.to_vec();
        if let Some(tight) = tight {
            let is_rival = |it: &Reservation| it.node != node && self.chain(it.account).any(|(key, _)| key == tight);
            rivals.extend(self.reservations.iter().filter(|(_, it)| is_rival(it)).map(|(key, _)| key));
        }
        rivals.retain(|rival| self.reservations[*rival].purpose == Purpose::Ordinary);
        rivals.into_iter().for_each(|rival| self.drop_reservation(rival));
    }
}
