//! The first page: what the cluster is doing, who waits and why.

use std::cmp::Reverse;

use axum::Extension;
use axum::extract::State;
use heddle_api::cluster::Metrics;
use heddle_api::words::memory;
use heddle_cluster::View;
use heddle_model::{Caller, NodeState};
use heddle_pages::{Page, counted, figure, frame, legend, percent, tone};
use maud::{Markup, html};

use super::{applications, chart, node, waiting};
use crate::web::{Web, off_thread};

const MOST_NODES_ON_THE_MAP: usize = 1000;
/// Above this, the map's squares are small.
const FEW_NODES: usize = 150;
const LARGEST_APPLICATIONS_SHOWN: usize = 8;

pub(super) async fn page(State(web): State<Web>, Extension(caller): Extension<Caller>) -> Page {
    let view = web.engine.overview().await;
    let hidden = web.hidden_from(&caller, &view).await;
    let mut reasons = web.all_reasons(&view).await;
    let content = off_thread(move || {
        reasons.retain(|(id, _)| !hidden.contains(id));
        let mut live: Vec<_> = view.applications.values().filter(|report| report.record.outcome.is_none()).collect();
        live.sort_by_cached_key(|report| Reverse(report.usage.used.memory_mb));
        live.truncate(LARGEST_APPLICATIONS_SHOWN);
        let samples = web.history.until_now(&web.engine);
        html! {
            h1 { "Cluster" }
            (figures(&web.metrics(&view)))
            @if !reasons.is_empty() { (waiting::by_reason(&view, &reasons)) }
            div.columns { (chart::memory(&samples)) (chart::cores(&samples)) }
            section { h2 { "Largest applications" } (applications::table(&live)) }
            section { (map(&view)) }
        }
    });
    Ok(frame("Cluster", "Cluster", content.await?))
}

fn figures(metrics: &Metrics) -> Markup {
    let (allocated, used, total) = (metrics.allocated_mb, metrics.utilized_mb, metrics.total_mb);
    let share = |part| format!("{:.0}%", percent(part, total));
    let troubles = [
        (metrics.unhealthy_nodes, "unhealthy"),
        (metrics.lost_nodes, "lost"),
        (metrics.decommissioning_nodes, "draining"),
    ];
    let troubles = troubles.iter().filter(|(count, _)| *count > 0).map(|(count, state)| format!("{count} {state}"));
    let troubles = troubles.collect::<Vec<_>>().join(", ");
    let troubles =
        html! { @if troubles.is_empty() { "none in trouble" } @else { a.alarm href="/cluster/nodes" { (troubles) } } };
    html! {
        div.figures {
            (figure("Memory allocated", share(allocated), format!("{} of {}", memory(allocated), memory(total))))
            (figure("Really used", share(used), memory(used)))
            (figure("Applications", metrics.apps_running, format!("{} waiting to start", metrics.apps_pending)))
            (figure("Containers", metrics.containers_allocated, format!("{} waiting", metrics.containers_pending)))
            (figure("Nodes", metrics.active_nodes, troubles))
        }
    }
}

/// Nodes in trouble come first, so that a large cluster's are never cut off.
fn map(view: &View) -> Markup {
    let mut nodes: Vec<_> =
        view.nodes.values().filter(|node| node.state.is_active() || node.state == NodeState::Lost).collect();
    nodes.sort_by_key(|node| node.state == NodeState::Running);
    let meanings = [("allocated", "allocated"), ("used", "really used"), ("warn", "draining"), ("bad", "in trouble")];
    html! {
        h2 { "Nodes' memory" (legend(&meanings)) }
        div.map.dense[nodes.len() > FEW_NODES] {
            @for node in nodes.iter().take(MOST_NODES_ON_THE_MAP) {
                @let full = percent(node.used.memory_mb, node.capacity.memory_mb);
                @let used = percent(node.containers_usage.map_or(0, |usage| usage.memory_mb), node.capacity.memory_mb);
                @let label = format!("{}: {}, {full:.0}% allocated", node.id, node.state);
                a.(tone(node.state.name())) href=(node::link(&node.id)) title=(label) style={ "--full:" (full) "%;--used:" (used) "%" } {}
            }
        }
        @if nodes.is_empty() { p.faint { "No node has registered. Start one with " code { "heddle node" } "." } }
        @if nodes.len() > MOST_NODES_ON_THE_MAP { p { a href="/cluster/nodes" { "All " (counted(nodes.len() as u64, "node")) } } }
    }
}
