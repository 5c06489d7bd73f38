//! Full disks, endless logs and the health script.

use std::os::unix::fs::PermissionsExt;

use heddle_compat::heddle_binary;

use super::*;

const CHECKER: &str = "yarn.nodemanager.disk-health-checker";

/// Runs `test` against a node that has a mount namespace of its own, where its two folders are disks of 64 MB.
fn on_small_disks(plan: Plan, test: impl AsyncFnOnce(&Cluster, &mut Job) -> Result<()>) -> Result<()> {
    let mut cluster = plan
        .yarn(&format!("{CHECKER}.interval-ms"), 50)
        .yarn(&format!("{CHECKER}.max-disk-utilization-per-disk-percentage"), 90)
        .yarn("yarn.nodemanager.container-monitor.interval-ms", 10)
        .yarn("yarn.nodemanager.pmem-check-enabled", false)
        .yarn("heddle.node.containment", "subreaper")
        .yarn(&format!("{NONSECURE}.local-user"), "root")
        .yarn("heddle.node.allowed-system-users", "root")
        .prepare()?;
    let node = &cluster.nodes[0];
    let mut command = cluster.scratch.command("unshare");
    if !nix::unistd::geteuid().is_root() {
        command.arg("--map-root-user");
    }
    let mount =
        r#"for disk in "$1" "$2"; do mkdir -p "$disk"; mount -t tmpfs -o size=64m,mode=755 small "$disk"; done"#;
    command.args(["--mount", "--propagation=private", "sh", "-ec", &format!("{mount}; shift 2; exec \"$@\""), "sh"]);
    command.args([node.local_folder(), node.log_folder(), heddle_binary()?]).args(["node", "--state"]);
    command.arg(cluster.folder().join("node-0/state")).env("HADOOP_CONF_DIR", node.conf_folder());
    *cluster.nodes[0].daemon.command() = command;
    cluster.restart_stopped()?;
    simulated::run(async { test(&cluster, &mut Job::start(&cluster, "ada").await?).await })?;
    cluster.check_running()
}

fn wait_for_state(cluster: &Cluster, state: &str) -> Result<Value> {
    wait_for(state, || Ok(Some(node_report(cluster)?).filter(|report| report["state"] == state)))
}

fn served(cluster: &Cluster, id: ContainerId, name: &str) -> Result<String> {
    Ok(node_get(cluster, &format!("/ws/v1/node/containers/{id}/logs/{name}/raw"))?.body)
}

/// YARN-11277.
#[test]
fn only_the_offenders_logs_are_trimmed_and_the_node_stays_healthy() -> Result<()> {
    on_small_disks(plan(), async |cluster, job| {
        let gate = cluster.folder().join("gate");
        let quiet = job.launch(&script(&format!("echo quiet; {}", until_exists(&gate)))).await?;
        // Three times the disk, at a pace that even a starved node keeps up with.
        let flood = "for _ in $(seq 48); do yes | head -c 4M; \
                     until [ $(du -sm $LOG_DIRS | cut -f1) -lt 16 ]; do sleep 0.01; done; done; echo newest";
        let offender = job.run(&script(flood)).await?;
        assert_ended(&offender, 0, "");
        let left = served(cluster, offender.id, "stdout")?;
        assert!(left.starts_with("y\n") && left.ends_with("y\nnewest\n") && left.len() < 16 << 20);
        assert!(served(cluster, offender.id, "trimmed.txt")?.contains("oldest part"));
        fs::write(gate, "")?;
        assert_ended(&job.end(quiet).await?, 0, "");
        assert_eq!(served(cluster, quiet, "stdout")?, "quiet\n");
        assert_eq!(node_report(cluster)?["state"], "RUNNING");
        Ok(())
    })
}

#[test]
fn with_yarns_log_monitor_on_the_offender_is_killed() -> Result<()> {
    let monitor = "yarn.nodemanager.container-log-monitor";
    let plan =
        plan().yarn(&format!("{monitor}.enable"), true).yarn(&format!("{monitor}.dir-size-limit-bytes"), 100_000);
    with_job(plan, async |_, job| {
        assert_ended(&job.run(&script("yes | head -c 1M; sleep 600")).await?, -109, "100000 are allowed");
        Ok(())
    })
}

#[test]
fn a_full_disk_fails_one_container_and_the_node_recovers_by_itself() -> Result<()> {
    on_small_disks(plan(), async |cluster, job| {
        let (fill, empty) = (cluster.folder().join("fill"), cluster.folder().join("empty"));
        let steps =
            format!("{}; head -c 60M /dev/zero > large; {}; rm large", until_exists(&fill), until_exists(&empty));
        let bystander = job.launch(&script(&steps)).await?;
        let file = |name, megabytes: u64| {
            let path = cluster.folder().join(name);
            fs::File::create(&path)?.set_len(megabytes << 20)?;
            anyhow::Ok(with_file(script("true"), "x", &resource(&path, ResourceKind::File, Visibility::Private)?))
        };
        assert_ended(&job.run(&file("huge", 100)?).await?, -1000, "No space left on device");

        // A cached file that fills the disk is given up, and so the node is healthy again unaided.
        wait_for_state(cluster, "RUNNING")?;
        assert_ended(&job.run(&file("fits", 60)?).await?, 0, "");
        let seen_from_inside = format!("/proc/{}/root", cluster.nodes[0].daemon.id().context("no node")?);
        let cache = format!("{seen_from_inside}{}/usercache/ada/filecache", cluster.nodes[0].local_folder().display());
        wait_until("the cache to be emptied", || Ok(fs::read_dir(&cache)?.count() == 0))?;
        wait_for_state(cluster, "RUNNING")?;

        let too_late = job.grant(128).await?;
        fs::write(fill, "")?;
        let report = wait_for_state(cluster, "UNHEALTHY")?["healthReport"].to_string();
        assert!(report.contains("1/1 local-dirs are bad") && report.contains("over 90%"), "{report}");
        job.master.launch(too_late, &script("true")).await?;
        assert_ended(&job.end(too_late).await?, -101, "no usable disk");
        fs::write(empty, "")?;
        assert_ended(&job.end(bystander).await?, 0, "");
        wait_for_state(cluster, "RUNNING")?;
        assert_ended(&job.run(&script("true")).await?, 0, "");
        Ok(())
    })
}

#[test]
fn the_health_script_takes_a_node_out_and_brings_it_back() -> Result<()> {
    let mut cluster = plan().yarn("yarn.nodemanager.health-checker.interval-ms", 20).prepare()?;
    let verdict = cluster.scratch.write("verdict", "fine")?;
    let check = cluster.scratch.write("check", format!("#!/bin/sh\ncat '{}'", verdict.display()))?;
    fs::set_permissions(&check, fs::Permissions::from_mode(0o755))?;
    cluster.configure(|site| site.yarn("yarn.nodemanager.health-checker.script.path", check.display()))?;
    cluster.restart_stopped()?;

    fs::write(&verdict, "ERROR the fan has stopped")?;
    assert_eq!(wait_for_state(&cluster, "UNHEALTHY")?["healthReport"], "ERROR the fan has stopped");
    fs::write(&verdict, "fine")?;
    wait_for_state(&cluster, "RUNNING").map(drop)
}
