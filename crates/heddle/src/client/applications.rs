//! `apps`, `kill` and `why`.

use std::io::{Write, stdout};

use anyhow::Result;
use heddle_api::cluster::{Application, ApplicationsReply, StateBody, StateChange};
use heddle_api::own::Explanation;
use heddle_api::words::{memory, short_id, span, standing};
use heddle_api::{Client, Method, escaped};
use heddle_model::ApplicationState;

use super::find;
use super::terminal::{Listing, cell, plain, print_json, print_records, state_cell};

/// How many finished applications `apps` shows beside the live ones.
const RECENT: usize = 10;
const WIDE_TERMINAL_COLUMNS: u16 = 130;

#[derive(Debug, clap::Args)]
pub struct List {
    /// Include every finished application, not only the latest ten
    #[arg(short, long)]
    all: bool,
    /// Only these states, such as running,accepted
    #[arg(long, value_delimiter = ',')]
    state: Vec<ApplicationState>,
    /// Only this user's
    #[arg(short, long)]
    user: Option<String>,
    /// Only those in this queue, or beneath it
    #[arg(short, long)]
    queue: Option<String>,
    /// Print every match as a JSON list of YARN's records
    #[arg(long)]
    json: bool,
}

impl List {
    pub fn run(self, manager: &Client) -> Result<()> {
        let states = self.state.iter().map(|state| state.name()).collect::<Vec<_>>().join(",");
        let (user, queue) = (self.user.unwrap_or_default(), self.queue.unwrap_or_default());
        let path = format!("/ws/v1/cluster/apps?states={states}&user={}&queue={}", escaped(&user), escaped(&queue));
        if self.json {
            return print_records(manager.get(&path)?);
        }
        let mut applications = manager.get::<ApplicationsReply>(&format!("{path}&deSelects=resourceInfo"))?.apps.app;
        applications
            .sort_by_key(|application| (!application.state.is_final(), application.finished_time, application.id));
        let finished = applications.partition_point(|application| application.state.is_final());
        let hidden = if self.all || !states.is_empty() { 0 } else { finished.saturating_sub(RECENT) };
        table(&applications[hidden..]).print()?;
        if hidden > 0 {
            eprintln!("{hidden} earlier applications are not shown; use --all");
        }
        if let Some(waiting) = applications.iter().find(|application| application.state == ApplicationState::Accepted) {
            eprintln!("`heddle why {}` says why it waits", short_id(waiting.id));
        }
        Ok(())
    }
}

pub(super) fn table(applications: &[Application]) -> Listing {
    let mut listing = Listing::new(["ID", "NAME", "USER", "QUEUE", "STATE", "CONTAINERS", "MEMORY", "TIME"])
        .shrinking(&["NAME", "USER", "QUEUE", "CONTAINERS"]);
    let is_narrow = listing.is_narrower_than(WIDE_TERMINAL_COLUMNS);
    let held = |amount: i64, shown: fn(u64) -> String| cell(amount.try_into().map_or("-".to_owned(), shown));
    for application in applications {
        listing.row([
            cell(if is_narrow { short_id(application.id) } else { application.id.to_string() }),
            cell(&application.name),
            cell(&application.user),
            cell(application.queue.strip_prefix("root.").unwrap_or(&application.queue)),
            state_cell(standing(application.state, application.final_status)),
            held(application.running_containers, |count| count.to_string()),
            held(application.allocated_mb, memory),
            cell(span(application.elapsed_time)),
        ]);
    }
    listing
}

#[derive(Debug, clap::Args)]
pub struct Kill {
    /// An application's id, the end of its id, or its name
    #[arg(required = true, value_name = "ID")]
    applications: Vec<String>,
    /// Why, for the application's diagnostics
    #[arg(short, long)]
    message: Option<String>,
}

impl Kill {
    pub fn run(self, manager: &Client) -> Result<()> {
        // A mistake in any one must be found before any is killed.
        let mut targets = Vec::new();
        for text in &self.applications {
            let id = find::application(manager, text)?;
            let path = format!("/ws/v1/cluster/apps/{id}/state");
            targets.push((id, manager.get::<StateBody>(&path)?.state, path));
        }
        let change = StateChange { state: ApplicationState::Killed, diagnostics: self.message };
        for (id, state, path) in targets {
            if state.is_final() {
                eprintln!("{id} had already ended as {state}");
            } else {
                manager.send::<StateBody>(Method::PUT, &path, &change)?;
                eprintln!("killed {id}");
            }
        }
        Ok(())
    }
}

#[derive(Debug, clap::Args)]
pub struct Why {
    /// An application's id, the end of its id, or its name
    #[arg(value_name = "ID")]
    application: String,
    /// Print the reasons as JSON, with their numbers
    #[arg(long)]
    json: bool,
}

impl Why {
    pub fn run(self, manager: &Client) -> Result<()> {
        let id = find::application(manager, &self.application)?;
        let explanation: Explanation = manager.get(&format!("/heddle/v1/apps/{id}/why"))?;
        if self.json {
            return print_json(&explanation);
        }
        let Explanation { state, diagnostics, reasons, notes, .. } = explanation;
        let mut out = stdout().lock();
        let is_content = state == ApplicationState::Running && reasons.is_empty();
        writeln!(out, "{id} is {state}{}.", if is_content { ", and has all that it asked for" } else { "" })?;
        if reasons.is_empty() && !diagnostics.is_empty() {
            writeln!(out, "{}", plain(diagnostics.trim_end()))?;
        }
        let mut lines = reasons.into_iter().map(|reason| reason.text).chain(notes);
        Ok(lines.try_for_each(|line| writeln!(out, "- {}", plain(&line)))?)
    }
}
