//! The keys that Hadoop has and no Heddle daemon reads, and what is said about each.
//!
//! A group's `keys` are words that follow its `prefix`. `*` stands for any text. `KEY=A|B` lists the values that ask for
//! what Heddle does anyway, which pass in silence, as blanks do; Hadoop's own classes go by their last name. The first
//! group that matches decides.

use crate::finding::Severity;
use crate::queues::FAIR_SCHEDULER_REFUSAL;

pub struct Group {
    /// `None` for keys that are meant for someone else.
    pub severity: Option<Severity>,
    pub why: &'static str,
    pub keys: &'static [(&'static str, &'static str)],
}

const MANAGER: &str = "yarn.resourcemanager.";
const NODE: &str = "yarn.nodemanager.";
const EXECUTOR: &str = "yarn.nodemanager.linux-container-executor.";
const CAPACITY: &str = "yarn.scheduler.capacity.";
const YARN: &str = "yarn.";

const fn refused(why: &'static str, keys: &'static [(&'static str, &'static str)]) -> Group {
    Group { severity: Some(Severity::Error), why, keys }
}

const fn ignored(why: &'static str, keys: &'static [(&'static str, &'static str)]) -> Group {
    Group { severity: Some(Severity::Ignored), why, keys }
}

/// Settings that would change who gets what or who gets in.
pub const REFUSED: &[Group] = &[
    refused(FAIR_SCHEDULER_REFUSAL, &[(MANAGER, "scheduler.class=CapacityScheduler")]),
    refused(
        "this way of protecting traffic is not supported",
        &[("", "hadoop.security.sasl.mechanism=DIGEST-MD5"), (MANAGER, "application-https.policy=NONE|LENIENT")],
    ),
    refused(
        "groups come from the operating system only; connect it to the directory, with SSSD for instance",
        &[(
            "hadoop.security.",
            "group.mapping=JniBasedUnixGroupsMappingWithFallback|JniBasedUnixGroupsMapping|ShellBasedUnixGroupsMapping",
        )],
    ),
    refused(
        "a Java class cannot be loaded, and this one decides who gets what",
        &[
            (YARN, "authorization-provider=ConfiguredYarnAuthorizer scheduler.app-placement-allocator.class"),
            (YARN, "scheduler.queue-placement-rules=user-group|app-name"),
            (MANAGER, "application-master-service.processors configuration.provider-class=LocalConfigurationProvider"),
            (NODE, "container-executor.class=DefaultContainerExecutor|LinuxContainerExecutor"),
            (CAPACITY, "root.*auto-create-child-queue.management-policy=GuaranteedOrZeroCapacityOverTimePolicy"),
            ("hadoop.security.", "impersonation.provider.class=DefaultImpersonationProvider"),
            ("hadoop.security.", "saslproperties.resolver.class=SaslPropertiesResolver"),
        ],
    ),
    refused(
        "queues are read from capacity-scheduler.xml only",
        &[(YARN, "scheduler.configuration.store.class=file|memory")],
    ),
    refused(
        "devices are neither found nor isolated; remove this, and give the count in yarn.nodemanager.resource-type.TYPE",
        &[(NODE, "resource-plugins pluggable-device-framework.enabled=false")],
    ),
    refused(
        "this is not supported, and it decides who gets what or who gets in",
        &[
            (YARN, "federation.enabled=false node-labels.exclusive-enforced-partitions"),
            (YARN, "webapp.filter-entity-list-by-user=false webapp.enable-rest-app-submissions=true"),
            (
                MANAGER,
                "reservation-system.enable=false submission-preprocessor.enabled=false webapp.ui-actions.enabled=true",
            ),
            (MANAGER, "application-tag-based-placement.enable=false node-labels.provider"),
            (NODE, "amrmproxy.enabled=false node-labels.provider=config runtime.linux.type=default force.path"),
            (NODE, "runtime.linux.sandbox-mode=disabled"),
            (CAPACITY, "workflow-priority-mappings root.*.ordering-policy.fair.enable-size-based-weight=false"),
        ],
    ),
];

pub const IGNORED: &[Group] = &[
    ignored(
        "it tunes heartbeat-driven scheduling, and Heddle schedules the moment something changes",
        &[
            (CAPACITY, "rack-locality-additional-delay=-1 rack-locality-full-reset=true schedule-asynchronously.*"),
            (CAPACITY, "per-node-heartbeat.maximum-offswitch-assignments=1 per-node-heartbeat.* multi-node-*"),
            (CAPACITY, "root.*multi-node-sorting.policy reservations-continue-look-all-nodes=true"),
            (CAPACITY, "skip-allocate-on-nodes-with-reserved-containers lazy-preemption-enabled=false"),
            (MANAGER, "nodemanagers.heartbeat-interval-max-ms nodemanagers.heartbeat-interval-min-ms"),
            (MANAGER, "nodemanagers.heartbeat-interval-s* monitor.capacity.queue-management.*"),
            (MANAGER, "scheduler.autocorrect.container.allocation"),
            (YARN, "scheduler.skip.node.multiplier"),
        ],
    ),
    ignored(
        "Heddle's preemption has no such variant",
        &[
            (CAPACITY, "ordering-policy.priority-utilization.underutilized-preemption.*"),
            (
                MANAGER,
                "monitor.capacity.preemption.*conservative-drf monitor.capacity.preemption.*_reserved_containers",
            ),
        ],
    ),
    ignored(
        "it counts only while what it belongs to is turned on",
        &[
            (MANAGER, "scheduler.monitor.policies=ProportionalCapacityPreemptionPolicy"),
            (MANAGER, "hostname.* *address.* bind-host.* ha.automatic-failover.* ha.curator-* ha.failover-*"),
            ("", "yarn.resourcemanager.cluster-* heddle.zk.parent-*"),
            (CAPACITY, "root.*auto-create-child-queue.max-queues root.*leaf-queue-template.*"),
            (CAPACITY, "root.*auto-create-child-queue.fail-on-exceeding-parent-capacity"),
            (CAPACITY, "*auto-queue-creation-v2.max-queues *auto-queue-creation-v2.maximum-queue-depth"),
            (CAPACITY, "workflow-priority-mappings-override.enable=false"),
        ],
    ),
    ignored(
        "labels are kept with the manager's state; add them again with `rmadmin -addToClusterNodeLabels`",
        &[(YARN, "node-labels.fs-store.* node-labels.manager-class fs-store.*")],
    ),
    ignored(
        "state is kept in the state folder (--state), or in ZooKeeper with several managers; YARN's stores are not read",
        &[
            (MANAGER, "store.class zk-* fs.state-store.* leveldb-state-store.* state-store.max-completed-applications"),
            (MANAGER, "work-preserving-recovery.enabled=true epoch epoch.range nodestore-rootdir.*"),
            (MANAGER, "configuration.file-system-based-store"),
            (NODE, "recovery.dir recovery.supervised=true recovery.compaction-interval-secs"),
            (YARN, "fail-fast=false scheduler.configuration.*"),
            (CAPACITY, "application.fail-fast=false"),
        ],
    ),
    ignored(
        "it tunes a JVM, or threads and timers that Heddle does not have",
        &[
            (YARN, "*thread-count *threads-count dispatcher.* apps.cache.* ipc.* *.minimum.version"),
            (
                MANAGER,
                "container.liveness-monitor.interval-ms application-timeouts.monitor.interval-ms history-writer.*",
            ),
            (MANAGER, "decommissioning-nodes-watcher.* node-ip-cache.* nodemanager-connect-retries metrics.*"),
            (MANAGER, "activities-manager.* proxy.connection.timeout proxy.timeout.enabled"),
            (NODE, "container-localizer.* localizer.address localizer.cache.cleanup.interval-ms local-cache.*"),
            (
                NODE,
                "container-metrics.* dispatcher.* logaggregation.* process-kill-wait.ms resource-monitor.interval-ms",
            ),
            (NODE, "container-log-monitor.interval-ms container-executor.exit-code-file.timeout-ms disk-validator"),
            (
                "mapreduce.shuffle.",
                "max.threads max.session-open-files transfer* listen.queue.size pathcache.* *os.cache",
            ),
            (NODE, "resourcemanager.connect.* node-labels.resync-interval-ms node-labels.provider.fetch-*"),
        ],
    ),
    ignored(
        "the node tracks and limits containers itself; see heddle.node.containment and heddle.node.cgroup",
        &[
            (
                EXECUTOR,
                "cgroups.mount=false cgroups.mount-path cgroups.hierarchy cgroups.delete-* cgroups.v2.* path group",
            ),
            (EXECUTOR, "resources-handler.class nonsecure-mode.user-pattern"),
            (NODE, "container-monitor.enabled=true container-monitor.*.class container-monitor.procfs-tree.*"),
            (NODE, "resource.cpu.enabled=true resource.memory.enabled=true resource.memory.enforced=true"),
            (NODE, "resource.memory.cgroups.* elastic-memory-control.* resource-calculator.class windows-*"),
            (NODE, "resource.count-logical-processors-as-cores=true"),
        ],
    ),
    ignored(
        "the manager's delegation tokens each have a key of their own, and it renews applications' tokens on its own schedule",
        &[(MANAGER, "delegation.key.* delegation-token* delegation.token.remove-scan-interval delayed.*")],
    ),
    ignored(
        "the web ports always take delegation tokens",
        &[(MANAGER, "webapp.delegation-token-auth-filter.enabled=true")],
    ),
    ignored(
        "containers run as plain processes; Docker and runC are not supported",
        &[(NODE, "runtime.linux.allowed-runtimes=default runtime.linux.* resource-plugins.* csi-* pluggable-device-*")],
    ),
    ignored(
        "the timeline service is not supported, and the daemons publish nothing to it",
        &[
            (YARN, "system-metrics-publisher.enabled=false rm.system-metrics-publisher.emit-container-events=false"),
            (MANAGER, "system-metrics-publisher.enabled=false system-metrics-publisher.*"),
            (NODE, "collector-service.* emit-container-events=false"),
        ],
    ),
    ignored(
        "the web ports always refuse requests from other sites",
        &[(YARN, "*.webapp.cross-origin.enabled=false *.webapp.rest-csrf.* *webapp.xfs-filter.*")],
    ),
    ignored("the fair scheduler is not supported", &[(YARN, "scheduler.fair.* scheduler.increment-allocation-*")]),
    ignored(
        "this is not supported",
        &[
            (
                YARN,
                "log-aggregation-status.* log-aggregation.* log.server.url log.server.web-service.url node-attribute.* http.rmwebapp.*",
            ),
            (
                YARN,
                "webapp.api-service.enable=true webapp.ui* webapp.scheduler-ui.* webapp.custom.* tracking.url.generator",
            ),
            (
                YARN,
                "webapp.filter-invalid-xml-chars acl.reservation-enable=false scheduler.include-port-in-node-name=false",
            ),
            (
                YARN,
                "workflow-id.tag-prefix intermediate-data-encryption.enable=false resource-types.*.increment-allocation",
            ),
            (YARN, "resource-types.*.tags resource.dynamic.*.overcommittimeout"),
            (MANAGER, "opportunistic-container-allocation.enabled=false opportunistic* nm-container-queuing.*"),
            (MANAGER, "placement-constraints.handler=scheduler|placement-processor placement-constraints.*"),
            (
                MANAGER,
                "resource-profiles.enabled=false resource-profiles.* reservation-system.* submission-preprocessor.*",
            ),
            (MANAGER, "application-tag-based-placement.* am-scheduling.* auto-update.containers=false node-removal-*"),
            (MANAGER, "enable-node-untracked-* enable-tracking-* node-labels.provider.* max-log-aggregation-*"),
            (
                MANAGER,
                "node-labels.am.allow-non-exclusive-allocation=false resource-tracker.nm.ip-hostname-check=false",
            ),
            (
                NODE,
                "aux-services.*.class=ShuffleHandler aux-services.* amrmproxy.* distributed-scheduling.enabled=false",
            ),
            (
                NODE,
                "opportunistic-* least-load-* numa-awareness.* network-tagging* node-attributes.* containers-launcher.*",
            ),
            (NODE, "node-labels.provider.script.* resource.disk.* resource.network.* log-aggregation.* log.delete.*"),
            (NODE, "log.trigger.* log-container-debug-* remote-app-log-dir.groupname container.stderr.pattern"),
            (
                NODE,
                "container-diagnostics-maximum-size container-state-transition-listener.* default-container-executor.*",
            ),
            (NODE, "container-executor.os.sched.priority.adjustment"),
            (NODE, "health-checker.scripts=script health-checker.run-before-startup health-checker.*.path"),
            (NODE, "health-checker.*.opts health-checker.*.interval-ms health-checker.*.timeout-ms"),
            (NODE, "disk-health-checker.*-threshold.enabled=true disk-health-checker.working-dir-*"),
            (NODE, "disk-health-checker.min-free-space-per-disk-watermark-high-mb=0"),
            (CAPACITY, "user-metrics.enable=false queue.auto.refresh.* root*.allow-zero-capacity-sum=true"),
            (CAPACITY, "root.*.reservable=false root.*.reservation-* root.*.average-capacity root.*.instantaneous-*"),
            (CAPACITY, "root.*.show-reservations-as-queues root*.acl_*_reservations"),
        ],
    ),
    ignored(
        "YARN does not read this key either; the queue's administrators are acl_administer_queue",
        &[(CAPACITY, "root*.acl_administer_jobs")],
    ),
];

/// Keys of clients and of other daemons. Those outside `yarn.` and `heddle.` need no listing.
pub const FOREIGN: &[Group] = &[Group {
    severity: None,
    why: "",
    keys: &[
        (
            YARN,
            "client.* app.mapreduce.* app.container.* application.classpath timeline-service.* router.* federation.*",
        ),
        (YARN, "sharedcache.* service.* minicluster.* is.minicluster registry.* web-proxy.* log.dir"),
        ("", "security.applicationhistory.protocol.acl"),
        (MANAGER, "connect.max-wait.ms"),
        (NODE, "remote-app-log-dir-include-older"),
    ],
}];
