//! The port of clients: submitting, inspecting and changing applications, and reading nodes and queues.

use std::sync::Arc;
use std::time::SystemTime;

use heddle_gate::{Port, audit};
use heddle_model::settings::ManagerSettings;
use heddle_model::{
    ApplicationRecord, ApplicationReport, AttemptId, Caller, ContainerId, Links, MasterKind, NodeState, RecordFilter,
    Refusal, RefusalKind,
};
use heddle_wire::Written;
use heddle_wire::convert::{self, ApplicationFilter, NodeLabel, ReportContext};
use heddle_wire::messages::{self, Empty};
use heddle_wire::protocol::client::{self, Handler};
use heddle_wire::rpc::{Accepts, Call, DenialLog, Peer, Reply, Security, Service};
use heddle_wire::token::{Password, delegation_token};

use super::admit;
use crate::commands::Right;
use crate::engine::Engine;
use crate::keys::Keys;

pub(crate) struct ClientPort {
    engine: Engine,
    keys: Keys,
    links: Links,
}

impl ClientPort {
    pub(crate) fn new(engine: Engine, keys: Keys, settings: &ManagerSettings) -> Self {
        Self { engine, keys, links: settings.links() }
    }

    fn context(&self) -> ReportContext<'_> {
        ReportContext { links: &self.links, now: SystemTime::now().into() }
    }

    /// As on YARN, everyone sees that an application exists, and only those with the right see into it.
    async fn report(&self, caller: &Caller, report: &ApplicationReport) -> messages::ApplicationReport {
        let mut message = self.context().application(report);
        if !self.engine.has_right(caller, &report.record, Right::View).await {
            let hidden = || Some("N/A".to_owned());
            (message.host, message.rpc_port, message.diagnostics) = (hidden(), Some(-1), hidden());
            (message.tracking_url, message.original_tracking_url) = (hidden(), hidden());
        } else if report.record.outcome.is_none() && self.engine.gate().has_kerberos() {
            let attempt = report.record.current_attempt().id;
            message.client_token = Some(self.keys.signer().issuer.client_token(attempt, &caller.user));
        }
        message
    }

    async fn attempt_record(&self, caller: &Caller, id: AttemptId) -> Result<Arc<ApplicationRecord>, Refusal> {
        let record = self.engine.authorize(caller, id.application, Right::View).await?;
        match record.attempt(id) {
            Some(_) => Ok(record),
            None => {
                Err(RefusalKind::AttemptNotFound
                    .because(format!("ApplicationAttempt with id '{id}' doesn't exist in RM.")))
            }
        }
    }
}

impl Service for ClientPort {
    type Token = String;
    type Session = Caller;

    const DENIAL_LOG: DenialLog = audit::refused;

    fn accepts(&self) -> Accepts {
        if self.engine.gate().has_kerberos() { Accepts::TokensOrNames } else { Accepts::Names }
    }

    fn security(&self) -> &Security {
        self.engine.gate().security()
    }

    fn read_token(&self, identifier: &[u8]) -> Result<(String, Password), Refusal> {
        self.engine.read_token(identifier)
    }

    fn user(caller: &Caller) -> Option<&str> {
        Some(&caller.user)
    }

    fn admit(&self, peer: Peer<String>) -> impl Future<Output = Result<Caller, Refusal>> + Send {
        admit(self.engine.gate(), Port::Client, peer)
    }

    fn call(&self, caller: &Caller, call: Call) -> impl Future<Output = Reply> + Send {
        // Boxed, as each wrapper would otherwise copy a future as large as the largest method's.
        self.engine.gate().paced(caller, Box::pin(client::dispatch(self, caller, call)))
    }
}

impl Handler for ClientPort {
    async fn get_new_application(&self, _: &Caller, _: Empty) -> Result<messages::NewApplicationResponse, Refusal> {
        let (id, maximum) =
            self.engine.step(|cluster| (cluster.new_application_id(), cluster.scheduler().maximum_allocation(None)));
        Ok(messages::NewApplicationResponse { application_id: Some(id.into()), maximum: Some((&maximum).into()) })
    }

    async fn submit_application(&self, caller: &Caller, request: messages::SubmitRequest) -> Result<Empty, Refusal> {
        self.engine.submit(caller, request.try_into()?).await.map(|()| Empty {})
    }

    async fn get_application_report(
        &self,
        caller: &Caller,
        request: messages::ApplicationRequest,
    ) -> Result<messages::ApplicationResponse, Refusal> {
        let id = request.try_into()?;
        let report = self.engine.step(|cluster| cluster.application_report(id))?;
        let (mut message, record) = (self.report(caller, &report).await, &report.record);
        if record.master == MasterKind::Unmanaged && record.outcome.is_none() && *caller.user == *record.user() {
            message.master_token = Some(self.keys.signer().issuer.master_token(record.current_attempt().id));
        }
        Ok(messages::ApplicationResponse { report: Some(message) })
    }

    async fn get_applications(
        &self,
        caller: &Caller,
        request: messages::ApplicationsRequest,
    ) -> Result<Written, Refusal> {
        let only_viewable = request.scope() == messages::ApplicationsScope::Viewable;
        let (filter, view) = (ApplicationFilter::try_from(request)?, self.engine.view().await);
        let (mut response, mut listed) = (Written::default(), 0);
        for report in view.applications.values().filter(|report| filter.matches(&report.record, caller)) {
            if listed >= filter.limit() {
                break;
            }
            if !only_viewable || self.engine.has_right(caller, &report.record, Right::View).await {
                response.add_application(&self.report(caller, report).await);
                listed += 1;
            }
        }
        Ok(response)
    }

    async fn force_kill_application(
        &self,
        caller: &Caller,
        request: messages::KillRequest,
    ) -> Result<messages::KillResponse, Refusal> {
        let (id, note) = request.try_into()?;
        self.engine.kill(caller, id, &note).await.map(|()| messages::KillResponse { completed: Some(true) })
    }

    async fn fail_application_attempt(
        &self,
        caller: &Caller,
        request: messages::AttemptRequest,
    ) -> Result<Empty, Refusal> {
        self.engine.fail_attempt(caller, request.try_into()?).await.map(|()| Empty {})
    }

    async fn move_application_across_queues(
        &self,
        caller: &Caller,
        request: messages::MoveRequest,
    ) -> Result<Empty, Refusal> {
        let (id, queue) = request.try_into()?;
        self.engine.move_application(caller, id, &queue).await.map(|()| Empty {})
    }

    async fn update_application_priority(
        &self,
        caller: &Caller,
        request: messages::PriorityRequest,
    ) -> Result<messages::PriorityResponse, Refusal> {
        let (id, priority) = request.try_into()?;
        Ok(messages::PriorityResponse { priority: Some(self.engine.set_priority(caller, id, priority).await?.into()) })
    }

    async fn update_application_timeouts(
        &self,
        caller: &Caller,
        request: messages::TimeoutsRequest,
    ) -> Result<messages::TimeoutsResponse, Refusal> {
        let (id, expiry) = request.try_into()?;
        Ok(Some(self.engine.set_expiry(caller, id, expiry).await?).into())
    }

    async fn get_application_attempt_report(
        &self,
        caller: &Caller,
        request: messages::AttemptRequest,
    ) -> Result<messages::AttemptResponse, Refusal> {
        let id = request.try_into()?;
        let record = self.attempt_record(caller, id).await?;
        Ok(messages::AttemptResponse {
            report: record.attempt(id).map(|attempt| self.context().attempt(&record, attempt)),
        })
    }

    async fn get_application_attempts(
        &self,
        caller: &Caller,
        request: messages::ApplicationRequest,
    ) -> Result<messages::AttemptsResponse, Refusal> {
        let record = self.engine.authorize(caller, request.try_into()?, Right::View).await?;
        let reports = record.attempts.iter().map(|attempt| self.context().attempt(&record, attempt)).collect();
        Ok(messages::AttemptsResponse { reports })
    }

    async fn get_container_report(
        &self,
        caller: &Caller,
        request: messages::ContainerRequest,
    ) -> Result<messages::ContainerResponse, Refusal> {
        let id = ContainerId::try_from(request)?;
        self.attempt_record(caller, id.attempt).await?;
        let report = self.engine.step(|cluster| cluster.container_report(id))?;
        Ok(messages::ContainerResponse { report: Some(self.context().container(&report)) })
    }

    async fn get_containers(
        &self,
        caller: &Caller,
        request: messages::AttemptRequest,
    ) -> Result<messages::ContainersResponse, Refusal> {
        let id = request.try_into()?;
        let is_current = self.attempt_record(caller, id).await?.current_attempt().id == id;
        let held = self.engine.step(|cluster| cluster.application_containers(id.application));
        let (held, context) =
            (held.iter().filter(|report| is_current || report.grant.id.attempt == id), self.context());
        Ok(messages::ContainersResponse { reports: held.map(|report| context.container(report)).collect() })
    }

    async fn signal_to_container(&self, caller: &Caller, request: messages::SignalRequest) -> Result<Empty, Refusal> {
        let (id, signal) = request.try_into()?;
        self.engine.signal(caller, id, signal).await.map(|()| Empty {})
    }

    async fn get_delegation_token(
        &self,
        caller: &Caller,
        request: messages::DelegationTokenRequest,
    ) -> Result<messages::DelegationTokenResponse, Refusal> {
        let record = self.engine.issue_token(caller, request.renewer()).await?;
        Ok(messages::DelegationTokenResponse { token: Some(delegation_token(&record)) })
    }

    async fn renew_delegation_token(
        &self,
        caller: &Caller,
        request: messages::TokenRequest,
    ) -> Result<messages::RenewalResponse, Refusal> {
        let expiry = self.engine.renew_token(caller, &request.token.unwrap_or_default()).await?;
        Ok(messages::RenewalResponse { expires_at: Some(expiry.0) })
    }

    async fn cancel_delegation_token(
        &self,
        caller: &Caller,
        request: messages::TokenRequest,
    ) -> Result<Empty, Refusal> {
        self.engine.cancel_token(caller, &request.token.unwrap_or_default()).await.map(|()| Empty {})
    }

    async fn get_cluster_metrics(&self, _: &Caller, _: Empty) -> Result<messages::ClusterMetricsResponse, Refusal> {
        Ok(convert::cluster_metrics(self.engine.nodes().await.values().map(|node| node.state)))
    }

    async fn get_cluster_nodes(
        &self,
        _: &Caller,
        request: messages::NodesRequest,
    ) -> Result<messages::NodesResponse, Refusal> {
        let (states, nodes) = (Vec::<NodeState>::try_from(request)?, self.engine.nodes().await);
        let reports = nodes.values().filter(|node| states.contains(&node.state)).map(|node| (&**node).into());
        Ok(messages::NodesResponse { reports: reports.collect() })
    }

    async fn get_queue_info(
        &self,
        caller: &Caller,
        request: messages::QueueRequest,
    ) -> Result<messages::QueueResponse, Refusal> {
        let levels = if request.recursive() { usize::MAX } else { 1 };
        let levels = if request.include_children() { levels } else { 0 };
        let queues = self.engine.queue_reports(request.queue(), levels).await?;
        let top = queues.first().ok_or_else(|| RefusalKind::NotFound.because("the queue has just been removed"))?;
        let counters = self.engine.step(|cluster| cluster.queue_counters());
        let mut info = convert::queue_info(top, &queues, &counters);
        if request.include_applications() {
            let filter = RecordFilter { queues: vec![top.path.clone()], ..RecordFilter::default() };
            let view = self.engine.view().await;
            for report in
                view.applications.values().filter(|it| it.record.outcome.is_none() && filter.accepts(&it.record))
            {
                if self.engine.has_right(caller, &report.record, Right::View).await {
                    info.applications.push(self.context().application(report));
                }
            }
        }
        Ok(messages::QueueResponse { queue: Some(info) })
    }

    async fn get_queue_user_acls(&self, caller: &Caller, _: Empty) -> Result<messages::QueueRightsResponse, Refusal> {
        let access = self.engine.step(|cluster| cluster.scheduler().queue_access(caller));
        let queues =
            access.iter().map(|queue| convert::queue_rights(&queue.path, queue.may_submit, queue.may_administer));
        Ok(messages::QueueRightsResponse { queues: queues.collect() })
    }

    async fn get_cluster_node_labels(&self, _: &Caller, _: Empty) -> Result<messages::ClusterLabelsResponse, Refusal> {
        let labels = self.engine.step(|cluster| cluster.labels().clone());
        Ok(labels.into_iter().map(|(name, exclusive)| NodeLabel { name: name.to_string(), exclusive }).collect())
    }

    async fn get_node_to_labels(&self, _: &Caller, _: Empty) -> Result<messages::LabelsOfNodesResponse, Refusal> {
        Ok(self.engine.step(|cluster| cluster.labelled_nodes()).iter().map(|(node, label)| (node, &**label)).collect())
    }

    async fn get_labels_to_nodes(
        &self,
        _: &Caller,
        request: messages::NodesOfLabelsRequest,
    ) -> Result<messages::NodesOfLabelsResponse, Refusal> {
        let nodes = self.engine.step(|cluster| cluster.labelled_nodes());
        Ok(request.answer(nodes.iter().map(|(node, label)| (node, &**label))))
    }

    async fn get_resource_type_info(&self, _: &Caller, _: Empty) -> Result<messages::ResourceTypesResponse, Refusal> {
        let settings = self.engine.step(|cluster| cluster.settings().clone());
        Ok(messages::ResourceTypesResponse { types: convert::resource_types(&settings.scheduler.resource_types) })
    }
}
