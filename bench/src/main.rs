//! Measures Heddle beside stock YARN on this machine, and prints a Markdown table.
//!
//! Each kind of work runs on one cluster at a time: on each fair set-up of stock YARN, of which the best result
//! counts, and then on Heddle. Progress goes to standard error.

mod containers;
mod meter;
mod probe;
mod setup;
mod table;
mod work;

use std::time::Instant;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use heddle_compat::Product;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::table::Table;
use crate::work::Work;

/// The less the load generator takes, the more load two cores can carry.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(about = "Measures Heddle beside stock YARN, and prints a Markdown table")]
struct Options {
    /// What to measure
    work: Vec<Work>,
    /// Measure everything, also what otherwise runs only when named
    #[arg(long, conflicts_with = "work")]
    all: bool,
    /// Run briefly and on small clusters, to check that everything works. The figures mean little
    #[arg(long)]
    short: bool,
    /// Measure one side only
    #[arg(long)]
    only: Option<Side>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Side {
    Stock,
    Heddle,
}

fn main() -> Result<()> {
    let options = Options::parse();
    // Every simulated node and master has a connection, and the daemons inherit this limit.
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;
    // The allocator has turned huge pages off, which they would inherit too.
    nix::sys::prctl::set_thp_disable(false)?;

    let mut table = Table::default();
    let outcome = measure(&options, &mut table);
    print!("{table}");
    outcome
}

fn measure(options: &Options, table: &mut Table) -> Result<()> {
    let start = Instant::now();
    let usual: Vec<_> =
        Work::value_variants().iter().copied().filter(|work| options.all || work.runs_by_default()).collect();
    for work in if options.work.is_empty() { &usual } else { &options.work } {
        for setup in work.setups(options.short) {
            let side = if setup.product == Product::Stock { Side::Stock } else { Side::Heddle };
            if options.only.is_some_and(|only| only != side) {
                continue;
            }
            eprintln!("[{:3} s] {work:?} on {setup}", start.elapsed().as_secs());
            for figure in work.measure(setup).with_context(|| format!("{work:?} on {setup} failed"))? {
                eprintln!("        {figure}");
                table.add(setup.product, figure);
            }
        }
    }
    Ok(())
}
