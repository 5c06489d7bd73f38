//! The frame of every page, and the pieces that pages share. Templates escape all text.

use axum::response::{IntoResponse, Response};
use heddle_api::calendar_time;
use heddle_gate::WebError;
use heddle_model::Timestamp;
use maud::{DOCTYPE, Markup, html};

pub(super) const ROWS_ON_A_PAGE: usize = 100;

const SECTIONS: [(&str, &str); 5] = [
    ("Cluster", "/cluster"),
    ("Applications", "/cluster/apps"),
    ("Services", "/cluster/services"),
    ("Queues", "/cluster/scheduler"),
    ("Nodes", "/cluster/nodes"),
];

pub(super) type Page = Result<Markup, ErrorPage>;

/// An error, for a person rather than a program.
pub(super) struct ErrorPage(WebError);

impl<Cause: Into<WebError>> From<Cause> for ErrorPage {
    fn from(cause: Cause) -> Self {
        Self(cause.into())
    }
}

impl IntoResponse for ErrorPage {
    fn into_response(self) -> Response {
        let title = self.0.status.canonical_reason().unwrap_or("Error");
        (self.0.status, frame("", title, html! { h1 { (title) } section { p { (self.0.message) } } })).into_response()
    }
}

/// A page within one of the sections keeps itself current.
pub(super) fn frame(section: &str, title: &str, content: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Heddle" }
                link rel="stylesheet" href="/static/style.css";
                link rel="icon" href="/static/icon.svg";
                script defer src="/static/live.js" {}
            }
            body data-live[!section.is_empty()] {
                header { nav {
                    b { "Heddle" }
                    @for (name, path) in SECTIONS {
                        a href=(path) aria-current=[(name == section).then_some("page")] { (name) }
                    }
                    span #stale role="status" hidden { "Out of date: the manager does not answer" }
                } }
                main { (content) }
            }
        }
    }
}

pub(super) fn tone(state: &str) -> &'static str {
    match state {
        "RUNNING" | "SUCCEEDED" | "STABLE" | "READY" => "good",
        "FAILED" | "UNHEALTHY" | "LOST" => "bad",
        "FINISHED" | "ENDED" | "KILLED" | "STOPPED" | "SHUTDOWN" | "DECOMMISSIONED" | "COMPLETE" => "quiet",
        _ => "warn",
    }
}

pub(super) fn badge(state: &str) -> Markup {
    html! { span.state.(tone(state)) { (state) } }
}

pub(super) fn percent(part: u64, whole: u64) -> f64 {
    (part as f64 * 1000.0 / whole.max(1) as f64).round().min(1000.0) / 10.0
}

/// Each layer is a class and an amount, and is drawn over those before it.
pub(super) fn bar(whole: u64, layers: &[(&str, u64)]) -> Markup {
    html! {
        div.bar aria-hidden="true" {
            @for (class, amount) in layers { i class=(class) style={ "width:" (percent(*amount, whole)) "%" } {} }
        }
    }
}

/// Each entry is a class and what it stands for.
pub(super) fn legend(entries: &[(&str, &str)]) -> Markup {
    html! { span.legend { @for (class, meaning) in entries { i class=(class) {} (meaning) } } }
}

pub(super) fn figure(name: &str, value: impl maud::Render, note: impl maud::Render) -> Markup {
    html! { div { span.faint { (name) } b { (value) } span.faint { (note) } } }
}

pub(super) fn headings(names: &[&str]) -> Markup {
    html! { thead { tr { @for name in names { th { (name) } } } } }
}

pub(super) fn moment(time: Timestamp) -> String {
    calendar_time(time).strftime("%F %T UTC").to_string()
}

/// The part of `rows` that the page numbered `page` (from 0) shows.
pub(super) fn rows_of<Row>(rows: &[Row], page: usize) -> &[Row] {
    rows.chunks(ROWS_ON_A_PAGE).nth(page).unwrap_or_default()
}

/// Links to the neighbouring pages. `query` is the rest of the query string, already escaped.
pub(super) fn pager(query: &str, page: usize, rows: usize) -> Markup {
    let pages = rows.div_ceil(ROWS_ON_A_PAGE);
    html! {
        @if pages > 1 {
            p.actions {
                @if page > 0 { a.button href={ "?" (query) "&page=" (page.min(pages) - 1) } { "Previous" } }
                span.faint { "Page " (page.saturating_add(1)) " of " (pages) ", " (rows) " in all" }
                @if page < pages - 1 { a.button href={ "?" (query) "&page=" (page + 1) } { "Next" } }
            }
        }
    }
}
