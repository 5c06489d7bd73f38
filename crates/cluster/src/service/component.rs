//! The instances of one component, indexed so that a step costs what changed and not what exists.
//!
//! Every change goes through a method here, which keeps the indexes true and notes what must be saved and asked for again.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use heddle_model::service::{ComponentDefinition, Instance, Stage};
use heddle_model::{SchedulingRequest, Timestamp};

/// Where an ask may be met: on one host, or on any.
pub(super) type Pin = Option<Arc<str>>;

#[derive(Debug)]
pub(super) struct Component {
    pub definition: Arc<ComponentDefinition>,
    /// The revisions that launch it as the target does.
    current_revisions: BTreeSet<u32>,
    /// Its dependencies have all been ready. They are not waited for twice: a repair must not wait for another.
    pub is_open: bool,
    /// The asks that the scheduler holds.
    pub requests: BTreeMap<Pin, SchedulingRequest>,
    /// Failures that count towards the threshold, oldest first.
    pub failures: VecDeque<Timestamp>,
    pub unhealthy_since: Option<Timestamp>,
    instances: BTreeMap<u32, Instance>,
    index: Index,
    /// Each changed instance as it was when last saved.
    changed: BTreeMap<u32, Option<Instance>>,
    changed_asks: BTreeSet<Pin>,
}

/// What a pass looks for among the instances, besides their stages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mark {
    /// Launched from a revision that differs from the target.
    Outdated,
    /// Launched, and to be replaced whatever its revision.
    Restarting,
    /// Launched, and not restarting.
    Staying,
    /// Outdated or restarting, and not ready, so that replacing it costs nothing.
    Expendable,
    /// It has served and does not now. Demand that was never met is no loss.
    Unavailable,
    /// Placed, and it has run before.
    Returning,
    OnTrial,
    Retiring,
    /// Its name is given up, and it is not retiring yet.
    Decommissioned,
}

#[derive(Debug, Default, PartialEq)]
struct Index {
    by_stage: BTreeMap<Stage, BTreeSet<u32>>,
    by_mark: BTreeMap<Mark, BTreeSet<u32>>,
    /// Instances that have run before sort first, so that a repair goes before growth.
    waiting: BTreeMap<Pin, BTreeSet<(bool, u32)>>,
    due: BTreeSet<(Timestamp, u32)>,
}

impl Component {
    pub fn new(definition: Arc<ComponentDefinition>, current_revisions: BTreeSet<u32>) -> Self {
        let (requests, failures, instances, index, changed, changed_asks) = Default::default();
        let (is_open, unhealthy_since) = (false, None);
        Self {
            definition,
            current_revisions,
            is_open,
            requests,
            failures,
            unhealthy_since,
            instances,
            index,
            changed,
            changed_asks,
        }
    }

    pub fn redefine(&mut self, definition: Arc<ComponentDefinition>, current_revisions: BTreeSet<u32>) {
        self.definition = definition;
        self.current_revisions = current_revisions;
        self.index = self.build_index();
        self.ask_again();
    }

    pub fn name(&self) -> &str {
        &self.definition.name
    }

    pub fn instance_name(&self, ordinal: u32) -> String {
        format!("{}-{ordinal}", self.name())
    }

    pub fn instances(&self) -> &BTreeMap<u32, Instance> {
        &self.instances
    }

    pub fn is_current(&self, revision: u32) -> bool {
        self.current_revisions.contains(&revision)
    }

    pub fn in_stage(&self, stage: Stage) -> impl Iterator<Item = u32> {
        self.index.by_stage.get(&stage).into_iter().flatten().copied()
    }

    /// The instances whose stage passes `test`, as a list that outlives edits.
    pub fn select(&self, test: impl Fn(Stage) -> bool) -> Vec<u32> {
        self.index.by_stage.iter().filter(|(stage, _)| test(**stage)).flat_map(|(_, set)| set).copied().collect()
    }

    pub fn count(&self, test: impl Fn(Stage) -> bool) -> u32 {
        self.index.by_stage.iter().filter(|(stage, _)| test(**stage)).map(|(_, set)| set.len() as u32).sum()
    }

    pub fn marked(&self, mark: Mark) -> &BTreeSet<u32> {
        static NONE: BTreeSet<u32> = BTreeSet::new();
        self.index.by_mark.get(&mark).unwrap_or(&NONE)
    }

    pub fn has(&self, mark: Mark) -> bool {
        self.index.by_mark.contains_key(&mark)
    }

    /// Instances that are still wanted.
    pub fn live_count(&self) -> u32 {
        (self.instances.len() - self.marked(Mark::Retiring).len()) as u32
    }

    pub fn next_due(&self) -> Option<(Timestamp, u32)> {
        self.index.due.first().copied()
    }

    pub fn first_waiting(&self, pin: &Pin) -> Option<u32> {
        self.index.waiting.get(pin)?.first().map(|&(_, ordinal)| ordinal)
    }

    pub fn waiting_count(&self, pin: &Pin) -> u32 {
        self.index.waiting.get(pin).map_or(0, |set| set.len() as u32)
    }

    pub fn insert(&mut self, ordinal: u32, instance: Instance) {
        let before = self.take(ordinal);
        self.changed.entry(ordinal).or_insert(before);
        self.changed_asks.extend(pin_of(&instance));
        self.index.set(ordinal, &instance, self.marks(ordinal, &instance), true);
        self.instances.insert(ordinal, instance);
    }

    pub fn remove(&mut self, ordinal: u32) {
        let before = self.take(ordinal);
        self.changed.entry(ordinal).or_insert(before);
    }

    pub fn edit(&mut self, ordinal: u32, change: impl FnOnce(&mut Instance)) {
        let mut instance = self.instances[&ordinal].clone();
        change(&mut instance);
        self.insert(ordinal, instance);
    }

    /// Sets the time of the next look at an instance whose container may be gone. That is not worth storing: a restarted
    /// manager just looks at once.
    pub fn look_again(&mut self, ordinal: u32, at: Timestamp) {
        let due = &mut self.instances.get_mut(&ordinal).expect("it was just looked at").due;
        if let Some(before) = due.replace(at) {
            self.index.due.remove(&(before, ordinal));
        }
        self.index.due.insert((at, ordinal));
    }

    /// Notes that the scheduler's count for `pin` may differ from the demand.
    pub fn ask_again_for(&mut self, pin: Pin) {
        self.changed_asks.insert(pin);
    }

    pub fn ask_again(&mut self) {
        self.changed_asks.extend(self.index.waiting.keys().chain(self.requests.keys()).cloned());
    }

    pub fn take_changed(&mut self) -> BTreeMap<u32, Option<Instance>> {
        std::mem::take(&mut self.changed)
    }

    pub fn take_changed_asks(&mut self) -> BTreeSet<Pin> {
        std::mem::take(&mut self.changed_asks)
    }

    pub fn index_is_true(&self) -> bool {
        self.index == self.build_index()
    }

    fn take(&mut self, ordinal: u32) -> Option<Instance> {
        let instance = self.instances.remove(&ordinal)?;
        self.index.set(ordinal, &instance, self.marks(ordinal, &instance), false);
        self.changed_asks.extend(pin_of(&instance));
        Some(instance)
    }

    fn build_index(&self) -> Index {
        let mut index = Index::default();
        for (&ordinal, instance) in &self.instances {
            index.set(ordinal, instance, self.marks(ordinal, instance), true);
        }
        index
    }

    fn marks(&self, ordinal: u32, instance: &Instance) -> impl Iterator<Item = Mark> + use<> {
        let Instance { stage, revision, launches, wants_restart, is_on_trial, is_retiring, .. } = *instance;
        let is_outdated = stage.is_launched() && !self.is_current(revision);
        let is_restarting = stage.is_launched() && wants_restart;
        let is_down = stage != Stage::Ready && !stage.is_finished();
        let marks = [
            (Mark::Outdated, is_outdated),
            (Mark::Restarting, is_restarting),
            (Mark::Staying, stage.is_launched() && !wants_restart),
            (Mark::Expendable, is_down && (is_outdated || is_restarting)),
            (Mark::Unavailable, is_down && launches > 0 && !is_retiring),
            (Mark::Returning, stage == Stage::Placed && launches > 0),
            (Mark::OnTrial, is_on_trial),
            (Mark::Retiring, is_retiring),
            (Mark::Decommissioned, !is_retiring && self.definition.decommissioned.contains(&ordinal)),
        ];
        marks.into_iter().filter_map(|(mark, holds)| holds.then_some(mark))
    }
}

/// The ask that the instance counts towards, if it is waiting.
fn pin_of(instance: &Instance) -> Option<Pin> {
    let host = instance.address.as_ref().filter(|_| instance.is_pinned).map(|address| address.host.clone());
    (instance.stage == Stage::Waiting).then_some(host)
}

impl Index {
    /// Enters the instance in, or takes it out of, every index that it belongs to.
    fn set(&mut self, ordinal: u32, instance: &Instance, marks: impl Iterator<Item = Mark>, is_present: bool) {
        set_in_group(&mut self.by_stage, instance.stage, ordinal, is_present);
        if let Some(pin) = pin_of(instance) {
            set_in_group(&mut self.waiting, pin, (instance.launches == 0, ordinal), is_present);
        }
        if let Some(due) = instance.due {
            set_member(&mut self.due, (due, ordinal), is_present);
        }
        marks.for_each(|mark| set_in_group(&mut self.by_mark, mark, ordinal, is_present));
    }
}

fn set_member<T: Ord>(set: &mut BTreeSet<T>, member: T, is_present: bool) {
    if is_present {
        set.insert(member);
    } else {
        set.remove(&member);
    }
}

fn set_in_group<K: Ord + Clone, T: Ord>(groups: &mut BTreeMap<K, BTreeSet<T>>, key: K, member: T, is_present: bool) {
    let group = groups.entry(key.clone()).or_default();
    set_member(group, member, is_present);
    if group.is_empty() {
        groups.remove(&key);
    }
}
