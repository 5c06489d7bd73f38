//! Counts since the start, kept by leaf queue and added up when they are read.

use std::collections::BTreeMap;

use heddle_model::Counters;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::Cluster;

#[derive(Default)]
pub(crate) struct Counts {
    /// A queue that has gone keeps its entry, so that no parent's counts ever fall.
    by_leaf: IndexMap<String, Counters, FxBuildHasher>,
    total: Counters,
}

/// One leaf's place in [`Counts`], for as long as the manager runs.
#[derive(Clone, Copy)]
pub(crate) struct Leaf(usize);

impl Counts {
    pub(crate) fn leaf(&mut self, path: &str) -> Leaf {
        let known = self.by_leaf.get_index_of(path);
        Leaf(known.unwrap_or_else(|| self.by_leaf.insert_full(path.to_owned(), Counters::default()).0))
    }

    pub(crate) fn count(&mut self, leaf: Leaf, change: impl Fn(&mut Counters)) {
        change(&mut self.by_leaf[leaf.0]);
        change(&mut self.total);
    }
}

impl Cluster {
    /// Those of the whole cluster.
    pub fn counters(&self) -> Counters {
        self.counts.total
    }

    /// By path, each queue's children included. A queue that has had no application is left out.
    pub fn queue_counters(&self) -> BTreeMap<String, Counters> {
        let mut sums = FxHashMap::<_, Counters>::default();
        for (leaf, counters) in &self.counts.by_leaf {
            for path in std::iter::successors(Some(leaf.as_str()), |path| Some(path.rsplit_once('.')?.0)) {
                *sums.entry(path).or_default() += *counters;
            }
        }
        sums.into_iter().map(|(path, counters)| (path.to_owned(), counters)).collect()
    }
}
