//! A heartbeat only reports, and collects orders. Scheduling follows from what it changes, if anything.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use heddle_model::{
    Ask, ContainerId, ContainerState, ContainerStatus, ExitStatus, Grant, Heartbeat, NodeAction, NodeOrders, NodeState,
};
use heddle_scheduler::PREFETCHED_CONTAINERS;

use super::registration::dismissal;
use super::{Mark, Node, NodeKey};
use crate::container::Phase;
use crate::timers::Timer;
use crate::{Cluster, Effect, next_response_id, recycle};

/// A container that is still there this long after it was told to end is worth a note in `why`.
const STUCK_AFTER: Duration = Duration::from_secs(10);

impl Node {
    fn remove_acknowledged(&mut self) {
        for id in &self.acknowledged {
            // The node's key may have been another node's when the completion came.
            if self.containers.get(id).is_some_and(|container| matches!(container.phase, Phase::Ended)) {
                self.containers.swap_remove(id);
                self.orders.acknowledged.push(*id);
            }
        }
        recycle(&mut self.acknowledged);
        if self.containers.capacity() > 4 * self.containers.len() + 32 {
            self.containers.shrink_to(2 * self.containers.len());
        }
    }
}

impl Cluster {
    /// `address` is where the call came from.
    pub fn heartbeat(&mut self, heartbeat: Heartbeat, address: IpAddr) -> Arc<NodeOrders> {
        let known = self.nodes.key(&heartbeat.node);
        let Some(key) = known.filter(|key| self.nodes[*key].origin.is_some()) else {
            return Arc::new(match self.exclusion(&heartbeat.node, address).filter(|_| known.is_none()) {
                Some(why) => dismissal(NodeAction::Shutdown, why),
                None => {
                    dismissal(NodeAction::Resync, format!("{} is not registered with this manager", heartbeat.node))
                }
            });
        };
        self.prefetch_for_heartbeat(key);
        let node = &mut self.nodes[key];
        node.heard_at = self.now;
        let expected = node.last_orders.response_id;
        if next_response_id(heartbeat.response_id) == expected {
            return node.last_orders.clone();
        }
        if heartbeat.response_id != expected {
            let why = format!("{} is at response {}, and the manager at {expected}", node.id, heartbeat.response_id);
            return Arc::new(dismissal(NodeAction::Resync, why));
        }

        // Orders that the rest of this call adds leave with its reply, and need no nudge.
        node.is_nudged = true;
        (node.containers_usage, node.machine_usage) = (heartbeat.containers_usage, heartbeat.machine_usage);
        let mut health = heartbeat.health;
        self.limit_diagnostics(&mut health.report);
        self.nodes[key].health = health;
        self.update_node_state(key);
        let diagnostics = heartbeat.labels.and_then(|labels| self.take_own_labels(key, &labels).err());
        self.take_statuses(key, heartbeat.containers);
        heartbeat.log_aggregation.iter().for_each(|report| self.take_upload_report(&heartbeat.node, report));
        self.expire_grants(key);
        self.nodes[key].remove_acknowledged();
        if self.has_drained(key) {
            let why = format!("{} has drained, and is decommissioned", heartbeat.node);
            self.remove_node(key, NodeState::Decommissioned, &why);
            return Arc::new(dismissal(NodeAction::Shutdown, why));
        }

        let node = &mut self.nodes[key];
        for id in &node.orders.clean_up {
            if let Some(container) = node.containers.get_mut(id) {
                container.is_told = true;
            }
        }
        node.is_nudged = false;
        let last = Arc::make_mut(&mut node.last_orders);
        recycle(&mut last.acknowledged);
        let next = NodeOrders { acknowledged: std::mem::take(&mut last.acknowledged), ..NodeOrders::default() };
        *last = NodeOrders {
            response_id: next_response_id(expected),
            next_heartbeat: self.settings.heartbeat_interval,
            diagnostics: diagnostics.unwrap_or_default(),
            ..std::mem::replace(&mut node.orders, next)
        };
        node.last_orders.clone()
    }

    fn take_statuses(&mut self, key: NodeKey, mut statuses: Vec<ContainerStatus>) {
        self.nodes[key].beat = self.nodes[key].beat.wrapping_add(1);
        let beat = self.nodes[key].beat;
        statuses.retain(|status| self.take_status(key, status));
        let mut ends = statuses.into_iter();
        while ends.len() > 0 {
            self.prefetch_for_ends(&ends.as_slice()[..ends.len().min(PREFETCHED_CONTAINERS)]);
            ends.by_ref().take(PREFETCHED_CONTAINERS).for_each(|status| self.end_container(key, status, true));
        }
        let unlisted = self.nodes[key].containers.iter().filter(|(_, container)| container.seen_in != beat);
        let gone = unlisted.filter(|(_, container)| match container.phase {
            Phase::Starting | Phase::Running => true,
            Phase::Draining { .. } => container.is_told,
            _ => false,
        });
        for id in gone.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.lose_container(key, id);
        }
    }

    /// True if it is news of an end, which is left to the caller.
    fn take_status(&mut self, key: NodeKey, status: &ContainerStatus) -> bool {
        let (id, node) = (status.id, &mut self.nodes[key]);
        let Some(container) = node.containers.get_mut(&id) else {
            self.take_stray(key, status);
            return false;
        };
        if std::mem::replace(&mut container.seen_in, node.beat) == 0
            && self.settings.aggregates_logs
            && let Some(application) = self.applications.get_mut(&id.application())
            && application.visits.has(key, Mark::Visited)
        {
            application.visits.mark(key, Mark::Uploads);
        }
        container.usage = status.usage.or(container.usage);
        match container.phase {
            Phase::Ended => {}
            _ if status.state == ContainerState::Complete => return true,
            Phase::Granted | Phase::Starting => self.see_alive(key, id, status.state),
            Phase::Draining { since, .. } => {
                // A stock node forgets an order for a container that it did not have yet.
                if container.is_told && !node.is_heddle {
                    node.orders.clean_up.push(id);
                }
                if self.now.since(since) >= STUCK_AFTER {
                    let note = format!("{id} on {} was told to end and has not. {}", node.id, status.diagnostics);
                    self.nodes.stuck.insert(id, note.trim_end().to_owned());
                }
            }
            Phase::Expected | Phase::Undelivered | Phase::Running => {}
        }
        false
    }

    /// The node has a container that has not ended.
    pub(super) fn see_alive(&mut self, key: NodeKey, id: ContainerId, state: ContainerState) {
        let container = self.nodes[key].containers.get_mut(&id).expect("it is with its node");
        if matches!(container.phase, Phase::Expected | Phase::Granted | Phase::Starting) {
            container.phase = if state == ContainerState::Running { Phase::Running } else { Phase::Starting };
            if state == ContainerState::Running && container.has_built_in_master {
                self.tell_built_in_started(id);
            }
        }
    }

    /// Such as one that was started on a stock node after its release.
    fn take_stray(&mut self, key: NodeKey, status: &ContainerStatus) {
        let (id, node) = (status.id, &mut self.nodes[key]);
        if status.state == ContainerState::Complete {
            return node.orders.acknowledged.push(id);
        }
        node.orders.clean_up.push(id);
        let grant = Grant {
            id,
            node: node.id.clone(),
            http_port: node.http_port,
            resource: status.resource.clone().unwrap_or_default(),
            priority: 0,
            request_id: Ask::NO_REQUEST_ID,
            tags: Vec::new(),
            partition: None,
            version: 0,
            is_master: false,
            granted_at: self.now,
        };
        self.drain_stray(key, grant);
        self.count_room(key, id);
    }

    /// Takes back containers that nobody started. One scan per node and interval stands in for a timer per container.
    fn expire_grants(&mut self, key: NodeKey) {
        let (limit, now) = (self.settings.allocation_expiry, self.now);
        let node = &mut self.nodes[key];
        if node.oldest_grant.is_none_or(|oldest| now < oldest + limit) {
            return;
        }
        let unstarted = node.containers.values().filter(|one| matches!(one.phase, Phase::Undelivered | Phase::Granted));
        let (expired, waiting): (Vec<_>, Vec<_>) =
            unstarted.map(|one| (one.grant.granted_at, one.grant.id)).partition(|(at, _)| *at + limit <= now);
        node.oldest_grant = waiting.into_iter().map(|(at, _)| at).min();
        let diagnostics = format!(
            "Container expired since it was unused for {} ms \
             (yarn.resourcemanager.rm.container-allocation.expiry-interval-ms)",
            limit.as_millis()
        );
        for (_, id) in expired {
            self.stop_container(id, ExitStatus::ABORTED, &diagnostics);
        }
    }

    pub(crate) fn check_node_liveness(&mut self, key: NodeKey) {
        let deadline = self.nodes[key].heard_at + self.settings.node_expiry;
        if deadline > self.now {
            self.timers.set(Timer::NodeLiveness(key), deadline);
        } else {
            let node = &self.nodes[key];
            self.outbox.emit(Effect::Lost(node.id.clone(), node.container_ids()));
            self.remove_node(key, NodeState::Lost, "Container released on a *lost* node");
        }
    }
}
