//! What is allocated beside what is really used, over time.

use heddle_api::words;
use heddle_pages::{legend, percent};
use maud::{Markup, html};

use crate::web::history::{Amounts, Sample};

/// A young manager's few samples would otherwise fill the whole width.
const SHORTEST_PERIOD_MS: u64 = 60_000;

pub(super) fn memory(samples: &[Sample]) -> Markup {
    chart("Memory", samples, |sample| sample.memory_mb, words::memory)
}

pub(super) fn cores(samples: &[Sample]) -> Markup {
    chart("Cores", samples, |sample| sample.millicores, |amount| ((amount as f64 / 100.0).round() / 10.0).to_string())
}

fn chart(name: &str, samples: &[Sample], part: fn(&Sample) -> Amounts, in_words: fn(u64) -> String) -> Markup {
    let (Some(first), Some(last)) = (samples.first(), samples.last()) else { return html! {} };
    let period = last.at.0.saturating_sub(first.at.0).max(SHORTEST_PERIOD_MS);
    // Cores limit nothing under the default calculator, so more can be allocated than there are.
    let top = samples.iter().map(part).map(|one| one.total.max(one.allocated).max(one.used)).max().unwrap_or(0);
    let across = |sample: &Sample| 100.0 - percent(last.at.0.saturating_sub(sample.at.0), period);
    let points = |amount: fn(Amounts) -> u64| {
        let point = |sample| format!("{:.1},{:.1} ", across(sample), 100.0 - percent(amount(part(sample)), top));
        samples.iter().map(point).collect::<String>()
    };
    let area = |amount| format!("{:.1},100 {}100,100", across(first), points(amount));
    let Amounts { total, allocated, used } = part(last);
    let (allocated, used) = (in_words(allocated) + " allocated", in_words(used) + " really used");
    html! {
        section {
            h2 { (name) (legend(&[("allocated", &allocated), ("used", &used)])) }
            svg.chart viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label={ (name) " over time" } {
                polygon.allocated points=(area(|amounts| amounts.allocated)) {}
                polygon.used points=(area(|amounts| amounts.used)) {}
                polyline.total points=(points(|amounts| amounts.total)) {}
            }
            div.axis.faint { span { (words::span(period)) " ago" } span { "- - - capacity, " (in_words(total)) } span { "now" } }
        }
    }
}
