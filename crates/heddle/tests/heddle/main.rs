//! The binary's commands, run as users run them.

mod check;
mod daemons;
mod harness;
mod manual;
#[cfg(feature = "shared-data")]
mod real_sites;
mod up;
