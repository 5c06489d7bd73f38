//! Following a service after a command, until the command has had its effect.

use std::process::ExitCode;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail};
use heddle_api::service::Services;
use heddle_model::Timestamp;
use heddle_model::service::{Pace, ServiceCommand, ServiceReport, ServiceState, ServiceSummary};

use super::status::counts;
use crate::client::terminal::plain;

/// The exit status when the command was accepted and the service is not there yet.
const STILL_WAITING: u8 = 3;
/// With no `--timeout`: how long to follow a service in which nothing starts or stops.
const LONGEST_STANDSTILL: Duration = Duration::from_secs(10);
/// With no `--timeout`: how long to follow one whose counts do not change.
const LONGEST_LULL: Duration = Duration::from_secs(600);
/// Keeps a large service's progress, and causes that pass at once, off the screen.
const QUIET_TIME: Duration = Duration::from_secs(1);
const SECOND_LOOK: Duration = Duration::from_millis(150);
const REMINDER_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Debug, clap::Args)]
pub struct Patience {
    /// Return as soon as the change is stored
    #[arg(long, conflicts_with = "timeout")]
    no_wait: bool,
    /// Follow for this long at most [default: until the service makes no progress]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u64>,
}

impl Patience {
    pub fn follow(&self, services: &Services, name: &str, command: &ServiceCommand) -> Result<ExitCode> {
        if self.no_wait {
            return Ok(ExitCode::SUCCESS);
        }
        let start = Instant::now();
        let (mut line, mut changed_at) = (String::new(), start);
        let (mut shown, mut shown_at, mut has_explained) = (String::new(), start, false);
        for summary in services.progress(name)? {
            let Some(summary) = summary else {
                anyhow::ensure!(*command == ServiceCommand::Destroy, "{name} has been destroyed");
                println!("{name} is destroyed");
                return Ok(ExitCode::SUCCESS);
            };
            let is_launch = matches!(command, ServiceCommand::Apply(_) | ServiceCommand::Start);
            let is_fleeting = is_launch && summary.state == ServiceState::Stable && !stays_stable(services, name)?;
            if !is_fleeting && let Some(outcome) = outcome(&summary, command) {
                return outcome;
            }
            let now_line = format!("{name} is {}: {}", summary.state, counts(&summary));
            if now_line != line {
                (line, changed_at) = (now_line, Instant::now());
            }
            let gives_up = self.is_exhausted(&summary, start, changed_at);
            let is_stalled =
                changed_at.elapsed() >= QUIET_TIME && (!has_explained || shown_at.elapsed() >= REMINDER_INTERVAL);
            if gives_up || is_stalled || (line != shown && shown_at.elapsed() >= QUIET_TIME) {
                if gives_up || line != shown {
                    eprintln!("{line}");
                }
                (shown, shown_at, has_explained) = (line.clone(), Instant::now(), gives_up || is_stalled);
                summary.waiting.iter().filter(|_| has_explained).for_each(|cause| eprintln!("  {}", plain(cause)));
            }
            if gives_up {
                eprintln!("The manager keeps trying; see `heddle service status {name}`.");
                return Ok(ExitCode::from(STILL_WAITING));
            }
        }
        bail!("the change is stored, but the connection to the manager broke; see `heddle service status {name}`")
    }

    fn is_exhausted(&self, summary: &ServiceSummary, start: Instant, changed_at: Instant) -> bool {
        let is_moving = summary.state == ServiceState::Updating(Pace::Rolling)
            || summary.components.iter().any(|component| component.in_motion > 0);
        match self.timeout {
            Some(seconds) => start.elapsed() >= Duration::from_secs(seconds),
            None => changed_at.elapsed() >= if is_moving { LONGEST_LULL } else { LONGEST_STANDSTILL },
        }
    }
}

/// With no readiness check, a command that fails at once is ready for a moment first.
fn stays_stable(services: &Services, name: &str) -> Result<bool> {
    let containers = |report: ServiceReport| {
        let containers: Vec<_> = report.instances.into_iter().map(|instance| instance.container).collect();
        (report.summary.state == ServiceState::Stable).then_some(containers)
    };
    let Some(before) = containers(services.report(name)?) else { return Ok(false) };
    let youngest = before.iter().flatten().map(|container| container.granted_at).max().unwrap_or_default();
    if Timestamp::from(SystemTime::now()).since(youngest) > LONGEST_STANDSTILL {
        return Ok(true);
    }
    std::thread::sleep(SECOND_LOOK);
    Ok(containers(services.report(name)?) == Some(before))
}

/// `None` while there is more to wait for.
fn outcome(summary: &ServiceSummary, command: &ServiceCommand) -> Option<Result<ExitCode>> {
    let (name, state) = (&summary.name, summary.state);
    let notice = summary.notice.as_deref().unwrap_or_default();
    let is_apply = matches!(command, ServiceCommand::Apply(_));
    let must_run = is_apply || *command == ServiceCommand::Start;
    let is_undone = is_apply && !notice.is_empty();
    let failure = match state {
        ServiceState::Stable if is_undone => format!("{name} is back at version {}: {notice}", summary.version),
        ServiceState::Updating(Pace::Paused) if is_apply => format!("{name} is paused: {notice}"),
        ServiceState::Failed if *command != ServiceCommand::Stop => format!("{name} has failed: {notice}"),
        ServiceState::Stopped if must_run => format!("{name} is stopped: {notice}"),
        _ if state == ServiceState::Stable || state.is_at_rest() => {
            match state {
                ServiceState::Stable => println!("{name} is stable: {}", counts(summary)),
                ServiceState::Stopped => println!("{name} is stopped"),
                _ => println!("{name} has {state}"),
            }
            return Some(Ok(ExitCode::SUCCESS));
        }
        _ => return None,
    };
    Some(Err(anyhow::Error::msg(failure)))
}
