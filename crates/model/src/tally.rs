//! Counting what each of several parties holds, such as connections, against a limit for each.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::{Arc, Mutex, PoisonError};

/// Clones share their counts. It remembers only parties that hold something.
#[derive(Clone)]
pub struct Tally<Party>(Arc<Mutex<BTreeMap<Party, usize>>>);

/// Counts until it is dropped.
pub struct Seat<Party: Ord + Copy> {
    tally: Tally<Party>,
    party: Party,
}

impl<Party> Default for Tally<Party> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<Party: Ord + Copy> Tally<Party> {
    /// `None` if `party` has `limit` seats already. The limit is above 0.
    pub fn enter(&self, party: Party, limit: usize) -> Option<Seat<Party>> {
        let mut counts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let count = counts.entry(party).or_default();
        (*count < limit).then(|| {
            *count += 1;
            Seat { tally: self.clone(), party }
        })
    }
}

impl<Party: Ord + Copy> Drop for Seat<Party> {
    fn drop(&mut self) {
        let mut counts = self.tally.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Entry::Occupied(mut count) = counts.entry(self.party) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_party_has_its_own_limit_and_leaves_nothing() {
        let tally = Tally::default();
        let places = ["a", "a", "a", "b"].map(|party| tally.enter(party, 2));
        assert_eq!(places.each_ref().map(Option::is_some), [true, true, false, true]);
        drop(places);
        assert!(tally.0.lock().unwrap().is_empty());
    }
}
