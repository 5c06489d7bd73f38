//! What the cases share: a supervisor, and families whose output and survival can be seen without the library.

use std::fs::{self, File, Permissions};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use heddle_contain::{Backend, Breach, Cause, End, Family, Launch, Options, Sample, Supervisor};
use rustix::event::{PollFd, PollFlags, Timespec};
use tempfile::TempDir;

pub const MEGABYTE: u64 = 1 << 20;
/// Longer than any case may take, so a case that relies on it running out fails.
pub const FOR_EVER: Duration = Duration::from_secs(3600);
const DEADLINE: Duration = Duration::from_secs(120);

pub type Case = (&'static str, fn(&Rig));

/// Lists functions as cases, under their own names.
#[macro_export]
macro_rules! cases {
    ($($name:ident),* $(,)?) => { Vec::<$crate::rig::Case>::from([$((stringify!($name), $name as _)),*]) };
}

pub struct Rig {
    pub supervisor: Supervisor,
    pub options: Options,
}

impl Rig {
    pub fn is_portable(&self) -> bool {
        self.supervisor.abilities().backend() == Backend::Portable
    }

    pub fn start(&self, scene: &Scene) -> Family {
        self.supervisor.start(&scene.launch).expect("the family starts")
    }

    /// Starts a family and waits until it has printed `ready` so many times.
    pub fn start_ready(&self, scene: &mut Scene, times: usize) -> Family {
        let family = self.start(scene);
        scene.await_lines("ready", times);
        family
    }

    pub fn run(&self, scene: &mut Scene) -> End {
        let mut family = self.start(scene);
        scene.await_end(&mut family)
    }
}

/// A shell script to launch, in a folder of its own. `$ACT` runs a part from [`acts`](crate::acts).
///
/// Its output is a named pipe that every process inherits. The pipe therefore closes exactly when all are gone.
pub struct Scene {
    pub launch: Launch,
    pub output: String,
    pipe: File,
    folder: TempDir,
}

impl Scene {
    pub fn new(script: &str) -> Self {
        // Unlike /tmp, this is on a disk nearly everywhere, and so has page cache.
        let folder = tempfile::tempdir_in("/var/tmp").expect("a temporary folder");
        fs::set_permissions(folder.path(), Permissions::from_mode(0o755)).expect("an open folder");
        let pipe_path = folder.path().join("output");
        assert!(Command::new("mkfifo").args(["-m", "666"]).arg(&pipe_path).status().expect("mkfifo").success());
        let pipe = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&pipe_path).expect("the pipe");

        let mut launch = Launch::new("sh", folder.path().join("record"));
        let program = std::env::current_exe().expect("the suite's path");
        launch.arguments = vec!["-c".into(), script.into()];
        launch.environment =
            vec![("PATH".into(), "/usr/bin:/bin".into()), ("ACT".into(), format!("{} act", program.display()))];
        launch.folder = folder.path().into();
        (launch.stdout, launch.stderr) = (Some(pipe_path.clone()), Some(pipe_path));
        Self { launch, output: String::new(), pipe, folder }
    }

    pub fn with_memory_limit(script: &str, megabytes: u64) -> Self {
        let mut scene = Self::new(script);
        scene.launch.limits.memory_bytes = Some(megabytes * MEGABYTE);
        scene
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Creates a file for which the script waits with `$ACT await NAME`.
    pub fn cue(&self, name: &str) {
        fs::write(self.path(name), "").expect("the cue is written");
    }

    /// Takes in what has been printed, and says whether any process is left.
    pub fn has_processes(&mut self) -> bool {
        let mut bytes = Vec::new();
        let result = self.pipe.read_to_end(&mut bytes);
        self.output.push_str(&String::from_utf8_lossy(&bytes));
        result.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    pub fn count_lines(&self, line: &str) -> usize {
        self.output.lines().filter(|&each| each == line).count()
    }

    pub fn await_lines(&mut self, line: &str, times: usize) {
        eventually(line, || {
            let is_running = self.has_processes();
            let is_done = self.count_lines(line) >= times;
            assert!(is_done || is_running, "the family ended before it printed {line:?}: {:?}", self.output);
            is_done.then_some(())
        });
    }

    /// Waits on the family's descriptor as an event loop would, and checks that nothing at all is left.
    pub fn await_end(&mut self, family: &mut Family) -> End {
        let end = loop {
            await_news(family);
            if let Some(end) = family.try_end() {
                break end;
            }
        };
        assert!(!self.has_processes(), "a process outlived {end:?}");
        assert_eq!(family.unkillable(), []);
        let record = self.record();
        let cgroups = record["Birth"]["abilities"]["cgroups"].as_object().into_iter().flat_map(|all| all.values());
        for folder in cgroups.filter_map(|cgroup| cgroup["folder"].as_str()) {
            assert!(!fs::exists(folder).expect("a readable hierarchy"), "{folder} is left");
        }
        end
    }

    pub fn stop(&mut self, family: &mut Family) -> End {
        assert_eq!(family.try_end(), None, "it ended early, with the output {:?}", self.output);
        family.stop(Duration::ZERO).expect("the order is sent");
        self.await_end(family)
    }

    pub fn adopt(&self) -> Family {
        Family::adopt(&self.launch.record_folder).expect("a usable record").expect("a family")
    }

    pub fn record_path(&self) -> PathBuf {
        self.launch.record_folder.join("family.jsonl")
    }

    /// The record's lines, merged into one object.
    pub fn record(&self) -> serde_json::Value {
        let text = fs::read_to_string(self.record_path()).unwrap_or_default();
        let entries = text.lines().filter_map(|line| serde_json::from_str::<serde_json::Map<_, _>>(line).ok());
        serde_json::Value::Object(entries.flatten().collect())
    }
}

impl Drop for Scene {
    /// A case that fails leaves nothing running.
    fn drop(&mut self) {
        if let Ok(Some(mut family)) = Family::adopt(&self.launch.record_folder) {
            let _ = family.stop(Duration::ZERO);
            family.try_end();
        }
    }
}

pub fn await_news(family: &Family) {
    let timeout = Timespec::try_from(DEADLINE).expect("a valid time");
    let poll = || rustix::event::poll(&mut [PollFd::new(family, PollFlags::IN)], Some(&timeout));
    assert_eq!(rustix::io::retry_on_intr(poll), Ok(1), "no news of the family came");
}

pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(started.elapsed() < DEADLINE, "gave up waiting for: {what}");
        std::thread::sleep((started.elapsed() / 4).clamp(Duration::from_millis(5), Duration::from_millis(250)));
    }
}

/// The first sample with at least so much memory. The kernel's counters can lag by a moment.
pub fn sample_with(family: &mut Family, megabytes: u64) -> Sample {
    let enough = |sample: &Sample| sample.memory_bytes >= megabytes * MEGABYTE;
    eventually("the memory to be seen", || Some(family.sample().expect("a running family")).filter(enough))
}

pub fn breach(end: End) -> Breach {
    match end.cause {
        Cause::OverLimit(breach) => breach,
        _ => panic!("it was not killed for its memory: {end:?}"),
    }
}
