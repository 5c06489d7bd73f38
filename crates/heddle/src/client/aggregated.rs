//! Logs that nodes, Heddle's or stock ones, have moved to a shared file system. They are read with this user's rights.

use std::io::{self, ErrorKind};

use anyhow::{Context, Result};
use heddle_files::aggregated::{self, LogEntry};
use heddle_files::{Access, FileSystem, Location};
use heddle_model::ApplicationId;
use heddle_model::settings::NodeSettings;

/// One application's aggregated files.
pub struct Aggregated {
    files: Box<dyn FileSystem>,
    /// One or more from each node.
    pub locations: Vec<Location>,
}

impl Aggregated {
    pub fn find(settings: &NodeSettings, reader: &str, owner: &str, application: ApplicationId) -> Result<Self> {
        let root = Location::parse(&settings.logs.remote_folder, &settings.default_file_system);
        let access =
            Access { user: reader.to_owned(), properties: settings.file_system_properties.clone(), login: None };
        let files = heddle_files::connect(&root, &access).with_context(|| format!("cannot reach {root}"))?;
        let suffix = &settings.logs.remote_suffix;
        let [.., folder] = aggregated::folders(&root, suffix, owner, application);
        let mut locations = Vec::new();
        for folder in [aggregated::older_folder(&root, suffix, owner, application), folder] {
            let names = match files.list(&folder.path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                names => names.with_context(|| format!("cannot list {folder}"))?,
            };
            // Hadoop keeps checksums beside local files, under names that start with a dot.
            let is_whole_log = |name: &&String| !name.starts_with('.') && !name.ends_with(aggregated::UNFINISHED);
            locations.extend(names.iter().filter(is_whole_log).map(|name| folder.join(name)));
        }
        locations.sort();
        Ok(Self { files, locations })
    }

    pub fn read(&self, location: &Location, visit: impl FnMut(LogEntry) -> io::Result<()>) -> Result<()> {
        let read = self.files.open(&location.path).and_then(|file| aggregated::read_logs(file.into_source(), visit));
        read.with_context(|| location.to_string())
    }
}
