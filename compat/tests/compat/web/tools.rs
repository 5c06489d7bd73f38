//! Other people's tools that use REST as well as RPC: Hadoop's `top` and `logs`, and yarn-api-client.

use anyhow::Result;
use heddle_compat::{Product, Run, wait_until};
use serde_json::{Value, json};

use super::{plan, submit, three_jobs};
use crate::listing::{field, rows};

#[test]
fn top_shows_the_nodes_the_counts_and_the_applications() -> Result<()> {
    let cluster = plan(Product::Heddle).start()?;
    let jobs = three_jobs(&cluster, "launched")?;
    let mut top = cluster.yarn("top -rows 30 -cols 200")?;
    // It reads keys, and spins on an input that has ended.
    let mut top = top.env("TERM", "xterm").stdin(std::process::Stdio::piped()).start()?;
    wait_until("a screen", || {
        top.check_running().map(|()| [&jobs.launched, &jobs.waiting].iter().all(|id| top.stdout().contains(*id)))
    })?;
    let screen = top.stdout();
    for line in [
        "NodeManager(s): 1 total, 1 active, 0 unhealthy",
        "3 submitted, 1 pending, 0 completed, 0 killed, 1 failed",
        "Queue(s) Mem(GB): 7 available, 1 allocated",
    ] {
        assert!(screen.contains(line), "no {line} in:\n{screen}");
    }
    Ok(())
}

#[test]
fn hadoops_commands_read_live_logs_and_change_a_job() -> Result<()> {
    let cluster = plan(Product::Heddle).start()?;
    let id = submit(&cluster, "talker", "echo 0123456789; echo worried >&2; sleep 600")?;
    wait_until("the output", || Ok(cluster.container_logs(&id, "stderr").contains("worried")))?;
    let container = id.replace("application", "container") + "_01_000001";
    let yarn = |words: &str| anyhow::Ok(cluster.yarn(words)?.succeed()?.stdout);

    let all = yarn(&format!("logs -applicationId {id}"))?;
    assert!(all.contains("LogContents:\n0123456789\n") && all.contains("LogContents:\nworried\n"), "{all}");
    let tail = yarn(&format!("logs -applicationId {id} -am 1 -log_files stdout -size -4"))?;
    assert!(tail.contains("LogContents:\n789\n") && !tail.contains("worried"), "{tail}");
    let files = yarn(&format!("logs -containerId {container} -show_container_log_info"))?;
    assert_eq!(rows(&files, "stdout")[0][1], "11", "{files}");

    yarn(&format!("application -appId {id} -updatePriority 7"))?;
    yarn(&format!("application -appId {id} -updateLifetime 86400"))?;
    yarn(&format!("application -appId {id} -changeQueue c"))?;
    let status = yarn(&format!("application -status {id}"))?;
    assert_eq!((field(&status, "Application Priority")?, field(&status, "Queue")?), ("7", "root.b.c"));
    assert!(status.contains("LIFETIME") && !status.contains("UNLIMITED"), "{status}");
    let nodes = yarn("node -list -showDetails")?;
    assert!(nodes.contains("Allocated Resources : <memory:1024, vCores:1>"), "{nodes}");
    yarn(&format!("container -signal {container} FORCEFUL_SHUTDOWN"))?;
    assert!(cluster.wait_for_state(&id, "FAILED")?["diagnostics"].to_string().contains("137"));
    Ok(())
}

#[test]
fn yarn_api_client_runs_an_application() -> Result<()> {
    let cluster = plan(Product::Heddle).start()?;
    let run = cluster.python_client("compat/jobs/rest_checks.py")?.arg(cluster.ports.web.to_string()).succeed()?;
    let expected = json!({
        "manager": "STARTED", "allocated": 1024, "capacity": 50.0, "application": ["from python", "root.b.c", 5],
        "container": 1024, "on the node": "RUNNING", "healthy": true, "state": "KILLED", "killed": 1,
    });
    assert_eq!(serde_json::from_str::<Value>(&run.stdout)?, expected);
    Ok(())
}
