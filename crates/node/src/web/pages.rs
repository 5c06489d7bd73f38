//! The pages that applications' own pages link to: a container's logs, and the node's containers.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header;
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Extension, Router};
use futures_util::TryStreamExt;
use heddle_gate::{Parameters, Segments, WebError};
use heddle_model::{Caller, ContainerId};
use heddle_model::{escaped as in_url, logs_path};
use serde::Deserialize;

use super::logs::{Logs, between, chunks, position, web_error};
use crate::host::Host;
use crate::logs;

/// What a page shows unless it is told where to start.
const TAIL: i64 = -4096;

pub fn router() -> Router<Arc<Host>> {
    Router::new()
        .route("/", get(async || Redirect::temporary("/node")))
        .route("/node", get(node))
        .route("/node/containerlogs/{id}/{user}", get(listing))
        .route("/node/containerlogs/{id}/{user}/", get(listing))
        .route("/node/containerlogs/{id}/{user}/{file}", get(content))
        .route("/node/containerlogs/{id}/{user}/{file}/", get(content))
}

/// Byte by byte, so that it does not matter where a log is cut into chunks.
fn escape(text: &[u8]) -> Vec<u8> {
    let mut escaped = Vec::with_capacity(text.len());
    for &byte in text {
        match byte {
            b'<' => escaped.extend(b"&lt;"),
            b'>' => escaped.extend(b"&gt;"),
            b'&' => escaped.extend(b"&amp;"),
            _ => escaped.push(byte),
        }
    }
    escaped
}

fn as_text(text: &str) -> String {
    String::from_utf8_lossy(&escape(text.as_bytes())).into_owned()
}

fn heading(title: &str) -> String {
    let title = as_text(title);
    format!(
        "<!doctype html><meta charset=utf-8><meta name=color-scheme content=\"light dark\"><title>{title}</title>\
         <style>body{{font-family:system-ui;margin:2em}}h1{{font-size:1.2em}}pre{{white-space:pre-wrap}}</style>\
         <h1>{title}</h1>\n"
    )
}

async fn node(State(host): State<Arc<Host>>) -> Html<String> {
    let health = host.health();
    let mut page = heading(&format!("Node {}", host.id));
    page += &format!("<p>{} {}<ul>", if health.healthy { "Healthy." } else { "Unhealthy." }, as_text(&health.report));
    for container in host.containers() {
        let (id, user, status) = (container.id, &container.owner.user, container.status());
        let size = as_text(&status.resource.unwrap_or_default().to_string());
        page += &format!("<li><a href=\"{}\">{id}</a> {} {} {size}", logs_path(id, user), as_text(user), status.state);
    }
    Html(page + "</ul>")
}

async fn listing(
    State(host): State<Arc<Host>>,
    Extension(caller): Extension<Caller>,
    Segments((id, _)): Segments<(ContainerId, String)>,
) -> Result<Html<String>, WebError> {
    let logs = Logs::find(&host, &caller, id).await?;
    let mut page = heading(&format!("Logs of {id}")) + "<ul>";
    for file in logs.list().await? {
        let target = format!("{}/{}?start={TAIL}", logs_path(id, &logs.owner.user), in_url(&file.name));
        page += &format!("<li><a href=\"{target}\">{}</a> {} bytes", as_text(&file.name), file.length);
    }
    Ok(Html(page + "</ul>"))
}

#[derive(Deserialize)]
struct Span {
    start: Option<i64>,
    end: Option<i64>,
}

async fn content(
    State(host): State<Arc<Host>>,
    Extension(caller): Extension<Caller>,
    Segments((id, _, name)): Segments<(ContainerId, String, String)>,
    Parameters(span): Parameters<Span>,
) -> Result<Response, WebError> {
    let logs = Logs::find(&host, &caller, id).await?;
    let file = logs.open(&name).await.map_err(web_error)?;
    let extent = logs::extent(&file).map_err(web_error)?;
    let start = position(&extent, span.start.unwrap_or(TAIL));
    let end = position(&extent, span.end.unwrap_or(i64::MAX)).max(start);
    let before = format!(
        "{}<p>Bytes {start} to {end} of {}. <a href=\"?start=0\">Whole log</a> | <a href=\"{}\">Other logs</a><pre>\n",
        heading(&format!("{name} of {id}")),
        extent.end,
        logs_path(id, &logs.owner.user),
    );
    let body = between(before, chunks(file, start..end).map_ok(|bytes| escape(&bytes).into()), "</pre>".to_owned());
    Ok(([(header::CONTENT_TYPE, "text/html; charset=utf-8")], body).into_response())
}
