//! The content of a Hadoop configuration folder.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

const SCHEDULER_FILE: &str = "capacity-scheduler.xml";

/// Properties by file. A later value for a key replaces an earlier one.
#[derive(Clone, Debug, Default)]
pub struct Site {
    files: BTreeMap<&'static str, BTreeMap<String, String>>,
}

impl Site {
    pub fn set(&mut self, file: &'static str, key: &str, value: impl Display) -> &mut Self {
        self.files.entry(file).or_default().insert(key.to_owned(), value.to_string());
        self
    }

    pub fn core(&mut self, key: &str, value: impl Display) -> &mut Self {
        self.set("core-site.xml", key, value)
    }

    pub fn yarn(&mut self, key: &str, value: impl Display) -> &mut Self {
        self.set("yarn-site.xml", key, value)
    }

    /// Sets a key of `capacity-scheduler.xml`, given without its `yarn.scheduler.capacity.`.
    pub fn scheduler(&mut self, key: &str, value: impl Display) -> &mut Self {
        self.set(SCHEDULER_FILE, &format!("yarn.scheduler.capacity.{key}"), value)
    }

    /// Empties `capacity-scheduler.xml`.
    pub fn clear_scheduler(&mut self) -> &mut Self {
        self.files.remove(SCHEDULER_FILE);
        self
    }

    pub(crate) fn has_queues(&self) -> bool {
        self.files.get(SCHEDULER_FILE).is_some_and(|file| file.contains_key("yarn.scheduler.capacity.root.queues"))
    }

    /// Lays `other` over this site.
    pub(crate) fn overlay(&mut self, other: &Self) -> &mut Self {
        for (name, properties) in &other.files {
            self.files.entry(name).or_default().extend(properties.clone());
        }
        self
    }

    /// Writes the files, with the logging settings that Hadoop's programs need beside them.
    pub fn write(&self, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder)?;
        for (name, properties) in &self.files {
            let mut xml = String::from("<?xml version=\"1.0\"?>\n<configuration>\n");
            for (key, value) in properties {
                writeln!(xml, "  <property><name>{}</name><value>{}</value></property>", escape(key), escape(value))?;
            }
            xml.push_str("</configuration>\n");
            replace(&folder.join(name), &xml)?;
        }
        replace(&folder.join("log4j.properties"), include_str!("log4j.properties"))
    }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Replaces a file in one step, since a running program may be reading it.
fn replace(path: &Path, content: &str) -> Result<()> {
    let next = path.with_extension("next");
    fs::write(&next, content)
        .and_then(|()| fs::rename(&next, path))
        .with_context(|| format!("cannot write {}", path.display()))
}
