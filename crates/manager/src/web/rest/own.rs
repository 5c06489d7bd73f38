//! The endpoints that YARN lacks.

use axum::extract::State;
use axum::response::Response;
use axum::{Extension, Json};
use heddle_api::own::{Explanation, Found, LogPlaces};
use heddle_gate::{Parameters, Segments, WebError};
use heddle_model::{ApplicationId, Caller};
use serde::Deserialize;

use super::{Reply, large};
use crate::web::{Web, off_thread};

pub(super) async fn queues(State(web): State<Web>) -> Result<Response, WebError> {
    let queues = web.queues().await?;
    large(move || queues).await
}

#[derive(Deserialize)]
pub(super) struct Search {
    text: String,
}

pub(super) async fn find(State(web): State<Web>, Parameters(Search { text }): Parameters<Search>) -> Reply<Found> {
    let view = web.engine.outlines().await;
    let search = move || {
        let named = view.applications.values().filter(|report| report.record.name == text);
        Found {
            by_id: view.applications.keys().copied().filter(|id| is_end_of(&text, *id)).collect(),
            by_name: named.map(|report| (report.record.id, report.record.state())).collect(),
        }
    };
    off_thread(search).await.map(Json)
}

/// `7`, `0007` and `4428_0007` are all ends of `application_1798879834428_0007`.
fn is_end_of(text: &str, id: ApplicationId) -> bool {
    let (timestamp, sequence) = text.split_once('_').unwrap_or(("", text));
    sequence.parse() == Ok(id.sequence) && id.cluster_timestamp.to_string().ends_with(timestamp)
}

pub(super) async fn why(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Segments(id): Segments<ApplicationId>,
) -> Reply<Explanation> {
    let report = web.visible_application(&caller, id).await?;
    let why = web.engine.step(|cluster| cluster.why(id))?;
    let reasons = why.reasons.into_iter().map(Into::into).collect();
    Ok(Json(Explanation {
        id,
        state: report.record.state(),
        diagnostics: report.diagnostics.clone(),
        reasons,
        notes: why.notes,
    }))
}

pub(super) async fn log_places(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Segments(id): Segments<ApplicationId>,
) -> Reply<LogPlaces> {
    // The state is read first, so that a final one comes with the final list of nodes.
    let record = &web.visible_application(&caller, id).await?.record;
    let nodes = web.engine.step(|cluster| cluster.application_nodes(id));
    let nodes = nodes.into_iter().map(|(node, port)| format!("{}:{port}", node.host)).collect();
    Ok(Json(LogPlaces { state: record.state(), user: record.submitter.user.to_string(), nodes }))
}
