//! Finds the roomiest node that fits an ask, among the nodes of one partition.

use crate::vector::Vector;

/// A complete binary tree over numbered slots, in which each entry has the most room of each type beneath it.
pub(crate) struct RoomIndex {
    /// The root is at 1, and the slots are the second half.
    tree: Vec<Vector>,
}

impl Default for RoomIndex {
    fn default() -> Self {
        Self { tree: vec![Vector::ZERO; 2] }
    }
}

impl RoomIndex {
    fn slots(&self) -> usize {
        self.tree.len() / 2
    }

    /// The most room of each type, which may be on different nodes.
    pub fn most(&self) -> &Vector {
        &self.tree[1]
    }

    pub fn get(&self, slot: usize) -> Vector {
        self.tree.get(self.slots() + slot).copied().unwrap_or_default()
    }

    pub fn set(&mut self, slot: usize, mut room: Vector) {
        if slot >= self.slots() {
            self.grow((slot + 1).next_power_of_two());
        }
        let mut at = self.slots() + slot;
        while at > 0 && self.tree[at] != room {
            self.tree[at] = room;
            room = room.most(self.tree[at ^ 1]);
            at /= 2;
        }
    }

    fn grow(&mut self, slots: usize) {
        let old = std::mem::replace(&mut self.tree, vec![Vector::ZERO; 2 * slots]);
        self.tree[slots..slots + old.len() / 2].copy_from_slice(&old[old.len() / 2..]);
        for at in (1..slots).rev() {
            self.tree[at] = self.tree[2 * at].most(self.tree[2 * at + 1]);
        }
    }

    /// Of the slots that fit `need` and that `accept` passes, the one with most memory; the lowest of equals.
    /// `need` must include some memory, as empty slots have no room rather than no entry.
    pub fn roomiest(&self, need: &Vector, accept: impl Fn(usize) -> bool) -> Option<usize> {
        let mut at = 1;
        while at < self.slots() {
            at = 2 * at + usize::from(self.tree[2 * at + 1].memory() > self.tree[2 * at].memory());
        }
        if need.fits(&self.tree[at]) && accept(at - self.slots()) {
            return Some(at - self.slots());
        }
        let mut best = None;
        self.improve(1, 0..self.slots(), need, &accept, &mut best);
        best.map(|(_, slot)| slot)
    }

    fn improve(
        &self,
        at: usize,
        slots: std::ops::Range<usize>,
        need: &Vector,
        accept: &impl Fn(usize) -> bool,
        best: &mut Option<(u64, usize)>,
    ) {
        let room = &self.tree[at];
        let beaten = best.is_some_and(|(memory, slot)| (room.memory(), slot) <= (memory, slots.start));
        if beaten || !need.fits(room) {
            return;
        }
        if at >= self.slots() {
            if accept(slots.start) {
                *best = Some((room.memory(), slots.start));
            }
            return;
        }
        let middle = slots.start.midpoint(slots.end);
        let mut halves = [(2 * at, slots.start..middle), (2 * at + 1, middle..slots.end)];
        if self.tree[2 * at + 1].memory() > self.tree[2 * at].memory() {
            halves.reverse();
        }
        for (child, slots) in halves {
            self.improve(child, slots, need, accept, best);
        }
    }

    /// The room of some slot that fits `need`.
    pub fn any_room_for(&self, need: &Vector) -> Option<&Vector> {
        self.any_beneath(1, need)
    }

    fn any_beneath(&self, at: usize, need: &Vector) -> Option<&Vector> {
        let room = Some(&self.tree[at]).filter(|room| need.fits(room))?;
        if at >= self.slots() {
            return Some(room);
        }
        self.any_beneath(2 * at, need).or_else(|| self.any_beneath(2 * at + 1, need))
    }

    pub fn is_sound(&self) -> bool {
        (1..self.slots()).all(|at| self.tree[at] == self.tree[2 * at].most(self.tree[2 * at + 1]))
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;

    use super::*;

    #[test]
    fn finds_what_a_scan_finds() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut index, mut plain) = (RoomIndex::default(), [Vector::ZERO; 37]);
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
