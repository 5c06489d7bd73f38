use std::collections::BTreeMap;
use std::path::Path;

use heddle_cluster::Cluster;
use heddle_model::settings::ManagerSettings;
use heddle_model::{ApplicationId, ApplicationState};
use heddle_store::SqliteStore;
use serde_json::Value;

use super::*;

/// What a real manager stored in format 1. Every later release must open it, so it never changes.
const FORMAT_1: &str = include_str!("format-1.json");

fn stored() -> BTreeMap<String, Value> {
    serde_json::from_str(FORMAT_1).unwrap()
}

fn folder_with(records: &BTreeMap<String, Value>) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let changes: Vec<_> = records.iter().map(|(key, value)| (key.clone(), Some(encode(value)))).collect();
    SqliteStore::open(folder.path()).unwrap().commit(&changes).unwrap();
    folder
}

/// The states of the service, the running job and the killed job, in a manager that starts from the folder.
fn states_after_start(folder: &Path) -> [Option<ApplicationState>; 3] {
    let (_, life, records) = Storage::open(SqliteStore::open(folder).unwrap(), false).unwrap();
    let settings = ManagerSettings { labels_enabled: true, ..ManagerSettings::default() };
    let cluster = Cluster::new(settings, life.epoch, life.started_at, records).unwrap();
    cluster.audit().unwrap();
    assert_eq!(cluster.labelled_nodes().len(), 1);
    let cluster_timestamp = stored()[LIFE_KEY]["started_at"].as_u64().unwrap();
    [1, 2, 3].map(|sequence| cluster.record(ApplicationId { cluster_timestamp, sequence }).map(|record| record.state()))
}

#[test]
fn format_1_opens_whole() {
    let mut expected = stored();
    let folder = folder_with(&expected);
    let (storage, life, records) = Storage::open(SqliteStore::open(folder.path()).unwrap(), false).unwrap();
    drop(storage);
    let earlier = expected.remove(LIFE_KEY).unwrap();
    let keys = serde_json::to_value(life.keys).unwrap();
    assert_eq!(life.epoch, 1);
    earlier["keys"].as_object().unwrap().iter().for_each(|(kind, ring)| assert_eq!(keys[kind], *ring));
    let read: Vec<_> = records.iter().map(|record| serde_json::to_value(record).unwrap()).collect();
    assert_eq!(read, expected.into_values().collect::<Vec<_>>());
    let states = [ApplicationState::Running, ApplicationState::Accepted, ApplicationState::Killed];
    assert_eq!(states_after_start(folder.path()), states.map(Some));
}

/// YARN-5924.
#[test]
fn a_damaged_record_is_set_aside_and_the_others_recover() {
    let mut records = stored();
    *records.values_mut().nth(1).unwrap() = "not a record".into();
    let folder = folder_with(&records);
    let refusal = Storage::open(SqliteStore::open(folder.path()).unwrap(), true).err().unwrap();
    assert!(refusal.to_string().contains(records.keys().nth(1).unwrap()), "{refusal}");
    let states = states_after_start(folder.path());
    assert_eq!(states, [Some(ApplicationState::Running), None, Some(ApplicationState::Killed)]);
}
