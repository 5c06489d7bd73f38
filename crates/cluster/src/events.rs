//! The latest changes of state, numbered, for readers that follow them.
//!
//! All readers share one ring, so a slow reader costs no memory: it only learns that it has missed some.

use std::sync::Arc;

use heddle_model::{ApplicationRecord, AttemptRecord, NodeReport, Timestamp};

use crate::Cluster;

const REMEMBERED_EVENTS: usize = 20_000;

#[derive(Clone)]
pub struct Event {
    /// One more than the last event's. A later manager's are all higher.
    pub number: u64,
    pub at: Timestamp,
    pub subject: Subject,
}

/// What has entered a new state.
#[derive(Clone)]
pub enum Subject {
    /// Without diagnostics, nodes or earlier attempts.
    Application(Arc<ApplicationRecord>),
    Node(Arc<NodeReport>),
}

impl Subject {
    /// Leaves out the bulk of the record, which the ring would keep long after the application is forgotten.
    pub(crate) fn application(record: &Arc<ApplicationRecord>) -> Self {
        if record.outcome.is_none() && record.attempts.len() == 1 {
            return Self::Application(record.clone());
        }
        let mut outline = ApplicationRecord::clone(record);
        outline.attempts = vec![AttemptRecord { diagnostics: String::new(), ..record.current_attempt().clone() }];
        if let Some(outcome) = &mut outline.outcome {
            (outcome.diagnostics, outcome.nodes) = Default::default();
        }
        Self::Application(Arc::new(outline))
    }
}

impl Cluster {
    pub(crate) fn note_event(&mut self, subject: Subject) {
        let event = Event { number: self.last_event() + 1, at: self.now, subject };
        let events = &mut self.reports.events;
        if events.len() == REMEMBERED_EVENTS {
            events.pop_front();
        }
        events.push_back(event);
    }

    /// The number of the latest event, or the one before this manager's first.
    pub fn last_event(&self) -> u64 {
        // No manager has a thousand events for each millisecond of its life, and JavaScript can still hold the number.
        self.reports.events.back().map_or(self.started_at.0 * 1000, |event| event.number)
    }

    /// Up to `most` of the events that follow `after`, and the number that they really follow. That is not `after`
    /// if some are forgotten, or were another manager's.
    pub fn events_after(&self, after: u64, most: usize) -> (u64, Vec<Event>) {
        let events = &self.reports.events;
        let before_oldest = self.last_event() - events.len() as u64;
        let after = after.clamp(before_oldest, self.last_event());
        (after, events.range((after - before_oldest) as usize..).take(most).cloned().collect())
    }
}
