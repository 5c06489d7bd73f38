//! The cgroup back ends: the kernel's own lists and counters, over another tracker for what no controller covers.

use std::collections::HashSet;

use crate::cgroup::{Cgroup, Cgroups, CpuMeter, MemoryMeter};
use crate::{Process, Tracker, Usage, system};

/// Adds a family's cgroups, if it has any, to a tracker.
pub(super) fn over(base: impl Tracker + 'static, cgroups: &Cgroups) -> Box<dyn Tracker> {
    let Some(membership) = cgroups.membership.clone() else { return Box::new(base) };
    let memory = cgroups.memory.clone().map(MemoryMeter::new);
    Box::new(CgroupTracker { base, membership, memory, cpu: cgroups.cpu_time.clone().map(CpuMeter::new) })
}

struct CgroupTracker<Base> {
    /// Also finds any process that has moved itself out of the cgroup.
    base: Base,
    membership: Cgroup,
    memory: Option<MemoryMeter>,
    cpu: Option<CpuMeter>,
}

impl<Base: Tracker> Tracker for CgroupTracker<Base> {
    fn members(&mut self) -> Vec<u32> {
        let mut members = self.base.members();
        let mut seen: HashSet<u32> = members.iter().copied().collect();
        members.extend(self.membership.pids().into_iter().filter(|&pid| seen.insert(pid)));
        members
    }

    fn usage(&mut self) -> Option<Usage> {
        let base = if self.memory.is_some() && self.cpu.is_some() { None } else { self.base.usage() };
        Some(Usage {
            memory_bytes: self.memory.as_mut().map_or(base.map(|usage| usage.memory_bytes), MemoryMeter::read)?,
            cpu_time: self.cpu.as_mut().map_or(base.map(|usage| usage.cpu_time), CpuMeter::read)?,
        })
    }

    fn processes(&mut self) -> Vec<Process> {
        self.base.processes()
    }

    fn virtual_bytes(&mut self) -> Option<u64> {
        self.base.virtual_bytes()
    }

    fn kill(&mut self) {
        let killed_at_once = self.membership.kill();
        self.base.kill();
        if !killed_at_once {
            self.membership.pids().into_iter().for_each(|pid| system::signal(pid, libc::SIGKILL));
        }
    }
}
