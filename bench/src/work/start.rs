//! The time from starting a manager and a node, with no state, until a client sees the node.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use heddle_compat::simulated::{self, Simulation};
use heddle_compat::{PATIENCE, Product};
use heddle_wire::messages::{NodeState, NodesRequest};
use heddle_wire::protocol::client;

use crate::meter::median_milliseconds;
use crate::setup::Setup;
use crate::table::{Figure, Unit};

pub fn measure(setup: Setup) -> Result<Vec<Figure>> {
    let runs = setup.size(if setup.product == Product::Stock { 3 } else { 9 }, 1);
    let samples = (0..runs).map(|_| start(setup)).collect::<Result<_>>()?;
    let work = "Start of a manager and a node, until the node is registered";
    Ok(vec![Figure::new(work, median_milliseconds(samples), Unit::Milliseconds).target("50x")])
}

fn start(setup: Setup) -> Result<Duration> {
    let mut cluster = setup.quick_plan().prepare()?;
    let simulation = Simulation::new(&cluster);
    simulated::run(async {
        let start = Instant::now();
        cluster.spawn_all()?;
        while !sees_a_node(&simulation).await.unwrap_or(false) {
            cluster.check_running()?;
            ensure!(start.elapsed() < PATIENCE, "the node never registered");
            // The pause grows with the wait, so that it adds a fiftieth at most and takes little CPU.
            std::thread::sleep((start.elapsed() / 50).max(Duration::from_micros(300)));
        }
        Ok(start.elapsed())
    })
}

async fn sees_a_node(simulation: &Simulation) -> Result<bool> {
    let request = NodesRequest { states: vec![NodeState::Running.into()] };
    let nodes = client::get_cluster_nodes(&simulation.client("bench").await?.connection, &request).await?;
    Ok(!nodes.reports.is_empty())
}
