//! Hadoop's SASL methods. Each mechanism is a module without I/O, which `rpc` drives.

pub mod digest;
mod digest_layer;
pub mod gssapi;

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use heddle_model::settings::{Protection, Protections};
use heddle_model::{Refusal, RefusalKind};

use crate::messages::SaslMethod;

pub const SIMPLE: &str = "SIMPLE";
pub const TOKEN: &str = "TOKEN";
pub const KERBEROS: &str = "KERBEROS";

/// Hadoop's name for both the realm and the server in the token method.
const DEFAULT_NAME: &str = "default";

/// Signs, and perhaps encrypts, each piece of a connection's two streams. After an error it is of no further use.
pub trait Protect: Send {
    fn wrap(&mut self, plain: &[u8]) -> Result<Vec<u8>, Refusal>;
    fn unwrap(&mut self, wrapped: &[u8]) -> Result<Vec<u8>, Refusal>;
}

/// Shared by the two directions of a connection.
pub type Layer = Arc<Mutex<dyn Protect>>;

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

/// `server` is the server's principal, which clients compare with the one that they expect.
pub fn kerberos_method(server: &str) -> SaslMethod {
    let server = heddle_kerberos::Principal::parse(server);
    SaslMethod {
        method: KERBEROS.to_owned(),
        mechanism: "GSSAPI".to_owned(),
        protocol: server.map(|server| server.first.to_owned()),
        server_id: server.map(|server| server.host.unwrap_or_default().to_owned()),
        challenge: None,
    }
}

/// The strongest level that both sides have.
pub fn agree(server: Protections, client: Protections) -> Result<Protection, Refusal> {
    server.iter().filter(|level| client.contains(*level)).last().ok_or_else(|| {
        let message = format!("hadoop.rpc.protection is \"{server}\" on the server, and \"{client}\" on the client");
        RefusalKind::AccessDenied.because(message)
    })
}
