//! `heddle check`: what a daemon would make of a configuration, without starting one.

mod changes;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use heddle_config::{Configuration, Daemons, Finding, Ports, Severity};
use heddle_model::Resource;
use serde_json::json;

use crate::site::{Site, queue_refusal};

#[derive(Args)]
pub struct Options {
    /// Judge the configuration for one daemon only
    #[arg(long)]
    daemon: Option<Daemon>,
    /// Also show which queues gain and lose, compared with the configuration in this folder
    #[arg(long, value_name = "DIR")]
    against: Option<PathBuf>,
    /// The size against which absolute capacities are weighed, such as memory=1048576,vcores=256
    #[arg(long, value_name = "SIZE", requires = "against", value_parser = changes::parse_size)]
    cluster_size: Option<Resource>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Daemon {
    Manager,
    Node,
}

impl Options {
    pub fn run(self, site: &Site) -> Result<ExitCode> {
        let daemons = match self.daemon {
            Some(Daemon::Manager) => Daemons::Manager,
            Some(Daemon::Node) => Daemons::Node,
            None => Daemons::Both,
        };
        let configuration = site.judge(Ports::Configured);
        let findings: Vec<_> =
            configuration.findings.iter().filter(|finding| finding.daemons.overlaps(daemons)).collect();
        let refusing =
            [(Daemons::Manager, "manager"), (Daemons::Node, "node")].into_iter().filter_map(|(daemon, name)| {
                (daemon.overlaps(daemons) && configuration.refusals(daemon).next().is_some()).then_some(name)
            });
        let refusing: Vec<_> = refusing.collect();
        let changes = self.changes(&configuration)?;
        let mut output = std::io::stdout().lock();
        if self.json {
            writeln!(output, "{:#}", json!({ "refusedBy": refusing, "findings": findings, "queueChanges": changes }))?;
        } else {
            // The worst come last, next to the verdict.
            for severity in [Severity::Ignored, Severity::Warning, Severity::Error] {
                findings
                    .iter()
                    .filter(|finding| finding.severity == severity)
                    .try_for_each(|finding| writeln!(output, "{finding}"))?;
            }
            if let Some(changes) = &changes {
                writeln!(output, "{}", changes::table(changes))?;
            }
            writeln!(output, "{}", verdict(site, &findings, &refusing))?;
        }
        Ok(if refusing.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    /// `None` if there is nothing to compare with, or the new queues are refused.
    fn changes(&self, new: &Configuration) -> Result<Option<Vec<changes::Change>>> {
        let Some(folder) = self.against.as_ref().filter(|_| queue_refusal(new).is_none()) else { return Ok(None) };
        let old = Site::new(Some(folder.clone())).judge(Ports::Unused);
        if let Some(refusal) = queue_refusal(&old) {
            bail!("cannot compare with {}\n{refusal}", folder.display());
        }
        let [before, after] = [&old, new].map(|configuration| &configuration.settings.manager.scheduler);
        changes::between(before, after, self.cluster_size.as_ref()).map(Some)
    }
}

fn verdict(site: &Site, findings: &[&Finding], refusing: &[&str]) -> String {
    let count = |severity, one: &str, many: &str| match findings
        .iter()
        .filter(|finding| finding.severity == severity)
        .count()
    {
        1 => format!("1 {one}"),
        count => format!("{count} {many}"),
    };
    let subject =
        site.folder().map_or_else(|| "the built-in defaults".to_owned(), |folder| folder.display().to_string());
    let outcome = match refusing {
        [] => "accepted".to_owned(),
        daemons => format!("refused by the {}", daemons.join(" and the ")),
    };
    format!(
        "{subject}: {outcome} ({}, {}, {})",
        count(Severity::Error, "error", "errors"),
        count(Severity::Warning, "warning", "warnings"),
        count(Severity::Ignored, "setting ignored", "settings ignored"),
    )
}
