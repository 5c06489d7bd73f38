//! What processes cost, as the kernel counts it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use heddle_compat::Daemon;
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;
use procfs::process::Process;

/// A set of processes that are measured together.
#[derive(Clone)]
pub struct Processes(Vec<i32>);

impl Processes {
    pub fn own() -> Self {
        Self(vec![Pid::this().as_raw()])
    }

    pub fn of(daemon: &Daemon) -> Result<Self> {
        Ok(Self(vec![daemon.id().context("the daemon is not running")?.try_into()?]))
    }

    /// A node, and those ancestors of its containers' processes that run the node's program: Heddle's keepers and
    /// their nursery, which are not the node's descendants.
    pub fn with_keepers(node: &Daemon, contained: &[i32]) -> Result<Self> {
        let Self(mut members) = Self::of(node)?;
        let program = Process::new(members[0])?.exe()?;
        for mut id in contained.iter().copied() {
            while id > 1 && !members.contains(&id) {
                let process = Process::new(id)?;
                if process.exe().is_ok_and(|own| own == program) {
                    members.push(id);
                }
                id = process.stat()?.ppid;
            }
        }
        Ok(Self(members))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn open_files(&self) -> Result<usize> {
        self.0.iter().map(|id| Ok(Process::new(*id)?.fd_count()?)).sum()
    }

    /// User and system time, of all threads that ever ran.
    pub fn cpu(&self) -> Result<Duration> {
        self.0.iter().map(|id| Ok(Duration::from(clock_getcpuclockid(Pid::from_raw(*id))?.now()?))).sum()
    }

    /// Waits for `window`, and gives the percentage of one core that was used meanwhile.
    pub fn percent_of_a_core(&self, window: Duration) -> Result<f64> {
        let (start, before) = (Instant::now(), self.cpu()?);
        std::thread::sleep(window);
        Ok(100.0 * (self.cpu()? - before).div_duration_f64(start.elapsed()))
    }

    /// Proportional set size, in which a shared page is divided among its users.
    pub fn megabytes(&self) -> Result<f64> {
        let bytes = |id: &i32| {
            let rollup = Process::new(*id)?.smaps_rollup()?.memory_map_rollup;
            rollup.iter().find_map(|map| map.extension.map.get("Pss").copied()).context("the kernel gives no Pss")
        };
        Ok(self.0.iter().map(bytes).sum::<Result<u64>>()? as f64 / f64::from(1 << 20))
    }
}

pub fn microseconds_each(cpu: Duration, count: u64) -> f64 {
    cpu.as_secs_f64() * 1e6 / count as f64
}

pub fn median_milliseconds(mut samples: Vec<Duration>) -> f64 {
    samples.sort();
    samples[samples.len() / 2].as_secs_f64() * 1e3
}
