//! The container-management port, on which masters start, stop and ask about their containers.
//!
//! A caller proves a node token, which names one application and this node. It may touch only that application's
//! containers, and starts or resizes one only with a container token from the manager that the node last joined.

use std::sync::Arc;
use std::time::Duration;

use heddle_gate::audit;
use heddle_model::settings::GuardedProtocol;
use heddle_model::{Caller, ContainerId, ExitStatus, Grant, Refusal, RefusalKind, Signal};
use heddle_wire::convert::{present, required};
use heddle_wire::messages::{self, Token};
use heddle_wire::protocol::containers;
use heddle_wire::rpc::{Accepts, Call, DenialLog, Identity, Peer, Reply, Security, Service};
use heddle_wire::token::{ContainerPermit, Key, NodeIdentity, Password, claimed_container};

use crate::container::{Verdict, as_stock_reports};
use crate::disk;
use crate::host::Host;
use crate::tracker::Tracker;

/// Registration takes milliseconds, and a refused client waits ten seconds to try again.
const LONGEST_WAIT_FOR_REGISTRATION: Duration = Duration::from_secs(10);

pub struct ContainerService {
    host: Arc<Host>,
    tracker: Arc<Tracker>,
}

/// A proved node token.
pub struct Master {
    identity: NodeIdentity,
    key: Key,
}

impl Service for ContainerService {
    type Token = Master;
    type Session = Master;

    const DENIAL_LOG: DenialLog = audit::refused;

    fn accepts(&self) -> Accepts {
        Accepts::Tokens
    }

    fn security(&self) -> &Security {
        self.host.gate.security()
    }

    fn read_token(&self, identifier: &[u8]) -> Result<(Master, Password), Refusal> {
        let identity = NodeIdentity::read(identifier)?;
        let current = self.tracker.keys.lock().node.key(identity.key_id).cloned();
        // A master gets no new token for a node where it starts nothing, so its old one must outlast the keys' rolls.
        let remembered = || self.host.application(identity.attempt.application)?.node_key(identity.key_id);
        let key = current.or_else(|refusal| remembered().ok_or(refusal))?;
        let password = key.sign(identifier);
        Ok((Master { identity, key }, password))
    }

    async fn admit(&self, peer: Peer<Master>) -> Result<Master, Refusal> {
        match peer.identity {
            Identity::Token(master) if master.identity.node == self.host.id => {
                // As in YARN, a master goes by its attempt's id.
                let caller = || Caller::named(&master.identity.attempt.to_string());
                self.host.gate.check_policy(GuardedProtocol::Containers, peer.remote.ip(), caller).await?;
                Ok(master)
            }
            Identity::Token(Master { identity, .. }) => Err(RefusalKind::InvalidToken
                .because(format!("the node token is for {}, and this node is {}", identity.node, self.host.id))),
            _ => Err(RefusalKind::AccessDenied.because("this port takes only node tokens")),
        }
    }

    async fn call(&self, master: &Master, call: Call) -> Reply {
        containers::dispatch(self, master, call).await
    }
}

impl containers::Handler for ContainerService {
    async fn start_containers(
        &self,
        master: &Master,
        request: messages::StartContainersRequest,
    ) -> Result<messages::StartContainersResponse, Refusal> {
        self.await_registration().await?;
        let mut outcomes = Vec::new();
        for messages::StartContainer { launch, token } in request.containers {
            let token = present(token, "container token")?;
            outcomes.push((claimed_container(&token)?, self.start(master, &token, launch).await));
        }
        Ok(messages::StartContainersResponse::new(outcomes.into_iter().collect(), self.host.auxiliary.metadata()))
    }

    async fn stop_containers(
        &self,
        master: &Master,
        ids: messages::ContainerIds,
    ) -> Result<messages::Outcomes, Refusal> {
        let stop = |id| {
            master.check_owns(id)?;
            let verdict = Verdict::new(ExitStatus::KILLED_BY_MASTER, "Container killed by the ApplicationMaster.");
            self.host.container(id).inspect(|container| container.stop(&self.host, verdict));
            self.host.status(id).map(drop)
        };
        Ok(Vec::try_from(ids)?.into_iter().map(|id| (id, stop(id))).collect())
    }

    async fn get_container_statuses(
        &self,
        master: &Master,
        ids: messages::ContainerIds,
    ) -> Result<messages::StatusesResponse, Refusal> {
        let status = |id| master.check_owns(id).and_then(|()| self.host.status(id)).map(as_stock_reports);
        Ok(Vec::try_from(ids)?.into_iter().map(|id| (id, status(id))).collect())
    }

    async fn update_container(
        &self,
        master: &Master,
        request: messages::ContainerTokens,
    ) -> Result<messages::Outcomes, Refusal> {
        self.await_registration().await?;
        request.tokens.iter().map(|token| Ok((claimed_container(token)?, self.resize(master, token)))).collect()
    }

    async fn increase_containers_resource(
        &self,
        master: &Master,
        request: messages::ContainerTokens,
    ) -> Result<messages::Outcomes, Refusal> {
        self.update_container(master, request).await
    }

    async fn signal_to_container(
        &self,
        master: &Master,
        request: messages::SignalRequest,
    ) -> Result<messages::Empty, Refusal> {
        let (id, signal): (ContainerId, Signal) = request.try_into()?;
        master.check_owns(id)?;
        let outcome = self.host.container(id).ok_or_else(|| self.host.unknown(id))?.signal(signal);
        outcome.map_err(|error| RefusalKind::Invalid.because(format!("cannot deliver {signal} to {id}: {error}")))?;
        Ok(messages::Empty::default())
    }
}

impl ContainerService {
    pub fn new(host: &Arc<Host>, tracker: &Arc<Tracker>) -> Self {
        Self { host: Arc::clone(host), tracker: Arc::clone(tracker) }
    }

    async fn await_registration(&self) -> Result<(), Refusal> {
        let registered = tokio::time::timeout(LONGEST_WAIT_FOR_REGISTRATION, self.tracker.registered()).await;
        registered
            .map_err(|_| RefusalKind::NodeNotReady.because(format!("{} has not reached its manager", self.host.id)))
    }

    async fn start(
        &self,
        master: &Master,
        token: &Token,
        launch: Option<messages::LaunchContext>,
    ) -> Result<(), Refusal> {
        let is_current = self.tracker.registration();
        let ContainerPermit { grant, owner, expires_at, .. } = self.verify(master, token)?;
        let application = grant.id.application();
        self.host.admit(owner, grant, expires_at, required(launch, "launch context")?, is_current).await?;
        if let Some(application) = self.host.application(application) {
            disk::warn_on_failure(application.remember_node_key(&self.host, master.identity.attempt, &master.key));
        }
        Ok(())
    }

    fn resize(&self, master: &Master, token: &Token) -> Result<(), Refusal> {
        let ContainerPermit { grant, expires_at, .. } = self.verify(master, token)?;
        let container = self.host.container(grant.id).ok_or_else(|| self.host.unknown(grant.id))?;
        let (offered, held) = (grant.version, container.grant().version);
        if offered < held {
            let why = format!("the token for {} is of version {offered}, and the container is at {held}", grant.id);
            return Err(RefusalKind::InvalidToken.because(why));
        }
        container.resize(&self.host, grant, expires_at);
        Ok(())
    }

    fn verify(&self, master: &Master, token: &Token) -> Result<ContainerPermit, Refusal> {
        let keys = self.tracker.keys.lock();
        let permit = keys.container.verify_container_token(token, crate::now())?;
        let Grant { id, node, .. } = &permit.grant;
        master.check_owns(*id)?;
        let fault = if *node != self.host.id {
            format!("is for {node}, and this node is {}", self.host.id)
        } else if permit.manager_id != keys.manager_id {
            "was issued by another run of the manager (allocated by a previous RM); ask for a new container".to_owned()
        } else {
            return Ok(ContainerPermit { grant: Grant { http_port: self.host.http_port, ..permit.grant }, ..permit });
        };
        Err(RefusalKind::InvalidToken.because(format!("the token for {id} {fault}")))
    }
}

impl Master {
    fn check_owns(&self, id: ContainerId) -> Result<(), Refusal> {
        let own = self.identity.attempt.application;
        if id.application() == own {
            return Ok(());
        }
        Err(RefusalKind::AccessDenied.because(format!("the node token of {own} gives no right to {id}")))
    }
}
