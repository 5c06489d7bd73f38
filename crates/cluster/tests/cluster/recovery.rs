use heddle_model::queue::{Amount, Capacity, QueueSettings, SchedulerSettings};
use heddle_model::settings::ManagerSettings;
use heddle_model::*;

use crate::rig::*;

#[test]
fn work_runs_on_across_a_restart_and_the_gaps_completions_arrive_once() {
    let mut rig = Rig::new(2);
    let attempt = rig.managed(|_| {}).id.attempt;
    let tasks = rig.run(attempt, gigabytes(2), 2);
    rig.restart();
    rig.held.get_mut(&tasks[0].id).unwrap().status = ContainerStatus::complete(tasks[0].id, ExitStatus(7), "");
    assert_eq!(rig.try_allocate(attempt, Default::default()).unwrap_err().kind, RefusalKind::MasterNotRegistered);
    rig.register_master(attempt);
    rig.register(&node(0));
    let early = rig.allocate(attempt, asking(gigabytes(1), 8));
    assert_eq!(early.granted, [], "one known node is not back");

    rig.register(&node(1));
    rig.beat(&tasks[0].node);
    let reply = rig.poll(attempt);
    let ended: Vec<_> =
        early.completed.iter().chain(&reply.completed).map(|status| (status.id, status.exit_status.0)).collect();
    assert_eq!(ended, [(tasks[0].id, 7)]);
    assert_eq!(reply.granted.iter().map(|grant| grant.id.epoch()).collect::<Vec<_>>(), [1; 5]);
    assert_eq!((rig.report(attempt.application).record.attempts.len(), rig.launches.len()), (1, 0));
}

#[test]
fn scheduling_resumes_without_a_node_that_does_not_return() {
    let mut rig = Rig::new(2);
    rig.restart();
    rig.register(&node(0));
    let id = rig.try_submit(launched_master(), |_| {}).unwrap();
    assert!(rig.report(id).diagnostics.contains("waiting for its nodes"));
    rig.wait(10, &[node(0)]);
    assert_eq!(rig.launches.len(), 1);
}

#[test]
fn a_master_that_was_stored_but_never_launched_is_replaced_at_no_cost() {
    let mut rig = Rig::new(1);
    rig.try_submit(launched_master(), |submission| submission.maximum_attempts = Some(1)).unwrap();
    rig.launches.clear();
    rig.restart();
    rig.register(&node(0));
    assert_eq!(rig.run_master().0.id.attempt.number, 2);
}

#[test]
fn a_release_before_the_node_is_back_still_ends_the_container() {
    let mut rig = Rig::new(1);
    let attempt = rig.unmanaged(|_| {});
    let id = rig.run(attempt, gigabytes(1), 1)[0].id;
    rig.restart();
    rig.register_master(attempt);
    assert_eq!(rig.allocate(attempt, releasing(id)).completed[0].id, id);
    rig.register(&node(0));
    assert_eq!(rig.beat(&node(0)).clean_up, [id]);
}

#[test]
fn a_finished_application_keeps_its_outcome_and_not_its_credentials() {
    let mut rig = Rig::new(1);
    let master = rig.managed(|_| {});
    let id = master.id.application();
    rig.step(|cluster| cluster.kill(id, "no longer needed".into())).unwrap();
    let before = rig.report(id);
    rig.restart();
    assert_eq!(rig.report(id), before);
    assert!(rig.disk.keys().all(|key| !key.starts_with("master/")));
    rig.register(&node(0));
    let orders = rig.beat(&node(0));
    assert_eq!((&orders.clean_up[..], &orders.finished_applications[..]), (&[master.id][..], &[id][..]));
}

#[test]
fn a_start_that_has_lost_a_running_applications_queue_is_refused() {
    let mut rig = Rig::new(1);
    let id = rig.managed(|_| {}).id.application();
    let other = QueueSettings::new("other", Capacity::Uniform(Amount::Percent(100.0)));
    let settings = ManagerSettings { scheduler: SchedulerSettings::with_queues(vec![other]), ..Default::default() };
    let records = rig.disk.values().map(|text| serde_json::from_str(text).unwrap()).collect();
    let refusal = heddle_cluster::Cluster::new(settings, 1, rig.cluster.now(), records).err().unwrap();
    assert!(refusal.message.contains(&id.to_string()) && refusal.message.contains("root.default"), "{refusal}");
}

#[test]
fn with_recovery_off_earlier_applications_are_killed_and_say_why() {
    let mut rig = Rig::new(1);
    let id = rig.managed(|_| {}).id.application();
    rig.restart_with(ManagerSettings { recovery_enabled: false, ..Default::default() });
    assert!(rig.report(id).diagnostics.contains("recovery.enabled is false"));
}
