//! Node labels. The nodes with one label form a partition, which has its own capacities.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use heddle_model::queue::LabelAccess;
use heddle_model::{Refusal, RefusalKind};

use crate::account::{Account, Owner, Usage};
use crate::index::{Arena, Key, Ranking, RoomIndex};
use crate::node::Node;
use crate::queue::ROOT;
use crate::reservation::Reservation;
use crate::scheduler::Timer;
use crate::vector::Vector;
use crate::{MAXIMUM_LABELS, MAXIMUM_NAME_BYTES, Scheduler};

/// The nodes without a label.
pub(crate) const DEFAULT: Key<Partition> = Key::at(0);
/// Has no nodes. Its accounts rank the default partition's demand for idle room in non-exclusive partitions.
pub(crate) const BORROWED: Key<Partition> = Key::at(1);

/// Quotas lag a change of less than one part in so many by at most `CATCHING_UP`.
const SLIGHT_CHANGE: u64 = 500;
const CATCHING_UP: Duration = Duration::from_secs(1);

/// Never removed, so that keys stay dense: a removed label leaves its record for the next new one.
#[derive(Default)]
pub(crate) struct Partition {
    pub label: Arc<str>,
    pub exclusive: bool,
    pub stirred: bool,
    /// The queues' quotas are out of date.
    pub quotas_stale: bool,
    /// The capacity of open nodes, and what is in use on the others.
    pub size: Vector,
    /// `size` when the quotas were last worked out. Every share is a share of this.
    pub total: Vector,
    /// How many nodes have each [`Availability`](crate::Availability).
    pub node_counts: [u32; 3],
    /// Released containers that are not yet confirmed gone.
    pub draining: u64,
    /// The node in each slot of the two indexes.
    pub slots: Arena<Key<Node>>,
    /// What each node can give now.
    pub room: RoomIndex,
    /// What each node could give once its finite containers end.
    pub potential: RoomIndex,
    pub reservations: Ranking<Reservation>,
    /// Reservations that are not for preemption, which are the ones that are capped.
    pub ordinary_reservations: u32,
    /// Reservations whose nodes have the room.
    pub ripe: BTreeSet<Key<Reservation>>,
}

impl Partition {
    pub fn node_at(&self, slot: usize) -> Key<Node> {
        self.slots[Key::at(slot)]
    }

    pub fn count(&self, availability: crate::Availability) -> u32 {
        self.node_counts[availability as usize]
    }
}

/// Whether [`Scheduler::add_label`] would take the name.
pub fn check_label_name(name: &str) -> Result<(), Refusal> {
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.len() <= MAXIMUM_NAME_BYTES
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    is_plain.then_some(()).ok_or_else(|| {
        RefusalKind::InvalidLabel.because(format!(
            "{name:?} is not a label: one has up to {MAXIMUM_NAME_BYTES} letters, digits, - and _, and starts with a \
             letter or digit"
        ))
    })
}

impl Scheduler {
    /// Declares a label. Asks without a label may borrow the idle room of a partition that is not exclusive.
    pub fn add_label(&mut self, label: &str, exclusive: bool) -> Result<(), Refusal> {
        let refuse = |problem: String| Err(RefusalKind::InvalidLabel.because(format!("label {label:?} {problem}")));
        check_label_name(label)?;
        match self.labels.get(label) {
            Some(known) if self.partitions[*known].exclusive == exclusive => return Ok(()),
            Some(_) => return refuse("exists, and its exclusivity cannot change: remove it first".to_owned()),
            None if self.labels.len() > MAXIMUM_LABELS => {
                return refuse(format!("is past the limit of {MAXIMUM_LABELS}"));
            }
            None => {}
        }
        let spare = self.partitions.iter().skip(2).find(|(_, partition)| partition.label.is_empty()).map(|it| it.0);
        let key = spare.unwrap_or_else(|| self.create_partition());
        self.name_partition(key, label, exclusive);
        self.labels.insert(label.into(), key);
        Ok(())
    }

    /// Forgets a label that no node, queue or application uses.
    pub fn remove_label(&mut self, label: &str) -> Result<(), Refusal> {
        let refuse = |problem: String| Err(RefusalKind::InvalidLabel.because(format!("label {label:?} {problem}")));
        let key = self.partition_named(label)?;
        if key == DEFAULT {
            return refuse("is the default partition's, and cannot be removed".to_owned());
        }
        let names_it =
            |access: &LabelAccess| matches!(access, LabelAccess::Only(all) if all.iter().any(|it| it == label));
        if let Some((_, queue)) = self.queues.iter().find(|(_, queue)| names_it(&queue.rules.labels)) {
            return refuse(format!("is among the accessible-node-labels of queue {}", queue.path));
        }
        if let Some((_, node)) = self.partitions[key].slots.iter().next() {
            return refuse(format!("is still on node {}", self.nodes[*node].id));
        }
        let asked_for = self.demands.iter().any(|(_, demand)| demand.partition == key);
        if asked_for || self.accounts[self.root_account(key)].usage != Usage::default() {
            return refuse("is still asked for by an application".to_owned());
        }
        self.labels.remove(label);
        self.name_partition(key, "", true);
        Ok(())
    }

    fn name_partition(&mut self, key: Key<Partition>, label: &str, exclusive: bool) {
        let partition = &mut self.partitions[key];
        (partition.label, partition.exclusive) = (label.into(), exclusive);
        self.lenders = self.partitions.iter().filter(|(_, it)| !it.exclusive).map(|(key, _)| key).collect();
        self.invalidate_quotas(key);
        self.demands.keys().into_iter().for_each(|demand| self.list_demand(demand));
    }

    pub(crate) fn create_built_in_partitions(&mut self) {
        let keys = [self.create_partition(), self.create_partition()];
        debug_assert_eq!(keys, [DEFAULT, BORROWED]);
        self.labels.insert("".into(), DEFAULT);
    }

    fn create_partition(&mut self) -> Key<Partition> {
        let [room, potential] = [(); 2].map(|()| RoomIndex::new(self.measure.scheduled()));
        let key = self.partitions.insert(Partition { exclusive: true, room, potential, ..Partition::default() });
        for queue in self.queues_from_the_top() {
            let parent = self.queues[queue].parent.map(|parent| self.queues[parent].account(key));
            let account = self.open_account(parent, Owner::Queue(queue), key);
            self.queues[queue].accounts.push(account);
        }
        key
    }

    pub(crate) fn partition_named(&self, label: &str) -> Result<Key<Partition>, Refusal> {
        if label.is_empty() {
            return Ok(DEFAULT);
        }
        self.labels.get(label).copied().ok_or_else(|| {
            let advice = "add it with `yarn rmadmin -addToClusterNodeLabels`";
            RefusalKind::InvalidLabel.because(format!("the cluster has no label {label:?}: {advice}"))
        })
    }

    pub(crate) fn root_account(&self, partition: Key<Partition>) -> Key<Account> {
        self.queues[ROOT].account(partition)
    }

    /// Working out the quotas visits every queue and every user with demand. On a large cluster, whose nodes come and go all
    /// the time, changes too small to matter are gathered first.
    pub(crate) fn note_size(&mut self, key: Key<Partition>) {
        let Partition { size, total, quotas_stale, .. } = self.partitions[key];
        let is_slight = size.zip(total, u64::abs_diff).fits(&Vector(total.0.map(|amount| amount / SLIGHT_CHANGE)));
        if !is_slight {
            self.invalidate_quotas(key);
        } else if !quotas_stale && self.timers.deadline(&Timer::Quotas(key)).is_none() {
            self.timers.set(Timer::Quotas(key), self.now + CATCHING_UP);
        }
    }

    pub(crate) fn invalidate_quotas(&mut self, key: Key<Partition>) {
        self.partitions[key].quotas_stale = true;
        self.partitions[BORROWED].quotas_stale |= !self.partitions[key].exclusive;
        self.stir(key);
    }
}
