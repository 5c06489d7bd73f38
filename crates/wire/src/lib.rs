//! Hadoop's messages, RPC, SASL and tokens.
//!
//! - [`messages`] are what travels. They convert to `heddle_model` types with `TryFrom`, which validates, and back
//!   with `From`. Messages that carry tokens are made by [`token::Issuer`].
//! - [`rpc`] has the server and the client, and [`protocol`] has each protocol's methods for both.
//! - [`sasl`] has the mechanisms by which they log in and protect a connection.
//! - [`token`] signs and verifies tokens, and reads and writes Hadoop's credentials.

mod direct;
mod exception;
pub mod messages;
pub mod protocol;
pub mod rpc;
pub mod sasl;
pub mod token;

pub mod convert;

pub use direct::Written;

/// Panics if the operating system has no randomness to give, since no key or nonce can then be made.
fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system gives random bytes");
    bytes
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() }
}
