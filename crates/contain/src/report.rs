//! What is known of a family: its use while it runs, and how it ended.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A family's use at one moment. What has not been measured is `None`, never a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    /// Memory that the kernel cannot reclaim. Shared pages count once, and page cache does not count.
    pub memory_bytes: u64,
    /// The most that this handle's samples have seen.
    pub peak_memory_bytes: u64,
    /// User and system time since the launch, with that of processes that have exited. It never falls.
    pub cpu_time: Duration,
    /// Thousandths of a core used since an earlier sample. `None` until two samples are 100 ms apart.
    pub cpu_millicores: Option<u32>,
}

/// One process of a family.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    /// Its id.
    pub pid: u32,
    /// The start of its command line, or its name. The process chooses this text; control characters are blanked.
    pub command: String,
    /// Its share of the family's memory. `None` if it had just been killed.
    pub memory_bytes: Option<u64>,
    /// Its address space. `None` if it had just been killed.
    pub virtual_bytes: Option<u64>,
}

impl Process {
    /// The most characters of a command line that are kept.
    pub(crate) const COMMAND_LENGTH: usize = 200;

    pub(crate) fn printable(command: &str) -> String {
        let blanked = command.chars().take(Self::COMMAND_LENGTH).map(|c| if c.is_control() { ' ' } else { c });
        blanked.collect::<String>().trim_end().to_owned()
    }
}

/// How a family ended. It is reported only when every process is gone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct End {
    /// Why it ended. The first cause wins: a stop that comes after the command's exit changes nothing.
    pub cause: Cause,
    /// The status of the process that the family's life depended on. `None` if the keeper was lost, or if that
    /// process was a daemon whose status went to another parent.
    pub status: Option<Status>,
    /// The most memory that was seen. `None` if the family ended before it was measured.
    pub peak_memory_bytes: Option<u64>,
    /// All CPU time used. `None` if the keeper was lost.
    pub cpu_time: Option<Duration>,
}

/// Why a family ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// By itself, or by a signal.
    Exited,
    /// By [`Family::stop`](crate::Family::stop).
    Stopped,
    /// It was killed, whole, for its memory.
    OverLimit(Breach),
    /// The kernel killed one of its processes because the machine, or an enclosing cgroup, ran out of memory. The
    /// family was within its own limit; the rest of it has been killed.
    MachineOutOfMemory,
    /// Its keeper was killed, or the machine restarted. Whatever remained has been killed.
    Lost,
}

/// The facts of a kill for memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Breach {
    /// Which limit was passed.
    pub memory: Memory,
    /// That limit.
    pub limit_bytes: u64,
    /// The use of that kind of memory at the kill. The kernel stops a family at its limit, so the two may be equal.
    pub used_bytes: u64,
    /// Whether the kernel's OOM killer struck before the keeper did.
    pub by_kernel: bool,
    /// The largest processes at the kill, largest first; ten at most. If the kernel's victim was gone before it could
    /// be measured, it has its peak resident size and only its name; rarely, it is missing.
    pub largest: Vec<Process>,
}

/// A kind of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Memory {
    /// See [`Limits::memory_bytes`](crate::Limits::memory_bytes).
    Physical,
    /// See [`Limits::virtual_bytes`](crate::Limits::virtual_bytes).
    Virtual,
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    /// It exited with this code.
    Code(i32),
    /// This signal killed it.
    Signal(i32),
}

impl Status {
    /// The status as a shell gives it: the code, or 128 plus the signal.
    pub fn shell_code(self) -> i32 {
        match self {
            Self::Code(code) => code,
            Self::Signal(signal) => 128 + signal,
        }
    }
}
