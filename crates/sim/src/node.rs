//! A node: it runs processes, reports them, and obeys. It is Heddle's or a stock one, with a stock one's weaker promises.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};

use fastrand::Rng;
use heddle_cluster::NodeOrigin;
use heddle_model::{
    ApplicationId, ContainerId, ContainerState, ContainerStatus, ExitStatus, Grant, Health, Heartbeat, HeldContainer,
    NodeAction, NodeId, NodeOrders, NodeRegistration, Timestamp,
};

use crate::Sabotage;
use crate::site::{NODE_SIZE, Site};
use crate::world::{Checked, Event, World};

const ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

pub(crate) struct Node {
    pub(crate) id: NodeId,
    pub(crate) rack: String,
    pub(crate) is_heddle: bool,
    /// The manager's life that it is registered with, and the last response id.
    pub(crate) session: Option<(u32, i32)>,
    registered_at: Timestamp,
    pub(crate) cut_off_until: Timestamp,
    pub(crate) is_healthy: bool,
    /// Until the manager acknowledges their end.
    containers: BTreeMap<ContainerId, HeldContainer>,
    /// Each with its memory.
    processes: BTreeMap<ContainerId, u64>,
    /// The status that a container is to end with, once it has been told to.
    stopping: BTreeMap<ContainerId, ExitStatus>,
    started: BTreeSet<ContainerId>,
    refused: BTreeSet<ContainerId>,
    applications: BTreeSet<ApplicationId>,
}

impl Node {
    pub(crate) fn new(index: usize, site: &Site, random: &mut Rng) -> Self {
        Self {
            id: NodeId::new(format!("host{index}"), 1 + index as u16),
            rack: format!("/rack{}", index % 3),
            is_heddle: random.u32(0..100) < site.heddle_percent,
            session: None,
            registered_at: Timestamp(0),
            cut_off_until: Timestamp(0),
            is_healthy: true,
            containers: BTreeMap::new(),
            processes: BTreeMap::new(),
            stopping: BTreeMap::new(),
            started: BTreeSet::new(),
            refused: BTreeSet::new(),
            applications: BTreeSet::new(),
        }
    }

    /// Processes, unacknowledged completions and applications' folders.
    pub(crate) fn load(&self) -> usize {
        self.processes.len() + self.containers.len() + self.applications.len()
    }

    pub(crate) fn knows(&self, id: ContainerId) -> bool {
        self.containers.contains_key(&id)
    }

    pub(crate) fn runs(&self, id: ContainerId) -> bool {
        self.processes.contains_key(&id)
    }

    /// Room returns only when the processes are gone. A stock node may start a container after its release.
    pub(crate) fn check_room(&self) -> Checked {
        let taken: u64 = self.processes.values().sum();
        if self.is_heddle && taken > NODE_SIZE.memory_mb {
            return Err(format!("{} runs {taken} MB: {:?}", self.id, self.processes));
        }
        Ok(())
    }

    fn health(&self) -> Health {
        let report = if self.is_healthy { "" } else { "a disk is full" }.to_owned();
        Health { healthy: self.is_healthy, report, checked_at: Timestamp(0) }
    }
}

impl World {
    pub(crate) fn node_index(&self, id: &NodeId) -> usize {
        usize::from(id.port) - 1
    }

    /// The inner error is the node's refusal. `life` is that of the manager that granted the container.
    pub(crate) fn start_container(&mut self, grant: &Grant, life: u32) -> Result<Result<(), String>, String> {
        let (id, index) = (grant.id, self.node_index(&grant.node));
        let node = &mut self.nodes[index];
        let is_current = node.session.is_some_and(|(known, _)| known == life) && grant.granted_at >= node.registered_at;
        if node.cut_off_until > self.now || !is_current || node.refused.contains(&id) {
            return Ok(Err(format!("{} refuses {id}, or cannot be reached", node.id)));
        }
        if !node.started.insert(id) {
            return Err(format!("{id} was launched twice"));
        }
        // A node knows a container only from its token, which does not say whether it is a master.
        let held =
            HeldContainer { grant: Grant { is_master: false, ..grant.clone() }, status: ContainerStatus::running(id) };
        node.containers.insert(id, held);
        node.processes.insert(id, grant.resource.memory_mb);
        node.applications.insert(id.application());
        if grant.is_master {
            self.start_master(id.attempt, Some((index, id)));
        } else {
            self.plan(100..15_000, Event::ProcessEnds(index, id));
        }
        Ok(Ok(()))
    }

    pub(crate) fn stop_process(&mut self, index: usize, id: ContainerId, status: ExitStatus) {
        if self.nodes[index].runs(id) && !self.nodes[index].stopping.contains_key(&id) {
            self.nodes[index].stopping.insert(id, status);
            self.plan(0..1500, Event::ProcessEnds(index, id));
        }
    }

    pub(crate) fn end_process(&mut self, index: usize, id: ContainerId) -> Checked {
        let failed = self.strikes(5);
        let node = &mut self.nodes[index];
        if node.processes.remove(&id).is_none() {
            return Ok(());
        }
        let status = node.stopping.remove(&id).unwrap_or(ExitStatus(failed.into()));
        if let Some(held) = node.containers.get_mut(&id) {
            held.status = ContainerStatus::complete(id, status, "");
        }
        if node.is_heddle { self.report(index) } else { Ok(()) }
    }

    /// A registration or a heartbeat, either of which may be lost on its way there or back.
    pub(crate) fn report(&mut self, index: usize) -> Checked {
        if self.nodes[index].cut_off_until > self.now || self.strikes(2) {
            return Ok(());
        }
        let node = &self.nodes[index];
        let Some((_, response_id)) = node.session else { return self.register(index) };
        let heartbeat = Heartbeat {
            node: node.id.clone(),
            response_id,
            health: node.health(),
            containers: node.containers.values().map(|held| held.status.clone()).collect(),
            containers_usage: None,
            machine_usage: None,
            labels: None,
            log_aggregation: Vec::new(),
        };
        let orders = self.step(|cluster| cluster.heartbeat(heartbeat, ADDRESS))?;
        if !self.strikes(2) {
            self.obey(index, &orders);
        }
        Ok(())
    }

    fn register(&mut self, index: usize) -> Checked {
        let node = &self.nodes[index];
        let origin = NodeOrigin { address: ADDRESS, rack: node.rack.as_str().into() };
        let registration = NodeRegistration {
            id: node.id.clone(),
            http_port: 8042,
            capacity: NODE_SIZE,
            version: String::new(),
            is_heddle: node.is_heddle,
            separates_accounts: false,
            health: Some(node.health()),
            labels: None,
            containers: node.containers.values().cloned().collect(),
            applications: node.applications.iter().copied().collect(),
        };
        let orders = self.step(|cluster| cluster.register_node(registration, origin))?;
        if orders.action == NodeAction::Shutdown {
            self.shut_down(index);
        } else if !self.strikes(2) {
            self.nodes[index].session = Some((self.manager.life, 0));
            self.nodes[index].registered_at = self.now;
        }
        Ok(())
    }

    fn obey(&mut self, index: usize, orders: &NodeOrders) {
        let node = &mut self.nodes[index];
        match orders.action {
            NodeAction::Normal => node.session = node.session.map(|(life, _)| (life, orders.response_id)),
            NodeAction::Resync => return node.session = None,
            NodeAction::Shutdown => return self.shut_down(index),
        }
        node.containers
            .retain(|id, held| held.status.state != ContainerState::Complete || !orders.acknowledged.contains(id));
        node.applications.retain(|id| !orders.finished_applications.contains(id));
        if node.is_heddle {
            node.refused.extend(&orders.clean_up);
        }
        if self.run.sabotage == Some(Sabotage::EarlyRelease) {
            node.containers.retain(|id, _| !orders.clean_up.contains(id));
        }
        if node.is_heddle && !orders.clean_up.is_empty() {
            self.plan(0..3, Event::Nudge(index));
        }
        for id in &orders.clean_up {
            self.stop_process(index, *id, ExitStatus::KILLED_BY_MANAGER);
        }
        // A folder made by a launch that came after its application's end goes when the node next registers.
        let node = &mut self.nodes[index];
        let is_over =
            |id: &ApplicationId| self.manager.cluster.record(*id).is_none_or(|record| record.outcome.is_some());
        if self.is_healing && node.containers.is_empty() && node.applications.iter().any(is_over) {
            node.session = None;
        }
    }

    /// As after a reboot: it comes back empty.
    pub(crate) fn shut_down(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        node.session = None;
        node.containers.clear();
        node.processes.clear();
        node.stopping.clear();
        node.applications.clear();
    }
}
