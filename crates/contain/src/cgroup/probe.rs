//! Finds the cgroups beneath which this process may make its own. It mounts nothing.

use std::fs;
use std::path::{Component, Path};
use std::sync::{Mutex, PoisonError};

use procfs::ProcessCGroup;
use procfs::process::{MountInfo, Process};
use rustix::fs::Access;

use super::{Cgroup, Cgroups, Version};
use crate::{Backend, Error, Options};

/// Where the caller moves on version 2, which hands controllers down only from a cgroup with no process in it.
const OWN_LEAF: &str = "heddle-daemon";

/// Probing can move the process, so two threads take turns.
static PROBING: Mutex<()> = Mutex::new(());

pub(crate) fn probe(options: &Options) -> Result<Cgroups, Error> {
    let _turn = PROBING.lock().unwrap_or_else(PoisonError::into_inner);
    let machine = Machine::read(options.cgroup.as_deref());
    let unavailable = |backend| move |reason| Error::Unavailable { backend, reason };
    match options.backend {
        Some(Backend::CgroupV2) => machine.version_two().map_err(unavailable(Backend::CgroupV2)),
        Some(Backend::CgroupV1) => machine.version_one().map_err(unavailable(Backend::CgroupV1)),
        Some(Backend::Subreaper | Backend::Portable) => Ok(Cgroups::default()),
        None => match (machine.version_two(), machine.version_one()) {
            (Err(reason), Err(_)) if options.cgroup.is_some() => Err(unavailable(Backend::CgroupV2)(reason)),
            (two, one) => {
                let (two, one) = (two.unwrap_or_default(), one.unwrap_or_default());
                Ok(Cgroups {
                    membership: two.membership.or(one.membership),
                    memory: two.memory.or(one.memory),
                    cpu_time: two.cpu_time.or(one.cpu_time),
                    cpu_limits: two.cpu_limits.or(one.cpu_limits),
                })
            }
        },
    }
}

struct Machine<'a> {
    mounts: Vec<MountInfo>,
    own: Vec<ProcessCGroup>,
    given: Option<&'a Path>,
}

impl<'a> Machine<'a> {
    fn read(given: Option<&'a Path>) -> Self {
        let mounts = Process::myself().and_then(|process| process.mountinfo()).map(|mounts| mounts.0);
        let own = Process::myself().and_then(|process| process.cgroups()).map(|cgroups| cgroups.0);
        Self { mounts: mounts.unwrap_or_default(), own: own.unwrap_or_default(), given }
    }

    /// Finds a cgroup in the version 1 hierarchy of a controller, or else in version 2.
    fn locate(&self, controller: Option<&str>, given: Option<&Path>) -> Result<Cgroup, String> {
        let is_hierarchy = |own: &&ProcessCGroup| match controller {
            Some(controller) => own.controllers.iter().any(|each| each == controller),
            None => own.hierarchy == 0,
        };
        let is_mount = |mount: &&MountInfo| match controller {
            Some(controller) => mount.fs_type == "cgroup" && mount.super_options.contains_key(controller),
            None => mount.fs_type == "cgroup2",
        };
        let missing = || format!("no {} hierarchy is mounted", controller.unwrap_or("cgroup2"));
        let own = self.own.iter().find(is_hierarchy).ok_or_else(missing)?;
        let path = Path::new("/").join(given.unwrap_or(Path::new(&own.pathname)));
        if path.components().any(|part| part == Component::ParentDir) {
            return Err(format!("the cgroup {path:?} is outside the hierarchy"));
        }
        // Inside a container, a mount may show only part of the hierarchy.
        let within = |mount: &MountInfo| Some(mount.mount_point.join(path.strip_prefix(&mount.root).ok()?));
        let folder = self.mounts.iter().rev().filter(is_mount).find_map(within).ok_or_else(missing)?;
        let version = if controller.is_some() { Version::One } else { Version::Two };
        Ok(Cgroup { version, folder: folder.components().collect() })
    }

    fn version_one(&self) -> Result<Cgroups, String> {
        let usable = |controller| {
            let cgroup = self.locate(Some(controller), self.given)?;
            writable(&cgroup.folder).map(|()| cgroup)
        };
        let (memory, cpu_time, cpu_limits) = (usable("memory"), usable("cpuacct").ok(), usable("cpu").ok());
        let membership = memory.clone().or_else(|reason| cpu_time.clone().or(cpu_limits.clone()).ok_or(reason))?;
        Ok(Cgroups { membership: Some(membership), memory: memory.ok(), cpu_time, cpu_limits })
    }

    fn version_two(&self) -> Result<Cgroups, String> {
        let own = self.locate(None, None)?;
        let mut parent = self.locate(None, self.given)?;
        if self.given.is_none() && parent.folder.ends_with(OWN_LEAF) {
            parent.folder.pop();
        }
        writable(&parent.folder)?;
        // Moving a process takes the right to write to the cgroup that encloses both its old and its new one.
        let enclosing = parent.folder.ancestors().find(|folder| own.folder.starts_with(folder));
        writable(&enclosing.unwrap_or(&parent.folder).join("cgroup.procs"))?;

        if !hand_down_controllers(&parent) && parent == own {
            let leaf = parent.child(OWN_LEAF);
            let _ = fs::create_dir(&leaf.folder);
            if leaf.write("cgroup.procs", 0).is_err() || !hand_down_controllers(&parent) {
                // Other processes share the cgroup, and they are not ours to move.
                let _ = parent.write("cgroup.procs", 0);
                let _ = fs::remove_dir(&leaf.folder);
            }
        }
        let handed_down = |name| lists(&parent, "cgroup.subtree_control", name).then(|| parent.clone());
        let (memory, cpu_limits) = (handed_down("memory"), handed_down("cpu"));
        Ok(Cgroups { membership: Some(parent.clone()), memory, cpu_time: Some(parent), cpu_limits })
    }
}

/// Enables the controllers that are on offer for the cgroup's children, and says whether none was refused.
fn hand_down_controllers(cgroup: &Cgroup) -> bool {
    let wanted =
        |name: &&str| lists(cgroup, "cgroup.controllers", name) && !lists(cgroup, "cgroup.subtree_control", name);
    // Beside processes the kernel takes `cpu` alone, but then admits only threads to the children. Never ask for that.
    let is_occupied = || {
        let is_root = !cgroup.folder.join("cgroup.type").exists();
        !is_root && fs::read(cgroup.folder.join("cgroup.procs")).is_ok_and(|pids| !pids.is_empty())
    };
    let enable = |name| !is_occupied() && cgroup.write("cgroup.subtree_control", format_args!("+{name}")).is_ok();
    ["memory", "cpu"].into_iter().filter(wanted).all(enable)
}

fn lists(cgroup: &Cgroup, file: &str, controller: &str) -> bool {
    fs::read_to_string(cgroup.folder.join(file))
        .is_ok_and(|text| text.split_whitespace().any(|each| each == controller))
}

fn writable(path: &Path) -> Result<(), String> {
    rustix::fs::access(path, Access::WRITE_OK).map_err(|error| format!("cannot write to {path:?}: {error}"))
}
