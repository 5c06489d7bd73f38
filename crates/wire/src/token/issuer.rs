//! The manager's side: makes tokens, and the responses that carry tokens or keys.

use std::time::Duration;

use heddle_model::{
    AllocateReply, AttemptId, Grant, MasterWelcome, NodeId, NodeOrders, Owner, Refusal, Secret, Timestamp,
};
use serde::{Deserialize, Serialize};

use super::{
    CLIENT_KIND, CONTAINER_KIND, Credentials, Key, KeyRing, KnownKeys, MASTER_KIND, MasterIdentity, NODE_KIND,
};
use crate::convert::{self, address, signed, strings};
use crate::messages::{self, ContainerRole, Token};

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
        key.token(MASTER_KIND, &identifier, String::new())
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
        Key::new(0, &self.client_key(attempt).0).token(CLIENT_KIND, &identifier, String::new())
    }

    pub fn node_token(&self, attempt: AttemptId, node: &NodeId, user: &str) -> Token {
        let key = self.keys.node.current();
        let identifier = messages::NodeTokenIdentifier {
            attempt_id: Some(attempt.into()),
            node_id: Some(node.into()),
            user: Some(user.to_owned()),
            key_id: Some(key.id()),
        };
        key.token(NODE_KIND, &identifier, address(&node.host, node.port))
    }

    pub fn container_token(&self, grant: &Grant, owner: &Owner, now: Timestamp) -> Token {
        let key = self.keys.container.current();
        let node_address = address(&grant.node.host, grant.node.port);
        let identifier = messages::ContainerTokenIdentifier {
            container_id: Some(grant.id.into()),
            node_address: Some(node_address.clone()),
            user: Some(String::from(&*owner.user)),
            resource: Some((&grant.resource).into()),
            expiry: Some(signed((now + self.container_token_lifetime).0)),
            key_id: Some(key.id()),
            manager_id: Some(self.manager_id.cast_signed()),
            priority: Some(grant.priority.into()),
            creation_time: Some(signed(grant.granted_at.0)),
            log_aggregation: owner.log_aggregation.as_deref().map(Into::into),
            label: Some(grant.partition.as_deref().unwrap_or_default().to_owned()),
            role: Some(if grant.is_master { ContainerRole::Master } else { ContainerRole::Task }.into()),
            execution_type: Some(messages::ExecutionType::Guaranteed.into()),
            version: Some(signed(grant.version)),
            request_id: Some(grant.request_id),
            tags: strings(&grant.tags),
        };
        key.token(CONTAINER_KIND, &identifier, node_address)
    }

    pub fn container(&self, grant: &Grant, owner: &Owner, now: Timestamp) -> messages::Container {
        messages::Container { token: Some(self.container_token(grant, owner, now)), ..grant.into() }
    }

    /// `resource_types` are the names of the cluster's types besides memory and vcores.
    pub fn register_master_response(
        &self,
        welcome: &MasterWelcome,
        attempt: AttemptId,
        owner: &Owner,
        resource_types: &[String],
    ) -> messages::RegisterMasterResponse {
        messages::RegisterMasterResponse {
            earlier_node_tokens: self.node_tokens(&welcome.new_nodes, attempt, owner),
            resource_types: convert::resource_types(resource_types),
            ..convert::welcome(welcome)
        }
    }

    /// A master that holds a token of an older key is also given a new one.
    pub fn allocate_response(
        &self,
        reply: &AllocateReply,
        master: MasterIdentity,
        owner: &Owner,
        now: Timestamp,
    ) -> messages::AllocateResponse {
        let is_stale = master.key_id != self.keys.master.newest().id();
        messages::AllocateResponse {
            node_tokens: self.node_tokens(&reply.new_nodes, master.attempt, owner),
            master_token: is_stale.then(|| self.master_token(master.attempt)),
            ..convert::allocation(reply, |grant| self.container(grant, owner, now))
        }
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

    fn node_tokens(&self, nodes: &[NodeId], attempt: AttemptId, owner: &Owner) -> Vec<messages::NodeTokenEntry> {
        let entry = |node: &NodeId| messages::NodeTokenEntry {
            node_id: Some(node.into()),
            token: Some(self.node_token(attempt, node, &owner.user)),
        };
        nodes.iter().map(entry).collect()
    }
}
