//! Opening listeners. None is wider than loopback unless the operator has said whom to trust, or requires Kerberos.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};

use tokio::net::{TcpListener, TcpSocket};

use crate::Gate;

/// Thousands of nodes reconnect at once after a restart. The kernel lowers this to its own limit.
const BACKLOG: u32 = 16_384;

/// Why a listener could not be opened. Each names the key that chose the address.
#[derive(Debug, thiserror::Error)]
pub enum BindError {
    #[error("{key}: cannot find the address of {host:?}")]
    UnknownHost { key: String, host: String, source: io::Error },
    #[error(
        "{key} is {address}, which other machines can reach, and nothing says whom to trust. To let in every user of \
         some networks, add this to yarn-site.xml, with your own networks:\n  \
         <property><name>heddle.trusted-networks</name><value>{suggestion}</value></property>"
    )]
    Open { key: String, address: SocketAddr, suggestion: String },
    #[error("{address} is in use by another program; stop it, or choose another port with {key}")]
    InUse { key: String, address: SocketAddr },
    #[error("{address} is not an address of this machine; correct {key}")]
    Foreign { key: String, address: SocketAddr },
    #[error("cannot listen on {address} ({key})")]
    Other { key: String, address: SocketAddr, source: io::Error },
}

impl Gate {
    /// Listens on `host` and `port` (0 for any), which the setting `key` chose. The web ports will answer to `host`.
    /// Call it inside a runtime.
    pub fn bind(&self, key: &str, host: &str, port: u16) -> Result<TcpListener, BindError> {
        let key = key.to_owned();
        let address = match resolve(host, port) {
            Ok(address) => address,
            Err(source) => return Err(BindError::UnknownHost { key, host: host.to_owned(), source }),
        };
        if !address.ip().is_loopback() && self.settings().trusted_networks.is_empty() && !self.has_kerberos() {
            return Err(BindError::Open { key, address, suggestion: network_around(address.ip()) });
        }
        self.answer_to(host);
        let remember = |listener: &TcpListener| {
            self.0.listeners.write().extend(listener.local_addr());
        };
        listen(address).inspect(remember).map_err(|source| match source.kind() {
            io::ErrorKind::AddrInUse => BindError::InUse { key, address },
            io::ErrorKind::AddrNotAvailable => BindError::Foreign { key, address },
            _ => BindError::Other { key, address, source },
        })
    }

    /// Whether a connection to `target` would reach one of the listeners that this gate has opened.
    pub fn is_listening_at(&self, target: SocketAddr) -> bool {
        let address = target.ip().to_canonical();
        // Only an address of this machine can be bound.
        let is_local = || std::net::UdpSocket::bind((address, 0)).is_ok();
        self.0
            .listeners
            .read()
            .iter()
            .any(|own| own.port() == target.port() && (own.ip() == address || own.ip().is_unspecified() && is_local()))
    }
}

/// Prefers IPv4, as Hadoop's clients do.
fn resolve(host: &str, port: u16) -> io::Result<SocketAddr> {
    let addresses = (host.trim_matches(['[', ']']), port).to_socket_addrs()?;
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| io::ErrorKind::NotFound.into())
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

fn network_around(address: IpAddr) -> String {
    let address = if address.is_unspecified() { Ipv4Addr::new(10, 0, 0, 0).into() } else { address };
    ipnet::IpNet::new_assert(address, if address.is_ipv4() { 24 } else { 64 }).trunc().to_string()
}
