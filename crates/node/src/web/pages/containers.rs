//! The node's containers with their processes, and one container with its logs.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use heddle_api::words::bytes;
use heddle_gate::Segments;
use heddle_model::{Caller, ContainerId, escaped, logs_path};
use heddle_pages::{Page, badge, frame, headings, memory_gauge, moment, title};
use maud::{Markup, html};
use serde::Deserialize;

use crate::container::Container;
use crate::disk;
use crate::host::Host;
use crate::web::logs::{Logs, check_access, web_error};
use crate::web::state_of;

/// Of one container, and of its files.
const MOST_ROWS: usize = 200;

#[derive(Deserialize)]
pub struct Named {
    id: String,
}

/// A command line is as private as a log, so a reader sees only the containers whose logs they may read.
pub async fn all(State(host): State<Arc<Host>>, Extension(caller): Extension<Caller>) -> Page {
    let mut visible = Vec::new();
    for container in host.containers() {
        if container.exit_status().is_none() && check_access(&host, &caller, &container.owner).await.is_ok() {
            visible.push(container);
        }
    }
    let (health, id) = (host.health(), host.id.clone());
    let content = move || {
        let overview = html! { a.button href={ "/cluster/node/" (escaped(&id.to_string())) } { "Overview" } };
        Ok(html! {
            (title(format!("Processes on {id}"), if health.healthy { "HEALTHY" } else { "UNHEALTHY" }, overview))
            @if !health.report.is_empty() { section.attention { h2 { "Health" } pre { (health.report) } } }
            @if visible.is_empty() { section { p.faint { "No container that you may view runs here." } } }
            @for container in &visible {
                section {
                    h2 {
                        a href=(logs_path(container.id, &container.owner.user)) { (container.id) }
                        " " (badge(state_of(container))) " " span.legend { (container.owner.user) }
                    }
                    (processes(container))
                }
            }
        })
    };
    Ok(frame("Nodes", &host.id.to_string(), disk::blocking(content).await.map_err(web_error)?))
}

pub async fn one(
    State(host): State<Arc<Host>>,
    Extension(caller): Extension<Caller>,
    Segments(Named { id }): Segments<Named>,
) -> Page {
    let id: ContainerId = id.parse()?;
    let logs = Logs::find(&host, &caller, id).await?;
    let files = logs.list().await?;
    let content = move || {
        let actions = html! { a.button href={ "/cluster/app/" (id.application()) } { "Its application" } };
        let diagnostics = logs.container.as_ref().map(|container| container.status().diagnostics).unwrap_or_default();
        Ok(html! {
            (title(id.to_string(), logs.container.as_deref().map_or("DONE", state_of), actions))
            @if !diagnostics.is_empty() { section { h2 { "Diagnostics" } pre { (diagnostics) } } }
            section {
                h2 { "Logs" }
                table {
                    (headings(&["File", "Size", "Last written"]))
                    @for file in files.iter().take(MOST_ROWS) {
                        tr {
                            td.name { a href={ (logs_path(id, &logs.owner.user)) "/" (escaped(&file.name)) } { (file.name) } }
                            td { (bytes(file.length)) }
                            td { (moment(file.modified)) }
                        }
                    }
                }
                (remainder(files.len()))
            }
            @if let Some(container) = logs.container.as_ref().filter(|_| logs.is_live()) {
                section { h2 { "Processes" } (processes(container)) }
            }
        })
    };
    Ok(frame("Nodes", &id.to_string(), disk::blocking(content).await.map_err(web_error)?))
}

/// The largest first. It blocks.
fn processes(container: &Container) -> Markup {
    let mut processes = container.processes();
    processes.sort_by_key(|process| std::cmp::Reverse(process.memory_bytes));
    html! {
        (memory_gauge(container.status().usage, container.grant().resource.memory_mb))
        table.processes {
            (headings(&["Process", "Memory", "Command"]))
            @for process in processes.iter().take(MOST_ROWS) {
                tr {
                    td { (process.pid) }
                    td { @if let Some(size) = process.memory_bytes { (bytes(size)) } }
                    td.text { code { (process.command) } }
                }
            }
        }
        (remainder(processes.len()))
    }
}

fn remainder(rows: usize) -> Markup {
    html! { @if rows > MOST_ROWS { p.faint { "And " (rows - MOST_ROWS) " more." } } }
}
