//! Who may get in: the declared keys, proxy users, and the rule that no daemon is open to the world by accident.

use heddle_model::Scheme;
use heddle_model::settings::format::NAMES;
use heddle_model::settings::{AccessSettings, Address, ManagerSettings, NodeSettings, Settings};

use crate::finding::{Daemons, Severity};
use crate::reader::Reader;

/// The manager's own prefix wins.
const PROXY_PREFIXES: [&str; 2] = ["hadoop.proxyuser.", "yarn.resourcemanager.proxyuser."];

const DNS_PREFIX: &str = "hadoop.registry.dns.";

pub fn read(reader: &mut Reader<'_>) -> AccessSettings {
    reader.daemons = Daemons::Both;
    let mut access = AccessSettings::read(reader);
    access.cluster_secret_file = access.cluster_secret_file.map(|file| reader.folder.join(file));
    crate::tls::place_stores(reader, &mut access.tls);
    crate::kerberos::read(reader, &mut access);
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

/// A listener, with the key that gives its port and then those that may have given its host.
struct Listener {
    address: Address,
    keys: Vec<String>,
}

impl Listener {
    /// `name` follows `prefix`, as the daemon's `bind-host` and `hostname` do.
    fn new(prefix: &str, name: &str, address: Address, scheme: Scheme) -> Self {
        let name = if name == "webapp.address" && scheme == Scheme::Https { "webapp.https.address" } else { name };
        Self { address, keys: [name, "bind-host", name, "hostname"].map(|name| format!("{prefix}.{name}")).into() }
    }
}

fn manager_listeners(manager: &ManagerSettings) -> Vec<Listener> {
    let own = |name, address| Listener::new("yarn.resourcemanager", name, manager.listener(address), manager.scheme);
    let mut proxy = own("webapp.address", &manager.web_address);
    (proxy.address.port, proxy.keys[0]) = (manager.proxy_port, "heddle.web.proxy-port".to_owned());
    let names = manager.dns.enabled.then(|| Listener {
        address: Address { host: manager.dns.bind_address.clone(), port: manager.dns.port },
        keys: ["port", "address"].map(|name| format!("{DNS_PREFIX}bind-{name}")).into(),
    });
    let listeners = [
        own("address", &manager.client_address),
        own("scheduler.address", &manager.master_address),
        own("resource-tracker.address", &manager.tracker_address),
        own("admin.address", &manager.admin_address),
        own("webapp.address", &manager.web_address),
        proxy,
    ];
    listeners.into_iter().chain(names).collect()
}

fn node_listeners(node: &NodeSettings, scheme: Scheme) -> Vec<Listener> {
    // With none of its own keys set, a node listens widely because its manager does.
    let of_manager =
        ["resource-tracker.address", "hostname", "ha.rm-ids"].map(|name| format!("yarn.resourcemanager.{name}"));
    let listener = |(name, address)| {
        let mut listener = Listener::new("yarn.nodemanager", name, node.listener(address), scheme);
        listener.keys.extend(of_manager.clone());
        listener
    };
    [("address", &node.address), ("webapp.address", &node.web_address)].map(listener).into()
}

/// Refuses a daemon that would listen beyond loopback without being told whom to trust. No name is resolved.
pub fn check_listeners(reader: &mut Reader<'_>, settings: &Settings) {
    let access = &settings.access;
    for (daemons, daemon, listeners) in [
        (Daemons::Manager, "the manager", manager_listeners(&settings.manager)),
        (Daemons::Node, "a node", node_listeners(&settings.node, access.tls.scheme)),
    ] {
        reader.daemons = daemons;
        refuse_shared_ports(reader, &listeners);
        // The name server cannot ask for a ticket.
        let takes_tickets = |listener: &Listener| access.kerberos.enabled && !listener.keys[0].starts_with(DNS_PREFIX);
        let is_unguarded = |listener: &&Listener| !listener.address.is_loopback() && !takes_tickets(listener);
        let Some(Listener { address, keys }) = listeners.iter().find(is_unguarded) else {
            continue;
        };
        let key = keys[1..].iter().find(|key| reader.is_set(key)).unwrap_or(&keys[0]);
        if access.trusted_networks.is_empty() {
            let message = format!(
                "{daemon} would listen on {}, and nothing says whom to trust. Whoever gets in can run commands, so \
                 name the networks whose every user you trust, in yarn-site.xml: \
                 <property><name>heddle.trusted-networks</name><value>10.0.0.0/24</value></property>",
                address.host
            );
            reader.refuse(key, message);
        }
        let admits_nodes =
            access.kerberos.enabled || access.cluster_secret_file.is_some() || !access.trusted_peers.is_empty();
        if daemons == Daemons::Manager && !admits_nodes {
            let message = "nodes on other machines cannot join until heddle.cluster-secret-file is set \
                           (or heddle.trusted-peers, for stock nodes)";
            reader.report(Severity::Warning, key, message);
        }
    }
}

fn refuse_shared_ports(reader: &mut Reader<'_>, listeners: &[Listener]) {
    for (index, Listener { address, keys }) in listeners.iter().enumerate() {
        let overlaps = |other: &Address| other.host == address.host || other.is_wildcard() || address.is_wildcard();
        let clashes =
            |other: &&Listener| address.port != 0 && other.address.port == address.port && overlaps(&other.address);
        if let Some(other) = listeners[..index].iter().find(clashes) {
            let mut keys = [&keys[0], &other.keys[0]];
            keys.sort_by_key(|key| !reader.is_set(key));
            reader.refuse(keys[0], format!("port {} is also that of {}", address.port, keys[1]));
        }
    }
}
