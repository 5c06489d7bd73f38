//! Preemption between and within queues. The harness fails any kill that had no warning.

use heddle_model::queue::{Cause, IntraQueueOrder, Ordering, QueueSettings, SchedulerSettings};
use heddle_model::{Ask, BlacklistChange, Caller};
use heddle_scheduler::{Admission, Decision};

use crate::harness::*;

fn preempting(queues: impl Into<Vec<QueueSettings>>) -> SchedulerSettings {
    let mut settings = settings(queues);
    settings.preemption.enabled = true;
    settings.preemption.within_queues = true;
    settings.preemption.within_queue_order = IntraQueueOrder::PriorityFirst;
    settings
}

fn halves() -> SchedulerSettings {
    preempting([queue("a", 50.0), queue("b", 50.0)])
}

/// Asks again for whatever it loses, as the harness's applications otherwise do not.
fn wait_greedily(cluster: &mut Cluster, asks: &[(heddle_model::ApplicationId, u64)], seconds: u64) {
    for _ in 0..seconds / 5 {
        asks.iter().for_each(|(id, size)| cluster.ask(*id, *size, 200));
        cluster.wait(5);
    }
}

/// YARN-5829.
#[test]
fn room_that_preemption_frees_goes_to_its_beneficiary_with_no_extra_kills() {
    let mut cluster = Cluster::new(halves(), 2, 8);
    let (a, b) = (cluster.run("u", "a", 1, 999), cluster.run("u", "b", 6, 1));
    cluster.wait(3);
    assert_eq!(cluster.warned.len(), 6);
    assert!(matches!(cluster.cause(b), Cause::Preempting { containers: 6, kill_in_ms: 15_000, .. }));
    cluster.wait(14);
    assert_eq!(cluster.kills(), 0);
    cluster.wait(600);
    assert_eq!((cluster.held(a), cluster.held(b), cluster.kills(), cluster.reserved()), (10, 1, 6, 0));
    assert_eq!(cluster.scheduler.next_deadline(), None);
}

/// YARN-8379.
#[test]
fn balancing_shares_out_what_an_idle_queue_leaves() {
    for (balance, expected) in [(false, (30, 70)), (true, (50, 50))] {
        let mut settings = preempting([queue("a", 30.0), queue("b", 30.0), queue("c", 40.0)]);
        settings.preemption.balance_beyond_guarantees = balance;
        let mut cluster = Cluster::new(settings, 10, 10);
        let (a, b) = (cluster.run("u", "a", 1, 30), cluster.run("u", "b", 1, 999));
        cluster.ask(a, 1, 999);
        cluster.wait(20_000);
        assert_eq!((cluster.held(a), cluster.held(b)), expected);
        assert_eq!(cluster.kills(), expected.0 - 30);
    }
}

#[test]
fn a_warning_is_withdrawn_when_room_turns_up_or_the_ask_goes() {
    let mut cluster = Cluster::new(halves(), 1, 8);
    let (a, b) = (cluster.run("u", "a", 1, 8), cluster.run("u", "b", 1, 1));
    cluster.wait(3);
    assert_eq!(cluster.warned, [cluster.containers(a)[7]].into());
    cluster.end_one(a);
    assert_eq!((cluster.held(b), cluster.warned.len()), (1, 0));
    cluster.ask(b, 1, 1);
    cluster.wait(3);
    assert_eq!(cluster.warned.len(), 1);
    cluster.ask(b, 1, 0);
    cluster.wait(60);
    assert_eq!((cluster.kills(), cluster.warned.len(), cluster.reserved()), (0, 0, 0));
}

#[test]
fn nothing_is_killed_unless_it_lets_the_beneficiary_run() {
    let protected = with(queue("c", 20.0), |it| it.preemption_disabled = Some(true));
    let mut cluster = Cluster::new(preempting([queue("a", 10.0), queue("b", 70.0), protected]), 2, 8);
    cluster.run("u", "c", 3, 2);
    cluster.run("u", "a", 1, 99);
    let (too_large, picky) = (cluster.run("u", "b", 6, 1), cluster.start("u", "b"));
    cluster.scheduler.update_blacklist(picky, &BlacklistChange { add: vec!["/rack".into()], remove: vec![] }).unwrap();
    cluster.ask(picky, 1, 1);
    cluster.wait(600);
    assert_eq!((cluster.held(too_large), cluster.held(picky), cluster.kills()), (0, 0, 0));
}

#[test]
fn masters_go_last() {
    let mut cluster =
        Cluster::new(SchedulerSettings { master_share: 1.0, ..preempting([queue("a", 1.0), queue("b", 99.0)]) }, 1, 4);
    let old = cluster.start_with_master("ada", "a", 1);
    cluster.ask(old, 1, 2);
    let new = cluster.start_with_master("bob", "a", 1);
    let b = cluster.run("u", "b", 1, 2);
    cluster.wait(600);
    assert_eq!((cluster.held(old), cluster.held(new), cluster.held(b)), (1, 1, 2));
    cluster.ask(b, 1, 1);
    cluster.wait(600);
    assert_eq!((cluster.held(old), cluster.held(new), cluster.held(b)), (1, 0, 3));
}

#[test]
fn a_sibling_gives_back_quota_under_a_full_parent_though_nodes_have_room() {
    let capped = with(queue("p", 50.0), |it| it.partition_mut("").maximum = Some(percent(50.0)));
    let parent = QueueSettings { children: vec![queue("a", 50.0), queue("b", 50.0)], ..capped };
    let mut cluster = Cluster::new(preempting([parent, queue("idle", 50.0)]), 4, 4);
    let (a, b) = (cluster.run("u", "a", 1, 999), cluster.run("u", "b", 4, 1));
    cluster.wait(600);
    assert_eq!((cluster.held(a), cluster.held(b), cluster.kills()), (4, 1, 4));
}

#[test]
fn shares_that_are_not_whole_containers_do_not_go_back_and_forth() {
    for (capacity, sizes) in [(10.0, (1, 1)), (10.0, (3, 1)), (45.0, (1, 3)), (45.0, (2, 3)), (80.0, (5, 2))] {
        let mut settings = preempting([queue("a", capacity), queue("b", 95.0 - capacity), queue("c", 5.0)]);
        (settings.preemption.balance_beyond_guarantees, settings.preemption.ignored_over_capacity) = (true, 0.0);
        settings.preemption.balance_wait_before_kill = settings.preemption.wait_before_kill;
        let mut cluster = Cluster::new(settings, 1, 8);
        let asks = [("b", sizes.1), ("a", sizes.0), ("c", 1)].map(|(queue, size)| (cluster.start("u", queue), size));
        wait_greedily(&mut cluster, &asks, 400);
        let kills = cluster.kills();
        wait_greedily(&mut cluster, &asks, 400);
        assert_eq!(cluster.kills(), kills, "{capacity} {sizes:?}");
    }
}

#[test]
fn the_dead_zone_observe_only_and_the_queues_own_switch_each_prevent_kills() {
    let changes: [fn(&mut SchedulerSettings); 3] = [
        |it| it.preemption.ignored_over_capacity = 1.0,
        |it| it.preemption.observe_only = true,
        |it| it.root.properties.preemption_disabled = Some(true),
    ];
    for change in changes {
        let mut settings = halves();
        change(&mut settings);
        let mut cluster = Cluster::new(settings, 1, 8);
        cluster.run("u", "a", 1, 8);
        cluster.run("u", "b", 1, 4);
        cluster.wait(600);
        assert!(cluster.decisions.iter().all(|decision| matches!(decision, Decision::Granted(_))));
    }
}

#[test]
fn a_round_warns_only_its_fraction_of_what_is_owed() {
    let mut cluster = Cluster::new(halves(), 10, 10);
    let (a, b) = (cluster.run("u", "a", 1, 999), cluster.run("u", "b", 1, 999));
    cluster.wait(17);
    assert_eq!(cluster.warned.len(), 10);
    cluster.wait(3000);
    assert!(cluster.held(a) <= 55 && cluster.held(a) >= 50 && cluster.kills() == cluster.held(b));
}

#[test]
fn a_label_takes_its_room_back_from_borrowers() {
    let owner = with(queue("b", 50.0), |it| it.partition_mut("x").capacity = Some(percent(100.0)));
    let mut cluster = Cluster::new(preempting([queue("a", 50.0), owner]), 1, 2);
    cluster.scheduler.add_label("x", false).unwrap();
    cluster.add_node("/rack", &gigabytes(2), "x");
    let (a, b) = (cluster.run("u", "a", 1, 99), cluster.start("u", "b"));
    cluster.send(b, &[Ask { partition: Some("x".into()), ..Ask::anywhere(1, gigabytes(2), 1) }]);
    cluster.wait(60);
    assert_eq!((cluster.nodes_of(a), cluster.nodes_of(b)), (vec![0, 0], vec![1]));
}

#[test]
fn within_a_queue_a_higher_priority_takes_from_a_lower() {
    for (order, user, expected) in [
        (IntraQueueOrder::UserLimitFirst, "ada", 0),
        (IntraQueueOrder::PriorityFirst, "ada", 3),
        (IntraQueueOrder::UserLimitFirst, "bob", 0),
        (IntraQueueOrder::PriorityFirst, "bob", 3),
    ] {
        let mut settings = preempting([queue("default", 100.0)]);
        settings.preemption.within_queue_order = order;
        let mut cluster = Cluster::new(settings, 1, 8);
        cluster.run("ada", "default", 1, 99);
        let urgent =
            cluster.submit(Admission { priority: Some(5), ..admission(&Caller::named(user), "default") }).unwrap();
        cluster.ask(urgent, 1, 3);
        cluster.wait(600);
        assert_eq!((cluster.held(urgent), cluster.kills()), (expected, expected));
    }
}

#[test]
fn within_a_queue_a_user_at_their_limit_swaps_containers_between_their_applications() {
    let mut cluster = Cluster::new(preempting([QueueSettings::new("a", percent(25.0)), queue("b", 75.0)]), 2, 8);
    let low = cluster.run("ada", "a", 1, 99);
    let urgent = cluster.submit(Admission { priority: Some(5), ..admission(&Caller::named("ada"), "a") }).unwrap();
    cluster.ask(urgent, 1, 2);
    cluster.wait(600);
    assert_eq!((cluster.held(low), cluster.held(urgent), cluster.kills()), (3, 2, 2));
}

#[test]
fn within_a_queue_users_and_fair_applications_even_out() {
    let by_user = with(queue("default", 100.0), |it| it.minimum_user_limit_percent = Some(25.0));
    let fair = with(queue("default", 100.0), |it| it.ordering = Some(Ordering::Fair));
    for (queue, user) in [(by_user, "bob"), (fair, "ada")] {
        let mut cluster = Cluster::new(preempting([queue]), 1, 8);
        let (first, second) = (cluster.run("ada", "default", 1, 99), cluster.run(user, "default", 1, 99));
        cluster.wait(600);
        assert_eq!((cluster.held(first), cluster.held(second), cluster.kills()), (4, 4, 4));
    }
}
