//! Attempts: starting a master, deciding what its end means, and ending the application.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use heddle_model::{
    ApplicationId, ApplicationRecord, ApplicationState, AttemptId, AttemptRecord, AttemptState, ContainerId,
    ContainerStatus, ExitStatus, FinalStatus, MasterKind, NodeId, Outcome, Timestamp,
};

use crate::Cluster;
use crate::container::Phase;
use crate::node::Mark;
use crate::outbox::Deferred;
use crate::record::master_key;
use crate::timers::Timer;

/// Attempts that no longer count are dropped beyond this, so that a job that runs for years has a bounded record.
const REMEMBERED_ATTEMPTS: usize = 100;
/// The nodes that a finished application's record names, for finding its logs.
const REMEMBERED_NODES: usize = 2000;
/// Spark's master exits well within this.
const LAST_WORDS_WAIT: Duration = Duration::from_secs(3);

pub(super) fn new_attempt(id: AttemptId, now: Timestamp) -> AttemptRecord {
    AttemptRecord {
        id,
        state: AttemptState::Scheduled,
        started_at: now,
        finished_at: None,
        master_container: None,
        address: None,
        master_exit_status: None,
        diagnostics: String::new(),
    }
}

/// Whether an attempt failed by its own fault, recently enough to use up one of the application's tries.
fn counts_as_failure(attempt: &AttemptRecord, record: &ApplicationRecord, now: Timestamp) -> bool {
    let is_recent = |at: Timestamp| record.failure_window.is_none_or(|window| now.since(at) <= window);
    attempt.finished_at.is_some_and(is_recent) && !attempt.master_exit_status.is_some_and(ExitStatus::is_cluster_fault)
}

impl Cluster {
    /// Starts the record's newest attempt.
    pub(crate) fn begin_attempt(&mut self, id: ApplicationId) {
        let now = self.now;
        let application = &self.applications[&id];
        let (attempt, kind) = (application.record.current_attempt().id, application.record.master);
        let asks = application.master.as_ref().map_or(&[][..], |spec| &spec.asks);
        if let Err(refusal) = self.scheduler.start_attempt(attempt, asks, &self.hosts_that_failed(id), now) {
            return self.abort(id, FinalStatus::Failed, format!("Cannot start {attempt}: {refusal}"));
        }
        if kind == MasterKind::Unmanaged {
            self.watch_master(id);
        }
        self.edit_record(id, |record| {
            record.current_attempt_mut().state = match kind {
                MasterKind::Launched => return,
                MasterKind::Unmanaged => AttemptState::Launched,
                MasterKind::BuiltIn => AttemptState::Running,
            };
            record.launched_at.get_or_insert(now);
        });
    }

    /// Where the last masters could not start. Never most of the cluster, or the application would wait for ever.
    fn hosts_that_failed(&self, id: ApplicationId) -> Vec<String> {
        let attempts = self.applications[&id].record.attempts.iter().rev();
        let failed_there = |attempt: &&AttemptRecord| {
            attempt.address.is_none()
                && matches!(attempt.master_exit_status, Some(ExitStatus::ABORTED | ExitStatus::DISKS_FAILED))
        };
        let masters = attempts.filter(failed_there).filter_map(|attempt| attempt.master_container.as_ref());
        masters.map(|master| master.node.host.to_string()).take(self.nodes.active() / 2).collect()
    }

    pub(crate) fn launch_master(&mut self, container: ContainerId) {
        let (id, now) = (container.application(), self.now);
        let grant = self.container(container).map(|container| container.grant.clone());
        self.scheduler.mark_delivered(id);
        self.edit_record(id, |record| {
            record.launched_at.get_or_insert(now);
            let attempt = record.current_attempt_mut();
            attempt.state = AttemptState::Allocated;
            attempt.master_container = grant;
        });
        self.watch_master(id);
        let spec = self.applications[&id].master.as_ref().expect("only a launched master is granted a container");
        self.launch(container, spec.launch.clone());
    }

    /// Nothing depends on this state, so it costs no commit of its own.
    pub(crate) fn master_launched(&mut self, attempt: AttemptId) {
        let application = self.applications.get_mut(&attempt.application).expect("its container is held");
        if application.attempt_state() == AttemptState::Allocated {
            Arc::make_mut(&mut application.record).current_attempt_mut().state = AttemptState::Launched;
            self.outbox.after_commit(Deferred::Show(application.record.clone()));
        }
    }

    pub(crate) fn watch_master(&mut self, id: ApplicationId) {
        self.applications.get_mut(&id).expect("a master has an application").heard_at = self.now;
        self.timers.set(Timer::MasterLiveness(id), self.now + self.settings.master_expiry);
    }

    pub(crate) fn check_master_liveness(&mut self, id: ApplicationId) {
        let application = &self.applications[&id];
        let deadline = application.heard_at + self.settings.master_expiry;
        if deadline > self.now {
            return self.timers.set(Timer::MasterLiveness(id), deadline);
        }
        let attempt = application.record.current_attempt();
        let silence = if attempt.address.is_some() { "was silent for" } else { "did not register in" };
        let diagnostics = format!(
            "ApplicationMaster for attempt {} timed out: it {silence} {} ms (yarn.am.liveness-monitor.expiry-interval-ms)",
            attempt.id,
            self.settings.master_expiry.as_millis()
        );
        self.end_attempt(id, None, diagnostics);
    }

    pub(crate) fn master_ended(&mut self, status: ContainerStatus) {
        let ContainerStatus { id, exit_status, diagnostics, .. } = status;
        let record = &self.applications[&id.application()].record;
        let master = record.current_attempt().master_container.as_ref();
        let logs = master.map(|master| master.log_url(self.settings().scheme, record.user()));
        let unfinished = if exit_status == ExitStatus::SUCCESS { " before it unregistered" } else { "" };
        let diagnostics = format!(
            "AM Container for {} exited with exitCode: {exit_status}{unfinished}. Logs: {}\n{diagnostics}",
            id.attempt,
            logs.unwrap_or_default()
        );
        self.end_attempt(id.application(), Some(exit_status), diagnostics);
    }

    /// The master is gone. Unless it had unregistered, that is a failure, and another may follow.
    pub(crate) fn end_attempt(&mut self, id: ApplicationId, exit_status: Option<ExitStatus>, mut diagnostics: String) {
        let now = self.now;
        if let Some(outcome) = &self.applications[&id].record.outcome {
            let mut verdict = outcome.diagnostics.clone();
            if outcome.status == FinalStatus::Failed && exit_status != Some(ExitStatus::SUCCESS) {
                verdict = format!("{verdict}\n{diagnostics}");
                self.limit_diagnostics(&mut verdict);
            }
            self.edit_record(id, |record| {
                record.current_attempt_mut().master_exit_status = exit_status;
                record.outcome.as_mut().expect("it has one").diagnostics = verdict;
            });
            return self.retire(id, AttemptState::Finished);
        }
        self.limit_diagnostics(&mut diagnostics);
        self.edit_record(id, |record| {
            let attempt = record.current_attempt_mut();
            attempt.state = AttemptState::Failed;
            attempt.finished_at = Some(now);
            attempt.master_exit_status = exit_status;
            attempt.diagnostics.clone_from(&diagnostics);
        });
        let record = &self.applications[&id].record;
        let failures = record.attempts.iter().filter(|attempt| counts_as_failure(attempt, record, now)).count();
        if record.master == MasterKind::Launched && failures < record.maximum_attempts as usize {
            return self.retry(id);
        }
        let times = if failures == 1 { "1 time".to_owned() } else { format!("{failures} times") };
        self.abort(id, FinalStatus::Failed, format!("Application {id} failed {times} due to {diagnostics}"));
    }

    fn retry(&mut self, id: ApplicationId) {
        let now = self.now;
        self.close_session(id);
        self.scheduler.withdraw(id);
        self.timers.cancel(&Timer::MasterLiveness(id));
        let application = &self.applications[&id];
        let keeps = application.record.keep_containers;
        let mut doomed = application.container_ids();
        doomed.retain(|container| !keeps || !self.survives_its_master(*container));
        for container in doomed {
            self.stop_container(container, ExitStatus::KILLED_BY_MANAGER, "Its application's attempt has failed");
        }
        if !keeps {
            self.discard_completions(id);
        }
        self.applications.get_mut(&id).expect("it is being retried").progress = 0.0;
        self.edit_record(id, |record| {
            let spent = record.attempts.iter().position(|attempt| !counts_as_failure(attempt, record, now));
            let next = id.attempt(record.current_attempt().id.number + 1);
            if let Some(spent) = spent.filter(|_| record.attempts.len() >= REMEMBERED_ATTEMPTS) {
                record.attempts.remove(spent);
            }
            record.attempts.push(new_attempt(next, now));
        });
        self.begin_attempt(id);
    }

    /// One that was granted may have been started since its node last reported; if not, it expires.
    fn survives_its_master(&self, id: ContainerId) -> bool {
        self.container(id).is_some_and(|one| !one.grant.is_master && !matches!(one.phase, Phase::Undelivered))
    }

    /// Ends an application that has not ended itself, and all its containers.
    pub(crate) fn abort(&mut self, id: ApplicationId, status: FinalStatus, diagnostics: String) {
        let Some(application) = self.applications.get(&id) else { return };
        let was_built_in = application.record.master == MasterKind::BuiltIn;
        let (state, attempt_state) = match status {
            FinalStatus::Killed => (ApplicationState::Killed, AttemptState::Killed),
            _ => (ApplicationState::Failed, AttemptState::Failed),
        };
        self.conclude(id, state, status, diagnostics);
        self.retire(id, attempt_state);
        if was_built_in {
            self.on_service_killed(id);
        }
    }

    /// Gives the application its outcome, unless it has one. Its master may run on for a while.
    pub(crate) fn conclude(
        &mut self,
        id: ApplicationId,
        state: ApplicationState,
        status: FinalStatus,
        mut why: String,
    ) {
        self.limit_diagnostics(&mut why);
        let log_aggregation = self.live_upload_status();
        let nodes = self.application_nodes(id).into_iter().take(REMEMBERED_NODES).collect();
        let application = self.applications.get_mut(&id).expect("only a live application concludes");
        if application.record.outcome.is_some() {
            return;
        }
        let consumed = application.meter.consumed_at(self.now);
        let outcome =
            Outcome { state, status, diagnostics: why, finished_at: self.now, consumed, nodes, log_aggregation };
        application.progress = 1.0;
        if application.master.take().is_some() {
            self.outbox.delete(master_key(id));
        }
        self.edit_record(id, |record| record.outcome = Some(outcome));
        self.scheduler.withdraw(id);
        self.timers.cancel(&Timer::Lifetime(id));
        self.counts.count(self.applications[&id].standing.leaf, |counters| match state {
            ApplicationState::Failed => counters.applications_failed += 1,
            ApplicationState::Killed => counters.applications_killed += 1,
            _ => counters.applications_finished += 1,
        });
    }

    /// Hands back all that a concluded application holds, and leaves only its report.
    pub(crate) fn retire(&mut self, id: ApplicationId, attempt_state: AttemptState) {
        let now = self.now;
        self.edit_record(id, |record| {
            let attempt = record.current_attempt_mut();
            if attempt.finished_at.is_none() {
                (attempt.state, attempt.finished_at) = (attempt_state, Some(now));
            }
        });
        for container in self.applications[&id].container_ids() {
            self.stop_container(container, ExitStatus::KILLED_AFTER_APPLICATION, "Its application has ended");
        }
        self.close_session(id);
        self.discard_completions(id);
        let uploaders = self.dismiss_nodes(id);
        let log_aggregation = self.await_uploads(id, uploaders);
        let consumed = self.applications.get_mut(&id).expect("it is being retired").meter.consumed_at(now);
        self.edit_record(id, |record| {
            let outcome = record.outcome.as_mut().expect("it has concluded");
            (outcome.consumed, outcome.log_aggregation) = (consumed, log_aggregation);
        });
        self.scheduler.remove_application(id);
        self.timers.cancel(&Timer::MasterLiveness(id));
        self.timers.cancel(&Timer::LastWords(id));
        self.built_in_news.remove(&id);
        self.publish_application(id);
        let application = self.applications.remove(&id).expect("it is being retired");
        self.reports.pasts.insert(id, application.past);
        self.file_finished(application.record);
    }

    /// Tells the application's nodes that it has ended. Gives those that will upload its logs.
    fn dismiss_nodes(&mut self, id: ApplicationId) -> BTreeSet<NodeId> {
        let application = self.applications.get_mut(&id).expect("it is being retired");
        let (visits, mut uploaders) = (std::mem::take(&mut application.visits), BTreeSet::new());
        for key in visits.nodes() {
            self.order(key).finished_applications.push(id);
            self.count_ended_visitor(key);
            uploaders.extend(visits.has(key, Mark::Uploads).then(|| self.nodes[key].id.clone()));
        }
        uploaders
    }

    /// Clients print the diagnostics once, when they first see the end. A failed master's own say little, and the
    /// error itself, such as a Python traceback, is in the output that its node reports when it exits.
    pub(crate) fn await_last_words(&mut self, id: ApplicationId) {
        self.applications.get_mut(&id).expect("its master is calling").awaits_last_words = true;
        self.timers.set(Timer::LastWords(id), self.now + LAST_WORDS_WAIT);
    }

    pub(crate) fn stop_awaiting_last_words(&mut self, id: ApplicationId) {
        let application = self.applications.get_mut(&id).expect("its timer ends with it");
        application.awaits_last_words = false;
        self.outbox.after_commit(Deferred::Show(application.record.clone()));
    }

    fn discard_completions(&mut self, id: ApplicationId) {
        let mailbox = &mut self.applications.get_mut(&id).expect("its attempt is ending").mailbox;
        for completion in std::mem::take(mailbox).completed {
            if let Some(key) = completion.node {
                self.outbox.after_commit(Deferred::Acknowledge(key, completion.status.id));
            }
        }
    }

    /// The nodes that have, or had, the application's containers, each with its web port.
    pub fn application_nodes(&self, id: ApplicationId) -> Vec<(NodeId, u16)> {
        let Some(application) = self.applications.get(&id) else {
            return self.record(id).and_then(|record| Some(record.outcome.as_ref()?.nodes.clone())).unwrap_or_default();
        };
        let nodes = application.visits.nodes().into_iter().map(|key| &self.nodes[key]);
        crate::sorted(nodes.map(|node| (node.id.clone(), node.http_port)))
    }
}
