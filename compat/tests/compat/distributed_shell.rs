//! Hadoop's distributed shell, watched and steered by Hadoop's `application` commands.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use heddle_compat::{Cluster, Plan, Product, Run, Running, wait_for, wait_until};

use crate::listing::{field, rows};

/// Starts a job whose containers print `started`, and end when the cluster's file `release` exists.
pub fn start_waiting_job(cluster: &Cluster, name: &str, containers: usize) -> Result<(Running, String)> {
    let script = format!("echo started; until [ -e {}/release ]; do sleep 0.2; done", cluster.folder().display());
    let script = cluster.scratch.write("waiting.sh", script)?;
    let mut client = cluster.distributed_shell(name, containers, &format!("sh {}", script.display()))?.start()?;
    let id = wait_for("the job's containers to start", || {
        client.check_running()?;
        Ok(cluster
            .find_application(name)?
            .filter(|id| cluster.container_logs(id, "stdout").lines().count() == containers))
    })?;
    Ok((client, id))
}

/// Makes a node just large enough for the shell's master and one container.
pub fn with_small_nodes(plan: Plan) -> Plan {
    plan.yarn("yarn.nodemanager.resource.memory-mb", 640)
}

/// Runs a job that fills the cluster's two small nodes.
pub fn assert_runs_on_both_nodes(cluster: &Cluster) -> Result<()> {
    // No container ends before all six have started.
    let script = format!(
        "cd {}; touch started-$CONTAINER_ID
        until [ $(ls started-* | wc -l) = 6 ]; do sleep 0.2; done
        echo $NM_PORT $GREETING",
        cluster.folder().display()
    );
    let script = cluster.scratch.write("job.sh", script)?;
    let mut job = cluster.distributed_shell("spread", 6, &format!("sh {}", script.display()))?;
    job.args(["-shell_env", "GREETING=hello"]).succeed()?;

    let id = cluster.find_application("spread")?.context("the job is not listed")?;
    let output = cluster.container_logs(&id, "stdout");
    assert_eq!(output.lines().count(), 6);
    let expected: BTreeSet<_> = cluster.nodes.iter().map(|node| format!("{} hello", node.port.number())).collect();
    assert_eq!(output.lines().map(str::to_owned).collect::<BTreeSet<_>>(), expected);
    assert_eq!(cluster.application(&id)?["finalStatus"], "SUCCEEDED");
    Ok(())
}

#[test]
fn runs_a_command_on_two_nodes() -> Result<()> {
    assert_runs_on_both_nodes(&with_small_nodes(Plan::new(Product::under_test()).nodes(2)).start()?)
}

#[test]
fn a_failing_command_fails_the_job_with_its_exit_code() -> Result<()> {
    let cluster = Plan::new(Product::under_test()).start()?;
    let job = cluster.distributed_shell("failing", 1, "exit 7")?.finish()?;
    assert!(!job.status.success(), "{job}");

    let id = cluster.find_application("failing")?.context("the job is not listed")?;
    assert_eq!(cluster.wait_for_state(&id, "FINISHED")?["finalStatus"], "FAILED");
    assert!(cluster.container_logs(&id, "AppMaster.stderr").contains("exitStatus=7"));
    Ok(())
}

#[test]
fn hadoops_commands_list_describe_and_kill_a_job() -> Result<()> {
    let cluster = Plan::new(Product::under_test()).start()?;
    let (client, id) = start_waiting_job(&cluster, "waiting", 1)?;
    let yarn = |words: &str| Ok::<_, anyhow::Error>(cluster.yarn(words)?.succeed()?.stdout);

    let listing = yarn("application -list")?;
    let listed = rows(&listing, "application_");
    assert_eq!(listed.len(), 1, "{listing}");
    assert_eq!(listed[0][..3], [&id, "waiting", "YARN"], "{listing}");
    assert_eq!(listed[0][4..7], ["root.default", "RUNNING", "UNDEFINED"], "{listing}");
    let status = yarn(&format!("application -status {id}"))?;
    assert_eq!((field(&status, "Application-Name")?, field(&status, "State")?), ("waiting", "RUNNING"));

    let attempts = yarn(&format!("applicationattempt -list {id}"))?;
    let [attempt] = &rows(&attempts, "appattempt_")[..] else { panic!("not one attempt: {attempts}") };
    assert_eq!(attempt[1], "RUNNING");
    let status = yarn(&format!("applicationattempt -status {}", attempt[0]))?;
    assert_eq!(field(&status, "AMContainer")?, attempt[2]);

    let containers = yarn(&format!("container -list {}", attempt[0]))?;
    let listed: BTreeSet<_> = rows(&containers, "container_").iter().map(|row| row[0]).collect();
    let folders = cluster.container_folders(&id);
    assert_eq!(listed, folders.iter().filter_map(|folder| folder.file_name()?.to_str()).collect());
    let status = yarn(&format!("container -status {}", attempt[2]))?;
    assert_eq!(field(&status, "State")?, "RUNNING");
    assert!(field(&status, "Host")?.ends_with(&format!(":{}", cluster.nodes[0].port.number())), "{status}");

    yarn(&format!("application -kill {id}"))?;
    assert!(!client.finish()?.status.success());
    let listing = yarn("application -list -appStates KILLED")?;
    assert_eq!(rows(&listing, &id)[0][5..7], ["KILLED", "KILLED"], "{listing}");
    wait_until("the node to be empty", || {
        Ok(cluster.get("/ws/v1/cluster/nodes")?["nodes"]["node"][0]["numContainers"] == 0)
    })?;

    let unknown = cluster.yarn("application -status application_1_0001")?.finish()?;
    assert!(!unknown.status.success() && unknown.says("doesn't exist"), "{unknown}");
    Ok(())
}

#[test]
fn a_second_attempt_finishes_the_job_when_the_first_fails() -> Result<()> {
    let cluster = Plan::new(Product::under_test()).start()?;
    let (client, id) = start_waiting_job(&cluster, "retried", 1)?;
    let attempts = cluster.yarn(&format!("applicationattempt -list {id}"))?.succeed()?.stdout;

    cluster.yarn(&format!("applicationattempt -fail {}", rows(&attempts, "appattempt_")[0][0]))?.succeed()?;
    wait_until("the second attempt's container to start", || {
        Ok(cluster.container_logs(&id, "stdout").matches("started").count() == 2)
    })?;
    cluster.scratch.write("release", "")?;
    client.finish()?.success()?;

    let attempts = cluster.yarn(&format!("applicationattempt -list {id}"))?.succeed()?.stdout;
    let mut listed = rows(&attempts, "appattempt_");
    listed.sort();
    let states: Vec<_> = listed.iter().map(|row| row[1]).collect();
    assert!(matches!(states[..], ["FAILED", "FINISHING" | "FINISHED"]), "{attempts}");
    Ok(())
}
