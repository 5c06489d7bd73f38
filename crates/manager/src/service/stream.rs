//! Replies that are a line of JSON for each event.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use tokio::sync::mpsc;

/// How often a quiet stream repeats itself, which keeps its reasons current and finds a reader that has gone.
pub(super) const TICK: Duration = Duration::from_secs(1);

pub(super) struct Lines(mpsc::Sender<Vec<u8>>);

impl Lines {
    pub(super) fn open() -> (Self, Response) {
        let (sender, mut receiver) = mpsc::channel(1);
        let chunks = futures_util::stream::poll_fn(move |context| {
            receiver.poll_recv(context).map(|chunk| chunk.map(Ok::<_, Infallible>))
        });
        (Self(sender), ([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(chunks)).into_response())
    }

    /// Sends the events together. They are dropped if the reader has gone.
    pub(super) async fn send(&self, events: &[impl Serialize]) {
        if !events.is_empty() {
            self.0.send(json_lines(events)).await.ok();
        }
    }

    /// Returns when the reader has gone.
    pub(super) async fn closed(&self) {
        self.0.closed().await;
    }
}

pub(crate) fn json_lines(events: &[impl Serialize]) -> Vec<u8> {
    let mut lines = Vec::new();
    for event in events {
        serde_json::to_writer(&mut lines, event).expect("events have only text for keys");
        lines.push(b'\n');
    }
    lines
}
