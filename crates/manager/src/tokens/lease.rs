//! One token that the manager keeps alive, and the calls to its issuer.

use std::io::{self, ErrorKind};
use std::time::Duration;

use heddle_files::{Access, Location, tokens};
use heddle_model::{Caller, Delegation, RefusalKind, Secret, Timestamp};
use heddle_wire::messages::Token;
use heddle_wire::token::{Credentials, DELEGATION_KIND, HDFS_KIND, read_delegation, read_hdfs_delegation};
use tokio::sync::Semaphore;

use crate::engine::Engine;

/// Long enough for a name node to fail over.
const PATIENCE: Duration = Duration::from_secs(60);
/// After a restart every application's tokens are renewed, which must not swamp a name node.
const MOST_CALLS: usize = 64;

#[derive(Clone)]
pub(super) struct Lease {
    pub token: Token,
    pub says: Delegation,
}

impl Lease {
    /// `None` for a token that nobody may renew, or of a kind that the manager cannot.
    pub fn of(token: Token) -> Option<Self> {
        let says = match &*token.kind {
            kind if kind == HDFS_KIND.as_bytes() => read_hdfs_delegation(&token.identifier),
            kind if kind == DELEGATION_KIND.as_bytes() => read_delegation(&token.identifier).ok(),
            _ => None,
        };
        says.filter(|says| !says.renewer.is_empty()).map(|says| Self { token, says })
    }

    pub fn all_in(credentials: &Secret) -> Vec<Self> {
        Credentials::read(credentials).unwrap_or_default().tokens.into_values().filter_map(Self::of).collect()
    }

    /// The same for copies of one token, and for no other.
    pub fn key(&self) -> String {
        self.token.to_text()
    }

    pub fn is_of_hdfs(&self) -> bool {
        self.token.kind == HDFS_KIND
    }

    fn for_hdfs(&self) -> tokens::Token {
        let Token { identifier, password, service, .. } = &self.token;
        tokens::Token::new(identifier.to_vec(), password.to_vec(), HDFS_KIND, service)
    }
}

impl std::fmt::Display for Lease {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} {} for {:.200?}", self.token.kind.escape_ascii(), self.says.sequence, self.token.service)
    }
}

/// Calls tokens' issuers as the manager. An error of the kind `PermissionDenied` is final.
pub(super) struct Issuers {
    access: Access,
    turns: Semaphore,
}

impl Issuers {
    pub fn new(access: Access) -> Self {
        Self { access, turns: Semaphore::new(MOST_CALLS) }
    }

    /// Gives the new expiry.
    pub async fn renew(&self, engine: &Engine, lease: &Lease) -> io::Result<Timestamp> {
        if lease.is_of_hdfs() {
            return self.in_turn(tokens::renew(&lease.for_hdfs(), &self.access)).await.map(Timestamp);
        }
        engine.renew_token(&Caller::named(&self.access.user), &lease.token).await.map_err(|refusal| {
            let may_pass = refusal.kind == RefusalKind::Unavailable;
            io::Error::new(if may_pass { ErrorKind::Other } else { ErrorKind::PermissionDenied }, refusal)
        })
    }

    pub async fn cancel(&self, engine: &Engine, lease: &Lease) -> io::Result<()> {
        if lease.is_of_hdfs() {
            return self.in_turn(tokens::cancel(&lease.for_hdfs(), &self.access)).await;
        }
        engine.cancel_token(&Caller::named(&self.access.user), &lease.token).await.map_err(io::Error::other)
    }

    pub async fn fetch(&self, place: &Location, owner: &str) -> io::Result<Vec<Lease>> {
        let lease = |token: tokens::Token| {
            let (identifier, password) = (token.identifier().to_vec().into(), token.password().to_vec().into());
            Lease::of(Token { identifier, password, kind: HDFS_KIND.into(), service: token.service().to_owned() })
        };
        Ok(self.in_turn(tokens::fetch(place, owner, &self.access)).await?.into_iter().filter_map(lease).collect())
    }

    async fn in_turn<T>(&self, call: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        let _turn = self.turns.acquire().await;
        // Boxed, so that a waiting lease does not keep the room that a call needs.
        tokio::time::timeout(PATIENCE, Box::pin(call)).await?
    }
}
