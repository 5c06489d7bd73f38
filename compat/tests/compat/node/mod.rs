//! A real node with real processes, driven by a master that is this test.

mod accounts;
mod aggregation;
mod cache;
mod disks;
mod draining;
mod ending;
mod hdfs;
mod launch;
mod logs;
mod restart;
mod tokens;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use heddle_compat::simulated::{self, Client, Master, Simulation};
use heddle_compat::{Cluster, Plan, Product, Reply, http, is_alive, wait_for, wait_until};
use heddle_model::{
    ApplicationId, Ask, ContainerId, ContainerStatus, LaunchSpec, LocalResource, NodeId, Resource, ResourceKind,
    ResourceUrl, Submission, Visibility,
};
use heddle_wire::protocol::containers;
use heddle_wire::rpc::Connection;
use serde_json::Value;

const NONSECURE: &str = "yarn.nodemanager.linux-container-executor.nonsecure-mode";

/// One node, with room for many containers of 128 MB.
fn plan() -> Plan {
    Plan::new(Product::Heddle)
        .yarn("yarn.nodemanager.resource.memory-mb", 65536)
        .yarn("yarn.nodemanager.resource.cpu-vcores", 512)
}

/// Runs `test` as the master of an application of the user `ada`.
fn with_job(plan: Plan, test: impl AsyncFnOnce(&mut Cluster, &mut Job) -> Result<()>) -> Result<()> {
    let mut cluster = plan.start()?;
    simulated::run(async {
        let mut job = Job::start(&cluster, "ada").await?;
        test(&mut cluster, &mut job).await
    })?;
    cluster.check_running()
}

struct Job {
    id: ApplicationId,
    client: Client,
    master: Master,
    node: NodeId,
    logs: PathBuf,
    asks_made: i32,
}

impl Job {
    async fn start(cluster: &Cluster, user: &str) -> Result<Self> {
        Self::start_with(cluster, user, |_| {}).await
    }

    async fn start_with(cluster: &Cluster, user: &str, change: impl FnOnce(&mut Submission)) -> Result<Self> {
        let client = Simulation::new(cluster).client(user).await?;
        let master = client.start_unmanaged(change).await?;
        let id = master.attempt.application;
        let node = NodeId::new("127.0.0.1", cluster.nodes[0].port.number());
        Ok(Self { id, client, master, node, logs: cluster.nodes[0].log_folder().join(id.to_string()), asks_made: 0 })
    }

    async fn grant(&mut self, memory_mb: u64) -> Result<ContainerId> {
        self.asks_made += 1;
        let priority = self.asks_made;
        let find = |master: &Master| {
            let mut held = master.held.iter();
            held.find(|(_, grant)| grant.priority.unwrap_or_default().priority() == priority).map(|(id, _)| *id)
        };
        self.master.ask([Ask::anywhere(priority, Resource::new(memory_mb, 1), 1)]).await?;
        self.master.allocate_until("a container", |master| find(master).is_some()).await?;
        find(&self.master).context("the container has ended")
    }

    async fn launch(&mut self, spec: &LaunchSpec) -> Result<ContainerId> {
        let id = self.grant(128).await?;
        self.master.launch(id, spec).await.map(|()| id)
    }

    /// Waits until the manager tells of the container's end.
    async fn end(&mut self, id: ContainerId) -> Result<ContainerStatus> {
        let find = |master: &Master| master.completed.iter().find(|status| status.id == id).cloned();
        self.master.allocate_until(&format!("{id} to end"), |master| find(master).is_some()).await?;
        find(&self.master).context("no completion")
    }

    async fn run(&mut self, spec: &LaunchSpec) -> Result<ContainerStatus> {
        let id = self.launch(spec).await?;
        self.end(id).await
    }

    /// What a container that must succeed writes to `stdout`.
    async fn output(&mut self, spec: &LaunchSpec) -> Result<String> {
        let status = self.run(spec).await?;
        assert_ended(&status, 0, "");
        Ok(self.log(status.id, "stdout"))
    }

    async fn connect(&self) -> Result<Connection> {
        self.master.connect_to(&self.node).await
    }

    async fn stop(&self, id: ContainerId) -> Result<()> {
        Ok(containers::stop_containers(&self.connect().await?, &[id].into_iter().collect()).await?.into_result()?)
    }

    fn log_path(&self, id: ContainerId, name: &str) -> PathBuf {
        self.logs.join(id.to_string()).join(name)
    }

    fn log(&self, id: ContainerId, name: &str) -> String {
        fs::read_to_string(self.log_path(id, name)).unwrap_or_default()
    }

    /// Waits for the first line that a container prints.
    fn first_line(&self, id: ContainerId) -> Result<String> {
        wait_for("a line of output", || Ok(self.log(id, "stdout").split_once('\n').map(|(line, _)| line.to_owned())))
    }
}

/// A launch of exactly this bash script, with its output in `stdout` and `stderr`.
fn script(text: &str) -> LaunchSpec {
    let mut spec = LaunchSpec::default();
    spec.extras.arguments = ["/bin/bash", "-c", text].map(str::to_owned).into();
    spec
}

/// A launch as stock clients make it.
fn command(text: &str) -> LaunchSpec {
    LaunchSpec { commands: vec![format!("{text} 1><LOG_DIR>/stdout 2><LOG_DIR>/stderr")], ..LaunchSpec::default() }
}

fn resource(path: &Path, kind: ResourceKind, visibility: Visibility) -> Result<LocalResource> {
    let url = ResourceUrl::parse(&path.to_string_lossy()).context("the path is not absolute")?;
    Ok(LocalResource { url, size: 0, timestamp: path.metadata()?.modified()?.into(), kind, visibility, pattern: None })
}

fn with_file(mut spec: LaunchSpec, link: &str, resource: &LocalResource) -> LaunchSpec {
    spec.resources.insert(link.to_owned(), resource.clone());
    spec
}

/// Shell text that waits until a file exists.
fn until_exists(path: &Path) -> String {
    format!("until [ -e '{}' ]; do sleep 0.02; done", path.display())
}

#[track_caller]
fn assert_ended(status: &ContainerStatus, exit_status: i32, diagnostics: &str) {
    assert!(
        status.exit_status.0 == exit_status && status.diagnostics.contains(diagnostics),
        "expected {exit_status} and {diagnostics:?}, but got {status:?}"
    );
}

fn node_get(cluster: &Cluster, path: &str) -> Result<Reply> {
    http("GET", &cluster.nodes[0].web, path, None)
}

/// The manager's record of the node.
fn node_report(cluster: &Cluster) -> Result<Value> {
    Ok(cluster.get(&format!("/ws/v1/cluster/nodes/{}", cluster.nodes[0].port))?["node"].take())
}

fn wait_until_gone(path: &Path) -> Result<()> {
    wait_until(&format!("{} to be removed", path.display()), || Ok(!path.exists()))
}
