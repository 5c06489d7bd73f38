//! Typed reading of properties. It remembers which keys were asked for, so that the rest can be reported.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use heddle_model::settings::format::{ACL, Format};
use heddle_model::settings::{Defaults, Key, Source};

use crate::document::read_text;
use crate::finding::{Daemons, Fault, Finding, Position, Severity, quoted};
use crate::properties::Properties;
use crate::site_file::Entry;

/// Keys whose values hold braces and `${...}` of their own, in expressions, for a shell or as JSON.
const LITERAL_KEYS: [&str; 3] =
    [crate::kerberos::RULES_KEY, "yarn.nodemanager.admin-env", "yarn.scheduler.capacity.mapping-rule-json"];

pub struct Reader<'surroundings> {
    pub properties: Properties<'surroundings>,
    /// Relative paths start here.
    pub folder: PathBuf,
    /// Whom the findings from here on concern.
    pub daemons: Daemons,
    pub findings: Vec<Finding>,
    /// The names in `properties` that have been read.
    pub used: BTreeSet<String>,
}

impl Reader<'_> {
    pub fn is_set(&self, name: &str) -> bool {
        self.properties.entry(name).is_some()
    }

    /// The expanded, untrimmed value that a file gives `name`. One that cannot be meant is refused and is `None`.
    pub fn text(&mut self, name: &str) -> Option<String> {
        let entry = self.properties.entry(name)?;
        // One manager's own key overrides the common one, which is no mistake.
        self.used.extend([entry.name.clone(), name.to_owned()]);
        let (text, full_name) = (self.checked_text(entry), entry.name.clone());
        if text.is_err() && self.properties.defaults.contains_key(name) {
            self.properties.refused.insert(full_name);
        }
        text.map_err(|cause| self.refuse(name, cause)).ok()
    }

    fn checked_text(&self, entry: &Entry) -> Result<String, String> {
        if let Some(element) = &entry.stray_element {
            return Err(format!("its value holds the element <{element}>; is this a template that was not filled in?"));
        }
        let expanded = self.properties.expand(entry.value.as_deref().unwrap_or_default())?;
        if expanded.text.contains(char::REPLACEMENT_CHARACTER) {
            return Err("its value is not valid UTF-8; save the file as UTF-8".to_owned());
        }
        // A password may hold anything, and no refusal may quote it.
        if LITERAL_KEYS.contains(&entry.name.as_str()) || entry.name.ends_with("password") {
            return Ok(expanded.text);
        }
        if let Some(reference) = expanded.undefined {
            return Err(format!("{} is not defined by any key or variable", quoted(&reference)));
        }
        if let Some(marker) = template_marker(&expanded.text) {
            return Err(format!("{} is a template's marker that was not filled in", quoted(marker)));
        }
        if expanded.text.trim().split(':').next() == Some("_HOST") {
            return Err("_HOST is replaced only in Kerberos principals; 0.0.0.0 stands for this machine".to_owned());
        }
        Ok(expanded.text)
    }

    /// The value that a file gives `name`. One that is not in `format` is refused and is `None`.
    pub fn get<T>(&mut self, name: &str, format: &Format<T>) -> Option<T> {
        self.parse(name, format.expected, format.parse)
    }

    /// As `get`, with any parser.
    pub fn parse<T>(&mut self, name: &str, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let text = self.text(name)?;
        let value = parse(&text);
        if expected == ACL.expected
            && let Some(groups) = accidental_groups(&text)
        {
            let message =
                format!("the first space ends the users, so YARN and Heddle take {} for groups", quoted(groups));
            self.report(Severity::Warning, name, message);
        }
        // A blank value is how sites write "not set".
        if value.is_none() && !text.trim().is_empty() {
            self.refuse(name, format!("expected {expected}, found {}", quoted(&text)));
        }
        value
    }

    /// As `get`, with a parser that words its own refusals.
    pub fn explain<T>(&mut self, name: &str, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        parse(&self.text(name)?).map_err(|cause| self.refuse(name, cause)).ok()
    }

    /// The place and text of the file at `path`, which is the value of `name`.
    pub fn named_file(&mut self, name: &str, path: Option<PathBuf>) -> Option<(PathBuf, String)> {
        let path = self.folder.join(path?);
        let text =
            read_text(&path).map_err(|error| self.refuse(name, format!("cannot read {}: {error}", path.display())));
        Some((path, text.ok()?))
    }

    pub fn refuse(&mut self, name: &str, message: impl Into<String>) {
        self.report(Severity::Error, name, message);
    }

    /// Reports at the place where `name` is set, if it is.
    pub fn report(&mut self, severity: Severity, name: &str, message: impl Into<String>) {
        let entry = self.properties.entry(name);
        let (position, key) = (entry.map(|entry| entry.position.clone()), entry.map_or(name, Entry::written_name));
        self.push(severity, position, Some(key.to_owned()), message.into());
    }

    pub fn report_entry(&mut self, severity: Severity, entry: &Entry, message: String) {
        self.push(severity, Some(entry.position.clone()), Some(entry.written_name().to_owned()), message);
    }

    pub fn report_line(&mut self, severity: Severity, file: &Path, line: usize, message: String) {
        self.push(severity, Some(Position::whole(file).at_line(line)), None, message);
    }

    pub fn report_fault(&mut self, severity: Severity, fault: Fault) {
        self.push(severity, Some(fault.position), None, fault.message);
    }

    fn push(&mut self, severity: Severity, position: Option<Position>, key: Option<String>, message: String) {
        self.findings.push(Finding { severity, position, key, message, daemons: self.daemons });
    }
}

impl Source for Reader<'_> {
    fn value<T>(&mut self, key: &'static Key, format: &Format<T>) -> T {
        let default = |properties: &Properties<'_>| {
            let text = properties.defaults.get(key.name).unwrap_or(&key.default);
            (format.parse)(&properties.expand(text).ok()?.text.replace(char::is_whitespace, ""))
        };
        // A default fails only through a key that it refers to, which has been refused by then.
        self.get(key.name, format)
            .or_else(|| default(&self.properties))
            .unwrap_or_else(|| Defaults { keys: crate::reference::daemon_keys() }.value(key, format))
    }
}

/// The groups of an ACL whose first space looks like layout: one after a comma, or at the start of a line.
fn accidental_groups(acl: &str) -> Option<&str> {
    let (users, groups) = acl.split_once(' ')?;
    (users.ends_with([',', '\n']) && !["", "*"].contains(&groups.trim())).then_some(groups)
}

/// The first `{{name}}` or `{NAME}`.
fn template_marker(text: &str) -> Option<&str> {
    let rest = &text[text.find('{')?..];
    let inner = rest.find('}')?;
    let end = if rest[inner..].starts_with("}}") { inner + 2 } else { inner + 1 };
    let is_name =
        rest[..inner].trim_start_matches('{').chars().all(|letter| letter.is_alphanumeric() || "_-. ".contains(letter));
    is_name.then(|| &rest[..end])
}

/// A key that sets part of a `T` whose defaults are declared elsewhere.
pub struct Field<T> {
    pub key: Key,
    /// `None` if the text is not as the key expects.
    pub apply: fn(&mut T, &str) -> Option<()>,
}

impl Reader<'_> {
    /// Applies each of `fields` that a file sets, its name following `prefix`.
    pub fn apply<T>(&mut self, prefix: &str, fields: &[Field<T>], target: &mut T) {
        for field in fields {
            self.parse(&format!("{prefix}{}", field.key.name), field.key.expected, |text| (field.apply)(target, text));
        }
    }
}

/// Declares `Field`s: `"key" ("default") => path.to.field = FORMAT`, with `, wrapper` to adapt the value.
macro_rules! fields {
    ($($(#[doc = $description:literal])+
       $key:literal ($default:literal $(, yarn $yarn:literal)?) => $($field:ident).+ = $format:ident $(, $wrapper:path)?;)*
    ) => {
        &[$($crate::reader::Field {
            key: heddle_model::settings::Key {
                name: $key,
                default: $default,
                yarn_default: [$(Some($yarn),)? None][0],
                expected: $format.expected,
                description: concat!($($description),+).trim_ascii(),
            },
            apply: |target, text| ($format.parse)(text)$(.map($wrapper))?.map(|value| target.$($field).+ = value),
        },)*]
    };
}
pub(crate) use fields;
