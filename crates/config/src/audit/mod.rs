//! Has something to say about each key that a file sets and nothing read.

mod catalog;
mod spelling;
mod support;

use catalog::{FOREIGN, Group, IGNORED, REFUSED};
use heddle_model::fits_wildcards;
use heddle_model::queue::QueueSettings;
use spelling::Speller;
pub use support::key_support;

use crate::finding::{Daemons, Severity, quoted};
use crate::reader::Reader;

/// One word of the catalog.
struct Pattern {
    group: &'static Group,
    prefix: &'static str,
    name: &'static str,
    harmless: &'static str,
}

impl Pattern {
    fn all() -> Vec<Self> {
        let of_group = |group: &'static Group| {
            group.keys.iter().flat_map(move |&(prefix, words)| {
                words.split_whitespace().map(move |word| {
                    let (name, harmless) = word.split_once('=').unwrap_or((word, ""));
                    Self { group, prefix, name, harmless }
                })
            })
        };
        REFUSED.iter().chain(FOREIGN).chain(IGNORED).flat_map(of_group).collect()
    }

    fn matches(&self, key: &str) -> bool {
        key.strip_prefix(self.prefix).is_some_and(|rest| fits_wildcards(self.name, rest))
    }

    fn is_harmless(&self, value: &str) -> bool {
        value.split(',').map(str::trim).filter(|item| !item.is_empty()).all(|item| {
            let own_class = item.rsplit_once('.').filter(|_| item.starts_with("org.apache.hadoop."));
            let item = own_class.map_or(item, |(_, last_name)| last_name);
            self.harmless.split('|').any(|harmless| harmless.eq_ignore_ascii_case(item))
        })
    }
}

pub fn report_unread(reader: &mut Reader<'_>, root: &QueueSettings) {
    let unread: Vec<_> =
        reader.properties.entries.keys().filter(|name| !reader.used.contains(*name)).cloned().collect();
    if unread.is_empty() {
        return;
    }
    let patterns = Pattern::all();
    let exact = patterns.iter().filter(|pattern| !pattern.name.contains('*'));
    let mut speller = Speller::new(exact.map(|pattern| format!("{}{}", pattern.prefix, pattern.name)), root);
    for key in unread {
        reader.daemons = concerned(&key);
        let Some(pattern) = patterns.iter().find(|pattern| pattern.matches(&key)) else {
            speller.complaint(&key).into_iter().for_each(|message| reader.report(Severity::Warning, &key, message));
            continue;
        };
        match pattern.group.severity {
            // A value that cannot be read might be anything, so reading it refuses it.
            Some(Severity::Error) => {
                if let Some(value) = reader.text(&key).filter(|value| !pattern.is_harmless(value)) {
                    reader.refuse(&key, format!("{}: {}", quoted(&value), pattern.group.why));
                }
            }
            Some(severity) if !pattern.is_harmless(&reader.properties.lenient(&key).unwrap_or_default()) => {
                reader.report(severity, &key, pattern.group.why);
            }
            _ => {}
        }
    }
}

fn concerned(key: &str) -> Daemons {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| key.starts_with(prefix));
    if starts(&["yarn.nodemanager.", "heddle.node.", "mapreduce.", "yarn.log-aggregation"]) {
        Daemons::Node
    } else if starts(&[
        "yarn.resourcemanager.",
        "yarn.scheduler.",
        "yarn.node-labels.",
        "yarn.federation.",
        "yarn.auth",
    ]) {
        Daemons::Manager
    } else {
        Daemons::Both
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_key_is_both_read_and_listed_as_unread() {
        let declared = crate::reference::fixed_key_names();
        for pattern in Pattern::all() {
            let key = format!("{}{}", pattern.prefix, pattern.name);
            assert!(!declared.contains(&key), "{key}");
        }
    }
}
