//! What tokens say.

use std::sync::Arc;

use heddle_model::{AttemptId, ContainerId, Grant, NodeId, Owner, Refusal, RefusalKind, Timestamp};

use super::{KeyRing, Password};
use crate::convert::{partition, required, texts, unsigned};
use crate::messages::{self, ContainerRole, Token};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MasterIdentity {
    pub attempt: AttemptId,
    pub key_id: i32,
}

/// An attempt's right to speak to one node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeIdentity {
    pub attempt: AttemptId,
    pub node: NodeId,
    pub user: String,
    pub key_id: i32,
}

/// The right to start or resize one container.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContainerPermit {
    /// `http_port` is not in a token, and is 0 here.
    pub grant: Grant,
    pub owner: Owner,
    pub expires_at: Timestamp,
    /// Which run of the manager made it.
    pub manager_id: u64,
    pub key_id: i32,
}

fn read<M: prost::Message + Default, T>(
    what: &str,
    identifier: &[u8],
    convert: impl FnOnce(M) -> Result<T, Refusal>,
) -> Result<T, Refusal> {
    let refusal = |cause: String| RefusalKind::InvalidToken.because(format!("this is not a {what} token: {cause}"));
    convert(M::decode(identifier).map_err(|error| refusal(error.to_string()))?).map_err(|cause| refusal(cause.message))
}

impl NodeIdentity {
    /// Proves nothing. It is for a node that also honours keys which have left its ring.
    pub fn read(identifier: &[u8]) -> Result<Self, Refusal> {
        read("node", identifier, |token: messages::NodeTokenIdentifier| {
            Ok(Self {
                key_id: token.key_id(),
                attempt: required(token.attempt_id, "attempt id")?,
                node: required(token.node_id, "node id")?,
                user: token.user.unwrap_or_default(),
            })
        })
    }
}

impl ContainerPermit {
    /// Proves nothing.
    pub(crate) fn read(token: &Token) -> Result<Self, Refusal> {
        read("container", &token.identifier, |token: messages::ContainerTokenIdentifier| {
            let node =
                token.node_address().parse().map_err(|error| RefusalKind::Invalid.because(format!("{error}")))?;
            Ok(Self {
                expires_at: Timestamp(unsigned(token.expiry())),
                manager_id: token.manager_id().cast_unsigned(),
                key_id: token.key_id(),
                owner: Owner {
                    user: token.user().into(),
                    log_aggregation: token.log_aggregation.clone().map(|context| Arc::new(context.into())),
                },
                grant: Grant {
                    id: required(token.container_id, "container id")?,
                    node,
                    http_port: 0,
                    priority: token.priority.unwrap_or_default().priority(),
                    request_id: token.request_id(),
                    partition: partition(token.label()),
                    version: unsigned(token.version()),
                    is_master: token.role == Some(ContainerRole::Master.into()),
                    granted_at: Timestamp(unsigned(token.creation_time())),
                    resource: required(token.resource, "resource")?,
                    tags: texts(token.tags),
                },
            })
        })
    }
}

/// The container that a token names, unproved: the id under which to report that the token was refused.
pub fn claimed_container(token: &Token) -> Result<ContainerId, Refusal> {
    read("container", &token.identifier, |token: messages::ContainerTokenIdentifier| {
        required(token.container_id, "container id")
    })
}

impl KeyRing {
    /// For `Service::read_token` on the masters' port.
    pub fn read_master_token(&self, identifier: &[u8]) -> Result<(MasterIdentity, Password), Refusal> {
        let identity = read("master", identifier, |token: messages::MasterTokenIdentifier| {
            Ok(MasterIdentity { attempt: required(token.attempt_id, "attempt id")?, key_id: token.key_id() })
        })?;
        Ok((identity, self.key(identity.key_id)?.sign(identifier)))
    }

    /// For `Service::read_token` on a node's port. The node must still check that the token names it.
    pub fn read_node_token(&self, identifier: &[u8]) -> Result<(NodeIdentity, Password), Refusal> {
        let identity = NodeIdentity::read(identifier)?;
        let password = self.key(identity.key_id)?.sign(identifier);
        Ok((identity, password))
    }

    /// Checks the signature and the expiry. The node must still check the node, the manager and the application.
    pub fn verify_container_token(&self, token: &Token, now: Timestamp) -> Result<ContainerPermit, Refusal> {
        let permit = ContainerPermit::read(token)?;
        let fault = if !self.key(permit.key_id)?.has_signed(token) {
            "has a wrong password".to_owned()
        } else if permit.expires_at < now {
            let age = now.since(permit.expires_at);
            format!("expired {age:?} ago; if it is fresh, the clocks of the node and the manager disagree")
        } else {
            return Ok(permit);
        };
        Err(RefusalKind::InvalidToken.because(format!("the token for {} {fault}", permit.grant.id)))
    }
}
