//! Running a client program to its end, within a deadline.

use std::fmt;
use std::fs;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use crate::daemon::{Signal, send};
use crate::wait::wait_for;

/// How much of a program's output an error message quotes.
const QUOTED_LINES: usize = 60;

/// The account that this process, and all that it starts, runs as.
pub fn own_user() -> Result<String> {
    Ok(nix::unistd::User::from_uid(nix::unistd::geteuid())?.context("this account has no name")?.name)
}

/// Runs a [`Command`] with its output captured.
pub trait Run {
    /// Starts the command in the background.
    fn start(&mut self) -> Result<Running>;

    /// Runs the command to its end, whatever its status.
    fn finish(&mut self) -> Result<Finished> {
        self.start()?.finish()
    }

    /// Runs the command to its end. A status other than 0 is an error that quotes the output.
    fn succeed(&mut self) -> Result<Finished> {
        self.finish()?.success()
    }
}

impl Run for Command {
    fn start(&mut self) -> Result<Running> {
        let words: Vec<_> =
            [self.get_program()].into_iter().chain(self.get_args()).map(|w| w.to_string_lossy()).collect();
        let line = words.join(" ");
        // Files, unlike pipes, need no reader, and are not held open by what the command leaves running.
        let (stdout, stderr) = (NamedTempFile::new()?, NamedTempFile::new()?);
        self.stdout(stdout.reopen()?).stderr(stderr.reopen()?);
        let child = self.spawn().with_context(|| format!("cannot run `{line}`"))?;
        Ok(Running { line, child, stdout, stderr })
    }
}

/// A command in the background. Dropping it kills it.
pub struct Running {
    line: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Its standard output so far.
    pub fn stdout(&self) -> String {
        read_text(self.stdout.path())
    }

    /// Its standard error so far.
    pub fn stderr(&self) -> String {
        read_text(self.stderr.path())
    }

    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        send(&mut self.child, signal)
    }

    /// An error, with its output, if it has ended. This cuts short a wait for something that it was to do.
    pub fn check_running(&mut self) -> Result<()> {
        let status = self.child.try_wait()?;
        status.map_or(Ok(()), |status| Err(anyhow::anyhow!("{}", self.finished(status))))
    }

    pub fn finish(mut self) -> Result<Finished> {
        let status = wait_for("the command to end", || Ok(self.child.try_wait()?))
            .with_context(|| format!("`{}` hangs:\n{}", self.line, tail(&self.stderr(), QUOTED_LINES)))?;
        Ok(self.finished(status))
    }

    fn finished(&self, status: ExitStatus) -> Finished {
        Finished { line: self.line.clone(), status, stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.child.kill().is_ok() {
            drop(self.child.wait());
        }
    }
}

/// A command that has ended. It is shown with its status and the end of its output.
#[derive(Debug)]
pub struct Finished {
    line: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// An error that quotes the output, unless the status is 0.
    pub fn success(self) -> Result<Self> {
        ensure!(self.status.success(), "{self}");
        Ok(self)
    }

    /// Whether either stream holds `text`.
    pub fn says(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }
}

impl fmt::Display for Finished {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "`{}` ended with {}", self.line, self.status)?;
        writeln!(formatter, "--- stdout\n{}", tail(&self.stdout, QUOTED_LINES))?;
        write!(formatter, "--- stderr\n{}", tail(&self.stderr, QUOTED_LINES))
    }
}

/// Whether the process of this printed id exists, and is no zombie.
pub fn is_alive(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{}/stat", pid.trim())).is_ok_and(|stat| !stat.contains(") Z "))
}

/// A log's text, empty while the file does not exist.
pub(crate) fn read_text(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// The last `count` lines, less the frames of Java's stack traces.
pub(crate) fn tail(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.lines().filter(|line| !line.starts_with("\tat ")).collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}
