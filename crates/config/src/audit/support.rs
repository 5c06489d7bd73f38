//! What becomes of each of Hadoop's keys, for the manual.

use std::collections::BTreeMap;

use super::Pattern;
use crate::finding::Severity;
use crate::{Configuration, reference};

/// A verdict and a note, both in Markdown.
type Support = (&'static str, String);

/// Covers the keys that `configuration` sets, and every other key or pattern of Hadoop's that Heddle knows. The error is
/// those that it sets and Heddle does not know.
pub fn key_support(configuration: &Configuration) -> Result<BTreeMap<String, Support>, Vec<&String>> {
    let (names, consulted) = (Vec::from_iter(configuration.positions.keys()), &configuration.consulted);
    let mut all = BTreeMap::from_iter(reference::keys().map(|(name, key)| match key.yarn_default {
        Some(_) => (name, ("different", "[Another default](configuration.md#defaults-that-differ-from-yarns)".into())),
        None => (name, ("supported", String::new())),
    }));
    all.retain(|name, _| !name.starts_with("heddle."));
    let (patterns, mut unknown) = (Pattern::all(), Vec::new());
    for &name in &names {
        let read = consulted.contains(name).then(|| ("supported", String::new()));
        match read.or_else(|| patterns.iter().find(|pattern| pattern.matches(name)).map(Pattern::support)) {
            Some(support) => drop(all.entry(name.clone()).or_insert(support)),
            None if all.contains_key(name) => {}
            None => unknown.push(name),
        }
    }
    for pattern in patterns.iter().filter(|pattern| !names.iter().any(|name| pattern.matches(name))) {
        all.entry(format!("{}{}", pattern.prefix, pattern.name)).or_insert_with(|| pattern.support());
    }
    if unknown.is_empty() { Ok(all) } else { Err(unknown) }
}

impl Pattern {
    fn support(&self) -> Support {
        let unless = format!(" unless `{}`", self.harmless.replace('|', "` or `"));
        let unless = if self.harmless.is_empty() { "" } else { &unless };
        match self.group.severity {
            Some(Severity::Error) => ("unsupported", format!("Refused{unless}: {}", self.group.why)),
            Some(_) => ("unsupported", format!("Ignored{unless}: {}", self.group.why)),
            None => ("not a daemon's", String::new()),
        }
    }
}
