//! The cluster as a whole.

use axum::extract::State;
use axum::response::Response;
use axum::{Extension, Json};
use heddle_api::cluster::{MetricsReply, SchedulerReply, Statistic, Statistics, StatisticsReply, UserReply};
use heddle_gate::{Parameters, WebError};
use heddle_model::{ApplicationState, Caller, RefusalKind};

use super::{Reply, comma_list, encoded, rooted};
use crate::web::{Web, off_thread};

pub(super) async fn user(State(web): State<Web>, Extension(caller): Extension<Caller>) -> Response {
    rooted(
        "clusterUserInfo",
        UserReply { rm_login_user: web.engine.gate().own_name().await, requested_user: caller.user },
    )
}

pub(super) async fn metrics(State(web): State<Web>) -> Reply<MetricsReply> {
    let view = web.engine.overview().await;
    Ok(Json(MetricsReply { cluster_metrics: off_thread(move || web.metrics(&view)).await? }))
}

pub(super) async fn scheduler(State(web): State<Web>) -> Result<Response, WebError> {
    let queues = web.engine.queue_reports("root", usize::MAX).await?;
    off_thread(move || encoded(&SchedulerReply::new(&queues))).await
}

pub(super) async fn statistics(
    State(web): State<Web>,
    Parameters(pairs): Parameters<Vec<(String, String)>>,
) -> Reply<StatisticsReply> {
    let wanted: Vec<ApplicationState> = comma_list(&pairs, "states")?;
    let kind = match &comma_list::<String>(&pairs, "applicationTypes")?[..] {
        [] => "*".to_owned(),
        [only] => only.to_lowercase(),
        _ => return Err(RefusalKind::Invalid.because("applicationTypes takes one type at a time here").into()),
    };
    let view = web.engine.outlines().await;
    let reply = move || {
        let records = || view.applications.values().map(|report| &report.record);
        let count = |state| {
            records()
                .filter(|one| one.state() == state && (kind == "*" || one.kind.eq_ignore_ascii_case(&kind)))
                .count()
        };
        let states = ApplicationState::ALL.iter().copied().filter(|state| wanted.is_empty() || wanted.contains(state));
        let stat_item = states.map(|state| Statistic { state, kind: kind.clone(), count: count(state) }).collect();
        StatisticsReply { app_stat_info: Statistics { stat_item } }
    };
    off_thread(reply).await.map(Json)
}
