//! `capacity-scheduler.xml`.

use std::collections::BTreeMap;
use std::time::Duration;

use heddle_config::Daemons;
use heddle_model::queue::{
    Amount, AutoCreation, Capacity, Fallback, LabelAccess, Ordering, PlacementAction, PlacementMatch, PlacementRule,
    PriorityAcl, SchedulerSettings,
};
use heddle_model::{Acl, Resource};

use crate::Folder;

const DOMINANT: (&str, &str) =
    ("resource-calculator", "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator");

/// Names that start with `yarn.` are taken whole.
pub fn queues(properties: &[(&str, &str)]) -> Folder {
    let key = |name: &str| {
        if name.starts_with("yarn.") { name.to_owned() } else { format!("yarn.scheduler.capacity.{name}") }
    };
    let keys: Vec<_> = properties.iter().map(|(name, _)| key(name)).collect();
    let properties: Vec<_> = keys.iter().zip(properties).map(|(key, (_, value))| (key.as_str(), *value)).collect();
    Folder::new().site("capacity-scheduler.xml", &properties)
}

fn scheduler(properties: &[(&str, &str)]) -> SchedulerSettings {
    queues(properties).settings().manager.scheduler
}

fn place(matches: PlacementMatch, queue: &str, create: bool, fallback: Fallback) -> PlacementRule {
    PlacementRule { matches, action: PlacementAction::Place { queue: queue.to_owned(), create }, fallback }
}

#[test]
fn a_queue_has_what_is_written_for_it() {
    let settings = scheduler(&[
        ("root.queues", "a, b"),
        ("root.a.queues", "c"),
        ("root.a.c.state", "stopped"),
        ("root.a.c.ordering-policy", "fair"),
        ("root.a.c.user-limit-factor", "-1"),
        ("root.a.c.maximum-applications", "-1"),
        ("root.a.c.maximum-application-lifetime", "60"),
        ("root.a.c.user-settings.first.last.weight", "1.5"),
        ("root.a.c.acl_submit_applications", " ops"),
        (
            "root.a.c.acl_application_max_priority",
            "[user=ada,bob group=ops max_priority=4 default_priority=2] [user=* max_priority=1]",
        ),
        ("root.a.c.maximum-allocation", "memory=2G, vcores=3"),
        ("root.a.c.accessible-node-labels", "gpu,big"),
        ("root.a.c.accessible-node-labels.gpu.capacity", "25"),
        ("root.a.c.accessible-node-labels.big.capacity", "-1"),
        ("root.b.accessible-node-labels", " "),
        ("root.b.maximum-allocation-mb", "512"),
        ("user.ada.max-parallel-apps", "3"),
    ]);
    assert_eq!(settings.master_share, 0.1);
    assert_eq!(settings.maximum_parallel_applications_by_user, BTreeMap::from([("ada".to_owned(), 3)]));
    let [first, second] = &settings.root.children[..] else { panic!("{:?}", settings.root) };
    assert_eq!(second.properties.accessible_labels, Some(LabelAccess::Only(Vec::new())));
    assert_eq!(second.properties.maximum_allocation, BTreeMap::from([("memory-mb".to_owned(), 512)]));
    let leaf = &first.children[0].properties;
    assert_eq!((leaf.stopped, leaf.ordering, leaf.user_limit_factor), (Some(true), Some(Ordering::Fair), Some(-1.0)));
    assert_eq!((leaf.maximum_applications, leaf.maximum_lifetime_seconds), (None, Some(60)));
    assert_eq!(leaf.user_weights, BTreeMap::from([("first.last".to_owned(), 1.5)]));
    assert_eq!(leaf.submit_acl, Some(Acl::parse(" ops")));
    let priorities = [
        PriorityAcl { acl: Acl::parse("ada,bob ops"), maximum_priority: 4, default_priority: Some(2) },
        PriorityAcl { acl: Acl::everyone(), maximum_priority: 1, default_priority: None },
    ];
    assert_eq!(leaf.priority_acls, priorities);
    assert_eq!(leaf.maximum_allocation, BTreeMap::from([("memory-mb".to_owned(), 2048), ("vcores".to_owned(), 3)]));
    assert_eq!(Vec::from_iter(leaf.partitions.keys()), ["gpu"]);
}

#[test]
fn capacities_take_every_form() {
    let by_type = |amounts: &[(&str, Amount)]| {
        Capacity::ByType(amounts.iter().map(|(name, amount)| ((*name).to_owned(), *amount)).collect())
    };
    let types = [
        ("yarn.resource-types", "disk"),
        ("yarn.resource-types.disk.units", "k"),
        ("yarn.resource-types.disk.maximum-allocation", "9"),
    ];
    let folder = |text| queues(&[("root.capacity", text), DOMINANT]).site("resource-types.xml", &types);
    for (text, capacity) in [
        ("33.334", Capacity::Uniform(Amount::Percent(33.334))),
        ("2.5w", Capacity::Uniform(Amount::Weight(2.5))),
        ("[memory=2Gi, vcores=4]", by_type(&[("memory-mb", Amount::Absolute(2048)), ("vcores", Amount::Absolute(4))])),
        ("[memory=10G,disk=3]", by_type(&[("memory-mb", Amount::Absolute(9536)), ("disk", Amount::Absolute(3000))])),
        ("[memory=50%,vcores=2w]", by_type(&[("memory-mb", Amount::Percent(50.0)), ("vcores", Amount::Weight(2.0))])),
    ] {
        let settings = folder(text).settings().manager.scheduler;
        assert_eq!(settings.root.properties.partitions[""].capacity, Some(capacity), "{text}");
        assert_eq!(settings.maximum_allocation, Resource::new(8192, 4).with("disk", 9000));
    }
    for (text, cause) in [
        ("33,3", "expected a percentage"),
        ("NaN", "expected a percentage"),
        ("[memory=1,gpu=1]", "`gpu` is not memory, vcores or a type listed"),
        ("[memory=1,memory-mb=2]", "memory-mb is given twice"),
        ("[memory]", "expected TYPE=AMOUNT"),
    ] {
        folder(text)
            .finds(&[&format!("capacity-scheduler.xml:2: error: yarn.scheduler.capacity.root.capacity: {cause}")]);
    }
}

#[test]
fn queues_are_created_from_templates() {
    let settings = scheduler(&[
        ("root.queues", "old,new"),
        ("root.old.auto-create-child-queue.enabled", "true"),
        ("root.old.leaf-queue-template.accessible-node-labels.gpu.capacity", "5"),
        ("root.new.auto-queue-creation-v2.enabled", "true"),
        ("root.new.auto-queue-creation-v2.max-queues", "7"),
        ("root.new.*.auto-queue-creation-v2.leaf-template.user-limit-factor", "3"),
        ("root.new.auto-queue-creation-v2.template.auto-queue-creation-v2.queue-auto-removal.enable", "false"),
    ]);
    let AutoCreation::Legacy { template, maximum_queues: 1000, .. } = &settings.root.children[0].auto_creation else {
        panic!("{:?}", settings.root)
    };
    assert_eq!(template.partitions["gpu"].capacity, Some(Capacity::Uniform(Amount::Percent(5.0))));
    assert_eq!(settings.root.children[1].auto_creation, AutoCreation::Flexible { maximum_queues: 7, maximum_depth: 2 });
    assert_eq!(settings.templates["root.new.*"].leaf.user_limit_factor, Some(3.0));
    assert_eq!(settings.templates["root.new"].common.auto_removal, Some(false));
}

#[test]
fn mappings_become_rules() {
    let settings = scheduler(&[
        ("queue-mappings", "u:ada:a,\n g:ops:root.b, u:%user:users.%user"),
        ("yarn.scheduler.queue-placement-rules.app-name", "etl:c"),
    ]);
    let rule = |matches, queue| place(matches, queue, true, Fallback::PlaceDefault);
    let expected = [
        rule(PlacementMatch::User("ada".into()), "a"),
        rule(PlacementMatch::Group("ops".into()), "root.b"),
        rule(PlacementMatch::All, "users.%user"),
        rule(PlacementMatch::Application("etl".into()), "c"),
    ];
    assert_eq!(settings.placement_rules, expected);
    queues(&[("queue-mappings", "u:ada:a,x:bob:b")]).finds(&[
        "capacity-scheduler.xml:2: error: yarn.scheduler.capacity.queue-mappings: expected u:USER:QUEUE or g:GROUP:QUEUE, found `x:bob:b`",
    ]);
}

#[test]
fn json_rules_are_read_inline_or_from_a_file() {
    let json = r#"{"rules": [
        {"type": "group", "matches": "ops", "policy": "primaryGroupUser", "parentQueue": "root.g", "create": false},
        {"type": "user", "matches": "*", "policy": "specified", "fallbackResult": "reject"}]}"#;
    let expected = [
        place(PlacementMatch::Group("ops".into()), "root.g.%primary_group.%user", false, Fallback::Skip),
        place(PlacementMatch::All, "%specified", true, Fallback::Reject),
    ];
    assert_eq!(scheduler(&[("mapping-rule-format", "json"), ("mapping-rule-json", json)]).placement_rules, expected);
    let in_file = |json: &str| {
        queues(&[("mapping-rule-format", "json"), ("mapping-rule-json-file", "rules.json")]).file("rules.json", json)
    };
    assert_eq!(in_file(json).settings().manager.scheduler.placement_rules, expected);
    in_file(&json.replace("specified", "custom"))
        .finds(&["rules.json:3: error: a custom rule has no `customPlacement`"]);
    in_file(&json.replace("parentQueue", "parent")).finds(&["rules.json:2: error: unknown field `parent`"]);
    queues(&[("mapping-rule-json", json)])
        .finds(&["capacity-scheduler.xml:2: warning: yarn.scheduler.capacity.mapping-rule-json: these"]);
}

#[test]
fn preemption_needs_its_policy() {
    let with = |policy: &str| {
        Folder::yarn(&[
            ("yarn.resourcemanager.scheduler.monitor.policies", policy),
            ("yarn.resourcemanager.scheduler.monitor.enable", "true"),
            ("yarn.resourcemanager.monitor.capacity.preemption.max_wait_before_kill", "20"),
        ])
    };
    let package = "org.apache.hadoop.yarn.server.resourcemanager";
    let preemption = with(&format!("{package}.monitor.capacity.ProportionalCapacityPreemptionPolicy"))
        .settings()
        .manager
        .scheduler
        .preemption;
    assert_eq!((preemption.enabled, preemption.wait_before_kill), (true, Duration::from_millis(20)));
    assert!(!with(" ").settings().manager.scheduler.preemption.enabled);
    with("com.example.Policy")
        .finds(&["yarn-site.xml:2: error: yarn.resourcemanager.scheduler.monitor.policies: `com.example.Policy`"]);
}

#[test]
fn a_share_written_as_a_percentage_is_pointed_out() {
    let findings = queues(&[("maximum-am-resource-percent", "10")]).findings();
    assert!(findings[0].ends_with("this is a fraction, so 10 sets no limit; for 10% write 0.1"), "{findings:?}");
}

#[test]
fn a_tree_that_multiplies_is_cut_short() {
    let keys: Vec<_> = (0..40).map(|depth| format!("root{}.queues", ".a".repeat(depth))).collect();
    let names = ["a"; 20_000].join(",");
    let folder = queues(&keys.iter().map(|key| (key.as_str(), names.as_str())).collect::<Vec<_>>());
    assert!(folder.findings()[0].contains("more than 200000 queues"));
}

#[test]
fn a_refusal_from_elsewhere_gets_the_place_of_its_key_or_queue() {
    let mut configuration = queues(&[("root.a.state", "RUNNING"), ("root.queues", "a")]).load();
    for property in ["state", "capacity"] {
        configuration.refuse(Daemons::Manager, &format!("yarn.scheduler.capacity.root.a.{property}"), String::new());
    }
    let lines: Vec<_> = configuration.findings.iter().map(|finding| finding.position.as_ref().unwrap().line).collect();
    assert_eq!(lines, [Some(2), Some(3)]);
}
