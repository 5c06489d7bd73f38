//! Configuration folders as sites write them.

mod access;
mod availability;
mod files;
mod generated;
mod hosts;
mod kerberos;
mod queues;
#[cfg(feature = "shared-data")]
mod real_sites;
mod unread;
mod values;

use std::fs;
use std::path::Path;

use heddle_config::{Configuration, Ports, Surroundings, site_file_text};
use heddle_model::settings::Settings;
use tempfile::TempDir;

/// A configuration folder. The first property of each file is on line 2, and the others follow one to a line.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().expect("a temporary folder"))
    }

    fn yarn(properties: &[(&str, &str)]) -> Self {
        Self::new().site("yarn-site.xml", properties)
    }

    fn site(self, name: &str, properties: &[(&str, &str)]) -> Self {
        self.file(name, site_file_text(properties.iter().copied()))
    }

    fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().expect("a file has a parent")).expect("a folder");
        fs::write(path, content).expect("a file");
        self
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn load(&self) -> Configuration {
        let variables = [("SET", "7"), ("EMPTY", ""), ("HADOOP_HOME", "/opt/hadoop")];
        let variables = variables.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        let surroundings = Surroundings { variables, user: "ada".to_owned(), memory_mb: 10_000, processors: 4 };
        Configuration::load(Some(self.path()), &surroundings, Ports::Configured)
    }

    /// Each finding, with file names relative to the folder.
    fn findings(&self) -> Vec<String> {
        let prefix = format!("{}/", self.path().display());
        self.load().findings.iter().map(|finding| finding.to_string().replace(&prefix, "")).collect()
    }

    /// The settings of a folder about which there is nothing to say.
    #[track_caller]
    fn settings(&self) -> Settings {
        self.finds(&[])
    }

    /// Asserts that there is one finding that starts with each of `starts`, in order, and no other.
    #[track_caller]
    fn finds(&self, starts: &[&str]) -> Settings {
        let findings = self.findings();
        let is_as_expected = findings.iter().zip(starts).all(|(finding, start)| finding.starts_with(start));
        assert!(is_as_expected && findings.len() == starts.len(), "expected {starts:#?}\nfound {findings:#?}");
        self.load().settings
    }
}
