//! What processes cost, as the kernel counts it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use heddle_compat::Daemon;
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;
use procfs::process::{Process, all_processes};

/// A set of processes that are measured together.
#[derive(Clone)]
pub struct Processes(Vec<i32>);

impl Processes {
    pub fn own() -> Self {
        Self(vec![Pid::this().as_raw()])
    }

    /// The daemon, and those of its descendants that run the same program, as Heddle's keepers do.
    pub fn of(daemon: &Daemon) -> Result<Self> {
        let root = i32::try_from(daemon.id().context("the daemon is not running")?)?;
        let program = Process::new(root)?.exe()?;
        let mut children = HashMap::<i32, Vec<i32>>::new();
        for process in all_processes()?.flatten().filter(|process| process.exe().is_ok_and(|own| own == program)) {
            if let Ok(stat) = process.stat() {
                children.entry(stat.ppid).or_default().push(stat.pid);
            }
        }
        let (mut members, mut unvisited) = (Vec::new(), vec![root]);
        while let Some(member) = unvisited.pop() {
            members.push(member);
            unvisited.extend(children.remove(&member).unwrap_or_default());
        }
        Ok(Self(members))
    }

    pub fn count(&self) -> usize {
        self.0.len()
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
