//! The state folder: its lock, its format, and what makes a restarted daemon the same node.
//!
//! ```text
//! node.lock    held while a daemon runs
//! node.json    the format's version, the node's port and the machine's boot
//! journal      applications, containers, cached files and keys
//! keepers/     one folder for each running command
//! ```

#[cfg(test)]
pub mod released;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use heddle_contain::Family;
use serde::{Deserialize, Serialize};

use crate::disk::{self, Context};
use crate::journal::Journal;

const FORMAT: u32 = 1;
const KEEPERS: &str = "keepers";

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Identity {
    format: u32,
    port: Option<u16>,
    boot: Option<String>,
}

pub struct StateFolder {
    pub path: PathBuf,
    pub journal: Journal,
    earlier: Identity,
    boot: Option<String>,
    _lock: File,
}

impl StateFolder {
    pub fn open(path: &Path) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        disk::create_passable_folders(&path)?;
        let lock = disk::lock(&path, "node.lock")?;
        let identity_path = path.join("node.json");
        let earlier = match fs::read(&identity_path) {
            Ok(text) => serde_json::from_slice(&text).cannot("read", &identity_path)?,
            Err(error) if error.kind() == ErrorKind::NotFound => Identity { format: FORMAT, ..Identity::default() },
            Err(error) => return Err(error).cannot("read", &identity_path),
        };
        if earlier.format != FORMAT {
            return Err(io::Error::other(format!(
                "{} is in format {}, and this Heddle reads format {FORMAT}; run the Heddle that wrote it",
                path.display(),
                earlier.format
            )));
        }
        disk::create_private_folder(&path.join(KEEPERS))?;
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok().map(|id| id.trim().to_owned());
        Ok(Self { journal: Journal::open(&path.join("journal"))?, path, earlier, boot, _lock: lock })
    }

    pub fn keepers(&self) -> PathBuf {
        self.path.join(KEEPERS)
    }

    /// Whether any command may still be running.
    pub fn has_keepers(&self) -> bool {
        disk::children(&self.keepers()).is_ok_and(|keepers| !keepers.is_empty())
    }

    /// The port in the node's id when the last daemon ran.
    pub fn earlier_port(&self) -> Option<u16> {
        self.earlier.port
    }

    /// Whether the machine has restarted since then. If so no container lives, and unsynced files may be damaged.
    pub fn rebooted(&self) -> bool {
        self.earlier.boot != self.boot
    }

    /// Records this daemon's port and boot, once all that an earlier boot left has been dealt with.
    pub fn save_identity(&self, port: u16) -> io::Result<()> {
        let identity = Identity { format: FORMAT, port: Some(port), boot: self.boot.clone() };
        if identity == self.earlier {
            return Ok(());
        }
        let (draft, path) = (self.path.join("node.new"), self.path.join("node.json"));
        let save = || {
            let mut file = File::create(&draft)?;
            file.write_all(&serde_json::to_vec(&identity)?)?;
            file.sync_data()?;
            fs::rename(&draft, &path)
        };
        save().cannot("write", &path)
    }
}

/// Kills the containers that a dead daemon left in a state folder, and waits until they are gone.
pub fn end_abandoned_containers(state_folder: &Path) -> io::Result<()> {
    let mut outcome = Ok(());
    for folder in disk::children(&state_folder.join(KEEPERS))? {
        let end = |mut family: Family| family.stop(Duration::ZERO).map(|()| drop(family.wait()));
        outcome = outcome.and(Family::adopt(&folder).and_then(|family| family.map_or(Ok(()), end)));
    }
    outcome.map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_serves_one_daemon_and_one_format() {
        let folder = tempfile::tempdir().unwrap();
        let refusal = || StateFolder::open(folder.path()).err().unwrap().to_string();
        let first = StateFolder::open(folder.path()).unwrap();
        first.save_identity(4545).unwrap();
        assert!(refusal().contains("another node is using"));

        drop(first);
        let second = StateFolder::open(folder.path()).unwrap();
        assert_eq!((second.earlier_port(), second.rebooted()), (Some(4545), false));

        drop(second);
        fs::write(folder.path().join("node.json"), r#"{"format":2,"new":true}"#).unwrap();
        assert!(refusal().contains("is in format 2, and this Heddle reads format 1"));
    }
}
