//! The scheduler's state, and the step that turns changes into decisions.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use heddle_model::queue::SchedulerSettings;
use heddle_model::{ApplicationId, NodeId, Refusal, Timers, Timestamp};
use rustc_hash::FxHashMap;

use crate::account::Account;
use crate::activation::Activation;
use crate::application::{Application, Member};
use crate::container::Container;
use crate::demand::{Demand, Gangs, Growths, Sleepers, TagCounts};
use crate::index::{Arena, Key, Lookup, Rankings};
use crate::node::Node;
use crate::partition::{BORROWED, Partition};
use crate::queue::Queue;
use crate::reservation::Reservation;
use crate::vector::{Measure, Vector};
use crate::{Decision, validate};

/// Decides which application gets which room.
///
/// Tell it what happened, through any of its `&mut` methods. Then call [`schedule`](Self::schedule) until it returns
/// false, and drain [`poll_decision`](Self::poll_decision) before telling it more. Call `schedule` again at
/// [`next_deadline`](Self::next_deadline). Reads show limits as of the last `schedule`.
///
/// Calls that return nothing ignore an id that they do not know.
pub struct Scheduler {
    pub(crate) settings: SchedulerSettings,
    pub(crate) measure: Measure,
    pub(crate) epoch: u32,
    pub(crate) now: Timestamp,
    pub(crate) paused: bool,
    /// Something has changed that may let demand be met.
    pub(crate) stirred: bool,
    /// Orders whatever goes by age.
    serial: u64,
    /// Where preemption goes on looking through the nodes.
    pub(crate) next_preempted_slot: usize,
    /// Served first in the next step, so that a busy partition cannot use up every budget.
    next_partition: usize,
    pub(crate) timers: Timers<Timer>,
    pub(crate) decisions: VecDeque<Decision>,

    pub(crate) partitions: Arena<Partition>,
    pub(crate) labels: BTreeMap<Arc<str>, Key<Partition>>,
    /// The non-exclusive partitions.
    pub(crate) lenders: Vec<Key<Partition>>,
    pub(crate) nodes: Arena<Node>,
    pub(crate) node_keys: FxHashMap<NodeId, Key<Node>>,
    /// The nodes of each host and each rack. Racks' names start with a slash.
    pub(crate) places: FxHashMap<Arc<str>, BTreeSet<Key<Node>>>,
    /// How many nodes have each capacity.
    pub(crate) node_sizes: BTreeMap<Vector, u32>,
    /// The most of each type in `node_sizes`.
    pub(crate) largest_node: Vector,

    pub(crate) queues: Arena<Queue>,
    pub(crate) queue_paths: BTreeMap<Arc<str>, Key<Queue>>,
    pub(crate) queue_names: BTreeMap<Arc<str>, Vec<Key<Queue>>>,
    /// Auto-created queues that may have become empty, whose expiry starts at the next step.
    pub(crate) emptied_queues: BTreeSet<Key<Queue>>,
    pub(crate) members: Arena<Member>,
    pub(crate) applications: Arena<Application>,
    pub(crate) application_keys: FxHashMap<ApplicationId, Key<Application>>,
    pub(crate) activation: Activation,

    pub(crate) accounts: Arena<Account>,
    pub(crate) ranked_accounts: Rankings<Account>,
    /// By depth, the accounts whose place in their parent's ranking may be out of date.
    pub(crate) stale_accounts: Vec<Vec<Key<Account>>>,
    pub(crate) demands: Arena<Demand>,
    /// Demand as ranked in its own partition, and for borrowing.
    pub(crate) ranked_demands: [Rankings<Demand>; 2],
    pub(crate) sleepers: Sleepers,
    pub(crate) gangs: Gangs,
    pub(crate) growths: Growths,

    pub(crate) containers: Arena<Container>,
    pub(crate) container_keys: Lookup<Container>,
    pub(crate) tags: TagCounts,
    pub(crate) reservations: Arena<Reservation>,
    pub(crate) ranked_reservations: Rankings<Reservation>,
}

/// Whoever removes a record cancels its timers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    /// A locality wait or a delayed constraint runs out.
    Wake(Key<Demand>),
    /// Demand whose reservation lapsed may reserve again.
    Rested(Key<Demand>),
    Reservation(Key<Reservation>),
    GangTimeout(Key<Application>),
    GangRetry(Key<Application>),
    QueueExpiry(Key<Queue>),
    /// Quotas catch up with a small change in the partition's size.
    Quotas(Key<Partition>),
    Masters,
    Preemption,
}

impl Scheduler {
    /// An empty cluster. `epoch` counts the manager's restarts, and goes into every container id.
    pub fn new(settings: SchedulerSettings, epoch: u32) -> Result<Self, Refusal> {
        validate(&settings)?;
        let mut scheduler = Self {
            measure: Measure::new(&settings),
            settings,
            epoch,
            now: Timestamp::default(),
            paused: false,
            stirred: false,
            serial: 0,
            next_preempted_slot: 0,
            next_partition: 0,
            timers: Timers::default(),
            decisions: VecDeque::new(),
            partitions: Arena::default(),
            labels: BTreeMap::new(),
            lenders: Vec::new(),
            nodes: Arena::default(),
            node_keys: FxHashMap::default(),
            places: FxHashMap::default(),
            node_sizes: BTreeMap::new(),
            largest_node: Vector::ZERO,
            queues: Arena::default(),
            queue_paths: BTreeMap::new(),
            queue_names: BTreeMap::new(),
            emptied_queues: BTreeSet::new(),
            members: Arena::default(),
            applications: Arena::default(),
            application_keys: FxHashMap::default(),
            activation: Activation::default(),
            accounts: Arena::default(),
            ranked_accounts: Rankings::default(),
            stale_accounts: Vec::new(),
            demands: Arena::default(),
            ranked_demands: Default::default(),
            sleepers: Sleepers::default(),
            gangs: Gangs::default(),
            growths: Growths::default(),
            containers: Arena::default(),
            container_keys: Lookup::default(),
            tags: TagCounts::default(),
            reservations: Arena::default(),
            ranked_reservations: Rankings::default(),
        };
        scheduler.create_built_in_partitions();
        scheduler.apply_queue_settings();
        Ok(scheduler)
    }

    /// The settings in force.
    pub fn settings(&self) -> &SchedulerSettings {
        &self.settings
    }

    /// While paused, nothing is granted, preempted or timed out. It is for the time after a restart, until the known
    /// nodes have reported their containers.
    pub fn set_paused(&mut self, paused: bool) {
        self.paused = paused;
        self.stir_everything();
    }

    /// Makes about `budget` decisions at most, and returns true if there may be more to make.
    pub fn schedule(&mut self, now: Timestamp, mut budget: usize) -> bool {
        self.now = now;
        if self.paused {
            self.update_quotas();
            return false;
        }
        if self.stirred {
            self.gangs.note_change();
        }
        loop {
            if self.stirred {
                self.step(&mut budget);
            } else if let Some((_, timer)) = self.timers.take_due(now) {
                // Timers fire only at rest, so that nothing lapses or is killed that free room could have served.
                self.fire(timer);
                budget = budget.saturating_sub(1);
            } else {
                return false;
            }
            if budget == 0 {
                return true;
            }
        }
    }

    /// The next decision, in the order in which they were made.
    pub fn poll_decision(&mut self) -> Option<Decision> {
        self.decisions.pop_front()
    }

    /// Those that [`poll_decision`](Self::poll_decision) has yet to give.
    pub fn decisions(&self) -> impl Iterator<Item = &Decision> {
        self.decisions.iter()
    }

    /// When `schedule` has work to do even if nothing else happens.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.timers.first_deadline().filter(|_| !self.paused)
    }

    fn step(&mut self, budget: &mut usize) {
        self.stirred = false;
        self.update_quotas();
        self.start_queue_expiries();
        self.activate_applications();
        self.wake_for_grown_nodes();
        self.rouse_sleepers();
        self.wake_gangs();
        self.serve_growths();
        let count = self.partitions.len();
        for index in (self.next_partition..count).chain(0..self.next_partition) {
            let partition = Key::at(index);
            if partition != BORROWED && self.partitions[partition].stirred {
                self.serve_partition(partition, budget);
                if *budget == 0 {
                    self.next_partition = (index + 1) % count;
                    self.stirred = true;
                    return;
                }
            }
        }
        if !self.stirred {
            self.serve_borrowers(budget);
            self.arm_master_check();
            self.arm_preemption();
        }
    }

    pub(crate) fn stir(&mut self, partition: Key<Partition>) {
        self.partitions[partition].stirred = true;
        self.stirred = true;
    }

    pub(crate) fn stir_everything(&mut self) {
        self.partitions.keys().into_iter().for_each(|partition| self.stir(partition));
    }

    pub(crate) fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn fire(&mut self, timer: Timer) {
        match timer {
            Timer::Wake(demand) => self.wake(demand),
            Timer::Rested(demand) => self.end_rest(demand),
            Timer::Reservation(reservation) => self.review_reservation(reservation),
            Timer::GangTimeout(application) => self.time_gang_out(application),
            Timer::GangRetry(application) => self.wake_gang(application),
            Timer::QueueExpiry(queue) => self.remove_unused_queues(queue),
            Timer::Quotas(partition) => self.invalidate_quotas(partition),
            Timer::Masters => self.check_masters_again(),
            Timer::Preemption => self.run_preemption_round(),
        }
        // One gang's retry is no news to another, or two that cannot be placed would keep each other awake.
        if self.stirred && !matches!(timer, Timer::GangRetry(_)) {
            self.gangs.note_change();
        }
    }
}
