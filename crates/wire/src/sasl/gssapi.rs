//! Kerberos as a SASL mechanism (RFC 4752). Once the two sides know each other, the server offers its levels of
//! protection and the client picks one, each in a signed message.

use std::sync::{Arc, Mutex};

use heddle_kerberos::Context;
use heddle_model::settings::{Protection, Protections};
use heddle_model::{Refusal, RefusalKind};

use super::{Layer, Protect};

/// What each side says that it can take at once. Hadoop's own peers send more, and Heddle takes it.
const BUFFER_BYTES: u32 = 1 << 16;

/// Runs work that reads a keytab or may wait for the KDC.
pub async fn with_kerberos<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, heddle_kerberos::Error> + Send + 'static,
) -> Result<T, Refusal> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.map_err(|_| RefusalKind::Unavailable.because("the daemon is stopping"))?.map_err(refusal)
}

pub fn refusal(cause: heddle_kerberos::Error) -> Refusal {
    RefusalKind::AccessDenied.because(format!("Kerberos: {cause}"))
}

/// The server's offer, or the client's choice.
pub fn write_levels(context: &mut Context, levels: Protections) -> Result<Vec<u8>, Refusal> {
    let size = if levels == Protections::AUTHENTICATION { 0 } else { BUFFER_BYTES };
    context.wrap(&(u32::from(levels.bits()) << 24 | size).to_be_bytes(), false).map_err(refusal)
}

/// A name that may follow the levels is not read: Hadoop asks to act for another in the connection's context.
pub fn read_levels(context: &mut Context, wrapped: &[u8]) -> Result<Protections, Refusal> {
    match context.unwrap(wrapped, false).map_err(refusal)?[..] {
        [bits, _, _, _, ..] => Ok(Protections::from_bits(bits)),
        _ => Err(RefusalKind::Invalid.because("bad GSSAPI message: the levels of protection are cut short")),
    }
}

pub fn layer(context: Context, level: Protection) -> Option<Layer> {
    let private = level == Protection::Privacy;
    (level != Protection::Authentication).then(|| Arc::new(Mutex::new(Established { context, private })) as Layer)
}

struct Established {
    context: Context,
    private: bool,
}

impl Protect for Established {
    fn wrap(&mut self, plain: &[u8]) -> Result<Vec<u8>, Refusal> {
        self.context.wrap(plain, self.private).map_err(refusal)
    }

    fn unwrap(&mut self, wrapped: &[u8]) -> Result<Vec<u8>, Refusal> {
        self.context.unwrap(wrapped, self.private).map_err(refusal)
    }
}
