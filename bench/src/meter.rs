//! What processes cost, as the kernel counts it, and how long work takes.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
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

/// The median of the later half of some runs.
pub async fn typical_milliseconds(runs: usize, work: impl AsyncFn() -> Result<()>) -> Result<f64> {
    let mut samples = Vec::new();
    for _ in 0..runs {
        let start = Instant::now();
        work().await?;
        samples.push(start.elapsed());
    }
    Ok(median_milliseconds(samples.split_off(runs / 2)))
}

/// Reads a reply of the media type `kind` without looking at it, and gives its length.
pub fn download(url: &str, kind: &str) -> Result<u64> {
    let response = ureq::get(url).header("Accept", kind).config().proxy(None).build().call();
    Ok(std::io::copy(&mut response.with_context(|| url.to_owned())?.into_body().into_reader(), &mut std::io::sink())?)
}

/// Drops the command's output, and sees its end at once, which the harness's polling would not.
pub fn run_quietly(command: &mut Command) -> Result<()> {
    let ended = command.stdout(Stdio::null()).stderr(Stdio::piped()).output()?;
    ensure!(ended.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&ended.stderr));
    Ok(())
}
