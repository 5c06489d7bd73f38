//! Ports that stay free until their daemon binds them, and while it restarts.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result};

use crate::network::Host;

/// Below the ports that the kernel gives to outgoing connections, and above those of Hadoop, Spark and services' instances.
const CANDIDATES: Range<u32> = 30_000..32_768;

/// A claim on a TCP port, shown as `ADDRESS:PORT`.
#[derive(Debug)]
pub struct Port {
    ip: Ipv4Addr,
    number: u16,
    /// Holding the UDP port of the same number keeps other test processes away, and leaves the TCP port free.
    _claim: UdpSocket,
}

impl Port {
    /// A port of 127.0.0.1.
    pub fn free() -> Result<Self> {
        Self::free_on(None)
    }

    /// A port of a host's address, or else of 127.0.0.1.
    pub fn free_on(host: Option<&Host>) -> Result<Self> {
        let ip = host.map_or(Ipv4Addr::LOCALHOST, Host::address);
        static TRIED: AtomicU32 = AtomicU32::new(0);
        let count = CANDIDATES.end - CANDIDATES.start;
        let first = std::process::id().wrapping_mul(997) % count;
        CANDIDATES
            .filter_map(|_| {
                u16::try_from(CANDIDATES.start + (first + TRIED.fetch_add(1, Ordering::Relaxed)) % count).ok()
            })
            .find_map(|number| {
                let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
                TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
                Some(Self { ip, number, _claim: claim })
            })
            .context("no loopback port is free")
    }

    pub fn number(&self) -> u16 {
        self.number
    }

    pub fn address(&self) -> SocketAddr {
        (self.ip, self.number).into()
    }
}

impl fmt::Display for Port {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address().fmt(formatter)
    }
}
