//! `heddle apps`, `nodes`, `queues`, `top`, `why`, `logs` and `kill`.

use anyhow::Result;
use heddle_compat::{Cluster, Product, Run, wait_until};
use serde_json::Value;

use super::{plan, submit, three_jobs};

fn heddle(cluster: &Cluster, words: &str) -> Result<String> {
    // A proxy variable that was obeyed would send the call to a node, which has no such paths.
    let wrong_way = format!("http://{}", cluster.nodes[0].web);
    let mut command = cluster.heddle()?;
    command.env("http_proxy", &wrong_way).env("ALL_PROXY", &wrong_way).env_remove("no_proxy").env_remove("NO_PROXY");
    Ok(command.args(words.split(' ')).succeed()?.stdout)
}

/// The output with each run of spaces made one.
fn squeezed(cluster: &Cluster, words: &str) -> Result<String> {
    Ok(heddle(cluster, words)?.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" "))
}

#[test]
fn listings_reasons_and_kill() -> Result<()> {
    let cluster = plan(Product::Heddle).start()?;
    let jobs = three_jobs(&cluster, "red\x1b[31m\nline")?;
    for (words, expected) in [
        ("apps", format!("{} red\\u{{1b}}[31m line ada default ACCEPTED 1 1 GB", jobs.launched)),
        ("apps --state failed", format!("{} failed ada default FAILED - -", jobs.failed)),
        ("nodes", "RUNNING 1 1 GB / 8 GB".to_owned()),
        ("queues", "default RUNNING 4 GB (50%) 8 GB (100%) 1 GB".to_owned()),
        ("top", "1 GB of 8 GB".to_owned()),
        ("why waiting", "root.default.maximum-am-resource-percent".to_owned()),
        ("why 2", "has not registered".to_owned()),
        ("why 0001", "broken".to_owned()),
    ] {
        let output = squeezed(&cluster, words)?;
        assert!(output.contains(&expected) && !output.contains('\x1b'), "{words}: {output}");
    }
    let json = |words| -> Result<Value> { Ok(serde_json::from_str(&heddle(&cluster, words)?)?) };
    assert_eq!(json("apps --json")?[1]["name"], "red\x1b[31m\nline");
    assert_eq!(json("apps --json --user nobody")?, Value::Array(Vec::new()));
    assert_eq!(json("nodes --json")?[0]["usedMemoryMB"], 1024);
    assert_eq!(json("queues --json")?["queues"][0]["path"], "root");

    let mistaken = cluster.heddle()?.args(["kill", "waiting", "77"]).finish()?;
    assert!(!mistaken.status.success() && mistaken.says("no application has the id or name \"77\""), "{mistaken}");
    assert_eq!(cluster.application(&jobs.waiting)?["state"], "ACCEPTED");
    heddle(&cluster, &format!("kill waiting {}", &jobs.launched[jobs.launched.len() - 9..]))?;
    assert_eq!(json("apps --json --state killed")?.as_array().map(Vec::len), Some(2));
    Ok(())
}

#[test]
fn logs_are_followed_to_the_end_and_read_afterwards() -> Result<()> {
    let cluster = plan(Product::Heddle).start()?;
    let release = cluster.folder().join("release");
    let script = format!(
        "echo first; until [ -e {} ]; do sleep 0.1; done; echo late >&2; printf 'last\\377'",
        release.display()
    );
    let id = submit(&cluster, "talker", &script)?;
    let mut follower = cluster.heddle()?.args(["logs", "-f", "talker"]).start()?;
    wait_until("the first line", || follower.check_running().map(|()| follower.stdout().contains("stdout | first\n")))?;
    cluster.scratch.write("release", "")?;
    let followed = follower.finish()?.success()?.stdout;
    assert!(followed.contains("01_000001 stderr | late\n") && followed.contains("stdout | last"), "{followed}");

    let container = id.replace("application", "container") + "_01_000001";
    let all = heddle(&cluster, &format!("logs {id}"))?;
    assert!(
        all.starts_with(&format!("==> {container} stderr <==\nlate\n\n==> {container} stdout <==\nfirst\n")),
        "{all}"
    );
    let tail = cluster.heddle()?.args(["logs", &container, "--file", "stdout", "--tail", "5"]).output()?;
    assert_eq!(tail.stdout, b"last\xff");
    Ok(())
}

#[test]
fn an_unreachable_manager_is_named_with_the_line_that_chose_it() -> Result<()> {
    let cluster = plan(Product::Heddle).prepare()?;
    let failed = cluster.heddle()?.arg("apps").finish()?;
    let expected = format!("cannot reach {} (from yarn.resourcemanager.webapp.address at ", cluster.ports.web);
    assert!(!failed.status.success() && failed.says(&expected) && failed.says("yarn-site.xml:"), "{failed}");
    Ok(())
}
