//! Shares between queues and users, the masters' share, and limits on parallel applications.

use heddle_model::queue::{Calculator, Cause, Ordering, QueueSettings, SchedulerSettings};
use heddle_model::{Ask, Caller, Resource};
use heddle_scheduler::Availability;

use crate::harness::*;

#[test]
fn competing_queues_settle_at_their_capacities() {
    let mut cluster = Cluster::new(settings([queue("a", 25.0), queue("b", 75.0)]), 0, 0);
    let (a, b) = (cluster.run("u", "a", 1, 99), cluster.run("u", "b", 1, 99));
    assert_mentions(&cluster.explanation(a), &["no node has registered"]);
    cluster.add_node("/rack", &gigabytes(16), "");
    assert_eq!((cluster.held(a), cluster.held(b)), (4, 12));
}

#[test]
fn a_higher_priority_queue_goes_first_only_until_it_has_its_guarantee() {
    let mut settings = settings([queue("a", 50.0), with(queue("b", 50.0), |it| it.priority = Some(1))]);
    settings.root.properties.ordering = Some(Ordering::PriorityUtilization);
    let mut cluster = Cluster::new(settings, 0, 0);
    let (a, b) = (cluster.run("u", "a", 1, 2), cluster.run("u", "b", 1, 99));
    cluster.add_node("/rack", &gigabytes(8), "");
    assert_eq!((cluster.held(a), cluster.held(b)), (2, 6));
    let order: Vec<_> = cluster.decisions.iter().map(|it| format!("{it:?}").contains("_0001_01_")).collect();
    assert_eq!(order, [false, false, false, false, true, true, false, false]);
}

#[test]
fn the_user_limit_factor_binds_on_an_idle_cluster_and_says_so() {
    let mut cluster = Cluster::new(settings([QueueSettings::new("a", percent(25.0)), queue("b", 75.0)]), 2, 8);
    let id = cluster.start("ada", "a");
    assert_eq!(cluster.scheduler.headroom(id).memory_mb, 4096);
    cluster.ask(id, 1, 99);
    // As in YARN, the last container may pass the limit.
    assert_eq!((cluster.held(id), cluster.scheduler.headroom(id).memory_mb), (5, 0));
    cluster.wait(90);
    let parts =
        ["94 containers", "90 s", "ada", "memory:4096", "68% of the cluster is idle", "root.a.user-limit-factor"];
    assert_mentions(&cluster.explanation(id), &parts);
}

#[test]
fn users_share_a_queue_by_their_weights() {
    let shared = with(queue("default", 100.0), |it| {
        it.minimum_user_limit_percent = Some(10.0);
        it.user_weights.insert("heavy".to_owned(), 3.0);
    });
    let mut cluster = Cluster::new(settings([shared]), 0, 0);
    let (light, heavy) = (cluster.run("light", "default", 1, 999), cluster.run("heavy", "default", 1, 999));
    cluster.add_node("/rack", &gigabytes(100), "");
    assert_eq!((cluster.held(light), cluster.held(heavy)), (26, 74));
}

#[test]
fn fifo_goes_by_priority_then_age_and_fair_by_what_is_held() {
    for (ordering, expected) in [(Ordering::Fifo, [2, 0, 4]), (Ordering::Fair, [2, 2, 2])] {
        let mut cluster =
            Cluster::new(settings([with(queue("default", 100.0), |it| it.ordering = Some(ordering))]), 0, 0);
        let ids = [(); 3].map(|()| cluster.run("u", "default", 1, 4));
        assert_eq!(cluster.scheduler.set_priority(ids[2], 99, &Caller::named("u")), Ok(10));
        cluster.add_node("/rack", &gigabytes(6), "");
        assert_eq!(ids.map(|id| cluster.held(id)), expected);
    }
}

/// YARN-11082.
#[test]
fn a_queue_at_its_vcore_maximum_is_skipped_and_its_sibling_served() {
    let labelled = |name, maximum| {
        with(queue(name, 50.0), |it| {
            it.default_label = Some("x".to_owned());
            (it.partition_mut("x").capacity, it.partition_mut("x").maximum) =
                (Some(percent(50.0)), Some(percent(maximum)));
        })
    };
    let settings =
        SchedulerSettings { calculator: Calculator::Dominant, ..settings([labelled("a", 50.0), labelled("b", 100.0)]) };
    let mut cluster = Cluster::new(settings, 1, 64);
    cluster.scheduler.add_label("x", true).unwrap();
    cluster.add_node("/rack", &Resource::new(64 << 10, 8), "x");
    let (a, b) = (cluster.run("u", "a", 1, 9), cluster.run("u", "b", 1, 3));
    assert_eq!((cluster.held(a), cluster.held(b)), (4, 3));
    assert_eq!(
        cluster.cause(a),
        Cause::QueueMaximum { queue: "root.a".into(), resource: "vcores".into(), used: 4, maximum: 4 }
    );
    assert_eq!((cluster.scheduler.schedule(cluster.now, 1), cluster.scheduler.next_deadline()), (false, None));
}

#[test]
fn headroom_is_the_least_of_the_user_limit_the_parents_maximum_and_the_free_room() {
    let capped = with(queue("a", 25.0), |it| it.partition_mut("").maximum = Some(percent(50.0)));
    let parent = QueueSettings { children: vec![queue("a1", 50.0), queue("a2", 50.0)], ..capped };
    let mut cluster = Cluster::new(settings([parent, queue("b", 75.0)]), 2, 8);
    let id = cluster.start("u", "a1");
    assert_eq!(cluster.scheduler.headroom(id).memory_mb, 2048);
    cluster.run("u", "a2", 1, 7);
    assert_eq!(cluster.scheduler.headroom(id).memory_mb, 1024);
    cluster.run("u", "b", 1, 9);
    assert_eq!(cluster.scheduler.headroom(id).memory_mb, 0);
}

#[test]
fn the_masters_share_admits_one_master_of_any_size_and_then_binds() {
    let mut cluster = Cluster::new(one_queue(), 2, 8);
    let [first, second] = [3, 1].map(|size| cluster.start_with_master("u", "default", size));
    assert_eq!((cluster.held(first), cluster.held(second)), (1, 0));
    let parts =
        ["application master", "memory:3072", "limit is <memory:2048", "81%", "default.maximum-am-resource-percent"];
    assert_mentions(&cluster.explanation(second), &parts);
    cluster.finish(first);
    assert!(cluster.running[&cluster.containers(second)[0]].is_master);
}

#[test]
fn a_users_part_of_the_masters_share_does_not_hold_up_another_user() {
    let queues = [QueueSettings::new("a", percent(25.0)), queue("b", 75.0)];
    let mut cluster = Cluster::new(SchedulerSettings { master_share: 0.5, ..settings(queues) }, 2, 8);
    let ids = ["ada", "ada", "ada", "bob"].map(|user| cluster.start_with_master(user, "a", 1));
    assert_eq!(ids.map(|id| cluster.held(id)), [1, 1, 0, 1]);
    assert!(matches!(cluster.cause(ids[2]), Cause::UserMasterShare { .. }));
}

#[test]
fn a_waiting_master_starts_when_another_queue_gives_room_back() {
    let mut cluster =
        Cluster::new(SchedulerSettings { master_share: 0.25, ..settings([queue("a", 25.0), queue("b", 75.0)]) }, 2, 8);
    let other = cluster.run("u", "b", 1, 12);
    let ids = ["ada", "bob"].map(|user| cluster.start_with_master(user, "a", 1));
    assert_eq!(ids.map(|id| cluster.held(id)), [1, 0]);
    cluster.finish(other);
    cluster.wait(1);
    assert_eq!(ids.map(|id| cluster.held(id)), [1, 1]);
}

/// YUNIKORN-1917.
#[test]
fn no_more_applications_run_than_their_user_may_have_in_parallel() {
    let settings =
        SchedulerSettings { maximum_parallel_applications_per_user: Some(2), master_share: 1.0, ..one_queue() };
    let mut cluster = Cluster::new(settings, 2, 8);
    let ids = [(); 5].map(|()| cluster.start_with_master("ada", "default", 1));
    assert_mentions(&cluster.explanation(ids[4]), &["limit of 2", "yarn.scheduler.capacity.user.max-parallel-apps"]);
    for (finished, id) in ids.into_iter().enumerate() {
        let running: Vec<_> = cluster.running.keys().map(|container| container.application()).collect();
        assert_eq!(running, ids[finished..(finished + 2).min(5)]);
        cluster.finish(id);
    }
}

#[test]
fn a_parents_parallel_limit_covers_its_leaves_and_outlasts_a_failed_attempt() {
    let mut settings = settings([queue("a", 50.0), queue("b", 50.0)]);
    settings.root.properties.maximum_parallel_applications = Some(1);
    let mut cluster = Cluster::new(settings, 1, 8);
    let (first, second) = (cluster.run("ada", "a", 1, 1), cluster.run("bob", "b", 1, 1));
    cluster.scheduler.withdraw(first);
    cluster.settle();
    assert_eq!(cluster.cause(second), Cause::QueueParallelApplications { queue: "root".into(), limit: 1 });
    cluster.finish(first);
    assert_eq!(cluster.held(second), 1);
}

/// YARN-11834.
#[test]
fn none_of_many_short_applications_stays_accepted_while_there_is_room() {
    let shared = with(QueueSettings::new("default", percent(100.0)), |it| it.minimum_user_limit_percent = Some(25.0));
    let mut cluster = Cluster::new(SchedulerSettings { master_share: 0.5, ..settings([shared]) }, 2, 8);
    let mut live = std::collections::VecDeque::new();
    for _ in 0..200 {
        let id = cluster.start_with_master("ada", "default", 1);
        cluster.ask(id, 1, 2);
        assert_eq!(cluster.held(id), 3);
        live.push_back(id);
        if live.len() == 4 {
            cluster.finish(live.pop_front().unwrap());
        }
    }
}

#[test]
fn a_slight_change_in_a_large_cluster_reaches_the_quotas_within_a_second() {
    let mut cluster = Cluster::new(one_queue(), 1, 1000);
    cluster.add_node("/rack", &gigabytes(1), "");
    assert_eq!(
        (cluster.scheduler.partition_reports()[0].total.memory_mb, cluster.guarantee("root")),
        (1001 << 10, 1000 << 10)
    );
    cluster.wait(1);
    assert_eq!(cluster.guarantee("root"), 1001 << 10);
}

#[test]
fn unhealthy_nodes_and_sizes_that_no_node_has_are_reasons() {
    let mut cluster = Cluster::new(one_queue(), 1, 8);
    let id = cluster.run("u", "default", 9, 1);
    assert_eq!(cluster.cause(id), Cause::LargerThanAnyNode { largest: Resource::new(8192, 8) });
    cluster.scheduler.set_node_state(&node(0), Availability::Unhealthy);
    cluster.send(id, &[Ask::anywhere(1, gigabytes(9), 0), Ask::anywhere(1, gigabytes(1), 1)]);
    assert_eq!(cluster.cause(id), Cause::NoUsableNodes { unhealthy: 1, draining: 0 });
    cluster.scheduler.set_node_state(&node(0), Availability::Open);
    cluster.settle();
    assert_eq!((cluster.held(id), cluster.scheduler.why(id, cluster.now)), (1, Vec::new()));
}
