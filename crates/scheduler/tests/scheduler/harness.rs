//! A scheduler with a clock, whose nodes and applications act at once.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use heddle_model::queue::{Amount, Capacity, Cause, QueueProperties, QueueReport, QueueSettings, SchedulerSettings};
use heddle_model::{ApplicationId, Ask, Caller, ContainerId, NodeId, Refusal, Resource, Timestamp};
use heddle_scheduler::{Admission, Decision, Placement, Scheduler};

pub fn gigabytes(count: u64) -> Resource {
    Resource::new(count * 1024, 1)
}

pub fn percent(amount: f64) -> Capacity {
    Capacity::Uniform(Amount::Percent(amount))
}

/// A leaf in which one user may take everything.
pub fn queue(name: &str, capacity: f64) -> QueueSettings {
    with(QueueSettings::new(name, percent(capacity)), |it| it.user_limit_factor = Some(-1.0))
}

pub fn with(mut queue: QueueSettings, change: impl FnOnce(&mut QueueProperties)) -> QueueSettings {
    change(&mut queue.properties);
    queue
}

pub fn settings(queues: impl Into<Vec<QueueSettings>>) -> SchedulerSettings {
    let maximum_allocation = Resource::new(1 << 20, 256);
    SchedulerSettings { maximum_allocation, maximum_priority: 10, ..SchedulerSettings::with_queues(queues.into()) }
}

pub fn one_queue() -> SchedulerSettings {
    settings([queue("default", 100.0)])
}

pub fn node(number: usize) -> NodeId {
    NodeId::new(format!("n{number}"), 1)
}

/// The argument of [`node`] for the node that a container was placed on.
pub fn node_of(scheduler: &Scheduler, placement: &Placement) -> usize {
    (0..1000).find(|number| scheduler.node_number(&node(*number)) == Some(placement.node)).unwrap()
}

pub struct Cluster {
    pub scheduler: Scheduler,
    pub now: Timestamp,
    pub running: BTreeMap<ContainerId, Placement>,
    pub warned: BTreeSet<ContainerId>,
    /// Every decision so far.
    pub decisions: Vec<Decision>,
    nodes: usize,
    applications: u32,
}

impl Cluster {
    /// With `nodes` nodes of `size` gigabytes in the default partition.
    pub fn new(settings: SchedulerSettings, nodes: usize, size: u64) -> Self {
        let mut cluster = Self {
            scheduler: Scheduler::new(settings, 0).unwrap(),
            now: Timestamp(1_000_000),
            running: BTreeMap::new(),
            warned: BTreeSet::new(),
            decisions: Vec::new(),
            nodes: 0,
            applications: 0,
        };
        for _ in 0..nodes {
            cluster.add_node("/rack", &Resource::new(size * 1024, size), "");
        }
        cluster
    }

    pub fn add_node(&mut self, rack: &str, capacity: &Resource, label: &str) -> NodeId {
        self.scheduler.add_node(node(self.nodes), rack, capacity, label).unwrap();
        self.nodes += 1;
        self.settle();
        node(self.nodes - 1)
    }

    pub fn next_id(&mut self) -> ApplicationId {
        self.applications += 1;
        ApplicationId { cluster_timestamp: 1, sequence: self.applications }
    }

    /// Admits an application as `template` describes it, but for its id, and starts its first attempt.
    pub fn submit(&mut self, template: Admission<'_>) -> Result<ApplicationId, Refusal> {
        let id = self.next_id();
        self.scheduler.admit(Admission { id, ..template })?;
        self.scheduler.start_attempt(id.attempt(1), template.master, &[], self.now)?;
        self.settle();
        Ok(id)
    }

    /// An application without a master.
    pub fn start(&mut self, user: &str, queue: &str) -> ApplicationId {
        self.submit(admission(&Caller::named(user), queue)).unwrap()
    }

    pub fn start_with_master(&mut self, user: &str, queue: &str, size: u64) -> ApplicationId {
        let master = [Ask::anywhere(0, gigabytes(size), 1)];
        self.submit(Admission { master: &master, ..admission(&Caller::named(user), queue) }).unwrap()
    }

    /// Starts an application that asks for `count` containers of `size` gigabytes.
    pub fn run(&mut self, user: &str, queue: &str, size: u64, count: u32) -> ApplicationId {
        let id = self.start(user, queue);
        self.ask(id, size, count);
        id
    }

    pub fn ask(&mut self, id: ApplicationId, size: u64, count: u32) {
        self.send(id, &[Ask::anywhere(1, gigabytes(size), count)]);
    }

    pub fn send(&mut self, id: ApplicationId, asks: &[Ask]) {
        self.scheduler.update_asks(id, asks, self.now).unwrap();
        self.settle();
    }

    /// Schedules to rest, delivering grants and carrying out kills.
    pub fn settle(&mut self) {
        loop {
            let more = self.scheduler.schedule(self.now, 100);
            self.scheduler.check_invariants().unwrap();
            let decisions: Vec<_> = std::iter::from_fn(|| self.scheduler.poll_decision()).collect();
            if decisions.is_empty() && !more {
                return;
            }
            decisions.into_iter().for_each(|decision| self.carry_out(decision));
        }
    }

    fn carry_out(&mut self, decision: Decision) {
        match &decision {
            Decision::Granted(placement) => {
                self.scheduler.mark_delivered(placement.id.application());
                assert!(self.running.insert(placement.id, placement.clone()).is_none());
            }
            Decision::Warned { id } => assert!(self.warned.insert(*id)),
            Decision::Spared { id } => assert!(self.warned.remove(id)),
            Decision::Preempt { id } => {
                assert!(self.warned.remove(id), "{id} was killed without a warning");
                self.running.remove(id);
                self.scheduler.free(*id);
            }
            Decision::Resized { .. } | Decision::GangTimedOut { .. } => {}
        }
        self.decisions.push(decision);
    }

    /// Lets time pass, stopping at each deadline.
    pub fn wait(&mut self, seconds: u64) {
        let end = self.now + Duration::from_secs(seconds);
        while self.now < end {
            self.now = self.scheduler.next_deadline().map_or(end, |deadline| deadline.min(end));
            self.settle();
        }
    }

    pub fn containers(&self, id: ApplicationId) -> Vec<ContainerId> {
        self.running.keys().filter(|container| container.application() == id).copied().collect()
    }

    pub fn held(&self, id: ApplicationId) -> usize {
        self.containers(id).len()
    }

    /// The numbers of the nodes of the application's containers, oldest container first.
    pub fn nodes_of(&self, id: ApplicationId) -> Vec<usize> {
        self.containers(id).iter().map(|container| node_of(&self.scheduler, &self.running[container])).collect()
    }

    pub fn end(&mut self, container: ContainerId) {
        self.running.remove(&container);
        self.warned.remove(&container);
        self.scheduler.free(container);
        self.settle();
    }

    /// Ends the application's oldest container.
    pub fn end_one(&mut self, id: ApplicationId) {
        self.end(self.containers(id)[0]);
    }

    /// Ends the application and all its containers in one step.
    pub fn finish(&mut self, id: ApplicationId) {
        self.scheduler.remove_application(id);
        for container in self.containers(id) {
            self.running.remove(&container);
            self.scheduler.free(container);
        }
        self.settle();
    }

    pub fn cause(&self, id: ApplicationId) -> Cause {
        self.scheduler.why(id, self.now).remove(0).cause
    }

    pub fn explanation(&self, id: ApplicationId) -> String {
        self.scheduler.why(id, self.now)[0].to_string()
    }

    pub fn reserved(&self) -> u64 {
        self.scheduler.partition_reports().iter().map(|report| report.reserved_containers).sum()
    }

    pub fn kills(&self) -> usize {
        self.decisions.iter().filter(|decision| matches!(decision, Decision::Preempt { .. })).count()
    }

    pub fn report(&self, path: &str) -> Option<QueueReport> {
        self.scheduler.queue_reports().into_iter().find(|report| report.path == path)
    }

    pub fn guarantee(&self, path: &str) -> u64 {
        self.report(path).unwrap().default_partition.guaranteed.memory_mb
    }
}

/// For `Cluster::submit`, which gives it an id.
pub fn admission<'a>(caller: &'a Caller, queue: &'a str) -> Admission<'a> {
    Admission { queue: Some(queue), ..Admission::new(ApplicationId { cluster_timestamp: 0, sequence: 0 }, caller) }
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}
