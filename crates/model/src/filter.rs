//! Which applications a listing asks for, whether by RPC or by REST.

use std::ops::RangeInclusive;

use crate::{ApplicationRecord, ApplicationState, FinalStatus, Timestamp};

/// An empty list, like `None`, admits everything. A list with several values admits any of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RecordFilter {
    pub states: Vec<ApplicationState>,
    pub final_status: Option<FinalStatus>,
    pub users: Vec<String>,
    pub name: Option<String>,
    /// Each is a leaf's short name, or a full path, which stands for all beneath it too.
    pub queues: Vec<String>,
    pub kinds: Vec<String>,
    pub tags: Vec<String>,
    /// In milliseconds.
    pub started: Option<RangeInclusive<u64>>,
    /// As in YARN, an application that still runs finished at 0.
    pub finished: Option<RangeInclusive<u64>>,
}

impl RecordFilter {
    pub fn accepts(&self, record: &ApplicationRecord) -> bool {
        let holds_it = |queue: &str| {
            record.queue.rsplit('.').next() == Some(queue)
                || record.queue.strip_prefix(queue).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let within = |period: &Option<RangeInclusive<u64>>, time: Timestamp| {
            period.as_ref().is_none_or(|period| period.contains(&time.0))
        };
        (self.states.is_empty() || self.states.contains(&record.state()))
            && self.final_status.is_none_or(|status| status == record.final_status())
            && self.name.as_ref().is_none_or(|name| *name == record.name)
            && any(&self.users, |user| user == record.user())
            && any(&self.queues, holds_it)
            && any(&self.kinds, |kind| kind.eq_ignore_ascii_case(&record.kind))
            && any(&self.tags, |tag| record.tags.contains(&tag.to_lowercase()))
            && within(&self.started, record.submitted_at)
            && within(&self.finished, record.finished_at().unwrap_or_default())
    }
}

fn any(wanted: &[String], fits: impl Fn(&str) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(|value| fits(value))
}
