//! A family of processes under its keeper, as the daemon's runtime waits for it.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use heddle_contain::{End, Family, Limits, Recipient};
use heddle_model::Usage;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::unix::AsyncFd;

use crate::account::Account;
use crate::disk;
use crate::readiness::when_readable;

pub struct Process {
    events: AsyncFd<OwnedFd>,
    family: Mutex<Family>,
    /// A copy, so that a report never waits for the family's lock.
    unkillable: Mutex<Vec<heddle_contain::Process>>,
}

impl Process {
    pub fn new(family: Family) -> io::Result<Arc<Self>> {
        match family.as_fd().try_clone_to_owned().and_then(when_readable) {
            Ok(events) => Ok(Arc::new(Self { events, family: Mutex::new(family), unkillable: Mutex::default() })),
            Err(error) => {
                // What cannot be watched must not run.
                family.stop(Duration::ZERO).ok();
                Err(error)
            }
        }
    }

    /// What an earlier daemon started in `folder`, if anything.
    pub async fn adopt(folder: PathBuf) -> io::Result<Option<Arc<Self>>> {
        disk::blocking(move || Family::adopt(&folder).map_err(io::Error::other)).await?.map(Self::new).transpose()
    }

    /// Kills whatever runs under the keeper of `folder`, and removes the folder.
    pub async fn abolish(folder: PathBuf) -> io::Result<()> {
        if let Some(process) = Self::adopt(folder.clone()).await? {
            process.stop(Duration::ZERO);
            process.end().await?;
        }
        disk::blocking(move || disk::remove(&folder)).await
    }

    /// Waits until every process is gone.
    pub async fn end(self: &Arc<Self>) -> io::Result<End> {
        loop {
            let mut readiness = self.events.readable().await?;
            let process = Arc::clone(self);
            let look = move || {
                let mut family = process.family.lock();
                let end = family.try_end();
                *process.unkillable.lock() = family.unkillable().to_vec();
                Ok(end)
            };
            match disk::blocking(look).await? {
                Some(end) => return Ok(end),
                None => readiness.clear_ready(),
            }
        }
    }

    pub fn stop(&self, grace: Duration) {
        disk::warn_on_failure(self.family.lock().stop(grace).map_err(io::Error::other));
    }

    pub fn set_limits(&self, limits: Limits) {
        disk::warn_on_failure(self.family.lock().set_limits(limits).map_err(io::Error::other));
    }

    pub fn signal(&self, recipient: Recipient, signal: Signal) -> io::Result<()> {
        self.family.lock().signal(recipient, signal.as_raw()).map_err(io::Error::other)
    }

    /// Sends SIGQUIT, with the account's rights, to each process whose program is called `java`.
    pub fn signal_java_processes(&self, account: &Account) -> io::Result<()> {
        let is_java =
            |command: &str| command.split(' ').next().is_some_and(|path| path.rsplit('/').next() == Some("java"));
        let processes = self.members();
        let machines = processes.iter().filter(|process| is_java(&process.command));
        let pids: Vec<Pid> = machines.filter_map(|process| Pid::from_raw(process.pid.try_into().ok()?)).collect();
        if pids.is_empty() {
            return Err(io::Error::other("it has no Java process whose threads could be dumped"));
        }
        account.act(|| pids.into_iter().try_for_each(|pid| Ok(kill_process(pid, Signal::QUIT)?)))
    }

    pub fn usage(&self) -> Option<Usage> {
        let sample = self.family.try_lock()?.sample()?;
        let megabytes = |bytes: u64| bytes.div_ceil(1 << 20);
        Some(Usage {
            memory_mb: megabytes(sample.memory_bytes),
            peak_memory_mb: Some(megabytes(sample.peak_memory_bytes)),
            virtual_memory_mb: None,
            millicores: sample.cpu_millicores,
        })
    }

    pub fn members(&self) -> Vec<heddle_contain::Process> {
        self.family.lock().processes()
    }

    pub fn unkillable(&self) -> Vec<heddle_contain::Process> {
        self.unkillable.lock().clone()
    }
}
