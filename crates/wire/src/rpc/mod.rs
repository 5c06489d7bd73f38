//! Hadoop RPC, version 9.
//!
//! A connection opens with a preamble, then SASL if the client wants it, then a context that names the user. After
//! that, calls flow one way and replies the other, in any order, matched by call id.

mod call;
mod client;
mod frame;
mod greeting;
mod login;
mod server;
mod service;
mod session;

pub use call::{Call, Reply};
pub use client::{Connection, RpcError};
pub use login::Login;
pub use server::{Limits, Server, Visitor};
pub use service::{Accepts, DenialLog, Identity, Peer, Service};
