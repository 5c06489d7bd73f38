//! The CPU controllers: time used, weights and caps.

use std::time::Duration;

use super::{Cgroup, Counter, Version};
use crate::Limits;
use crate::error::Failure;

/// The kernel's default period for caps, and the least quota that it takes.
const PERIOD_MICROSECONDS: u64 = 100_000;
const LEAST_QUOTA_MICROSECONDS: u64 = 1000;

pub(super) fn change_limits(cgroup: &Cgroup, old: &Limits, new: &Limits) -> Result<(), Failure> {
    // A weight of one is the kernel's default for a cgroup.
    let weight = |limits: &Limits| u64::from(limits.cpu_weight.unwrap_or(1));
    if weight(old) != weight(new) {
        match cgroup.version {
            Version::One => cgroup.write("cpu.shares", (weight(new) * 1024).clamp(2, 262_144))?,
            Version::Two => cgroup.write("cpu.weight", (weight(new) * 100).clamp(1, 10_000))?,
        }
    }
    if old.cpu_cap_millicores == new.cpu_cap_millicores {
        return Ok(());
    }
    let quota = |millicores| (u64::from(millicores) * PERIOD_MICROSECONDS / 1000).max(LEAST_QUOTA_MICROSECONDS);
    match (cgroup.version, new.cpu_cap_millicores.map(quota)) {
        (Version::One, Some(quota)) => cgroup.write("cpu.cfs_quota_us", quota.min(enclosing_quota(cgroup))),
        (Version::One, None) => cgroup.write("cpu.cfs_quota_us", -1),
        (Version::Two, Some(quota)) => cgroup.write("cpu.max", format_args!("{quota} {PERIOD_MICROSECONDS}")),
        (Version::Two, None) => cgroup.write("cpu.max", "max"),
    }
}

/// Version 1 refuses a cap above that of an enclosing cgroup, which would bind anyway.
fn enclosing_quota(cgroup: &Cgroup) -> u64 {
    let quota = |folder: &std::path::Path| {
        let number = |file| std::fs::read_to_string(folder.join(file)).ok()?.trim().parse::<u64>().ok();
        (number("cpu.cfs_quota_us")? * PERIOD_MICROSECONDS).checked_div(number("cpu.cfs_period_us")?)
    };
    cgroup.folder.ancestors().skip(1).filter_map(quota).min().unwrap_or(u64::MAX)
}

/// Reads the CPU time of every process that has been in a cgroup.
pub(crate) struct CpuMeter {
    version: Version,
    counter: Counter,
}

impl CpuMeter {
    pub(crate) fn new(cgroup: Cgroup) -> Self {
        let file = if cgroup.version == Version::One { "cpuacct.usage" } else { "cpu.stat" };
        Self { version: cgroup.version, counter: Counter::new(&cgroup, file) }
    }

    pub(crate) fn read(&mut self) -> Option<Duration> {
        let fields = self.counter.read()?;
        match self.version {
            Version::One => fields.only().map(Duration::from_nanos),
            Version::Two => fields.get("usage_usec").map(Duration::from_micros),
        }
    }
}
