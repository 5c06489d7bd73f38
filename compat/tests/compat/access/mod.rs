//! Every RPC method and HTTP route, called by a stranger, by another user and by the owner.
//!
//! The stranger is on a host that nobody trusts, and claims to be the owner. Each half fails if the code has a method or
//! a route that its list lacks, so none can be added without saying whom it is for.

mod http;
mod rpc;

use anyhow::{Context, Result};
use heddle_compat::{Cluster, Host, Plan, Product, Run, wait_for, wait_until, with_network_rights};
use heddle_model::{ContainerId, NodeId};
use serde_json::{Value, json};

const OWNER: &str = "ada";
const OTHER: &str = "bob";
const ADMINISTRATOR: &str = "boss";
/// In the owner's logs, environment and service. Nobody else may ever see it, and no log of a daemon may hold it.
const SECRET: &str = "hush-hush";

/// A cluster with ACLs, on which the owner has a service.
struct Scene {
    cluster: Cluster,
    strangers_host: Host,
    container: ContainerId,
    node: NodeId,
}

impl Scene {
    fn start() -> Result<Self> {
        let plan = Plan::new(Product::Heddle).on_separate_hosts().yarn("yarn.acl.enable", true);
        let plan = plan.yarn("yarn.admin.acl", ADMINISTRATOR).yarn("yarn.node-labels.enabled", true);
        let mut cluster = plan.scheduler("root.acl_administer_queue", " ").prepare()?;
        let network = cluster.network.as_mut().context("no network")?;
        let hosts: Vec<_> = network.hosts().iter().map(|host| host.address().to_string()).collect();
        let (peers, hub) = (hosts.join(","), network.hub().address());
        let strangers_host = network.add_host()?;
        cluster.configure(|site| {
            site.yarn("heddle.trusted-networks", format!("{peers},{hub}")).yarn("heddle.trusted-peers", &peers)
        })?;
        cluster.restart_stopped()?;

        cluster.scratch.write("shop.json", yarnfile("shop").to_string())?;
        let service =
            |words: &[&str]| cluster.heddle()?.env("HADOOP_USER_NAME", OWNER).arg("service").args(words).succeed();
        service(&["apply", "shop.json"])?;
        let (container, node) = wait_for("the instance's container", || {
            let status: Value = serde_json::from_str(&service(&["status", "shop", "--json"])?.stdout)?;
            let held = &status["instances"][0]["container"];
            let place = held["id"].as_str().zip(held["node"].as_str());
            place.map(|(id, node)| Ok((id.parse::<ContainerId>()?, node.parse()?))).transpose()
        })?;
        let application = container.application().to_string();
        wait_until("the instance's log", || Ok(cluster.container_logs(&application, "stdout").contains(SECRET)))?;
        Ok(Self { cluster, strangers_host, container, node })
    }

    /// Whether the audit log of either daemon has a line with all of these.
    fn has_audited(&self, parts: &[&str]) -> bool {
        self.logs().lines().any(|line| line.contains(" audit: ") && parts.iter().all(|part| line.contains(part)))
    }

    fn logs(&self) -> String {
        self.cluster.manager.log() + &self.cluster.nodes[0].daemon.log()
    }
}

fn yarnfile(name: &str) -> Value {
    json!({"name": name, "version": "1", "configuration": {"env": {"WORD": SECRET}}, "components": [{"name": "web",
        "number_of_containers": 1, "launch_command": "echo $WORD; sleep 600", "resource": {"cpus": 1, "memory": "128"}}]})
}

#[test]
fn each_route_serves_only_those_whom_it_is_for() -> Result<()> {
    with_network_rights("access::each_route_serves_only_those_whom_it_is_for", || http::check(&Scene::start()?))
}

#[test]
fn each_method_serves_only_those_whom_it_is_for() -> Result<()> {
    with_network_rights("access::each_method_serves_only_those_whom_it_is_for", || rpc::check(&Scene::start()?))
}
