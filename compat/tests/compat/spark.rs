//! Unmodified PySpark, submitted by `spark-submit`.

use std::process::Command;

use anyhow::{Context, Result};
use heddle_compat::{Cluster, Plan, Product, Run, Scratch, heddle_binary, repository, wait_for, wait_until};
use serde_json::{Value, json};

const NAME: &str = "checks";

/// Arguments that pass through Spark's quoting, the node's expansion and two rounds of shell evaluation.
const ARGUMENTS: [&str; 4] = [r#"{"a":{"b":1}}"#, "a b", "$HOME", r#"q"x'y"#];

fn submit(cluster: &Cluster, options: &[&str]) -> Result<Command> {
    let mut command = cluster.spark_submit()?;
    command.args(["--name", NAME]).args(options).arg("--py-files").arg(repository().join("examples/spark/primes.py"));
    command.arg(repository().join("compat/jobs/spark_checks.py")).args(ARGUMENTS);
    Ok(command)
}

/// The JSON that the job printed after `label`.
fn printed(output: &str, label: &str) -> Result<Value> {
    let line = output.lines().find_map(|line| line.strip_prefix(label));
    Ok(serde_json::from_str(line.with_context(|| format!("no {label} in the job's output: {output}"))?)?)
}

/// Checks the driver's output and the manager's record.
fn assert_succeeded(cluster: &Cluster, id: &str, output: &str) -> Result<()> {
    let by_last_digit = json!({"1": 2387, "2": 1, "3": 2402, "5": 1, "7": 2411, "9": 2390});
    assert_eq!(printed(output, "answer")?, by_last_digit);
    let record = cluster.wait_for_state(id, "FINISHED")?;
    assert_eq!((&record["finalStatus"], &record["applicationType"]), (&json!("SUCCEEDED"), &json!("SPARK")));
    assert_eq!(printed(output, "arguments")?, json!(ARGUMENTS));
    wait_until(
        "all room to return",
        || Ok(cluster.get("/ws/v1/cluster/metrics")?["clusterMetrics"]["allocatedMB"] == 0),
    )
}

#[test]
fn client_mode_shuffles_between_two_nodes() -> Result<()> {
    let cluster =
        Plan::new(Product::under_test()).nodes(2).yarn("yarn.nodemanager.resource.memory-mb", 2048).start()?;
    let [conf, jars] = Cluster::local_spark_jars()?;
    let all_executors = "spark.scheduler.minRegisteredResourcesRatio=1";
    let job = submit(&cluster, &[&conf, &jars, "--num-executors", "2", "--conf", all_executors])?.succeed()?;

    let id = cluster.find_application(NAME)?.context("the job is not listed")?;
    assert_eq!(cluster.container_folders(&id).len(), 3, "a master and two executors");
    assert!(cluster.nodes.iter().all(|node| node.log_folder().join(&id).exists()), "one node cannot hold all three");
    assert_succeeded(&cluster, &id, &job.stdout)
}

#[test]
fn cluster_mode_runs_from_the_uploaded_jars_archive() -> Result<()> {
    let cluster = Plan::new(Product::under_test()).start()?;
    let job = submit(&cluster, &["--deploy-mode", "cluster", "--num-executors", "1"])?.succeed()?;
    assert!(job.says("__spark_libs__"), "{job}");

    let id = cluster.find_application(NAME)?.context("the job is not listed")?;
    assert_succeeded(&cluster, &id, &cluster.container_logs(&id, "stdout"))
}

#[test]
fn dynamic_allocation_adds_executors_and_gives_them_back() -> Result<()> {
    let cluster = Plan::new(Product::under_test()).start()?;
    let release = cluster.folder().join("release");
    let [conf, jars] = Cluster::local_spark_jars()?;
    let dynamic = ["enabled=true", "maxExecutors=2", "executorIdleTimeout=2s", "shuffleTracking.timeout=2s"];
    let mut settings = dynamic.map(|setting| format!("spark.dynamicAllocation.{setting}")).to_vec();
    settings.push(format!("spark.checks.release={}", release.display()));
    let mut options = vec![conf.as_str(), &jars];
    options.extend(settings.iter().flat_map(|setting| ["--conf", setting]));
    let mut job = submit(&cluster, &options)?.start()?;

    let id = wait_for("the job's answer", || {
        job.check_running()?;
        if job.stdout().contains("arguments") { cluster.find_application(NAME) } else { Ok(None) }
    })?;
    assert!(cluster.container_folders(&id).len() > 1, "the job began with no executor, and needed one");
    wait_until("only the master to be left", || Ok(cluster.application(&id)?["runningContainers"] == 1))?;
    cluster.scratch.write("release", "")?;
    assert_succeeded(&cluster, &id, &job.finish()?.success()?.stdout)
}

#[test]
fn a_python_traceback_reaches_the_submitter_in_cluster_mode() -> Result<()> {
    let cluster = Plan::new(Product::Heddle).start()?;
    let script = cluster.scratch.write("broken.py", "raise ValueError('no table ' + 'sales')\n")?;
    let mut command = cluster.spark_submit()?;
    command.args(Cluster::local_spark_jars()?).args([
        "--deploy-mode",
        "cluster",
        "--conf",
        "spark.yarn.maxAppAttempts=1",
    ]);
    let job = command.arg(script).finish()?;
    assert!(!job.status.success() && job.says("ValueError: no table sales"), "{job}");
    Ok(())
}

#[test]
fn the_demo_runs_its_job_and_leaves_nothing() -> Result<()> {
    let scratch = Scratch::new()?;
    let demo = scratch.command(repository().join("scripts/demo")).env("HEDDLE_BINARY", heddle_binary()?).succeed()?;
    assert!(demo.stdout.contains("found 9592 primes"), "{demo}");
    let left: Vec<_> = scratch.path().join("tmp").read_dir()?.flatten().map(|entry| entry.file_name()).collect();
    assert!(left.is_empty(), "{left:?}");
    Ok(())
}
