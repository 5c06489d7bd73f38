//! A real ZooKeeper, of one server or several.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::Result;

use crate::clients::CHEAP_JAVA;
use crate::software::java_home;
use crate::{Bundle, Daemon, Host, Port, Scratch, Site, wait_until};

/// A server that is killed loses nothing without `forceSync`, as its machine lives on.
const SETTINGS: &str = "tickTime=250\ninitLimit=120\nsyncLimit=8\nmaxSessionTimeout=600000\nforceSync=no\npreAllocSize=1024\nadmin.enableServer=false\n";

/// Dropping it kills its servers.
pub struct ZooKeeper {
    pub servers: Vec<Daemon>,
    /// Each server's ports for clients, for its followers and for elections.
    ports: Vec<[Port; 3]>,
}

impl ZooKeeper {
    /// One server for each of `hosts`, where `None` is loopback. None is started.
    pub fn prepare(scratch: &Scratch, hosts: Vec<Option<Host>>) -> Result<Self> {
        let of_host = |host: &Option<Host>| {
            let port = || Port::free_on(host.as_ref());
            Ok([port()?, port()?, port()?])
        };
        let ports: Vec<_> = hosts.iter().map(of_host).collect::<Result<_>>()?;
        let members =
            ports.iter().zip(1..).map(|([_, peers, votes], id)| format!("server.{id}={peers}:{}\n", votes.number()));
        let members: String = members.filter(|_| hosts.len() > 1).collect();
        let mut servers = Vec::new();
        for ((host, [clients, ..]), id) in hosts.into_iter().zip(&ports).zip(1..) {
            let name = format!("zookeeper-{id}");
            let folder = scratch.path().join(&name);
            let (address, port) = (clients.address().ip(), clients.number());
            let own = format!("dataDir={}\nclientPortAddress={address}\nclientPort={port}\n", folder.display());
            scratch.write(&format!("{name}/myid"), id.to_string())?;
            Site::default().write(&folder)?;
            let mut command = scratch.command(java_home()?.join("bin/java"));
            command.args(CHEAP_JAVA).args([
                "-Xmx256m",
                "-Dcompat.level=ERROR",
                "-Dzookeeper.jmx.log4j.disable=true",
                "-cp",
            ]);
            command.arg(format!("{}:{}", folder.display(), Bundle::Hadoop.classpath()?));
            command.arg("org.apache.zookeeper.server.quorum.QuorumPeerMain");
            command.arg(scratch.write(&format!("{name}/zoo.cfg"), format!("{SETTINGS}{own}{members}"))?);
            servers.push(Daemon::new(&name, command, folder.join("daemon.log")).on(host));
        }
        Ok(Self { servers, ports })
    }

    /// The connection string.
    pub fn address(&self) -> String {
        self.ports.iter().map(|[clients, ..]| clients.to_string()).collect::<Vec<_>>().join(",")
    }

    /// Starts the servers that are not running, and waits until all serve.
    pub fn restart_stopped(&mut self) -> Result<()> {
        self.servers.iter_mut().filter(|server| server.id().is_none()).try_for_each(Daemon::spawn)?;
        wait_until("ZooKeeper to serve", || {
            self.servers.iter_mut().try_for_each(Daemon::check_running)?;
            Ok(self.ports.iter().all(|[clients, ..]| status(clients).is_ok_and(|status| status.contains("Mode: "))))
        })
    }
}

fn status(port: &Port) -> std::io::Result<String> {
    let (mut stream, mut status) = (TcpStream::connect(port.address())?, String::new());
    stream.set_read_timeout(Some(Duration::from_secs(10)))?;
    stream.write_all(b"srvr")?;
    stream.read_to_string(&mut status).map(|_| status)
}
