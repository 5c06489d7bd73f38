use heddle_model::*;

use crate::rig::*;

#[test]
fn nothing_is_shown_or_launched_before_it_is_stored() {
    let mut rig = Rig::new(1);
    rig.is_store_stalled = true;
    let id = rig.try_submit(launched_master(), |_| {}).unwrap();
    assert!(rig.cluster.pending_commit().is_some());
    assert_eq!(rig.cluster.application_report(id).unwrap_err().kind, RefusalKind::ApplicationNotFound);
    assert_eq!(rig.launches, []);
    rig.is_store_stalled = false;
    rig.step(|_| ());
    assert_eq!((rig.report(id).record.state(), rig.launches.len()), (ApplicationState::Accepted, 1));
}

#[test]
fn a_failing_store_refuses_new_applications_and_spares_running_ones() {
    let mut rig = Rig::new(1);
    let running = rig.unmanaged(|_| {});
    rig.is_store_stalled = true;
    let unstored = rig.try_submit(launched_master(), |_| {}).unwrap();
    let commit = rig.cluster.poll_commit().unwrap();
    rig.step(|cluster| cluster.handle_commit_failed(commit, "disk full".into()));
    assert!(rig.try_submit(Master::Unmanaged, |_| {}).unwrap_err().message.contains("disk full"));
    assert_eq!(rig.run(running, gigabytes(1), 1).len(), 1);

    rig.is_store_stalled = false;
    rig.step(|_| ());
    assert_eq!((rig.report(unstored).record.state(), rig.launches.len()), (ApplicationState::Failed, 0));
    assert!(rig.try_submit(Master::Unmanaged, |_| {}).is_ok());
}

#[test]
fn a_repeated_submission_starts_nothing_new_even_after_the_end() {
    let mut rig = Rig::new(1);
    let id = rig.try_submit(launched_master(), |_| {}).unwrap();
    rig.try_submit(launched_master(), |submission| submission.id = id).unwrap();
    rig.step(|cluster| cluster.kill(id, "killed".into())).unwrap();
    rig.try_submit(launched_master(), |submission| submission.id = id).unwrap();
    assert_eq!((rig.launches.len(), rig.report(id).record.state()), (1, ApplicationState::Killed));
    let theft = rig.step(|cluster| cluster.submit(&Caller::named("eve"), Submission::new(id, Master::Unmanaged)));
    assert!(theft.unwrap_err().message.contains("taken by another user"));
}

#[test]
fn bad_submissions_are_refused_with_the_cause_and_leave_nothing() {
    let mut rig = Rig::new(1);
    let oversized = MasterSpec { asks: vec![Ask::anywhere(0, gigabytes(99), 1)], launch: Default::default() };
    let mut bloated = MasterSpec { asks: vec![Ask::anywhere(0, gigabytes(1), 1)], launch: Default::default() };
    bloated.launch.commands.push("x".repeat(5 << 20));
    let refusals = [
        (rig.try_submit(Master::Unmanaged, |one| one.queue = Some("nowhere".into())), "nowhere"),
        (rig.try_submit(Master::Unmanaged, |one| one.tags = vec!["t".into(); 11]), "max-tags"),
        (rig.try_submit(Master::Unmanaged, |one| one.name = "n".repeat(20_000)), "16384 bytes"),
        (rig.try_submit(Master::Unmanaged, |one| one.id.sequence = 999), "not given out"),
        (rig.try_submit(Master::Launched(oversized.into()), |_| {}), "101376"),
        (rig.try_submit(Master::Launched(bloated.into()), |_| {}), "the limit is 4194304"),
    ];
    for (result, cause) in refusals {
        assert!(result.as_ref().unwrap_err().message.contains(cause), "{result:?}");
    }
    assert_eq!((rig.cluster.population(), rig.disk.len()), ((0, 0, 1), 1));
}
