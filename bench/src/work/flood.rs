//! Whether one client's flood of listings delays another's calls.

use std::time::Duration;

use anyhow::Result;
use heddle_compat::simulated::{self, Simulation};
use heddle_wire::messages::{ApplicationsRequest, Empty};
use heddle_wire::protocol::client;
use tokio::task::JoinSet;

use super::allocate::{Load, queue, with_queues};
use crate::probe::Probe;
use crate::setup::Setup;
use crate::table::{Figure, Unit, grouped};

const CONNECTIONS: u32 = 64;

pub fn measure(setup: Setup) -> Result<Vec<Figure>> {
    let (load, applications) = (Load::MEDIUM.reduced(), setup.size(2000, 100));
    let cluster = with_queues(setup.plan().nodes(0), 2).scheduler("maximum-applications", 100_000).start()?;
    simulated::run(async {
        let simulation = Simulation::new(&cluster);
        let (_nodes, token) = (load.start_nodes(&simulation).await?, Probe::enrol(&simulation, queue(0)).await?);
        let user = simulation.client("bench").await?;
        for _ in 0..applications {
            user.submit(heddle_model::Master::Unmanaged, |submission| submission.queue = Some(queue(1))).await?;
        }
        let mut flood = JoinSet::new();
        for _ in 0..CONNECTIONS {
            let connection = simulation.client("flood").await?.connection;
            flood.spawn(async move {
                let everything = ApplicationsRequest::default();
                // The answers are not parsed, so that the flood costs its sender little.
                while connection.call::<Empty>(client::NAME, "getApplications", &everything).await.is_ok() {}
            });
        }
        tokio::time::sleep(setup.warm_up().min(Duration::from_secs(10))).await;
        let probe = Probe::start(&simulation, token);
        tokio::time::sleep(setup.window()).await;
        let work = format!(
            "`allocate` at the 99th percentile, while {CONNECTIONS} connections of one user list {} applications",
            grouped(applications)
        );
        Ok(vec![Figure::new(work, probe.finish()?, Unit::Milliseconds)])
    })
}
