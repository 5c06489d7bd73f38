//! A container's life, from its grant until its node may forget it.
//!
//! A container is kept with its node. Its application lists it only while it holds it, and its room is taken until
//! the node says that it is gone.

use std::sync::Arc;

use heddle_model::{
    ApplicationId, ContainerId, ContainerReport, ContainerState, ContainerStatus, ExitStatus, Grant, LaunchSpec,
    NodeId, Refusal, RefusalKind, Resource, Signal, Timestamp, Usage,
};
use heddle_scheduler::Placement;

use crate::Cluster;
use crate::application::{Application, Completion};
use crate::node::NodeKey;
use crate::outbox::{Deferred, Effect, Launch};

pub(crate) struct Container {
    pub(crate) grant: Grant,
    pub(crate) phase: Phase,
    pub(crate) usage: Option<Usage>,
    /// The last heartbeat that listed it.
    pub(crate) seen_in: u32,
    /// Whether the scheduler counts its room.
    pub(crate) is_counted: bool,
    /// Whether an order to end it has left for its node. If the next heartbeat lacks it, it is gone.
    pub(crate) is_told: bool,
    /// Only such a master hears of its start.
    pub(crate) has_built_in_master: bool,
}

pub(crate) enum Phase {
    /// From before a restart, and not yet confirmed by its node.
    Expected,
    /// Its master has not heard of it, so nobody has its token.
    Undelivered,
    Granted,
    /// Its node has it, and is still fetching its files.
    Starting,
    Running,
    /// Its application has let go, and its processes may still be there.
    Draining {
        since: Timestamp,
        /// The end that a built-in master hears of once they are gone.
        verdict: Option<Box<ContainerStatus>>,
    },
    /// Its room is free. The node repeats the completion until the application has it.
    Ended,
}

impl Container {
    pub(crate) fn new(grant: Grant, phase: Phase, has_built_in_master: bool) -> Self {
        let is_counted = matches!(phase, Phase::Undelivered | Phase::Granted);
        Self { grant, phase, usage: None, seen_in: 0, is_counted, is_told: false, has_built_in_master }
    }

    /// In megabytes. `None` until it is measured.
    pub(crate) fn peak_and_size(&self) -> Option<(u64, u64)> {
        self.usage.map(|usage| (usage.peak_memory_mb.unwrap_or(usage.memory_mb), self.grant.resource.memory_mb))
    }

    /// Whether its application still has it.
    pub(crate) fn is_held(&self) -> bool {
        !matches!(self.phase, Phase::Draining { .. } | Phase::Ended)
    }
}

impl Cluster {
    pub(crate) fn holds_container(&self, id: ContainerId) -> bool {
        self.node_of(id).is_some()
    }

    pub(crate) fn node_of(&self, id: ContainerId) -> Option<NodeKey> {
        self.applications.get(&id.application())?.containers.get(&id).copied()
    }

    /// A container that its application holds.
    pub(crate) fn container(&self, id: ContainerId) -> Option<&Container> {
        self.nodes[self.node_of(id)?].containers.get(&id)
    }

    pub(crate) fn container_mut(&mut self, id: ContainerId) -> Option<&mut Container> {
        let key = self.node_of(id)?;
        self.nodes[key].containers.get_mut(&id)
    }

    pub(crate) fn add_grant(&mut self, placement: Placement) {
        let Placement { id, node, size, priority, request_id, tags, is_master } = placement;
        let standing = self.applications.get(&id.application()).map(|application| application.standing);
        let Some(standing) = standing.filter(|it| !it.has_outcome && it.attempt == id.attempt.number) else {
            // An earlier decision of the same pass ended the attempt.
            return self.scheduler.free(id);
        };
        let key = self.nodes.numbered(node);
        let node = &self.nodes[key];
        let (node, http_port, partition) = (node.id.clone(), node.http_port, node.partition.clone());
        let (version, granted_at) = (0, self.now);
        let grant = Grant {
            id,
            node,
            http_port,
            resource: size,
            priority,
            request_id,
            tags,
            partition,
            version,
            is_master,
            granted_at,
        };
        self.counts.count(standing.leaf, |counters| counters.containers_granted += 1);
        self.nodes[key].oldest_grant.get_or_insert(self.now);
        let application = self.hold(key, grant, if is_master { Phase::Granted } else { Phase::Undelivered });
        application.meter.consumed.containers += 1;
        if is_master {
            return self.launch_master(id);
        }
        application.mailbox.granted.push(id);
        if standing.is_built_in {
            self.built_in_news.insert(id.application());
        }
    }

    /// Records a container with its node and with its application, which must exist.
    pub(crate) fn hold(&mut self, key: NodeKey, grant: Grant, phase: Phase) -> &mut Application {
        let id = grant.id;
        let application = self.applications.get_mut(&id.application()).expect("a grant is for a live application");
        let node = &mut self.nodes[key];
        application.containers.insert(id, key);
        application.meter.add(self.now, &grant.resource);
        application.visit(key, node);
        node.containers.insert(id, Container::new(grant, phase, application.standing.is_built_in));
        self.reports.touch_node(key, node);
        self.reports.touch_application(application);
        application
    }

    /// Has the node start a held container, once everything saved so far is stored.
    pub(crate) fn launch(&mut self, id: ContainerId, spec: LaunchSpec) {
        let Some(container) = self.container(id) else { return };
        let record = &self.applications[&id.application()].record;
        let launch = Launch {
            grant: container.grant.clone(),
            owner: record.owner(),
            submitted_at: record.submitted_at,
            maximum_attempts: record.maximum_attempts,
            spec,
        };
        self.outbox.after_commit(Deferred::Effect(Effect::Launch(Box::new(launch))));
    }

    /// The answer to [`Effect::Launch`]. A node that cannot be reached is the cluster's fault: `ExitStatus::ABORTED`.
    pub fn handle_launched(&mut self, id: ContainerId, result: Result<(), (ExitStatus, String)>) {
        let Some(container) = self.container_mut(id) else { return };
        match result {
            // The node has told a different story already: only its answer to the launch was lost.
            Err(_) if matches!(container.phase, Phase::Starting | Phase::Running) => {}
            Err((exit_status, cause)) => self.stop_container(id, exit_status, &cause),
            Ok(()) if container.grant.is_master => self.master_launched(id.attempt),
            Ok(()) => {}
        }
    }

    /// Takes a container from its application, which hears why at once, and has its node end it.
    pub(crate) fn stop_container(&mut self, id: ContainerId, exit_status: ExitStatus, diagnostics: &str) {
        let Some(key) = self.node_of(id) else { return };
        let status = ContainerStatus::complete(id, exit_status, diagnostics);
        let container = self.nodes[key].containers.get_mut(&id).expect("a held container is with its node");
        let is_built_in = container.has_built_in_master;
        if matches!(container.phase, Phase::Undelivered) {
            return self.end_container(key, status, false);
        }
        if container.is_counted {
            self.scheduler.release(id);
        }
        // A service must not start a second copy beside one that is still ending.
        let verdict = is_built_in.then(|| Box::new(status.clone()));
        container.phase = Phase::Draining { since: self.now, verdict };
        self.order(key).clean_up.push(id);
        self.let_go(key, id, exit_status);
        if !is_built_in {
            self.tell_master(Completion { status, node: None });
        }
    }

    /// The container's processes are gone, or are beyond reach. `is_repeated` if the node will keep saying so.
    pub(crate) fn end_container(&mut self, key: NodeKey, status: ContainerStatus, is_repeated: bool) {
        let id = status.id;
        let Some(container) = self.nodes[key].containers.get_mut(&id) else { return };
        let was_held = container.is_held();
        let status = match std::mem::replace(&mut container.phase, Phase::Ended) {
            Phase::Ended => return,
            Phase::Draining { verdict, .. } => verdict.map(|verdict| *verdict),
            // The scheduler counts its ask again.
            Phase::Undelivered => None,
            Phase::Expected | Phase::Granted | Phase::Starting | Phase::Running => Some(status),
        };
        if std::mem::take(&mut container.is_counted) {
            self.scheduler.free(id);
        }
        self.nodes.stuck.remove(&id);
        self.reports.touch_node(key, &mut self.nodes[key]);
        if was_held {
            self.let_go(key, id, status.as_ref().map_or(ExitStatus::ABORTED, |status| status.exit_status));
        }
        if !is_repeated {
            self.nodes[key].containers.swap_remove(&id);
        }
        match status {
            Some(status) => self.tell_master(Completion { status, node: is_repeated.then_some(key) }),
            None if is_repeated => self.acknowledge(key, id),
            None => {}
        }
    }

    /// The node may stop repeating a completion.
    pub(crate) fn acknowledge(&mut self, key: NodeKey, id: ContainerId) {
        if let Some(node) = self.nodes.get_mut(key) {
            node.acknowledged.push(id);
        }
    }

    fn let_go(&mut self, key: NodeKey, id: ContainerId, exit_status: ExitStatus) {
        let application = self.applications.get_mut(&id.application()).expect("a held container has an application");
        let container = &self.nodes[key].containers[&id];
        application.containers.remove(&id);
        application.mailbox.preemption.remove(&id);
        application.meter.end(self.now, container, exit_status);
        application.past.file(container, self.now, exit_status);
        self.reports.touch_application(application);
        self.counts.count(application.standing.leaf, |counters| {
            counters.containers_ended += 1;
            counters.containers_preempted += u64::from(exit_status == ExitStatus::PREEMPTED);
        });
    }

    /// Passes a completion to whoever acts on it. With nobody to hear it, it is acknowledged.
    pub(crate) fn tell_master(&mut self, mut completion: Completion) {
        let (id, node) = (completion.status.id, completion.node);
        self.limit_diagnostics(&mut completion.status.diagnostics);
        if let Some(application) = self.applications.get_mut(&id.application()) {
            if application.is_master_container(id) {
                self.master_ended(completion.status);
            } else if application.hears_of(id) {
                if application.standing.is_built_in {
                    self.built_in_news.insert(id.application());
                }
                return application.mailbox.completed.push(completion);
            }
        }
        if let Some(key) = node {
            self.outbox.after_commit(Deferred::Acknowledge(key, id));
        }
    }

    pub(crate) fn resize_container(&mut self, id: ContainerId, size: Resource) {
        let Some(key) = self.node_of(id) else { return };
        let application = self.applications.get_mut(&id.application()).expect("a held container has an application");
        let node = &mut self.nodes[key];
        let grant = &mut node.containers.get_mut(&id).expect("a held container is with its node").grant;
        let shrinks = size.fits_in(&grant.resource);
        application.meter.subtract(self.now, &grant.resource);
        application.meter.add(self.now, &size);
        grant.resource = size;
        grant.version += 1;
        // A token for the new size is good from now.
        grant.granted_at = self.now;
        let (owner, grant) = (application.record.owner(), grant.clone());
        application.mailbox.resized(grant.clone(), shrinks);
        self.reports.touch_node(key, node);
        self.reports.touch_application(application);
        // The master carries an increase to the node itself, and a stock node refuses to hear of it twice.
        if shrinks {
            self.order(key).updated.push((owner, grant));
        }
    }

    pub(crate) fn warn_of_preemption(&mut self, id: ContainerId, stands: bool) {
        let Some(size) = self.container(id).map(|container| container.grant.resource.clone()) else { return };
        let warnings =
            &mut self.applications.get_mut(&id.application()).expect("it holds the container").mailbox.preemption;
        if stands {
            warnings.insert(id, size);
        } else {
            warnings.remove(&id);
        }
    }

    pub fn signal_container(&mut self, id: ContainerId, signal: Signal) -> Result<(), Refusal> {
        let key = self.node_of(id).ok_or_else(|| container_not_found(id))?;
        self.order(key).signals.push((id, signal));
        Ok(())
    }

    pub fn container_report(&self, id: ContainerId) -> Result<ContainerReport, Refusal> {
        let container = self.container(id).ok_or_else(|| container_not_found(id))?;
        let is_running = matches!(container.phase, Phase::Running);
        Ok(ContainerReport {
            grant: container.grant.clone(),
            user: Arc::clone(&self.applications[&id.application()].record.submitter.user),
            state: if is_running { ContainerState::Running } else { ContainerState::New },
            finished_at: None,
            exit_status: None,
            diagnostics: String::new(),
            usage: container.usage,
        })
    }

    /// The containers that an application holds, of all its attempts.
    pub fn application_containers(&self, id: ApplicationId) -> Vec<ContainerReport> {
        self.held_containers(id).filter_map(|id| self.container_report(id).ok()).collect()
    }

    /// Their ids alone, in order.
    pub fn held_containers(&self, id: ApplicationId) -> impl Iterator<Item = ContainerId> {
        self.applications.get(&id).into_iter().flat_map(|application| application.container_ids())
    }

    /// The most memory that one of them but the master has used, and that container's size.
    pub fn fullest_container(&self, id: ApplicationId) -> Option<(u64, u64)> {
        let held = self.applications.get(&id)?.containers.keys().filter_map(|id| self.container(*id));
        held.filter(|one| !one.grant.is_master).filter_map(Container::peak_and_size).max()
    }

    pub fn node_containers(&self, id: &NodeId) -> Vec<ContainerReport> {
        let placed = self.nodes.key(id).into_iter().flat_map(|key| self.nodes[key].container_ids());
        placed.filter_map(|id| self.container_report(id).ok()).collect()
    }
}

fn container_not_found(id: ContainerId) -> Refusal {
    RefusalKind::ContainerNotFound.because(format!("Container with id '{id}' doesn't exist in RM, or has ended."))
}
