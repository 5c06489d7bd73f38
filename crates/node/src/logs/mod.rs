//! Containers' logs on this node. The functions in this file block, and need the rights of the logs' account.

pub mod aggregate;
pub mod cap;
pub mod changes;
mod policy;
pub mod upload;

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use heddle_model::{ApplicationId, ContainerId, Timestamp};

use crate::account::Account;
use crate::disk::{self, Context};

/// A container that makes more files than this has only so many of them listed.
const MOST_FILES: usize = 100_000;

#[derive(Clone, Debug)]
pub struct LogFile {
    pub name: String,
    pub length: u64,
    pub modified: Timestamp,
}

/// The folder of logs of each of an application's containers, in that application's `folders`.
pub fn container_folders(application: ApplicationId, folders: &[PathBuf]) -> io::Result<Vec<(ContainerId, PathBuf)>> {
    let mut found = Vec::new();
    for parent in folders {
        for folder in disk::children(parent)? {
            let id = folder.file_name().and_then(|name| name.to_str()?.parse::<ContainerId>().ok());
            found.extend(id.filter(|id| id.application() == application).map(|id| (id, folder)));
        }
    }
    found.sort();
    Ok(found)
}

/// The account's regular files in a folder, by name; none if the folder is missing.
pub fn list(account: &Account, folder: &Path) -> io::Result<Vec<LogFile>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.cannot("list", folder)?,
    };
    let describe = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok().filter(|metadata| account.owns_file(metadata))?;
        let name = entry.file_name().into_string().ok()?;
        Some(LogFile { name, length: metadata.len(), modified: metadata.modified().ok()?.into() })
    };
    let mut files: Vec<LogFile> = entries.take(MOST_FILES).flatten().filter_map(describe).collect();
    files.sort_by(|left, right| left.name.cmp(&right.name));
    Ok(files)
}

/// The part of a log that is still there: its start may have been dropped by the cap.
pub fn extent(file: &File) -> io::Result<Range<u64>> {
    let length = file.metadata()?.len();
    let start = rustix::fs::seek(file, rustix::fs::SeekFrom::Data(0)).unwrap_or(0);
    Ok(start.min(length)..length)
}

/// Reads as much of `range` as the file has.
pub fn read(file: &File, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; range.end.saturating_sub(range.start) as usize];
    let count = file.read_at(&mut bytes, range.start)?;
    bytes.truncate(count);
    Ok(bytes)
}

pub fn tail(account: &Account, path: &Path, most_bytes: u64) -> io::Result<Vec<u8>> {
    let file = account.open(path, File::options().read(true))?;
    let Range { start, end } = extent(&file)?;
    read(&file, start.max(end.saturating_sub(most_bytes))..end)
}
