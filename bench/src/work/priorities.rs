//! One application that spends a fresh priority on each container, on two nodes with 50 ms heartbeats.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use heddle_compat::simulated::{self, Master, NodePlan, Simulation};
use heddle_compat::{PATIENCE, Product};
use heddle_model::{Ask, Resource};

use super::allocate::run_briefly;
use crate::meter::{Processes, microseconds_each};
use crate::setup::{HEARTBEAT_KEY, Setup};
use crate::table::{Figure, Unit, grouped};

const CONTAINER: Resource = Resource::new(1024, 1);
const MOST_AT_ONCE: u64 = 1000;
const MASTER_BEAT: Duration = Duration::from_millis(20);

pub fn measure(setup: Setup) -> Result<Vec<Figure>> {
    let cluster = setup.plan().nodes(0).yarn(HEARTBEAT_KEY, 50).start()?;
    let manager = Processes::of(&cluster.manager)?;
    let first = setup.size(27_000, 900);
    // Stock would take many minutes over the longer run.
    let totals = if setup.product == Product::Stock { vec![first] } else { vec![first, 10 * first] };

    simulated::run(async {
        let simulation = Simulation::new(&cluster);
        let node = |number| NodePlan { listens: false, ..NodePlan::new(CONTAINER.times(MOST_AT_ONCE)).on_host(number) };
        let _nodes = [simulation.node(node(0)).await?, simulation.node(node(1)).await?];
        let master = simulation.client("bench").await?.start_unmanaged(|_| {}).await?;
        let mut application = Application { master, simulation, asked: 0, ended: 0, cancellations: Vec::new() };

        let mut figures = Vec::new();
        for total in totals {
            let last_stretch = first / 3;
            application.run_until(total - last_stretch).await?;
            let before = manager.cpu()?;
            application.run_until(total).await?;
            let each = microseconds_each(manager.cpu()? - before, last_stretch);
            let after = format!("after {} fresh priorities", grouped(total));
            figures.extend([
                Figure::new(format!("Manager CPU for a container {after}"), each, Unit::Microseconds).target("flat"),
                Figure::new(format!("Manager memory {after}"), manager.megabytes()?, Unit::Megabytes).target("flat"),
            ]);
        }
        let idle = manager.percent_of_a_core(Duration::from_secs(3))?;
        figures.push(
            Figure::new("Manager CPU afterwards, for heartbeats alone", idle, Unit::PercentOfCore).target("idle"),
        );
        Ok(figures)
    })
}

struct Application {
    master: Master,
    simulation: Simulation,
    asked: u64,
    ended: u64,
    /// Hadoop's client sets each granted ask to zero in its next call.
    cancellations: Vec<Ask>,
}

impl Application {
    async fn run_until(&mut self, total: u64) -> Result<()> {
        let start = Instant::now();
        while self.ended < total {
            ensure!(start.elapsed() < PATIENCE, "only {} of {total} containers ended", self.ended);
            let mut asks = std::mem::take(&mut self.cancellations);
            while self.asked < total.min(self.ended + MOST_AT_ONCE) {
                self.asked += 1;
                asks.push(Ask::anywhere(self.asked.try_into()?, CONTAINER, 1));
            }
            let granted = self.master.ask(asks).await?.granted;
            self.ended += run_briefly(&mut self.master, &granted, &self.simulation)?;
            let priorities = granted.iter().map(|container| container.priority.unwrap_or_default().priority());
            self.cancellations.extend(priorities.map(|priority| Ask::anywhere(priority, CONTAINER, 0)));
            tokio::time::sleep(MASTER_BEAT).await;
        }
        Ok(())
    }
}
