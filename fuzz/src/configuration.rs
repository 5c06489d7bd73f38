//! A configuration folder, and then a cluster that runs on it.

use std::fs;

use heddle_config::{Configuration, Daemons, Ports, Surroundings, site_file_text};

use crate::world::World;
use crate::{Target, calls, part, parts};

/// The first two are written from lines of `key=value`, which takes the fuzzer past the XML.
const FILES: [&str; 5] = ["capacity-scheduler.xml", "yarn-site.xml", "core-site.xml", "included.xml", "hosts"];

pub(crate) const TARGET: Target = Target { name: "configuration", run, seeds };

fn run(input: &[u8]) -> bool {
    let folder = std::env::temp_dir().join(format!("heddle-fuzz-{}", std::process::id()));
    fs::create_dir_all(&folder).expect("a temporary folder");
    for (kind, content) in parts(input).take(FILES.len()) {
        let number = usize::from(kind) % FILES.len();
        let lines = String::from_utf8_lossy(content);
        let pairs = lines.lines().filter_map(|line| line.split_once('='));
        let content = match number {
            0 => {
                let pairs: Vec<_> =
                    pairs.map(|(key, value)| (format!("yarn.scheduler.capacity.{key}"), value)).collect();
                site_file_text(pairs.iter().map(|(key, value)| (&**key, *value))).into()
            }
            1 => site_file_text(pairs).into(),
            _ => content.to_vec(),
        };
        fs::write(folder.join(FILES[number]), content).expect("a temporary file");
    }
    let surroundings = Surroundings { memory_mb: 8192, processors: 4, ..Surroundings::default() };
    let configuration = Configuration::load(Some(&folder), &surroundings, Ports::Configured);
    fs::remove_dir_all(&folder).expect("a temporary folder");
    assert!(configuration.findings.iter().all(|finding| !finding.to_string().is_empty()));
    if configuration.refusals(Daemons::Manager).next().is_some() {
        return false;
    }
    World::new(configuration.settings.manager).map(|mut world| calls::play(&mut world, &calls::short_job())).is_some()
}

fn seeds() -> Vec<Vec<u8>> {
    let percents = "root.queues=default,b\nroot.default.capacity=40\nroot.b.capacity=60\nroot.b.maximum-capacity=80\n\
        root.b.queues=c\nroot.b.c.capacity=100\nroot.default.user-limit-factor=2\nroot.default.ordering-policy=fair\n\
        root.default.minimum-user-limit-percent=25\nroot.default.user-settings.ada.weight=1.5\n\
        root.default.maximum-application-lifetime=60\nroot.default.acl_submit_applications=ada ops\n\
        maximum-am-resource-percent=0.5\nqueue-mappings=u:bob:c,g:ops:default\nroot.accessible-node-labels=gpu\n\
        root.default.accessible-node-labels.gpu.capacity=100\nroot.accessible-node-labels.gpu.capacity=100";
    let weights = "root.queues=default,b\nroot.default.capacity=3w\nroot.b.capacity=1w\n\
        root.b.auto-queue-creation-v2.enabled=true\nroot.b.auto-queue-creation-v2.template.capacity=2w\n\
        mapping-rule-format=json\nmapping-rule-json={\"rules\":[{\"type\":\"user\",\"matches\":\"*\",\
        \"policy\":\"user\",\"parentQueue\":\"root.b\",\"fallbackResult\":\"skip\"}]}";
    let absolute = "root.queues=default\nroot.default.capacity=[memory=4Gi,vcores=4]\n\
        root.default.maximum-capacity=[memory=8192,vcores=8]\nroot.default.maximum-allocation-mb=4096\n\
        resource-calculator=org.apache.hadoop.yarn.util.resource.DominantResourceCalculator";
    let yarn = "yarn.scheduler.minimum-allocation-mb=0x200\nyarn.scheduler.maximum-allocation-mb=${size}\nsize=8192\n\
        yarn.resourcemanager.nodes.exclude-path=hosts\nyarn.acl.enable=true\n\
        yarn.resourcemanager.scheduler.monitor.enable=true\nyarn.nm.liveness-monitor.expiry-interval-ms=600000\n\
        yarn.resourcemanager.monitor.capacity.preemption.total_preemption_per_round=0.5f\n\
        yarn.resourcemanager.address=[::1]:8032\nhadoop.proxyuser.hive.hosts=10.0.0.0/8\nyarn.node-labels.enabled=true";
    let core = r#"<?xml version="1.0" encoding="UTF-8"?><!DOCTYPE configuration [<!ENTITY tmp "/tmp">]>
        <configuration xmlns:xi="http://www.w3.org/2001/XInclude"><!-- a comment -->
        <property><name>hadoop.tmp.dir</name><value><![CDATA[${env.NONE:-x}]]>&tmp;</value><final>true</final></property>
        <xi:include href="included.xml"><xi:fallback/></xi:include></configuration>"#;
    let included = r#"<configuration><property name="fs.default.name" value="hdfs://host:8020"/></configuration>"#;
    let site = [part(1, yarn.as_bytes()), part(4, b"old-host # gone\n")].concat();
    let mut seeds =
        [percents, weights, absolute].map(|queues| [part(0, queues.as_bytes()), site.clone()].concat()).to_vec();
    seeds.push([part(0, absolute.as_bytes()), part(1, b"yarn.resource-types=yarn.io/gpu")].concat());
    seeds.push([part(2, core.as_bytes()), part(3, included.as_bytes())].concat());
    seeds
}
