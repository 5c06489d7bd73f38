//! What to start, as whom, and within which limits.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Describes the command from which a family descends.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    /// A path, or a name to look up in the `PATH` of [`environment`](Self::environment).
    pub program: PathBuf,
    /// Passed verbatim.
    pub arguments: Vec<String>,
    /// The whole environment. Nothing is inherited, and `HEDDLE_FAMILY` is added.
    pub environment: Vec<(String, String)>,
    /// The working folder, entered with the account's rights.
    pub folder: PathBuf,
    /// Created (mode 0640) or appended to with the account's rights. `None` discards the output.
    pub stdout: Option<PathBuf>,
    /// As [`stdout`](Self::stdout); the two may name one file.
    pub stderr: Option<PathBuf>,
    /// `None` keeps the caller's account. Any other needs root.
    pub account: Option<Account>,
    /// In force from the command's first instruction.
    pub limits: Limits,
    /// What the family's life depends on.
    pub lifetime: Lifetime,
    /// The time between SIGTERM and SIGKILL for processes that are left when that life ends.
    pub leftover_grace: Duration,
    /// Where the keeper puts its record and socket; created if missing. It holds one family, belongs to the caller's
    /// account, and is what [`Family::adopt`](crate::Family::adopt) takes. Its last part names the family's cgroups.
    pub record_folder: PathBuf,
}

impl Launch {
    /// A launch in `/` with no arguments, environment, output or limits.
    pub fn new(program: impl Into<PathBuf>, record_folder: impl Into<PathBuf>) -> Self {
        Self {
            program: program.into(),
            arguments: Vec::new(),
            environment: Vec::new(),
            folder: PathBuf::from("/"),
            stdout: None,
            stderr: None,
            account: None,
            limits: Limits::default(),
            lifetime: Lifetime::Command,
            leftover_grace: Duration::from_millis(250),
            record_folder: record_folder.into(),
        }
    }
}

/// The identity that a family runs under.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    /// The real, effective and saved user id.
    pub user_id: u32,
    /// The primary group.
    pub group_id: u32,
    /// The supplementary groups, which replace the caller's.
    pub groups: Vec<u32>,
}

/// Bounds on a whole family. `None` means unbounded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// Physical memory, as [`Sample::memory_bytes`](crate::Sample::memory_bytes) counts it.
    pub memory_bytes: Option<u64>,
    /// The sum of the processes' address spaces.
    pub virtual_bytes: Option<u64>,
    /// The share of contended CPU, relative to other families: usually a count of cores. `None` weighs as 1.
    pub cpu_weight: Option<u32>,
    /// A ceiling on CPU, in thousandths of a core.
    pub cpu_cap_millicores: Option<u32>,
}

/// What a family's life depends on. A command that fails always ends it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lifetime {
    /// It ends when the command exits.
    Command,
    /// The command daemonizes: the family lives while any process does, and takes the status of the last.
    Processes,
    /// The command daemonizes: the family lives while the process that this file names does, and takes its status.
    /// The path is relative to the working folder. Until the file names a process, this acts as `Processes`.
    PidFile(PathBuf),
}

/// Who gets a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Recipient {
    /// The command. Once it has daemonized: its pid file's process or, without one, every process.
    Command,
    /// Every process.
    Family,
}
