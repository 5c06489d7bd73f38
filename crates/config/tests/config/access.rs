//! Nothing is open to the world by accident.

use heddle_config::Daemons;
use heddle_model::Caller;

use crate::Folder;
use crate::values::{PEERS, TRUSTED};

#[test]
fn listening_widely_needs_trusted_networks() {
    for (key, value, refusing) in [
        ("yarn.resourcemanager.bind-host", "0.0.0.0", [true, false]),
        ("yarn.resourcemanager.webapp.address", "[::]:8088", [true, false]),
        ("yarn.resourcemanager.hostname", "manager.invalid", [true, true]),
        ("yarn.nodemanager.address", "0.0.0.0:45454", [false, true]),
        ("yarn.resourcemanager.hostname", "localhost", [false, false]),
    ] {
        let configuration = Folder::yarn(&[(key, value)]).load();
        let refusals = [Daemons::Manager, Daemons::Node].map(|daemon| configuration.refusals(daemon).next());
        assert_eq!(refusals.map(|refusal| refusal.is_some()), refusing, "{key}");
        for refusal in refusals.into_iter().flatten() {
            assert_eq!(refusal.key.as_deref(), Some(key));
            assert!(refusal.message.contains("<name>heddle.trusted-networks</name>"));
        }
        Folder::yarn(&[(key, value), TRUSTED, PEERS]).settings();
    }
}

#[test]
fn two_listeners_cannot_share_a_port() {
    for (key, port, other) in [
        ("yarn.resourcemanager.address", 8088, "yarn.resourcemanager.webapp.address"),
        ("yarn.resourcemanager.webapp.address", 8089, "heddle.web.proxy-port"),
    ] {
        Folder::yarn(&[(key, &format!("127.0.0.1:{port}"))])
            .finds(&[&format!("yarn-site.xml:2: error: {key}: port {port} is also that of {other}")]);
    }
}

#[test]
fn the_name_server_needs_a_domain_and_is_closed_too() {
    let enabled = ("hadoop.registry.dns.enabled", "true");
    Folder::yarn(&[enabled])
        .finds(&["yarn-site.xml:2: error: hadoop.registry.dns.enabled: hadoop.registry.dns.domain-name is"]);
    Folder::yarn(&[
        ("hadoop.registry.dns.bind-address", "0.0.0.0"),
        enabled,
        ("hadoop.registry.dns.domain-name", "a.test"),
        PEERS,
    ])
    .finds(&["yarn-site.xml:2: error: hadoop.registry.dns.bind-address: the manager would listen on 0.0.0.0"]);
}

#[test]
fn one_space_admits_nobody_and_an_empty_list_is_pointed_out() {
    let ada = Caller::named("ada");
    assert!(!Folder::yarn(&[("yarn.admin.acl", " ")]).settings().access.administrators.allows(&ada));
    let settings =
        Folder::yarn(&[("yarn.admin.acl", "")]).finds(&["yarn-site.xml:2: warning: yarn.admin.acl: an empty value"]);
    assert!(settings.access.administrators.allows(&ada));
}

#[test]
fn the_managers_own_proxy_users_win() {
    let folder = Folder::yarn(&[("yarn.resourcemanager.proxyuser.oo.zie.users", "ada")])
        .site("core-site.xml", &[("hadoop.proxyuser.oo.zie.users", "*"), ("hadoop.proxyuser.oo.zie.hosts", "a, b")]);
    let proxy = &folder.settings().access.proxy_users["oo.zie"];
    assert_eq!((&proxy.users[..], &proxy.hosts[..]), (&["ada".to_owned()][..], &["a".to_owned(), "b".to_owned()][..]));
}

#[test]
fn a_space_that_turns_users_into_groups_is_pointed_out() {
    for acl in ["ada, bob", "\n    bob\n  "] {
        Folder::yarn(&[("yarn.admin.acl", acl)])
            .finds(&["yarn-site.xml:2: warning: yarn.admin.acl: the first space ends the users, so YARN and Heddle take `bob` for"]);
    }
    for acl in ["ada,bob ops, dev", " ops", "\n  *\n"] {
        Folder::yarn(&[("yarn.admin.acl", acl)]).settings();
    }
}
