//! How quickly pages and listings answer on a large, busy cluster, and what reading them does to `allocate`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;
use heddle_compat::simulated::{self, Simulation};
use heddle_model::ApplicationId;

use super::allocate::{Load, queue, with_queues};
use super::shape::CONTAINER;
use crate::meter::{download, median_milliseconds};
use crate::probe::Probe;
use crate::setup::Setup;
use crate::table::{Figure, Unit, grouped};

const SUBMITTERS: u32 = 20;
/// Longer than the manager reuses its reports, so that every request pays for new ones.
const PAUSE: Duration = Duration::from_millis(300);

const PAGES: [&str; 9] = [
    "/cluster",
    "/cluster/apps",
    "/cluster/apps?search=idle&page=1",
    "/cluster/app/APPLICATION",
    "/cluster/scheduler",
    "/cluster/nodes",
    "/cluster/nodes?search=127.0.0",
    "/cluster/node/NODE",
    "/cluster/services",
];
const LISTINGS: [&str; 7] = [
    "/ws/v1/cluster/apps",
    "/ws/v1/cluster/nodes",
    "/ws/v1/cluster/scheduler",
    "/ws/v1/cluster/metrics",
    "/heddle/v1/queues",
    "/metrics",
    "/jmx",
];

pub fn measure(setup: Setup) -> Result<Vec<Figure>> {
    let load = Load { masters: 200, queues: 200, containers_a_second: 2000, ..Load::HUGE };
    let (load, applications) = setup.size((load, 10_000), (load.reduced(), 200));
    let plan = with_queues(setup.plan().nodes(0), load.queues).scheduler("maximum-applications", 1_000_000);
    let cluster = plan.scheduler("user.idle.max-parallel-apps", 1).start()?;
    simulated::run(async {
        let simulation = Simulation::new(&cluster);
        let application = submit_waiting(&simulation, applications - load.masters, load.queues).await?.to_string();
        let nodes = load.start_nodes(&simulation).await?;
        let mut masters = load.start_masters(&simulation, &Arc::default()).await?;
        let start_probe = async || anyhow::Ok(Probe::start(&simulation, Probe::enrol(&simulation, queue(0)).await?));
        tokio::time::sleep(setup.size(setup.warm_up(), Duration::ZERO)).await;

        let probe = start_probe().await?;
        tokio::time::sleep(setup.size(setup.window(), PAUSE)).await;
        let (alone, probe) = (probe.finish()?, start_probe().await?);
        let url = |path: &str| {
            let path = path.replace("APPLICATION", &application).replace("NODE", &nodes[0].id.to_string());
            format!("http://{}{path}", cluster.ports.web)
        };
        let (page, listing) = (slowest(setup, PAGES.map(url))?, slowest(setup, LISTINGS.map(url))?);
        let watched = probe.finish()?;
        masters.try_join_next().transpose()?.transpose()?;

        let size = format!("{} nodes, {} applications", grouped(load.nodes.into()), grouped(applications.into()));
        let figure = |work: &str, time| Figure::new(work, time, Unit::Milliseconds);
        Ok(vec![
            figure(&format!("The slowest page: {size}"), page).target("100 ms"),
            figure("The slowest listing or scrape there", listing).target("100 ms"),
            figure("`allocate` there, 99th percentile, with nobody reading", alone),
            figure("The same while pages and listings are read", watched).target("no slower"),
        ])
    })
}

/// Gives the first. The others wait for their user's limit, so each has a reason to be worked out.
pub async fn submit_waiting(simulation: &Simulation, count: u32, queues: u32) -> Result<ApplicationId> {
    let submitter = async |first: u32| {
        let user = simulation.client("idle").await?;
        for number in (first..count).step_by(SUBMITTERS as usize) {
            let queue = Some(queue(number % queues));
            user.submit(simulated::launched_master(CONTAINER), |submission| submission.queue = queue).await?;
        }
        anyhow::Ok(())
    };
    let holder = simulation.client("idle").await?;
    let first = holder.start_unmanaged(|submission| submission.queue = Some(queue(0))).await?;
    try_join_all((1..=SUBMITTERS).map(submitter)).await.map(|_| first.attempt.application)
}

/// The highest of the addresses' median times, each of which goes to standard error.
fn slowest(setup: Setup, urls: impl IntoIterator<Item = String>) -> Result<f64> {
    let mut highest = 0.0;
    for url in urls {
        let (mut times, mut bytes) = (Vec::new(), 0);
        for _ in 0..setup.size(5, 1) {
            std::thread::sleep(setup.size(PAUSE, Duration::ZERO));
            let start = Instant::now();
            bytes = download(&url, "*/*")?;
            times.push(start.elapsed());
        }
        let time = median_milliseconds(times);
        eprintln!("        {time:6.1} ms for {bytes:8} bytes of {url}");
        highest = time.max(highest);
    }
    Ok(highest)
}
