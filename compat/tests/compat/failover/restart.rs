//! A lone manager whose disk fails it.

use heddle_compat::simulated::{self, Simulation, eventually};
use heddle_compat::{heddle_binary, wait_until, with_network_rights};
use heddle_model::{ApplicationId, ApplicationState, Master};

use super::*;

async fn submit(cluster: &Cluster) -> Result<ApplicationId> {
    Simulation::new(cluster).client("ada").await?.submit(Master::Unmanaged, |_| {}).await
}

#[test]
fn a_full_or_read_only_disk_refuses_submissions_and_loses_none() -> Result<()> {
    with_network_rights("failover::restart::a_full_or_read_only_disk_refuses_submissions_and_loses_none", || {
        let mut cluster = Plan::new(Product::Heddle).nodes(0).prepare()?;
        // The disk exists only in this process's own mount namespace.
        let disk = cluster.folder().join("disk").display().to_string();
        let mount = format!("mkdir {disk}; mount -t tmpfs -o size=2m small {disk}; echo ready; exec sleep 3600");
        let mut holder = cluster
            .scratch
            .command("unshare")
            .args(["--mount", "--propagation=private", "sh", "-ec", &mount])
            .start()?;
        wait_until("the disk", || holder.check_running().map(|()| holder.stdout().contains("ready")))?;
        let inside = |cluster: &Cluster| {
            let mut command = cluster.scratch.command("nsenter");
            command.arg(format!("--mount=/proc/{}/ns/mnt", holder.id()));
            command
        };
        let shell = |cluster: &Cluster, script: &str| inside(cluster).args(["sh", "-c", script, &disk]).succeed();
        let mut manager = inside(&cluster);
        manager.arg(heddle_binary()?).args(["manager", "--state", &disk, "--conf"]).arg(cluster.conf_folder());
        *cluster.manager.command() = manager;
        cluster.restart_stopped()?;

        simulated::run(async {
            let mut acknowledged = vec![submit(&cluster).await?];
            shell(&cluster, r#"! cat /dev/zero >"$0/filler""#)?;
            let refusal = loop {
                match submit(&cluster).await {
                    Ok(id) => acknowledged.push(id),
                    Err(refusal) => break refusal.to_string(),
                }
            };
            assert!(refusal.contains("disk is full"), "{refusal}");
            shell(&cluster, r#"rm "$0/filler""#)?;
            acknowledged.push(eventually("room", async || Ok(submit(&cluster).await.ok())).await?);

            cluster.manager.kill()?;
            shell(&cluster, r#"mount -o remount,ro "$0""#)?;
            cluster.manager.spawn()?;
            assert!(!cluster.manager.wait()?.success() && cluster.manager.log().contains("Read-only file system"));
            shell(&cluster, r#"mount -o remount,rw "$0""#)?;
            cluster.restart_stopped()?;
            let client = Simulation::new(&cluster).client("ada").await?;
            for id in acknowledged {
                client.wait_for_state(id, ApplicationState::Accepted).await?;
            }
            Ok(())
        })
    })
}
