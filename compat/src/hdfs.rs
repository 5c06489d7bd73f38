//! A real HDFS beside a cluster: one name node and one data node.

use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::{Bundle, Cluster, Daemon, Port, Run, http, wait_until};

const SITE: &str = "hdfs-site.xml";
const NAME_NODE: &str = "org.apache.hadoop.hdfs.server.namenode.NameNode";

/// Dropping it kills its daemons. Its superuser is the account that runs the test.
pub struct Hdfs {
    pub name_node: Daemon,
    pub data_node: Daemon,
    /// The name node's RPC port.
    pub port: Port,
    web: Port,
}

impl Hdfs {
    /// Starts HDFS, and makes it the default file system of the cluster's daemons and clients. Call it on a cluster
    /// that is prepared and not yet started.
    pub fn start(cluster: &mut Cluster) -> Result<Self> {
        let (port, web) = (Port::free()?, Port::free()?);
        cluster.configure(|site| {
            for listener in ["address", "http.address", "ipc.address"] {
                site.set(SITE, &format!("dfs.datanode.{listener}"), "127.0.0.1:0");
            }
            site.core("fs.defaultFS", format!("hdfs://{port}"))
                .set(SITE, "dfs.namenode.http-address", &web)
                .set(SITE, "dfs.replication", 1)
                .set(SITE, "dfs.heartbeat.interval", 1)
                .set(SITE, "dfs.namenode.safemode.extension", 0)
        })?;
        // The daemons insist on their pages' folders, which the published jars lack.
        for name in ["hdfs", "datanode", "static"] {
            fs::create_dir_all(cluster.folder().join("classes/webapps").join(name))?;
        }
        cluster.java(Bundle::Hdfs, NAME_NODE)?.args(["-format", "-nonInteractive"]).succeed()?;
        let daemon = |name: &str, class| {
            anyhow::Ok(Daemon::new(
                name,
                cluster.java(Bundle::Hdfs, class)?,
                cluster.folder().join(format!("{name}.log")),
            ))
        };
        let data_node = daemon("data-node", "org.apache.hadoop.hdfs.server.datanode.DataNode")?;
        let mut hdfs = Self { name_node: daemon("name-node", NAME_NODE)?, data_node, port, web };
        hdfs.restart_stopped().map(|()| hdfs)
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
            let path = "/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState";
            let Ok(state) = http("GET", &self.web, path, None).and_then(|reply| reply.json()) else { return Ok(false) };
            Ok(state["beans"][0]["NumLiveDataNodes"] == 1 && state["beans"][0]["FSState"] == "Operational")
        })
    }

    /// Hadoop's `hdfs dfs`, with `words` such as `-ls /`.
    pub fn shell(cluster: &Cluster, words: &str) -> Result<Command> {
        let mut command = cluster.java(Bundle::Hdfs, "org.apache.hadoop.fs.FsShell")?;
        command.args(words.split_whitespace());
        Ok(command)
    }
}
