//! Every key that is read, gathered from its declaration, and the reference that is generated from them.

use heddle_model::settings::{AccessSettings, Defaults, Key, ManagerSettings, NodeSettings};

use crate::availability::{AvailabilityKeys, ZooKeeperKeys};
use crate::manager::IndirectKeys;
use crate::node::SizeKeys;
use crate::queues::global::{self, PREEMPTION_PREFIX};
use crate::queues::placement::PlacementKeys;
use crate::queues::properties;
use crate::reader::Field;
use crate::resources::TypeKeys;

struct Section {
    title: &'static str,
    /// What the names of its keys follow.
    prefix: &'static str,
    keys: Vec<Key>,
}

const QUEUE_PREFIX: &str = "yarn.scheduler.capacity.QUEUE.";

fn declared<T>(read: impl FnOnce(&mut Defaults) -> T) -> Vec<&'static Key> {
    let mut defaults = Defaults::default();
    read(&mut defaults);
    defaults.keys
}

/// The keys whose defaults other keys may refer to.
pub fn daemon_keys() -> Vec<&'static Key> {
    declared(|source| (ManagerSettings::read(source), NodeSettings::read(source)))
}

fn keys_of<T>(fields: &'static [Field<T>]) -> impl Iterator<Item = Key> {
    fields.iter().map(|field| field.key)
}

fn sections() -> [Section; 7] {
    let section = |title, keys: Vec<&Key>| Section { title, prefix: "", keys: keys.into_iter().copied().collect() };
    let manager = |source: &mut _| (ManagerSettings::read(source), IndirectKeys::read(source));
    let mut scheduler = section("Scheduler", declared(|source| (TypeKeys::read(source), PlacementKeys::read(source))));
    scheduler.keys.extend(keys_of(global::FIELDS));
    let further = properties::FURTHER_KEYS.iter().map(|&(name, expected, default, description)| Key {
        name,
        default,
        yarn_default: None,
        expected,
        description,
    });
    [
        section("Access", declared(AccessSettings::read)),
        section("Manager", declared(manager)),
        section("Failover", declared(|source| (AvailabilityKeys::read(source), ZooKeeperKeys::read(source)))),
        section("Node", declared(|source| (SizeKeys::read(source), NodeSettings::read(source)))),
        scheduler,
        Section {
            title: "Each queue",
            prefix: QUEUE_PREFIX,
            keys: further.chain(keys_of(properties::FIELDS)).collect(),
        },
        Section { title: "Preemption", prefix: PREEMPTION_PREFIX, keys: keys_of(global::PREEMPTION_FIELDS).collect() },
    ]
}

/// Every key, with its full name. That of a queue's key has `QUEUE` in it.
pub fn keys() -> impl Iterator<Item = (String, Key)> {
    let named =
        |Section { prefix, keys, .. }| keys.into_iter().map(move |key: Key| (format!("{prefix}{}", key.name), key));
    sections().into_iter().flat_map(named)
}

/// The full names of the keys that do not belong to a queue.
pub fn fixed_key_names() -> Vec<String> {
    keys().map(|(name, _)| name).filter(|name| !name.starts_with(QUEUE_PREFIX)).collect()
}

/// Markdown: a table of the defaults that differ from YARN's, then one of keys for each part of the product.
pub fn key_reference() -> String {
    let code = |text: &str| if text.is_empty() { String::new() } else { format!("`{}`", text.replace(',', ", ")) };
    let sections = sections();
    let mut lines = vec!["## Defaults that differ from YARN's\n\n| Key | Heddle | YARN |\n|---|---|---|".to_owned()];
    for key in sections.iter().flat_map(|section| &section.keys) {
        let Some(yarn) = key.yarn_default else { continue };
        let own = if key.default.is_empty() { "unset".to_owned() } else { code(key.default) };
        let yarn = if yarn.contains(' ') { yarn.to_owned() } else { code(yarn) };
        lines.push(format!("| `{}` | {own} | {yarn} |", key.name));
    }
    lines.push("\n## Keys".to_owned());
    for Section { title, prefix, keys } in &sections {
        lines.push(format!("\n### {title}\n"));
        if !prefix.is_empty() {
            lines.push(format!("These follow `{prefix}`\n"));
        }
        lines.push("| Key | Default | Value | Meaning |\n|---|---|---|---|".to_owned());
        lines.extend(keys.iter().map(|key| {
            format!(
                "| `{}` | {} | {} | {} |",
                key.name,
                code(key.default),
                key.expected.replace('*', "`*`"),
                key.description
            )
        }));
    }
    lines.join("\n") + "\n"
}
