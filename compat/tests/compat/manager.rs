//! The manager daemon's own duties: keys, restarts, racks and rights.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use anyhow::Result;
use heddle_compat::simulated::{self, NodePlan, Simulation, eventually};
use heddle_compat::{Plan, Product, Scratch};
use heddle_model::{
    Acl, AllocateRequest, ApplicationState, Ask, ContainerId, ExitStatus, FinalStatus, LaunchSpec, Master, Resource,
};

const SIZE: Resource = Resource::new(1024, 1);
const NODE: Resource = Resource::new(8192, 8);

fn shell(command: &str) -> LaunchSpec {
    LaunchSpec { commands: vec![command.to_owned()], ..LaunchSpec::default() }
}

/// Asks for one more container and starts it.
async fn start(master: &mut simulated::Master, command: &str) -> Result<ContainerId> {
    let before: Vec<_> = master.held.keys().copied().collect();
    let fresh = |master: &simulated::Master| master.held.keys().copied().find(|id| !before.contains(id));
    master.ask([Ask::anywhere(1, SIZE, 1)]).await?;
    master.allocate_until("a container", |master| fresh(master).is_some()).await?;
    let id = fresh(master).expect("it was just seen");
    master.launch(id, &shell(command)).await?;
    Ok(id)
}

async fn exit_status(master: &mut simulated::Master, id: ContainerId) -> Result<ExitStatus> {
    master.allocate_until("a container's end", |master| master.completed.iter().any(|status| status.id == id)).await?;
    let ends: Vec<_> = master.completed.iter().filter(|status| status.id == id).collect();
    assert_eq!(ends.len(), 1, "{ends:?}");
    Ok(ends[0].exit_status)
}

#[test]
fn work_goes_on_while_keys_roll_and_a_retired_key_is_refused() -> Result<()> {
    let mut plan = Plan::new(Product::Heddle).yarn("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", 100);
    for kind in ["am-rm-tokens", "nm-tokens", "container-tokens"] {
        plan = plan.yarn(&format!("yarn.resourcemanager.{kind}.master-key-rolling-interval-secs"), 6);
    }
    let cluster = plan.start()?;
    simulated::run(async {
        let simulation = Simulation::new(&cluster);
        let mut master = simulation.client("ada").await?.start_unmanaged(|_| {}).await?;
        let first_token = master.token.clone();
        let first = start(&mut master, "exit 3").await?;
        assert_eq!(exit_status(&mut master, first).await?, ExitStatus(3));
        let first_node_tokens = master.node_tokens.clone();

        let refusal = eventually("the first key to retire", async || {
            master.allocate(AllocateRequest::default()).await?;
            master.reconnect().await?;
            Ok(simulation.master(first_token.clone()).await.err())
        });
        let refusal = format!("{:#}", refusal.await?);
        assert!(refusal.contains("has expired"), "{refusal}");

        let second = start(&mut master, "exit 4").await?;
        assert_eq!(exit_status(&mut master, second).await?, ExitStatus(4));
        assert_ne!(master.node_tokens, first_node_tokens);
        Ok(())
    })
}

#[test]
fn containers_and_tokens_outlive_a_killed_manager() -> Result<()> {
    let mut cluster = Plan::new(Product::Heddle).start()?;
    let (during, after) = (cluster.folder().join("during"), cluster.folder().join("after"));
    simulated::run(async {
        let simulation = Simulation::new(&cluster);
        let mut master = simulation.client("ada").await?.start_unmanaged(|one| one.name = "survivor".into()).await?;
        let wait_for = |file: &std::path::Path, status| {
            format!("until [ -e {} ]; do sleep 0.05; done; exit {status}", file.display())
        };
        let early = start(&mut master, &wait_for(&during, 7)).await?;
        let late = start(&mut master, &wait_for(&after, 8)).await?;

        cluster.manager.kill()?;
        fs::write(&during, "")?;
        cluster.restart_stopped()?;
        master.reconnect().await?;
        let refusal = master.allocate(AllocateRequest::default()).await.unwrap_err();
        assert!(format!("{refusal:#}").contains("not registered"), "{refusal:#}");
        master.register().await?;
        assert_eq!(exit_status(&mut master, early).await?, ExitStatus(7));

        let fresh = start(&mut master, "true").await?;
        assert_eq!((fresh.epoch(), exit_status(&mut master, fresh).await?), (1, ExitStatus::SUCCESS));
        fs::write(&after, "")?;
        assert_eq!(exit_status(&mut master, late).await?, ExitStatus(8));
        master.finish(FinalStatus::Succeeded).await?;
        let client = simulation.client("ada").await?;
        let report = client.wait_for_state(master.attempt.application, ApplicationState::Finished).await?;
        assert_eq!(report.name(), "survivor");
        Ok(())
    })
}

/// Gives the racks of nodes on 127.0.0.2 and 127.0.0.3.
fn racks(plan: Plan) -> Result<Vec<String>> {
    let cluster = plan.nodes(0).start()?;
    simulated::run(async {
        let simulation = Simulation::new(&cluster);
        let mut racks = Vec::new();
        for host in [1, 2] {
            let node = simulation.node(NodePlan::new(NODE).on_host(host)).await?;
            let record = cluster.get(&format!("/ws/v1/cluster/nodes/{}", node.id))?;
            racks.push(record["node"]["rack"].as_str().unwrap_or_default().to_owned());
        }
        Ok(racks)
    })
}

#[test]
fn racks_come_from_a_table_or_a_script_as_on_stock_yarn() -> Result<()> {
    let scratch = Scratch::new()?;
    let table = scratch.write("racks.txt", "# two rows\n127.0.0.2 /row1/rack7\n")?;
    let script = scratch.write("racks.sh", "#!/bin/sh\n[ \"$1\" = 127.0.0.2 ] && echo /row1/rack7\n")?;
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755))?;
    let by_table = Plan::new(Product::under_test()).site(|site| {
        site.core("net.topology.node.switch.mapping.impl", "org.apache.hadoop.net.TableMapping")
            .core("net.topology.table.file.name", table.display())
    });
    assert_eq!(racks(by_table)?, ["/row1/rack7", "/default-rack"]);
    let by_script =
        Plan::new(Product::under_test()).site(|site| site.core("net.topology.script.file.name", script.display()));
    assert_eq!(racks(by_script)?, ["/row1/rack7", "/default-rack"]);
    Ok(())
}

#[test]
fn only_those_with_the_right_see_into_an_application_or_kill_it() -> Result<()> {
    let plan = Plan::new(Product::under_test()).nodes(0).yarn("yarn.acl.enable", true).yarn("yarn.admin.acl", "boss");
    let cluster = plan.scheduler("root.acl_administer_queue", "keeper").start()?;
    simulated::run(async {
        let simulation = Simulation::new(&cluster);
        let (owner, stranger) = (simulation.client("ada").await?, simulation.client("eve").await?);
        for killer in ["ada", "boss", "keeper", "friend"] {
            let id = owner.submit(Master::Unmanaged, |one| one.acls.modify = Some(Acl::parse("friend"))).await?;
            owner.master_token(id).await?;
            let seen = stranger.report(id).await?;
            assert_eq!((seen.diagnostics(), &seen.master_token), ("N/A", &None));
            let refusal = format!("{:#}", stranger.kill(id).await.unwrap_err());
            assert!(refusal.contains("eve cannot perform operation MODIFY_APP"), "{refusal}");
            simulation.client(killer).await?.kill(id).await?;
            owner.wait_for_state(id, ApplicationState::Killed).await?;
        }
        Ok(())
    })
}

#[test]
fn a_submission_with_damaged_credentials_is_refused_at_once() -> Result<()> {
    let cluster = Plan::new(Product::Heddle).nodes(0).start()?;
    simulated::run(async {
        let launch = LaunchSpec { credentials: heddle_model::Secret("junk".into()), ..shell("true") };
        let spec = heddle_model::MasterSpec { asks: vec![Ask::anywhere(0, SIZE, 1)], launch };
        let client = Simulation::new(&cluster).client("ada").await?;
        let refusal = client.submit(Master::Launched(spec.into()), |_| {}).await.unwrap_err().to_string();
        assert!(refusal.contains("credentials cannot be read"), "{refusal}");
        Ok(())
    })
}
