//! The ResourceManager daemon: RPC, REST, pages and the store, around the deterministic core.

mod clock;
mod commands;
mod daemon;
mod engine;
mod keys;
mod lane;
mod latency;
mod launcher;
mod office;
mod queues;
mod retention;
mod rpc;
mod service;
mod storage;
mod succession;
mod tenure;
mod term;
mod tokens;
mod topology;
mod web;

pub use daemon::{Manager, StartError};
pub use storage::{CopyError, StatePlace};
