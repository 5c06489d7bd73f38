//! The port behind Hadoop's `rmadmin`.

use std::sync::Arc;

use heddle_cluster::Cluster;
use heddle_gate::{Port, audit};
use heddle_model::settings::{GuardedProtocol, Loader, Settings};
use heddle_model::{Caller, Refusal, RefusalKind};
use heddle_wire::convert::NodeLabel;
use heddle_wire::messages::{self, Empty};
use heddle_wire::protocol::admin::{self, Handler};
use heddle_wire::protocol::availability;
use heddle_wire::rpc::{Accepts, Call, DenialLog, Peer, Reply, Security, Service};
use heddle_wire::token::Password;

use super::{SecretLogin, admit};
use crate::office::{Absence, Office};
use crate::succession::reload;

/// Unlike the other ports it outlasts terms, as a standby must say that it is one.
pub(crate) struct AdminPort {
    login: SecretLogin,
    pub(super) office: Arc<Office>,
    loader: Loader,
}

impl AdminPort {
    pub(crate) fn new(office: Arc<Office>, loader: Loader) -> Self {
        Self { login: SecretLogin::of(&office.gate), office, loader }
    }

    async fn dispatch(&self, caller: &Caller, call: Call) -> Reply {
        if call.is_for(availability::NAME) {
            let address = caller.address.expect("an admitted caller has an address");
            return match self.office.gate.check_policy(GuardedProtocol::Availability, address, || caller.clone()).await
            {
                Ok(()) => availability::dispatch(self, caller, call).await,
                Err(refusal) => refusal.into(),
            };
        }
        let reply = match self.office.term().await {
            Ok(term) => term.tenure.during(admin::dispatch(self, caller, call)).await.ok_or(Absence::InDoubt),
            Err(absence) => Err(absence),
        };
        reply.unwrap_or_else(|absence| Refusal::from(absence).into())
    }

    /// `action` completes "may not ...".
    async fn change(
        &self,
        caller: &Caller,
        action: &str,
        command: impl FnOnce(&mut Cluster) -> Result<(), Refusal>,
    ) -> Result<Empty, Refusal> {
        self.office.current()?.engine.administer(caller, action, "the cluster", command).await.map(|()| Empty {})
    }

    /// Reads the configuration exactly as a start does, and applies a part of it.
    async fn refresh(
        &self,
        caller: &Caller,
        action: &str,
        apply: impl FnOnce(&mut Cluster, &Settings) -> Result<(), Refusal>,
    ) -> Result<Empty, Refusal> {
        self.office.gate.require_administrator(caller, action).await?;
        let settings = reload(&self.loader).await;
        let settings = settings.map_err(|why| RefusalKind::Invalid.because(format!("nothing was changed: {why}")))?;
        self.change(caller, action, |cluster| apply(cluster, &settings)).await
    }

    async fn refresh_access(&self, caller: &Caller) -> Result<Empty, Refusal> {
        self.refresh(caller, "refresh the access settings", |_, settings| {
            self.office.gate.refresh(&settings.access);
            Ok(())
        })
        .await
    }
}

impl Service for AdminPort {
    type Token = String;
    type Session = Caller;

    const DENIAL_LOG: DenialLog = audit::refused;

    fn accepts(&self) -> Accepts {
        self.login.accepts()
    }

    fn security(&self) -> &Security {
        self.office.gate.security()
    }

    fn read_token(&self, identifier: &[u8]) -> Result<(String, Password), Refusal> {
        self.login.read_token(identifier)
    }

    fn user(caller: &Caller) -> Option<&str> {
        Some(&caller.user)
    }

    fn admit(&self, peer: Peer<String>) -> impl Future<Output = Result<Caller, Refusal>> + Send {
        admit(&self.office.gate, Port::Admin, peer)
    }

    fn call(&self, caller: &Caller, call: Call) -> impl Future<Output = Reply> + Send {
        self.office.gate.paced(caller, self.dispatch(caller, call))
    }
}

impl Handler for AdminPort {
    async fn refresh_queues(&self, caller: &Caller, _: Empty) -> Result<Empty, Refusal> {
        self.refresh(caller, "refresh queues", |cluster, settings| cluster.refresh_queues(&settings.manager)).await
    }

    async fn refresh_cluster_max_priority(&self, caller: &Caller, _: Empty) -> Result<Empty, Refusal> {
        self.refresh(caller, "refresh the maximum priority", |cluster, settings| {
            let mut current = (**cluster.settings()).clone();
            current.scheduler.maximum_priority = settings.manager.scheduler.maximum_priority;
            cluster.refresh_queues(&current)
        })
        .await
    }

    async fn refresh_nodes(&self, caller: &Caller, request: messages::RefreshNodesRequest) -> Result<Empty, Refusal> {
        let (how, term) = (request.try_into()?, self.office.current()?);
        self.refresh(caller, "refresh nodes", |cluster, Settings { manager, .. }| {
            term.topology.refresh(manager.topology.clone());
            cluster.refresh_hosts(manager.hosts.clone(), how);
            Ok(())
        })
        .await
    }

    async fn check_for_decommissioning_nodes(
        &self,
        caller: &Caller,
        _: Empty,
    ) -> Result<messages::DecommissioningNodesResponse, Refusal> {
        self.office.gate.require_administrator(caller, "list decommissioning nodes").await?;
        let nodes = self.office.current()?.engine.step(|cluster| cluster.draining_nodes());
        Ok(messages::DecommissioningNodesResponse { node_ids: nodes.iter().map(Into::into).collect() })
    }

    async fn refresh_nodes_resources(&self, caller: &Caller, _: Empty) -> Result<Empty, Refusal> {
        self.refresh(caller, "refresh nodes' resources", |cluster, settings| {
            cluster.refresh_node_capacities(settings.manager.node_capacities.clone())
        })
        .await
    }

    async fn update_node_resource(
        &self,
        caller: &Caller,
        request: messages::NodeResourcesRequest,
    ) -> Result<Empty, Refusal> {
        let capacities = request.try_into()?;
        self.change(caller, "set nodes' resources", |cluster| cluster.set_node_capacities(capacities)).await
    }

    async fn refresh_super_user_groups_configuration(&self, caller: &Caller, _: Empty) -> Result<Empty, Refusal> {
        self.refresh_access(caller).await
    }

    async fn refresh_user_to_groups_mappings(&self, caller: &Caller, _: Empty) -> Result<Empty, Refusal> {
        self.refresh_access(caller).await
    }

    async fn refresh_admin_acls(&self, caller: &Caller, _: Empty) -> Result<Empty, Refusal> {
        self.refresh_access(caller).await
    }

    async fn refresh_service_acls(&self, caller: &Caller, _: Empty) -> Result<Empty, Refusal> {
        self.refresh_access(caller).await
    }

    async fn get_groups_for_user(
        &self,
        _: &Caller,
        request: messages::GroupsRequest,
    ) -> Result<messages::GroupsResponse, Refusal> {
        Ok(messages::GroupsResponse { groups: self.office.gate.caller(request.user()).await.groups.to_vec() })
    }

    async fn add_to_cluster_node_labels(
        &self,
        caller: &Caller,
        request: messages::AddLabelsRequest,
    ) -> Result<Empty, Refusal> {
        let labels: Vec<NodeLabel> = request.try_into()?;
        let labels: Vec<_> = labels.into_iter().map(|label| (label.name, label.exclusive)).collect();
        self.change(caller, "add labels", |cluster| cluster.add_labels(&labels)).await
    }

    async fn remove_from_cluster_node_labels(
        &self,
        caller: &Caller,
        request: messages::RemoveLabelsRequest,
    ) -> Result<Empty, Refusal> {
        self.change(caller, "remove labels", |cluster| cluster.remove_labels(&request.names)).await
    }

    async fn replace_labels_on_nodes(
        &self,
        caller: &Caller,
        request: messages::ReplaceLabelsRequest,
    ) -> Result<Empty, Refusal> {
        let nodes_must_exist = request.fail_on_unknown_nodes();
        let changes = request.try_into()?;
        self.change(caller, "label nodes", |cluster| cluster.replace_labels(changes, nodes_must_exist)).await
    }
}
