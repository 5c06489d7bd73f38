//! Containers that are granted together or not at all.

use heddle_model::queue::Cause;
use heddle_model::{ApplicationId, Ask, Caller};
use heddle_scheduler::{Admission, Decision};

use crate::harness::*;

fn gang(cluster: &mut Cluster, tag: &str, master: &[Ask]) -> ApplicationId {
    let (caller, tags) = (Caller::named("u"), [tag.to_owned()]);
    cluster.submit(Admission { tags: &tags, master, ..admission(&caller, "default") }).unwrap()
}

#[test]
fn two_gangs_that_each_need_most_of_the_cluster_run_in_turn() {
    let mut cluster = Cluster::new(one_queue(), 2, 4);
    let filler = cluster.run("u", "default", 1, 8);
    let ids = [(); 2].map(|()| gang(&mut cluster, "heddle.gang:6", &[]));
    ids.iter().for_each(|id| cluster.ask(*id, 1, 6));
    for freed in 1..=8 {
        cluster.end_one(filler);
        assert_eq!(ids.map(|id| cluster.held(id)), [if freed < 6 { 0 } else { 6 }, 0]);
    }
    assert!(matches!(cluster.cause(ids[1]), Cause::GangDoesNotFit { placed: 2, size: 6, .. }));
    cluster.finish(ids[0]);
    let sequences: Vec<_> = cluster.containers(ids[1]).iter().map(|id| id.sequence()).collect();
    assert_eq!(sequences, [1, 2, 3, 4, 5, 6]);
}

#[test]
fn a_gang_leaves_out_its_master_waits_for_all_its_asks_and_then_ends() {
    let mut cluster = Cluster::new(one_queue(), 2, 4);
    let id = gang(&mut cluster, "heddle.gang:3", &[Ask::anywhere(0, gigabytes(1), 1)]);
    cluster.ask(id, 1, 2);
    assert_eq!(cluster.cause(id), Cause::GangIncomplete { asked: 2, size: 3, timeout_in_ms: Some(600_000) });
    cluster.send(id, &[Ask::anywhere(2, gigabytes(4), 1)]);
    assert_eq!(cluster.held(id), 4);
    cluster.ask(id, 1, 9);
    assert_eq!((cluster.held(id), cluster.scheduler.next_deadline()), (5, None));
}

#[test]
fn a_gang_that_never_fits_blocks_nobody_and_times_out_with_its_reason() {
    let mut cluster = Cluster::new(one_queue(), 2, 4);
    let id = gang(&mut cluster, "heddle.gang:9:30", &[]);
    cluster.ask(id, 1, 9);
    let other = cluster.run("u", "default", 1, 4);
    assert_eq!(cluster.held(other), 4);
    cluster.wait(30);
    let Some(Decision::GangTimedOut { application, reason }) = cluster.decisions.pop() else { panic!() };
    assert_eq!((application, cluster.held(id), cluster.scheduler.why(id, cluster.now)), (id, 0, Vec::new()));
    assert_mentions(&reason.to_string(), &["30 s", "only 4 of its gang of 9"]);
}

#[test]
fn a_gang_that_is_asked_for_early_does_not_hold_up_its_master() {
    let mut cluster = Cluster::new(one_queue(), 0, 0);
    let id = gang(&mut cluster, "heddle.gang:3", &[Ask::anywhere(0, gigabytes(1), 1)]);
    cluster.send(id, &[Ask::anywhere(-1, gigabytes(1), 3)]);
    cluster.add_node("/rack", &gigabytes(2), "");
    assert_eq!(cluster.held(id), 1);
    cluster.add_node("/rack", &gigabytes(2), "");
    assert_eq!(cluster.held(id), 4);
}
