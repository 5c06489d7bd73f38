//! Applications, from their submission until their last container is handed back.

mod allocate;
mod attempt;
mod commands;
mod mailbox;
mod meter;
mod submit;
mod uploads;
mod why;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use allocate::Allocated;
use allocate::Session;
use heddle_model::{
    ApplicationId, ApplicationRecord, AttemptState, ContainerId, MasterKind, MasterSpec, Refusal, RefusalKind,
    Timestamp,
};
pub(crate) use mailbox::Completion;
use mailbox::Mailbox;
use meter::Meter;
use rustc_hash::FxHashMap;
pub(crate) use uploads::Uploads;

use crate::counts::{Counts, Leaf};
use crate::node::{Mark, Node, NodeKey, Visits};
use crate::outbox::Deferred;
use crate::past::Past;
use crate::record::application_key;
use crate::{Cluster, Record};

pub(crate) struct Application {
    pub(crate) record: Arc<ApplicationRecord>,
    pub(crate) standing: Standing,
    /// The last stored version, which is what readers see.
    pub(crate) shown: Option<Arc<ApplicationRecord>>,
    /// Its master has declared failure, and readers do not see that until its last output can go with it.
    pub(crate) awaits_last_words: bool,
    /// Its report is out of date.
    pub(crate) is_stale: bool,
    pub(crate) master: Option<Arc<MasterSpec>>,
    /// Present while the master is registered with this manager.
    pub(crate) session: Option<Session>,
    /// When the master last gave a sign of life.
    pub(crate) heard_at: Timestamp,
    pub(crate) progress: f32,
    pub(crate) containers: FxHashMap<ContainerId, NodeKey>,
    pub(crate) visits: Visits,
    /// Containers that its master released after a restart, before their nodes were back.
    pub(crate) early_releases: BTreeSet<ContainerId>,
    pub(crate) mailbox: Mailbox,
    pub(crate) meter: Meter,
    pub(crate) past: Past,
}

/// What each grant and each end needs to know of the record, copied so that they need not visit it.
#[derive(Clone, Copy)]
pub(crate) struct Standing {
    /// The number of the current attempt.
    pub(crate) attempt: u32,
    attempt_has_finished: bool,
    master_container: Option<ContainerId>,
    pub(crate) has_outcome: bool,
    pub(crate) is_built_in: bool,
    pub(crate) leaf: Leaf,
}

impl Standing {
    fn of(record: &ApplicationRecord, counts: &mut Counts) -> Self {
        let attempt = record.current_attempt();
        Self {
            attempt: attempt.id.number,
            attempt_has_finished: attempt.finished_at.is_some(),
            master_container: attempt.master_container.as_ref().map(|master| master.id),
            has_outcome: record.outcome.is_some(),
            is_built_in: record.master == MasterKind::BuiltIn,
            leaf: counts.leaf(&record.queue),
        }
    }
}

impl Application {
    pub(crate) fn new(
        record: Arc<ApplicationRecord>,
        master: Option<Arc<MasterSpec>>,
        counts: &mut Counts,
        now: Timestamp,
    ) -> Box<Self> {
        Box::new(Self {
            standing: Standing::of(&record, counts),
            record,
            shown: None,
            awaits_last_words: false,
            is_stale: false,
            master,
            session: None,
            heard_at: now,
            progress: 0.0,
            containers: FxHashMap::default(),
            visits: Visits::default(),
            early_releases: BTreeSet::new(),
            mailbox: Mailbox::default(),
            meter: Meter::new(now),
            past: Past::default(),
        })
    }

    /// In order, and copied, so that the containers may change while it is walked.
    pub(crate) fn container_ids(&self) -> Vec<ContainerId> {
        crate::sorted(self.containers.keys().copied())
    }

    pub(crate) fn visit(&mut self, key: NodeKey, node: &mut Node) {
        if self.visits.mark(key, Mark::Visited) {
            node.visitors.add(self.record.id);
        }
    }

    pub(crate) fn is_master_container(&self, id: ContainerId) -> bool {
        !self.standing.attempt_has_finished && self.standing.master_container == Some(id)
    }

    /// Whether this container's end is news for the current master, or for the one to come.
    pub(crate) fn hears_of(&self, id: ContainerId) -> bool {
        let (record, standing) = (&self.record, &self.standing);
        let was_master = || record.attempts.iter().flat_map(|one| &one.master_container).any(|master| master.id == id);
        !standing.has_outcome
            && if id.attempt.number == standing.attempt {
                !standing.attempt_has_finished
            } else {
                record.keep_containers && !was_master()
            }
    }

    pub(crate) fn is_registered(&self) -> bool {
        self.session.is_some()
    }

    pub(crate) fn attempt_state(&self) -> AttemptState {
        self.record.current_attempt().state
    }
}

impl Cluster {
    /// An application that has no outcome yet. `action` completes "cannot ...".
    pub(crate) fn live_application(&self, id: ApplicationId, action: &str) -> Result<&Application, Refusal> {
        match self.applications.get(&id) {
            Some(application) if application.record.outcome.is_none() => Ok(application),
            None if self.record(id).is_none() => Err(application_not_found(id)),
            _ => Err(RefusalKind::Invalid.because(format!("cannot {action} {id}: it has already ended"))),
        }
    }

    /// Changes an application's record and stores it. Readers see the change once it is stored.
    pub(crate) fn edit_record(&mut self, id: ApplicationId, edit: impl FnOnce(&mut ApplicationRecord)) {
        let Application { record, standing, .. } =
            &mut **self.applications.get_mut(&id).expect("only a live application is edited");
        edit(Arc::make_mut(record));
        *standing = Standing::of(record, &mut self.counts);
        self.outbox.save(application_key(id), Record::Application(record.clone()));
        self.outbox.after_commit(Deferred::Show(record.clone()));
    }

    /// Keeps the start, which says what happened, and the end, which is where a program's last words are.
    pub(crate) fn limit_diagnostics(&self, text: &mut String) {
        let half = self.settings.diagnostics_limit_kilobytes.saturating_mul(512);
        if text.len() / 2 > half {
            let cut = text.floor_char_boundary(half)..text.ceil_char_boundary(text.len() - half);
            text.replace_range(cut, "\n...\n");
        }
    }
}

/// In YARN's words, which scripts look for.
pub(crate) fn application_not_found(id: ApplicationId) -> Refusal {
    RefusalKind::ApplicationNotFound.because(format!("Application with id '{id}' doesn't exist in RM."))
}
