//! The manager's core with three nodes and an instant store, checked after every step.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use heddle_cluster::{Cluster, Effect, NodeOrigin};
use heddle_model::service::{ServiceCommand, ServiceKey};
use heddle_model::settings::ManagerSettings;
use heddle_model::{Caller, NodeId, NodeRegistration, Resource, Timestamp};

pub(crate) const START: Timestamp = Timestamp(1_800_000_000_000);
pub(crate) const ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

pub(crate) struct World {
    pub(crate) cluster: Cluster,
    disk: BTreeMap<String, String>,
    epoch: u32,
}

pub(crate) fn registration(number: u8) -> NodeRegistration {
    NodeRegistration {
        id: NodeId::new(format!("host{number}"), 1),
        http_port: 8042,
        capacity: Resource::new(8192, 8),
        version: String::new(),
        is_heddle: number > 0,
        separates_accounts: true,
        health: None,
        labels: None,
        containers: Vec::new(),
        applications: Vec::new(),
    }
}

impl World {
    /// `None` if the settings are refused.
    pub(crate) fn new(settings: ManagerSettings) -> Option<Self> {
        let cluster = Cluster::new(settings, 0, START, Vec::new()).ok()?;
        let mut world = Self { cluster, disk: BTreeMap::new(), epoch: 0 };
        (0..3).for_each(|number| world.register(registration(number)));
        Some(world)
    }

    pub(crate) fn step<T>(&mut self, command: impl FnOnce(&mut Cluster) -> T) -> T {
        let answer = command(&mut self.cluster);
        self.cluster.settle();
        while let Some(commit) = self.cluster.poll_commit() {
            for (key, record) in commit.changes {
                match record {
                    Some(record) => self.disk.insert(key, serde_json::to_string(&record).expect("a record is JSON")),
                    None => self.disk.remove(&key),
                };
            }
            self.cluster.handle_committed(commit.id);
        }
        while let Some(effect) = self.cluster.poll_effect() {
            if let Effect::Launch(launch) = effect {
                self.cluster.handle_launched(launch.grant.id, Ok(()));
            }
        }
        self.cluster.settle();
        self.cluster.audit().expect("the core agrees with itself");
        answer
    }

    pub(crate) fn register(&mut self, registration: NodeRegistration) {
        self.step(|cluster| cluster.register_node(registration, NodeOrigin { address: ADDRESS, rack: "/rack".into() }));
    }

    pub(crate) fn wait(&mut self, time: Duration) {
        self.step(|cluster| cluster.advance(cluster.now() + time));
    }

    pub(crate) fn command_service(&mut self, command: ServiceCommand) -> bool {
        let key = ServiceKey { user: "ada".into(), name: "shop".into() };
        self.step(|cluster| cluster.command_service(&Caller::named("ada"), &key, command)).is_ok()
    }

    /// Makes every report and reason.
    pub(crate) fn read(&mut self) {
        let mut refresh = self.cluster.begin_view();
        let view = self.cluster.continue_view(&mut refresh, usize::MAX).expect("the budget has no end");
        for id in view.applications.keys() {
            let reasons = self.cluster.why(*id).unwrap_or_default().reasons;
            assert!(reasons.iter().all(|reason| !reason.to_string().is_empty()));
        }
        self.cluster.scheduler().queue_reports();
    }

    /// Whatever was stored must open again.
    pub(crate) fn restart(&mut self) {
        self.read();
        let records = self.disk.values().map(|text| serde_json::from_str(text).expect("a record reads back")).collect();
        self.epoch += 1;
        let (settings, now) = ((**self.cluster.settings()).clone(), self.cluster.now());
        self.cluster = Cluster::new(settings, self.epoch, now, records).expect("the state opens");
        self.step(|_| ());
    }
}
