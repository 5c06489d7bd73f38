//! The daemon's certificate. A renewed one is taken up without a restart.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use heddle_model::settings::TlsSettings;
use parking_lot::Mutex;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::provider;
use super::store::Store;
use crate::SecretError;

const KEY: &str = "ssl.server.keystore.location";

#[derive(Debug)]
pub(super) struct Identity {
    path: PathBuf,
    settings: TlsSettings,
    /// When the file had last been changed at the last try to read it, and the last good content.
    current: Mutex<(Option<SystemTime>, Arc<CertifiedKey>)>,
}

impl Identity {
    pub(super) fn load(settings: &TlsSettings) -> Result<Self, SecretError> {
        let unset = || SecretError::new(KEY, format_args!("is not set in {}, and TLS needs it", settings.server_file));
        let path = settings.key_store.clone().ok_or_else(unset)?;
        let current = Mutex::new((changed_at(&path), read(&path, settings)?));
        Ok(Self { path, settings: settings.clone(), current })
    }
}

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let (changed_at, mut current) = (changed_at(&self.path), self.current.lock());
        if std::mem::replace(&mut current.0, changed_at) != changed_at {
            match read(&self.path, &self.settings) {
                Ok(renewed) => current.1 = renewed,
                Err(error) => tracing::warn!("keeping the earlier certificate: {error}"),
            }
        }
        Some(current.1.clone())
    }
}

fn changed_at(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|file| file.modified()).ok()
}

fn read(path: &Path, settings: &TlsSettings) -> Result<Arc<CertifiedKey>, SecretError> {
    let (password, key_password) = (&settings.key_store_password.0, &settings.key_password.0);
    let key_password = if key_password.is_empty() { password } else { key_password };
    let identity = Store::open(path, password).and_then(|store| store.identity(key_password));
    let (key, chain) = identity.map_err(|problem| SecretError::in_file(KEY, path, problem))?;
    let unfit =
        |cause| format!("it needs an RSA key of 2048 bits or more, or an EC key, with its certificate ({cause})");
    let certified = CertifiedKey::from_der(chain, key, &provider());
    certified.map(Arc::new).map_err(|cause| SecretError::in_file(KEY, path, unfit(cause)))
}
