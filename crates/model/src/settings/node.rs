//! A node's settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::format::{
    AMOUNT, COUNT, FACTOR, FLAG, FRACTION, Format, HOST, INTERVAL_MILLISECONDS, MEGABYTES, MILLISECONDS, NAMES,
    OPTIONAL_AMOUNT, OPTIONAL_HOST, OPTIONAL_MEGABYTES, OPTIONAL_PATH, OPTIONAL_PERCENT, OPTIONAL_TEXT, PATHS, PERCENT,
    PORT, POSITIVE, SECONDS, SECONDS_OR_FOREVER, TEXT, list,
};
use super::manager::address;
use super::{Address, ManagerSettings};
use crate::{Resource, settings};

const NODE_ADDRESS: Format<Address> = address::<0>();
const WEB_ADDRESS: Format<Address> = address::<8042>();
const HTTPS_ADDRESS: Format<Address> = address::<8044>();
const VARIABLES: Format<Vec<(String, String)>> = Format::new("NAME=value, comma-separated", |text| {
    list(text, |item| item.split_once('=').map(|(name, value)| (name.trim().to_owned(), value.to_owned())))
});

settings! {
    /// Settings of a node.
    pub struct NodeSettings {
        /// The node's host; `0.0.0.0` listens everywhere and goes by the machine's name. The default is `0.0.0.0`
        /// when the manager is not on loopback.
        hostname: String = HOST("yarn.nodemanager.hostname", "127.0.0.1", yarn "0.0.0.0"),
        /// Listens on this host instead of the ones in the addresses.
        bind_host: Option<String> = OPTIONAL_HOST("yarn.nodemanager.bind-host", ""),
        /// Where containers are started; also the node's id.
        address: Address = NODE_ADDRESS("yarn.nodemanager.address", "${yarn.nodemanager.hostname}:0"),
        /// Where the node's REST and logs are served.
        web_address: Address = WEB_ADDRESS("yarn.nodemanager.webapp.address", "${yarn.nodemanager.hostname}:8042"),
        /// Takes the place of the web address under HTTPS.
        https_address: Address =
            HTTPS_ADDRESS("yarn.nodemanager.webapp.https.address", "${yarn.nodemanager.hostname}:8044"),
        /// The longest pause between attempts to reach the manager. Pauses grow to it from 2 ms.
        reconnect_ceiling: Duration =
            INTERVAL_MILLISECONDS("yarn.resourcemanager.connect.retry-interval.ms", "30000"),
        /// The node's partition, when labels are `distributed`.
        label: Option<String> = OPTIONAL_TEXT("yarn.nodemanager.node-labels.provider.configured-node-partition", ""),
        /// Whether containers outlive a restart of the node's daemon.
        recovery_enabled: bool = FLAG("yarn.nodemanager.recovery.enabled", "true", yarn "false"),

        /// Folders for containers' files and the caches. Unset, it is `local` in the state folder.
        local_dirs: Vec<PathBuf> = PATHS("yarn.nodemanager.local-dirs", "", yarn "${hadoop.tmp.dir}/nm-local-dir"),
        /// Folders for containers' logs. Unset, it is `logs` in the state folder.
        log_dirs: Vec<PathBuf> = PATHS("yarn.nodemanager.log-dirs", "", yarn "${yarn.log.dir}/userlogs"),
        /// How long a finished container's files are kept, for debugging.
        debug_delay: Option<Duration> = SECONDS_OR_FOREVER("yarn.nodemanager.delete.debug-delay-sec", "0"),

        /// Variables of the daemon that containers inherit unless they set their own.
        environment_whitelist: Vec<String> = NAMES(
            "yarn.nodemanager.env-whitelist",
            "JAVA_HOME,HADOOP_COMMON_HOME,HADOOP_HDFS_HOME,HADOOP_CONF_DIR,CLASSPATH_PREPEND_DISTCACHE,\
             HADOOP_YARN_HOME,HADOOP_HOME,PATH,LANG,TZ,HADOOP_MAPRED_HOME",
            yarn "the same, without HADOOP_MAPRED_HOME"
        ),
        /// Variables set in every container. `$NAME` in a value is the daemon's variable.
        admin_environment: Vec<(String, String)> =
            VARIABLES("yarn.nodemanager.admin-env", "MALLOC_ARENA_MAX=$MALLOC_ARENA_MAX"),
        /// A container's `HOME`.
        user_home: String = TEXT("yarn.nodemanager.user-home-dir", "/home/"),
        /// The file system of paths that name none.
        default_file_system: String = TEXT("fs.defaultFS", "file:///"),
        /// The port of the MapReduce shuffle.
        shuffle_port: u16 = PORT("mapreduce.shuffle.port", "13562"),
        /// The most connections to the shuffle; 0 allows a quarter of the open-file limit.
        shuffle_max_connections: u32 = COUNT("mapreduce.shuffle.max.connections", "0"),
        /// Whether the shuffle keeps connections open that did not ask for it.
        shuffle_keep_alive: bool = FLAG("mapreduce.shuffle.connection-keep-alive.enable", "false"),
        /// How long an idle connection to the shuffle is kept.
        shuffle_keep_alive_timeout: Duration = SECONDS("mapreduce.shuffle.connection-keep-alive.timeout", "5"),
        /// Auxiliary services that containers may ask for.
        auxiliary_services: Vec<String> = NAMES("yarn.nodemanager.aux-services", ""),
    }
    groups {
        /// Tracking, limiting and ending containers.
        containment: ContainmentSettings,
        /// The accounts that containers run under.
        accounts: AccountSettings,
        /// Localized files.
        cache: CacheSettings,
        /// Disk checks.
        disks: DiskSettings,
        /// The health script.
        health: HealthSettings,
        /// Containers' logs.
        logs: LogSettings,
    }
    derived {
        /// The tracker address of each manager: one, or several under high availability. Never empty.
        managers: Vec<Address> = vec![ManagerSettings::default().tracker_address],
        /// With several managers, how long the node waits for a silent one before it looks for another.
        failover_patience: Option<Duration> = None,
        /// What the node offers to containers: as configured, or else measured from the machine.
        capacity: Resource = Resource::new(8192, 8),
        /// Every `fs.*`, `dfs.*`, `hadoop.*` and `ipc.*` setting, expanded, for file-system clients.
        file_system_properties: BTreeMap<String, String> = BTreeMap::new(),
    }
}

impl NodeSettings {
    /// Where to listen for one of the node's addresses.
    pub fn listener(&self, address: &Address) -> Address {
        address.bound_to(self.bind_host.as_deref())
    }

    /// Moves every listener to a free port on loopback.
    pub fn use_free_ports(&mut self) {
        self.address = Address::loopback(0);
        self.web_address = Address::loopback(0);
        self.hostname = self.address.host.clone();
        self.bind_host = None;
        self.shuffle_port = 0;
    }

    /// The folders for containers' files; never empty.
    pub fn local_folders(&self, state: &Path) -> Vec<PathBuf> {
        if self.local_dirs.is_empty() { vec![state.join("local")] } else { self.local_dirs.clone() }
    }

    /// The folders for containers' logs; never empty.
    pub fn log_folders(&self, state: &Path) -> Vec<PathBuf> {
        if self.log_dirs.is_empty() { vec![state.join("logs")] } else { self.log_dirs.clone() }
    }
}

/// How a container's processes are found, measured and limited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tracking {
    /// The best that the machine allows.
    Automatic,
    /// The unified cgroup hierarchy.
    CgroupV2,
    /// One cgroup hierarchy for each controller.
    CgroupV1,
    /// A subreaper and procfs, which need no privileges.
    Subreaper,
    /// What any Unix offers.
    Portable,
}

const TRACKING: Format<Tracking> =
    Format::new("auto, cgroup-v2, cgroup-v1, subreaper or portable", |text| match text.trim() {
        "auto" => Some(Tracking::Automatic),
        "cgroup-v2" => Some(Tracking::CgroupV2),
        "cgroup-v1" => Some(Tracking::CgroupV1),
        "subreaper" => Some(Tracking::Subreaper),
        "portable" => Some(Tracking::Portable),
        _ => None,
    });

settings! {
    /// Tracking, limiting and ending containers.
    pub struct ContainmentSettings {
        /// How a container's processes are found, measured and limited.
        tracking: Tracking = TRACKING("heddle.node.containment", "auto"),
        /// The cgroup, by its path in the hierarchy, under which containers' cgroups are made. Unset, it is the one
        /// that the daemon started in.
        cgroup: Option<PathBuf> = OPTIONAL_PATH("heddle.node.cgroup", ""),
        /// Whether a container is killed for using more physical memory than it was granted.
        enforce_physical_memory: bool = FLAG("yarn.nodemanager.pmem-check-enabled", "true"),
        /// Whether a container is killed for its virtual memory.
        enforce_virtual_memory: bool = FLAG("yarn.nodemanager.vmem-check-enabled", "false", yarn "true"),
        /// Virtual memory allowed for each unit of physical memory.
        virtual_memory_ratio: f64 = FACTOR("yarn.nodemanager.vmem-pmem-ratio", "2.1"),
        /// How often containers are measured for reports. Limits do not wait for it.
        sample_interval: Duration =
            INTERVAL_MILLISECONDS("yarn.nodemanager.container-monitor.interval-ms", "1000", yarn "3000"),
        /// Whether a container is held to its share of the CPU even when the rest is idle. Needs cgroups.
        strict_cpu: bool = FLAG("yarn.nodemanager.linux-container-executor.cgroups.strict-resource-usage", "false"),
        /// The share of the machine's CPU that is for containers.
        cpu_percent: f64 = PERCENT("yarn.nodemanager.resource.percentage-physical-cpu-limit", "100"),
        /// The time between SIGTERM and SIGKILL.
        kill_delay: Duration = MILLISECONDS("yarn.nodemanager.sleep-delay-before-sigkill.ms", "250"),
        /// The shortest pause before a container is run again under its retry policy.
        minimum_retry_interval: Duration = MILLISECONDS("yarn.nodemanager.container-retry-minimum-interval-ms", "1000"),
    }
}

settings! {
    /// The accounts that a node running as root gives to containers.
    pub struct AccountSettings {
        /// Whether all containers run under one account, rather than each under its submitter's.
        limit_users: bool = FLAG("yarn.nodemanager.linux-container-executor.nonsecure-mode.limit-users", "true"),
        /// That one account.
        local_user: String = TEXT("yarn.nodemanager.linux-container-executor.nonsecure-mode.local-user", "nobody"),
        /// Accounts with a lower id are system accounts, under which no submitter's containers run.
        minimum_user_id: u32 = COUNT("heddle.node.minimum-user-id", "1000"),
        /// System accounts that may run containers all the same.
        allowed_system_users: Vec<String> = NAMES("heddle.node.allowed-system-users", ""),
    }
}

settings! {
    /// Localized files.
    pub struct CacheSettings {
        /// The size above which cached files that are not in use are evicted.
        target_size_mb: u64 = MEGABYTES("yarn.nodemanager.localizer.cache.target-size-mb", "10240"),
        /// How many files are fetched at once.
        concurrent_downloads: u32 = POSITIVE("yarn.nodemanager.localizer.fetch.thread-count", "4"),
        /// The most that one archive may unpack to.
        max_unpacked_mb: u64 = MEGABYTES("heddle.node.archive.max-unpacked-mb", "65536"),
        /// The most entries in one archive.
        max_archive_entries: u64 = AMOUNT("heddle.node.archive.max-entries", "1000000"),
    }
}

settings! {
    /// When a local or log folder counts as full.
    pub struct DiskSettings {
        /// Whether disks are checked.
        enabled: bool = FLAG("yarn.nodemanager.disk-health-checker.enable", "true"),
        /// How often disks are checked.
        interval: Duration =
            INTERVAL_MILLISECONDS("yarn.nodemanager.disk-health-checker.interval-ms", "10000", yarn "120000"),
        /// A disk that is fuller than this takes no new work, unless it has `heddle.node.disk.ample-free-mb` free.
        max_used_percent: f64 =
            PERCENT("yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage", "90"),
        /// A full disk is used again below this. Unset, it is the maximum.
        recovered_used_percent: Option<f64> = OPTIONAL_PERCENT(
            "yarn.nodemanager.disk-health-checker.disk-utilization-watermark-low-per-disk-percentage",
            ""
        ),
        /// A disk with this much free is never full by its percentage.
        /// It is off (-1) by default where the site sets that percentage.
        ample_free_mb: Option<u64> = OPTIONAL_MEGABYTES("heddle.node.disk.ample-free-mb", "10240"),
        /// A disk with less free than this takes no new work.
        min_free_mb: u64 = MEGABYTES("yarn.nodemanager.disk-health-checker.min-free-space-per-disk-mb", "0"),
        /// The node is unhealthy when a smaller share of its folders is usable.
        min_healthy_fraction: f64 = FRACTION("yarn.nodemanager.disk-health-checker.min-healthy-disks", "0.25"),
    }
}

settings! {
    /// The site's own health check.
    pub struct HealthSettings {
        /// A program that marks the node unhealthy by printing a line that starts with `ERROR`.
        script: Option<PathBuf> = OPTIONAL_PATH("yarn.nodemanager.health-checker.script.path", ""),
        /// The health script's arguments.
        arguments: Vec<String> = NAMES("yarn.nodemanager.health-checker.script.opts", ""),
        /// How often the health script runs.
        interval: Duration = INTERVAL_MILLISECONDS("yarn.nodemanager.health-checker.interval-ms", "600000"),
        /// The node is unhealthy if the health script runs longer.
        timeout: Duration = INTERVAL_MILLISECONDS("yarn.nodemanager.health-checker.timeout-ms", "1200000"),
    }
}

const COMPRESSION: Format<bool> = Format::new("none, gz or lzo", |text| match text.trim() {
    "none" => Some(false),
    "gz" | "lzo" => Some(true),
    _ => None,
});

settings! {
    /// Containers' logs.
    pub struct LogSettings {
        /// Whether a container whose logs pass their limit is killed. Otherwise their oldest part is dropped.
        kill_over_limit: bool = FLAG("yarn.nodemanager.container-log-monitor.enable", "false"),
        /// A second limit on a container's logs, which holds only where they lead to a kill.
        max_folder_bytes: Option<u64> =
            OPTIONAL_AMOUNT("yarn.nodemanager.container-log-monitor.dir-size-limit-bytes", "1000000000"),
        /// The most that one container's logs may hold. They are also trimmed at a tenth of their disk.
        max_container_bytes: Option<u64> =
            OPTIONAL_AMOUNT("yarn.nodemanager.container-log-monitor.total-size-limit-bytes", "10000000000"),
        /// How long a finished application's logs are kept.
        retention: Duration = SECONDS("yarn.nodemanager.log.retain-seconds", "10800"),
        /// How much of the end of `stderr` goes into a failed container's diagnostics.
        stderr_tail_bytes: u64 = AMOUNT("yarn.nodemanager.container.stderr.tail.bytes", "4096"),
        /// Whether a finished application's logs are moved to a shared file system.
        aggregation_enabled: bool = FLAG("yarn.log-aggregation-enable", "false"),
        /// How often the logs of a running application's finished containers, and its rolled logs, are moved.
        rolling_interval: Option<Duration> =
            SECONDS_OR_FOREVER("yarn.nodemanager.log-aggregation.roll-monitoring-interval-seconds", "-1"),
        /// The folder that they are moved to.
        remote_folder: String = TEXT("yarn.nodemanager.remote-app-log-dir", "/tmp/logs"),
        /// The middle of the name of each user's folder in it, `bucket-SUFFIX-tfile`.
        remote_suffix: String = TEXT("yarn.nodemanager.remote-app-log-dir-suffix", "logs"),
        /// The formats that readers try. Each may have its own `yarn.log-aggregation.NAME.remote-app-log-dir`, and
        /// `-suffix`. Nodes write TFile.
        formats: Vec<String> = NAMES("yarn.log-aggregation.file-formats", "TFile"),
        /// Whether aggregated logs are compressed. It is with `gz` that they are, even if this says `lzo`.
        is_compressed: bool = COMPRESSION("yarn.nodemanager.log-aggregation.compression-type", "none"),
        /// Which of Hadoop's classes chooses the containers whose logs are moved, unless the application names one.
        policy_class: String = TEXT(
            "yarn.nodemanager.log-aggregation.policy.class",
            "org.apache.hadoop.yarn.server.nodemanager.containermanager.logaggregation.AllContainerLogAggregationPolicy"
        ),
        /// The parameters of the class that samples, such as `SR:0.2,MIN:20`.
        policy_parameters: String = TEXT("yarn.nodemanager.log-aggregation.policy.parameters", ""),
        /// How long aggregated logs are kept. The manager deletes older ones.
        aggregated_retention: Option<Duration> = SECONDS_OR_FOREVER("yarn.log-aggregation.retain-seconds", "-1"),
        /// How often it looks for them. At -1 or 0, ten times within the retention.
        retention_check_interval: Option<Duration> =
            SECONDS_OR_FOREVER("yarn.log-aggregation.retain-check-interval-seconds", "-1"),
    }
    derived {
        /// What follows `bucket-` in the name of each user's folder.
        format_suffix: String = "logs-tfile".to_owned(),
        /// Where stock nodes put the other formats, if not in `remote_folder`.
        other_remote_folders: Vec<String> = Vec::new(),
    }
}
