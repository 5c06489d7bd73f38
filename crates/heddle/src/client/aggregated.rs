//! Logs that nodes, Heddle's or stock ones, have moved to a shared file system. They are read with this user's rights.

use std::io;

use anyhow::{Context, Result};
use heddle_files::aggregated::{self, LogEntry};
use heddle_files::{Access, FileSystem, Location};
use heddle_model::settings::NodeSettings;
use heddle_model::{ApplicationId, ContainerId};

/// One application's aggregated files beneath one root.
pub struct Aggregated {
    files: Box<dyn FileSystem>,
    /// One or more from each node.
    pub locations: Vec<Location>,
}

impl Aggregated {
    /// Looks beneath each root that the site has.
    pub fn find(settings: &NodeSettings, reader: &str, owner: &str, application: ApplicationId) -> Vec<Result<Self>> {
        let access =
            Access { user: reader.to_owned(), properties: settings.file_system_properties.clone(), login: None };
        let beneath = |root: Location| {
            let files = heddle_files::connect(&root, &access).with_context(|| format!("cannot reach {root}"))?;
            Ok(Self { locations: aggregated::find(&*files, &root, owner, application)?, files })
        };
        let (own, others) = aggregated::roots(settings);
        [own].into_iter().chain(others).map(beneath).collect()
    }

    pub fn read(
        &self,
        location: &Location,
        only: Option<ContainerId>,
        visit: impl FnMut(LogEntry) -> io::Result<()>,
    ) -> Result<()> {
        let read =
            self.files.open(&location.path).and_then(|file| aggregated::read_logs(file.into_source(), only, visit));
        read.with_context(|| location.to_string())
    }
}
