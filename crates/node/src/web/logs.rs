//! Listing and reading logs over REST, in the forms that Hadoop's `yarn logs` expects.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use heddle_api::node as api;
use heddle_gate::{Parameters, Segments, WebError};
use heddle_model::{ApplicationId, Caller, ContainerId, RefusalKind};
use serde::Deserialize;

use super::Reply;
use crate::application::Application;
use crate::container::Container;
use crate::disk::{self, Context};
use crate::host::Host;
use crate::logs::{self, LogFile};

pub const CHUNK_BYTES: u64 = 256 << 10;
pub const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

/// One container's logs, which the caller may read.
pub struct Logs {
    pub id: ContainerId,
    pub owner: Arc<Application>,
    /// Absent once the node has let the container go.
    pub container: Option<Arc<Container>>,
    pub folder: PathBuf,
}

impl Logs {
    pub async fn find(host: &Host, caller: &Caller, id: ContainerId) -> Result<Self, WebError> {
        let missing = || {
            let advice = if host.settings.logs.aggregation_enabled {
                "; they may have been aggregated, and `heddle logs` reads those"
            } else {
                ""
            };
            RefusalKind::NotFound.because(format!("{} has no logs of {id}{advice}", host.id))
        };
        let owner = host.application(id.application()).ok_or_else(missing)?;
        check_access(host, caller, &owner).await?;
        let container = host.container(id);
        let folder = match &container {
            Some(container) => container.log_folder(),
            None => {
                let places: Vec<_> = owner.log_folders(host).iter().map(|folder| folder.join(id.to_string())).collect();
                owner.account.run(|| Ok(places.into_iter().find(|place| place.is_dir()))).await.map_err(web_error)?
            }
        };
        Ok(Self { id, owner, container, folder: folder.ok_or_else(missing)? })
    }

    pub async fn list(&self) -> Result<Vec<LogFile>, WebError> {
        let (account, folder) = (self.owner.account.clone(), self.folder.clone());
        self.owner.account.run(move || logs::list(&account, &folder)).await.map_err(web_error)
    }

    pub async fn open(&self, name: &str) -> io::Result<Arc<File>> {
        if name.contains(['/', '\0']) || matches!(name, "" | "." | "..") {
            return Err(io::Error::new(ErrorKind::InvalidInput, format!("{name:?} is not the name of a log file")));
        }
        let (account, path) = (self.owner.account.clone(), self.folder.join(name));
        let opened = self.owner.account.run(move || account.open(&path, File::options().read(true))).await;
        opened.map(Arc::new).context(|| format!("cannot read the log {name:?} of {}", self.id))
    }

    pub fn is_live(&self) -> bool {
        self.container.as_ref().is_some_and(|container| container.exit_status().is_none())
    }
}

pub async fn check_access(host: &Host, caller: &Caller, owner: &Application) -> Result<(), WebError> {
    if host.gate.permits(caller, &owner.user, owner.view_acl().as_ref()).await {
        return Ok(());
    }
    Err(RefusalKind::AccessDenied.because(format!("{} may not view the logs of {}", caller.user, owner.id)).into())
}

pub fn web_error(error: io::Error) -> WebError {
    let status = match error.kind() {
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        ErrorKind::InvalidInput => StatusCode::BAD_REQUEST,
        ErrorKind::PermissionDenied => StatusCode::FORBIDDEN,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    WebError::new(status, error.to_string())
}

/// A place in a log that holds `extent`. A negative `offset` counts from the end.
pub fn position(extent: &Range<u64>, offset: i64) -> u64 {
    let wanted = u64::try_from(offset).unwrap_or_else(|_| extent.end.saturating_sub(offset.unsigned_abs()));
    wanted.clamp(extent.start, extent.end)
}

/// The bytes of `range`, read as they are sent.
pub fn chunks(file: Arc<File>, range: Range<u64>) -> impl Stream<Item = io::Result<Bytes>> {
    stream::try_unfold(range, move |Range { start, end }| {
        let file = Arc::clone(&file);
        async move {
            if start >= end {
                return Ok(None);
            }
            let bytes = disk::blocking(move || logs::read(&file, start..end.min(start + CHUNK_BYTES))).await?;
            let rest = start + bytes.len() as u64..end;
            Ok((!bytes.is_empty()).then(|| (bytes.into(), rest)))
        }
    })
}

/// A body with some text before and after a stream.
fn between(before: String, middle: impl Stream<Item = io::Result<Bytes>> + Send + 'static, after: String) -> Body {
    Body::from_stream(stream::iter([Ok(before.into())]).chain(middle).chain(stream::iter([Ok(after.into())])))
}

fn describe(host: &Host, container_id: ContainerId, files: &[LogFile]) -> api::ContainerLogs {
    let files = files.iter().map(|file| api::LogFile::new(&file.name, file.length, file.modified)).collect();
    api::ContainerLogs { files, log_aggregation_type: "LOCAL".to_owned(), container_id, node_id: host.id.to_string() }
}

pub async fn of_container(
    State(host): State<Arc<Host>>,
    Extension(caller): Extension<Caller>,
    Segments(id): Segments<ContainerId>,
) -> Reply<api::LogsReply> {
    let files = Logs::find(&host, &caller, id).await?.list().await?;
    Ok(Json(api::LogsReply { containers: vec![describe(&host, id, &files)] }))
}

pub async fn of_application(
    State(host): State<Arc<Host>>,
    Extension(caller): Extension<Caller>,
    Segments(id): Segments<ApplicationId>,
) -> Reply<api::LogsReply> {
    let Some(owner) = host.application(id) else { return Ok(Json(api::LogsReply::default())) };
    check_access(&host, &caller, &owner).await?;
    let account = owner.account.clone();
    let list_all = move || {
        let folders = logs::container_folders(id, &owner.log_folders(&host))?;
        folders.iter().map(|(id, folder)| Ok(describe(&host, *id, &logs::list(&owner.account, folder)?))).collect()
    };
    Ok(Json(api::LogsReply { containers: account.run(list_all).await.map_err(web_error)? }))
}

#[derive(Deserialize)]
pub struct FramedQuery {
    /// So many bytes from the start or, if negative, before the end.
    size: Option<i64>,
    format: Option<String>,
}

/// A log between the lines that stock nodes put around it, and that scripts parse.
pub async fn framed(
    State(host): State<Arc<Host>>,
    Extension(caller): Extension<Caller>,
    Segments((id, name)): Segments<(ContainerId, String)>,
    Parameters(query): Parameters<FramedQuery>,
) -> Result<Response, WebError> {
    let content_type = match query.format.as_deref() {
        None | Some("" | "text") => PLAIN_TEXT,
        Some("octet-stream") => "application/octet-stream",
        Some(other) => {
            return Err(WebError::new(
                StatusCode::BAD_REQUEST,
                format!("format is text or octet-stream, not {other:?}"),
            ));
        }
    };
    let logs = Logs::find(&host, &caller, id).await?;
    let file = logs.open(&name).await.map_err(web_error)?;
    let extent = logs::extent(&file).map_err(web_error)?;
    let modified = file.metadata().and_then(|metadata| metadata.modified()).map_err(web_error)?;
    let api::LogFile { file_size, last_modified_time, .. } =
        api::LogFile::new(&name, extent.end - extent.start, modified.into());
    let range = match query.size.unwrap_or(i64::MAX) {
        size if size < 0 => position(&extent, size)..extent.end,
        size => extent.start..extent.end.min(extent.start.saturating_add(size.unsigned_abs())),
    };
    let title = format!("Container: {id} on {}", host.id);
    let before = format!(
        "{title}\nLogAggregationType: LOCAL\n{}\nLogType:{name}\nLogLastModifiedTime:{last_modified_time}\n\
         LogLength:{file_size}\nLogContents:\n",
        "=".repeat(title.len())
    );
    let ending = format!("End of LogType:{name}");
    let warning = format!("This log file belongs to a running container ({id}) and so may not be complete.");
    let after =
        format!("{ending}.{}\n{}\n\n", if logs.is_live() { &warning } else { "" }, "*".repeat(ending.len() + 50));
    Ok(([(header::CONTENT_TYPE, content_type)], between(before, chunks(file, range), after)).into_response())
}
