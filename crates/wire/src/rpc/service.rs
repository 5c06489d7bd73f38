//! What a daemon implements to serve a port.

use std::net::{IpAddr, SocketAddr};

use heddle_model::{Refusal, RefusalKind};

use super::{Call, Reply, Security};
use crate::token::Password;

/// The ways in which a port lets callers say who they are. Where its [`Security`] has a keytab, names must be proved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accepts {
    Tokens,
    Names,
    TokensOrNames,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Identity<T> {
    /// Only what the caller says. `real_user` is present when it says that it acts for `user`.
    Claimed { user: String, real_user: Option<String> },
    /// The caller has proved that it is this principal. `acts_for` is another name that it gives, which may be a
    /// principal's too.
    Kerberos { principal: String, acts_for: Option<String> },
    /// The caller has proved that it holds this token.
    Token(T),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer<T> {
    pub remote: SocketAddr,
    pub local: SocketAddr,
    pub identity: Identity<T>,
}

pub type DenialLog = fn(user: Option<&str>, address: Option<IpAddr>, action: &str, cause: &str);

/// For each connection the server calls `read_token` if a token is shown, then `admit`, then `call` for each call.
pub trait Service: Send + Sync + 'static {
    /// What a token's identifier says.
    type Token: Send;
    /// What is known about an admitted connection.
    type Session: Send + Sync;

    /// Hears of each login and call that is denied.
    const DENIAL_LOG: DenialLog = |_, _, _, _| {};

    fn accepts(&self) -> Accepts;

    /// Whom a denial is put down to.
    fn user(_session: &Self::Session) -> Option<&str> {
        None
    }

    fn security(&self) -> &Security;

    /// Reads an identifier that is not proved yet, and gives the password that its rightful holder has.
    fn read_token(&self, _identifier: &[u8]) -> Result<(Self::Token, Password), Refusal> {
        Err(RefusalKind::InvalidToken.because("this port takes no tokens"))
    }

    /// A refusal is sent to the peer, and ends the connection.
    fn admit(&self, peer: Peer<Self::Token>) -> impl Future<Output = Result<Self::Session, Refusal>> + Send;

    /// Usually a protocol's `dispatch`.
    ///
    /// A connection's calls begin in the order sent, on that connection's task, so they must not block. If the caller
    /// hangs up they still run to their end, for up to `Limits::patience`.
    fn call(&self, session: &Self::Session, call: Call) -> impl Future<Output = Reply> + Send;
}
