//! One run, from its submission to its exit status. Threads for the manager's events, for signals and for each log
//! report to one loop.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use heddle_api::ClientError;
use heddle_api::service::Services;
use heddle_model::service::{Exit, RunEvent, RunRequest, Tenancy};
use heddle_model::{ApplicationId, ExitStatus};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;

use super::output::{self, Style};
use crate::client::lines::Stream;
use crate::client::terminal::plain;

/// The exit status when Heddle, and not the command, is why the run failed.
const RUN_FAILED: u8 = 125;
const BROKEN_PIPE: u8 = 128 + 13;
const KILLED: u8 = 128 + 9;
/// How long the manager may be away, as it is while it restarts.
const MANAGER_PATIENCE: Duration = Duration::from_secs(120);
/// A manager speaks every second, so after this long its machine may be gone and another may lead.
const LONGEST_SILENCE: Duration = Duration::from_secs(10);
/// How long to wait for the output of containers that were lost or cut short.
const LAST_WORDS: Duration = Duration::from_secs(1);
const REMINDER_INTERVAL: Duration = Duration::from_secs(30);
const MOST_FAILURES_SHOWN: usize = 10;
/// Each takes a connection, and a node allows one address 1,024. Other logs wait on the node for their turn.
const MOST_LOGS_FROM_A_NODE: usize = 800;

enum Message {
    Event(RunEvent),
    Copied(u32, io::Result<()>),
    Signal(u8),
    ManagerLost(String),
}

/// Pauses grow with the time already spent, from 2 ms to a second.
pub fn retry_pause(failing_for: Duration) -> Duration {
    (failing_for / 4).clamp(Duration::from_millis(2), Duration::from_secs(1))
}

pub fn run(services: &Services, request: &RunRequest, style: Style) -> Result<ExitCode> {
    // Each running container takes two connections. If the limit stays, the error comes when it is reached.
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).ok();
    let (sender, messages) = mpsc::channel();
    let runtime = Builder::new_current_thread().enable_io().max_blocking_threads(2 * request.count as usize).build()?;
    let copiers = runtime.handle().clone();
    forward_signals(runtime, sender.clone()).context("cannot listen for signals")?;
    let id = services.start_run(request)?;
    let (reader, events) = (services.clone(), sender.clone());
    thread::spawn(move || forward_events(&reader, id, &events));
    let (turns, copying, started, ended, failures, reminded_at) = Default::default();
    let mut session = Session {
        services,
        count: request.count,
        style,
        sender,
        copiers,
        turns,
        copying,
        started,
        ended,
        failures,
        has_lost_output: false,
        has_moved: false,
        reminded_at,
    };
    let early_status = session.follow(&messages);
    if early_status.is_none() {
        session.drain(&messages);
    }
    let ending = services.end_run(id);
    if early_status.is_some_and(|status| status != BROKEN_PIPE) {
        session.drain(&messages);
    }
    if let Err(error @ ClientError::Refused { .. }) =
        ending.or_else(|error| if error.is_not_found() { Ok(()) } else { Err(error) })
    {
        eprintln!("heddle: cannot end {id}: {}", plain(&error.to_string()));
    }
    Ok(early_status.unwrap_or_else(|| session.status()).into())
}

/// The first signal ends the run in good order. The second leaves at once, and the manager ends what is left.
/// The thread that waits for them also runs the runtime's tasks.
fn forward_signals(runtime: Runtime, sender: Sender<Message>) -> io::Result<()> {
    let (mut interrupt, mut terminate) = {
        let _context = runtime.enter();
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    thread::spawn(move || {
        let mut next = || {
            runtime.block_on(async {
                tokio::select! {
                    _ = interrupt.recv() => 128 + 2,
                    _ = terminate.recv() => 128 + 15,
                }
            })
        };
        sender.send(Message::Signal(next())).ok();
        std::process::exit(next().into());
    });
    Ok(())
}

fn forward_events(services: &Services, id: ApplicationId, sender: &Sender<Message>) {
    let mut heard_at = Instant::now();
    let cause = loop {
        match services.run_events(id) {
            Ok(mut events) => {
                let (sender, (beat, beats)) = (sender.clone(), mpsc::channel());
                // A silent stream is left open, as closing it would end the run if its manager is only slow.
                thread::spawn(move || {
                    events
                        .try_for_each(|event| sender.send(Message::Event(event)).map(|()| beat.send(()).unwrap_or(())))
                        .ok()
                });
                while beats.recv_timeout(LONGEST_SILENCE).is_ok() {
                    heard_at = Instant::now();
                }
            }
            Err(error) if error.is_not_found() => break format!("the manager no longer has {id}"),
            Err(error) if heard_at.elapsed() > MANAGER_PATIENCE => break error.to_string(),
            Err(_) => {}
        }
        thread::sleep(retry_pause(heard_at.elapsed()));
    };
    sender.send(Message::ManagerLost(cause)).ok();
}

struct Session<'a> {
    services: &'a Services,
    count: u32,
    style: Style,
    sender: Sender<Message>,
    /// Its blocking threads copy the logs, and pass from one container to the next.
    copiers: Handle,
    /// For each node, by its web address.
    turns: BTreeMap<String, Arc<Semaphore>>,
    /// How many logs of each container are still being copied.
    copying: BTreeMap<u32, u8>,
    started: BTreeSet<u32>,
    ended: BTreeSet<u32>,
    failures: BTreeMap<u32, Exit>,
    has_lost_output: bool,
    /// A container has started since the manager last said what waits.
    has_moved: bool,
    reminded_at: Option<Instant>,
}

impl Session<'_> {
    /// Returns when every container has ended and its output is copied, or with the status of an early end.
    fn follow(&mut self, messages: &Receiver<Message>) -> Option<u8> {
        while self.ended.len() < self.count as usize || self.copying.keys().any(|index| !self.is_cut_short(*index)) {
            let cause = match messages.recv().expect("the session holds a sender") {
                Message::Signal(status) => return Some(status),
                Message::Copied(_, Err(error)) if error.kind() == io::ErrorKind::BrokenPipe => {
                    return Some(BROKEN_PIPE);
                }
                Message::Event(RunEvent::Aborted(cause)) | Message::ManagerLost(cause) => cause,
                message => {
                    self.take(message);
                    continue;
                }
            };
            eprintln!("heddle: {}", plain(&cause));
            return Some(RUN_FAILED);
        }
        None
    }

    /// Its logs may never end, or never begin.
    fn is_cut_short(&self, index: u32) -> bool {
        self.failures.get(&index).is_some_and(|exit| matches!(exit.status, ExitStatus::ABORTED | ExitStatus::INVALID))
    }

    fn drain(&mut self, messages: &Receiver<Message>) {
        let deadline = Instant::now() + LAST_WORDS;
        while !self.copying.is_empty() {
            match messages.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(Message::Copied(index, _)) => self.take(Message::Copied(index, Ok(()))),
                Ok(_) => {}
                Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn take(&mut self, message: Message) {
        match message {
            Message::Event(RunEvent::Started { index, container }) if self.started.insert(index) => {
                self.copy(index, &container)
            }
            Message::Event(RunEvent::Ended { index, exit }) => self.end(index, exit),
            Message::Event(RunEvent::Waiting(causes)) => self.remind(&causes),
            Message::Copied(index, outcome) => {
                if let Some(left) = self.copying.remove(&index).filter(|&left| left > 1) {
                    self.copying.insert(index, left - 1);
                }
                if let Some(error) = outcome.err().filter(|_| !self.is_cut_short(index)) {
                    self.has_lost_output = true;
                    eprintln!("heddle: some output of container {index} is missing: {}", plain(&error.to_string()));
                }
            }
            _ => {}
        }
    }

    fn copy(&mut self, index: u32, container: &Tenancy) {
        self.has_moved = true;
        self.copying.insert(index, 2);
        let address = format!("{}:{}", container.node.host, container.http_port);
        let node = self.services.manager.node(&address);
        let turns = self.turns.entry(address).or_insert_with(|| Arc::new(Semaphore::new(MOST_LOGS_FROM_A_NODE)));
        let (turns, id, style, sender) = (Arc::clone(turns), container.id, self.style, self.sender.clone());
        self.copiers.spawn(async move {
            for stream in [Stream::Out, Stream::Error] {
                let (turn, node, sender) = (Arc::clone(&turns).acquire_owned().await, node.clone(), sender.clone());
                tokio::task::spawn_blocking(move || {
                    sender.send(Message::Copied(index, output::copy(node, id, index, stream, style))).ok();
                    drop(turn);
                });
            }
        });
    }

    fn end(&mut self, index: u32, exit: Exit) {
        if self.ended.insert(index) && exit.status != ExitStatus::SUCCESS {
            self.failures.insert(index, exit);
        }
    }

    fn remind(&mut self, causes: &[String]) {
        let is_due = self.reminded_at.is_none_or(|then| then.elapsed() >= REMINDER_INTERVAL);
        if !std::mem::take(&mut self.has_moved) && is_due && !causes.is_empty() {
            self.reminded_at = Some(Instant::now());
            causes.iter().for_each(|cause| eprintln!("heddle: {}", plain(cause)));
        }
    }

    /// Says what the commands' own output cannot, and returns the status of the lowest-numbered failure.
    fn status(&self) -> u8 {
        for (index, exit) in self.failures.iter().take(MOST_FAILURES_SHOWN) {
            if !is_commands_own(exit.status) {
                eprintln!("heddle: container {index} ended with status {}: {}", exit.status, plain(&exit.diagnostics));
            } else if self.count > 1 {
                eprintln!("heddle: container {index} ended with status {}", exit.status);
            }
        }
        if self.failures.len() > MOST_FAILURES_SHOWN {
            eprintln!("heddle: {} of {} containers failed", self.failures.len(), self.count);
        }
        match self.failures.values().next().map(|exit| exit.status) {
            Some(ExitStatus::EXCEEDED_PHYSICAL_MEMORY) => KILLED,
            Some(status) => u8::try_from(status.0).unwrap_or(RUN_FAILED),
            None if self.has_lost_output => RUN_FAILED,
            None => 0,
        }
    }
}

/// The others may be the node's word on a command that it could not start or had to end.
fn is_commands_own(status: ExitStatus) -> bool {
    status.0 > 0 && !matches!(status, ExitStatus(126 | 127) | ExitStatus::LOST)
}
