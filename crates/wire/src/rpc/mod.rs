//! Hadoop RPC, version 9.
//!
//! A connection opens with a preamble, then SASL if the client wants it, then a context that names the user. After
//! that, calls flow one way and replies the other, in any order, matched by call id. If SASL agreed on integrity
//! or privacy, all that follows it is wrapped.

mod call;
mod client;
mod frame;
mod greeting;
mod login;
mod security;
mod server;
mod service;
mod session;
mod wrapping;

pub use call::{Call, Reply};
pub use client::{Connection, RpcError};
pub use login::Login;
pub use security::Security;
pub use server::{Limits, Server, Visitor};
pub use service::{Accepts, DenialLog, Identity, Peer, Service};
