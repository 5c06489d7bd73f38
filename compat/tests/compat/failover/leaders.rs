//! What a standby does, and how the lead moves.

use std::fs::{self, File};

use anyhow::Context;
use heddle_compat::simulated::{self, Simulation, eventually};
use heddle_compat::{Site, http, repository, wait_for, wait_until};
use heddle_model::{ApplicationState, Ask, FinalStatus, Master, MasterFarewell, Resource};
use heddle_wire::messages::Empty;
use heddle_wire::protocol::{admin, master};
use serde_json::{Value, json};

use super::*;

fn queues(site: &mut Site, reports_percent: u32) -> &mut Site {
    site.scheduler("root.queues", "default,reports")
        .scheduler("root.default.capacity", 100 - reports_percent)
        .scheduler("root.reports.capacity", reports_percent)
}

fn instances(cluster: &Cluster) -> Result<Vec<Value>> {
    let status: Value = serde_json::from_str(&heddle(cluster, "service status big --json")?.success()?.stdout)?;
    Ok(status["instances"]
        .as_array()
        .context("no instances")?
        .iter()
        .map(|one| one["container"]["id"].clone())
        .collect())
}

/// YARN-11870, and what monitors need of a standby.
#[test]
fn stock_clients_and_monitors_find_the_leader_and_rmadmin_moves_it() -> Result<()> {
    let mut cluster = steady_pair().start()?;
    heddle(&cluster, "failover rm2")?.success()?;
    cluster.wait_for_leader()?;
    let leader = cluster.ports.web.to_string();
    let standby = &cluster.standby().ports;
    let get = |path| http("GET", &standby.web, path, None);
    assert_eq!((standby.id, &*standby.role()?), ("rm1", "STANDBY"));
    assert!(get("/prom")?.body.contains("heddle_manager_active 0"));
    assert_eq!([get("/health")?.status, get("/conf")?.status, get("/ready")?.status], [200, 200, 503]);
    for path in ["/cluster", "/ws/v1/cluster/apps?states=RUNNING"] {
        let reply =
            ureq::get(format!("http://{}{path}", standby.web)).config().proxy(None).max_redirects(0).build().call()?;
        assert_eq!(
            (reply.status().as_u16(), reply.headers()["location"].to_str()?),
            (307, &*format!("http://{leader}{path}"))
        );
    }

    // Each of these calls rm1 first.
    let states = cluster.yarn("rmadmin -getAllServiceState")?.succeed()?.stdout;
    assert_eq!(states.split_whitespace().skip(1).step_by(2).collect::<Vec<_>>(), ["standby", "active"], "{states}");
    cluster.yarn("rmadmin -refreshQueues")?.succeed()?;
    assert!(cluster.yarn("queue -status default")?.succeed()?.says("Queue Name : default"));

    let consent = File::open(cluster.scratch.write("consent", "Y\n")?)?;
    cluster.yarn("rmadmin -transitionToStandby --forcemanual rm2")?.stdin(consent).succeed()?;
    cluster.wait_for_leader()?;
    assert_eq!((cluster.ports.id, &*cluster.standby().ports.role()?), ("rm1", "STANDBY"));

    assert!(heddle(&cluster, "failover rm3")?.says("only rm1, rm2"));
    assert!(cluster.standby().daemon.stop()?.success());
    let refusal = heddle(&cluster, "failover")?;
    assert!(!refusal.status.success() && refusal.says("no standby"), "{refusal}");
    assert!(!cluster.manager.log().contains("swordfish"));
    Ok(())
}

#[test]
fn services_runs_queues_labels_and_keys_all_return_after_a_hand_over() -> Result<()> {
    let mut cluster = steady_pair().yarn("yarn.node-labels.enabled", true).site(|site| queues(site, 10)).start()?;
    // With two versions, its record is larger than ZooKeeper lets a znode be.
    let file = |name| json!({"type": "TEMPLATE", "dest_file": name, "properties": {"content": "x".repeat(300_000)}});
    let component = json!({"name": "worker", "number_of_containers": 2, "launch_command": "sleep 600",
        "resource": {"cpus": 1, "memory": "128"}, "configuration": {"files": (["a", "b", "c"].map(file))}});
    for version in ["1", "2"] {
        cluster
            .scratch
            .write("big.json", json!({"name": "big", "version": version, "components": [component]}).to_string())?;
        heddle(&cluster, "service apply big.json")?.success()?;
    }
    let before = instances(&cluster)?;
    let label = json!({"nodeLabelInfo": [{"name": "fast", "exclusivity": true}]});
    assert_eq!(http("POST", &cluster.ports.web, "/ws/v1/cluster/add-node-labels", Some(&label))?.status, 200);
    let release = cluster.folder().join("release");
    let script = format!("echo begun; until [ -e {} ]; do sleep 0.1; done; exit 7", release.display());
    let run = cluster.heddle()?.args(["run", "--", "sh", "-c", &script]).start()?;
    wait_until("the run to begin", || Ok(run.stdout().contains("begun")))?;
    cluster.configure(|site| queues(site, 30))?;

    simulated::run(async {
        let simulation = Simulation::new(&cluster);
        admin::refresh_queues(&simulation.admin().await?, &Empty {}).await?;
        let token = simulation.client("ada").await?.start_unmanaged(|_| {}).await?.token;

        let next = cluster.standby().ports.id;
        assert!(heddle(&cluster, "failover")?.success()?.says(&format!("{next} is active")));
        let refusal = simulation.master(token.clone()).await.err().context("a standby let a master in")?;
        assert!(refusal.to_string().contains(&format!("{next} is active")), "{refusal}");
        cluster.wait_for_leader()?;
        let mut master = Simulation::new(&cluster).master(token).await?;
        master.register().await?;
        master.ask([Ask::anywhere(1, Resource::new(128, 1), 1)]).await?;
        master.allocate_until("a grant", |master| !master.held.is_empty()).await
    })?;
    assert_eq!(instances(&cluster)?, before);
    assert!(cluster.get("/ws/v1/cluster/get-node-labels")?.to_string().contains("fast"));
    let tree = cluster.get("/ws/v1/cluster/scheduler")?;
    let mut children = tree["scheduler"]["schedulerInfo"]["queues"]["queue"].as_array().into_iter().flatten();
    assert!(children.any(|queue| queue["queueName"] == "reports" && queue["capacity"] == 30.0), "{tree}");

    // A manager that is told to stop gives up the lead, or this would take the whole timeout.
    assert!(cluster.manager.stop()?.success());
    assert!(heddle(&cluster, "apps")?.success()?.says("big"));
    fs::write(release, "")?;
    let run = run.finish()?;
    assert_eq!(run.status.code(), Some(7), "{run}");
    Ok(())
}

/// YARN-11839, YARN-11741 and YARN-5924.
#[test]
fn a_leader_that_is_fenced_steps_down_and_the_next_sets_damage_aside() -> Result<()> {
    let mut cluster = steady_pair().nodes(0).start()?;
    for _ in 0..2 {
        heddle(&cluster, "failover")?.success()?;
    }
    let servers = cluster.zookeeper.as_ref().context("no ZooKeeper")?.address();
    simulated::run(async {
        let client = Simulation::new(&cluster).client("ada").await?;
        let talker = client.start_unmanaged(|_| {}).await?;
        let farewell = MasterFarewell {
            status: FinalStatus::Failed,
            diagnostics: "x".repeat(3 << 20),
            tracking_url: String::new(),
        };
        master::finish_application_master(&talker.connection, &(&farewell).into()).await?;
        let (sound, damaged) =
            (client.submit(Master::Unmanaged, |_| {}).await?, client.submit(Master::Unmanaged, |_| {}).await?);

        let zookeeper = inspector(&format!("{servers}/heddle/test")).await?;
        zookeeper.set_data("/epoch", &[], None).await?;
        for bucket in zookeeper.list_children("/records").await? {
            zookeeper.set_data(&format!("/records/{bucket}/application%2F{damaged}.0"), b"{", None).await.ok();
        }
        assert!(client.submit(Master::Unmanaged, |_| {}).await.is_err());
        assert_eq!(cluster.ports.role()?, "STANDBY");

        // This spares the test the timeout, which the standby would otherwise wait for.
        zookeeper.set_data("/leader", br#"{"free":{"successor":null}}"#, None).await?;
        cluster.wait_for_leader()?;
        let client = Simulation::new(&cluster).client("ada").await?;
        client.wait_for_state(sound, ApplicationState::Accepted).await?;
        let length = client.report(talker.attempt.application).await?.diagnostics().len();
        assert!((1000..100_000).contains(&length), "{length}");
        assert!(client.report(damaged).await.is_err() && cluster.manager.log().contains("znode /heddle/test/damaged"));
        let kept = eventually("the copy", async || Ok(zookeeper.list_children("/damaged").await?.pop())).await?;
        assert_eq!(zookeeper.get_data(&format!("/damaged/{kept}")).await?.0, b"{");
        Ok(())
    })
}

#[test]
fn a_spark_job_finishes_across_the_death_of_the_leader() -> Result<()> {
    let mut cluster = Plan::new(Product::Heddle).with_standby(1).start()?;
    let gate = cluster.folder().join("gate");
    let mut submit = cluster.spark_submit()?;
    submit.args(Cluster::local_spark_jars()?).args(["--name", "across", "--num-executors", "1"]);
    submit.arg("--py-files").arg(repository().join("examples/spark/primes.py"));
    let mut job = submit.arg(repository().join("compat/jobs/spark_failover.py")).arg(&gate).start()?;
    wait_until("the first answer", || job.check_running().map(|()| job.stdout().contains("before")))?;

    cluster.wait_for_leader()?;
    cluster.manager.kill()?;
    fs::write(gate, "")?;
    let job = job.finish()?.success()?;
    assert!(job.says("after 9592"), "{job}");
    let record = wait_for("the job's end", || {
        let listing = cluster.ask_leader("/ws/v1/cluster/apps?states=FINISHED,FAILED,KILLED")?;
        Ok(listing["apps"]["app"].get(0).cloned())
    })?;
    assert_eq!(record["finalStatus"], "SUCCEEDED");
    let containers = cluster.container_folders(record["id"].as_str().context("the job has no id")?);
    let names: Vec<_> = containers.iter().filter_map(|folder| folder.file_name()?.to_str()).collect();
    assert!(names.iter().all(|name| name.contains("_0001_01_")), "there was a second attempt: {names:?}");
    assert!(names.iter().any(|name| name.starts_with("container_e")), "the new leader granted nothing: {names:?}");
    Ok(())
}
