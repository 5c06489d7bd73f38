//! The node's local and log folders: their layout, their health, and which one takes new work.
//!
//! ```text
//! LOCAL/filecache/N                      a public resource
//! LOCAL/usercache/USER/filecache/N       a user's or an application's resource
//! LOCAL/usercache/USER/appcache/APP      an application's files, and a folder for each container
//! LOG/APP                                a folder of logs for each container
//! ```
//!
//! Each of those belongs to one account, and every folder above them to the daemon. So the daemon may create and
//! remove them by name, and must act as their account on anything inside.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::Bound;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use heddle_model::ApplicationId;
use heddle_model::settings::DiskSettings;
use parking_lot::Mutex;

use crate::account::{Account, Policy};
use crate::disk::{self, Context};

/// Others may pass through to their own folders, but not list.
const PASSABLE: u32 = 0o711;
const TRASH: &str = "trash";

pub fn user_folder(local: &Path, user: &str) -> PathBuf {
    local.join("usercache").join(user)
}

pub fn application_folder(local: &Path, user: &str, application: ApplicationId) -> PathBuf {
    user_folder(local, user).join("appcache").join(application.to_string())
}

/// Creates `folder` for `owner`, and the daemon's own folders between `root` and it.
pub fn create_owned(root: &Path, folder: &Path, owner: &Account, mode: u32) -> io::Result<()> {
    let between: Vec<&Path> = folder.ancestors().skip(1).take_while(|parent| *parent != root).collect();
    for parent in between.into_iter().rev() {
        disk::create_folder_for(&Account::default(), parent, PASSABLE)?;
    }
    disk::create_folder_for(owner, folder, mode)
}

/// A file system's size and the room in it for ordinary accounts.
#[derive(Clone, Copy, Debug)]
pub struct Space {
    pub total_bytes: u64,
    pub free_bytes: u64,
}

impl Space {
    pub fn of(path: &Path) -> io::Result<Self> {
        let status = rustix::fs::statvfs(path).cannot("measure", path)?;
        Ok(Self { total_bytes: status.f_blocks * status.f_frsize, free_bytes: status.f_bavail * status.f_frsize })
    }

    /// Why the disk is too full for new work, if it is.
    fn complaint(self, settings: &DiskSettings, was_full: bool) -> Option<String> {
        let free_mb = self.free_bytes >> 20;
        let used_percent = 100.0 - 100.0 * self.free_bytes as f64 / self.total_bytes.max(1) as f64;
        let recovered = settings.recovered_used_percent.filter(|_| was_full);
        let limit = recovered.map_or(settings.max_used_percent, |percent| percent.min(settings.max_used_percent));
        let key = "yarn.nodemanager.disk-health-checker";
        if free_mb < settings.min_free_mb {
            Some(format!("{free_mb} MB are free, under {} ({key}.min-free-space-per-disk-mb)", settings.min_free_mb))
        } else if used_percent > limit && settings.ample_free_mb.is_none_or(|ample| free_mb < ample) {
            Some(format!(
                "{used_percent:.1}% is used, over {limit}% ({key}.max-disk-utilization-per-disk-percentage), and \
                 {free_mb} MB are free"
            ))
        } else {
            None
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Condition {
    Good,
    Full(String),
    Broken(String),
}

struct Folder {
    path: PathBuf,
    lock: Mutex<Option<File>>,
    condition: Mutex<Condition>,
}

/// All of a node's folders of one kind.
pub struct Folders {
    /// `local-dirs` or `log-dirs`, as the setting and YARN's health reports call them.
    kind: &'static str,
    folders: Vec<Folder>,
    turn: AtomicUsize,
}

impl Folders {
    /// Creates and locks the folders. One that cannot be made is tried again at each check, unless all are like that.
    pub fn open(kind: &'static str, paths: &[PathBuf], policy: &Policy) -> io::Result<Self> {
        let mut folders: Vec<Folder> = Vec::new();
        for path in paths {
            let path = std::path::absolute(path)?;
            if folders.iter().any(|folder| folder.path == path) {
                continue;
            }
            let folder = Folder { path, lock: Mutex::new(None), condition: Mutex::new(Condition::Good) };
            match folder.claim(kind, policy) {
                Ok(()) => {}
                Err(error) if matches!(error.kind(), ErrorKind::ResourceBusy | ErrorKind::InvalidInput) => {
                    return Err(error).context(|| format!("yarn.nodemanager.{kind}"));
                }
                Err(error) => *folder.condition.lock() = Condition::Broken(error.to_string()),
            }
            folders.push(folder);
        }
        let folders = Self { kind, folders, turn: AtomicUsize::new(0) };
        folders.shortage(0.0).map_or(Ok(folders), |complaint| Err(io::Error::other(complaint)))
    }

    /// Every folder that is this daemon's. A full or failing one may still hold files.
    pub fn all(&self) -> Vec<PathBuf> {
        self.folders.iter().filter(|folder| folder.lock.lock().is_some()).map(|folder| folder.path.clone()).collect()
    }

    /// The folders that take new work.
    pub fn good(&self) -> Vec<PathBuf> {
        let good = self.folders.iter().filter(|folder| *folder.condition.lock() == Condition::Good);
        good.map(|folder| folder.path.clone()).collect()
    }

    pub fn bad_count(&self) -> usize {
        self.folders.len() - self.good().len()
    }

    /// The good folders in turn. The error says why there is none.
    pub fn next(&self) -> io::Result<PathBuf> {
        let mut good = self.good();
        match self.turn.fetch_add(1, Ordering::Relaxed).checked_rem(good.len()) {
            Some(index) => Ok(good.swap_remove(index)),
            None => Err(io::Error::other(self.report().unwrap_or_default())),
        }
    }

    /// Looks at every folder again. `make_room` is tried on one that is full.
    pub fn check(&self, settings: &DiskSettings, policy: &Policy, make_room: impl Fn(&Path)) {
        for folder in &self.folders {
            let was = folder.condition.lock().clone();
            let examine = || folder.examine(self.kind, settings, policy, matches!(was, Condition::Full(_)));
            let mut condition = examine();
            if matches!(condition, Condition::Full(_)) {
                make_room(&folder.path);
                condition = examine();
            }
            if std::mem::discriminant(&condition) != std::mem::discriminant(&was) {
                tracing::warn!(folder = %folder.path.display(), "a folder's condition changed: {condition:?}");
            }
            *folder.condition.lock() = condition;
        }
    }

    /// What is wrong with any of the folders.
    pub fn report(&self) -> Option<String> {
        let complaint = |folder: &Folder| match &*folder.condition.lock() {
            Condition::Good => None,
            Condition::Full(why) | Condition::Broken(why) => Some(format!("{}: {why}", folder.path.display())),
        };
        let complaints: Vec<String> = self.folders.iter().filter_map(complaint).collect();
        let (bad, all) = (complaints.len(), self.folders.len());
        (bad > 0).then(|| format!("{bad}/{all} {} are bad: {}", self.kind, complaints.join("; ")))
    }

    /// The report, if no folder is good or a smaller share than `least_fraction`.
    pub fn shortage(&self, least_fraction: f64) -> Option<String> {
        let good = self.good().len();
        self.report().filter(|_| good == 0 || (good as f64) < least_fraction * self.folders.len() as f64)
    }

    /// Moves aside everything in the caches but the folders in `kept`. Returns what to remove at leisure.
    pub fn sweep(&self, kept: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
        let sweep_one = |root: &Path| {
            let trash = root.join(TRASH);
            let mut pending = vec![root.join("filecache"), root.join("usercache")];
            while let Some(path) = pending.pop() {
                let next_kept = kept.range::<Path, _>((Bound::Included(path.as_path()), Bound::Unbounded)).next();
                match next_kept {
                    Some(next) if *next == path => {}
                    Some(next) if next.starts_with(&path) => pending.extend(disk::children(&path)?),
                    _ => {
                        let Ok(metadata) = fs::symlink_metadata(&path) else { continue };
                        disk::create_private_folder(&trash)?;
                        fs::rename(&path, trash.join(metadata.ino().to_string())).cannot("move", &path)?;
                    }
                }
            }
            Ok(())
        };
        let roots = self.all();
        roots.iter().for_each(|root| disk::warn_on_failure(sweep_one(root)));
        roots.iter().map(|root| root.join(TRASH)).collect()
    }
}

impl Folder {
    fn claim(&self, kind: &str, policy: &Policy) -> io::Result<()> {
        if self.lock.lock().is_some() && self.path.is_dir() {
            return Ok(());
        }
        disk::create_passable_folders(&self.path)?;
        check_custody(&self.path, policy, true)?;
        let lock = disk::lock(&self.path, &format!(".{kind}.lock"))?;
        *self.lock.lock() = Some(lock);
        Ok(())
    }

    fn examine(&self, kind: &str, settings: &DiskSettings, policy: &Policy, was_full: bool) -> Condition {
        let probe = self.path.join(".probe");
        let examine = || {
            self.claim(kind, policy)?;
            if let Some(complaint) = Space::of(&self.path)?.complaint(settings, was_full) {
                return Ok(Condition::Full(complaint));
            }
            disk::create_private_folder(&probe)?;
            fs::remove_dir(&probe).cannot("remove", &probe).map(|()| Condition::Good)
        };
        examine().unwrap_or_else(|error| match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Condition::Full(error.to_string()),
            _ => Condition::Broken(error.to_string()),
        })
    }
}

/// With accounts, containers must be unable to change a folder or the way to it, and able to reach one with their files.
pub fn check_custody(path: &Path, policy: &Policy, holds_their_files: bool) -> io::Result<()> {
    if matches!(policy, Policy::Own) {
        return Ok(());
    }
    let real_path = fs::canonicalize(path).cannot("resolve", path)?;
    for folder in path.ancestors().chain(real_path.ancestors()) {
        let metadata = fs::symlink_metadata(folder).cannot("examine", folder)?;
        let is_shared_parent = metadata.mode() & 0o1000 != 0 && folder != path && folder != real_path;
        let complaint = if policy.may_run_as(metadata.uid()) {
            "belongs to an account that containers may run as; give it to root"
        } else if metadata.is_symlink() {
            continue;
        } else if metadata.mode() & 0o002 != 0 && !is_shared_parent {
            "is writable by every account; run chmod o-w on it"
        } else if holds_their_files && metadata.mode() & 0o001 == 0 {
            "is closed to the accounts that containers run as; run chmod o+x on it, or choose another folder"
        } else {
            continue;
        };
        return Err(io::Error::new(ErrorKind::InvalidInput, format!("{} {complaint}", folder.display())));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use heddle_model::settings::AccountSettings;

    use super::*;

    #[test]
    fn a_disk_is_full_by_percent_only_when_few_bytes_are_free() {
        let settings = DiskSettings { recovered_used_percent: Some(80.0), min_free_mb: 100, ..DiskSettings::default() };
        let is_full = |total_mb: u64, free_mb: u64, was_full| {
            Space { total_bytes: total_mb << 20, free_bytes: free_mb << 20 }.complaint(&settings, was_full).is_some()
        };
        assert!(is_full(100_000, 5_000, false));
        assert!(!is_full(10_000_000, 500_000, false));
        assert!(is_full(200, 99, false));
        assert!(!is_full(10_000, 1_500, false));
        assert!(is_full(10_000, 1_500, true));
    }

    #[test]
    fn a_broken_folder_is_skipped_and_recovers_unaided() {
        let root = tempfile::tempdir().unwrap();
        let paths = [root.path().join("a"), root.path().join("blocked/b")];
        fs::write(root.path().join("blocked"), "").unwrap();
        let folders = Folders::open("local-dirs", &paths, &Policy::Own).unwrap();
        assert_eq!([folders.next().unwrap(), folders.next().unwrap()], [paths[0].clone(), paths[0].clone()]);
        assert!(folders.report().unwrap().starts_with("1/2 local-dirs are bad"));
        assert_eq!((folders.shortage(0.5).is_some(), folders.shortage(0.6).is_some()), (false, true));
        assert!(Folders::open("local-dirs", &paths, &Policy::Own).is_err());

        fs::remove_file(root.path().join("blocked")).unwrap();
        folders.check(&DiskSettings { max_used_percent: 100.0, ..DiskSettings::default() }, &Policy::Own, |_| {});
        assert_eq!(folders.good(), paths);
    }

    #[test]
    fn a_sweep_keeps_what_is_known_and_what_is_not_a_cache() {
        let root = tempfile::tempdir().unwrap();
        let folders = Folders::open("local-dirs", &[root.path().to_owned()], &Policy::Own).unwrap();
        let names = ["filecache/1/x", "filecache/10", "usercache/ada/appcache/a", "usercache/bob/filecache/2", "other"];
        names.iter().for_each(|name| fs::create_dir_all(root.path().join(name)).unwrap());

        folders.sweep(&["filecache/1", "usercache/ada/appcache/a"].map(|name| root.path().join(name)).into());

        assert_eq!(names.map(|name| root.path().join(name).exists()), [true, false, true, false, true]);
    }

    #[test]
    fn a_folder_that_containers_could_change_is_refused() {
        let root = tempfile::tempdir().unwrap();
        fs::set_permissions(root.path(), fs::Permissions::from_mode(0o777)).unwrap();
        let policy = Policy::Submitter(AccountSettings { minimum_user_id: u32::MAX, ..AccountSettings::default() });
        let refusal = Folders::open("log-dirs", &[root.path().join("logs")], &policy).err().unwrap().to_string();
        assert!(refusal.contains("is writable by every account"), "{refusal}");
    }
}
