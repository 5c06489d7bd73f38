//! What a daemon's process needs around it: a runtime, open files, an environment and signals.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use tokio::signal::unix::{self, SignalKind};

use crate::site::FOLDER_VARIABLE;

/// Spark and Hadoop read this folder too, or instead.
pub const RIVAL_FOLDER_VARIABLE: &str = "YARN_CONF_DIR";
/// Containers inherit the limit, and some programs spend time or memory on every possible descriptor.
const MOST_OPEN_FILES: u64 = 1 << 20;
/// macOS refuses more, whatever the hard limit says.
const PORTABLE_OPEN_FILES: u64 = 10_240;

/// Runs `daemon` on `threads` workers, or one for each processor.
pub fn run<T>(threads: Option<usize>, daemon: impl Future<Output = Result<T>>) -> Result<T> {
    raise_open_file_limit();
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    if let Some(threads) = threads {
        builder.worker_threads(threads);
    }
    let runtime = builder.thread_name("heddle").enable_all().build().context("cannot start threads")?;
    let outcome = runtime.block_on(daemon);
    // The daemons have finished what matters; a download that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

/// Every node and master holds a connection, and the usual soft limit is 1024.
fn raise_open_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    for wanted in [MOST_OPEN_FILES, PORTABLE_OPEN_FILES] {
        let wanted = wanted.min(limit.maximum.unwrap_or(u64::MAX));
        let is_enough = limit.current.is_none_or(|current| current >= wanted);
        if is_enough || setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit }).is_ok() {
            return;
        }
    }
}

/// Sets what Hadoop's scripts would have set for containers to inherit. Call it before any thread starts.
pub fn export_for_containers(configuration: Option<&Path>) {
    let is_java_known = std::env::var_os("JAVA_HOME").is_some_and(|home| !home.is_empty());
    let java_home = if is_java_known { None } else { java_home_on_path() };
    for (name, value) in [(FOLDER_VARIABLE, configuration), ("JAVA_HOME", java_home.as_deref())] {
        let Some(value) = value else { continue };
        #[allow(unsafe_code, reason = "the node reads containers' inherited variables from its own environment")]
        // SAFETY: this is the only thread, so nothing reads the environment meanwhile.
        unsafe {
            std::env::set_var(name, value);
        }
    }
}

fn java_home_on_path() -> Option<PathBuf> {
    let java =
        std::env::split_paths(&std::env::var_os("PATH")?).find_map(|folder| folder.join("java").canonicalize().ok())?;
    // A version manager's stand-in for `java` is not in a Java home.
    Some(java.parent()?.parent()?.to_owned()).filter(|home| home.join("bin/java").is_file())
}

/// The signals that ask a process to end. From its creation on they no longer end this one by themselves.
pub struct Signals {
    terminate: unix::Signal,
    interrupt: unix::Signal,
    /// Absent under `nohup`, where a handler would undo the ignoring.
    hangup: Option<unix::Signal>,
}

impl Signals {
    pub fn watch() -> Result<Self> {
        Ok(Self {
            terminate: unix::signal(SignalKind::terminate())?,
            interrupt: unix::signal(SignalKind::interrupt())?,
            hangup: (!is_hangup_ignored()).then(|| unix::signal(SignalKind::hangup())).transpose()?,
        })
    }

    pub async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.terminate.recv() => Signal::TERM,
            _ = self.interrupt.recv() => Signal::INT,
            Some(()) = async { self.hangup.as_mut()?.recv().await } => Signal::HUP,
        }
    }
}

#[allow(unsafe_code, reason = "no safe interface reads a signal's disposition")]
fn is_hangup_ignored() -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills in the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
