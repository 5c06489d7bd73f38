//! What the manager stores for a service: one record for the whole, and one for each instance that has been placed.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::run::RunRequest;
use super::spec::ServiceSpec;
use super::variables::Address;
use crate::{ApplicationId, Caller, ContainerId, ExitStatus, NodeId, Timestamp};

/// Names are unique for each user. A run is named by its application id, which no Yarnfile may use.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ServiceKey {
    pub user: Arc<str>,
    pub name: Arc<str>,
}

impl fmt::Display for ServiceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.user, self.name)
    }
}

/// Either kind of stored record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ServiceRecord {
    Service(ServiceKey, Box<WantedState>),
    Instance { service: ServiceKey, component: String, ordinal: u32, instance: Box<Instance> },
}

/// What the owner asked for, and how far an update has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WantedState {
    pub owner: Caller,
    pub goal: Goal,
    /// The current application, or else the last.
    pub application: Option<ApplicationId>,
    /// When the current application was submitted; `None` once it has finished.
    pub started_at: Option<Timestamp>,
    /// Oldest first.
    pub revisions: Vec<Revision>,
    /// The number of the revision that instances are launched from.
    pub target: u32,
    pub update: Option<Update>,
    pub run: Option<Arc<RunRequest>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Goal {
    Run,
    /// End every instance, for the cause given, and keep the definition.
    End(Ending, String),
    Destroy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Stopped,
    Succeeded,
    Failed,
}

/// One applied spec. Flexing changes its counts in place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Revision {
    pub number: u32,
    pub applied_at: Timestamp,
    #[schema(value_type = ServiceSpec)]
    pub spec: Arc<ServiceSpec>,
    /// Why the update to it was given up.
    pub failure: Option<String>,
}

/// A move to the target revision that is under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Update {
    /// The revision to return to.
    pub fallback: u32,
    pub pace: Pace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub enum Pace {
    /// The manager replaces instances one after another.
    Rolling,
    /// The owner names the instances to replace, as in YARN's upgrade.
    Manual { finalizes: bool },
    /// It failed, and the spec forbids a roll-back.
    Paused,
    /// It failed, and the target is the fallback again.
    RollingBack,
}

/// A numbered place in a component, which outlives the containers that fill it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Instance {
    pub stage: Stage,
    /// When the stage runs out: a back-off, the wait for a host, or a trial.
    pub due: Option<Timestamp>,
    /// Its container now, or else its last.
    pub container: Option<Tenancy>,
    /// Kept between containers, and across stop and start.
    pub address: Option<Address>,
    /// While waiting: only the host of `address` will do.
    pub is_pinned: bool,
    /// The revision of its latest launch.
    pub revision: u32,
    /// Since the service started.
    pub launches: u32,
    /// Failures with no long run between them.
    pub failures_in_a_row: u32,
    pub last_failure: Option<Exit>,
    /// It is to be replaced when the bound on unavailable instances allows.
    pub wants_restart: bool,
    /// It was replaced on purpose, and has yet to stay ready for long enough.
    pub is_on_trial: bool,
    /// It is not wanted any more, and is forgotten when its container has gone.
    pub is_retiring: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Tenancy {
    pub id: ContainerId,
    pub node: NodeId,
    /// The node's web port, which serves the logs.
    pub http_port: u16,
    pub granted_at: Timestamp,
}

/// How a container ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Exit {
    pub status: ExitStatus,
    pub diagnostics: String,
    pub at: Timestamp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// For a container, or for its dependencies.
    #[default]
    Waiting,
    BackingOff,
    /// It has a container, and waits for the addresses of the instances that it refers to.
    Placed,
    Starting,
    /// Its command runs, and its readiness check does not pass.
    Unready,
    /// Ready, but not yet for long enough to end its trial.
    Proving,
    Ready,
    Stopping,
    /// Its node is lost, and it may still be running there.
    CutOff,
    Succeeded,
    Failed,
}

impl Stage {
    /// A command has been sent to a node, and is wanted there.
    pub fn is_launched(self) -> bool {
        matches!(self, Self::Starting | Self::Unready | Self::Proving | Self::Ready)
    }

    pub fn holds_container(self) -> bool {
        self.is_launched() || matches!(self, Self::Placed | Self::Stopping)
    }

    pub fn is_ready(self) -> bool {
        matches!(self, Self::Proving | Self::Ready)
    }

    pub fn is_finished(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Waiting => "waiting",
            Self::BackingOff => "backing off",
            Self::Placed => "placed",
            Self::Starting => "starting",
            Self::Unready => "not ready",
            Self::Proving => "proving",
            Self::Ready => "ready",
            Self::Stopping => "stopping",
            Self::CutOff => "cut off",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
        })
    }
}

impl Instance {
    /// The container that it holds now.
    pub fn held(&self) -> Option<&Tenancy> {
        self.container.as_ref().filter(|_| self.stage.holds_container())
    }
}
