//! Which applications have had containers on which nodes.
//!
//! Long applications come to visit every node of a cluster, so each side keeps a pair in as few bytes as it can. The
//! application's side is the truth.

use heddle_model::ApplicationId;
use heddle_scheduler::prefetch_after;
use rustc_hash::FxHashMap;

use super::NodeKey;
use crate::Cluster;

#[derive(Clone, Copy)]
pub(crate) enum Mark {
    Visited,
    /// The application's master has a current token for the node.
    HasToken,
    /// The node will upload the application's logs.
    Uploads,
}

/// An application's marks on nodes: for each run of 64 keys, a word for each kind of mark.
#[derive(Default)]
pub(crate) struct Visits(FxHashMap<u32, [u64; 3]>);

fn place(key: NodeKey) -> (u32, u64) {
    (key.0 / u64::BITS, 1 << (key.0 % u64::BITS))
}

impl Visits {
    pub(crate) fn has(&self, key: NodeKey, mark: Mark) -> bool {
        let (run, bit) = place(key);
        self.0.get(&run).is_some_and(|words| words[mark as usize] & bit != 0)
    }

    /// True if the mark is new.
    pub(crate) fn mark(&mut self, key: NodeKey, mark: Mark) -> bool {
        let (run, bit) = place(key);
        let word = &mut self.0.entry(run).or_default()[mark as usize];
        std::mem::replace(word, *word | bit) & bit == 0
    }

    pub(crate) fn forget_tokens(&mut self) {
        self.0.values_mut().for_each(|words| words[Mark::HasToken as usize] = 0);
    }

    pub(crate) fn forget_node(&mut self, key: NodeKey) {
        let (run, bit) = place(key);
        self.0.get_mut(&run).into_iter().flatten().for_each(|word| *word &= !bit);
    }

    /// In order.
    pub(crate) fn nodes(&self) -> Vec<NodeKey> {
        let keys = crate::sorted(self.0.keys())
            .into_iter()
            .flat_map(|run| run * u64::BITS..(run + 1) * u64::BITS)
            .map(NodeKey);
        keys.filter(|key| self.has(*key, Mark::Visited)).collect()
    }
}

/// The applications that have visited a node. Those that have ended are swept out once they are half of the list.
#[derive(Default)]
pub(crate) struct Visitors {
    listed: Vec<ApplicationId>,
    ended: usize,
}

impl Visitors {
    pub(crate) fn add(&mut self, id: ApplicationId) {
        self.listed.push(id);
    }

    pub(crate) fn prefetch_place(&self) {
        prefetch_after(self.listed.last());
    }
}

impl Cluster {
    /// The live applications that have had a container on the node.
    pub(crate) fn visitors(&self, key: NodeKey) -> impl Iterator<Item = ApplicationId> {
        let is_live = move |id: &_| self.applications.get(id).is_some_and(|one| one.visits.has(key, Mark::Visited));
        self.nodes[key].visitors.listed.iter().copied().filter(is_live)
    }

    /// For when an application has given up its visit to the node.
    pub(crate) fn count_ended_visitor(&mut self, key: NodeKey) {
        let visitors = &mut self.nodes[key].visitors;
        visitors.ended += 1;
        if 2 * visitors.ended >= visitors.listed.len() {
            self.nodes[key].visitors = Visitors { listed: self.visitors(key).collect(), ended: 0 };
        }
    }
}
