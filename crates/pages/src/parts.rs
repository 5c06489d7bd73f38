//! The pieces that pages share.

use heddle_api::calendar_time;
use heddle_api::words::memory;
use heddle_model::{Timestamp, Usage};
use maud::{Markup, Render, html};

pub const ROWS_ON_A_PAGE: usize = 100;

/// The class that colours a state.
pub fn tone(state: &str) -> &'static str {
    match state {
        "RUNNING" | "SUCCEEDED" | "STABLE" | "READY" | "HEALTHY" => "good",
        "FAILED" | "UNHEALTHY" | "LOST" => "bad",
        "FINISHED" | "ENDED" | "KILLED" | "STOPPED" | "SHUTDOWN" | "DECOMMISSIONED" | "DONE" | "DRAINED" => "quiet",
        _ => "warn",
    }
}

pub fn badge(state: &str) -> Markup {
    html! { span.state.(tone(state)) { (state) } }
}

/// A page's heading, with its buttons beside it.
pub fn title(name: impl Render, state: &str, actions: Markup) -> Markup {
    html! { div.title { h1 { (name) " " (badge(state)) } div.actions { (actions) } } }
}

/// From 0 to 100, to a tenth.
pub fn percent(part: u64, whole: u64) -> f64 {
    (part as f64 * 1000.0 / whole.max(1) as f64).round().min(1000.0) / 10.0
}

/// Each layer is a class and an amount, and is drawn over those before it.
pub fn bar(whole: u64, layers: &[(&str, u64)]) -> Markup {
    html! {
        div.bar aria-hidden="true" {
            @for (class, amount) in layers { i class=(class) style={ "width:" (percent(*amount, whole)) "%" } {} }
        }
    }
}

/// A container's memory against its limit, in a bar and in words.
pub fn memory_gauge(usage: Option<Usage>, limit_mb: u64) -> Markup {
    let (now, peak) = usage.map_or((0, 0), |usage| (usage.memory_mb, usage.peak_memory_mb.unwrap_or(0)));
    let in_use = if now >= limit_mb - limit_mb / 10 { "borrowed" } else { "used" };
    html! {
        div.gauge title=[(peak > 0).then(|| format!("At most {}", memory(peak)))] {
            (bar(limit_mb, &[("allocated", peak), (in_use, now)]))
            span { @if usage.is_some() { (memory(now)) " of " } (memory(limit_mb)) }
        }
    }
}

/// Such as `0.25`.
pub fn cores(millicores: u64) -> String {
    format!("{:.2}", millicores as f64 / 1000.0)
}

/// Such as `1 container` or `2 containers`.
pub fn counted(count: u64, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

/// Each entry is a class and what it stands for.
pub fn legend(entries: &[(&str, &str)]) -> Markup {
    html! { span.legend { @for (class, meaning) in entries { span { i class=(class) {} (meaning) } } } }
}

pub fn figure(name: &str, value: impl Render, note: impl Render) -> Markup {
    html! { div { span.faint { (name) } b { (value) } span.faint { (note) } } }
}

pub fn headings(names: &[&str]) -> Markup {
    html! { thead { tr { @for name in names { th { (name) } } } } }
}

pub fn moment(time: Timestamp) -> String {
    calendar_time(time).strftime("%F %T UTC").to_string()
}

/// The part of `rows` that the page numbered `page` (from 0) shows.
pub fn rows_of<Row>(rows: &[Row], page: usize) -> &[Row] {
    rows.chunks(ROWS_ON_A_PAGE).nth(page).unwrap_or_default()
}

/// Links to the neighbouring pages. `query` is the rest of the query string, already escaped.
pub fn pager(query: &str, page: usize, rows: usize) -> Markup {
    let pages = rows.div_ceil(ROWS_ON_A_PAGE).max(1);
    html! {
        @if pages > 1 || page > 0 {
            p.actions {
                @if page > 0 { a.button href={ "?" (query) "&page=" (page.min(pages) - 1) } { "Previous" } }
                span.faint { "Page " (page.saturating_add(1)) " of " (pages) ", " (rows) " in all" }
                @if page < pages - 1 { a.button href={ "?" (query) "&page=" (page + 1) } { "Next" } }
            }
        }
    }
}
