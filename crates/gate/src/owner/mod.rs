//! Which account owns the other end of a TCP connection, when that end is on this machine.
//!
//! The answer comes from the kernel and never from the peer. In doubt there is no owner.

#[cfg(target_os = "linux")]
mod sock_diag;

#[cfg(any(test, not(target_os = "linux")))]
mod lsof;

use std::net::{IpAddr, SocketAddr};

use nix::unistd::Uid;
use tokio::net::TcpStream;

/// The two ends of an accepted connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Peer {
    /// The daemon's end.
    pub local: SocketAddr,
    /// The caller's end.
    pub remote: SocketAddr,
}

impl Peer {
    /// The ends of `stream`.
    pub fn of(stream: &TcpStream) -> std::io::Result<Peer> {
        Ok(Peer { local: stream.local_addr()?, remote: stream.peer_addr()? })
    }

    /// The caller's address; IPv4 even if it reached an IPv6 listener.
    pub fn address(&self) -> IpAddr {
        self.remote.ip().to_canonical()
    }

    /// The account whose open socket is the caller's end.
    pub(crate) async fn owner(self) -> Option<Uid> {
        let canonical = |end: SocketAddr| SocketAddr::new(end.ip().to_canonical(), end.port());
        let (local, remote) = (canonical(self.local), canonical(self.remote));
        #[cfg(target_os = "linux")]
        let found = sock_diag::owner(remote, local);
        #[cfg(not(target_os = "linux"))]
        let found = lsof::owner(remote, local).await;
        found.inspect_err(|error| tracing::warn!(%remote, %error, "cannot look up a socket's owner")).ok().flatten()
    }
}
