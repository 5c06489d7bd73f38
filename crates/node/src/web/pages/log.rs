//! One log. A page holds a window of it, whatever its size and whatever bytes it has.

use std::ops::Range;
use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use heddle_api::words::bytes;
use heddle_gate::{Parameters, Segments};
use heddle_model::{Caller, ContainerId, escaped, logs_path};
use heddle_pages::{Page, counted, frame, headings};
use maud::{Markup, html};
use serde::Deserialize;

use super::search::{self, Findings, Search};
use crate::host::Host;
use crate::web::logs::{Logs, position, web_error};
use crate::{disk, logs};

const WINDOW_BYTES: u64 = 128 << 10;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Wish {
    /// As in YARN, a negative position counts from the end. With none, the page shows the end.
    start: Option<i64>,
    end: Option<i64>,
    search: String,
    follow: bool,
}

pub async fn page(
    State(host): State<Arc<Host>>,
    Extension(caller): Extension<Caller>,
    Segments((id, _, name)): Segments<(ContainerId, String, String)>,
    Parameters(wish): Parameters<Wish>,
) -> Page {
    let found = Logs::find(&host, &caller, id).await?;
    let file = found.open(&name).await.map_err(web_error)?;
    let extent = logs::extent(&file).map_err(web_error)?;
    let follows = wish.follow && found.is_live();
    let heading = html! {
        div.title {
            h1 { (name) " " span.legend { a href=(logs_path(id, &found.owner.user)) { (id) } ", " (bytes(extent.end)) } }
            div.actions {
                @if follows { a.button href="?" { "Stop following" } }
                @else if found.is_live() { a.button href="?follow=true" { "Follow" } }
                a.button download=(name) href={ "/ws/v1/node/containers/" (id) "/logs/" (escaped(&name)) "/raw" } { "Download" }
            }
        }
        form.search {
            input type="search" name="search" value=(wish.search) maxlength=(search::LONGEST_TEXT) placeholder="Text to find in the whole log" aria-label="Search";
            button { "Search" }
        }
    };
    let search = (!wish.search.is_empty()).then(|| Search::new(&wish.search)).transpose()?;
    let body = disk::blocking(move || match search {
        Some(search) => {
            let findings = search.run(&file, position(&extent, wish.start.unwrap_or(0))..extent.end)?;
            Ok(matches(&findings, &wish.search, extent.end))
        }
        None => {
            let end = position(&extent, wish.end.unwrap_or(i64::MAX));
            let last_window = end.saturating_sub(WINDOW_BYTES).max(extent.start);
            let start = wish.start.map_or(last_window, |start| position(&extent, start));
            let shown = start..end.clamp(start, start + WINDOW_BYTES);
            let opens_at_end = wish.start.is_none_or(|start| start < 0);
            let text = readable(&logs::read(&file, shown.clone())?);
            // A browser drops the first line break in a `pre`.
            Ok(html! {
                (steps(&shown, &extent))
                pre.log tabindex="0" data-end[opens_at_end] data-follow[follows] { "\n" (text) }
            })
        }
    });
    Ok(frame("", &format!("{name} of {id}"), html! { (heading) (body.await.map_err(web_error)?) }))
}

fn steps(shown: &Range<u64>, extent: &Range<u64>) -> Markup {
    html! {
        p.actions {
            @if shown.start > extent.start {
                a.button href="?start=0" { "Start" }
                a.button href={ "?end=" (shown.start) } { "Earlier" }
            }
            @if shown.end < extent.end {
                a.button href={ "?start=" (shown.end) } { "Later" }
                a.button href="?" { "End" }
            }
            span.faint {
                @if extent.end == 0 { "It is empty." } @else { "Bytes " (shown.start) " to " (shown.end) " of " (extent.end) "." }
                @if extent.start > 0 { " The first " (bytes(extent.start)) " were dropped to keep it within its limit." }
            }
        }
    }
}

fn matches(Findings { lines, reached }: &Findings, text: &str, end: u64) -> Markup {
    html! {
        p.actions {
            a.button href="?" { "Back to the log" }
            @if *reached < end { a.button href={ "?search=" (escaped(text)) "&start=" (reached) } { "Search on" } }
            span.faint {
                (counted(lines.len() as u64, "matching line"))
                @if *reached < end { " up to " (bytes(*reached)) } "."
            }
        }
        @if !lines.is_empty() {
            section { table.findings {
                (headings(&["Byte", "Line"]))
                @for line in lines {
                    tr {
                        td { a href={ "?start=" (line.offset) } { (line.offset) } }
                        td.text { pre {
                            (readable(&line.bytes[..line.found.start]))
                            mark { (readable(&line.bytes[line.found.clone()])) }
                            (readable(&line.bytes[line.found.end..]))
                        } }
                    }
                }
            } }
        }
    }
}

/// Any bytes as text. A control character is written as `cat -v` has it, and a run of the same one is shown once.
fn readable(bytes: &[u8]) -> String {
    let (mut text, mut previous) = (String::with_capacity(bytes.len()), None);
    for character in String::from_utf8_lossy(bytes).replace("\r\n", "\n").chars() {
        let is_repeated = previous.replace(character) == Some(character);
        match character {
            '\n' | '\t' => text.push(character),
            _ if is_repeated && (character.is_control() || character == char::REPLACEMENT_CHARACTER) => {}
            _ if character.is_ascii_control() => text.extend(['^', char::from(character as u8 ^ 0x40)]),
            _ if character.is_control() => text.push(char::REPLACEMENT_CHARACTER),
            _ => text.push(character),
        }
    }
    text
}
