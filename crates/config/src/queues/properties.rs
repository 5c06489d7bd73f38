//! What can be set for one queue, or in a template.

use std::collections::BTreeSet;

use heddle_model::queue::{LabelAccess, Ordering, PartitionSettings, PriorityAcl, QueueProperties};
use heddle_model::settings::format::{ACL, FLAG, Format, NAMES, OPTIONAL_AMOUNT, OPTIONAL_MEGABYTES, TEXT, whole};
use heddle_model::{Acl, Resource};

use super::amounts::{self, CAPACITY_FORM, SIZE_FORM};
use super::global::{INTEGER, LIMIT, NUMBER, warn_of_share_above_one};
use crate::reader::{Field, Reader, fields};
use crate::resources::ResourceTypes;

const STOPPED: Format<bool> =
    Format::new("RUNNING or STOPPED", |text| match text.trim().to_ascii_uppercase().as_str() {
        "RUNNING" => Some(false),
        "STOPPED" => Some(true),
        _ => None,
    });
const LABELS: Format<LabelAccess> = Format::new("labels, comma-separated; or *", |text| {
    let labels = (NAMES.parse)(text)?;
    Some(if labels.iter().any(|label| label == "*") { LabelAccess::All } else { LabelAccess::Only(labels) })
});
const ORDERING: Format<Ordering> =
    Format::new("fifo or fair for a leaf, utilization or priority-utilization for a parent", |text| {
        match text.trim() {
            "fifo" => Some(Ordering::Fifo),
            "fair" => Some(Ordering::Fair),
            "utilization" => Some(Ordering::Utilization),
            "priority-utilization" => Some(Ordering::PriorityUtilization),
            _ => None,
        }
    });
const PRIORITY_ACLS: Format<Vec<PriorityAcl>> =
    Format::new("[user=NAMES group=NAMES max_priority=N default_priority=N], repeated; or *", |text| {
        let entries = text.split_inclusive(']').map(|entry| entry.trim().trim_start_matches(',').trim_start());
        if text.trim() == "*" {
            Some(Vec::new())
        } else {
            entries.filter(|entry| !entry.is_empty()).map(priority_acl).collect()
        }
    });

pub const FIELDS: &[Field<QueueProperties>] = fields! {
    /// A stopped queue takes no new applications.
    "state" ("RUNNING") => stopped = STOPPED, Some;
    /// The labelled partitions that the queue may use. Inherited.
    "accessible-node-labels" ("") => accessible_labels = LABELS, Some;
    /// The partition of asks that name none.
    "default-node-label-expression" ("") => default_label = TEXT, Some;
    /// The share of the queue that each active user is sure of.
    "minimum-user-limit-percent" ("") => minimum_user_limit_percent = NUMBER, Some;
    /// The multiple of the queue's capacity that one user may hold; -1 for any.
    "user-limit-factor" ("") => user_limit_factor = NUMBER, Some;
    /// The most applications, running or waiting. More are rejected.
    "maximum-applications" ("") => maximum_applications = LIMIT;
    /// The most applications that run at once. More wait.
    "max-parallel-apps" ("") => maximum_parallel_applications = LIMIT;
    /// The order of applications in a leaf, or of children in a parent.
    "ordering-policy" ("") => ordering = ORDERING, Some;
    /// The queue's rank among its siblings under `priority-utilization`.
    "priority" ("0") => priority = INTEGER, Some;
    /// The priority of applications that ask for none.
    "default-application-priority" ("0") => default_application_priority = INTEGER, Some;
    /// Seconds after which an application is killed. Inherited.
    "maximum-application-lifetime" ("-1") => maximum_lifetime_seconds = OPTIONAL_AMOUNT;
    /// The lifetime, in seconds, of applications that ask for none. Inherited.
    "default-application-lifetime" ("-1") => default_lifetime_seconds = OPTIONAL_AMOUNT;
    /// Who may submit here and below. Everyone, for `root`.
    "acl_submit_applications" ("") => submit_acl = ACL, Some;
    /// Who may kill and move applications here and below. Everyone, for `root`.
    "acl_administer_queue" ("") => administer_acl = ACL, Some;
    /// Who may ask for which priorities.
    "acl_application_max_priority" ("*") => priority_acls = PRIORITY_ACLS;
    /// Whether the queue's containers are safe from other queues. Inherited.
    "disable_preemption" ("false") => preemption_disabled = FLAG, Some;
    /// Whether the queue's containers are safe from each other. Inherited.
    "intra-queue-preemption.disable_preemption" ("false") => intra_queue_preemption_disabled = FLAG, Some;
    /// Whether an auto-created queue is removed once it has been empty for a while.
    "auto-queue-creation-v2.queue-auto-removal.enable" ("true") => auto_removal = FLAG, Some;
};

/// A queue's other keys, which take more than a format to read: name, form, default and description.
pub const FURTHER_KEYS: &[(&str, &str, &str, &str)] = &[
    ("queues", NAMES.expected, "", "The queue's children."),
    ("capacity", CAPACITY_FORM, "", "The guarantee. For a label: `accessible-node-labels.LABEL.capacity`."),
    ("maximum-capacity", CAPACITY_FORM, "-1", "The most that the queue may use. Also by label."),
    ("maximum-am-resource-percent", NUMBER.expected, "", "The fraction that masters may use. Also by label."),
    ("maximum-allocation", SIZE_FORM, "", "The largest container. Inherited."),
    ("maximum-allocation-mb", OPTIONAL_MEGABYTES.expected, "-1", "Its memory, if `maximum-allocation` is not set."),
    ("maximum-allocation-vcores", OPTIONAL_AMOUNT.expected, "-1", "Its vcores, likewise."),
    ("user-settings.USER.weight", NUMBER.expected, "1", "A user's limit relative to others'. Inherited."),
    ("auto-create-child-queue.enabled", FLAG.expected, "false", "Creates leaves from `leaf-queue-template.*`."),
    ("auto-create-child-queue.max-queues", "a whole number", "1000", "The most leaves created so."),
    (
        "auto-create-child-queue.fail-on-exceeding-parent-capacity",
        FLAG.expected,
        "false",
        "Rejects an application whose new leaf would get no guarantee.",
    ),
    (
        "auto-queue-creation-v2.enabled",
        FLAG.expected,
        "false",
        "Creates queues from `auto-queue-creation-v2.template.*`, `.leaf-template.*` and `.parent-template.*`. The \
         path of a template may hold `*`.",
    ),
    ("auto-queue-creation-v2.max-queues", "a whole number", "1000", "The most queues created so."),
    ("auto-queue-creation-v2.maximum-queue-depth", "a whole number", "2", "How many levels may be created."),
];

/// Reads the keys that follow `prefix`, which ends in a dot, over what `properties` holds.
pub fn read(reader: &mut Reader<'_>, types: &ResourceTypes, prefix: &str, properties: &mut QueueProperties) {
    reader.apply(prefix, FIELDS, properties);

    let label_prefix = format!("{prefix}accessible-node-labels.");
    let suffixes = reader.properties.suffixes(&label_prefix);
    let labels: BTreeSet<_> = suffixes.iter().filter_map(|suffix| Some(suffix.split_once('.')?.0)).collect();
    for label in labels.into_iter().chain([""]) {
        let prefix = if label.is_empty() { prefix.to_owned() } else { format!("{label_prefix}{label}.") };
        let mut partition = properties.partitions.remove(label).unwrap_or_default();
        read_partition(reader, types, &prefix, &mut partition);
        if partition != PartitionSettings::default() {
            properties.partitions.insert(label.to_owned(), partition);
        }
    }

    let user_prefix = format!("{prefix}user-settings.");
    for suffix in reader.properties.suffixes(&user_prefix) {
        if let Some(user) = suffix.strip_suffix(".weight") {
            let weight = reader.get(&format!("{user_prefix}{suffix}"), &NUMBER);
            properties.user_weights.extend(weight.map(|weight| (user.to_owned(), weight)));
        }
    }

    let size_key = format!("{prefix}maximum-allocation");
    properties.maximum_allocation = reader.explain(&size_key, |text| amounts::size(types, text)).unwrap_or_default();
    if properties.maximum_allocation.is_empty() {
        for (name, suffix, format) in
            [(Resource::MEMORY, "mb", OPTIONAL_MEGABYTES), (Resource::VCORES, "vcores", OPTIONAL_AMOUNT)]
        {
            let amount = reader.get(&format!("{size_key}-{suffix}"), &format).flatten();
            properties.maximum_allocation.extend(amount.map(|amount| (name.to_owned(), amount)));
        }
    }
}

fn read_partition(reader: &mut Reader<'_>, types: &ResourceTypes, prefix: &str, partition: &mut PartitionSettings) {
    for (name, capacity) in [("capacity", &mut partition.capacity), ("maximum-capacity", &mut partition.maximum)] {
        if let Some(written) = reader.explain(&format!("{prefix}{name}"), |text| amounts::capacity(types, text)) {
            *capacity = written;
        }
    }
    let share_key = format!("{prefix}maximum-am-resource-percent");
    partition.master_share = reader.get(&share_key, &NUMBER);
    warn_of_share_above_one(reader, &share_key, partition.master_share.unwrap_or_default());
}

fn priority_acl(entry: &str) -> Option<PriorityAcl> {
    let (mut users, mut groups, mut maximum, mut default_priority) = ("", "", None, None);
    for item in entry.strip_prefix('[')?.strip_suffix(']')?.split_whitespace() {
        let (name, value) = item.split_once('=')?;
        match name.to_ascii_lowercase().as_str() {
            "user" => users = value,
            "group" => groups = value,
            "max_priority" => maximum = Some(whole(value)?),
            "default_priority" => default_priority = Some(whole(value)?),
            _ => return None,
        }
    }
    Some(PriorityAcl { acl: Acl::parse(&format!("{users} {groups}")), maximum_priority: maximum?, default_priority })
}
