//! The command that `heddle up -- COMMAND` runs. It keeps the terminal, and its end is the cluster's.

use std::ffi::OsString;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

use anyhow::Result;
use rustix::process::{Pid, Signal, getpgrp, kill_process};
use tokio::signal::unix::{SignalKind, signal};

use super::process::{RIVAL_FOLDER_VARIABLE, Signals};

/// A shell's statuses.
const NOT_FOUND: u8 = 127;
const NOT_RUNNABLE: u8 = 126;
const SIGNALLED: i32 = 128;

/// Signals are passed on, so that the command can end its applications while the cluster is still there. A second
/// SIGTERM kills it.
pub async fn run(program: &OsString, arguments: &[OsString], signals: &mut Signals) -> Result<ExitCode> {
    // Ctrl-\ asks a JVM for its threads' stacks.
    let mut quit = signal(SignalKind::quit())?;
    let mut command = tokio::process::Command::new(program);
    prepare_child(&mut command);
    let mut child = match command.args(arguments).env_remove(RIVAL_FOLDER_VARIABLE).kill_on_drop(true).spawn() {
        Ok(child) => child,
        Err(error) => {
            eprintln!("heddle: cannot run {program:?}: {error}");
            return Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { NOT_RUNNABLE }));
        }
    };
    let mut was_asked_to_end = false;
    loop {
        let received = tokio::select! {
            status = child.wait() => return Ok(exit_code(status?)),
            received = signals.next() => received,
            _ = quit.recv() => Signal::QUIT,
        };
        let passed = match received {
            Signal::TERM if std::mem::replace(&mut was_asked_to_end, true) => Signal::KILL,
            // The terminal has sent it to the command too.
            Signal::INT | Signal::QUIT if is_in_foreground() => continue,
            other => other,
        };
        if let Some(id) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            // It fails only if the command has just ended, which the next round sees.
            let _ = kill_process(id, passed);
        }
    }
}

/// The command is of no use without its cluster. The main thread must start it: Linux watches the thread.
fn prepare_child(command: &mut tokio::process::Command) {
    #[cfg(target_os = "linux")]
    #[allow(unsafe_code, reason = "only the child itself can ask for the signal")]
    // SAFETY: the closure makes two system calls, and allocates nothing.
    unsafe {
        command.pre_exec(|| {
            // Our allocator has turned them off, for its own sake only.
            rustix::thread::disable_transparent_huge_pages(false).ok();
            Ok(rustix::process::set_parent_process_death_signal(Some(Signal::TERM))?)
        });
    }
    #[cfg(not(target_os = "linux"))]
    let _ = command;
}

/// The status as a shell would give it.
pub fn exit_code(status: ExitStatus) -> ExitCode {
    let code = status.code().or(status.signal().map(|signal| SIGNALLED + signal));
    code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}

fn is_in_foreground() -> bool {
    File::open("/dev/tty").is_ok_and(|terminal| rustix::termios::tcgetpgrp(terminal) == Ok(getpgrp()))
}
