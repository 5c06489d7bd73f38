//! Deleting aggregated logs that have been kept long enough.
//!
//! Only files directly in a folder that is named after an application, at its place in the layout, are ever deleted.
//! Users own those folders, so no link in them is followed.

use std::io::{self, ErrorKind};

use heddle_model::ApplicationId;

use super::layout::BUCKETED;
use crate::{FileSystem, Location, Status};

/// What one sweep did. One folder's failure does not keep the others from their turn.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Expired {
    pub files: u64,
    pub failures: u64,
    pub first_failure: Option<String>,
}

/// Deletes what was last changed before `cutoff_ms`, but nothing of an application that has had an upload since.
pub fn remove_expired(files: &dyn FileSystem, root: &Location, cutoff_ms: i64) -> Expired {
    let mut sweep = Sweep { files, root, cutoff_ms, outcome: Expired::default() };
    for (user, _) in sweep.folders(&[]) {
        for (format, _) in sweep.folders(&[&user]) {
            if !format.starts_with(BUCKETED) {
                sweep.applications(&[&user, &format]);
                continue;
            }
            for (bucket, _) in sweep.folders(&[&user, &format]) {
                sweep.applications(&[&user, &format, &bucket]);
            }
        }
    }
    sweep.outcome
}

struct Sweep<'a> {
    files: &'a dyn FileSystem,
    root: &'a Location,
    cutoff_ms: i64,
    outcome: Expired,
}

impl Sweep<'_> {
    fn applications(&mut self, parent: &[&str]) {
        for (name, status) in self.folders(parent) {
            if status.modified_ms < self.cutoff_ms && name.parse::<ApplicationId>().is_ok() {
                self.application(&[parent, &[&name]].concat());
            }
        }
    }

    fn application(&mut self, way: &[&str]) {
        let Some(entries) = self.entries(way) else { return };
        if entries.iter().all(|(_, status)| !status.is_folder && status.modified_ms < self.cutoff_ms) {
            for (name, _) in entries {
                self.outcome.files += u64::from(self.remove(&[way, &[&name]].concat()));
            }
            self.remove(way);
        }
    }

    fn folders(&mut self, way: &[&str]) -> Vec<(String, Status)> {
        self.entries(way).into_iter().flatten().filter(|(_, status)| status.is_folder).collect()
    }

    fn entries(&mut self, way: &[&str]) -> Option<Vec<(String, Status)>> {
        let listed = self.files.entries(&self.locate(way).path);
        self.note("list", way, listed)
    }

    fn remove(&mut self, way: &[&str]) -> bool {
        let removed = self.files.remove_beneath(&self.root.path, way);
        self.note("delete", way, removed).is_some()
    }

    fn locate(&self, way: &[&str]) -> Location {
        way.iter().fold(self.root.clone(), |folder, name| folder.join(name))
    }

    /// A history server may be deleting the same files, so one that has gone is no failure.
    fn note<T>(&mut self, action: &str, way: &[&str], outcome: io::Result<T>) -> Option<T> {
        if let Some(error) = outcome.as_ref().err().filter(|error| error.kind() != ErrorKind::NotFound) {
            let failure = format!("cannot {action} {}: {error}", self.locate(way));
            self.outcome.failures += 1;
            self.outcome.first_failure.get_or_insert(failure);
        }
        outcome.ok()
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::time::{Duration, SystemTime};

    use super::*;
    use crate::local::Local;

    #[test]
    fn only_old_applications_logs_go_and_no_link_is_followed() {
        let folder = tempfile::tempdir().unwrap();
        let cases = [
            ("logs/ada/bucket-logs-tfile/0001/application_1_0001/node", 10, 10, false),
            ("logs/ada/logs/application_1_0002/node", 10, 10, false),
            ("logs/ada/bucket-logs-ifile/0003/application_1_0003/node", 30, 10, true),
            ("logs/ada/bucket-logs-tfile/0004/application_1_0004/node", 10, 30, true),
            ("logs/ada/logs/notes/node", 10, 10, true),
            ("elsewhere/application_1_0005/node", 10, 10, true),
        ];
        for (name, file_seconds, folder_seconds, _) in cases {
            let path = folder.path().join(name);
            let time = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            File::create(&path).unwrap().set_modified(time(file_seconds)).unwrap();
            File::open(path.parent().unwrap()).unwrap().set_modified(time(folder_seconds)).unwrap();
        }
        std::os::unix::fs::symlink(folder.path().join("elsewhere"), folder.path().join("logs/ada/link")).unwrap();

        let root = Location::parse(&format!("{}/logs", folder.path().display()), "");
        assert_eq!(remove_expired(&Local, &root, 20_000), Expired { files: 2, ..Expired::default() });
        assert!(Local.remove_beneath(&root.path, &["ada", "link", "application_1_0005", "node"]).is_err());
        for (name, .., stays) in cases {
            let path = folder.path().join(name);
            assert_eq!([path.exists(), path.parent().unwrap().exists()], [stays; 2], "{name}");
        }
    }
}
