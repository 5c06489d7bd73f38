//! What the manager stores. The serde forms of these types, and of all that they hold, are its state format.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    ApplicationAcls, ApplicationId, ApplicationState, AttemptId, AttemptState, Caller, ExitStatus, FinalStatus, Grant,
    LogAggregation, LogAggregationStatus, MasterAddress, MasterKind, NodeId, Owner, Timestamp,
};

/// Everything about an application that outlives a restart, except how to launch its master.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApplicationRecord {
    pub id: ApplicationId,
    pub submitter: Caller,
    pub name: String,
    pub kind: String,
    /// Lower case and sorted, as YARN keeps them.
    pub tags: Vec<String>,
    /// The full path.
    pub queue: String,
    pub priority: i32,
    pub partition: Option<Arc<str>>,
    pub master: MasterKind,
    pub acls: ApplicationAcls,
    pub maximum_attempts: u32,
    pub failure_window: Option<Duration>,
    pub keep_containers: bool,
    pub log_aggregation: Option<Arc<LogAggregation>>,
    pub submitted_at: Timestamp,
    pub launched_at: Option<Timestamp>,
    pub expires_at: Option<Timestamp>,
    /// Oldest first, and never empty. Old attempts that no longer count are dropped.
    pub attempts: Vec<AttemptRecord>,
    pub outcome: Option<Outcome>,
}

impl ApplicationRecord {
    pub fn user(&self) -> &str {
        &self.submitter.user
    }

    pub fn owner(&self) -> Owner {
        Owner { user: self.submitter.user.clone(), log_aggregation: self.log_aggregation.clone() }
    }

    pub fn current_attempt(&self) -> &AttemptRecord {
        self.attempts.last().expect("an application has an attempt")
    }

    pub fn current_attempt_mut(&mut self) -> &mut AttemptRecord {
        self.attempts.last_mut().expect("an application has an attempt")
    }

    pub fn attempt(&self, id: AttemptId) -> Option<&AttemptRecord> {
        self.attempts.iter().find(|attempt| attempt.id == id)
    }

    pub fn state(&self) -> ApplicationState {
        match &self.outcome {
            Some(outcome) => outcome.state,
            None if self.current_attempt().state == AttemptState::Running => ApplicationState::Running,
            None => ApplicationState::Accepted,
        }
    }

    pub fn final_status(&self) -> FinalStatus {
        self.outcome.as_ref().map_or(FinalStatus::Undefined, |outcome| outcome.status)
    }

    pub fn finished_at(&self) -> Option<Timestamp> {
        self.outcome.as_ref().map(|outcome| outcome.finished_at)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AttemptRecord {
    pub id: AttemptId,
    pub state: AttemptState,
    pub started_at: Timestamp,
    pub finished_at: Option<Timestamp>,
    pub master_container: Option<Grant>,
    /// Absent until the master registers.
    pub address: Option<MasterAddress>,
    pub master_exit_status: Option<ExitStatus>,
    pub diagnostics: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    /// Finished, failed or killed.
    pub state: ApplicationState,
    pub status: FinalStatus,
    pub diagnostics: String,
    pub finished_at: Timestamp,
    pub consumed: Consumed,
    /// Where its logs are: the nodes that it ran on, each with its web port.
    pub nodes: Vec<(NodeId, u16)>,
    pub log_aggregation: LogAggregationStatus,
}

/// What an application has been given over its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Consumed {
    pub memory_mb_seconds: u64,
    pub vcore_seconds: u64,
    pub containers: u64,
    pub preempted_containers: u64,
    pub preempted_masters: u64,
    pub preempted_memory_mb: u64,
    pub preempted_vcores: u64,
    /// The most memory that any one container but the master was seen to use, and that container's size.
    pub peak_container_mb: Option<(u64, u64)>,
}
