//! What the simulated masters ask for: the plain case, and the kinds of work that are awkward for a scheduler.

use std::collections::BTreeMap;

use fastrand::Rng;
use heddle_compat::Plan;
use heddle_compat::simulated::NodePlan;
use heddle_model::{AllocateRequest, Ask, Constraint, Place, Resource, SchedulingRequest, Scope, Target};

use super::allocate::{Load, queue};

pub const CONTAINER: Resource = Resource::new(1024, 1);
pub const LABEL: &str = "ssd";
const ENDLESS: u32 = 100_000;
/// Seconds for which the owners of a guarantee want it, and then for which they do not.
const TIDE: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Plain,
    MixedSizes,
    Locality,
    Labels,
    AntiAffinity,
    Backlog,
    UserLimits,
    Preemption,
    LostNodes,
}

impl Shape {
    pub const ALL: [Self; 9] = [
        Self::Plain,
        Self::MixedSizes,
        Self::Locality,
        Self::Labels,
        Self::AntiAffinity,
        Self::Backlog,
        Self::UserLimits,
        Self::Preemption,
        Self::LostNodes,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain work",
            Self::MixedSizes => "mixed sizes",
            Self::Locality => "three preferred hosts each",
            Self::Labels => "half of the work on labelled nodes",
            Self::AntiAffinity => "anti-affinity",
            Self::Backlog => "a full cluster with a deep backlog",
            Self::UserLimits => "every user at their limit",
            Self::Preemption => "preemption",
            Self::LostNodes => "two fifths of the nodes lost at once",
        }
    }

    /// Whether demand is to exceed the cluster.
    pub fn fills_cluster(self) -> bool {
        matches!(self, Self::Backlog | Self::UserLimits | Self::Preemption)
    }

    /// Whether containers end in other ways than by succeeding.
    pub fn loses_containers(self) -> bool {
        matches!(self, Self::Preemption | Self::LostNodes)
    }

    pub fn configure(self, plan: Plan, queues: u32) -> Plan {
        const PREEMPTION: &str = "yarn.resourcemanager.monitor.capacity.preemption";
        match self {
            Self::MixedSizes => {
                plan.scheduler("resource-calculator", "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator")
            }
            Self::Labels => {
                let key = |queue| format!("root.{queue}.accessible-node-labels.{LABEL}.capacity");
                let plan = (0..queues)
                    .map(queue)
                    .fold(plan, |plan, name| plan.scheduler(&key(name), 100.0 / f64::from(queues)));
                plan.scheduler(&format!("root.accessible-node-labels.{LABEL}.capacity"), 100)
                    .yarn("yarn.node-labels.enabled", true)
                    .yarn("yarn.node-labels.configuration-type", "distributed")
            }
            Self::UserLimits => plan.scheduler("minimum-user-limit-percent", 1),
            Self::Preemption => plan
                .scheduler("user-limit-factor", 10)
                .yarn("yarn.resourcemanager.scheduler.monitor.enable", true)
                .yarn(&format!("{PREEMPTION}.monitoring_interval"), 250)
                .yarn(&format!("{PREEMPTION}.max_wait_before_kill"), 250)
                .yarn(&format!("{PREEMPTION}.total_preemption_per_round"), 1)
                .yarn(&format!("{PREEMPTION}.natural_termination_factor"), 1),
            Self::LostNodes => plan.yarn("yarn.nm.liveness-monitor.expiry-interval-ms", 4000),
            _ => plan,
        }
    }

    pub fn labels_of(self, node: u32) -> Option<Vec<String>> {
        (self == Self::Labels).then(|| Vec::from_iter(node.is_multiple_of(2).then(|| LABEL.to_owned())))
    }

    pub fn user_of(self, master: u32) -> String {
        if self == Self::UserLimits { format!("user{master}") } else { "bench".to_owned() }
    }

    /// Whether a master's containers never end by themselves. Such masters have queues of their own.
    pub fn borrows(self, master: u32) -> bool {
        self == Self::Preemption && master.is_multiple_of(2)
    }
}

/// One master's calls. Counts are absolute, so a manager that falls behind is not buried under a growing backlog.
pub struct Asker {
    load: Load,
    number: u32,
    calls: u32,
    random: Rng,
    /// Those of the last call, which the next withdraws.
    hosts: Vec<Place>,
}

impl Asker {
    pub fn new(load: Load, number: u32) -> Self {
        Self { load, number, calls: 0, random: Rng::with_seed(number.into()), hosts: Vec::new() }
    }

    pub fn next_request(&mut self) -> AllocateRequest {
        let (shape, count) = (self.load.shape, self.load.containers_a_second / self.load.masters);
        let total = Ask::anywhere(1, CONTAINER, count);
        self.calls += 1;
        let asks = match shape {
            Shape::Plain | Shape::LostNodes => vec![total],
            Shape::MixedSizes => {
                let size = Resource::new(1024 << (self.calls % 4), 1 << (self.number % 3));
                vec![Ask::anywhere((self.calls % 4).cast_signed(), size, count)]
            }
            Shape::Locality => self.near_data(&total),
            Shape::Labels => vec![Ask {
                partition: self.calls.is_multiple_of(2).then(|| LABEL.into()),
                priority: (self.calls % 2).cast_signed(),
                ..total
            }],
            Shape::AntiAffinity => {
                return AllocateRequest { scheduling_requests: vec![apart(count)], ..Default::default() };
            }
            Shape::Preemption if !shape.borrows(self.number) && (self.calls / TIDE).is_multiple_of(2) => {
                vec![Ask { count: 0, ..total }]
            }
            Shape::Backlog | Shape::UserLimits | Shape::Preemption => vec![Ask { count: ENDLESS, ..total }],
        };
        AllocateRequest { asks, ..AllocateRequest::default() }
    }

    fn near_data(&mut self, total: &Ask) -> Vec<Ask> {
        let mut rows: BTreeMap<_, _> = self.hosts.drain(..).map(|host| (host, 0)).collect();
        for _ in 0..3 * total.count {
            let host = NodePlan::new(CONTAINER).on_host(self.random.u32(..self.load.nodes)).host();
            self.hosts.push(Place::Host(host.to_string().into()));
        }
        self.hosts.iter().for_each(|host| *rows.entry(host.clone()).or_default() += 1);
        rows.extend([(Place::parse("/default-rack"), total.count), (Place::Any, total.count)]);
        rows.into_iter().map(|(place, count)| Ask { place, count, ..total.clone() }).collect()
    }
}

fn apart(count: u32) -> SchedulingRequest {
    let tags = vec!["worker".into()];
    let targets = vec![Target::Tags { namespace: "self".to_owned(), tags: tags.clone() }];
    let constraint = Some(Constraint::Single { scope: Scope::Node, targets, minimum: 0, maximum: 0 });
    SchedulingRequest { priority: 1, request_id: 1, size: CONTAINER, count, tags, constraint }
}
