//! The server, the client, the tokens and the conversions, through the crate's public interface.

mod bad_frames;
mod conversions;
mod fixture;
mod protection;
mod reports;
mod rpc;
mod tokens;
