//! The store of a lone manager: one SQLite file.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags};

use crate::{Change, FORMAT_VERSION, Records, Store, StoreError};

const FILE_NAME: &str = "manager.db";

/// Entry `n` takes a file from format `n` to `n + 1`. A released entry never changes.
const MIGRATIONS: [&str; FORMAT_VERSION as usize] = ["
    CREATE TABLE records (key TEXT PRIMARY KEY, value BLOB NOT NULL);
    CREATE TABLE damaged (key TEXT NOT NULL, value BLOB NOT NULL, problem TEXT NOT NULL);
"];

pub struct SqliteStore {
    connection: Connection,
    path: PathBuf,
    /// Held for as long as the store is open. The kernel drops it however the process ends.
    _lock: File,
}

impl SqliteStore {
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

        let path = folder.join(FILE_NAME);
        // SQLite gives its journal the mode of the database file.
        private_file(&path)?;
        let (mut connection, found) = connect(&path, OpenFlags::default())?;
        migrate(&mut connection, found).map_err(|cause| StoreError::Database { path: path.clone(), cause })?;
        Ok(Self { connection, path, _lock: lock })
    }

    /// The records of a folder as of one moment, even while its manager runs.
    pub fn snapshot(folder: &Path) -> Result<Records, StoreError> {
        let path = folder.join(FILE_NAME);
        // SQLite's own message would not give the cause.
        File::open(&path).map_err(|cause| StoreError::Open { path: path.clone(), cause })?;
        let (connection, _) = connect(&path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        select_all(&connection).map_err(|cause| StoreError::Database { path, cause })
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

impl Store for SqliteStore {
    fn load(&mut self) -> Result<Records, StoreError> {
        select_all(&self.connection).map_err(|cause| self.failed(cause))
    }

    fn commit(&mut self, changes: &[Change]) -> Result<(), StoreError> {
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

    fn set_aside(&mut self, key: &str, problem: &str) -> Result<String, StoreError> {
        self.transact(|transaction| {
            transaction
                .execute("INSERT INTO damaged SELECT key, value, ?2 FROM records WHERE key = ?1", (key, problem))?;
            transaction.execute("DELETE FROM records WHERE key = ?1", [key]).map(drop)
        })?;
        Ok(format!("the table `damaged` of {}", self.path.display()))
    }
}

/// Also gives the file's format.
fn connect(path: &Path, flags: OpenFlags) -> Result<(Connection, u32), StoreError> {
    let failed = |cause| StoreError::Database { path: path.to_owned(), cause };
    let connection = Connection::open_with_flags(path, flags).map_err(failed)?;
    let found = connection.pragma_query_value(None, "user_version", |row| row.get(0)).map_err(failed)?;
    if found > FORMAT_VERSION {
        return Err(StoreError::NewerFormat { place: path.display().to_string(), found });
    }
    Ok((connection, found))
}

fn select_all(connection: &Connection) -> rusqlite::Result<Records> {
    // The cast lets a value that was edited by hand, and so became text, be read like any other.
    let mut select = connection.prepare("SELECT key, CAST(value AS BLOB) FROM records ORDER BY key")?;
    select.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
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
