//! All files' properties in one namespace, and the expansion of `${...}` in their values.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Bound, Range};

use crate::site_file::Entry;
use crate::surroundings::Surroundings;

/// Hadoop stops at 20.
const MAX_SUBSTITUTIONS: usize = 100;
const MAX_EXPANDED_BYTES: usize = 4 << 20;

pub struct Properties<'surroundings> {
    pub entries: BTreeMap<String, Entry>,
    /// What a reference to a key that no file sets expands to.
    pub defaults: BTreeMap<&'static str, &'static str>,
    /// Under high availability, the manager whose `KEY.<id>` stands for `KEY`.
    pub manager_id: Option<String>,
    /// Keys whose values were refused. References to them get their defaults, so that one fault is reported once.
    pub refused: BTreeSet<String>,
    pub surroundings: &'surroundings Surroundings,
}

/// A value with its references replaced.
pub struct Expanded {
    pub text: String,
    /// The first reference that nothing defines. Like Hadoop, expansion leaves it as written.
    pub undefined: Option<String>,
    /// Whether a secret or one of the daemon's environment variables went into it.
    pub is_private: bool,
}

impl Properties<'_> {
    pub fn entry(&self, name: &str) -> Option<&Entry> {
        let own = self.manager_id.as_ref().and_then(|id| self.entries.get(&format!("{name}.{id}")));
        own.or_else(|| self.entries.get(name))
    }

    /// What follows `prefix` in each name that starts with it.
    pub fn suffixes(&self, prefix: &str) -> Vec<String> {
        let from_prefix = self.entries.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from_prefix.map_while(|(name, _)| name.strip_prefix(prefix)).map(str::to_owned).collect()
    }

    /// The value of a key that is only passed on or shown, expanded as far as it can be.
    pub fn lenient(&self, name: &str) -> Option<String> {
        let written = self.entries.get(name)?.value.as_ref()?;
        Some(self.expand(written).map_or_else(|_| written.clone(), |expanded| expanded.text))
    }

    /// A value as anyone may see it: a secret is hidden, and references that would reveal one stay as written.
    pub fn public(&self, entry: &Entry) -> String {
        let written = entry.value.clone().unwrap_or_default();
        match self.expand(&written) {
            _ if names_secret(&entry.name) || names_secret(&written) && written.contains('=') => {
                "<redacted>".to_owned()
            }
            Ok(expanded) if !expanded.is_private => expanded.text,
            _ => written,
        }
    }

    /// The error says which limit was passed.
    pub fn expand(&self, text: &str) -> Result<Expanded, String> {
        let (mut text, mut is_private) = (text.to_owned(), false);
        for _ in 0..=MAX_SUBSTITUTIONS {
            let Some(reference) = first_reference(&text) else {
                return Ok(Expanded { text, undefined: None, is_private });
            };
            let name = &text[reference.start + 2..reference.end - 1];
            let Some(value) = self.resolve(name) else {
                return Ok(Expanded { undefined: Some(text[reference].to_owned()), text, is_private });
            };
            is_private |= name.starts_with("env.") || names_secret(name);
            text.replace_range(reference, &value);
            if text.len() > MAX_EXPANDED_BYTES {
                return Err(format!("its value expands past the limit of {} MiB", MAX_EXPANDED_BYTES >> 20));
            }
        }
        Err(format!("its value refers to itself, or needs more than the limit of {MAX_SUBSTITUTIONS} substitutions"))
    }

    fn resolve(&self, name: &str) -> Option<String> {
        let outside = match name.strip_prefix("env.") {
            Some(expression) => self.variable(expression),
            None => self.surroundings.system_property(name),
        };
        outside
            .or_else(|| self.entry(name).filter(|entry| !self.refused.contains(&entry.name))?.value.clone())
            .or_else(|| self.defaults.get(name).map(|&default| default.to_owned()))
    }

    /// `NAME`, `NAME-fallback` (if unset) or `NAME:-fallback` (if unset or empty).
    fn variable(&self, expression: &str) -> Option<String> {
        let value = |name| self.surroundings.variables.get(name).map(String::as_str);
        let Some((name, fallback)) = expression.split_once('-') else { return value(expression).map(str::to_owned) };
        let set = match name.strip_suffix(':') {
            Some(name) => value(name).filter(|value| !value.is_empty()),
            None => value(name),
        };
        Some(set.unwrap_or(fallback).to_owned())
    }
}

/// The first `${name}` with no `$` or space in its name, which makes nested references expand from the inside.
fn first_reference(text: &str) -> Option<Range<usize>> {
    text.match_indices("${").find_map(|(start, _)| {
        let name = &text[start + 2..];
        let length = name.find(['}', '$', ' ']).filter(|&length| length > 0 && name[length..].starts_with('}'))?;
        Some(start..start + length + 3)
    })
}

fn names_secret(name: &str) -> bool {
    const SIGNS: [&str; 7] = ["secret", "password", "passwd", "credential", "private", ".key.", ".sas."];
    let name = name.to_ascii_lowercase();
    SIGNS.iter().any(|sign| name.contains(sign))
        || ["key", "token", "pass", "zk-auth", "zk.auth"].iter().any(|sign| name.ends_with(sign))
}
