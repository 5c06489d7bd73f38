//! Writing an aggregated log, in one pass. Each record has a block of its own.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use heddle_model::ContainerId;

use super::encoding::{java_text, put_number, put_sized};
use super::{BLOCK_INDEX, KEY_INDEX, MAGIC, VERSION};

const PLAIN: &[u8] = b"none";
const ZLIB: &[u8] = b"gz";
const CHUNK_BYTES: usize = 1 << 20;

struct Block {
    key: Vec<u8>,
    start: u64,
    end: u64,
    plain_bytes: u64,
}

pub struct LogWriter<W> {
    out: W,
    position: u64,
    blocks: Vec<Block>,
    /// Holds back part of the current record, if records are compressed.
    encoder: Option<ZlibEncoder<Vec<u8>>>,
    /// The size of the current record, before any compression.
    plain_bytes: u64,
}

/// Takes one container's files.
pub struct ContainerWriter<'a, W>(&'a mut LogWriter<W>);

impl<W: Write> LogWriter<W> {
    /// `view_acl` is who besides `owner` may read the logs through a history server, as a Hadoop access list.
    pub fn new(out: W, owner: &str, view_acl: &str, is_compressed: bool) -> io::Result<Self> {
        let encoder = is_compressed.then(|| ZlibEncoder::new(Vec::new(), Compression::new(3)));
        let mut writer = Self { out, position: 0, blocks: Vec::new(), encoder, plain_bytes: 0 };
        writer.store(&MAGIC)?;
        let acls = [java_text("VIEW_APP")?, java_text(view_acl)?].concat();
        let header = [
            ("VERSION", 1_i32.to_be_bytes().to_vec()),
            ("APPLICATION_ACL", acls),
            ("APPLICATION_OWNER", java_text(owner)?),
        ];
        for (key, value) in header {
            writer.record(key, |writer| writer.put_chunk(&value))?;
        }
        Ok(writer)
    }

    pub fn container(
        &mut self,
        id: ContainerId,
        add_files: impl FnOnce(ContainerWriter<W>) -> io::Result<()>,
    ) -> io::Result<()> {
        self.record(&id.to_string(), |writer| add_files(ContainerWriter(writer)))
    }

    /// Writes the indexes, and gives the stream back.
    pub fn finish(mut self) -> io::Result<W> {
        let mut meta = VERSION.to_vec();
        put_number(&mut meta, self.blocks.len() as i64);
        put_sized(&mut meta, b"");

        let (mut keys, mut regions) = (Vec::new(), Vec::new());
        put_sized(&mut keys, &sized(&self.blocks[0].key));
        put_sized(&mut regions, if self.encoder.is_some() { ZLIB } else { PLAIN });
        put_number(&mut regions, self.blocks.len() as i64);
        for block in &self.blocks {
            let mut entry = sized(&block.key);
            put_number(&mut entry, 1);
            put_sized(&mut keys, &entry);
            put_region(&mut regions, block.start, block.end - block.start, block.plain_bytes);
        }

        let named = [(BLOCK_INDEX, regions), (KEY_INDEX, keys), ("data:TFile.meta", meta)];
        let mut directory = Vec::new();
        put_number(&mut directory, named.len() as i64);
        for (name, content) in named {
            put_sized(&mut directory, name.as_bytes());
            put_sized(&mut directory, PLAIN);
            put_region(&mut directory, self.position, content.len() as u64, content.len() as u64);
            self.store(&content)?;
        }
        self.store(&[&directory[..], &self.position.to_be_bytes(), &VERSION, &MAGIC].concat())?;
        Ok(self.out)
    }

    fn record(&mut self, key: &str, put_value: impl FnOnce(&mut Self) -> io::Result<()>) -> io::Result<()> {
        let (key, start) = (java_text(key)?, self.position);
        self.put(&sized(&key))?;
        put_value(self)?;
        // The last chunk, which alone has a length that is not negative.
        self.put(&[0])?;
        if let Some(encoder) = &mut self.encoder {
            let rest = encoder.reset(Vec::new())?;
            self.store(&rest)?;
        }
        self.blocks.push(Block { key, start, end: self.position, plain_bytes: std::mem::take(&mut self.plain_bytes) });
        Ok(())
    }

    fn put_chunk(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut length = Vec::new();
        put_number(&mut length, -(bytes.len() as i64));
        self.put(&length)?;
        self.put(bytes)
    }

    /// Adds to the current record.
    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.plain_bytes += bytes.len() as u64;
        let Some(encoder) = &mut self.encoder else { return self.store(bytes) };
        encoder.write_all(bytes)?;
        let ready = std::mem::take(encoder.get_mut());
        self.store(&ready)
    }

    fn store(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.position += bytes.len() as u64;
        self.out.write_all(bytes)
    }
}

impl<W: Write> ContainerWriter<'_, W> {
    /// Adds the first `length` bytes of `content`. It is an error if there are fewer.
    pub fn file(&mut self, name: &str, length: u64, mut content: impl Read) -> io::Result<()> {
        self.0.put_chunk(&[java_text(name)?, java_text(&length.to_string())?].concat())?;
        let mut buffer = vec![0; length.min(CHUNK_BYTES as u64) as usize];
        let mut left = length;
        while left > 0 {
            let chunk = &mut buffer[..left.min(CHUNK_BYTES as u64) as usize];
            content.read_exact(chunk)?;
            self.0.put_chunk(chunk)?;
            left -= chunk.len() as u64;
        }
        Ok(())
    }
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    put_sized(&mut out, bytes);
    out
}

fn put_region(out: &mut Vec<u8>, start: u64, stored_bytes: u64, plain_bytes: u64) {
    [start, stored_bytes, plain_bytes].into_iter().for_each(|number| put_number(out, number as i64));
}
