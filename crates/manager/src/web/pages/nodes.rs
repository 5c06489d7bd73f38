//! The list of nodes, and one node.

use axum::Extension;
use axum::extract::State;
use axum::response::Redirect;
use heddle_api::escaped;
use heddle_api::words::memory;
use heddle_gate::{Parameters, Segments};
use heddle_model::{Caller, NodeId, NodeReport, NodeState};
use maud::{Markup, html};

use super::parts::{Page, badge, bar, frame, headings, legend, moment, pager, rows_of};
use super::{Listing, application};
use crate::web::{Web, now};

pub(super) fn link(id: &NodeId) -> String {
    format!("/cluster/node/{}:{}", escaped(&id.host), id.port)
}

pub(super) async fn in_state(Segments(state): Segments<String>) -> Redirect {
    Redirect::to(&format!("/cluster/nodes?search={}", escaped(&state)))
}

pub(super) async fn page(
    State(web): State<Web>,
    Parameters(Listing { search, page, .. }): Parameters<Listing>,
) -> Page {
    let (nodes, wanted) = (web.engine.nodes().await, search.trim().to_lowercase());
    let texts = |node: &NodeReport| {
        format!("{} {} {} {}", node.id, node.state, node.rack, node.partition.as_deref().unwrap_or_default())
    };
    let mut found: Vec<_> =
        nodes.values().filter(|node| wanted.is_empty() || texts(node).to_lowercase().contains(&wanted)).collect();
    found.sort_by_key(|node| (!node.state.is_active(), node.state == NodeState::Running));
    let content = html! {
        h1 { "Nodes" }
        form.search {
            input type="search" name="search" value=(search) placeholder="Host, state, rack or label" aria-label="Search";
            button { "Search" }
        }
        section {
            h2 { (found.len()) " in all" (legend(&[("allocated", "allocated"), ("used", "really used")])) }
            table {
                (headings(&["Node", "State", "Containers", "Memory", "", "Vcores", "Rack", "Label", "Health"]))
                @for node in rows_of(&found, page) {
                    tr {
                        td { a href=(link(&node.id)) { (node.id) } }
                        td { (badge(node.state.name())) }
                        td { (node.containers) }
                        td { (memory(node.used.memory_mb)) " of " (memory(node.capacity.memory_mb)) }
                        td { (memory_bar(node)) }
                        td { (node.used.vcores) " of " (node.capacity.vcores) }
                        td { (node.rack) }
                        td { (node.partition.as_deref().unwrap_or_default()) }
                        td.text { (node.health.report) }
                    }
                }
            }
        }
        (pager(&format!("search={}", escaped(&search)), page, found.len()))
    };
    Ok(frame("Nodes", "Nodes", content))
}

fn memory_bar(node: &NodeReport) -> Markup {
    let measured = node.containers_usage.map_or(0, |usage| usage.memory_mb);
    bar(node.capacity.memory_mb, &[("allocated", node.used.memory_mb), ("used", measured)])
}

pub(super) async fn one(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Segments(id): Segments<String>,
) -> Page {
    let view = web.engine.view().await;
    let hidden = web.hidden_from(&caller, &view).await;
    let node = crate::web::node_in(&view.nodes, &id.parse()?)?;
    let mut held = web.engine.step(|cluster| cluster.node_containers(&node.id));
    held.retain(|one| !hidden.contains(&one.grant.id.application()));
    let content = html! {
        h1 { (node.id) " " (badge(node.state.name())) }
        @if !node.health.report.is_empty() { section.attention { h2 { "Health" } pre { (node.health.report) } } }
        section { dl {
            dt { "Memory" } dd {
                (memory(node.used.memory_mb)) " allocated of " (memory(node.capacity.memory_mb))
                @if let Some(usage) = node.containers_usage { ", " (memory(usage.memory_mb)) " really used" }
                @if node.reserved.memory_mb > 0 { ", " (memory(node.reserved.memory_mb)) " reserved" }
            }
            dt { "Vcores" } dd { (node.used.vcores) " allocated of " (node.capacity.vcores) }
            @for (name, amount) in node.capacity.custom() { dt { (name) } dd { (node.used.get(name)) " allocated of " (amount) } }
            dt { "Rack" } dd { (node.rack) }
            @if let Some(label) = &node.partition { dt { "Label" } dd { (label) } }
            dt { "Version" } dd { (node.version) }
            dt { "Health checked" } dd { (moment(node.health.checked_at)) }
            @if let Some(deadline) = node.drain_deadline { dt { "Drains until" } dd { (moment(deadline)) } }
        } }
        @if !held.is_empty() { section { (application::containers(&held, now())) } }
    };
    Ok(frame("Nodes", &id, content))
}
