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
    /// A keeper has no children but its command and orphans, so its family changes only when a member runs.
    root_is_keeper: bool,
    sharing: Sharing,
    last: Option<Measurement>,
}

struct Measurement {
    /// Each member's CPU clock, read before its children were listed.
    clocks: Vec<(u32, Option<Duration>)>,
    /// Whether the measurement before found the same clocks, so that no member ran while this one was taken.
    is_settled: bool,
    usage: Usage,
}

impl Measurement {
    /// A process that has not run has neither forked nor grown. Checking that is far cheaper than measuring.
    fn still_holds(&self) -> bool {
        self.is_settled && self.clocks.iter().all(|&(pid, clock)| clock.is_some() && system::cpu_clock(pid) == clock)
    }
}

impl Tree {
    /// Tracks what descends from `pid`, but not that process. `None` if there is no such process.
    pub fn beneath(pid: u32) -> Option<Self> {
        Identity::of(pid).map(|root| Self { root_is_keeper: false, ..Self::of_keeper(root) })
    }

    pub(crate) fn of_keeper(root: Identity) -> Self {
        Self { root, root_is_keeper: true, sharing: Sharing::default(), last: None }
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
        if let Some(last) = self.last.as_ref().filter(|last| self.root_is_keeper && last.still_holds()) {
            return Some(last.usage);
        }
        // A reaped child's time passes to its parent. Reading parents first may miss it, but never doubles it.
        let root = stat(self.root.pid).filter(|_| self.root.exists())?;
        let mut clocks = Vec::new();
        let members = walk(self.first_generation(), |pid| clocks.push((pid, system::cpu_clock(pid))));
        let stats: Vec<Stat> = members.into_iter().filter_map(stat).collect();
        let reaped = |stat: &Stat| (stat.cutime + stat.cstime).unsigned_abs();
        let ticks = reaped(&root) + stats.iter().map(|stat| stat.utime + stat.stime + reaped(stat)).sum::<u64>();
        let usage = Usage {
            memory_bytes: self.sharing.total(&Footprint::of_all(&stats)),
            cpu_time: Duration::from_millis(ticks * 1000 / procfs::ticks_per_second()),
        };
        let is_settled = !clocks.is_empty() && self.last.as_ref().is_some_and(|last| last.clocks == clocks);
        self.last = Some(Measurement { clocks, is_settled, usage });
        Some(usage)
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
    let mut kill = system::Broadcast::of(libc::SIGKILL);
    walk(roots, |pid| kill.reach(pid));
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
