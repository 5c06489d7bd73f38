//! Reading an application's logs while it runs, aggregating them, and reading them afterwards.

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use heddle_compat::{Cluster, Product, simulated, wait_until};
use heddle_model::FinalStatus;

use crate::containers::{command, granted, with_room_for};
use crate::meter::median_milliseconds;
use crate::setup::Setup;
use crate::table::{Figure, Unit, grouped};

const LINE: &str = "27/01/02 08:50:44 INFO Executor: Finished task 12.0 in stage 3.0 (TID 412). 1843 bytes result sent";

pub fn measure(setup: Setup) -> Result<Vec<Figure>> {
    // Stock would take minutes to start a thousand containers.
    let sizes: &[usize] = setup.size(if setup.product == Product::Stock { &[100] } else { &[100, 1000] }, &[4]);
    let plan = with_room_for(setup.quick_plan(), 1000).yarn("yarn.log-aggregation-enable", true);
    let cluster = plan.yarn("yarn.nodemanager.remote-app-log-dir", "file://${hadoop.tmp.dir}/aggregated").start()?;
    let each = sizes.iter().map(|&count| simulated::run(of_size(setup, &cluster, count)));
    Ok(each.collect::<Result<Vec<_>>>()?.concat())
}

/// One container stays, with a log of `count` megabytes. The others write 10 KB each, and end.
async fn of_size(setup: Setup, cluster: &Cluster, count: usize) -> Result<Vec<Figure>> {
    let mut master = granted(cluster, count).await?;
    let (application, ids) = (master.attempt.application.to_string(), Vec::from_iter(master.held.keys().copied()));
    let writing = |bytes, then| command(format!("yes '{LINE}' | head -c {bytes} ><LOG_DIR>/stdout; {then}"));
    let (large, small) = (ids[0].to_string(), ids[count - 1].to_string());
    master.launch(ids[0], &writing(count * 1_000_000, "touch <LOG_DIR>/written; exec sleep 3600")).await?;
    for id in &ids[1..] {
        master.launch(*id, &writing(10_000, "true")).await?;
    }
    master.allocate_until("the others to end", |master| master.completed.len() >= count - 1).await?;
    let written = cluster.nodes[0].log_folder().join(&application).join(&large).join("written");
    master.allocate_until("the large log", |master| written.exists() || !master.held.contains_key(&ids[0])).await?;
    ensure!(written.exists(), "the large log's writer ended: {:?}", master.completed.last());

    let mut figures = Vec::new();
    let mut time = |what: &str, runs, work: &dyn Fn() -> Result<()>| {
        let timed = |_| Ok(Instant::now()).and_then(|start| work().map(|()| start.elapsed()));
        let times = (0..runs).map(timed).collect::<Result<Vec<Duration>>>().with_context(|| what.to_owned())?;
        let work = format!("{what}: {0} containers, one with {0} MB of log", grouped(count as u64));
        figures.push(Figure::new(work, median_milliseconds(times), Unit::Milliseconds));
        anyhow::Ok(())
    };
    let (runs, is_heddle) = (setup.size(5, 1), setup.product == Product::Heddle);
    let rest = format!("/ws/v1/node/containers/{large}/logs/stdout");
    let page = format!("/node/containerlogs/{large}/bench/stdout");
    time("The large log by REST", runs, &|| get(cluster, &rest))?;
    time("Its last 4 KB by REST", runs, &|| get(cluster, &format!("{rest}?size=-4096")))?;
    time("Its page", runs, &|| get(cluster, &format!("{page}?start=-4096")))?;
    if is_heddle {
        time("A search of it that finds nothing", runs, &|| get(cluster, &format!("{page}?search=exception")))?;
        time("`heddle logs`", runs, &|| logs(cluster, &[&application]))?;
        time("`heddle logs --tail`", runs, &|| logs(cluster, &[&application, "--tail", "100"]))?;
    }
    master.finish(FinalStatus::Succeeded).await?;
    let is_aggregated = || Ok(cluster.application(&application)?["logAggregationStatus"] == "SUCCEEDED");
    time("From the application's end until its logs are aggregated", 1, &|| wait_until("the upload", is_aggregated))?;
    if is_heddle {
        time("`heddle logs` then", runs, &|| logs(cluster, &[&application]))?;
        time("`heddle logs` of one small container then", runs, &|| logs(cluster, &[&small]))?;
    }
    Ok(figures)
}

fn get(cluster: &Cluster, path: &str) -> Result<()> {
    let response = ureq::get(format!("http://{}{path}", cluster.nodes[0].web)).config().proxy(None).build().call()?;
    Ok(std::io::copy(&mut response.into_body().into_reader(), &mut std::io::sink()).map(drop)?)
}

fn logs(cluster: &Cluster, words: &[&str]) -> Result<()> {
    let output = cluster.heddle()?.arg("logs").args(words).stdout(Stdio::null()).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
