//! Faults that Slider's users reported.

use heddle_compat::wait_until;

use super::*;

const THRESHOLD: &str = "yarn.service.container-failure-per-component.threshold";

fn containers(status: &Value) -> Vec<Value> {
    instances(status).iter().map(|instance| instance["container"]["id"].clone()).collect()
}

/// SLIDER-939.
#[test]
fn flexing_past_the_cluster_and_back_leaves_nothing_asked_for_or_reserved() -> Result<()> {
    let cluster = cluster(6)?;
    let size = json!({"resource": {"cpus": 1, "memory": "4178"}});
    write_yarnfile(&cluster, "1", &[component("worker", 6, "sleep 600", size)])?;
    let as_user =
        |user: &str, words: &str| cluster.heddle()?.env("HADOOP_USER_NAME", user).args(words.split(' ')).finish();
    let check = |pending: u32| {
        // A gang starts only if it has all six gaps at once.
        as_user("other", "run -n 6 --gang --gang-timeout 60 --memory 3968 -- true")?.success()?;
        let metrics = &cluster.get("/ws/v1/cluster/metrics")?["clusterMetrics"];
        let figures =
            ["containersAllocated", "containersPending", "containersReserved", "reservedMB"].map(|name| &metrics[name]);
        assert_eq!(json!(figures), json!([6, pending, 0, 0]));
        anyhow::Ok(())
    };
    for user in ["ada", "bo"] {
        as_user(user, "service apply shop.json")?.success()?;
        check(0)?;
        let beyond = as_user(user, "service flex shop worker +2 --timeout 1")?;
        assert!(beyond.status.code() == Some(3) && beyond.says("worker 6/8") && beyond.says("4224"), "{beyond:?}");
        check(2)?;
        as_user(user, "service flex shop worker -2")?.success()?;
        check(0)?;
        as_user(user, "service stop shop")?.success()?;
    }
    Ok(())
}

#[test]
fn an_instance_that_anti_affinity_rules_out_waits_with_that_reason() -> Result<()> {
    let cluster = cluster(3)?;
    let apart = json!({"placement_policy": {"constraints": [
        {"type": "ANTI_AFFINITY", "scope": "NODE", "target_tags": ["coordinator", "worker"]}]}});
    let components =
        [component("coordinator", 1, "sleep 600", apart.clone()), component("worker", 3, "sleep 600", apart)];
    write_yarnfile(&cluster, "1", &components)?;
    assert!(
        try_service(&cluster, "plan shop.json")?.says("only 2 of 3 fit: its placement_policy rules out every node")
    );
    service(&cluster, "apply shop.json --no-wait")?;
    let ready = |status: &Value| instances(status).iter().filter(|instance| instance["stage"] == "ready").count();
    let status = await_status(&cluster, "shop", "three instances", |status| ready(status) == 3)?;
    let nodes: std::collections::BTreeSet<_> =
        instances(&status).iter().filter_map(|one| one["container"]["node"].as_str()).collect();
    assert_eq!(nodes.len(), 3);
    assert!(status["summary"]["waiting"].to_string().contains("affinity"), "{status}");
    assert!(instances(&status).iter().all(|instance| instance["restarts"] == 0));
    Ok(())
}

/// SLIDER-1233.
#[test]
fn losing_more_nodes_than_the_threshold_does_not_fail_the_service() -> Result<()> {
    let plan = Plan::new(Product::Heddle).nodes(3).yarn("yarn.nm.liveness-monitor.expiry-interval-ms", 8000);
    let mut cluster = plan.start()?;
    let settings =
        json!({"configuration": {"properties": {THRESHOLD: 1}, "env": {"PIDS": cluster.folder().join("pids")}}});
    write_yarnfile(&cluster, "1", &[component("worker", 3, "echo $$ >>$PIDS; exec sleep 600", settings)])?;
    service(&cluster, "apply shop.json")?;
    cluster.nodes[1].daemon.kill()?;
    cluster.nodes[2].daemon.kill()?;
    let survivor = cluster.nodes[0].port.address().to_string();
    await_status(&cluster, "shop", "all three on the surviving node", |status| {
        is_stable(status) && instances(status).iter().all(|instance| instance["container"]["node"] == survivor)
    })?;

    cluster.restart_stopped()?;
    wait_until("the old copies to be ended", || {
        let pids = std::fs::read_to_string(cluster.folder().join("pids"))?;
        Ok(pids.lines().count() == 5 && pids.lines().filter(|pid| is_alive(pid)).count() == 3)
    })
}

/// SLIDER-1184.
#[test]
fn a_threshold_of_zero_is_no_limit() -> Result<()> {
    let cluster = cluster(1)?;
    let properties = json!({THRESHOLD: 0, "yarn.service.container-failure.retry-interval-ms": 1});
    write_yarnfile(
        &cluster,
        "1",
        &[component("worker", 1, "exit 1", json!({"configuration": {"properties": properties}}))],
    )?;
    service(&cluster, "apply shop.json --no-wait")?;
    await_status(&cluster, "shop", "a hundred restarts", |status| {
        instances(status)[0]["restarts"].as_u64() > Some(100)
    })?;
    service(&cluster, "destroy shop").map(drop)
}

/// SLIDER-1189.
#[test]
fn instances_rejoin_a_manager_that_died_and_none_is_duplicated() -> Result<()> {
    let mut cluster = cluster(2)?;
    write_yarnfile(&cluster, "1", &[component("worker", 4, "sleep 600", json!({}))])?;
    service(&cluster, "apply shop.json")?;
    let before = containers(&status(&cluster, "shop")?);
    cluster.manager.kill()?;
    cluster.restart_stopped()?;
    service(&cluster, "flex shop worker 5")?;
    assert_eq!(containers(&status(&cluster, "shop")?)[..4], before);
    assert_eq!(cluster.get("/ws/v1/cluster/metrics")?["clusterMetrics"]["containersAllocated"], 5);
    Ok(())
}
