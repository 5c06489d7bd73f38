//! Names a process so that a later one with the same pid is never taken for it.

use serde::{Deserialize, Serialize};

/// A process within one boot of the machine; see [`boot`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(crate) pid: u32,
    started: u64,
}

impl Identity {
    /// The process that has this pid now.
    pub(crate) fn of(pid: u32) -> Option<Self> {
        Some(Self { pid, started: start_time(pid)? })
    }

    /// Whether the process is still in the process table.
    pub(crate) fn exists(self) -> bool {
        Self::of(self.pid) == Some(self)
    }
}

#[cfg(target_os = "linux")]
fn start_time(pid: u32) -> Option<u64> {
    crate::tracker::stat(pid).map(|stat| stat.starttime)
}

#[cfg(not(target_os = "linux"))]
fn start_time(pid: u32) -> Option<u64> {
    use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
    let (mut system, pid) = (System::new().ok()?, Pid::from_u32(pid));
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, ProcessRefreshKind::nothing());
    system.process(pid).map(sysinfo::Process::start_time)
}

/// Names this boot of the machine. Linux counts start times from the boot, so they repeat after a restart.
#[cfg(target_os = "linux")]
pub(crate) fn boot() -> Option<String> {
    procfs::sys::kernel::random::boot_id().ok()
}

/// Elsewhere start times are dates, which need no such name.
#[cfg(not(target_os = "linux"))]
pub(crate) fn boot() -> Option<String> {
    None
}
