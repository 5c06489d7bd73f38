//! `queues`.

use std::io::{Write, stdout};

use anyhow::Result;
use heddle_api::Client;
use heddle_api::own::Queues;
use heddle_api::words::{memory, queue_state};

use super::terminal::{Listing, cell, plain, print_json, state_cell};

#[derive(Debug, clap::Args)]
pub struct List {
    /// Print every queue and partition as JSON
    #[arg(long)]
    json: bool,
}

impl List {
    pub fn run(self, manager: &Client) -> Result<()> {
        let tree: Queues = manager.get("/heddle/v1/queues")?;
        if self.json {
            return print_json(&tree);
        }
        for partition in &tree.partitions {
            if !partition.label.is_empty() {
                writeln!(stdout(), "\nLabel {}:", plain(&partition.label))?;
            }
            let mut listing = Listing::new(["QUEUE", "STATE", "GUARANTEE", "MAXIMUM", "USED", "WAITING", "APPS"]);
            for (queue, report) in tree.in_partition(&partition.label) {
                let share =
                    |megabytes, fraction: f64| cell(format!("{} ({:.0}%)", memory(megabytes), fraction * 100.0));
                listing.row([
                    cell("  ".repeat(queue.path.matches('.').count()) + &queue.name),
                    state_cell(queue_state(queue.state)),
                    share(report.guaranteed.memory_mb, report.absolute_capacity),
                    share(report.maximum.memory_mb, report.absolute_maximum_capacity),
                    share(report.used.memory_mb, report.absolute_used_capacity),
                    cell(memory(report.pending.memory_mb)),
                    cell(queue.applications),
                ]);
            }
            listing.print()?;
        }
        Ok(())
    }
}
