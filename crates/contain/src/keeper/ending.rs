//! Ends a family: SIGTERM, the grace period, then SIGKILL until nothing is left.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use crate::system::Broadcast;
use crate::tracker::{self, MOST_LISTED};
use crate::{Cause, Process, Tracker};

/// Freeing a large heap takes a while. A process that outlives SIGKILL by this long is reported.
const UNKILLABLE_AFTER: Duration = Duration::from_secs(3);
/// A longer grace period is for ever, and would overflow the clock.
const LONGEST_GRACE: Duration = Duration::from_secs(365 * 86_400);
const MOST_HALTING_PASSES: usize = 32;

pub(super) struct Ending {
    pub(super) cause: Cause,
    began: Instant,
    kill_at: Instant,
    unkillable: Vec<Process>,
}

impl Ending {
    pub(super) fn begin(cause: Cause, grace: Duration, tracker: &mut dyn Tracker) -> Self {
        if !grace.is_zero() {
            terminate(tracker);
        }
        let began = Instant::now();
        Self { cause, began, kill_at: began + grace.min(LONGEST_GRACE), unkillable: Vec::new() }
    }

    pub(super) fn shorten(&mut self, grace: Duration) {
        self.kill_at = self.kill_at.min(Instant::now() + grace.min(LONGEST_GRACE));
    }

    /// Kills whatever is due, and says whether the list of unkillable processes has changed.
    pub(super) fn press(&mut self, tracker: &mut dyn Tracker) -> bool {
        let Some(overdue) = Instant::now().checked_duration_since(self.kill_at) else { return false };
        tracker.kill();
        if overdue < UNKILLABLE_AFTER {
            return false;
        }
        let before = std::mem::replace(&mut self.unkillable, tracker::largest(tracker, MOST_LISTED));
        !before.iter().map(|process| process.pid).eq(self.unkillable.iter().map(|process| process.pid))
    }

    pub(super) fn unkillable(&self) -> &[Process] {
        &self.unkillable
    }

    /// When to look again. The keeper is woken when its own children end, but not when other processes do.
    pub(super) fn next_check(&self, has_children: bool) -> Instant {
        let now = Instant::now();
        let backing_off =
            |since: Instant| now + ((now - since) / 4).clamp(Duration::from_millis(1), Duration::from_secs(1));
        match now >= self.kill_at {
            true => backing_off(self.kill_at),
            false if has_children => self.kill_at,
            false => backing_off(self.began).min(self.kill_at),
        }
    }
}

/// Gives every process exactly one SIGTERM. The family is halted first, so that no fork slips between the listing and
/// the signal, and no process that a handler starts in order to clean up is signalled too.
fn terminate(tracker: &mut dyn Tracker) {
    let mut halted = Vec::new();
    let mut seen = HashSet::new();
    for _ in 0..MOST_HALTING_PASSES {
        let known = halted.len();
        halted.extend(tracker.members().into_iter().filter(|&pid| seen.insert(pid)));
        if halted.len() == known {
            break;
        }
        Broadcast::of(libc::SIGSTOP).reach_all(&halted[known..]);
    }
    // Halting takes a moment, so a second round finds any process that was just then changing its group.
    Broadcast::of(libc::SIGTERM).reach_all(halted.iter().chain(&halted));
    // Children first: a process group that loses its parent while it is halted gets SIGHUP.
    Broadcast::of(libc::SIGCONT).reach_all(halted.iter().rev());
}
