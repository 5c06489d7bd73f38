//! `/heddle/v1/services`, which `heddle service` calls.

use axum::extract::State;
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use heddle_gate::{Body, Parameters, Segments, WebError};
use heddle_model::Caller;
use heddle_model::service::{ServiceCommand, ServicePlan, ServiceReport, ServiceSpec, ServiceSummary};
use serde::Deserialize;

use super::Services;
use super::stream::{Lines, TICK};

#[derive(Deserialize)]
struct Whose {
    owner: Option<String>,
}

pub(super) fn routes() -> Router<Services> {
    Router::new()
        .route("/heddle/v1/services", get(list))
        .route("/heddle/v1/services/{name}", get(report).post(command))
        .route("/heddle/v1/services/{name}/plan", post(plan))
        .route("/heddle/v1/services/{name}/progress", get(progress))
}

async fn list(
    State(services): State<Services>,
    Extension(caller): Extension<Caller>,
    Parameters(Whose { owner }): Parameters<Whose>,
) -> Result<Json<Vec<ServiceSummary>>, WebError> {
    let user = services.0.engine.service_key(&caller, owner.as_deref(), "").await?.user;
    let sees_all = owner.is_none() && services.0.engine.gate().is_administrator(&caller).await;
    let keys = services.0.engine.step(|cluster| cluster.service_keys((!sees_all).then_some(&*user)));
    Ok(Json(services.0.engine.service_summaries(&keys).await))
}

async fn report(
    State(services): State<Services>,
    Extension(caller): Extension<Caller>,
    Segments(name): Segments<String>,
    Parameters(Whose { owner }): Parameters<Whose>,
) -> Result<Json<ServiceReport>, WebError> {
    let key = services.0.engine.service_key(&caller, owner.as_deref(), &name).await?;
    Ok(Json(services.0.engine.step(|cluster| cluster.service_report(&key))?))
}

async fn command(
    State(services): State<Services>,
    Extension(caller): Extension<Caller>,
    Segments(name): Segments<String>,
    Parameters(Whose { owner }): Parameters<Whose>,
    Body(command): Body<ServiceCommand>,
) -> Result<(), WebError> {
    let key = services.0.engine.service_key(&caller, owner.as_deref(), &name).await?;
    Ok(services.0.engine.command_service(&caller, &key, command).await?)
}

async fn plan(
    State(services): State<Services>,
    Extension(caller): Extension<Caller>,
    Segments(name): Segments<String>,
    Parameters(Whose { owner }): Parameters<Whose>,
    Body(spec): Body<ServiceSpec>,
) -> Result<Json<ServicePlan>, WebError> {
    let key = services.0.engine.service_key(&caller, owner.as_deref(), &name).await?;
    Ok(Json(services.0.engine.step(|cluster| cluster.plan_service(&key, spec))?))
}

async fn progress(
    State(services): State<Services>,
    Extension(caller): Extension<Caller>,
    Segments(name): Segments<String>,
    Parameters(Whose { owner }): Parameters<Whose>,
) -> Result<Response, WebError> {
    let key = services.0.engine.service_key(&caller, owner.as_deref(), &name).await?;
    let (lines, response) = Lines::open();
    tokio::spawn(services.0.stop.clone().run_until_cancelled_owned(async move {
        let mut changes = services.watch(&key);
        while let Ok(summary) = services.0.engine.commit(|cluster| Ok(cluster.service_summary(&key).ok())).await {
            lines.send(&[&summary]).await;
            tokio::select! {
                _ = tokio::time::timeout(TICK, changes.changed()), if summary.is_some() => {}
                () = lines.closed(), if summary.is_some() => break,
                else => break,
            }
        }
    }));
    Ok(response)
}
