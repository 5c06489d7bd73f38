//! Which queue an application gets, and whether that queue takes it.

use std::time::Duration;

use heddle_model::queue::{
    Amount, AutoCreation, Capacity, Fallback, PlacementAction, PlacementMatch, PlacementRule, PriorityAcl,
    QueueSettings, SchedulerSettings, Templates,
};
use heddle_model::{Acl, Ask, Caller, Refusal, RefusalKind};
use heddle_scheduler::{Admission, Admitted};

use crate::harness::*;

fn caller(user: &str, groups: &[&str]) -> Caller {
    Caller { groups: groups.iter().map(|group| (*group).to_owned()).collect(), ..Caller::named(user) }
}

fn admit(cluster: &mut Cluster, admission: Admission<'_>) -> Result<Admitted, Refusal> {
    let id = cluster.next_id();
    let admitted = cluster.scheduler.admit(Admission { id, ..admission });
    cluster.settle();
    admitted
}

/// The path of the queue that it gets, or the refusal's text.
fn outcome(cluster: &mut Cluster, caller: &Caller, queue: &str) -> String {
    admit(cluster, admission(caller, queue)).map_or_else(|refusal| refusal.message, |it| it.queue_path.to_string())
}

fn rule(matches: PlacementMatch, queue: &str, fallback: Fallback) -> PlacementRule {
    PlacementRule { matches, action: PlacementAction::Place { queue: queue.to_owned(), create: true }, fallback }
}

fn flexible(name: &str, capacity: f64) -> QueueSettings {
    QueueSettings {
        auto_creation: AutoCreation::Flexible { maximum_queues: 3, maximum_depth: 2 },
        ..queue(name, capacity)
    }
}

#[test]
fn a_queue_is_named_by_its_path_or_an_unambiguous_short_name() {
    let parent =
        |name, other| QueueSettings { children: vec![queue("etl", 50.0), queue(other, 50.0)], ..queue(name, 50.0) };
    let (mut cluster, ada) = (Cluster::new(settings([parent("a", "x"), parent("b", "y")]), 1, 8), caller("ada", &[]));
    for (name, part) in [
        (" x ", "root.a.x"),
        ("b.etl", "root.b.etl"),
        ("etl", "ambiguous: give one of the paths root.a.etl, root.b.etl"),
        ("root.a", "is a parent"),
        ("default", "unknown queue: \"default\"; the leaf queues are root.a.etl, "),
        ("root..x", "unknown queue"),
    ] {
        assert_mentions(&outcome(&mut cluster, &ada, name), &[part]);
    }
    let names = ["root.a.x", "root.a.etl"].map(|path| admit(&mut cluster, admission(&ada, path)).unwrap().queue_name);
    assert_eq!(names, ["x".into(), "root.a.etl".into()]);
}

#[test]
fn the_first_rule_that_gives_a_queue_decides() {
    let mut settings =
        settings([queue("default", 20.0), queue("ops", 20.0), queue("spare", 20.0), flexible("users", 40.0)]);
    let user = |name: &str| PlacementMatch::User(name.to_owned());
    settings.placement_rules = vec![
        PlacementRule { matches: user("eve"), action: PlacementAction::Reject, fallback: Fallback::Skip },
        rule(user("bob"), "%primary_group", Fallback::Reject),
        rule(user("cy"), "%user", Fallback::PlaceDefault),
        rule(PlacementMatch::All, "%secondary_group", Fallback::Skip),
        rule(PlacementMatch::Group("staff".to_owned()), "users.%primary_group.%user", Fallback::Skip),
        PlacementRule {
            matches: PlacementMatch::All,
            action: PlacementAction::SetDefault("spare".into()),
            fallback: Fallback::Skip,
        },
        rule(PlacementMatch::All, "%specified", Fallback::PlaceDefault),
    ];
    let mut cluster = Cluster::new(settings.clone(), 1, 8);
    for (caller, requested, part) in [
        (caller("eve", &[]), "default", "rule 1 of"),
        (caller("eve", &[]), "ops", "root.ops"),
        (caller("bob", &["none"]), "default", "rule 2 of"),
        (caller("cy", &[]), "default", "root.default"),
        (caller("di", &["staff", "none", "ops"]), "", "root.ops"),
        (caller("a.b", &["staff"]), "default", "root.users.staff.a_dot_b"),
        (caller("di", &[]), "default", "root.spare"),
    ] {
        assert_mentions(&outcome(&mut cluster, &caller, requested), &[part]);
    }
    cluster.scheduler.refresh(SchedulerSettings { placement_overrides_request: true, ..settings }).unwrap();
    assert_mentions(&outcome(&mut cluster, &caller("eve", &[]), "ops"), &["rule 1 of"]);
    assert_eq!(outcome(&mut cluster, &caller("di", &[]), "ops"), "root.ops");
}

#[test]
fn created_queues_follow_their_templates_and_go_when_they_have_been_empty_for_a_while() {
    let mut settings = settings([flexible("auto", 100.0)]);
    let template = |capacity| QueueSettings::new("", Capacity::Uniform(Amount::Weight(capacity))).properties;
    settings.templates.insert("root.auto".into(), Templates { parent: template(3.0), ..Templates::default() });
    let common = with(QueueSettings::default(), |it| it.partition_mut("").maximum = Some(percent(80.0))).properties;
    settings.templates.insert("root.auto.*".into(), Templates { common, ..Templates::default() });
    let mut cluster = Cluster::new(settings, 1, 100);
    let (shallow, deep) = (cluster.start("u", "auto.x"), cluster.run("u", "auto.y.z", 1, 100));
    assert_eq!(
        (cluster.guarantee("root.auto.x"), cluster.guarantee("root.auto.y.z"), cluster.held(deep)),
        (25 << 10, 75 << 10, 80)
    );
    cluster.start("u", "auto.w");
    for (name, part) in [("auto.y.a.b", "at most 2 levels"), ("auto.v", "max-queues"), ("auto.y.a b", "no space")] {
        assert_mentions(&outcome(&mut cluster, &caller("u", &[]), name), &[part]);
    }
    cluster.finish(deep);
    cluster.wait(299);
    assert!(cluster.report("root.auto.y.z").unwrap().is_auto_created);
    cluster.wait(1);
    assert_eq!((cluster.report("root.auto.y"), cluster.guarantee("root.auto.x")), (None, 50 << 10));
    assert_eq!(cluster.scheduler.application_usage(shallow).unwrap().containers, 0);
}

fn legacy(capacity: Capacity) -> AutoCreation {
    let template = Box::new(QueueSettings::new("", capacity).properties);
    AutoCreation::Legacy { template, maximum_queues: 1000, refuse_beyond_capacity: false }
}

#[test]
fn leaves_from_a_legacy_template_have_their_capacity_or_none() {
    let mut cluster =
        Cluster::new(settings([QueueSettings { auto_creation: legacy(percent(40.0)), ..queue("p", 100.0) }]), 1, 10);
    let ids = ["p.a", "p.b", "p.c"].map(|name| cluster.start("u", name));
    let guarantees = |cluster: &Cluster| ["root.p.a", "root.p.b", "root.p.c"].map(|path| cluster.guarantee(path));
    assert_eq!(guarantees(&cluster), [4096, 4096, 0]);
    cluster.finish(ids[0]);
    assert_eq!(guarantees(&cluster), [0, 4096, 4096]);
}

/// YARN-11682.
#[test]
fn a_recovered_queue_with_an_absolute_capacity_regains_it_when_nodes_return() {
    let absolute = |memory| Capacity::ByType([("memory-mb".to_owned(), Amount::Absolute(memory))].into());
    let parent = QueueSettings { auto_creation: legacy(absolute(4096)), ..QueueSettings::new("p", absolute(8192)) };
    let mut cluster = Cluster::new(settings([parent]), 0, 0);
    cluster.submit(Admission { recovering: true, ..admission(&Caller::named("u"), "root.p.a") }).unwrap();
    assert_eq!(cluster.guarantee("root.p.a"), 0);
    cluster.add_node("/rack", &gigabytes(16), "");
    assert_eq!(cluster.guarantee("root.p.a"), 4096);
}

#[test]
fn acls_are_inherited_and_a_refused_submission_creates_no_queue() {
    let open = with(queue("a", 50.0), |it| {
        (it.submit_acl, it.administer_acl) = (Some(Acl::parse(" staff")), Some(Acl::parse("bob")));
        it.priority_acls = vec![PriorityAcl { acl: Acl::parse("ada"), maximum_priority: 3, default_priority: Some(2) }];
    });
    let mut settings = SchedulerSettings { acls_enabled: true, ..settings([open, flexible("auto", 50.0)]) };
    settings.root.properties.submit_acl = Some(Acl::parse(" "));
    settings.root.properties.administer_acl = Some(Acl::parse("boss"));
    let (mut cluster, ada) = (Cluster::new(settings, 1, 8), caller("ada", &["staff"]));
    assert_eq!(admit(&mut cluster, admission(&ada, "a")).unwrap().priority, 2);
    let refusal = admit(&mut cluster, Admission { priority: Some(4), ..admission(&ada, "a") }).unwrap_err();
    assert_eq!(refusal.kind, RefusalKind::AccessDenied);
    assert_mentions(&outcome(&mut cluster, &ada, "auto.x.y"), &["ada may not submit", "acl_submit_applications"]);
    assert_eq!(cluster.report("root.auto.x"), None);
    assert_eq!(outcome(&mut cluster, &caller("boss", &[]), "auto.x"), "root.auto.x");
    let may = |user, path| cluster.scheduler.may_administer_queue(path, &caller(user, &[]));
    assert_eq!(
        [may("bob", "root.a"), may("boss", "root.a"), may("ada", "root.a"), may("bob", "root.auto.gone")],
        [true, true, false, false]
    );
    let access: Vec<_> =
        cluster.scheduler.queue_access(&ada).into_iter().filter(|it| it.may_submit).map(|it| it.path).collect();
    assert_eq!(access, ["root.a".into()]);
}

#[test]
fn application_limits_follow_capacity_and_the_user_limit() {
    let shared = with(QueueSettings::new("a", percent(40.0)), |it| it.minimum_user_limit_percent = Some(50.0));
    let mut cluster =
        Cluster::new(SchedulerSettings { maximum_applications: 10, ..settings([shared, queue("b", 60.0)]) }, 0, 0);
    for (user, part) in [
        ("ada", "root.a"),
        ("ada", "root.a"),
        ("ada", "their limit of 2"),
        ("bob", "root.a"),
        ("cy", "root.a"),
        ("di", "its limit of 4"),
    ] {
        let outcome = outcome(&mut cluster, &caller(user, &[]), "a");
        assert!(outcome == part || (part != "root.a" && outcome.contains(part)), "{outcome}");
    }
}

#[test]
fn lifetimes_are_inherited_defaulted_and_capped() {
    let free =
        with(queue("free", 50.0), |it| (it.maximum_lifetime_seconds, it.default_lifetime_seconds) = (Some(0), Some(0)));
    let mut settings = settings([queue("a", 50.0), free]);
    let root = &mut settings.root.properties;
    (root.maximum_lifetime_seconds, root.default_lifetime_seconds) = (Some(100), Some(10));
    let (mut cluster, ada) = (Cluster::new(settings, 1, 8), caller("ada", &[]));
    for (queue, asked, expected) in
        [("a", None, Some(10)), ("a", Some(50), Some(50)), ("a", Some(500), Some(100)), ("free", None, None)]
    {
        let admitted =
            admit(&mut cluster, Admission { lifetime: asked.map(Duration::from_secs), ..admission(&ada, queue) });
        assert_eq!(admitted.unwrap().lifetime, expected.map(Duration::from_secs));
    }
}

#[test]
fn a_master_that_no_node_could_hold_refuses_the_submission() {
    let (mut cluster, master) = (Cluster::new(one_queue(), 1, 8), [Ask::anywhere(0, gigabytes(9), 1)]);
    let refusal =
        cluster.submit(Admission { master: &master, ..admission(&Caller::named("u"), "default") }).unwrap_err();
    assert_mentions(&refusal.message, &["memory:9216", "memory:8192"]);
}
