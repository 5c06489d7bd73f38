//! The gate, through real sockets.

mod listeners;
#[cfg(target_os = "linux")]
mod remote;
mod server;
mod web;
