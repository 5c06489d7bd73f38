//! Hadoop's SASL methods. Each mechanism is a module without I/O, which `rpc` drives.

pub mod digest;

use bytes::Bytes;

use crate::messages::SaslMethod;

pub const SIMPLE: &str = "SIMPLE";
pub const TOKEN: &str = "TOKEN";

/// Hadoop's name for both the realm and the server in the token method.
const DEFAULT_NAME: &str = "default";

pub fn simple_method() -> SaslMethod {
    SaslMethod { method: SIMPLE.to_owned(), ..Default::default() }
}

pub fn token_method(challenge: Option<Bytes>) -> SaslMethod {
    SaslMethod {
        method: TOKEN.to_owned(),
        mechanism: "DIGEST-MD5".to_owned(),
        protocol: Some(String::new()),
        server_id: Some(DEFAULT_NAME.to_owned()),
        challenge,
    }
}
