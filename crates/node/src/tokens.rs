//! Delegation tokens on a node: those that the manager has fetched for applications, and those of web callers.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Weak};

use futures_util::TryFutureExt;
use heddle_model::settings::Address;
use heddle_model::{ApplicationId, Refusal, RefusalKind, Secret};
use heddle_wire::convert::required;
use heddle_wire::messages::{HeartbeatResponse, Token, TokenRequest};
use heddle_wire::protocol::{tracker, tracker_extension};
use heddle_wire::rpc::{Connection, RpcError};
use heddle_wire::token::Credentials;

use crate::host::Host;

/// They take the place of an application's own, which can be renewed only so often. A restarted node is sent them again.
#[derive(Default)]
pub struct FetchedTokens {
    pub version: Option<i64>,
    by_application: BTreeMap<ApplicationId, Credentials>,
}

impl FetchedTokens {
    /// A manager sends all or, to a node that has their version, none.
    pub fn learn(&mut self, response: &mut HeartbeatResponse) {
        if response.credentials_version != self.version || !response.credentials.is_empty() {
            let entries = response.credentials.drain(..).filter_map(|entry| {
                let credentials = Credentials::read(&Secret(entry.credentials?)).ok()?;
                Some((required(entry.application_id, "application id").ok()?, credentials))
            });
            *self = Self { by_application: entries.collect(), version: response.credentials_version };
        }
    }

    pub fn laid_over(&self, id: ApplicationId, own: Secret) -> io::Result<Secret> {
        self.by_application
            .get(&id)
            .map_or(Ok(own.clone()), |fetched| fetched.laid_over(&own))
            .map_err(io::Error::other)
    }
}

impl Host {
    /// Opens the tracker's port of `manager`.
    pub async fn connect(&self, manager: &Address) -> Result<Connection, RpcError> {
        let login = self.gate.login_to_manager(&manager.host, self.daemon_user.clone());
        Connection::open_protected(manager.pair(), tracker::NAME, &login, self.gate.security().protections()).await
    }
}

/// Only a manager knows whether one of its tokens is good, so the web port asks each in turn.
pub fn check_with_managers(host: &Arc<Host>) {
    let weak = Arc::downgrade(host);
    host.gate.check_tokens_with(move |token, _| check(weak.clone(), token).err_into());
}

async fn check(host: Weak<Host>, token: Token) -> Result<(), Refusal> {
    let mut refusal = RefusalKind::Unavailable.because("the node is stopping");
    let (host, request) = (host.upgrade().ok_or_else(|| refusal.clone())?, TokenRequest { token: Some(token) });
    for manager in &host.settings.managers {
        let call = async { tracker_extension::check_delegation_token(&host.connect(manager).await?, &request).await };
        refusal = match call.await.map_err(Refusal::from) {
            Err(Refusal { kind, message }) if kind != RefusalKind::InvalidToken => {
                RefusalKind::Unavailable.because(format!("the manager at {manager} cannot check the token: {message}"))
            }
            verdict => return verdict.map(drop),
        };
    }
    Err(refusal)
}
