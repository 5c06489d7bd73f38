//! Services: their instances, the progress of an update, and flex. As over REST, they are shown to their owners and to
//! administrators.

use axum::Extension;
use axum::extract::State;
use axum::response::Redirect;
use heddle_api::escaped;
use heddle_api::words::{memory, span};
use heddle_gate::{Parameters, Segments};
use heddle_model::Caller;
use heddle_model::service::{ComponentSummary, Count, InstanceReport, ServiceCommand, ServiceSummary};
use maud::{Markup, html};
use serde::Deserialize;

use super::parts::{ErrorPage, Page, badge, bar, frame, headings, legend, pager, rows_of};
use super::{Listing, nodes};
use crate::web::{Web, now};

fn link(user: &str, name: &str) -> String {
    format!("/cluster/service/{}/{}", escaped(user), escaped(name))
}

fn state_badge(state: impl ToString) -> Markup {
    badge(&state.to_string().to_uppercase())
}

pub(super) async fn page(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Parameters(Listing { page, .. }): Parameters<Listing>,
) -> Page {
    let owner = (!web.engine.gate().is_administrator(&caller).await).then_some(&*caller.user);
    let summaries = web.engine.step(|cluster| cluster.service_summaries(owner));
    let total = |summary: &ServiceSummary, count: fn(&ComponentSummary) -> u32| -> u64 {
        summary.components.iter().map(|component| u64::from(count(component))).sum()
    };
    let content = html! {
        h1 { "Services" }
        section {
            @if summaries.is_empty() { p.faint { "None. Start one with " code { "heddle service apply" } "." } } @else {
                table {
                    (headings(&["Name", "State", "User", "Version", "Ready", ""]))
                    @for summary in rows_of(&summaries, page) {
                        @let (ready, wanted) = (total(summary, |one| one.ready), total(summary, |one| one.wanted));
                        tr {
                            td { a href=(link(&summary.user, &summary.name)) { (summary.name) } }
                            td { (state_badge(summary.state)) }
                            td { (summary.user) }
                            td { (summary.version) }
                            td { (ready) " of " (wanted) }
                            td { (bar(wanted, &[("used", ready)])) }
                        }
                    }
                }
            }
        }
        (pager("", page, summaries.len()))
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
    let content = html! {
        h1 { (summary.name) " " (state_badge(summary.state)) }
        p.actions {
            span.faint { (summary.user) ", version " (summary.version) ", revision " (summary.revision) }
            @if let Some(id) = summary.application { a href={ "/cluster/app/" (id) } { (id) } }
        }
        @if summary.notice.is_some() || !summary.waiting.is_empty() {
            section.attention { @for line in summary.notice.iter().chain(&summary.waiting) { p { (line) } } }
        }
        section { (components(summary)) }
        @if !report.instances.is_empty() { section { (instances(&summary.user, rows_of(&report.instances, page))) } }
        (pager("", page, report.instances.len()))
    };
    Ok(frame("Services", &summary.name, content))
}

fn components(summary: &ServiceSummary) -> Markup {
    html! {
        h2 { "Components" (legend(&[("used", "ready"), ("borrowed", "still to be updated")])) }
        table {
            (headings(&["Component", "Size", "Ready", "", "Flex"]))
            @for ComponentSummary { name, wanted, ready, outdated, size, .. } in &summary.components {
                @let flex = format!("{}/flex?component={}&change=", link(&summary.user, &summary.name), escaped(name));
                tr {
                    td { (name) }
                    td { (memory(size.memory_mb)) }
                    td { (ready) " of " (wanted) }
                    td { (bar((*wanted).into(), &[("used", (*ready).into()), ("borrowed", (*outdated).into())])) }
                    td { div.pair {
                        form method="post" action={ (flex) "-1" } data-confirm={ "Stop one instance of " (name) "?" } {
                            button disabled[*wanted == 0] { "One fewer" }
                        }
                        form method="post" action={ (flex) "1" } { button { "One more" } }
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
                    td { (report.name) @if let Some(old) = report.outdated_revision { span.faint { " revision " (old) } } }
                    td { (state_badge(report.stage)) }
                    td { @if let Some(held) = &report.container { a href=(nodes::link(&held.node)) { (held.node) } } }
                    td { @for (name, port) in &report.ports { (name) ":" (port) " " } }
                    td { @if let Some(usage) = report.usage { (memory(usage.memory_mb)) } }
                    td { @if let Some(held) = &report.container { (span(now.0.saturating_sub(held.granted_at.0))) } }
                    td title=[report.last_failure.as_ref().map(|exit| &exit.diagnostics)] { (report.restarts) }
                    td { @if let Some(held) = &report.container {
                        a href=(super::application::logs_link(&format!("{}:{}", held.node.host, held.http_port), held.id, user)) { "Logs" }
                    } }
                }
            }
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Flex {
    component: String,
    change: i64,
}

pub(super) async fn flex(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Segments((user, name)): Segments<(String, String)>,
    Parameters(Flex { component, change }): Parameters<Flex>,
) -> Result<Redirect, ErrorPage> {
    let key = web.engine.service_key(&caller, Some(&user), &name).await?;
    let command = ServiceCommand::Flex([(component, Count::Change(change))].into());
    web.engine.command_service(&caller, &key, command).await?;
    Ok(Redirect::to(&link(&key.user, &key.name)))
}
