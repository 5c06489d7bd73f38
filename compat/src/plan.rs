//! What a cluster is to be, and the settings that every test cluster starts from.

use std::fmt::Display;
use std::path::Path;

use anyhow::Result;

use crate::cluster::{Cluster, ManagerPorts, Node};
use crate::site::Site;
use crate::software::Bundle;

/// Whose daemon runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    Stock,
    Heddle,
}

impl Product {
    /// Heddle, unless `HEDDLE_COMPAT_PRODUCT=stock` asks to check the test itself against stock YARN.
    pub fn under_test() -> Self {
        if std::env::var_os("HEDDLE_COMPAT_PRODUCT").is_some_and(|name| name == "stock") {
            Self::Stock
        } else {
            Self::Heddle
        }
    }
}

/// A cluster to start.
///
/// Unless told otherwise it has one node of 8192 MB and 8 cores, a minimum allocation of 128 MB, and one queue whose
/// masters may fill it.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) manager: Product,
    pub(crate) nodes: Vec<(Product, Site)>,
    pub(crate) site: Site,
    pub(crate) jars: Bundle,
    pub(crate) java_options: Vec<String>,
    pub(crate) as_one_process: bool,
    pub(crate) for_benchmark: bool,
    pub(crate) on_separate_hosts: bool,
    /// Present for a cluster of two managers.
    pub(crate) zookeeper_servers: Option<usize>,
}

impl Plan {
    pub fn new(product: Product) -> Self {
        Self {
            manager: product,
            nodes: vec![(product, Site::default())],
            site: Site::default(),
            jars: Bundle::Hadoop,
            java_options: Vec::new(),
            as_one_process: false,
            for_benchmark: false,
            on_separate_hosts: false,
            zookeeper_servers: None,
        }
    }

    /// `heddle up`: the cluster's manager daemon is its one node too, and that node's own daemon is never started.
    pub fn up() -> Self {
        Self { as_one_process: true, ..Self::new(Product::Heddle) }
    }

    /// Has this many nodes, of the manager's product. None is allowed.
    pub fn nodes(mut self, count: usize) -> Self {
        self.nodes = vec![(self.manager, Site::default()); count];
        self
    }

    /// Adds a node of either product, with settings of its own.
    pub fn add_node(mut self, product: Product, settings: impl FnOnce(&mut Site) -> &mut Site) -> Self {
        let mut site = Site::default();
        settings(&mut site);
        self.nodes.push((product, site));
        self
    }

    /// Changes the settings of all daemons and clients.
    pub fn site(mut self, change: impl FnOnce(&mut Site) -> &mut Site) -> Self {
        change(&mut self.site);
        self
    }

    /// See [`Site::yarn`].
    pub fn yarn(self, key: &str, value: impl Display) -> Self {
        self.site(|site| site.yarn(key, value))
    }

    /// See [`Site::scheduler`]. Setting `root.queues` removes the default queue and its masters' share.
    pub fn scheduler(self, key: &str, value: impl Display) -> Self {
        self.site(|site| site.scheduler(key, value))
    }

    /// Runs stock daemons from these jars.
    pub fn jars(self, jars: Bundle) -> Self {
        Self { jars, ..self }
    }

    /// Adds an option for the JVMs of stock daemons.
    pub fn java_option(mut self, option: &str) -> Self {
        self.java_options.push(option.to_owned());
        self
    }

    /// Gives stock daemons the JVM's own compiler, collector and heap settings, logs warnings only, and prints no logs.
    pub fn for_benchmark(self) -> Self {
        Self { for_benchmark: true, ..self }
    }

    /// Gives each daemon a host of its own on a [`crate::Network`], whose hosts all trust each other. The calling thread
    /// and the clients that it starts are on the hub. Wrap the test in [`crate::with_network_rights`].
    pub fn on_separate_hosts(self) -> Self {
        Self { on_separate_hosts: true, ..self }
    }

    /// Has two managers, `rm1` and `rm2`, and a ZooKeeper of this many servers.
    pub fn with_standby(self, zookeeper_servers: usize) -> Self {
        Self { zookeeper_servers: Some(zookeeper_servers), ..self }
    }

    /// Writes the configuration, and starts nothing.
    pub fn prepare(self) -> Result<Cluster> {
        Cluster::prepare(self)
    }

    /// Starts all daemons, and waits until the manager has every node.
    pub fn start(self) -> Result<Cluster> {
        let mut cluster = self.prepare()?;
        cluster.spawn_all()?;
        cluster.wait_until_ready()?;
        Ok(cluster)
    }
}

/// The settings under a test's own, for all daemons and clients.
pub(crate) fn base_site(folder: &Path, ports: &ManagerPorts, with_default_queue: bool) -> Site {
    let mut site = Site::default();
    ports.describe(&mut site, "");
    site.core("hadoop.tmp.dir", folder.join("tmp").display())
        .core("ipc.client.connect.retry.interval", 100)
        .yarn("yarn.resourcemanager.connect.retry-interval.ms", 200)
        .yarn("heddle.web.proxy-port", 0)
        .yarn("yarn.scheduler.minimum-allocation-mb", 128)
        .yarn("yarn.nodemanager.hostname", "127.0.0.1")
        .yarn("yarn.nodemanager.resource.memory-mb", 8192)
        .yarn("yarn.nodemanager.resource.cpu-vcores", 8)
        .yarn("yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage", 100);
    if with_default_queue {
        site.scheduler("root.queues", "default")
            .scheduler("root.default.capacity", 100)
            .scheduler("maximum-am-resource-percent", 1);
    }
    site
}

/// The addresses and folders of one node, and what its product needs to run containers as this account.
pub(crate) fn node_site(node: &Node) -> Result<Site> {
    let mut site = Site::default();
    site.yarn("yarn.nodemanager.hostname", node.port.address().ip())
        .yarn("yarn.nodemanager.address", &node.port)
        .yarn("yarn.nodemanager.webapp.address", &node.web)
        .yarn("yarn.nodemanager.local-dirs", node.local_folder().display())
        .yarn("yarn.nodemanager.log-dirs", node.log_folder().display());
    match node.product {
        // At its defaults, a stock node without cgroups enforces no real limit, or kills JVMs for their address space.
        Product::Stock => site
            .yarn("yarn.nodemanager.localizer.address", "127.0.0.1:0")
            .yarn("yarn.nodemanager.resource.memory.enforced", false)
            .yarn("yarn.nodemanager.vmem-check-enabled", false),
        // The fetched jars are in this account's home, which `nobody` may be unable to read.
        Product::Heddle => {
            let account = crate::own_user()?;
            site.yarn("yarn.nodemanager.linux-container-executor.nonsecure-mode.local-user", &account)
                .yarn("heddle.node.allowed-system-users", &account)
        }
    };
    Ok(site)
}
