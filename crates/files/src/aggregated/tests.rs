use std::io::{self, Cursor};

use heddle_model::NodeId;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::encoding::{put_number, read_number};
use super::*;
use crate::Location;

type Files = Vec<(String, Vec<u8>)>;

fn written(files: &Files, is_compressed: bool) -> Vec<u8> {
    let mut writer = LogWriter::new(Vec::new(), "ada", "*", is_compressed).unwrap();
    let id = "container_1_0001_01_000002".parse().unwrap();
    let add_all = |mut container: ContainerWriter<_>| {
        files.iter().try_for_each(|(name, content)| container.file(name, content.len() as u64, content.as_slice()))
    };
    writer.container(id, add_all).unwrap();
    writer.finish().unwrap()
}

fn read(bytes: &[u8]) -> io::Result<Files> {
    let mut files = Vec::new();
    read_logs(Cursor::new(bytes), None, |entry| {
        let mut content = Vec::new();
        entry.content.read_to_end(&mut content)?;
        files.push((entry.name, content));
        Ok(())
    })?;
    Ok(files)
}

#[test]
fn the_layout_is_hadoops() {
    let application = "application_17_10003".parse().unwrap();
    let [.., folder] = folders(&Location::parse("/tmp/logs/", ""), "logs-tfile", "ada", application);
    assert_eq!(folder.path, "/tmp/logs/ada/bucket-logs-tfile/0003/application_17_10003");
    assert_eq!(file_name(&NodeId::new("worker", 45454)), "worker_45454");
}

#[test]
fn a_file_of_several_chunks_comes_back_whole() {
    let files = vec![("large".to_owned(), b"0123456".repeat(400_000))];
    let [plain, compressed] = [false, true].map(|is_compressed| written(&files, is_compressed));
    assert!(read(&plain).unwrap() == files && read(&compressed).unwrap() == files);
    assert!(compressed.len() < plain.len() / 10);
}

#[test]
fn one_containers_files_are_found_without_reading_the_others() {
    let ids = [1, 2, 3].map(|number| format!("container_1_0001_01_00000{number}").parse().unwrap());
    let mut writer = LogWriter::new(Vec::new(), "ada", "*", false).unwrap();
    for (id, name) in ids.into_iter().zip(["first", "second", "third"]) {
        writer.container(id, |mut container| container.file(name, 1, &b"x"[..])).unwrap();
    }
    let mut bytes = writer.finish().unwrap();
    let length_of_first = bytes.windows(8).position(|window| window == b"first\0\x011").unwrap() + 7;
    bytes[length_of_first] = b'?';
    assert!(read(&bytes).is_err());

    let mut names = Vec::new();
    let note = |entry: LogEntry| {
        names.push(entry.name);
        Ok(())
    };
    read_logs(Cursor::new(bytes), Some(ids[1]), note).unwrap();
    assert_eq!(names, ["second"]);
}

#[test]
fn an_unknown_compression_is_named() {
    let mut bytes = written(&Vec::new(), true);
    let codec = bytes.windows(3).rposition(|window| window == b"\x02gz").unwrap();
    bytes[codec + 1] = b'l';
    assert!(read(&bytes).unwrap_err().to_string().contains("its compression, \"lz\", is not supported"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn numbers_of_every_width_come_back(number: i64, shift in 0..64) {
        let mut bytes = Vec::new();
        put_number(&mut bytes, number >> shift);
        let mut rest = bytes.as_slice();
        prop_assert_eq!(read_number(&mut rest).unwrap(), number >> shift);
        prop_assert!(rest.is_empty());
    }

    #[test]
    fn files_come_back_and_damage_never_panics(
        files in prop::collection::vec((".{0,8}", prop::collection::vec(any::<u8>(), 0..200)), 0..4),
        place: prop::sample::Index,
        byte: u8,
        is_compressed: bool,
    ) {
        let mut bytes = written(&files, is_compressed);
        prop_assert_eq!(read(&bytes).unwrap(), files);
        let place = place.index(bytes.len());
        prop_assert!(read(&bytes[..place]).unwrap_err().to_string().contains("damaged"));
        bytes[place] = byte;
        read(&bytes).ok();
        read_logs(Cursor::new(bytes), "container_1_0001_01_000003".parse().ok(), |_| Ok(())).ok();
    }
}
