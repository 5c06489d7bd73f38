//! A log's bytes and nothing else, and following them as they are written.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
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
use crate::account::Account;
use crate::container::Container;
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
    // Asked before the file is measured, so that a log which is not followed is whole.
    let live = found.container.clone().filter(|_| query.follow && found.is_live());
    let file = match found.open(&name).await {
        Err(error) if query.follow && error.kind() == ErrorKind::NotFound => None,
        file => Some(file.map_err(web_error)?),
    };
    let extent = file.as_deref().map(logs::extent).transpose().map_err(web_error)?.unwrap_or_default();
    let start = position(&extent, query.offset);
    let body = match (live, file) {
        (None, None) => Body::empty(),
        (None, Some(file)) => Body::from_stream(chunks(file, start..extent.end)),
        (Some(container), file) => {
            let cursor = Cursor { path: found.folder.join(name), file, offset: start };
            let follower = Follower { host, container, folder: found.folder, cursor, changes: None };
            Body::from_stream(stream::try_unfold(follower, Follower::next))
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
    container: Arc<Container>,
    folder: PathBuf,
    cursor: Cursor,
    changes: Option<Subscription>,
}

impl Follower {
    /// `None` once the container has ended and all that it wrote has been given.
    async fn next(mut self) -> io::Result<Option<(Bytes, Self)>> {
        let mut changes = match self.changes.take() {
            Some(changes) => changes,
            None => {
                self.container.begun().await;
                self.host.log_changes.subscribe(&self.folder)
            }
        };
        loop {
            // Asked before the read, so that the last read comes after the last write.
            let has_ended = self.container.exit_status().is_some();
            let (account, mut cursor) = (self.container.owner.account.clone(), self.cursor);
            let advance = move || Ok((cursor.advance(&account)?, cursor));
            let (bytes, cursor) = self.container.owner.account.run(advance).await?;
            self.cursor = cursor;
            if !bytes.is_empty() {
                return Ok(Some((bytes.into(), Self { changes: Some(changes), ..self })));
            }
            if has_ended {
                return Ok(None);
            }
            tokio::select! {
                () = changes.changed() => {}
                () = self.container.ended() => {}
            }
        }
    }
}

/// How far a log has been read. Its methods block, and need the rights of the log's account.
struct Cursor {
    path: PathBuf,
    file: Option<Arc<File>>,
    offset: u64,
}

impl Cursor {
    /// The next bytes; none if all that is written has been given.
    fn advance(&mut self, account: &Account) -> io::Result<Vec<u8>> {
        loop {
            let bytes = self.read()?;
            if !bytes.is_empty() || !self.reopen(account)? {
                return Ok(bytes);
            }
        }
    }

    fn read(&mut self) -> io::Result<Vec<u8>> {
        let Some(file) = &self.file else { return Ok(Vec::new()) };
        let extent = logs::extent(file)?;
        // A file that has become shorter was started afresh.
        let start = if self.offset > extent.end { extent.start } else { self.offset.max(extent.start) };
        let bytes = logs::read(file, start..extent.end.min(start + CHUNK_BYTES))?;
        self.offset = start + bytes.len() as u64;
        Ok(bytes)
    }

    /// Turns to the file that now has the name, if that is a new one: it has just appeared, or the log was rotated.
    fn reopen(&mut self, account: &Account) -> io::Result<bool> {
        let named = match account.open(&self.path, File::options().read(true)) {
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
        (self.file, self.offset) = (Some(Arc::new(named)), 0);
        Ok(true)
    }
}
