//! Aggregated logs, and the index of a map's output.

use std::io::{self, Cursor, Read};

use heddle_files::aggregated::{ContainerWriter, LogWriter, read_logs};
use heddle_files::map_index;

use crate::Target;

const DATA_LENGTH: u64 = 1000;

pub(crate) const LOGS: Target = Target {
    name: "logs",
    run: |input| {
        // Looking for one container reads a further index.
        let only = "container_1_0001_01_000002".parse().ok().filter(|_| input.len() % 2 == 0);
        let outcome = read_logs(Cursor::new(input), only, |entry| {
            let length = io::copy(&mut entry.content.take(u64::MAX), &mut io::sink())?;
            assert!(length <= entry.length);
            Ok(())
        });
        outcome.is_ok()
    },
    seeds: || vec![written_logs().expect("memory can be written")],
};

pub(crate) const INDEX: Target = Target {
    name: "index",
    run: |input| {
        // No fuzzer would find the checksum.
        let sealed = [input, &u64::from(crc32fast::hash(input)).to_be_bytes()].concat();
        let parts = map_index::read(input, DATA_LENGTH).or_else(|_| map_index::read(&*sealed, DATA_LENGTH));
        assert!(parts.iter().flatten().all(|part| part.offset + part.length <= DATA_LENGTH));
        parts.is_ok()
    },
    seeds: || vec![[0_u64, 20, 10, 10, 990, 990].map(u64::to_be_bytes).concat()],
};

fn written_logs() -> io::Result<Vec<u8>> {
    let mut writer = LogWriter::new(Vec::new(), "ada", "*", false)?;
    let id = "container_1_0001_01_000002".parse().expect("an id");
    writer.container(id, |mut container: ContainerWriter<_>| {
        container.file("stdout", 6, &b"hello\n"[..])?;
        container.file("stderr", 0, io::empty())
    })?;
    writer.finish()
}
