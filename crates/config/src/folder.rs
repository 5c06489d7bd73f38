//! The files of a configuration folder, laid over one another as Hadoop's daemons lay them.

use std::collections::BTreeSet;
use std::path::Path;

use crate::Depth;
use crate::finding::{Daemons, Fault, Position, Severity};
use crate::reader::Reader;
use crate::site_file::{Entry, SiteFile};

pub const CAPACITY_FILE: &str = "capacity-scheduler.xml";

/// Each file, who reads it, and which of YARN's daemon keys count when they are in it. Later files win.
const FILES: [(&str, Daemons, &[&str]); 8] = [
    ("core-site.xml", Daemons::Both, &[""]),
    ("hdfs-site.xml", Daemons::Both, &[]),
    ("mapred-site.xml", Daemons::Node, &[]),
    ("yarn-site.xml", Daemons::Both, &[""]),
    ("resource-types.xml", Daemons::Both, &[""]),
    ("node-resources.xml", Daemons::Node, &["yarn.nodemanager.resource-type."]),
    (CAPACITY_FILE, Daemons::Manager, &["yarn.scheduler.", "yarn.resourcemanager.monitor.capacity."]),
    ("dynamic-resources.xml", Daemons::Manager, &[]),
];

const DAEMON_PREFIXES: [&str; 6] =
    ["yarn.resourcemanager.", "yarn.nodemanager.", "yarn.scheduler.", "yarn.node-labels.", "yarn.acl.", "yarn.admin."];

/// Older or vendors' names, and the keys that they mean.
pub const RENAMED: [(&str, &str); 10] = [
    ("fs.default.name", "fs.defaultFS"),
    ("dfs.web.ugi", "hadoop.http.staticuser.user"),
    ("topology.script.file.name", "net.topology.script.file.name"),
    ("topology.node.switch.mapping.impl", "net.topology.node.switch.mapping.impl"),
    ("yarn.nodemanager.health-checker.script.timeout-ms", "yarn.nodemanager.health-checker.timeout-ms"),
    ("yarn.nodemanager.health-checker.script.interval-ms", "yarn.nodemanager.health-checker.interval-ms"),
    ("yarn.nodemanager.resource-type.memory-mb", "yarn.nodemanager.resource.memory-mb"),
    ("yarn.nodemanager.resource-type.vcores", "yarn.nodemanager.resource.cpu-vcores"),
    ("yarn.resourcemanager.display.per-user-apps", "yarn.webapp.filter-entity-list-by-user"),
    (
        "yarn.node-labels.am.default-node-label-expression",
        "yarn.resourcemanager.node-labels.am.default-node-label-expression",
    ),
];

/// Loads every file of `folder` that exists. Returns the daemons that one of their files is unreadable to.
pub fn load(reader: &mut Reader<'_>, folder: &Path, depth: Depth) -> Vec<Daemons> {
    if let Err(error) = folder.read_dir() {
        let message = format!("cannot read the configuration folder: {error}");
        reader.report_fault(Severity::Error, Fault { position: Position::whole(folder), message });
        return vec![Daemons::Both];
    }
    if !FILES.iter().any(|(name, ..)| folder.join(name).symlink_metadata().is_ok()) {
        let message = "it holds no yarn-site.xml or other file that Heddle reads, so the defaults apply".to_owned();
        reader.report_fault(Severity::Warning, Fault { position: Position::whole(folder), message });
    }
    let mut final_names = BTreeSet::new();
    let mut broken = Vec::new();
    for (name, daemons, admitted) in
        FILES.into_iter().filter(|(name, ..)| depth == Depth::Whole || *name != CAPACITY_FILE)
    {
        reader.daemons = daemons;
        match SiteFile::read(&folder.join(name)) {
            Ok(None) => {}
            Ok(Some(file)) => {
                file.oddities.into_iter().for_each(|oddity| reader.report_fault(Severity::Warning, oddity));
                for entry in file.entries {
                    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| entry.name.starts_with(prefix));
                    if starts(&DAEMON_PREFIXES) && !starts(admitted) {
                        let message =
                            format!("YARN's daemons do not read this key from {name}; move it to yarn-site.xml");
                        reader.report_entry(Severity::Warning, &entry, message);
                    } else {
                        lay(reader, entry, &mut final_names);
                    }
                }
            }
            Err(fault) => {
                reader.report_fault(Severity::Error, fault);
                broken.push(daemons);
            }
        }
    }
    broken
}

/// Loads the lists of `hadoop-policy.xml`, which count only while `hadoop.security.authorization` is true.
pub fn load_policy(reader: &mut Reader<'_>) {
    match SiteFile::read(&reader.folder.join("hadoop-policy.xml")) {
        Ok(file) => {
            let lists =
                file.into_iter().flat_map(|file| file.entries).filter(|entry| entry.name.starts_with("security."));
            lists.for_each(|entry| lay(reader, entry, &mut BTreeSet::new()));
        }
        Err(fault) => reader.report_fault(Severity::Error, fault),
    }
}

fn lay(reader: &mut Reader<'_>, mut entry: Entry, final_names: &mut BTreeSet<String>) {
    if let Some(&(older, current)) = RENAMED.iter().find(|(old, _)| *old == entry.name) {
        (entry.name, entry.older_name) = (current.to_owned(), Some(older));
    }
    let is_locked = final_names.contains(&entry.name);
    if entry.is_final {
        final_names.insert(entry.name.clone());
    }
    let earlier = reader.properties.entries.get(&entry.name);
    if entry.value.is_none() && entry.stray_element.is_none() {
        let is_open_acl = ["yarn.admin.acl", ".root.acl_submit_applications", ".root.acl_administer_queue"];
        if earlier.is_none() && is_open_acl.iter().any(|name| entry.name.ends_with(name)) {
            let message = "an empty value sets nothing, which leaves this open to everyone; one space means nobody";
            reader.report_entry(Severity::Warning, &entry, message.to_owned());
        }
        return;
    }
    let differing = earlier.filter(|earlier| earlier.value != entry.value).map(|earlier| earlier.position.clone());
    if is_locked {
        if differing.is_some() || earlier.is_none() {
            let place = differing.map_or_else(|| "earlier".to_owned(), |position| format!("at {position}"));
            reader.report_entry(
                Severity::Warning,
                &entry,
                format!("it is marked final {place}, so this has no effect"),
            );
        }
        return;
    }
    if let Some(position) = differing.filter(|position| position.file == entry.position.file) {
        reader.report_entry(Severity::Warning, &entry, format!("this replaces another value at {position}"));
    }
    reader.properties.entries.insert(entry.name.clone(), entry);
}
