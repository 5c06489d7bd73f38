//! The plain case, and the kinds of work that are awkward for a scheduler.

use std::collections::BTreeMap;
use std::time::Duration;

use heddle_model::queue::Calculator;
use heddle_model::{Ask, Constraint, Place, Resource, SchedulingRequest, Scope, Target};

use heddle_scheduler::Availability;

use crate::world::{LABELS, SLOTS, Shape, USUAL, World, application, rack};

/// Containers in one ask.
const BATCH: u32 = 10;
/// The percentage of the usual slots that workloads without a backlog keep in use.
const FILLED: usize = 50;
const ENDLESS: u32 = 1 << 30;

pub struct Workload {
    pub name: &'static str,
    pub prepare: fn(&mut Shape),
    pub warm_up: fn(&mut World),
    pub round: fn(&mut World),
    /// It comes to rest, and idle rounds after that are no part of its cost.
    pub is_finite: bool,
}

const PLAIN: Workload = Workload {
    name: "plain",
    prepare: |_| (),
    warm_up: half_fill,
    round: |it| calls(it, |it| ask_usual(it, BATCH)),
    is_finite: false,
};
const BACKLOG: Workload = Workload { name: "backlog", warm_up: ask_without_end, round: refill, ..PLAIN };

pub const WORKLOADS: [Workload; 13] = [
    PLAIN,
    Workload { name: "one-by-one", round: |it| (0..BATCH).for_each(|_| calls(it, |it| ask_usual(it, 1))), ..PLAIN },
    Workload { name: "all-at-once", round: ask_all_at_once, ..PLAIN },
    Workload { name: "mixed-sizes", prepare: dominant, round: |it| calls(it, ask_any_size), ..PLAIN },
    Workload { name: "locality", round: |it| calls(it, ask_near_data), ..PLAIN },
    Workload {
        name: "labels",
        prepare: |it| it.partitions = LABELS.len(),
        round: |it| calls(it, ask_any_label),
        ..PLAIN
    },
    Workload { name: "anti-affinity", round: |it| calls(it, ask_apart), ..PLAIN },
    BACKLOG,
    Workload { name: "mixed-backlog", prepare: dominant, warm_up: ask_any_sizes_without_end, ..BACKLOG },
    Workload { name: "user-limits", prepare: crowd_ten_leaves, ..BACKLOG },
    Workload {
        name: "preemption",
        prepare: preempt_quickly,
        warm_up: crowd_out_half,
        round: World::schedule,
        is_finite: true,
    },
    Workload { name: "lost-nodes", round: lose_a_tenth, ..BACKLOG },
    Workload { name: "draining", warm_up: drain_a_tenth, ..BACKLOG },
];

fn dominant(shape: &mut Shape) {
    shape.settings.calculator = Calculator::Dominant;
}

fn crowd_ten_leaves(shape: &mut Shape) {
    (shape.busy_leaves, shape.users) = (10, 1000);
    (shape.settings.minimum_user_limit_percent, shape.settings.user_limit_factor) = (0.01, -1.0);
}

fn preempt_quickly(shape: &mut Shape) {
    let preemption = &mut shape.settings.preemption;
    (preemption.enabled, preemption.natural_termination_factor) = (true, 1.0);
    (preemption.interval, preemption.wait_before_kill) = (Duration::from_millis(10), Duration::from_millis(20));
}

fn half_fill(world: &mut World) {
    while world.running.len() < world.nodes.len() * SLOTS * FILLED / 100 {
        ask_usual(world, BATCH);
        world.schedule();
    }
}

/// Ten allocate calls on a cluster that stays half full.
fn calls(world: &mut World, ask: fn(&mut World)) {
    for _ in 0..10 {
        world.keep_filled(FILLED);
        ask(world);
        world.schedule();
    }
}

fn ask_usual(world: &mut World, count: u32) {
    let id = world.any_application();
    world.ask(id, &[Ask::anywhere(1, USUAL, count)]);
}

fn ask_all_at_once(world: &mut World) {
    world.keep_filled(FILLED);
    (0..world.nodes.len()).for_each(|number| world.ask(application(number), &[Ask::anywhere(1, USUAL, BATCH)]));
    world.schedule();
}

fn any_size(world: &mut World) -> Resource {
    Resource::new(1024 << world.random.u8(..5), 1 << (world.random.u8(..7) / 3))
}

fn ask_any_size(world: &mut World) {
    let (id, size) = (world.any_application(), any_size(world));
    world.ask(id, &[Ask::anywhere(1, size, BATCH)]);
}

/// Each container names the three hosts of a block, and their racks.
fn ask_near_data(world: &mut World) {
    let mut rows = BTreeMap::from([(Place::Any, BATCH)]);
    for _ in 0..3 * BATCH {
        let node = world.random.usize(..world.nodes.len());
        for place in [Place::Host(world.nodes[node].host.clone()), Place::Rack(rack(node).into())] {
            *rows.entry(place).or_default() += 1;
        }
    }
    let asks: Vec<_> = rows.into_iter().map(|(place, count)| Ask { place, ..Ask::anywhere(1, USUAL, count) }).collect();
    let id = world.any_application();
    world.ask(id, &asks);
}

/// Half of the asks name no label, which is more than the default partition holds, so some borrow.
fn ask_any_label(world: &mut World) {
    let (id, label) = (world.any_application(), LABELS[world.random.usize(..8).saturating_sub(4)]);
    world.ask(id, &[Ask { partition: Some(label.into()), ..Ask::anywhere(1, USUAL, BATCH) }]);
}

fn ask_apart(world: &mut World) {
    let tags = vec!["worker".into()];
    let targets = vec![Target::Tags { namespace: "self".to_owned(), tags: tags.clone() }];
    let constraint = Some(Constraint::Single { scope: Scope::Node, targets, minimum: 0, maximum: 0 });
    let request = SchedulingRequest { priority: 1, request_id: 1, size: USUAL, count: BATCH, tags, constraint };
    let id = world.any_application();
    world.scheduler.update_scheduling_requests(id, &[request], world.now).expect("the request is valid");
}

fn ask_without_end(world: &mut World) {
    (0..world.nodes.len()).for_each(|number| world.ask(application(number), &[Ask::anywhere(1, USUAL, ENDLESS)]));
    world.schedule();
}

fn ask_any_sizes_without_end(world: &mut World) {
    for number in 0..world.nodes.len() {
        let size = any_size(world);
        world.ask(application(number), &[Ask::anywhere(1, size, ENDLESS)]);
    }
    world.schedule();
}

/// Containers end a few at a time on a full cluster, and each gap is filled from the backlog.
fn refill(world: &mut World) {
    for _ in 0..25 {
        world.end(4);
        world.schedule();
    }
}

/// Half of the queues fill the cluster, and then the other half ask for their guarantees. No container ends by itself.
fn crowd_out_half(world: &mut World) {
    for first in [0, 1] {
        for number in (first..world.nodes.len()).step_by(2) {
            world.ask(application(number), &[Ask::anywhere(1, USUAL, ENDLESS)]);
        }
        world.schedule();
    }
}

/// A tenth of the nodes are lost with all their containers, and then return.
fn lose_a_tenth(world: &mut World) {
    let lost = (world.random.usize(..10)..world.nodes.len()).step_by(10);
    lost.clone().for_each(|number| world.scheduler.remove_node(&world.nodes[number]));
    world.schedule();
    lost.for_each(|number| world.add_node(number));
    world.schedule();
    world.running.clear();
}

/// A tenth of the nodes are being decommissioned, so the cluster shrinks with each container that ends there.
fn drain_a_tenth(world: &mut World) {
    ask_without_end(world);
    world.nodes.iter().step_by(10).for_each(|node| world.scheduler.set_node_state(node, Availability::Draining));
    world.schedule();
}

/// One application asks for every container at a priority of its own, all at once, on two nodes.
pub fn fresh_priorities(count: i32) {
    let mut world = World::new(2, |shape| shape.settings.user_limit_factor = -1.0);
    world.ask(application(0), &(0..count).map(|priority| Ask::anywhere(priority, USUAL, 1)).collect::<Vec<_>>());
    while world.granted < count as u64 {
        world.end(4);
        world.schedule();
    }
}
