//! Names of znodes, and the bytes of the journal.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::Change;

pub const LEADER: &str = "/leader";
pub const EPOCH: &str = "/epoch";
pub const QUESTION: &str = "/question";
pub const CANDIDATES: &str = "/candidates";
pub const RECORDS: &str = "/records";
pub const JOURNAL: &str = "/journal";
pub const DAMAGED: &str = "/damaged";

/// ZooKeeper's own tools cannot list a znode whose children's names pass 1 MB.
const BUCKETS: u32 = 256;
/// Stands for the length of a value in the journal, where the key is deleted.
const DELETED: u32 = u32::MAX;

pub fn buckets() -> impl Iterator<Item = String> {
    (0..BUCKETS).map(bucket)
}

fn bucket(number: u32) -> String {
    format!("{RECORDS}/{number:02x}")
}

pub fn piece_name(key: &str, index: usize) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    format!("{}.{index}", utf8_percent_encode(key, ESCAPED))
}

pub fn piece_path(key: &str, index: usize) -> String {
    format!("{}/{}", bucket(crc32fast::hash(key.as_bytes()) % BUCKETS), piece_name(key, index))
}

/// The key and index, if [`piece_path`] gives this path.
pub fn read_piece_path(path: &str) -> Option<(String, usize)> {
    let (key, index) = path.rsplit_once('/')?.1.rsplit_once('.')?;
    let (key, index) = (percent_decode_str(key).decode_utf8().ok()?.into_owned(), index.parse().ok()?);
    (piece_path(&key, index) == path).then_some((key, index))
}

pub fn encode_journal(changes: &[Change]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for field in changes.iter().flat_map(|(key, value)| [Some(key.as_bytes()), value.as_deref()]) {
        bytes.extend(field.map_or(DELETED, |field| field.len() as u32).to_be_bytes());
        bytes.extend_from_slice(field.unwrap_or_default());
    }
    bytes
}

pub fn decode_journal(mut bytes: &[u8]) -> Option<Vec<Change>> {
    let field = |bytes: &mut &[u8]| match u32::from_be_bytes(bytes.split_off(..4)?.try_into().ok()?) {
        DELETED => Some(None),
        length => Some(Some(bytes.split_off(..length as usize)?.to_vec())),
    };
    let mut changes = Vec::new();
    while !bytes.is_empty() {
        changes.push((String::from_utf8(field(&mut bytes)??).ok()?, field(&mut bytes)?));
    }
    Some(changes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_key_is_one_name_and_comes_back() {
        for key in ["manager", "service/web/-/a/b", "node/[::1]:45", "..", "%2F", "é\u{1}\u{fff0}", ""] {
            let path = piece_path(key, 12);
            assert!(path.matches('/').count() == 3 && path.bytes().all(|byte| byte.is_ascii_graphic()), "{path}");
            assert_eq!(read_piece_path(&path), Some((key.to_owned(), 12)));
        }
        assert_eq!(read_piece_path("/records/00/notes"), None);
    }

    #[test]
    fn a_journal_comes_back_whole_and_a_cut_one_gives_no_other_changes() {
        let changes = [("a", Some("1")), ("gone", None), ("empty", Some(""))]
            .map(|(key, value)| (key.to_owned(), value.map(Vec::from)));
        let bytes = encode_journal(&changes);
        assert_eq!(decode_journal(&bytes).unwrap(), changes);
        assert!(
            (0..bytes.len()).filter_map(|end| decode_journal(&bytes[..end])).all(|some| changes.starts_with(&some))
        );
    }
}
