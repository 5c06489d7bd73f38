//! Who may get in, and what they may then do.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ipnet::IpNet;

use super::format::{ACL, FLAG, Format, NAMES, NETWORKS, OPTIONAL_PATH, TEXT, list};
use super::{GuardedProtocol, KerberosSettings, ServicePolicy, TlsSettings};
use crate::{Acl, settings};

const GROUP_MAP: Format<BTreeMap<String, Vec<String>>> = Format::new("user=group,group;user=...", |text| {
    let entries = text.split(';').map(str::trim).filter(|entry| !entry.is_empty());
    entries
        .map(|entry| {
            let (user, groups) = entry.split_once('=').unwrap_or((entry, ""));
            Some((user.trim().to_owned(), list(groups, TEXT.parse)?))
        })
        .collect()
});

settings! {
    /// Settings that both daemons use to admit callers.
    pub struct AccessSettings {
        /// Networks whose callers are believed about who they are. Every user of those hosts is trusted. A daemon
        /// that listens beyond loopback does not start without it, or Kerberos.
        trusted_networks: Vec<IpNet> = NETWORKS("heddle.trusted-networks", ""),
        /// Hosts whose stock NodeManagers and `rmadmin`, which cannot present the cluster's secret, may use the
        /// tracker and admin ports.
        trusted_peers: Vec<IpNet> = NETWORKS("heddle.trusted-peers", ""),
        /// A file, the same on every machine, that holds the secret with which nodes on other machines join.
        cluster_secret_file: Option<PathBuf> = OPTIONAL_PATH("heddle.cluster-secret-file", ""),
        /// Further names, such as a load balancer's, by which browsers may reach the web ports.
        web_host_names: Vec<String> = NAMES("heddle.web.host-names", ""),
        /// Whether the ACLs of queues, applications and administrators are checked. Under Kerberos the default is true.
        acls_enabled: bool = FLAG("yarn.acl.enable", "false"),
        /// Who administers the cluster. Under Kerberos the default is the daemon's own user alone.
        administrators: Acl = ACL("yarn.admin.acl", "*"),
        /// The name of a web caller that gives none.
        static_web_user: String = TEXT("hadoop.http.staticuser.user", "dr.who"),
        /// Users whose groups are these, whatever the operating system says.
        static_groups: BTreeMap<String, Vec<String>> =
            GROUP_MAP("hadoop.user.group.static.mapping.overrides", "dr.who=;"),
    }
    groups {
        /// HTTPS.
        tls: TlsSettings,
        /// Kerberos.
        kerberos: KerberosSettings,
    }
    derived {
        /// The lists of `hadoop-policy.xml`, if `hadoop.security.authorization` is true.
        service_policies: BTreeMap<GuardedProtocol, ServicePolicy> = BTreeMap::new(),
        /// Who may act for others, by the real user's name: `hadoop.proxyuser.USER.{hosts,users,groups}`.
        proxy_users: BTreeMap<String, ProxyUser> = BTreeMap::new(),
        /// Whether this process runs containers as its own account, as `heddle up` does. Other local accounts are
        /// then kept out.
        shared_account: bool = false,
    }
}

/// What one user may do on behalf of others. `*` in a list stands for all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProxyUser {
    /// Host names, addresses or networks that it may call from.
    pub hosts: Vec<String>,
    /// Users that it may act for.
    pub users: Vec<String>,
    /// Groups whose members it may act for.
    pub groups: Vec<String>,
}
