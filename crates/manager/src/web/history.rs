//! The last hour of the cluster's memory and cores, for the charts on the first page.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use heddle_cluster::Cluster;
use heddle_model::Timestamp;

use crate::engine::Engine;

const INTERVAL: Duration = Duration::from_secs(5);
const MOST_SAMPLES: usize = 720;

#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub at: Timestamp,
    pub memory_mb: Amounts,
    pub millicores: Amounts,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Amounts {
    pub total: u64,
    pub allocated: u64,
    pub used: u64,
}

impl Sample {
    fn take(cluster: &mut Cluster) -> Self {
        let (mut memory_mb, mut millicores) = <(Amounts, Amounts)>::default();
        for partition in cluster.scheduler().partition_reports() {
            memory_mb.total += partition.total.memory_mb;
            memory_mb.allocated += partition.used.memory_mb;
            millicores.total += partition.total.vcores * 1000;
            millicores.allocated += partition.used.vcores * 1000;
        }
        for usage in cluster.measured_usage() {
            memory_mb.used += usage.memory_mb;
            millicores.used += u64::from(usage.millicores.unwrap_or(0));
        }
        Self { at: cluster.now(), memory_mb, millicores }
    }
}

#[derive(Clone, Default)]
pub(super) struct History(Arc<Mutex<VecDeque<Sample>>>);

impl History {
    /// Oldest first, and ending with a fresh one.
    pub fn until_now(&self, engine: &Engine) -> Vec<Sample> {
        let mut samples = Vec::from(self.0.lock().unwrap_or_else(PoisonError::into_inner).clone());
        samples.push(engine.step(Sample::take));
        samples
    }

    /// Never returns.
    pub async fn record(&self, engine: &Engine) {
        loop {
            self.add(engine.step(Sample::take));
            tokio::time::sleep(INTERVAL).await;
        }
    }

    fn add(&self, sample: Sample) {
        let mut samples = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if samples.len() == MOST_SAMPLES {
            samples.pop_front();
        }
        samples.push_back(sample);
    }
}
