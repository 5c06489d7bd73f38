//! The state, and the loop that every event goes through.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use heddle_model::settings::ManagerSettings;
use heddle_model::{
    ApplicationId, ExitStatus, FinalStatus, LogAggregationStatus, Refusal, RefusalKind, Timers, Timestamp,
};
use heddle_scheduler::{Decision, PREFETCHED_CONTAINERS, Scheduler};
use rustc_hash::FxHashMap;

use crate::application::{Application, Uploads};
use crate::counts::Counts;
use crate::credentials::Delegations;
use crate::node::Nodes;
use crate::outbox::Outbox;
use crate::service::Services;
use crate::timers::Timer;
use crate::view::Reports;

/// Placements in one step. Enough for any one master's call, and few enough to keep a step near a millisecond.
const STEP_BUDGET: usize = 1024;
/// A deadline that is met later than this shows that the manager itself was stopped or asleep. The silence of nodes
/// and masters in that time says nothing about them.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Everything that a manager knows.
///
/// For each event, the owner calls [`advance`](Self::advance), then any commands, then [`settle`](Self::settle), and
/// then drains [`poll_effect`](Self::poll_effect). It takes [`poll_commit`](Self::poll_commit) whenever its store is
/// free, and runs an empty step at [`next_deadline`](Self::next_deadline).
pub struct Cluster {
    pub(crate) settings: Arc<ManagerSettings>,
    pub(crate) now: Timestamp,
    pub(crate) started_at: Timestamp,
    /// How many managers came before this one.
    pub(crate) epoch: u32,
    pub(crate) last_application_sequence: u32,
    pub(crate) scheduler: Scheduler,
    /// Until their last container is handed back. After that only their report remains.
    pub(crate) applications: FxHashMap<ApplicationId, Box<Application>>,
    pub(crate) uploads: BTreeMap<ApplicationId, Uploads>,
    pub(crate) nodes: Nodes,
    pub(crate) delegations: Delegations,
    pub(crate) services: Services,
    /// Built-in masters with unread news. They hear it from `settle`, so that they never run inside another change.
    pub(crate) built_in_news: BTreeSet<ApplicationId>,
    pub(crate) timers: Timers<Timer>,
    pub(crate) outbox: Outbox,
    pub(crate) reports: Reports,
    pub(crate) counts: Counts,
    /// While the nodes known before a restart are still expected back.
    pub(crate) is_recovering: bool,
    /// The last step used up its budget.
    has_backlog: bool,
}

impl Cluster {
    pub(crate) fn empty(settings: ManagerSettings, epoch: u32, now: Timestamp) -> Result<Self, Refusal> {
        let scheduler = Scheduler::new(settings.scheduler.clone(), epoch)?;
        Ok(Self {
            settings: Arc::new(settings),
            now,
            started_at: now,
            epoch,
            last_application_sequence: 0,
            scheduler,
            applications: FxHashMap::default(),
            uploads: BTreeMap::new(),
            nodes: Nodes::default(),
            delegations: Delegations::default(),
            services: Services::default(),
            built_in_news: BTreeSet::new(),
            timers: Timers::default(),
            outbox: Outbox::default(),
            reports: Reports::default(),
            counts: Counts::default(),
            is_recovering: false,
            has_backlog: false,
        })
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub fn started_at(&self) -> Timestamp {
        self.started_at
    }

    pub fn settings(&self) -> &Arc<ManagerSettings> {
        &self.settings
    }

    /// Whether new work would be taken and scheduled.
    pub fn readiness(&self) -> Result<(), Refusal> {
        let cause = match &self.outbox.store_fault {
            Some(cause) => format!("the manager cannot store its state: {cause}"),
            None if self.is_recovering => format!("the manager waits for {} nodes to return", self.nodes.awaited),
            None => return Ok(()),
        };
        Err(RefusalKind::Unavailable.because(cause))
    }

    /// For reading queues, labels and totals.
    pub fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    /// Moves time forward, and acts on the deadlines that have passed.
    pub fn advance(&mut self, now: Timestamp) {
        self.now = self.now.max(now);
        for _ in 0..STEP_BUDGET {
            let Some((due, timer)) = self.timers.take_due(self.now) else { break };
            let was_away = self.now.since(due) > LONGEST_PAUSE;
            match timer {
                Timer::MasterLiveness(id) if was_away => self.watch_master(id),
                Timer::NodeLiveness(_) if was_away => self.timers.set(timer, self.now + self.settings.node_expiry),
                Timer::MasterLiveness(id) => self.check_master_liveness(id),
                Timer::NodeLiveness(key) => self.check_node_liveness(key),
                Timer::Lifetime(id) => self.end_lifetime(id),
                Timer::LastWords(id) => self.stop_awaiting_last_words(id),
                Timer::Uploads(id) => self.end_uploads(id, LogAggregationStatus::TimedOut),
                Timer::Drain(key) => self.end_drain(key),
                Timer::Delegation(sequence) => self.remove_delegation(sequence),
                Timer::Recovery => self.end_recovery(),
                Timer::Service(timer) => self.on_service_timer(timer),
            }
        }
    }

    /// Grants and preempts nothing more, as another manager may have taken over.
    pub fn stop_granting(&mut self) {
        self.scheduler.set_paused(true);
    }

    /// Schedules whatever the step made possible.
    pub fn settle(&mut self) {
        self.schedule();
        if self.deliver_built_in_news() {
            // The asks that this news caused need not wait for another step.
            self.schedule();
            self.has_backlog |= self.deliver_built_in_news();
        }
        self.release_committed();
    }

    /// When a step is next needed, even if nothing happens.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        if self.has_backlog || !self.built_in_news.is_empty() {
            return Some(self.now);
        }
        self.timers.first_deadline().into_iter().chain(self.scheduler.next_deadline()).min()
    }

    pub(crate) fn schedule(&mut self) {
        self.has_backlog = self.scheduler.schedule(self.now, STEP_BUDGET);
        while self.scheduler.decisions().next().is_some() {
            self.prefetch_for_grants();
            for _ in 0..PREFETCHED_CONTAINERS {
                let Some(decision) = self.scheduler.poll_decision() else { return };
                self.apply(decision);
            }
        }
    }

    fn apply(&mut self, decision: Decision) {
        match decision {
            Decision::Granted(placement) => self.add_grant(placement),
            Decision::Resized { id, size } => self.resize_container(id, size),
            Decision::Warned { id } => self.warn_of_preemption(id, true),
            Decision::Spared { id } => self.warn_of_preemption(id, false),
            Decision::Preempt { id } => {
                self.stop_container(id, ExitStatus::PREEMPTED, "Container preempted by scheduler");
            }
            Decision::GangTimedOut { application, reason } => {
                self.abort(application, FinalStatus::Failed, format!("Its gang timed out. {reason}"));
            }
        }
    }

    /// Applies `capacity-scheduler.xml` again, whole or not at all.
    pub fn refresh_queues(&mut self, settings: &ManagerSettings) -> Result<(), Refusal> {
        self.scheduler.refresh(settings.scheduler.clone())?;
        Arc::make_mut(&mut self.settings).scheduler = settings.scheduler.clone();
        Ok(())
    }
}
