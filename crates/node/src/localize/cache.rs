//! The caches of localized resources: public, a user's own and an application's own.
//!
//! Concurrent requests share one download, which stops when the last of them goes away. An entry is in use while a
//! [`Lease`] on it exists, and is then never evicted. A failed download leaves no entry.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use heddle_files::Location;
use heddle_model::{ApplicationId, LocalResource, Visibility};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::entries::{Entries, Entry, Key, Outcome, Scope, Stored};
use super::fetch::Fetch;
use super::unpack::Limits;
use crate::application::Application;
use crate::disk::{self, Context};
use crate::folders;
use crate::helper::Job;
use crate::host::Host;

const JOURNAL_PREFIX: &str = "resource/";

#[derive(Default)]
pub struct Cache(Mutex<Entries>);

impl Cache {
    pub fn bytes(&self) -> u64 {
        self.0.lock().bytes()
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
        entries.release(self.number);
        let evicted = entries.trim(self.host.settings.cache.target_size_mb << 20);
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
        let number = match entries.find(&key).filter(is_intact) {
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
        let entry = entries.lease(number)?;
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
        let discarded = if outcome.is_ok() && entries.fill(stored.number, stored.bytes) {
            entries.trim(self.settings.cache.target_size_mb << 20)
        } else {
            entries.take(stored.number);
            vec![stored]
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
        let evicted = self.cache.0.lock().take_unused_of(application);
        self.discard(evicted);
    }

    /// Removes every unused resource in a local folder, to make room. This blocks.
    pub fn drop_unused_resources(&self, root: &Path) {
        let evicted = self.cache.0.lock().take_unused_in(root);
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
        let (mut entries, mut folders) = (self.cache.0.lock(), Vec::new());
        // Above any number that an earlier daemon's helper may still be writing to.
        *entries = Entries::after(crate::now().0 * 1000);
        for stored in self.state.journal.all::<Stored>(JOURNAL_PREFIX) {
            let has_other_owner = stored.key.scope == Scope::Public && stored.account != self.public_account;
            if self.state.rebooted() || !stored.folder.is_dir() {
                self.state.journal.remove(&format!("{JOURNAL_PREFIX}{}", stored.number));
                continue;
            }
            let key = stored.key.clone();
            folders.push(stored.folder.clone());
            entries.insert(stored, watch::channel(Some(Ok(()))).1, CancellationToken::new());
            if has_other_owner {
                entries.hide(&key);
            }
        }
        folders
    }
}

#[test]
fn released_records_read_whole() {
    crate::state::released::assert_reads_whole::<Stored>(JOURNAL_PREFIX);
}
