//! Every process counts, each page counts once, and no figure is made up.

use std::time::Duration;

use heddle_contain::{Cause, Status};

use crate::rig::{Case, MEGABYTE, Rig, Scene, eventually, sample_with};

pub fn cases(rig: &Rig) -> Vec<Case> {
    let mut cases = crate::cases![
        every_way_of_leaving_still_counts,
        threads_and_their_children_count,
        the_time_of_exited_children_counts,
        what_is_not_measured_is_absent,
        the_peak_is_kept,
    ];
    // The portable back end's caveats say that it cannot promise these.
    if !rig.is_portable() {
        cases.extend(crate::cases![
            a_daemon_with_no_trace_of_its_origin_counts,
            a_process_whose_first_thread_exited_counts,
            shared_pages_count_once,
            page_cache_does_not_kill,
        ]);
    }
    cases
}

fn assert_holders_count(rig: &Rig, script: &str, ready: usize, holders: usize) {
    let mut scene = Scene::new(script);
    let mut family = rig.start_ready(&mut scene, ready);
    sample_with(&mut family, 15 * holders as u64);
    let are_holders = |family: &mut heddle_contain::Family| {
        let large = family.processes().into_iter().take_while(|process| process.memory_bytes > Some(15 * MEGABYTE));
        large.filter(|process| process.command.contains("act hold")).count() == holders
    };
    eventually("the holders to be listed first", || are_holders(&mut family).then_some(()));
    assert!(family.virtual_bytes() > Some(16 * MEGABYTE * holders as u64));
    scene.stop(&mut family);
}

fn every_way_of_leaving_still_counts(rig: &Rig) {
    let script = "($ACT hold 16 &); ($ACT new-session $ACT hold 16 &); ($ACT new-group $ACT hold 16 &)
        (env -i $ACT hold 16 &); sleep 300";
    assert_holders_count(rig, script, 4, 4);
}

fn threads_and_their_children_count(rig: &Rig) {
    assert_holders_count(rig, "$ACT hold-in-thread 32", 1, 2);
}

fn a_daemon_with_no_trace_of_its_origin_counts(rig: &Rig) {
    assert_holders_count(rig, "(env -i $ACT new-session $ACT hold 16 &); sleep 300", 1, 1);
}

fn a_process_whose_first_thread_exited_counts(rig: &Rig) {
    assert_holders_count(rig, "FIRST_THREAD_EXITS=1 $ACT hold-in-thread 32", 1, 2);
}

fn shared_pages_count_once(rig: &Rig) {
    let mut scene = Scene::with_memory_limit("$ACT share 32 4 & $ACT await go; sleep 1", 64);
    let mut family = rig.start_ready(&mut scene, 4);
    assert!(sample_with(&mut family, 30).memory_bytes < 48 * MEGABYTE);
    assert!(family.processes().iter().filter_map(|process| process.memory_bytes).sum::<u64>() < 48 * MEGABYTE);
    scene.cue("go");
    assert_eq!(scene.await_end(&mut family).cause, Cause::Exited);
}

fn page_cache_does_not_kill(rig: &Rig) {
    let mut scene = Scene::with_memory_limit("$ACT map-file 128", 48);
    let mut family = rig.start_ready(&mut scene, 1);
    assert!(family.sample().expect("a running family").memory_bytes < 24 * MEGABYTE);
    assert_eq!(scene.stop(&mut family).cause, Cause::Stopped);
}

fn the_time_of_exited_children_counts(rig: &Rig) {
    let mut scene = Scene::new("($ACT burn 150 &) | cat; $ACT burn 150; echo ready; $ACT await go");
    let mut family = rig.start_ready(&mut scene, 1);
    // Procfs rounds each process's user and system time down to 10 ms.
    let burnt = Duration::from_millis(250);
    if !rig.is_portable() {
        eventually("the time to be seen", || family.sample().filter(|sample| sample.cpu_time >= burnt));
    }
    scene.cue("go");
    let end = scene.await_end(&mut family);
    assert!(end.cpu_time >= Some(if rig.is_portable() { burnt / 2 } else { burnt }), "{end:?}");
}

fn what_is_not_measured_is_absent(rig: &Rig) {
    let mut scene = Scene::new("$ACT burn 60000");
    let mut family = rig.start(&scene);
    let mut last = family.sample().expect("a sample at once");
    assert_eq!(last.cpu_millicores, None);
    eventually("a rate", || {
        let sample = family.sample().expect("a running family");
        assert!(sample.cpu_time >= last.cpu_time);
        last = sample;
        sample.cpu_millicores.filter(|&millicores| millicores > 0)
    });
    assert_eq!(scene.stop(&mut family).status, Some(Status::Signal(9)));
    assert_eq!((family.sample(), family.virtual_bytes(), family.processes()), (None, None, Vec::new()));
}

fn the_peak_is_kept(rig: &Rig) {
    let mut scene = Scene::new("$ACT hold 32 & $ACT await go; kill $!; wait; sleep 300");
    let mut family = rig.start_ready(&mut scene, 1);
    sample_with(&mut family, 31);
    scene.cue("go");
    let low = eventually("the memory to go", || family.sample().filter(|sample| sample.memory_bytes < 16 * MEGABYTE));
    assert!(low.peak_memory_bytes >= 31 * MEGABYTE);
    assert!(scene.stop(&mut family).peak_memory_bytes >= Some(low.peak_memory_bytes));
}
