use std::time::Duration;

use heddle_model::settings::HostLists;
use heddle_model::*;

use crate::rig::*;

fn excluding(host: &str) -> HostLists {
    HostLists { excluded: [(host.to_owned(), None)].into(), ..Default::default() }
}

fn pinned(index: u16) -> AllocateRequest {
    let row = |place: &str, relax_locality| Ask {
        place: Place::parse(place),
        relax_locality,
        ..Ask::anywhere(1, gigabytes(1), 1)
    };
    AllocateRequest {
        asks: vec![row(&node(index).host, true), row("/rack", false), row("*", false)],
        ..Default::default()
    }
}

#[test]
fn a_node_that_returns_under_another_name_does_not_upset_the_accounts() {
    let mut rig = Rig::new(1);
    let attempt = rig.unmanaged(|_| {});
    let id = rig.run(attempt, gigabytes(1), 1)[0].id;
    rig.held.get_mut(&id).unwrap().grant.node = node(1);
    rig.register(&node(1));
    assert_eq!(rig.beat(&node(1)).clean_up, [id]);
    rig.exit(id, 143);
    assert_eq!(rig.report(attempt.application).usage.used, gigabytes(1));
    assert_eq!(rig.node_report(&node(0)).used, gigabytes(1));
}

#[test]
fn a_lost_nodes_containers_end_and_are_killed_if_it_returns() {
    let mut rig = Rig::with(1, |settings| settings.node_expiry = Duration::from_secs(5));
    let attempt = rig.unmanaged(|_| {});
    let id = rig.run(attempt, gigabytes(4), 1)[0].id;
    rig.wait(5, &[]);
    let reply = rig.allocate(attempt, asking(gigabytes(4), 1));
    assert_eq!((reply.completed[0].exit_status, reply.updated_nodes[0].state), (ExitStatus::ABORTED, NodeState::Lost));

    assert_eq!(rig.beat(&node(0)).action, NodeAction::Resync);
    rig.register(&node(0));
    assert_eq!(rig.beat(&node(0)).clean_up, [id]);
    assert_eq!(rig.poll(attempt).granted, [], "the old container still takes the room");
    rig.exit(id, 143);
    let reply = rig.poll(attempt);
    assert_eq!((reply.granted.len(), reply.completed.len()), (1, 0));
}

#[test]
fn a_manager_that_was_itself_stopped_expires_nobody() {
    let mut rig = Rig::new(1);
    let attempt = rig.unmanaged(|_| {});
    let tomorrow = rig.cluster.now() + Duration::from_secs(86_400);
    rig.step(|cluster| cluster.advance(tomorrow));
    assert_eq!(rig.beat(&node(0)).action, NodeAction::Normal);
    assert_eq!(rig.run(attempt, gigabytes(1), 1).len(), 1);
}

#[test]
fn an_unhealthy_node_keeps_its_work_takes_no_more_and_is_named_as_the_reason() {
    let mut rig = Rig::new(1);
    let attempt = rig.unmanaged(|_| {});
    rig.run(attempt, gigabytes(1), 1);
    rig.unhealthy = Some(node(0));
    assert_eq!(rig.beat(&node(0)).clean_up, []);
    assert_eq!(rig.run(attempt, gigabytes(1), 1), []);
    assert!(rig.report(attempt.application).diagnostics.contains("Node host0:1000 is unhealthy: disk full"));
    rig.unhealthy = None;
    rig.beat(&node(0));
    assert_eq!(rig.poll(attempt).granted.len(), 1);
}

/// YARN-11421.
#[test]
fn a_drain_waits_for_a_container_that_no_heartbeat_has_shown_yet() {
    let mut rig = Rig::new(2);
    let attempt = rig.unmanaged(|_| {});
    let grant = rig.allocate(attempt, pinned(0)).granted[0].clone();
    rig.step(|cluster| cluster.refresh_hosts(excluding("host0"), Decommission::Gracefully(None)));
    assert_eq!(rig.beat(&node(0)).action, NodeAction::Normal);
    let elsewhere =
        rig.allocate(attempt, AllocateRequest { asks: vec![Ask::anywhere(2, gigabytes(1), 6)], ..Default::default() });
    assert_eq!(elsewhere.granted.iter().map(|grant| &grant.node).collect::<Vec<_>>(), [&node(1); 4]);

    rig.start(&grant);
    rig.exit(grant.id, 0);
    assert_eq!(rig.beat(&node(0)).action, NodeAction::Normal, "the application may still need its shuffle data");
    rig.step(|cluster| cluster.kill(attempt.application, "killed".into())).unwrap();
    assert_eq!(rig.beat(&node(0)).finished_applications, [attempt.application]);
    assert_eq!(rig.beat(&node(0)).action, NodeAction::Shutdown);
    assert_eq!(rig.node_report(&node(0)).state, NodeState::Decommissioned);
    assert!(rig.register(&node(0)).diagnostics.contains("exclude-path"));
}

#[test]
fn a_drain_ends_at_its_timeout_or_when_the_host_is_admitted_again() {
    let mut rig = Rig::new(1);
    let attempt = rig.unmanaged(|_| {});
    rig.run(attempt, gigabytes(1), 1);
    let for_five_seconds = Decommission::Gracefully(Some(Duration::from_secs(5)));
    rig.step(|cluster| cluster.refresh_hosts(excluding("host0"), for_five_seconds));
    rig.step(|cluster| cluster.refresh_hosts(HostLists::default(), Decommission::Now));
    rig.wait(6, &[node(0)]);
    assert_eq!(rig.node_report(&node(0)).state, NodeState::Running);

    rig.step(|cluster| cluster.refresh_hosts(excluding("127.0.0.1"), for_five_seconds));
    rig.wait(5, &[node(0)]);
    assert_eq!(rig.node_report(&node(0)).state, NodeState::Decommissioned);
    assert_eq!(rig.poll(attempt).completed[0].exit_status, ExitStatus::ABORTED);
}

#[test]
fn labels_sizes_and_drains_outlive_a_restart() {
    let mut rig = Rig::with(3, |settings| settings.labels_enabled = true);
    let attempt = rig.unmanaged(|_| {});
    let busy = rig.allocate(attempt, pinned(2)).granted[0].clone();
    rig.start(&busy);
    rig.step(|cluster| {
        cluster.add_labels(&[("gpu".into(), true)])?;
        cluster.replace_labels(vec![(NodeId::new("host0", 0), vec!["gpu".into()])], true)?;
        cluster.refresh_hosts(excluding("host2"), Decommission::Gracefully(None));
        cluster.set_node_capacities(vec![(node(1), gigabytes(2))])
    })
    .unwrap();
    rig.restart();
    (0..3).for_each(|index| assert_eq!(rig.register(&node(index)).action, NodeAction::Normal));
    assert_eq!(rig.node_report(&node(0)).partition.as_deref(), Some("gpu"));
    assert_eq!(rig.node_report(&node(1)).capacity, gigabytes(2));
    assert_eq!(rig.node_report(&node(2)).state, NodeState::Decommissioning);

    rig.step(|cluster| cluster.remove_labels(&["gpu".into()])).unwrap();
    assert_eq!((rig.node_report(&node(0)).partition.clone(), rig.cluster.labelled_nodes().len()), (None, 0));
}

#[test]
fn a_bad_label_change_applies_nothing() {
    let mut rig = Rig::with(2, |settings| settings.labels_enabled = true);
    assert!(rig.step(|cluster| cluster.add_labels(&[("gpu".into(), true), ("a b".into(), true)])).is_err());
    assert!(rig.cluster.labels().is_empty());
    rig.step(|cluster| cluster.add_labels(&[("gpu".into(), true)])).unwrap();
    let changes = vec![(node(0), vec!["gpu".into()]), (node(1), vec!["ssd".into()])];
    assert!(rig.step(|cluster| cluster.replace_labels(changes, false)).unwrap_err().message.contains("no label ssd"));
    assert!(rig.cluster.labelled_nodes().is_empty());
}
