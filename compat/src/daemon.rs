//! One daemon process, which can be stopped, killed and started again.

use std::fs::File;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::Pid;
pub use rustix::process::Signal;

use crate::network::Host;
use crate::run::{read_text, tail};
use crate::wait::wait_for;

/// A daemon and its log, which every run appends to. Dropping it kills the process.
pub struct Daemon {
    name: String,
    command: Command,
    log: PathBuf,
    host: Option<Host>,
    child: Option<Child>,
}

impl Daemon {
    /// A daemon that is not started yet.
    pub fn new(name: &str, command: Command, log: PathBuf) -> Self {
        Self { name: name.to_owned(), command, log, host: None, child: None }
    }

    /// Makes it run on a host of a [`crate::Network`].
    pub fn on(mut self, host: Option<Host>) -> Self {
        self.host = host;
        self
    }

    pub fn host(&self) -> Option<&Host> {
        self.host.as_ref()
    }

    /// What the next start runs, for a test that needs another account, variable or argument.
    pub fn command(&mut self) -> &mut Command {
        &mut self.command
    }

    /// Starts the process, and does not wait for it to be ready.
    pub fn spawn(&mut self) -> Result<()> {
        ensure!(self.child.is_none(), "{} is already started", self.name);
        let log = File::options().create(true).append(true).open(&self.log)?;
        self.command.stdout(log.try_clone()?).stderr(log);
        let mut spawn = || self.command.spawn().with_context(|| format!("cannot start {}", self.name));
        self.child = Some(match &self.host {
            Some(host) => host.inside(spawn)?,
            None => spawn()?,
        });
        Ok(())
    }

    /// The process id, if it is started.
    pub fn id(&self) -> Option<u32> {
        self.child.as_ref().map(Child::id)
    }

    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        send(self.child.as_mut().with_context(|| format!("{} is not started", self.name))?, signal)
    }

    /// Sends SIGKILL, and waits for the end.
    pub fn kill(&mut self) -> Result<()> {
        self.signal(Signal::KILL)?;
        self.wait().map(drop)
    }

    /// Sends SIGTERM, and waits for the end.
    pub fn stop(&mut self) -> Result<ExitStatus> {
        self.signal(Signal::TERM)?;
        self.wait()
    }

    /// Waits for the process to end.
    pub fn wait(&mut self) -> Result<ExitStatus> {
        let child = self.child.as_mut().with_context(|| format!("{} is not started", self.name))?;
        let status = wait_for(&format!("{} to end", self.name), || Ok(child.try_wait()?))?;
        self.child = None;
        Ok(status)
    }

    /// An error with the end of the log, if the process was started and has ended by itself.
    pub fn check_running(&mut self) -> Result<()> {
        if let Some(status) = self.child.as_mut().map(Child::try_wait).transpose()?.flatten() {
            bail!("{} ended with {status}:\n{}", self.name, tail(&self.log(), 20));
        }
        Ok(())
    }

    /// Both output streams of all its runs.
    pub fn log(&self) -> String {
        read_text(&self.log)
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if self.child.is_some()
            && let Err(error) = self.kill()
        {
            eprintln!("{error:#}");
        }
    }
}

/// Signals a child, unless it has ended: its id may be another process's by then.
pub(crate) fn send(child: &mut Child, signal: Signal) -> Result<()> {
    if child.try_wait()?.is_none() {
        rustix::process::kill_process(Pid::from_child(child), signal)?;
    }
    Ok(())
}
