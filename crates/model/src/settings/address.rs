//! A host and port as a configuration names them. Nothing here resolves a name.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

/// A host name or IP address (without brackets), and a port. Port 0 asks for any free port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    /// A name or an IP address.
    pub host: String,
    /// The TCP port.
    pub port: u16,
}

impl Address {
    /// `port` on 127.0.0.1.
    pub fn loopback(port: u16) -> Self {
        Self { host: "127.0.0.1".to_owned(), port }
    }

    /// Reads `host:port` or `[v6]:port`, or a lone host if there is a `default_port`.
    pub fn parse(text: &str, default_port: Option<u16>) -> Option<Self> {
        let text = text.trim();
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') && (host.ends_with(']') || !host.contains(':')) => {
                (host, port.parse().ok()?)
            }
            _ => (text, default_port?),
        };
        Some(Self { host: parse_host(host)?, port })
    }

    /// Where to listen for this address: a daemon's `bind-host` replaces the host.
    pub fn bound_to(&self, bind_host: Option<&str>) -> Self {
        Self { host: bind_host.unwrap_or(&self.host).to_owned(), port: self.port }
    }

    /// The form that `bind` and `connect` take.
    pub fn pair(&self) -> (&str, u16) {
        (&self.host, self.port)
    }

    /// Whether the host is `localhost` or a loopback address.
    pub fn is_loopback(&self) -> bool {
        self.host.eq_ignore_ascii_case("localhost") || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    /// Whether the host is `0.0.0.0` or `::`, so that the machine's own name must stand for it.
    pub fn is_wildcard(&self) -> bool {
        self.host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified())
    }
}

/// Checks a host name or IP address, and drops the brackets of an IPv6 one.
pub fn parse_host(text: &str) -> Option<String> {
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    let is_name = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
    (is_name || bare.parse::<IpAddr>().is_ok()).then(|| bare.to_owned())
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self { host: address.ip().to_string(), port: address.port() }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(formatter, "[{}]:{}", self.host, self.port)
        } else {
            write!(formatter, "{}:{}", self.host, self.port)
        }
    }
}
