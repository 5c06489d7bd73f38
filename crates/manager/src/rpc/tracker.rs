//! The port of nodes, Heddle's and stock ones.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use heddle_cluster::NodeOrigin;
use heddle_gate::{Port, audit};
use heddle_model::{Heartbeat, NodeAction, NodeId, NodeRegistration, Refusal};
use heddle_wire::convert::present;
use heddle_wire::messages::{self, Empty};
use heddle_wire::protocol::{tracker, tracker_extension};
use heddle_wire::rpc::{Accepts, Call, DenialLog, Peer, Reply, Security, Service};
use heddle_wire::token::{KnownKeys, Password};
use tracing::{info, warn};

use super::{SecretLogin, admit};
use crate::engine::Engine;
use crate::keys::Keys;
use crate::topology::Topology;

/// A node's standing call is answered this often in any case, so that one whose node has gone does not linger.
const LONGEST_PARK: Duration = Duration::from_secs(300);

pub(crate) struct TrackerPort {
    login: SecretLogin,
    engine: Engine,
    keys: Keys,
    topology: Arc<Topology>,
}

impl TrackerPort {
    pub(crate) fn new(engine: Engine, keys: Keys, topology: Arc<Topology>) -> Self {
        Self { login: SecretLogin::of(engine.gate()), engine, keys, topology }
    }
}

/// The address by which host lists and the topology know a node.
fn address_of(node: &NodeId, peer: IpAddr) -> IpAddr {
    node.host.parse().unwrap_or(peer)
}

impl Service for TrackerPort {
    type Token = String;
    type Session = IpAddr;

    const DENIAL_LOG: DenialLog = audit::refused;

    fn accepts(&self) -> Accepts {
        self.login.accepts()
    }

    fn security(&self) -> &Security {
        self.engine.gate().security()
    }

    fn read_token(&self, identifier: &[u8]) -> Result<(String, Password), Refusal> {
        self.login.read_token(identifier)
    }

    async fn admit(&self, peer: Peer<String>) -> Result<IpAddr, Refusal> {
        let address = peer.remote.ip().to_canonical();
        admit(self.engine.gate(), Port::Tracker, peer).await.map(|_| address)
    }

    async fn call(&self, peer: &IpAddr, call: Call) -> Reply {
        if call.is_for(tracker_extension::NAME) {
            tracker_extension::dispatch(self, peer, call).await
        } else {
            tracker::dispatch(self, peer, call).await
        }
    }
}

impl tracker::Handler for TrackerPort {
    async fn register_node_manager(
        &self,
        peer: &IpAddr,
        request: messages::RegisterNodeRequest,
    ) -> Result<messages::RegisterNodeResponse, Refusal> {
        let registration = NodeRegistration::try_from(request)?;
        if !registration.separates_accounts {
            self.engine.gate().share_account();
        }
        let (node, address) = (registration.id.clone(), address_of(&registration.id, *peer));
        // Boxed, so that heartbeats do not carry a future the size of a child process's.
        let origin = NodeOrigin { address, rack: Box::pin(self.topology.rack_of(&node.host, address)).await };
        let (orders, stored) = self.engine.step_and_store(|cluster| cluster.register_node(registration, origin));
        // Its running containers must be heard of even while the store fails.
        stored.await.ok();
        match orders.action {
            NodeAction::Normal => info!(%node, "a node registered"),
            _ => warn!(%node, cause = orders.diagnostics, "a node was turned away"),
        }
        Ok(self.keys.signer().issuer.register_node_response(&orders))
    }

    async fn node_heartbeat(
        &self,
        peer: &IpAddr,
        request: messages::HeartbeatRequest,
    ) -> Result<messages::HeartbeatResponse, Refusal> {
        let _timer = crate::latency::HEARTBEAT.start();
        let (known, known_tokens) = (KnownKeys::of(&request), request.credentials_version);
        let heartbeat = Heartbeat::try_from(request)?;
        let address = address_of(&heartbeat.node, *peer);
        let orders = self.engine.step(|cluster| cluster.heartbeat(heartbeat, address));
        let mut response = self.keys.signer().issuer.heartbeat_response(&orders, known, SystemTime::now().into());
        self.engine.hand_out_tokens(known_tokens, &mut response);
        Ok(response)
    }

    async fn un_register_node_manager(&self, _: &IpAddr, request: messages::NodeRequest) -> Result<Empty, Refusal> {
        let node = NodeId::try_from(request)?;
        self.engine.step(|cluster| cluster.unregister_node(&node));
        info!(%node, "a node left");
        Ok(Empty {})
    }
}

impl tracker_extension::Handler for TrackerPort {
    async fn confirm_lead(&self, _: &IpAddr, _: Empty) -> Result<Empty, Refusal> {
        Ok(Empty {})
    }

    async fn check_delegation_token(&self, _: &IpAddr, request: messages::TokenRequest) -> Result<Empty, Refusal> {
        self.engine.check_token(&present(request.token, "token")?).map(|_| Empty {})
    }

    async fn await_nudge(&self, _: &IpAddr, request: messages::NodeRequest) -> Result<Empty, Refusal> {
        tokio::time::timeout(LONGEST_PARK, self.engine.await_nudge(request.try_into()?)).await.ok();
        Ok(Empty {})
    }
}
