//! What goes into and comes out of the [`Scheduler`](crate::Scheduler), and the limits on it.

use std::sync::Arc;
use std::time::Duration;

use heddle_model::queue::Reason;
use heddle_model::{ApplicationId, Ask, Caller, ContainerId, NodeId, Resource};

/// Queues, configured and auto-created together.
pub const MAXIMUM_QUEUES: usize = 20_000;
/// Levels of queues beneath the root.
pub const MAXIMUM_QUEUE_DEPTH: usize = 32;
/// Node labels.
pub const MAXIMUM_LABELS: usize = 256;
/// Resource types besides memory and vcores.
pub const MAXIMUM_CUSTOM_TYPES: usize = 4;
/// One application's unmet asks and their host and rack rows, together.
pub const MAXIMUM_ASK_ROWS: usize = 1_000_000;
/// Hosts and racks on one application's blacklist.
pub const MAXIMUM_BLACKLIST: usize = 100_000;
/// Tags of one scheduling request, and likewise the terms and tags of its constraint.
pub const MAXIMUM_TAGS: usize = 256;
/// Bytes in the name of a queue, label, host, rack or tag.
pub const MAXIMUM_NAME_BYTES: usize = 255;

/// An application that wants a queue.
#[derive(Clone, Copy, Debug)]
pub struct Admission<'a> {
    /// The new application.
    pub id: ApplicationId,
    /// Its owner, whose groups feed placement rules and ACLs.
    pub caller: &'a Caller,
    /// Its name, for placement rules.
    pub name: &'a str,
    /// A full path or a short name.
    pub queue: Option<&'a str>,
    /// Its tags, one of which may ask for a [`Gang`](heddle_model::queue::Gang).
    pub tags: &'a [String],
    /// Large numbers go first.
    pub priority: Option<i32>,
    /// The label for asks that name none.
    pub partition: Option<&'a str>,
    /// The lifetime that it asks for.
    pub lifetime: Option<Duration>,
    /// Its master's ask, if it has one. It is only checked here, so that a bad one refuses the submission.
    pub master: &'a [Ask],
    /// Its containers are not expected to end, so no reservation waits for them.
    pub permanent: bool,
    /// It was admitted before a restart, to the queue at this path. Rules, ACLs and limits are not applied again.
    pub recovering: bool,
}

impl<'a> Admission<'a> {
    /// With no name, and every choice left to the settings.
    pub fn new(id: ApplicationId, caller: &'a Caller) -> Self {
        Self {
            id,
            caller,
            name: "",
            queue: None,
            tags: &[],
            priority: None,
            partition: None,
            lifetime: None,
            master: &[],
            permanent: false,
            recovering: false,
        }
    }
}

/// Where an application went, and on what terms.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Admitted {
    /// `root.a.b`.
    pub queue_path: Arc<str>,
    /// `b`, or the path if another queue has that name too.
    pub queue_name: Arc<str>,
    /// Its priority, after defaults and caps.
    pub priority: i32,
    /// Its lifetime, after the queue's default and maximum.
    pub lifetime: Option<Duration>,
}

/// Whether a node takes new containers. Those that it has stay either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Availability {
    /// It does.
    Open,
    /// Its health check fails.
    Unhealthy,
    /// It is being decommissioned.
    Draining,
}

/// A container that a node reports, and that this scheduler did not grant.
#[derive(Clone, Copy, Debug)]
pub struct Restored<'a> {
    /// The container.
    pub id: ContainerId,
    /// Where it runs.
    pub node: &'a NodeId,
    /// What it holds.
    pub size: &'a Resource,
    /// Whether it counts against the masters' share.
    pub is_master: bool,
    /// The tags of the scheduling request that it was granted for.
    pub tags: &'a [Arc<str>],
}

/// A new container.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    /// Minted from the attempt, the epoch and a sequence from 1.
    pub id: ContainerId,
    /// Where it goes, by [`node_number`](crate::Scheduler::node_number).
    pub node: usize,
    /// The ask's size, rounded up.
    pub size: Resource,
    /// As asked.
    pub priority: i32,
    /// As asked.
    pub request_id: i64,
    /// As asked.
    pub tags: Vec<Arc<str>>,
    /// It answers the ask given to `start_attempt`.
    pub is_master: bool,
}

/// Something that the scheduler has decided, for its owner to carry out.
#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    /// An ask is met.
    Granted(Placement),
    /// A container has the size that `request_resize` asked for.
    Resized {
        /// The container.
        id: ContainerId,
        /// Its new size.
        size: Resource,
    },
    /// The container will be preempted unless room turns up elsewhere first.
    Warned {
        /// The container.
        id: ContainerId,
    },
    /// A warning no longer holds.
    Spared {
        /// The container.
        id: ContainerId,
    },
    /// Kill the container. It keeps its room until `release` and `free`.
    Preempt {
        /// The container.
        id: ContainerId,
    },
    /// A gang was not placed in time. The attempt has been withdrawn.
    GangTimedOut {
        /// The gang's owner.
        application: ApplicationId,
        /// What held it back at the end.
        reason: Box<Reason>,
    },
}

/// What one application holds and wants, in all partitions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ApplicationUsage {
    /// Held by its containers.
    pub used: Resource,
    /// Asked for and not granted.
    pub pending: Resource,
    /// The part of `pending` that has reservations.
    pub reserved: Resource,
    /// Containers that it holds.
    pub containers: u64,
    /// Containers in `pending`.
    pub pending_containers: u64,
    /// Containers in `reserved`.
    pub reserved_containers: u64,
    /// Its use as a fraction of its queue's guarantee, in its own partition.
    pub queue_share: f64,
    /// Its use as a fraction of its own partition.
    pub cluster_share: f64,
}

/// What one node holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeUsage {
    /// Held by containers, including released ones that are not yet confirmed gone.
    pub used: Resource,
    /// The sizes of the asks for which it is reserved.
    pub reserved: Resource,
    /// Containers in `used`.
    pub containers: u32,
}

/// What one caller may do in one queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueAccess {
    /// The queue.
    pub path: Arc<str>,
    /// By `acl_submit_applications`, here or above.
    pub may_submit: bool,
    /// By `acl_administer_queue`, here or above.
    pub may_administer: bool,
}
