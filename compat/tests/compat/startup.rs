//! How the daemons start, and refuse to.

use std::net::TcpListener;

use anyhow::Result;
use heddle_compat::{Cluster, Daemon, Plan, Port, Product};

fn assert_names_the_port(daemon: &mut Daemon, taken: &Port, key: &str) -> Result<()> {
    let _squatter = TcpListener::bind(taken.address())?;
    let earlier = daemon.log().len();
    daemon.spawn()?;
    assert!(!daemon.wait()?.success());
    let log = daemon.log().split_off(earlier);
    let cause = log.lines().find(|line| line.contains(&taken.to_string()) && line.contains("in use"));
    assert!(cause.is_some_and(|line| line.contains(key)), "no line names {taken}, {key} and the cause:\n{log}");
    assert!(!log.contains("panicked"), "{log}");
    Ok(())
}

#[test]
fn a_port_in_use_is_named_with_its_key() -> Result<()> {
    let mut cluster = Plan::new(Product::Heddle).prepare()?;
    let Cluster { manager, nodes, ports, .. } = &mut cluster;
    for (port, key) in [
        (&ports.client, "address"),
        (&ports.scheduler, "scheduler.address"),
        (&ports.tracker, "resource-tracker.address"),
        (&ports.admin, "admin.address"),
        (&ports.web, "webapp.address"),
    ] {
        assert_names_the_port(manager, port, &format!("yarn.resourcemanager.{key}"))?;
    }
    let node = &mut nodes[0];
    assert_names_the_port(&mut node.daemon, &node.port, "yarn.nodemanager.address")?;
    assert_names_the_port(&mut node.daemon, &node.web, "yarn.nodemanager.webapp.address")?;

    // The failed starts left nothing in the way.
    cluster.restart_stopped()
}

#[test]
fn a_node_that_starts_first_waits_for_its_manager() -> Result<()> {
    let mut cluster = Plan::new(Product::Heddle).prepare()?;
    let node = &mut cluster.nodes[0];
    node.daemon.spawn()?;
    heddle_compat::wait_until("the node to listen", || {
        node.daemon.check_running()?;
        Ok(std::net::TcpStream::connect(node.port.address()).is_ok())
    })?;
    cluster.restart_stopped()?;
    assert_eq!(cluster.get("/ws/v1/cluster/metrics")?["clusterMetrics"]["totalMB"], 8192);
    Ok(())
}

#[test]
fn sigterm_stops_each_daemon_cleanly() -> Result<()> {
    let mut cluster = Plan::new(Product::Heddle).start()?;
    assert!(cluster.nodes[0].daemon.stop()?.success());
    assert!(cluster.manager.stop()?.success());

    let mut one_process = Plan::up().start()?;
    assert!(one_process.manager.stop()?.success());
    Ok(())
}
