//! What Kerberos needs and what follows from it, and the lists of `hadoop-policy.xml`.

use std::collections::BTreeMap;

use heddle_kerberos::{NameRules, Principal};
use heddle_model::Acl;
use heddle_model::settings::format::{ACL, FLAG, Format, NAMES, TEXT};
use heddle_model::settings::{AccessSettings, GuardedProtocol, KerberosSettings, Protections, ServicePolicy, Settings};

use crate::finding::{Daemons, Severity, quoted};
use crate::reader::Reader;

pub const RULES_KEY: &str = "hadoop.security.auth_to_local";
const METHOD_KEY: &str = "hadoop.security.authentication";
const WEB_METHOD_KEY: &str = "hadoop.http.authentication.type";

/// Completes and checks `access`, whose declared keys have been read.
pub fn read(reader: &mut Reader<'_>, access: &mut AccessSettings) {
    check_web_method(reader, access.kerberos.enabled);
    if access.kerberos.enabled {
        check_names(reader, &access.kerberos);
        let KerberosSettings { manager_keytab, node_keytab, web_keytab, manager_web_keytab, node_web_keytab, .. } =
            &mut access.kerberos;
        for keytab in [manager_keytab, node_keytab, web_keytab, manager_web_keytab, node_web_keytab] {
            *keytab = keytab.take().map(|file| reader.folder.join(file));
        }
        // Proving names would be of little use if everyone could then act on everyone's applications and services.
        access.acls_enabled |= !reader.is_set("yarn.acl.enable");
        if !reader.is_set("yarn.admin.acl") {
            access.administrators = Acl::default();
        }
        for (key, exception) in [
            ("heddle.trusted-networks", " but the name server's"),
            ("heddle.trusted-peers", ""),
            ("heddle.cluster-secret-file", ""),
        ] {
            if reader.is_set(key) {
                reader.report(
                    Severity::Ignored,
                    key,
                    format!("under Kerberos all callers{exception} need a ticket or a token"),
                );
            }
        }
        access.cluster_secret_file = None;
    } else if !access.kerberos.protections.iter().any(|level| Protections::AUTHENTICATION.contains(level)) {
        let message = "without Kerberos only masters, and nodes that prove heddle.cluster-secret-file, are protected";
        reader.report(Severity::Warning, "hadoop.rpc.protection", message);
    }
    if reader.get("hadoop.security.authorization", &FLAG) == Some(true) {
        access.service_policies = service_policies(reader);
    }
    reader.daemons = Daemons::Both;
}

/// Under Kerberos names are proved, so containers run as their submitters, and queues have only named administrators.
pub fn apply(settings: &mut Settings) {
    if settings.access.kerberos.enabled {
        settings.node.accounts.limit_users = false;
        settings.manager.scheduler.root.properties.administer_acl.get_or_insert_default();
    }
}

fn check_web_method(reader: &mut Reader<'_>, has_kerberos: bool) {
    let Some(method) = reader.get(WEB_METHOD_KEY, &TEXT) else { return };
    match (&*method.to_ascii_lowercase(), has_kerberos) {
        ("", _) | ("simple", false) | ("kerberos", true) => {}
        ("simple", true) => {
            reader.report(Severity::Warning, WEB_METHOD_KEY, "under Kerberos the web ports need it too")
        }
        ("kerberos", false) => reader.refuse(WEB_METHOD_KEY, format!("{METHOD_KEY} must be kerberos too")),
        _ => reader.refuse(WEB_METHOD_KEY, format!("{}: a Java class cannot be loaded", quoted(&method))),
    }
}

/// Each daemon needs both principals: its own to log in, and the other's to know it.
fn check_names(reader: &mut Reader<'_>, kerberos: &KerberosSettings) {
    if let Err(error) = NameRules::parse(&kerberos.name_rules, kerberos.keeps_realms) {
        reader.refuse(RULES_KEY, error.to_string());
    }
    for (key, principal) in [
        ("yarn.resourcemanager.principal", &kerberos.manager_principal),
        ("yarn.nodemanager.principal", &kerberos.node_principal),
    ] {
        match principal {
            None => reader.refuse(METHOD_KEY, format!("Kerberos needs {key}, such as yarn/_HOST@EXAMPLE.COM")),
            Some(name) if Principal::parse(name).is_none_or(|principal| principal.host.is_none()) => {
                reader.refuse(key, format!("expected service/host@REALM, found {}", quoted(name)));
            }
            Some(_) => {}
        }
    }
}

fn service_policies(reader: &mut Reader<'_>) -> BTreeMap<GuardedProtocol, ServicePolicy> {
    crate::folder::load_policy(reader);
    let policy = |protocol| {
        reader.daemons = if protocol == GuardedProtocol::Containers { Daemons::Node } else { Daemons::Manager };
        let policy = ServicePolicy {
            allowed: listed(reader, protocol, "acl", &ACL).unwrap_or_else(Acl::everyone),
            blocked: listed(reader, protocol, "acl.blocked", &ACL).unwrap_or_default(),
            hosts: listed(reader, protocol, "hosts", &NAMES).unwrap_or_else(|| vec!["*".to_owned()]),
            blocked_hosts: listed(reader, protocol, "hosts.blocked", &NAMES).unwrap_or_default(),
        };
        (protocol, policy)
    };
    GuardedProtocol::ALL.map(policy).into()
}

fn listed<T>(reader: &mut Reader<'_>, protocol: GuardedProtocol, list: &str, format: &Format<T>) -> Option<T> {
    let mut keys = [protocol.key(), "security.service.authorization.default"].into_iter();
    keys.find_map(|key| reader.get(&format!("{key}.{list}"), format))
}
