//! `heddle run` and `heddle service` on real daemons.

mod hbase;
mod lifecycle;
mod reports;
mod run;
#[cfg(feature = "shared-data")]
mod slider;
mod stock_client;

use std::path::PathBuf;

use anyhow::{Context, Result};
use heddle_compat::{Cluster, Finished, Plan, Product, Run, is_alive, wait_for};
use serde_json::{Value, json};

fn cluster(nodes: usize) -> Result<Cluster> {
    Plan::new(Product::Heddle).nodes(nodes).start()
}

/// `heddle service WORDS`, which may fail.
fn try_service(cluster: &Cluster, words: &str) -> Result<Finished> {
    cluster.heddle()?.arg("service").args(words.split(' ')).finish()
}

fn service(cluster: &Cluster, words: &str) -> Result<Finished> {
    try_service(cluster, words)?.success()
}

/// A component of 128 MB instances, with `extra` merged in.
fn component(name: &str, count: u32, command: &str, extra: Value) -> Value {
    let mut component = json!({"name": name, "number_of_containers": count, "launch_command": command,
        "resource": {"cpus": 1, "memory": "128"}});
    for (key, value) in extra.as_object().into_iter().flatten() {
        component[key] = value.clone();
    }
    component
}

/// Writes `shop.json`, for the service `shop`, in the folder where commands run.
fn write_yarnfile(cluster: &Cluster, version: &str, components: &[Value]) -> Result<PathBuf> {
    cluster
        .scratch
        .write("shop.json", json!({"name": "shop", "version": version, "components": components}).to_string())
}

fn status(cluster: &Cluster, name: &str) -> Result<Value> {
    Ok(serde_json::from_str(&service(cluster, &format!("status {name} --json"))?.stdout)?)
}

fn instances(status: &Value) -> &[Value] {
    status["instances"].as_array().map_or(&[], Vec::as_slice)
}

fn instance(status: &Value, name: &str) -> Result<Value> {
    instances(status).iter().find(|instance| instance["name"] == name).cloned().with_context(|| format!("no {name}"))
}

fn await_status(cluster: &Cluster, name: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Result<Value> {
    wait_for(what, || Ok(Some(status(cluster, name)?).filter(&holds)))
}

fn is_stable(status: &Value) -> bool {
    status["summary"]["state"] == "stable"
}

/// The folder of an instance's container on the cluster's first node.
fn work_folder(cluster: &Cluster, instance: &Value) -> Result<PathBuf> {
    let container = instance["container"]["id"].as_str().context("the instance has no container")?;
    let mut find = cluster.scratch.command("find");
    let found =
        find.arg(cluster.nodes[0].local_folder()).args(["-path", "*/appcache/*", "-name", container]).finish()?;
    Ok(found.stdout.lines().next().context("the container has no folder")?.into())
}
