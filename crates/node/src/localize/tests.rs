//! Downloads from `file://`, with real archives.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use flate2::write::GzEncoder;
use heddle_files::{Access, Location};
use heddle_model::ResourceKind;
use proptest::prelude::*;
use tar::EntryType;
use tempfile::TempDir;

use super::fetch::{Fetch, modified_ms};
use super::unpack::Limits;

struct Bench {
    root: TempDir,
}

impl Bench {
    fn new() -> Self {
        let bench = Self { root: tempfile::tempdir().unwrap() };
        fs::create_dir(bench.path("cache")).unwrap();
        bench
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn request(&self, name: &str, kind: ResourceKind) -> Fetch {
        let source = Location::parse(self.path(name).to_str().unwrap(), "file:///");
        let timestamp = modified_ms(&source, &Access::default()).unwrap();
        let limits = Limits { bytes: 1 << 20, entries: 50 };
        Fetch { source, timestamp, kind, pattern: None, public: false, folder: self.path("cache"), limits }
    }

    fn unpack(&self, name: &str, archive: &[u8]) -> io::Result<u64> {
        fs::write(self.path(name), archive).unwrap();
        run(&self.request(name, ResourceKind::Archive))
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }
}

fn run(fetch: &Fetch) -> io::Result<u64> {
    fetch.run(&Access::default(), &AtomicBool::new(false))
}

/// Each entry is a name, a type, and its content or its link's target. Names are written unchecked.
fn tar(entries: &[(&str, EntryType, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for &(name, kind, text) in entries {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        let content = if kind == EntryType::Regular { text } else { "" };
        if content != text {
            header.set_link_name_literal(text).unwrap();
        }
        header.set_size(content.len() as u64);
        header.set_mtime(1_000_000);
        header.set_cksum();
        builder.append(&header, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zip(entries: &[(&str, &str)]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
    for (name, content) in entries {
        writer.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(content.as_bytes()).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

#[test]
fn a_tar_keeps_its_links_and_times_and_every_file_is_executable() {
    let bench = Bench::new();
    let archive = tar(&[
        ("./", EntryType::Directory, ""),
        ("./bin/python3", EntryType::Regular, "old"),
        ("./bin/python3", EntryType::Regular, "new"),
        ("./bin/python", EntryType::Symlink, "python3"),
        ("./twin", EntryType::Link, "./bin/python3"),
        ("./shell", EntryType::Symlink, "/bin/sh"),
    ]);
    let (first, second) = archive.split_at(1000);
    bench.unpack("Env.TAR.GZ", &[gzip(first), gzip(second)].concat()).unwrap();

    assert_eq!([bench.text("cache/Env.TAR.GZ/bin/python"), bench.text("cache/Env.TAR.GZ/twin")], ["new", "new"]);
    assert_eq!(fs::read_link(bench.path("cache/Env.TAR.GZ/shell")).unwrap(), Path::new("/bin/sh"));
    let metadata = fs::metadata(bench.path("cache/Env.TAR.GZ/twin")).unwrap();
    assert_eq!(metadata.permissions().mode() & 0o7777, 0o500);
    assert_eq!(heddle_model::Timestamp::from(metadata.modified().unwrap()).0, 1_000_000_000);
}

#[test]
fn a_pattern_unpacks_whole_matches_and_keeps_the_jar() {
    let bench = Bench::new();
    fs::write(bench.path("job.jar"), zip(&[("lib/a.jar", "a"), ("other/lib/b", "b")])).unwrap();
    let pattern = Some("(?:classes/|lib/).*".to_owned());
    run(&Fetch { pattern, ..bench.request("job.jar", ResourceKind::Pattern) }).unwrap();

    assert_eq!(bench.text("cache/job.jar/lib/a.jar"), "a");
    assert!(!bench.path("cache/job.jar/other").exists());
    assert_eq!(fs::read(bench.path("cache/job.jar/job.jar")).unwrap(), fs::read(bench.path("job.jar")).unwrap());
}

#[test]
fn files_folders_and_archives_of_unknown_kinds_are_copied() {
    let bench = Bench::new();
    fs::create_dir_all(bench.path("jars/deep")).unwrap();
    for name in ["jars/deep/a b", "pyspark.zip", "data.bz2"] {
        fs::write(bench.path(name), name).unwrap();
    }
    run(&bench.request("jars", ResourceKind::File)).unwrap();
    run(&bench.request("pyspark.zip", ResourceKind::File)).unwrap();
    run(&bench.request("data.bz2", ResourceKind::Archive)).unwrap();

    for name in ["jars/deep/a b", "pyspark.zip", "data.bz2"] {
        assert_eq!(bench.text(&format!("cache/{name}")), name);
    }
}

#[test]
fn bad_archives_are_refused_with_the_reason() {
    let large = "0".repeat(2 << 20);
    let names: Vec<String> = (0..60).map(|number| number.to_string()).collect();
    let many: Vec<_> = names.iter().map(|name| (name.as_str(), "")).collect();
    let whole = tar(&[("a", EntryType::Regular, &large[..2000])]);
    let mut flipped = gzip(&whole);
    *flipped.iter_mut().nth_back(5).unwrap() ^= 1;
    for (name, archive, reason) in [
        ("a.tar", tar(&[("../out", EntryType::Regular, "x")]), "would leave its folder"),
        ("a.tar", tar(&[("/out", EntryType::Regular, "x")]), "would leave its folder"),
        ("a.zip", zip(&[("a/../../out", "x")]), "would leave its folder"),
        ("a.tar", tar(&[("up", EntryType::Symlink, "../.."), ("up/out", EntryType::Regular, "x")]), "is a link"),
        (
            "a.tar",
            tar(&[("up", EntryType::Symlink, "../.."), ("b", EntryType::Link, "up/a.tar")]),
            "not in the archive",
        ),
        ("a.zip", zip(&[("large", &large)]), "heddle.node.archive.max-unpacked-mb"),
        ("a.tgz", gzip(&tar(&[("large", EntryType::Regular, &large)])), "heddle.node.archive.max-unpacked-mb"),
        ("a.zip", zip(&many), "heddle.node.archive.max-entries"),
        ("a.tar", whole[..1500].to_vec(), "ends in the middle"),
        ("a.tgz", flipped, "checksum"),
        ("a.zip", b"not a zip".to_vec(), "invalid Zip"),
    ] {
        let bench = Bench::new();
        let error = bench.unpack(name, &archive).unwrap_err().to_string();
        assert!(error.contains(reason), "{reason:?} is not in {error:?}");
        assert!(!bench.path("out").exists() && !bench.path("cache/out").exists());
    }
}

#[test]
fn a_changed_private_or_endless_source_is_refused_with_the_reason() {
    let bench = Bench::new();
    File::create(bench.path("file")).unwrap().set_permissions(Permissions::from_mode(0o600)).unwrap();
    let request = bench.request("file", ResourceKind::File);
    let stale = run(&Fetch { timestamp: 1234, ..request.clone() }).unwrap_err().to_string();
    assert!(stale.contains("expected modification time 1234") && stale.contains(&request.timestamp.to_string()));
    assert!(run(&Fetch { public: true, ..request }).unwrap_err().to_string().contains("not everyone may read"));

    fs::create_dir(bench.path("loop")).unwrap();
    std::os::unix::fs::symlink(".", bench.path("loop/again")).unwrap();
    assert!(run(&bench.request("loop", ResourceKind::File)).is_err());
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn no_archive_touches_anything_outside_its_folder(
        entries in prop::collection::vec(
            (
                r"(a|b|\.|\.\.|kept)(/(a|b|kept)){0,2}",
                prop::sample::select(vec![EntryType::Regular, EntryType::Symlink, EntryType::Link, EntryType::Directory]),
                prop::sample::select(vec!["a", "a/kept", "b/kept", "../../outside", "../../outside/kept"]),
            ),
            1..6,
        ),
    ) {
        use std::os::unix::fs::MetadataExt;
        let bench = Bench::new();
        fs::create_dir(bench.path("outside")).unwrap();
        fs::write(bench.path("outside/kept"), "kept").unwrap();
        let entries: Vec<_> = entries.iter().map(|(name, kind, text)| (name.as_str(), *kind, *text)).collect();

        bench.unpack("x.tar", &tar(&entries)).ok();

        prop_assert_eq!(bench.text("outside/kept"), "kept");
        prop_assert_eq!(fs::metadata(bench.path("outside/kept")).unwrap().nlink(), 1);
        let count = |name| fs::read_dir(bench.path(name)).unwrap().count();
        prop_assert_eq!((count("outside"), count("cache"), count("")), (1, 1, 3));
    }
}
