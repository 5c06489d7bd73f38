//! A state folder as the first release wrote it. A change that fails a test of it strands containers at an upgrade.

use std::fs;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tempfile::TempDir;

use super::StateFolder;

/// Lines of real nodes' journals, chosen so that each kind of record is there in all of its forms.
const JOURNAL: &str = include_str!("format-1.journal");
const IDENTITY: &str = r#"{"format":1,"port":29268,"boot":"an earlier boot"}"#;

fn open() -> (StateFolder, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("journal"), JOURNAL).unwrap();
    fs::write(folder.path().join("node.json"), IDENTITY).unwrap();
    (StateFolder::open(folder.path()).unwrap(), folder)
}

/// Fails unless there are records under `prefix`, and each reads as a `T` that loses nothing of it.
pub fn assert_reads_whole<T: Serialize + DeserializeOwned>(prefix: &str) {
    let (state, _folder) = open();
    let (written, read) = (state.journal.all::<Value>(prefix), state.journal.all::<T>(prefix));
    assert!(!written.is_empty(), "the release has no records under {prefix}");
    assert_eq!(serde_json::to_value(read).unwrap(), Value::Array(written));
}

#[test]
fn the_port_and_the_boot_are_read() {
    let (state, _folder) = open();
    assert_eq!((state.earlier_port(), state.earlier.boot.as_deref()), (Some(29268), Some("an earlier boot")));
}
