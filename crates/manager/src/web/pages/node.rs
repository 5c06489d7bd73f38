//! One node: its health, its containers and its drain, and the way to the pages that it serves itself.

use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use heddle_api::words::{memory, short_container_id, span};
use heddle_gate::{Parameters, Segments};
use heddle_model::{
    ApplicationRecord, Caller, ContainerId, ContainerReport, NodeId, NodeReport, NodeState, RefusalKind, escaped,
    logs_path,
};
use heddle_pages::{ErrorPage, Page, counted, frame, headings, legend, memory_gauge, moment, title};
use maud::{Markup, html};
use serde::Deserialize;
use tokio::net::TcpStream;

use super::{application, timeline};
use crate::commands::Right;
use crate::web::{Web, node_in, now};

const LONGEST_KNOCK: Duration = Duration::from_secs(5);

pub(super) fn link(id: &NodeId) -> String {
    format!("/cluster/node/{}:{}", escaped(&id.host), id.port)
}

pub(super) fn anchor(id: &NodeId) -> Markup {
    html! { a href=(link(id)) { (id) } }
}

fn visit_link(id: &NodeId, path: &str) -> String {
    format!("{}/visit?page={}", link(id), escaped(path))
}

/// The node's page of a container has its processes too.
pub(super) fn logs_anchor(node: &NodeId, container: ContainerId, user: &str) -> Markup {
    html! { a href=(visit_link(node, &logs_path(container, user))) { "Logs" } }
}

/// YARN's word for a node that takes no new work also covers one that is only drained, and stays.
pub(super) fn standing(node: &NodeReport) -> &'static str {
    match node.state {
        NodeState::Decommissioning if node.containers > 0 => "DRAINING",
        NodeState::Decommissioning => "DRAINED",
        state => state.name(),
    }
}

#[derive(Deserialize)]
pub(super) struct Visit {
    page: String,
}

/// Sends the reader to one of the node's own pages, or says why that would fail.
pub(super) async fn visit(
    State(web): State<Web>,
    Segments(id): Segments<NodeId>,
    Parameters(Visit { page }): Parameters<Visit>,
) -> Result<Response, ErrorPage> {
    if !page.starts_with("/node") || !page.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(RefusalKind::Invalid.because("that is not one of a node's pages").into());
    }
    let nodes = web.engine.nodes().await;
    let node = node_in(&nodes, &id)?;
    // With no scheme, the browser keeps the one that all of the cluster's web ports speak.
    let target = format!("//{}{page}", node.http_address());
    let cause = match tokio::time::timeout(LONGEST_KNOCK, TcpStream::connect(node.http_address())).await {
        Ok(Ok(_)) => return Ok(Redirect::to(&target).into_response()),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("no answer in {LONGEST_KNOCK:?}"),
    };
    let content = html! {
        h1 { "The node does not answer" }
        section.attention {
            p { "Logs and processes are shown by " (anchor(&id)) " itself, and the manager cannot reach it at " (node.http_address()) ": " (cause) "." }
            p { "Its state is " (node.state) ", and it last checked its health at " (moment(node.health.checked_at)) "." }
            p { "Logs that were aggregated can be read without it, by " code { "heddle logs ID" } "." }
        }
        p.actions { a.button href=(target) { "Try it from this browser" } }
    };
    Ok((StatusCode::BAD_GATEWAY, frame("", "The node does not answer", content)).into_response())
}

pub(super) async fn drain(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Segments(id): Segments<NodeId>,
) -> Result<Redirect, ErrorPage> {
    web.engine.administer(&caller, "drain a node", &id, |cluster| cluster.set_node_closed(&id, true)).await?;
    Ok(Redirect::to(&link(&id)))
}

pub(super) async fn resume(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Segments(id): Segments<NodeId>,
) -> Result<Redirect, ErrorPage> {
    web.engine.administer(&caller, "resume a node", &id, |cluster| cluster.set_node_closed(&id, false)).await?;
    Ok(Redirect::to(&link(&id)))
}

pub(super) async fn page(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Segments(name): Segments<String>,
) -> Page {
    let (id, nodes): (NodeId, _) = (name.parse()?, web.engine.nodes().await);
    let node = node_in(&nodes, &id)?;
    let (is_closed, placed) = web.engine.step(|cluster| (cluster.is_node_closed(&id), cluster.node_containers(&id)));
    let mut held = Vec::new();
    for report in placed {
        if let Ok(record) = web.engine.step(|cluster| cluster.known_record(report.grant.id.application()))
            && web.engine.has_right(&caller, &record, Right::View).await
        {
            held.push((record, report));
        }
    }
    let may_drain = node.state.is_active() && web.engine.gate().is_administrator(&caller).await;
    let actions = html! {
        a.button href=(visit_link(&id, "/node")) { "Processes" }
        @if may_drain && is_closed {
            form method="post" action={ (link(&id)) "/resume" } { button { "Resume" } }
        } @else if may_drain {
            form method="post" action={ (link(&id)) "/drain" } data-confirm={ "Keep new work off " (id) "?" } { button.danger { "Drain" } }
        }
    };
    let content = html! {
        (title(&name, standing(node), actions))
        @if !node.health.report.is_empty() { section.attention { h2 { "Health" } pre { (node.health.report) } } }
        @if node.state == NodeState::Decommissioning { (draining(node, is_closed)) }
        section { (facts(node)) }
        @if !held.is_empty() {
            section {
                h2 { "Containers" (legend(&[("used", "memory in use"), ("allocated", "peak"), ("free", "limit")])) }
                table {
                    (headings(&["Application", "User", "Container", "Time", "Memory", "Cores", ""]))
                    @for (record, report) in &held { (container(record, report)) }
                }
            }
        }
    };
    Ok(frame("Nodes", &name, content))
}

fn draining(node: &NodeReport, is_closed: bool) -> Markup {
    html! {
        section.attention {
            h2 { "It takes no new work" }
            p {
                @if node.containers == 0 { "No container is left. Applications that ran here may still read their shuffle data from it." }
                @else { "It still has " (counted(node.containers.into(), "container")) ". A service's instance stays until it is restarted." }
                @if !is_closed { " The host lists exclude it, so it leaves the cluster when its work has ended." }
                @if let Some(deadline) = node.drain_deadline { " It leaves at " (moment(deadline)) " in any case." }
            }
        }
    }
}

fn facts(node: &NodeReport) -> Markup {
    html! {
        dl {
            dt { "Memory" } dd {
                (memory(node.used.memory_mb)) " allocated of " (memory(node.capacity.memory_mb))
                @if let Some(usage) = node.containers_usage { ", " (memory(usage.memory_mb)) " really used" }
                @if node.reserved.memory_mb > 0 { ", " (memory(node.reserved.memory_mb)) " reserved" }
            }
            dt { "Health" } dd { (if node.health.healthy { "Good" } else { "Bad" }) " at " (moment(node.health.checked_at)) }
            dt { "Vcores" } dd { (node.used.vcores) " allocated of " (node.capacity.vcores) }
            dt { "Version" } dd { (node.version) }
            dt { "Rack" } dd { (node.rack) }
            @if let Some(label) = &node.partition { dt { "Label" } dd { (label) } }
            @for (name, amount) in node.capacity.custom() { dt { (name) } dd { (node.used.get(name)) " allocated of " (amount) } }
        }
    }
}

fn container(record: &ApplicationRecord, ContainerReport { grant, usage, .. }: &ContainerReport) -> Markup {
    html! {
        tr {
            td.name { (application::anchor(record)) }
            td { (record.user()) }
            td title=(grant.id) { (short_container_id(grant.id)) @if grant.is_master { span.faint { " master" } } }
            td { (span(now().0.saturating_sub(grant.granted_at.0))) }
            td { (memory_gauge(*usage, grant.resource.memory_mb)) }
            td { (timeline::cores_of(*usage, grant.resource.vcores)) }
            td { a href=(visit_link(&grant.node, &logs_path(grant.id, record.user()))) { "Processes and logs" } }
        }
    }
}
