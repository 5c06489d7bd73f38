//! The binary's commands, run as users run them.

mod check;
mod daemons;
mod harness;
mod packages;
mod up;
