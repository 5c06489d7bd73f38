//! The node's side: the keys that it learns from its manager, and the messages that bring them.

use heddle_model::{Heartbeat, NodeOrders, Refusal};
use serde::{Deserialize, Serialize};

use super::KeyRing;
use crate::messages::{HeartbeatRequest, HeartbeatResponse, MasterKey, RegisterNodeResponse};

/// A node that stores these whenever they change honours, after a restart, the tokens that it did before.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeKeys {
    pub node: KeyRing,
    pub container: KeyRing,
    /// Of the manager that the node last registered with.
    pub manager_id: u64,
}

/// The ids of the newest keys that a node says it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KnownKeys {
    pub(super) node: Option<i32>,
    pub(super) container: Option<i32>,
}

impl KnownKeys {
    pub fn of(request: &HeartbeatRequest) -> Self {
        let id = |key: &Option<MasterKey>| key.as_ref().and_then(|key| key.id);
        Self { node: id(&request.node_key), container: id(&request.container_key) }
    }
}

impl NodeKeys {
    /// Learns the keys and the manager's id. `response.heddle()` says whether the manager is Heddle's.
    pub fn read_registration(&mut self, mut response: RegisterNodeResponse) -> Result<NodeOrders, Refusal> {
        self.learn(response.node_key.take(), response.container_key.take())?;
        self.manager_id = response.manager_id.map_or(self.manager_id, i64::cast_unsigned);
        crate::convert::read_admission(response)
    }

    pub fn heartbeat_request(&self, heartbeat: &Heartbeat) -> HeartbeatRequest {
        let known = |ring: &KeyRing| Some(MasterKey { id: ring.newest_id(), secret: None });
        HeartbeatRequest { node_key: known(&self.node), container_key: known(&self.container), ..heartbeat.into() }
    }

    /// Learns any new keys.
    pub fn read_heartbeat(&mut self, mut response: HeartbeatResponse) -> Result<NodeOrders, Refusal> {
        self.learn(response.node_key.take(), response.container_key.take())?;
        crate::convert::read_orders(response)
    }

    fn learn(&mut self, node: Option<MasterKey>, container: Option<MasterKey>) -> Result<(), Refusal> {
        for (ring, key) in [(&mut self.node, node), (&mut self.container, container)] {
            if let Some(key) = key {
                ring.accept(key.try_into()?);
            }
        }
        Ok(())
    }
}
