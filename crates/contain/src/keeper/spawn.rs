//! Starts the command: in its cgroups, in a session of its own, and with only its account's rights.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::fs::OFlags;

use super::life::reap_blocking;
use crate::channel::line;
use crate::error::Failure;
use crate::record::Birth;
use crate::system::{self, Forked, SingleThreaded};
use crate::tracker::MARKER;
use crate::{Launch, Step};

/// Returns the command's pid once its program has been executed.
pub(super) fn spawn(process: SingleThreaded, launch: &Launch, birth: &Birth) -> Result<u32, Failure> {
    let cannot_fork = |error: io::Error| Failure::new(Step::Fork, &launch.program, error);
    // Whatever is built before the fork is not charged to the family, nor copied page by page.
    let mut command = Command::new(&launch.program);
    command.args(&launch.arguments).env_clear().envs(launch.environment.iter().map(|(name, value)| (name, value)));
    command.env(MARKER, &birth.name);

    // A successful execution closes the pipe with nothing written.
    let (mut reader, mut writer) = io::pipe().map_err(cannot_fork)?;
    match birth.abilities.cgroups.fork(process).map_err(cannot_fork)? {
        (Forked::Child, joined) => {
            let Err(failure) = joined.and_then(|()| execute(launch, command));
            let _ = line(&failure).and_then(|line| writer.write_all(&line));
            system::exit(127)
        }
        (Forked::Parent { child }, _) => {
            drop(writer);
            let mut complaint = Vec::new();
            let _ = reader.read_to_end(&mut complaint);
            // Making a parser's error is costly in a new process, so silence is not parsed.
            let failure = (!complaint.is_empty()).then(|| serde_json::from_slice(&complaint));
            let Some(Ok(failure)) = failure else { return Ok(child) };
            reap_blocking();
            Err(failure)
        }
    }
}

fn execute(launch: &Launch, mut command: Command) -> Result<Infallible, Failure> {
    rustix::process::setsid().map_err(|error| Failure::new(Step::Fork, &launch.program, error))?;
    system::set_default_signals();
    system::allow_huge_pages();
    if let Some(account) = &launch.account {
        system::become_account(account).map_err(|error| Failure::new(Step::Account, account.user_id, error))?;
    }
    std::env::set_current_dir(&launch.folder).map_err(|error| Failure::new(Step::Folder, &launch.folder, error))?;
    command.stdout(output(launch.stdout.as_deref())?).stderr(output(launch.stderr.as_deref())?);
    Err(Failure::new(Step::Execute, &launch.program, command.exec()))
}

fn output(path: Option<&Path>) -> Result<Stdio, Failure> {
    // The keeper's own streams are /dev/null.
    let Some(path) = path else { return Ok(Stdio::inherit()) };
    // A pipe with no reader must fail the launch, not hang it.
    let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
    let opened = File::options().append(true).create(true).mode(0o640).custom_flags(flags).open(path);
    let file = opened.and_then(|file| Ok(rustix::fs::fcntl_setfl(&file, OFlags::APPEND).map(|()| file)?));
    file.map(Stdio::from).map_err(|error| Failure::new(Step::Output, path, error))
}
