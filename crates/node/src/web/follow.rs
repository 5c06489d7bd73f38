//! A log's bytes and nothing else, and following them as they are written.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::stream;
use heddle_api::node::RawLogQuery;
use heddle_gate::{Parameters, Segments, WebError};
use heddle_model::{Caller, ContainerId};

use super::logs::{CHUNK_BYTES, Logs, PLAIN_TEXT, chunks, position, web_error};
use crate::disk;
use crate::host::Host;
use crate::logs::{self, changes::Subscription};

/// A container can be granted, and so known to a user, some time before its master starts it.
const LONGEST_WAIT_FOR_ARRIVAL: Duration = Duration::from_secs(60);

pub async fn raw(
    State(host): State<Arc<Host>>,
    Extension(caller): Extension<Caller>,
    Segments((id, name)): Segments<(ContainerId, String)>,
    Parameters(query): Parameters<RawLogQuery>,
) -> Result<Response, WebError> {
    let found = match Logs::find(&host, &caller, id).await {
        Err(_) if query.follow && !host.application(id.application()).is_some_and(|owner| owner.is_finished()) => {
            tokio::time::timeout(LONGEST_WAIT_FOR_ARRIVAL, arrival(&host, id)).await.ok();
            Logs::find(&host, &caller, id).await?
        }
        found => found?,
    };
    let file = match found.open(&name).await {
        Err(error) if query.follow && error.kind() == ErrorKind::NotFound => None,
        file => Some(file.map_err(web_error)?),
    };
    let extent = file.as_deref().map(logs::extent).transpose().map_err(web_error)?.unwrap_or_default();
    let start = position(&extent, query.offset);
    let body = match file {
        Some(file) if !query.follow => Body::from_stream(chunks(file, start..extent.end)),
        file => {
            let follower = Follower { host, logs: found, name, file, offset: start, changes: None };
            Body::from_stream(stream::try_unfold(follower, async |mut follower| {
                io::Result::Ok(follower.next().await?.map(|bytes| (bytes, follower)))
            }))
        }
    };
    Ok(([(header::CONTENT_TYPE, PLAIN_TEXT)], [("x-heddle-offset", start.to_string())], body).into_response())
}

/// Returns once the node has heard of the container, if only that it will never start.
async fn arrival(host: &Host, id: ContainerId) {
    loop {
        let next_arrival = host.arrivals.notified();
        if host.status(id).is_ok() {
            return;
        }
        next_arrival.await;
    }
}

struct Follower {
    host: Arc<Host>,
    logs: Logs,
    name: String,
    file: Option<Arc<File>>,
    offset: u64,
    changes: Option<Subscription>,
}

impl Follower {
    /// `None` once the container has ended and all that it wrote has been given.
    async fn next(&mut self) -> io::Result<Option<Bytes>> {
        loop {
            // Asked before the read, so that the last read comes after the last write.
            let container = self.logs.container.clone().filter(|_| self.logs.is_live());
            if let Some(bytes) = self.read().await? {
                return Ok(Some(bytes));
            }
            if self.reopen().await? {
                continue;
            }
            let Some(container) = container else { return Ok(None) };
            match &mut self.changes {
                Some(changes) => tokio::select! {
                    () = changes.changed() => {}
                    () = container.ended() => {}
                },
                None => {
                    container.begun().await;
                    self.changes = Some(self.host.log_changes.subscribe(&self.logs.folder));
                }
            }
        }
    }

    async fn read(&mut self) -> io::Result<Option<Bytes>> {
        let Some(file) = self.file.clone() else { return Ok(None) };
        let offset = self.offset;
        let (start, bytes) = disk::blocking(move || {
            let extent = logs::extent(&file)?;
            // A file that has become shorter was started afresh.
            let start = if offset > extent.end { extent.start } else { offset.max(extent.start) };
            Ok((start, logs::read(&file, start..extent.end.min(start + CHUNK_BYTES))?))
        })
        .await?;
        self.offset = start + bytes.len() as u64;
        Ok((!bytes.is_empty()).then(|| bytes.into()))
    }

    /// Turns to the file that now has the name, if that is a new one: it has just appeared, or the log was rotated.
    async fn reopen(&mut self) -> io::Result<bool> {
        let named = match self.logs.open(&self.name).await {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            named => named?,
        };
        if let Some(open) = &self.file {
            let open = open.metadata()?;
            if open.ino() == named.metadata()?.ino() {
                return Ok(false);
            }
            if open.len() > self.offset {
                return Ok(true);
            }
        }
        (self.file, self.offset) = (Some(named), 0);
        Ok(true)
    }
}
