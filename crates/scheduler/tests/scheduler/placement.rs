//! Spreading, locality, blacklists, labels and resource types.

use heddle_model::queue::{Calculator, Cause, LabelAccess, SchedulerSettings};
use heddle_model::{Ask, BlacklistChange, RefusalKind, Resource};
use heddle_scheduler::Availability;

use crate::harness::*;

/// The rows that YARN's client sends for `count` containers on these places.
fn rows(places: &[&str], count: u32, relaxed: bool) -> Vec<Ask> {
    let row = |name: &&str| Ask {
        place: heddle_model::Place::parse(name),
        relax_locality: relaxed || name == &places[0],
        ..Ask::anywhere(1, gigabytes(1), count)
    };
    places.iter().chain(&["*"]).map(row).collect()
}

/// Nodes 0 and 1 are on one rack, and node 2, the roomiest, on another.
fn racked() -> Cluster {
    let mut cluster = Cluster::new(one_queue(), 0, 0);
    for (rack, size) in [("/near", 2), ("/near", 2), ("/far", 8)] {
        cluster.add_node(rack, &gigabytes(size), "");
    }
    cluster
}

#[test]
fn containers_spread_over_open_nodes() {
    let mut cluster = Cluster::new(one_queue(), 4, 8);
    cluster.scheduler.set_node_state(&node(1), Availability::Draining);
    let id = cluster.run("u", "default", 1, 6);
    assert_eq!(cluster.nodes_of(id), [0, 2, 3, 0, 2, 3]);
}

#[test]
fn an_ask_waits_for_its_host_then_for_its_rack_and_then_goes_anywhere() {
    let mut cluster = racked();
    let id = cluster.start("u", "default");
    cluster.send(id, &rows(&["n1", "/near"], 6, true));
    assert_eq!((cluster.nodes_of(id), cluster.cause(id)), (vec![1, 1], Cause::LocalityWait { remaining_ms: 1000 }));
    cluster.end_one(id);
    assert_eq!(cluster.nodes_of(id), [1, 1]);
    cluster.wait(1);
    assert_eq!(cluster.nodes_of(id), [1, 1, 0, 0]);
    cluster.wait(1);
    assert_eq!(cluster.nodes_of(id), [1, 1, 0, 0, 2]);
}

#[test]
fn there_is_no_wait_for_unknown_places_or_for_containers_that_name_none() {
    let mut cluster = racked();
    let (stranger, mixed) = (cluster.start("u", "default"), cluster.start("u", "default"));
    cluster.send(stranger, &rows(&["elsewhere", "/default-rack"], 2, true));
    assert_eq!(cluster.held(stranger), 2);
    let mut asks = rows(&["n1", "/near"], 3, true);
    asks[2].count = 5;
    cluster.send(mixed, &asks);
    assert_eq!(cluster.nodes_of(mixed), [1, 1, 2, 2]);
}

#[test]
fn strict_locality_never_leaves_its_places() {
    for (places, expected) in [(&["n1", "/near"][..], vec![1, 1]), (&["/near"], vec![0, 1, 0, 1])] {
        let mut cluster = racked();
        let id = cluster.start("u", "default");
        cluster.send(id, &rows(places, 5, false));
        cluster.wait(3600);
        assert_eq!(cluster.nodes_of(id), expected);
        assert_eq!(cluster.cause(id), Cause::StrictLocality { places: vec![places[0].to_owned()] });
        cluster.end_one(id);
        assert_eq!(cluster.held(id), expected.len());
    }
}

#[test]
fn a_large_rack_is_searched_like_a_small_one() {
    let mut cluster = Cluster::new(one_queue(), 1, 8);
    (1..=200).for_each(|number| cluster.scheduler.add_node(node(number), "/large", &gigabytes(1), "").unwrap());
    let id = cluster.start("u", "default");
    cluster.send(id, &rows(&["/large"], 201, false));
    assert_eq!(cluster.nodes_of(id), (1..=200).collect::<Vec<_>>());
}

#[test]
fn blacklists_cover_hosts_and_racks_and_a_masters_is_its_own() {
    let mut cluster = racked();
    let id = cluster.start("u", "default");
    cluster
        .scheduler
        .start_attempt(id.attempt(2), &[Ask::anywhere(0, gigabytes(1), 1)], &["n2".into()], cluster.now)
        .unwrap();
    let change = BlacklistChange { add: vec!["/far".into(), "n0".into()], remove: Vec::new() };
    cluster.scheduler.update_blacklist(id, &change).unwrap();
    cluster.ask(id, 1, 3);
    assert_eq!((cluster.nodes_of(id), cluster.cause(id)), (vec![0, 1, 1], Cause::Blacklisted { places: 2 }));
    cluster.scheduler.update_blacklist(id, &BlacklistChange { add: Vec::new(), remove: vec!["/far".into()] }).unwrap();
    cluster.settle();
    assert_eq!(cluster.nodes_of(id), [0, 1, 1, 2]);
}

fn labelled(exclusive: bool) -> Cluster {
    let plain = with(queue("plain", 50.0), |it| it.accessible_labels = Some(LabelAccess::Only(Vec::new())));
    let fast = with(queue("fast", 50.0), |it| {
        it.default_label = Some("ssd".to_owned());
        it.partition_mut("ssd").capacity = Some(percent(100.0));
    });
    let mut cluster = Cluster::new(settings([plain, fast]), 1, 2);
    cluster.scheduler.add_label("ssd", exclusive).unwrap();
    cluster.add_node("/rack", &gigabytes(2), "ssd");
    cluster
}

#[test]
fn only_a_non_exclusive_partition_lends_its_idle_room_and_its_own_demand_goes_first() {
    for (exclusive, expected) in [(true, vec![0, 0]), (false, vec![0, 0, 1])] {
        let mut cluster = labelled(exclusive);
        let (fast, plain) = (cluster.run("u", "fast", 1, 1), cluster.run("u", "plain", 1, 9));
        assert_eq!((cluster.nodes_of(fast), cluster.nodes_of(plain)), (vec![1], expected.clone()));
        cluster.ask(fast, 1, 2);
        cluster.end_one(fast);
        assert_eq!(cluster.nodes_of(plain), expected);
    }
}

#[test]
fn labels_must_exist_and_be_accessible_and_cannot_be_removed_while_in_use() {
    let mut cluster = labelled(true);
    let (plain, fast) = (cluster.start("u", "plain"), cluster.start("u", "fast"));
    for (id, label, part) in [(plain, "ssd", "root.plain.accessible-node-labels"), (fast, "gpu", "no label \"gpu\"")] {
        let asks = [Ask { partition: Some(label.into()), ..Ask::anywhere(1, gigabytes(1), 1) }];
        let refusal = cluster.scheduler.update_asks(id, &asks, cluster.now).unwrap_err();
        assert_eq!(refusal.kind, RefusalKind::InvalidLabel);
        assert_mentions(&refusal.message, &[part]);
    }
    assert_mentions(&cluster.scheduler.remove_label("ssd").unwrap_err().message, &["n1:1"]);
    assert!(cluster.scheduler.add_label("ssd", false).is_err() && cluster.scheduler.add_label("a b", true).is_err());
    cluster.ask(fast, 1, 1);
    cluster.scheduler.set_node_partition(&node(1), "").unwrap();
    cluster.scheduler.remove_label("ssd").unwrap();
    cluster.settle();
    let reports = cluster.scheduler.partition_reports();
    assert_eq!((reports.len(), reports[0].total.memory_mb, reports[0].used.memory_mb), (1, 4096, 1024));
}

#[test]
fn a_custom_type_is_scheduled_like_any_other() {
    const GPU: &str = "yarn.io/gpu";
    let settings =
        SchedulerSettings { calculator: Calculator::Dominant, resource_types: vec![GPU.into()], ..one_queue() };
    let mut cluster = Cluster::new(settings, 1, 64);
    cluster.add_node("/rack", &Resource::new(8192, 8).with(GPU, 2), "");
    let id = cluster.start("u", "default");
    assert_eq!(cluster.scheduler.maximum_allocation(Some(id)), Resource::new(64 << 10, 64).with(GPU, 2));
    cluster.send(id, &[Ask::anywhere(1, gigabytes(1).with(GPU, 1), 3)]);
    assert_eq!(cluster.nodes_of(id), [1, 1]);
    assert_mentions(&cluster.explanation(id), &["0 yarn.io/gpu free"]);
    let asks = [Ask::anywhere(1, gigabytes(1).with("fpga", 1), 1)];
    let refusal = cluster.scheduler.update_asks(id, &asks, cluster.now).unwrap_err();
    assert_mentions(&refusal.message, &["\"fpga\"", "yarn.resource-types"]);
}
