//! Limits, stops and signals reach every process, and room returns only when they are gone.

use heddle_model::{AllocateRequest, Signal, UpdateKind, UpdateRequest};
use heddle_wire::messages::ContainerTokens;

use super::*;

/// A program that holds this much memory until it is killed.
pub fn hog(megabytes: u32) -> String {
    format!(
        "python3 -c 'import time; held = b\"x\" * ({megabytes} << 20); print(\"held\", flush=True); time.sleep(600)'"
    )
}

/// SLIDER-1055: stock YARN never sees such a daemon, and it outlives its application.
#[test]
fn a_setsid_daemon_is_measured_limited_and_ended() -> Result<()> {
    for containment in ["auto", "subreaper"] {
        with_job(plan().yarn("heddle.node.containment", containment), async |cluster, job| {
            let daemon =
                |megabytes| script(&format!("(setsid env -i PATH=$PATH {} & echo $!); sleep 600", hog(megabytes)));
            let greedy = job.grant(256).await?;
            job.master.launch(greedy, &daemon(600)).await?;
            let status = job.end(greedy).await?;
            for part in ["of 256 MB physical memory used", "Peak physical memory", "Try a container of"] {
                assert_ended(&status, -104, part);
            }
            assert!(!is_alive(&job.first_line(greedy)?));

            let modest = job.grant(256).await?;
            job.master.launch(modest, &daemon(100)).await?;
            let pid = job.first_line(modest)?;
            wait_until("its memory to reach the manager", || {
                let used = &node_report(cluster)?["resourceUtilization"]["aggregatedContainersPhysicalMemoryMB"];
                Ok(used.as_u64() >= Some(100))
            })?;
            job.client.kill(job.id).await?;
            wait_until("the room to return", || Ok(node_report(cluster)?["usedMemoryMB"] == 0))?;
            assert!(!is_alive(&pid));
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn virtual_memory_is_limited_only_when_asked_for() -> Result<()> {
    let reserve =
        |seconds| script(&format!("python3 -c 'import mmap, time; m = mmap.mmap(-1, 1 << 30); time.sleep({seconds})'"));
    with_job(plan(), async |_, job| job.output(&reserve(1.5)).await.map(drop))?;
    with_job(plan().yarn("yarn.nodemanager.vmem-check-enabled", true), async |_, job| {
        assert_ended(&job.run(&reserve(600.0)).await?, -103, "of 268.8 MB virtual memory used");
        Ok(())
    })
}

#[test]
fn a_resized_container_has_its_new_limit() -> Result<()> {
    with_job(plan(), async |cluster, job| {
        let gate = cluster.folder().join("gate");
        let id = job.launch(&script(&format!("echo up; {}; {}", until_exists(&gate), hog(200)))).await?;
        job.first_line(id)?;
        let resize = |version, kind, megabytes| AllocateRequest {
            updates: vec![UpdateRequest { container: id, version, kind, size: Some(Resource::new(megabytes, 1)) }],
            ..AllocateRequest::default()
        };
        job.master.allocate(resize(0, UpdateKind::Increase, 512)).await?;
        job.master.allocate_until("the increase", |master| master.held[&id].version() == 1).await?;
        let tokens = ContainerTokens { tokens: job.master.held[&id].token.iter().cloned().collect() };
        containers::update_container(&job.connect().await?, &tokens).await?.into_result()?;
        fs::write(gate, "")?;
        wait_until("the memory to be held", || Ok(job.log(id, "stdout").contains("held")))?;

        job.master.allocate(resize(1, UpdateKind::Decrease, 384)).await?;
        let record = wait_for("the decrease", || {
            let record = node_get(cluster, &format!("/ws/v1/node/containers/{id}"))?.json()?["container"].take();
            Ok(Some(record).filter(|record| record["totalMemoryNeededMB"] == 384))
        })?;
        assert!(record["containerLogsLink"].to_string().contains(&cluster.nodes[0].web.to_string()), "{record}");
        job.master.allocate_until("the decrease", |master| master.held[&id].version() == 2).await?;

        job.master.allocate(resize(2, UpdateKind::Decrease, 128)).await?;
        assert_ended(&job.end(id).await?, -104, "of 128 MB physical memory used");
        Ok(())
    })
}

#[test]
fn a_stop_gives_every_process_its_grace_and_reports_the_reason() -> Result<()> {
    with_job(plan(), async |_, job| {
        let mut tidy =
            script("(trap 'sleep 0.3; echo tidied; exit' TERM; echo up; while :; do sleep 0.02; done) & wait");
        tidy.extras.stop_arguments = script("echo told $CONTAINER_ID").extras.arguments;
        tidy.extras.stop_grace_ms = Some(600_000);
        let id = job.launch(&tidy).await?;
        job.first_line(id)?;
        job.stop(id).await?;
        assert_ended(&job.end(id).await?, -105, "killed by the ApplicationMaster");
        assert_eq!(job.log(id, "stdout"), format!("up\ntold {id}\ntidied\n"));

        let deaf = job.launch(&script("trap '' TERM; echo $$; while :; do sleep 0.02; done")).await?;
        let pid = job.first_line(deaf)?;
        job.stop(deaf).await?;
        assert_ended(&job.end(deaf).await?, -105, "");
        assert!(!is_alive(&pid));
        Ok(())
    })
}

#[test]
fn a_command_that_daemonizes_lives_as_long_as_its_pid_files_process() -> Result<()> {
    with_job(plan(), async |cluster, job| {
        let gate = cluster.folder().join("gate");
        // The daemon must outlive the shell that started it, or that shell would collect its status.
        let daemon = format!("while kill -0 $$ 2>/dev/null; do sleep 0.02; done; {}; exit 7", until_exists(&gate));
        let mut spec = script(&format!("sleep 600 & echo $!; ({daemon}) & echo $! > pid; sleep 0.3; true"));
        (spec.extras.daemonizes, spec.extras.pid_file) = (true, Some("pid".into()));
        let id = job.launch(&spec).await?;
        let bystander = job.first_line(id)?;
        fs::write(gate, "")?;
        assert_ended(&job.end(id).await?, 7, "");
        assert!(!is_alive(&bystander));
        Ok(())
    })
}

#[test]
fn signals_arrive_and_a_thread_dump_kills_nothing() -> Result<()> {
    with_job(plan(), async |cluster, job| {
        let id = job.launch(&script("trap 'exit 42' TERM; echo up; while :; do sleep 0.02; done")).await?;
        job.first_line(id)?;
        let record = format!("/ws/v1/node/containers/{id}");
        wait_until("it to be running", || Ok(node_get(cluster, &record)?.json()?["container"]["state"] == "RUNNING"))?;
        let connection = job.connect().await?;
        let refusal = containers::signal_to_container(&connection, &(id, Signal::ThreadDump).into()).await.unwrap_err();
        assert!(refusal.to_string().contains("no Java process"), "{refusal}");
        containers::signal_to_container(&connection, &(id, Signal::GracefulShutdown).into()).await?;
        assert_ended(&job.end(id).await?, 42, "");
        Ok(())
    })
}

/// microsoft/pai#2776 and sparklyr#3400: kills that race with a launch left processes and wrong gauges behind.
#[test]
fn kills_at_every_stage_leave_no_process_and_no_room_taken() -> Result<()> {
    with_job(plan(), async |cluster, job| {
        let pids = cluster.scratch.write("pids", "")?;
        let spec = script(&format!("setsid sleep 600 & echo $! >> '{}'; wait", pids.display()));
        for round in 0..60 {
            let large = cluster.scratch.write(&format!("large-{round}"), vec![0; round % 3 * (4 << 20)])?;
            let spec =
                with_file(spec.clone(), "large", &resource(&large, ResourceKind::File, Visibility::Application)?);
            let id = job.grant(128).await?;
            if round % 10 == 0 {
                let request = job.master.held[&id].token.clone().context("no token")?;
                job.master.release([id]).await?;
                let request = heddle_wire::messages::StartContainersRequest::one(&spec, request);
                containers::start_containers(&job.connect().await?, &request).await?;
                continue;
            }
            job.master.launch(id, &spec).await?;
            tokio::time::sleep(std::time::Duration::from_micros(round as u64 * 200)).await;
            match round % 4 {
                0 => job.stop(id).await?,
                1 => drop(job.master.release([id]).await?),
                _ => {}
            }
            let report = node_report(cluster)?;
            let room = ["usedMemoryMB", "availMemoryMB"].map(|field| report[field].as_u64());
            assert!(room.iter().all(|megabytes| megabytes.is_some_and(|megabytes| megabytes <= 65536)), "{report}");
        }
        job.client.kill(job.id).await?;
        wait_until("the room to return", || Ok(node_report(cluster)?["availMemoryMB"] == 65536))?;
        assert_eq!(fs::read_to_string(pids)?.lines().filter(|pid| is_alive(pid)).count(), 0);
        assert_eq!(cluster.get("/ws/v1/cluster/metrics")?["clusterMetrics"]["containersAllocated"], 0);
        wait_until("every file to go", || {
            Ok(fs::read_dir(cluster.nodes[0].local_folder().join("usercache/ada/filecache"))?.count() == 0)
        })
    })
}
