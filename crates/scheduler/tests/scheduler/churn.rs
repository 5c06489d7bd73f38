//! Seeded runs of every call in any order. `SEEDS=1000..2000` runs other seeds.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use heddle_model::queue::{
    AutoCreation, Calculator, Gang, IntraQueueOrder, Ordering, QueueSettings, SchedulerSettings,
};
use heddle_model::{
    ApplicationId, Ask, BlacklistChange, Caller, Constraint, ContainerId, NodeId, Place, Resource, SchedulingRequest,
    Scope, Target, Timestamp,
};
use heddle_scheduler::{Admission, Availability, Decision, Restored, Scheduler};

use crate::harness::{node, percent, queue, settings, with};

const NODES: usize = 7;
const QUEUES: [&str; 6] = ["a1", "a2", "b", "root.auto.x", "root.auto.y.z", "root.legacy.x"];
const LABELS: [&str; 4] = ["", "", "own", "lent"];

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

fn random_settings(random: &mut Rng, calculator: Calculator) -> SchedulerSettings {
    let mut sized = |name, capacity: f64, is_leaf: bool| {
        with(queue(name, capacity), |it| {
            for label in LABELS {
                it.partition_mut(label).capacity = Some(percent(capacity));
                it.partition_mut(label).maximum = Some(percent(pick(random, &[60.0, 100.0, 100.0])));
            }
            it.ordering = random.bool().then_some(if is_leaf { Ordering::Fair } else { Ordering::PriorityUtilization });
            it.priority = Some(random.i32(0..2));
            it.minimum_user_limit_percent = Some(pick(random, &[100.0, 25.0]));
            it.user_limit_factor = Some(pick(random, &[-1.0, 1.0, 3.0]));
            it.user_weights.insert("u0".to_owned(), pick(random, &[1.0, 0.5]));
            it.maximum_parallel_applications = pick(random, &[None, None, Some(2)]);
        })
    };
    let a =
        QueueSettings { children: vec![sized("a1", 50.0, true), sized("a2", 50.0, true)], ..sized("a", 40.0, false) };
    let flexible = AutoCreation::Flexible { maximum_queues: 9, maximum_depth: 2 };
    let template = Box::new(queue("", 60.0).properties);
    let legacy = AutoCreation::Legacy { template, maximum_queues: 9, refuse_beyond_capacity: false };
    let auto = QueueSettings { auto_creation: flexible, ..sized("auto", 20.0, false) };
    let legacy = QueueSettings { auto_creation: legacy, ..sized("legacy", 10.0, false) };
    let mut settings = SchedulerSettings { calculator, ..settings([a, sized("b", 30.0, true), auto, legacy]) };
    settings.maximum_parallel_applications_per_user = pick(random, &[None, Some(3)]);
    settings.master_share = pick(random, &[0.1, 0.5]);
    settings.queue_expiry = Duration::from_secs(20);
    settings.reservation.node_share = pick(random, &[0.0, 0.1, 0.6]);
    settings.reservation.patience = Duration::from_secs(10);
    let preemption = &mut settings.preemption;
    (preemption.enabled, preemption.within_queues) = (random.u8(..4) > 0, random.bool());
    (preemption.balance_beyond_guarantees, preemption.balance_wait_before_kill) =
        (random.bool(), Duration::from_secs(9));
    (preemption.share_per_round, preemption.natural_termination_factor) = pick(random, &[(0.1, 0.2), (1.0, 1.0)]);
    preemption.within_queue_order = pick(random, &[IntraQueueOrder::UserLimitFirst, IntraQueueOrder::PriorityFirst]);
    preemption.wait_before_kill = Duration::from_secs(4);
    settings
}

struct Churn {
    random: Rng,
    scheduler: Scheduler,
    now: Timestamp,
    applications: Vec<ApplicationId>,
    serial: u32,
    /// Until they are freed.
    containers: BTreeMap<ContainerId, NodeId>,
    warned: BTreeSet<ContainerId>,
    log: Vec<Decision>,
}

impl Churn {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let calculator = pick(&mut random, &[Calculator::Memory, Calculator::Dominant]);
        let mut scheduler = Scheduler::new(random_settings(&mut random, calculator), 1).unwrap();
        scheduler.add_label("own", true).unwrap();
        scheduler.add_label("lent", random.bool()).unwrap();
        let (applications, containers, warned, log) = Default::default();
        let mut churn = Self { random, scheduler, now: Timestamp(0), applications, serial: 0, containers, warned, log };
        (0..NODES).for_each(|number| churn.add_node(number));
        churn
    }

    fn size(&mut self) -> Resource {
        Resource::new(pick(&mut self.random, &[1000, 1024, 2048, 3072, 5120]), self.random.u64(1..4))
    }

    fn place(&mut self) -> String {
        if self.random.u8(..3) == 0 {
            format!("/r{}", self.random.u8(..3))
        } else {
            format!("n{}", self.random.usize(..NODES))
        }
    }

    fn add_node(&mut self, number: usize) {
        let capacity = Resource::new(self.random.u64(4..11) * 1024, self.random.u64(4..11));
        let label = if number < 4 { "" } else { pick(&mut self.random, &LABELS) };
        self.scheduler.add_node(node(number), &format!("/r{}", number % 2), &capacity, label).ok();
    }

    fn change_node(&mut self) {
        let number = self.random.usize(..NODES);
        let states = [Availability::Open, Availability::Open, Availability::Unhealthy, Availability::Draining];
        match self.random.u8(..8) {
            0 => {
                self.scheduler.remove_node(&node(number));
                self.containers.retain(|_, on| *on != node(number));
            }
            1 => self.scheduler.resize_node(&node(number), &Resource::new(self.random.u64(2..11) * 1024, 8)),
            2 => drop(self.scheduler.set_node_partition(&node(number), pick(&mut self.random, &LABELS))),
            3 | 4 => self.scheduler.set_node_state(&node(number), pick(&mut self.random, &states)),
            _ => self.add_node(number),
        }
    }

    fn start_attempt(&mut self, id: ApplicationId) {
        self.serial += 1;
        let master: Vec<_> = self.random.bool().then(|| Ask::anywhere(0, self.size(), 1)).into_iter().collect();
        let avoid = [self.place()];
        self.scheduler.start_attempt(id.attempt(self.serial), &master, &avoid, self.now).unwrap();
    }

    fn admit(&mut self) {
        self.serial += 1;
        let id = ApplicationId { cluster_timestamp: 1, sequence: self.serial };
        let caller = Caller::named(&format!("u{}", self.random.u8(..3)));
        let gang = Gang { size: self.random.u32(2..6), timeout: Duration::from_secs(30) };
        let tags = [if self.random.u8(..6) == 0 { gang.tag() } else { "etl".to_owned() }];
        let (queue, priority) = (Some(pick(&mut self.random, &QUEUES)), Some(self.random.i32(0..3)));
        let permanent = self.random.u8(..6) == 0;
        if self
            .scheduler
            .admit(Admission { queue, priority, permanent, tags: &tags, ..Admission::new(id, &caller) })
            .is_ok()
        {
            self.applications.push(id);
            self.start_attempt(id);
        }
    }

    fn ask(&mut self, id: ApplicationId) {
        let mut asks = vec![Ask::anywhere(self.random.i32(0..2), self.size(), self.random.u32(..8))];
        asks[0].partition = Some(pick(&mut self.random, &["", "", "", "", "own", "lent"]).into());
        for _ in 0..pick(&mut self.random, &[0, 0, 1, 3]) {
            let (place, count) = (Place::parse(&self.place()), self.random.u32(..9));
            asks.push(Ask { place, count, relax_locality: self.random.u8(..4) > 0, ..asks[0].clone() });
            asks[0].relax_locality = self.random.u8(..4) > 0;
        }
        self.scheduler.update_asks(id, &asks, self.now).ok();
    }

    fn constraint(&mut self) -> Constraint {
        let namespace = pick(&mut self.random, &["self", "not-self", "all", "app-tag/etl"]).to_owned();
        let tags = Target::Tags { namespace, tags: vec![pick(&mut self.random, &["x", "y"]).into()] };
        let (minimum, maximum) = pick(&mut self.random, &[(0, 0), (0, 0), (0, 1), (1, u32::MAX)]);
        let host = Target::Host(node(self.random.usize(..NODES)).host);
        match self.random.u8(..8) {
            0 => Constraint::And(vec![self.constraint(), self.constraint()]),
            1 => Constraint::DelayedOr(vec![
                (self.constraint(), Duration::from_secs(2)),
                (self.constraint(), Duration::ZERO),
            ]),
            2 => Constraint::Single { scope: Scope::Node, targets: vec![host], minimum: 1, maximum: u32::MAX },
            _ => Constraint::Single {
                scope: pick(&mut self.random, &[Scope::Node, Scope::Rack]),
                targets: vec![tags],
                minimum,
                maximum,
            },
        }
    }

    fn change_application(&mut self, id: ApplicationId) {
        let admin = Caller::named("admin");
        match self.random.u8(..32) {
            0 | 1 => {
                self.scheduler.remove_application(id);
                self.applications.retain(|other| *other != id);
            }
            2 => self.scheduler.withdraw(id),
            3 | 4 => self.start_attempt(id),
            5 => drop(self.scheduler.move_application(id, pick(&mut self.random, &QUEUES), &admin)),
            6 => drop(self.scheduler.set_priority(id, self.random.i32(0..3), &admin)),
            7 | 8 => {
                let change = BlacklistChange { add: vec![self.place()], remove: vec![self.place(), self.place()] };
                self.scheduler.update_blacklist(id, &change).ok();
            }
            9..14 => {
                let (constraint, tags) = (Some(self.constraint()), vec![pick(&mut self.random, &["x", "y"]).into()]);
                let (size, count, request_id) = (self.size(), self.random.u32(..5), self.random.i64(0..2));
                let request = SchedulingRequest { priority: 1, request_id, size, count, tags, constraint };
                self.scheduler.update_scheduling_requests(id, &[request], self.now).ok();
            }
            14..22 => self.scheduler.mark_delivered(id),
            22 => {
                self.serial += 1;
                let (id, on) =
                    (ContainerId::new(id.attempt(1), 0, self.serial.into()), node(self.random.usize(..NODES)));
                let restored = Restored { id, node: &on, size: &self.size(), is_master: self.random.bool(), tags: &[] };
                if self.scheduler.restore(restored).is_ok() {
                    self.containers.insert(id, on);
                }
            }
            _ => self.ask(id),
        }
    }

    fn change_container(&mut self, id: ContainerId) {
        match self.random.u8(..6) {
            0 => self.scheduler.release(id),
            1 => {
                let size = self.size();
                self.scheduler.request_resize(id, &size, self.now).ok();
            }
            _ => {
                self.scheduler.free(id);
                self.containers.remove(&id);
            }
        }
    }

    fn step(&mut self) {
        let container = self.containers.keys().nth(self.random.usize(..self.containers.len().max(1))).copied();
        let application = self.applications.get(self.random.usize(..self.applications.len().max(1))).copied();
        match (self.random.u8(..100), application, container) {
            (0, ..) => {
                let settings = random_settings(&mut self.random, self.scheduler.settings().calculator);
                self.scheduler.refresh(settings).unwrap();
            }
            (1..4, ..) => self.scheduler.set_paused(self.random.u8(..6) == 0),
            (4..9, ..) => self.change_node(),
            (9..16, ..) if self.applications.len() < 12 => self.admit(),
            (16..65, Some(id), _) => self.change_application(id),
            (65..85, _, Some(id)) => self.change_container(id),
            _ => self.now = self.now + Duration::from_millis(self.random.u64(..4000)),
        }
        self.take_decisions();
        self.scheduler.check_invariants().unwrap();
        if self.random.u8(..4) > 0 {
            self.scheduler.schedule(self.now, pick(&mut self.random, &[1, 3, 1000, 1000, 1000]));
            self.take_decisions();
            self.scheduler.check_invariants().unwrap();
        }
        if let Some(id) = application {
            self.scheduler.why(id, self.now);
            self.scheduler.headroom(id);
        }
    }

    fn take_decisions(&mut self) {
        while let Some(decision) = self.scheduler.poll_decision() {
            match &decision {
                Decision::Granted(it) => {
                    let node = node(crate::harness::node_of(&self.scheduler, it));
                    assert!(self.containers.insert(it.id, node).is_none(), "{it:?}");
                }
                Decision::Warned { id } => assert!(self.warned.insert(*id), "{id}"),
                Decision::Spared { id } | Decision::Preempt { id } => assert!(self.warned.remove(id), "{id}"),
                Decision::Resized { .. } | Decision::GangTimedOut { .. } => {}
            }
            self.log.push(decision);
        }
    }

    /// Runs for this long with nothing happening but kills, and returns how many there were.
    fn rest(&mut self, seconds: u64) -> usize {
        let (end, mut kills) = (self.now + Duration::from_secs(seconds), 0);
        loop {
            let seen = self.log.len();
            assert!(!self.scheduler.schedule(self.now, 100_000));
            self.take_decisions();
            self.applications.iter().for_each(|id| self.scheduler.mark_delivered(*id));
            self.scheduler.check_invariants().unwrap();
            for decision in &self.log[seen..] {
                if let Decision::Preempt { id } = decision {
                    self.scheduler.free(*id);
                    kills += 1;
                }
            }
            if self.log.len() == seen {
                let Some(next) = self.scheduler.next_deadline().filter(|next| *next <= end) else { return kills };
                self.now = next;
            }
        }
    }

    /// With healthy nodes and containers that end, whatever is feasible is granted, and nothing is left afterwards.
    fn drain(&mut self) {
        self.scheduler.set_paused(false);
        self.rest(600);
        for (number, label) in (NODES..).zip(["", "own", "lent"]) {
            self.scheduler.add_node(node(number), "/new", &Resource::new(1 << 17, 128), label).unwrap();
        }
        while !self.applications.is_empty() {
            std::mem::take(&mut self.containers).into_keys().for_each(|id| self.scheduler.free(id));
            self.rest(40);
            let is_infeasible = |reason: &heddle_model::queue::Reason| {
                use heddle_model::queue::Cause::{Constraint, StrictLocality};
                matches!(reason.cause, Constraint { .. } | StrictLocality { .. })
            };
            let is_done = |id: &ApplicationId| self.scheduler.why(*id, self.now).iter().all(is_infeasible);
            let (done, waiting): (Vec<_>, Vec<_>) = self.applications.iter().copied().partition(is_done);
            let stall = || waiting.iter().map(|id| self.scheduler.why(*id, self.now)).collect::<Vec<_>>();
            assert!(!done.is_empty() || !self.containers.is_empty(), "stalled: {:#?}", stall());
            done.into_iter().for_each(|id| self.scheduler.remove_application(id));
            self.applications = waiting;
        }
        std::mem::take(&mut self.containers).into_keys().for_each(|id| self.scheduler.free(id));
        self.rest(600);
        assert_eq!(self.scheduler.next_deadline(), None);
        for report in self.scheduler.queue_reports() {
            let usage = &report.default_partition;
            assert!(!report.is_auto_created && usage.used.is_zero() && usage.pending.is_zero(), "{report:?}");
        }
    }
}

fn run(seed: u64) -> Vec<Decision> {
    println!("seed {seed}");
    let mut churn = Churn::new(seed);
    (0..400).for_each(|_| churn.step());
    churn.drain();
    churn.log
}

#[test]
#[expect(clippy::disallowed_methods, reason = "the test, not the scheduler, reads its seeds")]
fn invariants_hold_at_every_step_and_feasible_demand_is_met() {
    let seeds = std::env::var("SEEDS").unwrap_or_else(|_| "0..12".to_owned());
    let (first, last) = seeds.split_once("..").unwrap();
    let decisions: Vec<_> = (first.parse().unwrap()..last.parse().unwrap()).flat_map(run).collect();
    let kinds: Vec<_> = decisions.iter().map(std::mem::discriminant).collect();
    let distinct = kinds.iter().enumerate().filter(|(position, kind)| !kinds[..*position].contains(kind));
    assert_eq!(distinct.count(), 6, "the runs should reach every kind of decision");
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(run(7), run(7));
}
