//! The manager's settings.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use super::format::{
    FLAG, Format, HOST, INTERVAL_MILLISECONDS, INTERVAL_SECONDS, LENGTH, MILLISECONDS, OPTIONAL_HOST, OPTIONAL_PATH,
    OPTIONAL_POSITIVE, OPTIONAL_TEXT, PORT, POSITIVE, SECONDS, SECONDS_OR_FOREVER, TEXT, optional,
};
use super::{Address, Availability};
use crate::queue::SchedulerSettings;
use crate::{Links, Resource, Scheme, settings};

/// An address that may leave out its port, as Hadoop's may.
pub(super) const fn address<const DEFAULT_PORT: u16>() -> Format<Address> {
    Format::new("host:port", |text| Address::parse(text, Some(DEFAULT_PORT)))
}

const CLIENT_ADDRESS: Format<Address> = address::<8032>();
const MASTER_ADDRESS: Format<Address> = address::<8030>();
/// The form of `yarn.resourcemanager.resource-tracker.address`.
pub const TRACKER_ADDRESS: Format<Address> = address::<8031>();
const ADMIN_ADDRESS: Format<Address> = address::<8033>();
const WEB_ADDRESS: Format<Address> = address::<8088>();
const HTTPS_ADDRESS: Format<Address> = address::<8090>();
const PROXY_ADDRESS: Format<Option<Address>> = Format::new("host:port", |text| optional(text, address::<9099>().parse));

settings! {
    /// Settings of the manager.
    pub struct ManagerSettings {
        /// The manager's host, for each address that is not set by itself.
        hostname: String = HOST("yarn.resourcemanager.hostname", "127.0.0.1", yarn "0.0.0.0"),
        /// Listens on this host instead of the ones in the addresses.
        bind_host: Option<String> = OPTIONAL_HOST("yarn.resourcemanager.bind-host", ""),
        /// Where clients submit and query applications.
        client_address: Address =
            CLIENT_ADDRESS("yarn.resourcemanager.address", "${yarn.resourcemanager.hostname}:8032"),
        /// Where application masters ask for containers.
        master_address: Address =
            MASTER_ADDRESS("yarn.resourcemanager.scheduler.address", "${yarn.resourcemanager.hostname}:8030"),
        /// Where nodes register and heartbeat.
        tracker_address: Address =
            TRACKER_ADDRESS("yarn.resourcemanager.resource-tracker.address", "${yarn.resourcemanager.hostname}:8031"),
        /// Where `rmadmin` connects.
        admin_address: Address =
            ADMIN_ADDRESS("yarn.resourcemanager.admin.address", "${yarn.resourcemanager.hostname}:8033"),
        /// Where REST and the pages are served.
        web_address: Address =
            WEB_ADDRESS("yarn.resourcemanager.webapp.address", "${yarn.resourcemanager.hostname}:8088"),
        /// Takes the place of the web address under HTTPS.
        https_address: Address =
            HTTPS_ADDRESS("yarn.resourcemanager.webapp.https.address", "${yarn.resourcemanager.hostname}:8090"),
        /// The port, on the web address's host, that serves applications' own pages.
        proxy_port: u16 = PORT("heddle.web.proxy-port", "8089"),
        /// A web proxy that runs elsewhere; tracking URLs then point at it.
        external_proxy_address: Option<Address> = PROXY_ADDRESS("yarn.web-proxy.address", ""),

        /// How long a silent application master lives.
        master_expiry: Duration = INTERVAL_MILLISECONDS("yarn.am.liveness-monitor.expiry-interval-ms", "900000"),
        /// How long a silent node lives.
        node_expiry: Duration = INTERVAL_MILLISECONDS("yarn.nm.liveness-monitor.expiry-interval-ms", "600000"),
        /// How long a granted container may wait to be launched.
        allocation_expiry: Duration =
            INTERVAL_MILLISECONDS("yarn.resourcemanager.rm.container-allocation.expiry-interval-ms", "600000"),
        /// How often nodes report. Scheduling does not wait for it.
        heartbeat_interval: Duration =
            INTERVAL_MILLISECONDS("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", "1000"),
        /// Attempts of an application that asks for no number.
        max_attempts: u32 = POSITIVE("yarn.resourcemanager.am.max-attempts", "2"),
        /// The most attempts that an application may ask for. Unset, it is `yarn.resourcemanager.am.max-attempts`.
        global_max_attempts: Option<u32> = OPTIONAL_POSITIVE("yarn.resourcemanager.am.global.max-attempts", ""),

        /// How often the key of application masters' tokens changes.
        master_key_rolling: Duration =
            INTERVAL_SECONDS("yarn.resourcemanager.am-rm-tokens.master-key-rolling-interval-secs", "86400"),
        /// How often the key of node tokens changes.
        node_key_rolling: Duration =
            INTERVAL_SECONDS("yarn.resourcemanager.nm-tokens.master-key-rolling-interval-secs", "86400"),
        /// How often the key of container tokens changes.
        container_key_rolling: Duration =
            INTERVAL_SECONDS("yarn.resourcemanager.container-tokens.master-key-rolling-interval-secs", "86400"),

        /// How many finished applications are remembered.
        max_completed_applications: usize = LENGTH("yarn.resourcemanager.max-completed-applications", "1000"),
        /// The most diagnostics kept for one attempt, in units of 1024 characters.
        diagnostics_limit_kilobytes: usize = LENGTH("yarn.app.attempt.diagnostics.limit.kc", "64"),
        /// The most tags on one application.
        max_tags: usize = LENGTH("yarn.resourcemanager.application.max-tags", "10"),
        /// The longest tag.
        max_tag_length: usize = LENGTH("yarn.resourcemanager.application.max-tag.length", "100"),
        /// Whether applications outlive a restart of the manager.
        recovery_enabled: bool = FLAG("yarn.resourcemanager.recovery.enabled", "true", yarn "false"),
        /// Whether a damaged record stops the start, instead of being set aside.
        fail_fast: bool = FLAG("yarn.resourcemanager.fail-fast", "false"),
        /// After a restart, the longest that scheduling waits for the known nodes to return.
        recovery_wait: Duration =
            MILLISECONDS("yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms", "10000"),
        /// How long a graceful decommission waits for a node's work.
        decommission_timeout: Option<Duration> =
            SECONDS_OR_FOREVER("yarn.resourcemanager.nodemanager-graceful-decommission-timeout-secs", "3600"),
        /// Whether nodes may be put in labelled partitions.
        labels_enabled: bool = FLAG("yarn.node-labels.enabled", "false"),
        /// The partition for masters of applications that name none.
        default_master_label: Option<String> =
            OPTIONAL_TEXT("yarn.resourcemanager.node-labels.am.default-node-label-expression", ""),
        /// Whether nodes' labels are set by `rmadmin` (`centralized`) or by each node (`distributed`).
        label_source: LabelSource = LABEL_SOURCE("yarn.node-labels.configuration-type", "centralized"),
    }
    groups {
        /// Which rack each host is in.
        topology: TopologySettings,
        /// The name server for services.
        dns: DnsSettings,
        /// What services' definitions may refer to.
        services: ServiceSettings,
    }
    derived {
        /// The queues, from `capacity-scheduler.xml` and `resource-types.xml`.
        scheduler: SchedulerSettings = SchedulerSettings::default(),
        /// The value of `yarn.http.policy`.
        scheme: Scheme = Scheme::Http,
        /// Present when there are several managers.
        availability: Option<Availability> = None,
        /// Whether nodes upload applications' logs, so that there is a status to report.
        aggregates_logs: bool = false,
        /// The contents of the include and exclude files.
        hosts: HostLists = HostLists::default(),
        /// Sizes from `dynamic-resources.xml` that replace what nodes report, by `host:port`.
        node_capacities: BTreeMap<String, Resource> = BTreeMap::new(),
    }
}

impl ManagerSettings {
    /// Where to listen for one of the manager's addresses.
    pub fn listener(&self, address: &Address) -> Address {
        address.bound_to(self.bind_host.as_deref())
    }

    /// What reports link to.
    pub fn links(&self) -> Links {
        let proxy = self.external_proxy_address.as_ref().unwrap_or(&self.web_address);
        Links { scheme: self.scheme, proxy: proxy.to_string().into() }
    }

    /// Moves every listener to a free port on loopback, and leaves the site's other managers and its proxy.
    pub fn use_free_ports(&mut self) {
        let Self { client_address, master_address, tracker_address, admin_address, web_address, .. } = self;
        for address in [client_address, master_address, tracker_address, admin_address, web_address] {
            *address = Address::loopback(0);
        }
        self.hostname = self.web_address.host.clone();
        self.bind_host = None;
        self.availability = None;
        self.external_proxy_address = None;
        self.proxy_port = 0;
        self.dns.bind_address = self.hostname.clone();
        self.dns.port = 0;
    }
}

/// Who says which label a node has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LabelSource {
    /// An administrator, through the manager.
    Centralized,
    /// The node, when it registers.
    Distributed,
}

const LABEL_SOURCE: Format<LabelSource> = Format::new("centralized or distributed", |text| match text.trim() {
    "centralized" => Some(LabelSource::Centralized),
    "distributed" => Some(LabelSource::Distributed),
    _ => None,
});

/// Which hosts may run nodes. Hosts are names or IP addresses, as the files have them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HostLists {
    /// If not empty, the only hosts that are let in.
    pub included: BTreeSet<String>,
    /// Hosts that are kept out, each with its own decommission timeout if the file gives one
    /// ([`Duration::MAX`] for no limit).
    pub excluded: BTreeMap<String, Option<Duration>>,
}

settings! {
    /// Which rack each host is in. At most one of `script` and `table` is in use.
    pub struct TopologySettings {
        /// A program that is given hosts as arguments and prints their racks.
        script: Option<PathBuf> = OPTIONAL_PATH("net.topology.script.file.name", ""),
    }
    derived {
        /// Racks by host name or IP address, from `net.topology.table.file.name`.
        table: BTreeMap<String, String> = BTreeMap::new(),
    }
}

settings! {
    /// The name server for services' instances.
    pub struct DnsSettings {
        /// Whether the manager answers DNS queries for services.
        enabled: bool = FLAG("hadoop.registry.dns.enabled", "false"),
        /// The domain under which services are named.
        domain: String = TEXT("hadoop.registry.dns.domain-name", ""),
        /// The host that the name server listens on.
        bind_address: String = HOST("hadoop.registry.dns.bind-address", "127.0.0.1", yarn "0.0.0.0"),
        /// The name server's port.
        port: u16 = PORT("hadoop.registry.dns.bind-port", "5335"),
        /// How long answers may be cached.
        time_to_live: Duration = SECONDS("hadoop.registry.dns.dns-ttl", "1"),
    }
}

settings! {
    /// What services' definitions may refer to.
    pub struct ServiceSettings {
        /// ZooKeeper's servers, for a Yarnfile's `${CLUSTER_ZK_QUORUM}`.
        zookeeper: String = TEXT("hadoop.registry.zk.quorum", "localhost:2181"),
    }
    derived {
        /// The value of `fs.defaultFS`.
        file_system: String = "file:///".to_owned(),
    }
}
