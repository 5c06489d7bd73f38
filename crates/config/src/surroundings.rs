//! What a configuration's meaning depends on, besides its files.

use std::collections::BTreeMap;
use std::path::Path;

/// The environment and the machine.
#[derive(Clone, Debug, Default)]
pub struct Surroundings {
    /// For `${env.NAME}`.
    pub variables: BTreeMap<String, String>,
    /// For `${user.name}`.
    pub user: String,
    /// The memory that this process and its children may use.
    pub memory_mb: u64,
    /// The processors that they may use.
    pub processors: u64,
}

impl Surroundings {
    /// Those of this process, whose cgroup's limits count.
    pub fn of_this_process() -> Self {
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        let user_id = nix::unistd::geteuid();
        let user =
            nix::unistd::User::from_uid(user_id).ok().flatten().map_or_else(|| user_id.to_string(), |user| user.name);
        let memory = sysinfo::MemoryRefreshKind::nothing().with_ram();
        let installed = sysinfo::System::new_with_specifics(sysinfo::RefreshKind::nothing().with_memory(memory));
        let memberships = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let limit = cgroup_memory_limit(&memberships, Path::new("/sys/fs/cgroup")).unwrap_or(u64::MAX);
        let processors = std::thread::available_parallelism().map_or(1, |count| count.get() as u64);
        Self {
            variables,
            user,
            memory_mb: installed.map_or(0, |system| system.total_memory()).min(limit) >> 20,
            processors,
        }
    }

    /// The Java system properties that Hadoop's scripts and the JVM would have set.
    pub(crate) fn system_property(&self, name: &str) -> Option<String> {
        let variable = |name: &str| self.variables.get(name).cloned();
        match name {
            "user.name" | "hadoop.id.str" => Some(self.user.clone()),
            "user.home" => variable("HOME"),
            "user.dir" => variable("PWD"),
            "java.io.tmpdir" => Some("/tmp".to_owned()),
            "java.home" => variable("JAVA_HOME"),
            "file.separator" => Some("/".to_owned()),
            "path.separator" => Some(":".to_owned()),
            "hadoop.home.dir" => variable("HADOOP_HOME"),
            "yarn.home.dir" => variable("HADOOP_YARN_HOME").or_else(|| variable("HADOOP_HOME")),
            "yarn.log.dir" | "hadoop.log.dir" => variable("YARN_LOG_DIR")
                .or_else(|| variable("HADOOP_LOG_DIR"))
                .or_else(|| variable("HADOOP_HOME").map(|home| home + "/logs")),
            _ => None,
        }
    }
}

/// The tightest limit, in bytes, on the process's cgroup and those above it.
///
/// Inside a container the tree may be mounted from the container's own cgroup down, which the walk reaches at the top.
fn cgroup_memory_limit(memberships: &str, mounts: &Path) -> Option<u64> {
    let files = memberships.lines().filter_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let (tree, file) = match controllers {
            "" => (mounts.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                (mounts.join("memory"), "memory.limit_in_bytes")
            }
            _ => return None,
        };
        Some(Path::new(path.trim_start_matches('/')).ancestors().map(move |cgroup| tree.join(cgroup).join(file)))
    });
    files.flatten().filter_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok()).min()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_tightest_limit_above_the_process_counts() {
        let mounts = tempfile::tempdir().unwrap();
        for (file, limit) in
            [("site/job/memory.max", "max"), ("site/memory.max", "4096"), ("memory/memory.limit_in_bytes", "2048")]
        {
            let file = mounts.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, format!("{limit}\n")).unwrap();
        }
        assert_eq!(cgroup_memory_limit("0::/site/job\n", mounts.path()), Some(4096));
        assert_eq!(cgroup_memory_limit("3:cpu:/site\n2:memory:/docker/abc\n0::/\n", mounts.path()), Some(2048));
        assert_eq!(cgroup_memory_limit("0::/other\n", mounts.path()), None);
    }
}
