//! For monitoring systems: Prometheus series, health, and the `/jmx` bean that YARN's dashboards read.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use futures_util::FutureExt;
use heddle_api::monitoring::{BeanQuery, Exposition};
use heddle_gate::{Parameters, WebError};
use heddle_model::{RefusalKind, Resource};
use serde_json::{Value, json};

use crate::container::Phase;
use crate::host::Host;
use crate::monitor::Endings;
use crate::tracker::Tracker;

pub fn router() -> Router<Arc<Host>> {
    Router::new()
        .route("/metrics", get(prometheus))
        .route("/prom", get(prometheus))
        .route("/jmx", get(beans))
        .route("/health", get(health))
}

/// `/ready`: a manager has accepted the node, and the node takes new work.
pub fn readiness_router(host: Arc<Host>, tracker: Arc<Tracker>) -> Router {
    let ready = move || async move {
        let unknown = || RefusalKind::Unavailable.because("the node has not registered with a manager");
        tracker.registered().now_or_never().ok_or_else(unknown)?;
        health(State(host)).await
    };
    Router::new().route("/ready", get(ready))
}

/// Derived from what the node holds at one moment, so that no gauge can drift.
struct Gauges {
    starting: usize,
    running: usize,
    allocated: Resource,
    capacity: Resource,
    endings: Endings,
}

impl Gauges {
    fn of(host: &Host) -> Self {
        let mut containers = host.containers();
        containers.retain(|container| container.exit_status().is_none());
        let starting = containers.iter().filter(|container| container.phase() == Phase::Starting).count();
        let allocated = containers.iter().fold(Resource::default(), |sum, held| sum + &held.grant().resource);
        let capacity = host.capacity.lock().clone();
        Self { starting, running: containers.len() - starting, allocated, capacity, endings: *host.endings.lock() }
    }
}

async fn health(State(host): State<Arc<Host>>) -> Result<&'static str, WebError> {
    let health = host.health();
    if health.healthy { Ok("ok\n") } else { Err(RefusalKind::Unavailable.because(health.report).into()) }
}

async fn prometheus(State(host): State<Arc<Host>>) -> impl IntoResponse {
    let Gauges { starting, running, allocated, capacity, endings } = Gauges::of(&host);
    let used = host.readings.lock().containers;
    let mut out = Exposition::default();
    out.family("heddle_node_healthy", "1 if the node takes new work.").series(&[], u8::from(host.health().healthy));
    out.family("heddle_node_containers", "Containers that have not ended.")
        .series(&[("state", "starting")], starting)
        .series(&[("state", "running")], running);
    out.family("heddle_node_containers_ended_total", "Containers that have ended since the daemon started.")
        .series(&[("outcome", "succeeded")], endings.succeeded)
        .series(&[("outcome", "failed")], endings.failed)
        .series(&[("outcome", "killed")], endings.killed);
    out.family("heddle_node_memory_bytes", "Memory for containers. The use is absent until it is measured.")
        .series(&[("kind", "capacity")], capacity.memory_mb << 20)
        .series(&[("kind", "allocated")], allocated.memory_mb << 20);
    if let Some(used) = used {
        out.series(&[("kind", "used")], used.memory_mb << 20);
    }
    out.family("heddle_node_cores", "Cores for containers. The use is absent until it is measured.")
        .series(&[("kind", "capacity")], capacity.vcores)
        .series(&[("kind", "allocated")], allocated.vcores);
    if let Some(millicores) = used.and_then(|used| used.millicores) {
        out.series(&[("kind", "used")], f64::from(millicores) / 1000.0);
    }
    out.family("heddle_node_cache_bytes", "The size of localized files.").series(&[], host.cache.bytes());
    out.family("heddle_node_bad_folders", "Folders that are full or failing.")
        .series(&[("kind", "local")], host.local_folders.bad_count())
        .series(&[("kind", "log")], host.log_folders.bad_count());
    crate::latency::write(&mut out);
    ([(header::CONTENT_TYPE, Exposition::CONTENT_TYPE)], out.finish())
}

async fn beans(State(host): State<Arc<Host>>, Parameters(query): Parameters<BeanQuery>) -> Json<Value> {
    let Gauges { starting, running, allocated, capacity, endings } = Gauges::of(&host);
    let available = capacity.saturating_sub(&allocated);
    let metrics = query.bean("NodeManager", "NodeManagerMetrics", || {
        json!({
            "ContainersLaunched": (starting + running) as u64 + endings.succeeded + endings.failed + endings.killed,
            "ContainersCompleted": endings.succeeded,
            "ContainersFailed": endings.failed,
            "ContainersKilled": endings.killed,
            "ContainersIniting": starting,
            "ContainersRunning": running,
            "AllocatedContainers": starting + running,
            "AllocatedGB": allocated.memory_mb.div_ceil(1024),
            "AvailableGB": available.memory_mb / 1024,
            "AllocatedVCores": allocated.vcores,
            "AvailableVCores": available.vcores,
            "BadLocalDirs": host.local_folders.bad_count(),
            "BadLogDirs": host.log_folders.bad_count(),
        })
    });
    Json(json!({ "beans": Vec::from_iter(metrics) }))
}
