//! Services' reconcilers on the real core, with nodes that obey at once.

mod failures;
mod lifecycle;
mod updates;

use heddle_cluster::service::ServiceEffect;
use heddle_model::service::*;
use heddle_model::*;
use serde_json::{Value, json};

use crate::rig::{Rig, node};

fn key() -> ServiceKey {
    ServiceKey { user: "ada".into(), name: "shop".into() }
}

/// A component of 1 GB instances, with `extra` merged in.
fn component(name: &str, count: u32, extra: Value) -> Value {
    let mut component = json!({"name": name, "number_of_containers": count, "launch_command": "serve"});
    component.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    component
}

fn properties(properties: Value) -> Value {
    json!({"configuration": {"properties": properties}})
}

fn spec(version: &str, components: &[Value]) -> Box<ServiceSpec> {
    let spec = json!({"name": "shop", "version": version, "resource": {"memory": "1024"}, "components": components});
    serde_json::from_value(spec).unwrap()
}

struct Shop {
    rig: Rig,
    /// The nodes that heartbeat.
    live: Vec<NodeId>,
    /// Whether new probes pass.
    passes_probes: bool,
}

impl Shop {
    fn new(nodes: u16) -> Self {
        let rig = Rig::with(nodes, |settings| settings.node_expiry = std::time::Duration::from_secs(10));
        Self { rig, live: (0..nodes).map(node).collect(), passes_probes: true }
    }

    fn with(nodes: u16, components: &[Value]) -> Self {
        let mut shop = Self::new(nodes);
        shop.command(ServiceCommand::Apply(spec("1", components)));
        shop
    }

    /// The nodes do not act on it yet.
    fn try_command(&mut self, command: ServiceCommand) -> Result<(), Refusal> {
        self.rig.step(|cluster| cluster.command_service(&Caller::named("ada"), &key(), command))
    }

    fn command(&mut self, command: ServiceCommand) {
        self.try_command(command).unwrap();
        self.obey();
    }

    fn flex(&mut self, name: &str, count: &str) {
        self.command(ServiceCommand::Flex([(name.to_owned(), count.parse().unwrap())].into()));
    }

    /// One round in which nodes start and end what they were told to. False if there was nothing to do.
    fn obey_once(&mut self) -> bool {
        self.rig.step(|_| ());
        let launches = std::mem::take(&mut self.rig.launches);
        launches.iter().for_each(|grant| self.rig.start(grant));
        let mut has_acted = !launches.is_empty();
        for node in self.live.clone() {
            for id in &self.rig.beat(&node).clean_up {
                self.rig.held.remove(id);
                has_acted = true;
            }
        }
        let is_probe = |effect: &mut ServiceEffect| matches!(effect, ServiceEffect::Probe(..));
        for effect in self.rig.service_effects.extract_if(.., is_probe).collect::<Vec<_>>() {
            if let ServiceEffect::Probe(tenancy, _) = effect {
                self.rig.step(|cluster| cluster.handle_probed(tenancy.id, self.passes_probes));
                has_acted = true;
            }
        }
        has_acted || !self.rig.launches.is_empty() || !std::mem::take(&mut self.rig.nudges).is_empty()
    }

    fn obey(&mut self) {
        while self.obey_once() {}
    }

    fn wait(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.rig.wait(1, &[]);
            self.obey();
        }
    }

    fn report(&self) -> ServiceReport {
        self.rig.cluster.service_report(&key()).unwrap()
    }

    fn state(&self) -> ServiceState {
        self.report().summary.state
    }

    fn instance(&self, name: &str) -> InstanceReport {
        self.report().instances.into_iter().find(|instance| instance.name == name).unwrap()
    }

    fn container(&self, name: &str) -> Tenancy {
        self.instance(name).container.unwrap()
    }

    /// The names of the instances at `stage`, joined by spaces.
    fn at(&self, stage: Stage) -> String {
        let instances = self.report().instances.into_iter().filter(|instance| instance.stage == stage);
        instances.map(|instance| instance.name).collect::<Vec<_>>().join(" ")
    }

    fn script(&self, name: &str) -> String {
        self.rig.launch_specs[&self.container(name).id].extras.files.last().unwrap().content.clone()
    }

    fn exit(&mut self, name: &str, status: i32) {
        self.rig.exit(self.container(name).id, status);
        self.obey();
    }

    /// The node stops heartbeating, and is lost ten seconds later. Its processes run on.
    fn cut_off(&mut self, node: &NodeId) {
        self.live.retain(|other| other != node);
        self.wait(11);
    }

    /// Containers asked for, and reserved.
    fn demand(&self) -> (u64, u64) {
        let partition = &self.rig.cluster.scheduler().partition_reports()[0];
        (partition.pending_containers, partition.reserved_containers)
    }
}
