//! An application on this node: from its first container until its logs are gone.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use heddle_model::{Acl, ApplicationId, AttemptId, LaunchSpec, LogAggregation, Owner, Secret, Timestamp};
use heddle_wire::token::Key;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, watch};
use tokio_util::task::TaskTracker;

use crate::account::Account;
use crate::disk;
use crate::folders;
use crate::host::Host;

pub const JOURNAL_PREFIX: &str = "application/";
/// Long enough for whoever was following a log to read its end.
const RETENTION_AFTER_UPLOAD: Duration = Duration::from_secs(60);

/// An application, as the journal has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    id: ApplicationId,
    user: Arc<str>,
    account: Account,
    view_acl: Option<Acl>,
    aggregation: LogAggregation,
    /// The latest that a container brought.
    pub credentials: Secret,
    pub service_data: BTreeMap<String, Secret>,
    /// The key of the node token with which each attempt last started a container.
    node_keys: BTreeMap<u32, Key>,
    pub finished_at: Option<Timestamp>,
    /// Whether its last logs have been aggregated.
    pub uploaded: bool,
}

impl Record {
    pub fn new(id: ApplicationId, owner: &Owner, account: Account) -> Self {
        Self {
            id,
            user: Arc::clone(&owner.user),
            account,
            view_acl: None,
            aggregation: owner.log_aggregation.as_deref().cloned().unwrap_or_default(),
            credentials: Secret::default(),
            service_data: BTreeMap::new(),
            node_keys: BTreeMap::new(),
            finished_at: None,
            uploaded: false,
        }
    }

    /// Takes from a container's launch what holds for the whole application.
    pub fn learn_from(&mut self, spec: &LaunchSpec) {
        self.view_acl = self.view_acl.take().or_else(|| spec.acls.view.clone());
        self.service_data.extend(spec.service_data.clone());
        if !spec.credentials.0.is_empty() {
            self.credentials = spec.credentials.clone();
        }
    }
}

pub struct Application {
    pub id: ApplicationId,
    /// The submitter. It is safe as a folder's name.
    pub user: Arc<str>,
    pub account: Account,
    /// Each application has its own turns, so that its stalled downloads hold up no other's.
    pub downloads: Semaphore,
    /// The tasks that drive its containers.
    pub drivers: TaskTracker,
    record: watch::Sender<Record>,
    folders_made: Mutex<BTreeSet<PathBuf>>,
}

impl Application {
    pub fn new(record: Record, concurrent_downloads: u32) -> Self {
        Self {
            id: record.id,
            user: Arc::clone(&record.user),
            account: record.account.clone(),
            downloads: Semaphore::new(concurrent_downloads as usize),
            drivers: TaskTracker::new(),
            record: watch::Sender::new(record),
            folders_made: Mutex::default(),
        }
    }

    pub fn record(&self) -> Record {
        self.record.borrow().clone()
    }

    pub fn view_acl(&self) -> Option<Acl> {
        self.record.borrow().view_acl.clone()
    }

    pub fn log_aggregation(&self) -> LogAggregation {
        self.record.borrow().aggregation.clone()
    }

    pub fn node_key(&self, id: i32) -> Option<Key> {
        self.record.borrow().node_keys.values().find(|key| key.id() == id).cloned()
    }

    pub fn remember_node_key(&self, host: &Host, attempt: AttemptId, key: &Key) -> io::Result<()> {
        self.update(host, |record| _ = record.node_keys.insert(attempt.number, key.clone()))
    }

    pub fn is_finished(&self) -> bool {
        self.record.borrow().finished_at.is_some()
    }

    /// Waits until the manager says that the application has ended.
    pub async fn finished(&self) {
        self.record.subscribe().wait_for(|record| record.finished_at.is_some()).await.ok();
    }

    /// Changes the record, and saves it if it differs.
    pub fn update(&self, host: &Host, change: impl FnOnce(&mut Record)) -> io::Result<()> {
        let mut saved = Ok(());
        self.record.send_if_modified(|record| {
            let before = record.clone();
            change(record);
            if *record != before {
                saved = save(host, record);
            }
            record.finished_at != before.finished_at
        });
        saved
    }

    /// Its folder beneath one of the node's local folders.
    pub fn local_folder(&self, root: &Path) -> PathBuf {
        folders::application_folder(root, &self.user, self.id)
    }

    /// Its folder beneath one of the node's log folders.
    pub fn log_folder(&self, root: &Path) -> PathBuf {
        root.join(self.id.to_string())
    }

    /// Those beneath all of them.
    pub fn log_folders(&self, host: &Host) -> Vec<PathBuf> {
        host.log_folders.all().iter().map(|root| self.log_folder(root)).collect()
    }

    /// Creates one of its folders, the first time that it is needed. This blocks.
    pub fn make_folder(&self, root: &Path, folder: &Path) -> io::Result<()> {
        let mut made = self.folders_made.lock();
        if !made.contains(folder) || !folder.is_dir() {
            folders::create_owned(root, folder, &self.account, 0o700)?;
            made.insert(folder.to_owned());
        }
        Ok(())
    }

    /// Waits for the application's end, then removes its files and, in their time, its logs.
    pub async fn see_out(self: Arc<Self>, host: Arc<Host>) {
        host.roll_logs(&self).await;
        let finished_at = self.record.borrow().finished_at.unwrap_or_default();
        self.drivers.close();
        self.drivers.wait().await;
        host.auxiliary.forget(self.id);
        let files = async {
            let Some(delay) = host.settings.debug_delay else { return };
            crate::sleep_until(finished_at + delay).await;
            self.remove(host.local_folders.all().iter().map(|root| self.local_folder(root)).collect()).await;
            let (host, id) = (Arc::clone(&host), self.id);
            tokio::task::spawn_blocking(move || host.drop_resources_of(id)).await.ok();
        };
        let logs = async {
            let mut retention = host.settings.logs.retention;
            if host.settings.logs.aggregation_enabled {
                host.aggregate_logs(&self).await;
                retention = retention.min(RETENTION_AFTER_UPLOAD);
            }
            crate::sleep_until(finished_at + retention).await;
            self.remove(self.log_folders(&host)).await;
        };
        tokio::join!(files, logs);
        host.drop_application(self.id);
    }

    async fn remove(&self, folders: Vec<PathBuf>) {
        for folder in folders {
            let account = self.account.clone();
            disk::warn_on_failure(disk::blocking(move || disk::remove_folder_of(&account, &folder)).await);
        }
    }
}

pub fn save(host: &Host, record: &Record) -> io::Result<()> {
    host.state.journal.put(&format!("{JOURNAL_PREFIX}{}", record.id), record)
}

#[test]
fn released_records_read_whole() {
    crate::state::released::assert_reads_whole::<Record>(JOURNAL_PREFIX);
}
