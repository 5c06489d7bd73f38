//! File systems that containers' resources and logs live on, behind one blocking interface.
//!
//! Every call acts with the rights of the calling thread or process, so the caller chooses the account.
//! Errors are [`io::Error`]s whose text is the cause alone: the caller knows which file it asked for.

pub mod aggregated;
mod hdfs;
mod local;
mod location;
pub mod map_index;
pub mod tokens;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, Write};

use serde::{Deserialize, Serialize};

pub use local::open_local;
pub use location::Location;

/// What a path holds, after following symbolic links.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub is_folder: bool,
    pub length: u64,
    /// Milliseconds since 1970.
    pub modified_ms: i64,
    /// Unix permission bits.
    pub mode: u32,
}

/// A file being written. Nothing promises that its bytes are stored until [`Upload::finish`] returns.
pub trait Upload: Write {
    fn finish(self: Box<Self>) -> io::Result<()>;
}

/// A file that can be read in any order.
pub trait Source: Read + Seek {}

impl<T: Read + Seek> Source for T {}

/// An open file.
pub enum Download {
    /// On this machine, where the kernel can copy it.
    Local(File),
    /// Each seek costs a round trip.
    Remote(Box<dyn Source>),
}

impl Download {
    pub fn into_source(self) -> Box<dyn Source> {
        match self {
            Self::Local(file) => Box::new(file),
            Self::Remote(source) => source,
        }
    }
}

/// One file system. Paths are absolute and are not percent-encoded.
pub trait FileSystem {
    fn status(&self, path: &str) -> io::Result<Status>;
    /// The names in a folder, in no particular order.
    fn list(&self, path: &str) -> io::Result<Vec<String>>;
    /// The same with what each holds, less symbolic links and names that are not text.
    fn entries(&self, path: &str) -> io::Result<Vec<(String, Status)>>;
    /// Opens a regular file.
    fn open(&self, path: &str) -> io::Result<Download>;
    /// Creates a file with exactly these permission bits, in place of any that is there.
    fn create(&self, path: &str, mode: u32) -> io::Result<Box<dyn Upload>>;
    /// Creates a folder with exactly these permission bits, and its missing parents. One that exists is left as it is.
    fn create_folder(&self, path: &str, mode: u32) -> io::Result<()>;
    /// Moves a file, in place of any that is there.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Removes a file, or a folder with all that it holds.
    fn remove(&self, path: &str) -> io::Result<()>;
    /// Removes a file or an empty folder, and follows no link on the way to it from `root`.
    fn remove_beneath(&self, root: &str, way: &[&str]) -> io::Result<()>;
}

/// Who reaches a remote file system, and how.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Access {
    /// The name given to a file system that believes names. Tokens, where there are some, come from the file that
    /// `HADOOP_TOKEN_FILE_LOCATION` names.
    pub user: String,
    /// Hadoop's `fs.*`, `dfs.*`, `hadoop.*` and `ipc.*` settings, resolved.
    pub properties: BTreeMap<String, String>,
    /// A daemon's own, under Kerberos. Anyone else has tokens, or the ticket that `kinit` got.
    pub login: Option<Login>,
}

/// A principal, and where Kerberos finds its keys and keeps its tickets.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Login {
    principal: String,
    keytab: String,
    cache: String,
}

impl From<&heddle_kerberos::Keytab> for Login {
    fn from(keytab: &heddle_kerberos::Keytab) -> Self {
        Self {
            principal: keytab.principal().to_owned(),
            keytab: keytab.file().to_owned(),
            cache: keytab.ticket_cache(),
        }
    }
}

/// The file system that holds `location`. A remote one has threads of its own, so do not call it inside a runtime.
pub fn connect(location: &Location, access: &Access) -> io::Result<Box<dyn FileSystem>> {
    match location.scheme.as_str() {
        "file" => Ok(Box::new(local::Local)),
        "hdfs" | "viewfs" => Ok(Box::new(hdfs::Hdfs::new(location, access)?)),
        scheme => Err(io::Error::new(
            io::ErrorKind::Unsupported,
            format!("the file system scheme \"{scheme}\" is not supported; use file, hdfs or viewfs"),
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_scheme_is_named() {
        let location = Location::parse("s3a://bucket/key", "file:///");
        let error = connect(&location, &Access::default()).err().unwrap();
        assert!(error.to_string().contains("\"s3a\" is not supported"), "{error}");
    }
}
