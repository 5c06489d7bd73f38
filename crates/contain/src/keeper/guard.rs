//! Holds a family to its limits. Where the kernel does the watching, the keeper sleeps until it is told.

use std::time::{Duration, Instant};

use rustix::event::PollFd;

use crate::cgroup::{Cgroups, MemoryAlarm};
use crate::error::Failure;
use crate::tracker::{self, MOST_LISTED};
use crate::{Breach, Cause, Limits, Memory, Process, Tracker};

/// How often a family is measured when the kernel cannot do the watching.
pub(super) const CHECK_INTERVAL: Duration = Duration::from_millis(500);
const FIRST_CHECK: Duration = Duration::from_millis(100);
/// A family that reads many files keeps ringing the alarm, so it is heeded only this often.
const ALARM_PAUSE: Duration = Duration::from_millis(100);
/// The kernel announces an OOM kill just before it picks the victim, who may be in another cgroup.
const KILL_EXPECTED_WITHIN: Duration = Duration::from_secs(2);

pub(super) struct Guard {
    cgroups: Cgroups,
    limits: Limits,
    /// Set if the kernel refused a change. The keeper then enforces the limits itself.
    refused: bool,
    alarm: Option<MemoryAlarm>,
    alarm_paused_until: Option<Instant>,
    /// The family as it was when the kernel announced a kill.
    announced: Option<(Instant, Vec<Process>)>,
    /// The portable tracker must look often just to keep up with the family.
    always_measures: bool,
    next_measurement: Instant,
    pub(super) peak_bytes: Option<u64>,
}

impl Guard {
    /// Creates the family's cgroups, with their limits.
    pub(super) fn new(cgroups: &Cgroups, limits: Limits, always_measures: bool) -> Result<Self, Failure> {
        cgroups.create(&limits)?;
        Ok(Self {
            cgroups: cgroups.clone(),
            limits,
            refused: false,
            alarm: cgroups.memory.as_ref().map(MemoryAlarm::new).transpose()?,
            alarm_paused_until: None,
            announced: None,
            always_measures,
            next_measurement: Instant::now() + FIRST_CHECK,
            peak_bytes: None,
        })
    }

    /// Where the kernel kills at once, the keeper must run promptly to see the victim. Only root may ask for that.
    /// Call it after the command has started, which would otherwise inherit the priority.
    pub(super) fn raise_priority(&self) {
        if self.alarm.as_ref().is_some_and(MemoryAlarm::announces_kills) {
            let _ = rustix::process::setpriority_process(None, -20);
        }
    }

    pub(super) fn set_limits(&mut self, limits: Limits, tracker: &mut dyn Tracker) -> Option<Cause> {
        let old = std::mem::replace(&mut self.limits, limits);
        // Measuring first lets the keeper, rather than the kernel, make any kill that a lower limit calls for.
        let breach = self.measure(tracker);
        if breach.is_none() {
            self.refused |= self.cgroups.change_limits(&old, &limits).is_err();
        }
        breach
    }

    /// Does whatever is due, and says why the family must die, if it must.
    pub(super) fn check(&mut self, tracker: &mut dyn Tracker) -> Option<Cause> {
        let now = Instant::now();
        let mut is_due = self.measures() && now >= self.next_measurement;
        if let Some(alarm) = &mut self.alarm {
            let events = alarm.read();
            self.announced.take_if(|(when, _)| !events.killed && now - *when > KILL_EXPECTED_WITHIN);
            self.alarm_paused_until.take_if(|until| now >= *until);
            if events.rang && alarm.announces_kills() {
                self.announced = Some((now, tracker::largest(tracker, MOST_LISTED)));
            } else if events.rang {
                (is_due, self.alarm_paused_until) = (true, Some(now + ALARM_PAUSE));
            }
            if events.killed {
                return Some(self.explain_kernel_kill(tracker));
            }
        }
        is_due.then(|| self.measure(tracker)).flatten()
    }

    fn explain_kernel_kill(&mut self, tracker: &mut dyn Tracker) -> Cause {
        let reached = |&limit: &u64| self.alarm.as_ref().is_some_and(|alarm| alarm.reached(limit));
        let Some(limit_bytes) = self.limits.memory_bytes.filter(reached) else { return Cause::MachineOutOfMemory };
        let largest = self.announced.take().map_or_else(|| tracker::largest(tracker, MOST_LISTED), |(_, seen)| seen);
        self.peak_bytes = self.peak_bytes.max(Some(limit_bytes));
        Cause::OverLimit(Breach {
            memory: Memory::Physical,
            limit_bytes,
            used_bytes: limit_bytes,
            by_kernel: true,
            largest,
        })
    }

    fn measure(&mut self, tracker: &mut dyn Tracker) -> Option<Cause> {
        self.next_measurement = Instant::now() + CHECK_INTERVAL;
        let (memory, limit_bytes, used_bytes) =
            self.physical_excess(tracker).or_else(|| self.virtual_excess(tracker))?;
        let largest = tracker::largest(tracker, MOST_LISTED);
        Some(Cause::OverLimit(Breach { memory, limit_bytes, used_bytes, by_kernel: false, largest }))
    }

    fn physical_excess(&mut self, tracker: &mut dyn Tracker) -> Option<(Memory, u64, u64)> {
        let mut used = tracker.usage()?.memory_bytes;
        if self.cgroups.memory.is_none() && self.limits.memory_bytes.is_some_and(|limit| used > limit) {
            // Processes are read one by one, and a fork or exit in between can count pages twice. Look again, exactly.
            used = used.min(tracker.processes().iter().filter_map(|process| process.memory_bytes).sum());
        }
        self.peak_bytes = self.peak_bytes.max(Some(used));
        self.limits.memory_bytes.filter(|&limit| used > limit).map(|limit| (Memory::Physical, limit, used))
    }

    fn virtual_excess(&self, tracker: &mut dyn Tracker) -> Option<(Memory, u64, u64)> {
        let limit = self.limits.virtual_bytes?;
        let mut excess = || tracker.virtual_bytes().filter(|&used| used > limit);
        excess().and_then(|_| excess()).map(|used| (Memory::Virtual, limit, used))
    }

    fn measures(&self) -> bool {
        let watches_physical = self.limits.memory_bytes.is_some() && (self.alarm.is_none() || self.refused);
        watches_physical || self.limits.virtual_bytes.is_some() || self.always_measures
    }

    pub(super) fn next_check(&self) -> Option<Instant> {
        let now = Instant::now();
        let awaiting_kill = self.announced.as_ref().map(|&(when, _)| now + (now - when).max(Duration::from_millis(1)));
        [self.measures().then_some(self.next_measurement), self.alarm_paused_until, awaiting_kill]
            .into_iter()
            .flatten()
            .min()
    }

    pub(super) fn source(&self) -> Option<PollFd<'_>> {
        self.alarm.as_ref().filter(|_| self.alarm_paused_until.is_none()).map(MemoryAlarm::source)
    }
}
