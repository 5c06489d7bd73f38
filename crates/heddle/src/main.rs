//! YARN and Slider in one binary.

mod check;
mod cli;
mod client;
mod daemons;
mod service;
mod site;

use std::process::ExitCode;

use clap::Parser;

/// The system's allocator took a fifth of a busy manager's CPU.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // Keepers and helpers are runs of this binary too, and pay for nothing below.
    heddle_contain::serve_keepers_if_asked();
    if let Some(status) = heddle_node::run_helper_if_asked().or_else(daemons::sweep_if_asked) {
        return status;
    }
    cli::Arguments::parse().run().unwrap_or_else(|error| {
        if !client::terminal::is_closed_pipe(&error) {
            eprintln!("heddle: {}", client::terminal::plain(&format!("{error:#}")));
        }
        ExitCode::FAILURE
    })
}
