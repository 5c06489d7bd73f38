//! Starts, tracks, measures, limits and kills a *family*: every process that descends from one command, whatever its
//! parent, process group, session or environment.
//!
//! A [`Supervisor`] probes the machine and starts families. Each has a *keeper*, a small process outside the family
//! that collects its orphans, enforces its limits, ends it and records how it ended. Keepers outlive the program that
//! started them, so a later run can [adopt](Family::adopt) them. They are forks of the calling program, which must
//! therefore call [`serve_keepers_if_asked`] first in `main`.
//!
//! ```no_run
#![doc = include_str!("../examples/limit.rs")]
//! ```
//!
//! Finding and measuring a family's processes is behind the [`Tracker`] trait, which can also be used by itself.

#![warn(missing_docs)]

mod abilities;
mod cgroup;
mod channel;
mod error;
mod family;
mod fields;
mod identity;
mod idle;
mod keeper;
mod launch;
mod lost;
mod record;
mod report;
mod supervisor;
mod system;
mod tracker;

pub use abilities::{Abilities, Backend};
pub use error::{Error, Step};
pub use family::Family;
pub use keeper::serve_keepers_if_asked;
pub use launch::{Account, Launch, Lifetime, Limits, Recipient};
pub use report::{Breach, Cause, End, Memory, Process, Sample, Status};
pub use supervisor::{Options, Supervisor};
#[cfg(target_os = "linux")]
pub use tracker::Tree;
pub use tracker::{Scan, Tracker, Usage};
