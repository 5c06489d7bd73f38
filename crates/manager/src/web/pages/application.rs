//! One application: why it waits or how it ended, its attempts and its containers.

use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::response::Redirect;
use heddle_api::words::{memory, span, standing};
use heddle_gate::{Parameters, Segments};
use heddle_model::{ApplicationId, ApplicationRecord, Caller, Consumed, Timestamp, escaped};
use heddle_pages::{ErrorPage, Page, ROWS_ON_A_PAGE, counted, frame, moment, pager, title};
use maud::{Markup, html};

use super::timeline::Timeline;
use super::{Listing, waiting};
use crate::web::{Web, now};

/// Until then, containers that still run say little about the memory that they will need.
const SETTLING_TIME: Duration = Duration::from_secs(60);

pub(super) fn link(id: ApplicationId) -> String {
    format!("/cluster/app/{id}")
}

fn name(record: &ApplicationRecord) -> &str {
    if record.name.trim().is_empty() { "(no name)" } else { &record.name }
}

/// A name may be many kilobytes long.
pub(super) fn anchor(record: &ApplicationRecord) -> Markup {
    const LONGEST: usize = 120;
    let shown = &name(record)[..name(record).floor_char_boundary(LONGEST)];
    html! { a href=(link(record.id)) { (shown) @if record.name.len() > LONGEST { "…" } } }
}

pub(super) async fn kill(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Segments(id): Segments<ApplicationId>,
) -> Result<Redirect, ErrorPage> {
    web.engine.kill(&caller, id, "").await?;
    Ok(Redirect::to(&link(id)))
}

pub(super) async fn page(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Segments(id): Segments<String>,
    Parameters(Listing { page, .. }): Parameters<Listing>,
) -> Page {
    let id: ApplicationId = id.parse()?;
    let report = web.visible_application(&caller, id).await?;
    let (why, held, past, fullest) = web.engine.step(|cluster| {
        let shown = cluster.held_containers(id).skip(page.saturating_mul(ROWS_ON_A_PAGE)).take(ROWS_ON_A_PAGE);
        let held: Vec<_> = shown.filter_map(|id| cluster.container_report(id).ok()).collect();
        (cluster.why(id).unwrap_or_default(), held, cluster.past_containers(id), cluster.fullest_container(id))
    });
    let (record, now) = (&report.record, now());
    let consumed = report.usage.consumed_at(now);
    let has_settled = consumed.peak_container_mb.is_some()
        || record.launched_at.is_some_and(|launch| now.since(launch) >= SETTLING_TIME);
    let fullest = fullest.max(consumed.peak_container_mb).filter(|_| has_settled);
    let has_page = record.current_attempt().address.as_ref().is_some_and(|address| !address.tracking_url.is_empty());
    let actions = html! {
        @if has_page { a.button href={ (id.proxy_path()) "/" } { "Its own page" } }
        @if record.outcome.is_none() {
            form method="post" action={ (link(id)) "/kill" } data-confirm={ "Kill " (id) "?" } { button.danger { "Kill" } }
        }
    };
    let content = html! {
        (title(name(record), standing(record.state(), record.final_status()), actions))
        @if !why.reasons.is_empty() {
            (waiting::of_application(&why))
        } @else if !report.diagnostics.is_empty() {
            section { h2 { "Diagnostics" } pre { (report.diagnostics) } }
        }
        @if let Some((peak, size)) = fullest {
            @if let Some(suggested) = smaller_size(peak, size) {
                section.attention {
                    h2 { "It asks for far more memory than it uses" }
                    p { "Its fullest container has used " (memory(peak)) " of " (memory(size)) ". Try " b { (memory(suggested)) } "." }
                }
            }
        }
        section { (facts(record, consumed, now)) }
        section { (Timeline::new(record, now).table(&held, &past)) }
        (pager("", page, report.usage.used_containers as usize))
    };
    Ok(frame("Applications", name(record), content))
}

/// A size that leaves half as much again as the peak, if that is at most half the present one.
fn smaller_size(peak: u64, size: u64) -> Option<u64> {
    Some((peak + peak / 2).max(1).next_multiple_of(256)).filter(|suggested| *suggested <= size / 2)
}

fn facts(record: &ApplicationRecord, consumed: Consumed, now: Timestamp) -> Markup {
    let elapsed = span(record.finished_at().unwrap_or(now).0.saturating_sub(record.submitted_at.0));
    html! {
        dl {
            dt { "Id" } dd { (record.id) }
            dt { "Submitted" } dd { (moment(record.submitted_at)) }
            dt { "User" } dd { (record.user()) }
            dt { "Time" } dd { (elapsed) }
            dt { "Queue" } dd { a href={ "/cluster/apps?queue=" (escaped(&record.queue)) } { (record.queue) } ", priority " (record.priority) }
            dt { "Containers" } dd {
                (consumed.containers) " granted"
                @if consumed.preempted_containers > 0 { ", " (consumed.preempted_containers) " preempted" }
            }
            dt { "Type" } dd { (record.kind) }
            dt { "Consumed" } dd {
                (counted(consumed.memory_mb_seconds / 1024, "GB-second")) ", " (counted(consumed.vcore_seconds, "vcore-second"))
            }
            @if !record.tags.is_empty() { dt { "Tags" } dd { (record.tags.join(", ")) } }
            @if let Some(end) = record.expires_at { dt { "Expires" } dd { (moment(end)) } }
        }
    }
}
