//! What the core wants done, and the rule that nothing is done before the state that it rests on is stored.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use heddle_model::{ApplicationRecord, ContainerId, Grant, LaunchSpec, NodeId, Owner, Timestamp};

use crate::node::NodeKey;
use crate::service::ServiceEffect;
use crate::{Cluster, Record};

#[derive(Debug)]
pub enum Effect {
    /// Start a container, and report back through [`Cluster::handle_launched`].
    Launch(Box<Launch>),
    /// Ask a Heddle node to heartbeat now, as there are orders for it.
    Nudge(NodeId),
    /// Log that a node has been silent for too long, and which containers are given up with it.
    Lost(NodeId, Vec<ContainerId>),
    Service(ServiceEffect),
}

#[derive(Debug)]
pub struct Launch {
    pub grant: Grant,
    pub owner: Owner,
    pub submitted_at: Timestamp,
    pub maximum_attempts: u32,
    /// A master's still lacks its token and the manager's variables.
    pub spec: LaunchSpec,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct CommitId(u64);

/// Changes to store together. `None` deletes the key.
#[derive(Debug)]
pub struct Commit {
    pub id: CommitId,
    pub changes: BTreeMap<String, Option<Record>>,
}

/// Work that waits for a commit.
pub(crate) enum Deferred {
    Effect(Effect),
    /// Readers may now see this version of an application.
    Show(Arc<ApplicationRecord>),
    ShowFinal(Arc<ApplicationRecord>),
    /// The node may forget this completion.
    Acknowledge(NodeKey, ContainerId),
}

#[derive(Default)]
pub(crate) struct Outbox {
    effects: VecDeque<Effect>,
    /// Gathers while the store is busy, which makes the commits group themselves.
    changes: BTreeMap<String, Option<Record>>,
    issued: CommitId,
    committed: CommitId,
    deferred: VecDeque<(CommitId, Deferred)>,
    /// Why the last commit failed, until one succeeds.
    pub(crate) store_fault: Option<String>,
}

impl Outbox {
    pub(crate) fn save(&mut self, key: String, record: Record) {
        self.changes.insert(key, Some(record));
    }

    pub(crate) fn delete(&mut self, key: String) {
        self.changes.insert(key, None);
    }

    pub(crate) fn emit(&mut self, effect: Effect) {
        self.effects.push_back(effect);
    }

    /// Runs `work` once everything saved so far is stored.
    pub(crate) fn after_commit(&mut self, work: Deferred) {
        self.deferred.push_back((self.covering(), work));
    }

    fn covering(&self) -> CommitId {
        CommitId(self.issued.0 + u64::from(!self.changes.is_empty()))
    }
}

impl Cluster {
    pub fn poll_effect(&mut self) -> Option<Effect> {
        self.outbox.effects.pop_front()
    }

    pub fn has_changes(&self) -> bool {
        !self.outbox.changes.is_empty()
    }

    /// The commit that a reply must wait for, if anything so far is not stored yet.
    pub fn pending_commit(&self) -> Option<CommitId> {
        Some(self.outbox.covering()).filter(|id| *id > self.outbox.committed)
    }

    /// The next changes to store. Each must be answered before another is taken.
    pub fn poll_commit(&mut self) -> Option<Commit> {
        self.has_changes().then(|| {
            self.outbox.issued = self.outbox.covering();
            Commit { id: self.outbox.issued, changes: std::mem::take(&mut self.outbox.changes) }
        })
    }

    pub fn handle_committed(&mut self, id: CommitId) {
        self.outbox.committed = id;
        self.outbox.store_fault = None;
        self.release_committed();
    }

    /// The changes join the next commit. Until one succeeds, new applications are refused; so are those that are not
    /// stored yet, whose submitters the owner must now give the error.
    pub fn handle_commit_failed(&mut self, commit: Commit, cause: String) {
        for (key, record) in commit.changes {
            self.outbox.changes.entry(key).or_insert(record);
        }
        self.fail_unstored_applications(&cause);
        self.outbox.store_fault = Some(cause);
    }

    pub(crate) fn release_committed(&mut self) {
        let committed = self.outbox.committed;
        while let Some((_, work)) = self.outbox.deferred.pop_front_if(|(id, _)| *id <= committed) {
            match work {
                Deferred::Effect(Effect::Launch(launch)) if !self.holds_container(launch.grant.id) => {}
                Deferred::Effect(effect) => self.outbox.emit(effect),
                Deferred::Show(record) => self.show(record),
                Deferred::ShowFinal(record) => self.show_final(record),
                Deferred::Acknowledge(node, id) => self.acknowledge(node, id),
            }
        }
    }
}
