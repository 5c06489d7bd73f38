//! The operator's pages, at the addresses that YARN's have. They need nothing from the network, and work without
//! scripts.

mod application;
mod applications;
mod cluster;
mod nodes;
mod parts;
mod queues;
mod services;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::response::Redirect;
use axum::routing::{get, post};
use heddle_gate::Segments;
use heddle_model::{AttemptId, ContainerId};
use serde::Deserialize;

use super::Web;

const ICON: &str = r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16"><path d="M3 1v14M8 1v14M13 1v14M1 8h14" stroke="#3d7fcf" stroke-width="2"/></svg>"##;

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
    let asset =
        |kind: &'static str, content: &'static str| get(move || async move { ([(CONTENT_TYPE, kind)], content) });
    let to_application = |id| Redirect::to(&format!("/cluster/app/{id}"));
    Router::new()
        .route("/", get(async || Redirect::to("/cluster")))
        .route("/cluster", get(cluster::page))
        .route("/cluster/", get(cluster::page))
        .route("/cluster/cluster", get(cluster::page))
        .route("/cluster/apps", get(applications::page))
        .route("/cluster/apps/{state}", get(applications::in_state))
        .route("/cluster/app/{id}", get(application::page))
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
        .route("/cluster/nodes", get(nodes::page))
        .route("/cluster/nodes/{state}", get(nodes::in_state))
        .route("/cluster/node/{id}", get(nodes::one))
        .route("/static/style.css", asset("text/css", include_str!("style.css")))
        .route("/static/live.js", asset("text/javascript", include_str!("live.js")))
        .route("/static/icon.svg", asset("image/svg+xml", ICON))
}
