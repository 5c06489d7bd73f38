//! Heddle's commands on a large cluster of its own, beside Hadoop's `yarn` on a stock one.

use anyhow::Result;
use heddle_compat::Product;
use heddle_compat::simulated::{self, Simulation};

use super::allocate::{Load, with_queues};
use super::pages::submit_waiting;
use crate::meter::{run_quietly, typical_milliseconds};
use crate::setup::{HEARTBEAT_KEY, Setup};
use crate::table::{Figure, Unit, grouped};

const QUEUES: u32 = 20;

/// The arguments of `heddle`, and of `yarn` where it has the like. `ID` is an application's id and `END` its end.
const COMMANDS: [(&str, Option<&str>); 9] = [
    ("apps", Some("application -list")),
    ("apps --json", None),
    ("nodes", Some("node -list")),
    ("nodes --json", None),
    ("queues", Some("queue -list all")),
    ("top", None),
    ("why ID", Some("application -status ID")),
    ("why END", None),
    ("kill ID", Some("application -kill ID")),
];

pub fn measure(setup: Setup) -> Result<Vec<Figure>> {
    let figures = setup.size(&[1000, 10_000][..], &[50]).iter().map(|&count| measure_at(setup, count));
    Ok(figures.collect::<Result<Vec<_>>>()?.concat())
}

fn measure_at(setup: Setup, count: u32) -> Result<Vec<Figure>> {
    // The simulated nodes' heartbeats would take the processors from the commands.
    let plan = with_queues(setup.plan().nodes(0), QUEUES).yarn(HEARTBEAT_KEY, 300_000);
    let cluster =
        plan.scheduler("maximum-applications", 1_000_000).scheduler("user.idle.max-parallel-apps", 1).start()?;
    simulated::run(async {
        let simulation = Simulation::new(&cluster);
        // Nodes come first, as stock goes through the waiting applications for each that joins.
        let _nodes = Load { nodes: count, ..Load::HUGE }.start_nodes(&simulation).await?;
        let id = submit_waiting(&simulation, count, QUEUES).await?;
        let mut figures = Vec::new();
        for (own, stock) in COMMANDS {
            let Some(words) = (if setup.product == Product::Stock { stock } else { Some(own) }) else { continue };
            let words = words.replace("ID", &id.to_string()).replace("END", &id.sequence.to_string());
            let run = async || match setup.product {
                Product::Stock => run_quietly(&mut cluster.yarn(&words)?),
                Product::Heddle => run_quietly(cluster.heddle()?.args(words.split(' '))),
            };
            // An application can be killed only once.
            let time = typical_milliseconds(if own.starts_with("kill") { 1 } else { setup.size(4, 1) }, run).await?;
            let beside = stock.map(|words| format!(", or `yarn {words}`")).unwrap_or_default();
            let work = format!("{} applications and nodes: `heddle {own}`{beside}", grouped(count.into()));
            eprintln!("        {time:7.1} ms for {words}, at {count}");
            figures.push(Figure::new(work, time, Unit::Milliseconds));
        }
        Ok(figures)
    })
}
