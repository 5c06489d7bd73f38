//! Ids, resources, states, settings and records shared by all of Heddle.
//!
//! Everything here is plain data: no I/O, no clock and no knowledge of wire formats.

mod access;
mod ask;
mod container;
mod delegation;
mod filter;
mod ids;
mod launch;
mod links;
mod log_policy;
mod master;
pub mod queue;
mod record;
mod refusal;
mod report;
mod resource;
mod secret;
pub mod service;
pub mod settings;
mod state;
mod submission;
mod tally;
mod time;
mod timers;
mod tracker;
mod unit;
mod wildcard;

pub use access::*;
pub use ask::*;
pub use container::*;
pub use delegation::*;
pub use filter::*;
pub use ids::*;
pub use launch::*;
pub use links::*;
pub use log_policy::*;
pub use master::*;
pub use record::*;
pub use refusal::*;
pub use report::*;
pub use resource::*;
pub use secret::*;
pub use state::*;
pub use submission::*;
pub use tally::*;
pub use time::*;
pub use timers::Timers;
pub use tracker::*;
pub use unit::*;
pub use wildcard::*;
