//! `heddle service status`, `history` and `export`.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::SystemTime;

use anyhow::{Context, Result};
use heddle_api::service::Services;
use heddle_api::words::{memory, span};
use heddle_model::Timestamp;
use heddle_model::service::{ComponentSummary, InstanceReport, ServiceReport, ServiceSummary};

use crate::client::terminal::{Listing, cell, plain, print_json, state_cell};

#[derive(Debug, clap::Args)]
pub struct Status {
    name: Option<String>,
    #[arg(long)]
    json: bool,
}

#[derive(Debug, clap::Args)]
pub struct History {
    name: String,
    /// Print this revision's Yarnfile
    revision: Option<u32>,
    #[arg(long)]
    json: bool,
}

#[derive(Debug, clap::Args)]
pub struct Export {
    name: String,
    /// Such as `hbase-site.xml`
    file: Option<String>,
}

/// Such as `master 1/1, worker 2/3`.
pub fn counts(summary: &ServiceSummary) -> String {
    let of_component = |component: &ComponentSummary| {
        let outdated =
            if component.outdated > 0 { format!(" ({} to replace)", component.outdated) } else { String::new() };
        format!("{} {}/{}{outdated}", component.name, component.ready + component.succeeded, component.wanted)
    };
    summary.components.iter().map(of_component).collect::<Vec<_>>().join(", ")
}

fn age(then: Timestamp) -> String {
    span(Timestamp::from(SystemTime::now()).0.saturating_sub(then.0))
}

impl Status {
    pub fn run(self, services: &Services) -> Result<ExitCode> {
        match (&self.name, self.json) {
            (Some(name), true) => print_json(&services.report(name)?)?,
            (Some(name), false) => print_report(&services.report(name)?)?,
            (None, true) => print_json(&services.list()?)?,
            (None, false) => print_list(&services.list()?)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn print_list(summaries: &[ServiceSummary]) -> io::Result<()> {
    let mut listing = Listing::new(["NAME", "USER", "VERSION", "STATE", "UP", "READY"]).shrinking(&["READY"]);
    for summary in summaries {
        listing.row([
            cell(&summary.name),
            cell(&summary.user),
            cell(&summary.version),
            state_cell(&summary.state.to_string().to_uppercase()),
            cell(summary.started_at.map_or("-".to_owned(), age)),
            cell(counts(summary)),
        ]);
    }
    listing.print()
}

fn print_report(report: &ServiceReport) -> io::Result<()> {
    let summary = &report.summary;
    let mut lines = vec![format!(
        "{} is {}: {}\nVersion {}, revision {}{}",
        summary.name,
        summary.state,
        counts(summary),
        summary.version,
        summary.revision,
        summary.application.map(|id| format!(", {id}")).unwrap_or_default(),
    )];
    lines.extend(summary.notice.iter().map(|notice| format!("Note: {notice}")));
    lines.extend(summary.waiting.iter().map(|cause| format!("Waiting: {cause}")));
    lines.extend(report.links.iter().map(|(label, link)| format!("Link: {label}: {link}")));
    lines.extend(report.exports.keys().map(|file| format!("Export: {file}")));
    writeln!(io::stdout().lock(), "{}", plain(&lines.join("\n")))?;
    if summary.state.is_at_rest() && report.instances.iter().all(|instance| instance.last_failure.is_none()) {
        return Ok(());
    }
    let headers =
        ["INSTANCE", "STATE", "NODE", "PORTS", "MEMORY", "CORES", "UP", "RESTARTS", "CONTAINER", "LAST FAILURE"];
    let mut listing = Listing::new(headers).shrinking(&["PORTS", "CONTAINER", "LAST FAILURE"]);
    for instance in &report.instances {
        let is_idle = summary.state.is_at_rest() && !instance.stage.is_finished();
        let state = if is_idle { "STOPPED".to_owned() } else { instance.stage.to_string().to_uppercase() };
        let details = details(report, instance).map(|text| cell(text.unwrap_or_else(|| "-".to_owned())));
        listing.row([cell(&instance.name), state_cell(&state)].into_iter().chain(details));
    }
    writeln!(io::stdout().lock(), "\n{}", listing.text())
}

fn details(report: &ServiceReport, instance: &InstanceReport) -> [Option<String>; 8] {
    let component = report.summary.components.iter().find(|component| component.name == instance.component);
    let limit = memory(component.map_or(0, |component| component.size.memory_mb));
    let ports: Vec<_> = instance.ports.iter().map(|(name, port)| format!("{}={port}", name.to_lowercase())).collect();
    let container = instance.container.as_ref();
    [
        container.map(|container| container.node.to_string()),
        (!ports.is_empty()).then(|| ports.join(",")),
        instance.usage.map(|usage| format!("{} of {limit}", memory(usage.memory_mb))),
        instance
            .usage
            .and_then(|usage| usage.millicores)
            .map(|millicores| format!("{:.2}", f64::from(millicores) / 1000.0)),
        container.map(|container| age(container.granted_at)),
        Some(instance.restarts.to_string()),
        container.map(|container| container.id.to_string()),
        instance
            .last_failure
            .as_ref()
            .map(|exit| format!("status {}, {} ago. {}", exit.status, age(exit.at), exit.diagnostics)),
    ]
}

impl History {
    pub fn run(self, services: &Services) -> Result<ExitCode> {
        let ServiceReport { summary, history, .. } = services.report(&self.name)?;
        if let Some(number) = self.revision {
            let revision = history.iter().find(|revision| revision.number == number);
            print_json(&revision.with_context(|| format!("{}'s history has no revision {number}", self.name))?.spec)?;
        } else if self.json {
            print_json(&history)?;
        } else {
            let mut listing = Listing::new(["REVISION", "VERSION", "APPLIED", "NOTE"]).shrinking(&["NOTE"]);
            for revision in &history {
                let current = (revision.number == summary.revision).then(|| "current".to_owned());
                let note = revision.failure.as_ref().map(|cause| format!("given up: {cause}")).or(current);
                let applied = format!("{} ago", age(revision.applied_at));
                listing.row([
                    cell(revision.number),
                    cell(&revision.spec.version),
                    cell(applied),
                    cell(note.unwrap_or_default()),
                ]);
            }
            listing.print()?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Export {
    pub fn run(self, services: &Services) -> Result<ExitCode> {
        let exports = services.report(&self.name)?.exports;
        let text = match &self.file {
            None => exports.keys().map(|file| format!("{file}\n")).collect(),
            Some(file) => exports.get(file).cloned().with_context(|| {
                format!("no running instance of {} lists {file} in heddle.exported-files", self.name)
            })?,
        };
        let text = if io::stdout().is_terminal() { plain(&text) } else { text };
        io::stdout().lock().write_all(text.as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }
}
