//! Applications, from admission to removal, and the users whom they belong to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use heddle_model::queue::Gang;
use heddle_model::{ApplicationId, Ask, AttemptId, Caller, Refusal, RefusalKind, Timestamp};
use smallvec::SmallVec;

use crate::account::{Account, Owner};
use crate::activation::Stage;
use crate::container::{Container, Role};
use crate::demand::{Demand, DemandName, Forming, Undelivered};
use crate::index::{Key, Rank, descending};
use crate::partition::Partition;
use crate::queue::Queue;
use crate::vector::Vector;
use crate::{Admission, Admitted, Scheduler};

/// Opened on first use, as most applications and users stay in one partition.
type Accounts = SmallVec<[(Key<Partition>, Key<Account>); 2]>;

pub(crate) struct Application {
    /// The current attempt; number 0 before the first.
    pub attempt: AttemptId,
    /// Containers minted for the attempt.
    pub minted: u64,
    pub serial: u64,
    pub priority: i32,
    pub queue: Key<Queue>,
    pub member: Key<Member>,
    pub stage: Stage,
    /// It counts against the limits on parallel applications. That lasts from its first turn until it is removed.
    pub running: bool,
    pub permanent: bool,
    pub accounts: Accounts,
    pub containers: Vec<Key<Container>>,
    pub demands: BTreeMap<DemandName, Key<Demand>>,
    /// The host and rack rows of `demands`.
    pub rows: usize,
    /// In order of minting.
    pub undelivered: Vec<Undelivered>,
    pub blacklist: BTreeSet<String>,
    pub forming: Option<Box<Forming>>,
    /// The account to which its master's share is or will be charged, and that share.
    pub master: Option<(Key<Account>, Vector)>,
    /// What only its master avoids.
    pub master_blacklist: BTreeSet<String>,
    /// The label for asks that name none.
    pub label: Option<Arc<str>>,
    pub tags: Vec<String>,
    pub gang: Option<Gang>,
    pub started: Timestamp,
}

impl Application {
    /// By priority, then by age.
    pub fn arrival_rank(&self) -> Rank {
        (descending(self.priority), 0, self.serial)
    }

    pub fn worker_role(&self) -> Role {
        if self.permanent { Role::Permanent } else { Role::Worker }
    }

    pub fn gang_is_asleep(&self) -> bool {
        self.forming.as_ref().is_some_and(|forming| forming.asleep)
    }
}

/// One user in one leaf, for as long as they have applications there.
pub(crate) struct Member {
    pub user: Arc<str>,
    pub queue: Key<Queue>,
    pub weight: f64,
    pub accounts: Accounts,
    pub applications: BTreeSet<Key<Application>>,
    pub active_applications: u32,
    /// Those that wait for a limit on parallel applications.
    pub held_back: BTreeMap<Rank, Key<Application>>,
}

impl Member {
    pub fn weight_in_thousandths(&self) -> u64 {
        (self.weight * 1000.0 + 0.5) as u64
    }
}

pub(crate) fn account_in(accounts: &Accounts, partition: Key<Partition>) -> Option<Key<Account>> {
    accounts.iter().find(|(known, _)| *known == partition).map(|(_, account)| *account)
}

impl Scheduler {
    /// Chooses the application's queue, creating it if need be, and applies that queue's state, ACLs and limits.
    pub fn admit(&mut self, admission: Admission<'_>) -> Result<Admitted, Refusal> {
        if self.application_keys.contains_key(&admission.id) {
            return Err(RefusalKind::Invalid.because(format!("{} is already admitted", admission.id)));
        }
        let gang = Gang::from_tags(admission.tags)?;
        let queue = self.place_application(&admission)?;
        let priority = match admission.recovering {
            true => admission.priority.unwrap_or_default(),
            false => self.check_admission(queue, &admission).inspect_err(|_| self.remove_unused_queues(queue))?,
        };
        let application = Application {
            attempt: admission.id.attempt(0),
            minted: 0,
            serial: self.next_serial(),
            priority,
            queue,
            member: self.member_named(queue, &admission.caller.user),
            stage: Stage::Idle,
            running: false,
            permanent: admission.permanent,
            accounts: Accounts::new(),
            containers: Vec::new(),
            demands: BTreeMap::new(),
            rows: 0,
            undelivered: Vec::new(),
            blacklist: BTreeSet::new(),
            forming: None,
            master: None,
            master_blacklist: BTreeSet::new(),
            label: admission.partition.map(Arc::from),
            tags: admission.tags.to_vec(),
            gang,
            started: self.now,
        };
        let key = self.applications.insert(application);
        self.application_keys.insert(admission.id, key);
        self.tags.add_application(admission.id, admission.tags);
        self.join_queue(key);
        let rules = &self.queues[queue].rules;
        let lifetime = if admission.recovering { admission.lifetime } else { rules.lifetime(admission.lifetime) };
        Ok(self.admitted(key, lifetime))
    }

    /// Begins an attempt, in place of any earlier one. `master` holds the rows of its master's ask, and is empty if it
    /// needs none placed. Only the master avoids the hosts in `avoid`.
    pub fn start_attempt(
        &mut self,
        attempt: AttemptId,
        master: &[Ask],
        avoid: &[String],
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let key = self.application_named(attempt.application)?;
        let Application { queue, label, .. } = &self.applications[key];
        let terms = self.master_terms(*queue, label.as_deref(), master)?;
        self.now = now;
        self.end_attempt(key);
        let application = &mut self.applications[key];
        if application.attempt != attempt {
            (application.attempt, application.minted) = (attempt, 0);
        }
        application.started = now;
        application.master_blacklist = avoid.iter().cloned().collect();
        if let Some((partition, size)) = terms {
            self.applications[key].master = Some((self.application_account(key, partition), size));
            self.ask_for_master(key, partition, size, master);
        }
        self.begin_gang(key);
        self.enter_line(key);
        Ok(())
    }

    /// Ends the attempt's asks, reservations, blacklist and part of the masters' share. Its containers stay.
    pub fn withdraw(&mut self, id: ApplicationId) {
        if let Some(key) = self.application_keys.get(&id) {
            self.end_attempt(*key);
        }
    }

    /// Withdraws and forgets the application, and releases its containers. Each must still be freed.
    pub fn remove_application(&mut self, id: ApplicationId) {
        let Some(key) = self.application_keys.remove(&id) else { return };
        self.end_attempt(key);
        while let Some(container) = self.applications[key].containers.last() {
            self.release_container(*container);
        }
        for (_, account) in std::mem::take(&mut self.applications[key].accounts) {
            self.close_account(account);
        }
        self.set_running(key, false);
        self.leave_queue(key);
        let application = self.applications.remove(key);
        self.tags.remove_application(id, &application.tags);
        self.wake_for_application_tags(&application.tags);
    }

    /// Moves the application, with all it holds, to another leaf. Its priority and lifetime stay, so the answer has no
    /// lifetime. `caller` needs the right to submit there.
    pub fn move_application(&mut self, id: ApplicationId, queue: &str, caller: &Caller) -> Result<Admitted, Refusal> {
        let key = self.application_named(id)?;
        let target = self.leaf_named(queue)?;
        if target != self.applications[key].queue {
            self.check_move(key, target, caller)?;
            self.transfer(key, target);
        }
        Ok(self.admitted(key, None))
    }

    /// Sets the application's priority, up to the cluster's maximum, and returns what it became. `caller`'s name and
    /// groups must pass the queue's `acl_application_max_priority`.
    pub fn set_priority(&mut self, id: ApplicationId, priority: i32, caller: &Caller) -> Result<i32, Refusal> {
        let key = self.application_named(id)?;
        let priority = self.permitted_priority(self.applications[key].queue, Some(priority), caller)?;
        let stage = self.applications[key].stage;
        self.set_stage(key, Stage::Idle);
        self.applications[key].priority = priority;
        self.set_stage(key, stage);
        Ok(priority)
    }

    /// `lifetime`, or the maximum of the application's queue if that is shorter.
    pub fn cap_lifetime(&self, id: ApplicationId, lifetime: Duration) -> Duration {
        let queue = self.application_keys.get(&id).map(|key| &self.queues[self.applications[*key].queue]);
        queue.and_then(|queue| queue.rules.maximum_lifetime).map_or(lifetime, |maximum| maximum.min(lifetime))
    }

    pub(crate) fn application_named(&self, id: ApplicationId) -> Result<Key<Application>, Refusal> {
        let key = self.application_keys.get(&id).copied();
        key.ok_or_else(|| RefusalKind::ApplicationNotFound.because(format!("{id} is not in any queue")))
    }

    fn admitted(&self, key: Key<Application>, lifetime: Option<Duration>) -> Admitted {
        let Application { queue, priority, .. } = self.applications[key];
        let Queue { path, name, .. } = &self.queues[queue];
        let queue_name = if self.queue_names[name].len() == 1 { name } else { path };
        Admitted { queue_path: path.clone(), queue_name: queue_name.clone(), priority, lifetime }
    }

    pub(crate) fn end_attempt(&mut self, key: Key<Application>) {
        self.set_stage(key, Stage::Idle);
        self.end_gang(key);
        self.applications[key].undelivered = Vec::new();
        while let Some((_, demand)) = self.applications[key].demands.first_key_value() {
            self.remove_demand(*demand);
        }
        let application = &mut self.applications[key];
        application.master = None;
        application.blacklist.clear();
        for container in &application.containers {
            self.growths.cancel(*container, self.containers[*container].node);
        }
    }

    fn transfer(&mut self, key: Key<Application>, target: Key<Queue>) {
        let Application { stage, running, member, .. } = self.applications[key];
        let (user, accounts) = (self.members[member].user.clone(), self.applications[key].accounts.clone());
        for demand in self.demands_of(key) {
            self.drop_reservations_for(demand);
        }
        for container in self.applications[key].containers.clone() {
            self.withdraw_warning(container);
        }
        self.set_stage(key, Stage::Idle);
        self.set_running(key, false);
        self.rank_stale_accounts();
        for (_, account) in &accounts {
            let usage = self.accounts[*account].usage;
            self.charge(self.accounts[*account].above(), |above| above.subtract(&usage));
        }
        self.leave_queue(key);
        self.applications[key].queue = target;
        self.applications[key].member = self.member_named(target, &user);
        self.join_queue(key);
        for (partition, account) in accounts {
            let (parent, usage) =
                (self.member_account(self.applications[key].member, partition), self.accounts[account].usage);
            self.accounts[account].parent = Some(parent);
            self.accounts[account].depth = self.accounts[parent].depth + 1;
            self.charge(parent, |above| above.add(&usage));
        }
        self.set_running(key, running);
        self.set_stage(key, stage);
        self.wake_gang(key);
        self.stir_everything();
    }

    fn member_named(&mut self, queue: Key<Queue>, user: &Arc<str>) -> Key<Member> {
        let leaf = &mut self.queues[queue];
        *leaf.members.entry(user.clone()).or_insert_with(|| {
            self.members.insert(Member {
                user: user.clone(),
                queue,
                weight: leaf.rules.weight_of(user),
                accounts: Accounts::new(),
                applications: BTreeSet::new(),
                active_applications: 0,
                held_back: BTreeMap::new(),
            })
        })
    }

    fn join_queue(&mut self, key: Key<Application>) {
        let Application { queue, member, .. } = self.applications[key];
        self.members[member].applications.insert(key);
        self.for_each_queue_above(queue, |queue| queue.applications += 1);
        self.note_occupancy(queue, true);
    }

    fn leave_queue(&mut self, key: Key<Application>) {
        let Application { queue, member, .. } = self.applications[key];
        self.members[member].applications.remove(&key);
        if self.members[member].applications.is_empty() {
            for (_, account) in self.members[member].accounts.clone() {
                self.close_account(account);
            }
            self.queues[queue].members.remove(&self.members.remove(member).user);
        }
        self.for_each_queue_above(queue, |queue| queue.applications -= 1);
        self.note_occupancy(queue, false);
    }

    pub(crate) fn application_account(&mut self, key: Key<Application>, partition: Key<Partition>) -> Key<Account> {
        account_in(&self.applications[key].accounts, partition).unwrap_or_else(|| {
            let parent = self.member_account(self.applications[key].member, partition);
            let account = self.open_account(Some(parent), Owner::Application(key), partition);
            self.applications[key].accounts.push((partition, account));
            account
        })
    }

    fn member_account(&mut self, key: Key<Member>, partition: Key<Partition>) -> Key<Account> {
        account_in(&self.members[key].accounts, partition).unwrap_or_else(|| {
            let parent = self.queues[self.members[key].queue].account(partition);
            let account = self.open_account(Some(parent), Owner::User(key), partition);
            self.members[key].accounts.push((partition, account));
            account
        })
    }
}
