//! `/heddle/v1/events`: a line of JSON for each change of an application's or a node's state.
//!
//! A reader is only a position in the core's ring of events, and takes its next lines when its socket has room.

use std::convert::Infallible;
use std::time::Duration;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use heddle_api::own::{Change, Event};
use heddle_cluster::Subject;
use heddle_gate::Parameters;
use heddle_model::Caller;
use serde::Deserialize;

use crate::commands::Right;
use crate::engine::Engine;
use crate::web::{Web, now};

const EVENTS_IN_A_CHUNK: usize = 256;
/// Writing something now and then finds a reader that has gone, and keeps proxies from closing the stream.
const LONGEST_SILENCE: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
pub(super) struct Start {
    after: Option<u64>,
}

pub(super) async fn stream(
    State(Web { engine, .. }): State<Web>,
    Extension(caller): Extension<Caller>,
    Parameters(Start { after }): Parameters<Start>,
) -> impl IntoResponse {
    let position = after.unwrap_or_else(|| engine.step(|cluster| cluster.last_event()));
    let reader = Reader { engine, caller, position, has_caught_up: false };
    let chunks = futures_util::stream::unfold(reader, async |mut reader| {
        let lines = crate::service::json_lines(&reader.next().await);
        Some((Ok::<_, Infallible>(lines), reader))
    });
    ([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(chunks))
}

struct Reader {
    engine: Engine,
    caller: Caller,
    position: u64,
    has_caught_up: bool,
}

impl Reader {
    /// Never empty.
    async fn next(&mut self) -> Vec<Event> {
        let (engine, patience) = (self.engine.clone(), tokio::time::Instant::now() + LONGEST_SILENCE);
        loop {
            let news = engine.news();
            let (before, events) = engine.step(|cluster| cluster.events_after(self.position, EVENTS_IN_A_CHUNK));
            let is_at_end = events.is_empty();
            let mut lines = Vec::new();
            if std::mem::replace(&mut self.position, before) != before {
                lines.push(self.remark(Change::Missed));
            }
            for heddle_cluster::Event { number, at, subject } in events {
                self.position = number;
                lines.extend(self.describe(subject).await.map(|change| Event { number, at, change }));
            }
            if !lines.is_empty() {
                return lines;
            }
            if !is_at_end {
                tokio::task::yield_now().await;
            } else if !std::mem::replace(&mut self.has_caught_up, true)
                || tokio::time::timeout_at(patience, news).await.is_err()
            {
                return vec![self.remark(Change::Current)];
            }
        }
    }

    fn remark(&self, change: Change) -> Event {
        Event { number: self.position, at: now(), change }
    }

    /// `None` if the caller may not view it.
    async fn describe(&self, subject: Subject) -> Option<Change> {
        match subject {
            Subject::Node(node) => {
                Some(Change::Node { id: node.id.clone(), state: node.state, health: node.health.report.clone() })
            }
            Subject::Application(record) => {
                self.engine.has_right(&self.caller, &record, Right::View).await.then(|| Change::Application {
                    id: record.id,
                    name: record.name.clone(),
                    user: record.user().to_owned(),
                    queue: record.queue.clone(),
                    state: record.state(),
                    final_status: record.final_status(),
                })
            }
        }
    }
}
