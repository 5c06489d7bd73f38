//! Output for people. Names, diagnostics and logs are other users' text, and must not drive the reader's terminal.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};

pub use comfy_table::Cell;
use comfy_table::{Attribute, Color, ColumnConstraint, ContentArrangement, Row, Table, Width, presets};
use serde::ser::{Error, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// `text` with every character that a terminal would act on written out, except line feeds and tabs.
pub fn plain(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        let reorders_text = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders_text || character.is_control() && !matches!(character, '\n' | '\t') {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// A cell of one line of anyone's text.
pub fn cell(text: impl ToString) -> Cell {
    Cell::new_owned(plain(text.to_string().trim_end()).replace(['\n', '\t'], " "))
}

/// A state's name, in the colour of what it means.
pub fn state_cell(state: &str) -> Cell {
    match state {
        "RUNNING" | "READY" | "STABLE" => cell(state).fg(Color::Green),
        "FAILED" | "UNHEALTHY" | "LOST" => cell(state).fg(Color::Red),
        "SUCCEEDED" | "FINISHED" | "KILLED" | "STOPPED" | "SHUTDOWN" | "DECOMMISSIONED" => cell(state),
        _ => cell(state).fg(Color::Yellow),
    }
}

/// A table with one line for each row. It fits a terminal, and is whole and colourless in a pipe.
pub struct Listing(Table);

impl Listing {
    pub fn new<'a>(headers: impl IntoIterator<Item = &'a str>) -> Self {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_truncation_indicator("…");
        table.set_header(one_line(headers.into_iter().map(|name| Cell::new(name).add_attribute(Attribute::Bold))));
        for column in table.column_iter_mut() {
            column.set_padding((0, 2)).set_constraint(ColumnConstraint::ContentWidth);
        }
        if let Some(width) = table.width() {
            table.set_width(width).set_content_arrangement(ContentArrangement::Dynamic);
        }
        if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
            table.force_no_tty();
        }
        Self(table)
    }

    /// Lets these columns be cut short in a narrow terminal. The others are always whole.
    #[must_use]
    pub fn shrinking(mut self, headers: &[&str]) -> Self {
        let names: Vec<_> = self.0.header().into_iter().flat_map(Row::cell_iter).map(Cell::content).collect();
        for (column, _) in self.0.column_iter_mut().zip(names).filter(|(_, name)| headers.contains(&&**name)) {
            column.set_delimiter('\0').set_constraint(ColumnConstraint::LowerBoundary(Width::Fixed(7)));
        }
        self
    }

    /// Whether the output is a terminal of fewer columns.
    pub fn is_narrower_than(&self, columns: u16) -> bool {
        self.0.width().is_some_and(|width| width < columns)
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) -> &mut Self {
        self.0.add_row(one_line(cells));
        self
    }

    pub fn text(&self) -> String {
        self.0.trim_fmt()
    }

    pub fn print(&self) -> io::Result<()> {
        writeln!(io::stdout().lock(), "{}", self.text())
    }
}

fn one_line(cells: impl IntoIterator<Item = Cell>) -> Row {
    let mut row = Row::from(cells);
    row.max_height(1);
    row
}

/// Anyone's text, broken between words to fit a terminal.
pub fn wrapped(text: &str) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic).add_row([cell(text)]);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 0)));
    table.trim_fmt()
}

pub fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    print_json_text(serde_json::to_string_pretty(value)?)
}

/// The records of one of YARN's listings, `{"apps":{"app":[..]}}`. They are parsed one at a time, to save memory.
pub fn print_records(listing: BTreeMap<String, BTreeMap<String, Vec<Box<RawValue>>>>) -> anyhow::Result<()> {
    let records = listing.into_values().flat_map(BTreeMap::into_values).flatten();
    let mut text = Vec::new();
    serde_json::Serializer::pretty(&mut text).collect_seq(records.map(Record))?;
    print_json_text(String::from_utf8(text)?)
}

struct Record(Box<RawValue>);

impl Serialize for Record {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<Value>(self.0.get()).map_err(Error::custom)?.serialize(serializer)
    }
}

fn print_json_text(text: String) -> anyhow::Result<()> {
    // JSON escapes only the oldest control characters.
    let text = if io::stdout().is_terminal() { plain(&text) } else { text };
    Ok(writeln!(io::stdout().lock(), "{text}")?)
}

/// Whether the reader went away, as `head` does. That is no failure.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_are_shown_and_not_obeyed() {
        assert_eq!(plain("a\x1b[2J\u{9b}\r\u{202e}é\tb\r\n"), "a\\u{1b}[2J\\u{9b}\\r\\u{202e}é\tb\n");
        assert_eq!(cell("two\nlines\n").content(), "two lines");
    }

    #[test]
    fn only_the_named_columns_give_way() {
        let mut listing = Listing::new(["ID", "NAME"]).shrinking(&["NAME"]);
        listing.0.force_no_tty().set_width(30).set_content_arrangement(ContentArrangement::Dynamic);
        listing.row([cell("application_1_0001"), cell("a long name for a job")]);
        assert_eq!(listing.text(), "ID                  NAME\napplication_1_0001  a long …");
    }
}
