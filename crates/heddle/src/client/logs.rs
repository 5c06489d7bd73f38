//! `logs`: reads from the nodes, whether or not the application still runs.

use std::collections::BTreeSet;
use std::io::{Write, stdout};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use heddle_api::Client;
use heddle_api::node::{LogsReply, RawLogQuery};
use heddle_api::own::LogPlaces;
use heddle_model::{ApplicationId, ContainerId};

use super::find;
use super::lines::{Stream, copy_lines};
use super::terminal::{is_closed_pipe, plain};

/// How often a follower looks for new containers and files. Their content arrives as it is written.
const DISCOVERY_INTERVAL: Duration = Duration::from_millis(500);
/// Each takes a thread and a connection.
const MOST_FOLLOWED_FILES: usize = 800;
const NODES_ASKED_AT_ONCE: usize = 32;
/// A node's own records of a launch.
const LAUNCH_FILES: [&str; 3] = ["launch_container.sh", "directory.info", "prelaunch.out"];

#[derive(Debug, clap::Args)]
pub struct Logs {
    /// A container's id, or an application's id, the end of its id, or its name
    #[arg(value_name = "ID")]
    target: String,
    /// Go on printing until it ends
    #[arg(short, long)]
    follow: bool,
    /// Only this file, such as stderr or launch_container.sh; may be repeated
    #[arg(long, value_name = "NAME")]
    file: Vec<String>,
    /// Only the last BYTES of each file
    #[arg(long, value_name = "BYTES", value_parser = clap::value_parser!(i64).range(1..))]
    tail: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct File {
    container: ContainerId,
    name: String,
    node: String,
}

/// What one look at the nodes found.
struct Survey {
    files: Vec<File>,
    failures: Vec<String>,
    has_ended: bool,
}

impl Logs {
    pub fn run(self, manager: &Client) -> Result<()> {
        let container = self.target.trim().parse::<ContainerId>().ok();
        let application = match container {
            Some(container) => container.application(),
            None => find::application(manager, &self.target)?,
        };
        let survey = || self.survey(manager, application, container);
        let is_one_file = container.is_some() && self.file.len() == 1;
        let failures = if self.follow {
            self.follow(manager, survey, is_one_file)?
        } else {
            self.print(manager, survey()?, is_one_file)?
        };
        ensure!(failures.is_empty(), "some logs are missing:\n{}", Vec::from_iter(failures).join("\n"));
        Ok(())
    }

    fn survey(&self, manager: &Client, application: ApplicationId, container: Option<ContainerId>) -> Result<Survey> {
        let places: LogPlaces = manager.get(&format!("/heddle/v1/apps/{application}/logs"))?;
        let mut survey = Survey { files: Vec::new(), failures: Vec::new(), has_ended: places.state.is_final() };
        let path = &format!("/ws/v1/node/apps/{application}/logs");
        for nodes in places.nodes.chunks(NODES_ASKED_AT_ONCE) {
            let replies: Vec<_> = std::thread::scope(|scope| {
                let ask = |node: Client| scope.spawn(move || node.get::<LogsReply>(path));
                let calls: Vec<_> = nodes.iter().map(|node| ask(manager.node(node))).collect();
                calls.into_iter().map(|call| call.join().expect("a call does not panic")).collect()
            });
            for (node, reply) in nodes.iter().zip(replies) {
                match reply {
                    Ok(reply) => survey.files.extend(self.wanted(reply, node, container)),
                    Err(error) if error.is_not_found() => {}
                    Err(error) => survey.failures.push(error.to_string()),
                }
            }
        }
        survey.files.sort();
        Ok(survey)
    }

    fn wanted(&self, reply: LogsReply, node: &str, only: Option<ContainerId>) -> Vec<File> {
        let mut files = Vec::new();
        for logs in reply.containers.into_iter().filter(|logs| only.is_none_or(|id| id == logs.container_id)) {
            for file in logs.files {
                let is_output = file.file_size != "0" && !LAUNCH_FILES.contains(&&*file.file_name);
                if self.file.contains(&file.file_name) || self.file.is_empty() && is_output {
                    files.push(File { container: logs.container_id, name: file.file_name, node: node.to_owned() });
                }
            }
        }
        files
    }

    fn query(&self) -> RawLogQuery {
        RawLogQuery { offset: -self.tail.unwrap_or(0), follow: self.follow }
    }

    /// Returns what could not be read.
    fn print(&self, manager: &Client, survey: Survey, is_one_file: bool) -> Result<BTreeSet<String>> {
        let mut failures = BTreeSet::from_iter(survey.failures);
        if survey.files.is_empty() && failures.is_empty() {
            let cause = if survey.has_ended { "none was written, or they were deleted" } else { "none is written yet" };
            bail!("no node has such logs of {}: {cause}", self.target);
        }
        for (index, file) in survey.files.iter().enumerate() {
            if !is_one_file {
                let gap = if index == 0 { "" } else { "\n" };
                writeln!(stdout(), "{gap}==> {} {} <==", file.container, plain(&file.name))?;
            }
            note(&mut failures, file.copy(manager, self.query(), ""))?;
        }
        Ok(failures)
    }

    /// Returns what could not be read.
    fn follow(
        &self,
        manager: &Client,
        survey: impl Fn() -> Result<Survey>,
        is_one_file: bool,
    ) -> Result<BTreeSet<String>> {
        let (report, reports) = mpsc::channel();
        let (mut seen, mut failures, mut open) = (BTreeSet::new(), BTreeSet::new(), 0);
        let mut query = self.query();
        let is_container = self.target.trim().parse::<ContainerId>().is_ok();
        loop {
            let Survey { files, failures: unanswered, has_ended } = survey()?;
            for file in files.into_iter().filter(|file| seen.insert(file.clone())) {
                open += 1;
                while open > MOST_FOLLOWED_FILES {
                    ensure!(has_ended, "over {MOST_FOLLOWED_FILES} files are open; name a container, or use --file");
                    note(&mut failures, reports.recv()?)?;
                    open -= 1;
                }
                let (manager, report) = (manager.clone(), report.clone());
                let (attempt, sequence) = (file.container.attempt.number, file.container.sequence());
                let prefix = if is_one_file {
                    String::new()
                } else {
                    format!("{attempt:02}_{sequence:06} {} | ", plain(&file.name))
                };
                std::thread::spawn(move || report.send(file.copy(&manager, query, &prefix)));
            }
            // Files that appear from now on are new, and are wanted whole.
            query.offset = 0;
            // A stream ends with its container, so one more look finds all that it will ever write.
            if open == 0 && (has_ended || is_container && !seen.is_empty()) {
                failures.extend(unanswered);
                return Ok(failures);
            }
            loop {
                match reports.recv_timeout(DISCOVERY_INTERVAL) {
                    Ok(outcome) => note(&mut failures, outcome)?,
                    Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => break,
                }
                open -= 1;
                if open == 0 {
                    break;
                }
            }
        }
    }
}

impl File {
    fn copy(&self, manager: &Client, query: RawLogQuery, prefix: &str) -> Result<()> {
        let copy =
            || Ok(copy_lines(manager.node(&self.node).log(self.container, &self.name, query)?, prefix, Stream::Out)?);
        Result::<()>::with_context(copy(), || format!("{} of {}", self.name, self.container))
    }
}

/// One unreadable file must not cost the user the others.
fn note(failures: &mut BTreeSet<String>, outcome: Result<()>) -> Result<()> {
    match outcome {
        Err(error) if is_closed_pipe(&error) => return Err(error),
        Err(error) => drop(failures.insert(format!("{error:#}"))),
        Ok(()) => {}
    }
    Ok(())
}
