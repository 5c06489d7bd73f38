//! The list of nodes.

use axum::extract::State;
use axum::response::Redirect;
use heddle_api::words::memory;
use heddle_gate::{Parameters, Segments};
use heddle_model::{NodeReport, NodeState, escaped};
use heddle_pages::{Page, badge, bar, counted, frame, headings, legend, pager, rows_of};
use maud::{Markup, html};

use super::{Listing, node};
use crate::web::{Web, off_thread};

pub(super) async fn in_state(Segments(state): Segments<String>) -> Redirect {
    Redirect::to(&format!("/cluster/nodes?search={}", escaped(&state)))
}

pub(super) async fn page(
    State(web): State<Web>,
    Parameters(Listing { search, page, .. }): Parameters<Listing>,
) -> Page {
    let (nodes, wanted) = (web.engine.nodes().await, search.trim().to_lowercase());
    let content = off_thread(move || {
        let texts = |node: &NodeReport| {
            let label = node.partition.as_deref().unwrap_or_default();
            format!("{} {} {} {} {label}", node.id, node.state, node::standing(node), node.rack)
        };
        let mut found: Vec<_> =
            nodes.values().filter(|node| wanted.is_empty() || texts(node).to_lowercase().contains(&wanted)).collect();
        // Trouble first, and those that have left on purpose last.
        found.sort_by_key(|node| {
            (!node.state.is_active() && node.state != NodeState::Lost, node.state == NodeState::Running)
        });
        html! {
            h1 { "Nodes" }
            form.search {
                input type="search" name="search" value=(search) placeholder="Host, state, rack or label" aria-label="Search";
                button { "Search" }
            }
            section {
                h2 { (counted(found.len() as u64, "node")) (legend(&[("allocated", "allocated"), ("used", "really used")])) }
                table {
                    (headings(&["Node", "State", "Containers", "Memory", "Vcores", "Rack", "Label", "Health"]))
                    @for node in rows_of(&found, page) { (row(node)) }
                }
            }
            (pager(&format!("search={}", escaped(&search)), page, found.len()))
        }
    });
    Ok(frame("Nodes", "Nodes", content.await?))
}

fn row(node: &NodeReport) -> Markup {
    let (allocated, all) = (node.used.memory_mb, node.capacity.memory_mb);
    let measured = node.containers_usage.map_or(0, |usage| usage.memory_mb);
    html! {
        tr {
            td { (node::anchor(&node.id)) }
            td { (badge(node::standing(node))) }
            td { (node.containers) }
            td { div.gauge {
                (bar(all, &[("allocated", allocated), ("used", measured)]))
                span { (memory(allocated)) " of " (memory(all)) }
            } }
            td { (node.used.vcores) " of " (node.capacity.vcores) }
            td { (node.rack) }
            td { (node.partition.as_deref().unwrap_or_default()) }
            td.text { (node.health.report) }
        }
    }
}
