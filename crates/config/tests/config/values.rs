//! References, numbers, units, addresses and sizes.

use std::path::PathBuf;
use std::time::Duration;

use heddle_model::Resource;
use heddle_model::settings::{Address, Settings};

use crate::Folder;

const ATTEMPTS: &str = "yarn.resourcemanager.am.max-attempts";
pub const TRUSTED: (&str, &str) = ("heddle.trusted-networks", "127.0.0.0/8");
pub const PEERS: (&str, &str) = ("heddle.trusted-peers", "127.0.0.2");

#[test]
fn no_settings_give_the_declared_defaults_and_the_measured_size() {
    let mut expected = Settings::default();
    expected.node.capacity = Resource::new(8000, 4);
    assert_eq!(Folder::yarn(&[]).settings(), expected);
    assert!(Folder::new().findings()[0].contains("warning: it holds no yarn-site.xml"));
}

#[test]
fn references_expand_as_in_hadoop() {
    for (value, attempts) in [
        ("${site.three}", 3),
        ("${site.${site.which}}", 3),
        ("${env.SET}", 7),
        ("${env.SET:-1}${env.UNSET:-2}${env.EMPTY:-3}", 723),
        ("${env.SET-1}${env.UNSET-2}${env.EMPTY-3}", 72),
        ("${env.UNSET:-${site.three}}", 3),
        ("${yarn.resourcemanager.max-completed-applications}", 1000),
    ] {
        let folder = Folder::yarn(&[(ATTEMPTS, value), ("site.three", "3"), ("site.which", "three")]);
        assert_eq!(folder.settings().manager.max_attempts, attempts, "{value}");
    }
    let folders = "${hadoop.tmp.dir}/a, file:///b/${user.name},\n${yarn.log.dir},";
    assert_eq!(
        Folder::yarn(&[("yarn.nodemanager.local-dirs", folders)]).settings().node.local_dirs,
        ["/tmp/hadoop-ada/a", "/b/ada", "/opt/hadoop/logs"].map(PathBuf::from)
    );
}

#[test]
fn values_that_cannot_be_meant_are_refused() {
    let long = "x".repeat(100_000);
    let doubling = "${site.long}".repeat(50);
    for (value, cause) in [
        ("${nothing}", "`${nothing}` is not defined"),
        ("${env.UNSET}", "`${env.UNSET}` is not defined"),
        ("${site.loop}", "its value refers to itself"),
        (doubling.as_str(), "its value expands past the limit"),
        ("{{ attempts }}", "`{{ attempts }}` is a template's marker"),
        ("{ATTEMPTS}", "`{ATTEMPTS}` is a template's marker"),
        ("two", "expected a whole number above 0, found `two`"),
        ("0", "expected a whole number above 0, found `0`"),
        ("1,000", "expected a whole number above 0"),
        ("99999999999", "expected a whole number above 0"),
    ] {
        Folder::yarn(&[(ATTEMPTS, value), ("site.loop", "${site.loop}"), ("site.long", &long)])
            .finds(&[&format!("yarn-site.xml:2: error: {ATTEMPTS}: {cause}")]);
    }
    Folder::yarn(&[("yarn.acl.enable", "yes")])
        .finds(&["yarn-site.xml:2: error: yarn.acl.enable: expected true or false"]);
    Folder::yarn(&[("yarn.nodemanager.hostname", "_HOST")])
        .finds(&["yarn-site.xml:2: error: yarn.nodemanager.hostname: _HOST is"]);
    Folder::yarn(&[("yarn.nodemanager.resource.memory-mb", "8G")])
        .finds(&["yarn-site.xml:2: error: yarn.nodemanager.res"]);
}

#[test]
fn numbers_and_flags_are_read_as_java_reads_them() {
    let settings = Folder::yarn(&[
        (ATTEMPTS, " 0x10 "),
        ("yarn.acl.enable", " TRUE\n"),
        ("yarn.nodemanager.vmem-pmem-ratio", "2.5f"),
        ("yarn.nodemanager.log.retain-seconds", "2h"),
        ("yarn.nodemanager.health-checker.script.timeout-ms", "+1500"),
        ("yarn.nodemanager.delete.debug-delay-sec", "-1"),
        ("yarn.nodemanager.admin-env", "A=${B}:{{C}},D=e=f"),
    ])
    .settings();
    assert_eq!(settings.manager.max_attempts, 16);
    assert!(settings.access.acls_enabled && settings.manager.scheduler.acls_enabled);
    assert_eq!(settings.node.containment.virtual_memory_ratio, 2.5);
    assert_eq!(settings.node.logs.retention, Duration::from_secs(7200));
    assert_eq!(settings.node.health.timeout, Duration::from_millis(1500));
    assert_eq!(settings.node.debug_delay, None);
    assert_eq!(settings.node.admin_environment, [("A".into(), "${B}:{{C}}".into()), ("D".into(), "e=f".into())]);
}

#[test]
fn addresses_follow_the_host_name() {
    let settings = Folder::yarn(&[
        ("yarn.resourcemanager.hostname", "\n manager.invalid\n"),
        ("yarn.resourcemanager.admin.address", "[::1]:9"),
        ("yarn.resourcemanager.webapp.address", "web.invalid"),
        TRUSTED,
        PEERS,
    ])
    .settings();
    assert_eq!(settings.manager.client_address.to_string(), "manager.invalid:8032");
    assert_eq!(settings.manager.admin_address.pair(), ("::1", 9));
    assert_eq!(settings.manager.web_address.to_string(), "web.invalid:8088");
    assert_eq!(settings.node.managers, [Address { host: "manager.invalid".into(), port: 8031 }]);
    assert_eq!(settings.node.web_address.to_string(), "0.0.0.0:8042");
}

#[test]
fn a_node_is_as_large_as_configured_or_else_measured() {
    let capacity = |properties: &[(&str, &str)]| {
        let keys: Vec<_> = properties.iter().map(|(name, _)| format!("yarn.nodemanager.resource{name}")).collect();
        let properties: Vec<_> = keys.iter().zip(properties).map(|(key, (_, value))| (key.as_str(), *value)).collect();
        let types = [
            ("yarn.resource-types", "yarn.io/gpu,disk"),
            (
                "yarn.scheduler.capacity.resource-calculator",
                "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
            ),
        ];
        Folder::yarn(&properties).site("resource-types.xml", &types).settings().node.capacity
    };
    assert_eq!(capacity(&[(".memory-mb", "2Gi"), (".cpu-vcores", "-1")]), Resource::new(2048, 4));
    assert_eq!(capacity(&[(".detect-hardware-capabilities", "false")]), Resource::new(8192, 8));
    let tuned = [
        (".system-reserved-memory-mb", "500"),
        (".pcores-vcores-multiplier", "3"),
        (".percentage-physical-cpu-limit", "50"),
    ];
    assert_eq!(capacity(&tuned), Resource::new(9500, 6));
    assert_eq!(
        capacity(&[("-type.yarn.io/gpu", "2"), ("-type.disk", "5G")]),
        Resource::new(8000, 4).with("yarn.io/gpu", 2).with("disk", 5_000_000_000)
    );
}

#[test]
fn secrets_are_not_shown() {
    let settings = Folder::yarn(&[
        ("fs.s3a.secret.key", "hush"),
        ("fs.azure.account.key.store", "hush"),
        ("site.copy", "${fs.s3a.secret.key}"),
        ("site.options", "user=a;password=hush"),
        ("site.variable", "${env.SET}"),
        ("site.where", "/home/${user.name}"),
    ])
    .settings();
    let shown: Vec<_> = settings.properties.iter().map(|property| property.value.as_str()).collect();
    assert_eq!(shown, ["<redacted>", "<redacted>", "${fs.s3a.secret.key}", "<redacted>", "${env.SET}", "/home/ada"]);
}
