//! Manager CPU for one container, from its ask to the master's hearing of its end.
//!
//! Simulated nodes and masters call once a second. Every container is granted with a real
//! token, reported running in one heartbeat and ended in the next, and acknowledged.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use heddle_compat::simulated::{self, Master, Node, NodePlan, Simulation};
use heddle_compat::{Cluster, Plan};
use heddle_model::{Ask, ExitStatus};
use heddle_wire::messages::{AddLabelsRequest, Container, NodeLabel};
use heddle_wire::protocol::admin;
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout};

use super::shape::{Asker, CONTAINER, LABEL, Shape};
use crate::meter::{Processes, microseconds_each};
use crate::probe::Probe;
use crate::setup::Setup;
use crate::table::{Figure, Unit, grouped};

const BEAT: Duration = Duration::from_secs(1);
/// Registrations under way, so that their commits are shared.
const AT_ONCE: usize = 32;

#[derive(Clone, Copy)]
pub struct Load {
    pub nodes: u32,
    pub masters: u32,
    pub queues: u32,
    pub containers_a_second: u32,
    /// Containers that run throughout, besides the short ones.
    pub lasting_containers: u32,
    /// Above 1 only where the usual limit on open files demands it.
    pub nodes_per_connection: u32,
    pub shape: Shape,
}

/// What was seen in the window.
struct Outcome {
    /// `None` if so little of the load was served that heartbeats were nearly all of the cost.
    microseconds_each: Option<f64>,
    percent_of_a_core: f64,
    megabytes: f64,
    slow_call_milliseconds: Option<f64>,
}

impl Load {
    pub const MEDIUM: Self = Self {
        nodes: 1000,
        masters: 200,
        queues: 20,
        containers_a_second: 10_000,
        lasting_containers: 0,
        nodes_per_connection: 1,
        shape: Shape::Plain,
    };
    pub const LARGE: Self = Self { nodes: 2500, masters: 1000, queues: 200, ..Self::MEDIUM };
    pub const HUGE: Self = Self {
        nodes: 10_000,
        masters: 10_000,
        queues: 1000,
        containers_a_second: 50_000,
        nodes_per_connection: 10,
        ..Self::MEDIUM
    };
    pub const VAST: Self = Self {
        nodes: 50_000,
        masters: 1000,
        containers_a_second: 2000,
        lasting_containers: 1_000_000,
        nodes_per_connection: 100,
        ..Self::HUGE
    };

    pub fn reduced(self) -> Self {
        Self {
            nodes: self.nodes / 50,
            masters: self.masters / 50,
            queues: self.queues / 10,
            containers_a_second: 200,
            lasting_containers: self.lasting_containers / 1000,
            ..self
        }
    }

    pub fn cost(self, setup: Setup, target: &'static str) -> Result<Vec<Figure>> {
        let [nodes, masters, queues] = [self.nodes, self.masters, self.queues].map(|count| grouped(count.into()));
        let work = format!("Manager CPU for a container: {nodes} nodes, {masters} masters, {queues} queues");
        let cost = self.run(setup, false)?.microseconds_each;
        Ok(Vec::from_iter(cost.map(|cost| Figure::new(work, cost, Unit::Microseconds).target(target))))
    }

    /// The cost of each shape of work, and how long it keeps another master waiting.
    pub fn awkward(self, setup: Setup) -> Result<Vec<Figure>> {
        let mut figures = Vec::new();
        for shape in Shape::ALL {
            let (outcome, name) = (Self { shape, ..self }.run(setup, true)?, shape.name());
            let cost =
                |cost| Figure::new(format!("Manager CPU for a container, with {name}"), cost, Unit::Microseconds);
            let wait =
                |time| Figure::new(format!("`allocate` at the 99th percentile, with {name}"), time, Unit::Milliseconds);
            figures.extend(
                outcome.microseconds_each.map(cost).into_iter().chain(outcome.slow_call_milliseconds.map(wait)),
            );
        }
        Ok(figures)
    }

    pub fn weight(self, setup: Setup) -> Result<Vec<Figure>> {
        let outcome = self.run(setup, true)?;
        let size = format!(
            "{} nodes and {} live containers",
            grouped(self.nodes.into()),
            grouped(self.lasting_containers.into())
        );
        let wait =
            |time| Figure::new(format!("`allocate` at the 99th percentile, with {size}"), time, Unit::Milliseconds);
        let mut figures = vec![
            Figure::new(format!("Manager memory with {size}"), outcome.megabytes, Unit::Megabytes).target("1,024 MB"),
            Figure::new(format!("Manager CPU with {size}"), outcome.percent_of_a_core, Unit::PercentOfCore),
        ];
        figures.extend(outcome.slow_call_milliseconds.map(|time| wait(time).target("10 ms")));
        Ok(figures)
    }

    /// A probe's calls cost something too, so there is none where two products are compared.
    fn run(self, setup: Setup, probes: bool) -> Result<Outcome> {
        let plan = self.shape.configure(with_queues(setup.plan().nodes(0), self.queues), self.queues);
        let cluster = plan.scheduler("maximum-applications", 100_000).start()?;
        simulated::run(self.run_on(&cluster, setup, probes))
    }

    async fn run_on(self, cluster: &Cluster, setup: Setup, probes: bool) -> Result<Outcome> {
        let (manager, generator) = (Processes::of(&cluster.manager)?, Processes::own());
        let simulation = Simulation::new(cluster);
        let mut nodes = self.start_nodes(&simulation).await?;
        let probe = if probes { Some(Probe::enrol(&simulation, queue(0)).await?) } else { None };
        let ended = Arc::new(AtomicU64::new(0));
        let mut masters = self.start_masters(&simulation, &ended).await?;
        let mut run_for = async |time| match timeout(time, masters.join_next()).await {
            Ok(Some(failed)) => failed?,
            _ => Ok(()),
        };

        run_for(setup.warm_up()).await?;
        if self.shape == Shape::LostNodes {
            nodes.truncate(nodes.len() * 3 / 5);
        }
        let probe = probe.map(|token| Probe::start(&simulation, token));
        let (start, cpu, generator_cpu) = (Instant::now(), manager.cpu()?, generator.cpu()?);
        let heartbeats = simulation.heartbeats();
        ended.store(0, Ordering::Relaxed);
        run_for(setup.window()).await?;
        // A manager that is slow to get going is waited for, so that there is always a figure.
        while ended.load(Ordering::Relaxed) == 0 {
            ensure!(start.elapsed() < heddle_compat::PATIENCE, "no container ended");
            run_for(BEAT).await?;
        }
        let (ended, cpu, elapsed) = (ended.load(Ordering::Relaxed), manager.cpu()? - cpu, start.elapsed());
        eprintln!(
            "        {}: {:.0} of {} containers and {:.0} of {} heartbeats a second; the load generator took {:.0}% of a core",
            self.shape.name(),
            ended as f64 / elapsed.as_secs_f64(),
            self.containers_a_second,
            (simulation.heartbeats() - heartbeats) as f64 / elapsed.as_secs_f64(),
            nodes.len(),
            100.0 * (generator.cpu()? - generator_cpu).div_duration_f64(elapsed),
        );
        // Otherwise the ratio would flatter the other side.
        let is_served = setup.short || ended >= u64::from(self.containers_a_second) * setup.window().as_secs() / 4;
        if !is_served {
            eprintln!("        no figure: under a quarter of the load was served; is the machine busy?");
        }
        Ok(Outcome {
            microseconds_each: is_served.then(|| microseconds_each(cpu, ended)),
            percent_of_a_core: 100.0 * cpu.div_duration_f64(elapsed),
            slow_call_milliseconds: probe.map(Probe::finish).transpose()?,
            megabytes: manager.megabytes()?,
        })
    }

    pub async fn start_nodes(self, simulation: &Simulation) -> Result<Vec<Node>> {
        if self.shape == Shape::Labels {
            let labels = vec![NodeLabel { name: Some(LABEL.to_owned()), exclusive: Some(true) }];
            let request = AddLabelsRequest { labels, names: Vec::new() };
            admin::add_to_cluster_node_labels(&simulation.admin().await?, &request).await?;
        }
        // A short container holds its room for two to three seconds.
        let slots = if self.shape.fills_cluster() { 5 * self.containers_a_second / self.nodes / 2 } else { 128 };
        let start = Instant::now();
        let start_group = async |first: u32| {
            let (connection, mut nodes) = (Some(simulation.tracker().await?), Vec::new());
            for number in first..self.nodes.min(first + self.nodes_per_connection) {
                let plan = NodePlan {
                    listens: false,
                    first_pause: next_turn(start, number, self.nodes) - Instant::now(),
                    labels: self.shape.labels_of(number),
                    connection: connection.clone(),
                    ..NodePlan::new(CONTAINER.times(slots.into())).on_host(number)
                };
                nodes.push(simulation.node(plan).await?);
            }
            anyhow::Ok(nodes)
        };
        let groups = stream::iter((0..self.nodes).step_by(self.nodes_per_connection as usize));
        groups.map(start_group).buffered(AT_ONCE).try_concat().await
    }

    pub async fn start_masters(self, simulation: &Simulation, ended: &Arc<AtomicU64>) -> Result<JoinSet<Result<()>>> {
        let register = async |number| {
            let (queue, client) =
                (Some(queue(number % self.queues)), simulation.client(&self.shape.user_of(number)).await?);
            let mut master = client.start_unmanaged(|submission| submission.queue = queue).await?;
            self.start_lasting(&mut master, simulation).await.map(|()| master)
        };
        let registered: Vec<_> = stream::iter(0..self.masters).map(register).buffered(AT_ONCE).try_collect().await?;
        let (start, mut masters) = (Instant::now(), JoinSet::new());
        for (master, number) in registered.into_iter().zip(0..) {
            let first_call = next_turn(start, number, self.masters);
            masters.spawn(self.drive(master, number, first_call, simulation.clone(), ended.clone()));
        }
        Ok(masters)
    }

    async fn start_lasting(self, master: &mut Master, simulation: &Simulation) -> Result<()> {
        let count = self.lasting_containers / self.masters;
        if count > 0 {
            master.ask([Ask::anywhere(0, CONTAINER, count)]).await?;
            master.allocate_until("the lasting containers", |master| master.held.len() == count as usize).await?;
        }
        master.node_tokens = Default::default();
        std::mem::take(&mut master.held).values().try_for_each(|container| simulation.run_directly(container, None))
    }

    /// Returns only if something goes wrong.
    async fn drive(
        self,
        mut master: Master,
        number: u32,
        first: Instant,
        simulation: Simulation,
        ended: Arc<AtomicU64>,
    ) -> Result<()> {
        let (mut asker, mut beats) = (Asker::new(self, number), interval_at(first, BEAT));
        beats.set_missed_tick_behavior(MissedTickBehavior::Skip);
        loop {
            beats.tick().await;
            let mut granted = master.allocate(asker.next_request()).await?.granted;
            if self.shape.borrows(number) {
                granted.drain(..).try_for_each(|container| simulation.run_directly(&container, None))?;
            }
            let lost = master.completed.extract_if(.., |_| self.shape.loses_containers()).count() as u64;
            ended.fetch_add(lost + run_briefly(&mut master, &granted, &simulation)?, Ordering::Relaxed);
        }
    }
}

/// Starts what was granted, and gives the number of containers that have ended since the last time.
pub fn run_briefly(master: &mut Master, granted: &[Container], simulation: &Simulation) -> Result<u64> {
    granted.iter().try_for_each(|container| simulation.run_directly(container, Some(Duration::ZERO)))?;
    master.node_tokens.clear();
    let ended = std::mem::take(&mut master.completed);
    ensure!(ended.iter().all(|status| status.exit_status == ExitStatus::SUCCESS), "a container failed: {ended:?}");
    Ok(ended.len() as u64)
}

/// With equal shares.
pub fn with_queues(plan: Plan, count: u32) -> Plan {
    let names: Vec<_> = (0..count).map(queue).collect();
    let plan = plan.scheduler("root.queues", names.join(","));
    names.iter().fold(plan, |plan, name| plan.scheduler(&format!("root.{name}.capacity"), 100.0 / f64::from(count)))
}

pub fn queue(number: u32) -> String {
    format!("q{number}")
}

/// The next time at which one of `count` callers, spread evenly over each second since `start`, has its turn.
fn next_turn(start: Instant, number: u32, count: u32) -> Instant {
    start + Duration::from_secs(start.elapsed().as_secs() + 1) + BEAT * number / count
}
