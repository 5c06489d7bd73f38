//! Who may get in: listeners, callers and the guards of the web ports.
//!
//! Both daemons open every listener and admit every caller through one [`Gate`], so that the rules in
//! `docs/security.md` are written once. Tokens are not checked here: a connection that has proved one skips
//! [`Gate::admit`] and takes its [`Caller`](heddle_model::Caller) from [`Gate::caller`].

mod accounts;
mod admission;
pub mod audit;
mod kerberos;
mod listen;
mod owner;
mod pace;
mod secret;
mod tls;
mod web;

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, OnceLock};

use heddle_model::settings::AccessSettings;
use heddle_wire::rpc::Security;
use parking_lot::RwLock;

use crate::accounts::Accounts;
pub use crate::admission::Port;
use crate::kerberos::Realm;
pub use crate::kerberos::Role;
pub use crate::listen::BindError;
pub use crate::owner::Peer;
pub use crate::pace::{Account, Pacer, off_thread};
pub use crate::secret::SecretError;
use crate::tls::Tls;
pub use crate::tls::{Stream, trusted_certificates};
pub use crate::web::{
    Body, PROXY_MARK, Parameters, Segments, WebError, XmlRoot, configuration_router, install_log_control, with_refusals,
};

/// A daemon's doorkeeper. Clones share their state.
#[derive(Clone)]
pub struct Gate(Arc<Shared>);

struct Shared {
    settings: RwLock<Arc<AccessSettings>>,
    secret: Option<Vec<u8>>,
    accounts: Accounts,
    realm: OnceLock<Realm>,
    without_kerberos: Security,
    token_check: OnceLock<web::TokenCheck>,
    tls: Tls,
    pacer: Pacer<(Arc<str>, Option<IpAddr>)>,
    /// Lower case. What the web ports answer to, besides addresses and `heddle.web.host-names`.
    host_names: RwLock<BTreeSet<String>>,
    listeners: RwLock<Vec<SocketAddr>>,
}

impl Gate {
    /// Reads the cluster secret and the key store, if the settings call for them.
    pub fn new(settings: &AccessSettings) -> Result<Gate, SecretError> {
        let gate = Gate(Arc::new(Shared {
            settings: RwLock::new(Arc::new(settings.clone())),
            secret: settings.cluster_secret_file.as_deref().map(secret::read).transpose()?,
            accounts: Accounts::default(),
            realm: OnceLock::new(),
            without_kerberos: Security::new(settings.kerberos.protections, None),
            token_check: OnceLock::new(),
            tls: Tls::new(&settings.tls)?,
            pacer: Pacer::default(),
            host_names: RwLock::default(),
            listeners: RwLock::default(),
        }));
        gate.answer_to("localhost");
        if let Ok(name) = nix::unistd::gethostname() {
            gate.answer_to(&name.to_string_lossy());
        }
        Ok(gate)
    }

    /// Applies new settings to later calls, and forgets users' groups. The secret and Kerberos stay as at the start.
    pub fn refresh(&self, settings: &AccessSettings) {
        let mut current = self.0.settings.write();
        let (shared_account, kerberos) = (current.shared_account, current.kerberos.clone());
        *current = Arc::new(AccessSettings { shared_account, kerberos, ..settings.clone() });
        self.0.accounts.forget();
    }

    /// From now on, other local accounts are kept out: a node would run their jobs with its own rights.
    pub fn share_account(&self) {
        let mut current = self.0.settings.write();
        if !current.shared_account {
            Arc::make_mut(&mut current).shared_account = true;
        }
    }

    /// The content of `heddle.cluster-secret-file`.
    pub fn cluster_secret(&self) -> Option<&[u8]> {
        self.0.secret.as_deref()
    }

    /// Lets the web ports answer to a name that the daemon gives out but does not bind.
    pub fn answer_to(&self, host: &str) {
        self.0.host_names.write().insert(host.to_ascii_lowercase());
    }

    fn answers_to(&self, host: &str) -> bool {
        self.0.host_names.read().contains(&host.to_ascii_lowercase())
            || self.settings().web_host_names.iter().any(|name| name.eq_ignore_ascii_case(host))
    }

    fn settings(&self) -> Arc<AccessSettings> {
        self.0.settings.read().clone()
    }
}
