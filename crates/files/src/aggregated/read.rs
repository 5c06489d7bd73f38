//! Reading an aggregated log, Heddle's or a stock node's, as a stream.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};

use flate2::read::ZlibDecoder;
use heddle_model::ContainerId;

use super::encoding::{damaged, read_array, read_count, read_java_text, read_number, read_sized};
use super::{BLOCK_INDEX, KEY_INDEX, MAGIC, VERSION};

const BUFFER_BYTES: usize = 256 << 10;
/// Far above the blocks that one node's containers make, and small enough to hold in memory.
const MOST_BLOCKS: u64 = 10_000_000;

/// One log file. Whatever is left unread of `content` is skipped.
pub struct LogEntry<'a> {
    pub container: ContainerId,
    pub name: String,
    pub length: u64,
    pub content: &'a mut dyn Read,
}

/// Where a block starts, and its size as stored.
#[derive(Clone, Copy)]
pub(super) struct Region(pub u64, pub u64);

/// Shows `visit` every log file in `file`, or those of `only` one container, in the order written.
pub fn read_logs(
    mut file: impl Read + Seek,
    only: Option<ContainerId>,
    mut visit: impl FnMut(LogEntry) -> io::Result<()>,
) -> io::Result<()> {
    let is_wanted = |container| only.is_none_or(|only| only == container);
    let mut visit = |entry: LogEntry| if is_wanted(entry.container) { visit(entry) } else { Ok(()) };
    let mut read_all = || {
        if read_array::<16>(&mut file)? != MAGIC {
            return super::indexed::read(&mut file, is_wanted, &mut visit);
        }
        let (codec, regions) = block_index(&mut file)?;
        let occupants = if only.is_some() { sole_occupants(&mut file, regions.len())? } else { Vec::new() };
        for (number, region) in regions.into_iter().enumerate() {
            if !occupants.get(number).copied().flatten().is_none_or(is_wanted) {
                continue;
            }
            let mut block = open_block(&mut file, &codec, region)?;
            while !block.fill_buf()?.is_empty() {
                read_record(&mut block, &mut visit)?;
            }
        }
        Ok(())
    };
    read_all().map_err(|error: io::Error| match error.kind() {
        ErrorKind::UnexpectedEof => damaged("a part of it ends too soon"),
        _ => error,
    })
}

fn open_named_block<'a>(file: &'a mut (impl Read + Seek), wanted: &str) -> io::Result<impl Read + 'a> {
    let trailer_bytes = (8 + VERSION.len() + MAGIC.len()) as u64;
    let not_a_tfile = || damaged("it does not end as a TFile does");
    let trailer_start = file.seek(SeekFrom::End(0))?.checked_sub(trailer_bytes).ok_or_else(not_a_tfile)?;
    file.seek(SeekFrom::Start(trailer_start))?;
    let directory_start = u64::from_be_bytes(read_array(file)?);
    if read_array::<20>(file)?[VERSION.len()..] != MAGIC || directory_start > trailer_start {
        return Err(not_a_tfile());
    }
    let mut directory = open_block(file, b"none", Region(directory_start, trailer_start - directory_start))?;
    let mut found = None;
    for _ in 0..read_count(&mut directory)? {
        let (name, codec, region) =
            (read_sized(&mut directory)?, read_sized(&mut directory)?, read_region(&mut directory)?);
        found = found.or((name == wanted.as_bytes()).then_some((codec, region)));
    }
    drop(directory);
    let (codec, region) = found.ok_or_else(|| damaged("an index is missing"))?;
    open_block(file, &codec, region)
}

fn block_index(file: &mut (impl Read + Seek)) -> io::Result<(Vec<u8>, Vec<Region>)> {
    let mut index = open_named_block(file, BLOCK_INDEX)?;
    let (codec, count) = (read_sized(&mut index)?, read_count(&mut index)?);
    if count > MOST_BLOCKS {
        return Err(damaged("its index is too long"));
    }
    Ok((codec, (0..count).map(|_| read_region(&mut index)).collect::<io::Result<_>>()?))
}

/// For each of the blocks, its container if it holds nothing else.
fn sole_occupants(file: &mut (impl Read + Seek), blocks: usize) -> io::Result<Vec<Option<ContainerId>>> {
    let mut index = open_named_block(file, KEY_INDEX)?;
    // The file's first key comes before each block's last key and its count of records.
    read_sized(&mut index)?;
    let occupant = |_| {
        let entry = read_sized(&mut index)?;
        let mut rest = entry.as_slice();
        let (key, records) = (read_java_text(&mut read_sized(&mut rest)?.as_slice())?, read_count(&mut rest)?);
        Ok(key.parse().ok().filter(|_| records == 1))
    };
    (0..blocks).map(occupant).collect()
}

fn read_region(from: &mut impl Read) -> io::Result<Region> {
    let region = Region(read_count(from)?, read_count(from)?);
    read_count(from).map(|_| region)
}

pub(super) fn open_block<'a>(
    file: &'a mut (impl Read + Seek),
    codec: &[u8],
    region: Region,
) -> io::Result<BufReader<Box<dyn Read + 'a>>> {
    let Region(start, size) = region;
    file.seek(SeekFrom::Start(start))?;
    let stored = file.take(size);
    let content: Box<dyn Read> = match codec {
        b"none" => Box::new(stored),
        // Despite the name, Hadoop writes zlib's framing.
        b"gz" => Box::new(ZlibDecoder::new(stored)),
        _ => {
            let why =
                format!("its compression, \"{}\", is not supported; `yarn logs` may read it", codec.escape_ascii());
            return Err(io::Error::new(ErrorKind::Unsupported, why));
        }
    };
    Ok(BufReader::with_capacity(size.clamp(64, BUFFER_BYTES as u64) as usize, content))
}

fn read_record(block: &mut impl Read, visit: &mut impl FnMut(LogEntry) -> io::Result<()>) -> io::Result<()> {
    let key = read_java_text(&mut read_sized(block)?.as_slice())?;
    let mut value = BufReader::new(Value { block, left_in_chunk: 0, is_last_chunk: false });
    let Ok(container) = key.parse() else { return io::copy(&mut value, &mut io::sink()).map(drop) };
    while !value.fill_buf()?.is_empty() {
        let name = read_java_text(&mut value)?;
        let length = read_java_text(&mut value)?.parse().map_err(|_| damaged("a file's length is not a number"))?;
        show_whole(LogEntry { container, name, length, content: &mut value }, visit)?;
    }
    Ok(())
}

/// Shows `visit` exactly the entry's length of its content. It is an error if there is less.
pub(super) fn show_whole(entry: LogEntry, visit: &mut impl FnMut(LogEntry) -> io::Result<()>) -> io::Result<()> {
    let LogEntry { container, name, length, content } = entry;
    let mut content = content.take(length);
    visit(LogEntry { container, name, length, content: &mut content })?;
    io::copy(&mut content, &mut io::sink())?;
    if content.limit() > 0 { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
}

/// A record's value, which is stored in chunks.
struct Value<'a, R> {
    block: &'a mut R,
    left_in_chunk: u64,
    is_last_chunk: bool,
}

impl<R: Read> Read for Value<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.left_in_chunk == 0 {
            if self.is_last_chunk {
                return Ok(0);
            }
            let length = read_number(self.block)?;
            (self.left_in_chunk, self.is_last_chunk) = (length.unsigned_abs(), length >= 0);
        }
        let count = self.block.take(self.left_in_chunk).read(buffer)?;
        if count == 0 && !buffer.is_empty() {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        self.left_in_chunk -= count as u64;
        Ok(count)
    }
}
