//! What the web ports do before a term's routes: a standby answers for itself, or sends the caller to the leader.

use std::sync::{Arc, Weak};

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use futures_util::StreamExt;
use heddle_api::Versions;
use heddle_api::cluster::{Info, InfoReply};
use heddle_api::monitoring::Exposition;
use heddle_api::own::Leadership;
use heddle_gate::{Parameters, WebError};
use heddle_model::settings::Settings;
use heddle_model::{Caller, Refusal, RefusalKind, Timestamp};
use heddle_wire::messages::Token;
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tower_service::Service;

use super::{Routes, now};
use crate::office::{Absence, Office};

#[derive(Clone)]
struct Front {
    office: Arc<Office>,
    started_at: Timestamp,
}

/// Serves until `stop` is cancelled.
pub(crate) fn serve(
    office: Arc<Office>,
    settings: &Settings,
    web_listener: TcpListener,
    proxy_listener: TcpListener,
    stop: CancellationToken,
) -> impl Future<Output = ()> + use<> {
    let (gate, front) = (office.gate.clone(), Front { office, started_at: now() });
    let office = Arc::downgrade(&front.office);
    gate.check_tokens_with(move |token, uri| check_token(office.clone(), token, uri));
    let own = Router::new()
        .route("/ws/v1/cluster", get(info))
        .route("/ws/v1/cluster/info", get(info))
        .route("/heddle/v1/leader", get(leader))
        .route("/heddle/v1/failover", post(hand_over))
        .fallback(to_pages)
        .with_state(front.clone())
        .merge(heddle_gate::configuration_router(&settings.properties));
    let proxy = Router::new().fallback(to_proxy).with_state(front);
    async move {
        tokio::join!(
            gate.serve_with_own_fallback(web_listener, own, stop.clone()),
            gate.serve_applications(proxy_listener, proxy, stop),
        );
    }
}

/// Only the leader knows the tokens.
async fn check_token(office: Weak<Office>, token: Token, uri: Uri) -> Result<(), WebError> {
    let office = office.upgrade().ok_or_else(|| Refusal::from(Absence::InDoubt))?;
    let term = office.term().await.map_err(|absence| turn_away(absence, &uri))?;
    Ok(term.engine.check_token(&token).map(drop)?)
}

async fn info(State(front): State<Front>) -> Json<InfoReply> {
    let (term, seat, versions) = (front.office.current().ok(), &front.office.seat, Versions::current());
    let started_at = term.as_ref().map_or(front.started_at, |term| term.engine.step(|cluster| cluster.started_at()));
    let cluster_info = Info {
        id: started_at.0,
        started_on: started_at,
        state: "STARTED",
        ha_state: if term.is_some() { "ACTIVE" } else { "STANDBY" },
        rm_state_store_name: if seat.is_some() { "heddle.ZooKeeper" } else { "heddle.SQLite" },
        resource_manager_version: versions.hadoop_version.clone(),
        resource_manager_build_version: versions.hadoop_build_version.clone(),
        resource_manager_version_built_on: versions.hadoop_version_built_on.clone(),
        versions,
        ha_zoo_keeper_connection_state: match seat {
            Some(seat) if seat.witness.is_connected() => "CONNECTED",
            Some(_) => "CONNECTING",
            None => "ResourceManager HA is not enabled.",
        },
    };
    Json(InfoReply { cluster_info })
}

/// Only the leader answers it.
async fn leader(State(front): State<Front>, uri: Uri) -> Result<Json<Leadership>, WebError> {
    front.office.term().await.map_err(|absence| turn_away(absence, &uri))?;
    Ok(Json(Leadership { id: front.office.seat()?.id.clone() }))
}

#[derive(Deserialize)]
struct Successor {
    to: Option<String>,
}

async fn hand_over(
    State(front): State<Front>,
    Extension(caller): Extension<Caller>,
    Parameters(Successor { to }): Parameters<Successor>,
    uri: Uri,
) -> Result<Json<Leadership>, WebError> {
    front.office.term().await.map_err(|absence| turn_away(absence, &uri))?;
    Ok(Json(Leadership { id: front.office.hand_over(&caller, to.as_deref()).await? }))
}

async fn to_pages(State(front): State<Front>, request: Request) -> Response {
    if front.office.current().is_err()
        && let Some(response) = standbys_own(request.uri().path())
    {
        return response;
    }
    forward(&front.office, request, |routes| &routes.web).await
}

async fn to_proxy(State(front): State<Front>, request: Request) -> Response {
    forward(&front.office, request, |routes| &routes.proxy).await
}

/// A monitor that was sent on would count the leader twice, and take a standby for ready.
fn standbys_own(path: &str) -> Option<Response> {
    Some(match path {
        "/health" => "ok\n".into_response(),
        "/ready" => WebError::from(RefusalKind::Standby.because("this manager is a standby")).into_response(),
        "/jmx" => Json(serde_json::json!({"beans": []})).into_response(),
        "/metrics" | "/prom" => {
            let mut out = Exposition::default();
            super::monitoring::write_role(&mut out, false);
            ([(header::CONTENT_TYPE, Exposition::CONTENT_TYPE)], out.finish()).into_response()
        }
        _ => return None,
    })
}

async fn forward(office: &Office, request: Request, choose: fn(&Routes) -> &Router) -> Response {
    let term = match office.term().await {
        Ok(term) => term,
        Err(absence) => return turn_away(absence, request.uri()).into_response(),
    };
    let answer = choose(&term.routes).clone().call(request);
    let Some(Ok(response)) = term.tenure.during(answer).await else {
        let message = "the manager lost the lead during this call, which may or may not have taken effect";
        return WebError::from(RefusalKind::Standby.because(message)).into_response();
    };
    if response.body().size_hint().exact().is_some() {
        return response;
    }
    // A stream ends with its term, which sends its reader to the next leader.
    let ended = term.tenure.stop().clone().cancelled_owned();
    response.map(|body| Body::from_stream(body.into_data_stream().take_until(ended)))
}

fn turn_away(absence: Absence, uri: &Uri) -> WebError {
    match absence {
        Absence::Elsewhere(leader) => {
            let target = uri.path_and_query().map_or("/", |target| target.as_str());
            WebError::new(StatusCode::TEMPORARY_REDIRECT, format!("{}{target}", leader.url))
        }
        Absence::InDoubt => Refusal::from(absence).into(),
    }
}
