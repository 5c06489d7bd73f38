//! Between the core's records and the store's bytes, which are JSON.

mod backup;

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use heddle_cluster::{Commit, Record};
use heddle_model::Timestamp;
use heddle_store::{Change, Store, StoreError};
use heddle_wire::token::ManagerKeys;
use serde::{Deserialize, Serialize};
use tracing::{error, info};

pub use self::backup::{CopyError, StatePlace};
use crate::engine::Engine;

const LIFE_KEY: &str = "manager";
const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// What one run of the manager passes to the next.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Life {
    /// How many runs came before.
    pub(crate) epoch: u32,
    pub(crate) started_at: Timestamp,
    pub(crate) keys: ManagerKeys,
    /// When the master, node and container keys each last began to roll.
    pub(crate) rolled_at: [Timestamp; 3],
}

#[derive(Clone)]
pub(crate) struct Storage(Arc<Mutex<dyn Store>>);

impl Storage {
    /// Reads everything, and stores the start of a new run. A damaged record is named, and is set aside unless `fail_fast`.
    pub(crate) fn open(
        mut store: impl Store + 'static,
        fail_fast: bool,
    ) -> Result<(Self, Life, Vec<Record>), StoreError> {
        let (mut earlier, mut records) = (None::<Life>, Vec::new());
        for (key, bytes) in store.load()? {
            let read = match key.as_str() {
                LIFE_KEY => serde_json::from_slice(&bytes).map(|life| earlier = Some(life)),
                _ => serde_json::from_slice(&bytes).map(|record| records.push(record)),
            };
            if let Err(problem) = read {
                if fail_fast {
                    return Err(StoreError::Damaged(format!(
                        "yarn.resourcemanager.fail-fast is true, and the record {key}"
                    )));
                }
                // Serde's own message may quote the record, which may hold a secret.
                let problem = format!("{:?} error at byte {}", problem.classify(), problem.column());
                let place = store.set_aside(&key, &problem)?;
                error!(key, problem, "a stored record is damaged, and is moved to {place}");
            }
        }
        let now = Timestamp::from(SystemTime::now());
        let life = match earlier {
            Some(earlier) => Life {
                epoch: earlier.epoch + 1,
                // Application ids hold the start time, so it must rise even if the clock was set back.
                started_at: now.max(earlier.started_at + Duration::from_millis(1)),
                ..earlier
            },
            None => {
                // The record of earlier runs may have been damaged.
                let epoch = if records.is_empty() { 0 } else { distant_epoch(now) };
                Life { epoch, started_at: now, keys: ManagerKeys::generate(), rolled_at: [now; 3] }
            }
        };
        let storage = Self(Arc::new(Mutex::new(store)));
        storage.save_life(&life)?;
        Ok((storage, life, records))
    }

    /// Blocks.
    pub(crate) fn save_life(&self, life: &Life) -> Result<(), StoreError> {
        self.store().commit(&[(LIFE_KEY.to_owned(), Some(encode(life)))])
    }

    /// Stores the core's changes on a thread of its own, until the engine is closed.
    pub(crate) fn start_writer(self, engine: Engine) -> io::Result<JoinHandle<()>> {
        std::thread::Builder::new().name("store".to_owned()).spawn(move || {
            let mut is_failing = false;
            while let Some(commit) = engine.next_commit() {
                let result = self.write(&commit);
                match (&result, std::mem::replace(&mut is_failing, result.is_err())) {
                    (Err(cause), false) => error!(%cause, "cannot store state, and takes no new applications"),
                    (Ok(()), true) => info!("state can be stored again"),
                    _ => {}
                }
                match result {
                    Ok(()) => engine.committed(commit.id),
                    Err(cause) => {
                        if !engine.commit_failed(commit, &cause.to_string(), RETRY_PAUSE) {
                            return;
                        }
                    }
                }
            }
        })
    }

    fn write(&self, commit: &Commit) -> Result<(), StoreError> {
        let _timer = crate::latency::COMMIT.start();
        let changes = commit.changes.iter().map(|(key, record)| (key.clone(), record.as_ref().map(encode)));
        let changes: Vec<Change> = changes.collect();
        self.store().commit(&changes)
    }

    fn store(&self) -> MutexGuard<'_, dyn Store + 'static> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Keeps container ids from repeating where the last epoch is not known.
fn distant_epoch(now: Timestamp) -> u32 {
    1_000_000 + (now.0 % 1_000_000) as u32
}

fn encode(record: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(record).expect("records have only text keys")
}

#[cfg(test)]
mod tests;
