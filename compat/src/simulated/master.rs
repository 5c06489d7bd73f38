//! An application's master, which calls the manager only when told to.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;

use anyhow::{Context, Result};
use heddle_model::{
    AllocateRequest, Ask, AttemptId, ContainerId, ContainerStatus, FinalStatus, LaunchSpec, MasterAddress,
    MasterFarewell, MasterRegistration, NodeId,
};
use heddle_wire::convert::{read_status, required};
use heddle_wire::messages::{self, Container, NodeTokenEntry, Token};
use heddle_wire::protocol::{containers, master};
use heddle_wire::rpc::{Connection, Login};
use prost::Message;

use super::{Simulation, eventually};

pub struct Master {
    pub attempt: AttemptId,
    /// Granted, and not yet reported as ended.
    pub held: BTreeMap<ContainerId, Container>,
    /// Every completion, until the caller clears it.
    pub completed: Vec<ContainerStatus>,
    /// Those that the last response said would be preempted.
    pub threatened: Vec<ContainerId>,
    /// The id that the next call will echo.
    pub response_id: i32,
    pub token: Token,
    pub node_tokens: HashMap<NodeId, Token>,
    /// For making calls that the methods here would not.
    pub connection: Connection,
    scheduler: SocketAddr,
}

impl Simulation {
    /// Connects with a master's token, and does not register.
    pub async fn master(&self, token: Token) -> Result<Master> {
        let identifier = messages::MasterTokenIdentifier::decode(token.identifier.clone())?;
        Ok(Master {
            attempt: required(identifier.attempt_id, "attempt id")?,
            held: BTreeMap::new(),
            completed: Vec::new(),
            threatened: Vec::new(),
            response_id: 0,
            connection: Connection::open(self.scheduler, master::NAME, &Login::Token(token.clone())).await?,
            token,
            node_tokens: HashMap::new(),
            scheduler: self.scheduler,
        })
    }
}

impl Master {
    /// Opens a new connection with the newest token, as after a restart of the manager.
    pub async fn reconnect(&mut self) -> Result<()> {
        self.connection = Connection::open(self.scheduler, master::NAME, &Login::Token(self.token.clone())).await?;
        Ok(())
    }

    pub async fn register(&mut self) -> Result<messages::RegisterMasterResponse> {
        let address = MasterAddress { host: "127.0.0.1".to_owned(), rpc_port: -1, tracking_url: String::new() };
        let registration = MasterRegistration { address, constraints: Vec::new() };
        let response = master::register_application_master(&self.connection, &(&registration).into()).await?;
        self.response_id = 0;
        self.take_in(&response.earlier_containers, &response.earlier_node_tokens)?;
        Ok(response)
    }

    /// One call, with the right response id.
    pub async fn allocate(&mut self, request: AllocateRequest) -> Result<messages::AllocateResponse> {
        let request = AllocateRequest { response_id: self.response_id, ..request };
        let response = master::allocate(&self.connection, &(&request).into()).await?;
        self.response_id = response.response_id();
        let updated = response.updated.iter().map(|update| &update.container);
        self.take_in(
            response.granted.iter().chain(&response.earlier_containers).chain(updated),
            &response.node_tokens,
        )?;
        for status in &response.completed {
            let status = read_status(status)?;
            self.held.remove(&status.id);
            self.completed.push(status);
        }
        let preemption = response.preemption.clone().unwrap_or_default();
        let strict = preemption.strict.unwrap_or_default().containers;
        let threatened = strict.into_iter().chain(preemption.negotiable.unwrap_or_default().containers);
        self.threatened = threatened.map(|victim| required(victim.container_id, "id")).collect::<Result<_, _>>()?;
        if let Some(token) = &response.master_token {
            self.token = token.clone();
        }
        Ok(response)
    }

    pub async fn ask(&mut self, asks: impl Into<Vec<Ask>>) -> Result<messages::AllocateResponse> {
        self.allocate(AllocateRequest { asks: asks.into(), ..AllocateRequest::default() }).await
    }

    pub async fn release(&mut self, releases: impl Into<Vec<ContainerId>>) -> Result<messages::AllocateResponse> {
        self.allocate(AllocateRequest { releases: releases.into(), ..AllocateRequest::default() }).await
    }

    /// Makes calls that ask for nothing new, until `holds`.
    pub async fn allocate_until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) -> Result<()> {
        eventually(what, async || {
            if !holds(self) {
                self.allocate(AllocateRequest::default()).await?;
            }
            Ok(holds(self).then_some(()))
        })
        .await
    }

    /// For the functions of `heddle_wire::protocol::containers`, on a real node or a simulated one.
    pub async fn connect_to(&self, node: &NodeId) -> Result<Connection> {
        let token = self.node_tokens.get(node).with_context(|| format!("no token came for {node}"))?;
        Ok(Connection::open((&*node.host, node.port), containers::NAME, &Login::Token(token.clone())).await?)
    }

    /// Starts a held container on its node. The node's refusal is a `Refusal`.
    pub async fn launch(&self, id: ContainerId, launch: &LaunchSpec) -> Result<()> {
        let container = self.held.get(&id).with_context(|| format!("{id} is not held"))?.clone();
        let connection = self.connect_to(&required(container.node_id, "node id")?).await?;
        let request = messages::StartContainersRequest::one(launch, container.token.context("it has no token")?);
        Ok(containers::start_containers(&connection, &request).await?.into_result()?)
    }

    /// Returns when the manager says that the master is unregistered.
    pub async fn finish(&self, status: FinalStatus) -> Result<()> {
        let request = (&MasterFarewell { status, diagnostics: String::new(), tracking_url: String::new() }).into();
        eventually("the master to be unregistered", async || {
            Ok(master::finish_application_master(&self.connection, &request).await?.unregistered().then_some(()))
        })
        .await
    }

    fn take_in<'a>(
        &mut self,
        grants: impl IntoIterator<Item = &'a Container>,
        tokens: &[NodeTokenEntry],
    ) -> Result<()> {
        for container in grants {
            self.held.insert(required(container.id, "container id")?, container.clone());
        }
        for NodeTokenEntry { node_id, token } in tokens.iter().cloned() {
            self.node_tokens.insert(required(node_id, "node id")?, token.context("a node's token is missing")?);
        }
        Ok(())
    }
}
