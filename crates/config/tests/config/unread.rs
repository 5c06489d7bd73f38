//! Keys that no daemon reads.

use heddle_config::{Configuration, Surroundings};

use crate::Folder;

const SCHEDULER: &str = "yarn.resourcemanager.scheduler.class";

#[test]
fn what_decides_who_gets_what_or_who_gets_in_is_refused() {
    for (key, value) in [
        (SCHEDULER, "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler"),
        (SCHEDULER, "com.example.CapacityScheduler"),
        (SCHEDULER, "${undefined}"),
        ("hadoop.http.authentication.type", "com.example.Handler"),
        ("hadoop.security.saslproperties.resolver.class", "org.apache.hadoop.security.WhitelistBasedResolver"),
        ("hadoop.security.group.mapping", "org.apache.hadoop.security.LdapGroupsMapping"),
        ("yarn.http.policy", "HTTP_AND_HTTPS"),
        ("yarn.authorization-provider", "org.apache.ranger.authorization.yarn.authorizer.RangerYarnAuthorizer"),
        ("yarn.scheduler.configuration.store.class", "zk"),
        ("yarn.scheduler.queue-placement-rules", "user-group,com.example.Rule"),
        ("net.topology.node.switch.mapping.impl", "com.example.Racks"),
    ] {
        Folder::yarn(&[(key, value)]).finds(&[&format!("yarn-site.xml:2: error: {key}: ")]);
    }
}

#[test]
fn asking_for_what_heddle_does_and_other_programs_keys_pass_in_silence() {
    Folder::yarn(&[
        (SCHEDULER, "\n org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CapacityScheduler\n"),
        ("hadoop.security.authentication", "SIMPLE"),
        ("yarn.nodemanager.resource-plugins", " "),
        ("yarn.application.classpath", "{{HADOOP_HOME}}/*,${undefined}"),
        ("yarn.timeline-service.handler-thread-count", "3"),
        ("yarn.app.mapreduce.am.resource.mb", "512"),
        ("dfs.replication", "2"),
        ("mapreduce.framework.name", "yarn"),
    ])
    .settings();
}

#[test]
fn tuning_that_has_no_meaning_here_is_reported() {
    for key in [
        "yarn.resourcemanager.client.thread-count",
        "yarn.scheduler.capacity.per-node-heartbeat.maximum-container-assignments",
    ] {
        Folder::yarn(&[(key, "64")]).finds(&[&format!("yarn-site.xml:2: ignored: {key}: it tunes")]);
    }
}

#[test]
fn a_misspelt_key_gets_the_real_one() {
    for (key, real) in [
        (
            "yarn.nodemanager.disk-health-checker.max-disk-utilization-percentage",
            "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage",
        ),
        ("yarn.nodemanager.aux-service", "yarn.nodemanager.aux-services"),
        ("yran.acl.enable", "yarn.acl.enable"),
        ("Yarn.ACL.enable", "yarn.acl.enable"),
        ("heddle.trusted-network", "heddle.trusted-networks"),
        ("hadoop.security.authentification", "hadoop.security.authentication"),
        ("yarn.scheduler.capacity.default.capacity", "yarn.scheduler.capacity.root.default.capacity"),
        ("yarn.scheduler.capacity.root.default.max-capacity", "yarn.scheduler.capacity.root.default.maximum-capacity"),
        ("yarn.scheduler.capacity.root.acl_submit_application", "yarn.scheduler.capacity.root.acl_submit_applications"),
        (
            "yarn.scheduler.capacity.maximum-am-resource-percentage",
            "yarn.scheduler.capacity.maximum-am-resource-percent",
        ),
    ] {
        Folder::yarn(&[(key, "1")])
            .finds(&[&format!("yarn-site.xml:2: warning: {key}: unknown key; did you mean {real}?")]);
    }
    assert_eq!(
        Folder::yarn(&[("yarn.frobnicate", "1")]).findings(),
        ["yarn-site.xml:2: warning: yarn.frobnicate: unknown key"]
    );
}

#[test]
fn a_key_of_an_unlisted_queue_says_so() {
    let key = "yarn.scheduler.capacity.root.etl.capacity";
    Folder::yarn(&[(key, "1")]).finds(&[&format!("yarn-site.xml:2: warning: {key}: there is no queue root.etl")]);
}

#[test]
fn fair_queues_alone_are_never_run_as_one_default_queue() {
    let folder = Folder::yarn(&[]).file("fair-scheduler.xml", "<allocations/>");
    folder.finds(&["fair-scheduler.xml: error: the only queues are the fair scheduler's"]);
    folder.site("capacity-scheduler.xml", &[("yarn.scheduler.capacity.root.queues", "a")]).settings();
    Folder::yarn(&[("yarn.scheduler.fair.allocation.file", "/queues.xml")])
        .finds(&["yarn-site.xml:2: error: yarn.scheduler.fair.allocation.file: the only queues"]);
}

#[test]
fn a_finding_names_an_older_key_as_it_is_written() {
    for (key, value) in
        [("yarn.nodemanager.resource-type.vcores", "many"), ("yarn.resourcemanager.display.per-user-apps", "true")]
    {
        Folder::yarn(&[(key, value)]).finds(&[&format!("yarn-site.xml:2: error: {key}: ")]);
    }
    Folder::yarn(&[("fs.defaultFS", "hdfs://new"), ("fs.default.name", "hdfs://old")])
        .finds(&["yarn-site.xml:3: warning: fs.default.name: this replaces another value"]);
}

#[test]
fn an_outline_has_the_addresses_and_never_opens_the_queues() {
    let folder = Folder::yarn(&[("yarn.resourcemanager.hostname", "head")]).file("capacity-scheduler.xml", "<broken");
    let outline = Configuration::outline(Some(folder.path()), &Surroundings::default());
    assert_eq!(outline.settings.manager.web_address.to_string(), "head:8088");
    assert!(outline.findings.iter().all(|finding| finding.position.is_none()), "{:?}", outline.findings);
}
