//! A cluster with as many applications as nodes, and a leaf queue for every ten of them.

use std::collections::VecDeque;
use std::time::Duration;

use fastrand::Rng;
use heddle_model::queue::{Amount, Capacity, QueueSettings, SchedulerSettings};
use heddle_model::{ApplicationId, Ask, Caller, ContainerId, NodeId, Resource, Timestamp};
use heddle_scheduler::{Admission, Decision, Scheduler};

pub const LABELS: [&str; 4] = ["", "ssd", "gpu", "spare"];
/// Containers of the usual size on one node.
pub const SLOTS: usize = 32;
pub const USUAL: Resource = Resource::new(4096, 1);

/// What a workload may change before the cluster is built.
pub struct Shape {
    pub settings: SchedulerSettings,
    /// How many of `LABELS` the nodes are spread over.
    pub partitions: usize,
    /// How many leaves the applications are spread over.
    pub busy_leaves: usize,
    pub users: usize,
}

pub struct World {
    pub scheduler: Scheduler,
    pub random: Rng,
    pub now: Timestamp,
    pub nodes: Vec<NodeId>,
    /// Oldest first. Some may have been preempted or lost since.
    pub running: VecDeque<ContainerId>,
    pub granted: u64,
    partitions: usize,
}

fn queues(leaves: usize) -> Vec<QueueSettings> {
    let queue = |number: usize, children| {
        let mut queue = QueueSettings { name: format!("q{number}"), children, ..QueueSettings::default() };
        for label in LABELS {
            queue.properties.partition_mut(label).capacity = Some(Capacity::Uniform(Amount::Weight(1.0)));
        }
        queue
    };
    let group = |number| queue(number, (0..10).map(|leaf| queue(leaf, Vec::new())).collect());
    (0..10).map(|number| queue(number, (0..leaves / 100).map(group).collect())).collect()
}

pub fn application(number: usize) -> ApplicationId {
    ApplicationId { cluster_timestamp: 1, sequence: number as u32 }
}

pub fn rack(node: usize) -> String {
    format!("/rack{}", node / 40)
}

impl World {
    pub fn new(nodes: usize, prepare: fn(&mut Shape)) -> Self {
        let leaves = (nodes / 10).max(100);
        let mut settings = SchedulerSettings::with_queues(queues(leaves));
        (settings.maximum_allocation, settings.user_limit_factor) = (Resource::new(1 << 17, 32), 100.0);
        settings.maximum_applications_per_queue = Some(10_000);
        let mut shape = Shape { settings, partitions: 1, busy_leaves: leaves, users: 3 };
        prepare(&mut shape);
        let mut world = Self {
            scheduler: Scheduler::new(shape.settings, 0).expect("the settings are valid"),
            random: Rng::with_seed(1),
            now: Timestamp(0),
            nodes: (0..nodes).map(|number| NodeId::new(format!("worker{number}.example.org"), 45454)).collect(),
            running: VecDeque::new(),
            granted: 0,
            partitions: shape.partitions,
        };
        for label in &LABELS[1..shape.partitions] {
            world.scheduler.add_label(label, *label != "spare").expect("the label is valid");
        }
        (0..nodes).for_each(|number| world.add_node(number));
        for number in 0..nodes {
            let (leaf, user) = (number % shape.busy_leaves, number / shape.busy_leaves % shape.users);
            let queue = format!("root.q{}.q{}.q{}", leaf % 10, leaf / 100, leaf / 10 % 10);
            let (id, caller) = (application(number), Caller::named(&format!("user{user}")));
            world
                .scheduler
                .admit(Admission { queue: Some(&queue), ..Admission::new(id, &caller) })
                .expect("it is admitted");
            world.scheduler.start_attempt(id.attempt(1), &[], &[], world.now).expect("it starts");
        }
        world
    }

    pub fn add_node(&mut self, number: usize) {
        let (capacity, label) = (USUAL.times(SLOTS as u64), LABELS[number % self.partitions]);
        self.scheduler.add_node(self.nodes[number].clone(), &rack(number), &capacity, label).expect("the node is new");
    }

    pub fn any_application(&mut self) -> ApplicationId {
        application(self.random.usize(..self.nodes.len()))
    }

    pub fn ask(&mut self, id: ApplicationId, asks: &[Ask]) {
        self.scheduler.update_asks(id, asks, self.now).expect("the ask is valid");
    }

    /// Ends the oldest containers, as when a master releases them and their nodes then confirm it.
    pub fn end(&mut self, count: usize) {
        for id in self.running.drain(..count.min(self.running.len())) {
            self.scheduler.release(id);
            self.scheduler.free(id);
        }
    }

    /// Ends containers until they fill no more than this percentage of the usual slots.
    pub fn keep_filled(&mut self, percent: usize) {
        self.end(self.running.len().saturating_sub(self.nodes.len() * SLOTS * percent / 100));
    }

    /// Lets a millisecond pass, schedules to rest, and delivers the grants.
    pub fn schedule(&mut self) {
        self.now = self.now + Duration::from_millis(1);
        loop {
            let (more, before) = (self.scheduler.schedule(self.now, 1024), self.running.len());
            while let Some(decision) = self.scheduler.poll_decision() {
                match decision {
                    Decision::Granted(placement) => self.running.push_back(placement.id),
                    Decision::Preempt { id } => self.scheduler.free(id),
                    _ => {}
                }
            }
            let mut last = None;
            for id in self.running.range(before..).map(|container| container.application()) {
                if last.replace(id) != Some(id) {
                    self.scheduler.mark_delivered(id);
                }
            }
            self.granted += (self.running.len() - before) as u64;
            if !more {
                return;
            }
        }
    }
}
