//! Whose cluster is measured, and how it is set up.

use std::fmt;
use std::time::Duration;

use heddle_compat::{Plan, Product};

pub const HEARTBEAT_KEY: &str = "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms";

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub product: Product,
    /// Whether stock's scheduler has a thread of its own, rather than running on heartbeats.
    pub asynchronous: bool,
    pub short: bool,
}

impl Setup {
    /// Heddle runs at its defaults. Stock is freed of its default of one container for each heartbeat.
    pub fn plan(self) -> Plan {
        let plan = Plan::new(self.product).for_benchmark();
        match self.product {
            Product::Heddle => plan,
            Product::Stock => plan
                .scheduler("per-node-heartbeat.maximum-offswitch-assignments", 100)
                .scheduler("schedule-asynchronously.enable", self.asynchronous),
        }
    }

    /// The same, with stock's heartbeats as quick as makes a difference to its latency.
    pub fn quick_plan(self) -> Plan {
        if self.product == Product::Stock { self.plan().yarn(HEARTBEAT_KEY, 50) } else { self.plan() }
    }

    /// Has stock keep its state, as Heddle does anyway.
    pub fn recovering(self, plan: Plan) -> Plan {
        let store = "org.apache.hadoop.yarn.server.resourcemanager.recovery.LeveldbRMStateStore";
        match self.product {
            Product::Heddle => plan,
            Product::Stock => {
                plan.yarn("yarn.resourcemanager.recovery.enabled", true).yarn("yarn.resourcemanager.store.class", store)
            }
        }
    }

    pub fn size<T>(self, full: T, short: T) -> T {
        if self.short { short } else { full }
    }

    /// Time under load before anything is measured. A JVM needs it to compile its hot code.
    pub fn warm_up(self) -> Duration {
        Duration::from_secs(self.size(if self.product == Product::Stock { 40 } else { 8 }, 4))
    }

    /// A whole number of every timer that matters, stock's 3 s sampling of containers included.
    pub fn window(self) -> Duration {
        Duration::from_secs(self.size(12, 3))
    }
}

impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match (self.product, self.asynchronous) {
            (Product::Heddle, _) => "Heddle",
            (Product::Stock, false) => "stock YARN, scheduling on heartbeats",
            (Product::Stock, true) => "stock YARN, scheduling asynchronously",
        })
    }
}
