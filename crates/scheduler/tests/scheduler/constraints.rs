//! Scheduling requests with tags and placement constraints.

use std::time::Duration;

use heddle_model::{ApplicationId, Constraint, Refusal, RefusalKind, SchedulingRequest, Scope, Target};

use crate::harness::*;

fn tagged(scope: Scope, namespace: &str, tag: &str, minimum: u32, maximum: u32) -> Constraint {
    let targets = vec![Target::Tags { namespace: namespace.to_owned(), tags: vec![tag.into()] }];
    Constraint::Single { scope, targets, minimum, maximum }
}

fn on(target: Target) -> Constraint {
    Constraint::Single { scope: Scope::Node, targets: vec![target], minimum: 1, maximum: u32::MAX }
}

fn request(
    cluster: &mut Cluster,
    id: ApplicationId,
    tag: &str,
    count: u32,
    constraint: Constraint,
) -> Result<(), Refusal> {
    let (request_id, tags, constraint) = (tag.as_bytes()[0].into(), vec![tag.into()], Some(constraint));
    let request = SchedulingRequest { priority: 1, request_id, size: gigabytes(1), count, tags, constraint };
    cluster.scheduler.update_scheduling_requests(id, &[request], cluster.now)?;
    cluster.settle();
    Ok(())
}

#[test]
fn anti_affinity_leaves_the_surplus_waiting_until_a_container_is_really_gone() {
    let mut cluster = Cluster::new(one_queue(), 3, 8);
    let id = cluster.start("u", "default");
    request(&mut cluster, id, "worker", 5, tagged(Scope::Node, "self", "worker", 0, 0)).unwrap();
    assert_eq!(cluster.nodes_of(id), [0, 1, 2]);
    assert_mentions(&cluster.explanation(id), &["anti-affinity", "\"worker\" on the node"]);
    let second = cluster.containers(id)[1];
    cluster.scheduler.release(second);
    cluster.settle();
    assert_eq!(cluster.held(id), 3);
    cluster.end(second);
    cluster.add_node("/rack", &gigabytes(8), "");
    assert_eq!(cluster.nodes_of(id), [0, 2, 1, 3]);
}

#[test]
fn affinity_waits_for_its_target_and_cardinality_counts_by_rack() {
    let mut cluster = Cluster::new(one_queue(), 2, 8);
    cluster.add_node("/other", &gigabytes(8), "");
    let (follower, leader, limited) = [(); 3].map(|()| cluster.start("u", "default")).into();
    request(&mut cluster, follower, "cache", 2, tagged(Scope::Node, "not-self", "store", 1, u32::MAX)).unwrap();
    assert_eq!(cluster.held(follower), 0);
    request(&mut cluster, leader, "store", 1, on(Target::Host("n1".into()))).unwrap();
    assert_eq!(cluster.nodes_of(follower), [1, 1]);
    request(&mut cluster, limited, "x", 9, tagged(Scope::Rack, "", "x", 0, 1)).unwrap();
    assert_eq!(cluster.nodes_of(limited), [0, 2, 0, 2]);
}

#[test]
fn namespaces_choose_whose_containers_count() {
    let first = ApplicationId { cluster_timestamp: 1, sequence: 1 };
    for (namespace, expected) in [("self", 1), ("all", 0), (&*format!("app-id/{first}"), 0), ("app-tag/none", 2)] {
        let mut cluster = Cluster::new(one_queue(), 1, 8);
        let (first, second) = (cluster.start("u", "default"), cluster.start("u", "default"));
        request(&mut cluster, first, "x", 1, Constraint::And(Vec::new())).unwrap();
        request(&mut cluster, second, "x", 2, tagged(Scope::Node, namespace, "x", 0, 0)).unwrap();
        assert_eq!(cluster.held(second), expected, "{namespace}");
    }
}

#[test]
fn a_delayed_alternative_counts_only_after_its_delay() {
    let mut cluster = Cluster::new(one_queue(), 2, 8);
    let id = cluster.start("u", "default");
    let alternatives = ["gone", "n1"].map(|host| (on(Target::Host(host.into())), Duration::from_secs(5)));
    request(&mut cluster, id, "x", 1, Constraint::DelayedOr(alternatives.into())).unwrap();
    cluster.wait(4);
    assert_eq!(cluster.held(id), 0);
    cluster.wait(1);
    assert_eq!(cluster.nodes_of(id), [1]);
}

#[test]
fn a_constraint_may_name_a_partition() {
    let mut cluster = Cluster::new(one_queue(), 1, 8);
    cluster.scheduler.add_label("ssd", true).unwrap();
    cluster.add_node("/rack", &gigabytes(1), "ssd");
    let id = cluster.start("u", "default");
    request(&mut cluster, id, "x", 2, on(Target::Partition("ssd".into()))).unwrap();
    assert_eq!(cluster.nodes_of(id), [1]);
}

#[test]
fn constraints_that_cannot_be_honoured_are_refused() {
    let mut cluster = Cluster::new(one_queue(), 1, 8);
    let id = cluster.start("u", "default");
    let deep = (0..300).fold(Constraint::And(Vec::new()), |inner, _| Constraint::Or(vec![inner]));
    for (constraint, kind, part) in [
        (tagged(Scope::Node, "mine", "x", 0, 0), RefusalKind::InvalidAsk, "\"mine\""),
        (tagged(Scope::Node, "self", "x", 2, 1), RefusalKind::InvalidAsk, "at least 2"),
        (on(Target::NodeAttribute { name: "os".into(), values: Vec::new() }), RefusalKind::Unsupported, "\"os\""),
        (deep, RefusalKind::InvalidAsk, "more than 256"),
    ] {
        let refusal = request(&mut cluster, id, "x", 1, constraint).unwrap_err();
        assert_eq!(refusal.kind, kind);
        assert_mentions(&refusal.message, &[part]);
    }
}
