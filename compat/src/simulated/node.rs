//! A node whose containers are entries in a table.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use heddle_model::{
    ContainerId, ContainerState, ContainerStatus, ExitStatus, Grant, Health, LaunchSpec, NodeId, Refusal, RefusalKind,
    Resource, Signal,
};
use heddle_wire::convert::{present, required};
use heddle_wire::messages::{self, Token};
use heddle_wire::protocol::containers;
use heddle_wire::rpc::{Accepts, Call, Connection, Limits, Peer, Reply, Security, Server, Service};
use heddle_wire::token::{self, Credentials, NodeIdentity, NodeKeys, Password};
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use super::heartbeat::Tracker;
use super::{Simulation, lock, now};

/// The port in the id of a node that does not listen.
const UNUSED_PORT: u16 = 1;

#[derive(Clone)]
pub struct NodePlan {
    pub capacity: Resource,
    /// Nodes with different numbers are on different hosts, all on loopback: see [`NodePlan::host`].
    pub host_number: u32,
    /// The node's own labels, for a manager that takes them from its nodes.
    pub labels: Option<Vec<String>>,
    /// Whether it serves `startContainers`. Without that, it is only for [`Simulation::run_directly`].
    pub listens: bool,
    /// Whether it uses Heddle's extensions, and so heartbeats at once when there is news. Else it acts as a stock node.
    pub is_heddle: bool,
    /// Before the first heartbeat. After that the manager sets the interval.
    pub first_pause: Duration,
    /// One from [`Simulation::tracker`], which nodes may share. Else the node opens its own.
    pub connection: Option<Connection>,
}

impl NodePlan {
    pub fn new(capacity: Resource) -> Self {
        Self {
            capacity,
            host_number: 0,
            labels: None,
            listens: true,
            is_heddle: false,
            first_pause: Duration::ZERO,
            connection: None,
        }
    }

    pub fn on_host(self, host_number: u32) -> Self {
        Self { host_number, ..self }
    }

    /// Host 0 is 127.0.0.1, host 1 is 127.0.0.2, and so on.
    pub fn host(&self) -> Ipv4Addr {
        (Ipv4Addr::LOCALHOST.to_bits() + self.host_number).into()
    }
}

/// A registered node. Dropping it is a power cut: it falls silent without a goodbye.
pub struct Node {
    pub id: NodeId,
    machine: Arc<Machine>,
    heartbeats: JoinHandle<()>,
    _server: Option<Server>,
}

pub(super) struct Machine {
    pub id: NodeId,
    pub plan: NodePlan,
    pub state: Mutex<State>,
    /// Asks for a heartbeat now.
    pub news: Notify,
}

#[derive(Default)]
pub(super) struct State {
    pub keys: NodeKeys,
    pub containers: BTreeMap<ContainerId, Entry>,
    pub health: Health,
    pub signals: Vec<(ContainerId, Signal)>,
    pub shutdown: Option<String>,
}

pub(super) struct Entry {
    pub grant: Grant,
    pub status: ContainerStatus,
    pub ends_at: Option<Instant>,
    pub is_reported: bool,
}

impl Simulation {
    /// Returns once the manager has answered the registration.
    pub async fn node(&self, plan: NodePlan) -> Result<Node> {
        let listener = if plan.listens { Some(TcpListener::bind((plan.host(), 0)).await?) } else { None };
        let port = listener.as_ref().map(TcpListener::local_addr).transpose()?.map_or(UNUSED_PORT, |own| own.port());
        let id = NodeId::new(plan.host().to_string(), port);
        let health = Health { healthy: true, report: String::new(), checked_at: now() };
        let state = Mutex::new(State { health, ..State::default() });
        let machine = Arc::new(Machine { id: id.clone(), plan, state, news: Notify::new() });
        lock(&self.nodes).insert(id.clone(), machine.clone());
        let tracker = Tracker::register(self.clone(), machine.clone()).await?;
        let port = Arc::new(ContainerPort { machine: machine.clone(), simulation: self.clone() });
        let server = listener.map(|listener| Server::start(listener, port, Limits::default())).transpose()?;
        Ok(Node { id, machine, heartbeats: tokio::spawn(tracker.run()), _server: server })
    }
}

impl Node {
    pub fn running(&self) -> Vec<Grant> {
        let state = lock(&self.machine.state);
        let running = state.containers.values().filter(|entry| entry.status.state == ContainerState::Running);
        running.map(|entry| entry.grant.clone()).collect()
    }

    /// Ends a running container as if its process had exited.
    pub fn end(&self, container: ContainerId, status: ExitStatus) {
        self.machine.end(container, status, "");
    }

    /// `None` is healthy.
    pub fn set_fault(&self, fault: Option<&str>) {
        let report = fault.unwrap_or_default().to_owned();
        lock(&self.machine.state).health = Health { healthy: fault.is_none(), report, checked_at: now() };
    }

    /// Every signal that the manager has ordered.
    pub fn signals(&self) -> Vec<(ContainerId, Signal)> {
        lock(&self.machine.state).signals.clone()
    }

    /// The manager's reason, if it has told the node to shut down.
    pub fn shutdown_reason(&self) -> Option<String> {
        lock(&self.machine.state).shutdown.clone()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.heartbeats.abort();
    }
}

impl Machine {
    /// Gives whether the container is a master.
    pub fn start(&self, token: &Token, lifetime: Option<Duration>) -> Result<bool, Refusal> {
        let mut state = lock(&self.state);
        let permit = state.keys.container.verify_container_token(token, now())?;
        let Grant { id, is_master, .. } = permit.grant;
        if permit.grant.node != self.id || permit.manager_id != state.keys.manager_id {
            return Err(RefusalKind::InvalidToken.because(format!("the token for {id} is for another node or manager")));
        }
        let resource = Some(permit.grant.resource.clone());
        state.containers.entry(id).or_insert_with(|| Entry {
            grant: permit.grant,
            status: ContainerStatus { resource, ..ContainerStatus::running(id) },
            ends_at: lifetime.map(|lifetime| Instant::now() + lifetime),
            is_reported: false,
        });
        if self.plan.is_heddle {
            self.news.notify_one();
        }
        Ok(is_master)
    }

    pub fn end(&self, container: ContainerId, status: ExitStatus, diagnostics: &str) {
        if let Some(entry) = lock(&self.state).containers.get_mut(&container) {
            entry.end(status, diagnostics);
        }
        if self.plan.is_heddle {
            self.news.notify_one();
        }
    }
}

impl Entry {
    pub fn end(&mut self, status: ExitStatus, diagnostics: &str) {
        if self.status.state == ContainerState::Running {
            let resource = self.status.resource.take();
            self.status = ContainerStatus { resource, ..ContainerStatus::complete(self.grant.id, status, diagnostics) };
        }
    }
}

struct ContainerPort {
    machine: Arc<Machine>,
    simulation: Simulation,
}

impl Service for ContainerPort {
    type Token = NodeIdentity;
    type Session = ();

    fn accepts(&self) -> Accepts {
        Accepts::Tokens
    }

    fn security(&self) -> &Security {
        Security::plain()
    }

    fn read_token(&self, identifier: &[u8]) -> Result<(NodeIdentity, Password), Refusal> {
        lock(&self.machine.state).keys.node.read_node_token(identifier)
    }

    async fn admit(&self, _: Peer<NodeIdentity>) -> Result<(), Refusal> {
        Ok(())
    }

    async fn call(&self, session: &(), call: Call) -> Reply {
        containers::dispatch(self, session, call).await
    }
}

impl ContainerPort {
    fn launch(&self, id: ContainerId, token: &Token, launch: &LaunchSpec) -> Result<(), Refusal> {
        if self.machine.start(token, None)? {
            let credentials = Credentials::read(&launch.credentials)?;
            let token = present(credentials.token_of_kind(token::MASTER_KIND), "master's token")?;
            lock(&self.simulation.launched).insert(id.application(), token.clone());
        }
        Ok(())
    }
}

impl containers::Handler for ContainerPort {
    async fn start_containers(
        &self,
        _: &(),
        request: messages::StartContainersRequest,
    ) -> Result<messages::StartContainersResponse, Refusal> {
        let outcomes = request.containers.into_iter().map(|container| {
            let token = present(container.token, "container token")?;
            let id = token::claimed_container(&token)?;
            Ok((id, required(container.launch, "launch context").and_then(|launch| self.launch(id, &token, &launch))))
        });
        Ok(messages::StartContainersResponse::new(outcomes.collect::<Result<_, Refusal>>()?, []))
    }

    async fn stop_containers(&self, _: &(), request: messages::ContainerIds) -> Result<messages::Outcomes, Refusal> {
        let stop = |id| {
            self.machine.end(id, ExitStatus::KILLED_BY_MASTER, "Container killed by the ApplicationMaster.");
            (id, Ok(()))
        };
        Ok(Vec::<ContainerId>::try_from(request)?.into_iter().map(stop).collect())
    }
}
