//! What a client hands in to start an application.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{ApplicationAcls, ApplicationId, Ask, LaunchSpec, LogAggregation};

/// YARN's application submission context.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Submission {
    pub id: ApplicationId,
    pub name: String,
    /// YARN's application type, such as `SPARK`.
    pub kind: String,
    pub tags: Vec<String>,
    /// `None` leaves it to the placement rules.
    pub queue: Option<String>,
    /// Large numbers go first.
    pub priority: Option<i32>,
    /// For asks that name none.
    pub partition: Option<Arc<str>>,
    pub master: Master,
    pub acls: ApplicationAcls,
    /// `None` takes the cluster's.
    pub maximum_attempts: Option<u32>,
    /// Failed attempts older than this are forgotten.
    pub failure_window: Option<Duration>,
    /// Containers outlive a failed attempt and are handed to the next.
    pub keep_containers: bool,
    pub lifetime: Option<Duration>,
    pub log_aggregation: Option<LogAggregation>,
}

impl Submission {
    /// With YARN's defaults for everything else.
    pub fn new(id: ApplicationId, master: Master) -> Self {
        Self {
            id,
            name: "N/A".to_owned(),
            kind: "YARN".to_owned(),
            tags: Vec::new(),
            queue: None,
            priority: None,
            partition: None,
            master,
            acls: ApplicationAcls::default(),
            maximum_attempts: None,
            failure_window: None,
            keep_containers: false,
            lifetime: None,
            log_aggregation: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Master {
    /// The manager starts it in a container.
    Launched(Arc<MasterSpec>),
    /// The client runs it.
    Unmanaged,
    /// A service's reconciler inside the manager.
    BuiltIn,
}

impl Master {
    pub fn kind(&self) -> MasterKind {
        match self {
            Self::Launched(_) => MasterKind::Launched,
            Self::Unmanaged => MasterKind::Unmanaged,
            Self::BuiltIn => MasterKind::BuiltIn,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MasterKind {
    Launched,
    Unmanaged,
    BuiltIn,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MasterSpec {
    /// The rows of one ask. A submission that gives only a size has one `Any` row.
    pub asks: Vec<Ask>,
    pub launch: LaunchSpec,
}
