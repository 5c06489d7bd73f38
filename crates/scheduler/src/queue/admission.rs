//! Whether a queue takes an application: its state, its ACLs and its limits on numbers.

use heddle_model::queue::{AutoCreation, KEY_PREFIX, queue_key};
use heddle_model::{Caller, Refusal, RefusalKind};

use super::{Queue, ROOT};
use crate::application::Application;
use crate::index::Key;
use crate::partition::DEFAULT;
use crate::vector::{Vector, whole};
use crate::{Admission, QueueAccess, Scheduler};

fn denied<T>(message: String) -> Result<T, Refusal> {
    Err(RefusalKind::AccessDenied.because(message))
}

impl Scheduler {
    /// Whether `acl_administer_queue` of the queue, or of one above, names the caller. True for all where ACLs are off.
    /// A queue that has gone since is judged by the nearest one above it.
    pub fn may_administer_queue(&self, path: &str, caller: &Caller) -> bool {
        let mut paths = std::iter::successors(Some(path), |path| Some(path.rsplit_once('.')?.0));
        self.administers(paths.find_map(|path| self.queue_paths.get(path).copied()).unwrap_or(ROOT), caller)
    }

    /// What the caller may do in each queue, parents first.
    pub fn queue_access(&self, caller: &Caller) -> Vec<QueueAccess> {
        let access = |key: Key<Queue>| QueueAccess {
            path: self.queues[key].path.clone(),
            may_submit: self.submits(key, caller),
            may_administer: self.administers(key, caller),
        };
        self.queues_from_the_top().into_iter().map(access).collect()
    }

    fn administers(&self, key: Key<Queue>, caller: &Caller) -> bool {
        !self.settings.acls_enabled || self.queues_above(key).any(|queue| queue.rules.administer_acl.allows(caller))
    }

    fn submits(&self, key: Key<Queue>, caller: &Caller) -> bool {
        !self.settings.acls_enabled || self.queues_above(key).any(|queue| queue.rules.submit_acl.allows(caller))
    }

    /// Returns the application's priority.
    pub(crate) fn check_admission(&mut self, key: Key<Queue>, admission: &Admission<'_>) -> Result<i32, Refusal> {
        self.check_entry(key, admission.caller, &admission.caller.user)?;
        let (all, limit) = (self.queues[ROOT].applications, self.settings.maximum_applications);
        if all >= limit {
            return denied(format!(
                "the cluster already has its limit of {limit} applications ({KEY_PREFIX}.maximum-applications)"
            ));
        }
        self.partition_for(key, admission.partition)?;
        if let Some((_, size)) = self.master_terms(key, admission.partition, admission.master)?
            && self.largest_node != Vector::ZERO
            && !self.paused
            && !self.measure.need(size).fits(&self.largest_node)
        {
            let (size, largest) = (self.measure.resource(size), self.measure.resource(self.largest_node));
            let message =
                format!("the master's ask for {size} is above the maximum allocation: no node has more than {largest}");
            return Err(RefusalKind::InvalidAsk.because(message));
        }
        self.permitted_priority(key, admission.priority, admission.caller)
    }

    pub(crate) fn check_move(
        &mut self,
        key: Key<Application>,
        target: Key<Queue>,
        caller: &Caller,
    ) -> Result<(), Refusal> {
        let owner = self.members[self.applications[key].member].user.clone();
        self.check_entry(target, caller, &owner)?;
        let Application { demands, containers, .. } = &self.applications[key];
        let held = containers.iter().map(|it| &self.containers[*it]).filter(|it| !it.is_borrower());
        let partitions = held.map(|container| self.nodes[container.node].partition);
        for partition in partitions.chain(demands.values().map(|demand| self.demands[*demand].partition)) {
            self.partition_for(target, Some(&self.partitions[partition].label))?;
        }
        Ok(())
    }

    fn check_entry(&mut self, key: Key<Queue>, caller: &Caller, owner: &str) -> Result<(), Refusal> {
        self.update_quotas();
        let Queue { path, applications, members, .. } = &self.queues[key];
        if !self.submits(key, caller) && !self.administers(key, caller) {
            let key = queue_key(path, "", "acl_submit_applications");
            return denied(format!("user {} may not submit applications to queue {path} ({key})", caller.user));
        }
        if let Some(stopped) = self.queues_above(key).find(|queue| queue.rules.written.stopped == Some(true)) {
            return denied(format!(
                "queue {path} is STOPPED and takes no applications ({})",
                queue_key(&stopped.path, "", "state")
            ));
        }
        let (most, most_per_user) = self.application_limits(key);
        let setting = || queue_key(path, "", "maximum-applications");
        if *applications >= most {
            return denied(format!(
                "queue {path} already has its limit of {most} applications: raise its capacity or {}",
                setting()
            ));
        }
        if members.get(owner).map_or(0, |member| self.members[*member].applications.len()) >= most_per_user as usize {
            let advice = format!("raise its user-limit-factor, its minimum-user-limit-percent or {}", setting());
            return denied(format!(
                "user {owner} already has their limit of {most_per_user} applications in queue {path}: {advice}"
            ));
        }
        Ok(())
    }

    /// The most applications that the queue takes, and the most from one user.
    pub(crate) fn application_limits(&self, key: Key<Queue>) -> (u32, u32) {
        let (queue, all) = (&self.queues[key], self.settings.maximum_applications);
        let by_share = || {
            let fraction = |partition| self.accounts[queue.account(partition)].quota().fractions.0;
            let fraction = self.labels.values().copied().map(fraction).fold(0.0, f64::max);
            // The guarantee of a leaf from a legacy template comes and goes, and an absolute one needs nodes.
            let is_unsettled =
                queue.parent.is_some_and(|it| matches!(self.queues[it].creation, AutoCreation::Legacy { .. }))
                    || (fraction == 0.0 && self.partitions[DEFAULT].total == Vector::ZERO);
            if is_unsettled { all } else { whole(f64::from(all) * fraction).max((fraction > 0.0).into()) as u32 }
        };
        let most = queue.rules.written.maximum_applications.or(self.settings.maximum_applications_per_queue);
        let most = most.unwrap_or_else(by_share);
        let part =
            queue.rules.user_limit_factor.map_or(1.0, |factor| (factor * queue.rules.minimum_user_limit).min(1.0));
        (most, (whole(f64::from(most) * part) as u32).max(1).min(most))
    }

    /// The priority that an application gets if it asks for `requested`.
    pub(crate) fn permitted_priority(
        &self,
        key: Key<Queue>,
        requested: Option<i32>,
        caller: &Caller,
    ) -> Result<i32, Refusal> {
        let Queue { path, rules, .. } = &self.queues[key];
        let acls = if self.settings.acls_enabled { &rules.written.priority_acls[..] } else { &[] };
        let own = || acls.iter().filter(|entry| entry.acl.allows(caller));
        let default = || own().min_by_key(|entry| entry.maximum_priority)?.default_priority;
        let priority = requested.or_else(default).or(rules.written.default_application_priority).unwrap_or(0);
        let priority = priority.min(self.settings.maximum_priority);
        if acls.is_empty() || own().any(|entry| priority <= entry.maximum_priority) {
            return Ok(priority);
        }
        let key = queue_key(path, "", "acl_application_max_priority");
        denied(format!("user {} may not use priority {priority} in queue {path} ({key})", caller.user))
    }
}
