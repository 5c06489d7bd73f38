//! How long grants stop when a manager is killed, or hands over.

use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use heddle_compat::simulated::{self, Simulation, eventually};
use heddle_compat::{Bundle, Product, Run, Running, wait_for};
use heddle_model::{Ask, Resource, Timestamp};

use crate::meter::median_milliseconds;
use crate::setup::Setup;
use crate::table::{Figure, Unit};

pub fn measure(setup: Setup) -> Result<Vec<Figure>> {
    let mut figures = failovers(setup)?;
    let work = "`kill -9` of the manager and its restart, to the next grant";
    figures.insert(0, Figure::new(work, restarts(setup)?, Unit::Milliseconds).target("2 s"));
    Ok(figures)
}

/// The master tries again at once, so that the time is the cluster's.
fn restarts(setup: Setup) -> Result<f64> {
    let mut cluster = setup.recovering(setup.quick_plan()).start()?;
    simulated::run(async {
        let mut master = Simulation::new(&cluster).client("bench").await?.start_unmanaged(|_| {}).await?;
        let mut samples = Vec::new();
        for _ in 0..setup.size(if setup.product == Product::Stock { 1 } else { 5 }, 1) {
            let start = Instant::now();
            cluster.manager.kill()?;
            cluster.manager.spawn()?;
            eventually("the manager", async || {
                Ok((master.reconnect().await.is_ok() && master.register().await.is_ok()).then_some(()))
            })
            .await?;
            master.held.clear();
            master.ask([Ask::anywhere(1, Resource::new(128, 1), 1)]).await?;
            master.allocate_until("a grant", |master| !master.held.is_empty()).await?;
            samples.push(start.elapsed());
        }
        Ok(median_milliseconds(samples))
    })
}

/// The master is Hadoop's own `AMRMClient`, with every retry setting at its default.
fn failovers(setup: Setup) -> Result<Vec<Figure>> {
    let plan = setup.quick_plan().with_standby(1).yarn("yarn.resourcemanager.connect.retry-interval.ms", 30_000);
    let mut cluster = plan.site(|site| site.core("ipc.client.connect.retry.interval", 1000)).start()?;
    cluster.compile(Bundle::Hadoop, "compat/jobs/Grants.java")?;
    let mut master = cluster.java(Bundle::Hadoop, "Grants")?.start()?;
    let mut figures = Vec::new();
    if setup.product == Product::Heddle {
        let hand_over = |_| gap(&mut master, || cluster.heddle()?.arg("failover").succeed().map(drop));
        let time = median_milliseconds((0..setup.size(5, 1)).map(hand_over).collect::<Result<_>>()?);
        figures.push(
            Figure::new("`heddle failover`, to a stock client's next grant", time, Unit::Milliseconds).target("1 s"),
        );
        cluster.wait_for_leader()?;
    }
    let time = median_milliseconds(vec![gap(&mut master, || cluster.manager.kill())?]);
    let work = "`kill -9` of the active of two managers, to a stock client's next grant";
    figures.insert(0, Figure::new(work, time, Unit::Milliseconds).target("12 s"));
    Ok(figures)
}

/// From the start of `disturb` until the master has a grant from a later leader.
fn gap(master: &mut Running, disturb: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let before = wait_for("a grant", || Ok(grants(master)?.pop()))?.0;
    let start = Timestamp::from(SystemTime::now());
    disturb()?;
    let (_, granted_at) =
        wait_for("the next leader's grant", || Ok(grants(master)?.into_iter().find(|(epoch, _)| *epoch > before)))?;
    Ok(granted_at.since(start))
}

/// The epoch and time of each grant so far.
fn grants(master: &mut Running) -> Result<Vec<(u32, Timestamp)>> {
    master.check_running()?;
    let read = |line: &str| {
        let (epoch, time) = line.strip_suffix('\n')?.split_once(' ')?;
        Some((epoch.parse().ok()?, Timestamp(time.parse().ok()?)))
    };
    Ok(master.stdout().split_inclusive('\n').filter_map(read).collect())
}
