//! The cap on one container's logs.
//!
//! A container over its cap loses the oldest part of its largest files, and runs on: a hole is punched, so writers
//! keep their places. It is killed only where the site asks for that, or where trimming does not help.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use heddle_model::ExitStatus;

use super::MOST_FILES;
use crate::account::Account;
use crate::container::{Container, Verdict};
use crate::disk;
use crate::folders::Space;
use crate::host::Host;

/// No container's logs may take more than this part of their disk, whatever the setting.
const PARTS_OF_A_DISK: u64 = 10;
/// Logs are measured at least at every so many looks, even if their disk seems still.
const MOST_LOOKS_SKIPPED: u32 = 30;
/// A multiple of any file system's block, so that a trimmed file starts with data and not with zeros.
const ALIGNMENT: u64 = 64 << 10;
const NOTE: &str = "trimmed.txt";

/// Walking every container's folder is costly, so it waits until the disk's free room has moved enough to matter.
#[derive(Default)]
pub struct Watch(BTreeMap<PathBuf, Stillness>);

#[derive(Default)]
struct Stillness {
    free_bytes: u64,
    looks_skipped: u32,
}

impl Watch {
    pub fn look(&mut self, host: &Host, containers: &[Arc<Container>]) {
        let settings = &host.settings.logs;
        let Some(limit) = settings.max_container_bytes.filter(|_| !containers.is_empty()) else { return };
        for root in host.log_folders.all() {
            let Ok(space) = Space::of(&root) else { continue };
            let cap = match settings.kill_over_limit {
                true => limit.min(settings.max_folder_bytes.unwrap_or(limit)),
                false => limit.min(space.total_bytes / PARTS_OF_A_DISK),
            };
            let last = self.0.entry(root.clone()).or_default();
            last.looks_skipped += 1;
            if last.free_bytes.abs_diff(space.free_bytes) < cap / 8 && last.looks_skipped < MOST_LOOKS_SKIPPED {
                continue;
            }
            for container in containers {
                let Some(folder) = container.log_folder().filter(|folder| folder.starts_with(&root)) else { continue };
                let account = &container.owner.account;
                if let Ok(Some(bytes)) = account.act(|| Ok(excess(account, &folder, cap, !settings.kill_over_limit))) {
                    let why = format!(
                        "Container {} is logging beyond the limit: its logs hold {bytes} bytes, and {cap} are allowed \
                         (yarn.nodemanager.container-log-monitor). Killing container.",
                        container.id
                    );
                    container.stop(host, Verdict::new(ExitStatus::EXCEEDED_LOG_LIMIT, why));
                }
            }
            *last = Stillness { free_bytes: Space::of(&root).unwrap_or(space).free_bytes, looks_skipped: 0 };
        }
    }
}

/// The size of the logs in `folder`, if they are over the cap and cannot, or may not, be trimmed.
fn excess(account: &Account, folder: &Path, cap: u64, may_trim: bool) -> Option<u64> {
    let mut files = sizes(account, folder);
    let total: u64 = files.iter().map(|(bytes, _)| bytes).sum();
    if total <= cap {
        return None;
    }
    files.sort();
    let kept = even_share(files.iter().map(|(bytes, _)| *bytes), cap / 2);
    let mut largest = files.iter().filter(|(bytes, _)| *bytes > kept);
    if !may_trim || kept < ALIGNMENT || largest.try_for_each(|(_, path)| trim(account, path, kept)).is_err() {
        return Some(total);
    }
    let note = format!("These logs passed their cap of {cap} bytes, so the oldest part of the largest was dropped.\n");
    // It is there already after the first time.
    disk::write_new(&folder.join(NOTE), 0o640, note.as_bytes()).ok();
    None
}

/// The room that each file takes, in a folder and those below it.
fn sizes(account: &Account, folder: &Path) -> Vec<(u64, PathBuf)> {
    let (mut pending, mut files, mut seen) = (vec![folder.to_owned()], Vec::new(), 0);
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(MOST_FILES - seen) {
            seen += 1;
            match entry.metadata() {
                Ok(metadata) if metadata.is_dir() => pending.push(entry.path()),
                Ok(metadata) if account.owns_file(&metadata) => files.push((metadata.blocks() * 512, entry.path())),
                _ => {}
            }
        }
    }
    files
}

/// The most that each file may keep so that all fit in `budget`. `sizes` ascend.
fn even_share(sizes: impl ExactSizeIterator<Item = u64>, mut budget: u64) -> u64 {
    let counts_left = (1..=sizes.len() as u64).rev();
    for (size, count_left) in sizes.zip(counts_left) {
        if size > budget / count_left {
            return budget / count_left;
        }
        budget -= size;
    }
    u64::MAX
}

#[cfg(target_os = "linux")]
fn trim(account: &Account, path: &Path, kept: u64) -> io::Result<()> {
    use rustix::fs::{FallocateFlags, fallocate};
    let file = match account.open(path, File::options().write(true)) {
        // Rotated away since it was measured.
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        file => file?,
    };
    match file.metadata()?.len().saturating_sub(kept) / ALIGNMENT * ALIGNMENT {
        0 => Ok(()),
        dropped => Ok(fallocate(&file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, 0, dropped)?),
    }
}

#[cfg(not(target_os = "linux"))]
fn trim(account: &Account, path: &Path, _: u64) -> io::Result<()> {
    account.open(path, File::options().write(true)).and(Err(io::ErrorKind::Unsupported.into()))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn the_largest_file_loses_its_start_and_a_small_one_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let (account, path) = (Account::default(), |name| folder.path().join(name));
        fs::write(path("stdout"), "the answer").unwrap();
        fs::write(path("stderr"), "old ".repeat(1 << 20) + "newest").unwrap();
        assert_eq!(excess(&account, folder.path(), 8 << 20, false), None);
        assert!(excess(&account, folder.path(), 1 << 20, false).is_some());

        assert_eq!(excess(&account, folder.path(), 1 << 20, true), None);

        let left = String::from_utf8(crate::logs::tail(&account, &path("stderr"), u64::MAX).unwrap()).unwrap();
        assert!(left.starts_with("old ") && left.ends_with("newest") && (400_000..1 << 20).contains(&left.len()));
        assert_eq!(fs::read_to_string(path("stdout")).unwrap(), "the answer");
        assert!(path(NOTE).exists());
    }
}
