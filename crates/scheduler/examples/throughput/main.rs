//! Measures the scheduler alone, in CPU time for each container from its ask to its end.
//!
//! `cargo run --release -p heddle-scheduler --example throughput -- [--short] [WORKLOAD...]`
//!
//! Each workload runs on a cluster of 10,000 nodes, 10,000 applications and 1,000 queues, and on one a tenth of that, so
//! that a cost which grows with the cluster shows. The last line is the plain workload's rate.

mod workloads;
mod world;

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::workloads::{WORKLOADS, Workload, fresh_priorities};
use crate::world::World;

fn cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).expect("CPU time is not negative")
}

/// Nanoseconds for each container, and the longest round.
fn measure(workload: &Workload, nodes: usize, duration: Duration) -> (f64, Duration) {
    let mut world = World::new(nodes, workload.prepare);
    (workload.warm_up)(&mut world);
    let (granted_before, start) = (world.granted, cpu_time());
    let (mut now, mut longest) = (start, Duration::ZERO);
    while now - start < duration && !(workload.is_finite && world.scheduler.next_deadline().is_none()) {
        (workload.round)(&mut world);
        let before = std::mem::replace(&mut now, cpu_time());
        longest = longest.max(now - before);
    }
    assert!(world.granted > granted_before, "{} placed nothing", workload.name);
    ((now - start).as_nanos() as f64 / (world.granted - granted_before) as f64, longest)
}

fn main() {
    let (flags, names): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|argument| argument == "--short");
    let short = !flags.is_empty();
    let is_chosen =
        |name: &str| if names.is_empty() { !short || name == "plain" } else { names.iter().any(|it| it == name) };
    let (nodes, duration) =
        if short { (1000, Duration::from_millis(200)) } else { (10_000, Duration::from_millis(500)) };
    let mut plain = None;

    println!(
        "{:<18}{:>14}{:>14}{:>16}",
        "ns per container",
        format!("{} nodes", nodes / 10),
        format!("{nodes} nodes"),
        "longest round"
    );
    for workload in WORKLOADS.iter().filter(|workload| is_chosen(workload.name)) {
        let ((small, _), (large, longest)) =
            (measure(workload, nodes / 10, duration), measure(workload, nodes, duration));
        println!("{:<18}{small:>14.0}{large:>14.0}{:>13.1} ms", workload.name, longest.as_secs_f64() * 1e3);
        plain = plain.or((workload.name == "plain").then_some(large));
    }
    for count in [27_000, 270_000].into_iter().filter(|_| is_chosen("priorities")) {
        let start = cpu_time();
        fresh_priorities(count);
        println!(
            "{count} fresh priorities on two nodes: {} ns per container",
            (cpu_time() - start).as_nanos() / count as u128
        );
    }
    if let Some(nanoseconds) = plain {
        println!("{:.0} containers for each second of CPU, from ask to end", 1e9 / nanoseconds);
    }
}
