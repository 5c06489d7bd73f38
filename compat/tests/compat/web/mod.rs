//! The manager's web ports, and the commands that use them. Most jobs here are shell commands posing as masters,
//! submitted over REST, so no JVM is needed.

mod browser;
mod commands;
mod monitoring;
mod own;
mod pages;
mod prometheus;
mod proxy;
mod rest;
mod shapes;
mod tools;
mod xml;

use anyhow::{Context, Result, ensure};
use heddle_compat::{Cluster, Plan, Product, Reply, http, wait_until};
use serde_json::{Value, json};

const API: &str = "/ws/v1/cluster";

/// One node of 8 GB, and queues `default` and `b.c` that each have room for one master of 1 GB.
fn plan(product: Product) -> Plan {
    let queues = [
        ("queues", "default,b"),
        ("default.capacity", "50"),
        ("b.capacity", "50"),
        ("b.queues", "c"),
        ("b.c.capacity", "100"),
    ];
    let plan =
        queues.into_iter().fold(Plan::new(product), |plan, (key, value)| plan.scheduler(&format!("root.{key}"), value));
    plan.scheduler("maximum-am-resource-percent", 0.1)
        .yarn("yarn.node-labels.enabled", true)
        .yarn("yarn.cluster.max-application-priority", 10)
}

fn send(cluster: &Cluster, method: &str, path: &str, body: Value) -> Result<Reply> {
    http(method, &cluster.ports.web, &format!("{API}{path}"), Some(&body))
}

/// Sends a change that must succeed.
fn change(cluster: &Cluster, method: &str, path: &str, body: Value) -> Result<()> {
    let reply = send(cluster, method, path, body)?;
    ensure!((200..300).contains(&reply.status), "{method} {path}: {reply:?}");
    Ok(())
}

/// The body of a submission whose master runs `command`.
fn submission(cluster: &Cluster, name: &str, command: &str) -> Result<Value> {
    let id = send(cluster, "POST", "/apps/new-application", json!({}))?.json()?["application-id"].take();
    Ok(json!({
        "application-id": id,
        "application-name": name,
        "application-type": "Shell",
        "application-tags": {"tag": ["Nightly", name.len().to_string()]},
        "am-container-spec": {"commands": {"command": format!("({command}) ><LOG_DIR>/stdout 2><LOG_DIR>/stderr")}},
        "max-app-attempts": 1,
        "resource": {"memory": 1024, "vCores": 1},
    }))
}

/// Submits as the user `ada`, and returns the id.
fn submit(cluster: &Cluster, name: &str, command: &str) -> Result<String> {
    let body = submission(cluster, name, command)?;
    let id = body["application-id"].as_str().context("no id")?.to_owned();
    change(cluster, "POST", "/apps?user.name=ada", body)?;
    Ok(id)
}

/// The ids of one application that has failed, one whose master runs, and one that waits for the masters' share.
struct Jobs {
    failed: String,
    launched: String,
    waiting: String,
}

fn three_jobs(cluster: &Cluster, name_of_launched: &str) -> Result<Jobs> {
    let failed = submit(cluster, "failed", "echo broken >&2; exit 3")?;
    cluster.wait_for_state(&failed, "FAILED")?;
    let launched = submit(cluster, name_of_launched, "echo started; sleep 600")?;
    wait_until("the master to start", || Ok(cluster.container_logs(&launched, "stdout").contains("started")))?;
    let waiting = submit(cluster, "waiting", "sleep 600")?;
    cluster.wait_for_state(&waiting, "ACCEPTED")?;
    Ok(Jobs { failed, launched, waiting })
}

/// The body of a `GET` that must succeed.
fn text(cluster: &Cluster, path: &str) -> Result<String> {
    let reply = http("GET", &cluster.ports.web, path, None)?;
    ensure!(reply.status == 200, "GET {path}: {reply:?}");
    Ok(reply.body)
}

/// A `GET` with headers of the test's choosing, which follows redirects.
pub(crate) fn fetch(url: &str, headers: &[(&str, &str)]) -> Result<ureq::http::Response<ureq::Body>> {
    let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
    Ok(headers.iter().fold(agent.get(url), |request, (name, value)| request.header(*name, *value)).call()?)
}
