//! Headroom, usage and the reports of queues and partitions.

use std::sync::Arc;

use heddle_model::queue::{
    LabelAccess, PartitionReport, QueuePartitionReport, QueueReport, QueueState, QueueUserReport,
};
use heddle_model::{ApplicationId, NodeId, Refusal, RefusalKind, Resource};

use crate::account::{Account, Usage};
use crate::application::{Application, account_in};
use crate::index::Key;
use crate::partition::{BORROWED, DEFAULT, Partition};
use crate::queue::{Queue, cluster_maximum};
use crate::vector::Vector;
use crate::{ApplicationUsage, Availability, NodeUsage, Scheduler};

fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

impl Scheduler {
    /// How much more the application could be given now, by its user's limit, its queues' maximums and the free room.
    /// It is summed over its own partition and those in which it is asking.
    pub fn headroom(&self, id: ApplicationId) -> Resource {
        let Some(application) = self.application_with(id) else { return Resource::default() };
        let (home, member) = (self.home_partition(application), &self.members[application.member]);
        let asking =
            application.accounts.iter().filter(|(_, account)| self.accounts[*account].usage.pending_containers > 0);
        let partitions = asking.map(|(partition, _)| *partition).filter(|partition| *partition != home).chain([home]);
        let headrooms = partitions.map(|partition| {
            let leaf = self.queues[application.queue].account(partition);
            let used =
                account_in(&member.accounts, partition).map_or(Vector::ZERO, |user| self.accounts[user].usage.used);
            self.measure
                .round_down(self.weighted_user_limit(leaf, member.weight).less(used).least(self.available_to(leaf)))
        });
        self.measure.resource(headrooms.fold(Vector::ZERO, std::ops::Add::add))
    }

    /// The largest container that the application's queue allows, or with `None` the cluster. Once there are nodes, it is
    /// no larger than the largest of them.
    pub fn maximum_allocation(&self, id: Option<ApplicationId>) -> Resource {
        let maximum = match id.and_then(|id| self.application_with(id)) {
            Some(application) => self.queues[application.queue].rules.maximum_allocation,
            None => cluster_maximum(&self.settings, &self.measure),
        };
        let largest =
            if self.largest_node == Vector::ZERO { maximum } else { self.largest_node.most(self.measure.minimum) };
        self.measure.resource(maximum.least(largest))
    }

    /// What the application holds and wants.
    pub fn application_usage(&self, id: ApplicationId) -> Option<ApplicationUsage> {
        let application = self.application_with(id)?;
        let mut usage = Usage::default();
        for (_, account) in application.accounts.iter().filter(|(partition, _)| *partition != BORROWED) {
            usage.add(&self.accounts[*account].usage);
        }
        let home = self.home_partition(application);
        let cluster_share =
            account_in(&application.accounts, home).map_or(0.0, |it| self.share_of(it, self.accounts[it].usage.used));
        let leaf = &self.accounts[self.queues[application.queue].account(home)];
        Some(ApplicationUsage {
            used: self.measure.resource(usage.used),
            pending: self.measure.resource(usage.pending),
            reserved: self.measure.resource(usage.claimed),
            containers: usage.containers,
            pending_containers: usage.pending_containers,
            reserved_containers: usage.reservations,
            queue_share: ratio(cluster_share, leaf.quota().guaranteed_share),
            cluster_share,
        })
    }

    /// What the node holds.
    pub fn node_usage(&self, id: &NodeId) -> Option<NodeUsage> {
        let node = &self.nodes[*self.node_keys.get(id)?];
        let (used, reserved) = (self.measure.resource(node.occupied), self.measure.resource(node.claimed));
        Some(NodeUsage { used, reserved, containers: node.containers.len() as u32 })
    }

    /// The default partition, then the labelled ones by name.
    pub fn partition_reports(&self) -> Vec<PartitionReport> {
        let report = |key: &Key<Partition>| {
            let (partition, usage) = (&self.partitions[*key], &self.accounts[self.root_account(*key)].usage);
            PartitionReport {
                label: partition.label.to_string(),
                exclusive: partition.exclusive,
                open_nodes: partition.count(Availability::Open),
                total: self.measure.resource(partition.size),
                used: self.measure.resource(usage.used),
                pending: self.measure.resource(usage.pending),
                reserved: self.measure.resource(usage.claimed),
                containers: usage.containers,
                pending_containers: usage.pending_containers,
                reserved_containers: usage.reservations,
            }
        };
        self.labels.values().map(report).collect()
    }

    /// Every queue, each parent before its children. The cost grows with the queues and their users.
    pub fn queue_reports(&self) -> Vec<QueueReport> {
        self.queues_from_the_top().into_iter().map(|key| self.queue_report(key)).collect()
    }

    /// The report of one queue, if there is one at `path`.
    pub fn queue_report_at(&self, path: &str) -> Option<QueueReport> {
        self.queue_paths.get(path).map(|key| self.queue_report(*key))
    }

    /// The path of the queue that has this path or name, and then those down to `levels` beneath it, each parent before
    /// its children.
    pub fn queue_paths_from(&self, name: &str, levels: usize) -> Result<Vec<Arc<str>>, Refusal> {
        let top = match (self.queue_paths.get(name), self.queue_names.get(name).map_or(&[][..], Vec::as_slice)) {
            (Some(only), _) | (None, [only]) => *only,
            (None, []) => return Err(RefusalKind::NotFound.because(format!("there is no queue {name:?}"))),
            (None, [one, other, ..]) => {
                let (one, other) = (&self.queues[*one].path, &self.queues[*other].path);
                return Err(
                    RefusalKind::Invalid.because(format!("{name:?} could be {one} or {other}; give the full path"))
                );
            }
        };
        Ok(self.queues_beneath(top, levels).map(|key| self.queues[key].path.clone()).collect())
    }

    pub(crate) fn application_with(&self, id: ApplicationId) -> Option<&Application> {
        Some(&self.applications[*self.application_keys.get(&id)?])
    }

    /// Where the application's asks go if they name no label.
    fn home_partition(&self, application: &Application) -> Key<Partition> {
        match application.label.as_deref().unwrap_or(&self.queues[application.queue].rules.default_label) {
            "" => DEFAULT,
            label => self.labels.get(label).copied().unwrap_or(DEFAULT),
        }
    }

    fn queue_report(&self, key: Key<Queue>) -> QueueReport {
        let queue = &self.queues[key];
        let (rules, (maximum_applications, maximum_applications_per_user)) =
            (&queue.rules, self.application_limits(key));
        let labelled = self.labels.iter().skip(1).map(|(label, partition)| (label, queue.account(*partition)));
        let labelled =
            labelled.filter(|(label, account)| rules.may_use(label) || self.accounts[*account].usage.containers > 0);
        QueueReport {
            path: queue.path.to_string(),
            name: queue.name.to_string(),
            children: queue.children.iter().map(|child| self.queues[*child].path.to_string()).collect(),
            is_leaf: queue.is_leaf,
            is_auto_created: queue.is_auto_created,
            state: match (rules.stopped, queue.applications) {
                (false, _) => QueueState::Running,
                (true, 0) => QueueState::Stopped,
                (true, _) => QueueState::Draining,
            },
            ordering: rules.ordering,
            priority: rules.written.priority.unwrap_or(0),
            accessible_labels: match &rules.labels {
                LabelAccess::All => vec!["*".to_owned()],
                LabelAccess::Only(labels) => labels.clone(),
            },
            default_label: rules.default_label.clone(),
            applications: queue.applications,
            active_applications: queue.active,
            maximum_applications,
            maximum_applications_per_user,
            maximum_parallel_applications: rules.maximum_parallel,
            minimum_user_limit_percent: rules.minimum_user_limit * 100.0,
            user_limit_factor: rules.user_limit_factor.unwrap_or(-1.0),
            maximum_allocation: self.measure.resource(rules.maximum_allocation),
            default_application_priority: rules.written.default_application_priority.unwrap_or(0),
            maximum_lifetime_seconds: rules.maximum_lifetime.map(|lifetime| lifetime.as_secs()),
            default_lifetime_seconds: rules.lifetime(None).map(|lifetime| lifetime.as_secs()),
            preemption_disabled: rules.preemption_disabled || !self.settings.preemption.enabled,
            intra_queue_preemption_disabled: rules.preemption_disabled
                || rules.intra_queue_preemption_disabled
                || !(self.settings.preemption.enabled && self.settings.preemption.within_queues),
            submit_acl: rules.submit_acl.clone(),
            administer_acl: rules.administer_acl.clone(),
            default_partition: self.queue_partition_report(queue.account(DEFAULT)),
            labelled_partitions: labelled.map(|(_, account)| self.queue_partition_report(account)).collect(),
        }
    }

    fn queue_partition_report(&self, key: Key<Account>) -> QueuePartitionReport {
        let (account, queue) = (&self.accounts[key], self.queue_of(key));
        let (usage, quota, label) = (&account.usage, account.quota(), &self.partitions[account.partition].label);
        let above = account.parent.map_or((1.0, 1.0), |parent| self.accounts[parent].quota().fractions);
        let (written, used) = (queue.rules.partition(label), self.share_of(key, usage.used));
        let resource = |vector| self.measure.resource(vector);
        let leaf_only = |limit: Vector| resource(if queue.is_leaf { limit } else { Vector::ZERO });
        let users = queue.members.values().map(|member| &self.members[*member]).filter_map(|member| {
            let user = account_in(&member.accounts, account.partition).map(|user| &self.accounts[user]);
            let usage = user.map(|user| user.usage).or(label.is_empty().then(Usage::default))?;
            Some(QueueUserReport {
                name: member.user.to_string(),
                weight: member.weight,
                applications: member.applications.len() as u32,
                active_applications: member.active_applications,
                is_active: user.is_some_and(|user| user.wanting > 0),
                used: resource(usage.used),
                limit: resource(self.weighted_user_limit(key, member.weight)),
                masters_used: resource(usage.masters),
            })
        });
        QueuePartitionReport {
            label: label.to_string(),
            configured_capacity: written.and_then(|written| written.capacity.clone()),
            configured_maximum: written.and_then(|written| written.maximum.clone()),
            capacity: ratio(quota.fractions.0, above.0),
            maximum_capacity: ratio(quota.fractions.1, above.1),
            absolute_capacity: quota.fractions.0,
            absolute_maximum_capacity: quota.fractions.1,
            used_capacity: ratio(used, quota.guaranteed_share),
            absolute_used_capacity: used,
            guaranteed: resource(quota.guarantee),
            maximum: resource(quota.maximum),
            used: resource(usage.used),
            pending: resource(usage.pending),
            reserved: resource(usage.claimed),
            containers: usage.containers,
            pending_containers: usage.pending_containers,
            reserved_containers: usage.reservations,
            master_share: queue.rules.master_share(label),
            master_limit: leaf_only(self.master_limit(key)),
            user_master_limit: leaf_only(self.user_master_limit(key, 1.0, self.competing_users(key))),
            masters_used: resource(usage.masters),
            users: users.collect(),
        }
    }
}
