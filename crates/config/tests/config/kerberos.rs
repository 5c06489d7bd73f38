//! Kerberos, and the lists of `hadoop-policy.xml`.

use heddle_config::Daemons;
use heddle_model::settings::GuardedProtocol;
use heddle_model::{Acl, Caller};

use crate::Folder;

const ON: [(&str, &str); 3] = [
    ("hadoop.security.authentication", " Kerberos "),
    ("yarn.resourcemanager.principal", "rm/_HOST@A.TEST"),
    ("yarn.nodemanager.principal", "nm/_HOST@A.TEST"),
];

fn with(keys: &[(&str, &str)]) -> Folder {
    Folder::new().site("core-site.xml", &ON).site("yarn-site.xml", keys)
}

#[test]
fn kerberos_opens_the_listeners_and_closes_what_yarn_leaves_to_everyone() {
    let rules = ("hadoop.security.auth_to_local", "RULE:[1:$1](a{3})s/a$/b/\n  DEFAULT");
    let settings = with(&[("yarn.resourcemanager.hostname", "manager.invalid"), rules]).settings();
    assert!(settings.access.acls_enabled && !settings.node.accounts.limit_users);
    assert_eq!(settings.access.administrators, Acl::default());
    assert_eq!(settings.manager.scheduler.root.properties.administer_acl, Some(Acl::default()));

    let access = with(&[("yarn.acl.enable", "false"), ("yarn.admin.acl", "*")]).settings().access;
    assert!(!access.acls_enabled && access.administrators == Acl::everyone());
}

#[test]
fn what_would_not_work_is_refused_at_its_line() {
    for (key, value, cause) in [
        ("hadoop.security.auth_to_local", "RULE:[1:$2]", "cannot read the rule"),
        ("hadoop.rpc.protection", "secrecy", "expected authentication, integrity or privacy"),
        ("yarn.nodemanager.principal", "nm@A.TEST", "expected service/host@REALM"),
    ] {
        with(&[(key, value)]).finds(&[&format!("yarn-site.xml:2: error: {key}: {cause}")]);
    }
    let names = [("bind-address", "0.0.0.0"), ("enabled", "true"), ("domain-name", "a.test")];
    let names = names.map(|(key, value)| (format!("hadoop.registry.dns.{key}"), value));
    with(&names.each_ref().map(|(key, value)| (&**key, *value)))
        .finds(&["yarn-site.xml:2: error: hadoop.registry.dns.bind-address: the manager would listen on 0.0.0.0"]);
    assert_eq!(Folder::yarn(&ON[..1]).load().refusals(Daemons::Node).count(), 2, "one for each principal");
    Folder::yarn(&[("hadoop.http.authentication.type", "kerberos")])
        .finds(&["yarn-site.xml:2: error: hadoop.http.authentication.type: hadoop.security.authentication must be"]);
}

#[test]
fn a_protocols_own_list_wins_over_the_default_and_counts_only_when_turned_on() {
    let lists =
        [("security.applicationclient.protocol.acl", "ada"), ("security.service.authorization.default.acl", "bob")];
    let policies = |is_on| {
        let folder = Folder::yarn(&[("hadoop.security.authorization", is_on)]).site("hadoop-policy.xml", &lists);
        folder.settings().access.service_policies
    };
    let allows = |protocol, user| policies("true")[&protocol].allowed.allows(&Caller::named(user));
    assert!(allows(GuardedProtocol::Client, "ada") && !allows(GuardedProtocol::Client, "bob"));
    assert!(allows(GuardedProtocol::Admin, "bob") && !allows(GuardedProtocol::Admin, "ada"));
    assert!(policies("false").is_empty());
}
