//! `/heddle/v1`: what YARN's API cannot say.

use std::collections::BTreeMap;

use heddle_model::queue::{PartitionReport, QueuePartitionReport, QueueReport, Reason};
use heddle_model::{ApplicationId, ApplicationState, Counters, FinalStatus, NodeId, NodeState, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// `/heddle/v1/apps/{id}/why`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Explanation {
    pub id: ApplicationId,
    pub state: ApplicationState,
    pub diagnostics: String,
    /// Empty when nothing waits.
    pub reasons: Vec<ExplainedReason>,
    /// Faults of nodes that keep room from being used.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ExplainedReason {
    pub text: String,
    /// The setting that binds, if one does.
    pub key: Option<String>,
    #[serde(flatten)]
    pub reason: Reason,
}

impl From<Reason> for ExplainedReason {
    fn from(reason: Reason) -> Self {
        Self { text: reason.to_string(), key: reason.key(), reason }
    }
}

/// `/heddle/v1/leader` and `/heddle/v1/failover`: the manager that leads, or is to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Leadership {
    pub id: String,
}

/// `/heddle/v1/queues`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Queues {
    pub partitions: Vec<PartitionReport>,
    /// Each parent before its children.
    pub queues: Vec<QueueReport>,
    /// Counts since the manager started, by path. A queue in which nothing has happened is left out.
    pub counters: BTreeMap<String, Counters>,
}

impl Queues {
    /// The queues that have a part in a partition, each with that part.
    pub fn in_partition<'a>(
        &'a self,
        label: &'a str,
    ) -> impl Iterator<Item = (&'a QueueReport, &'a QueuePartitionReport)> {
        self.queues.iter().filter_map(move |queue| {
            let mut parts = [&queue.default_partition].into_iter().chain(&queue.labelled_partitions);
            Some((queue, parts.find(|part| part.label == label)?))
        })
    }
}

/// `/heddle/v1/apps/{id}/logs`: where an application's logs are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LogPlaces {
    pub state: ApplicationState,
    /// Its owner, under whose name its logs are aggregated.
    pub user: String,
    /// The web addresses of the nodes on which it has had containers.
    pub nodes: Vec<String>,
}

/// `/heddle/v1/apps/find?text=`: the applications that have this name, or whose id ends so. Oldest first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Found {
    pub by_id: Vec<ApplicationId>,
    pub by_name: Vec<(ApplicationId, ApplicationState)>,
}

/// One line of `/heddle/v1/events`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Event {
    /// Give the last one that you read as `after`, to go on from there.
    pub number: u64,
    pub at: Timestamp,
    #[serde(flatten)]
    pub change: Change,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Change {
    /// An application has entered `state`.
    Application {
        id: ApplicationId,
        name: String,
        user: String,
        queue: String,
        state: ApplicationState,
        final_status: FinalStatus,
    },
    /// A node has entered `state`.
    Node { id: NodeId, state: NodeState, health: String },
    /// The events up to `number` are lost, to a slow reader or a restart. Read the listings again.
    Missed,
    /// There is nothing more for now. It is sent when a reader has first caught up, and after ten quiet seconds.
    Current,
}
