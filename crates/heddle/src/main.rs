//! YARN and Slider in one binary.

mod check;
mod cli;
mod client;
mod site;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    // Keepers and helpers are runs of this binary too, and pay for nothing below.
    heddle_contain::serve_keepers_if_asked();
    cli::Arguments::parse().run().unwrap_or_else(|error| {
        let cause = error.downcast_ref::<std::io::Error>();
        // A reader such as `head` has seen enough.
        if cause.is_none_or(|cause| cause.kind() != std::io::ErrorKind::BrokenPipe) {
            eprintln!("heddle: {error:#}");
        }
        ExitCode::FAILURE
    })
}
