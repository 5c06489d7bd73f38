//! Finds a record by an id that the record itself holds.
//!
//! An entry is eight bytes, where a map keyed by container id would take forty, so the table for a large cluster stays
//! in the processor's cache. It keeps the hashes, so that growing it does not visit the records.

use std::hash::{BuildHasher, Hash};

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use super::Key;

pub(crate) struct Lookup<T>(HashTable<(u32, Key<T>)>);

impl<T> Default for Lookup<T> {
    fn default() -> Self {
        Self(HashTable::new())
    }
}

fn short_hash(id: impl Hash) -> u32 {
    FxBuildHasher.hash_one(id) as u32
}

/// The table uses both ends of a hash.
fn widen(short: u32) -> u64 {
    u64::from(short) << 32 | u64::from(short)
}

impl<T> Lookup<T> {
    pub fn insert(&mut self, id: impl Hash, key: Key<T>) {
        let short = short_hash(id);
        self.0.insert_unique(widen(short), (short, key), |(short, _)| widen(*short));
    }

    /// `has_id` says whether a record is the one with this id.
    pub fn get(&self, id: impl Hash, has_id: impl Fn(Key<T>) -> bool) -> Option<Key<T>> {
        let short = short_hash(id);
        self.0.find(widen(short), |(other, key)| *other == short && has_id(*key)).map(|(_, key)| *key)
    }

    pub fn remove(&mut self, id: impl Hash, key: Key<T>) {
        if let Ok(entry) = self.0.find_entry(widen(short_hash(id)), |(_, other)| *other == key) {
            entry.remove();
        }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}
