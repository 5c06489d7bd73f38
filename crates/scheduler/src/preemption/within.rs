//! Preemption within a leaf: for a higher priority, for a user below their limit, or to even out a fair queue.

use heddle_model::queue::{IntraQueueOrder, Ordering};

use super::Work;
use super::between::SLACK;
use super::victims::{Plan, Pool};
use crate::Scheduler;
use crate::account::Account;
use crate::container::{Container, Holder, Role};
use crate::demand::Demand;
use crate::index::Key;
use crate::partition::Partition;

impl Scheduler {
    pub(super) fn preempt_within_queues(&mut self, partition: Key<Partition>, work: &mut Work) {
        let threshold = self.settings.preemption.within_queue_threshold;
        let leaves = self.queues.iter().map(|(_, queue)| queue).filter(|queue| queue.is_leaf && queue.applications > 1);
        let leaves = leaves.filter(|it| !it.rules.preemption_disabled && !it.rules.intra_queue_preemption_disabled);
        let leaves = leaves.map(|queue| queue.account(partition)).filter(|leaf| {
            let (used, quota) = (self.share_of(*leaf, self.accounts[*leaf].usage.used), self.accounts[*leaf].quota());
            quota.active_users > 0 && used > 0.0 && used >= quota.guaranteed_share * threshold
        });
        let mut leaves: Vec<_> = leaves.collect();
        // Each round starts somewhere else, in case the work does not reach them all.
        self.next_preempted_slot += 1;
        let start = self.next_preempted_slot % leaves.len().max(1);
        leaves.rotate_left(start);
        for leaf in leaves {
            if self.may_promise_more_within(leaf, work) {
                self.preempt_within(leaf, work);
            }
        }
    }

    fn may_promise_more_within(&self, leaf: Key<Account>, work: &Work) -> bool {
        let (settings, account) = (&self.settings.preemption, &self.accounts[leaf]);
        let all = &self.accounts[self.root_account(account.partition)].usage;
        let allowance = account.quota().guaranteed_share * settings.within_queue_share_per_round;
        work.remains()
            && self.share_of(leaf, account.usage.promised) + SLACK < allowance
            && self.share_of(leaf, all.promised) + SLACK < settings.share_per_round
    }

    fn preempt_within(&mut self, leaf: Key<Account>, work: &mut Work) {
        let (applications, limit, mut pool) =
            (self.applications_in(leaf, work), self.limit_among_all_users(leaf), None);
        let users = self.queue_of(leaf).members.values().flat_map(|member| &self.members[*member].accounts);
        let mut users = users.filter(|(partition, _)| *partition == self.accounts[leaf].partition);
        let some_user_is_over = users.any(|(_, user)| self.load(*user) > limit + SLACK);
        let lowest_priority = applications.iter().map(|(key, _)| self.applications[*key].priority).min();
        let is_fair = self.queue_of(leaf).rules.ordering == Ordering::Fair;
        for (application, account) in applications {
            if !is_fair && !some_user_is_over && Some(self.applications[application].priority) == lowest_priority {
                return;
            }
            'claims: for key in self.claims_of(application, account, work) {
                while self.demands[key].unreserved() > 0 {
                    if !self.may_promise_more_within(leaf, work) {
                        return;
                    }
                    let pool = pool.get_or_insert_with(|| self.pool(&[leaf], work));
                    let Some(plan) = self.plan_within(key, limit, pool, work) else { break 'claims };
                    self.carry_out(plan, self.now + self.settings.preemption.wait_before_kill);
                }
            }
        }
    }

    /// The user limit as a load, counting every user of the leaf, whether or not they ask for more.
    fn limit_among_all_users(&self, leaf: Key<Account>) -> f64 {
        let (queue, account) = (self.queue_of(leaf), &self.accounts[leaf]);
        let weight: f64 = queue.members.values().map(|member| self.members[*member].weight).sum();
        let capacity = self.share_of(leaf, account.usage.used).max(account.quota().guaranteed_share);
        let part = capacity * queue.rules.minimum_user_limit.max(1.0 / weight);
        part.min(self.share_of(leaf, account.quota().user_ceiling))
    }

    fn plan_within(&self, key: Key<Demand>, limit: f64, pool: &mut Pool, work: &mut Work) -> Option<Plan> {
        let demand = &self.demands[key];
        let (user, leaf) = self.user_and_leaf(demand.account);
        let with_it =
            |account: Key<Account>| self.held_after(account, &[]) + self.accounts[account].usage.promised + demand.size;
        let stays_within_limit = self.load_with(user, with_it(user)) <= limit + SLACK;
        let is_fair = self.queue_of(leaf).rules.ordering == Ordering::Fair;
        let priority_first = self.settings.preemption.within_queue_order == IntraQueueOrder::PriorityFirst;
        let priority = self.applications[demand.application].priority;
        let eligible = |container: &Container, holder: Holder, chosen: &[Key<Container>]| {
            let (their_user, their_leaf) = self.user_and_leaf(holder.account);
            let their_priority = self.applications[holder.application].priority;
            let without_it = |account| self.held_after(account, chosen) - container.size;
            let their_load = || self.load_with(their_user, without_it(their_user));
            if their_leaf != leaf || holder.application == demand.application || holder.role == Role::Master {
                false
            } else if their_user == user && !priority_first && their_load() <= limit + SLACK {
                // As in YARN, the user limit shields a user's containers even from that user's other applications.
                false
            } else if their_user == user && is_fair {
                without_it(holder.account).memory() >= with_it(demand.account).memory()
            } else if their_user == user || (priority_first && !is_fair && their_priority != priority) {
                their_priority < priority
            } else {
                stays_within_limit && their_load() + SLACK >= limit
            }
        };
        // Room that is merely on its way is for whoever is next in line, which may be another queue.
        self.plan(key, true, pool, &eligible, work).filter(Plan::has_victims)
    }
}
