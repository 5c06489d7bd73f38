//! The cache's books: what it holds, what is in use, and what goes first. Nothing here touches a disk.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use heddle_files::Location;
use heddle_model::{ApplicationId, ResourceKind};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::account::Account;

/// An entry takes about a kilobyte of memory however small its file is, so the size on disk is no bound.
const MOST_UNUSED: usize = 50_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Scope {
    Public,
    User(Arc<str>, Option<u32>),
    Application(ApplicationId),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Key {
    pub scope: Scope,
    pub source: Location,
    pub timestamp: u64,
    pub kind: ResourceKind,
    pub pattern: Option<String>,
}

/// An entry, as the journal has it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stored {
    pub number: u64,
    pub key: Key,
    pub folder: PathBuf,
    pub account: Account,
    pub bytes: u64,
}

impl Stored {
    pub fn path(&self) -> PathBuf {
        self.folder.join(self.key.source.name())
    }
}

/// `None` while the download runs.
pub type Outcome = Option<Result<(), String>>;

pub struct Entry {
    pub stored: Stored,
    pub outcome: watch::Receiver<Outcome>,
    cancelled: CancellationToken,
    leases: usize,
    last_used: u64,
}

/// The lowest is evicted first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    /// A running application's own files go last: their source may not outlast it.
    is_applications: bool,
    last_used: u64,
    number: u64,
}

impl Entry {
    fn rank(&self) -> Rank {
        let is_applications = matches!(self.stored.key.scope, Scope::Application(_));
        Rank { is_applications, last_used: self.last_used, number: self.stored.number }
    }
}

#[derive(Default)]
pub struct Entries {
    by_number: BTreeMap<u64, Entry>,
    /// Only entries that a new request may share.
    by_key: HashMap<Key, u64>,
    /// Those with no lease.
    unused: BTreeSet<Rank>,
    bytes: u64,
    /// Numbers entries, and orders their uses.
    clock: u64,
}

impl Entries {
    /// New entries get numbers above `clock`.
    pub fn after(clock: u64) -> Self {
        Self { clock, ..Self::default() }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    pub fn find(&self, key: &Key) -> Option<&Entry> {
        self.by_number.get(self.by_key.get(key)?)
    }

    /// Keeps new requests from finding the entry that has this key.
    pub fn hide(&mut self, key: &Key) {
        self.by_key.remove(key);
    }

    pub fn insert(&mut self, stored: Stored, outcome: watch::Receiver<Outcome>, cancelled: CancellationToken) {
        let number = stored.number;
        self.bytes += stored.bytes;
        self.clock = self.clock.max(number);
        self.by_key.insert(stored.key.clone(), number);
        let entry = Entry { stored, outcome, cancelled, leases: 0, last_used: number };
        self.unused.insert(entry.rank());
        self.by_number.insert(number, entry);
    }

    /// Notes the size of a finished download. False if its entry has gone meanwhile.
    pub fn fill(&mut self, number: u64, bytes: u64) -> bool {
        let Some(entry) = self.by_number.get_mut(&number) else { return false };
        entry.stored.bytes = bytes;
        self.bytes += bytes;
        true
    }

    pub fn lease(&mut self, number: u64) -> Option<&Entry> {
        let entry = self.by_number.get_mut(&number)?;
        self.unused.remove(&entry.rank());
        entry.leases += 1;
        Some(entry)
    }

    /// Ends a lease, and with the last one any download, which removes what it wrote.
    pub fn release(&mut self, number: u64) {
        let now = self.tick();
        let Some(entry) = self.by_number.get_mut(&number) else { return };
        entry.leases -= 1;
        entry.last_used = now;
        if entry.leases > 0 {
            return;
        }
        if entry.outcome.borrow().is_some() {
            self.unused.insert(entry.rank());
        } else {
            entry.cancelled.cancel();
            self.take(number);
        }
    }

    pub fn take(&mut self, number: u64) -> Option<Stored> {
        let entry = self.by_number.remove(&number)?;
        self.unused.remove(&entry.rank());
        self.bytes -= entry.stored.bytes;
        if self.by_key.get(&entry.stored.key) == Some(&number) {
            self.by_key.remove(&entry.stored.key);
        }
        Some(entry.stored)
    }

    /// Takes out unused entries, the least recently used first, until the cache is small enough.
    pub fn trim(&mut self, target_bytes: u64) -> Vec<Stored> {
        let next = || {
            let is_over = self.bytes > target_bytes || self.unused.len() > MOST_UNUSED;
            self.take(self.unused.first().filter(|_| is_over)?.number)
        };
        std::iter::from_fn(next).collect()
    }

    pub fn take_unused_of(&mut self, application: ApplicationId) -> Vec<Stored> {
        let first = Rank { is_applications: true, ..Rank::default() };
        self.take_unused(first, |stored| stored.key.scope == Scope::Application(application))
    }

    pub fn take_unused_in(&mut self, root: &Path) -> Vec<Stored> {
        self.take_unused(Rank::default(), |stored| stored.folder.starts_with(root))
    }

    fn take_unused(&mut self, first: Rank, is_wanted: impl Fn(&Stored) -> bool) -> Vec<Stored> {
        let numbers = self.unused.range(first..).map(|rank| rank.number);
        let wanted: Vec<u64> = numbers.filter(|number| is_wanted(&self.by_number[number].stored)).collect();
        wanted.into_iter().filter_map(|number| self.take(number)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(entries: &mut Entries, scope: Scope, bytes: u64) -> u64 {
        let (number, source) = (entries.tick(), Location::parse("/a", ""));
        let key = Key { scope, source, timestamp: number, kind: ResourceKind::File, pattern: None };
        let stored = Stored { number, key, folder: PathBuf::new(), account: Account::default(), bytes };
        entries.insert(stored, watch::channel(Some(Ok(()))).1, CancellationToken::new());
        number
    }

    fn numbers(taken: Vec<Stored>) -> Vec<u64> {
        taken.into_iter().map(|stored| stored.number).collect()
    }

    #[test]
    fn the_longest_unused_goes_first_an_applications_own_last_and_one_in_use_never() {
        let mut entries = Entries::default();
        let own = add(&mut entries, Scope::Application("application_1_0001".parse().unwrap()), 1);
        let [held, reused, idle] = [(); 3].map(|()| add(&mut entries, Scope::Public, 1));
        for number in [held, held, reused] {
            entries.lease(number).unwrap();
        }
        [held, reused].into_iter().for_each(|number| entries.release(number));
        assert_eq!(numbers(entries.trim(3)), [idle]);
        assert_eq!((numbers(entries.trim(0)), entries.bytes()), (vec![reused, own], 1));
    }

    #[test]
    fn files_that_take_no_room_are_bounded_by_their_number() {
        let mut entries = Entries::default();
        let added: Vec<_> = (0..MOST_UNUSED + 2).map(|_| add(&mut entries, Scope::Public, 0)).collect();
        assert_eq!(numbers(entries.trim(u64::MAX)), added[..2]);
    }
}
