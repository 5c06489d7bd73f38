//! Chooses how families are tracked, measured and limited on this machine, and says what that cannot promise.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::cgroup::{Cgroup, Cgroups, Version};
use crate::{Error, Options};

/// A way to find, measure and limit a family's processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Backend {
    /// Linux's unified cgroup tree.
    CgroupV2,
    /// Linux's older cgroup hierarchies.
    CgroupV1,
    /// Linux's subreaper and procfs, which need no privileges.
    Subreaper,
    /// A scan of the process table, on any Unix.
    Portable,
}

impl Backend {
    /// Every back end, best first.
    pub const ALL: [Self; 4] = [Self::CgroupV2, Self::CgroupV1, Self::Subreaper, Self::Portable];

    /// The name that [`FromStr`] takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::CgroupV2 => "cgroup-v2",
            Self::CgroupV1 => "cgroup-v1",
            Self::Subreaper => "subreaper",
            Self::Portable => "portable",
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl FromStr for Backend {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL.into_iter().find(|backend| backend.name() == name).ok_or_else(|| Error::UnknownBackend(name.into()))
    }
}

/// The back end for each job. They can differ: a hybrid machine has a v2 tree, but its controllers are in v1.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Abilities {
    /// Whether orphans come to the keeper. Every back end but the portable one builds on that.
    pub(crate) subreaper: bool,
    pub(crate) cgroups: Cgroups,
}

impl Abilities {
    pub(crate) fn probe(options: &Options) -> Result<Self, Error> {
        let abilities = match options.backend {
            Some(Backend::Portable) => Self::portable(),
            _ => Self::probe_native(options)?,
        };
        match (options.backend, &options.cgroup) {
            (Some(backend), _) if backend != abilities.backend() => {
                Err(Error::Unavailable { backend, reason: "it needs Linux with /proc/PID/task/TID/children".into() })
            }
            (_, Some(given)) if abilities.cgroups.membership.is_none() => Err(Error::Unavailable {
                backend: abilities.backend(),
                reason: format!("it cannot use the cgroup {given:?}"),
            }),
            _ => Ok(abilities),
        }
    }

    fn portable() -> Self {
        Self { subreaper: false, cgroups: Cgroups::default() }
    }

    #[cfg(target_os = "linux")]
    fn probe_native(options: &Options) -> Result<Self, Error> {
        if !crate::Tree::is_supported() {
            return Ok(Self::portable());
        }
        Ok(Self { subreaper: true, cgroups: crate::cgroup::probe(options)? })
    }

    #[cfg(not(target_os = "linux"))]
    fn probe_native(_: &Options) -> Result<Self, Error> {
        Ok(Self::portable())
    }

    /// The back end that knows which processes belong to a family.
    pub fn backend(&self) -> Backend {
        self.backend_of(&self.cgroups.membership)
    }

    /// The back end that measures and limits memory.
    pub fn memory_backend(&self) -> Backend {
        self.backend_of(&self.cgroups.memory)
    }

    /// The back end that measures CPU time.
    pub fn cpu_time_backend(&self) -> Backend {
        self.backend_of(&self.cgroups.cpu_time)
    }

    /// Whether CPU weights and caps have any effect.
    pub fn limits_cpu(&self) -> bool {
        self.cgroups.cpu_limits.is_some()
    }

    /// What cannot be promised here, a sentence for each point.
    pub fn caveats(&self) -> Vec<&'static str> {
        let no_cgroup = self.cgroups.membership.is_none();
        let caveats = [
            (!self.limits_cpu(), "CPU is neither shared by weight nor capped."),
            (
                self.cgroups.memory.is_none(),
                "Memory is checked twice a second, so a brief excess can pass, and files in tmpfs do not count.",
            ),
            (no_cgroup, "Some CPU time of processes that have exited can be missed."),
            (
                no_cgroup && self.subreaper,
                "If a keeper and its parent are killed together, a daemon that cleared its environment can survive.",
            ),
            (!self.subreaper, "A daemon that leaves its session and clears its environment can escape."),
            (!self.subreaper, "Shared pages count once for each process, and mapped files count too."),
            (!self.subreaper, "A daemon's exit status is unknown, and every check reads the whole process table."),
        ];
        caveats.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect()
    }

    fn backend_of(&self, cgroup: &Option<Cgroup>) -> Backend {
        match cgroup.as_ref().map(|cgroup| cgroup.version) {
            Some(Version::Two) => Backend::CgroupV2,
            Some(Version::One) => Backend::CgroupV1,
            None if self.subreaper => Backend::Subreaper,
            None => Backend::Portable,
        }
    }
}

impl fmt::Display for Abilities {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cpu_limits = if self.limits_cpu() { self.backend_of(&self.cgroups.cpu_limits).name() } else { "none" };
        let (membership, memory, cpu_time) = (self.backend(), self.memory_backend(), self.cpu_time_backend());
        write!(formatter, "membership {membership}, memory {memory}, CPU time {cpu_time}, CPU limits {cpu_limits}")
    }
}
