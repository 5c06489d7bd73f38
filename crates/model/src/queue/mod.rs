//! Queues: their settings as a site wrote them, their reports, and the reasons why demand waits.

mod gang;
mod placement;
mod reason;
mod report;
mod settings;
mod tree;

pub use gang::Gang;
pub use placement::{Fallback, PlacementAction, PlacementMatch, PlacementRule};
pub use reason::{Cause, Reason};
pub use report::{PartitionReport, QueuePartitionReport, QueueReport, QueueState, QueueUserReport};
pub use settings::{Calculator, IntraQueueOrder, PreemptionSettings, ReservationSettings, SchedulerSettings};
pub use tree::{
    Amount, AutoCreation, Capacity, LabelAccess, Ordering, PartitionSettings, PriorityAcl, QueueProperties,
    QueueSettings, Templates,
};

/// What every key of `capacity-scheduler.xml` starts with.
pub const KEY_PREFIX: &str = "yarn.scheduler.capacity";

/// The key of one of a queue's properties, as it is written in `capacity-scheduler.xml`.
///
/// `partition` is empty for the default partition, and for properties that do not vary by partition.
pub fn queue_key(path: &str, partition: &str, property: &str) -> String {
    if partition.is_empty() {
        format!("{KEY_PREFIX}.{path}.{property}")
    } else {
        format!("{KEY_PREFIX}.{path}.accessible-node-labels.{partition}.{property}")
    }
}
