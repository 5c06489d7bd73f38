//! What the core keeps for pages and for followers of events, and the drain that pages offer.

use heddle_cluster::{Event, Subject};
use heddle_model::*;

use crate::rig::*;

fn states(events: &[Event]) -> Vec<&'static str> {
    let state = |event: &Event| match &event.subject {
        Subject::Application(record) => record.state().name(),
        Subject::Node(report) => report.state.name(),
    };
    events.iter().map(state).collect()
}

#[test]
fn each_change_of_state_is_one_event_once_it_is_stored() {
    let mut rig = Rig::new(1);
    let start = rig.cluster.last_event();
    let master = rig.managed(|_| {}).id;
    rig.is_store_stalled = true;
    rig.step(|cluster| cluster.kill(master.application(), String::new())).unwrap();
    assert_eq!(states(&rig.cluster.events_after(start, 9).1), ["ACCEPTED", "RUNNING"]);

    rig.is_store_stalled = false;
    rig.exit(master, 143);
    rig.step(|cluster| cluster.unregister_node(&node(0)));
    let (after, events) = rig.cluster.events_after(start + 1, 9);
    assert_eq!((after, states(&events)), (start + 1, vec!["RUNNING", "KILLED", "SHUTDOWN"]));

    rig.restart();
    let (after, events) = rig.cluster.events_after(start + 4, 9);
    assert!(after > start + 4 && events.is_empty(), "a reader learns of the gap, and old ends are no news");
}

#[test]
fn an_event_does_not_keep_the_bulk_of_its_application() {
    let mut rig = Rig::new(1);
    let id = rig.managed(|_| {}).id.application();
    let before = rig.cluster.last_event();
    rig.step(|cluster| cluster.kill(id, "a long story".to_owned())).unwrap();
    let Subject::Application(record) = rig.cluster.events_after(before, 1).1.remove(0).subject else { panic!() };
    let (kept, whole) = (record.outcome.clone().unwrap(), rig.report(id).record.outcome.clone().unwrap());
    assert_eq!((&*kept.diagnostics, kept.nodes.len(), kept.state), ("", 0, ApplicationState::Killed));
    assert_eq!((&*whole.diagnostics, whole.nodes.len()), ("a long story", 1));
}

#[test]
fn an_application_knows_its_nodes_among_many_and_forgets_one_that_leaves() {
    let mut rig = Rig::new(130);
    let attempt = rig.unmanaged(|_| {});
    let reply = rig.allocate(attempt, asking(gigabytes(1), 260));
    assert_eq!((reply.granted.len(), reply.new_nodes.len()), (260, 130));
    rig.step(|cluster| cluster.unregister_node(&node(64)));
    rig.register(&node(130));
    let nodes: Vec<_> = rig.cluster.application_nodes(attempt.application).into_iter().map(|(id, _)| id).collect();
    assert!(nodes.len() == 129 && !nodes.contains(&node(64)) && !nodes.contains(&node(130)), "{nodes:?}");
    assert_eq!(rig.allocate(attempt, asking(gigabytes(1), 1)).new_nodes, [node(130)]);
}

#[test]
fn a_reader_that_falls_far_behind_learns_what_it_has_missed() {
    let mut rig = Rig::new(1);
    let start = rig.cluster.last_event();
    for turn in 0..20_010 {
        rig.cluster.set_node_closed(&node(0), turn % 2 == 0).unwrap();
    }
    let (after, events) = rig.cluster.events_after(start, 2);
    assert_eq!((after, events[0].number, events.len()), (start + 10, start + 11, 2));
}

#[test]
fn a_closed_node_keeps_its_work_and_takes_none_until_it_is_opened() {
    let mut rig = Rig::new(1);
    let attempt = rig.unmanaged(|_| {});
    let id = rig.run(attempt, gigabytes(1), 1)[0].id;
    rig.step(|cluster| cluster.set_node_closed(&node(0), true)).unwrap();
    assert_eq!(rig.beat(&node(0)).clean_up, []);
    rig.exit(id, 0);
    rig.restart();
    rig.register(&node(0));
    rig.register_master(attempt);
    assert_eq!(rig.allocate(attempt, asking(gigabytes(1), 1)).granted, []);
    assert_eq!(rig.beat(&node(0)).action, NodeAction::Normal);
    assert_eq!(rig.node_report(&node(0)).state, NodeState::Decommissioning);

    rig.step(|cluster| cluster.set_node_closed(&node(0), false)).unwrap();
    assert_eq!(rig.poll(attempt).granted.len(), 1);
}

#[test]
fn the_last_containers_are_remembered_for_as_long_as_their_application() {
    let mut rig = Rig::with(1, |settings| settings.max_completed_applications = 1);
    let attempt = rig.unmanaged(|_| {});
    for status in 0..60 {
        let id = rig.run(attempt, gigabytes(1), 1)[0].id;
        rig.exit(id, status);
    }
    rig.step(|cluster| cluster.kill(attempt.application, String::new())).unwrap();
    let past = rig.cluster.past_containers(attempt.application);
    assert_eq!(Vec::from_iter(past.iter().map(|one| one.exit_status.0)), Vec::from_iter(10..60));

    let next = rig.unmanaged(|_| {});
    rig.step(|cluster| cluster.kill(next.application, String::new())).unwrap();
    assert_eq!(rig.cluster.past_containers(attempt.application), []);
}
