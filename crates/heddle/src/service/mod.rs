//! `heddle run` and `heddle service`.

mod import;
mod plan;
mod progress;
mod run;
mod status;
mod yarnfile;

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::{Result, bail};
use heddle_api::service::Services;
use heddle_model::service::{Count, ServiceCommand};

use self::progress::Patience;
use self::yarnfile::Yarnfile;
use crate::site::Site;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Run a command in containers, stream its output, and exit with its status
    Run(run::Run),
    /// Deploy and look after long-running services
    Service {
        /// Act on this user's services, which takes an administrator
        #[arg(long, global = true, value_name = "USER")]
        owner: Option<String>,
        #[command(subcommand)]
        action: Action,
    },
}

#[derive(Debug, clap::Subcommand)]
pub enum Action {
    /// Create or update a service from a Yarnfile, and start it
    Apply {
        #[command(flatten)]
        yarnfile: Yarnfile,
        #[command(flatten)]
        patience: Patience,
    },
    /// Show what `apply` would change and restart, and whether it would fit
    Plan(plan::Plan),
    /// Change the number of instances
    Flex {
        name: String,
        /// Pairs such as `worker 5`, `worker +1` or `worker -1`
        #[arg(required = true, num_args = 2.., allow_negative_numbers = true, value_names = ["COMPONENT", "COUNT"])]
        counts: Vec<String>,
        #[command(flatten)]
        patience: Patience,
    },
    /// End every instance, and keep the definition
    Stop(Target),
    /// Start a stopped service
    Start(Target),
    /// End every instance, and delete the definition and its history
    Destroy(Target),
    /// Show a service's instances, or with no name list the services
    #[command(visible_alias = "list")]
    Status(status::Status),
    /// Replace instances one after another, as an update does
    Restart {
        #[command(flatten)]
        target: Target,
        /// Components or instances [default: all]
        parts: Vec<String>,
    },
    /// Remove the named instances, and never use their names again
    Decommission(Instances),
    /// Confirm that instances on lost nodes are gone, so that they are replaced
    Replace(Instances),
    /// List a service's revisions, or print one as a Yarnfile
    History(status::History),
    /// Give up the update under way, or return to an earlier revision
    Rollback {
        #[command(flatten)]
        target: Target,
        /// [default: the last good one before this]
        revision: Option<u32>,
    },
    /// Print a file of exported client configuration, or list them
    Export(status::Export),
    /// Turn a Slider package into a Yarnfile, and list what does not carry over
    Import(import::Import),
}

#[derive(Debug, clap::Args)]
pub struct Target {
    name: String,
    #[command(flatten)]
    patience: Patience,
}

#[derive(Debug, clap::Args)]
pub struct Instances {
    #[command(flatten)]
    target: Target,
    /// Such as `worker-2`
    #[arg(required = true)]
    instances: Vec<String>,
}

impl Command {
    pub fn run(self, site: &Site) -> Result<ExitCode> {
        let services = |owner| site.client().map(|manager| Services { manager, owner });
        match self {
            Self::Run(run) => run.run(&services(None)?),
            Self::Service { owner, action } => action.run(|| services(owner.clone())),
        }
    }
}

impl Action {
    fn run(self, services: impl Fn() -> Result<Services>) -> Result<ExitCode> {
        let (Target { name, patience }, command) = match self {
            Self::Import(import) => return import.run(),
            Self::Plan(plan) => return plan.run(&services()?),
            Self::Status(status) => return status.run(&services()?),
            Self::History(history) => return history.run(&services()?),
            Self::Export(export) => return export.run(&services()?),
            Self::Apply { yarnfile, patience } => {
                let spec = yarnfile.read()?;
                (Target { name: spec.name.clone(), patience }, ServiceCommand::Apply(Box::new(spec)))
            }
            Self::Flex { name, counts, patience } => {
                (Target { name, patience }, ServiceCommand::Flex(pair_up(&counts)?))
            }
            Self::Stop(target) => (target, ServiceCommand::Stop),
            Self::Start(target) => (target, ServiceCommand::Start),
            Self::Destroy(target) => (target, ServiceCommand::Destroy),
            Self::Restart { target, parts } => (target, ServiceCommand::Restart(parts)),
            Self::Decommission(named) => (named.target, ServiceCommand::Decommission(named.instances)),
            Self::Replace(named) => (named.target, ServiceCommand::Replace(named.instances)),
            Self::Rollback { target, revision } => (target, ServiceCommand::RollBack(revision)),
        };
        let services = services()?;
        services.command(&name, &command)?;
        patience.follow(&services, &name, &command)
    }
}

fn pair_up(words: &[String]) -> Result<BTreeMap<String, Count>> {
    let mut counts = BTreeMap::new();
    for pair in words.chunks(2) {
        let [component, count] = pair else { bail!("{:?} has no count after it", pair[0]) };
        if counts.insert(component.clone(), count.parse().map_err(anyhow::Error::msg)?).is_some() {
            bail!("{component} is given twice");
        }
    }
    Ok(counts)
}

/// Reads `NAME=VALUE`.
fn assignment(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}
