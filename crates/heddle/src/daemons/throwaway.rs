//! The state of `heddle up -- COMMAND`, which goes with its containers however `heddle up` ends.
//!
//! Containers outlive their node by design, and no later node will adopt these. So a sweeper process waits on a pipe,
//! which closes even if `heddle up` is killed.

use std::fs::Permissions;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, Stdio};

use anyhow::{Context, Result};

/// Explains the process in `ps`.
const ARGUMENT: &str = "--sweep-after-up";
/// Not an argument, so that no typed command can remove a folder.
const FOLDER_VARIABLE: &str = "HEDDLE_SWEPT_FOLDER";

pub struct ThrowawayState {
    pub path: PathBuf,
    sweeper: Child,
}

impl ThrowawayState {
    pub fn new() -> Result<Self> {
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("heddle-").permissions(private).tempdir();
        let folder = folder.context("cannot make a temporary folder")?;
        let mut sweeper = Command::new(super::own_program()?);
        // In a group of its own, a signal to the whole job spares it.
        sweeper.arg(ARGUMENT).env(FOLDER_VARIABLE, folder.path()).process_group(0);
        let sweeper = sweeper.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().context("cannot start a process")?;
        Ok(Self { path: folder.keep(), sweeper })
    }
}

/// By now the node has ended its containers.
impl Drop for ThrowawayState {
    fn drop(&mut self) {
        let removal = heddle_node::remove(&self.path);
        if let Err(error) = self.sweeper.kill().and_then(|()| self.sweeper.wait()).and(removal) {
            tracing::warn!("{error}");
        }
    }
}

/// Does the sweeper's work if this process was started as one.
pub fn sweep_if_asked() -> Option<ExitCode> {
    let folder = std::env::var_os(FOLDER_VARIABLE).filter(|_| std::env::args_os().any(|word| word == ARGUMENT))?;
    let outcome = sweep(Path::new(&folder)).inspect_err(|error| eprintln!("heddle: {error}"));
    Some(if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn sweep(state: &Path) -> io::Result<()> {
    io::stdin().read_to_end(&mut Vec::new())?;
    heddle_node::end_abandoned_containers(&super::node_folder(state))?;
    heddle_node::remove(state)
}
