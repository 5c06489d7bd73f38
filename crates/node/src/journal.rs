//! What the node must remember across a restart of the daemon: keys with JSON values, in one append-only file.
//!
//! A change costs one `write` and no `fsync`. That survives `kill -9`; a crash of the machine may lose the end of the
//! file, but it also ends every container that the lost lines spoke of. Each line is `KEY VALUE`, or `KEY` alone for
//! a removal. The file is rewritten when most of it is dead.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::disk::{Context, warn_on_failure};

const LEAST_WASTE_WORTH_REWRITING: u64 = 4 << 20;
const BUFFER_BYTES: usize = 64 << 10;

pub struct Journal(Mutex<Log>);

struct Log {
    path: PathBuf,
    file: File,
    length: u64,
    /// Where each key's latest line is.
    lines: BTreeMap<String, Range<u64>>,
    live_bytes: u64,
    /// After a rewrite has failed, the length at which it is tried again.
    retry_length: u64,
}

impl Journal {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut file = open_private(path, false).cannot("open", path)?;
        let mut content = Vec::new();
        file.read_to_end(&mut content).cannot("read", path)?;
        let mut log =
            Log { path: path.to_owned(), file, length: 0, lines: BTreeMap::new(), live_bytes: 0, retry_length: 0 };
        for line in content.split_inclusive(|&byte| byte == b'\n') {
            // A line without its end was never acknowledged.
            let Some(text) = line.strip_suffix(b"\n") else { break };
            let key = text.split(|&byte| byte == b' ').next().unwrap_or_default();
            log.note(&String::from_utf8_lossy(key), line.len(), key.len() < text.len());
        }
        log.file.set_len(log.length).cannot("truncate", path)?;
        Ok(Self(Mutex::new(log)))
    }

    /// `key` holds no white space.
    pub fn put(&self, key: &str, value: &impl Serialize) -> io::Result<()> {
        let mut line = format!("{key} ").into_bytes();
        serde_json::to_writer(&mut line, value)?;
        line.push(b'\n');
        self.0.lock().append(key, &line, true)
    }

    /// A failure is only logged: whatever comes back after a restart is found to be over, and removed again.
    pub fn remove(&self, key: &str) {
        let mut log = self.0.lock();
        if log.lines.contains_key(key) {
            warn_on_failure(log.append(key, format!("{key}\n").as_bytes(), false));
        }
    }

    /// A damaged value is named in the log and treated as absent.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        let log = self.0.lock();
        let line = log.read(log.lines.get(key)?);
        let value = line.and_then(|line| Ok(serde_json::from_slice(&line[key.len()..])?));
        value.inspect_err(|error| tracing::warn!("{key} in {} is damaged: {error}", log.path.display())).ok()
    }

    /// The values of all keys that start with `prefix`.
    pub fn all<T: DeserializeOwned>(&self, prefix: &str) -> Vec<T> {
        let log = self.0.lock();
        let from_prefix = log.lines.range(prefix.to_owned()..).map(|(key, _)| key);
        let keys: Vec<String> = from_prefix.take_while(|key| key.starts_with(prefix)).cloned().collect();
        drop(log);
        keys.iter().filter_map(|key| self.get(key)).collect()
    }
}

impl Log {
    fn append(&mut self, key: &str, line: &[u8], has_value: bool) -> io::Result<()> {
        // The next line overwrites whatever part of this one reached a full disk, and that part holds no line end.
        self.file.write_all_at(line, self.length).cannot("write", &self.path)?;
        self.note(key, line.len(), has_value);
        let worth_rewriting = self.live_bytes.max(LEAST_WASTE_WORTH_REWRITING);
        if self.length - self.live_bytes > worth_rewriting && self.length >= self.retry_length {
            let draft = self.path.with_extension("new");
            let outcome = self.rewrite(&draft).cannot("rewrite", &self.path);
            // On a full disk, half a draft would take the room that the next lines need.
            let outcome = outcome.inspect_err(|_| _ = fs::remove_file(&draft));
            self.retry_length = if outcome.is_ok() { 0 } else { self.length + worth_rewriting };
            warn_on_failure(outcome);
        }
        Ok(())
    }

    fn note(&mut self, key: &str, line_length: usize, has_value: bool) {
        let line = self.length..self.length + line_length as u64;
        self.length = line.end;
        let replaced = if has_value {
            self.live_bytes += line_length as u64;
            self.lines.insert(key.to_owned(), line)
        } else {
            self.lines.remove(key)
        };
        self.live_bytes -= replaced.map_or(0, |line| line.end - line.start);
    }

    fn read(&self, line: &Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (line.end - line.start) as usize];
        self.file.read_exact_at(&mut bytes, line.start)?;
        Ok(bytes)
    }

    /// Every launch waits for this, so the lines are read in the file's order and not with a call for each.
    fn rewrite(&mut self, draft: &Path) -> io::Result<()> {
        let mut lines: Vec<&mut Range<u64>> = self.lines.values_mut().collect();
        lines.sort_unstable_by_key(|line| line.start);
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, &self.file);
        let mut writer = BufWriter::with_capacity(BUFFER_BYTES, open_private(draft, true)?);
        let (mut position, mut bytes) = (reader.seek(SeekFrom::Start(0))?, Vec::new());
        for line in &lines {
            reader.seek_relative((line.start - position).cast_signed())?;
            bytes.resize((line.end - line.start) as usize, 0);
            reader.read_exact(&mut bytes)?;
            writer.write_all(&bytes)?;
            position = line.end;
        }
        let file = writer.into_inner()?;
        fs::rename(draft, &self.path)?;
        self.file = file;
        self.length = 0;
        for line in lines {
            *line = self.length..self.length + (line.end - line.start);
            self.length = line.end;
        }
        Ok(())
    }
}

/// The journal holds users' tokens.
fn open_private(path: &Path, truncate: bool) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(truncate).mode(0o600).open(path)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn a_journal_cut_anywhere_holds_the_changes_before_the_cut(
            changes in prop::collection::vec(("[a-d]", prop::option::of("\\PC{0,8}\n?")), 1..20),
            cut in any::<prop::sample::Index>(),
        ) {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("journal");
            let journal = Journal::open(&path).unwrap();
            let mut history = vec![(0, BTreeMap::new())];
            for (key, value) in changes {
                let mut expected = history.last().unwrap().1.clone();
                if let Some(value) = value {
                    journal.put(&key, &value).unwrap();
                    expected.insert(key, value);
                } else {
                    journal.remove(&key);
                    expected.remove(&key);
                }
                history.push((fs::metadata(&path).unwrap().len(), expected));
            }
            let cut = cut.index(history.last().unwrap().0 as usize + 1) as u64;
            journal.0.lock().file.set_len(cut).unwrap();

            Journal::open(&path).unwrap().put("z", &"last").unwrap();

            let kept = &history.iter().rfind(|(length, _)| *length <= cut).unwrap().1;
            let expected: Vec<String> = kept.values().cloned().chain(["last".into()]).collect();
            prop_assert_eq!(Journal::open(&path).unwrap().all::<String>(""), expected);
        }
    }

    #[test]
    fn a_rewrite_that_fails_loses_nothing_and_is_not_tried_for_every_line() {
        let folder = tempfile::tempdir().unwrap();
        let (path, draft) = (folder.path().join("journal"), folder.path().join("journal.new"));
        let journal = Journal::open(&path).unwrap();
        let length_after = |puts| {
            (0..puts).for_each(|_| journal.put("large", &"x".repeat(100_000)).unwrap());
            fs::metadata(&path).unwrap().len()
        };
        length_after(1);
        journal.put("kept", &7).unwrap();
        fs::create_dir(&draft).unwrap();
        length_after(50);
        fs::remove_dir(&draft).unwrap();
        assert!(length_after(1) > 5_000_000);
        assert!(length_after(40) < 1_000_000);
        assert_eq!([journal.get("kept"), Journal::open(&path).unwrap().get("kept")], [Some(7); 2]);
    }

    #[test]
    fn dead_lines_are_dropped_and_a_damaged_value_harms_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        fs::write(&path, "damaged {\"a\nkept 7\n").unwrap();
        let journal = Journal::open(&path).unwrap();
        for _ in 0..50 {
            journal.put("large", &"x".repeat(100_000)).unwrap();
        }
        assert!(fs::metadata(&path).unwrap().len() < 2 << 20);
        for journal in [journal, Journal::open(&path).unwrap()] {
            assert_eq!(journal.get::<u32>("kept"), Some(7));
            assert_eq!(journal.get::<u32>("damaged"), None);
            assert_eq!(journal.get::<String>("large").unwrap().len(), 100_000);
        }
    }
}
