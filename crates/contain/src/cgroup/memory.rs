//! The memory controller: use, limits, and word of a family that has reached its limit.
//!
//! On version 2 the limit is `memory.high`: the kernel reclaims cache, then slows the family and tells the keeper,
//! which has time to see who is to blame. `memory.max` stands a little higher, in case the keeper is late. Version 1
//! has only a hard limit. Its OOM killer stays on, because without it system calls fail with no notice to anyone.

use std::fs::File;
use std::io::{self, Read};

use rustix::event::{PollFd, PollFlags};

use super::{Cgroup, Counter, Version};
use crate::Step;
use crate::error::Failure;
use crate::fields::Fields;

const LEAST_HEADROOM_BYTES: u64 = 16 << 20;

/// Keeps a family out of swap, where it could grow without bound.
pub(super) fn prepare(cgroup: &Cgroup) -> Result<(), Failure> {
    match cgroup.version {
        Version::One => cgroup.write("memory.swappiness", 0),
        Version::Two => {
            // The first file is missing without swap accounting, the second before Linux 4.19.
            let _ = cgroup.write("memory.swap.max", 0);
            let _ = cgroup.write("memory.oom.group", 1);
            Ok(())
        }
    }
}

pub(super) fn limit(cgroup: &Cgroup, bytes: Option<u64>) -> Result<(), Failure> {
    match (cgroup.version, bytes) {
        (Version::One, Some(bytes)) => cgroup.write("memory.limit_in_bytes", bytes),
        (Version::One, None) => cgroup.write("memory.limit_in_bytes", -1),
        (Version::Two, Some(bytes)) => {
            cgroup.write("memory.high", bytes)?;
            cgroup.write("memory.max", bytes.saturating_add((bytes / 8).max(LEAST_HEADROOM_BYTES)))
        }
        (Version::Two, None) => cgroup.write("memory.high", "max").and(cgroup.write("memory.max", "max")),
    }
}

/// Reads the memory of a cgroup that cannot be reclaimed.
pub(crate) struct MemoryMeter {
    statistics: Counter,
    /// Version 2's total, which has the kernel's memory too. Its `memory.high` applies to that.
    current: Option<Counter>,
}

impl MemoryMeter {
    pub(crate) fn new(cgroup: Cgroup) -> Self {
        let current = (cgroup.version == Version::Two).then(|| Counter::new(&cgroup, "memory.current"));
        Self { statistics: Counter::new(&cgroup, "memory.stat"), current }
    }

    pub(crate) fn read(&mut self) -> Option<u64> {
        let Some(current) = &mut self.current else {
            let statistics = self.statistics.read()?;
            return Some(statistics.get("total_rss")? + statistics.get("total_shmem").unwrap_or(0));
        };
        // Cache may grow or shrink between two readings. The lesser total keeps either from counting as use.
        let before = current.read()?.only()?;
        let statistics = self.statistics.read()?;
        let total = before.min(current.read()?.only()?);
        let reclaimable = ["active_file", "inactive_file", "slab_reclaimable"].map(|name| statistics.get(name));
        Some(total.saturating_sub(reclaimable.into_iter().sum::<Option<u64>>()?))
    }
}

/// Rings when a cgroup presses on its limit (version 2), or when the OOM killer is about to strike (version 1).
pub(crate) struct MemoryAlarm {
    cgroup: Cgroup,
    /// `memory.events` or `memory.oom_control`.
    events: File,
    /// Version 1 rings through an eventfd.
    bell: Option<File>,
    times_pressed: u64,
}

/// What an alarm has to say.
#[derive(Default)]
pub(crate) struct MemoryEvents {
    /// Whether it has rung since it was last read.
    pub(crate) rang: bool,
    /// Whether the kernel has ever killed a process of the cgroup.
    pub(crate) killed: bool,
}

impl MemoryAlarm {
    pub(crate) fn new(cgroup: &Cgroup) -> Result<Self, Failure> {
        let failure = |error| Failure::new(Step::Cgroup, &cgroup.folder, error);
        let file = if cgroup.version == Version::One { "memory.oom_control" } else { "memory.events" };
        let events = cgroup.open(file).map_err(failure)?;
        let bell = (cgroup.version == Version::One).then(new_bell).transpose().map_err(failure)?;
        if let Some(bell) = &bell {
            use std::os::fd::AsRawFd;
            cgroup.write("cgroup.event_control", format_args!("{} {}", bell.as_raw_fd(), events.as_raw_fd()))?;
        }
        Ok(Self { cgroup: cgroup.clone(), events, bell, times_pressed: 0 })
    }

    pub(crate) fn source(&self) -> PollFd<'_> {
        match &self.bell {
            Some(bell) => PollFd::new(bell, PollFlags::IN),
            None => PollFd::new(&self.events, PollFlags::PRI),
        }
    }

    /// Whether ringing means that a kill is under way, rather than that cache is being reclaimed.
    pub(crate) fn announces_kills(&self) -> bool {
        self.bell.is_some()
    }

    pub(crate) fn read(&mut self) -> MemoryEvents {
        let Ok(events) = Fields::read(&self.events) else { return MemoryEvents::default() };
        let rang = match &mut self.bell {
            Some(bell) => bell.read(&mut [0; 8]).is_ok(),
            None => {
                let times = events.get("high").unwrap_or(0) + events.get("max").unwrap_or(0);
                std::mem::replace(&mut self.times_pressed, times) != times
            }
        };
        MemoryEvents { rang, killed: events.get("oom_kill").is_some_and(|count| count > 0) }
    }

    /// Whether the cgroup ever reached its own limit. If not, a kill was for the machine's sake.
    pub(crate) fn reached(&self, limit_bytes: u64) -> bool {
        match self.cgroup.version {
            Version::One => {
                let peak = Counter::new(&self.cgroup, "memory.max_usage_in_bytes").read().and_then(|peak| peak.only());
                // The kernel rounds limits down to pages, and may fail a charge of several.
                peak.is_some_and(|peak| peak.saturating_add(1 << 20) >= limit_bytes)
            }
            Version::Two => Fields::read(&self.events).is_ok_and(|events| events.get("oom") > Some(0)),
        }
    }
}

fn new_bell() -> io::Result<File> {
    #[cfg(target_os = "linux")]
    {
        use rustix::event::{EventfdFlags, eventfd};
        Ok(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?.into())
    }
    #[cfg(not(target_os = "linux"))]
    Err(io::ErrorKind::Unsupported.into())
}
