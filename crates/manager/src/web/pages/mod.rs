//! The operator's pages, at the addresses that YARN's have.

mod application;
mod applications;
mod chart;
mod cluster;
mod node;
mod nodes;
mod queues;
mod services;
mod timeline;
mod waiting;

use axum::Router;
use axum::response::Redirect;
use axum::routing::{get, post};
use heddle_gate::Segments;
use heddle_model::{AttemptId, ContainerId};
use serde::Deserialize;

use super::Web;

/// The query of a page that lists things.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Listing {
    search: String,
    state: String,
    queue: String,
    page: usize,
}

pub(super) fn router() -> Router<Web> {
    let to_application = |id| Redirect::to(&application::link(id));
    let to = |path: &'static str| get(async move || Redirect::to(path));
    Router::new()
        .route("/", to("/cluster"))
        .route("/ui2", to("/cluster"))
        .route("/ui2/", to("/cluster"))
        .route("/ui2/index.html", to("/cluster"))
        .route("/cluster", get(cluster::page))
        .route("/cluster/", get(cluster::page))
        .route("/cluster/cluster", get(cluster::page))
        .route("/cluster/apps", get(applications::page))
        .route("/cluster/apps/", get(applications::page))
        .route("/cluster/apps/{state}", get(applications::in_state))
        .route("/cluster/app/{id}", get(application::page))
        .route("/cluster/app/{id}/", get(application::page))
        .route("/cluster/app/{id}/kill", post(application::kill))
        .route("/cluster/appattempt/{id}", get(async move |Segments::<AttemptId>(id)| to_application(id.application)))
        .route(
            "/cluster/container/{id}",
            get(async move |Segments::<ContainerId>(id)| to_application(id.application())),
        )
        .route("/cluster/services", get(services::page))
        .route("/cluster/service/{user}/{name}", get(services::one))
        .route("/cluster/service/{user}/{name}/flex", post(services::flex))
        .route("/cluster/scheduler", get(queues::page))
        .route("/cluster/nodelabels", to("/cluster/nodes"))
        .route("/cluster/nodes", get(nodes::page))
        .route("/cluster/nodes/", get(nodes::page))
        .route("/cluster/nodes/{state}", get(nodes::in_state))
        .route("/cluster/node/{id}", get(node::page))
        .route("/cluster/node/{id}/drain", post(node::drain))
        .route("/cluster/node/{id}/resume", post(node::resume))
        .route("/cluster/node/{id}/visit", get(node::visit))
        .merge(heddle_pages::assets())
}
