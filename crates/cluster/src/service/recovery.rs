//! Services after a restart of the manager, and the check that their state is sound.

use std::collections::BTreeSet;
use std::time::Duration;

use heddle_model::service::{Ending, ServiceRecord, Stage};
use heddle_model::{ApplicationId, FinalStatus, MasterKind};

use super::ServiceEffect;
use super::seam::Core;
use super::state::{Service, located};
use crate::Cluster;

/// How long a run waits for its client to follow it, at first or after a restart of the manager.
pub(super) const CLIENT_PATIENCE: Duration = Duration::from_secs(60);

/// How often to look whether the `count` containers of a killed application have gone, as no news comes for them.
pub(super) fn orphan_pause(count: usize) -> Duration {
    Duration::from_millis(25 + count as u64 / 20)
}

/// The applications of the services whose containers do not end by themselves.
pub(crate) fn permanent_services(records: &[ServiceRecord]) -> BTreeSet<ApplicationId> {
    let application = |record: &ServiceRecord| match record {
        ServiceRecord::Service(_, wanted) if wanted.run.is_none() => wanted.application,
        _ => None,
    };
    records.iter().filter_map(application).collect()
}

impl Cluster {
    /// Called once the applications are restored.
    pub(crate) fn restore_services(&mut self, mut records: Vec<ServiceRecord>) {
        records.sort_by_key(|record| matches!(record, ServiceRecord::Instance { .. }));
        let surroundings = self.surroundings();
        for record in records {
            match record {
                ServiceRecord::Service(key, wanted) => {
                    match Service::new(key.clone(), *wanted, &surroundings, self.now) {
                        Ok(service) => self.services.add(service),
                        Err(fault) => Core::new(self).emit(ServiceEffect::SetAside(key, fault.to_string())),
                    }
                }
                ServiceRecord::Instance { service: key, component, ordinal, instance } => {
                    let service = self.services.by_key.get_mut(&key);
                    if service.is_some_and(|service| !service.restore_instance(&component, ordinal, *instance)) {
                        Core::new(self).save(&key, Some(&format!("{component}-{ordinal}")), None);
                    }
                }
            }
        }
        for key in self.services.keys() {
            self.change_service(&key, Service::resume);
        }
        let built_in =
            self.applications.values().filter(|application| application.record.master == MasterKind::BuiltIn);
        let ids: BTreeSet<_> = built_in.map(|application| application.record.id).collect();
        for id in ids {
            if !self.services.by_application.contains_key(&id) {
                self.finish_built_in(id, FinalStatus::Failed, "its service could not be restored".to_owned());
            }
        }
    }

    pub(crate) fn on_services_recovered(&mut self) {
        for key in self.services.keys() {
            self.change_service(&key, |service, core| service.progress_at = core.now);
        }
    }

    /// Checks the module's invariants, at a cost that suits only tests.
    pub(crate) fn audit_services(&self) -> Result<(), String> {
        if self.services.counts.values().sum::<usize>() != self.services.by_key.len() {
            return Err("the users' counts differ from their services".into());
        }
        let mut ports = 0;
        for (key, service) in &self.services.by_key {
            let mut tenants = 0;
            for component in &service.components {
                let fault = |problem: &str| Err(format!("{key}: {}: {problem}", component.name()));
                if !component.index_is_true() {
                    return fault("an index differs from the instances");
                }
                if component.live_count() != component.definition.count {
                    return fault("the instances differ from the count");
                }
                let asked: u32 = component.requests.values().map(|request| request.count).sum();
                let is_asking = service.is_running() && component.is_open;
                if asked != component.count(|stage| is_asking && stage == Stage::Waiting) {
                    return fault("the asks differ from the demand");
                }
                for (&ordinal, instance) in component.instances() {
                    let Some(held) = instance.held() else { continue };
                    if service.tenants.get(&held.id) != Some(&(component.name().to_owned(), ordinal)) {
                        return fault("a container is not listed as its instance's");
                    }
                    tenants += 1;
                    ports += instance.address.as_ref().map_or(0, |address| address.ports.len());
                }
            }
            if tenants != service.tenants.len() {
                return Err(format!("{key}: a container belongs to no instance"));
            }
        }
        if ports == self.services.ports.len() {
            Ok(())
        } else {
            Err("the held ports differ from the instances'".into())
        }
    }
}

impl Service {
    /// Takes up the stored containers again.
    fn resume(&mut self, core: &mut Core) {
        for position in 0..self.components.len() {
            for ordinal in self.components[position].select(Stage::holds_container) {
                let component = &mut self.components[position];
                let instance = &component.instances()[&ordinal];
                let (stage, held) = (instance.stage, instance.held().expect("its stage holds one").clone());
                instance.address.iter().for_each(|address| core.ports().hold(address));
                core.expect(&held, component);
                core.emit(located(&self.key, component, ordinal));
                match stage {
                    // Its token was an earlier manager's, which nodes refuse.
                    Stage::Placed => component.stop(core, ordinal),
                    Stage::Stopping => core.release(held.id),
                    Stage::Starting => {}
                    _ => drop(self.start_probe(core, position, ordinal)),
                }
            }
        }
        if let Some(application) = self.application().filter(|&application| !core.is_live(application)) {
            self.end(Ending::Stopped, format!("{application} ended while the manager was down"));
            self.lose_application(core);
        }
    }

    /// The application has ended without this service's doing, and its containers are being ended.
    pub fn lose_application(&mut self, core: &mut Core) {
        let wanted = self.wanted_mut();
        (wanted.started_at, wanted.update) = (None, None);
        for component in &mut self.components {
            component.requests.clear();
            for ordinal in component.select(Stage::holds_container) {
                component.stop(core, ordinal);
                component.edit(ordinal, |instance| instance.due = Some(core.now + orphan_pause(self.tenants.len())));
            }
        }
    }

    /// Deletes the records of a service that holds nothing any more.
    pub fn forget(&mut self, core: &mut Core) {
        for component in &self.components {
            for &ordinal in component.instances().keys() {
                core.save(&self.key, Some(&component.instance_name(ordinal)), None);
            }
        }
        core.save(&self.key, None, None);
        core.set_timer(&self.key, &mut self.timer, None);
        core.emit(ServiceEffect::Changed(self.key.clone()));
    }
}
