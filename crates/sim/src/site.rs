//! A site's size and configuration, drawn from the seed. Every draw leaves all of the workload's asks feasible.

use std::time::Duration;

use fastrand::Rng;
use heddle_model::Resource;
use heddle_model::queue::{Amount, Calculator, Capacity, Ordering, QueueSettings, SchedulerSettings};
use heddle_model::settings::ManagerSettings;

pub(crate) const LEAVES: [&str; 3] = ["root.etl", "root.science.models", "root.science.reports"];
pub(crate) const NODE_SIZE: Resource = Resource::new(8192, 8);
/// Shared: the default partition may borrow it.
pub(crate) const LABEL: &str = "spare";

pub(crate) struct Site {
    pub(crate) nodes: usize,
    /// Of 100 nodes, how many are Heddle's.
    pub(crate) heddle_percent: u32,
    calculator: Calculator,
    preempts: bool,
}

impl Site {
    pub(crate) fn draw(random: &mut Rng) -> Self {
        Self {
            nodes: random.usize(7..14),
            heddle_percent: [0, 50, 100, 100][random.usize(0..4)],
            calculator: if random.bool() { Calculator::Dominant } else { Calculator::Memory },
            preempts: random.bool(),
        }
    }

    /// Each call draws new shares and limits for the same queues, as an edit before a refresh would.
    pub(crate) fn settings(&self, random: &mut Rng) -> ManagerSettings {
        let (top, inner) = (f64::from(random.u32(30..70)), f64::from(random.u32(30..70)));
        let mut science = QueueSettings::new("science", percent(100.0 - top));
        science.children = vec![leaf("models", inner, random), leaf("reports", 100.0 - inner, random)];
        let mut scheduler = SchedulerSettings::with_queues(vec![leaf("etl", top, random), science]);
        scheduler.calculator = self.calculator;
        scheduler.minimum_allocation = Resource::new(512, 1);
        scheduler.maximum_priority = 5;
        scheduler.master_share = 0.15;
        scheduler.reservation.patience = Duration::from_secs(10);
        scheduler.preemption.enabled = self.preempts;
        scheduler.preemption.within_queues = random.bool();
        scheduler.preemption.wait_before_kill = Duration::from_secs(2);
        ManagerSettings {
            scheduler,
            labels_enabled: true,
            node_expiry: Duration::from_secs(10),
            master_expiry: Duration::from_secs(20),
            allocation_expiry: Duration::from_secs(15),
            recovery_wait: Duration::from_secs(3),
            max_completed_applications: 100_000,
            ..ManagerSettings::default()
        }
    }
}

fn percent(share: f64) -> Capacity {
    Capacity::Uniform(Amount::Percent(share))
}

fn leaf(name: &str, share: f64, random: &mut Rng) -> QueueSettings {
    let mut queue = QueueSettings::new(name, percent(share));
    let properties = &mut queue.properties;
    properties.partition_mut("").maximum = Some(percent(f64::from(random.u32(70..=100))));
    properties.ordering = Some(if random.bool() { Ordering::Fair } else { Ordering::Fifo });
    properties.minimum_user_limit_percent = Some([25.0, 50.0, 100.0][random.usize(0..3)]);
    properties.user_limit_factor = Some([2.0, 5.0, -1.0][random.usize(0..3)]);
    properties.maximum_parallel_applications = random.bool().then(|| random.u32(1..4));
    queue
}
