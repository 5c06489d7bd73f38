//! Real containers on one real node: how many short ones run in a second, and how soon a master starts.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use heddle_compat::simulated::{self, Client, Simulation, eventually};
use heddle_compat::{Bundle, Cluster, Run};
use heddle_model::{ApplicationState, Ask, Master, MasterSpec, Resource, Submission};
use heddle_wire::protocol::client;

use crate::containers::{stamping, time_until_stamp};
use crate::meter::median_milliseconds;
use crate::setup::Setup;
use crate::table::{Figure, Unit};

pub fn measure(setup: Setup) -> Result<Vec<Figure>> {
    let cluster = setup.quick_plan().start()?;
    let rate = short_containers(&cluster, setup)?;
    let latency = simulated::run(async {
        let client = Simulation::new(&cluster).client("bench").await?;
        let mut samples = Vec::new();
        for _ in 0..setup.size(40, 4) {
            samples.push(submit(&cluster, &client).await?);
        }
        // The first half warms up the code that only masters reach.
        Ok(median_milliseconds(samples.split_off(samples.len() / 2)))
    })?;
    Ok(vec![
        Figure::new("Containers that run `true`, eight at a time, from the Java client", rate, Unit::PerSecond)
            .target("10x"),
        Figure::new("Submit call to the master's first command, median", latency, Unit::Milliseconds).target("8x"),
    ])
}

fn short_containers(cluster: &Cluster, setup: Setup) -> Result<f64> {
    cluster.compile(Bundle::Hadoop, "bench/java/ShortContainers.java")?;
    let times = [setup.warm_up(), setup.window()].map(|time| time.as_millis().to_string());
    let output = cluster.java(Bundle::Hadoop, "ShortContainers")?.args(times).succeed()?.stdout;
    output.lines().last().unwrap_or_default().parse().with_context(|| format!("the client printed {output:?}"))
}

/// The master's one command writes down the time, and its end fails the application.
async fn submit(cluster: &Cluster, user: &Client) -> Result<Duration> {
    let id = user.new_application().await?;
    let stamp = cluster.folder().join(id.to_string());
    let launch = stamping(&stamp);
    let spec = MasterSpec { asks: vec![Ask::anywhere(0, Resource::new(128, 1), 1)], launch };
    let request =
        (&Submission { maximum_attempts: Some(1), ..Submission::new(id, Master::Launched(Arc::new(spec))) }).into();

    let submitted = SystemTime::now();
    client::submit_application(&user.connection, &request).await?;
    // Asking the manager for news would slow what is being timed, so at first only the file is watched.
    for _ in 0..200 {
        if !stamp.exists() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
    let report = eventually("the application to end", async || {
        Ok(Some(user.report(id).await?).filter(|report| ApplicationState::from(report.state()).is_final()))
    });
    let report = report.await?;
    ensure!(stamp.exists(), "the master did not run: {}", report.diagnostics());
    time_until_stamp(submitted, &stamp)
}
