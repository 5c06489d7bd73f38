//! YARN's filters on the list of applications.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use heddle_model::{RecordFilter, Refusal, RefusalKind};

use crate::engine::Engine;

/// Parameters may be repeated, and an empty one is no filter.
type Pairs = [(String, String)];

/// Every value of the parameter `name`, split at commas.
pub(super) fn comma_list<Item: FromStr<Err: Display>>(pairs: &Pairs, name: &str) -> Result<Vec<Item>, Refusal> {
    let values = pairs.iter().filter(|(key, _)| key == name).flat_map(|(_, value)| value.split(','));
    values.map(str::trim).filter(|text| !text.is_empty()).map(|text| parsed(name, text)).collect()
}

pub(super) fn single<Item: FromStr<Err: Display>>(pairs: &Pairs, name: &str) -> Result<Option<Item>, Refusal> {
    pairs.iter().find(|(key, value)| key == name && !value.is_empty()).map(|(_, text)| parsed(name, text)).transpose()
}

fn parsed<Item: FromStr<Err: Display>>(name: &str, text: &str) -> Result<Item, Refusal> {
    text.parse().map_err(|error| RefusalKind::Invalid.because(format!("bad {name} {text:?}: {error}")))
}

/// From `{prefix}Begin` to `{prefix}End`, if either is given.
fn period(pairs: &Pairs, prefix: &str) -> Result<Option<RangeInclusive<u64>>, Refusal> {
    let (begin, end) = (single(pairs, &format!("{prefix}Begin"))?, single(pairs, &format!("{prefix}End"))?);
    let range = begin.unwrap_or(0)..=end.unwrap_or(u64::MAX);
    if range.is_empty() {
        return Err(RefusalKind::Invalid.because(format!("{prefix}End is before {prefix}Begin")));
    }
    Ok(begin.or(end).map(|_| range))
}

pub(super) fn record_filter(pairs: &Pairs, engine: &Engine) -> Result<RecordFilter, Refusal> {
    let queue = single::<String>(pairs, "queue")?.map(|name| full_path(&name, engine)).transpose()?;
    Ok(RecordFilter {
        states: [comma_list(pairs, "states")?, comma_list(pairs, "state")?].concat(),
        final_status: single(pairs, "finalStatus")?,
        users: Vec::from_iter(single(pairs, "user")?),
        name: single(pairs, "name")?,
        queues: Vec::from_iter(queue),
        kinds: comma_list(pairs, "applicationTypes")?,
        tags: comma_list(pairs, "applicationTags")?,
        started: period(pairs, "startedTime")?,
        finished: period(pairs, "finishedTime")?,
    })
}

/// A short name must belong to exactly one queue.
fn full_path(name: &str, engine: &Engine) -> Result<String, Refusal> {
    match engine.step(|cluster| cluster.scheduler().queue_paths_from(name, 0)) {
        Ok(paths) => Ok(paths[0].to_string()),
        // It is a parameter that is wrong, not the path.
        Err(refusal) if refusal.kind == RefusalKind::NotFound => {
            Err(RefusalKind::Invalid.because(format!("Unknown queue: {name}")))
        }
        Err(refusal) => Err(refusal),
    }
}
