//! What waits, for the whole cluster and for one application.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use heddle_api::words::{memory, span};
use heddle_cluster::View;
use heddle_model::queue::Reason;
use heddle_model::{ApplicationId, Explanation};
use heddle_pages::{counted, headings};
use maud::{Markup, html};

use super::application;

const MOST_GROUPS: usize = 8;

/// All that one limit holds back.
struct Group<'a> {
    applications: u64,
    latest: Option<ApplicationId>,
    containers: u64,
    longest: &'a (ApplicationId, Reason),
}

/// One row for each limit that binds, with the numbers of whoever has waited longest for it. An application's reasons
/// must be next to each other.
pub(super) fn by_reason(view: &View, reasons: &[(ApplicationId, Reason)]) -> Markup {
    let mut groups = BTreeMap::new();
    for entry @ (id, reason) in reasons {
        let first = Group { applications: 0, latest: None, containers: 0, longest: entry };
        let group = groups.entry((reason.cause.kind(), reason.key())).or_insert(first);
        group.applications += u64::from(group.latest.replace(*id) != Some(*id));
        group.containers += u64::from(reason.count);
        if reason.waited_ms > group.longest.1.waited_ms {
            group.longest = entry;
        }
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| Reverse((group.applications, group.longest.1.waited_ms)));
    html! {
        section.attention {
            h2 { "What waits, and why" }
            table.stacking {
                (headings(&["Who", "For", "Longest", "Why"]))
                @for Group { applications, containers, longest: (id, reason), .. } in groups.iter().take(MOST_GROUPS) {
                    tr {
                        td.name {
                            @if let Some(report) = view.applications.get(id) { (application::anchor(&report.record)) }
                            @if *applications > 1 { span.faint { " and " (applications - 1) " more" } }
                        }
                        td { (counted(*containers, "container")) }
                        td { (span(reason.waited_ms)) }
                        td.text { (cause(reason)) }
                    }
                }
            }
            @if groups.len() > MOST_GROUPS { p.faint { (groups.len() - MOST_GROUPS) " further limits bind." } }
        }
    }
}

pub(super) fn of_application(Explanation { reasons, notes }: &Explanation) -> Markup {
    html! {
        section.attention {
            h2 { "Why it waits" }
            table.stacking {
                (headings(&["What", "Waited", "Why"]))
                @for reason in reasons {
                    tr {
                        td { @match reason.count {
                            _ if reason.is_master => { "Its master, of " (memory(reason.size.memory_mb)) }
                            0 => "The application",
                            count => { (counted(count.into(), "container")) " of " (memory(reason.size.memory_mb)) }
                        } }
                        td { (span(reason.waited_ms)) }
                        td.text { (cause(reason)) }
                    }
                }
            }
            @for note in notes { p { (note) } }
        }
    }
}

fn cause(reason: &Reason) -> Markup {
    html! {
        span.sentence { (reason.cause) "." }
        @if !reason.partition.is_empty() { "It asks for the label " (reason.partition) ". " }
        @if let Some(key) = reason.key() {
            span.faint {
                "Set by " code { (key) }
                @if reason.idle_percent > 0 { ", while " (reason.idle_percent) "% is idle" } "."
            }
        }
    }
}
