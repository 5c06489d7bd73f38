//! Settles a family whose keeper has gone without a word.
//!
//! No recorded pid is signalled on trust. A process is killed only if it is in the family's cgroups, carries the
//! family's marker, has the command's pid and start time in the same boot, or is kin to such a process.

use std::time::{Duration, Instant};

use crate::record::{Birth, Record};
use crate::tracker::{self, MOST_LISTED};
use crate::{Cause, End, Process, Scan, Tracker, identity};

const PATIENCE: Duration = Duration::from_secs(10);

/// Gives the recorded end if there is one, and otherwise kills the family. Returns the processes that would not die.
/// The handle's own tracker is passed in because it still knows the family if the record has been deleted.
pub(crate) fn settle(record: Record, known: Option<Box<dyn Tracker>>) -> (End, Vec<Process>) {
    if let Some(end) = record.end {
        return (end, Vec::new());
    }
    let survivors = match record.birth {
        Some(birth) if birth.boot == identity::boot() => {
            let mut scan = Scan::marked(&birth.name, record.command.into_iter().collect(), None);
            let mut tracker = tracker::for_family(&birth, None);
            let survivors = sweep(&mut [&mut scan, tracker.as_mut()], || nursery_is_sweeping(&birth));
            birth.abilities.cgroups.remove();
            survivors
        }
        Some(_) => Vec::new(),
        None => known.map(|mut tracker| sweep(&mut [tracker.as_mut()], || false)).unwrap_or_default(),
    };
    (End { cause: Cause::Lost, status: None, peak_memory_bytes: None, cpu_time: None }, survivors)
}

fn sweep(trackers: &mut [&mut dyn Tracker], others_are_busy: impl Fn() -> bool) -> Vec<Process> {
    let started = Instant::now();
    while started.elapsed() < PATIENCE {
        trackers.iter_mut().for_each(|tracker| tracker.kill());
        if trackers.iter_mut().all(|tracker| tracker.members().is_empty()) && !others_are_busy() {
            return Vec::new();
        }
        std::thread::sleep((started.elapsed() / 4).max(Duration::from_millis(1)));
    }
    let lists = trackers.iter_mut().map(|tracker| tracker::largest(*tracker, MOST_LISTED));
    lists.max_by_key(Vec::len).unwrap_or_default()
}

/// A lost keeper's children pass to the nursery, which kills them. This says whether it has any such child left.
#[cfg(target_os = "linux")]
fn nursery_is_sweeping(birth: &Birth) -> bool {
    let is_stray = |&child: &u32| tracker::stat(child).is_some_and(|stat| !crate::keeper::is_own_name(&stat.comm));
    birth.nursery.exists() && tracker::children(birth.nursery.pid).iter().any(is_stray)
}

#[cfg(not(target_os = "linux"))]
fn nursery_is_sweeping(_: &Birth) -> bool {
    false
}
