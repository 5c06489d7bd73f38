//! MapReduce, Spark and skein on an HDFS whose name node fails over, with their logs aggregated there.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use heddle_compat::{Bundle, Cluster, Hdfs, Plan, Product, Run, repository, wait_for, wait_until};
use serde_json::{Value, json};

const EXPIRED: &str = "ada/bucket-logs-tfile/0001/application_1_0001";

fn assert_counts(cluster: &Cluster, folder: &str, expected: &BTreeMap<String, u32>) -> Result<()> {
    let output = Hdfs::shell(cluster, &format!("-cat {folder}/part-*"))?.succeed()?.stdout;
    let mut lines: Vec<_> = output.lines().collect();
    lines.sort_unstable();
    assert!(lines == Vec::from_iter(expected.iter().map(|(word, count)| format!("{word}\t{count}"))), "{output}");
    Ok(())
}

/// Waits until its logs are on HDFS alone, and gives its id.
fn aggregated(cluster: &Cluster, name: &str) -> Result<String> {
    let id = cluster.find_application(name)?.context("the job is not listed")?;
    assert_eq!(cluster.wait_for_state(&id, "FINISHED")?["finalStatus"], "SUCCEEDED");
    wait_until("the local logs to go", || Ok(cluster.container_folders(&id).is_empty()))?;
    wait_until("the upload's status", || Ok(cluster.application(&id)?["logAggregationStatus"] == "SUCCEEDED"))?;
    Ok(id)
}

/// The job's master and maps start under the first name node. Its reduces and its upload come under the second.
fn count_words_across_a_failover(cluster: &Cluster, hdfs: &mut Hdfs) -> Result<()> {
    cluster.compile(Bundle::Hadoop, "compat/jobs/WordCount.java")?;
    cluster.pack_classes()?;
    let mut client = cluster.java(Bundle::Hadoop, "WordCount")?;
    let mut client = client.args(["job.jar", "/input", "/counted"]).arg(cluster.folder().join("release")).start()?;
    wait_for("the maps to start", || {
        client.check_running()?;
        Ok(cluster.find_application("word count")?.filter(|id| cluster.container_folders(id).len() >= 3))
    })?;
    hdfs.fail_over(cluster)?;
    cluster.scratch.write("release", "")?;
    client.finish()?.success().map(drop)
}

fn count_words_in_spark(cluster: &Cluster) -> Result<()> {
    let mut spark = cluster.spark_submit()?;
    spark.args(Cluster::local_spark_jars()?).args(["--deploy-mode", "cluster", "--num-executors", "1"]);
    spark.args(["--name", "spark", "--conf", "spark.yarn.stagingDir=hdfs://pair/spark"]);
    spark.arg(repository().join("compat/jobs/spark_words.py")).args(["/input", "/sparked"]).succeed().map(drop)
}

fn check_skein(cluster: &Cluster) -> Result<()> {
    let seen: Value = serde_json::from_str(&cluster.python_client("compat/jobs/skein_checks.py")?.succeed()?.stdout)?;
    let containers = ["KILLED", "KILLED", "RUNNING"];
    assert_eq!(
        seen,
        json!({"value": "value", "containers": containers, "listed": ["skein"], "memory": [8192], "queue": "RUNNING"})
    );
    let logs = cluster.heddle()?.args(["logs", &aggregated(cluster, "skein")?]).succeed()?;
    assert!(logs.says("hello from a file\n"), "{logs}");
    Ok(())
}

#[test]
fn jobs_and_their_logs_outlast_a_name_node_and_old_logs_expire() -> Result<()> {
    let mut cluster = Plan::new(Product::Heddle)
        .yarn("yarn.log-aggregation-enable", true)
        .yarn("yarn.nodemanager.log.retain-seconds", 0)
        .yarn("yarn.nodemanager.log-aggregation.compression-type", "gz")
        .yarn("yarn.nodemanager.remote-app-log-dir", "/logs")
        .yarn("yarn.log-aggregation.retain-seconds", 86_400)
        .prepare_for_map_reduce(Bundle::Hadoop, &[("mapreduce.job.reduce.slowstart.completedmaps", "1")])?;
    let mut hdfs = Hdfs::start_with_standby(&mut cluster)?;
    let expected = cluster.write_words()?;
    let old_log = cluster.scratch.write(&format!("logs/{EXPIRED}/node"), "old")?;
    cluster.scratch.command("touch").args(["-t", "200001010000", &format!("logs/{EXPIRED}")]).arg(old_log).succeed()?;
    Hdfs::shell(&cluster, "-put -p input logs /")?.succeed()?;
    cluster.restart_stopped()?;
    wait_until("the old log to expire", || Ok(cluster.manager.log().contains("deleted expired logs")))?;

    count_words_across_a_failover(&cluster, &mut hdfs)?;
    assert_counts(&cluster, "/counted", &expected)?;
    count_words_in_spark(&cluster)?;
    assert_counts(&cluster, "/sparked", &expected)?;
    check_skein(&cluster)?;

    let id = aggregated(&cluster, "word count")?;
    let logs = cluster.yarn(&format!("logs -applicationId {id} -log_files syslog"))?.succeed()?;
    assert!(logs.says("Finished spill") && logs.says("Transitioned from COMMITTING to SUCCEEDED"), "{logs}");
    let logs = cluster.heddle()?.args(["logs", &aggregated(&cluster, "spark")?, "--file", "stdout"]).succeed()?;
    assert!(logs.says("3000 different words\n"), "{logs}");
    let kept = Hdfs::shell(&cluster, "-ls -C /logs/*/*/*/*")?.succeed()?.stdout;
    assert!(kept.contains(&id) && !kept.contains(EXPIRED), "{kept}");
    Ok(())
}
