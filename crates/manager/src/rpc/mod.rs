//! The four RPC ports. Each turns messages into the core's commands, and its answers into messages.

mod admin;
mod availability;
mod client;
mod master;
mod tracker;

pub(crate) use admin::AdminPort;
pub(crate) use client::ClientPort;
use heddle_gate::{Gate, Port};
use heddle_model::settings::GuardedProtocol;
use heddle_model::{Caller, Refusal, RefusalKind};
use heddle_wire::rpc::{Accepts, Identity, Peer};
use heddle_wire::token::{ClusterSecret, Password};
pub(crate) use master::MasterPort;
pub(crate) use tracker::TrackerPort;

/// Lets in a caller that gives a name, or has proved one with a ticket or a token.
async fn admit(gate: &Gate, port: Port, peer: Peer<String>) -> Result<Caller, Refusal> {
    let socket = heddle_gate::Peer { local: peer.local, remote: peer.remote };
    let caller = match peer.identity {
        Identity::Token(user) => Ok(Caller { lacks_ticket: true, ..gate.caller(&user).await }),
        Identity::Kerberos { principal, acts_for } => {
            gate.admit_principal(port, socket, &principal, acts_for.as_deref()).await
        }
        Identity::Claimed { user, real_user: Some(real) } if real != user => {
            gate.act_for(&gate.admit(port, socket, Some(&real)).await?, socket, &user).await
        }
        Identity::Claimed { user, .. } => gate.admit(port, socket, Some(&user)).await,
    }?;
    let protocol = match port {
        Port::Client => GuardedProtocol::Client,
        Port::Tracker => GuardedProtocol::Tracker,
        Port::Admin => GuardedProtocol::Admin,
    };
    gate.check_policy(protocol, socket.address(), || caller.clone()).await?;
    Ok(Caller { address: Some(socket.address()), ..caller })
}

/// How the tracker and admin ports take `heddle.cluster-secret-file`, where there is one.
struct SecretLogin(Option<ClusterSecret>);

impl SecretLogin {
    fn of(gate: &Gate) -> Self {
        Self(gate.cluster_secret().map(ClusterSecret::new))
    }

    fn accepts(&self) -> Accepts {
        if self.0.is_some() { Accepts::TokensOrNames } else { Accepts::Names }
    }

    fn read_token(&self, identifier: &[u8]) -> Result<(String, Password), Refusal> {
        let missing = || RefusalKind::InvalidToken.because("the manager has no heddle.cluster-secret-file");
        self.0.as_ref().ok_or_else(missing)?.read_token(identifier)
    }
}
