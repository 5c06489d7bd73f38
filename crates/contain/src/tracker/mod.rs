//! Finds, measures and kills a family's processes. Each back end is a [`Tracker`].

mod cgroup;
#[cfg(target_os = "linux")]
mod footprint;
mod scan;
#[cfg(target_os = "linux")]
mod tree;

use std::cmp::Reverse;
use std::time::Duration;

pub use scan::Scan;
#[cfg(target_os = "linux")]
pub use tree::Tree;
#[cfg(target_os = "linux")]
pub(crate) use tree::{children, kill_subtrees, stat};

use crate::Process;
use crate::record::Birth;
use crate::system::Broadcast;

/// The environment variable that holds a family's name.
pub(crate) const MARKER: &str = "HEDDLE_FAMILY";

/// The most processes that a message lists.
pub(crate) const MOST_LISTED: usize = 10;

/// A view of one family's processes.
///
/// Processes come and go while they are read, so no method fails: a process that vanishes is left out, and a figure
/// that cannot be had is `None`. A tracker may remember what it saw before, so keep one for as long as the family
/// lives. Only [`kill`](Self::kill) has any effect on the processes.
///
/// ```
/// use heddle_contain::{Scan, Tracker};
///
/// let mut child = std::process::Command::new("sleep").arg("60").spawn()?;
/// let mut tracker = Scan::beneath(std::process::id()).ok_or("no such process")?;
/// assert_eq!(tracker.members(), [child.id()]);
/// tracker.kill();
/// assert!(!child.wait()?.success());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Tracker: Send + Sync {
    /// The pids of the family, with parents before their children.
    fn members(&mut self) -> Vec<u32>;

    /// The use of the whole family. This is the call that is made often, so it may take short cuts worth up to 3%.
    fn usage(&mut self) -> Option<Usage>;

    /// Each process with its exact share of the family's memory, in no order.
    fn processes(&mut self) -> Vec<Process>;

    /// The sum of the processes' address spaces, counting once a child that has forked but not yet executed.
    fn virtual_bytes(&mut self) -> Option<u64>;

    /// Sends SIGKILL to every member. Call it until there are no [`members`](Self::members).
    fn kill(&mut self) {
        Broadcast::of(libc::SIGKILL).reach_all(&self.members());
    }
}

/// What a [`Tracker`] measures of a whole family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    /// See [`Sample::memory_bytes`](crate::Sample::memory_bytes).
    pub memory_bytes: u64,
    /// User and system time. It can fall for a moment while a process is being reaped.
    pub cpu_time: Duration,
}

/// The tracker that a family's abilities call for. `session` is the command's, if it is certain to be the family's.
pub(crate) fn for_family(birth: &Birth, session: Option<u32>) -> Box<dyn Tracker> {
    #[cfg(target_os = "linux")]
    if birth.abilities.subreaper {
        return cgroup::over(Tree::of_keeper(birth.keeper), &birth.abilities.cgroups);
    }
    cgroup::over(Scan::marked(&birth.name, Vec::new(), session).with_ancestor(birth.keeper), &birth.abilities.cgroups)
}

/// The largest processes. One that was killed comes first: after a kill for memory, it is the kernel's victim.
pub(crate) fn largest(tracker: &mut dyn Tracker, count: usize) -> Vec<Process> {
    let mut processes = tracker.processes();
    processes.sort_by_key(|process| (Reverse(process.memory_bytes.unwrap_or(u64::MAX)), process.pid));
    processes.truncate(count);
    processes
}
