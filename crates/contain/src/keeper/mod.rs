//! The processes that stand between a program and its families.
//!
//! The program executes itself once, to become the *nursery*, which forks the families' *keepers*. Forks of one
//! small process start several times faster than executions of a large binary, and share nearly all their memory.
//! Neither ever has a second thread, so both may allocate after a fork.

mod ending;
mod guard;
mod life;
mod nursery;
mod spawn;
mod watch;

use std::ffi::CStr;

use crate::system::{self, SingleThreaded};

/// Carries the [`Abilities`](crate::Abilities) to the nursery, and marks a run of the program as one.
pub(crate) const VARIABLE: &str = "HEDDLE_KEEPER_ABILITIES";
/// Explains the process in `ps`, and makes a program that lacks the entry point refuse to run.
pub(crate) const ARGUMENT: &str = "--keep-process-families";

const NURSERY_NAME: &CStr = c"heddle-nursery";
const KEEPER_NAME: &CStr = c"heddle-keeper";

#[cfg(target_os = "linux")]
pub(crate) fn is_own_name(name: &str) -> bool {
    [NURSERY_NAME, KEEPER_NAME].iter().any(|own| own.to_bytes() == name.as_bytes())
}

/// The keepers' entry point. Call it first in `main`, before any thread starts or any file is opened. It returns at
/// once, unless a [`Supervisor`](crate::Supervisor) started this run of the program, in which case it never does.
pub fn serve_keepers_if_asked() {
    if let Ok(abilities) = std::env::var(VARIABLE) {
        nursery::run(SingleThreaded::at_program_start(), &abilities);
        system::exit(0);
    }
}
