//! Ordered sets that can find their first member that fits, without looking at those that do not.
//!
//! Each is a treap in which every entry summarizes its subtree. No library offers a tree with such summaries.

use std::cmp::Ordering;
use std::marker::PhantomData;

use super::Key;
use crate::vector::Vector;

/// Small ranks go first. Ranks within one set are distinct.
pub(crate) type Rank = (u64, u64, u64);

/// The part of a rank that puts large priorities first.
pub(crate) fn descending(priority: i32) -> u64 {
    u64::from(i32::MAX.abs_diff(priority))
}

/// Bounds on some demand. A test that fails for the bounds fails for all of that demand.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Summary {
    /// The least that any ask needs, type by type.
    pub need: Vector,
    /// The least load of any user: see [`crate::limits`]. It is zero except among the users of a leaf.
    pub load: f64,
    /// Whether any ask may have a node reserved.
    pub may_reserve: bool,
}

impl Summary {
    pub fn of(need: Vector) -> Self {
        Self { need, ..Self::default() }
    }

    fn absorb(&mut self, other: &Self) {
        self.need = self.need.least(other.need);
        self.load = if other.load < self.load { other.load } else { self.load };
        self.may_reserve |= other.may_reserve;
    }
}

const NONE: u32 = u32::MAX;

/// One set, whose entries are kept in a [`Rankings`].
pub(crate) struct Ranking<T>(u32, PhantomData<fn() -> T>);

impl<T> Default for Ranking<T> {
    fn default() -> Self {
        Self(NONE, PhantomData)
    }
}

impl<T> Ranking<T> {
    pub fn is_empty(&self) -> bool {
        self.0 == NONE
    }
}

#[derive(Clone, Default)]
struct Entry {
    left: u32,
    right: u32,
    rank: Rank,
    listed: bool,
    subtree: Summary,
    own: Summary,
}

/// The entries of many sets. A record is in at most one of them, so its key is also its entry's place.
pub(crate) struct Rankings<T>(Vec<Entry>, PhantomData<fn() -> T>);

impl<T> Default for Rankings<T> {
    fn default() -> Self {
        Self(Vec::new(), PhantomData)
    }
}

/// A fixed scramble stands in for the treap's random priorities.
fn height(entry: u32) -> u64 {
    let mixed = (u64::from(entry) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ (mixed >> 31)).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

impl<T> Rankings<T> {
    pub fn listing(&self, member: Key<T>) -> Option<(Rank, Summary)> {
        self.0.get(member.index()).filter(|entry| entry.listed).map(|entry| (entry.rank, entry.own))
    }

    /// Adds, moves or removes `member`, and says whether anything changed.
    pub fn set(&mut self, set: &mut Ranking<T>, member: Key<T>, listing: Option<(Rank, Summary)>) -> bool {
        let old = self.listing(member);
        if old == listing {
            return false;
        }
        if let Some((rank, _)) = old {
            set.0 = self.remove(set.0, rank);
        }
        if let Some((rank, own)) = listing {
            if self.0.len() <= member.index() {
                self.0.resize(member.index() + 1, Entry::default());
            }
            self.0[member.index()] = Entry { left: NONE, right: NONE, rank, listed: true, subtree: own, own };
            set.0 = self.insert(set.0, member.index() as u32);
        }
        true
    }

    pub fn summary(&self, set: &Ranking<T>) -> Option<Summary> {
        self.get(set.0).map(|entry| entry.subtree)
    }

    pub fn has_one_member(&self, set: &Ranking<T>) -> bool {
        self.get(set.0).is_some_and(|entry| entry.left == NONE && entry.right == NONE)
    }

    pub fn first_rank(&self, set: &Ranking<T>) -> Option<Rank> {
        std::iter::successors(self.get(set.0), |entry| self.get(entry.left)).last().map(|entry| entry.rank)
    }

    /// Visits, in order, the members whose summaries `admit` passes, until `visit` gives an answer.
    pub fn find<R>(
        &self,
        set: &Ranking<T>,
        admit: impl Fn(&Summary) -> bool,
        mut visit: impl FnMut(Key<T>, Rank) -> Option<R>,
    ) -> Option<R> {
        self.find_from(set.0, &admit, &mut visit)
    }

    pub fn members(&self, set: &Ranking<T>) -> Vec<Key<T>> {
        let mut members = Vec::new();
        self.find(
            set,
            |_| true,
            |member, _| -> Option<()> {
                members.push(member);
                None
            },
        );
        members
    }

    /// The summary of the members whose load is at most `bar`.
    pub fn summary_within(&self, set: &Ranking<T>, bar: f64) -> Option<Summary> {
        let mut summary = None;
        self.gather(set.0, bar, &mut summary);
        summary
    }

    /// Whether the set's order and summaries are what its members imply.
    pub fn is_sound(&self, set: &Ranking<T>) -> bool {
        let members = self.members(set);
        members.windows(2).all(|pair| self.0[pair[0].index()].rank < self.0[pair[1].index()].rank)
            && members.iter().map(|member| &self.0[member.index()]).all(|it| it.listed && it.subtree == self.sum(it))
    }

    fn get(&self, at: u32) -> Option<&Entry> {
        self.0.get(at as usize)
    }

    fn find_from<R>(
        &self,
        mut at: u32,
        admit: &impl Fn(&Summary) -> bool,
        visit: &mut impl FnMut(Key<T>, Rank) -> Option<R>,
    ) -> Option<R> {
        while let Some(entry) = self.get(at).filter(|entry| admit(&entry.subtree)) {
            let found = self.find_from(entry.left, admit, visit);
            let found = found.or_else(|| admit(&entry.own).then(|| visit(Key::at(at as usize), entry.rank))?);
            if found.is_some() {
                return found;
            }
            at = entry.right;
        }
        None
    }

    fn gather(&self, at: u32, bar: f64, summary: &mut Option<Summary>) {
        let Some(entry) = self.get(at).filter(|entry| entry.subtree.load <= bar) else { return };
        let below = &entry.subtree;
        if summary.is_some_and(|so_far| so_far.need.fits(&below.need) && so_far.may_reserve >= below.may_reserve) {
            return;
        }
        if entry.own.load <= bar {
            summary.get_or_insert(Summary { load: 0.0, ..entry.own }).absorb(&entry.own);
        }
        self.gather(entry.left, bar, summary);
        self.gather(entry.right, bar, summary);
    }

    fn sum(&self, entry: &Entry) -> Summary {
        let mut summary = entry.own;
        for child in [entry.left, entry.right] {
            if let Some(child) = self.get(child) {
                summary.absorb(&child.subtree);
            }
        }
        summary
    }

    fn link(&mut self, at: u32, left: u32, right: u32) -> u32 {
        let entry = &mut self.0[at as usize];
        (entry.left, entry.right) = (left, right);
        self.0[at as usize].subtree = self.sum(&self.0[at as usize]);
        at
    }

    fn insert(&mut self, at: u32, new: u32) -> u32 {
        let Some(&Entry { left, right, rank, .. }) = self.get(at) else { return new };
        let Entry { rank: new_rank, own, .. } = self.0[new as usize];
        if height(new) > height(at) {
            let (before, after) = self.split(at, new_rank);
            return self.link(new, before, after);
        }
        self.0[at as usize].subtree.absorb(&own);
        if new_rank < rank {
            self.0[at as usize].left = self.insert(left, new);
        } else {
            self.0[at as usize].right = self.insert(right, new);
        }
        at
    }

    fn split(&mut self, at: u32, pivot: Rank) -> (u32, u32) {
        let Some(&Entry { left, right, rank, .. }) = self.get(at) else { return (NONE, NONE) };
        if rank < pivot {
            let (before, after) = self.split(right, pivot);
            (self.link(at, left, before), after)
        } else {
            let (before, after) = self.split(left, pivot);
            (before, self.link(at, after, right))
        }
    }

    fn remove(&mut self, at: u32, target: Rank) -> u32 {
        let Entry { left, right, rank, .. } = self.0[at as usize];
        match target.cmp(&rank) {
            Ordering::Less => {
                let left = self.remove(left, target);
                self.link(at, left, right)
            }
            Ordering::Greater => {
                let right = self.remove(right, target);
                self.link(at, left, right)
            }
            Ordering::Equal => {
                self.0[at as usize].listed = false;
                self.join(left, right)
            }
        }
    }

    fn join(&mut self, before: u32, after: u32) -> u32 {
        if before == NONE || after == NONE {
            return before.min(after);
        }
        if height(before) > height(after) {
            let right = self.join(self.0[before as usize].right, after);
            self.link(before, self.0[before as usize].left, right)
        } else {
            let left = self.join(before, self.0[after as usize].left);
            self.link(after, left, self.0[after as usize].right)
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn finds_what_a_scan_finds() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut rankings, mut set) = (Rankings::<()>::default(), Ranking::default());
        let mut plain = BTreeMap::new();
        let vector = |random: &mut fastrand::Rng| Vector([random.u64(..9), random.u64(..9), 0, 0, 0, 0]);
        for _ in 0..3000 {
            let member = Key::at(random.usize(..40));
            let summary = Summary { need: vector(&mut random), load: random.f64(), may_reserve: random.bool() };
            let listing = random.bool().then(|| ((random.u64(..5), 0, member.index() as u64), summary));
            rankings.set(&mut set, member, listing);
            plain.insert(member, listing);
            assert!(rankings.is_sound(&set));

            let listed = || plain.iter().filter_map(|(member, listing)| Some((*member, (*listing)?)));
            let (room, bar) = (vector(&mut random), random.f64());
            let first = listed().filter(|(_, (_, own))| own.need.fits(&room)).min_by_key(|(_, (rank, _))| *rank);
            assert_eq!(rankings.find(&set, |it| it.need.fits(&room), |member, _| Some(member)), first.map(|it| it.0));
            let needs = listed().filter(|(_, (_, own))| own.load <= bar).map(|(_, (_, own))| own.need);
            assert_eq!(rankings.summary_within(&set, bar).map(|it| it.need), needs.reduce(Vector::least));
        }
    }
}
