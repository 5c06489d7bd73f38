//! A node's settings: its declared keys, its size and its managers.

use heddle_model::settings::format::{FACTOR, FLAG, OPTIONAL_AMOUNT, OPTIONAL_MEGABYTES};
use heddle_model::settings::{Address, ManagerSettings, NodeSettings};
use heddle_model::{Resource, Scheme, settings};

use crate::finding::{Daemons, Severity, quoted};
use crate::reader::Reader;
use crate::resources::{QUANTITY, ResourceTypes, TYPES_KEY};

const CUSTOM_PREFIX: &str = "yarn.nodemanager.resource-type.";
const SERVICES_KEY: &str = "yarn.nodemanager.aux-services";
/// Takes the place of `yarn.resourcemanager.connect.retry-interval.ms` for nodes.
const RECONNECT_KEY: &str = "yarn.nodemanager.resourcemanager.connect.retry-interval.ms";
const BUILT_IN_SERVICE: &str = "mapreduce_shuffle";
/// YARN's size for a node that is neither configured nor measured.
const UNMEASURED: Resource = Resource::new(8192, 8);

settings! {
    /// How much a node offers.
    pub struct SizeKeys {
        /// Memory for containers; -1 measures it. Other types are set by `yarn.nodemanager.resource-type.TYPE`.
        memory_mb: Option<u64> = OPTIONAL_MEGABYTES("yarn.nodemanager.resource.memory-mb", "-1"),
        /// Virtual cores for containers; -1 counts the logical processors.
        vcores: Option<u64> = OPTIONAL_AMOUNT("yarn.nodemanager.resource.cpu-vcores", "-1"),
        /// Whether sizes that are not set come from the machine and the daemon's cgroup, or are 8192 MB and 8 vcores.
        detect: bool = FLAG("yarn.nodemanager.resource.detect-hardware-capabilities", "true", yarn "false"),
        /// Measured memory that is not offered; -1 keeps back a fifth.
        reserved_mb: Option<u64> = OPTIONAL_MEGABYTES("yarn.nodemanager.resource.system-reserved-memory-mb", "-1"),
        /// Virtual cores for each processor counted.
        vcores_per_processor: f64 = FACTOR("yarn.nodemanager.resource.pcores-vcores-multiplier", "1.0"),
    }
}

pub fn read(reader: &mut Reader<'_>, manager: &ManagerSettings, types: &ResourceTypes) -> NodeSettings {
    let managers = match &manager.availability {
        Some(several) if !several.managers.is_empty() => {
            several.managers.iter().map(|one| one.tracker_address.clone()).collect()
        }
        _ => vec![manager.tracker_address.clone()],
    };
    reader.daemons = Daemons::Node;
    if !managers.iter().all(Address::is_loopback) {
        reader.properties.defaults.insert("yarn.nodemanager.hostname", "0.0.0.0");
    }
    if reader.is_set("yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage") {
        reader.properties.defaults.insert("heddle.node.disk.ample-free-mb", "-1");
    }
    let mut node = NodeSettings::read(reader);
    node.managers = managers;
    node.failover_patience = manager.availability.as_ref().map(|several| several.zookeeper.timeout);
    if manager.scheme == Scheme::Https {
        node.web_address = node.https_address.clone();
    }
    node.capacity = capacity(reader, node.containment.cpu_percent, types);
    if let Some(ceiling) = reader.get(RECONNECT_KEY, &settings::format::INTERVAL_MILLISECONDS) {
        node.reconnect_ceiling = ceiling;
    }
    crate::logs::complete(reader, &mut node.logs);
    node.health.script = node.health.script.map(|script| reader.folder.join(script));
    for service in node.auxiliary_services.extract_if(.., |service| service != BUILT_IN_SERVICE) {
        let message =
            format!("{} is a Java service that is not built in; containers that need it fail", quoted(&service));
        reader.report(Severity::Warning, SERVICES_KEY, message);
    }
    for prefix in ["fs.", "dfs.", "hadoop.", "ipc."] {
        for name in reader.properties.suffixes(prefix).into_iter().map(|suffix| format!("{prefix}{suffix}")) {
            node.file_system_properties.extend(reader.properties.lenient(&name).map(|value| (name, value)));
        }
    }
    // These reach helpers that run as users, and hold the managers' login.
    node.file_system_properties.retain(|name, _| !name.starts_with("hadoop.zk."));
    node
}

fn capacity(reader: &mut Reader<'_>, cpu_percent: f64, types: &ResourceTypes) -> Resource {
    let keys = SizeKeys::read(reader);
    let machine = reader.properties.surroundings;
    let measured = Resource::new(
        machine.memory_mb.saturating_sub(keys.reserved_mb.unwrap_or(machine.memory_mb / 5)),
        ((machine.processors as f64 * cpu_percent / 100.0 * keys.vcores_per_processor) as u64).max(1),
    );
    let unset = if keys.detect { measured } else { UNMEASURED };
    if keys.memory_mb.is_none() && unset.memory_mb == 0 {
        let message = format!("it leaves none of the machine's {} MB for containers", machine.memory_mb);
        reader.refuse("yarn.nodemanager.resource.system-reserved-memory-mb", message);
    }
    let mut capacity = Resource::new(keys.memory_mb.unwrap_or(unset.memory_mb), keys.vcores.unwrap_or(unset.vcores));
    for name in reader.properties.suffixes(CUSTOM_PREFIX) {
        let key = format!("{CUSTOM_PREFIX}{name}");
        capacity.set(&name, reader.get(&key, &QUANTITY).unwrap_or_default());
        if !types.names.contains(&name) {
            reader.report(Severity::Warning, &key, format!("nothing can ask for it until {TYPES_KEY} lists it"));
        }
    }
    capacity
}
