//! `top`: the cluster at a glance, redrawn in place.

use std::fmt::Write as _;
use std::io::{IsTerminal, Write, stdout};
use std::time::Duration;

use anyhow::Result;
use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use crossterm::terminal::{self, Clear, ClearType};
use crossterm::{cursor, execute, queue};
use heddle_api::Client;
use heddle_api::cluster::{ApplicationsReply, Metrics, MetricsReply};
use heddle_api::words::{memory, short_id};

use super::applications;
use super::terminal::wrapped;

const BAR_CELLS: u64 = 30;
const MOST_REASONS_SHOWN: usize = 2;

#[derive(Debug, clap::Args)]
pub struct Top {
    /// Seconds between updates
    #[arg(short, long, default_value_t = 2, value_parser = clap::value_parser!(u64).range(1..=3600))]
    delay: u64,
}

/// The terminal, taken over until this is dropped.
struct Screen;

impl Screen {
    fn enter() -> Result<Self> {
        terminal::enable_raw_mode()?;
        let screen = Self;
        execute!(stdout(), terminal::EnterAlternateScreen, terminal::DisableLineWrap, cursor::Hide)?;
        Ok(screen)
    }

    fn draw(&self, frame: &str) -> Result<()> {
        let mut out = stdout().lock();
        for (row, line) in (0..terminal::size()?.1).zip(frame.lines().chain(std::iter::repeat(""))) {
            queue!(out, cursor::MoveTo(0, row), Clear(ClearType::CurrentLine))?;
            out.write_all(line.as_bytes())?;
        }
        Ok(out.flush()?)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // If the terminal has gone there is nothing to restore.
        let _ = execute!(stdout(), cursor::Show, terminal::EnableLineWrap, terminal::LeaveAlternateScreen);
        let _ = terminal::disable_raw_mode();
    }
}

impl Top {
    /// Prints one frame if the output is not a terminal.
    pub fn run(self, manager: &Client) -> Result<()> {
        if !stdout().is_terminal() {
            return Ok(writeln!(stdout(), "{}", frame(manager, usize::MAX)?)?);
        }
        let rows = || terminal::size().map(|(_, rows)| usize::from(rows));
        let mut shown = frame(manager, rows()?)?;
        let screen = Screen::enter()?;
        loop {
            screen.draw(&format!("heddle top: {} (q quits)\n{shown}", manager.address()))?;
            if event::poll(Duration::from_secs(self.delay))?
                && let Event::Key(key) = event::read()?
                && (matches!(key.code, KeyCode::Char('q') | KeyCode::Esc)
                    || key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL)
            {
                return Ok(());
            }
            // A manager that is restarting comes back.
            shown = frame(manager, rows()?).unwrap_or_else(|error| wrapped(&error.to_string()));
        }
    }
}

fn frame(manager: &Client, most_rows: usize) -> Result<String> {
    let mut text = summary(&manager.get::<MetricsReply>("/ws/v1/cluster/metrics")?.cluster_metrics);
    let path = "/ws/v1/cluster/apps?states=ACCEPTED,RUNNING&deSelects=resourceInfo,timeouts";
    let mut live = manager.get::<ApplicationsReply>(path)?.apps.app;
    let waiting = live.iter().filter(|application| !application.diagnostics.is_empty());
    for application in waiting.take(MOST_REASONS_SHOWN) {
        let reason = application.diagnostics.lines().next().unwrap_or_default();
        writeln!(text, "\n{}", wrapped(&format!("{}: {reason}", short_id(application.id))))?;
    }
    live.sort_by_key(|application| (-application.allocated_mb, application.id));
    live.truncate(most_rows);
    Ok(format!("{text}\n{}", applications::table(&live).text()))
}

fn summary(metrics: &Metrics) -> String {
    let bar = |used: u64, total: u64| {
        let filled = used.saturating_mul(BAR_CELLS).div_ceil(total.max(1)).min(BAR_CELLS);
        "█".repeat(filled as usize) + &"░".repeat((BAR_CELLS - filled) as usize)
    };
    let Metrics { allocated_mb, total_mb, allocated_virtual_cores: vcores, total_virtual_cores: all_vcores, .. } =
        *metrics;
    let lines = [
        format!(
            "Memory  {} {} of {}, {} in use",
            bar(allocated_mb, total_mb),
            memory(allocated_mb),
            memory(total_mb),
            memory(metrics.utilized_mb)
        ),
        format!(
            "Vcores  {} {vcores} of {all_vcores}, {} in use",
            bar(vcores, all_vcores),
            metrics.utilized_virtual_cores
        ),
        format!(
            "Nodes   {} active, {} unhealthy, {} lost",
            metrics.active_nodes, metrics.unhealthy_nodes, metrics.lost_nodes
        ),
        format!("Apps    {} running, {} waiting", metrics.apps_running, metrics.apps_pending),
        format!("Demand  {} waiting; containers: {}", memory(metrics.pending_mb), metrics.containers_pending),
    ];
    lines.join("\n") + "\n"
}
