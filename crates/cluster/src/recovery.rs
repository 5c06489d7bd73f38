//! Starting from what an earlier manager stored.
//!
//! Ordinary containers are not stored: their nodes report them. Until the known nodes are back, or the wait is over,
//! nothing is granted, as the room that those containers take is not known.

use std::collections::BTreeMap;
use std::sync::Arc;

use heddle_model::settings::ManagerSettings;
use heddle_model::{
    ApplicationId, ApplicationRecord, AttemptState, FinalStatus, LogAggregationStatus, MasterKind, MasterSpec, Outcome,
    Refusal, Timestamp,
};
use heddle_scheduler::Admission;

use crate::application::Application;
use crate::record::master_key;
use crate::service::permanent_services;
use crate::timers::Timer;
use crate::{Cluster, Record};

impl Cluster {
    /// `epoch` and `now` must both be higher than when any earlier manager of this cluster started, so that no
    /// container or application id is given out twice. A new cluster has epoch 0 and no records.
    pub fn new(settings: ManagerSettings, epoch: u32, now: Timestamp, records: Vec<Record>) -> Result<Self, Refusal> {
        let mut cluster = Self::empty(settings, epoch, now)?;
        let (mut applications, mut masters, mut services) = (Vec::new(), BTreeMap::new(), Vec::new());
        for record in records {
            match record {
                Record::Application(record) => applications.push(record),
                Record::Master { application, spec } => drop(masters.insert(application, spec)),
                Record::Delegation(record) => cluster.restore_delegation(record),
                Record::Node(node) => cluster.restore_node(node),
                Record::Labels(labels) if cluster.settings.labels_enabled => cluster.restore_labels(labels)?,
                Record::Labels(_) => {}
                Record::NodeLabel { node, label } => cluster.restore_node_label(node, label),
                Record::Service(record) => services.push(record),
            }
        }
        cluster.is_recovering = true;
        cluster.scheduler.set_paused(true);
        cluster.timers.set(Timer::Recovery, now + cluster.settings.recovery_wait);

        // Finished ones in the order in which they finished; then the rest in the order in which they came.
        applications
            .sort_by_key(|record| (record.outcome.is_none(), record.finished_at(), record.submitted_at, record.id));
        let (permanent, mut failures) = (permanent_services(&services), Vec::new());
        for record in applications {
            let (id, master) = (record.id, masters.remove(&record.id));
            if record.outcome.is_some() {
                cluster.restore_finished(record);
                continue;
            }
            let has_launch = master.is_some() || record.master != MasterKind::Launched;
            cluster.take_back(record, master);
            if !cluster.settings.recovery_enabled {
                failures.push((id, "yarn.resourcemanager.recovery.enabled is false"));
            } else if !has_launch {
                failures.push((id, "the record of how to launch its master is damaged"));
            } else {
                // A slip in the configuration must not cost running work, so it stops the start as it would a refresh.
                cluster.resume(id, permanent.contains(&id)).map_err(|refusal| {
                    let queue = &cluster.applications[&id].record.queue;
                    refusal.kind.because(format!(
                        "{id} is still live in queue {queue}, and cannot return there: {refusal}. Put the queue back \
                         in capacity-scheduler.xml until its applications have ended"
                    ))
                })?;
            }
        }
        for orphan in masters.into_keys() {
            cluster.outbox.delete(master_key(orphan));
        }
        cluster.restore_services(services);
        for (id, why) in failures {
            cluster.abort(id, FinalStatus::Killed, format!("Application killed on recovery: {why}"));
        }
        cluster.end_recovery_if_complete();
        cluster.settle();
        Ok(cluster)
    }

    /// A master that had unregistered but not yet exited is ended by its node.
    fn restore_finished(&mut self, mut record: Arc<ApplicationRecord>) {
        if record.current_attempt().finished_at.is_none() {
            let finished_at = record.finished_at();
            let attempt = Arc::make_mut(&mut record).current_attempt_mut();
            (attempt.state, attempt.finished_at) = (AttemptState::Finished, finished_at);
        }
        let is_uploading = |outcome: &Outcome| {
            matches!(outcome.log_aggregation, LogAggregationStatus::Running | LogAggregationStatus::RunningWithFailure)
        };
        if record.outcome.as_ref().is_some_and(is_uploading) {
            // Which of its nodes had answered was not stored.
            let outcome = Arc::make_mut(&mut record).outcome.as_mut().expect("it is finished");
            outcome.log_aggregation = LogAggregationStatus::TimedOut;
        }
        self.file_finished(record);
    }

    fn take_back(&mut self, record: Arc<ApplicationRecord>, master: Option<Arc<MasterSpec>>) {
        let mut application = Application::new(record.clone(), master, &mut self.counts, self.now);
        application.shown = Some(record.clone());
        self.reports.touch_application(&mut application);
        self.applications.insert(record.id, application);
    }

    fn resume(&mut self, id: ApplicationId, is_permanent: bool) -> Result<(), Refusal> {
        let record = self.applications[&id].record.clone();
        let attempt = record.current_attempt();
        let admission = Admission {
            id,
            caller: &record.submitter,
            name: &record.name,
            queue: Some(&record.queue),
            tags: &record.tags,
            priority: Some(record.priority),
            partition: record.partition.as_deref(),
            lifetime: None,
            master: &[],
            permanent: is_permanent,
            recovering: true,
        };
        self.scheduler.admit(admission)?;
        if let Some(expiry) = record.expires_at {
            self.timers.set(Timer::Lifetime(id), expiry);
        }
        if attempt.state == AttemptState::Scheduled {
            self.begin_attempt(id);
            return Ok(());
        }
        self.scheduler.start_attempt(attempt.id, &[], &[], self.now)?;
        if record.master != MasterKind::BuiltIn {
            self.watch_master(id);
        }
        if let Some(master) = &attempt.master_container {
            self.expect_container(master.clone());
        }
        Ok(())
    }

    pub(crate) fn end_recovery_if_complete(&mut self) {
        if self.is_recovering && self.nodes.awaited == 0 {
            self.end_recovery();
        }
    }

    pub(crate) fn end_recovery(&mut self) {
        self.is_recovering = false;
        self.timers.cancel(&Timer::Recovery);
        self.scheduler.set_paused(false);
        self.on_services_recovered();
    }
}
