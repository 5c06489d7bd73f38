//! Finds the roomiest node that fits an ask, among the nodes of one partition.

use std::ops::Range;

use crate::vector::Vector;

/// A complete binary tree over numbered slots, in which each entry has the most room of each type beneath it.
///
/// The root is entry 1, and the slots are the second half. Only scheduled types are kept, each in an array of its own,
/// so that the usual search reads nothing but memory's.
#[derive(Default)]
pub(crate) struct RoomIndex {
    trees: Vec<Vec<u64>>,
    slots: usize,
}

impl RoomIndex {
    /// For the first `types` resource types.
    pub fn new(types: usize) -> Self {
        Self { trees: vec![vec![0; 2]; types], slots: 1 }
    }

    fn entry(&self, at: usize) -> Vector {
        let mut room = Vector::ZERO;
        room.0.iter_mut().zip(&self.trees).for_each(|(amount, tree)| *amount = tree[at]);
        room
    }

    fn fits(&self, need: &Vector, at: usize) -> bool {
        need.0.iter().zip(&self.trees).all(|(amount, tree)| *amount <= tree[at])
    }

    pub fn get(&self, slot: usize) -> Vector {
        if slot < self.slots { self.entry(self.slots + slot) } else { Vector::ZERO }
    }

    pub fn set(&mut self, slot: usize, room: Vector) {
        if slot >= self.slots {
            self.grow((slot + 1).next_power_of_two());
        }
        for (tree, mut amount) in self.trees.iter_mut().zip(room.0) {
            let mut at = self.slots + slot;
            while at > 0 && tree[at] != amount {
                tree[at] = amount;
                amount = amount.max(tree[at ^ 1]);
                at /= 2;
            }
        }
    }

    fn grow(&mut self, slots: usize) {
        for tree in &mut self.trees {
            let old = std::mem::replace(tree, vec![0; 2 * slots]);
            tree[slots..slots + self.slots].copy_from_slice(&old[self.slots..]);
            for at in (1..slots).rev() {
                tree[at] = tree[2 * at].max(tree[2 * at + 1]);
            }
        }
        self.slots = slots;
    }

    /// Of the slots that fit `need` and that `accept` passes, the one with most memory; the lowest of equals.
    /// `need` must include some memory, as empty slots have no room rather than no entry.
    pub fn roomiest(&self, need: &Vector, accept: impl Fn(usize) -> bool) -> Option<usize> {
        let (memory, mut at) = (&self.trees[0], 1);
        while at < self.slots {
            at = 2 * at + usize::from(memory[2 * at + 1] > memory[2 * at]);
        }
        if self.fits(need, at) && accept(at - self.slots) {
            return Some(at - self.slots);
        }
        let mut best = None;
        self.improve(1, 0..self.slots, need, &accept, &mut best);
        best.map(|(_, slot)| slot)
    }

    fn improve(
        &self,
        at: usize,
        slots: Range<usize>,
        need: &Vector,
        accept: &impl Fn(usize) -> bool,
        best: &mut Option<(u64, usize)>,
    ) {
        let memory = &self.trees[0];
        let beaten = best.is_some_and(|(most, slot)| (memory[at], slot) <= (most, slots.start));
        if beaten || !self.fits(need, at) {
            return;
        }
        if at >= self.slots {
            if accept(slots.start) {
                *best = Some((memory[at], slots.start));
            }
            return;
        }
        let middle = slots.start.midpoint(slots.end);
        let mut halves = [(2 * at, slots.start..middle), (2 * at + 1, middle..slots.end)];
        if memory[2 * at + 1] > memory[2 * at] {
            halves.reverse();
        }
        for (child, slots) in halves {
            self.improve(child, slots, need, accept, best);
        }
    }

    /// The room of some slot that fits `need`.
    pub fn any_room_for(&self, need: &Vector) -> Option<Vector> {
        self.any_beneath(1, need).map(|at| self.entry(at))
    }

    fn any_beneath(&self, at: usize, need: &Vector) -> Option<usize> {
        if !self.fits(need, at) {
            return None;
        }
        // With one type, an entry's room is all on one node.
        if at >= self.slots || self.trees.len() == 1 {
            return Some(at);
        }
        self.any_beneath(2 * at, need).or_else(|| self.any_beneath(2 * at + 1, need))
    }

    pub fn is_sound(&self) -> bool {
        self.trees.iter().all(|tree| (1..self.slots).all(|at| tree[at] == tree[2 * at].max(tree[2 * at + 1])))
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;

    use super::*;

    #[test]
    fn finds_what_a_scan_finds() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut index, mut plain) = (RoomIndex::new(2), [Vector::ZERO; 37]);
        let vector = |random: &mut fastrand::Rng| Vector([random.u64(1..9), random.u64(..9), 0, 0, 0, 0]);
        for step in 0..3000 {
            let slot = random.usize(..plain.len().min(step + 1));
            plain[slot] = vector(&mut random);
            index.set(slot, plain[slot]);
            let (need, stride) = (vector(&mut random), random.usize(1..4));
            let fitting = (0..plain.len()).step_by(stride).filter(|slot| need.fits(&plain[*slot]));
            let expected = fitting.min_by_key(|slot| Reverse(plain[*slot].memory()));
            assert_eq!(index.roomiest(&need, |slot| slot % stride == 0), expected);
            assert_eq!(index.any_room_for(&need).is_some(), plain.iter().any(|room| need.fits(room)));
            assert!(index.is_sound());
        }
    }
}
