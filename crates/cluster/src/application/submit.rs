//! Taking in a new application.

use std::sync::Arc;

use heddle_model::{
    ApplicationId, ApplicationRecord, Caller, FinalStatus, LaunchSpec, Master, MasterSpec, Place, Refusal, RefusalKind,
    Submission,
};
use heddle_scheduler::Admission;

use super::Application;
use super::attempt::new_attempt;
use crate::record::master_key;
use crate::timers::Timer;
use crate::{Cluster, Record};

/// Spark's is about 5 KB, and Flink's 20 KB.
const LARGEST_LAUNCH_BYTES: usize = 4 << 20;
/// For a name, a queue or an access list. Hive puts the start of its query in the name.
const LONGEST_TEXT_BYTES: usize = 16 << 10;
/// YARN cuts the type to this length without a word, and clients' filters expect it.
const LONGEST_KIND_CHARACTERS: usize = 20;

impl Cluster {
    pub fn new_application_id(&mut self) -> ApplicationId {
        self.last_application_sequence = self.last_application_sequence.wrapping_add(1);
        ApplicationId { cluster_timestamp: self.started_at.0, sequence: self.last_application_sequence }
    }

    /// Accepts an application or says why not. The reply must wait for [`pending_commit`](Self::pending_commit).
    /// Submitting the same id again succeeds and changes nothing, as clients do so when an answer is lost.
    pub fn submit(&mut self, caller: &Caller, submission: Submission) -> Result<(), Refusal> {
        self.admit(caller, submission, false)
    }

    /// `is_permanent` says that its containers do not end by themselves.
    pub(crate) fn admit(&mut self, caller: &Caller, submission: Submission, is_permanent: bool) -> Result<(), Refusal> {
        let id = submission.id;
        if let Some(cause) = &self.outbox.store_fault {
            return Err(RefusalKind::Unavailable.because(format!("the manager cannot store {id}: {cause}")));
        }
        match self.record(id) {
            Some(record) if record.submitter.user == caller.user => return Ok(()),
            Some(_) => return Err(RefusalKind::Invalid.because(format!("{id} is taken by another user"))),
            None => {}
        }
        self.check_submission(&submission)
            .map_err(|problem| RefusalKind::Invalid.because(format!("cannot accept {id}: {problem}")))?;
        let master = match &submission.master {
            Master::Launched(spec) => Some(self.with_default_label(spec, &submission)),
            Master::Unmanaged | Master::BuiltIn => None,
        };
        let (queue, priority, lifetime) = (submission.queue.clone(), submission.priority, submission.lifetime);
        let mut record = self.first_record(caller, submission);
        let admitted = self.scheduler.admit(Admission {
            id,
            caller,
            name: &record.name,
            queue: queue.as_deref(),
            tags: &record.tags,
            priority,
            partition: record.partition.as_deref(),
            lifetime,
            master: master.as_ref().map_or(&[], |spec| &spec.asks),
            permanent: is_permanent,
            recovering: false,
        })?;
        record.queue = admitted.queue_path.to_string();
        record.priority = admitted.priority;
        record.expires_at = admitted.lifetime.map(|lifetime| self.now + lifetime);
        if let Some(spec) = &master {
            self.outbox.save(master_key(id), Record::Master { application: id, spec: spec.clone() });
        }
        if let Some(expiry) = record.expires_at {
            self.timers.set(Timer::Lifetime(id), expiry);
        }
        let application = Application::new(Arc::new(record), master, &mut self.counts, self.now);
        self.counts.count(application.standing.leaf, |counters| counters.applications_submitted += 1);
        self.applications.insert(id, application);
        self.begin_attempt(id);
        Ok(())
    }

    fn with_default_label(&self, spec: &Arc<MasterSpec>, submission: &Submission) -> Arc<MasterSpec> {
        let mut spec = spec.clone();
        if let Some(label) = &self.settings.default_master_label
            && submission.partition.is_none()
            && spec.asks.iter().all(|ask| ask.partition.is_none())
        {
            let totals = Arc::make_mut(&mut spec).asks.iter_mut().filter(|ask| ask.place == Place::Any);
            totals.for_each(|ask| ask.partition = Some(label.as_str().into()));
        }
        spec
    }

    fn check_submission(&self, submission: &Submission) -> Result<(), String> {
        let id = submission.id;
        // An id from the future could later be handed to someone else.
        if id > (ApplicationId { cluster_timestamp: self.started_at.0, sequence: self.last_application_sequence }) {
            return Err("this manager has not given out that id; ask it for a new one".to_owned());
        }
        let acls = [&submission.acls.view, &submission.acls.modify].into_iter().flatten().map(ToString::to_string);
        let mut texts = acls.chain([submission.name.clone()]).chain(submission.queue.clone());
        if texts.any(|text| text.len() > LONGEST_TEXT_BYTES) {
            return Err(format!("its name, queue and access lists may each have {LONGEST_TEXT_BYTES} bytes"));
        }
        let (most_tags, longest_tag) = (self.settings.max_tags, self.settings.max_tag_length);
        if submission.tags.len() > most_tags {
            let count = submission.tags.len();
            return Err(format!("it has {count} tags, and yarn.resourcemanager.application.max-tags is {most_tags}"));
        }
        if submission.tags.iter().any(|tag| tag.chars().count() > longest_tag) {
            return Err(format!("a tag is longer than yarn.resourcemanager.application.max-tag.length, {longest_tag}"));
        }
        match &submission.master {
            Master::Launched(spec) if spec.asks.is_empty() => Err("it gives no size for its master".to_owned()),
            Master::Launched(spec) if launch_bytes(&spec.launch) > LARGEST_LAUNCH_BYTES => Err(format!(
                "its master's launch context has {} bytes, and the limit is {LARGEST_LAUNCH_BYTES}",
                launch_bytes(&spec.launch)
            )),
            _ => Ok(()),
        }
    }

    /// The scheduler has yet to fill in the queue, the priority and the expiry.
    fn first_record(&self, caller: &Caller, submission: Submission) -> ApplicationRecord {
        let mut tags: Vec<String> = submission.tags.iter().map(|tag| tag.to_lowercase()).collect();
        tags.sort();
        tags.dedup();
        let ceiling = self.settings.global_max_attempts.unwrap_or(self.settings.max_attempts);
        ApplicationRecord {
            id: submission.id,
            submitter: caller.clone(),
            name: submission.name,
            kind: submission.kind.chars().take(LONGEST_KIND_CHARACTERS).collect(),
            tags,
            queue: String::new(),
            priority: 0,
            partition: submission.partition,
            master: submission.master.kind(),
            acls: submission.acls,
            maximum_attempts: submission.maximum_attempts.unwrap_or(self.settings.max_attempts).clamp(1, ceiling),
            failure_window: submission.failure_window,
            keep_containers: submission.keep_containers,
            log_aggregation: submission.log_aggregation.map(Arc::new),
            submitted_at: self.now,
            launched_at: None,
            expires_at: None,
            attempts: vec![new_attempt(submission.id.attempt(1), self.now)],
            outcome: None,
        }
    }

    /// Their submitters are told that they failed, so they must not run.
    pub(crate) fn fail_unstored_applications(&mut self, cause: &str) {
        let unstored = self.applications.values().filter(|application| application.shown.is_none());
        for id in crate::sorted(unstored.map(|application| application.record.id)) {
            self.abort(id, FinalStatus::Failed, format!("The manager could not store the application: {cause}"));
        }
    }
}

fn launch_bytes(launch: &LaunchSpec) -> usize {
    let resources = launch.resources.iter().map(|(link, resource)| link.len() + resource.url.path.len());
    let environment = launch.environment.iter().map(|(name, value)| name.len() + value.len());
    let service_data = launch.service_data.iter().map(|(name, data)| name.len() + data.0.len());
    let commands = launch.commands.iter().map(String::len);
    resources.chain(environment).chain(service_data).chain(commands).sum::<usize>() + launch.credentials.0.len()
}
