//! Adds up processes' memory from procfs so that page cache does not count, and shared pages count once.
//!
//! Resident sizes are cheap to read, but count a shared page in each process. Proportional sizes are exact, but make
//! the kernel walk page tables, about 10 ms for each gigabyte; they are read only when they can change the answer.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::PathBuf;

use procfs::process::{Stat, StatFlags};

use crate::fields::Fields;
use crate::{Process, system};

/// One process's memory, by the cheap measure.
pub(super) struct Footprint {
    /// The procfs folder of a thread that is still running, which the first thread need not be.
    folder: PathBuf,
    /// Anonymous and shared memory; zero for a child that runs in its parent's address space.
    resident_bytes: u64,
    virtual_bytes: u64,
    /// Changes whenever the process touches a new page, or copies a shared one.
    faults: u64,
    pid: u32,
}

impl Footprint {
    /// Leaves out processes that are exiting.
    pub(super) fn of_all(stats: &[Stat]) -> Vec<Self> {
        let borrowers = address_space_borrowers(stats);
        stats.iter().zip(borrowers).filter_map(|(stat, borrows)| Self::of(stat, borrows)).collect()
    }

    fn of(stat: &Stat, borrows_address_space: bool) -> Option<Self> {
        let read = |folder: PathBuf| {
            let status = Fields::read(&File::open(folder.join("status")).ok()?).ok()?;
            let resident_bytes = (status.get("RssAnon:")? + status.get("RssShmem:")?) << 10;
            Some(Self {
                folder,
                resident_bytes: if borrows_address_space { 0 } else { resident_bytes },
                virtual_bytes: status.get("VmSize:")? << 10,
                faults: stat.minflt + stat.majflt,
                pid: stat.pid.cast_unsigned(),
            })
        };
        let folder = PathBuf::from(format!("/proc/{}", stat.pid));
        read(folder.clone())
            .or_else(|| fs::read_dir(folder.join("task")).ok()?.flatten().find_map(|thread| read(thread.path())))
    }

    /// Falls back on the resident size where procfs withholds the figure, as it does for a setuid program.
    fn proportional_bytes(&self) -> u64 {
        let read = || {
            let rollup = Fields::read(&File::open(self.folder.join("smaps_rollup")).ok()?).ok()?;
            let without_files = || Some(rollup.get("Pss_Anon:")? + rollup.get("Pss_Shmem:")?);
            Some(self.resident_bytes.min(without_files().or_else(|| rollup.get("Pss:"))? << 10))
        };
        (self.resident_bytes > 0).then(read).flatten().unwrap_or(self.resident_bytes)
    }

    fn command_line(&self) -> Option<String> {
        let mut bytes = Vec::new();
        let file = File::open(self.folder.join("cmdline")).ok()?;
        file.take(4 * Process::COMMAND_LENGTH as u64).read_to_end(&mut bytes).ok().filter(|&length| length > 0)?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub(super) fn describe(stats: &[Stat]) -> Vec<Process> {
        // The quick figures come first, since the kernel may be about to kill one of these processes.
        let footprints: HashMap<u32, Self> = Self::of_all(stats).into_iter().map(|each| (each.pid, each)).collect();
        let describe = |stat: &Stat| {
            let pid = stat.pid.cast_unsigned();
            let footprint = footprints.get(&pid);
            // The finer figures take a lock that a process which is stuck in the kernel may hold.
            let is_stuck = stat.state == 'D' && stat.signal & (1 << (libc::SIGKILL - 1)) != 0;
            let command = footprint.filter(|_| !is_stuck).and_then(Self::command_line);
            (footprint.is_some() || was_killed(pid)).then(|| Process {
                pid,
                command: Process::printable(command.as_ref().unwrap_or(&stat.comm)),
                memory_bytes: footprint
                    .map(|each| if is_stuck { each.resident_bytes } else { each.proportional_bytes() }),
                virtual_bytes: footprint.map(|footprint| footprint.virtual_bytes),
            })
        };
        stats.iter().filter_map(describe).collect()
    }

    pub(super) fn virtual_total(stats: &[Stat]) -> Option<u64> {
        let by_pid: HashMap<i32, &Stat> = stats.iter().map(|stat| (stat.pid, stat)).collect();
        let size = |stat: &Stat| Self::of(stat, false).map_or(0, |footprint| footprint.virtual_bytes);
        let own_bytes = |stat: &Stat| size(stat).saturating_sub(forked_from(stat, &by_pid).map_or(0, size));
        stats.iter().map(own_bytes).reduce(u64::saturating_add)
    }
}

/// Whether a process that has given up its memory did so for SIGKILL, as the OOM killer's victim does.
fn was_killed(pid: u32) -> bool {
    super::stat(pid).is_some_and(|stat| stat.exit_code == Some(libc::SIGKILL))
}

/// The parent of a process that has not executed a program of its own.
fn forked_from<'a>(stat: &Stat, by_pid: &HashMap<i32, &'a Stat>) -> Option<&'a Stat> {
    by_pid.get(&stat.ppid).copied().filter(|_| stat.flags & StatFlags::PF_FORKNOEXEC.bits() != 0)
}

/// Which processes run in their parent's address space. A JVM starts programs that way, and for that moment procfs
/// shows its whole heap twice, even in proportional sizes.
fn address_space_borrowers(stats: &[Stat]) -> Vec<bool> {
    let by_pid: HashMap<i32, &Stat> = stats.iter().map(|stat| (stat.pid, stat)).collect();
    let borrows = |stat: &Stat| {
        forked_from(stat, &by_pid).is_some_and(|parent| {
            system::share_address_space(stat.pid.cast_unsigned(), parent.pid.cast_unsigned())
                .unwrap_or(stat.vsize == parent.vsize && stat.rss == parent.rss)
        })
    };
    stats.iter().map(borrows).collect()
}

/// Remembers the last proportional total, which holds until some process's memory changes.
#[derive(Default)]
pub(super) struct Sharing {
    measured_for: Vec<(u32, u64, u64)>,
    total_bytes: u64,
}

impl Sharing {
    pub(super) fn total(&mut self, footprints: &[Footprint]) -> u64 {
        let sizes = footprints.iter().map(|footprint| footprint.resident_bytes);
        let (resident, largest) = (sizes.clone().sum::<u64>(), sizes.max().unwrap_or(0));
        // The usual case, a JVM under a shell: the small processes bound how much can be counted twice.
        if resident - largest <= largest / 32 {
            return resident;
        }
        let state: Vec<_> = footprints.iter().map(|each| (each.pid, each.resident_bytes, each.faults)).collect();
        if state != self.measured_for {
            self.total_bytes = footprints.iter().map(Footprint::proportional_bytes).sum();
            self.measured_for = state;
        }
        self.total_bytes
    }
}
