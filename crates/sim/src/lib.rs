//! Drives the real cluster core in simulated time, under a seeded workload and seeded faults.
//!
//! A run has two phases. In the first, calls are lost and repeated, nodes vanish, queues are refreshed and the manager
//! crashes, and the checks run after every step. In the second the faults stop, and all work must finish and leave
//! nothing behind. The same seed gives the same run.

mod client;
mod faults;
mod manager;
mod master;
mod node;
mod service;
mod site;
mod world;

pub use world::{Failure, Run, Sabotage, Summary};
