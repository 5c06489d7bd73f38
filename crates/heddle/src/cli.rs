//! The command line, from which completions and manual pages are made too.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand};

use crate::site::Site;
use crate::{check, client, daemons};

/// Runs Hadoop YARN applications and long-running services
#[derive(Parser)]
#[command(name = "heddle", version, max_term_width = 120)]
pub struct Arguments {
    /// Hadoop's configuration folder [default: $HADOOP_CONF_DIR, or else built-in defaults]
    #[arg(long, global = true, value_name = "DIR", display_order = 100)]
    conf: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Daemons(daemons::Command),
    #[command(flatten)]
    Client(client::Command),
    #[command(flatten)]
    Service(crate::service::Command),
    /// Say what is wrong, ignored or unsupported in a configuration
    Check(check::Options),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Write a manual page for each command
    Manuals {
        /// Where to write them
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        let site = Site::new(self.conf);
        match self.command {
            Command::Daemons(command) => command.run(&site),
            Command::Service(command) => command.run(&site),
            Command::Client(command) => command.run(&site),
            Command::Check(options) => options.run(&site),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "heddle", &mut script);
                std::io::stdout().write_all(&script)?;
                Ok(ExitCode::SUCCESS)
            }
            Command::Manuals { folder } => {
                std::fs::create_dir_all(&folder)
                    .and_then(|()| clap_mangen::generate_to(Self::command(), &folder))
                    .with_context(|| format!("cannot write to {}", folder.display()))?;
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}
