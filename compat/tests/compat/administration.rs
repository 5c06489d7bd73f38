//! Hadoop's `rmadmin`, `node`, `queue` and `cluster` commands.

use anyhow::{Context, Result};
use heddle_compat::{Cluster, Plan, Product, Run, Site, wait_until};
use serde_json::Value;

use crate::distributed_shell::start_waiting_job;
use crate::listing::{field, rows};

/// Host lists name hosts without ports, so the node that they single out needs an address of its own.
const OTHER_HOST: &str = "127.0.0.2";

fn yarn(cluster: &Cluster, words: &str) -> Result<String> {
    Ok(cluster.yarn(words)?.succeed()?.stdout)
}

/// The manager's record of a node, in whatever state.
fn node_record(cluster: &Cluster, index: usize) -> Result<Value> {
    let listing = cluster.get("/ws/v1/cluster/nodes")?;
    let port = format!(":{}", cluster.nodes[index].port.number());
    let mut records = listing["nodes"]["node"].as_array().into_iter().flatten();
    let record = records.find(|record| record["id"].as_str().is_some_and(|id| id.ends_with(&port)));
    Ok(record.cloned().unwrap_or_default())
}

fn node_id(cluster: &Cluster, index: usize) -> Result<String> {
    Ok(node_record(cluster, index)?["id"].as_str().context("the node is not listed")?.to_owned())
}

fn wait_for_node_state(cluster: &Cluster, index: usize, state: &str) -> Result<()> {
    wait_until(&format!("node {index} to be {state}"), || Ok(node_record(cluster, index)?["state"] == state))
}

fn two_queues(site: &mut Site, default_percent: u32, reports_percent: u32) -> &mut Site {
    site.scheduler("root.queues", "default,reports")
        .scheduler("root.default.capacity", default_percent)
        .scheduler("root.reports.capacity", reports_percent)
        .scheduler("root.reports.maximum-capacity", 60)
}

/// Two nodes, the second on [`OTHER_HOST`], under empty host lists. Nothing is started.
fn prepare_with_host_lists() -> Result<Cluster> {
    let mut cluster = Plan::new(Product::under_test()).nodes(2).prepare()?;
    for list in ["include", "exclude"] {
        let path = cluster.scratch.write(list, "")?;
        cluster.configure(|site| site.yarn(&format!("yarn.resourcemanager.nodes.{list}-path"), path.display()))?;
    }
    let address = format!("{OTHER_HOST}:{}", cluster.nodes[1].port.number());
    cluster.configure_node(1, |site| {
        site.yarn("yarn.nodemanager.hostname", OTHER_HOST).yarn("yarn.nodemanager.address", address)
    })?;
    Ok(cluster)
}

#[test]
fn refresh_queues_applies_a_good_file_and_none_of_a_bad_one() -> Result<()> {
    let mut cluster = Plan::new(Product::under_test()).nodes(0).start()?;
    cluster.configure(|site| two_queues(site, 70, 30))?;
    yarn(&cluster, "rmadmin -refreshQueues")?;
    let status = yarn(&cluster, "queue -status reports")?;
    assert_eq!((field(&status, "Queue Path")?, field(&status, "State")?), ("root.reports", "RUNNING"));
    assert_eq!((field(&status, "Capacity")?, field(&status, "Maximum Capacity")?), ("30.00%", "60.00%"));

    cluster.configure(|site| two_queues(site, 70, 50).scheduler("root.default.state", "STOPPED"))?;
    let refused = cluster.yarn("rmadmin -refreshQueues")?.finish()?;
    assert!(!refused.status.success() && refused.says("root"), "{refused}");
    if cluster.product() == Product::Heddle {
        assert!(refused.says("120") && refused.says("capacity"), "{refused}");
    }
    let listing = yarn(&cluster, "queue -list all")?;
    let queue = |path: &str| listing.lines().find(|line| line.contains(path)).unwrap_or_default();
    assert!(queue("root.reports").contains("30.00%"), "{listing}");
    assert!(queue("root.default").contains("RUNNING"), "{listing}");

    let unknown = cluster.yarn("queue -status absent")?.finish()?;
    assert!(!unknown.status.success() && unknown.says("absent"), "{unknown}");
    Ok(())
}

#[test]
fn host_lists_remove_a_node_and_let_it_return() -> Result<()> {
    let mut cluster = prepare_with_host_lists()?;
    cluster.restart_stopped()?;
    let other = node_id(&cluster, 1)?;

    cluster.scratch.write("exclude", format!("# For repair\n{OTHER_HOST}\n"))?;
    yarn(&cluster, "rmadmin -refreshNodes")?;
    cluster.nodes[1].daemon.wait()?;
    let listing = yarn(&cluster, "node -list -all")?;
    assert_eq!(rows(&listing, &other)[0][1], "DECOMMISSIONED", "{listing}");
    assert_eq!(rows(&listing, &node_id(&cluster, 0)?)[0][1], "RUNNING", "{listing}");
    assert_eq!(cluster.get("/ws/v1/cluster/metrics")?["clusterMetrics"]["totalMB"], 8192);

    cluster.scratch.write("exclude", "")?;
    cluster.scratch.write("include", format!("{OTHER_HOST}\n"))?;
    yarn(&cluster, "rmadmin -refreshNodes")?;
    cluster.nodes[0].daemon.wait()?;
    cluster.nodes[1].daemon.spawn()?;
    wait_for_node_state(&cluster, 1, "RUNNING")?;

    // A host that is not included is refused when it registers.
    cluster.nodes[0].daemon.spawn()?;
    assert!(!cluster.nodes[0].daemon.wait()?.success());
    assert_eq!(cluster.get("/ws/v1/cluster/metrics")?["clusterMetrics"]["activeNodes"], 1);
    Ok(())
}

#[test]
fn graceful_decommission_lets_a_running_job_finish() -> Result<()> {
    let mut cluster = prepare_with_host_lists()?;
    cluster.manager.spawn()?;
    cluster.nodes[1].daemon.spawn()?;
    cluster.wait_until_ready()?;
    let (client, id) = start_waiting_job(&cluster, "draining", 1)?;

    cluster.scratch.write("exclude", OTHER_HOST)?;
    yarn(&cluster, "rmadmin -refreshNodes -g 3600 -server")?;
    let status = yarn(&cluster, &format!("node -status {}", node_id(&cluster, 1)?))?;
    assert_eq!((field(&status, "Node-State")?, field(&status, "Containers")?), ("DECOMMISSIONING", "2"));

    cluster.scratch.write("release", "")?;
    client.finish()?.success()?;
    wait_for_node_state(&cluster, 1, "DECOMMISSIONED")?;
    cluster.nodes[1].daemon.wait()?;
    assert_eq!(cluster.application(&id)?["finalStatus"], "SUCCEEDED");
    Ok(())
}

#[test]
fn a_node_is_resized_and_labelled() -> Result<()> {
    let plan = Plan::new(Product::under_test()).yarn("yarn.node-labels.enabled", true);
    let cluster = plan.yarn("yarn.node-labels.fs-store.root-dir", "file://${hadoop.tmp.dir}/labels").start()?;
    let node = node_id(&cluster, 0)?;

    yarn(&cluster, &format!("rmadmin -updateNodeResource {node} 4096 3"))?;
    wait_until("the new size", || Ok(cluster.get("/ws/v1/cluster/metrics")?["clusterMetrics"]["totalMB"] == 4096))?;

    yarn(&cluster, "rmadmin -addToClusterNodeLabels gpu,ssd(exclusive=false)")?;
    let labels = yarn(&cluster, "cluster --list-node-labels")?;
    assert!(labels.contains("<gpu:exclusivity=true>") && labels.contains("<ssd:exclusivity=false>"), "{labels}");
    let unknown = cluster.yarn(&format!("rmadmin -replaceLabelsOnNode {node}=tape"))?.finish()?;
    assert!(!unknown.status.success() && unknown.says("tape"), "{unknown}");

    yarn(&cluster, &format!("rmadmin -replaceLabelsOnNode {node}=gpu"))?;
    let status = yarn(&cluster, &format!("node -status {node}"))?;
    assert_eq!((field(&status, "Memory-Capacity")?, field(&status, "CPU-Capacity")?), ("4096MB", "3 vcores"));
    assert_eq!(field(&status, "Node-Labels")?, "gpu");

    yarn(&cluster, "rmadmin -removeFromClusterNodeLabels gpu")?;
    assert_eq!(field(&yarn(&cluster, &format!("node -status {node}"))?, "Node-Labels")?, "");
    Ok(())
}
