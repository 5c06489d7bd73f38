use std::io::Read;

use heddle_compat::{Running, Signal, http, wait_until};

use super::*;

fn run(cluster: &Cluster, options: &str, command: &[&str]) -> Result<Running> {
    cluster.heddle()?.arg("run").args(options.split_whitespace()).arg("--").args(command).start()
}

/// Starts a command that stays, and returns its process id once it has printed that.
fn start_sleeper(cluster: &Cluster, options: &str) -> Result<(Running, String)> {
    let mut client = run(cluster, options, &["sh", "-c", "echo $$; exec sleep 600"])?;
    wait_until("the command to start", || client.check_running().map(|()| client.stdout().ends_with('\n')))?;
    let pid = client.stdout();
    Ok((client, pid))
}

#[test]
fn arguments_output_and_status_pass_through_unchanged() -> Result<()> {
    let cluster = cluster(1)?;
    let script = r#"printf '%s|' "$@" "$NOTE" "$(ls marker)"; printf 'no\033line feed' >&2; exit 22"#;
    cluster.scratch.write("marker", "")?;
    let words = ["sh", "-c", script, "sh", r#"{"a":{"b":1}}"#, "{{HOME}} <LOG_DIR> $HOME *", "", "it's\n"];
    let done = run(&cluster, "--env NOTE=$(x)", &words)?.finish()?;
    assert_eq!(done.stdout, "{\"a\":{\"b\":1}}|{{HOME}} <LOG_DIR> $HOME *||it's\n|$(x)|marker|");
    assert_eq!((done.stderr.as_str(), done.status.code()), ("no\x1bline feed", Some(22)));

    let missing = run(&cluster, "", &["no-such-program"])?.finish()?;
    assert!(missing.status.code() == Some(127) && missing.stderr.contains("no-such-program"), "{missing:?}");
    let huge = run(&cluster, "--memory 9g", &["true"])?.finish()?;
    assert!(huge.stderr.contains("no node has <memory:9216"), "{huge:?}");
    Ok(())
}

#[test]
fn more_containers_than_fit_each_run_once() -> Result<()> {
    let cluster = cluster(2)?;
    let done = run(&cluster, "-n 60 --memory 2g", &["sh", "-c", "printf $HEDDLE_INDEX; echo /$HEDDLE_COUNT"])?
        .finish()?
        .success()?;
    let mut lines: Vec<_> = done.stdout.lines().collect();
    lines.sort_by_key(|line| (line.len(), *line));
    assert_eq!(lines, (0..60).map(|index| format!("{index}/60")).collect::<Vec<_>>());
    assert_eq!(cluster.get("/ws/v1/cluster/apps")?["apps"]["app"][0]["finalStatus"], "SUCCEEDED");
    Ok(())
}

#[test]
fn a_stalled_reader_loses_no_output_of_more_containers_than_a_node_has_connections() -> Result<()> {
    const COUNT: usize = 560;
    let cluster = cluster(1)?;
    let (mut reader, writer) = std::io::pipe()?;
    let mut command = cluster.heddle()?;
    let script = "printf '%9999s\\n'; printf '%9999s\\n' >&2";
    command.args(["run", "-n", &COUNT.to_string(), "--", "sh", "-c", script]);
    let mut client = command.stdout(writer.try_clone()?).stderr(writer).spawn()?;
    drop(command);
    wait_until("every container to end", || {
        let metrics = http("GET", &cluster.nodes[0].web, "/jmx", None)?.json()?;
        Ok(metrics["beans"][0]["ContainersCompleted"] == COUNT)
    })?;
    let mut output = String::new();
    reader.read_to_string(&mut output)?;
    assert_eq!((client.wait()?.code(), output.matches(' ').count() / 9999), (Some(0), 2 * COUNT));
    Ok(())
}

#[test]
fn a_gang_says_why_it_waits_and_starts_whole() -> Result<()> {
    let cluster = cluster(1)?;
    let (mut blocker, _) = start_sleeper(&cluster, "--memory 4g")?;
    let mut gang = run(&cluster, "-n 2 --gang --memory 3g --prefix", &["sh", "-c", "echo $HEDDLE_HOSTS"])?;
    wait_until("a reason", || gang.check_running().map(|()| gang.stderr().contains("gang")))?;
    assert_eq!(gang.stdout(), "");
    blocker.signal(Signal::INT)?;
    let done = gang.finish()?.success()?;
    assert!(done.says("0| 127.0.0.1,127.0.0.1\n") && done.says("1| 127.0.0.1,127.0.0.1\n"), "{done:?}");
    Ok(())
}

#[test]
fn containers_end_with_their_client() -> Result<()> {
    let cluster = cluster(1)?;
    let (mut client, pid) = start_sleeper(&cluster, "")?;
    client.signal(Signal::INT)?;
    assert_eq!(client.finish()?.status.code(), Some(130));
    assert!(!is_alive(&pid));

    let (mut client, pid) = start_sleeper(&cluster, "")?;
    client.signal(Signal::KILL)?;
    wait_until("the orphan to end", || Ok(!is_alive(&pid)))?;

    let (client, _) = start_sleeper(&cluster, "--name doomed")?;
    cluster.heddle()?.arg("kill").arg(cluster.find_application("doomed")?.context("it is listed")?).succeed()?;
    let done = client.finish()?;
    assert!(done.status.code() == Some(125) && done.says("was killed by"), "{done:?}");
    Ok(())
}

#[test]
fn a_run_outlives_restarts_of_both_daemons() -> Result<()> {
    let mut cluster = cluster(1)?;
    let client = run(&cluster, "", &["sh", "-c", "echo once; until [ -e go ]; do sleep 0.1; done; echo done; exit 3"])?;
    wait_until("the command to start", || Ok(client.stdout() == "once\n"))?;
    cluster.manager.kill()?;
    cluster.nodes[0].daemon.kill()?;
    cluster.restart_stopped()?;
    cluster.scratch.write("go", "")?;
    let done = client.finish()?;
    assert_eq!((done.stdout.as_str(), done.status.code()), ("once\ndone\n", Some(3)), "{done:?}");
    Ok(())
}
