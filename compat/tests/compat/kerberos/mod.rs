//! Clusters under Kerberos, with a real KDC.

mod failover;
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

/// Submits an application whose master runs `command` with `tokens`, and gives its id and the manager's answer.
fn submit(cluster: &Cluster, command: &str, tokens: &[&str], cancels_tokens: bool) -> Result<(String, Reply)> {
    let new = call(cluster, "ada", "/ws/v1/cluster/apps/new-application", &["-X", "POST"])?.json()?;
    let id = new["application-id"].as_str().context("there is no id")?;
    let tokens = tokens.iter().enumerate().map(|(index, token)| json!({"key": index.to_string(), "value": token}));
    let body = json!({
        "application-id": id,
        "am-container-spec": {"commands": {"command": command}, "credentials": {"tokens": {"entry": Vec::from_iter(tokens)}}},
        "resource": {"memory": 128, "vCores": 1},
        "max-app-attempts": 1,
        "cancel-tokens-when-complete": cancels_tokens,
    });
    Ok((id.to_owned(), call(cluster, "ada", "/ws/v1/cluster/apps", &["-d", &body.to_string()])?))
}

/// Whether the manager lets the holder of `token` in.
fn is_good(cluster: &Cluster, token: &str) -> Result<bool> {
    Ok(call(cluster, "stranger", "/jmx", &["-H", &format!("X-Hadoop-Delegation-Token: {token}")])?.status == 200)
}

#[track_caller]
fn assert_refused(reply: &Reply, status: u16, cause: &str) {
    assert!(reply.status == status && reply.body.contains(cause), "expected {status} and {cause:?}: {reply:?}");
}

#[track_caller]
fn assert_failed(command: &Finished, cause: &str) {
    assert!(!command.status.success() && command.says(cause), "expected {cause:?}: {command}");
}
