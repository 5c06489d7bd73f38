//! A cluster with an instant store, and nodes and masters that do as each test says.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use heddle_cluster::service::ServiceEffect;
use heddle_cluster::{Cluster, Effect, NodeOrigin};
use heddle_model::settings::ManagerSettings;
use heddle_model::*;

pub const NODE: Resource = Resource::new(4096, 4);
pub const ADDRESS: IpAddr = IpAddr::V4(std::net::Ipv4Addr::LOCALHOST);

pub struct Rig {
    pub cluster: Cluster,
    pub disk: BTreeMap<String, String>,
    pub is_store_stalled: bool,
    pub launches: Vec<Grant>,
    pub launch_specs: BTreeMap<ContainerId, LaunchSpec>,
    pub service_effects: Vec<ServiceEffect>,
    pub nudges: Vec<NodeId>,
    /// What each node would report.
    pub held: BTreeMap<ContainerId, HeldContainer>,
    pub unhealthy: Option<NodeId>,
    node_responses: BTreeMap<NodeId, i32>,
    master_responses: BTreeMap<AttemptId, i32>,
    epoch: u32,
}

pub fn node(index: u16) -> NodeId {
    NodeId::new(format!("host{index}"), 1000)
}

pub fn gigabytes(count: u64) -> Resource {
    Resource::new(count * 1024, 1)
}

pub fn asking(size: Resource, count: u32) -> AllocateRequest {
    AllocateRequest { asks: vec![Ask::anywhere(1, size, count)], ..Default::default() }
}

pub fn releasing(id: ContainerId) -> AllocateRequest {
    AllocateRequest { releases: vec![id], ..Default::default() }
}

pub fn launched_master() -> Master {
    Master::Launched(Arc::new(MasterSpec { asks: vec![Ask::anywhere(0, gigabytes(1), 1)], launch: Default::default() }))
}

impl Rig {
    pub fn new(nodes: u16) -> Self {
        Self::with(nodes, |_| {})
    }

    pub fn with(nodes: u16, configure: impl FnOnce(&mut ManagerSettings)) -> Self {
        let mut settings = ManagerSettings::default();
        configure(&mut settings);
        let mut rig = Self {
            cluster: Cluster::new(settings, 0, Timestamp(1_000_000), Vec::new()).unwrap(),
            disk: BTreeMap::new(),
            is_store_stalled: false,
            launches: Vec::new(),
            launch_specs: BTreeMap::new(),
            service_effects: Vec::new(),
            nudges: Vec::new(),
            held: BTreeMap::new(),
            unhealthy: None,
            node_responses: BTreeMap::new(),
            master_responses: BTreeMap::new(),
            epoch: 0,
        };
        (0..nodes).for_each(|index| drop(rig.register(&node(index))));
        rig
    }

    pub fn step<T>(&mut self, command: impl FnOnce(&mut Cluster) -> T) -> T {
        let answer = command(&mut self.cluster);
        self.cluster.settle();
        while let Some(commit) = (!self.is_store_stalled).then(|| self.cluster.poll_commit()).flatten() {
            for (key, record) in commit.changes {
                match record {
                    Some(record) => self.disk.insert(key, serde_json::to_string(&record).unwrap()),
                    None => self.disk.remove(&key),
                };
            }
            self.cluster.handle_committed(commit.id);
        }
        while let Some(effect) = self.cluster.poll_effect() {
            match effect {
                Effect::Launch(launch) => {
                    self.launch_specs.insert(launch.grant.id, launch.spec);
                    self.launches.push(launch.grant);
                }
                Effect::Lost(..) => {}
                Effect::Nudge(node) => self.nudges.push(node),
                Effect::Service(effect) => self.service_effects.push(effect),
            }
        }
        self.cluster.audit().unwrap();
        answer
    }

    /// Meets every deadline on the way, as a running manager would. `beating` nodes stay alive.
    pub fn wait(&mut self, seconds: u64, beating: &[NodeId]) {
        for _ in 0..seconds {
            let now = self.cluster.now() + Duration::from_secs(1);
            self.step(|cluster| cluster.advance(now));
            beating.iter().for_each(|node| drop(self.beat(node)));
        }
    }

    pub fn restart(&mut self) {
        self.restart_with((**self.cluster.settings()).clone());
    }

    pub fn restart_with(&mut self, settings: ManagerSettings) {
        let records = self.disk.values().map(|text| serde_json::from_str(text).unwrap()).collect();
        self.epoch += 1;
        self.cluster =
            Cluster::new(settings, self.epoch, self.cluster.now() + Duration::from_secs(1), records).unwrap();
        self.step(|_| ());
    }

    fn on(&self, node: &NodeId) -> impl Iterator<Item = &HeldContainer> {
        self.held.values().filter(move |held| held.grant.node == *node)
    }

    pub fn register(&mut self, node: &NodeId) -> NodeOrders {
        let registration = NodeRegistration {
            id: node.clone(),
            http_port: 8042,
            capacity: NODE,
            version: String::new(),
            is_heddle: true,
            separates_accounts: true,
            health: None,
            labels: None,
            containers: self.on(node).cloned().collect(),
            applications: self.on(node).map(|held| held.grant.id.application()).collect(),
        };
        self.node_responses.insert(node.clone(), 0);
        self.step(|cluster| cluster.register_node(registration, NodeOrigin { address: ADDRESS, rack: "/rack".into() }))
    }

    /// Acknowledged completions are forgotten. Clean-up orders are left to the test.
    pub fn beat(&mut self, node: &NodeId) -> Arc<NodeOrders> {
        let healthy = self.unhealthy.as_ref() != Some(node);
        let heartbeat = Heartbeat {
            node: node.clone(),
            response_id: self.node_responses[node],
            health: Health { healthy, report: if healthy { "" } else { "disk full" }.into(), ..Default::default() },
            containers: self.on(node).map(|held| held.status.clone()).collect(),
            containers_usage: None,
            machine_usage: None,
            labels: None,
            log_aggregation: Vec::new(),
        };
        let orders = self.step(|cluster| cluster.heartbeat(heartbeat, ADDRESS));
        self.node_responses.insert(node.clone(), orders.response_id);
        self.held.retain(|id, _| !orders.acknowledged.contains(id));
        orders
    }

    pub fn start(&mut self, grant: &Grant) {
        let held = HeldContainer {
            grant: Grant { is_master: false, ..grant.clone() },
            status: ContainerStatus::running(grant.id),
        };
        self.held.insert(grant.id, held);
    }

    /// The container ends, and its node says so.
    pub fn exit(&mut self, id: ContainerId, status: i32) {
        let held = self.held.get_mut(&id).unwrap();
        held.status = ContainerStatus::complete(id, ExitStatus(status), "last words");
        let node = held.grant.node.clone();
        self.beat(&node);
    }

    pub fn try_submit(&mut self, master: Master, edit: impl FnOnce(&mut Submission)) -> Result<ApplicationId, Refusal> {
        let mut submission = Submission::new(self.cluster.new_application_id(), master);
        edit(&mut submission);
        let id = submission.id;
        self.step(|cluster| cluster.submit(&Caller::named("ada"), submission)).map(|()| id)
    }

    pub fn unmanaged(&mut self, edit: impl FnOnce(&mut Submission)) -> AttemptId {
        let attempt = self.try_submit(Master::Unmanaged, edit).unwrap().attempt(1);
        self.register_master(attempt);
        attempt
    }

    /// Submits an application, and gives its running, registered master.
    pub fn managed(&mut self, edit: impl FnOnce(&mut Submission)) -> Grant {
        self.try_submit(launched_master(), edit).unwrap();
        self.run_master().0
    }

    /// Starts the master that was launched last.
    pub fn run_master(&mut self) -> (Grant, MasterWelcome) {
        let grant = self.launches.pop().expect("a master has been launched");
        self.start(&grant);
        self.step(|cluster| cluster.handle_launched(grant.id, Ok(())));
        let welcome = self.register_master(grant.id.attempt);
        (grant, welcome)
    }

    pub fn register_master(&mut self, attempt: AttemptId) -> MasterWelcome {
        self.master_responses.insert(attempt, 0);
        self.step(|cluster| cluster.register_master(attempt, Default::default(), 0)).unwrap().reply
    }

    pub fn try_allocate(
        &mut self,
        attempt: AttemptId,
        request: AllocateRequest,
    ) -> Result<Arc<AllocateReply>, Refusal> {
        let request = AllocateRequest { response_id: self.master_responses[&attempt], ..request };
        let reply = self.step(|cluster| cluster.allocate(attempt, request, 0))?.reply;
        self.master_responses.insert(attempt, reply.response_id);
        Ok(reply)
    }

    pub fn allocate(&mut self, attempt: AttemptId, request: AllocateRequest) -> Arc<AllocateReply> {
        self.try_allocate(attempt, request).unwrap()
    }

    pub fn poll(&mut self, attempt: AttemptId) -> Arc<AllocateReply> {
        self.allocate(attempt, AllocateRequest::default())
    }

    /// Asks for containers, and starts those that are granted.
    pub fn run(&mut self, attempt: AttemptId, size: Resource, count: u32) -> Vec<Grant> {
        let granted = self.allocate(attempt, asking(size, count)).granted.clone();
        granted.iter().for_each(|grant| self.start(grant));
        granted
    }

    pub fn report(&mut self, id: ApplicationId) -> Arc<ApplicationReport> {
        self.cluster.application_report(id).unwrap()
    }

    pub fn node_report(&mut self, node: &NodeId) -> Arc<NodeReport> {
        let mut refresh = self.cluster.begin_view();
        self.cluster.continue_view(&mut refresh, usize::MAX).unwrap().nodes[node].clone()
    }
}
