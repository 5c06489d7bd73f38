//! Reads what Hadoop's commands print.

use anyhow::{Context, Result};

/// The cells of each table row whose first cell starts with `prefix`.
pub fn rows<'a>(listing: &'a str, prefix: &str) -> Vec<Vec<&'a str>> {
    let lines = listing.lines().filter(|line| line.trim_start().starts_with(prefix));
    lines.map(|line| line.split('\t').map(str::trim).collect()).collect()
}

/// The value on a report's `Name : value` line.
pub fn field<'a>(report: &'a str, name: &str) -> Result<&'a str> {
    let value = report.lines().find_map(|line| line.trim_start().strip_prefix(name)?.strip_prefix(" :"));
    Ok(value.with_context(|| format!("no {name} in: {report}"))?.trim())
}
