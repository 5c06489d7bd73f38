//! What the manager says about a service, and about a change before it is made.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::record::{Exit, Pace, Revision, Stage, Tenancy};
use super::spec::{Properties, ServiceSpec};
use crate::{ApplicationId, Resource, Timestamp, Usage};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ServiceState {
    /// Some instance is not ready, or is still to be removed.
    Converging,
    Stable,
    Updating(Pace),
    Stopping,
    Stopped,
    Succeeded,
    Failed,
}

impl ServiceState {
    /// Whether it has no application.
    pub fn is_at_rest(self) -> bool {
        matches!(self, Self::Stopped | Self::Succeeded | Self::Failed)
    }
}

impl fmt::Display for ServiceState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Converging => "converging",
            Self::Stable => "stable",
            Self::Updating(Pace::Rolling | Pace::Manual { .. }) => "updating",
            Self::Updating(Pace::Paused) => "paused",
            Self::Updating(Pace::RollingBack) => "rolling back",
            Self::Stopping => "stopping",
            Self::Stopped => "stopped",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
        })
    }
}

/// A service in a few lines, whatever its size.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ServiceSummary {
    pub name: String,
    pub user: String,
    pub version: String,
    pub revision: u32,
    pub state: ServiceState,
    pub application: Option<ApplicationId>,
    pub started_at: Option<Timestamp>,
    /// Why it ended, or why its latest update was given up.
    pub notice: Option<String>,
    pub components: Vec<ComponentSummary>,
    /// What it waits for, one sentence for each cause.
    pub waiting: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ComponentSummary {
    pub name: String,
    pub wanted: u32,
    pub ready: u32,
    /// Instances that are starting, not ready or stopping.
    pub in_motion: u32,
    pub succeeded: u32,
    pub failed: u32,
    /// Running instances that an update or restart has yet to replace.
    pub outdated: u32,
    pub size: Resource,
}

/// Everything about a service. It holds the specs, which may hold secrets: only the owner may read it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ServiceReport {
    pub summary: ServiceSummary,
    pub instances: Vec<InstanceReport>,
    #[schema(inline)]
    pub links: Properties,
    /// Exported client configuration, by file name.
    #[schema(inline)]
    pub exports: Properties,
    /// Oldest first.
    pub history: Vec<Revision>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct InstanceReport {
    pub name: String,
    pub component: String,
    pub stage: Stage,
    /// The revision that it runs, if it is not up to date.
    pub outdated_revision: Option<u32>,
    pub container: Option<Tenancy>,
    #[schema(value_type = Option<String>)]
    pub ip: Option<IpAddr>,
    pub ports: BTreeMap<String, u16>,
    pub usage: Option<Usage>,
    pub restarts: u32,
    pub last_failure: Option<Exit>,
}

/// What applying a spec would do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ServicePlan {
    /// `None` for a new service.
    pub current: Option<Revision>,
    /// The new spec as it would be stored.
    pub spec: ServiceSpec,
    pub components: Vec<ComponentPlan>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ComponentPlan {
    pub name: String,
    pub start: u32,
    pub restart: u32,
    pub stop: u32,
    /// Why not all of its instances would find room now.
    pub obstacle: Option<String>,
}
