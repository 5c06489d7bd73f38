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
    keys: Vec<Word>,
    queue_keys: Vec<Word>,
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
        let queue_keys = FIELDS.iter().map(|field| field.key.name).chain(FURTHER_KEYS.iter().map(|key| key.0));
        Self {
            keys: fixed_key_names().into_iter().chain(renamed).chain(unread_keys).map(Word::new).collect(),
            queue_keys: queue_keys.map(Word::new).collect(),
            queue_paths,
            suggestions: 0,
        }
    }

    /// What to say of a key that nothing knows. Other programs' keys are left alone unless one is a slip from ours.
    pub fn complaint(&mut self, key: &str) -> Option<String> {
        let suggest = |meant: &str| format!("unknown key; did you mean {meant}?");
        if !key.starts_with("yarn.") && !key.starts_with("heddle.") {
            return nearest(&key.to_ascii_lowercase(), &self.keys, 2)
                .filter(|meant| key.is_ascii() && is_ours(meant))
                .map(suggest);
        }
        self.suggestions += 1;
        if self.suggestions > MAX_SUGGESTIONS {
            return Some("unknown key".to_owned());
        }
        let of_queue = key.strip_prefix(KEY_PREFIX).and_then(|rest| self.queue_complaint(rest.strip_prefix('.')?));
        let meant = || nearest(key, &self.keys, tolerance(key) - 1).map(suggest);
        Some(of_queue.or_else(meant).unwrap_or_else(|| "unknown key".to_owned()))
    }

    /// For `rest`, which follows the capacity scheduler's prefix.
    fn queue_complaint(&self, rest: &str) -> Option<String> {
        let suggest = |meant: String| format!("unknown key; did you mean {KEY_PREFIX}.{meant}?");
        let names = || self.queue_keys.iter().map(|word| &word.text);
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
            let by_label = ["capacity", "maximum-capacity", "maximum-am-resource-percent"].map(Word::new);
            let meant = nearest(name, &by_label, tolerance(name))?;
            return Some(suggest(format!("{path}.accessible-node-labels.{label}.{meant}")));
        }
        match property.split_once('.') {
            Some((child, _))
                if names().any(|name| property.ends_with(&format!(".{name}"))) && !child.contains("-creation") =>
            {
                Some(format!("there is no queue {path}.{child}: {KEY_PREFIX}.{path}.queues does not list it"))
            }
            _ => {
                nearest(property, &self.queue_keys, tolerance(property)).map(|meant| suggest(format!("{path}.{meant}")))
            }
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
    (text.len() / 5).clamp(4, 20)
}

/// A name, made ready to be compared with many.
struct Word {
    text: String,
    /// With `max` and `min` for their long forms, as YARN's keys spell them both ways.
    short: String,
    /// How often each letter occurs in that. Letters share places, which only weakens the bound that these give.
    counts: [u8; 32],
}

impl Word {
    fn new(text: impl Into<String>) -> Self {
        let (text, mut counts) = (text.into(), [0_u8; 32]);
        let short = text.replace("maximum", "max").replace("minimum", "min");
        for place in short.chars().map(|letter| letter as usize % 32) {
            counts[place] = counts[place].saturating_add(1);
        }
        Self { text, short, counts }
    }

    /// `None` above `tolerance`. Counting edits is quadratic, and the letters alone rule out nearly every pair.
    fn distance(&self, other: &Self, tolerance: usize) -> Option<usize> {
        let surplus = |one: &Self, other: &Self| -> usize {
            one.counts.iter().zip(other.counts).map(|(own, others)| usize::from(own.saturating_sub(others))).sum()
        };
        let may_be_near = surplus(self, other).max(surplus(other, self)) <= tolerance;
        may_be_near.then(|| strsim::osa_distance(&self.short, &other.short)).filter(|distance| *distance <= tolerance)
    }
}

/// The first of those that are nearest.
fn nearest<'known>(text: &str, known: &'known [Word], mut tolerance: usize) -> Option<&'known str> {
    let (word, mut best) = (Word::new(text), None);
    for candidate in known {
        match word.distance(candidate, tolerance) {
            Some(0) => return Some(&candidate.text),
            Some(distance) => (best, tolerance) = (Some(&*candidate.text), distance - 1),
            None => {}
        }
    }
    best
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn no_near_pair_is_ruled_out_by_its_letters(one in "[abcAé.]{0,8}", other in "[abcAé.]{0,8}", most in 0..6_usize) {
            let counted = Some(strsim::osa_distance(&one, &other)).filter(|distance| *distance <= most);
            prop_assert_eq!(Word::new(one).distance(&Word::new(other), most), counted);
        }
    }
}
