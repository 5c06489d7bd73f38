//! What readers see: immutable reports in maps that are cheap to copy.
//!
//! A change only marks its report as stale. Reports are rebuilt when someone reads, so a cluster that nobody watches
//! pays nothing for them, and a reader always sees what has been stored.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use heddle_model::{
    ApplicationId, ApplicationRecord, ApplicationReport, ApplicationUsage, Consumed, NodeId, NodeReport, Refusal,
    Timestamp,
};
use imbl::OrdMap;
use rustc_hash::FxHashMap;

use crate::application::{Application, application_not_found};
use crate::node::{Node, NodeKey};
use crate::outbox::Deferred;
use crate::past::Past;
use crate::record::application_key;
use crate::{Cluster, Event, Record, Subject};

/// Reasons, shares and reservations change without an event of their own, so listings rebuild them this often.
const OLDEST_REPORT: Duration = Duration::from_millis(250);
const REMEMBERED_DEPARTURES: usize = 10_000;

/// The cluster at one moment. Finished applications and departed nodes exist only here.
#[derive(Clone, Default)]
pub struct View {
    pub applications: OrdMap<ApplicationId, Arc<ApplicationReport>>,
    pub nodes: NodeReports,
}

pub type NodeReports = OrdMap<NodeId, Arc<NodeReport>>;

#[derive(Default)]
pub(crate) struct Reports {
    view: View,
    stale_applications: BTreeSet<ApplicationId>,
    stale_nodes: BTreeSet<NodeKey>,
    applications_rebuilt_at: Timestamp,
    nodes_rebuilt_at: Timestamp,
    /// Oldest first.
    finished: VecDeque<ApplicationId>,
    /// Finished, with their last change not stored yet.
    finishing: BTreeMap<ApplicationId, Arc<ApplicationRecord>>,
    departed: VecDeque<NodeId>,
    pub(crate) events: VecDeque<Event>,
    /// Of finished applications.
    pub(crate) pasts: FxHashMap<ApplicationId, Past>,
}

impl Reports {
    pub(crate) fn touch_application(&mut self, application: &mut Application) {
        if !std::mem::replace(&mut application.is_stale, true) {
            self.stale_applications.insert(application.record.id);
        }
    }

    pub(crate) fn touch_node(&mut self, key: NodeKey, node: &mut Node) {
        if !std::mem::replace(&mut node.is_stale, true) {
            self.stale_nodes.insert(key);
        }
    }

    pub(crate) fn file_departed(&mut self, key: NodeKey, report: Arc<NodeReport>) {
        self.stale_nodes.remove(&key);
        self.departed.push_back(report.id.clone());
        self.view.nodes.insert(report.id.clone(), report);
        if self.departed.len() > REMEMBERED_DEPARTURES
            && let Some(oldest) = self.departed.pop_front()
            && self.view.nodes.get(&oldest).is_some_and(|report| !report.state.is_active())
        {
            self.view.nodes.remove(&oldest);
        }
    }
}

/// The reports that one reader still waits for. Later changes do not add to it, so a busy cluster cannot starve it.
#[derive(Default)]
pub struct Refresh {
    applications: Vec<ApplicationId>,
    nodes: Vec<NodeKey>,
    /// When it began, if it rebuilds all applications' reports and not only the stale ones.
    all_applications: Option<Timestamp>,
    all_nodes: Option<Timestamp>,
}

impl Cluster {
    /// Starts a read of all reports, which [`continue_view`](Self::continue_view) finishes.
    pub fn begin_view(&mut self) -> Refresh {
        let Refresh { nodes, all_nodes, .. } = self.begin_node_view();
        Refresh { nodes, all_nodes, ..self.begin_application_view() }
    }

    /// The same for a reader of applications alone, whose view of nodes may be out of date.
    pub fn begin_application_view(&mut self) -> Refresh {
        if self.now.since(self.reports.applications_rebuilt_at) < OLDEST_REPORT {
            return self.begin_outline_view();
        }
        let applications = crate::sorted(self.applications.keys().copied());
        Refresh { applications, all_applications: Some(self.now), ..Refresh::default() }
    }

    /// For a reader of applications' records, containers and demand, but not of their diagnostics, shares or
    /// reservations. It costs nothing for applications that have not changed.
    pub fn begin_outline_view(&mut self) -> Refresh {
        Refresh { applications: self.reports.stale_applications.iter().copied().collect(), ..Refresh::default() }
    }

    /// For a reader of nodes alone.
    pub fn begin_node_view(&mut self) -> Refresh {
        if self.now.since(self.reports.nodes_rebuilt_at) < OLDEST_REPORT {
            return Refresh { nodes: self.reports.stale_nodes.iter().copied().collect(), ..Refresh::default() };
        }
        Refresh { nodes: self.nodes.all().collect(), all_nodes: Some(self.now), ..Refresh::default() }
    }

    /// Rebuilds up to `budget` reports, and gives the view once none is left.
    pub fn continue_view(&mut self, refresh: &mut Refresh, budget: usize) -> Option<View> {
        for _ in 0..budget {
            if let Some(id) = refresh.applications.pop() {
                if refresh.all_applications.is_some() || self.reports.stale_applications.contains(&id) {
                    self.publish_application(id);
                }
            } else if let Some(key) = refresh.nodes.pop() {
                if (self.reports.stale_nodes.remove(&key) || refresh.all_nodes.is_some())
                    && let Some(node) = self.nodes.get_mut(key)
                {
                    node.is_stale = false;
                    let report = Arc::new(self.node_report(key));
                    self.reports.view.nodes.insert(report.id.clone(), report);
                }
            } else {
                let Reports { applications_rebuilt_at, nodes_rebuilt_at, view, .. } = &mut self.reports;
                *applications_rebuilt_at = refresh.all_applications.unwrap_or(*applications_rebuilt_at);
                *nodes_rebuilt_at = refresh.all_nodes.unwrap_or(*nodes_rebuilt_at);
                return Some(view.clone());
            }
        }
        None
    }

    pub fn application_report(&mut self, id: ApplicationId) -> Result<Arc<ApplicationReport>, Refusal> {
        self.publish_application(id);
        self.reports.view.applications.get(&id).cloned().ok_or_else(|| application_not_found(id))
    }

    /// The newest record, stored or not.
    pub fn record(&self, id: ApplicationId) -> Option<&Arc<ApplicationRecord>> {
        let live = self.applications.get(&id).map(|application| &application.record);
        live.or_else(|| self.reports.finishing.get(&id))
            .or_else(|| self.reports.view.applications.get(&id).map(|report| &report.record))
    }

    pub fn known_record(&self, id: ApplicationId) -> Result<Arc<ApplicationRecord>, Refusal> {
        self.record(id).cloned().ok_or_else(|| application_not_found(id))
    }

    pub(crate) fn publish_application(&mut self, id: ApplicationId) {
        let Some(application) = self.applications.get_mut(&id) else { return };
        application.is_stale = false;
        self.reports.stale_applications.remove(&id);
        let Some(record) = application.shown.clone() else { return };
        let consumed = application.meter.consumed_at(self.now);
        let application = &self.applications[&id];
        let diagnostics = match &record.outcome {
            Some(outcome) => outcome.diagnostics.clone(),
            None => self.explain(application).to_string(),
        };
        let report = ApplicationReport {
            progress: application.progress,
            diagnostics,
            usage: self.usage_of(application, consumed),
            log_aggregation: self.live_upload_status(),
            record,
        };
        self.reports.view.applications.insert(id, Arc::new(report));
    }

    fn usage_of(&self, application: &Application, consumed: Consumed) -> ApplicationUsage {
        let usage = self.scheduler.application_usage(application.record.id).unwrap_or_default();
        ApplicationUsage {
            used: application.meter.held.clone(),
            used_containers: application.containers.len().try_into().unwrap_or(u32::MAX),
            reserved: usage.reserved,
            reserved_containers: usage.reserved_containers.try_into().unwrap_or(u32::MAX),
            pending: usage.pending,
            pending_containers: usage.pending_containers,
            queue_percentage: (usage.queue_share * 100.0) as f32,
            cluster_percentage: (usage.cluster_share * 100.0) as f32,
            consumed,
            measured_at: self.now,
        }
    }

    pub(crate) fn show(&mut self, record: Arc<ApplicationRecord>) {
        if let Some(application) = self.applications.get_mut(&record.id)
            && !(application.awaits_last_words && record.outcome.is_some())
        {
            let before = application.shown.replace(record.clone());
            self.reports.touch_application(application);
            if before.is_none_or(|before| before.state() != record.state()) {
                if record.outcome.is_some() {
                    // This is how `show_final` knows that the end is no news.
                    self.publish_application(record.id);
                }
                self.note_event(Subject::application(&record));
            }
        }
    }

    pub(crate) fn amend_finished(&mut self, record: Arc<ApplicationRecord>) {
        self.outbox.save(application_key(record.id), Record::Application(record.clone()));
        self.show_final_after_commit(record);
    }

    fn show_final_after_commit(&mut self, record: Arc<ApplicationRecord>) {
        self.reports.finishing.insert(record.id, record.clone());
        self.outbox.after_commit(Deferred::ShowFinal(record));
    }

    /// Adds an application to the tail of finished ones, and forgets the oldest beyond the limit.
    pub(crate) fn file_finished(&mut self, record: Arc<ApplicationRecord>) {
        self.reports.finished.push_back(record.id);
        self.show_final_after_commit(record);
        let reports = &mut self.reports;
        // The newest stays in any case: its client has yet to read how it ended.
        while reports.finished.len() > self.settings.max_completed_applications.max(1)
            && let Some(oldest) = reports.finished.pop_front()
        {
            reports.view.applications.remove(&oldest);
            reports.finishing.remove(&oldest);
            reports.pasts.remove(&oldest);
            self.outbox.delete(application_key(oldest));
        }
    }

    pub(crate) fn show_final(&mut self, record: Arc<ApplicationRecord>) {
        let Some(newest) = self.reports.finishing.get(&record.id) else { return };
        if Arc::ptr_eq(newest, &record) {
            self.reports.finishing.remove(&record.id);
        }
        let outcome = record.outcome.as_ref().expect("a finished application has an outcome");
        let report = ApplicationReport {
            progress: 1.0,
            diagnostics: outcome.diagnostics.clone(),
            usage: ApplicationUsage { consumed: outcome.consumed, ..ApplicationUsage::default() },
            log_aggregation: outcome.log_aggregation,
            record: record.clone(),
        };
        let before = self.reports.view.applications.insert(record.id, Arc::new(report));
        if outcome.finished_at >= self.started_at && before.is_none_or(|before| before.record.outcome.is_none()) {
            self.note_event(Subject::application(&record));
        }
    }
}
