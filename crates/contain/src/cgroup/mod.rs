//! Cgroups, version 1 and 2. They are created only beneath the caller's own, or one that it was given.

mod cpu;
mod memory;
#[cfg(target_os = "linux")]
mod probe;

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use cpu::CpuMeter;
pub(crate) use memory::{MemoryAlarm, MemoryMeter};
#[cfg(target_os = "linux")]
pub(crate) use probe::probe;

use crate::error::Failure;
use crate::fields::Fields;
use crate::identity::Identity;
use crate::record::Birth;
use crate::system::{Forked, SingleThreaded};
use crate::{Limits, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Version {
    One,
    Two,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Cgroup {
    pub(crate) version: Version,
    folder: PathBuf,
}

impl Cgroup {
    fn child(&self, name: &str) -> Self {
        Self { version: self.version, folder: self.folder.join(name) }
    }

    fn open(&self, file: &str) -> io::Result<File> {
        File::open(self.folder.join(file))
    }

    fn write(&self, file: &str, value: impl Display) -> Result<(), Failure> {
        let (path, value) = (self.folder.join(file), value.to_string());
        let written = File::options().write(true).open(&path).and_then(|mut file| file.write_all(value.as_bytes()));
        written.map_err(|error| Failure::new(Step::Cgroup, format_args!("{path:?} with {value}"), error))
    }

    /// Moves the calling process, which has one thread, into this cgroup.
    fn join(&self) -> Result<(), Failure> {
        match self.version {
            // Moving only the calling thread skips the machine-wide lock, and its wait for an RCU grace period.
            Version::One => self.write("tasks", 0),
            Version::Two => self.write("cgroup.procs", 0),
        }
    }

    /// The processes here and in any cgroup that they made beneath.
    pub(crate) fn pids(&self) -> Vec<u32> {
        let lists =
            subtree(&self.folder).into_iter().filter_map(|each| fs::read_to_string(each.join("cgroup.procs")).ok());
        // A process in another pid namespace is listed as 0.
        lists.collect::<String>().lines().filter_map(|pid| pid.parse().ok()).filter(|&pid| pid != 0).collect()
    }

    /// Kills every process at once, if the kernel can (v2, from Linux 5.14).
    pub(crate) fn kill(&self) -> bool {
        self.version == Version::Two && self.write("cgroup.kill", 1).is_ok()
    }

    fn remove(&self) {
        // A process can hold its cgroup for a moment after it has been reaped.
        for pause in (0..10).map(|attempt| Duration::from_micros(500 << attempt)) {
            match fs::remove_dir(&self.folder) {
                Err(error) if error.kind() == ErrorKind::ResourceBusy => std::thread::sleep(pause),
                _ => return,
            }
            subtree(&self.folder).iter().skip(1).rev().for_each(|folder| drop(fs::remove_dir(folder)));
        }
    }
}

/// A cgroup's folder and all beneath it, parents first.
fn subtree(top: &Path) -> Vec<PathBuf> {
    use std::os::unix::fs::MetadataExt;
    let mut folders = vec![top.to_owned()];
    let mut next = 0;
    while let Some(folder) = folders.get(next) {
        // A folder has two links, and one more for each folder in it. Counting is much cheaper than listing.
        if fs::metadata(folder).is_ok_and(|metadata| metadata.nlink() > 2) {
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            folders.extend(
                entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
            );
        }
        next += 1;
    }
    folders
}

/// A cgroup's file, opened on first use and then kept open, which makes a reading several times cheaper.
struct Counter {
    path: PathBuf,
    file: Option<File>,
}

impl Counter {
    fn new(cgroup: &Cgroup, file: &str) -> Self {
        Self { path: cgroup.folder.join(file), file: None }
    }

    fn read(&mut self) -> Option<Fields> {
        self.file = self.file.take().or_else(|| File::open(&self.path).ok());
        Fields::read(self.file.as_ref()?).ok()
    }
}

/// The cgroup for each job. One cgroup may do several, and `membership` is present whenever any other is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Cgroups {
    pub(crate) membership: Option<Cgroup>,
    pub(crate) memory: Option<Cgroup>,
    pub(crate) cpu_time: Option<Cgroup>,
    pub(crate) cpu_limits: Option<Cgroup>,
}

impl Cgroups {
    /// The cgroups of a family beneath these.
    pub(crate) fn children(&self, name: &str) -> Self {
        let child = |parent: &Option<Cgroup>| parent.as_ref().map(|parent| parent.child(name));
        Self {
            membership: child(&self.membership),
            memory: child(&self.memory),
            cpu_time: child(&self.cpu_time),
            cpu_limits: child(&self.cpu_limits),
        }
    }

    fn distinct(&self) -> Vec<&Cgroup> {
        let mut all: Vec<_> =
            [&self.membership, &self.memory, &self.cpu_time, &self.cpu_limits].into_iter().flatten().collect();
        all.sort_by_key(|cgroup| cgroup.folder.as_os_str());
        all.dedup();
        all
    }

    pub(crate) fn create(&self, limits: &Limits) -> Result<(), Failure> {
        for Cgroup { folder, .. } in self.distinct() {
            fs::create_dir(folder).map_err(|error| Failure::new(Step::Cgroup, folder, error))?;
        }
        self.memory.iter().try_for_each(memory::prepare)?;
        self.change_limits(&Limits::default(), limits)
    }

    /// Writes only the limits that differ, and tries them all even if one fails.
    pub(crate) fn change_limits(&self, old: &Limits, new: &Limits) -> Result<(), Failure> {
        let memory = self.memory.iter().filter(|_| old.memory_bytes != new.memory_bytes);
        let memory = memory.into_iter().try_for_each(|cgroup| memory::limit(cgroup, new.memory_bytes));
        memory.and(self.cpu_limits.iter().try_for_each(|cgroup| cpu::change_limits(cgroup, old, new)))
    }

    /// Forks a process that is in all of these cgroups. A failure to join one is returned in the child.
    pub(crate) fn fork(&self, process: SingleThreaded) -> io::Result<(Forked, Result<(), Failure>)> {
        let mut to_join = self.distinct();
        let unified = to_join.iter().find(|cgroup| cgroup.version == Version::Two);
        // Kernels before 5.7, and some seccomp filters, refuse to fork into a cgroup.
        let forked = match unified.and_then(|cgroup| File::open(&cgroup.folder).ok()) {
            Some(folder) => process.fork_into(std::os::fd::AsFd::as_fd(&folder)).ok(),
            None => None,
        };
        to_join.retain(|cgroup| cgroup.version == Version::One || forked.is_none());
        match forked.map_or_else(|| process.fork(), Ok)? {
            Forked::Child => Ok((Forked::Child, to_join.into_iter().try_for_each(Cgroup::join))),
            parent => Ok((parent, Ok(()))),
        }
    }

    /// Removes the families' cgroups beneath these that are empty and have no keeper. One is left when its keeper is
    /// killed and nobody adopts the family.
    pub(crate) fn remove_abandoned_children(&self) {
        for entry in self.distinct().into_iter().flat_map(|parent| fs::read_dir(&parent.folder)).flatten().flatten() {
            let keeper = entry.file_name().to_str().and_then(Birth::keeper_named_in);
            if keeper.is_some_and(|pid| Identity::of(pid).is_none()) {
                let _ = fs::remove_dir(entry.path());
            }
        }
    }

    pub(crate) fn remove(&self) {
        self.distinct().into_iter().for_each(Cgroup::remove);
    }
}
