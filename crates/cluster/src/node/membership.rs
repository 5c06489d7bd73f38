//! Which nodes belong to the cluster, how they leave it, and how large they are.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use heddle_model::settings::HostLists;
use heddle_model::{
    ContainerStatus, Decommission, ExitStatus, MasterKind, NodeId, NodeState, Refusal, RefusalKind, Resource, Timestamp,
};

use super::NodeKey;
use crate::Cluster;
use crate::record::node_key;
use crate::timers::Timer;

pub(super) const NEVER: Timestamp = Timestamp(u64::MAX);

impl Cluster {
    /// Why the host lists keep this node out, if they do.
    pub(super) fn exclusion(&self, id: &NodeId, address: IpAddr) -> Option<String> {
        let HostLists { included, excluded } = &self.settings.hosts;
        let names = names(id, address);
        let list = if names.iter().any(|name| excluded.contains_key(name)) {
            "in yarn.resourcemanager.nodes.exclude-path"
        } else if !included.is_empty() && !names.iter().any(|name| included.contains(name)) {
            "not in yarn.resourcemanager.nodes.include-path"
        } else {
            return None;
        };
        Some(format!("Disallowed NodeManager {id}: its host is {list}"))
    }

    /// Applies new host lists. A draining node that they admit again takes work again.
    pub fn refresh_hosts(&mut self, hosts: HostLists, how: Decommission) {
        if how == Decommission::Forcefully {
            return self.force_decommission();
        }
        Arc::make_mut(&mut self.settings).hosts = hosts;
        for key in self.nodes.all().collect::<Vec<_>>() {
            let node = &self.nodes[key];
            // An awaited node's address is not known, so its registration decides.
            let Some(address) = node.origin.as_ref().map(|origin| origin.address) else { continue };
            match (self.exclusion(&node.id, address), how) {
                (None, _) => self.set_drain(key, None),
                (Some(why), Decommission::Now | Decommission::Forcefully) => {
                    self.remove_node(key, NodeState::Decommissioned, &why)
                }
                (Some(_), Decommission::Gracefully(timeout)) => {
                    let own =
                        names(&node.id, address).iter().find_map(|name| *self.settings.hosts.excluded.get(name)?);
                    // Without a time of its own, a repeated refresh must not give a draining node longer.
                    let until = own.or(timeout).map(|timeout| self.now + timeout).or(node.drain_until);
                    let configured = self.settings.decommission_timeout.map_or(NEVER, |timeout| self.now + timeout);
                    self.set_drain(key, until.or(Some(configured)));
                }
            }
        }
    }

    fn set_drain(&mut self, key: NodeKey, until: Option<Timestamp>) {
        if std::mem::replace(&mut self.nodes[key].drain_until, until) == until {
            return;
        }
        match until {
            Some(until) => self.timers.set(Timer::Drain(key), until),
            None => self.timers.cancel(&Timer::Drain(key)),
        }
        self.update_node_state(key);
        self.save_node(key);
        // An idle node can leave at its next heartbeat.
        self.order(key);
    }

    /// Keeps new work off a node, or lets it take work again. Its containers run on, and it stays in the cluster.
    pub fn set_node_closed(&mut self, id: &NodeId, is_closed: bool) -> Result<(), Refusal> {
        let key = self.nodes.key(id).ok_or_else(|| no_such_node(id))?;
        self.nodes[key].is_closed = is_closed;
        self.update_node_state(key);
        self.save_node(key);
        Ok(())
    }

    pub fn is_node_closed(&self, id: &NodeId) -> bool {
        self.nodes.key(id).is_some_and(|key| self.nodes[key].is_closed)
    }

    /// A drain also waits for the applications that have run on the node, as their shuffle data is there.
    pub(super) fn has_drained(&self, key: NodeKey) -> bool {
        let node = &self.nodes[key];
        node.drain_until.is_some()
            && node.containers.is_empty()
            && node.orders.finished_applications.is_empty()
            && self.visitors(key).all(|id| self.applications[&id].record.master == MasterKind::BuiltIn)
    }

    pub(crate) fn end_drain(&mut self, key: NodeKey) {
        self.remove_node(key, NodeState::Decommissioned, "Container released on a decommissioned node");
    }

    pub fn draining_nodes(&self) -> Vec<NodeId> {
        let nodes = self.nodes.all().map(|key| &self.nodes[key]);
        nodes.filter(|node| node.drain_until.is_some()).map(|node| node.id.clone()).collect()
    }

    /// Ends every drain now.
    fn force_decommission(&mut self) {
        for id in self.draining_nodes() {
            self.end_drain(self.nodes.key(&id).expect("it is draining"));
        }
    }

    /// The node is stopping, and has ended its containers.
    pub fn unregister_node(&mut self, id: &NodeId) {
        if let Some(key) = self.nodes.key(id) {
            self.remove_node(key, NodeState::Shutdown, "Container released on a node that shut down");
        }
    }

    /// Its containers are reported ended, with `why`. If it returns, it is told to end them.
    pub(super) fn remove_node(&mut self, key: NodeKey, state: NodeState, why: &str) {
        self.nodes[key].state = state;
        for id in self.nodes[key].container_ids() {
            self.end_container(key, ContainerStatus::complete(id, ExitStatus::ABORTED, why), false);
        }
        // A Heddle node learns its fate now, not at its next timer.
        self.order(key);
        if self.nodes[key].origin.is_some() {
            self.scheduler.remove_node(&self.nodes[key].id);
        }
        let report = self.announce(key);
        for id in Vec::from_iter(self.visitors(key)) {
            self.applications.get_mut(&id).expect("visitors are live").visits.forget_node(key);
        }
        let node = self.nodes.remove(key);
        self.timers.cancel(&Timer::NodeLiveness(key));
        self.timers.cancel(&Timer::Drain(key));
        self.outbox.delete(node_key(&node.id));
        self.reports.file_departed(key, report);
        self.end_recovery_if_complete();
    }

    /// Sets nodes' sizes, whatever they report. Containers that no longer fit run on.
    pub fn set_node_capacities(&mut self, capacities: Vec<(NodeId, Resource)>) -> Result<(), Refusal> {
        let keys = capacities.iter().map(|(id, _)| self.nodes.key(id).ok_or_else(|| no_such_node(id)));
        for (key, (_, capacity)) in keys.collect::<Result<Vec<_>, _>>()?.into_iter().zip(capacities) {
            let node = &mut self.nodes[key];
            if node.origin.is_some() {
                self.scheduler.resize_node(&node.id, &capacity);
            }
            node.set_capacity = Some(capacity.clone());
            self.reports.touch_node(key, node);
            self.order(key).capacity = Some(capacity);
            self.save_node(key);
        }
        Ok(())
    }

    /// Applies `dynamic-resources.xml` again. Nodes that it names but that are absent get their size when they join.
    pub fn refresh_node_capacities(&mut self, capacities: BTreeMap<String, Resource>) -> Result<(), Refusal> {
        let present = capacities.iter().filter_map(|(name, capacity)| {
            Some((name.parse().ok().filter(|id| self.nodes.key(id).is_some())?, capacity.clone()))
        });
        self.set_node_capacities(present.collect())?;
        Arc::make_mut(&mut self.settings).node_capacities = capacities;
        Ok(())
    }
}

pub(super) fn no_such_node(id: &NodeId) -> Refusal {
    RefusalKind::NotFound.because(format!("there is no active node {id}"))
}

/// What the host lists may call a node.
fn names(id: &NodeId, address: IpAddr) -> [String; 2] {
    [id.host.to_string(), address.to_string()]
}
