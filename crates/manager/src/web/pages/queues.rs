//! The queue tree: each queue's guarantee, use, borrowing, maximum and demand.

use axum::extract::State;
use heddle_api::own::Queues;
use heddle_api::words::{memory, queue_state};
use heddle_model::escaped;
use heddle_model::queue::{PartitionReport, QueueState};
use heddle_pages::{Page, badge, bar, frame, headings, legend};
use maud::{Markup, html};

use crate::web::{Web, off_thread};

pub(super) async fn page(State(web): State<Web>) -> Page {
    let tree = web.queues().await?;
    let content =
        move || html! { h1 { "Queues" } @for one in &tree.partitions { section { (partition(&tree, one)) } } };
    Ok(frame("Queues", "Queues", off_thread(content).await?))
}

fn partition(tree: &Queues, partition: &PartitionReport) -> Markup {
    html! {
        h2 {
            @if partition.label.is_empty() { "Default partition" } @else { "Label " (partition.label) }
            (legend(&[("used", "within guarantee"), ("borrowed", "borrowed"), ("allocated", "guarantee"), ("mark", "maximum")]))
        }
        table {
            (headings(&["Queue", "Memory", "Used", "Guarantee", "Borrowed", "Maximum", "Demand", "Applications"]))
            @for (queue, part) in tree.in_partition(&partition.label) {
                @let (used, guaranteed, maximum) = (part.used.memory_mb, part.guaranteed.memory_mb, part.maximum.memory_mb);
                @let layers = [("borrowed", used), ("allocated", guaranteed), ("used", used.min(guaranteed)), ("mark", maximum)];
                tr {
                    td style={ "padding-left:" (queue.path.matches('.').count()) "rem" } {
                        a href={ "/cluster/apps?queue=" (escaped(&queue.path)) } { (queue.name) }
                        @if queue.state != QueueState::Running { " " (badge(queue_state(queue.state))) }
                    }
                    td.wide { (bar(partition.total.memory_mb, &layers)) }
                    td { (memory(used)) }
                    td { (memory(guaranteed)) span.faint { (format!(" {:.0}%", part.absolute_capacity * 100.0)) } }
                    td { @if used > guaranteed { (memory(used - guaranteed)) } }
                    td { (memory(maximum)) }
                    td { @if part.pending_containers > 0 { (memory(part.pending.memory_mb)) } }
                    td { (queue.applications) }
                }
            }
        }
    }
}
