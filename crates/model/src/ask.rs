//! What applications ask the scheduler for.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{ContainerId, Resource};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Place {
    Any,
    Rack(Arc<str>),
    Host(Arc<str>),
}

impl Place {
    /// Reads YARN's resource name: `*`, `/rack` or a host.
    pub fn parse(name: &str) -> Self {
        match name {
            "*" => Self::Any,
            _ if name.starts_with('/') => Self::Rack(name.into()),
            _ => Self::Host(name.into()),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Any => "*",
            Self::Rack(name) | Self::Host(name) => name,
        }
    }
}

/// One row of YARN's ask table. The `Any` row is the total; host and rack rows are preferences.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ask {
    /// Small numbers go first.
    pub priority: i32,
    pub request_id: i64,
    pub place: Place,
    pub size: Resource,
    /// Absolute: it replaces the row's earlier count, and 0 cancels.
    pub count: u32,
    /// False on a rack or `Any` row forbids placement at that level.
    pub relax_locality: bool,
    /// `None` leaves the choice to the application, then its queue. Empty is the default partition.
    pub partition: Option<Arc<str>>,
}

impl Ask {
    /// YARN's request id for asks that set none.
    pub const NO_REQUEST_ID: i64 = -1;

    pub fn anywhere(priority: i32, size: Resource, count: u32) -> Self {
        let request_id = Self::NO_REQUEST_ID;
        Self { priority, request_id, place: Place::Any, size, count, relax_locality: true, partition: None }
    }
}

/// An ask with tags and placement constraints instead of locality rows.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SchedulingRequest {
    pub priority: i32,
    pub request_id: i64,
    pub size: Resource,
    /// Absolute, as in [`Ask`].
    pub count: u32,
    pub tags: Vec<Arc<str>>,
    pub constraint: Option<Constraint>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Constraint {
    /// The scope around the node must already hold from `minimum` to `maximum` containers with the target tags.
    /// Affinity is 1 to `u32::MAX`; anti-affinity is 0 to 0.
    Single {
        scope: Scope,
        targets: Vec<Target>,
        minimum: u32,
        maximum: u32,
    },
    And(Vec<Constraint>),
    Or(Vec<Constraint>),
    /// Each alternative is tried alone for its time, before the next one joins it.
    DelayedOr(Vec<(Constraint, Duration)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Scope {
    Node,
    Rack,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Target {
    /// `namespace` is YARN's text: `self` (also when empty), `not-self`, `all`, `app-id/ID` or `app-tag/TAG`.
    Tags {
        namespace: String,
        tags: Vec<Arc<str>>,
    },
    /// Empty is the default partition.
    Partition(Arc<str>),
    /// Only built-in masters ask for this: YARN's constraints cannot name a host.
    Host(Arc<str>),
    NodeAttribute {
        name: String,
        values: Vec<String>,
    },
}

/// Hosts and racks, by name, that an application starts or stops avoiding.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BlacklistChange {
    pub add: Vec<String>,
    pub remove: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpdateKind {
    Increase,
    Decrease,
    Promote,
    Demote,
}

/// A request to change a running container.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UpdateRequest {
    pub container: ContainerId,
    pub version: u32,
    pub kind: UpdateKind,
    pub size: Option<Resource>,
}
