//! Holds the grants, their order and their nodes equal to those of a scheduler that sorts everything for each container.

use std::cmp::Reverse;

use heddle_model::queue::{Calculator, Ordering, QueueSettings, SchedulerSettings};
use heddle_model::{ApplicationId, Ask, Caller, Resource};
use heddle_scheduler::Decision;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::harness::{Cluster, node, percent, queue, settings, with};

const STEP: u64 = 1024;
const LEAVES: [&str; 3] = ["a1", "a2", "b"];
/// The queues are a, b, a1 and a2. These are the ones from the top down to each leaf.
const PATHS: [&[usize]; 3] = [&[0, 2], &[0, 3], &[1]];

/// Megabytes and vcores.
type Amounts = [u64; 2];

#[derive(Clone, Debug)]
struct Plan {
    dominant: bool,
    /// The percentages of a and of a1; their siblings have the rest.
    splits: [u64; 2],
    /// How much of the way from each queue's capacity to 100 its maximum lies, in halves.
    stretches: [u64; 4],
    /// For each leaf: fair ordering, the minimum user limit percent, and the user limit factor.
    leaves: [(bool, u64, Option<u64>); 3],
    /// Each application's leaf and user.
    applications: Vec<(usize, usize)>,
}

impl Plan {
    fn capacity(&self, queue: usize) -> u64 {
        if queue.is_multiple_of(2) { self.splits[queue / 2] } else { 100 - self.splits[queue / 2] }
    }

    fn maximum(&self, queue: usize) -> u64 {
        self.capacity(queue) + (100 - self.capacity(queue)) * self.stretches[queue] / 2
    }

    /// The reference knows user limits only for memory.
    fn user_limit(&self, leaf: usize) -> (u64, Option<u64>) {
        if self.dominant { (100, None) } else { (self.leaves[leaf].1, self.leaves[leaf].2) }
    }

    fn settings(&self) -> SchedulerSettings {
        let sized = |name, index| {
            with(queue(name, self.capacity(index) as f64), |it| {
                it.partition_mut("").maximum = Some(percent(self.maximum(index) as f64));
            })
        };
        let [a1, a2, b] = [0, 1, 2].map(|leaf| {
            with(sized(LEAVES[leaf], PATHS[leaf][PATHS[leaf].len() - 1]), |it| {
                it.ordering = self.leaves[leaf].0.then_some(Ordering::Fair);
                it.minimum_user_limit_percent = Some(self.user_limit(leaf).0 as f64);
                it.user_limit_factor = Some(self.user_limit(leaf).1.map_or(-1.0, |factor| factor as f64));
            })
        });
        let mut settings = settings([QueueSettings { children: vec![a1, a2], ..sized("a", 0) }, b]);
        settings.calculator = if self.dominant { Calculator::Dominant } else { Calculator::Memory };
        settings.reservation.node_share = 0.0;
        settings
    }
}

#[derive(Clone, Debug)]
enum Event {
    Node(Amounts),
    Ask { application: usize, priority: i32, size: Amounts, count: u32 },
    End(usize),
    Priority { application: usize, priority: i32 },
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Grant {
    application: usize,
    priority: i32,
    size: Amounts,
    node: usize,
}

struct Naive {
    plan: Plan,
    nodes: Vec<Amounts>,
    priorities: Vec<i32>,
    /// Application, priority, size and count, oldest first.
    asks: Vec<(usize, i32, Amounts, u32)>,
    running: Vec<Grant>,
}

impl Naive {
    fn types(&self) -> std::ops::Range<usize> {
        0..1 + usize::from(self.plan.dominant)
    }

    fn used(&self, counts: impl Fn(&Grant) -> bool) -> Amounts {
        [0, 1].map(|kind| self.running.iter().filter(|grant| counts(grant)).map(|grant| grant.size[kind]).sum())
    }

    fn used_by_queue(&self, queue: usize) -> Amounts {
        self.used(|grant| PATHS[self.plan.applications[grant.application].0].contains(&queue))
    }

    fn total(&self) -> Amounts {
        [0, 1].map(|kind| self.nodes.iter().map(|node| node[kind]).sum())
    }

    /// The cluster times each queue's percentage along the path.
    fn part(&self, path: &[usize], percent: fn(&Plan, usize) -> u64) -> Amounts {
        let product: u64 = path.iter().map(|queue| percent(&self.plan, *queue)).product();
        self.total().map(|total| total * product / 100u64.pow(path.len() as u32))
    }

    fn share(&self, amounts: Amounts) -> f64 {
        self.types().map(|kind| amounts[kind] as f64 / self.total()[kind] as f64).fold(0.0, f64::max)
    }

    fn user_may_have_more(&self, application: usize) -> bool {
        let (leaf, user) = self.plan.applications[application];
        let (minimum_percent, factor) = self.plan.user_limit(leaf);
        let held = |user| self.used(|grant| self.plan.applications[grant.application] == (leaf, user))[0];
        let active: Vec<_> =
            (0..3).filter(|user| self.asks.iter().any(|ask| self.plan.applications[ask.0] == (leaf, *user))).collect();
        let (capacity, used) = (self.part(PATHS[leaf], Plan::capacity)[0].max(STEP), (0..3).map(held).sum::<u64>());
        let current = if used < capacity { capacity } else { used + STEP };
        let equal_part = (active.iter().map(|user| held(*user)).sum::<u64>() + STEP).div_ceil(active.len() as u64);
        let limit = equal_part.max((current * minimum_percent).div_ceil(100));
        self.plan.dominant
            || held(user) <= limit.min(factor.map_or(u64::MAX, |it| capacity * it)).next_multiple_of(STEP)
    }

    fn next_grant(&self) -> Option<(usize, Grant)> {
        let mut line: Vec<_> = self.asks.iter().copied().enumerate().collect();
        line.sort_by_cached_key(|(age, (application, priority, ..))| {
            let leaf = self.plan.applications[*application].0;
            let queues = (1..=PATHS[leaf].len()).map(|depth| &PATHS[leaf][..depth]).map(|path| {
                let (queue, guarantee) = (path[path.len() - 1], self.share(self.part(path, Plan::capacity)));
                let utilization = (self.share(self.used_by_queue(queue)) / guarantee) as f32;
                (utilization.to_bits(), Reverse(guarantee.to_bits()), queue)
            });
            let held = self.used(|grant| grant.application == *application)[0] as i64;
            let standing = if self.plan.leaves[leaf].0 { held } else { -i64::from(self.priorities[*application]) };
            (queues.collect::<Vec<_>>(), standing, *application, *priority, *age)
        });
        line.into_iter().find_map(|(age, (application, priority, size, _))| {
            let path = PATHS[self.plan.applications[application].0];
            let fits = |used: Amounts, most: Amounts| self.types().all(|kind| used[kind] + size[kind] <= most[kind]);
            let within_maximums =
                (0..path.len()).all(|it| fits(self.used_by_queue(path[it]), self.part(&path[..=it], Plan::maximum)));
            let used = |node| self.used(|grant| grant.node == node);
            let fitting = (0..self.nodes.len()).filter(|node| fits(used(*node), self.nodes[*node]));
            let node = fitting.min_by_key(|node| Reverse(self.nodes[*node][0] - used(*node)[0]))?;
            (within_maximums && self.user_may_have_more(application))
                .then_some((age, Grant { application, priority, size, node }))
        })
    }

    fn schedule(&mut self) -> Vec<Grant> {
        let before = self.running.len();
        while let Some((age, grant)) = self.next_grant() {
            self.running.push(grant);
            self.asks[age].3 -= 1;
            self.asks.retain(|ask| ask.3 > 0);
        }
        self.running[before..].to_vec()
    }
}

fn plans() -> impl Strategy<Value = Plan> {
    let leaf = (any::<bool>(), prop::sample::select(&[100, 50, 25, 10][..]), prop::option::of(1..4u64));
    let applications = prop::collection::vec((0..3usize, 0..3usize), 8);
    (any::<bool>(), [1..10u64, 1..10u64], [0..3u64, 0..3, 0..3, 0..3], prop::array::uniform3(leaf), applications)
        .prop_map(|(dominant, splits, stretches, leaves, applications)| Plan {
            dominant,
            splits: splits.map(|tenths| tenths * 10),
            stretches,
            leaves,
            applications,
        })
}

fn events() -> impl Strategy<Value = Event> {
    let amounts =
        |range: std::ops::Range<u64>| (range.clone(), range).prop_map(|(steps, vcores)| [steps * STEP, vcores]);
    prop_oneof![
        1 => amounts(4..17).prop_map(Event::Node),
        5 => (0..8usize, 0..3, amounts(1..4), 0..12u32)
            .prop_map(|(application, priority, size, count)| Event::Ask { application, priority, size, count }),
        6 => any::<usize>().prop_map(Event::End),
        1 => (0..8usize, 0..3).prop_map(|(application, priority)| Event::Priority { application, priority }),
    ]
}

fn compare(plan: Plan, steps: Vec<Vec<Event>>) {
    let mut cluster = Cluster::new(plan.settings(), 2, 8);
    let start = |(leaf, user): &(usize, usize)| cluster.start(&format!("u{user}"), LEAVES[*leaf]);
    let ids: Vec<ApplicationId> = plan.applications.iter().map(start).collect();
    let (asks, running, mut containers) = (Vec::new(), Vec::new(), Vec::new());
    let mut naive = Naive { plan, nodes: vec![[8 * STEP, 8]; 2], priorities: vec![0; 8], asks, running };
    let resource = |size: Amounts| Resource::new(size[0], size[1]);
    for step in steps {
        for event in step {
            match event {
                Event::Node(size) => {
                    cluster.scheduler.add_node(node(naive.nodes.len()), "/rack", &resource(size), "").unwrap();
                    naive.nodes.push(size);
                }
                Event::Ask { application, priority, size, count } => {
                    let asks = [Ask::anywhere(priority, resource(size), count)];
                    cluster.scheduler.update_asks(ids[application], &asks, cluster.now).unwrap();
                    match naive.asks.iter_mut().find(|it| (it.0, it.1, it.2) == (application, priority, size)) {
                        Some(ask) => ask.3 = count,
                        None => naive.asks.push((application, priority, size, count)),
                    }
                    naive.asks.retain(|ask| ask.3 > 0);
                }
                Event::End(_) if containers.is_empty() => {}
                Event::End(index) => {
                    naive.running.remove(index % containers.len());
                    cluster.scheduler.free(containers.remove(index % containers.len()));
                }
                Event::Priority { application, priority } => {
                    cluster.scheduler.set_priority(ids[application], priority, &Caller::named("admin")).unwrap();
                    naive.priorities[application] = priority;
                }
            }
        }
        cluster.settle();
        let grants = cluster.decisions.drain(..).map(|decision| {
            let Decision::Granted(it) = decision else { panic!("{decision:?}") };
            containers.push(it.id);
            let (application, node) =
                (it.id.application().sequence as usize - 1, crate::harness::node_of(&cluster.scheduler, &it));
            Grant { application, priority: it.priority, size: [it.size.memory_mb, it.size.vcores], node }
        });
        assert_eq!(grants.collect::<Vec<_>>(), naive.schedule());
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 128, ..Default::default() })]

    #[test]
    fn grants_equal_a_naive_schedulers(
        plan in plans(),
        steps in prop::collection::vec(prop::collection::vec(events(), 1..6), 1..30),
    ) {
        compare(plan, steps);
    }
}
