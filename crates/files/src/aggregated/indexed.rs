//! Reading an IFile, which stock nodes write if `yarn.log-aggregation.file-formats` tells them to.
//!
//! It is a mark, each log file compressed by itself, an index of serialized Java objects, the index's length, and the
//! mark again. A rolling upload appends more files and a new, whole index.

use std::io::{self, Read, Seek, SeekFrom};

use heddle_model::ContainerId;

use super::encoding::{damaged, read_array};
use super::java::{Object, visit_objects};
use super::read::{LogEntry, Region, open_block, show_whole};

const MARK_BYTES: usize = 32;
/// An index takes about 100 bytes for each file.
const MOST_INDEX_BYTES: u32 = 256 << 20;

pub fn read(
    file: &mut (impl Read + Seek),
    is_wanted: impl Fn(ContainerId) -> bool,
    visit: &mut impl FnMut(LogEntry) -> io::Result<()>,
) -> io::Result<()> {
    let (mut codec, mut logs) = (None, Vec::new());
    visit_objects(&index(file)?, |object| {
        codec = codec.take().or(object.text("compressName"));
        logs.extend(object.text("fileName").map(|name| (name, object)));
    })?;
    let incomplete = || damaged("its index is incomplete");
    let codec = codec.ok_or_else(incomplete)?;
    let place = |log: &Object| {
        let region = Region(log.count("startIndex")?, log.count("fileCompressedSize")?);
        Some((log.text("containerId")?.parse().ok()?, log.count("fileSize")?, region))
    };
    for (name, log) in logs {
        let (container, length, region) = place(&log).ok_or_else(incomplete)?;
        if !is_wanted(container) {
            continue;
        }
        let content = &mut open_block(file, codec.as_bytes(), region)?;
        show_whole(LogEntry { container, name: name.to_string(), length, content }, visit)?;
    }
    Ok(())
}

fn index(file: &mut (impl Read + Seek)) -> io::Result<Vec<u8>> {
    let foreign = || damaged("it is neither a TFile nor a whole IFile");
    let index_end = file.seek(SeekFrom::End(0))?.checked_sub(4 + MARK_BYTES as u64).ok_or_else(foreign)?;
    file.rewind()?;
    let mark = read_array::<MARK_BYTES>(file)?;
    file.seek(SeekFrom::Start(index_end))?;
    let length = u32::from_be_bytes(read_array(file)?);
    if read_array::<MARK_BYTES>(file)? != mark || length > MOST_INDEX_BYTES {
        return Err(foreign());
    }
    file.seek(SeekFrom::Start(index_end.checked_sub(length.into()).ok_or_else(foreign)?))?;
    let mut index = vec![0; length as usize];
    file.read_exact(&mut index).map(|()| index)
}
