//! What reading a configuration has to say about it.

use std::fmt::{self, Write};
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

/// A place in a file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Position {
    pub file: Arc<Path>,
    /// From 1. Absent where the whole file is meant.
    pub line: Option<u32>,
}

impl Position {
    pub(crate) fn whole(file: &Path) -> Self {
        Self { file: file.into(), line: None }
    }

    pub(crate) fn at_line(&self, line: impl TryInto<u32>) -> Self {
        Self { file: Arc::clone(&self.file), line: line.try_into().ok() }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.file.display())?;
        self.line.map_or(Ok(()), |line| write!(formatter, ":{line}"))
    }
}

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The daemons that it concerns do not start.
    Error,
    /// Probably a mistake.
    Warning,
    /// A real setting that has no effect here.
    Ignored,
}

/// Which daemons a finding concerns. A node may serve a stock manager, so the manager's faults do not stop it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Daemons {
    Manager,
    Node,
    Both,
}

impl Daemons {
    pub fn overlaps(self, other: Self) -> bool {
        self == other || self == Self::Both || other == Self::Both
    }
}

/// One thing that is wrong, doubtful or ignored.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    pub severity: Severity,
    /// Absent where no file is involved, as when a default is at fault.
    #[serde(flatten)]
    pub position: Option<Position>,
    pub key: Option<String>,
    pub message: String,
    pub daemons: Daemons,
}

/// `FILE:LINE: error: KEY: message`, on one line whatever the files hold.
impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.position.as_ref().map(|position| format!("{position}: ")).unwrap_or_default();
        let key = self.key.as_ref().map(|key| format!("{key}: ")).unwrap_or_default();
        let severity = match self.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
            Severity::Ignored => "ignored",
        };
        format!("{place}{severity}: {key}{}", self.message).chars().try_for_each(|letter| match letter.is_control() {
            true => write!(formatter, "{}", letter.escape_default()),
            false => formatter.write_char(letter),
        })
    }
}

/// Why a file cannot be used at all.
#[derive(Debug, thiserror::Error)]
#[error("{position}: {message}")]
pub struct Fault {
    pub position: Position,
    pub message: String,
}

/// A site's text in a message: quoted, and cut short if it is long.
pub(crate) fn quoted(text: &str) -> String {
    const LONGEST: usize = 120;
    let text = text.trim();
    match text.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("`{}...`", &text[..end]),
        None => format!("`{text}`"),
    }
}
