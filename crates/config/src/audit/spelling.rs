//! Finds the key that was probably meant.

use std::collections::BTreeSet;

use heddle_model::queue::{KEY_PREFIX, QueueSettings};

use crate::folder::RENAMED;
use crate::queues::properties::{FIELDS, FURTHER_KEYS};
use crate::reference::fixed_key_names;

/// Comparing spellings is quadratic, so only this many unknown keys of YARN's get a suggestion.
const MAX_SUGGESTIONS: usize = 200;

pub struct Speller {
    /// Keys that are read come first, and so win ties.
    keys: Vec<String>,
    queue_paths: BTreeSet<String>,
    suggestions: usize,
}

impl Speller {
    pub fn new(unread_keys: impl Iterator<Item = String>, root: &QueueSettings) -> Self {
        let renamed = RENAMED.iter().map(|(old, _)| (*old).to_owned());
        let mut queue_paths = BTreeSet::new();
        let mut unvisited = vec![(root.name.clone(), root)];
        while let Some((path, queue)) = unvisited.pop() {
            unvisited.extend(queue.children.iter().map(|child| (format!("{path}.{}", child.name), child)));
            queue_paths.insert(path);
        }
        Self {
            keys: fixed_key_names().into_iter().chain(renamed).chain(unread_keys).collect(),
            queue_paths,
            suggestions: 0,
        }
    }

    /// What to say of a key that nothing knows. Other programs' keys are left alone unless one is a slip from ours.
    pub fn complaint(&mut self, key: &str) -> Option<String> {
        let suggest = |meant: &str| format!("unknown key; did you mean {meant}?");
        let known = || self.keys.iter().map(String::as_str);
        if !key.starts_with("yarn.") && !key.starts_with("heddle.") {
            return nearest(&key.to_ascii_lowercase(), known().filter(|_| key.is_ascii()), 2)
                .filter(|meant| is_ours(meant))
                .map(suggest);
        }
        self.suggestions += 1;
        if self.suggestions > MAX_SUGGESTIONS {
            return Some("unknown key".to_owned());
        }
        let of_queue = key.strip_prefix(KEY_PREFIX).and_then(|rest| self.queue_complaint(rest.strip_prefix('.')?));
        let meant = || nearest(key, known(), tolerance(key) - 1).map(suggest);
        Some(of_queue.or_else(meant).unwrap_or_else(|| "unknown key".to_owned()))
    }

    /// For `rest`, which follows the capacity scheduler's prefix.
    fn queue_complaint(&self, rest: &str) -> Option<String> {
        let suggest = |meant: String| format!("unknown key; did you mean {KEY_PREFIX}.{meant}?");
        let names = || FIELDS.iter().map(|field| field.key.name).chain(FURTHER_KEYS.iter().map(|key| key.0));
        let Some((path, property)) = self.split(rest) else {
            let rooted = format!("root.{rest}");
            return self.split(&rooted).filter(|(path, _)| *path != "root").is_some().then(|| suggest(rooted.clone()));
        };
        if names().any(|name| name == property) {
            return Some(format!("{KEY_PREFIX}.{path}.maximum-allocation is set, and takes its place"));
        }
        if let Some((label, name)) =
            property.strip_prefix("accessible-node-labels.").and_then(|rest| rest.split_once('.'))
        {
            let meant =
                nearest(name, ["capacity", "maximum-capacity", "maximum-am-resource-percent"], tolerance(name))?;
            return Some(suggest(format!("{path}.accessible-node-labels.{label}.{meant}")));
        }
        match property.split_once('.') {
            Some((child, _))
                if names().any(|name| property.ends_with(&format!(".{name}"))) && !child.contains("-creation") =>
            {
                Some(format!("there is no queue {path}.{child}: {KEY_PREFIX}.{path}.queues does not list it"))
            }
            _ => nearest(property, names(), tolerance(property)).map(|meant| suggest(format!("{path}.{meant}"))),
        }
    }

    /// The longest configured queue that `rest` starts with, and what follows it.
    fn split<'key>(&self, rest: &'key str) -> Option<(&'key str, &'key str)> {
        let mut splits = rest.rmatch_indices('.').map(|(dot, _)| (&rest[..dot], &rest[dot + 1..]));
        splits.find(|(path, _)| self.queue_paths.contains(*path))
    }
}

fn is_ours(key: &str) -> bool {
    ["yarn.", "heddle.", "hadoop.security.", "net.topology."].iter().any(|prefix| key.starts_with(prefix))
}

fn tolerance(text: &str) -> usize {
    (text.len() / 5).max(4)
}

fn nearest<'known>(text: &str, known: impl IntoIterator<Item = &'known str>, tolerance: usize) -> Option<&'known str> {
    // YARN's keys spell these two both ways.
    let short = |text: &str| text.replace("maximum", "max").replace("minimum", "min");
    let candidates = known.into_iter().filter(|known| known.len().abs_diff(text.len()) <= tolerance);
    let scored = candidates.map(|known| (strsim::osa_distance(&short(text), &short(known)), known));
    scored.filter(|(distance, _)| *distance <= tolerance).min_by_key(|(distance, _)| *distance).map(|(_, known)| known)
}
