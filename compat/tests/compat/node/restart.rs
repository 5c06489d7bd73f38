//! Containers outlive their node's daemon, and the next one takes them up.

use heddle_compat::Run;
use rustix::process::{Pid, Signal, kill_process};

use super::ending::hog;
use super::*;

fn restart(cluster: &mut Cluster) -> Result<()> {
    cluster.restart_stopped()?;
    wait_until("the node to answer", || Ok(node_get(cluster, "/ws/v1/node").is_ok()))
}

#[test]
fn containers_are_adopted_with_their_limits_logs_and_true_ends() -> Result<()> {
    with_job(plan(), async |cluster, job| {
        let (early, late) = (cluster.folder().join("early"), cluster.folder().join("late"));
        let data = resource(&cluster.scratch.write("data", "kept")?, ResourceKind::File, Visibility::Private)?;
        let after = |gate, text: &str| script(&format!("echo $$; {}; {text}", until_exists(gate)));
        let ends_unseen = job.launch(&after(&early, "echo last words >&2; exit 9")).await?;
        let reads = job.launch(&with_file(after(&late, "cat data"), "data", &data)).await?;
        let grows = job.launch(&after(&late, &hog(300))).await?;
        let stays = job.launch(&after(&late, "sleep 600")).await?;
        let pids: Vec<_> =
            [ends_unseen, reads, grows, stays].iter().map(|id| job.first_line(*id)).collect::<Result<_>>()?;

        cluster.nodes[0].daemon.kill()?;
        fs::write(early, "")?;
        wait_until("one to end unseen", || Ok(!is_alive(&pids[0])))?;
        restart(cluster)?;
        assert_ended(&job.end(ends_unseen).await?, 9, "last words");
        assert!(cluster.nodes[0].daemon.stop()?.success());
        cluster.configure(|site| site.yarn("yarn.nodemanager.localizer.cache.target-size-mb", 0))?;
        restart(cluster)?;

        fs::write(late, "")?;
        assert_ended(&job.end(grows).await?, -104, "of 128 MB physical memory used");
        assert_ended(&job.end(reads).await?, 0, "");
        let served = node_get(cluster, &format!("/ws/v1/node/containers/{reads}/logs/stdout/raw"))?;
        assert_eq!(served.body, format!("{}\nkept", pids[1]));
        assert!(is_alive(&pids[3]));
        job.stop(stays).await?;
        assert_ended(&job.end(stays).await?, -105, "");
        assert!(!is_alive(&pids[3]));
        Ok(())
    })
}

#[test]
fn a_daemon_killed_in_the_middle_of_launches_runs_each_exactly_once() -> Result<()> {
    with_job(plan(), async |cluster, job| {
        let mut launched = Vec::new();
        for _ in 0..5 {
            let mut granted = Vec::new();
            for _ in 0..8 {
                granted.push(job.grant(128).await?);
            }
            for &id in &granted {
                job.master.launch(id, &script("echo run")).await?;
            }
            cluster.nodes[0].daemon.kill()?;
            restart(cluster)?;
            launched.extend(granted);
        }
        for id in launched {
            assert_ended(&job.end(id).await?, 0, "");
            assert_eq!(job.log(id, "stdout"), "run\n");
        }
        Ok(())
    })
}

#[test]
fn a_node_on_any_port_keeps_its_id_and_its_state_folder_to_itself() -> Result<()> {
    let mut cluster = plan().yarn("yarn.nodemanager.address", "127.0.0.1:0").prepare()?;
    let mut ids = Vec::new();
    for _ in 0..2 {
        cluster.nodes[0].daemon.spawn()?;
        ids.push(wait_for("the node", || Ok(node_get(&cluster, "/ws/v1/node").ok()))?.json()?["nodeInfo"]["id"].take());
        let state = cluster.folder().join("node-0/state");
        let second = cluster.heddle()?.args(["node", "--state"]).arg(state).finish()?;
        assert!(!second.status.success() && second.says("is using"), "{second}");
        cluster.nodes[0].daemon.kill()?;
    }
    assert!(ids[0].is_string() && ids[0] == ids[1], "{ids:?}");
    Ok(())
}

#[test]
fn a_container_whose_keeper_is_killed_is_ended_and_reported_lost() -> Result<()> {
    with_job(plan(), async |_, job| {
        let id = job.launch(&script("setsid sleep 600 & echo $PPID $!; wait")).await?;
        let line = job.first_line(id)?;
        let (keeper, child) = line.split_once(' ').context("no pids")?;
        kill_process(Pid::from_raw(keeper.parse()?).context("no keeper")?, Signal::KILL)?;
        assert_ended(&job.end(id).await?, 154, "keeper");
        assert!(!is_alive(child));
        Ok(())
    })
}

#[test]
fn after_a_reboot_nothing_that_had_begun_runs_again() -> Result<()> {
    with_job(plan(), async |cluster, job| {
        let gate = cluster.folder().join("gate");
        let id = job.launch(&script(&format!("echo $PPID; {}", until_exists(&gate)))).await?;
        let keeper = job.first_line(id)?;
        cluster.nodes[0].daemon.kill()?;
        fs::write(gate, "")?;
        wait_until("the keeper to end", || Ok(!is_alive(&keeper)))?;
        // What a power cut leaves: another boot, and none of the records that were never synced.
        let state = cluster.folder().join("node-0/state");
        let state = [state.join("node"), state]
            .into_iter()
            .find(|folder| folder.join("node.json").exists())
            .context("no state")?;
        fs::remove_dir_all(state.join("keepers"))?;
        fs::write(state.join("node.json"), r#"{"format":1,"boot":"earlier"}"#)?;
        restart(cluster)?;
        assert_ended(&job.end(id).await?, 154, "machine restarted");
        assert_eq!(job.log(id, "stdout"), format!("{keeper}\n"));
        Ok(())
    })
}
