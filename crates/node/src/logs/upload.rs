//! One upload: writing an application's local logs to the shared file system as one aggregated file.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::PathBuf;

use heddle_files::aggregated::{self, ContainerWriter, LogWriter};
use heddle_files::{Access, Location};
use heddle_model::{ApplicationId, ContainerId, LogAggregation};
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{container_folders, extent, list};
use crate::account::Account;
use crate::disk::Context;

#[derive(Debug, Serialize, Deserialize)]
pub struct Upload {
    pub application: ApplicationId,
    /// The application's folders on this node.
    pub local_folders: Vec<PathBuf>,
    pub root: Location,
    pub suffix: String,
    pub file_name: String,
    pub view_acl: String,
    pub is_compressed: bool,
    pub patterns: LogAggregation,
    /// The containers whose logs the application's policy leaves out.
    pub unwanted: BTreeSet<ContainerId>,
    /// In a rolling upload, the containers that have ended. Of the others, only files that have been rolled are taken.
    /// What such an upload takes it also deletes, once it is safely stored.
    pub rolling: Option<BTreeSet<ContainerId>>,
}

/// Everyone may add a folder to the root, and only its owner may remove it.
pub fn create_root(root: &Location, access: &Access) -> io::Result<()> {
    heddle_files::connect(root, access)?.create_folder(&root.path, 0o1777)
}

/// Which files to take, by a match anywhere in the name.
struct Filter {
    include: Option<Regex>,
    exclude: Option<Regex>,
}

impl Filter {
    /// A pattern that is not understood must not cost anyone their logs: it is `fallback` that then decides.
    fn new(include: Option<&str>, exclude: Option<&str>, fallback: Option<&str>) -> Self {
        let compile = |pattern: Option<&str>| Regex::new(pattern.filter(|pattern| !pattern.is_empty())?).ok();
        Self { include: compile(include).or_else(|| compile(fallback)), exclude: compile(exclude) }
    }

    fn takes(&self, name: &str) -> bool {
        let matches = |pattern: &Option<Regex>| pattern.as_ref().is_some_and(|pattern| pattern.is_match(name));
        matches(&self.include) && !matches(&self.exclude)
    }
}

impl Upload {
    /// Returns the number of files stored. With none to store, nothing is written.
    pub fn run(&self, account: &Account, access: &Access) -> io::Result<u64> {
        let chosen = self.choose(account)?;
        if chosen.is_empty() {
            return Ok(0);
        }
        let files = heddle_files::connect(&self.root, access)?;
        let folders = aggregated::folders(&self.root, &self.suffix, &access.user, self.application);
        for folder in &folders {
            files.create_folder(&folder.path, 0o770).context(|| format!("cannot create {folder}"))?;
        }
        let [.., folder] = folders;
        let target = folder.join(&self.file_name);
        let draft = format!("{}{}", target.path, aggregated::UNFINISHED);
        let store = || {
            let mut writer =
                LogWriter::new(files.create(&draft, 0o640)?, &access.user, &self.view_acl, self.is_compressed)?;
            for (id, paths) in &chosen {
                writer.container(*id, |mut container| {
                    paths.iter().try_for_each(|path| add(&mut container, account, path).cannot("upload", path))
                })?;
            }
            writer.finish()?.finish()?;
            files.rename(&draft, &target.path)
        };
        store().inspect_err(|_| _ = files.remove(&draft)).context(|| format!("cannot write {target}"))?;
        let mut stored = chosen.iter().flat_map(|(_, paths)| paths);
        let count = stored.clone().count() as u64;
        if let Some(ended) = &self.rolling {
            stored.try_for_each(|path| fs::remove_file(path).cannot("remove", path))?;
            // An application that never ends would gather these for ever. One that still holds a file stays.
            let emptied = chosen.iter().filter(|(id, _)| ended.contains(id)).filter_map(|(_, paths)| paths[0].parent());
            emptied.for_each(|folder| _ = fs::remove_dir(folder));
        }
        Ok(count)
    }

    fn choose(&self, account: &Account) -> io::Result<Vec<(ContainerId, Vec<PathBuf>)>> {
        let LogAggregation { include, exclude, rolled_include, rolled_exclude, .. } = &self.patterns;
        let at_end = Filter::new(include.as_deref(), exclude.as_deref(), Some(".*"));
        let rolled = Filter::new(rolled_include.as_deref(), rolled_exclude.as_deref(), None);
        let mut chosen = Vec::new();
        for (id, folder) in container_folders(self.application, &self.local_folders)? {
            if self.unwanted.contains(&id) {
                continue;
            }
            let takes = |name: &str| match &self.rolling {
                Some(ended) => rolled.takes(name) || ended.contains(&id) && at_end.takes(name),
                None => at_end.takes(name),
            };
            let names = list(account, &folder)?.into_iter().filter(|file| takes(&file.name));
            let paths: Vec<PathBuf> = names.map(|file| folder.join(file.name)).collect();
            chosen.extend((!paths.is_empty()).then_some((id, paths)));
        }
        Ok(chosen)
    }
}

fn add(container: &mut ContainerWriter<impl Write>, account: &Account, path: &std::path::Path) -> io::Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut file = match account.open(path, File::options().read(true)) {
        // A file that its own container made unreadable must not hold back the others for ever.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            let note = format!("This log could not be read: {error}\n");
            return container.file(&name, note.len() as u64, note.as_bytes());
        }
        file => file?,
    };
    let range = extent(&file)?;
    file.seek(SeekFrom::Start(range.start))?;
    container.file(&name, range.end - range.start, file)
}
