//! What an owner can ask of a service.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::record::Pace;
use super::spec::ServiceSpec;

/// A change to one service. It applies whole or not at all.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ServiceCommand {
    /// Creates or updates the service, and starts it. Repeating it changes nothing.
    Apply(Box<ServiceSpec>),
    /// Refuses a name that is taken.
    Create {
        spec: Box<ServiceSpec>,
        starts: bool,
    },
    /// Updates a running service to a new `version`.
    Upgrade {
        spec: Box<ServiceSpec>,
        pace: Pace,
    },
    /// Replaces the named components or instances during a manual upgrade.
    Approve(Vec<String>),
    /// Also completes a manual upgrade, as in YARN.
    Start,
    Stop,
    Destroy,
    Flex(BTreeMap<String, Count>),
    /// Removes the named instances, and never uses their names again.
    Decommission(Vec<String>),
    /// Replaces the named components or instances, or with no names all, within the update bound.
    Restart(Vec<String>),
    /// The owner's word that the named instances on lost nodes are gone.
    Replace(Vec<String>),
    /// Gives up the update under way, or else applies the revision before, or the one named.
    RollBack(Option<u32>),
    /// Seconds from now.
    SetLifetime(u64),
}

impl ServiceCommand {
    /// Its name in the log, which must not hold the spec.
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Apply(_) => "apply",
            Self::Create { .. } => "create",
            Self::Upgrade { .. } | Self::Approve(_) => "upgrade",
            Self::Start => "start",
            Self::Stop => "stop",
            Self::Destroy => "destroy",
            Self::Flex(_) => "flex",
            Self::Decommission(_) => "decommission",
            Self::Restart(_) => "restart",
            Self::Replace(_) => "replace",
            Self::RollBack(_) => "roll back",
            Self::SetLifetime(_) => "set lifetime",
        }
    }
}

/// A component's new number of instances.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Count {
    Exactly(i64),
    Change(i64),
}

impl FromStr for Count {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.parse().map_err(|_| format!("expected a count such as 3, +1 or -1, found {text:?}"))?;
        Ok(if text.starts_with(['+', '-']) { Self::Change(number) } else { Self::Exactly(number) })
    }
}
