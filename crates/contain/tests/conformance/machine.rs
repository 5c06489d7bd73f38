//! What this machine and account offer, found without the library, and the cases that are run once for a machine.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use heddle_contain::{Backend, Options, Supervisor};

use crate::rig::{Rig, Scene, eventually};

pub const NOBODY: u32 = 65534;
const VERSION_TWO: &str = "";

pub fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

pub fn is_root() -> bool {
    user_id() == 0
}

/// The folder of this process's cgroup in a hierarchy at its usual place, if this account may make cgroups there.
fn own_cgroup(controller: &str) -> Option<PathBuf> {
    let list = fs::read_to_string("/proc/self/cgroup").ok()?;
    let mut lines = list.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let (_, path) = lines.find(|(controllers, _)| controllers.split(',').any(|each| each == controller))?;
    let mounts = if controller == VERSION_TWO { vec!["unified", ""] } else { vec![controller] };
    let folders =
        mounts.iter().map(|mount| format!("/sys/fs/cgroup/{mount}{}", path.trim_end_matches("/heddle-daemon")));
    let is_writable =
        |folder: &String| rustix::fs::access(format!("{folder}/cgroup.procs"), rustix::fs::Access::WRITE_OK).is_ok();
    folders.filter(is_writable).find_map(|folder| fs::canonicalize(folder).ok())
}

/// Whether a back end has to work here.
pub fn offers(backend: Option<Backend>) -> bool {
    match backend {
        Some(Backend::CgroupV2) => own_cgroup(VERSION_TWO).is_some(),
        Some(Backend::CgroupV1) => own_cgroup("memory").is_some(),
        Some(Backend::Subreaper) => cfg!(target_os = "linux"),
        Some(Backend::Portable) | None => true,
    }
}

pub fn cases() -> Vec<(&'static str, fn())> {
    let mut cases: Vec<(_, fn())> = vec![("probing_takes_the_best_and_explains_the_rest", probing_takes_the_best)];
    if is_root() {
        cases.push(("an_ordinary_user_passes_the_suite", an_ordinary_user_passes_the_suite));
        cases.push(("a_user_with_no_cgroup_falls_back", a_user_with_no_cgroup_falls_back));
    }
    if offers(Some(Backend::CgroupV2)) {
        cases.push(("a_given_cgroup_holds_the_families", a_given_cgroup_holds_the_families));
    }
    cases
}

fn probing_takes_the_best() {
    let supervisor = Supervisor::new(&Options::default()).expect("a supervisor");
    let abilities = supervisor.abilities();
    assert_eq!(Some(abilities.backend()), Backend::ALL.into_iter().find(|&backend| offers(Some(backend))));
    if own_cgroup("memory").is_some() {
        assert_eq!(abilities.memory_backend(), Backend::CgroupV1);
    }
    assert_eq!(abilities.caveats().iter().any(|caveat| caveat.contains("neither shared")), !abilities.limits_cpu());

    for backend in [None, Some(Backend::CgroupV1), Some(Backend::Subreaper)] {
        let absent = Options { backend, cgroup: Some("/heddle-no-such-cgroup".into()) };
        let error = Supervisor::new(&absent).err().expect("a refusal").to_string();
        assert!(["heddle-no-such-cgroup", "is mounted", "Linux"].iter().any(|words| error.contains(words)), "{error}");
    }
    assert!("cgroups".parse::<Backend>().expect_err("a refusal").to_string().contains("cgroup-v2, cgroup-v1"));
}

/// A cgroup beneath this process's own, removed with all that is in it when dropped.
struct Child(PathBuf);

impl Child {
    fn of(parent: &Path, purpose: &str) -> Self {
        let folder = parent.join(format!("heddle-conformance-{}-{purpose}", std::process::id()));
        fs::create_dir(&folder).expect("a new cgroup");
        Self(folder)
    }

    fn write(&self, file: &str, value: impl ToString) {
        fs::write(self.0.join(file), value.to_string()).expect("the cgroup takes the value");
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        eventually("the cgroup to empty", || {
            fs::read_dir(&self.0).ok()?.flatten().for_each(|entry| drop(fs::remove_dir(entry.path())));
            fs::remove_dir(&self.0).ok()
        });
    }
}

fn a_given_cgroup_holds_the_families() {
    let given = Child::of(&own_cgroup(VERSION_TWO).expect("a cgroup"), "given");
    let within = |mount| given.0.strip_prefix(mount).ok();
    let path = within("/sys/fs/cgroup/unified").or(within("/sys/fs/cgroup")).expect("the usual place");
    let options = Options { backend: None, cgroup: Some(Path::new("/").join(path)) };
    // No process can have the first of these pids, and this one has the second.
    let [abandoned, kept] =
        [u32::MAX / 2, std::process::id()].map(|pid| given.0.join(format!("heddle-a-{pid}-{:013}", 0)));
    let foreign = given.0.join("heddle-jobs-2147483647-1");
    [&abandoned, &kept, &foreign].into_iter().for_each(|folder| fs::create_dir(folder).expect("a new cgroup"));
    let rig = Rig { supervisor: Supervisor::new(&options).expect("a supervisor"), options };
    assert_eq!([abandoned, kept, foreign].map(|folder| folder.exists()), [false, true, true]);
    let mut scene = Scene::new("cat /proc/self/cgroup");
    rig.run(&mut scene);
    assert!(scene.output.contains(&format!("0::/{}/heddle-record-", path.display())), "{}", scene.output);
}

/// Runs a copy of this suite as `nobody`, inside the cgroups, which become that user's.
fn run_as_nobody(cgroups: &[Child], arguments: &[&str]) -> String {
    let folder = tempfile::tempdir_in("/var/tmp").expect("a temporary folder");
    fs::set_permissions(folder.path(), Permissions::from_mode(0o755)).expect("an open folder");
    let copy = folder.path().join("conformance");
    // Copying in this process would let another case's fork hold the file open for writing, which forbids running it.
    let copied = Command::new("cp").arg(std::env::current_exe().expect("the suite's path")).arg(&copy).status();
    assert!(copied.expect("cp runs").success());
    fs::set_permissions(&copy, Permissions::from_mode(0o755)).expect("a program for all");

    let mut suite = Command::new("sh");
    suite.args(["-c", r#"read -r _; exec "$0" "$@" 2>&1"#]).arg(&copy).args(arguments).uid(NOBODY).gid(NOBODY);
    let suite = suite.current_dir("/").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("the suite starts");
    for cgroup in cgroups {
        let paths = ["", "cgroup.procs", "cgroup.subtree_control", "tasks"].map(|file| cgroup.0.join(file));
        paths.iter().filter(|path| path.exists()).for_each(|path| chown(path, Some(NOBODY), None).expect("a gift"));
        cgroup.write("cgroup.procs", suite.id());
    }
    // This closes the shell's input, for which it has been waiting.
    let output = suite.wait_with_output().expect("the suite ends");
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{text}");
    text
}

fn an_ordinary_user_passes_the_suite() {
    let mut parents: Vec<_> = [VERSION_TWO, "memory", "cpu", "cpuacct"].into_iter().filter_map(own_cgroup).collect();
    parents.dedup();
    let cgroups: Vec<_> = parents.iter().map(|parent| Child::of(parent, "user")).collect();
    let mut arguments = vec!["--format=terse"];
    let filter = std::env::var("CONFORMANCE_USER_FILTER");
    arguments.extend(filter.as_deref());
    let text = run_as_nobody(&cgroups, &arguments);
    for backend in Backend::ALL.into_iter().filter(|&backend| offers(Some(backend))) {
        assert!(text.contains(&format!("user {NOBODY} runs {backend}:")), "{text}");
    }
    let summary = text.lines().filter(|line| line.starts_with("user ") || line.starts_with("test result"));
    summary.for_each(|line| eprintln!("{line}"));
}

fn a_user_with_no_cgroup_falls_back() {
    let text = run_as_nobody(&[], &["probing"]);
    let fallback = if cfg!(target_os = "linux") { Backend::Subreaper } else { Backend::Portable };
    assert!(text.contains(&format!("runs probed: membership {fallback},")), "{text}");
    assert!(text.contains("CANNOT RUN cgroup-v2: the cgroup-v2 back end is not available: "), "{text}");
}

/// Version 1's freezer is the one safe way to make a process outlive SIGKILL.
pub struct Freezer(Child);

impl Freezer {
    pub fn is_available() -> bool {
        own_cgroup("freezer").is_some()
    }

    pub fn holding(pid: u32) -> Self {
        let cgroup = Child::of(&own_cgroup("freezer").expect("a freezer"), &pid.to_string());
        cgroup.write("cgroup.procs", pid);
        cgroup.write("freezer.state", "FROZEN");
        let freezer = Self(cgroup);
        let state = || fs::read_to_string(freezer.0.0.join("freezer.state")).ok();
        eventually("the process to freeze", || state().filter(|state| state == "FROZEN\n"));
        freezer
    }
}

impl Drop for Freezer {
    fn drop(&mut self) {
        self.0.write("freezer.state", "THAWED");
    }
}
