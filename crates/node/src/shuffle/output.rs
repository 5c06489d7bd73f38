//! A map's output: `output/<map>/file.out`, and an index of the part that is for each reduce.
//!
//! The two files may be on different disks. A finished map's files never change, so what is found can be cached.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hashlink::LinkedHashMap;
use heddle_files::map_index::{self, Part};
use heddle_model::ApplicationId;
use parking_lot::Mutex;

use super::Job;
use crate::disk::Context;

/// Larger than the largest index.
const CACHE_BYTES: usize = 32 << 20;
/// About what the names, the path and the table take for each cached output.
const CACHE_OVERHEAD_BYTES: usize = 512;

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
        Ok(Self { parts: map_index::read(index, data.metadata()?.len()).cannot("use", &index_path)?, data_path })
    }

    fn cached_bytes(&self) -> usize {
        self.parts.len() * size_of::<Part>() + CACHE_OVERHEAD_BYTES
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
