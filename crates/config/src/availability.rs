//! High availability: which managers there are, and how they reach ZooKeeper.

use std::time::Duration;

use heddle_model::settings::format::{FLAG, Format, INTERVAL_MILLISECONDS, NAMES, OPTIONAL_TEXT, TEXT, list};
use heddle_model::settings::{
    Address, Availability, ManagerSettings, PeerManager, ZooKeeperAclEntry, ZooKeeperSettings,
};
use heddle_model::{Secret, settings};

use crate::finding::{Daemons, Severity, quoted};
use crate::reader::Reader;

const ENABLED_KEY: &str = "yarn.resourcemanager.ha.enabled";
const IDS_KEY: &str = "yarn.resourcemanager.ha.rm-ids";
const OWN_ID_KEY: &str = "yarn.resourcemanager.ha.id";
const AUTOMATIC_KEY: &str = "yarn.resourcemanager.ha.automatic-failover.enabled";
const CLUSTER_ID_KEY: &str = "yarn.resourcemanager.cluster-id";
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(500);

/// Ways of reaching ZooKeeper that are not built, each with the value that does not ask for it.
const UNSUPPORTED: [(&str, &str, &str); 5] = [
    ("hadoop.zk.kerberos.principal", "", "Kerberos"),
    ("hadoop.zk.kerberos.keytab", "", "Kerberos"),
    ("hadoop.zk.server.principal", "", "Kerberos"),
    ("hadoop.zk.ssl.enabled", "false", "TLS"),
    ("yarn.resourcemanager.zk-client-ssl.enabled", "false", "TLS"),
];

const SERVERS: Format<String> = Format::new("host:port, comma-separated, and perhaps a path", |text| {
    let (hosts, path) = text.trim().split_at(text.trim().find('/').unwrap_or(text.trim().len()));
    let hosts = list(hosts, |host| Some(Address::parse(host, Some(2181))?.to_string()))?;
    Some(hosts.join(",") + &(ZNODE.parse)(path)?)
});
const ZNODE: Format<String> = Format::new("a znode's path, such as /heddle", |text| {
    let path = text.trim().trim_end_matches('/');
    (path.is_empty() || path.strip_prefix('/')?.split('/').all(is_name)).then(|| path.to_owned())
});

settings! {
    /// Several managers.
    pub struct AvailabilityKeys {
        /// Whether there are several managers, which keep their state in ZooKeeper. The keys below count only then.
        enabled: bool = FLAG("yarn.resourcemanager.ha.enabled", "false"),
        /// The managers' ids. Each has its own `yarn.resourcemanager.hostname.ID`, or addresses with that suffix.
        ids: Vec<String> = NAMES("yarn.resourcemanager.ha.rm-ids", ""),
        /// Which manager this is. Unset, it is the one whose address is this machine's.
        own_id: Option<String> = OPTIONAL_TEXT("yarn.resourcemanager.ha.id", ""),
    }
}

settings! {
    /// The managers' ZooKeeper.
    pub struct ZooKeeperKeys {
        /// Tells this cluster from others in the same ZooKeeper.
        cluster_id: String = TEXT("yarn.resourcemanager.cluster-id", ""),
        /// The znode under which each cluster has its own.
        parent: String = ZNODE("heddle.zk.parent-path", "/heddle"),
        /// ZooKeeper's servers. Here and below, `yarn.resourcemanager.zk-NAME` takes the place of `hadoop.zk.NAME`.
        servers: String = SERVERS("hadoop.zk.address", ""),
        /// How long a silent leader keeps the lead, and a node waits for a silent manager.
        timeout: Duration = INTERVAL_MILLISECONDS("hadoop.zk.timeout-ms", "10000"),
        /// The managers' logins, each `digest:USER:PASSWORD`, or `@FILE` to read them from a file.
        auth: String = TEXT("hadoop.zk.auth", ""),
        /// Who may use the znodes, as `SCHEME:ID:RIGHTS` or `@FILE`. Unset, it is those logins alone.
        acl: String = TEXT("hadoop.zk.acl", "", yarn "world:anyone:rwcda"),
    }
}

/// `None` for a lone manager. Afterwards the reader reads the keys of the manager that `own_id`, or else the files,
/// name, or else of the first.
pub fn read(
    reader: &mut Reader<'_>,
    own_id: Option<&str>,
    read_manager: impl Fn(&mut Reader<'_>) -> ManagerSettings,
) -> Option<Availability> {
    reader.daemons = Daemons::Both;
    let keys = Some(AvailabilityKeys::read(reader)).filter(|keys| keys.enabled)?;
    if keys.ids.is_empty() {
        reader.refuse(ENABLED_KEY, format!("{IDS_KEY} names no managers"));
    }
    let mut managers = Vec::<PeerManager>::new();
    for id in keys.ids {
        reader.daemons = Daemons::Both;
        let [tracker, host] =
            ["resource-tracker.address", "hostname"].map(|key| format!("yarn.resourcemanager.{key}.{id}"));
        if !is_name(&id) || managers.iter().any(|earlier| earlier.id == id) {
            reader.refuse(IDS_KEY, format!("{} is repeated, or is not letters, digits, - and _", quoted(&id)));
        } else if !reader.is_set(&tracker) && !reader.is_set(&host) {
            reader.refuse(IDS_KEY, format!("neither {host} nor {tracker} is set"));
        }
        reader.properties.manager_id = Some(id.clone());
        let ManagerSettings { tracker_address, web_address, .. } = read_manager(reader);
        managers.push(PeerManager { id, tracker_address, web_address });
    }
    (reader.daemons, reader.properties.manager_id) = (Daemons::Manager, None);
    let own_id = keys.own_id.or(own_id.map(str::to_owned));
    if let Some(id) = own_id.as_ref().filter(|id| managers.iter().all(|manager| manager.id != **id)) {
        reader.refuse(OWN_ID_KEY, format!("{} is not in {IDS_KEY}", quoted(id)));
    }
    if reader.get(AUTOMATIC_KEY, &FLAG) == Some(false) {
        reader.refuse(AUTOMATIC_KEY, "the leader is always elected; `heddle failover` moves the lead by hand");
    }
    let zookeeper = read_zookeeper(reader);
    reader.properties.manager_id = own_id.clone().or_else(|| Some(managers.first()?.id.clone()));
    Some(Availability { own_id, managers, zookeeper })
}

fn read_zookeeper(reader: &mut Reader<'_>) -> ZooKeeperSettings {
    for (key, harmless, what) in UNSUPPORTED {
        if reader.text(key).is_some_and(|value| !["", harmless].contains(&&*value.trim().to_ascii_lowercase())) {
            let advice = "give the managers a plain client port and a login in hadoop.zk.auth";
            reader.refuse(key, format!("{what} is not supported towards ZooKeeper; {advice}"));
        }
    }
    let keys = ZooKeeperKeys::read(reader);
    let (_, servers) = either(reader, "address", &SERVERS, keys.servers);
    let (timeout_key, timeout) = either(reader, "timeout-ms", &INTERVAL_MILLISECONDS, keys.timeout);
    for (key, is_missing) in [(CLUSTER_ID_KEY, keys.cluster_id.is_empty()), ("hadoop.zk.address", servers.is_empty())] {
        if is_missing {
            reader.refuse(ENABLED_KEY, format!("{key} is not set"));
        }
    }
    if !keys.cluster_id.is_empty() && !is_name(&keys.cluster_id) {
        reader.refuse(CLUSTER_ID_KEY, format!("{} cannot be the name of a znode", quoted(&keys.cluster_id)));
    }
    if timeout < SHORTEST_TIMEOUT {
        reader.refuse(&timeout_key, format!("it is in milliseconds, and no leader could keep a lease of {timeout:?}"));
    }
    let (acl, digests) = read_rights(reader, keys.acl, keys.auth);
    ZooKeeperSettings { servers, root: format!("{}/{}", keys.parent, keys.cluster_id), timeout, acl, digests }
}

fn read_rights(reader: &mut Reader<'_>, acl: String, auth: String) -> (Vec<ZooKeeperAclEntry>, Vec<Secret>) {
    let ((acl_key, mut entries), (auth_key, logins)) = (items(reader, "acl", acl), items(reader, "auth", auth));
    let digest = |login: &String| {
        Some(Secret(login.strip_prefix("digest:").filter(|rest| rest.contains(':'))?.to_owned().into()))
    };
    let digests = logins.iter().map(digest).collect::<Option<Vec<_>>>().unwrap_or_else(|| {
        reader.refuse(&auth_key, "expected digest:USER:PASSWORD, the only kind of login that is supported");
        Vec::new()
    });
    if entries.is_empty() {
        if logins.is_empty() && !reader.is_set(&auth_key) {
            let message = "anyone who reaches ZooKeeper could read the cluster's keys and its users' tokens. Give the \
                           managers a login, from a file that holds digest:heddle:PASSWORD: \
                           <property><name>hadoop.zk.auth</name><value>@/etc/heddle/zookeeper-login</value></property>";
            reader.refuse(ENABLED_KEY, message);
        }
        entries.push("auth::rwcda".to_owned());
    }
    let acl: Result<Vec<_>, _> = entries.iter().map(|entry| acl_entry(entry)).collect();
    let acl = acl.map_err(|cause| reader.refuse(&acl_key, cause)).unwrap_or_default();
    if acl.iter().any(|entry| entry.scheme == "world") {
        let message = "it opens the cluster's keys and its users' tokens to anyone who reaches ZooKeeper; remove it, \
                       and set hadoop.zk.auth";
        reader.report(Severity::Warning, &acl_key, message);
    }
    (acl, digests)
}

fn acl_entry(text: &str) -> Result<ZooKeeperAclEntry, String> {
    let parts = text.split_once(':').and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once(':')?)));
    match parts.filter(|(_, (_, rights))| !rights.is_empty() && rights.chars().all(|right| "rwcda".contains(right))) {
        Some((scheme @ ("world" | "auth" | "digest" | "ip"), (id, rights))) => {
            Ok(ZooKeeperAclEntry { scheme: scheme.to_owned(), id: id.to_owned(), permissions: rights.to_owned() })
        }
        Some((scheme, _)) => {
            Err(format!("the scheme {} is not supported; remove this key, and set hadoop.zk.auth", quoted(scheme)))
        }
        None => Err("expected SCHEME:ID:RIGHTS, where the rights are some of the letters rwcda".to_owned()),
    }
}

/// The value under YARN's older name if that is set, or else `newer`, with the key that gave it.
fn either<T>(reader: &mut Reader<'_>, name: &str, format: &Format<T>, newer: T) -> (String, T) {
    let older = format!("yarn.resourcemanager.zk-{name}");
    reader.get(&older, format).map_or((format!("hadoop.zk.{name}"), newer), |value| (older, value))
}

/// A list that may be in a file, with the key that gave it.
fn items(reader: &mut Reader<'_>, name: &str, newer: String) -> (String, Vec<String>) {
    let (key, mut text) = either(reader, name, &TEXT, newer);
    if let Some(path) = text.strip_prefix('@') {
        text = reader.named_file(&key, Some(path.trim().into())).map(|(_, text)| text).unwrap_or_default();
    }
    (key, (NAMES.parse)(&text).unwrap_or_default())
}

fn is_name(text: &str) -> bool {
    !text.trim_matches('.').is_empty()
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}
