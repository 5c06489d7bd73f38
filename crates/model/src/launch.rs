//! What a node needs to start a container.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::service::LaunchExtras;
use crate::{ApplicationAcls, Secret, Timestamp};

/// YARN's container launch context.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LaunchSpec {
    /// By the name of the link in the working folder.
    pub resources: BTreeMap<String, LocalResource>,
    /// Hadoop's credentials blob. May be empty.
    pub credentials: Secret,
    /// In a master's launch: the tokens are not to be cancelled when the application ends.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keeps_tokens: bool,
    /// By auxiliary service.
    pub service_data: BTreeMap<String, Secret>,
    pub environment: BTreeMap<String, String>,
    /// Joined with spaces and given to a shell.
    pub commands: Vec<String>,
    pub acls: ApplicationAcls,
    pub retry: Option<RetryPolicy>,
    /// Stock nodes ignore these.
    pub extras: LaunchExtras,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LocalResource {
    pub url: ResourceUrl,
    /// As the client saw it. Not checked.
    pub size: u64,
    /// The source must still have this modification time.
    pub timestamp: Timestamp,
    pub kind: ResourceKind,
    pub visibility: Visibility,
    /// For `Pattern`: the entries to unpack, as a Java regular expression.
    pub pattern: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ResourceUrl {
    pub scheme: String,
    pub user_info: Option<String>,
    /// Empty for `file`. May be an HDFS nameservice.
    pub host: String,
    pub port: Option<u16>,
    /// Raw, not percent-encoded.
    pub path: String,
}

impl ResourceUrl {
    /// Reads `scheme://[user@]host[:port]/path`, `scheme:/path` or an absolute local path.
    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = if text.starts_with('/') { ("file", text) } else { text.split_once(':')? };
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find('/')?),
            None => ("", rest),
        };
        let (user_info, address) = authority.rsplit_once('@').map_or((None, authority), |(u, a)| (Some(u), a));
        let (host, port) = match address.rsplit_once(':').filter(|_| !address.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().ok()?)),
            None => (address, None),
        };
        path.starts_with('/').then(|| Self {
            scheme: scheme.to_ascii_lowercase(),
            user_info: user_info.map(str::to_owned),
            host: host.to_owned(),
            port,
            path: path.to_owned(),
        })
    }
}

/// Leaves out the user information, which may hold a key.
impl fmt::Display for ResourceUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.scheme, self.host)?;
        if let Some(port) = self.port {
            write!(f, ":{port}")?;
        }
        f.write_str(&self.path)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum ResourceKind {
    Archive,
    File,
    Pattern,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Visibility {
    Public,
    Private,
    Application,
}

/// Restarts of a failed command in place, by its node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RetryPolicy {
    /// `None` retries every failure.
    pub exit_codes: Option<Vec<i32>>,
    /// `None` is without limit.
    pub maximum_retries: Option<u32>,
    pub interval: Duration,
    /// Failures older than this are forgotten.
    pub failure_window: Option<Duration>,
}

/// Which of an application's logs its nodes upload, as regular expressions over file names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LogAggregation {
    pub include: Option<String>,
    pub exclude: Option<String>,
    pub rolled_include: Option<String>,
    pub rolled_exclude: Option<String>,
    pub policy_class: Option<String>,
    pub policy_parameters: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_read_as_hadoop_writes_them() {
        let shown = |text| ResourceUrl::parse(text).map(|url| url.to_string());
        for local in ["/a b", "file:/a b", "file:///a b"] {
            assert_eq!(shown(local).unwrap(), "file:///a b");
        }
        assert_eq!(shown("HDFS://key@name:8020/x").unwrap(), "hdfs://name:8020/x");
        assert_eq!(shown("hdfs://[::1]/x").unwrap(), "hdfs://[::1]/x");
        for bad in ["relative", "file:relative", "hdfs://name", "hdfs://name:port/x"] {
            assert_eq!(shown(bad), None);
        }
    }
}
