//! Kerberos through the system's GSSAPI library, and Hadoop's rules for principals' names.
//!
//! The library is loaded at its first use, so a machine without it runs everything but Kerberos. Whatever makes a
//! [`Context`] reads files and may wait for the KDC or DNS, so it belongs on a thread that may block.

mod gss;
mod keytab;
mod principal;
mod rules;

pub use gss::Context;
use gss::{Credential, Mechanism, Name};
pub use keytab::Keytab;
pub use principal::{Principal, host_name, with_host};
pub use rules::NameRules;

/// The service of every web port's principal.
const WEB_SERVICE: &str = "HTTP";

/// What failed, in the library's own words where it has some. It never holds a key or a ticket.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// The realm of `krb5.conf` that a name without one is in.
pub fn default_realm() -> Result<String, Error> {
    let completed = Name::principal("anyone")?.completed()?;
    Ok(completed.rsplit_once('@').map_or("", |(_, realm)| realm).to_owned())
}

/// A SPNEGO token for the web ports of `host`, from the ticket that `kinit` got.
pub fn web_token(host: &str) -> Result<Vec<u8>, Error> {
    let target = Name::service(&format!("{WEB_SERVICE}@{}", host_name(host)))?;
    // SPNEGO's own message for a missing ticket does not say what is missing.
    Credential::of_user()?;
    Context::initiating(None, target, Mechanism::Spnego).step(&[])
}
