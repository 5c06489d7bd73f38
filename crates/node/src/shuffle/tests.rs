//! The shuffle over real sockets and files. Hadoop's and Tez's own reducers meet it in the compatibility tests.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use heddle_gate::Gate;
use heddle_model::ApplicationId;
use heddle_model::settings::{AccessSettings, AccountSettings, NodeSettings};
use heddle_wire::token::{Key, put_length};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::{NAME, Shuffle};
use crate::account::{Account, Policy};
use crate::auxiliary::AuxiliaryService;
use crate::folders::application_folder;

const JOB: ApplicationId = ApplicationId { cluster_timestamp: 17, sequence: 3 };
const TOKEN: &[u8] = b"\x02id\x06secret\x04kind\x00";
const PATIENCE: Duration = Duration::from_secs(120);

/// An index of parts that follow each other, each half its raw length.
fn index_of(lengths: &[u64]) -> Vec<u8> {
    let offsets = lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length)));
    let numbers = offsets.zip(lengths).flat_map(|(offset, &length)| [offset, 2 * length, length]);
    let mut bytes: Vec<u8> = numbers.flat_map(u64::to_be_bytes).collect();
    bytes.extend(u64::from(crc32fast::hash(&bytes)).to_be_bytes());
    bytes
}

struct Rig {
    shuffle: Arc<Shuffle>,
    runtime: Runtime,
    settings: NodeSettings,
    folder: TempDir,
}

impl Rig {
    fn new(change: impl FnOnce(&mut NodeSettings)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut settings = NodeSettings { auxiliary_services: vec![NAME.into()], ..NodeSettings::default() };
        settings.use_free_ports();
        settings.local_dirs = vec![folder.path().join("first"), folder.path().join("second")];
        change(&mut settings);
        Self::start(settings, folder)
    }

    fn start(settings: NodeSettings, folder: TempDir) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let gate = Gate::new(&AccessSettings::default()).unwrap();
        let bound = runtime.block_on(async { Shuffle::bind(&gate, &settings, folder.path()) });
        let (shuffle, listener) = bound.unwrap().unwrap();
        shuffle.add_job(JOB, "ada", Account::default(), TOKEN).unwrap();
        runtime.spawn(Arc::clone(&shuffle).run(listener));
        Self { shuffle, runtime, settings, folder }
    }

    fn path(&self, disk: usize, map: &str, name: &str) -> PathBuf {
        let folder = application_folder(&self.settings.local_dirs[disk], "ada", JOB).join("output").join(map);
        fs::create_dir_all(&folder).unwrap();
        folder.join(name)
    }

    /// Writes a map's index and data on different disks, and returns what each reduce should receive of it.
    fn write_map(&self, map: &str, lengths: &[u64]) -> Vec<Vec<u8>> {
        let (mut data, mut expected) = (Vec::new(), Vec::new());
        for (reduce, length) in lengths.iter().map(|&length| length as usize).enumerate() {
            let mut part =
                (0..251).map(|byte| byte ^ (reduce + length) as u8).collect::<Vec<_>>().repeat(length / 251 + 1);
            part.truncate(length);
            let mut reply = [&[map.len() as u8], map.as_bytes()].concat();
            [length, 2 * length, reduce].into_iter().for_each(|number| put_length(&mut reply, number));
            expected.push([&reply[..], &part].concat());
            data.append(&mut part);
        }
        fs::write(self.path(0, map, "file.out.index"), index_of(lengths)).unwrap();
        fs::write(self.path(1, map, "file.out"), data).unwrap();
        expected
    }

    fn connect(&self) -> Reducer {
        let stream = TcpStream::connect(("127.0.0.1", self.shuffle.port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Reducer(BufReader::new(stream))
    }

    fn signed(&self, query: &str) -> String {
        let target = format!("/mapOutput?job=job_17_0003&{query}");
        let hash = sign(&format!("{}{target}", self.shuffle.port));
        format!("GET {target} HTTP/1.1\r\nUrlHash: {hash}\r\nname: mapreduce\r\nversion: 1.0.0\r\n\r\n")
    }

    fn fetch(&self, query: &str) -> Reply {
        self.connect().send(&self.signed(query)).reply()
    }
}

fn sign(text: &str) -> String {
    STANDARD.encode(Key::new(0, b"secret").sign(text.as_bytes()).as_bytes())
}

struct Reducer(BufReader<TcpStream>);

impl Reducer {
    fn send(&mut self, request: &str) -> &mut Self {
        self.0.get_mut().write_all(request.as_bytes()).unwrap();
        self
    }

    fn head(&mut self) -> String {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(self.0.read_line(&mut head).unwrap(), 0, "the reply stops at {head:?}");
        }
        head
    }

    fn reply(&mut self) -> Reply {
        let head = self.head();
        let mut body = vec![0; header(&head, "Content-Length").parse().unwrap()];
        self.0.read_exact(&mut body).unwrap();
        Reply { head, body }
    }

    fn rest(&mut self) -> usize {
        self.0.read_to_end(&mut Vec::new()).unwrap()
    }
}

fn header<'a>(head: &'a str, name: &str) -> &'a str {
    head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap_or_else(|| panic!("{head}"))
}

struct Reply {
    head: String,
    body: Vec<u8>,
}

impl Reply {
    #[track_caller]
    fn assert_refused(&self, status: u16, words: &str) {
        let text = format!("{}{}", self.head, String::from_utf8_lossy(&self.body));
        assert!(text.starts_with(&format!("HTTP/1.1 {status} ")) && text.contains(words), "{text}");
    }
}

#[test]
fn parts_of_every_size_arrive_whole_and_countersigned() {
    let rig = Rig::new(|_| {});
    let lengths = [0, 5, 16_383, 16_384, 9_000_000, 300, 70_000].into_iter().chain([10_000; 20]);
    let maps: Vec<_> = lengths.enumerate().map(|(map, length)| (format!("attempt_{map}"), length)).collect();
    let expected: Vec<_> =
        maps.iter().flat_map(|(map, length)| rig.write_map(map, &[7, *length, 9]).remove(1)).collect();
    let names: Vec<_> = maps.into_iter().map(|(map, _)| map).collect();

    let request = rig.signed(&format!("dag=1&reduce=1&map={}", names.join(",")));
    let mut reducer = rig.connect();
    let reply = reducer.send(&request).reply();
    assert!(reply.body == expected, "{}", reply.head);
    assert_eq!(header(&reply.head, "ReplyHash"), sign(header(&request, "UrlHash")));
    assert_eq!((header(&reply.head, "Connection"), reducer.rest()), ("close", 0));
}

#[test]
fn a_connection_is_kept_alive_on_request_until_it_idles() {
    let rig = Rig::new(|settings| settings.shuffle_keep_alive_timeout = Duration::from_secs(1));
    let expected = rig.write_map("m", &[100, 100_000]);
    let mut reducer = rig.connect();
    reducer.send(&[0, 1].map(|reduce| rig.signed(&format!("reduce={reduce}&map=m&keepAlive=true"))).concat());
    for part in expected {
        let reply = reducer.reply();
        assert!(reply.body == part && header(&reply.head, "Keep-Alive") == "timeout=1");
    }
    assert_eq!(reducer.rest(), 0);
}

#[test]
fn bad_requests_are_told_the_cause() {
    let rig = Rig::new(|_| {});
    rig.write_map("m", &[1, 2]);
    let good = rig.signed("reduce=0&map=m");
    let bad = [
        (good.replace("UrlHash", "Other"), 401, "UrlHash"),
        (good.replace("reduce=0", "reduce=1"), 401, "UrlHash"),
        (good.replace("job_17", "job_18"), 401, "application_18_0003: it has ended"),
        (good.replace("job_17_0003", "work"), 400, "\"work\" is not a job's id"),
        (good.replace("1.0.0", "2.0.0"), 400, "version: 1.0.0"),
        (good.replace("GET", "PUT"), 405, "only GET"),
        (good.replace("/mapOutput", "/etc"), 404, "/mapOutput"),
        (good.replace("name:", "Content-Length: 3\r\nname:"), 400, "no body"),
        (rig.signed("reduce=2&map=m"), 400, "there is no reduce 2: m has output for 2"),
        (rig.signed("reduce=-1&map=m"), 400, "\"-1\" is not"),
        (rig.signed("reduce=0-1&map=m"), 400, "one reduce"),
        (rig.signed("reduce=0&reduce=1&map=m"), 400, "`reduce` is required, once"),
        (rig.signed("reduce=0"), 400, "`map`"),
        (rig.signed("reduce=0&map=..%2Foutput%2Fm"), 400, "\"../output/m\" is not"),
        (rig.signed(&format!("reduce=0&map={}", "m,".repeat(1001))), 400, "1 to 1000"),
        (rig.signed(&format!("reduce=0&map={}", "m".repeat(70_000))), 431, "longer than"),
        (rig.signed("reduce=0&map=m,absent"), 500, "output/absent/file.out.index of application_17_0003"),
        ("\x16\x03\x01".to_owned(), 400, "not an HTTP request"),
    ];
    for (request, status, words) in bad {
        rig.connect().send(&request).reply().assert_refused(status, words);
    }
    assert!(rig.fetch("reduce=0&map=m").head.starts_with("HTTP/1.1 200"));

    assert!(rig.shuffle.add_job(JOB, "ada", Account::default(), b"\x09short").is_err());
    rig.shuffle.forget(JOB);
    rig.fetch("reduce=0&map=m").assert_refused(401, "it has ended");
    assert_eq!(rig.shuffle.outputs.bytes(), 0);
}

#[test]
fn damaged_and_substituted_files_are_named() {
    let rig = Rig::new(|_| {});
    let maps = ["flipped", "short", "huge", "linked", "piped", "removed"];
    maps.iter().for_each(|map| drop(rig.write_map(map, &[10, 10])));
    let mut index = index_of(&[10, 10]);
    index[20] ^= 1;
    fs::write(rig.path(0, "flipped", "file.out.index"), index).unwrap();
    fs::write(rig.path(1, "short", "file.out"), [0; 19]).unwrap();
    File::create(rig.path(0, "huge", "file.out.index")).unwrap().set_len(1 << 36).unwrap();
    assert!(rig.fetch("reduce=0&map=removed").head.starts_with("HTTP/1.1 200"));
    ["linked", "piped", "removed"].iter().for_each(|map| fs::remove_file(rig.path(1, map, "file.out")).unwrap());
    symlink(rig.path(1, "flipped", "file.out"), rig.path(1, "linked", "file.out")).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(rig.path(1, "piped", "file.out")).status().unwrap().success());

    let causes =
        ["checksum", "reduce 1 lies outside", "more than 1000000", "linked/file.out", "regular", "removed/file.out"];
    for (map, words) in maps.into_iter().zip(causes) {
        rig.fetch(&format!("reduce=0&map={map}")).assert_refused(500, words);
    }
}

#[test]
fn a_file_that_shrinks_cuts_the_reply_short_and_is_then_named() {
    let rig = Rig::new(|_| {});
    rig.write_map("m", &[1_000_000]);
    rig.fetch("reduce=0&map=m");
    File::options().write(true).open(rig.path(1, "m", "file.out")).unwrap().set_len(500_000).unwrap();
    let mut reducer = rig.connect();
    reducer.send(&rig.signed("reduce=0&map=m&keepAlive=true")).head();
    assert!(reducer.rest() < 600_000);
    rig.fetch("reduce=0&map=m").assert_refused(500, "which has 500000 bytes");
}

#[test]
fn files_are_read_with_the_jobs_rights() {
    let rig = Rig::new(|_| {});
    rig.write_map("m", &[10]);
    fs::set_permissions(rig.folder.path(), fs::Permissions::from_mode(0o700)).unwrap();
    let policy = Policy::for_root(&AccountSettings::default()).unwrap();
    rig.shuffle.add_job(JOB, "ada", rig.runtime.block_on(policy.account_for("ada")).unwrap(), TOKEN).unwrap();
    if rustix::process::geteuid().is_root() {
        rig.fetch("reduce=0&map=m").assert_refused(500, "Permission denied");
    } else {
        assert_eq!(rig.connect().send(&rig.signed("reduce=0&map=m")).rest(), 0, "it cannot take on the account");
    }
}

#[test]
fn stalled_reducers_hold_up_nobody_until_the_limit() {
    let stalled = super::DISK_THREADS + 1;
    let rig = Rig::new(|settings| settings.shuffle_max_connections = stalled as u32 + 1);
    fs::write(rig.path(0, "vast", "file.out.index"), index_of(&[1 << 34])).unwrap();
    File::create(rig.path(0, "vast", "file.out")).unwrap().set_len(1 << 34).unwrap();
    let stall = || {
        let mut reducer = rig.connect();
        assert!(reducer.send(&rig.signed("reduce=0&map=vast")).head().starts_with("HTTP/1.1 200"));
        reducer
    };
    let mut reducers: Vec<_> = (0..=stalled).map(|_| stall()).collect();

    let expected = rig.write_map("m", &[10]);
    rig.fetch("reduce=0&map=m").assert_refused(429, "Retry-After: 1000");
    reducers.pop();
    let started = Instant::now();
    while rig.fetch("reduce=0&map=m").body != expected[0] {
        assert!(started.elapsed() < PATIENCE, "the place was never freed");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn the_cache_of_indexes_is_bounded() {
    let rig = Rig::new(|_| {});
    let index = index_of(&vec![0; 500_000]);
    for map in ["a", "b", "c", "a"] {
        rig.write_map(map, &[]);
        fs::write(rig.path(0, map, "file.out.index"), &index).unwrap();
        assert!(rig.fetch(&format!("reduce=499999&map={map}")).head.starts_with("HTTP/1.1 200"));
        assert!((index.len()..=32 << 20).contains(&rig.shuffle.outputs.bytes()));
    }
}

#[test]
fn a_free_port_is_kept_across_a_restart() {
    let Rig { shuffle, runtime, settings, folder } = Rig::new(|_| {});
    drop(runtime);
    assert_eq!(Rig::start(settings, folder).shuffle.metadata(), shuffle.metadata());
}
