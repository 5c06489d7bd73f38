//! The event loop, and the checks that span all actors.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use heddle_model::{ApplicationId, AttemptId, ContainerId, NodeState, Timestamp};

use crate::manager::Manager;
use crate::master::Master;
use crate::node::Node;
use crate::service::Services;
use crate::site::Site;

const FAULTY_PHASE: Duration = Duration::from_secs(120);
/// Far more than the largest backlog needs, so that only a stall reaches it.
const HEALING_PHASE: Duration = Duration::from_secs(3600);

pub(crate) type Checked = Result<(), String>;

#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub seed: u64,
    pub trace: bool,
    pub sabotage: Option<Sabotage>,
}

/// A promise that the core's surroundings break on purpose, to show that the checks notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    /// The store says that it has committed, and sometimes has not.
    LyingStore,
    /// Nodes report a container gone while its processes live on.
    EarlyRelease,
    /// A restarted manager reuses its predecessor's epoch.
    RepeatedEpoch,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub steps: u64,
    pub applications: u64,
    pub containers: u64,
    pub preemptions: u64,
    pub faults: u64,
    pub restarts: u32,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { steps, applications, containers, preemptions, faults, restarts } = self;
        write!(
            f,
            "{steps} steps, {applications} applications, {containers} containers, {preemptions} preempted, \
             {faults} faults, {restarts} restarts"
        )
    }
}

#[derive(Debug)]
pub struct Failure {
    pub seed: u64,
    pub step: u64,
    pub problem: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, step, problem } = self;
        write!(f, "step {step}: {problem}\nreplay it: cargo run -p heddle-sim -- --seed {seed} --steps 1 --trace")
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Event {
    Submit,
    Fault,
    /// A command for a service.
    Operate,
    Probe(ContainerId),
    /// The core's own deadline.
    Alarm,
    CommitEnds,
    /// A node's regular heartbeat.
    Beat(usize),
    /// A heartbeat out of turn.
    Nudge(usize),
    ProcessEnds(usize, ContainerId),
    MasterCalls(AttemptId),
}

pub(crate) struct World {
    pub(crate) run: Run,
    pub(crate) random: Rng,
    pub(crate) now: Timestamp,
    events: BTreeMap<(Timestamp, u64), Event>,
    events_planned: u64,
    pub(crate) is_healing: bool,
    pub(crate) site: Site,
    pub(crate) manager: Manager,
    pub(crate) nodes: Vec<Node>,
    pub(crate) masters: BTreeMap<AttemptId, Master>,
    /// Submissions whose success a client has seen.
    pub(crate) acknowledged: BTreeSet<ApplicationId>,
    pub(crate) granted: BTreeSet<ContainerId>,
    pub(crate) services: Services,
    pub(crate) summary: Summary,
}

impl Run {
    pub fn new(seed: u64) -> Self {
        Self { seed, trace: false, sabotage: None }
    }

    pub fn execute(self) -> Result<Summary, Failure> {
        let mut world = World::new(self);
        match world.live() {
            Ok(()) => Ok(world.summary),
            Err(problem) => Err(Failure { seed: self.seed, step: world.summary.steps, problem }),
        }
    }
}

impl World {
    fn new(run: Run) -> Self {
        let (mut random, now) = (Rng::with_seed(run.seed), Timestamp(1_700_000_000_000));
        let site = Site::draw(&mut random);
        Self {
            run,
            now,
            events: BTreeMap::new(),
            events_planned: 0,
            is_healing: false,
            manager: Manager::new(site.settings(&mut random), now),
            nodes: (0..site.nodes).map(|index| Node::new(index, &site, &mut random)).collect(),
            site,
            random,
            masters: BTreeMap::new(),
            acknowledged: BTreeSet::new(),
            granted: BTreeSet::new(),
            services: Services::default(),
            summary: Summary::default(),
        }
    }

    pub(crate) fn plan(&mut self, delay_ms: Range<u64>, event: Event) {
        let at = Timestamp(self.now.0 + self.random.u64(delay_ms));
        self.events_planned += 1;
        self.events.insert((at, self.events_planned), event);
    }

    /// True in `percent` of the calls, while there are faults.
    pub(crate) fn strikes(&mut self, percent: u32) -> bool {
        let strikes = !self.is_healing && self.random.u32(0..100) < percent;
        self.summary.faults += u64::from(strikes);
        strikes
    }

    fn live(&mut self) -> Checked {
        self.label_nodes()?;
        (0..self.nodes.len()).for_each(|index| self.plan(0..1000, Event::Beat(index)));
        self.plan(0..1000, Event::Submit);
        self.plan(0..1000, Event::Fault);
        self.plan(0..1000, Event::Operate);
        let healing_starts = self.now + FAULTY_PHASE;
        while self.now < healing_starts {
            self.next_step()?;
        }
        self.heal()?;
        while let Some(leftover) = self.leftover() {
            if self.now > healing_starts + HEALING_PHASE {
                return Err(format!("the cluster did not drain: {leftover}\n{}", self.waiting()));
            }
            self.next_step()?;
        }
        self.check_acknowledged()
    }

    fn next_step(&mut self) -> Checked {
        let ((at, _), event) = self.events.pop_first().expect("nodes always have a next heartbeat");
        self.now = at;
        self.summary.steps += 1;
        if self.run.trace {
            println!("{} {} {event:?}", self.summary.steps, at.0);
        }
        match event {
            Event::Submit => self.submit(),
            Event::Fault => self.inject_fault(),
            Event::Operate => self.operate(),
            Event::Probe(id) => self.probe(id),
            Event::Alarm => self.sound_alarm(),
            Event::CommitEnds => self.end_commit(),
            Event::Beat(node) => {
                self.plan(900..1100, event);
                self.report(node)
            }
            Event::Nudge(node) => self.report(node),
            Event::ProcessEnds(node, id) => self.end_process(node, id),
            Event::MasterCalls(attempt) => self.master_calls(attempt),
        }?;
        self.manager.cluster.audit()?;
        self.forget_unreachable_copies();
        self.nodes.iter().try_for_each(Node::check_room)
    }

    /// Something that is still there, if the work is not all done and forgotten.
    fn leftover(&mut self) -> Option<String> {
        let (applications, containers, timers) = self.manager.cluster.population();
        let processes = self.nodes.iter().map(Node::load).sum::<usize>();
        if applications + containers + processes > 0 || self.manager.cluster.pending_commit().is_some() {
            return Some(format!("{applications} applications, {containers} containers, {processes} things on nodes"));
        }
        let view = self.view();
        let running = view.nodes.values().filter(|node| node.state == NodeState::Running).count();
        (running != self.nodes.len() || timers != running).then(|| format!("{running} nodes, {timers} timers"))
    }

    fn waiting(&mut self) -> String {
        let view = self.view();
        let live = view.applications.values().filter(|report| report.record.outcome.is_none());
        let lines =
            live.map(|report| format!("{} in {}: {}\n", report.record.id, report.record.queue, report.diagnostics));
        lines.collect()
    }

    pub(crate) fn check_acknowledged(&self) -> Checked {
        match self.acknowledged.iter().find(|id| self.manager.cluster.record(**id).is_none()) {
            Some(id) => Err(format!("{id} was acknowledged, and is lost")),
            None => Ok(()),
        }
    }
}
