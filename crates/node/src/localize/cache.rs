//! The caches of localized resources: public, a user's own and an application's own.
//!
//! Concurrent requests share one download, which stops when the last of them goes away. An entry is in use while a
//! [`Lease`] on it exists, and is then never evicted. A failed download leaves no entry.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use heddle_files::Location;
use heddle_model::{ApplicationId, LocalResource, ResourceKind, Visibility};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::fetch::Fetch;
use super::unpack::Limits;
use crate::account::Account;
use crate::application::Application;
use crate::disk::{self, Context};
use crate::folders;
use crate::helper::Job;
use crate::host::Host;

const JOURNAL_PREFIX: &str = "resource/";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Scope {
    Public,
    User(Arc<str>, Option<u32>),
    Application(ApplicationId),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Key {
    scope: Scope,
    source: Location,
    timestamp: u64,
    kind: ResourceKind,
    pattern: Option<String>,
}

/// An entry, as the journal has it.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Stored {
    number: u64,
    key: Key,
    folder: PathBuf,
    account: Account,
    bytes: u64,
}

impl Stored {
    fn path(&self) -> PathBuf {
        self.folder.join(self.key.source.name())
    }
}

/// `None` while the download runs.
type Outcome = Option<Result<(), String>>;

struct Entry {
    stored: Stored,
    leases: usize,
    last_used: u64,
    outcome: watch::Receiver<Outcome>,
    cancelled: CancellationToken,
}

#[derive(Default)]
struct Entries {
    by_number: BTreeMap<u64, Entry>,
    /// Only entries that a new request may share.
    by_key: HashMap<Key, u64>,
    bytes: u64,
    /// Numbers entries, and orders their uses.
    clock: u64,
}

impl Entries {
    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    fn insert(&mut self, stored: Stored, outcome: watch::Receiver<Outcome>, cancelled: CancellationToken) {
        self.bytes += stored.bytes;
        self.by_key.insert(stored.key.clone(), stored.number);
        self.by_number.insert(stored.number, Entry { leases: 0, last_used: stored.number, stored, outcome, cancelled });
    }

    fn take(&mut self, number: u64) -> Option<Stored> {
        let Entry { stored, .. } = self.by_number.remove(&number)?;
        self.bytes -= stored.bytes;
        if self.by_key.get(&stored.key) == Some(&number) {
            self.by_key.remove(&stored.key);
        }
        Some(stored)
    }

    /// Takes out unused entries that `wanted` picks, the least recently used first, until `target` bytes are left.
    fn evict(&mut self, target: Option<u64>, wanted: impl Fn(&Stored) -> bool) -> Vec<Stored> {
        let is_enough = |bytes| target.is_some_and(|target| bytes <= target);
        if is_enough(self.bytes) {
            return Vec::new();
        }
        let unused = self.by_number.values().filter(|entry| entry.leases == 0 && wanted(&entry.stored));
        // A running application's own files go last: their source may not outlast it.
        let mut order: Vec<_> = unused
            .map(|entry| {
                (matches!(entry.stored.key.scope, Scope::Application(_)), entry.last_used, entry.stored.number)
            })
            .collect();
        order.sort_unstable();
        order
            .into_iter()
            .map_while(|(.., number)| if is_enough(self.bytes) { None } else { self.take(number) })
            .collect()
    }
}

#[derive(Default)]
pub struct Cache(Mutex<Entries>);

impl Cache {
    pub fn bytes(&self) -> u64 {
        self.0.lock().bytes
    }
}

/// A container's hold on a cached resource.
pub struct Lease {
    host: Arc<Host>,
    pub number: u64,
    /// The file, or the folder that an archive became.
    pub path: PathBuf,
    outcome: watch::Receiver<Outcome>,
}

impl Lease {
    /// Waits for the download.
    pub async fn ready(&mut self) -> io::Result<()> {
        let outcome = self.outcome.wait_for(Option::is_some).await.map(|outcome| outcome.clone());
        outcome.ok().flatten().unwrap_or_else(|| Err("the node is stopping".to_owned())).map_err(io::Error::other)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // A daemon that stops lets go of leases whose containers run on.
        if self.host.stopping.is_cancelled() {
            return;
        }
        let mut entries = self.host.cache.0.lock();
        let now = entries.tick();
        let Some(entry) = entries.by_number.get_mut(&self.number) else { return };
        entry.leases -= 1;
        entry.last_used = now;
        if entry.leases == 0 && entry.outcome.borrow().is_none() {
            // The download removes what it wrote.
            entry.cancelled.cancel();
            entries.take(self.number);
        }
        let evicted = entries.evict(Some(self.host.settings.cache.target_size_mb << 20), |_| true);
        drop(entries);
        self.host.discard_later(evicted);
    }
}

impl Host {
    /// Finds a resource in the cache or starts its download.
    pub async fn lease(self: &Arc<Self>, owner: &Arc<Application>, resource: &LocalResource) -> io::Result<Lease> {
        let key = self.key_for(owner, resource).await?;
        let mut entries = self.cache.0.lock();
        // Someone may have cleaned the folder behind the node's back.
        let is_intact =
            |entry: &&Entry| entry.outcome.borrow().is_none() || entry.stored.path().symlink_metadata().is_ok();
        let cached = entries.by_key.get(&key).and_then(|number| entries.by_number.get(number)).filter(is_intact);
        let number = match cached {
            Some(entry) => entry.stored.number,
            None => {
                let (root, number) = (self.local_folders.next()?, entries.tick());
                let (parent, account) = match key.scope {
                    Scope::Public => (root.clone(), self.public_account.clone()),
                    _ => (folders::user_folder(&root, &owner.user), owner.account.clone()),
                };
                let folder = parent.join("filecache").join(number.to_string());
                let stored = Stored { number, key, folder, account, bytes: 0 };
                let ((sender, outcome), cancelled) = (watch::channel(None), self.stopping.child_token());
                entries.insert(stored.clone(), outcome, cancelled.clone());
                self.tasks.spawn(Arc::clone(self).download(Arc::clone(owner), root, stored, sender, cancelled));
                number
            }
        };
        Ok(self.lease_in(&mut entries, number).expect("the entry was just found or made"))
    }

    /// Takes up again a lease that a container had before the daemon restarted.
    pub fn renew_lease(self: &Arc<Self>, number: u64) -> Option<Lease> {
        self.lease_in(&mut self.cache.0.lock(), number)
    }

    fn lease_in(self: &Arc<Self>, entries: &mut Entries, number: u64) -> Option<Lease> {
        let entry = entries.by_number.get_mut(&number)?;
        entry.leases += 1;
        Some(Lease { host: Arc::clone(self), number, path: entry.stored.path(), outcome: entry.outcome.clone() })
    }

    async fn key_for(&self, owner: &Application, resource: &LocalResource) -> io::Result<Key> {
        let url = &resource.url;
        let authority = url.port.map_or_else(|| url.host.clone(), |port| format!("{}:{port}", url.host));
        let source = Location::new(&url.scheme, &authority, &url.path, &self.settings.default_file_system);
        let timestamp = match resource.timestamp.0 {
            // A service names its artifacts without having seen them.
            0 => self.work_for(owner, &owner.account, Job::Inspect(source.clone()), &self.stopping).await?,
            given => given,
        };
        let scope = match resource.visibility {
            Visibility::Public => Scope::Public,
            Visibility::Private => Scope::User(Arc::clone(&owner.user), owner.account.identity().map(|id| id.user_id)),
            Visibility::Application => Scope::Application(owner.id),
        };
        Ok(Key { scope, source, timestamp, kind: resource.kind, pattern: resource.pattern.clone() })
    }

    async fn download(
        self: Arc<Self>,
        owner: Arc<Application>,
        root: PathBuf,
        mut stored: Stored,
        sender: watch::Sender<Outcome>,
        cancelled: CancellationToken,
    ) {
        let outcome = self.fetch(&owner, root, &stored, &cancelled).await.and_then(|bytes| {
            stored.bytes = bytes;
            self.state.journal.put(&format!("{JOURNAL_PREFIX}{}", stored.number), &stored)
        });
        let mut entries = self.cache.0.lock();
        let discarded = match entries.by_number.get_mut(&stored.number).filter(|_| outcome.is_ok()) {
            Some(entry) => {
                entry.stored.bytes = stored.bytes;
                entries.bytes += stored.bytes;
                entries.evict(Some(self.settings.cache.target_size_mb << 20), |_| true)
            }
            None => {
                entries.take(stored.number);
                vec![stored]
            }
        };
        sender.send_replace(Some(outcome.map_err(|error| error.to_string())));
        drop(entries);
        self.discard_later(discarded);
    }

    async fn fetch(
        &self,
        owner: &Application,
        root: PathBuf,
        stored: &Stored,
        cancelled: &CancellationToken,
    ) -> io::Result<u64> {
        let _turn = cancelled.run_until_cancelled(owner.downloads.acquire()).await.ok_or(io::ErrorKind::Interrupted)?;
        let Key { scope, source, timestamp, kind, pattern } = stored.key.clone();
        let (public, folder, account) = (scope == Scope::Public, stored.folder.clone(), stored.account.clone());
        let settings = &self.settings.cache;
        let limits = Limits { bytes: settings.max_unpacked_mb << 20, entries: settings.max_archive_entries };
        let fetch = Fetch { source, timestamp, kind, pattern, public, folder: folder.clone(), limits };
        let mode = if public { 0o755 } else { 0o700 };
        disk::blocking(move || folders::create_owned(&root, &folder, &account, mode)).await?;
        self.work_for(owner, &stored.account, Job::Fetch(fetch), cancelled).await
    }

    /// Removes an application's own resources, once its containers have ended. This blocks.
    pub fn drop_resources_of(&self, application: ApplicationId) {
        let evicted = self.cache.0.lock().evict(None, |stored| stored.key.scope == Scope::Application(application));
        self.discard(evicted);
    }

    /// Removes every unused resource in a local folder, to make room. This blocks.
    pub fn drop_unused_resources(&self, root: &Path) {
        let evicted = self.cache.0.lock().evict(None, |stored| stored.folder.starts_with(root));
        self.discard(evicted);
    }

    fn discard_later(self: &Arc<Self>, evicted: Vec<Stored>) {
        if !evicted.is_empty() {
            let host = Arc::clone(self);
            self.tasks.spawn_blocking(move || host.discard(evicted));
        }
    }

    fn discard(&self, evicted: Vec<Stored>) {
        for Stored { number, account, folder, .. } in evicted {
            self.state.journal.remove(&format!("{JOURNAL_PREFIX}{number}"));
            disk::warn_on_failure(disk::remove_folder_of(&account, &folder).context(|| "cache clean-up".to_owned()));
        }
    }

    /// Reads the cache back from the journal, and returns the entries' folders.
    pub fn recover_cache(&self) -> Vec<PathBuf> {
        let mut entries = self.cache.0.lock();
        // Above any number that an earlier daemon's helper may still be writing to.
        entries.clock = crate::now().0 * 1000;
        for stored in self.state.journal.all::<Stored>(JOURNAL_PREFIX) {
            let has_other_owner = stored.key.scope == Scope::Public && stored.account != self.public_account;
            if self.state.rebooted() || !stored.folder.is_dir() {
                self.state.journal.remove(&format!("{JOURNAL_PREFIX}{}", stored.number));
                continue;
            }
            let key = stored.key.clone();
            entries.clock = entries.clock.max(stored.number);
            entries.insert(stored, watch::channel(Some(Ok(()))).1, CancellationToken::new());
            if has_other_owner {
                entries.by_key.remove(&key);
            }
        }
        entries.by_number.values().map(|entry| entry.stored.folder.clone()).collect()
    }
}

#[test]
fn released_records_read_whole() {
    crate::state::released::assert_reads_whole::<Stored>(JOURNAL_PREFIX);
}
