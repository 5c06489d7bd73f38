//! A running cluster: its daemons, their folders and their settings.

use std::fs;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::clients::CHEAP_JAVA;
use crate::daemon::Daemon;
use crate::failover::{ID_VARIABLE, Standby};
use crate::network::{Host, Network, SUBNET};
use crate::plan::{Plan, Product, base_site, node_site};
use crate::ports::Port;
use crate::run::{read_text, tail};
use crate::scratch::Scratch;
use crate::site::Site;
use crate::software::{heddle_binary, java_home};
use crate::turn::Turn;
use crate::wait::wait_until;
use crate::zookeeper::ZooKeeper;

const DAEMON_LINES_SHOWN: usize = 40;
const CONTAINER_LINES_SHOWN: usize = 15;
const CONTAINER_LOGS_SHOWN: usize = 8;

/// Where the manager listens.
pub struct ManagerPorts {
    /// Which manager it is, where there are two.
    pub id: &'static str,
    pub client: Port,
    pub scheduler: Port,
    pub tracker: Port,
    pub admin: Port,
    pub web: Port,
}

impl ManagerPorts {
    fn free_on(id: &'static str, host: Option<&Host>) -> Result<Self> {
        let port = || Port::free_on(host);
        Ok(Self { id, client: port()?, scheduler: port()?, tracker: port()?, admin: port()?, web: port()? })
    }

    /// Sets the keys of these addresses, each with `suffix`.
    pub(crate) fn describe(&self, site: &mut Site, suffix: &str) {
        let key = |name| format!("yarn.resourcemanager.{name}{suffix}");
        site.yarn(&key("hostname"), self.client.address().ip())
            .yarn(&key("address"), &self.client)
            .yarn(&key("scheduler.address"), &self.scheduler)
            .yarn(&key("resource-tracker.address"), &self.tracker)
            .yarn(&key("admin.address"), &self.admin)
            .yarn(&key("webapp.address"), &self.web);
    }
}

/// One node of a cluster. It keeps its ports and folders across restarts.
pub struct Node {
    pub product: Product,
    pub daemon: Daemon,
    /// The container-management port, which is the port in the node's id.
    pub port: Port,
    pub web: Port,
    folder: PathBuf,
}

impl Node {
    pub fn conf_folder(&self) -> PathBuf {
        self.folder.join("conf")
    }

    pub fn local_folder(&self) -> PathBuf {
        self.folder.join("local")
    }

    /// Holds `<application>/<container>/<log file>`.
    pub fn log_folder(&self) -> PathBuf {
        self.folder.join("logs")
    }
}

/// A manager and its nodes. Dropping it ends them and their containers, and prints the ends of their logs, which the
/// test runner shows for a failed test only.
pub struct Cluster {
    pub manager: Daemon,
    pub nodes: Vec<Node>,
    pub ports: ManagerPorts,
    /// With [`Plan::with_standby`], as is `zookeeper`.
    pub standby: Option<Standby>,
    pub zookeeper: Option<ZooKeeper>,
    plan: Plan,
    // Fields drop in order: the folder goes after its daemons, and the turn last.
    pub scratch: Scratch,
    /// With [`Plan::on_separate_hosts`].
    pub network: Option<Network>,
    _turn: Arc<Turn>,
}

impl Cluster {
    pub(crate) fn prepare(plan: Plan) -> Result<Self> {
        let turn = Turn::take();
        let scratch = Scratch::new()?;
        let mut network = plan.on_separate_hosts.then(Network::new).transpose()?;
        let mut next_host = || network.as_mut().map(Network::add_host).transpose();
        let role = if plan.as_one_process { Role::Both } else { Role::Manager };
        let manager = daemon(&plan, &scratch, plan.manager, role, "manager")?.on(next_host()?);
        let ports = ManagerPorts::free_on("rm1", manager.host())?;
        let mut nodes = Vec::new();
        for (index, &(product, _)) in plan.nodes.iter().enumerate() {
            let name = format!("node-{index}");
            let daemon = daemon(&plan, &scratch, product, Role::Node, &name)?.on(next_host()?);
            let (port, web) = (Port::free_on(daemon.host())?, Port::free_on(daemon.host())?);
            let folder = scratch.path().join(name);
            nodes.push(Node { product, daemon, port, web, folder });
        }
        let (mut standby, mut zookeeper) = (None, None);
        if let Some(servers) = plan.zookeeper_servers {
            let mut daemon = daemon(&plan, &scratch, plan.manager, Role::Manager, "manager-2")?.on(next_host()?);
            daemon.command().env(ID_VARIABLE, "rm2");
            standby = Some(Standby { ports: ManagerPorts::free_on("rm2", daemon.host())?, daemon });
            zookeeper = Some(ZooKeeper::prepare(&scratch, (0..servers).map(|_| next_host()).collect::<Result<_>>()?)?);
        }
        let cluster = Self { manager, nodes, ports, standby, zookeeper, plan, scratch, network, _turn: turn };
        cluster.write_settings()?;
        Ok(cluster)
    }

    /// A port for a server that the calling thread starts, at an address that every daemon reaches.
    pub fn free_port(&self) -> Result<Port> {
        Port::free_on(self.network.as_ref().map(Network::hub))
    }

    /// The manager's product.
    pub fn product(&self) -> Product {
        self.plan.manager
    }

    /// The cluster's temporary folder, which tests may put files in.
    pub fn folder(&self) -> &Path {
        self.scratch.path()
    }

    /// The manager's configuration folder.
    pub fn conf_folder(&self) -> PathBuf {
        self.folder().join("manager/conf")
    }

    /// Changes the settings on disk. Daemons see the change when they start, or are told to refresh.
    pub fn configure(&mut self, change: impl FnOnce(&mut Site) -> &mut Site) -> Result<()> {
        change(&mut self.plan.site);
        self.write_settings()
    }

    /// Changes one node's settings on disk.
    pub fn configure_node(&mut self, index: usize, change: impl FnOnce(&mut Site) -> &mut Site) -> Result<()> {
        change(&mut self.plan.nodes[index].1);
        self.write_settings()
    }

    /// The settings that all daemons and clients share, with `particular` between the harness's and the test's.
    pub(crate) fn site(&self, particular: &Site) -> Site {
        let mut site = base_site(self.folder(), &self.ports, !self.plan.site.has_queues());
        if self.network.is_some() {
            site.yarn("heddle.trusted-networks", SUBNET).yarn("heddle.trusted-peers", SUBNET);
        }
        site.overlay(&self.failover_site()).overlay(particular).overlay(&self.plan.site);
        site
    }

    fn write_settings(&self) -> Result<()> {
        let mut particular = Site::default();
        if self.product() == Product::Stock {
            // At its default all of an account's managers share this folder, and fail when two start at once.
            particular.yarn("yarn.node-attribute.fs-store.root-dir", "file://${hadoop.tmp.dir}/attributes");
        }
        let mut manager = self.site(&particular);
        for (node, (_, own)) in self.nodes.iter().zip(&self.plan.nodes) {
            let mut site = self.site(&node_site(node)?);
            site.overlay(own).write(&node.conf_folder())?;
            if self.plan.as_one_process {
                manager = site;
            }
        }
        if self.standby.is_some() {
            manager.write(&self.folder().join("manager-2/conf"))?;
        }
        manager.write(&self.conf_folder())
    }

    /// Starts every daemon that is not running, and does not wait.
    pub fn spawn_all(&mut self) -> Result<()> {
        self.daemons().filter(|daemon| daemon.id().is_none()).try_for_each(Daemon::spawn)
    }

    /// Waits until the manager listens, and has every node whose daemon is started.
    pub fn wait_until_ready(&mut self) -> Result<()> {
        if self.standby.is_some() {
            self.wait_for_election()?;
        }
        wait_until("the manager to listen", || {
            self.check_running()?;
            let ManagerPorts { client, scheduler, tracker, admin, web, .. } = &self.ports;
            Ok([web, client, scheduler, tracker, admin].iter().all(|port| TcpStream::connect(port.address()).is_ok()))
        })?;
        // A stock manager serves jobs and nodes a moment before it lets an administrator in.
        if self.product() == Product::Stock && !self.plan.for_benchmark {
            wait_until("the manager to be active", || {
                self.check_running()?;
                Ok(self.get("/ws/v1/cluster/info").is_ok_and(|info| info["clusterInfo"]["haState"] == "ACTIVE"))
            })?;
        }
        let started = self.nodes.iter().filter(|node| self.plan.as_one_process || node.daemon.id().is_some());
        let expected: Vec<_> = started.map(|node| format!(":{}", node.port.number())).collect();
        wait_until("the nodes to register", || {
            self.check_running()?;
            if expected.is_empty() {
                return Ok(true);
            }
            if self.standby.is_some() {
                self.wait_for_leader()?;
            }
            // A stock manager accepts connections before its pages are mounted.
            let Ok(listing) = self.get("/ws/v1/cluster/nodes?states=RUNNING") else { return Ok(false) };
            let ids = listing["nodes"]["node"].as_array().into_iter().flatten().filter_map(|node| node["id"].as_str());
            Ok(expected.iter().all(|port| ids.clone().any(|id| id.ends_with(port))))
        })
    }

    /// Starts the daemons that were stopped or killed, and waits until the cluster is ready.
    pub fn restart_stopped(&mut self) -> Result<()> {
        self.spawn_all()?;
        self.wait_until_ready()
    }

    /// An error if a manager or a node has ended by itself.
    pub fn check_running(&mut self) -> Result<()> {
        let servers = self.zookeeper.as_ref().map_or(0, |zookeeper| zookeeper.servers.len());
        self.daemons().skip(servers).try_for_each(Daemon::check_running)
    }

    fn daemons(&mut self) -> impl Iterator<Item = &mut Daemon> {
        let separate_nodes = if self.plan.as_one_process { 0 } else { self.nodes.len() };
        let servers = self.zookeeper.iter_mut().flat_map(|zookeeper| &mut zookeeper.servers);
        let managers = [&mut self.manager].into_iter().chain(self.standby.as_mut().map(|standby| &mut standby.daemon));
        servers.chain(managers).chain(self.nodes[..separate_nodes].iter_mut().map(|node| &mut node.daemon))
    }

    /// The log folders of an application's containers, on all nodes, in the order of the containers' ids.
    pub fn container_folders(&self, application: &str) -> Vec<PathBuf> {
        let mut folders: Vec<_> =
            self.nodes.iter().flat_map(|node| children(&node.log_folder().join(application))).collect();
        folders.sort_by(|left, right| left.file_name().cmp(&right.file_name()));
        folders
    }

    /// One log file, such as `stdout`, of all of an application's containers, joined.
    pub fn container_logs(&self, application: &str, file: &str) -> String {
        self.container_folders(application).iter().map(|folder| read_text(&folder.join(file))).collect()
    }

    fn print_logs(&mut self) {
        eprintln!("=== cluster in {}", self.folder().display());
        for daemon in self.daemons() {
            eprintln!("=== {}\n{}", daemon.name(), tail(&daemon.log(), DAEMON_LINES_SHOWN));
        }
        let applications = self.nodes.iter().flat_map(|node| children(&node.log_folder()));
        let files = applications.flat_map(|folder| children(&folder)).flat_map(|folder| children(&folder));
        let errors = files.filter(|file| file.to_string_lossy().ends_with("err")).map(|file| (read_text(&file), file));
        for (text, file) in errors.filter(|(text, _)| !text.is_empty()).take(CONTAINER_LOGS_SHOWN) {
            eprintln!("=== {}\n{}", file.display(), tail(&text, CONTAINER_LINES_SHOWN));
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if !self.plan.for_benchmark {
            self.print_logs();
        }
    }
}

#[derive(Clone, Copy)]
enum Role {
    Manager,
    Node,
    Both,
}

fn daemon(plan: &Plan, scratch: &Scratch, product: Product, role: Role, name: &str) -> Result<Daemon> {
    let folder = scratch.path().join(name);
    let conf = folder.join("conf");
    let mut command = match product {
        Product::Stock => stock_command(plan, scratch, role, &conf)?,
        Product::Heddle => heddle_command(scratch, role, &folder)?,
    };
    // Containers inherit both.
    command.env("HADOOP_CONF_DIR", conf).env("JAVA_HOME", java_home()?);
    Ok(Daemon::new(name, command, folder.join("daemon.log")))
}

fn heddle_command(scratch: &Scratch, role: Role, folder: &Path) -> Result<Command> {
    let mut command = scratch.command(heddle_binary()?);
    command.arg(match role {
        Role::Manager => "manager",
        Role::Node => "node",
        Role::Both => "up",
    });
    command.arg("--state").arg(folder.join("state"));
    Ok(command)
}

fn stock_command(plan: &Plan, scratch: &Scratch, role: Role, conf: &Path) -> Result<Command> {
    let mut command = scratch.command(java_home()?.join("bin/java"));
    if plan.for_benchmark {
        command.arg("-Dcompat.level=WARN");
    } else {
        command.args(CHEAP_JAVA).arg("-Xmx400m");
    }
    let conf = conf.to_str().context("the temporary folder's name is not UTF-8")?;
    command.arg(format!("-Djava.io.tmpdir={}/tmp", scratch.path().display())).args(&plan.java_options);
    command.arg("-cp").arg(format!("{conf}:{}", plan.jars.classpath()?)).arg(match role {
        Role::Node => "org.apache.hadoop.yarn.server.nodemanager.NodeManager",
        Role::Manager | Role::Both => "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager",
    });
    Ok(command)
}

fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
