//! Manager CPU for one container, from its ask to the master's hearing of its end.
//!
//! Simulated nodes and masters call once a second. Every container is granted with a real
//! token, reported running in one heartbeat and ended in the next, and acknowledged.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use heddle_compat::Plan;
use heddle_compat::simulated::{self, Master, Node, NodePlan, Simulation};
use heddle_model::{Ask, ExitStatus, Resource};
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout};

use crate::meter::{Processes, microseconds_each};
use crate::setup::Setup;
use crate::table::{Figure, Unit, grouped};

const BEAT: Duration = Duration::from_secs(1);
const NODE: Resource = Resource::new(128 * 1024, 128);
const CONTAINER: Resource = Resource::new(1024, 1);

#[derive(Clone, Copy)]
pub struct Load {
    nodes: u32,
    masters: u32,
    queues: u32,
    containers_a_second: u32,
    /// Above 1 only where the usual limit on open files demands it.
    nodes_per_connection: u32,
    target: &'static str,
}

impl Load {
    pub const MEDIUM: Self = Self {
        nodes: 1000,
        masters: 200,
        queues: 20,
        containers_a_second: 10_000,
        nodes_per_connection: 1,
        target: "10x",
    };
    pub const LARGE: Self = Self { nodes: 2500, masters: 1000, queues: 200, ..Self::MEDIUM };
    pub const HUGE: Self = Self {
        nodes: 10_000,
        masters: 10_000,
        queues: 1000,
        containers_a_second: 50_000,
        nodes_per_connection: 10,
        target: "10 µs",
    };

    pub fn reduced(self) -> Self {
        Self {
            nodes: self.nodes / 50,
            masters: self.masters / 50,
            queues: self.queues / 10,
            containers_a_second: 200,
            ..self
        }
    }

    pub fn measure(self, setup: Setup) -> Result<Vec<Figure>> {
        let plan = with_queues(setup.plan().nodes(0), self.queues);
        let cluster = plan.scheduler("maximum-applications", 100_000).start()?;
        let (manager, generator) = (Processes::of(&cluster.manager)?, Processes::own());

        simulated::run(async {
            let simulation = Simulation::new(&cluster);
            let _nodes = self.start_nodes(&simulation).await?;
            let ended = Arc::new(AtomicU64::new(0));
            let mut masters = self.start_masters(&simulation, &ended).await?;
            let mut run_for = async |time| match timeout(time, masters.join_next()).await {
                Ok(Some(failed)) => failed?,
                _ => Ok(()),
            };

            run_for(setup.warm_up()).await?;
            let (start, cpu, generator_cpu) = (Instant::now(), manager.cpu()?, generator.cpu()?);
            ended.store(0, Ordering::Relaxed);
            run_for(setup.window()).await?;
            // A manager that is slow to get going is waited for, so that there is always a figure.
            while ended.load(Ordering::Relaxed) == 0 {
                ensure!(start.elapsed() < heddle_compat::PATIENCE, "no container ended");
                run_for(BEAT).await?;
            }
            let (ended, cpu) = (ended.load(Ordering::Relaxed), manager.cpu()? - cpu);
            eprintln!(
                "        {:.0} of {} containers a second; the load generator took {:.0}% of a core",
                ended as f64 / start.elapsed().as_secs_f64(),
                self.containers_a_second,
                100.0 * (generator.cpu()? - generator_cpu).div_duration_f64(start.elapsed()),
            );
            // Heartbeats would be nearly all of the cost, and the ratio would flatter the other side.
            if !setup.short && ended < u64::from(self.containers_a_second) * setup.window().as_secs() / 4 {
                eprintln!("        no figure: under a quarter of the load was served; is the machine busy?");
                return Ok(Vec::new());
            }
            let [nodes, masters, queues] = [self.nodes, self.masters, self.queues].map(|count| grouped(count.into()));
            let work = format!("Manager CPU for a container: {nodes} nodes, {masters} masters, {queues} queues");
            Ok(vec![Figure::new(work, microseconds_each(cpu, ended), Unit::Microseconds).target(self.target)])
        })
    }

    async fn start_nodes(self, simulation: &Simulation) -> Result<Vec<Node>> {
        let (start, mut nodes) = (Instant::now(), Vec::new());
        let mut connection = None;
        for number in 0..self.nodes {
            if number % self.nodes_per_connection == 0 {
                connection = Some(simulation.tracker().await?);
            }
            let first_pause = next_turn(start, number, self.nodes) - Instant::now();
            let plan = NodePlan { listens: false, first_pause, ..NodePlan::new(NODE).on_host(number) };
            nodes.push(simulation.node(NodePlan { connection: connection.clone(), ..plan }).await?);
        }
        Ok(nodes)
    }

    async fn start_masters(self, simulation: &Simulation, ended: &Arc<AtomicU64>) -> Result<JoinSet<Result<()>>> {
        let (mut registered, client) = (Vec::new(), simulation.client("bench").await?);
        for number in 0..self.masters {
            let queue = Some(queue(number % self.queues));
            registered.push(client.start_unmanaged(|submission| submission.queue = queue).await?);
        }
        let (start, mut masters) = (Instant::now(), JoinSet::new());
        for (master, number) in registered.into_iter().zip(0..) {
            let first_call = next_turn(start, number, self.masters);
            masters.spawn(self.drive(master, first_call, simulation.clone(), ended.clone()));
        }
        Ok(masters)
    }

    /// Returns only if something goes wrong.
    async fn drive(
        self,
        mut master: Master,
        first: Instant,
        simulation: Simulation,
        ended: Arc<AtomicU64>,
    ) -> Result<()> {
        let mut beats = interval_at(first, BEAT);
        beats.set_missed_tick_behavior(MissedTickBehavior::Skip);
        loop {
            beats.tick().await;
            // The count is absolute, so a manager that falls behind is not buried under a growing backlog.
            let response = master.ask([Ask::anywhere(1, CONTAINER, self.containers_a_second / self.masters)]).await?;
            ended.fetch_add(run_briefly(&mut master, &response.granted, &simulation)?, Ordering::Relaxed);
        }
    }
}

/// Starts what was granted, and gives the number of containers that have ended since the last time.
pub fn run_briefly(
    master: &mut Master,
    granted: &[heddle_wire::messages::Container],
    simulation: &Simulation,
) -> Result<u64> {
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
