//! Typed values out of a Yarnfile's `properties`, with every key that was asked for remembered to catch misspellings.

use std::str::FromStr;
use std::time::Duration;

use super::fault::{SpecFault, suggestion};
use super::spec::Properties;

/// A century: longer than any real setting, and short enough that no sum of times overflows.
const LONGEST_SECONDS: f64 = 100.0 * 365.0 * 86_400.0;

pub(super) struct Options<'a> {
    properties: &'a Properties,
    field: &'static str,
    known: Vec<&'static str>,
}

impl<'a> Options<'a> {
    pub(super) fn new(properties: &'a Properties, field: &'static str) -> Self {
        Self { properties, field, known: Vec::new() }
    }

    pub(super) fn fault(&self, key: &str, problem: impl Into<String>) -> SpecFault {
        SpecFault::new(format!("{}[{key}]", self.field), problem)
    }

    pub(super) fn text(&mut self, key: &'static str) -> Option<&'a str> {
        self.known.push(key);
        self.properties.get(key).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub(super) fn list(&mut self, key: &'static str) -> Vec<String> {
        let items = self.text(key).unwrap_or_default().split(',').map(str::trim);
        items.filter(|item| !item.is_empty()).map(String::from).collect()
    }

    /// The value as `read` takes it; `expected` says what that is.
    pub(super) fn read<T>(
        &mut self,
        key: &'static str,
        expected: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, SpecFault> {
        let Some(text) = self.text(key) else { return Ok(None) };
        read(text).map(Some).ok_or_else(|| self.fault(key, format!("expected {expected}, found {text:?}")))
    }

    pub(super) fn number<T: FromStr>(&mut self, key: &'static str) -> Result<Option<T>, SpecFault> {
        self.read(key, "a whole number in range", |text| text.parse().ok())
    }

    /// A limit, where zero and negative numbers mean that there is none.
    pub(super) fn limit(&mut self, key: &'static str) -> Result<Option<u32>, SpecFault> {
        Ok(self.number::<i32>(key)?.and_then(|value| u32::try_from(value).ok()).filter(|&value| value > 0))
    }

    pub(super) fn flag(&mut self, key: &'static str) -> Result<Option<bool>, SpecFault> {
        self.read(key, "true or false", |text| text.to_ascii_lowercase().parse().ok())
    }

    pub(super) fn seconds(&mut self, key: &'static str) -> Result<Option<Duration>, SpecFault> {
        self.read(key, "a number of seconds", |text| {
            text.parse().ok().filter(|seconds| (0.0..LONGEST_SECONDS).contains(seconds)).map(Duration::from_secs_f64)
        })
    }

    pub(super) fn choice<T: Copy>(&mut self, key: &'static str, choices: &[(&str, T)]) -> Result<Option<T>, SpecFault> {
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        self.read(key, &words.join(" or "), |text| {
            choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|(_, value)| *value)
        })
    }

    /// Refuses a key that nobody asked for, if it starts with `prefix` or is a near miss of one that was asked for.
    pub(super) fn refuse_unknown(self, prefix: &str) -> Result<(), SpecFault> {
        for key in self.properties.keys().filter(|key| !self.known.contains(&key.as_str())) {
            let suggestion = suggestion(key, self.known.iter().copied());
            if key.starts_with(prefix) || !suggestion.is_empty() {
                return Err(self.fault(key, format!("unknown property{suggestion}")));
            }
        }
        Ok(())
    }
}
