//! The list of applications.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Redirect;
use heddle_api::words::{memory, short_id, span, standing};
use heddle_cluster::View;
use heddle_gate::{Parameters, Segments};
use heddle_model::{ApplicationReport, ApplicationState, RecordFilter, escaped};
use heddle_pages::{Page, badge, frame, headings, pager, rows_of};
use maud::{Markup, html};

use super::{Listing, application};
use crate::web::{Web, now, off_thread};

pub(super) async fn in_state(Segments(state): Segments<String>) -> Redirect {
    Redirect::to(&format!("/cluster/apps?state={}", escaped(&state)))
}

pub(super) async fn page(State(web): State<Web>, Parameters(listing): Parameters<Listing>) -> Page {
    let Listing { state, queue, .. } = &listing;
    let filter = RecordFilter {
        states: Vec::from_iter((!state.is_empty()).then(|| state.parse()).transpose()?),
        queues: Vec::from_iter((!queue.is_empty()).then(|| queue.clone())),
        ..RecordFilter::default()
    };
    let view = web.engine.outlines().await;
    Ok(frame("Applications", "Applications", off_thread(move || content(&view, &filter, listing)).await?))
}

fn content(view: &View, filter: &RecordFilter, Listing { search, state, queue, page }: Listing) -> Markup {
    let wanted = search.trim().to_lowercase();
    let is_sought = |report: &ApplicationReport| {
        let record = &report.record;
        let texts =
            || format!("{} {} {} {} {}", record.id, record.name, record.user(), record.kind, record.tags.join(" "));
        filter.accepts(record) && (wanted.is_empty() || texts().to_lowercase().contains(&wanted))
    };
    let mut found: Vec<_> = view.applications.values().rev().filter(|report| is_sought(report)).collect();
    found.sort_by_key(|report| report.record.outcome.is_some());
    let query = format!("search={}&state={}&queue={}", escaped(&search), escaped(&state), escaped(&queue));
    html! {
        h1 { "Applications" @if !queue.is_empty() { " in " (queue) } }
        form.search {
            input type="search" name="search" value=(search) placeholder="Id, name, user, type or tag" aria-label="Search";
            select name="state" aria-label="State" {
                option value="" { "Any state" }
                @for choice in ApplicationState::ALL.iter().filter(|choice| **choice >= ApplicationState::Accepted) {
                    option selected[filter.states.contains(choice)] { (choice) }
                }
            }
            input type="hidden" name="queue" value=(queue);
            button { "Search" }
        }
        section { (table(rows_of(&found, page))) }
        (pager(&query, page, found.len()))
    }
}

pub(super) fn table(reports: &[&Arc<ApplicationReport>]) -> Markup {
    if reports.is_empty() {
        return html! { p.faint { "None." } };
    }
    let now = now();
    html! {
        table {
            (headings(&["Name", "State", "Id", "User", "Queue", "Type", "Containers", "Memory", "Time"]))
            @for report in reports {
                @let (record, usage) = (&report.record, &report.usage);
                tr {
                    td.name { (application::anchor(record)) }
                    td { (badge(standing(record.state(), record.final_status()))) }
                    td.faint title=(record.id) { (short_id(record.id)) }
                    td { (record.user()) }
                    td { (record.queue) }
                    td { (record.kind) }
                    @if record.outcome.is_none() {
                        td {
                            (usage.used_containers)
                            @if usage.pending_containers > 0 { span.faint { " + " (usage.pending_containers) " waiting" } }
                        }
                        td { (memory(usage.used.memory_mb)) }
                    } @else { td {} td {} }
                    td { (span(record.finished_at().unwrap_or(now).0.saturating_sub(record.submitted_at.0))) }
                }
            }
        }
    }
}
