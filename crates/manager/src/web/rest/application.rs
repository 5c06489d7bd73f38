//! Reading and changing applications.

use axum::extract::State;
use axum::response::Response;
use axum::{Extension, Json};
use heddle_api::cluster::{
    Application, ApplicationReply, Attempt, AttemptDetails, AttemptReply, Attempts, AttemptsReply, Container,
    ContainerReply, ContainersReply, PriorityBody, QueueBody, StateBody, StateChange, Timeout, TimeoutBody,
    TimeoutKind, Timeouts, TimeoutsReply,
};
use heddle_gate::{Body, Parameters, Segments, WebError};
use heddle_model::{
    ApplicationId, ApplicationRecord, ApplicationReport, ApplicationState, AttemptId, AttemptRecord, Caller,
    ContainerId, Links, Refusal, RefusalKind, Signal, Timestamp,
};

use super::filter::{record_filter, single};
use super::{Reply, comma_list, large, listing, rooted};
use crate::commands::Right;
use crate::web::{Web, now, off_thread};

/// Fields that `deSelects` may leave out.
const OPTIONAL_FIELDS: [&str; 5] =
    ["resourceRequests", "timeouts", "appNodeLabelExpression", "amNodeLabelExpression", "resourceInfo"];

/// Turns reports into records, without the fields that the caller did not want or may not see.
struct Describer {
    cluster_id: u64,
    links: Links,
    now: Timestamp,
    left_out: Vec<String>,
}

impl Describer {
    fn new(web: &Web, pairs: &[(String, String)]) -> Result<Self, Refusal> {
        let left_out: Vec<String> = comma_list(pairs, "deSelects")?;
        if let Some(unknown) = left_out.iter().find(|field| !OPTIONAL_FIELDS.contains(&field.as_str())) {
            let message = format!("bad deSelects {unknown:?}; use any of {}", OPTIONAL_FIELDS.join(", "));
            return Err(RefusalKind::Invalid.because(message));
        }
        Ok(Self { cluster_id: web.started_at.0, links: web.links.clone(), now: now(), left_out })
    }

    fn describe(&self, report: &ApplicationReport, may_view: bool) -> Application {
        let mut application = Application::new(report, self.cluster_id, &self.links, self.now);
        let is_left_out = |field: &str| self.left_out.iter().any(|name| name == field);
        application.timeouts.take_if(|_| is_left_out("timeouts"));
        application.app_node_label_expression.take_if(|_| is_left_out("appNodeLabelExpression"));
        application.am_node_label_expression.take_if(|_| is_left_out("amNodeLabelExpression"));
        application.resource_info.take_if(|_| is_left_out("resourceInfo"));
        if !may_view {
            application.diagnostics.clear();
            application.master_node_id.clear();
            (application.am_container_logs, application.am_host_http_address, application.am_rpc_address) =
                (None, None, None);
        }
        application
    }
}

pub(super) async fn list(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Parameters(pairs): Parameters<Vec<(String, String)>>,
) -> Result<Response, WebError> {
    let (filter, describer) = (record_filter(&pairs, &web.engine)?, Describer::new(&web, &pairs)?);
    let limit = single(&pairs, "limit")?.map_or(usize::MAX, std::num::NonZero::get);
    let view = web.engine.view().await;
    let hidden = web.hidden_from(&caller, &view).await;
    off_thread(move || {
        // A limit keeps the newest.
        let chosen = view.applications.values().rev().filter(|report| filter.accepts(&report.record)).take(limit);
        let oldest_first = Vec::from_iter(chosen).into_iter().rev();
        listing("app", oldest_first.map(|report| describer.describe(report, !hidden.contains(&report.record.id))))
    })
    .await
}

pub(super) async fn one(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Segments(id): Segments<ApplicationId>,
    Parameters(pairs): Parameters<Vec<(String, String)>>,
) -> Reply<ApplicationReply> {
    let report = web.application(id)?;
    let may_view = web.engine.has_right(&caller, &report.record, Right::View).await;
    Ok(Json(ApplicationReply { app: Describer::new(&web, &pairs)?.describe(&report, may_view) }))
}

pub(super) async fn state(State(web): State<Web>, Segments(id): Segments<ApplicationId>) -> Result<Response, WebError> {
    Ok(rooted("appstate", StateBody { state: web.application(id)?.record.state() }))
}

/// YARN answers 202 while a kill is under way. Here it is over, and stored, before the answer.
pub(super) async fn kill(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Segments(id): Segments<ApplicationId>,
    Body(change): Body<StateChange>,
) -> Result<Response, WebError> {
    if change.state == ApplicationState::Killed {
        web.engine.kill(&caller, id, &change.diagnostics.unwrap_or_default()).await?;
    } else if change.state != web.application(id)?.record.state() {
        return Err(RefusalKind::Invalid.because("the only state that can be asked for is KILLED").into());
    }
    state(State(web), Segments(id)).await
}

pub(super) async fn queue(State(web): State<Web>, Segments(id): Segments<ApplicationId>) -> Result<Response, WebError> {
    Ok(rooted("appqueue", QueueBody { queue: web.application(id)?.record.queue.clone() }))
}

pub(super) async fn set_queue(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Segments(id): Segments<ApplicationId>,
    Body(body): Body<QueueBody>,
) -> Result<Response, WebError> {
    web.engine.move_application(&caller, id, &body.queue).await?;
    queue(State(web), Segments(id)).await
}

pub(super) async fn priority(
    State(web): State<Web>,
    Segments(id): Segments<ApplicationId>,
) -> Result<Response, WebError> {
    Ok(rooted("applicationpriority", PriorityBody { priority: Some(web.application(id)?.record.priority) }))
}

pub(super) async fn set_priority(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Segments(id): Segments<ApplicationId>,
    Body(body): Body<PriorityBody>,
) -> Result<Response, WebError> {
    let wanted = body.priority.ok_or_else(|| RefusalKind::Invalid.because("the body has no priority"))?;
    web.engine.set_priority(&caller, id, wanted).await?;
    priority(State(web), Segments(id)).await
}

pub(super) async fn timeouts(State(web): State<Web>, Segments(id): Segments<ApplicationId>) -> Reply<TimeoutsReply> {
    let timeout = [Timeout::new(&web.application(id)?.record, now())];
    Ok(Json(TimeoutsReply { timeouts: Timeouts { timeout } }))
}

pub(super) async fn timeout(
    State(web): State<Web>,
    Segments((id, _)): Segments<(ApplicationId, TimeoutKind)>,
) -> Reply<TimeoutBody> {
    Ok(Json(TimeoutBody { timeout: Timeout::new(&web.application(id)?.record, now()) }))
}

pub(super) async fn set_timeout(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Segments(id): Segments<ApplicationId>,
    Body(body): Body<TimeoutBody>,
) -> Reply<TimeoutBody> {
    let expiry = body.timeout.expiry()?;
    web.engine.set_expiry(&caller, id, expiry).await?;
    timeout(State(web), Segments((id, body.timeout.kind))).await
}

pub(super) async fn attempts(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Segments(id): Segments<ApplicationId>,
) -> Reply<AttemptsReply> {
    let record = &web.visible_application(&caller, id).await?.record;
    let app_attempt =
        record.attempts.iter().map(|attempt| Attempt::new(attempt, web.links.scheme, record.user())).collect();
    Ok(Json(AttemptsReply { app_attempts: Attempts { app_attempt } }))
}

fn attempt_of(record: &ApplicationRecord, id: AttemptId) -> Result<&AttemptRecord, Refusal> {
    record.attempt(id).ok_or_else(|| RefusalKind::AttemptNotFound.because(format!("{} has no attempt {id}", record.id)))
}

pub(super) async fn attempt(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Segments((id, attempt)): Segments<(ApplicationId, AttemptId)>,
) -> Reply<AttemptReply> {
    let record = &web.visible_application(&caller, id).await?.record;
    Ok(Json(AttemptReply { app_attempt: AttemptDetails::new(attempt_of(record, attempt)?, &web.links) }))
}

pub(super) async fn containers(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Segments((id, attempt)): Segments<(ApplicationId, AttemptId)>,
) -> Result<Response, WebError> {
    let record = &web.visible_application(&caller, id).await?.record;
    // Containers that outlive an attempt belong to the next.
    let is_current = attempt_of(record, attempt)?.id == record.current_attempt().id;
    let reports = if is_current { web.engine.step(|cluster| cluster.application_containers(id)) } else { Vec::new() };
    let (scheme, now) = (web.links.scheme, now());
    let reply = large(move || ContainersReply {
        container: reports.iter().map(|one| Container::new(one, scheme, now)).collect(),
    });
    let mut response = reply.await?;
    response.extensions_mut().insert(heddle_gate::XmlRoot("containers"));
    Ok(response)
}

pub(super) async fn container(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Segments((id, attempt, container)): Segments<(ApplicationId, AttemptId, ContainerId)>,
) -> Reply<ContainerReply> {
    attempt_of(&web.visible_application(&caller, id).await?.record, attempt)?;
    if container.application() != id {
        return Err(RefusalKind::ContainerNotFound.because(format!("{container} is not of {id}")).into());
    }
    let report = web.engine.step(|cluster| cluster.container_report(container))?;
    Ok(Json(ContainerReply { container: Container::new(&report, web.links.scheme, now()) }))
}

pub(super) async fn signal(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Segments((container, signal)): Segments<(ContainerId, String)>,
) -> Result<(), WebError> {
    let signal: Signal = signal.parse()?;
    Ok(web.engine.signal(&caller, container, signal).await?)
}
