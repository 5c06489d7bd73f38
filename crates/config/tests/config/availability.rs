//! Several managers, and their ZooKeeper.

use std::time::Duration;

use heddle_config::Daemons;
use heddle_model::settings::Address;

use crate::Folder;

const LOGIN: (&str, &str) = ("hadoop.zk.auth", "digest:heddle:swordfish");

fn pair(more: &[(&str, &str)]) -> Folder {
    let base = [
        ("yarn.resourcemanager.ha.enabled", "true"),
        ("yarn.resourcemanager.ha.rm-ids", "one, two"),
        ("yarn.resourcemanager.hostname.one", "127.0.0.1"),
        ("yarn.resourcemanager.resource-tracker.address.two", "127.0.0.2:25"),
        ("yarn.resourcemanager.webapp.address.two", "127.0.0.2:80"),
        ("yarn.resourcemanager.cluster-id", "east"),
        ("hadoop.zk.address", "a:1, b/apps/"),
    ];
    let kept = base.into_iter().filter(|(key, _)| more.iter().all(|(other, _)| other != key));
    Folder::yarn(&kept.chain(more.iter().copied()).collect::<Vec<_>>())
}

#[test]
fn yarns_keys_give_the_managers_and_a_login_closes_the_znodes() {
    let more = [
        ("yarn.resourcemanager.ha.id", "two"),
        ("yarn.resourcemanager.webapp.address", "127.0.0.1:81"),
        ("yarn.resourcemanager.webapp.address.one", "127.0.0.1:82"),
        ("hadoop.zk.timeout-ms", "5000"),
        ("yarn.resourcemanager.zk-timeout-ms", "7000"),
        ("hadoop.zk.auth", "@login"),
    ];
    let settings = pair(&more).file("login", "digest:heddle:swordfish\r\n").finds(&[]);
    assert_eq!(settings.node.managers, [Address::loopback(8031), Address { host: "127.0.0.2".into(), port: 25 }]);
    assert_eq!(settings.manager.web_address.port, 80);
    assert!(!settings.node.file_system_properties.contains_key("hadoop.zk.auth"));
    assert!(!format!("{settings:?}").contains("swordfish"));
    let zookeeper = settings.manager.availability.unwrap().zookeeper;
    assert_eq!((&*zookeeper.servers, &*zookeeper.root), ("a:1,b:2181/apps", "/heddle/east"));
    assert_eq!((zookeeper.timeout, &zookeeper.digests[0].0[..]), (Duration::from_secs(7), &b"heddle:swordfish"[..]));
    assert_eq!(zookeeper.acl.iter().map(|entry| &*entry.scheme).collect::<Vec<_>>(), ["auth"]);
}

#[test]
fn what_cannot_be_obeyed_stops_the_manager_by_name_and_no_node() {
    for (key, value, cause) in [
        ("hadoop.zk.ssl.enabled", "true", "TLS is not supported"),
        ("yarn.resourcemanager.zk-client-ssl.enabled", "true", "TLS is not supported"),
        ("hadoop.zk.kerberos.principal", "rm/host", "Kerberos is not supported"),
        ("yarn.resourcemanager.zk-acl", "sasl:rm:rwcda", "`sasl` is not supported"),
        ("hadoop.zk.acl", "world:anyone", "expected SCHEME:ID:RIGHTS"),
        ("yarn.resourcemanager.zk-auth", "heddle:swordfish", "expected digest:USER:PASSWORD"),
        ("yarn.resourcemanager.ha.automatic-failover.enabled", "false", "always elected"),
        ("yarn.resourcemanager.ha.id", "three", "is not in"),
        ("yarn.resourcemanager.cluster-id", "a/b", "cannot be the name"),
        ("hadoop.zk.timeout-ms", "10", "in milliseconds"),
    ] {
        let configuration = pair(&[LOGIN, (key, value)]).load();
        let refusals: Vec<_> = configuration.refusals(Daemons::Manager).map(ToString::to_string).collect();
        let is_named =
            |refusal: &String| refusal.contains(key) && refusal.contains(cause) && !refusal.contains("swordfish");
        assert!(matches!(&refusals[..], [only] if is_named(only)), "{key}: {refusals:?}");
        assert_eq!(configuration.refusals(Daemons::Node).count(), 0, "{key}");
    }
}

#[test]
fn the_znodes_are_open_only_where_the_site_says_so() {
    assert!(pair(&[]).load().refusals(Daemons::Manager).any(|refusal| refusal.message.contains("hadoop.zk.auth")));
    let open = pair(&[("yarn.resourcemanager.zk-acl", "world:anyone:rwcda")]);
    open.finds(&["yarn-site.xml:9: warning: yarn.resourcemanager.zk-acl: it opens"]);
}
