//! The subreaper back end: a family is all that descends from one process, found through procfs's lists of children.
//! The cost follows the family's size, not the machine's.

use std::collections::HashSet;
use std::fs;
use std::time::Duration;

use procfs::FromRead;
use procfs::process::Stat;

use super::footprint::{Footprint, Sharing};
use crate::identity::Identity;
use crate::{Process, Tracker, Usage, system};

/// Tracks the descendants of one process on Linux. They cannot escape if that process is a subreaper.
pub struct Tree {
    root: Identity,
    sharing: Sharing,
}

impl Tree {
    /// Tracks what descends from `pid`, but not that process. `None` if there is no such process.
    pub fn beneath(pid: u32) -> Option<Self> {
        Identity::of(pid).map(Self::of)
    }

    pub(crate) fn of(root: Identity) -> Self {
        Self { root, sharing: Sharing::default() }
    }

    pub(crate) fn is_supported() -> bool {
        fs::exists("/proc/thread-self/children").unwrap_or(false)
    }

    fn first_generation(&self) -> Vec<u32> {
        let pids = children(self.root.pid);
        if pids.is_empty() || self.root.exists() { pids } else { Vec::new() }
    }

    fn stats(&mut self) -> Vec<Stat> {
        self.members().into_iter().filter_map(stat).collect()
    }
}

impl Tracker for Tree {
    fn members(&mut self) -> Vec<u32> {
        walk(self.first_generation(), |_| {})
    }

    fn usage(&mut self) -> Option<Usage> {
        // A reaped child's time passes to its parent. Reading parents first can miss it once, but never counts it twice.
        let root = stat(self.root.pid).filter(|_| self.root.exists())?;
        let stats = self.stats();
        let reaped = |stat: &Stat| (stat.cutime + stat.cstime).unsigned_abs();
        let ticks = reaped(&root) + stats.iter().map(|stat| stat.utime + stat.stime + reaped(stat)).sum::<u64>();
        Some(Usage {
            memory_bytes: self.sharing.total(&Footprint::of_all(&stats)),
            cpu_time: Duration::from_millis(ticks * 1000 / procfs::ticks_per_second()),
        })
    }

    fn processes(&mut self) -> Vec<Process> {
        Footprint::describe(&self.stats())
    }

    fn virtual_bytes(&mut self) -> Option<u64> {
        Footprint::virtual_total(&self.stats())
    }

    fn kill(&mut self) {
        kill_subtrees(self.first_generation());
    }
}

/// Kills each process before listing its children, so that it cannot add to the list afterwards.
pub(crate) fn kill_subtrees(roots: Vec<u32>) {
    walk(roots, |pid| system::signal_with_group(pid, libc::SIGKILL));
}

fn walk(mut pids: Vec<u32>, mut visit: impl FnMut(u32)) -> Vec<u32> {
    // A process that changes parent during the walk can be listed twice.
    let mut seen: HashSet<u32> = pids.iter().copied().collect();
    let mut next = 0;
    while let Some(&pid) = pids.get(next) {
        visit(pid);
        pids.extend(children(pid).into_iter().filter(|&child| seen.insert(child)));
        next += 1;
    }
    pids
}

/// A process's children. The kernel lists each under the thread that forked it.
pub(crate) fn children(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    lists.collect::<String>().split_ascii_whitespace().filter_map(|child| child.parse().ok()).collect()
}

pub(crate) fn stat(pid: u32) -> Option<Stat> {
    Stat::from_file(format!("/proc/{pid}/stat")).ok()
}
