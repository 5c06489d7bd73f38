//! The rest of the core, as a service sees it during one change.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use heddle_model::service::{ServiceKey, ServiceRecord, Surroundings, Tenancy, for_stock_node};
use heddle_model::{
    ApplicationId, Caller, ContainerId, ExitStatus, FinalStatus, Grant, LaunchSpec, NodeId, NodeState, Refusal,
    SchedulingRequest, Submission, Timestamp,
};

use super::component::Component;
use super::ports::Ports;
use super::reconcile::PRIORITY;
use super::{ServiceEffect, ServiceTimer};
use crate::container::Phase;
use crate::node::Node;
use crate::outbox::Deferred;
use crate::timers::Timer;
use crate::{Cluster, Effect, Record};

/// Launches and effects are held back until it is dropped, so that they wait for everything that the change saved.
pub(super) struct Core<'a> {
    cluster: &'a mut Cluster,
    pub now: Timestamp,
    launches: Vec<(ContainerId, LaunchSpec)>,
    effects: Vec<ServiceEffect>,
}

impl Drop for Core<'_> {
    fn drop(&mut self) {
        for (container, launch) in self.launches.drain(..) {
            self.cluster.launch(container, launch);
        }
        for effect in self.effects.drain(..) {
            self.cluster.outbox.after_commit(Deferred::Effect(Effect::Service(effect)));
        }
    }
}

impl Cluster {
    pub(super) fn surroundings(&self) -> Surroundings {
        let services = &self.settings.services;
        Surroundings {
            file_system: services.file_system.clone(),
            zookeeper: services.zookeeper.clone(),
            domain: self.settings.dns.domain.trim_end_matches('.').to_owned(),
        }
    }
}

impl<'a> Core<'a> {
    pub fn new(cluster: &'a mut Cluster) -> Self {
        Self { now: cluster.now, cluster, launches: Vec::new(), effects: Vec::new() }
    }

    pub fn cluster(&self) -> &Cluster {
        self.cluster
    }

    pub fn ports(&mut self) -> &mut Ports {
        &mut self.cluster.services.ports
    }

    pub fn is_recovering(&self) -> bool {
        self.cluster.is_recovering
    }

    pub fn emit(&mut self, effect: ServiceEffect) {
        self.effects.push(effect);
    }

    /// Stores the record of the service, or of one of its instances. `None` deletes it.
    pub fn save(&mut self, service: &ServiceKey, instance: Option<&str>, record: Option<ServiceRecord>) {
        // The user comes last, as only that name may hold a slash.
        let key = format!("service/{}/{}/{}", service.name, instance.unwrap_or("-"), service.user);
        match record {
            Some(record) => self.cluster.outbox.save(key, Record::Service(record)),
            None => self.cluster.outbox.delete(key),
        }
    }

    pub fn set_timer(&mut self, service: &ServiceKey, current: &mut Option<Timestamp>, wanted: Option<Timestamp>) {
        if std::mem::replace(current, wanted) != wanted {
            let timer = Timer::Service(ServiceTimer(service.clone()));
            match wanted {
                Some(at) => self.cluster.timers.set(timer, at),
                None => self.cluster.timers.cancel(&timer),
            }
        }
    }

    pub fn new_application_id(&mut self) -> ApplicationId {
        self.cluster.new_application_id()
    }

    pub fn submit(&mut self, owner: &Caller, submission: Submission, is_permanent: bool) -> Result<(), Refusal> {
        self.cluster.admit(owner, submission, is_permanent)
    }

    pub fn is_live(&self, application: ApplicationId) -> bool {
        self.cluster.applications.contains_key(&application)
    }

    pub fn set_lifetime(&mut self, application: ApplicationId, remaining: Duration) -> Result<(), Refusal> {
        self.cluster.set_expiry(application, self.now + remaining).map(drop)
    }

    pub fn finish(&mut self, application: ApplicationId, status: FinalStatus, cause: String) {
        self.cluster.finish_built_in(application, status, cause);
    }

    pub fn ask(&mut self, application: ApplicationId, requests: &[SchedulingRequest]) -> Result<(), Refusal> {
        self.cluster.set_asks(application, &[], requests)
    }

    /// The launch in the form that its node understands.
    pub fn suit_node(&self, node: &NodeId, launch: LaunchSpec) -> Result<LaunchSpec, String> {
        if self.node(node).is_none_or(|node| node.is_heddle) { Ok(launch) } else { for_stock_node(launch) }
    }

    pub fn launch(&mut self, container: ContainerId, launch: LaunchSpec) {
        self.launches.push((container, launch));
    }

    pub fn release(&mut self, container: ContainerId) {
        self.cluster.release_container(container, "Its service no longer needs it");
    }

    /// Ends a container that cannot be launched. Its end is heard like any other.
    pub fn fail(&mut self, container: ContainerId, cause: &str) {
        self.cluster.stop_container(container, ExitStatus::INVALID, cause);
    }

    /// Has the core hold a stored container until its node is back.
    pub fn expect(&mut self, tenancy: &Tenancy, component: &Component) {
        self.cluster.expect_container(Grant {
            id: tenancy.id,
            node: tenancy.node.clone(),
            http_port: tenancy.http_port,
            resource: component.definition.launch.size.clone(),
            priority: PRIORITY,
            request_id: 0,
            tags: vec![component.name().into()],
            partition: None,
            version: 0,
            is_master: false,
            granted_at: tenancy.granted_at,
        });
    }

    /// Whether a node on the host takes new containers, or is expected back after a restart.
    pub fn is_usable(&self, host: &Arc<str>) -> bool {
        let nodes = &self.cluster.nodes;
        nodes.on_host(host).any(|key| matches!(nodes[key].state, NodeState::Running | NodeState::New))
    }

    /// The address of a node that has just granted a container.
    pub fn ip_of(&self, node: &NodeId) -> IpAddr {
        let origin = self.node(node).and_then(|node| node.origin.as_ref());
        let seen = origin.map_or(IpAddr::from([0, 0, 0, 0]), |origin| origin.address.to_canonical());
        node.host.parse().unwrap_or(seen)
    }

    /// Whether the container's node is in the cluster, and has it or has not said yet.
    pub fn is_ending(&self, tenancy: &Tenancy) -> bool {
        self.node(&tenancy.node).is_some_and(|node| {
            node.origin.is_none()
                || node.containers.get(&tenancy.id).is_some_and(|container| !matches!(container.phase, Phase::Ended))
        })
    }

    /// Whether the container's own node vouches that its processes are gone.
    pub fn is_gone(&self, tenancy: &Tenancy) -> bool {
        self.node(&tenancy.node).is_some() && !self.is_ending(tenancy)
    }

    fn node(&self, id: &NodeId) -> Option<&Node> {
        self.cluster.nodes.key(id).map(|key| &self.cluster.nodes[key])
    }
}
