//! Services: their instances, the progress of an update, and flex. As over REST, they are shown to their owners and to
//! administrators.

use axum::Extension;
use axum::extract::State;
use axum::response::Redirect;
use heddle_api::words::{memory, span};
use heddle_gate::{Parameters, Segments};
use heddle_model::service::{
    ComponentSummary, Count, InstanceReport, Revision, ServiceCommand, ServiceState, ServiceSummary,
};
use heddle_model::{Caller, RefusalKind, escaped};
use heddle_pages::{ErrorPage, Page, badge, bar, counted, frame, headings, moment, pager, rows_of, title};
use maud::{Markup, html};
use serde::Deserialize;

use super::{Listing, application, node};
use crate::web::{Web, now};

fn link(user: &str, name: &str) -> String {
    format!("/cluster/service/{}/{}", escaped(user), escaped(name))
}

fn in_capitals(state: impl ToString) -> String {
    state.to_string().to_uppercase()
}

fn total(summary: &ServiceSummary, count: fn(&ComponentSummary) -> u32) -> u64 {
    summary.components.iter().map(|component| u64::from(count(component))).sum()
}

fn gauge(count: u64, wanted: u64) -> Markup {
    html! { div.gauge { (bar(wanted, &[("used", count)])) span { (count) " of " (wanted) } } }
}

pub(super) async fn page(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Parameters(Listing { page, .. }): Parameters<Listing>,
) -> Page {
    let owner = (!web.engine.gate().is_administrator(&caller).await).then_some(&*caller.user);
    let keys = web.engine.step(|cluster| cluster.service_keys(owner));
    let summaries = web.engine.service_summaries(rows_of(&keys, page)).await;
    let content = html! {
        h1 { "Services" }
        section {
            @if keys.is_empty() { p.faint { "None. Start one with " code { "heddle service apply" } "." } } @else {
                table {
                    (headings(&["Name", "State", "User", "Version", "Ready"]))
                    @for summary in &summaries {
                        tr {
                            td { a href=(link(&summary.user, &summary.name)) { (summary.name) } }
                            td { (badge(&in_capitals(summary.state))) }
                            td { (summary.user) }
                            td.name { (summary.version) }
                            td { (gauge(total(summary, |one| one.ready), total(summary, |one| one.wanted))) }
                        }
                    }
                }
            }
        }
        (pager("", page, keys.len()))
    };
    Ok(frame("Services", "Services", content))
}

pub(super) async fn one(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Segments((user, name)): Segments<(String, String)>,
    Parameters(Listing { page, .. }): Parameters<Listing>,
) -> Page {
    let key = web.engine.service_key(&caller, Some(&user), &name).await?;
    let report = web.engine.step(|cluster| cluster.service_report(&key))?;
    let summary = &report.summary;
    let is_updating = matches!(summary.state, ServiceState::Updating(_));
    let actions = html! { @if let Some(id) = summary.application { a.button href=(application::link(id)) { "Its application" } } };
    let content = html! {
        (title(&summary.name, &in_capitals(summary.state), actions))
        @if is_updating || summary.notice.is_some() || !summary.waiting.is_empty() {
            section.attention {
                @if is_updating { (update(summary)) }
                @for line in summary.notice.iter().chain(&summary.waiting) { p { (line) } }
            }
        }
        section { (components(summary)) }
        @if !report.instances.is_empty() { section { (instances(&summary.user, rows_of(&report.instances, page))) } }
        (pager("", page, report.instances.len()))
        section { (revisions(summary, &report.history)) }
    };
    Ok(frame("Services", &summary.name, content))
}

fn update(summary: &ServiceSummary) -> Markup {
    let (wanted, outdated) = (total(summary, |one| one.wanted), total(summary, |one| one.outdated));
    html! {
        h2 { "Update to version " (summary.version) }
        (bar(wanted, &[("used", wanted.saturating_sub(outdated))]))
        p { (counted(outdated, "instance")) " of " (wanted) " still to be replaced." }
    }
}

fn components(summary: &ServiceSummary) -> Markup {
    html! {
        h2 { "Components" }
        table.stacking {
            (headings(&["Component", "Each", "Ready", "Instances"]))
            @for ComponentSummary { name, wanted, ready, size, .. } in &summary.components {
                @let flex = format!("{}/flex?component={}", link(&summary.user, &summary.name), escaped(name));
                tr {
                    td { (name) }
                    td { (memory(size.memory_mb)) ", " (counted(size.vcores, "vcore")) }
                    td { (gauge((*ready).into(), (*wanted).into())) }
                    td { form method="post" action=(flex) data-confirm={ "Change the number of instances of " (name) "?" } {
                        input type="number" name="count" min="0" required value=(wanted) aria-label={ "Instances of " (name) };
                        button { "Flex" }
                    } }
                }
            }
        }
    }
}

fn instances(user: &str, reports: &[InstanceReport]) -> Markup {
    let now = now();
    html! {
        h2 { "Instances" }
        table {
            (headings(&["Instance", "State", "Node", "Ports", "Memory", "Time", "Restarts", ""]))
            @for report in reports {
                tr {
                    td { (report.name) @if let Some(old) = report.outdated_revision { span.faint { " on revision " (old) } } }
                    td { (badge(&in_capitals(report.stage))) }
                    td { @if let Some(held) = &report.container { (node::anchor(&held.node)) } }
                    td { @for (name, port) in &report.ports { (name) ":" (port) " " } }
                    td { @if let Some(usage) = report.usage { (memory(usage.memory_mb)) } }
                    td { @if let Some(held) = &report.container { (span(now.0.saturating_sub(held.granted_at.0))) } }
                    td title=[report.last_failure.as_ref().map(|exit| &exit.diagnostics)] {
                        (report.restarts)
                        @if let Some(exit) = &report.last_failure { span.faint { ", last after exit " (exit.status) } }
                    }
                    td { @if let Some(held) = &report.container { (node::logs_anchor(&held.node, held.id, user)) } }
                }
            }
        }
    }
}

fn revisions(summary: &ServiceSummary, history: &[Revision]) -> Markup {
    html! {
        h2 { "Revisions" }
        table {
            (headings(&["Revision", "Version", "Applied", ""]))
            @for revision in history.iter().rev() {
                tr {
                    td { (revision.number) @if revision.number == summary.revision { span.faint { " current" } } }
                    td.name { (revision.spec.version) }
                    td { (moment(revision.applied_at)) }
                    td.text { @if let Some(cause) = &revision.failure { "Given up: " (cause) } }
                }
            }
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Flex {
    component: String,
}

/// The body is the form's one field.
pub(super) async fn flex(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Segments((user, name)): Segments<(String, String)>,
    Parameters(Flex { component }): Parameters<Flex>,
    body: String,
) -> Result<Redirect, ErrorPage> {
    let key = web.engine.service_key(&caller, Some(&user), &name).await?;
    let count = body.strip_prefix("count=").and_then(|count| count.parse().ok());
    let count = count.ok_or_else(|| RefusalKind::Invalid.because("the count of instances must be a whole number"))?;
    web.engine
        .command_service(&caller, &key, ServiceCommand::Flex([(component, Count::Exactly(count))].into()))
        .await?;
    Ok(Redirect::to(&link(&key.user, &key.name)))
}
