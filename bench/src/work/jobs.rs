//! The wall time of small, real jobs, from the client's start until the job has succeeded.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use heddle_compat::{Bundle, Cluster, Run, repository, wait_for};

use crate::meter::median_milliseconds;
use crate::setup::Setup;
use crate::table::{Figure, Unit};

pub fn spark(setup: Setup) -> Result<Vec<Figure>> {
    let cluster = setup.quick_plan().start()?;
    time(setup, &cluster, "PySpark in cluster mode, on two executors", |_| {
        let mut command = cluster.spark_submit()?;
        command.args(Cluster::local_spark_jars()?).args(["--deploy-mode", "cluster", "--num-executors", "2"]);
        command.args(["--conf", "spark.yarn.report.interval=100ms"]);
        command.arg(repository().join("examples/spark/primes.py")).succeed().map(drop)
    })
}

pub fn map_reduce(setup: Setup) -> Result<Vec<Figure>> {
    let cluster = with_words(setup, Bundle::HadoopExamples)?;
    time(setup, &cluster, "MapReduce's word count, with two maps and a reduce", |output| {
        cluster.example_word_count(Bundle::HadoopExamples, output)?.succeed().map(drop)
    })
}

pub fn tez(setup: Setup) -> Result<Vec<Figure>> {
    let mut cluster = with_words(setup, Bundle::Tez)?;
    cluster.install_tez()?;
    time(setup, &cluster, "Tez's ordered word count", |output| cluster.tez_word_count(output)?.succeed().map(drop))
}

pub fn flink(setup: Setup) -> Result<Vec<Figure>> {
    let cluster = setup.quick_plan().start()?;
    cluster.compile(Bundle::Flink, "compat/jobs/FlinkSum.java")?;
    time(setup, &cluster, "A Flink sum in application mode", |name| {
        let mut command = cluster.flink()?;
        command.args(["run", "-t", "yarn-application", &format!("-Dyarn.application.name={name}")]);
        command.args(["-c", "FlinkSum", "job.jar"]).succeed()?;
        // The client returns as soon as the master is up.
        let id = cluster.find_application(name)?.context("the job is not listed")?;
        let status = wait_for("the job's end", || {
            Ok(Some(cluster.application(&id)?["finalStatus"].take()).filter(|status| status != "UNDEFINED"))
        })?;
        ensure!(status == "SUCCEEDED", "the job is {status}");
        Ok(())
    })
}

fn with_words(setup: Setup, jars: Bundle) -> Result<Cluster> {
    let mut cluster = setup.quick_plan().prepare_for_map_reduce(jars, &[])?;
    cluster.write_words()?;
    cluster.restart_stopped().map(|()| cluster)
}

/// `run` gets a new name each time. The first run of several only warms up.
fn time(setup: Setup, cluster: &Cluster, job: &str, run: impl Fn(&str) -> Result<()>) -> Result<Vec<Figure>> {
    let mut samples = Vec::new();
    for round in 0..setup.size(4, 1) {
        // A master that lingers would take CPU from the next job.
        wait_for("an empty cluster", || {
            Ok((cluster.get("/ws/v1/cluster/metrics")?["clusterMetrics"]["allocatedMB"] == 0).then_some(()))
        })?;
        let start = Instant::now();
        run(&format!("round-{round}"))?;
        samples.push(start.elapsed());
    }
    let wall_time = median_milliseconds(samples.split_off(setup.size(1, 0)));
    Ok(vec![Figure::new(job, wall_time, Unit::Milliseconds).target("1x")])
}
