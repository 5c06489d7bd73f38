use heddle_model::*;

use crate::rig::*;

#[test]
fn an_ask_that_fits_is_granted_in_the_same_call_with_one_token_for_each_node() {
    let mut rig = Rig::new(2);
    let attempt = rig.unmanaged(|_| {});
    let reply = rig.allocate(attempt, asking(Resource::new(1000, 1), 4));
    assert_eq!(reply.granted.len(), 4);
    assert!(reply.granted.iter().all(|grant| (grant.priority, grant.resource.memory_mb) == (1, 1024)));
    assert_eq!((reply.new_nodes.len(), reply.cluster_nodes, reply.headroom.memory_mb), (2, 2, 4096));
    let reply = rig.allocate(attempt, asking(gigabytes(1), 1));
    assert_eq!((reply.granted.len(), reply.new_nodes.len()), (1, 0));
}

#[test]
fn a_repeated_call_gets_the_same_answer_and_only_its_new_asks_count() {
    let mut rig = Rig::new(2);
    let attempt = rig.unmanaged(|_| {});
    let mut request = asking(gigabytes(1), 2);
    let first = rig.allocate(attempt, request.clone());
    request.asks.push(Ask::anywhere(2, gigabytes(1), 1));
    assert_eq!(rig.step(|cluster| cluster.allocate(attempt, request, 0)).unwrap().reply, first);
    let priorities: Vec<_> = rig.poll(attempt).granted.iter().map(|grant| grant.priority).collect();
    assert_eq!(priorities, [2]);
}

#[test]
fn an_ask_that_changes_and_changes_back_between_repeats_ends_at_its_last_count() {
    let mut rig = Rig::new(0);
    let attempt = rig.unmanaged(|_| {});
    for count in [2, 0, 2] {
        rig.step(|cluster| cluster.allocate(attempt, asking(gigabytes(1), count), 0)).unwrap();
    }
    assert_eq!(rig.report(attempt.application).usage.pending_containers, 2);
}

#[test]
fn calls_out_of_order_get_the_errors_that_clients_parse() {
    let mut rig = Rig::new(1);
    let attempt = rig.try_submit(Master::Unmanaged, |_| {}).unwrap().attempt(1);
    let call = |rig: &mut Rig, attempt, response_id| {
        rig.step(|cluster| cluster.allocate(attempt, AllocateRequest { response_id, ..Default::default() }, 0))
            .unwrap_err()
    };
    assert_eq!(call(&mut rig, attempt, 0).kind, RefusalKind::MasterNotRegistered);
    assert_eq!(call(&mut rig, attempt.application.attempt(2), 0).kind, RefusalKind::AttemptNotFound);
    rig.register_master(attempt);
    rig.poll(attempt);
    assert!(call(&mut rig, attempt, 7).message.contains(" expect responseId to be 1 but get 7"));
    let again = rig.step(|cluster| cluster.register_master(attempt, Default::default(), 0)).unwrap_err();
    assert!(again.message.starts_with("Application Master is already registered : "));
}

#[test]
fn a_release_is_heard_at_once_and_its_room_returns_when_the_processes_are_gone() {
    let mut rig = Rig::new(1);
    let attempt = rig.unmanaged(|_| {});
    let id = rig.run(attempt, gigabytes(4), 1)[0].id;
    rig.allocate(attempt, asking(gigabytes(4), 1));
    let reply = rig.allocate(attempt, releasing(id));
    assert_eq!((reply.completed[0].id, reply.completed[0].exit_status), (id, ExitStatus::ABORTED));
    assert_eq!(rig.nudges, [node(0)]);
    assert_eq!(rig.beat(&node(0)).clean_up, [id]);

    rig.held.get_mut(&id).unwrap().status.diagnostics = "process 42 is in uninterruptible sleep".to_owned();
    rig.wait(11, &[node(0)]);
    assert_eq!(rig.poll(attempt).granted, []);
    let why = rig.cluster.why(attempt.application).unwrap().to_string();
    assert!(why.contains("was told to end and has not. process 42"), "{why}");

    rig.exit(id, 143);
    let reply = rig.poll(attempt);
    assert_eq!((reply.granted.len(), reply.completed.len()), (1, 0));
}

#[test]
fn a_grant_that_was_never_launched_is_free_as_soon_as_the_node_has_heard() {
    let mut rig = Rig::new(1);
    let attempt = rig.unmanaged(|_| {});
    let id = rig.allocate(attempt, asking(gigabytes(4), 1)).granted[0].id;
    rig.allocate(attempt, releasing(id));
    rig.beat(&node(0));
    assert_eq!(rig.node_report(&node(0)).used.memory_mb, 4096);
    rig.beat(&node(0));
    assert_eq!(rig.node_report(&node(0)).used.memory_mb, 0);
}

#[test]
fn a_node_keeps_a_completion_until_the_master_has_it() {
    let mut rig = Rig::new(1);
    let attempt = rig.unmanaged(|_| {});
    let id = rig.run(attempt, gigabytes(1), 1)[0].id;
    rig.exit(id, 3);
    assert_eq!(rig.beat(&node(0)).acknowledged, []);
    assert_eq!(rig.poll(attempt).completed, [ContainerStatus::complete(id, ExitStatus(3), "last words")]);
    assert_eq!(rig.beat(&node(0)).acknowledged, []);
    assert_eq!(rig.poll(attempt).completed, []);
    assert_eq!(rig.beat(&node(0)).acknowledged, [id]);
}

#[test]
fn an_unstarted_grant_expires_and_a_started_one_does_not() {
    let mut rig = Rig::with(1, |settings| settings.allocation_expiry = std::time::Duration::from_secs(5));
    let attempt = rig.unmanaged(|_| {});
    let granted = rig.allocate(attempt, asking(gigabytes(1), 2)).granted.clone();
    rig.start(&granted[0]);
    rig.wait(6, &[node(0)]);
    let completed = rig.poll(attempt).completed.clone();
    assert_eq!(completed.iter().map(|status| status.id).collect::<Vec<_>>(), [granted[1].id]);
    assert!(completed[0].diagnostics.contains("expired"));
}

#[test]
fn nobody_can_release_another_applications_container() {
    let mut rig = Rig::new(1);
    let (owner, other) = (rig.unmanaged(|_| {}), rig.unmanaged(|_| {}));
    let id = rig.run(owner, gigabytes(1), 1)[0].id;
    assert!(rig.try_allocate(other, releasing(id)).unwrap_err().message.contains("not its own"));
    assert!(rig.cluster.container_report(id).is_ok());
}

#[test]
fn a_running_container_grows_and_shrinks() {
    let mut rig = Rig::new(1);
    let attempt = rig.unmanaged(|_| {});
    let container = rig.run(attempt, gigabytes(1), 1)[0].id;
    let update = |version, kind, size| AllocateRequest {
        updates: vec![UpdateRequest { container, version, kind, size: Some(gigabytes(size)) }],
        ..Default::default()
    };
    let sizes = |reply: &AllocateReply| -> Vec<_> {
        reply.updated.iter().map(|(kind, grant)| (*kind, grant.version, grant.resource.memory_mb)).collect()
    };
    assert_eq!(sizes(&rig.allocate(attempt, update(0, UpdateKind::Increase, 3))), [(UpdateKind::Increase, 1, 3072)]);
    let stale = rig.allocate(attempt, update(0, UpdateKind::Decrease, 2));
    assert_eq!(stale.update_errors[0].reason, "INCORRECT_CONTAINER_VERSION_ERROR");
    let huge = rig.allocate(attempt, update(1, UpdateKind::Increase, 99));
    assert_eq!(huge.update_errors[0].reason, "RESOURCE_OUTSIDE_ALLOWED_RANGE");
    assert_eq!(sizes(&rig.allocate(attempt, update(1, UpdateKind::Decrease, 2))), [(UpdateKind::Decrease, 2, 2048)]);
    assert_eq!(rig.beat(&node(0)).updated[0].1.resource.memory_mb, 2048);
    assert_eq!(rig.node_report(&node(0)).used.memory_mb, 2048);
}

#[test]
fn new_node_tokens_follow_a_key_roll() {
    let mut rig = Rig::new(1);
    let attempt = rig.unmanaged(|_| {});
    rig.allocate(attempt, asking(gigabytes(1), 1));
    let request = AllocateRequest { response_id: 1, ..asking(gigabytes(1), 1) };
    assert_eq!(rig.step(|cluster| cluster.allocate(attempt, request, 1)).unwrap().reply.new_nodes, [node(0)]);
}
