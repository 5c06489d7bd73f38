//! What services show of themselves.

use heddle_model::service::{
    ComponentSummary, Directory, Ending, Exit, Goal, InstanceReport, Pace, Properties, RUN_COMPONENT, Reference,
    RunEvent, Scope, ServiceKey, ServiceReport, ServiceState, ServiceSummary, Stage, suggestion,
};
use heddle_model::{ExitStatus, Refusal, RefusalKind};

use super::component::{Component, Mark};
use super::state::Service;
use crate::Cluster;

/// How many names on each side of one that is not found are considered as what was meant.
const NEIGHBOURS: usize = 32;

impl Cluster {
    pub(super) fn service(&self, key: &ServiceKey) -> Result<&Service, Refusal> {
        let services = &self.services.by_key;
        services.get(key).ok_or_else(|| {
            let near = services.range(..key).rev().take(NEIGHBOURS).chain(services.range(key..).take(NEIGHBOURS));
            let own = near.map(|(other, _)| other).filter(|other| other.user == key.user);
            let suggestion = suggestion(&key.name, own.map(|other| &*other.name));
            RefusalKind::NotFound.because(format!("{} has no service {:?}{suggestion}", key.user, key.name))
        })
    }

    /// The services of `user`, or of everyone, in order. Runs are left out.
    pub fn service_keys(&self, user: Option<&str>) -> Vec<ServiceKey> {
        let from = self.services.by_key.range(ServiceKey { user: user.unwrap_or_default().into(), name: "".into() }..);
        let services = from.take_while(|(key, _)| user.is_none_or(|user| *key.user == *user));
        services.filter(|(_, service)| service.wanted.run.is_none()).map(|(key, _)| key.clone()).collect()
    }

    pub fn service_summary(&self, key: &ServiceKey) -> Result<ServiceSummary, Refusal> {
        Ok(self.service(key)?.summary(self))
    }

    pub fn service_report(&self, key: &ServiceKey) -> Result<ServiceReport, Refusal> {
        let service = self.service(key)?;
        let surroundings = self.surroundings();
        let find = |reference: &Reference| service.addresses(reference);
        let links = Scope::new(&surroundings, &key.user, service.definition(), &Directory::new(&find), None).links();
        let mut exports = Properties::new();
        for (position, component) in service.components.iter().enumerate().filter(|_| service.is_running()) {
            let ready_first = component
                .in_stage(Stage::Ready)
                .next()
                .or_else(|| component.select(Stage::is_launched).first().copied());
            exports.extend(ready_first.into_iter().flat_map(|ordinal| {
                service
                    .with_scope(&surroundings, (position, ordinal), |scope| scope.exported_files())
                    .unwrap_or_default()
            }));
        }
        let instances = service.components.iter().flat_map(|component| {
            component.instances().iter().map(|(&ordinal, instance)| InstanceReport {
                name: component.instance_name(ordinal),
                component: component.name().to_owned(),
                stage: instance.stage,
                outdated_revision: component.marked(Mark::Outdated).contains(&ordinal).then_some(instance.revision),
                container: instance.held().cloned(),
                ip: instance.held().and(instance.address.as_ref()).map(|address| address.ip),
                ports: instance.held().and(instance.address.as_ref()).map(|at| at.ports.clone()).unwrap_or_default(),
                usage: instance.held().and_then(|held| self.container(held.id)?.usage),
                restarts: instance.launches.saturating_sub(1),
                last_failure: instance.last_failure.clone(),
            })
        });
        let (summary, history) = (service.summary(self), service.wanted.revisions.clone());
        Ok(ServiceReport { summary, instances: instances.collect(), links, exports, history })
    }

    /// A client follows the run `key` from now on. Returns all that has happened so far.
    pub fn attach_to_run(&mut self, key: &ServiceKey) -> Result<Vec<RunEvent>, Refusal> {
        let service = self.service(key)?;
        let run = service.component(RUN_COMPONENT).filter(|_| service.wanted.run.is_some());
        let run = run.ok_or_else(|| RefusalKind::NotFound.because(format!("{} is not a run", key.name)))?;
        let mut events = Vec::new();
        for (&index, instance) in run.instances().iter().filter(|(_, instance)| instance.launches > 0) {
            events.extend(instance.container.clone().map(|container| RunEvent::Started { index, container }));
            let success = || Exit { status: ExitStatus::SUCCESS, diagnostics: String::new(), at: self.now };
            let exit = instance.stage.is_finished().then(|| instance.last_failure.clone().unwrap_or_else(success));
            events.extend(exit.map(|exit| RunEvent::Ended { index, exit }));
        }
        match &service.wanted.goal {
            Goal::Run => {}
            Goal::End(_, cause) => events.push(RunEvent::Aborted(cause.clone())),
            Goal::Destroy => events.push(RunEvent::Aborted("the run was ended".to_owned())),
        }
        self.change_service(key, |service, _| service.abandoned_at = None);
        Ok(events)
    }
}

impl Service {
    fn summary(&self, cluster: &Cluster) -> ServiceSummary {
        let given_up = self.wanted.revisions.last().and_then(|last| {
            Some(format!(
                "revision {} (version {}) was given up: {}",
                last.number,
                last.spec.version,
                last.failure.as_ref()?
            ))
        });
        let summarize = |component: &Component| ComponentSummary {
            name: component.name().to_owned(),
            wanted: component.definition.count,
            ready: component.count(Stage::is_ready),
            in_motion: component
                .count(|stage| stage.holds_container() && !matches!(stage, Stage::Placed | Stage::Ready)),
            succeeded: component.count(|stage| stage == Stage::Succeeded),
            failed: component.count(|stage| stage == Stage::Failed),
            outdated: component.marked(Mark::Outdated).union(component.marked(Mark::Restarting)).count() as u32,
            size: component.definition.launch.size.clone(),
        };
        let state = self.state();
        ServiceSummary {
            name: self.key.name.to_string(),
            user: self.key.user.to_string(),
            version: self.target().spec.version.clone(),
            revision: self.wanted.target,
            state,
            application: self.wanted.application,
            started_at: self.wanted.started_at,
            notice: if let Goal::End(_, cause) = &self.wanted.goal { Some(cause.clone()) } else { given_up },
            components: self.components.iter().map(summarize).collect(),
            waiting: if state == ServiceState::Stable || state.is_at_rest() {
                Vec::new()
            } else {
                self.waiting(cluster)
            },
        }
    }

    fn state(&self) -> ServiceState {
        let is_settled = |component: &Component| {
            component.count(|stage| stage != Stage::Ready && !stage.is_finished()) == 0
                && !component.has(Mark::Restarting)
                && !component.has(Mark::Outdated)
        };
        match (&self.wanted.goal, self.wanted.update) {
            (Goal::Run, Some(update)) => ServiceState::Updating(update.pace),
            (Goal::Run, None) if self.components.iter().all(is_settled) => ServiceState::Stable,
            (Goal::Run, None) => ServiceState::Converging,
            (Goal::Destroy, _) => ServiceState::Stopping,
            _ if self.application().is_some() || !self.tenants.is_empty() => ServiceState::Stopping,
            (Goal::End(Ending::Stopped, _), _) => ServiceState::Stopped,
            (Goal::End(Ending::Succeeded, _), _) => ServiceState::Succeeded,
            (Goal::End(Ending::Failed, _), _) => ServiceState::Failed,
        }
    }

    fn waiting(&self, cluster: &Cluster) -> Vec<String> {
        let mut causes = self
            .application()
            .and_then(|id| cluster.why(id).ok())
            .unwrap_or_default()
            .to_string()
            .lines()
            .map(String::from)
            .collect::<Vec<_>>();
        if self.wanted.run.is_some() {
            return causes;
        }
        for component in &self.components {
            if let Some(dependency) =
                self.unready_dependency(component).filter(|_| self.is_running() && !component.is_open)
            {
                causes.push(format!("{} starts when {} is ready", component.name(), dependency.name()));
            }
            let stages = [
                Stage::BackingOff,
                Stage::Placed,
                Stage::Starting,
                Stage::Unready,
                Stage::Proving,
                Stage::Stopping,
                Stage::CutOff,
            ];
            let stages = stages.into_iter().filter(|&stage| self.is_running() || stage == Stage::Stopping);
            causes.extend(stages.filter_map(|stage| self.describe_stage(component, stage)));
        }
        match self.wanted.update.map(|update| update.pace) {
            Some(Pace::Manual { .. }) => {
                causes.push("the upgrade waits for its owner to name instances, or to finalize it".into())
            }
            Some(Pace::Paused) => causes.push("the update is paused: apply another spec, or roll back".into()),
            _ => {}
        }
        causes
    }

    fn describe_stage(&self, component: &Component, stage: Stage) -> Option<String> {
        let ordinal = component.in_stage(stage).next()?;
        let (name, instance) = (component.instance_name(ordinal), &component.instances()[&ordinal]);
        let node = instance.container.as_ref().map(|container| container.node.to_string()).unwrap_or_default();
        let sentence = match stage {
            Stage::BackingOff => format!("{}; it restarts after a delay", component.describe_failure(ordinal)),
            Stage::Placed => {
                let missing = self.missing_reference(component, false)?;
                let suffix = missing.ordinal.map(|ordinal| format!("-{ordinal}")).unwrap_or_default();
                format!("{name} needs the address of {}{suffix}, which is not placed", missing.component)
            }
            Stage::Unready => format!("{name} runs on {node}, and its readiness check does not pass yet"),
            Stage::Proving => format!("{name} must stay ready for {:?}", component.definition.policy.update.min_ready),
            Stage::CutOff => {
                format!("{name} may still run on the lost node {node}; `heddle service replace` says that it does not")
            }
            _ => format!("{name} is {stage} on {node}"),
        };
        Some(match component.count(|other| other == stage) {
            1 => sentence,
            count => format!("{sentence} (and {} more like it)", count - 1),
        })
    }
}
