//! `logs`: reads from the nodes and from aggregated files, whether or not the application still runs.

use std::collections::BTreeSet;
use std::io::{self, Read, Write, stdout};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use heddle_api::node::{LogsReply, RawLogQuery};
use heddle_api::own::LogPlaces;
use heddle_api::words::short_container_id;
use heddle_api::{Client, ClientError};
use heddle_files::aggregated::LogEntry;
use heddle_model::settings::NodeSettings;
use heddle_model::{ApplicationId, ContainerId};

use super::aggregated::Aggregated;
use super::lines::{Stream, copy_lines};
use super::terminal::{is_closed_pipe, plain};
use super::{find, stock_logs};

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
    /// The owner of an application that the manager has forgotten, to find its aggregated logs [default: you]
    #[arg(long, value_name = "USER")]
    owner: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct File {
    container: ContainerId,
    name: String,
    node: String,
    is_on_stock_node: bool,
}

/// What one look at the nodes found.
struct Survey {
    files: Vec<File>,
    failures: Vec<String>,
    has_ended: bool,
    owner: String,
}

impl Logs {
    pub fn run(self, manager: &Client, settings: &NodeSettings) -> Result<()> {
        let container = self.target.trim().parse::<ContainerId>().ok();
        let application = match container {
            Some(container) => container.application(),
            None => find::application(manager, &self.target)?,
        };
        let survey = || self.survey(manager, application, container);
        let is_one_file = container.is_some() && self.file.len() == 1;
        let reader = manager.user().unwrap_or_default();
        let is_aggregated = settings.logs.aggregation_enabled;
        let first = match survey() {
            Err(error) if is_aggregated && error.downcast_ref().is_some_and(ClientError::is_not_found) => {
                let owner = self.owner.as_deref().unwrap_or(reader).to_owned();
                Survey { files: Vec::new(), failures: Vec::new(), has_ended: true, owner }
            }
            first => first?,
        };
        let failures = if self.follow && !(first.has_ended && is_aggregated) {
            self.follow(manager, survey, is_one_file)?
        } else {
            let aggregated = is_aggregated.then(|| Aggregated::find(settings, reader, &first.owner, application));
            self.print(manager, first, aggregated.unwrap_or_default(), container)?
        };
        ensure!(failures.is_empty(), "some logs are missing:\n{}", Vec::from_iter(failures).join("\n"));
        Ok(())
    }

    fn survey(&self, manager: &Client, application: ApplicationId, container: Option<ContainerId>) -> Result<Survey> {
        let places: LogPlaces = manager.get(&format!("/heddle/v1/apps/{application}/logs"))?;
        let mut survey =
            Survey { files: Vec::new(), failures: Vec::new(), has_ended: places.state.is_final(), owner: places.user };
        let path = &format!("/ws/v1/node/apps/{application}/logs");
        let list = |node: Client| match node.get::<LogsReply>(path) {
            Err(error) if error.is_not_found() || matches!(error, ClientError::Unexpected { .. }) => {
                let reply = stock_logs::list(&node, application, container)?;
                // It may be one of Heddle's after all, which has only now got the application.
                Ok(node.get(path).map_or((reply, true), |reply| (reply, false)))
            }
            reply => reply.map(|reply| (reply, false)),
        };
        for nodes in places.nodes.chunks(NODES_ASKED_AT_ONCE) {
            let replies: Vec<_> = std::thread::scope(|scope| {
                let ask = |node: Client| scope.spawn(move || list(node));
                let calls: Vec<_> = nodes.iter().map(|node| ask(manager.node(node))).collect();
                calls.into_iter().map(|call| call.join().expect("a call does not panic")).collect()
            });
            for (node, reply) in nodes.iter().zip(replies) {
                match reply {
                    Ok((reply, is_stock)) => survey.files.extend(self.wanted(reply, node, is_stock, container)),
                    Err(error) if error.is_not_found() => {}
                    Err(error) => survey.failures.push(error.to_string()),
                }
            }
        }
        // A node that has gone since its upload holds nothing that is missing.
        if survey.has_ended && !survey.failures.is_empty() {
            let record: serde_json::Value = manager.get(&format!("/ws/v1/cluster/apps/{application}"))?;
            survey.failures.retain(|_| record["app"]["logAggregationStatus"] != "SUCCEEDED");
        }
        survey.files.sort();
        Ok(survey)
    }

    fn wanted(&self, reply: LogsReply, node: &str, is_on_stock_node: bool, only: Option<ContainerId>) -> Vec<File> {
        let mut files = Vec::new();
        for logs in reply.containers.into_iter().filter(|logs| only.is_none_or(|id| id == logs.container_id)) {
            for file in logs.files {
                if self.wants(&file.file_name, file.file_size == "0") {
                    let (container, name) = (logs.container_id, file.file_name);
                    files.push(File { container, name, node: node.to_owned(), is_on_stock_node });
                }
            }
        }
        files
    }

    fn wants(&self, name: &str, is_empty: bool) -> bool {
        let is_output = !is_empty && !LAUNCH_FILES.contains(&name);
        self.file.iter().any(|wanted| wanted == name) || self.file.is_empty() && is_output
    }

    fn query(&self) -> RawLogQuery {
        RawLogQuery { offset: -self.tail.unwrap_or(0), follow: self.follow }
    }

    /// Returns what could not be read.
    fn print(
        &self,
        manager: &Client,
        survey: Survey,
        aggregated: Vec<Result<Aggregated>>,
        only: Option<ContainerId>,
    ) -> Result<BTreeSet<String>> {
        let mut failures = BTreeSet::from_iter(survey.failures);
        let mut printed = Headings { shown: BTreeSet::new(), is_one_file: only.is_some() && self.file.len() == 1 };
        for found in aggregated {
            let Ok(found) = found.map_err(|error| failures.insert(format!("{error:#}"))) else { continue };
            for location in &found.locations {
                note(&mut failures, found.read(location, only, |entry| self.print_entry(entry, &mut printed)))?;
            }
        }
        for file in &survey.files {
            // A node keeps its own copy for a while after the upload.
            if !(survey.has_ended && printed.shown.contains(&(file.container, file.name.clone()))) {
                printed.show(file.container, &file.name)?;
                note(&mut failures, file.copy(manager, self.query(), ""))?;
            }
        }
        if printed.shown.is_empty() && failures.is_empty() {
            let cause = if survey.has_ended { "none was written, or they were deleted" } else { "none is written yet" };
            bail!("no node has such logs of {}: {cause}", self.target);
        }
        Ok(failures)
    }

    fn print_entry(&self, entry: LogEntry, printed: &mut Headings) -> io::Result<()> {
        if !self.wants(&entry.name, entry.length == 0) {
            return Ok(());
        }
        printed.show(entry.container, &entry.name)?;
        let skipped = self.tail.map_or(0, |tail| entry.length.saturating_sub(tail.unsigned_abs()));
        io::copy(&mut entry.content.take(skipped), &mut io::sink())?;
        copy_lines(entry.content, "", Stream::Out)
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
            let Survey { files, failures: unanswered, has_ended, .. } = survey()?;
            for file in files.into_iter().filter(|file| seen.insert(file.clone())) {
                open += 1;
                while open > MOST_FOLLOWED_FILES {
                    ensure!(has_ended, "over {MOST_FOLLOWED_FILES} files are open; name a container, or use --file");
                    note(&mut failures, reports.recv()?)?;
                    open -= 1;
                }
                let (manager, report) = (manager.clone(), report.clone());
                let prefix = if is_one_file {
                    String::new()
                } else {
                    format!("{} {} | ", short_container_id(file.container), plain(&file.name))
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

/// The files that have been printed, each under a heading unless it is the only one asked for.
struct Headings {
    shown: BTreeSet<(ContainerId, String)>,
    is_one_file: bool,
}

impl Headings {
    fn show(&mut self, container: ContainerId, name: &str) -> io::Result<()> {
        let gap = if self.shown.is_empty() { "" } else { "\n" };
        self.shown.insert((container, name.to_owned()));
        if self.is_one_file { Ok(()) } else { writeln!(stdout(), "{gap}==> {container} {} <==", plain(name)) }
    }
}

impl File {
    fn copy(&self, manager: &Client, query: RawLogQuery, prefix: &str) -> Result<()> {
        let node = manager.node(&self.node);
        let copy = || {
            if !self.is_on_stock_node {
                return Ok(copy_lines(node.log(self.container, &self.name, query)?, prefix, Stream::Out)?);
            }
            let tail = Some(-query.offset).filter(|tail| *tail > 0);
            copy_lines(stock_logs::read(&node, self.container, &self.name, tail)?, prefix, Stream::Out)?;
            ensure!(!query.follow, "it is on a stock node, which cannot be followed; only what it held was printed");
            Ok(())
        };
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
