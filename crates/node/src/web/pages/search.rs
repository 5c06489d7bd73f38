//! Finding text in a log of any size, in bounded time and memory.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

use heddle_model::{Refusal, RefusalKind};
use regex::bytes::{Regex, RegexBuilder};

use crate::logs;

/// In characters.
pub const LONGEST_TEXT: usize = 200;
const CHUNK_BYTES: usize = 256 << 10;
/// How much of a line is kept on each side of the text.
const CONTEXT_BYTES: usize = 300;
const MOST_LINES: usize = 200;
const LONGEST_SEARCH: Duration = Duration::from_secs(2);

/// For a text as it is, in either case.
pub struct Search(Regex);

pub struct Findings {
    pub lines: Vec<Line>,
    /// Where a further search should start.
    pub reached: u64,
}

pub struct Line {
    pub offset: u64,
    pub bytes: Vec<u8>,
    /// Within `bytes`.
    pub found: Range<usize>,
}

impl Search {
    pub fn new(text: &str) -> Result<Self, Refusal> {
        let pattern = || RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build().ok();
        let too_long = || RefusalKind::Invalid.because(format!("a search has at most {LONGEST_TEXT} characters"));
        (text.chars().count() <= LONGEST_TEXT).then(pattern).flatten().map(Self).ok_or_else(too_long)
    }

    /// The first lines that have the text. It blocks.
    pub fn run(&self, file: &File, range: Range<u64>) -> io::Result<Findings> {
        let (began, mut lines, mut reached) = (Instant::now(), Vec::new(), range.start);
        while reached < range.end && lines.len() < MOST_LINES && began.elapsed() < LONGEST_SEARCH {
            // A match that begins in this chunk is read whole, with its context on both sides.
            let first = reached.saturating_sub(CONTEXT_BYTES as u64).max(range.start);
            let mut next = (reached - first) as usize;
            let limit = next + CHUNK_BYTES;
            let margin = LONGEST_TEXT * size_of::<char>() + CONTEXT_BYTES;
            let bytes = logs::read(file, first..range.end.min(first + (limit + margin) as u64))?;
            while lines.len() < MOST_LINES {
                let found = self.0.find_at(&bytes, next.min(bytes.len())).filter(|found| found.start() < limit);
                let Some(found) = found else {
                    next = next.max(limit);
                    break;
                };
                let is_in_line = |byte: &&u8| **byte != b'\n';
                let before = bytes[..found.start()].iter().rev().take(CONTEXT_BYTES).take_while(is_in_line).count();
                let after = bytes[found.end()..].iter().take(CONTEXT_BYTES).take_while(is_in_line).count();
                let start = found.start() - before;
                next = found.end() + after;
                let (offset, found) = (first + start as u64, before..before + found.len());
                lines.push(Line { offset, bytes: bytes[start..next].to_vec(), found });
            }
            reached = range.end.min(first + next as u64);
        }
        Ok(Findings { lines, reached })
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(16))]

        #[test]
        fn every_line_is_found_once_wherever_chunks_and_searches_end(shift in 0..24usize, count in 1..450usize) {
            let mut file = tempfile::tempfile().unwrap();
            let first = CHUNK_BYTES - shift;
            file.write_all(&[vec![0xff; first - 1], b"\n".to_vec(), b"an Error (x\n".repeat(count)].concat()).unwrap();
            let (search, end) = (Search::new("ERROR (").unwrap(), file.metadata().unwrap().len());
            let (mut offsets, mut start) = (Vec::new(), 0);
            while start < end {
                let Findings { lines, reached } = search.run(&file, start..end).unwrap();
                prop_assert!(lines.iter().all(|line| line.bytes == b"an Error (x" && line.found == (3..10)));
                offsets.extend(lines.iter().map(|line| line.offset as usize));
                start = reached;
            }
            prop_assert_eq!(offsets, Vec::from_iter((0..count).map(|index| first + index * 12)));
        }
    }
}
