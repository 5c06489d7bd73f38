//! How a daemon's ports have callers prove themselves, and protect what they then say.

use std::net::IpAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use heddle_kerberos::Keytab;
use heddle_model::settings::Protections;

const MOST_MISMATCHES: usize = 256;

#[derive(Debug)]
pub struct Security {
    pub(super) protections: Protections,
    pub(super) keytab: Option<Keytab>,
    /// The principals that last hung up on seeing the levels of protection, oldest first.
    mismatches: Mutex<Vec<(String, IpAddr)>>,
}

impl Security {
    /// With a keytab, callers that show no token prove their names with Kerberos.
    pub const fn new(protections: Protections, keytab: Option<Keytab>) -> Self {
        Self { protections, keytab, mismatches: Mutex::new(Vec::new()) }
    }

    /// No Kerberos, and no protection after the greeting.
    pub fn plain() -> &'static Self {
        static PLAIN: Security = Security::new(Protections::AUTHENTICATION, None);
        &PLAIN
    }

    pub fn protections(&self) -> Protections {
        self.protections
    }

    pub fn keytab(&self) -> Option<&Keytab> {
        self.keytab.as_ref()
    }

    /// A Java client that has none of the offered levels hangs up, and tries again in silence for many minutes. So its
    /// next try is offered every level, and is then refused with the cause, which it does not retry.
    pub(super) fn note_mismatch(&self, principal: &str, address: IpAddr) {
        let mut mismatches = self.mismatches();
        if mismatches.len() == MOST_MISMATCHES {
            mismatches.remove(0);
        }
        mismatches.push((principal.to_owned(), address));
    }

    pub(super) fn levels_for(&self, principal: &str, address: IpAddr) -> Protections {
        let mut mismatches = self.mismatches();
        let noted = mismatches.iter().position(|noted| noted.0 == principal && noted.1 == address);
        noted.map(|index| mismatches.remove(index)).map_or(self.protections, |_| Protections::ALL)
    }

    fn mismatches(&self) -> MutexGuard<'_, Vec<(String, IpAddr)>> {
        self.mismatches.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
