//! A map's output: `output/<map>/file.out`, and an index of the part that is for each reduce.
//!
//! The two files may be on different disks. A finished map's files never change, so what is found can be cached.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hashlink::LinkedHashMap;
use heddle_model::ApplicationId;
use parking_lot::Mutex;

use super::Job;
use crate::disk::Context;

const ENTRY_BYTES: usize = 24;
const CHECKSUM_BYTES: usize = 8;
const MOST_REDUCES: usize = 1_000_000;
/// Larger than the largest index.
const CACHE_BYTES: usize = 32 << 20;
/// About what the names, the path and the table take for each cached output.
const CACHE_OVERHEAD_BYTES: usize = 512;

/// Where one reduce's records are in the data file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    pub offset: u64,
    /// Before compression.
    pub raw_length: u64,
    pub length: u64,
}

pub struct Output {
    pub data_path: PathBuf,
    /// Each lies within the data file.
    pub parts: Vec<Part>,
}

impl Output {
    /// Call it with the job's rights.
    fn load(job: &Job, map: &str) -> io::Result<Self> {
        let (index, index_path) = find(job, map, "file.out.index")?;
        let (data, data_path) = find(job, map, "file.out")?;
        let mut bytes = Vec::new();
        let longest = MOST_REDUCES * ENTRY_BYTES + CHECKSUM_BYTES;
        index.take(longest as u64 + 1).read_to_end(&mut bytes).cannot("read", &index_path)?;
        let parts = match bytes.len() > longest {
            true => Err(format!("it lists more than {MOST_REDUCES} reduces")),
            false => parse_index(&bytes, data.metadata()?.len()),
        };
        Ok(Self { parts: parts.map_err(io::Error::other).cannot("use", &index_path)?, data_path })
    }

    fn cached_bytes(&self) -> usize {
        self.parts.len() * ENTRY_BYTES + CACHE_OVERHEAD_BYTES
    }
}

pub fn open(job: &Job, path: &Path) -> io::Result<File> {
    job.account.open(path, File::options().read(true))
}

/// Tries every disk, since one that has failed must not hide a file on another.
fn find(job: &Job, map: &str, name: &str) -> io::Result<(File, PathBuf)> {
    let mut failure = Err(io::Error::other(format!("output/{map}/{name} of {} is not on this node", job.id)));
    for path in job.folders.iter().map(|folder| folder.join("output").join(map).join(name)) {
        match open(job, &path) {
            Ok(file) => return Ok((file, path)),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => failure = Err(error).cannot("open", &path),
        }
    }
    failure
}

/// Three big-endian numbers of eight bytes for each reduce, and then their CRC-32 as another.
fn parse_index(bytes: &[u8], data_length: u64) -> Result<Vec<Part>, String> {
    let whole = bytes.split_last_chunk::<CHECKSUM_BYTES>().filter(|(entries, _)| entries.len() % ENTRY_BYTES == 0);
    let (entries, checksum) = whole.ok_or("it is cut short")?;
    if u64::from_be_bytes(*checksum) != u64::from(crc32fast::hash(entries)) {
        return Err("its checksum is wrong".to_owned());
    }
    let part = |(reduce, entry): (usize, &[[u8; 8]; 3])| {
        let [offset, raw_length, length] = entry.map(u64::from_be_bytes);
        let fits =
            offset.checked_add(length).is_some_and(|end| end <= data_length) && i64::try_from(raw_length).is_ok();
        fits.then_some(Part { offset, raw_length, length })
            .ok_or_else(|| format!("the part for reduce {reduce} lies outside file.out, which has {data_length} bytes"))
    };
    entries.as_chunks().0.as_chunks().0.iter().enumerate().map(part).collect()
}

/// The outputs that were asked for most recently.
#[derive(Default)]
pub struct OutputCache(Mutex<Cached>);

#[derive(Default)]
struct Cached {
    /// Least recently used first.
    outputs: LinkedHashMap<(ApplicationId, String), Arc<Output>>,
    bytes: usize,
}

impl OutputCache {
    /// Call it with the job's rights. It may block.
    pub fn get(&self, job: &Job, map: &str) -> io::Result<Arc<Output>> {
        let key = (job.id, map.to_owned());
        if let Some(output) = self.0.lock().outputs.to_back(&key) {
            return Ok(Arc::clone(output));
        }
        let output = Arc::new(Output::load(job, map)?);
        let mut cached = self.0.lock();
        cached.bytes += output.cached_bytes();
        cached.bytes -= cached.outputs.insert(key, Arc::clone(&output)).map_or(0, |twin| twin.cached_bytes());
        while cached.bytes > CACHE_BYTES {
            cached.bytes -= cached.outputs.pop_front().map_or(cached.bytes, |(_, oldest)| oldest.cached_bytes());
        }
        Ok(output)
    }

    pub fn forget_job(&self, job: ApplicationId) {
        let mut cached = self.0.lock();
        cached.outputs.retain(|(owner, _), _| *owner != job);
        cached.bytes = cached.outputs.values().map(|output| output.cached_bytes()).sum();
    }

    pub fn forget_map(&self, job: ApplicationId, map: &str) {
        let mut cached = self.0.lock();
        cached.bytes -= cached.outputs.remove(&(job, map.to_owned())).map_or(0, |output| output.cached_bytes());
    }

    #[cfg(test)]
    pub fn bytes(&self) -> usize {
        self.0.lock().outputs.values().map(|output| output.cached_bytes()).sum()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::shuffle::tests::index_of;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn an_index_reads_back_unless_damaged(lengths in vec(0..1000_u64, 1..20), at: usize, bit in 0..8_u8) {
            let mut index = index_of(&lengths);
            let total = lengths.iter().sum::<u64>();
            let parts = parse_index(&index, total).unwrap();
            prop_assert_eq!(parts.iter().map(|part| part.length).collect::<Vec<_>>(), lengths);
            prop_assert!(total == 0 || parse_index(&index, total - 1).unwrap_err().contains("outside"));

            let at = at % index.len();
            // The first entry's offset is zero, which is also the checksum of no entries.
            prop_assert!(parse_index(&index[..at], total).ok().is_none_or(|parts| parts.is_empty()));
            index[at] ^= 1 << bit;
            prop_assert!(parse_index(&index, total).is_err());
        }
    }
}
