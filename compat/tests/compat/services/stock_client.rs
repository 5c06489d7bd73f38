//! Hadoop's `yarn app` against `/app/v1/services`.

use heddle_compat::Bundle;

use super::*;

fn try_yarn(cluster: &Cluster, words: &str) -> Result<Finished> {
    let mut client = cluster.java(Bundle::HadoopExamples, "org.apache.hadoop.yarn.client.cli.ApplicationCLI")?;
    client.args(words.split(' ')).finish()
}

fn yarn(cluster: &Cluster, words: &str) -> Result<Finished> {
    try_yarn(cluster, &format!("app {words}"))?.success()
}

fn write_version(cluster: &Cluster, version: u32) -> Result<PathBuf> {
    let settings = json!({"configuration": {"properties": {"heddle.update.min-ready-seconds": 0, "heddle.ports": "rpc"}},
        "placement_policy": {"constraints": [{"type": "AFFINITY_WITH_CARDINALITY", "scope": "node",
            "target_tags": ["worker"], "min_cardinality": 0, "max_cardinality": 9}]},
        "readiness_check": {"type": "DEFAULT"}});
    write_yarnfile(cluster, &version.to_string(), &[component("worker", 2, &format!("sleep 60{version}"), settings)])
}

fn restarts(cluster: &Cluster) -> Result<Value> {
    let is_quiet = |status: &Value| instances(status).iter().all(|instance| instance["stage"] == "ready");
    let status = await_status(cluster, "shop", "every instance to be ready", is_quiet)?;
    Ok(instances(&status).iter().map(|instance| instance["restarts"].clone()).collect())
}

#[test]
fn the_stock_client_saves_launches_flexes_and_destroys() -> Result<()> {
    let cluster = cluster(1)?;
    write_version(&cluster, 1)?;
    yarn(&cluster, "-save spare shop.json")?;
    assert_eq!(status(&cluster, "spare")?["summary"]["state"], "stopped");
    yarn(&cluster, "-launch shop shop.json")?;
    let again = try_yarn(&cluster, "app -launch shop shop.json")?;
    assert!(again.status.code() == Some(56) && again.says("exists already"), "{again:?}");
    yarn(&cluster, "-flex shop -component worker 3")?;
    yarn(&cluster, "-decommission shop -instances worker-1")?;
    let own = await_status(&cluster, "shop", "two instances", is_stable)?;
    assert!(instances(&own)[0]["ports"]["RPC"].is_u64(), "the client kept Heddle's property");

    let application = own["summary"]["application"].as_str().context("it has an application")?;
    let printed = yarn(&cluster, &format!("-status {application}"))?;
    assert!(printed.says("yarn-service"), "{printed:?}");
    let printed = yarn(&cluster, "-status shop")?.stdout;
    let stock: Value = serde_json::from_str(printed.lines().find(|line| line.starts_with('{')).context("no JSON")?)?;
    let containers = &stock["components"][0]["containers"];
    assert_eq!(
        json!([stock["state"], containers[1]["component_instance_name"], containers[1]["state"]]),
        json!(["STABLE", "worker-2", "READY"])
    );
    assert!(try_yarn(&cluster, "container -list shop")?.success()?.says("worker-2"));

    yarn(&cluster, "-stop shop")?;
    assert_eq!(cluster.application(application)?["finalStatus"], "ENDED");
    yarn(&cluster, "-start shop")?;
    await_status(&cluster, "shop", "a new start", is_stable)?;
    yarn(&cluster, "-destroy shop")?;
    assert!(yarn(&cluster, "-status shop")?.says("not found"));
    Ok(())
}

#[test]
fn the_stock_client_upgrades_by_hand_cancels_and_upgrades_at_once() -> Result<()> {
    let cluster = cluster(1)?;
    write_version(&cluster, 1)?;
    service(&cluster, "apply shop.json")?;
    let await_version = |version: &str| {
        await_status(&cluster, "shop", version, |status| is_stable(status) && status["summary"]["version"] == version)
    };
    write_version(&cluster, 2)?;
    yarn(&cluster, "-upgrade shop -initiate shop.json")?;
    yarn(&cluster, "-upgrade shop -instances worker-1")?;
    assert_eq!(restarts(&cluster)?, json!([0, 1]));
    yarn(&cluster, "-upgrade shop -components worker")?;
    yarn(&cluster, "-upgrade shop -finalize")?;
    await_version("2")?;

    write_version(&cluster, 3)?;
    yarn(&cluster, "-upgrade shop -initiate shop.json -autoFinalize")?;
    yarn(&cluster, "-upgrade shop -cancel")?;
    await_version("2")?;
    yarn(&cluster, "-upgrade shop -express shop.json")?;
    await_version("3")?;
    assert_eq!(restarts(&cluster)?, json!([2, 2]));
    Ok(())
}
