//! One application: why it waits or how it ended, its attempts and its containers.

use axum::Extension;
use axum::extract::State;
use axum::response::Redirect;
use heddle_api::words::{memory, span, standing};
use heddle_gate::{Parameters, Segments};
use heddle_model::{
    ApplicationId, ApplicationRecord, Caller, Consumed, ContainerId, ContainerReport, Timestamp, logs_path,
};
use maud::{Markup, html};

use super::parts::{ErrorPage, Page, badge, bar, frame, headings, legend, moment, pager, percent, rows_of};
use super::{Listing, nodes};
use crate::web::{Web, now};

pub(super) async fn kill(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Segments(id): Segments<ApplicationId>,
) -> Result<Redirect, ErrorPage> {
    web.engine.kill(&caller, id, "").await?;
    Ok(Redirect::to(&format!("/cluster/app/{id}")))
}

pub(super) async fn page(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Segments(id): Segments<String>,
    Parameters(Listing { page, .. }): Parameters<Listing>,
) -> Page {
    let id: ApplicationId = id.parse()?;
    let report = web.visible_application(&caller, id).await?;
    let (record, now) = (&report.record, now());
    let (why, held) =
        web.engine.step(|cluster| (cluster.why(id).unwrap_or_default(), cluster.application_containers(id)));
    let consumed = report.usage.consumed_at(now);
    let has_page = record.current_attempt().address.as_ref().is_some_and(|address| !address.tracking_url.is_empty());
    let content = html! {
        h1 { (record.name) " " (badge(standing(record.state(), record.final_status()))) }
        div.actions {
            @if has_page { a.button href={ "/proxy/" (id) "/" } { "Its own page" } }
            @if record.outcome.is_none() {
                form method="post" action={ "/cluster/app/" (id) "/kill" } data-confirm={ "Kill " (id) "?" } {
                    button.danger { "Kill" }
                }
            }
        }
        @if !why.reasons.is_empty() {
            section.attention { h2 { "Why it waits" } @for line in why.to_string().lines() { p { (line) } } }
        } @else if !report.diagnostics.is_empty() {
            section { h2 { "Diagnostics" } pre { (report.diagnostics) } }
        }
        @if let Some((peak, size, suggested)) = smaller_size(consumed) {
            section.attention {
                h2 { "It asks for more memory than it uses" }
                p { "Its fullest container used " (memory(peak)) " of " (memory(size)) ". Try " (memory(suggested)) "." }
            }
        }
        section { (facts(record, consumed, now)) }
        section { h2 { "Attempts" } (attempts(record, now)) }
        @if !held.is_empty() {
            section { (containers(rows_of(&held, page), now)) }
            (pager("", page, held.len()))
        }
    };
    Ok(frame("Applications", &record.name, content))
}

/// The peak, the size, and a size that leaves half as much again as the peak, if that is at most half the size.
fn smaller_size(consumed: Consumed) -> Option<(u64, u64, u64)> {
    let (peak, size) = consumed.peak_container_mb?;
    let suggested = (peak + peak / 2).max(1).next_multiple_of(256);
    (suggested <= size / 2).then_some((peak, size, suggested))
}

fn facts(record: &ApplicationRecord, consumed: Consumed, now: Timestamp) -> Markup {
    let elapsed = span(record.finished_at().unwrap_or(now).0.saturating_sub(record.submitted_at.0));
    html! {
        dl {
            dt { "Id" } dd { (record.id) }
            dt { "User" } dd { (record.user()) }
            dt { "Queue" } dd { a href={ "/cluster/apps?queue=" (heddle_api::escaped(&record.queue)) } { (record.queue) } ", priority " (record.priority) }
            dt { "Type" } dd { (record.kind) }
            @if !record.tags.is_empty() { dt { "Tags" } dd { (record.tags.join(", ")) } }
            dt { "Submitted" } dd { (moment(record.submitted_at)) }
            dt { "Time" } dd { (elapsed) }
            @if let Some(end) = record.expires_at { dt { "Expires" } dd { (moment(end)) } }
            dt { "Consumed" } dd {
                (consumed.containers) (if consumed.containers == 1 { " container, " } else { " containers, " })
                (consumed.memory_mb_seconds / 1024) " GB-seconds, "
                (consumed.vcore_seconds) " vcore-seconds"
                @if consumed.preempted_containers > 0 { "; " (consumed.preempted_containers) " preempted" }
            }
        }
    }
}

/// It has no scheme: a node speaks whichever the page came by.
pub(super) fn logs_link(node: &str, container: ContainerId, user: &str) -> String {
    format!("//{node}{}", logs_path(container, user))
}

fn attempts(record: &ApplicationRecord, now: Timestamp) -> Markup {
    let end = record.finished_at().unwrap_or(now);
    let along = |time: Timestamp| {
        percent(time.0.saturating_sub(record.submitted_at.0), end.0.saturating_sub(record.submitted_at.0))
    };
    html! {
        table {
            (headings(&["Attempt", "State", "Master's node", "Time", "Timeline", "Exit status", ""]))
            @for attempt in record.attempts.iter().rev() {
                @let finished = attempt.finished_at.unwrap_or(end);
                @let master = attempt.master_container.as_ref();
                tr {
                    td { (attempt.id.number) }
                    td { (badge(attempt.state.name())) }
                    td { @if let Some(grant) = master { a href=(nodes::link(&grant.node)) { (grant.node) } } }
                    td { (span(finished.0.saturating_sub(attempt.started_at.0))) }
                    td { div.bar { i.used style={ "left:" (along(attempt.started_at)) "%;right:" (100.0 - along(finished)) "%" } {} } }
                    td { @if let Some(status) = attempt.master_exit_status { (status) } }
                    td { @if let Some(grant) = master { a href=(logs_link(&grant.http_address(), grant.id, record.user())) { "Logs" } } }
                }
            }
        }
    }
}

pub(super) fn containers(reports: &[ContainerReport], now: Timestamp) -> Markup {
    html! {
        h2 { "Containers" (legend(&[("used", "memory in use"), ("allocated", "peak"), ("free", "limit")])) }
        table {
            (headings(&["Container", "Node", "Memory", "", "Cores", "Time", ""]))
            @for ContainerReport { grant, user, usage, finished_at, .. } in reports {
                @let limit = grant.resource.memory_mb;
                tr {
                    td {
                        a href={ "/cluster/app/" (grant.id.application()) } { (grant.id) }
                        @if grant.is_master { span.faint { " master" } }
                    }
                    td { a href=(nodes::link(&grant.node)) { (grant.node) } }
                    @if let Some(usage) = usage {
                        td { (memory(usage.memory_mb)) " of " (memory(limit)) }
                        td { (bar(limit, &[("allocated", usage.peak_memory_mb.unwrap_or(0)), ("used", usage.memory_mb)])) }
                    } @else { td { (memory(limit)) } td.faint { "not measured" } }
                    td {
                        @if let Some(used) = usage.and_then(|usage| usage.millicores) { (format!("{:.2}", f64::from(used) / 1000.0)) " of " }
                        (grant.resource.vcores)
                    }
                    td { (span(finished_at.unwrap_or(now).0.saturating_sub(grant.granted_at.0))) }
                    td { a href=(logs_link(&grant.http_address(), grant.id, user)) { "Logs" } }
                }
            }
        }
    }
}
