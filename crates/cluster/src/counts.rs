//! Counts since the start, kept by leaf queue and added up when they are read.

use std::collections::BTreeMap;

use heddle_model::Counters;
use rustc_hash::FxHashMap;

use crate::Cluster;

/// A queue that has gone keeps its entry, so that no parent's counts ever fall.
#[derive(Default)]
pub(crate) struct Tally(FxHashMap<String, Counters>);

impl Tally {
    pub(crate) fn count(&mut self, queue: &str, change: impl FnOnce(&mut Counters)) {
        match self.0.get_mut(queue) {
            Some(counters) => change(counters),
            None => change(self.0.entry(queue.to_owned()).or_default()),
        }
    }
}

impl Cluster {
    /// Those of the whole cluster.
    pub fn counters(&self) -> Counters {
        let mut sum = Counters::default();
        self.tally.0.values().for_each(|counters| sum += *counters);
        sum
    }

    /// By path, each queue's children included. A queue in which nothing has happened is left out.
    pub fn queue_counters(&self) -> BTreeMap<String, Counters> {
        let mut sums = BTreeMap::<_, Counters>::new();
        for (leaf, counters) in &self.tally.0 {
            for path in std::iter::successors(Some(leaf.as_str()), |path| Some(path.rsplit_once('.')?.0)) {
                *sums.entry(path.to_owned()).or_default() += *counters;
            }
        }
        sums
    }
}
