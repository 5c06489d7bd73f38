//! The cluster's nodes.

mod heartbeat;
mod labels;
mod membership;
mod registration;
mod visits;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use heddle_model::{ContainerId, Health, NodeId, NodeOrders, NodeReport, NodeState, Resource, Timestamp, Usage};
use heddle_scheduler::Availability;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use slab::Slab;
use visits::Visitors;
pub(crate) use visits::{Mark, Visits};

use crate::container::Container;
use crate::record::{NodeRecord, node_key};
use crate::{Cluster, Effect, Record, Subject};

/// Valid while its node is in the cluster, and then reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeKey(u32);

/// What the manager finds out about a registering node by itself.
#[derive(Clone, Debug)]
pub struct NodeOrigin {
    pub address: IpAddr,
    pub rack: Arc<str>,
}

#[repr(C)] // Keeps what each grant touches together.
pub(crate) struct Node {
    pub(crate) id: NodeId,
    pub(crate) http_port: u16,
    /// Its report is out of date.
    pub(crate) is_stale: bool,
    /// No container that has yet to be seen running was granted before this.
    pub(crate) oldest_grant: Option<Timestamp>,
    pub(crate) partition: Option<Arc<str>>,
    /// Side by side in memory, as each heartbeat visits them all.
    pub(crate) containers: IndexMap<ContainerId, Container, FxBuildHasher>,
    pub(crate) visitors: Visitors,
    /// Ended containers that its next heartbeat removes, and lets it forget.
    pub(crate) acknowledged: Vec<ContainerId>,
    /// `None` while it is awaited after a restart. The scheduler has only the nodes that have registered.
    pub(crate) origin: Option<NodeOrigin>,
    /// It was in the cluster when this manager started, and has neither registered nor been lost since.
    is_from_before_restart: bool,
    pub(crate) state: NodeState,
    pub(crate) is_heddle: bool,
    version: Arc<str>,
    reported_capacity: Resource,
    /// From an administrator.
    set_capacity: Option<Resource>,
    drain_until: Option<Timestamp>,
    /// An administrator keeps new work off it. Unlike one that is being decommissioned, it stays when it is empty.
    is_closed: bool,
    pub(crate) health: Health,
    containers_usage: Option<Usage>,
    machine_usage: Option<Usage>,
    heard_at: Timestamp,
    /// Counts heartbeats, from 1.
    beat: u32,
    /// For the next heartbeat.
    pub(crate) orders: NodeOrders,
    /// Repeated if the node never saw them.
    pub(crate) last_orders: Arc<NodeOrders>,
    is_nudged: bool,
}

impl Node {
    fn awaited(id: NodeId, http_port: u16, now: Timestamp) -> Self {
        Self {
            id,
            http_port,
            origin: None,
            is_from_before_restart: false,
            state: NodeState::New,
            is_heddle: false,
            version: "".into(),
            partition: None,
            reported_capacity: Resource::default(),
            set_capacity: None,
            drain_until: None,
            is_closed: false,
            health: Health { healthy: true, report: String::new(), checked_at: now },
            containers_usage: None,
            machine_usage: None,
            heard_at: now,
            beat: 1,
            containers: IndexMap::default(),
            oldest_grant: None,
            visitors: Visitors::default(),
            acknowledged: Vec::new(),
            orders: NodeOrders::default(),
            last_orders: Arc::default(),
            is_nudged: false,
            is_stale: false,
        }
    }

    pub(crate) fn capacity(&self) -> &Resource {
        self.set_capacity.as_ref().unwrap_or(&self.reported_capacity)
    }

    /// In order, and copied, so that the containers may change while it is walked.
    pub(crate) fn container_ids(&self) -> Vec<ContainerId> {
        crate::sorted(self.containers.keys().copied())
    }

    fn record(&self) -> NodeRecord {
        let (capacity, drain_until) = (self.set_capacity.clone(), self.drain_until);
        NodeRecord { id: self.id.clone(), http_port: self.http_port, capacity, drain_until, is_closed: self.is_closed }
    }
}

#[derive(Default)]
pub(crate) struct Nodes {
    slab: Slab<Node>,
    keys: FxHashMap<NodeId, NodeKey>,
    by_host: BTreeSet<(Arc<str>, NodeKey)>,
    /// By the number that the scheduler knows a registered node by.
    by_number: Vec<NodeKey>,
    /// How many have not registered since the restart.
    pub(crate) awaited: usize,
    pub(crate) unhealthy: BTreeSet<NodeKey>,
    /// Containers that were told to end long ago, with what their node says of them.
    pub(crate) stuck: BTreeMap<ContainerId, String>,
    /// The cluster's labels, each with whether it is exclusive.
    labels: BTreeMap<Arc<str>, bool>,
    /// By node, or with port 0 by host. They outlive the nodes.
    assigned_labels: BTreeMap<NodeId, Option<Arc<str>>>,
}

impl Nodes {
    pub(crate) fn key(&self, id: &NodeId) -> Option<NodeKey> {
        self.keys.get(id).copied()
    }

    pub(crate) fn numbered(&self, number: usize) -> NodeKey {
        self.by_number[number]
    }

    fn set_number(&mut self, key: NodeKey, number: usize) {
        self.by_number.resize(self.by_number.len().max(number + 1), key);
        self.by_number[number] = key;
    }

    pub(crate) fn get(&self, key: NodeKey) -> Option<&Node> {
        self.slab.get(key.0 as usize)
    }

    pub(crate) fn get_mut(&mut self, key: NodeKey) -> Option<&mut Node> {
        self.slab.get_mut(key.0 as usize)
    }

    pub(crate) fn on_host(&self, host: &Arc<str>) -> impl Iterator<Item = NodeKey> {
        self.by_host.range((host.clone(), NodeKey(0))..=(host.clone(), NodeKey(u32::MAX))).map(|(_, key)| *key)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = NodeKey> {
        self.slab.iter().map(|(index, _)| NodeKey(index as u32))
    }

    /// How many have registered.
    pub(crate) fn active(&self) -> usize {
        self.slab.len() - self.awaited
    }

    fn insert(&mut self, node: Node) -> NodeKey {
        let key = NodeKey(self.slab.vacant_key() as u32);
        self.keys.insert(node.id.clone(), key);
        self.by_host.insert((node.id.host.clone(), key));
        self.slab.insert(node);
        self.awaited += 1;
        key
    }

    fn remove(&mut self, key: NodeKey) -> Node {
        let node = self.slab.remove(key.0 as usize);
        self.keys.remove(&node.id);
        self.by_host.remove(&(node.id.host.clone(), key));
        self.unhealthy.remove(&key);
        self.awaited -= usize::from(node.origin.is_none());
        node
    }
}

impl Index<NodeKey> for Nodes {
    type Output = Node;

    fn index(&self, key: NodeKey) -> &Node {
        &self.slab[key.0 as usize]
    }
}

impl IndexMut<NodeKey> for Nodes {
    fn index_mut(&mut self, key: NodeKey) -> &mut Node {
        &mut self.slab[key.0 as usize]
    }
}

impl Cluster {
    /// For adding to a node's next orders, which a Heddle node fetches at once.
    pub(crate) fn order(&mut self, key: NodeKey) -> &mut NodeOrders {
        let node = &mut self.nodes[key];
        if node.is_heddle && !std::mem::replace(&mut node.is_nudged, true) {
            self.outbox.emit(Effect::Nudge(node.id.clone()));
        }
        &mut node.orders
    }

    /// Whether the node has been nudged since its last heartbeat. `None` if it has not registered.
    pub fn is_nudged(&self, id: &NodeId) -> Option<bool> {
        self.nodes.key(id).map(|key| &self.nodes[key]).filter(|node| node.origin.is_some()).map(|node| node.is_nudged)
    }

    /// What the containers of each node really use, where that has been measured.
    pub fn measured_usage(&self) -> impl Iterator<Item = Usage> {
        self.nodes.slab.iter().filter_map(|(_, node)| node.containers_usage)
    }

    fn save_node(&mut self, key: NodeKey) {
        let node = &self.nodes[key];
        self.outbox.save(node_key(&node.id), Record::Node(node.record()));
    }

    /// Derives a registered node's state from its health and its drain, and tells those who act on it.
    fn update_node_state(&mut self, key: NodeKey) {
        let node = &mut self.nodes[key];
        let (state, availability) = match (node.is_closed || node.drain_until.is_some(), node.health.healthy) {
            (true, _) => (NodeState::Decommissioning, Availability::Draining),
            (false, false) => (NodeState::Unhealthy, Availability::Unhealthy),
            (false, true) => (NodeState::Running, Availability::Open),
        };
        self.reports.touch_node(key, node);
        if node.origin.is_none() || std::mem::replace(&mut node.state, state) == state {
            return;
        }
        self.scheduler.set_node_state(&node.id, availability);
        if state == NodeState::Unhealthy {
            self.nodes.unhealthy.insert(key);
        } else {
            self.nodes.unhealthy.remove(&key);
        }
        self.announce(key);
    }

    /// Only applications that have used a node have anything to do about a change in it.
    fn announce(&mut self, key: NodeKey) -> Arc<NodeReport> {
        let report = Arc::new(self.node_report(key));
        for id in Vec::from_iter(self.visitors(key)) {
            let application = self.applications.get_mut(&id).expect("visitors are live");
            application.mailbox.updated_nodes.insert(report.id.clone(), report.clone());
        }
        self.note_event(Subject::Node(report.clone()));
        report
    }

    pub(crate) fn node_report(&self, key: NodeKey) -> NodeReport {
        let node = &self.nodes[key];
        let usage = self.scheduler.node_usage(&node.id).unwrap_or_default();
        NodeReport {
            id: node.id.clone(),
            http_port: node.http_port,
            rack: node.origin.as_ref().map_or_else(|| DEFAULT_RACK.into(), |origin| origin.rack.clone()),
            partition: node.partition.clone(),
            version: node.version.clone(),
            state: node.state,
            health: node.health.clone(),
            capacity: node.capacity().clone(),
            used: usage.used,
            reserved: usage.reserved,
            containers: usage.containers,
            containers_usage: node.containers_usage,
            machine_usage: node.machine_usage,
            drain_deadline: node.drain_until.filter(|until| *until != membership::NEVER),
        }
    }
}

/// Where nodes are that the topology does not place.
pub const DEFAULT_RACK: &str = "/default-rack";
