//! Many applications on a manager without nodes: how fast they are stored, listed and recovered.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;
use heddle_compat::Cluster;
use heddle_compat::simulated::{self, Client, Simulation, eventually};
use heddle_model::{ApplicationState, Resource};
use heddle_wire::messages::{ApplicationsRequest, Empty};
use heddle_wire::protocol::client;

use super::allocate::{queue, with_queues};
use crate::meter::{download, median_milliseconds, typical_milliseconds};
use crate::setup::Setup;
use crate::table::{Figure, Unit, grouped};

pub const SUBMITTERS: u32 = 20;

pub fn measure(setup: Setup) -> Result<Vec<Figure>> {
    let count = setup.size(10_000, 200);
    let plan = with_queues(setup.plan().nodes(0), SUBMITTERS).scheduler("maximum-applications", 2 * count);
    let mut cluster = setup.recovering(plan).start()?;
    simulated::run(async {
        let simulation = Simulation::new(&cluster);
        // The first half warms up.
        submit(&simulation, count / 2)?;
        let rate = f64::from(count / 2) / submit(&simulation, count / 2)?.as_secs_f64();

        let (user, everything) = (simulation.client("bench").await?, ApplicationsRequest::default());
        let listed = client::get_applications(&user.connection, &everything).await?.reports.len();
        ensure!(listed == count as usize, "{listed} of {count} applications were listed");
        // Neither answer is parsed, so that the time is the manager's.
        let by_rpc =
            async || Ok(user.connection.call::<Empty>(client::NAME, "getApplications", &everything).await.map(drop)?);
        let url = format!("http://{}/ws/v1/cluster/apps", cluster.ports.web);
        let (by_rest, runs) = (async || download(&url, "application/json").map(drop), setup.size(20, 2));
        let listing = |way, time| {
            Figure::new(format!("Listing {} applications by {way}", grouped(count.into())), time, Unit::Milliseconds)
        };
        let submissions = format!("Stored submissions, from {SUBMITTERS} clients");
        let figures = [
            Figure::new(submissions, rate, Unit::PerSecond),
            listing("RPC", typical_milliseconds(runs, by_rpc).await?),
            listing("REST", typical_milliseconds(runs, by_rest).await?),
        ];
        let work =
            format!("`kill -9` of a manager with {} live applications, until it serves them", grouped(count.into()));
        let back = Figure::new(work, restart(&mut cluster, &user).await?, Unit::Milliseconds).target("2 s");
        Ok(figures.map(|figure| figure.target("10x")).into_iter().chain([back]).collect())
    })
}

pub async fn restart(cluster: &mut Cluster, user: &Client) -> Result<f64> {
    let last = user.submit(heddle_model::Master::Unmanaged, |submission| submission.queue = Some(queue(0))).await?;
    user.wait_for_state(last, ApplicationState::Accepted).await?;
    let (simulation, start) = (Simulation::new(cluster), Instant::now());
    cluster.manager.kill()?;
    cluster.manager.spawn()?;
    let report = async || simulation.client("bench").await?.wait_for_state(last, ApplicationState::Accepted).await;
    eventually("the manager", async || Ok(report().await.ok())).await?;
    Ok(median_milliseconds(vec![start.elapsed()]))
}

/// The clients and their connections share one thread, so that no reply waits for a second one to wake.
pub fn submit(simulation: &Simulation, count: u32) -> Result<Duration> {
    let start = Instant::now();
    let submitter =
        async |number| submit_in_turn(simulation.client("bench").await?, queue(number), count / SUBMITTERS).await;
    let submit_all = || {
        let all = FuturesUnordered::from_iter((0..SUBMITTERS).map(submitter)).try_collect::<()>();
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(all)
    };
    std::thread::scope(|scope| scope.spawn(submit_all).join()).map_err(|_| anyhow!("a client panicked"))??;
    Ok(start.elapsed())
}

/// Like Hadoop's client, it takes an application as stored once its report says that it is accepted.
async fn submit_in_turn(user: Client, queue: String, count: u32) -> Result<()> {
    for _ in 0..count {
        let master = simulated::launched_master(Resource::new(1024, 1));
        let id = user.submit(master, |submission| submission.queue = Some(queue.clone())).await?;
        user.wait_for_state(id, ApplicationState::Accepted).await?;
    }
    Ok(())
}
