//! The queue tree: building it from settings, and changing it while applications run.

mod admission;
mod creation;
mod placement;
mod quota;
mod rules;
mod validate;

use std::collections::BTreeMap;
use std::sync::Arc;

use heddle_model::queue::{AutoCreation, KEY_PREFIX, QueueProperties, QueueSettings, SchedulerSettings, queue_key};
use heddle_model::{Refusal, RefusalKind};

use self::rules::Rules;
pub(crate) use self::rules::cluster_maximum;
pub use self::validate::validate;
use crate::Scheduler;
use crate::account::{Account, Owner};
use crate::application::Member;
use crate::index::Key;
use crate::partition::Partition;
use crate::scheduler::Timer;

pub(crate) const ROOT: Key<Queue> = Key::FIRST;

/// A queue's path names it for life, so its parent never changes.
pub(crate) struct Queue {
    pub path: Arc<str>,
    pub name: Arc<str>,
    pub parent: Option<Key<Queue>>,
    pub children: Vec<Key<Queue>>,
    pub serial: u64,
    pub rules: Rules,
    pub is_leaf: bool,
    pub creation: AutoCreation,
    pub is_auto_created: bool,
    /// When it last went from empty to having applications, as a serial. `None` if it never has.
    pub occupied: Option<u64>,
    /// By partition.
    pub accounts: Vec<Key<Account>>,
    pub members: BTreeMap<Arc<str>, Key<Member>>,
    /// Here and beneath: applications, those that have their turn to run, and those that are being served.
    pub applications: u32,
    pub running: u32,
    pub active: u32,
}

impl Queue {
    pub fn account(&self, partition: Key<Partition>) -> Key<Account> {
        self.accounts[partition.index()]
    }
}

fn is_leaf(queue: &QueueSettings) -> bool {
    queue.children.is_empty() && queue.auto_creation == AutoCreation::Off
}

/// Every configured queue by path.
fn configured(settings: &SchedulerSettings) -> BTreeMap<String, &QueueSettings> {
    let (mut all, mut next) = (BTreeMap::new(), vec![(settings.root.name.clone(), &settings.root)]);
    while let Some((path, queue)) = next.pop() {
        next.extend(queue.children.iter().map(|child| (format!("{path}.{}", child.name), child)));
        all.insert(path, queue);
    }
    all
}

impl Scheduler {
    /// Puts new settings in force, whole or not at all. They are validated as at the start, and may not remove a queue
    /// that has applications.
    pub fn refresh(&mut self, settings: SchedulerSettings) -> Result<(), Refusal> {
        if settings == self.settings {
            return Ok(());
        }
        validate(&settings)?;
        self.check_fixed_settings(&settings)?;
        let obsolete = self.obsolete_queues(&settings)?;
        for reservation in self.reservations.keys() {
            self.drop_reservation(reservation);
        }
        obsolete.into_iter().rev().for_each(|queue| self.remove_queue(queue));
        self.settings = settings;
        self.apply_queue_settings();
        Ok(())
    }

    /// Running containers and waiting asks were measured by these.
    fn check_fixed_settings(&self, new: &SchedulerSettings) -> Result<(), Refusal> {
        let old = &self.settings;
        let fixed = [
            (format!("{KEY_PREFIX}.resource-calculator"), new.calculator == old.calculator),
            ("yarn.resource-types".to_owned(), new.resource_types == old.resource_types),
            ("yarn.scheduler.minimum-allocation-*".to_owned(), new.minimum_allocation == old.minimum_allocation),
        ];
        fixed.into_iter().find(|(_, same)| !same).map_or(Ok(()), |(key, _)| {
            Err(RefusalKind::Invalid.because(format!("{key} has changed, which takes a restart of the manager")))
        })
    }

    /// The queues that the settings leave no place for, parents first.
    fn obsolete_queues(&self, settings: &SchedulerSettings) -> Result<Vec<Key<Queue>>, Refusal> {
        let (configured, mut obsolete) = (configured(settings), Vec::new());
        for key in self.queues_from_the_top() {
            let queue = &self.queues[key];
            let refuse = |listing: &str, change: &str| {
                let (key, Queue { path, applications, .. }) = (queue_key(listing, "", "queues"), queue);
                let message = format!("{key} {change} queue {path}, which still has {applications} applications");
                Err(RefusalKind::Invalid.because(message + ": stop it and let them finish, or move them"))
            };
            if let Some(new) = configured.get(&*queue.path) {
                if queue.is_leaf && !is_leaf(new) && queue.applications > 0 {
                    return refuse(&queue.path, "makes a parent of");
                }
                continue;
            }
            let anchor = self.queues_above(key).find(|it| !it.is_auto_created || configured.contains_key(&*it.path));
            let anchor = anchor.and_then(|anchor| configured.get(&*anchor.path));
            if anchor.is_none_or(|anchor| anchor.auto_creation == AutoCreation::Off) {
                if queue.applications > 0 {
                    return refuse(queue.path.rsplit_once('.').map_or("", |(parent, _)| parent), "leaves out");
                }
                obsolete.push(key);
            }
        }
        Ok(obsolete)
    }

    /// Makes the tree match the settings, given that it has no obsolete queues.
    pub(crate) fn apply_queue_settings(&mut self) {
        let root = std::mem::take(&mut self.settings.root);
        self.configure_queue(None, &root);
        self.settings.root = root;
        for key in self.queues_from_the_top() {
            if let Queue { is_auto_created: true, parent: Some(parent), is_leaf, .. } = self.queues[key] {
                let properties = self.template_for(parent, is_leaf);
                self.queues[key].rules = self.resolve_rules(Some(parent), properties, is_leaf);
                self.emptied_queues.insert(key);
            }
            self.reweigh_members(key);
        }
        for account in self.accounts.keys() {
            self.mark_stale(account);
        }
        self.activation.turn_may_be_free = true;
        self.invalidate_all_quotas();
        self.update_quotas();
    }

    fn configure_queue(&mut self, parent: Option<Key<Queue>>, settings: &QueueSettings) -> Key<Queue> {
        let (path, properties, is_leaf) =
            (self.path_of(parent, &settings.name), &settings.properties, is_leaf(settings));
        let key = self.queue_paths.get(&*path).copied();
        let key = key.unwrap_or_else(|| self.add_queue(parent, &settings.name, properties.clone(), is_leaf));
        let rules = self.resolve_rules(parent, properties.clone(), is_leaf);
        let queue = &mut self.queues[key];
        (queue.rules, queue.is_leaf, queue.is_auto_created) = (rules, is_leaf, false);
        queue.creation = settings.auto_creation.clone();
        self.timers.cancel(&Timer::QueueExpiry(key));
        let mut children: Vec<_> = settings.children.iter().map(|it| self.configure_queue(Some(key), it)).collect();
        children.extend(self.queues[key].children.iter().filter(|child| self.queues[**child].is_auto_created));
        self.queues[key].children = children;
        key
    }

    fn reweigh_members(&mut self, queue: Key<Queue>) {
        for member in self.queues[queue].members.values() {
            let member = &mut self.members[*member];
            let before = member.weight_in_thousandths();
            member.weight = self.queues[queue].rules.weight_of(&member.user);
            for (_, account) in &member.accounts {
                let Account { wanting: 1.., parent: Some(leaf), .. } = self.accounts[*account] else { continue };
                let quota = self.accounts[leaf].quota_mut();
                quota.active_weight = quota.active_weight - before + member.weight_in_thousandths();
            }
        }
    }

    fn path_of(&self, parent: Option<Key<Queue>>, name: &str) -> Arc<str> {
        parent.map_or_else(|| name.into(), |parent| format!("{}.{name}", self.queues[parent].path).into())
    }

    fn resolve_rules(&self, parent: Option<Key<Queue>>, properties: QueueProperties, is_leaf: bool) -> Rules {
        let parent = parent.map(|parent| &self.queues[parent].rules);
        Rules::resolve(properties, parent, is_leaf, &self.settings, &self.measure)
    }

    fn add_queue(
        &mut self,
        parent: Option<Key<Queue>>,
        name: &str,
        written: QueueProperties,
        is_leaf: bool,
    ) -> Key<Queue> {
        let (path, name, serial) = (self.path_of(parent, name), Arc::<str>::from(name), self.next_serial());
        let key = self.queues.insert(Queue {
            path: path.clone(),
            name: name.clone(),
            parent,
            children: Vec::new(),
            serial,
            rules: self.resolve_rules(parent, written, is_leaf),
            is_leaf,
            creation: AutoCreation::Off,
            is_auto_created: false,
            occupied: None,
            accounts: Vec::new(),
            members: BTreeMap::new(),
            applications: 0,
            running: 0,
            active: 0,
        });
        for partition in self.partitions.keys() {
            let above = parent.map(|parent| self.queues[parent].account(partition));
            let account = self.open_account(above, Owner::Queue(key), partition);
            self.queues[key].accounts.push(account);
        }
        if let Some(parent) = parent {
            self.queues[parent].children.push(key);
        }
        self.queue_paths.insert(path, key);
        self.queue_names.entry(name).or_default().push(key);
        key
    }

    /// It must have no applications and no children.
    fn remove_queue(&mut self, key: Key<Queue>) {
        for account in self.queues[key].accounts.clone() {
            self.close_account(account);
        }
        self.timers.cancel(&Timer::QueueExpiry(key));
        self.emptied_queues.remove(&key);
        let Queue { path, name, parent, .. } = self.queues.remove(key);
        if let Some(parent) = parent {
            self.queues[parent].children.retain(|child| *child != key);
        }
        self.queue_paths.remove(&path);
        let namesakes = self.queue_names.entry(name.clone()).or_default();
        namesakes.retain(|namesake| *namesake != key);
        if namesakes.is_empty() {
            self.queue_names.remove(&name);
        }
        self.invalidate_all_quotas();
    }

    /// Each parent before its children, and siblings in the order in which they are configured.
    pub(crate) fn queues_from_the_top(&self) -> Vec<Key<Queue>> {
        if self.queues.contains(ROOT) { self.queues_beneath(ROOT, usize::MAX).collect() } else { Vec::new() }
    }

    /// In the same order: `top`, and those down to `levels` beneath it.
    pub(crate) fn queues_beneath(&self, top: Key<Queue>, levels: usize) -> impl Iterator<Item = Key<Queue>> {
        let mut next = vec![(top, levels)];
        std::iter::from_fn(move || {
            let (key, levels) = next.pop()?;
            if let Some(levels) = levels.checked_sub(1) {
                next.extend(self.queues[key].children.iter().rev().map(|child| (*child, levels)));
            }
            Some(key)
        })
    }

    /// The queue and those above it.
    pub(crate) fn queues_above(&self, key: Key<Queue>) -> impl Iterator<Item = &Queue> {
        std::iter::successors(Some(&self.queues[key]), |queue| Some(&self.queues[queue.parent?]))
    }

    pub(crate) fn for_each_queue_above(&mut self, key: Key<Queue>, change: impl Fn(&mut Queue)) {
        let mut next = Some(key);
        while let Some(key) = next {
            change(&mut self.queues[key]);
            next = self.queues[key].parent;
        }
    }
}
