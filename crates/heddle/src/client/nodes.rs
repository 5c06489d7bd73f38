//! `nodes`.

use anyhow::Result;
use heddle_api::Client;
use heddle_api::cluster::NodesReply;
use heddle_api::words::memory;
use heddle_model::NodeState;

use super::terminal::{Listing, cell, print_records, state_cell};

#[derive(Debug, clap::Args)]
pub struct List {
    /// Only these states, such as unhealthy,lost
    #[arg(long, value_delimiter = ',')]
    state: Vec<NodeState>,
    /// Print a JSON list of YARN's records
    #[arg(long)]
    json: bool,
}

impl List {
    pub fn run(self, manager: &Client) -> Result<()> {
        let states: Vec<_> = self.state.iter().map(|state| state.name()).collect();
        // A stock manager refuses an empty list.
        let query = if states.is_empty() { String::new() } else { format!("?states={}", states.join(",")) };
        let path = format!("/ws/v1/cluster/nodes{query}");
        if self.json {
            return print_records(manager.get(&path)?);
        }
        let mut listing = Listing::new(["NODE", "STATE", "CONTAINERS", "MEMORY", "IN USE", "VCORES", "NOTE"])
            .shrinking(&["CONTAINERS", "NOTE"]);
        for node in manager.get::<NodesReply>(&path)?.nodes.node {
            let total = &node.total_resource.0;
            let labels = node.node_labels.iter().map(|label| format!("label {label}"));
            let notes: Vec<_> = labels.chain((!node.health_report.is_empty()).then_some(node.health_report)).collect();
            listing.row([
                cell(&node.id),
                state_cell(node.state.name()),
                cell(node.num_containers),
                cell(format!("{} / {}", memory(node.used_memory_mb), memory(total.memory_mb))),
                cell(memory(node.resource_utilization.containers_memory_mb)),
                cell(format!("{} / {}", node.used_virtual_cores, total.vcores)),
                cell(notes.join("; ")),
            ]);
        }
        Ok(listing.print()?)
    }
}
