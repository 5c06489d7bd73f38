//! Copies of the state. A backup of either store is a state folder, so either can be restored to the other.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use heddle_model::settings::{ManagerSettings, ZooKeeperSettings};
use heddle_store::zookeeper::{self, Election, Leader};
use heddle_store::{Change, Records, SqliteStore, Store, StoreError};

use super::{LIFE_KEY, Life, distant_epoch, encode};

#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("{0} holds no state")]
    Empty(String),
    #[error("{0} already holds state, and is left alone")]
    Occupied(String),
    #[error("another manager leads; stop all managers first")]
    Led,
}

/// Where a manager's state is.
pub enum StatePlace {
    Folder(PathBuf),
    ZooKeeper(ZooKeeperSettings),
}

impl StatePlace {
    pub fn of(settings: &ManagerSettings, folder: &Path) -> Self {
        match &settings.availability {
            Some(availability) => Self::ZooKeeper(availability.zookeeper.clone()),
            None => Self::Folder(folder.to_owned()),
        }
    }

    /// Copies the state, which may be in use, to a new folder. Returns how many records there are.
    pub async fn back_up(&self, folder: &Path) -> Result<usize, CopyError> {
        Self::Folder(folder.to_owned()).fill(self.read().await?).await
    }

    /// Copies a backup here, where there must be no state. Returns how many records there are.
    pub async fn restore(&self, folder: &Path) -> Result<usize, CopyError> {
        let mut records = Self::Folder(folder.to_owned()).read().await?;
        for (_, bytes) in records.iter_mut().filter(|(key, _)| key == LIFE_KEY) {
            // Managers may have come and gone since the backup, and their containers' ids must not be given out again.
            if let Ok(life) = serde_json::from_slice(bytes) {
                *bytes = encode(&Life { epoch: distant_epoch(SystemTime::now().into()), ..life });
            }
        }
        self.fill(records).await
    }

    async fn read(&self) -> Result<Records, CopyError> {
        let records = match self {
            Self::Folder(folder) => SqliteStore::snapshot(folder)?,
            Self::ZooKeeper(settings) => zookeeper::snapshot(settings).await?,
        };
        if records.is_empty() { Err(CopyError::Empty(self.name())) } else { Ok(records) }
    }

    async fn fill(&self, records: Records) -> Result<usize, CopyError> {
        let changes: Vec<Change> = records.into_iter().map(|(key, value)| (key, Some(value))).collect();
        let write = |store: &mut dyn Store| {
            if !store.load()?.is_empty() {
                return Err(CopyError::Occupied(self.name()));
            }
            Ok(store.commit(&changes).map(|()| changes.len())?)
        };
        match self {
            Self::Folder(folder) => write(&mut SqliteStore::open(folder)?),
            Self::ZooKeeper(settings) => {
                let mut election =
                    Election::new(settings.clone(), Leader { id: "restore".to_owned(), url: String::new() });
                election.join().await?;
                let leadership =
                    tokio::time::timeout(2 * settings.timeout, election.win()).await.or(Err(CopyError::Led))?;
                let outcome = tokio::task::block_in_place(|| write(&mut leadership.store()));
                election.resign(leadership, None).await;
                election.leave().await;
                outcome
            }
        }
    }

    fn name(&self) -> String {
        match self {
            Self::Folder(folder) => folder.display().to_string(),
            Self::ZooKeeper(settings) => format!("the znode {}", settings.root),
        }
    }
}
