//! Reads a Hadoop configuration folder into typed settings.
//!
//! Every explicit setting of a daemon is obeyed or is the subject of a [`Finding`]. Reading opens only local files: no
//! host that the files name is contacted or resolved. Whether the queues add up is for the scheduler to say; its
//! complaints get their place in the files from [`Configuration::refuse`].

mod access;
mod audit;
mod availability;
mod document;
mod finding;
mod folder;
mod hosts;
mod kerberos;
mod logs;
mod manager;
mod node;
mod properties;
mod queues;
mod reader;
mod reference;
mod resources;
mod site_file;
mod surroundings;
mod tls;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

pub use audit::key_support;
pub use finding::{Daemons, Fault, Finding, Position, Severity};
use heddle_model::settings::{Property, Settings};
use properties::Properties;
use reader::Reader;
pub use reference::key_reference;
pub use site_file::{Entry, SiteFile, site_file_text};
pub use surroundings::Surroundings;

/// Where the daemons will listen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ports {
    /// Where the files say.
    Configured,
    /// On free loopback ports, whatever the files say.
    Free,
    /// Nowhere: the settings are for a client.
    Unused,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    Whole,
    Outline,
}

/// A configuration folder, read.
#[derive(Debug)]
pub struct Configuration {
    /// Fit to run a daemon on only if [`Self::refusals`] has none for it. A refused key has its default here.
    pub settings: Settings,
    /// Errors first, then in order of file and line.
    pub findings: Vec<Finding>,
    positions: BTreeMap<String, Position>,
    /// Those of them that a daemon reads.
    consulted: BTreeSet<String>,
}

impl Configuration {
    /// Reads `folder`, or gives the defaults for this machine if there is none.
    pub fn load(folder: Option<&Path>, surroundings: &Surroundings, ports: Ports) -> Self {
        Self::load_as(folder, surroundings, ports, None)
    }

    /// The same for one of several managers, where the files do not say which.
    pub fn load_as(folder: Option<&Path>, surroundings: &Surroundings, ports: Ports, manager_id: Option<&str>) -> Self {
        Self::read(folder, surroundings, ports, manager_id, Depth::Whole)
    }

    /// Enough to find the daemons and their files, at a cost that does not grow with the queues: their file is not
    /// opened, and keys that nothing reads are not judged.
    pub fn outline(folder: Option<&Path>, surroundings: &Surroundings) -> Self {
        Self::read(folder, surroundings, Ports::Unused, None, Depth::Outline)
    }

    fn read(
        folder: Option<&Path>,
        surroundings: &Surroundings,
        ports: Ports,
        manager_id: Option<&str>,
        depth: Depth,
    ) -> Self {
        let declared = reference::daemon_keys().into_iter().map(|key| (key.name, key.default));
        let defaults = declared.filter(|(_, default)| !default.is_empty());
        let defaults = defaults.chain([("hadoop.tmp.dir", "/tmp/hadoop-${user.name}")]).collect();
        let mut reader = Reader {
            properties: Properties {
                entries: BTreeMap::new(),
                defaults,
                manager_id: None,
                refused: BTreeSet::new(),
                surroundings,
            },
            folder: folder.unwrap_or(Path::new("")).to_owned(),
            daemons: Daemons::Both,
            findings: Vec::new(),
            used: BTreeSet::new(),
        };
        let broken = folder.map(|folder| folder::load(&mut reader, folder, depth)).unwrap_or_default();
        tls::load_files(&mut reader, ports);
        let from_files = reader.findings.len();
        let has_queue_file = folder.is_some_and(|folder| folder.join(folder::CAPACITY_FILE).exists());

        let access = access::read(&mut reader);
        reader.daemons = Daemons::Both;
        let types = resources::ResourceTypes::read(&mut reader);
        let mut manager = manager::read(&mut reader, manager_id, access.tls.scheme);
        manager.scheduler = queues::read(&mut reader, &types, has_queue_file);
        manager.scheduler.acls_enabled = access.acls_enabled;
        let node = node::read(&mut reader, &manager, &types);
        manager.services.file_system.clone_from(&node.default_file_system);
        let mut settings = Settings { access, manager, node, properties: shown(&reader.properties) };
        kerberos::apply(&mut settings);
        match ports {
            Ports::Configured => access::check_listeners(&mut reader, &settings),
            Ports::Free => {
                settings.manager.use_free_ports();
                settings.node.use_free_ports();
            }
            Ports::Unused => {}
        }
        let consulted = reader.used.clone();
        if depth == Depth::Whole {
            audit::report_unread(&mut reader, &settings.manager.scheduler.root);
        }

        // What follows from a file being unreadable would only hide that cause.
        let mut findings = reader.findings;
        let mut later = findings.split_off(from_files);
        later.retain(|finding| !broken.iter().any(|daemons| [finding.daemons, Daemons::Both].contains(daemons)));
        findings.append(&mut later);
        let positions = reader.properties.entries.into_iter().map(|(name, entry)| (name, entry.position)).collect();
        let mut configuration = Self { settings, findings, positions, consulted };
        configuration.order_findings();
        configuration
    }

    /// The findings that stop `daemons` from starting.
    pub fn refusals(&self, daemons: Daemons) -> impl Iterator<Item = &Finding> {
        let stops = move |finding: &&Finding| finding.severity == Severity::Error && finding.daemons.overlaps(daemons);
        self.findings.iter().filter(stops)
    }

    /// Adds a refusal that was found elsewhere, at the place where `key` is set.
    ///
    /// A key that is missing is placed at the list that declares its queue.
    pub fn refuse(&mut self, daemons: Daemons, key: &str, message: String) {
        let declaring = key.rmatch_indices('.').map(|(end, _)| format!("{}.queues", &key[..end]));
        let position = [key.to_owned()].into_iter().chain(declaring).find_map(|key| self.positions.get(&key)).cloned();
        self.findings.push(Finding {
            severity: Severity::Error,
            position,
            key: Some(key.to_owned()),
            message,
            daemons,
        });
        self.order_findings();
    }

    /// Sorts, and makes one finding of those that differ only in their daemon.
    fn order_findings(&mut self) {
        self.findings.sort();
        self.findings.dedup_by(|next, kept| {
            let is_same = *kept == Finding { daemons: kept.daemons, ..next.clone() };
            if is_same && next.daemons != kept.daemons {
                kept.daemons = Daemons::Both;
            }
            is_same
        });
    }
}

/// The properties as the `/conf` page shows them.
fn shown(properties: &Properties<'_>) -> Vec<Property> {
    let show = |entry: &Entry| Property {
        name: entry.name.clone(),
        value: properties.public(entry),
        source: entry.position.to_string(),
        is_final: entry.is_final,
    };
    properties.entries.values().map(show).collect()
}
