//! Who may get in: the declared keys, proxy users, and the rule that no daemon is open to the world by accident.

use heddle_model::settings::format::{FLAG, NAMES};
use heddle_model::settings::{AccessSettings, Address, Settings};

use crate::finding::{Daemons, Severity};
use crate::reader::Reader;
use crate::site_file::SiteFile;

/// The manager's own prefix wins.
const PROXY_PREFIXES: [&str; 2] = ["hadoop.proxyuser.", "yarn.resourcemanager.proxyuser."];

/// The lists in `hadoop-policy.xml` that guard YARN's protocols, as `security.<name>.protocol.acl`.
const GUARDED_PROTOCOLS: [(&str, Daemons); 6] = [
    ("security.service.authorization.default.", Daemons::Both),
    ("security.applicationclient.protocol.", Daemons::Manager),
    ("security.applicationmaster.protocol.", Daemons::Manager),
    ("security.resourcemanager-administration.protocol.", Daemons::Manager),
    ("security.resourcetracker.protocol.", Daemons::Manager),
    ("security.containermanagement.protocol.", Daemons::Node),
];

pub fn read(reader: &mut Reader<'_>) -> AccessSettings {
    reader.daemons = Daemons::Both;
    let mut access = AccessSettings::read(reader);
    access.cluster_secret_file = access.cluster_secret_file.map(|file| reader.folder.join(file));
    if reader.get("hadoop.security.authorization", &FLAG) == Some(true) {
        refuse_service_policies(reader);
    }
    reader.daemons = Daemons::Manager;
    for prefix in PROXY_PREFIXES {
        for suffix in reader.properties.suffixes(prefix) {
            let Some((user, list @ ("hosts" | "users" | "groups"))) = suffix.rsplit_once('.') else { continue };
            let names = reader.get(&format!("{prefix}{suffix}"), &NAMES).unwrap_or_default();
            let proxy = access.proxy_users.entry(user.to_owned()).or_default();
            *match list {
                "hosts" => &mut proxy.hosts,
                "users" => &mut proxy.users,
                _ => &mut proxy.groups,
            } = names;
        }
    }
    access
}

/// Service-level lists are not enforced, which is safe only while they keep nobody out.
fn refuse_service_policies(reader: &mut Reader<'_>) {
    let file = SiteFile::read(&reader.folder.join("hadoop-policy.xml"));
    let file = file.map_err(|fault| reader.report_fault(Severity::Error, fault)).ok().flatten();
    for entry in file.into_iter().flat_map(|file| file.entries) {
        let Some((_, daemons)) = GUARDED_PROTOCOLS.iter().find(|(prefix, _)| entry.name.starts_with(prefix)) else {
            continue;
        };
        let harmless = if entry.name.ends_with(".blocked") { "" } else { "*" };
        if entry.value.as_ref().is_some_and(|value| value.trim() != harmless) {
            reader.daemons = *daemons;
            let message = "service-level ACLs are not enforced; use queue ACLs and heddle.trusted-networks instead";
            reader.report_entry(Severity::Error, &entry, message.to_owned());
        }
    }
}

/// Refuses a daemon that would listen beyond loopback without being told whom to trust. No name is resolved.
pub fn check_listeners(reader: &mut Reader<'_>, settings: &Settings) {
    let Settings { access, manager, node, .. } = settings;
    let manager_addresses = [
        ("address", &manager.client_address),
        ("scheduler.address", &manager.master_address),
        ("resource-tracker.address", &manager.tracker_address),
        ("admin.address", &manager.admin_address),
        ("webapp.address", &manager.web_address),
    ];
    let node_addresses = [("address", &node.address), ("webapp.address", &node.web_address)];
    for (daemons, prefix, bind_host, addresses) in [
        (Daemons::Manager, "yarn.resourcemanager", &manager.bind_host, &manager_addresses[..]),
        (Daemons::Node, "yarn.nodemanager", &node.bind_host, &node_addresses[..]),
    ] {
        reader.daemons = daemons;
        let listeners: Vec<_> =
            addresses.iter().map(|(name, address)| (*name, address.bound_to(bind_host.as_deref()))).collect();
        refuse_shared_ports(reader, prefix, &listeners);
        let Some((name, listener)) = listeners.iter().find(|(_, listener)| !listener.is_loopback()) else { continue };
        // With none of its own keys set, a node listens widely because its manager does.
        let causes = ["bind-host", name, "hostname"].map(|name| format!("{prefix}.{name}"));
        let of_manager = ["yarn.resourcemanager.resource-tracker.address", "yarn.resourcemanager.hostname"];
        let mut causes = causes.iter().map(String::as_str).chain(of_manager);
        let key = causes.find(|key| reader.is_set(key)).unwrap_or("yarn.resourcemanager.ha.rm-ids");
        let daemon = if daemons == Daemons::Manager { "the manager" } else { "a node" };
        if access.trusted_networks.is_empty() {
            let message = format!(
                "{daemon} would listen on {}, where anyone who reaches it could run commands. Name the networks whose \
                 every user you trust, in yarn-site.xml: \
                 <property><name>heddle.trusted-networks</name><value>10.0.0.0/24</value></property>",
                listener.host
            );
            reader.refuse(key, message);
        }
        if daemons == Daemons::Manager && access.cluster_secret_file.is_none() && access.trusted_peers.is_empty() {
            let message = "nodes on other machines cannot join until heddle.cluster-secret-file is set \
                           (or heddle.trusted-peers, for stock nodes)";
            reader.report(Severity::Warning, key, message);
        }
    }
}

fn refuse_shared_ports(reader: &mut Reader<'_>, prefix: &str, listeners: &[(&str, Address)]) {
    for (index, (name, listener)) in listeners.iter().enumerate() {
        if let Some((other, _)) = listeners[..index].iter().find(|(_, other)| other == listener && other.port != 0) {
            let mut keys = [name, other].map(|name| format!("{prefix}.{name}"));
            keys.sort_by_key(|key| !reader.is_set(key));
            reader.refuse(&keys[0], format!("{listener} is also the address of {}", keys[1]));
        }
    }
}
