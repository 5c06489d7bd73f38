//! The manager's deterministic core: applications, attempts, nodes and services, around the scheduler.
//!
//! It has no sockets, files, clock or locks, and no decision depends on hash order. See [`Cluster`] for the calling
//! order.

mod application;
mod audit;
mod builtin;
mod cluster;
mod container;
mod counts;
mod credentials;
mod events;
mod node;
mod outbox;
mod past;
mod prefetch;
mod record;
mod recovery;
pub mod service;
mod timers;
mod view;

pub use application::Allocated;
pub use cluster::Cluster;
pub use events::{Event, Subject};
pub use node::{DEFAULT_RACK, NodeOrigin};
pub use outbox::{Commit, CommitId, Effect, Launch};
pub use past::PastContainer;
pub use record::Record;
pub use view::{NodeReports, Refresh, View};

/// Masters and nodes echo the id of the last reply that they saw. It wraps to 0.
fn next_response_id(id: i32) -> i32 {
    id.wrapping_add(1) & i32::MAX
}

/// For walking a hash map, whose own order must decide nothing.
fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort_unstable();
    items
}

/// Empties a list that is filled at each call. It keeps its room, unless that was made for a far larger call.
fn recycle<T>(list: &mut Vec<T>) {
    let is_oversized = list.capacity() > 4 * list.len() + 4;
    list.clear();
    if is_oversized {
        list.shrink_to(list.capacity() / 2);
    }
}
