//! A family over its limit dies whole and says why; one within it is left alone.

use std::fs;
use std::time::{Duration, Instant};

use heddle_contain::{Backend, Cause, Limits, Memory, Status};

use crate::rig::{Case, MEGABYTE, Rig, Scene, breach, eventually, sample_with};

pub fn cases(rig: &Rig) -> Vec<Case> {
    let mut cases = crate::cases![
        a_daemon_over_the_limit_kills_the_family,
        processes_are_limited_together,
        a_brief_fork_is_not_killed,
        virtual_memory_is_limited_only_on_request,
        a_limit_can_be_raised_and_lowered,
    ];
    let abilities = rig.supervisor.abilities();
    if abilities.limits_cpu() {
        cases.extend(crate::cases![cpu_is_capped, cpu_weights_reach_the_kernel]);
    }
    if matches!(abilities.memory_backend(), Backend::CgroupV1 | Backend::CgroupV2) {
        cases.extend(crate::cases![memory_taken_inside_system_calls_is_limited]);
    }
    cases
}

fn a_daemon_over_the_limit_kills_the_family(rig: &Rig) {
    let script = "trap '' TERM; ($ACT new-session $ACT hold 96 &); sleep 300";
    let end = rig.run(&mut Scene::with_memory_limit(script, 48));
    assert!(end.peak_memory_bytes >= Some(48 * MEGABYTE), "{end:?}");
    let breach = breach(end);
    assert_eq!((breach.memory, breach.limit_bytes), (Memory::Physical, 48 * MEGABYTE));
    assert!(breach.used_bytes >= breach.limit_bytes);
    let largest = breach.largest.first().expect("a process");
    // The kernel can strike so quickly that its victim's arguments are gone.
    let is_named =
        largest.command.ends_with("hold 96") || (breach.by_kernel && largest.command.contains("conformance"));
    assert!(is_named && largest.memory_bytes > Some(32 * MEGABYTE), "{breach:?}");
}

fn processes_are_limited_together(rig: &Rig) {
    let script = "$ACT hold 24 & $ACT hold 24 & $ACT hold 24 & wait";
    assert_eq!(breach(rig.run(&mut Scene::with_memory_limit(script, 56))).memory, Memory::Physical);
}

fn memory_taken_inside_system_calls_is_limited(rig: &Rig) {
    let script = "dd if=/dev/zero of=/dev/null bs=96M count=1000; sleep 300";
    assert_eq!(breach(rig.run(&mut Scene::with_memory_limit(script, 32))).limit_bytes, 32 * MEGABYTE);
}

fn a_brief_fork_is_not_killed(rig: &Rig) {
    let end = rig.run(&mut Scene::with_memory_limit("$ACT fork-briefly 48", 80));
    assert_eq!((end.cause, end.status), (Cause::Exited, Some(Status::Code(0))));
}

fn virtual_memory_is_limited_only_on_request(rig: &Rig) {
    let mut scene = Scene::with_memory_limit("$ACT reserve 4096 & sleep 1; echo ready; wait", 64);
    let mut family = rig.start_ready(&mut scene, 2);
    assert!(family.virtual_bytes() > Some(4096 * MEGABYTE));
    let limits = Limits { virtual_bytes: Some(2048 * MEGABYTE), ..scene.launch.limits };
    family.set_limits(limits).expect("the order is sent");
    assert_eq!(breach(scene.await_end(&mut family)).memory, Memory::Virtual);

    let mut scene = Scene::new("$ACT reserve 4096");
    scene.launch.limits = limits;
    let breach = breach(rig.run(&mut scene));
    assert!(breach.memory == Memory::Virtual && breach.used_bytes > 4096 * MEGABYTE, "{breach:?}");
}

fn a_limit_can_be_raised_and_lowered(rig: &Rig) {
    let script = "trap '$ACT hold 48 & sleep 1; echo ready' USR1; echo ready; sleep 300 & wait; wait";
    let mut scene = Scene::with_memory_limit(script, 32);
    let mut family = rig.start_ready(&mut scene, 1);
    let limit = |megabytes| Limits { memory_bytes: Some(megabytes * MEGABYTE), ..Limits::default() };
    family.set_limits(limit(96)).expect("the order is sent");
    // Orders are carried out in turn, so the signal comes after the new limit.
    family.signal(heddle_contain::Recipient::Command, libc::SIGUSR1).expect("the order is sent");
    scene.await_lines("ready", 3);
    sample_with(&mut family, 47);
    family.set_limits(limit(40)).expect("the order is sent");
    let breach = breach(scene.await_end(&mut family));
    assert!(breach.limit_bytes == 40 * MEGABYTE && breach.largest[0].command.ends_with("hold 48"), "{breach:?}");
}

fn cpu_is_capped(rig: &Rig) {
    let mut scene = Scene::new("$ACT burn 60000 & $ACT burn 60000");
    scene.launch.limits.cpu_cap_millicores = Some(100);
    let started = Instant::now();
    let mut family = rig.start(&scene);
    let used = Duration::from_millis(300);
    let used = eventually("some work", || family.sample().map(|sample| sample.cpu_time).filter(|&time| time >= used));
    assert!(used < started.elapsed() / 5, "{used:?} in {:?}", started.elapsed());
    scene.stop(&mut family);
}

fn cpu_weights_reach_the_kernel(rig: &Rig) {
    let mut scene = Scene::new("sleep 300");
    scene.launch.limits.cpu_weight = Some(3);
    let mut family = rig.start(&scene);
    let cgroup = scene.record()["Birth"]["abilities"]["cgroups"]["cpu_limits"].clone();
    let (file, unit) = if cgroup["version"] == "One" { ("cpu.shares", 1024) } else { ("cpu.weight", 100) };
    let read = |file| fs::read_to_string(format!("{}/{file}", cgroup["folder"].as_str().expect("a folder"))).ok();
    assert_eq!(read(file), Some(format!("{}\n", 3 * unit)));
    assert!(read("cgroup.procs").expect("a list").lines().any(|pid| pid.parse().ok() == family.pid()));
    family.set_limits(Limits { cpu_weight: Some(8), ..Limits::default() }).expect("the order is sent");
    eventually("the new weight", || read(file).filter(|text| *text == format!("{}\n", 8 * unit)));
    scene.stop(&mut family);
}
