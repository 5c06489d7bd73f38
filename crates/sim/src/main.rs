//! Runs many seeds, or replays one.

use std::process::ExitCode;

use clap::Parser;
use heddle_sim::Run;

#[derive(Parser)]
#[command(about)]
struct Options {
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Go on to the next seed until this many steps have been checked. With 1, one seed runs.
    #[arg(long, default_value_t = 1_000_000)]
    steps: u64,
    /// Print every event.
    #[arg(long)]
    trace: bool,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let (mut seed, mut steps) = (options.seed, 0);
    while steps < options.steps {
        match (Run { trace: options.trace, ..Run::new(seed) }).execute() {
            Ok(summary) => {
                println!("seed {seed}: {summary}");
                steps += summary.steps;
            }
            Err(failure) => {
                eprintln!("{failure}");
                return ExitCode::FAILURE;
            }
        }
        seed += 1;
    }
    println!("{steps} steps in {} runs, and every check held", seed - options.seed);
    ExitCode::SUCCESS
}
