//! Preemption between queues: from leaves above their ideal share, for leaves below theirs.

use std::collections::BTreeMap;

use super::Work;
use super::victims::{Plan, Pool};
use crate::Scheduler;
use crate::account::Account;
use crate::container::{Container, Holder, Role};
use crate::demand::Demand;
use crate::index::Key;
use crate::partition::{BORROWED, Partition};
use crate::vector::Vector;

/// Shares that differ by less than this are equal but for rounding.
pub(super) const SLACK: f64 = 1e-9;

/// How far past the last round's start the next one starts to search the nodes. A prime, so that all get their turn.
const SLOT_STRIDE: usize = 251;

struct Round {
    /// The leaves that may lose containers, each with its ideal share.
    donors: BTreeMap<Key<Account>, f64>,
    pool: Pool,
}

impl Scheduler {
    pub(super) fn preempt_between_queues(&mut self, partition: Key<Partition>, work: &mut Work) {
        let ideals = self.ideal_shares(partition);
        let excess =
            |(leaf, ideal): &(Key<Account>, f64)| self.share_of(*leaf, self.accounts[*leaf].usage.used) - ideal;
        let mut needy: Vec<_> = ideals.iter().copied().filter(|it| excess(it) < -SLACK).collect();
        if needy.is_empty() {
            return;
        }
        needy.sort_by_cached_key(|(leaf, _)| self.queue_rank(&self.accounts[*leaf]));

        let dead_zone = 1.0 + self.settings.preemption.ignored_over_capacity;
        let mut leaves: Vec<_> =
            ideals.iter().filter(|(leaf, _)| !self.queue_of(*leaf).rules.preemption_disabled).collect();
        leaves.sort_by(|one, other| excess(other).total_cmp(&excess(one)));
        let is_donor = |it: &(Key<Account>, f64)| {
            excess(it) > SLACK && excess(it) + it.1 > self.accounts[it.0].quota().guaranteed_share * dead_zone + SLACK
        };
        let borrows = |leaf: Key<Account>| {
            !self.partitions[partition].exclusive
                && self.accounts[self.queue_of(leaf).account(BORROWED)].usage.containers > 0
        };
        let sources: Vec<_> = leaves.iter().filter(|it| is_donor(it) || borrows(it.0)).map(|(leaf, _)| *leaf).collect();
        if sources.is_empty() {
            return;
        }
        let donors = leaves.into_iter().filter(|it| is_donor(it)).copied().collect();
        let mut round = Round { donors, pool: self.pool(&sources, work) };
        self.next_preempted_slot += SLOT_STRIDE;
        for (leaf, ideal) in needy {
            if self.may_promise_more(leaf, ideal, work) {
                self.preempt_for_leaf(leaf, ideal, &mut round, work);
            }
        }
    }

    /// What is under warning at once is a fraction of what the leaf is owed, and of the partition.
    fn may_promise_more(&self, leaf: Key<Account>, ideal: f64, work: &Work) -> bool {
        let (settings, usage) = (&self.settings.preemption, &self.accounts[leaf].usage);
        let all = &self.accounts[self.root_account(self.accounts[leaf].partition)].usage;
        let owed = ideal - self.share_of(leaf, usage.used);
        work.remains()
            && self.share_of(leaf, usage.promised) + SLACK < owed * settings.natural_termination_factor
            && self.share_of(leaf, all.promised) + SLACK < settings.share_per_round
    }

    fn preempt_for_leaf(&mut self, leaf: Key<Account>, ideal: f64, round: &mut Round, work: &mut Work) {
        let mut hopeless: Option<Vector> = None;
        for (application, account) in self.applications_in(leaf, work) {
            for key in self.claims_of(application, account, work) {
                while self.demands[key].unreserved() > 0 && hopeless.is_none_or(|it| !it.fits(&self.demands[key].need))
                {
                    if !self.may_promise_more(leaf, ideal, work) {
                        return;
                    }
                    let Some(is_guaranteed) = self.entitlement(key, ideal) else { break };
                    let Some(plan) = self.plan_between(key, is_guaranteed, round, work) else {
                        hopeless = Some(self.demands[key].need).filter(|_| self.is_unrestricted(key)).or(hopeless);
                        break;
                    };
                    let (settings, Account { usage, .. }) = (&self.settings.preemption, &self.accounts[leaf]);
                    let is_satisfied = self.share_of(leaf, usage.used + usage.promised) + SLACK
                        >= self.accounts[leaf].quota().guaranteed_share;
                    let wait = if is_satisfied { settings.balance_wait_before_kill } else { settings.wait_before_kill };
                    self.carry_out(plan, self.now + wait);
                }
            }
        }
    }

    fn is_unrestricted(&self, key: Key<Demand>) -> bool {
        let demand = &self.demands[key];
        let application = &self.applications[demand.application];
        demand.condition.is_none() && !demand.is_confined() && application.blacklist.is_empty() && !demand.is_master()
    }

    /// Whether one more container is due to the demand's leaf, and if so whether it lies wholly within its guarantee.
    fn entitlement(&self, key: Key<Demand>, ideal: f64) -> Option<bool> {
        let Demand { account, size, .. } = self.demands[key];
        let (user, leaf) = self.user_and_leaf(account);
        let held = |key: Key<Account>| self.accounts[key].usage.used + self.accounts[key].usage.promised;
        let (before, after) = (self.share_of(leaf, held(leaf)), self.share_of(leaf, held(leaf) + size));
        let straddles = before + SLACK < ideal && (before == 0.0 || before + SLACK < self.whole_guarantee(leaf));
        let is_due = self.load_with(user, held(user)) <= self.bar(leaf) && (after <= ideal + SLACK || straddles);
        is_due.then(|| after <= self.accounts[leaf].quota().guaranteed_share + SLACK)
    }

    /// The share that the guarantee comes to in whole smallest containers.
    fn whole_guarantee(&self, leaf: Key<Account>) -> f64 {
        self.share_of(leaf, self.measure.round_down(self.accounts[leaf].quota().guarantee))
    }

    /// A claim beyond a guarantee leaves each donor its own, and a container, so that the donor has no claim in return.
    fn plan_between(&self, key: Key<Demand>, is_guaranteed: bool, round: &mut Round, work: &mut Work) -> Option<Plan> {
        let own_leaf = self.user_and_leaf(self.demands[key].account).1;
        let can_give = |leaf: Key<Account>, chosen: &[Key<Container>]| {
            round.donors.get(&leaf).is_some_and(|ideal| {
                let floor = ideal.max(self.accounts[leaf].quota().guaranteed_share);
                self.share_of(leaf, self.held_after(leaf, chosen)) > floor + SLACK
            })
        };
        // Or each later claim would look through all the containers of donors that have given enough.
        round.pool.skip(self, |it| it.role != Role::Borrower && !can_give(self.user_and_leaf(it.account).1, &[]));
        let eligible = |container: &Container, holder: Holder, chosen: &[Key<Container>]| {
            let leaf = self.user_and_leaf(holder.account).1;
            if holder.role == Role::Borrower {
                return !self.queue_of(leaf).rules.preemption_disabled;
            }
            leaf != own_leaf && can_give(leaf, chosen) && {
                let left = self.share_of(leaf, self.held_after(leaf, chosen) - container.size);
                is_guaranteed || (left > 0.0 && left + SLACK >= self.whole_guarantee(leaf))
            }
        };
        self.plan(key, false, &mut round.pool, &eligible, work)
    }
}
