//! The life of an ask and of a container: counts, delivery, release, resizing and recovery.

use heddle_model::queue::Cause;
use heddle_model::{Ask, Caller, ContainerId, RefusalKind, Resource};
use heddle_scheduler::{Admission, Decision, Restored};

use crate::harness::*;

/// Schedules without delivering.
fn grants(cluster: &mut Cluster) -> Vec<ContainerId> {
    assert!(!cluster.scheduler.schedule(cluster.now, 1000));
    cluster.scheduler.check_invariants().unwrap();
    let granted = |decision| if let Decision::Granted(it) = decision { it.id } else { panic!("{decision:?}") };
    std::iter::from_fn(|| cluster.scheduler.poll_decision()).map(granted).collect()
}

#[test]
fn a_grant_echoes_its_ask_with_the_size_rounded_up() {
    let mut cluster = Cluster::new(one_queue(), 1, 8);
    let id = cluster.start("u", "default");
    cluster.send(
        id,
        &[
            Ask { request_id: 77, ..Ask::anywhere(9, Resource::new(1025, 3), 1) },
            Ask::anywhere(-2, Resource::new(0, 0), 1),
        ],
    );
    let seen: Vec<_> =
        cluster.running.values().map(|it| (it.id.sequence(), it.priority, it.request_id, it.size.clone())).collect();
    assert_eq!(seen, [(1, -2, -1, Resource::new(1024, 1)), (2, 9, 77, Resource::new(2048, 3))]);
}

#[test]
fn grants_not_yet_delivered_are_subtracted_from_a_new_count() {
    let mut cluster = Cluster::new(one_queue(), 1, 8);
    let id = cluster.start("u", "default");
    for (count, expected) in [(2, 2), (3, 1), (1, 0), (3, 0)] {
        cluster.scheduler.update_asks(id, &[Ask::anywhere(1, gigabytes(1), count)], cluster.now).unwrap();
        assert_eq!(grants(&mut cluster).len(), expected);
    }
    cluster.scheduler.mark_delivered(id);
    cluster.ask(id, 1, 1);
    assert_eq!(cluster.scheduler.application_usage(id).unwrap().containers, 4);
}

#[test]
fn only_a_container_that_ends_undelivered_is_asked_for_again() {
    let mut cluster = Cluster::new(one_queue(), 3, 8);
    let id = cluster.start("u", "default");
    cluster.scheduler.update_asks(id, &[Ask::anywhere(1, gigabytes(1), 1)], cluster.now).unwrap();
    assert_eq!(grants(&mut cluster).len(), 1);
    cluster.scheduler.remove_node(&node(0));
    assert_eq!(grants(&mut cluster).len(), 1);
    cluster.scheduler.mark_delivered(id);
    cluster.scheduler.remove_node(&node(1));
    assert_eq!(grants(&mut cluster).len(), 0);
}

#[test]
fn one_bad_row_refuses_the_whole_call() {
    let small = with(queue("default", 100.0), |it| it.maximum_allocation = [("memory-mb".to_owned(), 2048)].into());
    let mut cluster = Cluster::new(settings([small]), 1, 8);
    let id = cluster.start("u", "default");
    let asks = [1, 3].map(|size| Ask::anywhere(1, gigabytes(size), 1));
    let refusal = cluster.scheduler.update_asks(id, &asks, cluster.now).unwrap_err();
    assert_eq!((refusal.kind, grants(&mut cluster).len()), (RefusalKind::InvalidAsk, 0));
    assert_mentions(&refusal.message, &["memory:3072", "2048 memory-mb", "root.default.maximum-allocation"]);
    let flood = vec![asks[0].clone(); heddle_scheduler::MAXIMUM_ASK_ROWS + 1];
    assert_mentions(
        &cluster.scheduler.update_asks(id, &flood, cluster.now).unwrap_err().message,
        &["limit is 1000000"],
    );
}

#[test]
fn a_budget_bounds_each_step_even_for_the_largest_count() {
    let mut cluster = Cluster::new(one_queue(), 1, 8);
    let id = cluster.start("u", "default");
    cluster.scheduler.update_asks(id, &[Ask::anywhere(1, gigabytes(1), u32::MAX)], cluster.now).unwrap();
    assert!(cluster.scheduler.schedule(cluster.now, 3));
    assert_eq!(cluster.scheduler.application_usage(id).unwrap().containers, 3);
    assert_eq!(grants(&mut cluster).len(), 8);
}

#[test]
fn released_room_returns_only_when_the_node_confirms_it() {
    let mut cluster = Cluster::new(one_queue(), 1, 8);
    let (first, second) = (cluster.run("u", "default", 8, 1), cluster.run("u", "default", 8, 1));
    cluster.scheduler.remove_application(first);
    cluster.settle();
    assert!(matches!(cluster.cause(second), Cause::NoRoom { draining: 1, .. }));
    assert_eq!(cluster.report("root").unwrap().default_partition.containers, 0);
    cluster.end_one(first);
    assert_eq!(cluster.held(second), 1);
}

#[test]
fn a_container_shrinks_at_once_and_grows_when_its_node_has_room() {
    let mut cluster = Cluster::new(one_queue(), 1, 8);
    let id = cluster.run("u", "default", 4, 2);
    let [first, second] = cluster.containers(id)[..] else { panic!() };
    cluster.scheduler.request_resize(first, &gigabytes(6), cluster.now).unwrap();
    cluster.settle();
    assert_eq!(cluster.cause(id), Cause::NodeFull { node: node(0) });
    assert!(cluster.scheduler.request_resize(second, &Resource::new(1024, 2), cluster.now).is_err());
    cluster.scheduler.request_resize(second, &Resource::new(1500, 1), cluster.now).unwrap();
    cluster.settle();
    let resized = [(second, 2), (first, 6)].map(|(id, size)| Decision::Resized { id, size: gigabytes(size) });
    assert_eq!(cluster.decisions[2..], resized);
}

#[test]
fn after_a_restart_reported_containers_count_before_anything_is_granted() {
    let mut cluster = Cluster::new(one_queue(), 1, 8);
    cluster.scheduler.set_paused(true);
    let old = cluster.submit(Admission { recovering: true, ..admission(&Caller::named("u"), "root.default") }).unwrap();
    let (waiting, gone) = (cluster.run("u", "default", 1, 9), cluster.next_id());
    assert_eq!(cluster.cause(waiting), Cause::Recovering);
    for (id, is_master) in [(old, true), (old, true), (gone, false)] {
        let id = ContainerId::new(id.attempt(1), 7, 1);
        cluster.scheduler.restore(Restored { id, node: &node(0), size: &gigabytes(3), is_master, tags: &[] }).unwrap();
    }
    cluster.scheduler.set_paused(false);
    cluster.settle();
    assert_eq!(cluster.held(waiting), 2);
    assert_eq!(cluster.report("root.default").unwrap().default_partition.masters_used, gigabytes(3));
    cluster.end(ContainerId::new(gone.attempt(1), 7, 1));
    assert_eq!(cluster.held(waiting), 5);
}
