//! YARN's filters on the list of applications.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use heddle_model::queue::QueueReport;
use heddle_model::{ApplicationRecord, ApplicationState, FinalStatus, Refusal, RefusalKind};

/// Parameters may be repeated, and an empty one is no filter.
pub(in crate::web) type Pairs = [(String, String)];

/// Every value of the parameter `name`, split at commas.
pub(in crate::web) fn comma_list<Item: FromStr<Err: Display>>(pairs: &Pairs, name: &str) -> Result<Vec<Item>, Refusal> {
    let values = pairs.iter().filter(|(key, _)| key == name).flat_map(|(_, value)| value.split(','));
    values.map(str::trim).filter(|text| !text.is_empty()).map(|text| parsed(name, text)).collect()
}

fn single<Item: FromStr<Err: Display>>(pairs: &Pairs, name: &str) -> Result<Option<Item>, Refusal> {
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

#[derive(Debug)]
pub(in crate::web) struct ApplicationFilter {
    pub states: Vec<ApplicationState>,
    pub limit: usize,
    /// As given until [`resolve_queue`](Self::resolve_queue), and then a full path.
    pub queue: Option<String>,
    final_status: Option<FinalStatus>,
    user: Option<String>,
    name: Option<String>,
    kinds: Vec<String>,
    tags: Vec<String>,
    started: Option<RangeInclusive<u64>>,
    finished: Option<RangeInclusive<u64>>,
}

impl ApplicationFilter {
    pub fn read(pairs: &Pairs) -> Result<Self, Refusal> {
        Ok(Self {
            states: [comma_list(pairs, "states")?, comma_list(pairs, "state")?].concat(),
            limit: single(pairs, "limit")?.map_or(usize::MAX, std::num::NonZero::get),
            queue: single(pairs, "queue")?,
            final_status: single(pairs, "finalStatus")?,
            user: single(pairs, "user")?,
            name: single(pairs, "name")?,
            kinds: comma_list(pairs, "applicationTypes")?,
            tags: comma_list::<String>(pairs, "applicationTags")?.iter().map(|tag| tag.to_lowercase()).collect(),
            started: period(pairs, "startedTime")?,
            finished: period(pairs, "finishedTime")?,
        })
    }

    /// A short name must belong to exactly one queue.
    pub fn resolve_queue(&mut self, queues: &[QueueReport]) -> Result<(), Refusal> {
        let Some(wanted) = &mut self.queue else { return Ok(()) };
        let mut fitting = queues.iter().filter(|queue| queue.path == *wanted || queue.name == *wanted);
        match (fitting.next(), fitting.next()) {
            (Some(only), None) => wanted.clone_from(&only.path),
            (Some(one), Some(other)) => {
                let message = format!("{wanted} could be {} or {}; give the full path", one.path, other.path);
                return Err(RefusalKind::Invalid.because(message));
            }
            (None, _) => return Err(RefusalKind::Invalid.because(format!("Unknown queue: {wanted}"))),
        }
        Ok(())
    }

    pub fn accepts(&self, record: &ApplicationRecord) -> bool {
        let is_within = |path: &String| {
            record.queue.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        (self.states.is_empty() || self.states.contains(&record.state()))
            && self.final_status.is_none_or(|status| status == record.final_status())
            && self.user.as_ref().is_none_or(|user| user == record.user())
            && self.name.as_ref().is_none_or(|name| *name == record.name)
            && self.queue.as_ref().is_none_or(is_within)
            && (self.kinds.is_empty() || self.kinds.iter().any(|kind| kind.eq_ignore_ascii_case(&record.kind)))
            && (self.tags.is_empty() || self.tags.iter().any(|tag| record.tags.contains(tag)))
            && self.started.as_ref().is_none_or(|range| range.contains(&record.submitted_at.0))
            // As in YARN, an application that still runs finished at 0.
            && self.finished.as_ref().is_none_or(|range| range.contains(&record.finished_at().unwrap_or_default().0))
    }
}
