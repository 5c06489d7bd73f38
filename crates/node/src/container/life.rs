//! A container's life, as a state machine with no I/O.
//!
//! ```text
//! Starting -> Running -> Ended
//!    ^           |
//!    +- Resting -+        (under a retry policy)
//! ```
//!
//! An order to stop is a mark beside the phase, not a phase: whoever drives the container ends the work in hand and
//! then reports it. So `Ended` always means that no process is left, and nothing starts once the mark is set.

use std::time::Duration;

use heddle_model::{ExitStatus, RetryPolicy, Timestamp};
use serde::{Deserialize, Serialize};

/// As on stock YARN, a command that was ended by SIGKILL or SIGTERM is not run again.
const KILLED: [ExitStatus; 2] = [ExitStatus(137), ExitStatus(143)];

/// How a container ended, or is to be reported once it has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub status: ExitStatus,
    pub diagnostics: String,
}

impl Verdict {
    pub fn new(status: ExitStatus, diagnostics: impl Into<String>) -> Self {
        Self { status, diagnostics: diagnostics.into() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// Its files are being fetched, or its command started.
    #[default]
    Starting,
    Running,
    /// Between a failed run and the next.
    Resting(Duration),
    Ended(Verdict),
}

/// What ended a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The command's own exit.
    Exit,
    /// The order to stop.
    Order,
    /// A limit, or the loss of its keeper.
    Accident,
}

#[derive(Clone, Debug)]
pub enum Event {
    Stop(Verdict),
    Started,
    /// The command never began: that failed, or was given up because of an order to stop.
    NotStarted(Verdict),
    /// Every process of the run is gone.
    Gone(Ending, Verdict, Timestamp),
    /// The pause is over, or was cut short by an order to stop.
    Rested,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Life {
    phase: Phase,
    /// Counts from 0, and rises with each retry.
    run: u32,
    stop: Option<Verdict>,
    /// When the failures that still count against the retry policy happened.
    failures: Vec<Timestamp>,
}

impl Life {
    pub fn phase(&self) -> &Phase {
        &self.phase
    }

    pub fn run(&self) -> u32 {
        self.run
    }

    pub fn stop_order(&self) -> Option<&Verdict> {
        self.stop.as_ref()
    }

    pub fn verdict(&self) -> Option<&Verdict> {
        if let Phase::Ended(verdict) = &self.phase { Some(verdict) } else { None }
    }

    /// Returns whether anything changed. An event that does not fit the phase changes nothing.
    pub fn handle(&mut self, event: Event, retry: Option<&RetryPolicy>) -> bool {
        self.phase = match (&self.phase, event) {
            (Phase::Ended(_), _) => return false,
            (_, Event::Stop(verdict)) if self.stop.is_none() => {
                self.stop = Some(verdict);
                return true;
            }
            (Phase::Starting, Event::Started) => Phase::Running,
            (Phase::Starting, Event::NotStarted(verdict)) => Phase::Ended(self.stop.clone().unwrap_or(verdict)),
            (Phase::Running, Event::Gone(ending, verdict, now)) => match (self.stop.clone(), ending) {
                (Some(ordered), Ending::Order) => Phase::Ended(ordered),
                (None, Ending::Exit) => match retry.filter(|policy| self.counts_retry(policy, verdict.status, now)) {
                    Some(policy) => Phase::Resting(policy.interval),
                    None => Phase::Ended(verdict),
                },
                _ => Phase::Ended(verdict),
            },
            (Phase::Resting(_), Event::Rested) => match self.stop.clone() {
                Some(ordered) => Phase::Ended(ordered),
                None => {
                    self.run += 1;
                    Phase::Starting
                }
            },
            _ => return false,
        };
        true
    }

    /// Whether the policy allows another run after this exit; if so the failure is counted.
    fn counts_retry(&mut self, policy: &RetryPolicy, status: ExitStatus, now: Timestamp) -> bool {
        let is_listed = policy.exit_codes.as_ref().is_none_or(|codes| codes.contains(&status.0));
        if status == ExitStatus::SUCCESS || KILLED.contains(&status) || !is_listed {
            return false;
        }
        let Some(maximum) = policy.maximum_retries else { return true };
        self.failures.retain(|&time| policy.failure_window.is_none_or(|window| now.since(time) <= window));
        self.failures.push(now);
        self.failures.len() <= maximum as usize
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn exit(code: i32, at: u64) -> Event {
        Event::Gone(Ending::Exit, Verdict::new(ExitStatus(code), ""), Timestamp(at))
    }

    fn event() -> impl Strategy<Value = Event> {
        let verdict = |codes: std::ops::Range<i32>| codes.prop_map(|code| Verdict::new(ExitStatus(code), ""));
        let ending = prop::sample::select(vec![Ending::Order, Ending::Accident]);
        prop_oneof![
            1 => verdict(-107..-105).prop_map(Event::Stop),
            6 => Just(Event::Started),
            1 => verdict(-1000..-999).prop_map(Event::NotStarted),
            6 => (0..5).prop_map(|code| exit(code, 0)),
            1 => (ending, verdict(143..144)).prop_map(|(ending, verdict)| Event::Gone(ending, verdict, Timestamp(0))),
            6 => Just(Event::Rested),
        ]
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn no_order_of_events_breaks_the_promises(
            events in prop::collection::vec(event(), 0..40),
            maximum_retries in prop::option::of(0u32..3),
        ) {
            let exit_codes = Some(vec![1, 2, 3]);
            let policy = RetryPolicy { exit_codes, maximum_retries, interval: Duration::ZERO, failure_window: None };
            let (mut life, mut has_processes) = (Life::default(), false);
            for event in events {
                let before = life.clone();
                let changed = life.handle(event.clone(), Some(&policy));
                prop_assert_eq!(changed, life != before);
                match event {
                    Event::Started if changed => prop_assert!(!std::mem::replace(&mut has_processes, true)),
                    Event::Gone(..) if changed => has_processes = false,
                    _ => {}
                }
                prop_assert_eq!(has_processes, life.phase == Phase::Running, "no end while processes live");
                prop_assert!(before.verdict().is_none() || !changed, "an end is final");
                prop_assert!(maximum_retries.is_none_or(|maximum| life.run <= maximum));
                if let Some(order) = before.stop_order() {
                    prop_assert_eq!((life.stop_order(), life.run), (Some(order), before.run), "the first order stands");
                    if changed && !matches!(event, Event::Started | Event::Gone(Ending::Exit | Ending::Accident, ..)) {
                        prop_assert_eq!(life.verdict(), Some(order), "a kill reports its reason");
                    }
                }
                life = serde_json::from_str(&serde_json::to_string(&life).unwrap()).unwrap();
            }
        }
    }

    #[test]
    fn failures_outside_the_window_are_forgotten() {
        let window = Some(Duration::from_millis(100));
        let policy = RetryPolicy {
            exit_codes: None,
            maximum_retries: Some(1),
            interval: Duration::ZERO,
            failure_window: window,
        };
        let mut life = Life::default();
        for (at, ends) in [(0, false), (101, false), (202, false), (250, true)] {
            for event in [Event::Started, exit(9, at), Event::Rested] {
                life.handle(event, Some(&policy));
            }
            assert_eq!(life.verdict().is_some(), ends, "at {at}");
        }
        assert_eq!(life.run(), 3);
    }
}
