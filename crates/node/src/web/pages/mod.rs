//! The pages that the manager's and applications' own link to: containers, their processes and their logs.

mod containers;
mod log;
mod search;

use std::sync::Arc;

use axum::Router;
use axum::http::Uri;
use axum::response::Redirect;
use axum::routing::get;
use heddle_model::settings::Address;

use crate::host::Host;

/// `manager` is the manager's web address, to which the frame's links lead on.
pub fn router(manager: Address) -> Router<Arc<Host>> {
    let to_manager = get(move |uri: Uri| async move {
        Redirect::temporary(&format!("//{manager}{}", uri.path_and_query().map_or("/", |target| target.as_str())))
    });
    Router::new()
        .route("/", get(async || Redirect::temporary("/node")))
        .route("/cluster", to_manager.clone())
        .route("/cluster/{*rest}", to_manager)
        .route("/node", get(containers::all))
        .route("/node/", get(containers::all))
        .route("/node/node", get(containers::all))
        .route("/node/allApplications", get(containers::all))
        .route("/node/allContainers", get(containers::all))
        .route("/node/application/{id}", get(containers::all))
        .route("/node/container/{id}", get(containers::one))
        .route("/node/containerlogs/{id}", get(containers::one))
        .route("/node/containerlogs/{id}/{user}", get(containers::one))
        .route("/node/containerlogs/{id}/{user}/", get(containers::one))
        .route("/node/containerlogs/{id}/{user}/{file}", get(log::page))
        .route("/node/containerlogs/{id}/{user}/{file}/", get(log::page))
        .merge(heddle_pages::assets())
}
