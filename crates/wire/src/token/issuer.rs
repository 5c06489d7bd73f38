//! The manager's side: makes tokens, and the responses that carry tokens or keys.

use std::time::Duration;

use heddle_model::{AllocateReply, AttemptId, MasterWelcome, NodeOrders, Owner, Refusal, Secret, Timestamp};
use serde::{Deserialize, Serialize};

use super::grant::write_container;
use super::{CLIENT_KIND, Credentials, Key, KeyRing, KnownKeys, MASTER_KIND, MasterIdentity};
use crate::convert;
use crate::direct::Written;
use crate::messages::{self, Token};

/// A container with its token, on a host with a name of usual length.
const USUAL_GRANT_BYTES: usize = 320;

/// Must be stored before a token that they signed leaves the manager.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ManagerKeys {
    pub master: KeyRing,
    pub node: KeyRing,
    pub container: KeyRing,
    /// Gives each attempt the key of its clients' tokens. A master is told that key once, so this one never rolls.
    #[serde(default = "Key::random")]
    pub client: Key,
}

impl ManagerKeys {
    pub fn generate() -> Self {
        let [master, node, container] = std::array::from_fn(|_| KeyRing::generate());
        Self { master, node, container, client: Key::random() }
    }
}

#[derive(Clone, Debug)]
pub struct Issuer {
    pub keys: ManagerKeys,
    /// Names this run of the manager. Nodes refuse the container tokens of any other.
    pub manager_id: u64,
    pub container_token_lifetime: Duration,
}

impl Issuer {
    /// Only the manager verifies these, so they take the next key as soon as there is one.
    pub fn master_token(&self, attempt: AttemptId) -> Token {
        let key = self.keys.master.newest();
        let identifier = messages::MasterTokenIdentifier { attempt_id: Some(attempt.into()), key_id: Some(key.id()) };
        // Clients file the token under its service, and would keep a stale one beside one with another service.
        key.token(MASTER_KIND, &identifier)
    }

    /// A submission's credentials with the attempt's token added, for the master's launch.
    pub fn master_credentials(&self, attempt: AttemptId, submitted: &Secret) -> Result<Secret, Refusal> {
        let mut credentials = Credentials::read(submitted)?;
        credentials.tokens.retain(|_, token| token.kind != MASTER_KIND);
        credentials.tokens.insert(Default::default(), self.master_token(attempt));
        Ok(credentials.write())
    }

    /// With which a master verifies its clients' tokens under Kerberos.
    pub fn client_key(&self, attempt: AttemptId) -> Secret {
        Secret(self.keys.client.sign(attempt.to_string().as_bytes()).as_bytes().to_vec().into())
    }

    /// Lets `user` call the attempt's master. Its service is for the client to fill in.
    pub fn client_token(&self, attempt: AttemptId, user: &str) -> Token {
        let identifier =
            messages::ClientTokenIdentifier { attempt_id: Some(attempt.into()), user: Some(user.to_owned()) };
        Key::new(0, &self.client_key(attempt).0).token(CLIENT_KIND, &identifier)
    }

    /// `resource_types` are the names of the cluster's types besides memory and vcores.
    pub fn register_master_response(
        &self,
        welcome: &MasterWelcome,
        attempt: AttemptId,
        owner: &Owner,
        resource_types: &[String],
    ) -> messages::RegisterMasterResponse {
        let entry = |node| Written::with(|out| self.write_node_token_entry(out, attempt, node, &owner.user)).decode();
        let container = |grant| Written::with(|out| write_container(out, grant, |_| {})).decode();
        messages::RegisterMasterResponse {
            earlier_containers: welcome.earlier_containers.iter().map(container).collect(),
            earlier_node_tokens: welcome.new_nodes.iter().map(entry).collect(),
            resource_types: convert::resource_types(resource_types),
            ..convert::welcome(welcome)
        }
    }

    /// An `AllocateResponse`. A master that holds a token of an older key is also given a new one.
    pub fn allocate_response(
        &self,
        reply: &AllocateReply,
        master: MasterIdentity,
        owner: &Owner,
        now: Timestamp,
    ) -> Written {
        let items = reply.granted.len() + reply.new_nodes.len() / 2 + reply.completed.len() / 4;
        let mut out = Written(Vec::with_capacity(USUAL_GRANT_BYTES * (1 + items)));
        let is_stale = master.key_id != self.keys.master.newest().id();
        out.fields_of(&messages::AllocateResponse {
            master_token: is_stale.then(|| self.master_token(master.attempt)),
            ..convert::allocation(reply, |grant| self.container(grant, owner, now))
        });
        for grant in &reply.granted {
            out.nested(3, |out| self.write_signed_container(out, grant, owner, now));
        }
        for status in &reply.completed {
            out.nested(4, |out| convert::write_status(out, status));
        }
        for node in &reply.new_nodes {
            out.nested(9, |out| self.write_node_token_entry(out, master.attempt, node, &owner.user));
        }
        for grant in &reply.earlier_containers {
            out.nested(17, |out| write_container(out, grant, |_| {}));
        }
        out
    }

    pub fn register_node_response(&self, orders: &NodeOrders) -> messages::RegisterNodeResponse {
        let admitted = orders.action == heddle_model::NodeAction::Normal;
        messages::RegisterNodeResponse {
            container_key: admitted.then(|| self.keys.container.current().into()),
            node_key: admitted.then(|| self.keys.node.current().into()),
            manager_id: Some(self.manager_id.cast_signed()),
            ..convert::admission(orders)
        }
    }

    /// `known` is `KnownKeys::of` the request.
    pub fn heartbeat_response(
        &self,
        orders: &NodeOrders,
        known: KnownKeys,
        now: Timestamp,
    ) -> messages::HeartbeatResponse {
        let admitted = orders.action == heddle_model::NodeAction::Normal;
        let news = |ring: &KeyRing, known| (admitted && ring.newest_id() != known).then(|| ring.newest().into());
        messages::HeartbeatResponse {
            container_key: news(&self.keys.container, known.container),
            node_key: news(&self.keys.node, known.node),
            ..convert::orders(orders, |owner, grant| self.container(grant, owner, now))
        }
    }
}
