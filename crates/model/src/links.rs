//! The web addresses that Heddle gives out.

use std::fmt;
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{ApplicationId, ContainerId};

/// What all of a cluster's web ports speak.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Http,
    Https,
}

impl Scheme {
    /// The key of a daemon's web address. `daemon` is `resourcemanager` or `nodemanager`.
    pub fn web_key(self, daemon: &str) -> String {
        format!("yarn.{daemon}.webapp.{}address", if self == Self::Https { "https." } else { "" })
    }

    /// The start of the URLs at a `host:port`.
    pub fn origin(self, address: impl fmt::Display) -> String {
        format!("{self}://{address}")
    }
}

impl fmt::Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Https { "https" } else { "http" })
    }
}

/// What a manager's reports link to.
#[derive(Clone, Debug)]
pub struct Links {
    pub scheme: Scheme,
    /// The `host:port` that serves [`ApplicationId::proxy_path`].
    pub proxy: Arc<str>,
}

impl Links {
    pub fn tracking_url(&self, id: ApplicationId) -> String {
        format!("{}://{}{}/", self.scheme, self.proxy, id.proxy_path())
    }
}

/// The path, on a container's node, of the page that lists its logs.
pub fn logs_path(container: ContainerId, user: &str) -> String {
    format!("/node/containerlogs/{container}/{}", escaped(user))
}

/// `text` as one segment of a path, or one value of a query.
pub fn escaped(text: &str) -> impl fmt::Display {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_name_stays_one_segment() {
        let path = logs_path("container_1_0001_01_000001".parse().unwrap(), "CORP\\Ada L?#");
        assert_eq!(path, "/node/containerlogs/container_1_0001_01_000001/CORP%5CAda%20L%3F%23");
    }
}
