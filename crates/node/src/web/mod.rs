//! The node's web port: YARN's `/ws/v1/node`, and containers' logs for programs and for people.

mod follow;
mod logs;
mod monitoring;
mod pages;

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{any, get};
use axum::{Extension, Json, Router};
use heddle_api::{Versions, node as api};
use heddle_gate::{Parameters, Segments, WebError};
use heddle_model::settings::{Address, Settings};
use heddle_model::{ApplicationId, Caller, ContainerId, RefusalKind};
use serde::Deserialize;

use crate::application::Application;
use crate::container::{Container, Phase};
use crate::holdings::Holdings;
use crate::host::Host;
use crate::tracker::Tracker;

type Reply<T> = Result<Json<T>, WebError>;

pub fn router(host: Arc<Host>, tracker: Arc<Tracker>, settings: &Settings) -> Router {
    Router::new()
        .route("/ws/v1/node", get(info))
        .route("/ws/v1/node/info", get(info))
        .route("/ws/v1/node/apps", get(applications))
        .route("/ws/v1/node/apps/{id}", get(application))
        .route("/ws/v1/node/apps/{id}/logs", get(logs::of_application))
        .route("/ws/v1/node/containers", get(containers))
        .route("/ws/v1/node/containers/{id}", get(container))
        .route("/ws/v1/node/containers/{id}/logs", get(logs::of_container))
        .route("/ws/v1/node/containers/{id}/logs/{file}", get(logs::framed))
        .route("/ws/v1/node/containers/{id}/logs/{file}/raw", get(follow::raw))
        .route("/ws/v1/node/containerlogs/{id}/{file}", get(logs::framed))
        .merge(unsupported())
        .merge(monitoring::router())
        .merge(pages::router(manager_pages(settings)))
        .with_state(Arc::clone(&host))
        .merge(monitoring::readiness_router(host, tracker))
}

/// Parts of YARN's API that Heddle lacks.
fn unsupported() -> Router<Arc<Host>> {
    let paths = [
        ("/ws/v1/node/auxiliaryservices", "the shuffle is the only service, and is built in"),
        ("/ws/v1/node/resources/{name}", "devices are neither found nor isolated"),
        ("/ws/v1/node/yarn/sysfs/{user}/{id}", "only YARN Services' own master uses it"),
    ];
    paths.into_iter().fold(Router::new(), |router, (path, why)| {
        let refusal = RefusalKind::Unsupported.because(format!("{path} is not supported: {why}"));
        router.route(path, any(|| async { WebError::from(refusal) }))
    })
}

/// A manager that listens on every address is where its nodes find it.
fn manager_pages(settings: &Settings) -> Address {
    let address = &settings.manager.web_address;
    let host = settings.node.managers.first().filter(|_| address.is_wildcard()).unwrap_or(address).host.clone();
    Address { host, port: address.port }
}

async fn info(State(host): State<Arc<Host>>) -> Json<api::InfoReply> {
    let (health, capacity, containment) = (host.health(), host.capacity.lock().clone(), &host.settings.containment);
    let versions = Versions::current();
    let custom_types: String = capacity.custom().map(|(name, _)| format!(", {name}")).collect();
    let node_info = api::Info {
        health_report: health.report,
        virtual_memory_mb: (capacity.memory_mb as f64 * containment.virtual_memory_ratio).ceil() as u64,
        memory_mb: capacity.memory_mb,
        vcores: capacity.vcores,
        vmem_check_enabled: containment.enforce_virtual_memory,
        pmem_check_enabled: containment.enforce_physical_memory,
        last_node_update_time: health.checked_at,
        resource_types: format!("memory-mb (unit=Mi), vcores{custom_types}"),
        node_healthy: health.healthy,
        node_manager_version: versions.hadoop_version.clone(),
        node_manager_build_version: versions.hadoop_build_version.clone(),
        node_manager_version_built_on: versions.hadoop_version_built_on.clone(),
        versions,
        id: host.id.clone(),
        node_host_name: host.id.host.to_string(),
        nm_startup_time: host.started_at,
    };
    Json(api::InfoReply { node_info })
}

#[derive(Deserialize)]
struct ApplicationFilter {
    state: Option<String>,
    user: Option<String>,
}

async fn applications(
    State(host): State<Arc<Host>>,
    Parameters(filter): Parameters<ApplicationFilter>,
) -> Reply<api::ApplicationsReply> {
    const STATES: [&str; 6] =
        ["NEW", "INITING", "RUNNING", "FINISHING_CONTAINERS_WAIT", "APPLICATION_RESOURCES_CLEANINGUP", "FINISHED"];
    let state = filter.state.filter(|state| !state.is_empty());
    if let Some(state) = state.as_deref().filter(|state| !STATES.contains(state)) {
        return Err(WebError::new(StatusCode::BAD_REQUEST, format!("{state:?} is not one of {}", STATES.join(", "))));
    }
    let holdings = host.holdings.lock();
    let app = holdings.applications.values().map(|application| describe_application(&holdings, application));
    let app = app
        .filter(|app| state.as_ref().is_none_or(|state| state == app.state))
        .filter(|app| filter.user.as_ref().is_none_or(|user| *user == app.user))
        .collect();
    Ok(Json(api::ApplicationsReply { apps: api::Applications { app } }))
}

async fn application(
    State(host): State<Arc<Host>>,
    Segments(id): Segments<ApplicationId>,
) -> Reply<api::ApplicationReply> {
    let holdings = host.holdings.lock();
    let unknown = || RefusalKind::NotFound.because(format!("app with id {id} not found"));
    Ok(Json(api::ApplicationReply {
        app: describe_application(&holdings, holdings.applications.get(&id).ok_or_else(unknown)?),
    }))
}

fn describe_application(holdings: &Holdings, application: &Application) -> api::Application {
    let containers = || holdings.containers_of(application.id);
    let state = match application.is_finished() {
        false => "RUNNING",
        true if containers().any(|container| container.exit_status().is_none()) => "FINISHING_CONTAINERS_WAIT",
        true => "FINISHED",
    };
    let container_ids = containers().map(|container| container.id).collect();
    api::Application { id: application.id, state, user: application.user.to_string(), container_ids }
}

async fn containers(State(host): State<Arc<Host>>, Extension(caller): Extension<Caller>) -> Json<api::ContainersReply> {
    let mut container = Vec::new();
    for held in host.containers() {
        container.push(describe_container(&host, &caller, &held).await);
    }
    Json(api::ContainersReply { containers: api::Containers { container } })
}

async fn container(
    State(host): State<Arc<Host>>,
    Extension(caller): Extension<Caller>,
    Segments(id): Segments<ContainerId>,
) -> Reply<api::ContainerReply> {
    let container = host.container(id).ok_or_else(|| host.unknown(id))?;
    Ok(Json(api::ContainerReply { container: describe_container(&host, &caller, &container).await }))
}

/// Diagnostics quote the logs, so they are only for those who may read the logs.
async fn describe_container(host: &Host, caller: &Caller, container: &Container) -> api::Container {
    let (status, grant) = (container.status(), container.grant());
    let logs = logs::Logs::find(host, caller, container.id).await.ok();
    let files = match &logs {
        Some(logs) => logs.list().await.unwrap_or_default(),
        None => Vec::new(),
    };
    api::Container {
        id: container.id,
        state: state_of(container),
        exit_code: status.exit_status.0,
        diagnostics: logs.map(|_| status.diagnostics).unwrap_or_default(),
        user: container.owner.user.to_string(),
        memory_mb: grant.resource.memory_mb,
        vcores: grant.resource.vcores,
        execution_type: "GUARANTEED",
        container_logs_link: grant.log_url(host.gate.scheme(), &container.owner.user),
        node_id: host.id.clone(),
        container_log_files: files.into_iter().map(|file| file.name).collect(),
    }
}

fn state_of(container: &Container) -> &'static str {
    match container.phase() {
        Phase::Ended(_) => "DONE",
        _ if container.is_stopping() => "KILLING",
        Phase::Starting => "LOCALIZING",
        Phase::Resting(_) => "RELAUNCHING",
        Phase::Running => "RUNNING",
    }
}
