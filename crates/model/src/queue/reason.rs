//! Why an application or an ask waits.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{KEY_PREFIX, queue_key};
use crate::{NodeId, Resource};

/// One thing that waits, and what holds it back now. `Display` gives the whole of it in a few sentences.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Reason {
    /// The size of each container that waits.
    pub size: Resource,
    pub count: u32,
    pub is_master: bool,
    /// Empty is the default partition.
    pub partition: String,
    pub cause: Cause,
    pub waited_ms: u64,
    /// How much of the partition's scarcest scheduled resource is unused, from 0 to 100.
    pub idle_percent: u8,
}

/// The limit that binds, with its numbers. Queues are named by their full paths.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Cause {
    /// The manager has restarted and waits for its known nodes.
    Recovering,
    NoUsableNodes {
        unhealthy: u32,
        draining: u32,
    },
    LargerThanAnyNode {
        largest: Resource,
    },
    QueueParallelApplications {
        queue: String,
        limit: u32,
    },
    UserParallelApplications {
        user: String,
        limit: u32,
        set_for_user: bool,
    },
    MasterShare {
        queue: String,
        used: Resource,
        limit: Resource,
    },
    UserMasterShare {
        queue: String,
        user: String,
        used: Resource,
        limit: Resource,
    },
    /// `resource` is the type that has run out. `used` includes reservations.
    QueueMaximum {
        queue: String,
        resource: String,
        used: u64,
        maximum: u64,
    },
    /// `shared` is true where other users' demand sets the limit, and false where the factor does.
    UserLimit {
        queue: String,
        user: String,
        used: Resource,
        limit: Resource,
        shared: bool,
    },
    /// `draining` counts released containers whose processes the nodes have not yet confirmed gone.
    NoRoom {
        resource: String,
        largest_free: u64,
        unhealthy: u32,
        draining: u64,
    },
    Reserved {
        node: NodeId,
        held: Resource,
    },
    Preempting {
        node: NodeId,
        containers: u32,
        kill_in_ms: u64,
    },
    LocalityWait {
        remaining_ms: u64,
    },
    StrictLocality {
        places: Vec<String>,
    },
    Blacklisted {
        places: u32,
    },
    /// `constraint` is the constraint in words.
    Constraint {
        constraint: String,
    },
    /// A container cannot grow, because its own node is full.
    NodeFull {
        node: NodeId,
    },
    GangIncomplete {
        asked: u32,
        size: u32,
        timeout_in_ms: Option<u64>,
    },
    GangDoesNotFit {
        placed: u32,
        size: u32,
        timeout_in_ms: Option<u64>,
    },
    /// Nothing binds: the next scheduling step serves it.
    NextInLine,
    MasterNotRegistered {
        node: NodeId,
    },
}

impl Cause {
    /// Its `kind` in JSON, and its label in metrics.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Recovering => "recovering",
            Self::NoUsableNodes { .. } => "no-usable-nodes",
            Self::LargerThanAnyNode { .. } => "larger-than-any-node",
            Self::QueueParallelApplications { .. } => "queue-parallel-applications",
            Self::UserParallelApplications { .. } => "user-parallel-applications",
            Self::MasterShare { .. } => "master-share",
            Self::UserMasterShare { .. } => "user-master-share",
            Self::QueueMaximum { .. } => "queue-maximum",
            Self::UserLimit { .. } => "user-limit",
            Self::NoRoom { .. } => "no-room",
            Self::Reserved { .. } => "reserved",
            Self::Preempting { .. } => "preempting",
            Self::LocalityWait { .. } => "locality-wait",
            Self::StrictLocality { .. } => "strict-locality",
            Self::Blacklisted { .. } => "blacklisted",
            Self::Constraint { .. } => "constraint",
            Self::NodeFull { .. } => "node-full",
            Self::GangIncomplete { .. } => "gang-incomplete",
            Self::GangDoesNotFit { .. } => "gang-does-not-fit",
            Self::NextInLine => "next-in-line",
            Self::MasterNotRegistered { .. } => "master-not-registered",
        }
    }
}

impl Reason {
    /// The configuration key whose value binds, if one does.
    pub fn key(&self) -> Option<String> {
        let in_partition = |queue: &str, property| queue_key(queue, &self.partition, property);
        Some(match &self.cause {
            Cause::LargerThanAnyNode { .. } => "yarn.nodemanager.resource.*".to_owned(),
            Cause::QueueParallelApplications { queue, .. } => queue_key(queue, "", "max-parallel-apps"),
            Cause::UserParallelApplications { user, set_for_user: true, .. } => {
                format!("{KEY_PREFIX}.user.{user}.max-parallel-apps")
            }
            Cause::UserParallelApplications { .. } => format!("{KEY_PREFIX}.user.max-parallel-apps"),
            Cause::MasterShare { queue, .. } | Cause::UserMasterShare { queue, .. } => {
                in_partition(queue, "maximum-am-resource-percent")
            }
            Cause::QueueMaximum { queue, .. } => in_partition(queue, "maximum-capacity"),
            Cause::UserLimit { queue, shared: true, .. } => queue_key(queue, "", "minimum-user-limit-percent"),
            Cause::UserLimit { queue, .. } => queue_key(queue, "", "user-limit-factor"),
            Cause::LocalityWait { .. } => "heddle.scheduler.locality-wait-ms".to_owned(),
            _ => return None,
        })
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (size, waited) = (&self.size, Span(self.waited_ms));
        match self.count {
            _ if self.is_master => write!(f, "The application master {size} has waited {waited}"),
            0 => write!(f, "The application has waited {waited}"),
            1 => write!(f, "1 container of {size} has waited {waited}"),
            count => write!(f, "{count} containers of {size} have waited {waited}"),
        }?;
        if !self.partition.is_empty() {
            write!(f, " for label {}", self.partition)?;
        }
        write!(f, ": {}.", self.cause)?;
        if self.idle_percent > 0 && !matches!(self.cause, Cause::MasterNotRegistered { .. }) {
            let whole = if self.partition.is_empty() { "cluster" } else { "partition" };
            write!(f, " Meanwhile {}% of the {whole} is idle.", self.idle_percent)?;
        }
        self.key().map_or(Ok(()), |key| write!(f, " The setting is {key}."))
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Recovering => f.write_str("the manager has restarted and is waiting for its nodes to return"),
            Self::NoUsableNodes { unhealthy: 0, draining: 0 } => f.write_str("no node has registered"),
            Self::NoUsableNodes { unhealthy, draining } => {
                write!(f, "no node is usable ({unhealthy} unhealthy, {draining} decommissioning); see `heddle nodes`")
            }
            Self::LargerThanAnyNode { largest } => write!(f, "no usable node is that large; the largest is {largest}"),
            Self::QueueParallelApplications { queue, limit } => {
                write!(f, "queue {queue} already runs its limit of {limit} parallel applications")
            }
            Self::UserParallelApplications { user, limit, .. } => {
                write!(f, "user {user} already runs their limit of {limit} parallel applications")
            }
            Self::MasterShare { queue, used, limit } => {
                write!(f, "masters in queue {queue} already hold {used}, and their limit is {limit}")
            }
            Self::UserMasterShare { queue, user, used, limit } => {
                write!(f, "user {user}'s masters in queue {queue} already hold {used}, and their limit is {limit}")
            }
            Self::QueueMaximum { queue, resource, used, maximum } => {
                write!(f, "queue {queue} holds {used} {resource}, and its maximum is {maximum}")
            }
            Self::UserLimit { queue, user, used, limit, .. } => {
                write!(f, "user {user} holds {used} in queue {queue}, over the user limit of {limit}")
            }
            Self::NoRoom { resource, largest_free, unhealthy, draining } => {
                write!(f, "no node has room; the roomiest has {largest_free} {resource} free")?;
                if *draining > 0 {
                    write!(f, "; released containers whose processes have not ended yet: {draining}")?;
                }
                if *unhealthy > 0 { write!(f, "; unhealthy nodes: {unhealthy}") } else { Ok(()) }
            }
            Self::Reserved { node, held } => write!(f, "node {node} is reserved for it, with {held} free so far"),
            Self::Preempting { node, containers, kill_in_ms } => {
                write!(f, "room on {node} is being preempted for it ({containers} to end within {})", Span(*kill_in_ms))
            }
            Self::LocalityWait { remaining_ms } => {
                write!(f, "its preferred nodes are full, and it takes others in {}", Span(*remaining_ms))
            }
            Self::StrictLocality { places } => {
                write!(f, "it may run only on {places:?}, where no usable node has room")
            }
            Self::Blacklisted { places } => {
                write!(f, "every node with room is on the application's blacklist of {places} hosts and racks")
            }
            Self::Constraint { constraint } => write!(f, "no node with room meets its constraint: {constraint}"),
            Self::NodeFull { node } => write!(f, "node {node} has no room for the container to grow"),
            Self::GangIncomplete { asked, size, timeout_in_ms } => {
                write!(f, "it has asked for only {asked} of its gang of {size}{}", Timeout(*timeout_in_ms))
            }
            Self::GangDoesNotFit { placed, size, timeout_in_ms } => {
                write!(f, "only {placed} of its gang of {size} fit the free room and limits{}", Timeout(*timeout_in_ms))
            }
            Self::NextInLine => f.write_str("nothing holds it back, and it is next in line"),
            Self::MasterNotRegistered { node } => {
                write!(f, "it was launched on {node} but has not registered; see `heddle logs`")
            }
        }
    }
}

/// Milliseconds, in the largest unit that says enough.
struct Span(u64);

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 / 1000 {
            0 => write!(f, "{} ms", self.0),
            seconds @ 1..120 => write!(f, "{seconds} s"),
            seconds @ 120..7200 => write!(f, "{} min", seconds / 60),
            seconds => write!(f, "{} h", seconds / 3600),
        }
    }
}

struct Timeout(Option<u64>);

impl fmt::Display for Timeout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.map_or(Ok(()), |remaining| write!(f, ", and the gang times out in {}", Span(remaining)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_gives_the_limit_its_numbers_the_wait_the_idle_share_and_the_key() {
        let cause = Cause::QueueMaximum { queue: "root.a".into(), resource: "vcores".into(), used: 8, maximum: 8 };
        let size = Resource::new(1024, 2);
        let reason = Reason {
            size,
            count: 3,
            is_master: false,
            partition: "gpu".into(),
            cause,
            waited_ms: 61_000,
            idle_percent: 40,
        };
        assert_eq!(
            reason.to_string(),
            "3 containers of <memory:1024, vCores:2> have waited 61 s for label gpu: queue root.a holds 8 vcores, and \
             its maximum is 8. Meanwhile 40% of the partition is idle. The setting is \
             yarn.scheduler.capacity.root.a.accessible-node-labels.gpu.maximum-capacity."
        );
        assert_eq!(serde_json::from_str::<Reason>(&serde_json::to_string(&reason).unwrap()).unwrap(), reason);
    }
}
