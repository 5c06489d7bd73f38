use std::time::Duration;

use heddle_model::queue::{Amount, Capacity, QueueSettings, SchedulerSettings};
use heddle_model::*;

use crate::rig::*;

#[test]
fn a_master_that_unregisters_exits_by_itself_and_its_containers_then_end() {
    let mut rig = Rig::new(1);
    let master = rig.managed(|_| {});
    let (attempt, id) = (master.id.attempt, master.id.application());
    assert_eq!(master.id.sequence(), 1);
    let task = rig.run(attempt, gigabytes(1), 1)[0].id;
    let farewell =
        MasterFarewell { status: FinalStatus::Succeeded, diagnostics: "done".into(), tracking_url: "".into() };
    for _ in 0..2 {
        rig.step(|cluster| cluster.finish_master(attempt, farewell.clone())).unwrap();
    }
    let record = rig.report(id).record.clone();
    assert_eq!((record.state(), record.final_status()), (ApplicationState::Finished, FinalStatus::Succeeded));
    assert_eq!(rig.beat(&node(0)).clean_up, []);
    rig.held.get_mut(&master.id).unwrap().status = ContainerStatus::complete(master.id, ExitStatus::SUCCESS, "");
    let orders = rig.beat(&node(0));
    assert_eq!((&orders.clean_up[..], &orders.finished_applications[..]), (&[task][..], &[id][..]));
    assert_eq!(rig.report(id).diagnostics, "done");
    assert_eq!(rig.cluster.application_nodes(id), [(node(0), 8042)]);
}

#[test]
fn a_failed_master_is_retried_up_to_the_limit_and_its_last_words_are_kept() {
    let mut rig = Rig::new(1);
    let first = rig.managed(|_| {});
    rig.exit(first.id, 1);
    let (second, _) = rig.run_master();
    assert_eq!(second.id.attempt.number, 2);
    rig.exit(second.id, 13);
    let report = rig.report(first.id.application());
    assert_eq!((report.record.state(), rig.launches.len()), (ApplicationState::Failed, 0));
    for part in ["failed 2 times", "exitCode: 13", "last words", "/node/containerlogs/"] {
        assert!(report.diagnostics.contains(part), "{}", report.diagnostics);
    }
}

#[test]
fn failures_outside_the_validity_window_are_forgotten() {
    let mut rig = Rig::new(1);
    let mut master = rig.managed(|submission| submission.failure_window = Some(Duration::from_secs(10)));
    for _ in 0..3 {
        rig.exit(master.id, 1);
        master = rig.run_master().0;
        rig.wait(11, &[node(0)]);
    }
    rig.exit(master.id, 1);
    master = rig.run_master().0;
    rig.exit(master.id, 1);
    assert_eq!(rig.report(master.id.application()).record.state(), ApplicationState::Failed);
}

/// YARN-2074.
#[test]
fn a_preempted_master_uses_up_no_attempt() {
    let mut rig = Rig::with(1, |settings| {
        let queue = |name, share| QueueSettings::new(name, Capacity::Uniform(Amount::Percent(share)));
        settings.scheduler = SchedulerSettings::with_queues(vec![queue("borrower", 0.0), queue("owner", 100.0)]);
        settings.scheduler.user_limit_factor = -1.0;
        settings.scheduler.maximum_applications_per_queue = Some(10);
        settings.scheduler.preemption.enabled = true;
    });
    let victim =
        rig.managed(|submission| (submission.queue, submission.maximum_attempts) = (Some("borrower".into()), Some(1)));
    let owner = rig.unmanaged(|submission| submission.queue = Some("owner".into()));
    rig.allocate(owner, asking(gigabytes(4), 1));
    rig.wait(8, &[node(0)]);
    assert_eq!(rig.poll(victim.id.attempt).preemption, [(victim.id, gigabytes(1))]);
    rig.wait(20, &[node(0)]);
    rig.exit(victim.id, 143);
    let granted = rig.poll(owner).granted.clone();
    assert_eq!(granted.len(), 1);

    let record = rig.report(victim.id.application()).record.clone();
    assert_eq!(record.attempts[0].master_exit_status, Some(ExitStatus::PREEMPTED));
    assert_eq!((record.state(), record.attempts.len()), (ApplicationState::Accepted, 2));
    rig.start(&granted[0]);
    rig.exit(granted[0].id, 0);
    assert_eq!(rig.run_master().0.id.attempt.number, 2);
}

#[test]
fn kept_containers_and_their_completions_pass_to_the_next_master() {
    let mut rig = Rig::new(2);
    let first = rig.managed(|submission| submission.keep_containers = true);
    let tasks = rig.run(first.id.attempt, gigabytes(1), 2);
    rig.exit(first.id, 1);
    rig.exit(tasks[0].id, 0);
    let (second, welcome) = rig.run_master();
    assert_eq!((welcome.earlier_containers, welcome.new_nodes), (vec![tasks[1].clone()], vec![tasks[1].node.clone()]));
    assert_eq!(rig.poll(second.id.attempt).completed[0].id, tasks[0].id);
}

/// YARN-10895.
#[test]
fn thousands_of_killed_and_failed_applications_that_keep_containers_leave_nothing() {
    let mut rig = Rig::with(1, |settings| settings.max_completed_applications = 10);
    for round in 0..2000 {
        let first = rig.managed(|submission| submission.keep_containers = true);
        let tasks = rig.run(first.id.attempt, gigabytes(1), 2);
        rig.exit(tasks[0].id, 0);
        rig.exit(first.id, 1);
        let (second, _) = rig.run_master();
        if round % 2 == 0 {
            rig.step(|cluster| cluster.kill(first.id.application(), "killed".into())).unwrap();
        }
        rig.exit(second.id, 1);
        rig.exit(tasks[1].id, 143);
        rig.beat(&node(0));
        assert_eq!((rig.cluster.population(), rig.held.len()), ((0, 0, 1), 0));
    }
    assert_eq!(rig.disk.len(), 10 + 1, "the tail of finished applications, and the node");
}

#[test]
fn a_master_that_never_registers_is_a_reason_and_then_a_failure() {
    let mut rig = Rig::with(1, |settings| settings.master_expiry = Duration::from_secs(5));
    let id = rig.try_submit(launched_master(), |submission| submission.maximum_attempts = Some(1)).unwrap();
    rig.wait(4, &[node(0)]);
    assert!(rig.report(id).diagnostics.contains("waited 4 s: it was launched on host0:1000 but has not registered"));
    rig.wait(1, &[node(0)]);
    assert!(rig.report(id).diagnostics.contains("did not register in 5000 ms"));
}

#[test]
fn a_master_whose_node_cannot_be_reached_goes_elsewhere_at_no_cost() {
    let mut rig = Rig::new(2);
    rig.try_submit(launched_master(), |submission| submission.maximum_attempts = Some(1)).unwrap();
    let first = rig.launches.pop().unwrap();
    rig.step(|cluster| cluster.handle_launched(first.id, Err((ExitStatus::ABORTED, "connection refused".into()))));
    assert_ne!(rig.launches.pop().unwrap().node, first.node);
}

#[test]
fn a_lifetime_kills_and_can_be_extended() {
    let mut rig = Rig::new(1);
    let id = rig.unmanaged(|submission| submission.lifetime = Some(Duration::from_secs(3))).application;
    let later = rig.cluster.now() + Duration::from_secs(6);
    assert_eq!(rig.step(|cluster| cluster.set_expiry(id, later)), Ok(later));
    rig.wait(5, &[]);
    assert_eq!(rig.report(id).record.state(), ApplicationState::Running);
    rig.wait(1, &[]);
    assert_eq!(rig.report(id).record.state(), ApplicationState::Killed);
}

#[test]
fn huge_diagnostics_keep_their_start_and_their_end() {
    let mut rig = Rig::new(1);
    let attempt = rig.unmanaged(|_| {});
    let diagnostics = format!("start{}end", "é".repeat(1 << 20));
    let farewell = MasterFarewell { status: FinalStatus::Failed, diagnostics, tracking_url: String::new() };
    rig.step(|cluster| cluster.finish_master(attempt, farewell)).unwrap();
    let kept = rig.report(attempt.application).diagnostics.clone();
    assert!(kept.starts_with("start") && kept.ends_with("end") && kept.len() < 66_000);
}

#[test]
fn a_declared_failure_is_shown_with_the_masters_last_output_or_after_a_short_wait() {
    let mut rig = Rig::new(1);
    let [prompt, slow] = [(); 2].map(|()| rig.managed(|_| {}).id);
    for master in [prompt, slow] {
        let farewell =
            MasterFarewell { status: FinalStatus::Failed, diagnostics: "status 1".into(), tracking_url: "".into() };
        rig.step(|cluster| cluster.finish_master(master.attempt, farewell)).unwrap();
        assert_eq!(rig.report(master.application()).record.state(), ApplicationState::Running);
    }
    rig.exit(prompt, 1);
    let diagnostics = rig.report(prompt.application()).diagnostics.clone();
    assert!(diagnostics.starts_with("status 1\n") && diagnostics.ends_with("last words"), "{diagnostics}");
    rig.wait(3, &[node(0)]);
    assert_eq!(rig.report(slow.application()).record.final_status(), FinalStatus::Failed);
}

#[test]
fn logs_are_aggregated_when_every_node_that_ran_a_container_says_so() {
    let mut rig = Rig::with(3, |settings| settings.aggregates_logs = true);
    let attempt = rig.unmanaged(|_| {});
    let application = attempt.application;
    let granted = rig.allocate(attempt, asking(gigabytes(4), 3)).granted.clone();
    let responses = granted[..2].iter().map(|grant| {
        rig.start(grant);
        (grant.node.clone(), rig.beat(&grant.node).response_id)
    });
    let responses: Vec<_> = responses.collect();
    assert_eq!(rig.report(application).log_aggregation, LogAggregationStatus::NotStarted);
    rig.step(|cluster| cluster.kill(application, "killed".into())).unwrap();
    for (node, response_id) in responses {
        assert_eq!(rig.report(application).log_aggregation, LogAggregationStatus::Running);
        let done =
            LogAggregationReport { application, status: LogAggregationStatus::Succeeded, diagnostics: "".into() };
        let (health, containers, containers_usage, machine_usage, labels) = Default::default();
        let log_aggregation = vec![done];
        let heartbeat = Heartbeat {
            node,
            response_id,
            health,
            containers,
            containers_usage,
            machine_usage,
            labels,
            log_aggregation,
        };
        rig.step(|cluster| cluster.heartbeat(heartbeat, ADDRESS));
    }
    rig.restart();
    assert_eq!(rig.report(application).log_aggregation, LogAggregationStatus::Succeeded);
}
