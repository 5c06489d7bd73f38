//! Families outlive the program that started them, and nothing else is ever taken for one.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use heddle_contain::{Backend, Cause, Family, Status, Supervisor};
use rustix::process::{Pid, Signal};
use serde_json::json;

use crate::rig::{Case, Rig, Scene, breach, eventually, sample_with};

pub fn cases(rig: &Rig) -> Vec<Case> {
    let mut cases = crate::cases![
        a_family_is_adopted_after_its_starter_is_killed,
        limits_hold_while_nobody_watches,
        an_end_meanwhile_is_reported_truly,
        a_stop_is_carried_out_without_its_sender,
        a_lost_keeper_takes_its_family_with_it,
        a_family_is_killed_even_if_all_its_guardians_are,
        a_reused_pid_is_left_alone,
        unusable_records_are_named,
    ];
    if !rig.is_portable() {
        cases.extend(crate::cases![a_family_dies_with_its_keeper_while_nobody_watches, long_record_paths_work]);
    }
    cases
}

/// Starts the scene from another process, and kills that with SIGKILL.
fn start_and_crash(rig: &Rig, scene: &Scene) {
    let mut starter = Command::new(std::env::current_exe().expect("the suite's path"))
        .args(["act", "supervise", rig.options.backend.map_or("probed", Backend::name)])
        .arg(serde_json::to_string(&scene.launch).expect("a launch"))
        .stdout(Stdio::piped())
        .spawn()
        .expect("a starter");
    let mut lines = BufReader::new(starter.stdout.take().expect("its output")).lines();
    assert_eq!(lines.next().and_then(Result::ok).as_deref(), Some("started"));
    starter.kill().and_then(|()| starter.wait()).expect("the starter ends");
    assert!(lines.next().is_none(), "nothing else holds the starter's output");
}

/// Signals the scene's own keeper or nursery.
fn signal_guardian(scene: &Scene, role: &str, signal: Signal) {
    let pid = scene.record()["Birth"][role]["pid"].as_i64().and_then(|pid| Pid::from_raw(pid as i32));
    rustix::process::kill_process(pid.expect("a recorded pid"), signal).expect("it is running");
}

fn await_recorded(scene: &Scene, entry: &str) {
    eventually(entry, || scene.record().get(entry).map(drop));
}

fn a_family_is_adopted_after_its_starter_is_killed(rig: &Rig) {
    let mut scene = Scene::new("($ACT new-session $ACT hold 16 &); $ACT await go; echo still here; sleep 300");
    start_and_crash(rig, &scene);
    signal_guardian(&scene, "keeper", Signal::TERM);
    scene.await_lines("ready", 1);
    let mut family = scene.adopt();
    sample_with(&mut family, 15);
    scene.cue("go");
    scene.await_lines("still here", 1);
    assert_eq!(scene.stop(&mut family).cause, Cause::Stopped);
}

fn limits_hold_while_nobody_watches(rig: &Rig) {
    let mut scene = Scene::with_memory_limit("$ACT await go; $ACT hold 64", 32);
    start_and_crash(rig, &scene);
    scene.cue("go");
    await_recorded(&scene, "End");
    assert_eq!(breach(scene.await_end(&mut scene.adopt())).limit_bytes, 32 << 20);
}

fn an_end_meanwhile_is_reported_truly(rig: &Rig) {
    let mut scene = Scene::new("$ACT await go; exit 42");
    start_and_crash(rig, &scene);
    scene.cue("go");
    await_recorded(&scene, "End");
    for _ in 0..2 {
        let end = scene.await_end(&mut scene.adopt());
        assert_eq!((end.cause, end.status), (Cause::Exited, Some(Status::Code(42))));
    }
}

fn a_stop_is_carried_out_without_its_sender(rig: &Rig) {
    let mut scene = Scene::new("trap '' TERM; $ACT hold 1");
    rig.start_ready(&mut scene, 1).stop(Duration::from_millis(200)).expect("the order is sent");
    await_recorded(&scene, "End");
    assert_eq!(scene.await_end(&mut scene.adopt()).cause, Cause::Stopped);
}

const SCATTERED: &str = "($ACT new-session $ACT hold 1 &); (env -i $ACT hold 1 &); $ACT hold 1";
const HIDDEN: &str = "(env -i $ACT new-session $ACT hold 1 &)";

fn scattered_scene(with_hidden_daemon: bool) -> Scene {
    Scene::new(&format!("{}; {SCATTERED}", if with_hidden_daemon { HIDDEN } else { "echo ready" }))
}

fn a_lost_keeper_takes_its_family_with_it(rig: &Rig) {
    let (mut scene, mut neighbour) = (scattered_scene(!rig.is_portable()), Scene::new("$ACT hold 1"));
    let (mut family, mut untouched) = (rig.start_ready(&mut scene, 4), rig.start_ready(&mut neighbour, 1));
    signal_guardian(&scene, "keeper", Signal::KILL);
    let end = scene.await_end(&mut family);
    assert_eq!((end.cause, end.status, end.cpu_time), (Cause::Lost, None, None));
    assert_eq!(neighbour.stop(&mut untouched).cause, Cause::Stopped);
}

fn a_family_dies_with_its_keeper_while_nobody_watches(rig: &Rig) {
    let mut scene = scattered_scene(true);
    start_and_crash(rig, &scene);
    scene.await_lines("ready", 4);
    signal_guardian(&scene, "keeper", Signal::KILL);
    eventually("the family to die", || (!scene.has_processes()).then_some(()));
    assert_eq!(scene.await_end(&mut scene.adopt()).cause, Cause::Lost);
}

fn a_family_is_killed_even_if_all_its_guardians_are(rig: &Rig) {
    let own = Rig { supervisor: Supervisor::new(&rig.options).expect("a supervisor"), options: rig.options.clone() };
    let has_cgroup = matches!(own.supervisor.abilities().backend(), Backend::CgroupV1 | Backend::CgroupV2);
    let mut scene = scattered_scene(has_cgroup);
    drop(own.start_ready(&mut scene, 4));
    signal_guardian(&scene, "nursery", Signal::KILL);
    signal_guardian(&scene, "keeper", Signal::KILL);
    assert_eq!(scene.await_end(&mut scene.adopt()).cause, Cause::Lost);
    assert_eq!(own.run(&mut Scene::new("exit 5")).status, Some(Status::Code(5)), "the supervisor recovers");
}

/// Points a dead family's record at a living one's processes: as in a later boot that gave the same pids and start
/// times to others, and as in this boot with only the pids used again.
fn a_reused_pid_is_left_alone(rig: &Rig) {
    let (mut dead, mut living) = (Scene::new("exit 0"), Scene::new("$ACT hold 1; exit"));
    rig.run(&mut dead);
    let mut bystander = rig.start_ready(&mut living, 1);
    await_recorded(&living, "Command");
    let (old, new) = (dead.record(), living.record());

    let mut after_reboot = (new["Birth"].clone(), new["Command"].clone());
    after_reboot.0["boot"] = json!("an earlier boot");
    let mut in_this_boot = (old["Birth"].clone(), json!({"pid": new["Command"]["pid"], "started": 1}));
    in_this_boot.0["keeper"] = json!({"pid": new["Birth"]["keeper"]["pid"], "started": 1});
    for (birth, command) in [after_reboot, in_this_boot] {
        let lines = [json!({"Format": 1}), json!({"Birth": birth}), json!({"Command": command})];
        fs::write(dead.record_path(), lines.map(|line| format!("{line}\n")).concat()).expect("a record");
        let mut family = dead.adopt();
        family.stop(Duration::ZERO).expect("an order to nobody does nothing");
        assert_eq!(family.wait().cause, Cause::Lost);
    }
    assert!(living.has_processes());
    assert_eq!(living.stop(&mut bystander).cause, Cause::Stopped);
}

fn unusable_records_are_named(rig: &Rig) {
    let mut scene = Scene::new("exit 0");
    assert!(Family::adopt(&scene.launch.record_folder).expect("no record").is_none());
    rig.run(&mut scene);
    for (text, words) in [("{\"Format\":99}\n", "format 99"), ("rubbish\n", "line 1 is damaged")] {
        fs::write(scene.record_path(), text).expect("a record");
        let error = Family::adopt(&scene.launch.record_folder).expect_err("a refusal").to_string();
        assert!(error.contains("family.jsonl") && error.contains(words), "{error}");
    }
    fs::write(scene.record_path(), "").expect("what a power cut leaves");
    assert_eq!(scene.adopt().wait().cause, Cause::Lost);
}

fn long_record_paths_work(rig: &Rig) {
    let mut scene = Scene::new("sleep 300");
    scene.launch.record_folder = scene.path(&format!("{0}/é {0}", "long".repeat(60)));
    drop(rig.start(&scene));
    assert_eq!(scene.stop(&mut scene.adopt()).cause, Cause::Stopped);
}
