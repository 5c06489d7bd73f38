//! Reading, following, keeping and aggregating logs.

use std::io::{BufRead, BufReader};

use heddle_compat::Run;
use heddle_model::Acl;

use super::*;

#[test]
fn a_log_is_followed_from_before_its_container_starts_until_it_ends() -> Result<()> {
    with_job(plan(), async |cluster, job| {
        let gate = cluster.folder().join("gate");
        let id = job.grant(128).await?;
        let url = format!("http://{}/ws/v1/node/containers/{id}/logs/stdout/raw?follow=true", cluster.nodes[0].web);
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        let follower = std::thread::spawn(move || agent.get(url).call());
        let rotate = "mv $LOG_DIRS/stdout $LOG_DIRS/stdout.1; echo rotated > $LOG_DIRS/stdout";
        job.master.launch(id, &script(&format!("echo first; {}; echo second; {rotate}", until_exists(&gate)))).await?;

        let mut lines = BufReader::new(follower.join().unwrap()?.into_body().into_reader()).lines();
        assert_eq!(lines.next().context("it ended early")??, "first");
        fs::write(gate, "")?;
        assert_eq!(lines.collect::<Result<Vec<_>, _>>()?, ["second", "rotated"]);

        job.client.kill(job.id).await?;
        let path = format!("/ws/v1/node/containers/{id}/logs/stdout.1/raw?follow=true&offset=-7");
        assert_eq!(node_get(cluster, &path)?.body, "second\n");
        Ok(())
    })
}

#[test]
fn logs_are_served_as_text_to_those_who_may_view_them() -> Result<()> {
    with_job(plan().yarn("yarn.acl.enable", true).yarn("yarn.admin.acl", " "), async |cluster, job| {
        let mut spec = script("echo '<script>alert(1)</script>' >&2");
        spec.acls.view = Some(Acl::parse("bob"));
        let id = job.run(&spec).await?.id;
        let get = |path: &str, user: &str| node_get(cluster, &format!("{path}&user.name={user}"));
        let page = format!("/node/containerlogs/{id}/ada/stderr?start=-4096");
        assert!(get(&page, "ada")?.body.contains(">\n&lt;script&gt;alert(1)"));
        assert_eq!((get(&page, "bob")?.status, get(&page, "eve")?.status), (200, 403));

        let logs = format!("/ws/v1/node/containers/{id}/logs");
        assert!(
            get(&format!("{logs}/stderr?size=-4"), "ada")?.body.contains("LogContents:\npt>\nEnd of LogType:stderr.")
        );
        let listing = get(&format!("{logs}?"), "ada")?.json()?;
        assert_eq!(listing["containerLogsInfo"]["containerLogInfo"][0]["fileSize"], "26");
        for (name, status) in [("..%2F..%2F..%2Fdaemon.log", 400), ("absent", 404)] {
            assert_eq!(get(&format!("{logs}/{name}?"), "ada")?.status, status);
        }
        Ok(())
    })
}

#[test]
fn logs_go_when_their_retention_is_over() -> Result<()> {
    with_job(plan().yarn("yarn.nodemanager.log.retain-seconds", 0), async |cluster, job| {
        assert_eq!(job.output(&script("echo kept")).await?, "kept\n");
        job.client.kill(job.id).await?;
        wait_until_gone(&job.logs)?;
        wait_until("the node to forget it", || {
            Ok(node_get(cluster, &format!("/ws/v1/node/apps/{}", job.id))?.status == 404)
        })
    })
}

/// YARN-10832, and then Hadoop's own reader on what was written.
#[test]
fn logs_stay_until_their_upload_succeeds_and_hadoop_reads_them() -> Result<()> {
    let plan = plan()
        .yarn("yarn.log-aggregation-enable", true)
        .yarn("yarn.nodemanager.log.retain-seconds", 0)
        .yarn("yarn.nodemanager.log-aggregation.roll-monitoring-interval-seconds", 1)
        .yarn("yarn.nodemanager.remote-app-log-dir", "${hadoop.tmp.dir}/remote/logs");
    with_job(plan, async |cluster, job| {
        let rolled = job.run(&script("echo rolled early")).await?.id;
        wait_until_gone(&job.log_path(rolled, "stdout"))?;
        let (remote, aside) = (cluster.folder().join("tmp/remote"), cluster.folder().join("tmp/aside"));
        fs::rename(&remote, &aside)?;
        fs::write(&remote, "in the way")?;

        let id = job.run(&script("seq 400000; echo é > $LOG_DIRS/é😀")).await?.id;
        job.client.kill(job.id).await?;
        let status = || anyhow::Ok(cluster.application(&job.id.to_string())?["logAggregationStatus"].take());
        wait_until("the failure to show", || Ok(status()? == "RUNNING_WITH_FAILURE"))?;
        cluster.nodes[0].daemon.kill()?;
        cluster.restart_stopped()?;
        let local = wait_for("the node", || {
            Ok(node_get(cluster, &format!("/ws/v1/node/containers/{id}/logs/stdout/raw")).ok())
        })?;
        assert!(local.body.ends_with("\n400000\n"));

        fs::remove_file(&remote)?;
        fs::create_dir_all(remote.join("logs"))?;
        wait_until_gone(&job.logs)?;
        let mut copy = cluster.scratch.command("cp");
        copy.arg("-a").arg(aside.join("logs")).arg(&remote).succeed()?;
        assert!(cluster.heddle()?.args(["logs", &job.id.to_string()]).succeed()?.stdout.contains(&local.body));
        let mut command = cluster.yarn(&format!("logs -applicationId {}", job.id))?;
        let read = command.env("LC_ALL", "C.UTF-8").succeed()?;
        assert!(
            read.stdout.contains(&local.body) && read.says("rolled early\n") && read.says("LogType:é😀\n"),
            "{read}"
        );
        Ok(())
    })
}
