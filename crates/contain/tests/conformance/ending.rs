//! Signals reach whom they should, and a family has ended only when every process is gone.

use std::fs;
use std::time::{Duration, Instant};

use heddle_contain::{Cause, Error, Lifetime, Recipient, Status};

use crate::machine::Freezer;
use crate::rig::{Case, FOR_EVER, Rig, Scene, await_news, eventually};

pub fn cases() -> Vec<Case> {
    let mut cases = crate::cases![
        what_the_command_leaves_is_killed,
        every_process_may_clean_up,
        sigkill_follows_the_grace_period,
        a_second_stop_can_hurry_the_first,
        a_family_that_keeps_forking_is_stopped,
        a_stop_straight_after_the_start_leaves_nothing,
        signals_reach_the_command_or_all,
        a_daemonizing_family_lives_while_any_process_does,
        a_daemonizing_command_that_fails_ends_the_family,
        a_family_lives_while_its_pid_files_process_does,
        a_pid_file_cannot_name_a_stranger,
    ];
    if Freezer::is_available() {
        cases.extend(crate::cases![unkillable_processes_are_listed_and_waited_for]);
    }
    cases
}

/// A subshell that says when it gets a signal, and then runs `then`.
fn listener(name: &str, signal: &str, then: &str) -> String {
    format!("sh -c \"trap 'echo {name}; {then}' {signal}; echo ready; while :; do sleep 300 & wait; done\"")
}

fn what_the_command_leaves_is_killed(rig: &Rig) {
    let script = "trap '' TERM; sleep 300 & ($ACT new-session $ACT hold 1 &); $ACT await go; exit 3";
    let mut scene = Scene::new(script);
    let mut family = rig.start_ready(&mut scene, 1);
    scene.cue("go");
    let end = scene.await_end(&mut family);
    assert_eq!((end.cause, end.status), (Cause::Exited, Some(Status::Code(3))));
}

fn every_process_may_clean_up(rig: &Rig) {
    let cleaner = listener("term", "TERM", "sleep 0.3 && echo clean; exit");
    let mut scene = Scene::new(&format!("{cleaner} & ($ACT new-session {cleaner} &); wait"));
    let mut family = rig.start_ready(&mut scene, 2);
    // A shell that is signalled between its `echo` and its `wait` would leave a child that never saw the signal.
    eventually("both to rest", || {
        (family.processes().iter().filter(|process| process.command == "sleep 300").count() == 2).then_some(())
    });
    family.signal(Recipient::Family, libc::SIGSTOP).expect("the order is sent");
    family.stop(FOR_EVER).expect("the order is sent");
    let end = scene.await_end(&mut family);
    assert_eq!((end.cause, end.status), (Cause::Stopped, Some(Status::Signal(libc::SIGTERM))));
    assert_eq!((scene.count_lines("term"), scene.count_lines("clean")), (2, 2), "{}", scene.output);
}

fn sigkill_follows_the_grace_period(rig: &Rig) {
    let mut scene = Scene::new("trap '' TERM; ($ACT new-session $ACT hold 1 &); sleep 300");
    let mut family = rig.start_ready(&mut scene, 1);
    let (asked, grace) = (Instant::now(), Duration::from_millis(400));
    family.stop(grace).expect("the order is sent");
    assert_eq!(scene.await_end(&mut family).status, Some(Status::Signal(libc::SIGKILL)));
    assert!(asked.elapsed() >= grace);
}

fn a_second_stop_can_hurry_the_first(rig: &Rig) {
    let mut scene = Scene::new(&format!("exec {}", listener("term", "TERM", ":")));
    let mut family = rig.start_ready(&mut scene, 1);
    family.stop(Duration::MAX).expect("the order is sent");
    scene.await_lines("term", 1);
    family.stop(Duration::from_millis(200)).expect("the order is sent");
    assert_eq!(scene.await_end(&mut family).cause, Cause::Stopped);
    assert_eq!(scene.count_lines("term"), 1);
    family.stop(Duration::ZERO).expect("an order after the end does nothing");
}

fn a_family_that_keeps_forking_is_stopped(rig: &Rig) {
    let spawner = "(n=0; while [ $((n += 1)) -lt 200 ]; do sleep 300 & [ $n = 10 ] && echo ready; done; wait)";
    let mut scene = Scene::new(&format!("{spawner} & {spawner} & wait"));
    let mut family = rig.start_ready(&mut scene, 2);
    // With no SIGKILL to come, this ends only if SIGTERM missed nobody.
    family.stop(FOR_EVER).expect("the order is sent");
    assert_eq!(scene.await_end(&mut family).cause, Cause::Stopped);

    // No scan of the process table can catch a process that changes its pid and session faster than it is read.
    let hoppers = if rig.is_portable() { "echo ready; echo ready" } else { "$ACT hop; $ACT hop" };
    let mut scene = Scene::new(&format!("trap '' TERM; {hoppers}; {spawner}"));
    let mut family = rig.start_ready(&mut scene, 3);
    family.stop(Duration::from_millis(50)).expect("the order is sent");
    assert_eq!(scene.await_end(&mut family).cause, Cause::Stopped);
}

fn a_stop_straight_after_the_start_leaves_nothing(rig: &Rig) {
    for grace in [Duration::ZERO, FOR_EVER, FOR_EVER].repeat(4) {
        let mut scene = Scene::new("for n in 1 2 3 4; do (sleep 300 &); done; sleep 300");
        let mut family = rig.start(&scene);
        family.stop(grace).expect("the order is sent");
        assert_eq!(scene.await_end(&mut family).cause, Cause::Stopped);
    }
}

fn signals_reach_the_command_or_all(rig: &Rig) {
    let (child, command) = (listener("child", "USR1", ":"), listener("command", "USR1", ":"));
    let mut scene = Scene::new(&format!("($ACT new-session {child} &); exec {command}"));
    let mut family = rig.start_ready(&mut scene, 2);
    family.signal(Recipient::Command, libc::SIGUSR1).expect("the order is sent");
    scene.await_lines("command", 1);
    family.signal(Recipient::Family, libc::SIGUSR1).expect("the order is sent");
    scene.await_lines("command", 2);
    scene.await_lines("child", 1);
    assert!(matches!(family.signal(Recipient::Family, -9), Err(Error::UnknownSignal(-9))));
    scene.stop(&mut family);
    assert_eq!(scene.count_lines("child"), 1);
}

/// The portable back end is not a daemon's parent, and so never learns its status.
fn daemon_status(rig: &Rig, status: Status) -> Option<Status> {
    (!rig.is_portable()).then_some(status)
}

fn await_daemonized(family: &mut heddle_contain::Family) {
    eventually("the command to exit", || {
        let command = family.pid();
        family.processes().iter().all(|process| Some(process.pid) != command).then_some(())
    });
}

fn a_daemonizing_family_lives_while_any_process_does(rig: &Rig) {
    let mut scene = Scene::new("$ACT new-session sh -c 'sleep 0.6; echo ready; $ACT await go; exit 7' &");
    (scene.launch.lifetime, scene.launch.leftover_grace) = (Lifetime::Processes, Duration::ZERO);
    let mut family = rig.start_ready(&mut scene, 1);
    await_daemonized(&mut family);
    scene.cue("go");
    let end = scene.await_end(&mut family);
    assert_eq!((end.cause, end.status), (Cause::Exited, daemon_status(rig, Status::Code(7))));
}

fn a_daemonizing_command_that_fails_ends_the_family(rig: &Rig) {
    let mut scene = Scene::new("sleep 300 & exit 4");
    scene.launch.lifetime = Lifetime::Processes;
    assert_eq!(rig.run(&mut scene).status, Some(Status::Code(4)));
}

fn a_family_lives_while_its_pid_files_process_does(rig: &Rig) {
    let daemon = "sleep 0.6; echo $$ >daemon.pid; echo ready; $ACT await go; exit 9";
    let mut scene = Scene::new(&format!("sleep 300 & $ACT new-session sh -c '{daemon}' &"));
    scene.launch.lifetime = Lifetime::PidFile("daemon.pid".into());
    fs::write(scene.path("daemon.pid"), "1\n").expect("an earlier run's file");
    let mut family = rig.start_ready(&mut scene, 1);
    await_daemonized(&mut family);
    scene.cue("go");
    let end = scene.await_end(&mut family);
    assert_eq!((end.cause, end.status), (Cause::Exited, daemon_status(rig, Status::Code(9))));
}

fn a_pid_file_cannot_name_a_stranger(rig: &Rig) {
    let mut stranger = std::process::Command::new("sleep").arg("300").spawn().expect("a process");
    let mut scene = Scene::new(&format!("sleep 300 & echo {} >daemon.pid", stranger.id()));
    scene.launch.lifetime = Lifetime::PidFile("daemon.pid".into());
    assert_eq!(rig.run(&mut scene).status, None);
    assert_eq!(stranger.try_wait().expect("a child"), None);
    stranger.kill().and_then(|()| stranger.wait()).expect("the stranger ends");
}

fn unkillable_processes_are_listed_and_waited_for(rig: &Rig) {
    let mut scene = Scene::new("$ACT hold 8 & wait");
    let mut family = rig.start_ready(&mut scene, 1);
    let stuck = family.processes()[0].pid;
    let freezer = Freezer::holding(stuck);
    family.stop(Duration::ZERO).expect("the order is sent");
    for family in [&mut family, &mut scene.adopt()] {
        while family.unkillable().iter().map(|process| process.pid).ne([stuck]) {
            await_news(family);
            assert_eq!(family.try_end(), None);
        }
    }
    drop(freezer);
    assert_eq!(scene.await_end(&mut family).cause, Cause::Stopped);
}
