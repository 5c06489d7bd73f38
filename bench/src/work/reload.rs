//! How long a manager takes to load a large store: its own file at a restart, and ZooKeeper at a hand-over.

use std::time::Instant;

use anyhow::Result;
use heddle_compat::simulated::{self, Simulation};
use heddle_compat::{Plan, Run};

use super::allocate::with_queues;
use super::applications::{SUBMITTERS, restart, submit};
use crate::meter::median_milliseconds;
use crate::setup::Setup;
use crate::table::{Figure, Unit, grouped};

pub fn measure(setup: Setup) -> Result<Vec<Figure>> {
    let plan = with_queues(setup.plan().nodes(0), SUBMITTERS).scheduler("maximum-applications", 1_000_000);
    let restarts = setup.size([10_000, 100_000], [100, 1000]).into_iter().map(|count| restart_with(&plan, count));
    let hand_overs = setup.size([1000, 10_000], [20, 200]).into_iter().map(|count| hand_over_with(&plan, count));
    restarts.chain(hand_overs).collect()
}

fn restart_with(plan: &Plan, count: u32) -> Result<Figure> {
    let mut cluster = plan.clone().start()?;
    let time = simulated::run(async {
        let simulation = Simulation::new(&cluster);
        submit(&simulation, count)?;
        restart(&mut cluster, &simulation.client("bench").await?).await
    })?;
    let work = format!("A restart with {} stored applications, until it serves them", grouped(count.into()));
    Ok(Figure::new(work, time, Unit::Milliseconds))
}

fn hand_over_with(plan: &Plan, count: u32) -> Result<Figure> {
    let cluster = plan.clone().with_standby(1).start()?;
    submit(&Simulation::new(&cluster), count)?;
    let hand_over = |_| {
        let start = Instant::now();
        cluster.heddle()?.arg("failover").succeed().map(|_| start.elapsed())
    };
    let time = median_milliseconds((0..3).map(hand_over).collect::<Result<_>>()?);
    let work = format!("`heddle failover` with {} stored applications", grouped(count.into()));
    Ok(Figure::new(work, time, Unit::Milliseconds))
}
