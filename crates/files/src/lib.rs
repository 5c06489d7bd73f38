//! File systems that containers' resources and logs live on, behind one blocking interface.
//!
//! Every call acts with the rights of the calling thread or process, so the caller chooses the account.
//! Errors are [`io::Error`]s whose text is the cause alone: the caller knows which file it asked for.

pub mod aggregated;
mod local;
mod location;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};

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

/// An open file.
pub enum Download {
    /// On this machine: it can be read in any order, and copied by the kernel.
    Local(File),
    Remote(Box<dyn io::Read>),
}

/// One file system. Paths are absolute and are not percent-encoded.
pub trait FileSystem {
    fn status(&self, path: &str) -> io::Result<Status>;
    /// The names in a folder, in no particular order.
    fn list(&self, path: &str) -> io::Result<Vec<String>>;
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
}

/// Who reaches a remote file system, and how.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Access {
    /// The name given to a file system that believes names. Tokens, where there are some, come from the file that
    /// `HADOOP_TOKEN_FILE_LOCATION` names.
    pub user: String,
    /// Hadoop's `fs.*`, `dfs.*` and `hadoop.*` settings, resolved.
    pub properties: BTreeMap<String, String>,
}

/// The file system that holds `location`.
pub fn connect(location: &Location, _access: &Access) -> io::Result<Box<dyn FileSystem>> {
    match location.scheme.as_str() {
        "file" => Ok(Box::new(local::Local)),
        scheme => Err(io::Error::new(
            io::ErrorKind::Unsupported,
            format!("the file system scheme \"{scheme}\" is not supported; use file"),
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
