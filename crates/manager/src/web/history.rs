//! The last hour of the cluster's memory, for the chart on the first page.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use heddle_model::Timestamp;

use crate::engine::Engine;

const INTERVAL: Duration = Duration::from_secs(10);
const MOST_SAMPLES: usize = 360;

#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub at: Timestamp,
    pub total_mb: u64,
    pub allocated_mb: u64,
    pub measured_mb: u64,
}

#[derive(Clone, Default)]
pub(super) struct History(Arc<Mutex<VecDeque<Sample>>>);

impl History {
    /// Oldest first.
    pub fn samples(&self) -> Vec<Sample> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).iter().copied().collect()
    }

    /// Never returns.
    pub async fn record(&self, engine: &Engine) {
        loop {
            self.add(engine.step(|cluster| {
                let partitions = cluster.scheduler().partition_reports();
                Sample {
                    at: super::now(),
                    total_mb: partitions.iter().map(|partition| partition.total.memory_mb).sum(),
                    allocated_mb: partitions.iter().map(|partition| partition.used.memory_mb).sum(),
                    measured_mb: cluster.measured_usage().map(|usage| usage.memory_mb).sum(),
                }
            }));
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
