//! The application-master protocol.

use std::sync::Arc;

use heddle_model::{
    AllocateReply, AllocateRequest, Ask, BlacklistChange, Constraint, ContainerId, Grant, MasterAddress,
    MasterFarewell, MasterRegistration, MasterWelcome, NodeReport, NodeState, Refusal, Resource, UpdateError,
};

use super::basics::write_acls;
use super::{all, each, number, required, signed, strings, texts};
use crate::messages::{self, NodeUpdateKind, ScheduledResource};

impl From<&MasterRegistration> for messages::RegisterMasterRequest {
    fn from(MasterRegistration { address, constraints }: &MasterRegistration) -> Self {
        let constraints = constraints.iter().map(|(tags, constraint)| messages::TaggedConstraint {
            tags: strings(tags),
            constraint: Some(constraint.into()),
        });
        Self {
            host: Some(address.host.clone()),
            rpc_port: Some(address.rpc_port),
            tracking_url: Some(address.tracking_url.clone()),
            constraints: constraints.collect(),
        }
    }
}

impl TryFrom<messages::RegisterMasterRequest> for MasterRegistration {
    type Error = Refusal;

    fn try_from(request: messages::RegisterMasterRequest) -> Result<Self, Refusal> {
        let address = MasterAddress {
            rpc_port: request.rpc_port(),
            host: request.host.unwrap_or_default(),
            tracking_url: request.tracking_url.unwrap_or_default(),
        };
        Ok(Self { address, constraints: all(request.constraints)? })
    }
}

impl TryFrom<messages::TaggedConstraint> for (Vec<Arc<str>>, Constraint) {
    type Error = Refusal;

    fn try_from(entry: messages::TaggedConstraint) -> Result<Self, Refusal> {
        Ok((texts(entry.tags), required(entry.constraint, "placement constraint")?))
    }
}

/// All but the containers, the tokens and the resource types.
pub(crate) fn welcome(welcome: &MasterWelcome) -> messages::RegisterMasterResponse {
    let vcores = welcome.schedules_vcores.then_some(ScheduledResource::Cpu);
    messages::RegisterMasterResponse {
        maximum: Some((&welcome.maximum_allocation).into()),
        acls: write_acls(&welcome.acls),
        queue: Some(welcome.queue.clone()),
        scheduled_resources: each([ScheduledResource::Memory].into_iter().chain(vcores)),
        ..Default::default()
    }
}

impl From<&AllocateRequest> for messages::AllocateRequest {
    fn from(request: &AllocateRequest) -> Self {
        let BlacklistChange { add, remove } = request.blacklist.clone();
        Self {
            asks: each(&request.asks),
            releases: each(request.releases.iter().copied()),
            blacklist: Some(messages::BlacklistChange { additions: add, removals: remove }),
            response_id: Some(request.response_id),
            progress: Some(request.progress),
            updates: each(&request.updates),
            scheduling_requests: each(&request.scheduling_requests),
            tracking_url: request.tracking_url.clone(),
        }
    }
}

impl TryFrom<messages::AllocateRequest> for AllocateRequest {
    type Error = Refusal;

    fn try_from(request: messages::AllocateRequest) -> Result<Self, Refusal> {
        let (response_id, progress) = (request.response_id(), request.progress());
        let blacklist = request.blacklist.unwrap_or_default();
        Ok(Self {
            response_id,
            progress: if progress.is_nan() { 0.0 } else { progress.clamp(0.0, 1.0) },
            asks: all(request.asks)?,
            scheduling_requests: all(request.scheduling_requests)?,
            releases: all(request.releases)?,
            blacklist: BlacklistChange { add: blacklist.additions, remove: blacklist.removals },
            updates: all(request.updates)?,
            tracking_url: request.tracking_url,
        })
    }
}

/// All but the tokens, the completions, and the containers that are new to the master. `container` signs a grant.
pub(crate) fn allocation(
    reply: &AllocateReply,
    container: impl Fn(&Grant) -> messages::Container,
) -> messages::AllocateResponse {
    let updated = reply.updated.iter().map(|(kind, grant)| messages::UpdatedContainer {
        kind: messages::UpdateKind::from(*kind).into(),
        container: container(grant),
    });
    messages::AllocateResponse {
        response_id: Some(reply.response_id),
        granted: Vec::new(),
        completed: Vec::new(),
        headroom: Some((&reply.headroom).into()),
        updated_nodes: reply.updated_nodes.iter().map(|report| node_update(report)).collect(),
        cluster_nodes: Some(signed(reply.cluster_nodes)),
        preemption: (!reply.preemption.is_empty()).then(|| preemption(&reply.preemption)),
        node_tokens: Vec::new(),
        master_token: None,
        priority: Some(reply.priority.into()),
        update_errors: each(&reply.update_errors),
        updated: updated.collect(),
        earlier_containers: Vec::new(),
    }
}

fn node_update(report: &NodeReport) -> messages::NodeReport {
    let kind = match report.state {
        NodeState::New | NodeState::Running => NodeUpdateKind::Usable,
        NodeState::Decommissioning => NodeUpdateKind::Decommissioning,
        _ => NodeUpdateKind::Unusable,
    };
    messages::NodeReport { update_kind: Some(kind.into()), ..report.into() }
}

/// Negotiable, as the capacity scheduler's is: a master may give up other containers of the same sizes instead.
fn preemption(victims: &[(ContainerId, Resource)]) -> messages::Preemption {
    let container = |(id, _): &(ContainerId, _)| messages::PreemptedContainer { container_id: Some((*id).into()) };
    let resource = |(_, size): &(_, Resource)| messages::PreemptedResource {
        request: Some((&Ask::anywhere(0, size.clone(), 1)).into()),
    };
    let negotiable = messages::NegotiableContract {
        resources: victims.iter().map(resource).collect(),
        containers: victims.iter().map(container).collect(),
    };
    messages::Preemption { strict: None, negotiable: Some(negotiable) }
}

impl From<&UpdateError> for messages::UpdateError {
    fn from(error: &UpdateError) -> Self {
        Self {
            reason: Some(error.reason.to_owned()),
            request: Some((&error.request).into()),
            current_version: Some(error.current_version.map_or(-1, signed)),
        }
    }
}

impl From<&MasterFarewell> for messages::FinishMasterRequest {
    fn from(farewell: &MasterFarewell) -> Self {
        Self {
            diagnostics: Some(farewell.diagnostics.clone()),
            tracking_url: Some(farewell.tracking_url.clone()),
            final_status: number::<messages::FinalStatus>(farewell.status),
        }
    }
}

impl From<messages::FinishMasterRequest> for MasterFarewell {
    fn from(request: messages::FinishMasterRequest) -> Self {
        Self {
            status: request.final_status().into(),
            diagnostics: request.diagnostics.unwrap_or_default(),
            tracking_url: request.tracking_url.unwrap_or_default(),
        }
    }
}
