//! A real HDFS beside a cluster: one data node, and one name node or a pair.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};

use crate::{Bundle, Cluster, Daemon, Port, Run, http, wait_until};

const SITE: &str = "hdfs-site.xml";
const NAME_NODE: &str = "org.apache.hadoop.hdfs.server.namenode.NameNode";

/// Dropping it kills its daemons. Its superuser is the account that runs the test.
pub struct Hdfs {
    /// The active one.
    pub name_node: Daemon,
    pub data_node: Daemon,
    /// The name node's RPC port.
    pub port: Port,
    web: Port,
    /// With its RPC port and its web port.
    standby: Option<(Daemon, Port, Port)>,
}

impl Hdfs {
    /// Starts HDFS, and makes it the default file system of the cluster's daemons and clients. Call it on a cluster
    /// that is prepared and not yet started.
    pub fn start(cluster: &mut Cluster) -> Result<Self> {
        let (port, web) = (Port::free()?, Port::free()?);
        cluster.configure(|site| {
            site.core("fs.defaultFS", format!("hdfs://{port}")).set(SITE, "dfs.namenode.http-address", &web)
        })?;
        let mut hdfs = Self::format(cluster, port, web, &[])?;
        hdfs.restart_stopped().map(|()| hdfs)
    }

    /// The same with the name service `pair`, whose two name nodes share their edits in a folder.
    pub fn start_with_standby(cluster: &mut Cluster) -> Result<Self> {
        let (port, web, other_port, other_web) = (Port::free()?, Port::free()?, Port::free()?, Port::free()?);
        let folder = cluster.folder().display().to_string();
        cluster.configure(|site| {
            for (id, port, web) in [("one", &port, &web), ("two", &other_port, &other_web)] {
                site.set(SITE, &format!("dfs.namenode.rpc-address.pair.{id}"), port)
                    .set(SITE, &format!("dfs.namenode.http-address.pair.{id}"), web)
                    .set(SITE, &format!("dfs.namenode.name.dir.pair.{id}"), format!("file://{folder}/names-{id}"));
            }
            let provider = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider";
            site.core("fs.defaultFS", "hdfs://pair")
                .set(SITE, "dfs.nameservices", "pair")
                .set(SITE, "dfs.ha.namenodes.pair", "one,two")
                .set(SITE, "dfs.client.failover.proxy.provider.pair", provider)
                .set(SITE, "dfs.namenode.shared.edits.dir", format!("file://{folder}/edits"))
        })?;
        let mut hdfs = Self::format(cluster, port, web, &["-Ddfs.ha.namenode.id=one"])?;
        cluster.scratch.command("cp").args(["-a", "names-one", "names-two"]).succeed()?;
        let mut standby = daemon(cluster, "standby", NAME_NODE, &["-Ddfs.ha.namenode.id=two"])?;
        standby.spawn()?;
        hdfs.restart_stopped()?;
        wait_until("the standby to be ready", || standby.check_running().map(|()| is_ready(&other_web)))?;
        hdfs.standby = Some((standby, other_port, other_web));
        activate(cluster, "one").map(|()| hdfs)
    }

    fn format(cluster: &mut Cluster, port: Port, web: Port, options: &[&str]) -> Result<Self> {
        cluster.configure(|site| {
            for listener in ["address", "http.address", "ipc.address"] {
                site.set(SITE, &format!("dfs.datanode.{listener}"), "127.0.0.1:0");
            }
            site.set(SITE, "dfs.replication", 1).set(SITE, "dfs.heartbeat.interval", 1).set(
                SITE,
                "dfs.namenode.safemode.extension",
                0,
            )
        })?;
        // The daemons insist on their pages' folders, which the published jars lack.
        for name in ["hdfs", "datanode", "static"] {
            fs::create_dir_all(cluster.folder().join("classes/webapps").join(name))?;
        }
        cluster.java(Bundle::Hdfs, NAME_NODE)?.args(options).args(["-format", "-nonInteractive"]).succeed()?;
        let data_node = daemon(cluster, "data-node", "org.apache.hadoop.hdfs.server.datanode.DataNode", &[])?;
        Ok(Self { name_node: daemon(cluster, "name-node", NAME_NODE, options)?, data_node, port, web, standby: None })
    }

    /// Kills the active name node, and makes the standby active.
    pub fn fail_over(&mut self, cluster: &Cluster) -> Result<()> {
        self.name_node.kill()?;
        (self.name_node, self.port, self.web) = self.standby.take().context("there is no standby")?;
        activate(cluster, "two")
    }

    /// Starts the daemons that are not running, and waits until files can be written.
    pub fn restart_stopped(&mut self) -> Result<()> {
        [&mut self.name_node, &mut self.data_node]
            .into_iter()
            .filter(|daemon| daemon.id().is_none())
            .try_for_each(Daemon::spawn)?;
        wait_until("HDFS to be ready", || {
            self.name_node.check_running()?;
            self.data_node.check_running()?;
            Ok(is_ready(&self.web))
        })
    }

    /// Hadoop's `hdfs dfs`, with `words` such as `-ls /`.
    pub fn shell(cluster: &Cluster, words: &str) -> Result<Command> {
        let mut command = cluster.java(Bundle::Hdfs, "org.apache.hadoop.fs.FsShell")?;
        command.args(words.split_whitespace());
        Ok(command)
    }
}

fn daemon(cluster: &Cluster, name: &str, class: &str, options: &[&str]) -> Result<Daemon> {
    let mut command = cluster.java(Bundle::Hdfs, class)?;
    command.args(options);
    Ok(Daemon::new(name, command, cluster.folder().join(format!("{name}.log"))))
}

fn is_ready(name_node_web: &Port) -> bool {
    let state = http("GET", name_node_web, "/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState", None);
    let state = state.and_then(|reply| reply.json()).unwrap_or_default();
    state["beans"][0]["NumLiveDataNodes"] == 1 && state["beans"][0]["FSState"] == "Operational"
}

fn activate(cluster: &Cluster, id: &str) -> Result<()> {
    let mut command = cluster.java(Bundle::Hdfs, "org.apache.hadoop.hdfs.tools.DFSHAAdmin")?;
    command.args(["-transitionToActive", "--forceactive", id]).succeed().map(drop)
}
