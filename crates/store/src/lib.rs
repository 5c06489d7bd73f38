//! The manager's durable state, as keys to bytes: in one SQLite file, or in ZooKeeper, which also chooses the leader
//! among several managers. A store does not read its values.

mod sqlite;
pub mod zookeeper;

use std::io;
use std::path::PathBuf;

pub use sqlite::SqliteStore;

/// The version of the stores' layouts and of the records in them.
pub const FORMAT_VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot open {}: {cause}", path.display())]
    Open { path: PathBuf, cause: io::Error },
    #[error("another manager is using {}; stop it, or give this one its own --state folder", .0.display())]
    InUse(PathBuf),
    #[error(
        "{place} has state format {found}, and this Heddle reads up to {FORMAT_VERSION}; run the release that wrote it"
    )]
    NewerFormat { place: String, found: u32 },
    #[error("state file {}: {cause}", path.display())]
    Database { path: PathBuf, cause: rusqlite::Error },
    #[error("the znode {0} was not made by Heddle, and is left alone; choose another heddle.zk.parent-path")]
    Foreign(String),
    #[error("ZooKeeper does not let this manager in ({0}); check hadoop.zk.auth and hadoop.zk.acl")]
    Denied(zookeeper_client::Error),
    #[error("ZooKeeper: {0}")]
    ZooKeeper(zookeeper_client::Error),
    #[error("this manager's lease has ended")]
    Deposed,
    #[error("{0} is damaged")]
    Damaged(String),
    #[error("a large change was being stored at every try; try again while a manager leads")]
    Busy,
}

/// A key and its new value, or `None` to delete it.
pub type Change = (String, Option<Vec<u8>>);
/// Keys and their values, in key order.
pub type Records = Vec<(String, Vec<u8>)>;

/// Every call blocks.
pub trait Store: Send {
    fn load(&mut self) -> Result<Records, StoreError>;

    /// All or nothing, and returns once the changes are durable.
    fn commit(&mut self, changes: &[Change]) -> Result<(), StoreError>;

    /// Moves a record that cannot be read to where an operator can inspect it, and names that place.
    fn set_aside(&mut self, key: &str, problem: &str) -> Result<String, StoreError>;
}
