//! Owners who apply, flex, update and stop services and start runs, and the check that no instance runs twice.

use std::collections::{BTreeMap, BTreeSet};

use heddle_cluster::service::ServiceEffect;
use heddle_model::service::{Count, RunRequest, ServiceCommand, ServiceKey, ServiceSpec, ServiceState};
use heddle_model::{Caller, ContainerId, Grant, RefusalKind, Resource};
use serde_json::json;

use crate::site::LEAVES;
use crate::world::{Checked, Event, World};

const OWNER: &str = "ada";
const NAMES: [&str; 2] = ["shop", "mail"];

#[derive(Default)]
pub(crate) struct Services {
    /// Containers that may be running, each with its instance's key in the store and its node. One is struck off when
    /// the manager has given up its node, as it may then run beside its replacement.
    copies: BTreeMap<ContainerId, (String, usize)>,
    /// Each container under a probe, with the life of the manager that probes it.
    probed: BTreeMap<ContainerId, u32>,
    runs: Vec<ServiceKey>,
    launched_by_runs: BTreeSet<String>,
}

fn key(name: &str) -> ServiceKey {
    ServiceKey { user: OWNER.into(), name: name.into() }
}

impl World {
    /// One command. Once the faults have stopped, each service must become stable before it is destroyed.
    pub(crate) fn operate(&mut self) -> Checked {
        self.plan(0..3000, Event::Operate);
        if self.is_healing {
            return self.retire_services();
        }
        let name = NAMES[self.random.usize(0..NAMES.len())];
        let command = match self.random.u32(0..20) {
            0..6 => ServiceCommand::Apply(self.draw_spec(name)),
            6..10 => ServiceCommand::Flex([("web".to_owned(), Count::Exactly(self.random.i64(0..4)))].into()),
            10 => ServiceCommand::Decommission(vec![format!("web-{}", self.random.u32(0..4))]),
            11 => ServiceCommand::Stop,
            12 | 13 => ServiceCommand::Start,
            14 => ServiceCommand::Restart(Vec::new()),
            15 => ServiceCommand::RollBack(None),
            16 => ServiceCommand::Destroy,
            17 => return self.kill_service(name),
            _ => return self.start_run(),
        };
        self.command_service(&key(name), command)
    }

    /// A command may well be refused, as for a service that is stopped.
    fn command_service(&mut self, key: &ServiceKey, command: ServiceCommand) -> Checked {
        let is_apply = matches!(command, ServiceCommand::Apply(_));
        match self.step(|cluster| cluster.command_service(&Caller::named(OWNER), key, command))? {
            Err(refusal)
                if is_apply && refusal.kind != RefusalKind::Unavailable && !refusal.message.contains("destroyed") =>
            {
                Err(format!("a sound spec for {key} was refused: {refusal}"))
            }
            _ => Ok(()),
        }
    }

    fn draw_spec(&mut self, name: &str) -> Box<ServiceSpec> {
        let random = &mut self.random;
        let apart = json!([{"type": "ANTI_AFFINITY", "scope": "NODE", "target_tags": ["web"]}]);
        let mut components = vec![json!({
            "name": "web", "number_of_containers": random.u32(0..4), "launch_command": format!("web {}", random.u32(0..2)),
            "resource": {"memory": (512 * random.u32(1..3)).to_string()},
            "placement_policy": {"constraints": if random.bool() { apart } else { json!([]) }},
        })];
        if random.u32(0..4) > 0 {
            components[0]["dependencies"] = json!(["db"]);
            components[0]["configuration"] = json!({"env": {"DB": "${DB-0_ADDRESS_SQL}"}});
            components.push(json!({
                "name": "db", "number_of_containers": 1, "launch_command": format!("db {}", random.u32(0..2)),
                "resource": {"memory": "512"},
                "readiness_check": {"type": "PORT", "properties": {"port": "${PORT_SQL}"}},
                "configuration": {"properties": {
                    "heddle.ports": "sql", "heddle.on-lost-node": if random.bool() { "wait" } else { "replace" }}},
            }));
        }
        let properties = json!({"heddle.update.min-ready-seconds": "0.2", "heddle.update.deadline-seconds": "20",
            "heddle.previous-host.wait-seconds": "2", "yarn.service.container-failure.retry-interval-ms": "300"});
        let spec = json!({"name": name, "version": "1", "queue": LEAVES[usize::from(name == NAMES[0])],
            "configuration": {"properties": properties}, "components": components});
        serde_json::from_value(spec).expect("it has a Yarnfile's shape")
    }

    fn kill_service(&mut self, name: &str) -> Checked {
        let application = self.manager.cluster.service_summary(&key(name)).ok().and_then(|summary| summary.application);
        self.step(|cluster| drop(application.map(|id| cluster.kill(id, "killed".to_owned()))))
    }

    fn start_run(&mut self) -> Checked {
        let request = RunRequest {
            arguments: vec!["work".to_owned()],
            count: self.random.u32(1..4),
            size: Resource::new(512, 1),
            queue: Some(LEAVES[2].to_owned()),
            is_gang: self.random.bool(),
            ..RunRequest::default()
        };
        if let Ok(id) = self.step(|cluster| cluster.start_run(&Caller::named(OWNER), request))? {
            let run = key(&id.to_string());
            self.step(|cluster| drop(cluster.attach_to_run(&run)))?;
            self.services.runs.push(run);
        }
        let oldest = (self.services.runs.len() > 2).then(|| self.services.runs.remove(0));
        oldest.map_or(Ok(()), |run| self.command_service(&run, ServiceCommand::Destroy))
    }

    fn retire_services(&mut self) -> Checked {
        let cluster = &self.manager.cluster;
        let summaries: Vec<_> =
            cluster.service_keys(None).iter().flat_map(|key| cluster.service_summary(key)).collect();
        let settled = summaries.iter().filter(|one| one.state == ServiceState::Stable || one.state.is_at_rest());
        let runs = std::mem::take(&mut self.services.runs);
        let mut finished = settled.map(|summary| key(&summary.name)).chain(runs);
        finished.try_for_each(|key| self.command_service(&key, ServiceCommand::Destroy))
    }

    pub(crate) fn perform_for_service(&mut self, effect: ServiceEffect) -> Checked {
        match effect {
            ServiceEffect::Probe(tenancy, _) => {
                self.services.probed.insert(tenancy.id, self.manager.life);
                self.plan(0..300, Event::Probe(tenancy.id));
            }
            ServiceEffect::EndProbe(id) => drop(self.services.probed.remove(&id)),
            ServiceEffect::SetAside(key, cause) => return Err(format!("{key} was set aside: {cause}")),
            ServiceEffect::Changed(_) | ServiceEffect::Run(..) | ServiceEffect::Located { .. } => {}
        }
        Ok(())
    }

    pub(crate) fn probe(&mut self, id: ContainerId) -> Checked {
        if self.services.probed.get(&id) != Some(&self.manager.life) {
            return Ok(());
        }
        self.plan(500..3000, Event::Probe(id));
        let is_ready = !self.strikes(10);
        self.step(|cluster| cluster.handle_probed(id, is_ready))
    }

    /// `record` is the key under which the container is stored.
    pub(crate) fn check_instance_launch(&mut self, grant: &Grant, record: String) -> Checked {
        if !record.starts_with("service/") {
            return Ok(());
        }
        if record.starts_with("service/application_") && !self.services.launched_by_runs.insert(record.clone()) {
            return Err(format!("{record} belongs to a run, and was launched again in {}", grant.id));
        }
        self.forget_unreachable_copies();
        if let Some((earlier, _)) = self.services.copies.iter().find(|(_, (instance, _))| *instance == record) {
            return Err(format!("{record} was launched in {} while it still runs in {earlier}", grant.id));
        }
        // A stock node may say that a container has ended before its processes have.
        let node = self.node_index(&grant.node);
        self.services.copies.extend(self.nodes[node].is_heddle.then_some((grant.id, (record, node))));
        Ok(())
    }

    pub(crate) fn forget_unreachable_copies(&mut self) {
        let (cluster, nodes) = (&self.manager.cluster, &self.nodes);
        self.services.copies.retain(|&id, &mut (_, node)| {
            let is_given_up = cluster.is_nudged(&nodes[node].id).is_none() && cluster.container_report(id).is_err();
            nodes[node].runs(id) && !is_given_up
        });
    }
}
