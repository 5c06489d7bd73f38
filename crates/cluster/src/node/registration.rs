//! A node joins, or returns after its own restart or the manager's with the containers that it still has.

use heddle_model::{
    ContainerId, ContainerState, ContainerStatus, ExitStatus, Grant, HeldContainer, MasterKind, NodeAction, NodeId,
    NodeOrders, NodeRegistration, NodeState,
};
use heddle_scheduler::Restored;

use super::{Mark, Node, NodeKey, NodeOrigin};
use crate::Cluster;
use crate::container::{Container, Phase};
use crate::record::NodeRecord;
use crate::timers::Timer;

pub(super) fn dismissal(action: NodeAction, diagnostics: String) -> NodeOrders {
    NodeOrders { action, diagnostics, ..NodeOrders::default() }
}

impl Cluster {
    /// The reply must wait for [`pending_commit`](Self::pending_commit).
    pub fn register_node(&mut self, registration: NodeRegistration, origin: NodeOrigin) -> NodeOrders {
        let NodeRegistration {
            id,
            http_port,
            capacity,
            version,
            is_heddle,
            health,
            labels,
            containers,
            applications,
            ..
        } = registration;
        let stored = self.nodes.key(&id).map(|key| self.nodes[key].record());
        let key = self.await_node(&id, http_port);
        if let Some(why) = self.exclusion(&id, origin.address).filter(|_| self.nodes[key].drain_until.is_none()) {
            self.remove_node(key, NodeState::Decommissioned, &why);
            return dismissal(NodeAction::Shutdown, why);
        }
        let node = &mut self.nodes[key];
        (node.http_port, node.reported_capacity, node.is_heddle) = (http_port, capacity, is_heddle);
        (node.version, node.heard_at) = (version.into(), self.now);
        (node.orders, node.last_orders, node.is_nudged) = Default::default();
        node.set_capacity = node.set_capacity.take().or(self.settings.node_capacities.get(&id.to_string()).cloned());
        if let Some(health) = health {
            node.health = health;
        }
        if let Err(why) = self.enter_scheduler(key, origin) {
            self.remove_node(key, NodeState::Shutdown, &why);
            return dismissal(NodeAction::Shutdown, why);
        }
        self.update_node_state(key);
        self.update_partition(key);
        let diagnostics = labels.and_then(|labels| self.take_own_labels(key, &labels).err()).unwrap_or_default();
        self.take_stock(key, containers);
        self.nodes[key].is_from_before_restart = false;
        for id in applications {
            match self.applications.get_mut(&id) {
                Some(application) => {
                    application.visit(key, &mut self.nodes[key]);
                    if self.settings.aggregates_logs {
                        application.visits.mark(key, Mark::Uploads);
                    }
                }
                None => self.order(key).finished_applications.push(id),
            }
        }
        if stored != Some(self.nodes[key].record()) {
            self.save_node(key);
        }
        self.end_recovery_if_complete();
        NodeOrders { capacity: self.nodes[key].set_capacity.clone(), diagnostics, ..NodeOrders::default() }
    }

    /// The node's entry, which is created if need be. It is lost unless it registers in time.
    pub(crate) fn await_node(&mut self, id: &NodeId, http_port: u16) -> NodeKey {
        self.nodes.key(id).unwrap_or_else(|| {
            let key = self.nodes.insert(Node::awaited(id.clone(), http_port, self.now));
            self.timers.set(Timer::NodeLiveness(key), self.now + self.settings.node_expiry);
            self.reports.touch_node(key, &mut self.nodes[key]);
            key
        })
    }

    pub(crate) fn restore_node(&mut self, record: NodeRecord) {
        let key = self.await_node(&record.id, record.http_port);
        let node = &mut self.nodes[key];
        (node.set_capacity, node.drain_until, node.is_from_before_restart) =
            (record.capacity, record.drain_until, true);
        node.is_closed = record.is_closed;
        if let Some(until) = record.drain_until {
            self.timers.set(Timer::Drain(key), until);
        }
    }

    fn enter_scheduler(&mut self, key: NodeKey, origin: NodeOrigin) -> Result<(), String> {
        let node = &mut self.nodes[key];
        let minimum = &self.settings.scheduler.minimum_allocation;
        if node.reported_capacity.memory_mb < minimum.memory_mb || node.reported_capacity.vcores < minimum.vcores {
            return Err(format!(
                "node {} offers {}, which is less than yarn.scheduler.minimum-allocation-*, {minimum}",
                node.id, node.reported_capacity
            ));
        }
        if let Some(earlier) = &mut node.origin {
            // Its containers are counted in its rack, so a new rack has to wait until it has left the cluster.
            earlier.address = origin.address;
            self.scheduler.resize_node(&node.id, node.capacity());
            return Ok(());
        }
        self.scheduler.add_node(node.id.clone(), &origin.rack, node.capacity(), "").map_err(|why| why.message)?;
        node.origin = Some(origin);
        let number = self.scheduler.node_number(&node.id).expect("it has just been added");
        self.nodes.set_number(key, number);
        self.nodes.awaited -= 1;
        Ok(())
    }

    /// Reconciles what the node has with what it was thought to have.
    fn take_stock(&mut self, key: NodeKey, held: Vec<HeldContainer>) {
        self.nodes[key].beat = self.nodes[key].beat.wrapping_add(1);
        let beat = self.nodes[key].beat;
        let mut completions = Vec::new();
        for HeldContainer { grant, status } in held {
            let id = grant.id;
            if !self.nodes[key].containers.contains_key(&id) {
                self.adopt(key, grant);
            }
            self.nodes[key].containers.get_mut(&id).expect("it was known or is adopted").seen_in = beat;
            match status.state {
                ContainerState::Complete => completions.push(status),
                state => {
                    self.count_room(key, id);
                    self.see_alive(key, id, state);
                }
            }
        }
        for status in completions {
            self.end_container(key, status, true);
        }
        for id in self.nodes[key].container_ids() {
            let Some(container) = self.nodes[key].containers.get_mut(&id) else { continue };
            match container.phase {
                // An earlier order may have been lost, and a launch may still be on its way.
                Phase::Draining { .. } => {
                    container.is_told = false;
                    self.order(key).clean_up.push(id);
                }
                Phase::Expected | Phase::Starting | Phase::Running if container.seen_in != beat => {
                    self.lose_container(key, id);
                }
                _ => {}
            }
        }
    }

    /// Takes on a container that an earlier manager granted, or else has it ended.
    fn adopt(&mut self, key: NodeKey, grant: Grant) {
        let id = grant.id;
        // A lost node's containers were reported ended, and must stay so. Built-in masters store theirs.
        let heir = self.applications.get_mut(&id.application()).filter(|application| {
            self.nodes[key].is_from_before_restart
                && application.record.master != MasterKind::BuiltIn
                && application.hears_of(id)
                && !application.containers.contains_key(&id)
                && !application.early_releases.contains(&id)
        });
        let Some(application) = heir else { return self.drain_stray(key, grant) };
        if id.attempt != application.record.current_attempt().id && application.is_registered() {
            application.mailbox.inherited.push(id);
        }
        self.hold(key, grant, Phase::Expected);
    }

    /// A container that no application holds takes room all the same, until its node has ended it.
    pub(super) fn drain_stray(&mut self, key: NodeKey, grant: Grant) {
        let phase = Phase::Draining { since: self.now, verdict: None };
        self.nodes[key].containers.insert(grant.id, Container::new(grant, phase, false));
    }

    /// Tells the scheduler of a live container that it did not place itself.
    pub(super) fn count_room(&mut self, key: NodeKey, id: ContainerId) {
        let node = &mut self.nodes[key];
        self.reports.touch_node(key, node);
        let container = node.containers.get_mut(&id).expect("it is with its node");
        if container.is_counted || matches!(container.phase, Phase::Ended) {
            return;
        }
        let Grant { resource: size, is_master, tags, .. } = &container.grant;
        let restored = self.scheduler.restore(Restored { id, node: &node.id, size, is_master: *is_master, tags });
        container.is_counted = restored.is_ok();
        match (restored, container.is_held()) {
            (Ok(()), false) => self.scheduler.release(id),
            (Err(refusal), true) => {
                self.stop_container(id, ExitStatus::KILLED_BY_MANAGER, &format!("Cannot restore it: {refusal}"));
            }
            // A node that comes back under another name brings containers that still count under its old one.
            (Err(_), false) | (Ok(()), true) => {}
        }
    }

    pub(super) fn lose_container(&mut self, key: NodeKey, id: ContainerId) {
        let diagnostics = format!("Container is no longer on node {}", self.nodes[key].id);
        self.end_container(key, ContainerStatus::complete(id, ExitStatus::ABORTED, diagnostics), false);
    }
}
