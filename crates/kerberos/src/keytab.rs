//! A daemon's principal and the file with its keys.
//!
//! The file is read for each new connection, so new keys take effect at once. Tickets are kept in memory, and the
//! library logs in again whenever one is past half its life.

use std::path::Path;
use std::sync::Arc;

use crate::gss::{Context, Credential, Mechanism, Name, Usage};
use crate::{Error, WEB_SERVICE};

#[derive(Clone, Debug)]
pub struct Keytab {
    /// With its realm, or the bare web service for that of any host.
    principal: Arc<str>,
    file: Arc<str>,
}

impl Keytab {
    /// Checks that `file` has keys for `principal`, without asking the KDC.
    pub fn open(principal: &str, file: &Path) -> Result<Self, Error> {
        Self::checked(&Name::principal(principal)?.completed()?, file)
    }

    /// Accepts callers of every `HTTP/host` that `file` has keys for.
    pub fn open_for_any_web_host(file: &Path) -> Result<Self, Error> {
        Self::checked(WEB_SERVICE, file)
    }

    fn checked(principal: &str, file: &Path) -> Result<Self, Error> {
        let keytab = Self { principal: principal.into(), file: format!("FILE:{}", file.display()).into() };
        let failed =
            |cause: &dyn std::fmt::Display| Error(format!("no keys of {principal} in {}: {cause}", file.display()));
        // The library says of an unreadable file that it does not exist or is empty.
        std::fs::File::open(file).map_err(|error| failed(&error))?;
        keytab.acceptor().map_err(|error| failed(&error))?;
        Ok(keytab)
    }

    pub fn principal(&self) -> &str {
        &self.principal
    }

    /// The keytab, as the library names it.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// Where this principal's tickets are kept, as the library names it.
    pub fn ticket_cache(&self) -> String {
        format!("MEMORY:heddle-{}", self.principal)
    }

    /// A context for a caller over SASL.
    pub fn acceptor(&self) -> Result<Context, Error> {
        self.accepting(Mechanism::Kerberos)
    }

    /// A context for a caller over HTTP.
    pub fn web_acceptor(&self) -> Result<Context, Error> {
        self.accepting(Mechanism::Spnego)
    }

    /// A context for calling the principal `server`.
    pub fn initiator(&self, server: &str) -> Result<Context, Error> {
        let places = [(c"client_keytab", &*self.file), (c"ccache", &self.ticket_cache())];
        let credential = Credential::acquire(&self.name()?, Usage::Initiate, Mechanism::Kerberos, &places)
            .map_err(|cause| Error(format!("cannot log in as {}: {cause}", self.principal)))?;
        Ok(Context::initiating(Some(credential), Name::principal(server)?, Mechanism::Kerberos))
    }

    fn accepting(&self, mechanism: Mechanism) -> Result<Context, Error> {
        Credential::acquire(&self.name()?, Usage::Accept, mechanism, &[(c"keytab", &self.file)]).map(Context::accepting)
    }

    fn name(&self) -> Result<Name, Error> {
        if *self.principal == *WEB_SERVICE { Name::service(WEB_SERVICE) } else { Name::principal(&self.principal) }
    }
}
