//! Clusters under Kerberos, with a real KDC.

mod jobs;
mod mixed;
mod rpc;
mod web;

use anyhow::{Context, Result};
use heddle_compat::{Cluster, Finished, Kdc, Plan, Product, Reply, Run, wait_until};
use serde_json::{Value, json};

const TOKENS: &str = "/ws/v1/cluster/delegation-token";

fn start(plan: Plan, protection: &str) -> Result<(Cluster, Kdc)> {
    let mut cluster = plan.prepare()?;
    let kdc = Kdc::start(&mut cluster, protection)?;
    cluster.restart_stopped()?;
    Ok((cluster, kdc))
}

fn restart_manager(cluster: &mut Cluster) -> Result<()> {
    cluster.manager.kill()?;
    cluster.restart_stopped()
}

/// Calls the manager.
fn call(cluster: &Cluster, user: &str, path: &str, options: &[&str]) -> Result<Reply> {
    Kdc::curl(cluster, user, cluster.ports.web.number(), path, options)
}

fn application(cluster: &Cluster, id: &str) -> Result<Value> {
    Ok(call(cluster, "ada", &format!("/ws/v1/cluster/apps/{id}"), &[])?.json()?["app"].take())
}

/// A token of ada's, as text.
fn new_token(cluster: &Cluster, renewer: &str) -> Result<String> {
    let reply = call(cluster, "ada", TOKENS, &["-d", &json!({"renewer": renewer}).to_string()])?.json()?;
    Ok(reply["token"].as_str().context("the reply has no token")?.to_owned())
}

/// Submits an application whose master is `launch`, and gives its id and the manager's answer.
fn submit(cluster: &Cluster, launch: Value) -> Result<(String, Reply)> {
    let id =
        call(cluster, "ada", "/ws/v1/cluster/apps/new-application", &["-X", "POST"])?.json()?["application-id"].take();
    let size = json!({"memory": 128, "vCores": 1});
    let body = json!({"application-id": id, "am-container-spec": launch, "resource": size, "max-app-attempts": 1});
    let reply = call(cluster, "ada", "/ws/v1/cluster/apps", &["-d", &body.to_string()])?;
    Ok((id.as_str().context("there is no id")?.to_owned(), reply))
}

#[track_caller]
fn assert_refused(reply: &Reply, status: u16, cause: &str) {
    assert!(reply.status == status && reply.body.contains(cause), "expected {status} and {cause:?}: {reply:?}");
}

#[track_caller]
fn assert_failed(command: &Finished, cause: &str) {
    assert!(!command.status.success() && command.says(cause), "expected {cause:?}: {command}");
}
