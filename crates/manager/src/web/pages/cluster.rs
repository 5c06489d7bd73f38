//! The first page: what the cluster is doing, who waits and why.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use axum::Extension;
use axum::extract::State;
use heddle_api::cluster::Metrics;
use heddle_api::words::{memory, span};
use heddle_cluster::View;
use heddle_model::queue::Reason;
use heddle_model::{ApplicationId, Caller, NodeState};
use maud::{Markup, html};

use super::applications;
use super::parts::{Page, figure, frame, legend, percent, tone};
use crate::web::history::Sample;
use crate::web::{Web, now};

const MOST_NODES_ON_THE_MAP: usize = 1000;
const LARGEST_APPLICATIONS_SHOWN: usize = 8;

pub(super) async fn page(State(web): State<Web>, Extension(caller): Extension<Caller>) -> Page {
    let view = web.engine.view().await;
    let hidden = web.hidden_from(&caller, &view).await;
    let (metrics, mut reasons) = (web.metrics(&view), web.all_reasons(&view).await);
    reasons.retain(|(id, _)| !hidden.contains(id));
    let mut samples = web.history.samples();
    samples.push(Sample {
        at: now(),
        total_mb: metrics.total_mb,
        allocated_mb: metrics.allocated_mb,
        measured_mb: metrics.utilized_mb,
    });
    let mut live: Vec<_> = view.applications.values().filter(|report| report.record.outcome.is_none()).collect();
    live.sort_by_key(|report| Reverse(report.usage.used.memory_mb));
    live.truncate(LARGEST_APPLICATIONS_SHOWN);
    let content = html! {
        h1 { "Cluster" }
        (figures(&metrics))
        @if !reasons.is_empty() { (waiting(&view, &reasons)) }
        section {
            h2 { "Memory" (legend(&[("allocated", "allocated"), ("used", "really used")])) }
            (chart(&samples))
        }
        section { h2 { "Largest applications" } (applications::table(&live)) }
        section { h2 { "Nodes" (legend(&[("allocated", "memory allocated")])) } (map(&view)) }
    };
    Ok(frame("Cluster", "Cluster", content))
}

fn figures(metrics: &Metrics) -> Markup {
    let share = |part, whole| format!("{:.0}%", percent(part, whole));
    let (allocated, total) = (metrics.allocated_mb, metrics.total_mb);
    let (vcores, all_vcores) = (metrics.allocated_virtual_cores, metrics.total_virtual_cores);
    html! {
        div.figures {
            (figure("Memory allocated", share(allocated, total), format!("{} of {}", memory(allocated), memory(total))))
            (figure("Vcores allocated", share(vcores, all_vcores), format!("{vcores} of {all_vcores}")))
            (figure("Applications running", metrics.apps_running, format!("{} waiting", metrics.apps_pending)))
            (figure("Containers", metrics.containers_allocated, format!("{} waiting", metrics.containers_pending)))
            (figure("Nodes", metrics.active_nodes, format!("{} unhealthy, {} lost", metrics.unhealthy_nodes, metrics.lost_nodes)))
        }
    }
}

/// One entry for each limit that binds, shown by whoever has waited longest for it.
fn waiting(view: &View, reasons: &[(ApplicationId, Reason)]) -> Markup {
    const MOST_GROUPS: usize = 10;
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for entry in reasons {
        groups.entry((entry.1.cause.kind(), entry.1.key())).or_default().push(entry);
    }
    let mut groups: Vec<_> = groups
        .into_values()
        .filter_map(|group| {
            let count = BTreeSet::from_iter(group.iter().map(|(id, _)| id)).len();
            Some((count, group.into_iter().max_by_key(|(_, reason)| reason.waited_ms)?))
        })
        .collect();
    groups.sort_by_key(|(count, (_, reason))| Reverse((*count, reason.waited_ms)));
    html! {
        section.attention {
            h2 { "What waits, and why" }
            @for (count, (id, reason)) in groups.iter().take(MOST_GROUPS) {
                p {
                    a href={ "/cluster/app/" (id) } { @if let Some(report) = view.applications.get(id) { (report.record.name) } }
                    @if *count > 1 { " and " (count - 1) " more" }
                    ": " (reason)
                }
            }
            @if groups.len() > MOST_GROUPS { p.faint { (groups.len() - MOST_GROUPS) " further limits bind." } }
        }
    }
}

fn chart(samples: &[Sample]) -> Markup {
    let (Some(first), Some(last)) = (samples.first(), samples.last()) else { return html! {} };
    let period = (last.at.0.saturating_sub(first.at.0)).max(1);
    let top = samples.iter().map(|sample| sample.total_mb.max(sample.measured_mb)).max().unwrap_or(0);
    let area = |amount: fn(&Sample) -> u64| {
        let point = |sample: &Sample| {
            format!(
                "{},{} ",
                percent(sample.at.0.saturating_sub(first.at.0), period),
                100.0 - percent(amount(sample), top)
            )
        };
        format!("0,100 {}100,100", samples.iter().map(point).collect::<String>())
    };
    html! {
        svg.chart viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label="Memory over time" {
            polygon.allocated points=(area(|sample| sample.allocated_mb)) {}
            polygon.used points=(area(|sample| sample.measured_mb)) {}
        }
        div.axis.legend {
            span { (span(period)) " ago" }
            span { "now: " (memory(last.measured_mb)) " used, " (memory(last.allocated_mb)) " allocated, of " (memory(last.total_mb)) }
        }
    }
}

/// Nodes in trouble come first, so that a large cluster's are never cut off.
fn map(view: &View) -> Markup {
    let mut nodes: Vec<_> =
        view.nodes.values().filter(|node| node.state.is_active() || node.state == NodeState::Lost).collect();
    nodes.sort_by_key(|node| node.state == NodeState::Running);
    html! {
        div.map {
            @for node in nodes.iter().take(MOST_NODES_ON_THE_MAP) {
                @let full = percent(node.used.memory_mb, node.capacity.memory_mb);
                @let label = format!("{}: {}, {full:.0}% allocated", node.id, node.state);
                a.(tone(node.state.name())) href=(super::nodes::link(&node.id)) title=(label) style={ "--full:" (full) "%" } {}
            }
        }
        @if nodes.is_empty() { p.faint { "No node has registered. Start one with " code { "heddle node" } "." } }
        @if nodes.len() > MOST_NODES_ON_THE_MAP { p { a href="/cluster/nodes" { "All " (nodes.len()) " nodes" } } }
    }
}
