//! Commands that talk to a manager.

mod aggregated;
mod applications;
mod failover;
pub mod find;
pub mod lines;
mod logs;
mod nodes;
mod queues;
mod stock_logs;
pub mod terminal;
mod top;

use std::process::ExitCode;

use anyhow::Result;

use crate::site::Site;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// List applications
    Apps(applications::List),
    /// List nodes, with their use and health
    Nodes(nodes::List),
    /// Show the queue tree: guarantees, use and demand
    Queues(queues::List),
    /// Watch the cluster's use, its applications and what waits
    Top(top::Top),
    /// Print the logs of an application or a container
    Logs(logs::Logs),
    /// End applications
    Kill(applications::Kill),
    /// Say why an application waits, or how it ended
    Why(applications::Why),
    /// Hand the lead to a standby manager
    Failover(failover::Failover),
}

impl Command {
    pub fn run(self, site: &Site) -> Result<ExitCode> {
        let manager = &site.client()?;
        let outcome = match self {
            Self::Apps(command) => command.run(manager),
            Self::Nodes(command) => command.run(manager),
            Self::Queues(command) => command.run(manager),
            Self::Top(command) => command.run(manager),
            Self::Logs(command) => command.run(manager, &site.node_settings()),
            Self::Kill(command) => command.run(manager),
            Self::Why(command) => command.run(manager),
            Self::Failover(command) => command.run(manager),
        };
        match outcome {
            Err(error) if !terminal::is_closed_pipe(&error) => Err(error),
            _ => Ok(ExitCode::SUCCESS),
        }
    }
}
