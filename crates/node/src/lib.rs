//! The NodeManager daemon: it runs containers for a manager, Heddle's or stock YARN's.
//!
//! - `tracker` talks to the manager, `service` to masters, and `web` to people and tools.
//! - `holdings` admits and lets go of containers; one task drives each `container`, and one sees out each
//!   `application`.
//! - `localize` fetches and caches files, `logs` reads, caps and uploads logs, and `shuffle` serves maps' output.
//! - `folders` and `health` watch the disks, and `monitor` measures containers.
//! - `account` and `helper` give work for a user that user's rights.
//! - `state` and `journal` hold what a restarted daemon needs in order to be the same node.
//!
//! A program that embeds a node calls [`run_helper_if_asked`] and `heddle_contain::serve_keepers_if_asked` first.

mod account;
mod application;
mod auxiliary;
mod container;
mod daemon;
mod disk;
mod folders;
mod health;
mod helper;
mod holdings;
mod host;
mod journal;
mod latency;
mod localize;
mod logs;
mod monitor;
mod readiness;
mod service;
mod shuffle;
mod state;
mod tokens;
mod tracker;
mod web;

use std::time::SystemTime;

use heddle_model::Timestamp;

pub use crate::daemon::{Containers, Node, Options, StartError};
pub use crate::disk::remove;
pub use crate::helper::run_helper_if_asked;
pub use crate::state::end_abandoned_containers;

fn now() -> Timestamp {
    SystemTime::now().into()
}

async fn sleep_until(time: Timestamp) {
    let pause = time.since(now());
    if !pause.is_zero() {
        tokio::time::sleep(pause).await;
    }
}

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config { cases, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() }
}
