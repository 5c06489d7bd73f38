//! `/heddle/v1/runs`, which `heddle run` calls. A run lasts as long as its client's event stream.

use axum::extract::State;
use axum::response::Response;
use axum::routing::{delete, get, post};
use axum::{Extension, Json, Router};
use heddle_gate::{Body, Segments, WebError, audit};
use heddle_model::service::{RunEvent, RunRequest, ServiceCommand, ServiceKey};
use heddle_model::{ApplicationId, Caller};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior};

use super::stream::{Lines, TICK};
use super::{Services, lock};

const EVENTS_IN_A_CHUNK: usize = 256;

pub(super) fn routes() -> Router<Services> {
    Router::new()
        .route("/heddle/v1/runs", post(start))
        .route("/heddle/v1/runs/{id}", delete(end))
        .route("/heddle/v1/runs/{id}/events", get(events))
}

fn key_of(caller: &Caller, run: ApplicationId) -> ServiceKey {
    ServiceKey { user: caller.user.clone(), name: run.to_string().into() }
}

async fn start(
    State(services): State<Services>,
    Extension(caller): Extension<Caller>,
    Body(request): Body<RunRequest>,
) -> Result<Json<ApplicationId>, WebError> {
    let application = services.0.engine.commit(|cluster| cluster.start_run(&caller, request)).await?;
    audit::done(&caller, "submit", application);
    Ok(Json(application))
}

async fn end(
    State(services): State<Services>,
    Extension(caller): Extension<Caller>,
    Segments(run): Segments<ApplicationId>,
) -> Result<(), WebError> {
    let key = key_of(&caller, run);
    services.0.engine.commit(|cluster| cluster.command_service(&caller, &key, ServiceCommand::Destroy)).await?;
    services.await_end(&key).await;
    Ok(())
}

async fn events(
    State(services): State<Services>,
    Extension(caller): Extension<Caller>,
    Segments(run): Segments<ApplicationId>,
) -> Result<Response, WebError> {
    let key = key_of(&caller, run);
    services.0.engine.step(|cluster| cluster.service_summary(&key))?;
    let (lines, response) = Lines::open();
    let (sender, receiver) = mpsc::unbounded_channel();
    // This ends the stream of an earlier connection, whose loss then ends nothing else.
    lock(&services.0.run_clients).insert(key.clone(), sender);
    tokio::spawn(services.0.stop.clone().run_until_cancelled_owned(async move {
        let has_left = relay(&services, &key, &lines, receiver).await;
        let mut clients = lock(&services.0.run_clients);
        if clients.get(&key).is_some_and(mpsc::UnboundedSender::is_closed) {
            clients.remove(&key);
            drop(clients);
            if has_left && !services.0.stop.is_cancelled() {
                // The run is gone already if its client ended it in good order.
                services.0.engine.step(|cluster| cluster.command_service(&caller, &key, ServiceCommand::Destroy).ok());
            }
        }
    }));
    Ok(response)
}

/// Passes on what has happened and what happens. True if it ends because the client has gone.
async fn relay(
    services: &Services,
    key: &ServiceKey,
    lines: &Lines,
    mut news: mpsc::UnboundedReceiver<RunEvent>,
) -> bool {
    let (history, stored) = services.0.engine.step_and_store(|cluster| cluster.attach_to_run(key));
    stored.await.ok();
    let Ok(mut events) = history else { return false };
    let mut ticks = tokio::time::interval_at(Instant::now() + TICK, TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        lines.send(&events).await;
        events.clear();
        tokio::select! {
            count = news.recv_many(&mut events, EVENTS_IN_A_CHUNK) => if count == 0 { return false },
            _ = ticks.tick() => match services.summary(key) {
                Some(summary) => events.push(RunEvent::Waiting(summary.waiting)),
                None => return false,
            },
            () = lines.closed() => return true,
        }
    }
}
