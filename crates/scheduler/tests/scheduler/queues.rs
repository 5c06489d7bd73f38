//! Capacities, validation, refreshing and moving.

use heddle_model::Caller;
use heddle_model::queue::{
    Amount, Capacity, Fallback, LabelAccess, PlacementAction, PlacementMatch, PlacementRule, QueueSettings, QueueState,
    SchedulerSettings,
};
use heddle_scheduler::{Scheduler, validate};

use crate::harness::*;

fn memory(amount: Amount) -> Capacity {
    Capacity::ByType([("memory-mb".to_owned(), amount)].into())
}

fn halves() -> SchedulerSettings {
    settings([queue("a", 50.0), queue("b", 50.0)])
}

#[test]
fn absolute_amounts_come_first_then_percentages_then_weights() {
    let sized = |name, amount| QueueSettings::new(name, memory(amount));
    let children =
        vec![sized("x", Amount::Percent(50.0)), sized("y", Amount::Weight(1.0)), sized("z", Amount::Absolute(12288))];
    let parent = QueueSettings { children, ..sized("b", Amount::Absolute(16384)) };
    let queues = [sized("a", Amount::Weight(1.0)), parent, sized("c", Amount::Percent(75.0))];
    let cluster = Cluster::new(SchedulerSettings { legacy_queue_mode: false, ..settings(queues) }, 1, 32);
    let guarantees = ["root.a", "root.b.x", "root.b.y", "root.b.z", "root.c"].map(|path| cluster.guarantee(path));
    assert_eq!(guarantees, [4096, 2048, 2048, 12288, 12288]);
    let report = cluster.report("root.b.z").unwrap().default_partition;
    assert_eq!((report.capacity, report.absolute_capacity), (0.75, 0.375));
}

#[test]
fn absolute_capacities_shrink_in_proportion_on_a_small_cluster() {
    let queues =
        [("a", 6144), ("b", 2048)].map(|(name, amount)| QueueSettings::new(name, memory(Amount::Absolute(amount))));
    let mut cluster = Cluster::new(settings(queues), 1, 4);
    assert_eq!((cluster.guarantee("root.a"), cluster.guarantee("root.b")), (3072, 1024));
    cluster.add_node("/rack", &gigabytes(64), "");
    assert_eq!((cluster.guarantee("root.a"), cluster.guarantee("root.b")), (6144, 2048));
}

#[test]
fn thirds_add_up_closely_enough() {
    assert_eq!(validate(&settings([queue("a", 33.334), queue("b", 33.333), queue("c", 33.333)])), Ok(()));
    assert_eq!(validate(&settings([queue("a", 33.33), queue("b", 33.33), queue("c", 33.33)])), Ok(()));
}

type Fault = (fn(&mut SchedulerSettings), &'static [&'static str]);

const FAULTS: &[Fault] = &[
    (|it| it.root.children[1] = queue("b", 40.0), &["root.a.capacity", "children of root add up to 90", "a 50, b 40"]),
    (|it| it.root.children[1] = queue("b", f64::NAN), &["root.b.capacity is NaN"]),
    (|it| it.root.children[1].name = "a".into(), &["root.queues names a twice"]),
    (|it| it.root.children[1].name = "b.c".into(), &["root.queues names \"b.c\""]),
    (|it| it.root.children.clear(), &["root.queues must name"]),
    (|it| it.root.children[1] = QueueSettings::new("b", memory(Amount::Weight(1.0))), &["root.b.capacity is a weight"]),
    (
        |it| it.root.children[0].properties.partition_mut("").maximum = Some(percent(20.0)),
        &["root.a.maximum-capacity", "20.00%", "50.00%"],
    ),
    (
        |it| it.root.children[0].properties.partition_mut("x").capacity = Some(percent(70.0)),
        &["root.a.accessible-node-labels.x.capacity", "70"],
    ),
    (|it| it.root.children[0].properties.user_limit_factor = Some(-2.0), &["root.a.user-limit-factor is -2"]),
    (
        |it| it.root.children[0].properties.user_weights = [("ada".into(), 2.0)].into(),
        &["user-settings.ada.weight is 2"],
    ),
    (
        |it| it.root.properties.maximum_allocation = [("vcores".into(), 999)].into(),
        &["root.maximum-allocation has 999 vcores", "256"],
    ),
    (
        |it| {
            let properties = &mut it.root.children[0].properties;
            (properties.accessible_labels, properties.default_label) =
                (Some(LabelAccess::Only(vec![])), Some("x".into()));
        },
        &["root.a.default-node-label-expression is \"x\""],
    ),
    (|it| it.resource_types = vec!["yarn.io/gpu".into()], &["resource-calculator", "yarn.io/gpu"]),
    (|it| it.minimum_allocation.memory_mb = 0, &["yarn.scheduler.minimum-allocation-mb"]),
    (
        |it| {
            let action = PlacementAction::Place { queue: "root.typo".into(), create: true };
            it.placement_rules.push(PlacementRule { matches: PlacementMatch::All, action, fallback: Fallback::Skip });
        },
        &["queue-mappings: rule 1", "root.typo"],
    ),
    (
        |it| it.root.children[0].children = (0..20_000).map(|number| queue(&format!("q{number}"), 0.005)).collect(),
        &["root.a.queues passes the limit of 20000"],
    ),
];

/// TOSIT-IO/tdp-collection#542.
#[test]
fn a_refresh_is_refused_exactly_as_a_start_is_and_changes_nothing() {
    let mut cluster = Cluster::new(halves(), 1, 8);
    let before = cluster.scheduler.queue_reports();
    for (fault, parts) in FAULTS {
        let mut settings = halves();
        fault(&mut settings);
        let refusal = cluster.scheduler.refresh(settings.clone()).unwrap_err();
        assert_mentions(&refusal.message, parts);
        assert!(refusal.message.starts_with("yarn."), "{refusal}");
        assert_eq!(Scheduler::new(settings, 0).err(), Some(refusal));
        assert_eq!(cluster.scheduler.queue_reports(), before);
    }
}

#[test]
fn a_refresh_takes_effect_at_once_but_cannot_remove_a_queue_that_is_in_use() {
    let capped = with(queue("a", 50.0), |it| it.partition_mut("").maximum = Some(percent(50.0)));
    let mut cluster = Cluster::new(settings([capped, queue("b", 50.0)]), 1, 8);
    let id = cluster.run("u", "a", 1, 6);
    let refusal = cluster.scheduler.refresh(settings([queue("b", 100.0)])).unwrap_err();
    assert_mentions(&refusal.message, &["root.queues leaves out queue root.a", "1 applications"]);
    let parent = QueueSettings { children: vec![queue("x", 100.0)], ..queue("a", 100.0) };
    assert_mentions(&cluster.scheduler.refresh(settings([parent])).unwrap_err().message, &["makes a parent of"]);
    assert_eq!(cluster.held(id), 4);
    cluster.scheduler.refresh(settings([queue("c", 50.0), queue("a", 50.0)])).unwrap();
    cluster.settle();
    assert_eq!(
        (cluster.held(id), cluster.report("root").unwrap().children),
        (6, vec!["root.c".into(), "root.a".into()])
    );
}

#[test]
fn a_stopped_queue_drains() {
    let (mut cluster, mut stopped) = (Cluster::new(halves(), 1, 8), halves());
    let id = cluster.start("u", "a");
    stopped.root.properties.stopped = Some(true);
    cluster.scheduler.refresh(stopped).unwrap();
    let refusal = cluster.submit(admission(&Caller::named("u"), "a")).unwrap_err();
    assert_mentions(&refusal.message, &["STOPPED", "capacity.root.state"]);
    cluster.ask(id, 1, 2);
    assert_eq!((cluster.held(id), cluster.report("root.a").unwrap().state), (2, QueueState::Draining));
    cluster.finish(id);
    assert_eq!(cluster.report("root.a").unwrap().state, QueueState::Stopped);
}

#[test]
fn a_moved_application_takes_its_containers_and_its_asks_along() {
    let capped = with(queue("a", 25.0), |it| it.partition_mut("").maximum = Some(percent(25.0)));
    let mut cluster = Cluster::new(settings([capped, queue("b", 75.0)]), 1, 8);
    let (moved, left) = (cluster.start_with_master("u", "a", 1), cluster.start_with_master("u", "a", 1));
    cluster.ask(moved, 1, 4);
    assert_eq!((cluster.held(moved), cluster.held(left)), (2, 0));
    assert!(cluster.scheduler.move_application(moved, "root", &Caller::named("u")).is_err());
    cluster.scheduler.move_application(moved, "b", &Caller::named("u")).unwrap();
    cluster.settle();
    let containers = ["root.a", "root.b"].map(|path| cluster.report(path).unwrap().default_partition.containers);
    assert_eq!((cluster.held(moved), cluster.held(left), containers), (5, 1, [1, 5]));
}

#[test]
fn a_queue_is_found_by_its_path_or_an_unshared_name_with_the_levels_asked_for() {
    let parent = |name| QueueSettings { children: vec![queue("shared", 100.0)], ..queue(name, 50.0) };
    let scheduler = Scheduler::new(settings([parent("a"), parent("b")]), 0).unwrap();
    let found = |name, levels| scheduler.queue_paths_from(name, levels).map(|paths| paths.join(" "));
    assert_eq!(found("root", 1).unwrap(), "root root.a root.b");
    assert_eq!(found("b", usize::MAX).unwrap(), "root.b root.b.shared");
    assert_eq!(found("root.a", 0).unwrap(), "root.a");
    assert_mentions(&found("shared", 0).unwrap_err().message, &["root.a.shared or root.b.shared"]);
    assert_mentions(&found("absent", 0).unwrap_err().message, &["there is no queue"]);
}
