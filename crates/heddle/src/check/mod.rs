//! `heddle check`: what a daemon would make of a configuration, without starting one.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, ValueEnum};
use heddle_config::{Daemons, Finding, Ports, Severity};
use serde_json::json;

use crate::site::Site;

#[derive(Args)]
pub struct Options {
    /// Judge the configuration for one daemon only
    #[arg(long)]
    daemon: Option<Daemon>,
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
        let mut output = std::io::stdout().lock();
        if self.json {
            writeln!(output, "{:#}", json!({ "refusedBy": refusing, "findings": findings }))?;
        } else {
            // The worst come last, next to the verdict.
            for severity in [Severity::Ignored, Severity::Warning, Severity::Error] {
                findings
                    .iter()
                    .filter(|finding| finding.severity == severity)
                    .try_for_each(|finding| writeln!(output, "{finding}"))?;
            }
            writeln!(output, "{}", verdict(site, &findings, &refusing))?;
        }
        Ok(if refusing.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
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
