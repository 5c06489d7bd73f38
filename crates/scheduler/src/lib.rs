//! The capacity scheduler: queues, limits, placement, reservations, preemption and reasons.
//!
//! [`Scheduler`] is a deterministic core. It has no I/O, clock or randomness: events and the time go in, and
//! [`Decision`]s come out.
//!
//! Each partition has a tree of *accounts*: queues, then the users of a leaf, then their applications. An account holds
//! the usage of everything beneath it, and ranks those of its children that have demand, together with the smallest ask
//! in each range of ranks. Choosing the next ask is one descent that skips whatever cannot fit the free room, a queue's
//! maximum or a user's limit, so demand that those block costs nothing. An ask that only its own restrictions block
//! leaves the ranking, and sleeps until a node or tag that matters to it changes.

#![warn(missing_docs, clippy::iter_over_hash_type)]

mod account;
mod activation;
mod application;
mod container;
mod demand;
mod index;
mod interface;
mod limits;
mod node;
mod partition;
mod preemption;
mod prefetch;
mod queue;
mod read;
mod reservation;
mod scheduler;
mod vector;

pub use interface::*;
pub use partition::check_label_name;
pub use prefetch::{PREFETCHED_CONTAINERS, prefetch, prefetch_after};
pub use queue::validate;
pub use scheduler::Scheduler;
