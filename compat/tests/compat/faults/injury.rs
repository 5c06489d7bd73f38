//! The faults, and their undoing.

use anyhow::{Context, Result};
use heddle_compat::{Cluster, Daemon, Host, Run, Running, Signal};
use rustix::process::{Pid, kill_process};

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    KillLeader,
    FreezeLeader,
    KillStandby,
    FreezeStandby,
    HandOver,
    KillNode,
    FreezeNode,
    KillKeeper,
    FreezeKeeper,
    KillServer,
    /// Two of ZooKeeper's three servers are frozen.
    LoseQuorum,
    CutLeaderFromZooKeeper,
    IsolateLeader,
    IsolateNode,
    IsolateServer,
}

impl Fault {
    pub const ALL: [Self; 15] = [
        Self::KillLeader,
        Self::FreezeLeader,
        Self::KillStandby,
        Self::FreezeStandby,
        Self::HandOver,
        Self::KillNode,
        Self::FreezeNode,
        Self::KillKeeper,
        Self::FreezeKeeper,
        Self::KillServer,
        Self::LoseQuorum,
        Self::CutLeaderFromZooKeeper,
        Self::IsolateLeader,
        Self::IsolateNode,
        Self::IsolateServer,
    ];
}

/// What has to be undone.
#[derive(Default)]
pub struct Injuries {
    frozen: Vec<u32>,
    cut: Vec<(Host, Host)>,
    /// They are ended with the round.
    commands: Vec<Running>,
}

impl Injuries {
    /// `victim` chooses among the three nodes or servers.
    pub fn inflict(&mut self, cluster: &mut Cluster, fault: Fault, victim: usize) -> Result<()> {
        let everyone = cluster.network.as_ref().context("no network")?.hosts().to_vec();
        let servers = &mut cluster.zookeeper.as_mut().context("no ZooKeeper")?.servers;
        let node = &mut cluster.nodes[victim].daemon;
        let cut = match fault {
            Fault::KillLeader => return kill(&mut cluster.manager),
            Fault::KillStandby => return kill(&mut cluster.standby().daemon),
            Fault::KillNode => return kill(node),
            Fault::KillServer => return kill(&mut servers[victim]),
            Fault::KillKeeper => return keeper(cluster, victim).into_iter().try_for_each(|id| send(id, Signal::KILL)),
            Fault::FreezeLeader => return self.freeze(cluster.manager.id()),
            Fault::FreezeStandby => return self.freeze(cluster.standby().daemon.id()),
            Fault::FreezeNode => return self.freeze(node.id()),
            Fault::FreezeKeeper => return self.freeze(keeper(cluster, victim)),
            Fault::LoseQuorum => return (1..3).try_for_each(|step| self.freeze(servers[(victim + step) % 3].id())),
            Fault::HandOver => {
                return cluster.heddle()?.arg("failover").start().map(|command| self.commands.push(command));
            }
            Fault::CutLeaderFromZooKeeper => {
                (cluster.manager.host(), servers.iter().filter_map(Daemon::host).cloned().collect())
            }
            Fault::IsolateLeader => (cluster.manager.host(), everyone),
            Fault::IsolateNode => (node.host(), everyone),
            Fault::IsolateServer => (servers[victim].host(), everyone),
        };
        let (host, network) = (cut.0.context("no host")?, cluster.network.as_ref().context("no network")?);
        for other in cut.1.into_iter().filter(|other| other.address() != host.address()) {
            network.cut(host, &other)?;
            self.cut.push((host.clone(), other));
        }
        Ok(())
    }

    pub fn heal(self, cluster: &mut Cluster) -> Result<()> {
        let network = cluster.network.as_ref().context("no network")?;
        let ours: Vec<_> = network.hosts().iter().flat_map(Host::processes).map(|(id, _)| id).collect();
        self.frozen.into_iter().filter(|id| ours.contains(id)).try_for_each(|id| send(id, Signal::CONT))?;
        self.cut.iter().try_for_each(|(one, other)| network.heal(one, other))?;
        // ZooKeeper has faults of its own, at which a server may exit.
        for server in cluster.zookeeper.iter_mut().flat_map(|zookeeper| &mut zookeeper.servers) {
            server.check_running().or_else(|_| server.wait().map(drop))?;
        }
        cluster.spawn_all()
    }

    fn freeze(&mut self, process: Option<u32>) -> Result<()> {
        self.frozen.extend(process);
        process.into_iter().try_for_each(|id| send(id, Signal::STOP))
    }
}

/// The round's other fault may have killed it already.
fn kill(daemon: &mut Daemon) -> Result<()> {
    if daemon.id().is_some() { daemon.kill() } else { Ok(()) }
}

/// The oldest keeper of the first node from `victim` on that has one. That is usually a service's.
fn keeper(cluster: &Cluster, victim: usize) -> Option<u32> {
    let nodes = cluster.nodes.iter().cycle().skip(victim).take(cluster.nodes.len());
    let oldest = |host: &Host| host.processes().into_iter().filter(|(_, name)| name == "heddle-keeper").min();
    nodes.filter_map(|node| node.daemon.host()).find_map(oldest).map(|(id, _)| id)
}

/// A keeper may have ended by itself.
fn send(process: u32, signal: Signal) -> Result<()> {
    match kill_process(Pid::from_raw(process.try_into()?).context("no process")?, signal) {
        Err(rustix::io::Errno::SRCH) => Ok(()),
        outcome => Ok(outcome?),
    }
}
