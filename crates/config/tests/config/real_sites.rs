//! Files that real sites and vendors wrote. They are only read: nothing is started on them.

use std::path::{Path, PathBuf};

use heddle_config::Daemons;
use heddle_model::queue::{Amount, Calculator, Capacity, LabelAccess, Ordering};
use heddle_model::{Acl, Resource};

use crate::Folder;

fn sets() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/configs")
}

/// The set's files, under the names that they have at a site.
fn site(name: &str) -> Folder {
    sets().join(name).read_dir().expect("the set").fold(Folder::new(), |folder, file| {
        let file = file.expect("a file");
        let name = file.file_name().to_string_lossy().replace(".derived", "").replace("yarn-template", "yarn-site");
        folder.file(&name.replace("-template", ""), std::fs::read(file.path()).expect("its content"))
    })
}

/// The line and key of each refusal, but for the exclude file that this machine may or may not have.
fn refusals(folder: &Folder) -> Vec<String> {
    let configuration = folder.load();
    let places = configuration.refusals(Daemons::Both).map(|refusal| {
        let line = refusal.position.as_ref().and_then(|position| position.line).expect("a line");
        format!("{line} {}", refusal.key.as_deref().expect("a key"))
    });
    places.filter(|place| !place.ends_with("exclude-path")).collect()
}

#[test]
fn every_set_has_a_test() {
    assert_eq!(sets().read_dir().unwrap().filter(|entry| entry.as_ref().unwrap().path().is_dir()).count(), 7);
}

#[test]
fn bigtop() {
    let folder = site("bigtop-pseudo");
    assert_eq!(refusals(&folder), [""; 0]);
    let settings = folder.load().settings;
    assert_eq!(settings.node.local_dirs, [Path::new("/var/lib/hadoop-yarn/cache/ada/nm-local-dir")]);
    assert_eq!(settings.access.proxy_users["httpfs"].groups, ["*"]);
}

#[test]
fn emr() {
    let settings = site("emr-sample").settings().manager;
    assert_eq!(settings.default_master_label.as_deref(), Some("CORE"));
    let scheduler = settings.scheduler;
    assert_eq!(
        (scheduler.calculator, scheduler.master_share, scheduler.maximum_priority),
        (Calculator::Dominant, 0.4, 100)
    );
    assert_eq!(scheduler.placement_rules.len(), 6);
    assert_eq!(scheduler.maximum_parallel_applications_by_user["svc_analytics"], 20);
    assert!(scheduler.preemption.enabled && scheduler.preemption.within_queues && scheduler.acls_enabled);
    assert_eq!(scheduler.root.properties.submit_acl, Some(Acl::default()));
    assert_eq!(scheduler.root.children[0].properties.ordering, Some(Ordering::Fair));
    let science = &scheduler.root.children[2].children[1].properties;
    assert_eq!(science.partitions["CORE"].maximum, Some(Capacity::Uniform(Amount::Percent(95.0))));
    assert_eq!(science.intra_queue_preemption_disabled, Some(true));
}

#[test]
fn gpu_labels() {
    let folder = site("gpu-labels");
    assert_eq!(refusals(&folder), ["37 yarn.nodemanager.resource-plugins"]);
    assert!(folder.findings()[1].ends_with("aux-service: unknown key; did you mean yarn.nodemanager.aux-services?"));
    let scheduler = folder.load().settings.manager.scheduler;
    assert_eq!(scheduler.resource_types, ["yarn.io/gpu"]);
    let queue = &scheduler.root.children[0].properties;
    assert_eq!(queue.accessible_labels, Some(LabelAccess::Only(vec!["nvidia2080".to_owned()])));
    assert_eq!(queue.default_label.as_deref(), Some("nvidia2080"));
}

#[test]
fn hdp() {
    let folder = site("hdp-kerberos");
    assert_eq!(refusals(&folder), ["90 yarn.nodemanager.bind-host", "285 yarn.resourcemanager.bind-host"]);
    let settings = folder.load().settings;
    assert_eq!((settings.manager.client_address.port, settings.manager.max_attempts), (8050, 4));
    assert_eq!(settings.node.capacity, Resource::new(4096, 2));
    assert_eq!(settings.node.containment.cpu_percent, 100.0);
    assert_eq!(Vec::from_iter(settings.manager.scheduler.root.properties.partitions.keys()), [""]);
}

#[test]
fn templates_are_refused_where_they_were_not_filled_in() {
    assert_eq!(
        refusals(&site("openpai")),
        ["64 yarn.resourcemanager.hostname", "70 yarn.resourcemanager.webapp.address"]
    );
    assert_eq!(
        refusals(&site("ambari-stack")),
        [
            "202 yarn.nodemanager.aux-services",
            "1038 yarn.resourcemanager.bind-host",
            "1044 yarn.nodemanager.bind-host",
            "1598 yarn.resourcemanager.display.per-user-apps"
        ]
    );
    let dataproc = site("dataproc-bdutil");
    assert_eq!(refusals(&dataproc).len(), 8);
    assert!(dataproc.load().refusals(Daemons::Both).all(|refusal| refusal.message.contains("<envVar>")));
}
