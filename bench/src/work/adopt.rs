//! How long a restarted node takes to adopt its containers.

use std::time::Instant;

use anyhow::Result;
use heddle_compat::{Cluster, http, simulated, wait_until};

use crate::containers::{command, granted, launch_all, with_room_for};
use crate::meter::median_milliseconds;
use crate::setup::Setup;
use crate::table::{Figure, Unit, grouped};

pub fn measure(setup: Setup) -> Result<Vec<Figure>> {
    setup.size(&[100, 1000][..], &[10]).iter().map(|&count| restart(setup, count)).collect()
}

fn restart(setup: Setup, count: usize) -> Result<Figure> {
    let mut cluster = with_room_for(setup.plan(), count).start()?;
    let launch = command("exec sleep 3600".to_owned());
    simulated::run(async { launch_all(&granted(&cluster, count).await?, &launch).await })?;
    wait_until_running(&cluster, count)?;
    let mut times = Vec::new();
    for _ in 0..setup.size(5, 1) {
        let start = Instant::now();
        cluster.nodes[0].daemon.kill()?;
        cluster.nodes[0].daemon.spawn()?;
        wait_until_running(&cluster, count)?;
        times.push(start.elapsed());
    }
    let work = format!("`kill -9` of a node with {} containers, until it has adopted them", grouped(count as u64));
    Ok(Figure::new(work, median_milliseconds(times), Unit::Milliseconds))
}

/// Until the node is registered, and watches so many containers.
fn wait_until_running(cluster: &Cluster, count: usize) -> Result<()> {
    let get = |path| http("GET", &cluster.nodes[0].web, path, None);
    wait_until("the node to run its containers", || {
        let is_ready = get("/ready").is_ok_and(|reply| reply.status == 200);
        Ok(is_ready && get("/jmx")?.json()?["beans"][0]["ContainersRunning"] == count)
    })
}
