//! The manager's durable state: keys to bytes, in one SQLite file.
//!
//! The store does not read its values. [`Store::commit`] is all or nothing, and returns once the disk has the data.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rusqlite::Connection;

/// Entry `n` takes a file from format `n` to `n + 1`. A released entry never changes.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE records (key TEXT PRIMARY KEY, value BLOB NOT NULL);
    CREATE TABLE damaged (key TEXT NOT NULL, value BLOB NOT NULL, problem TEXT NOT NULL);
"];

pub const FORMAT_VERSION: u32 = MIGRATIONS.len() as u32;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot open {}: {cause}", path.display())]
    Open { path: PathBuf, cause: io::Error },
    #[error("another manager is using {}; stop it, or give this one its own --state folder", .0.display())]
    InUse(PathBuf),
    #[error(
        "{} has state format {found}, and this Heddle reads up to {FORMAT_VERSION}; run the release that wrote it",
        path.display()
    )]
    NewerFormat { path: PathBuf, found: u32 },
    #[error("state file {}: {cause}", path.display())]
    Database { path: PathBuf, cause: rusqlite::Error },
}

/// A key and its new value, or `None` to delete it.
pub type Change = (String, Option<Vec<u8>>);

pub struct Store {
    connection: Connection,
    path: PathBuf,
    /// Held for as long as the store is open. The kernel drops it however the process ends.
    _lock: File,
}

impl Store {
    /// Creates the folder and the file if need be, readable by this account only, as they hold keys and tokens.
    pub fn open(folder: &Path) -> Result<Self, StoreError> {
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)
            .map_err(|cause| StoreError::Open { path: folder.to_owned(), cause })?;
        let lock_path = folder.join("manager.lock");
        let lock = private_file(&lock_path)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StoreError::InUse(folder.to_owned()),
            TryLockError::Error(cause) => StoreError::Open { path: lock_path, cause },
        })?;

        let path = folder.join("manager.db");
        // SQLite gives its journal the mode of the database file.
        private_file(&path)?;
        let failed = |cause| StoreError::Database { path: path.clone(), cause };
        let mut connection = Connection::open(&path).map_err(failed)?;
        let found = connection.pragma_query_value(None, "user_version", |row| row.get(0)).map_err(failed)?;
        if found > FORMAT_VERSION {
            return Err(StoreError::NewerFormat { path, found });
        }
        migrate(&mut connection, found).map_err(failed)?;
        Ok(Self { connection, path, _lock: lock })
    }

    /// Every record, in key order.
    pub fn load(&self) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        // The cast lets a value that was edited by hand, and so became text, be read like any other.
        self.connection
            .prepare("SELECT key, CAST(value AS BLOB) FROM records ORDER BY key")
            .and_then(|mut select| select.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect())
            .map_err(|cause| self.failed(cause))
    }

    pub fn commit(&mut self, changes: &[Change]) -> Result<(), StoreError> {
        self.transact(|transaction| {
            let mut put = transaction.prepare_cached("REPLACE INTO records VALUES (?1, ?2)")?;
            let mut delete = transaction.prepare_cached("DELETE FROM records WHERE key = ?1")?;
            for (key, value) in changes {
                match value {
                    Some(value) => put.execute((key, value))?,
                    None => delete.execute([key])?,
                };
            }
            Ok(())
        })
    }

    /// Moves a record that cannot be read to the table `damaged`, where an operator can inspect it.
    pub fn set_aside(&mut self, key: &str, problem: &str) -> Result<(), StoreError> {
        self.transact(|transaction| {
            transaction
                .execute("INSERT INTO damaged SELECT key, value, ?2 FROM records WHERE key = ?1", (key, problem))?;
            transaction.execute("DELETE FROM records WHERE key = ?1", [key]).map(drop)
        })
    }

    fn transact(&mut self, work: impl FnOnce(&Connection) -> rusqlite::Result<()>) -> Result<(), StoreError> {
        let result = self.connection.transaction().and_then(|transaction| {
            work(&transaction)?;
            transaction.commit()
        });
        result.map_err(|cause| self.failed(cause))
    }

    fn failed(&self, cause: rusqlite::Error) -> StoreError {
        StoreError::Database { path: self.path.clone(), cause }
    }
}

fn private_file(path: &Path) -> Result<File, StoreError> {
    File::options()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(path)
        .map_err(|cause| StoreError::Open { path: path.to_owned(), cause })
}

fn migrate(connection: &mut Connection, found: u32) -> rusqlite::Result<()> {
    // `secure_delete` blanks the pages of a finished application's launch, which holds its credentials.
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")?;
    for (migration, version) in MIGRATIONS.iter().zip(1u32..).skip(found as usize) {
        let transaction = connection.transaction()?;
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", version)?;
        transaction.commit()?;
    }
    Ok(())
}

#[cfg(test)]
mod tests;
