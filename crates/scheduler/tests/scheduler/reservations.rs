//! Large asks do not starve, and what is set aside for them stays small and does not outlive them.

use heddle_model::queue::Cause;
use heddle_model::{Ask, BlacklistChange, Caller, Place};
use heddle_scheduler::Admission;

use crate::harness::*;

/// SLIDER-939.
#[test]
fn asks_at_51_percent_of_a_node_leave_the_gaps_to_others() {
    for (permanent, gaps) in [(false, 2), (true, 3)] {
        let mut cluster = Cluster::new(one_queue(), 3, 100);
        let large = cluster.submit(Admission { permanent, ..admission(&Caller::named("ada"), "default") }).unwrap();
        cluster.ask(large, 51, 5);
        let small = cluster.run("bob", "default", 49, 3);
        assert_eq!((cluster.held(large), cluster.held(small), cluster.reserved()), (3, gaps, 3 - gaps as u64));
        cluster.ask(large, 51, 0);
        assert_eq!((cluster.held(small), cluster.reserved(), cluster.scheduler.next_deadline()), (3, 0, None));
    }
}

/// YARN-10902.
#[test]
fn blacklisting_a_reserved_node_frees_it() {
    let mut cluster = Cluster::new(one_queue(), 1, 8);
    let (large, small) = (cluster.run("u", "default", 5, 2), cluster.run("u", "default", 1, 1));
    assert_eq!(cluster.cause(large), Cause::Reserved { node: node(0), held: gigabytes(3) });
    assert_eq!((cluster.held(small), cluster.scheduler.node_usage(&node(0)).unwrap().reserved), (0, gigabytes(5)));
    cluster.scheduler.update_blacklist(large, &BlacklistChange { add: vec!["n0".into()], remove: Vec::new() }).unwrap();
    cluster.settle();
    assert_eq!((cluster.held(small), cluster.reserved()), (1, 0));
}

/// YARN-2695.
#[test]
fn a_reservation_that_uses_up_its_queues_headroom_is_met_on_another_node() {
    let labelled = |name, maximum| {
        with(queue(name, 50.0), |it| {
            it.default_label = Some("x".to_owned());
            (it.partition_mut("x").capacity, it.partition_mut("x").maximum) =
                (Some(percent(50.0)), Some(percent(maximum)));
        })
    };
    let mut cluster = Cluster::new(settings([labelled("a", 50.0), labelled("b", 100.0)]), 0, 0);
    cluster.scheduler.add_label("x", true).unwrap();
    (0..2).for_each(|_| drop(cluster.add_node("/rack", &gigabytes(8), "x")));
    let other = cluster.run("u", "b", 6, 2);
    let large = cluster.run("u", "a", 8, 1);
    cluster.run("u", "a", 1, 1);
    assert!(matches!(cluster.cause(large), Cause::Reserved { node: reserved, .. } if reserved == node(0)));
    cluster.end(cluster.containers(other)[1]);
    assert_eq!((cluster.nodes_of(large), cluster.reserved()), (vec![1], 0));
}

/// YARN-10546.
#[test]
fn few_nodes_are_reserved_small_asks_run_and_the_large_ones_get_their_turn() {
    let mut cluster = Cluster::new(one_queue(), 10, 8);
    let filler = cluster.run("u", "default", 1, 40);
    let (large, small) = (cluster.run("u", "default", 8, 10), cluster.run("u", "default", 1, 10_000));
    assert_eq!((cluster.reserved(), cluster.held(small)), (1, 36));
    let mut finished = 0;
    for _ in 0..1000 {
        let oldest = [filler, large, small].into_iter().find(|id| cluster.held(*id) > 0).unwrap();
        finished += usize::from(oldest == large);
        cluster.end_one(oldest);
        assert!(cluster.reserved() <= 1);
    }
    assert_eq!(finished, 10);
}

#[test]
fn a_reservation_lapses_without_progress_and_is_more_patient_the_next_time() {
    let mut cluster = Cluster::new(one_queue(), 1, 8);
    let (_large, small) = (cluster.run("u", "default", 5, 2), cluster.run("u", "default", 3, 9));
    cluster.wait(59);
    assert_eq!(cluster.held(small), 0);
    cluster.wait(1);
    assert_eq!((cluster.held(small), cluster.reserved()), (1, 0));
    cluster.wait(60);
    cluster.end_one(small);
    cluster.wait(119);
    assert_eq!(cluster.held(small), 0);
    cluster.wait(1);
    assert_eq!(cluster.held(small), 1);
}

#[test]
fn a_reservation_that_gains_nothing_moves_to_a_node_with_more_room() {
    let mut cluster = Cluster::new(one_queue(), 2, 8);
    let filler = cluster.run("u", "default", 1, 14);
    let large = cluster.run("u", "default", 8, 1);
    cluster.run("u", "default", 1, 1);
    cluster.containers(filler).into_iter().skip(1).step_by(2).take(3).for_each(|container| cluster.end(container));
    cluster.wait(60);
    assert!(matches!(cluster.cause(large), Cause::Reserved { node: reserved, .. } if reserved == node(1)));
}

#[test]
fn small_asks_do_not_starve_a_large_one_at_their_queues_maximum() {
    let capped = with(queue("a", 50.0), |it| it.partition_mut("").maximum = Some(percent(50.0)));
    let mut cluster = Cluster::new(settings([capped, queue("b", 50.0)]), 2, 8);
    let large = cluster.start("u", "a");
    let small = cluster.run("u", "a", 1, 999);
    cluster.ask(large, 4, 1);
    (0..4).for_each(|_| cluster.end_one(small));
    assert_eq!((cluster.held(large), cluster.held(small)), (1, 4));
}

#[test]
fn small_asks_do_not_starve_one_that_is_tied_to_their_host() {
    let mut cluster = Cluster::new(one_queue(), 2, 8);
    let on_first_host = |size, count| {
        let total = Ask { relax_locality: false, ..Ask::anywhere(1, gigabytes(size), count) };
        [Ask { place: Place::parse("n0"), relax_locality: true, ..total.clone() }, total]
    };
    let (large, small) = (cluster.start("u", "default"), cluster.start("u", "default"));
    cluster.send(small, &on_first_host(1, 999));
    cluster.send(large, &on_first_host(4, 1));
    for _ in 0..20 {
        cluster.wait(10);
        cluster.end_one(small);
    }
    assert_eq!(cluster.nodes_of(large), [0]);
}
