//! The master's protocol: register, allocate and finish.

use std::sync::Arc;

use heddle_model::queue::Calculator;
use heddle_model::{
    AllocateReply, AllocateRequest, ApplicationId, ApplicationRecord, ApplicationState, Ask, AttemptId, AttemptState,
    Constraint, ContainerId, ContainerStatus, ExitStatus, FinalStatus, Grant, MasterFarewell, MasterKind,
    MasterRegistration, MasterWelcome, NodeId, Owner, Refusal, RefusalKind, SchedulingRequest, UpdateError, UpdateKind,
    UpdateRequest,
};
use rustc_hash::FxHashSet;

use super::{Application, Completion};
use crate::container::Phase;
use crate::node::{Mark, NodeKey};
use crate::{Cluster, next_response_id, recycle};

const LONGEST_ADDRESS_BYTES: usize = 4096;

type Asks = (Vec<Ask>, Vec<SchedulingRequest>);

/// A registered master's place in the conversation.
pub(crate) struct Session {
    /// Repeated if the master never saw it.
    pub(crate) last_reply: Arc<AllocateReply>,
    /// What the call that `last_reply` answered asked for, the last time that it came.
    last_asks: Asks,
    /// For each completion in `last_reply`, the node that repeats it.
    pub(crate) repeaters: Vec<Option<NodeKey>>,
    /// The key that the master's node tokens are signed with.
    node_key_id: i32,
    constraints: Vec<(Vec<Arc<str>>, Constraint)>,
}

/// A reply, and whose name goes in its tokens.
#[derive(Debug)]
pub struct Allocated<Reply> {
    pub owner: Owner,
    pub reply: Reply,
}

impl Cluster {
    /// `node_key_id` names the key that the owner will sign node tokens with.
    pub fn register_master(
        &mut self,
        attempt: AttemptId,
        registration: MasterRegistration,
        node_key_id: i32,
    ) -> Result<Allocated<MasterWelcome>, Refusal> {
        let id = attempt.application;
        let application = self.calling_master(attempt)?;
        let MasterRegistration { address, constraints } = registration;
        check_address(&address.host)?;
        check_address(&address.tracking_url)?;
        let may_repeat = application.record.master == MasterKind::Unmanaged && application.record.keep_containers;
        match &application.session {
            // Its first answer was lost, or a new process has taken over an unmanaged master's token.
            Some(session) if session.last_reply.response_id == 0 || may_repeat => self.close_session(id),
            Some(_) => {
                let message = format!("Application Master is already registered : {id}");
                return Err(RefusalKind::InvalidMasterRequest.because(message));
            }
            None if application.record.outcome.is_some() => return Err(unregistered(attempt)),
            None => {}
        }
        self.edit_record(id, |record| {
            let attempt = record.current_attempt_mut();
            (attempt.state, attempt.address) = (AttemptState::Running, Some(address));
        });
        let application = self.applications.get_mut(&id).expect("its master is calling");
        let (last_reply, last_asks, repeaters) = Default::default();
        application.session = Some(Session { last_reply, last_asks, repeaters, node_key_id, constraints });
        application.visits.forget_tokens();
        let record = application.record.clone();
        let (mut earlier, mut earlier_containers, mut new_nodes) =
            (application.container_ids(), Vec::new(), Vec::new());
        earlier.retain(|held| may_repeat || held.attempt != attempt);
        self.hand_over(id, &earlier, &mut earlier_containers, &mut new_nodes);
        let reply = MasterWelcome {
            maximum_allocation: self.scheduler.maximum_allocation(Some(id)),
            queue: record.queue.clone(),
            acls: record.acls.clone(),
            earlier_containers,
            new_nodes,
            schedules_vcores: self.settings.scheduler.calculator == Calculator::Dominant,
        };
        Ok(Allocated { owner: record.owner(), reply })
    }

    /// Applies the master's changes, schedules, and answers with all that it has not heard yet.
    pub fn allocate(
        &mut self,
        attempt: AttemptId,
        mut request: AllocateRequest,
        node_key_id: i32,
    ) -> Result<Allocated<Arc<AllocateReply>>, Refusal> {
        let id = attempt.application;
        self.prefetch_for_allocate(id);
        let application = self.calling_master(attempt)?;
        let (owner, has_finished) = (application.record.owner(), application.standing.has_outcome);
        let session = application.session.as_mut().ok_or_else(|| not_registered(attempt))?;
        let expected = session.last_reply.response_id;
        if has_finished {
            // Its other threads may still be calling.
            let reply = AllocateReply { response_id: expected, ..AllocateReply::default() };
            return Ok(Allocated { owner, reply: Arc::new(reply) });
        }
        session.add_constraints(&mut request.scheduling_requests);
        if next_response_id(request.response_id) == expected {
            // The client has merged the call that we answered with whatever it has wanted since.
            let reply = session.last_reply.clone();
            let merged = (request.asks.clone(), request.scheduling_requests.clone());
            let (asks, scheduling_requests) = std::mem::replace(&mut session.last_asks, merged);
            let answered: FxHashSet<&Ask> = asks.iter().collect();
            request.asks.retain(|ask| !answered.contains(ask));
            let answered: FxHashSet<&SchedulingRequest> = scheduling_requests.iter().collect();
            request.scheduling_requests.retain(|ask| !answered.contains(ask));
            self.apply_changes(id, &request)?;
            return Ok(Allocated { owner, reply });
        }
        if request.response_id != expected {
            return Err(RefusalKind::InvalidMasterRequest.because(format!(
                "Invalid responseId in AllocateRequest from application attempt: {attempt}, expect responseId to be \
                 {expected} but get {}",
                request.response_id
            )));
        }
        self.confirm_last_reply(id);
        self.apply_changes(id, &request)?;
        let update_errors = request.updates.into_iter().filter_map(|update| self.request_update(id, update)).collect();
        self.schedule();
        // Scheduling may have preempted this very master.
        self.calling_master(attempt)?;
        let reply = self.next_reply(id, (request.asks, request.scheduling_requests), update_errors, node_key_id);
        Ok(Allocated { owner, reply })
    }

    /// Gives the application the master's verdict. The master then exits by itself, as it still has files to clean up.
    pub fn finish_master(&mut self, attempt: AttemptId, farewell: MasterFarewell) -> Result<(), Refusal> {
        let id = attempt.application;
        let has_finished = |record: &ApplicationRecord| record.state() == ApplicationState::Finished;
        if self.record(id).is_some_and(|record| has_finished(record) && record.current_attempt().id == attempt) {
            return Ok(());
        }
        let application = self.calling_master(attempt)?;
        application.session.as_ref().ok_or_else(|| not_registered(attempt))?;
        check_address(&farewell.tracking_url)?;
        let is_unmanaged = application.record.master == MasterKind::Unmanaged;
        self.conclude(id, ApplicationState::Finished, farewell.status, farewell.diagnostics);
        self.edit_record(id, |record| {
            let attempt = record.current_attempt_mut();
            attempt.state = AttemptState::Finishing;
            attempt.address.get_or_insert_default().tracking_url = farewell.tracking_url;
        });
        if is_unmanaged {
            self.retire(id, AttemptState::Finished);
        } else if farewell.status == FinalStatus::Failed {
            self.await_last_words(id);
        }
        Ok(())
    }

    /// The application whose current master this is. A call is a sign of life.
    fn calling_master(&mut self, attempt: AttemptId) -> Result<&mut Application, Refusal> {
        let application = self.applications.get_mut(&attempt.application);
        let application = application.filter(|one| one.standing.attempt == attempt.number).ok_or_else(|| {
            RefusalKind::AttemptNotFound.because(format!("Application attempt {attempt} has ended, or never existed"))
        })?;
        application.heard_at = self.now;
        Ok(application)
    }

    /// Every change is absolute, so a master that is refused can send all of them again.
    fn apply_changes(&mut self, id: ApplicationId, request: &AllocateRequest) -> Result<(), Refusal> {
        if let Some(foreign) = request.releases.iter().find(|container| container.application() != id) {
            return Err(RefusalKind::Invalid.because(format!("{id} cannot release {foreign}, which is not its own")));
        }
        request.tracking_url.as_deref().map_or(Ok(()), check_address)?;
        self.scheduler.update_asks(id, &request.asks, self.now)?;
        self.scheduler.update_scheduling_requests(id, &request.scheduling_requests, self.now)?;
        self.scheduler.update_blacklist(id, &request.blacklist)?;
        for container in &request.releases {
            self.release(*container);
        }
        let application = self.applications.get_mut(&id).expect("its master is calling");
        application.progress = request.progress;
        self.reports.touch_application(application);
        if let Some(url) = &request.tracking_url
            && application.record.current_attempt().address.as_ref().is_some_and(|one| one.tracking_url != *url)
        {
            self.edit_record(id, |record| {
                record.current_attempt_mut().address.get_or_insert_default().tracking_url.clone_from(url);
            });
        }
        Ok(())
    }

    fn release(&mut self, id: ContainerId) {
        const RELEASED: &str = "Container released by application";
        let application = self.applications.get_mut(&id.application()).expect("its master is calling");
        if application.is_master_container(id) {
            return;
        }
        if id.epoch() == self.epoch || application.containers.contains_key(&id) {
            return self.stop_container(id, ExitStatus::ABORTED, RELEASED);
        }
        // An earlier manager granted it. The master repeats a release until it hears of the end.
        if self.nodes.awaited > 0 {
            application.early_releases.insert(id);
        }
        let status = ContainerStatus::complete(id, ExitStatus::ABORTED, RELEASED);
        application.mailbox.completed.push(Completion { status, node: None });
    }

    fn request_update(&mut self, id: ApplicationId, request: UpdateRequest) -> Option<UpdateError> {
        let container = self.container(request.container).filter(|one| one.grant.id.application() == id);
        let current_version = container.map(|container| container.grant.version);
        let reason = match (container, request.kind, &request.size) {
            (None, ..) => "INVALID_CONTAINER_ID",
            _ if current_version != Some(request.version) => "INCORRECT_CONTAINER_VERSION_ERROR",
            (_, UpdateKind::Promote | UpdateKind::Demote, _) => "EXECUTION_TYPES_NOT_SUPPORTED",
            (Some(container), kind, Some(size))
                if size.fits_in(&container.grant.resource) == (kind == UpdateKind::Decrease) =>
            {
                if self.scheduler.request_resize(request.container, size, self.now).is_ok() {
                    return None;
                }
                "RESOURCE_OUTSIDE_ALLOWED_RANGE"
            }
            _ => "RESOURCE_OUTSIDE_ALLOWED_RANGE",
        };
        Some(UpdateError { request, reason, current_version })
    }

    /// The master has the last reply, so nodes need not repeat the completions in it.
    fn confirm_last_reply(&mut self, id: ApplicationId) {
        let session = self.session(id);
        let (reply, mut repeaters) = (session.last_reply.clone(), std::mem::take(&mut session.repeaters));
        for (status, node) in reply.completed.iter().zip(&repeaters) {
            if let Some(key) = node {
                self.acknowledge(*key, status.id);
            }
        }
        recycle(&mut repeaters);
        self.session(id).repeaters = repeaters;
    }

    fn next_reply(
        &mut self,
        id: ApplicationId,
        asks: Asks,
        update_errors: Vec<UpdateError>,
        node_key_id: i32,
    ) -> Arc<AllocateReply> {
        let application = self.applications.get_mut(&id).expect("its master is calling");
        let mut session = application.session.take().expect("it is registered");
        if std::mem::replace(&mut session.node_key_id, node_key_id) != node_key_id {
            application.visits.forget_tokens();
        }
        let (reply, mailbox) = (Arc::make_mut(&mut session.last_reply), &mut application.mailbox);
        recycle(&mut reply.granted);
        recycle(&mut reply.new_nodes);
        recycle(&mut reply.completed);
        *reply = AllocateReply {
            response_id: next_response_id(reply.response_id),
            granted: std::mem::take(&mut reply.granted),
            new_nodes: std::mem::take(&mut reply.new_nodes),
            completed: std::mem::take(&mut reply.completed),
            headroom: self.scheduler.headroom(id),
            cluster_nodes: self.nodes.active().try_into().unwrap_or(u32::MAX),
            priority: application.record.priority,
            updated_nodes: std::mem::take(&mut mailbox.updated_nodes).into_values().collect(),
            preemption: mailbox.preemption.iter().map(|(id, size)| (*id, size.clone())).collect(),
            updated: std::mem::take(&mut mailbox.updated),
            update_errors,
            earlier_containers: Vec::new(),
        };
        session.repeaters.extend(mailbox.completed.iter().map(|completion| completion.node));
        reply.completed.extend(mailbox.completed.drain(..).map(|completion| completion.status));
        mailbox.completed.shrink_to(reply.completed.capacity());
        let (granted, inherited) = (std::mem::take(&mut mailbox.granted), std::mem::take(&mut mailbox.inherited));
        self.hand_over(id, &granted, &mut reply.granted, &mut reply.new_nodes);
        self.hand_over(id, &inherited, &mut reply.earlier_containers, &mut reply.new_nodes);
        self.scheduler.mark_delivered(id);
        session.last_asks = asks;
        self.applications.get_mut(&id).expect("its master is calling").session.insert(session).last_reply.clone()
    }

    /// Adds the grants of those containers that are still held, and the nodes for which a token must go with them.
    pub(crate) fn hand_over(
        &mut self,
        id: ApplicationId,
        ids: &[ContainerId],
        grants: &mut Vec<Grant>,
        new_nodes: &mut Vec<NodeId>,
    ) {
        let application = self.applications.get_mut(&id).expect("its master is listening");
        grants.reserve_exact(ids.len());
        for id in ids {
            let Some(key) = application.containers.get(id) else { continue };
            let container = self.nodes[*key].containers.get_mut(id).expect("a held container is with its node");
            if matches!(container.phase, Phase::Undelivered) {
                container.phase = Phase::Granted;
            }
            if application.visits.mark(*key, Mark::HasToken) {
                new_nodes.push(container.grant.node.clone());
            }
            grants.push(container.grant.clone());
        }
        if application.containers.capacity() > 4 * application.containers.len() + 32 {
            application.containers.shrink_to(2 * application.containers.len());
        }
    }

    /// Completions that the master may not have seen go back in the mailbox.
    pub(super) fn close_session(&mut self, id: ApplicationId) {
        let application = self.applications.get_mut(&id).expect("a session has an application");
        if let Some(session) = application.session.take() {
            let unconfirmed = session.last_reply.completed.iter().cloned().zip(session.repeaters);
            application.mailbox.completed.splice(..0, unconfirmed.map(|(status, node)| Completion { status, node }));
        }
    }

    fn session(&mut self, id: ApplicationId) -> &mut Session {
        self.applications.get_mut(&id).and_then(|application| application.session.as_mut()).expect("it is registered")
    }
}

impl Session {
    fn add_constraints(&self, requests: &mut [SchedulingRequest]) {
        for request in requests.iter_mut().filter(|request| request.constraint.is_none()) {
            let has_tags = |tags: &[Arc<str>]| {
                tags.len() == request.tags.len() && tags.iter().all(|tag| request.tags.contains(tag))
            };
            request.constraint = self.constraints.iter().find(|(tags, _)| has_tags(tags)).map(|(_, one)| one.clone());
        }
    }
}

fn check_address(text: &str) -> Result<(), Refusal> {
    let message = || format!("a master's host and tracking URL may each have {LONGEST_ADDRESS_BYTES} bytes");
    (text.len() <= LONGEST_ADDRESS_BYTES).then_some(()).ok_or_else(|| RefusalKind::Invalid.because(message()))
}

fn not_registered(attempt: AttemptId) -> Refusal {
    RefusalKind::MasterNotRegistered.because(format!("AM is not registered for known application attempt: {attempt}"))
}

fn unregistered(attempt: AttemptId) -> Refusal {
    RefusalKind::InvalidMasterRequest.because(format!("{attempt} has already unregistered"))
}
