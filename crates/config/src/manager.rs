//! The manager's settings: its declared keys, and the files that they name.

use std::collections::BTreeMap;
use std::path::PathBuf;

use heddle_model::settings::format::{ADDRESS, AMOUNT, Format, MEGABYTES, OPTIONAL_PATH, list};
use heddle_model::settings::{Address, ManagerSettings, TRACKER_ADDRESS};
use heddle_model::{Resource, Scheme, settings};

use crate::finding::{Daemons, Severity};
use crate::hosts::{host_list, rack_table};
use crate::reader::Reader;

const TRACKER_KEY: &str = "yarn.resourcemanager.resource-tracker.address";
const SCRIPT_KEY: &str = "net.topology.script.file.name";
const TABLE_KEY: &str = "net.topology.table.file.name";
const DYNAMIC_PREFIX: &str = "yarn.resource.dynamic";

const RACK_MAPPING: Format<bool> = Format::new(
    "org.apache.hadoop.net.ScriptBasedMapping or org.apache.hadoop.net.TableMapping, as no Java class can be loaded",
    |text| match text.trim() {
        "org.apache.hadoop.net.ScriptBasedMapping" => Some(false),
        "org.apache.hadoop.net.TableMapping" => Some(true),
        _ => None,
    },
);
const NODE_IDS: Format<Vec<Address>> = Format::new("host:port, comma-separated", |text| list(text, ADDRESS.parse));

settings! {
    /// Keys that name files, or other keys.
    pub struct IndirectKeys {
        /// A file of the only hosts that may run nodes: words, or XML if its name ends in `.xml`.
        include: Option<PathBuf> = OPTIONAL_PATH("yarn.resourcemanager.nodes.include-path", ""),
        /// A file of hosts that may not run nodes. The XML form can give each a decommission timeout.
        exclude: Option<PathBuf> = OPTIONAL_PATH("yarn.resourcemanager.nodes.exclude-path", ""),
        /// Whether racks come from a script or a table.
        uses_table: bool =
            RACK_MAPPING("net.topology.node.switch.mapping.impl", "org.apache.hadoop.net.ScriptBasedMapping"),
        /// A file with a host and its rack on each line.
        table: Option<PathBuf> = OPTIONAL_PATH("net.topology.table.file.name", ""),
        /// Nodes whose size is `yarn.resource.dynamic.NODE.memory` and `.vcores`, whatever they report.
        resized_nodes: Vec<Address> = NODE_IDS("yarn.resource.dynamic.nodes", ""),
    }
}

pub fn read(reader: &mut Reader<'_>, own_id: Option<&str>, scheme: Scheme) -> ManagerSettings {
    let availability = crate::availability::read(reader, own_id, |reader| read_declared(reader, scheme));
    let mut manager = ManagerSettings { availability, ..read_declared(reader, scheme) };
    reader.properties.manager_id = None;
    if manager.dns.enabled && manager.dns.domain.is_empty() {
        reader.refuse("hadoop.registry.dns.enabled", "hadoop.registry.dns.domain-name is not set");
    }
    read_files(reader, &mut manager);
    manager
}

fn read_declared(reader: &mut Reader<'_>, scheme: Scheme) -> ManagerSettings {
    // A node cannot do without these two, so their faults are its faults too.
    reader.daemons = Daemons::Node;
    if reader.get(TRACKER_KEY, &TRACKER_ADDRESS).is_none() {
        reader.get("yarn.resourcemanager.hostname", &settings::format::HOST);
    }
    reader.daemons = Daemons::Manager;
    let mut manager = ManagerSettings { scheme, ..ManagerSettings::read(reader) };
    if manager.scheme == Scheme::Https {
        manager.web_address = manager.https_address.clone();
    }
    manager
}

fn read_files(reader: &mut Reader<'_>, manager: &mut ManagerSettings) {
    let keys = IndirectKeys::read(reader);
    manager.hosts.included =
        host_list(reader, "yarn.resourcemanager.nodes.include-path", keys.include).into_keys().collect();
    manager.hosts.excluded = host_list(reader, "yarn.resourcemanager.nodes.exclude-path", keys.exclude);
    manager.node_capacities = resized_nodes(reader, &keys.resized_nodes);
    let script = manager.topology.script.take();
    if keys.uses_table {
        if script.is_some() {
            reader.report(Severity::Ignored, SCRIPT_KEY, "racks come from the table, as TableMapping is chosen");
        }
        manager.topology.table = rack_table(reader, TABLE_KEY, keys.table);
    } else {
        if keys.table.is_some() {
            let message = "set net.topology.node.switch.mapping.impl to org.apache.hadoop.net.TableMapping to use it";
            reader.report(Severity::Ignored, TABLE_KEY, message);
        }
        manager.topology.script = script.map(|script| reader.folder.join(script));
    }
}

fn resized_nodes(reader: &mut Reader<'_>, nodes: &[Address]) -> BTreeMap<String, Resource> {
    let sized = |node: &Address| {
        let [memory_key, vcores_key] = ["memory", "vcores"].map(|name| format!("{DYNAMIC_PREFIX}.{node}.{name}"));
        let (memory_mb, vcores) = (reader.get(&memory_key, &MEGABYTES), reader.get(&vcores_key, &AMOUNT));
        if let Some(missing) = [memory_key, vcores_key].iter().find(|key| !reader.is_set(key)) {
            reader.refuse(&format!("{DYNAMIC_PREFIX}.nodes"), format!("{missing} is not set"));
        }
        Some((node.to_string(), Resource::new(memory_mb?, vcores?)))
    };
    nodes.iter().filter_map(sized).collect()
}
