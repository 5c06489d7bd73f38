//! One service in memory: what is wanted, what is held, and how both are saved.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use heddle_model::service::{
    Address, ComponentDefinition, Definition, Directory, Goal, Instance, Reference, Revision, Scope, ServiceKey,
    ServiceRecord, SpecFault, Stage, Surroundings, Viewpoint, WantedState,
};
use heddle_model::{ApplicationId, ContainerId, Timestamp};

use super::ServiceEffect;
use super::component::Component;
use super::recovery::CLIENT_PATIENCE;
use super::seam::Core;

/// How many revisions the history keeps, besides those that are still in use.
const HISTORY_LENGTH: usize = 10;

#[derive(Debug)]
pub(super) struct Service {
    pub key: ServiceKey,
    pub wanted: WantedState,
    /// `wanted` differs from its stored record.
    pub is_unsaved: bool,
    /// The checked form of each revision.
    pub definitions: BTreeMap<u32, Arc<Definition>>,
    /// The target's components in dependency order, then those that it no longer has, while their instances go.
    pub components: Vec<Component>,
    /// The component and ordinal of each container held.
    pub tenants: BTreeMap<ContainerId, (String, u32)>,
    pub last_request_id: i64,
    /// When the update last moved forward.
    pub progress_at: Timestamp,
    pub timer: Option<Timestamp>,
    /// A run ends at this time, unless its client follows it by then.
    pub abandoned_at: Option<Timestamp>,
}

impl Service {
    pub fn new(
        key: ServiceKey,
        wanted: WantedState,
        surroundings: &Surroundings,
        now: Timestamp,
    ) -> Result<Self, SpecFault> {
        let check =
            |revision: &Revision| Ok((revision.number, Arc::new(Definition::check(&revision.spec, surroundings)?)));
        let definitions: BTreeMap<_, _> = wanted.revisions.iter().map(check).collect::<Result<_, SpecFault>>()?;
        if !definitions.contains_key(&wanted.target) {
            return Err(SpecFault::new("target", "is not among the revisions"));
        }
        let (components, tenants, timer) = Default::default();
        let abandoned_at = wanted.run.as_ref().map(|_| now + CLIENT_PATIENCE);
        let mut service = Self {
            key,
            wanted,
            is_unsaved: false,
            definitions,
            components,
            tenants,
            last_request_id: 0,
            progress_at: now,
            timer,
            abandoned_at,
        };
        service.adopt_target();
        Ok(service)
    }

    pub fn definition(&self) -> &Arc<Definition> {
        &self.definitions[&self.wanted.target]
    }

    pub fn revision(&self, number: u32) -> Option<&Revision> {
        self.wanted.revisions.iter().find(|revision| revision.number == number)
    }

    pub fn target(&self) -> &Revision {
        self.revision(self.wanted.target).expect("the target is always kept")
    }

    /// The application, while it has not finished.
    pub fn application(&self) -> Option<ApplicationId> {
        self.wanted.started_at.and(self.wanted.application)
    }

    pub fn is_running(&self) -> bool {
        self.wanted.goal == Goal::Run
    }

    pub fn wanted_mut(&mut self) -> &mut WantedState {
        self.is_unsaved = true;
        &mut self.wanted
    }

    pub fn position(&self, component: &str) -> Option<usize> {
        self.components.iter().position(|candidate| candidate.name() == component)
    }

    pub fn component(&self, name: &str) -> Option<&Component> {
        self.position(name).map(|position| &self.components[position])
    }

    /// The component's position and the ordinal of the instance in `container`.
    pub fn tenant(&self, container: ContainerId) -> Option<(usize, u32)> {
        let (component, ordinal) = self.tenants.get(&container)?;
        Some((self.position(component)?, *ordinal))
    }

    /// The revisions in which `component` is launched exactly as given.
    pub fn revisions_like(&self, component: &ComponentDefinition) -> BTreeSet<u32> {
        let is_like = |definition: &Definition| {
            definition.component(&component.name).is_some_and(|other| other.launch == component.launch)
        };
        self.definitions.iter().filter(|(_, definition)| is_like(definition)).map(|(&number, _)| number).collect()
    }

    /// Brings the components in line with the target revision. Instances follow in the next reconciliation.
    pub fn adopt_target(&mut self) {
        self.forget_old_revisions();
        let mut earlier = std::mem::take(&mut self.components);
        for definition in self.definition().components.clone() {
            let revisions = self.revisions_like(&definition);
            self.components.push(match earlier.iter().position(|component| component.name() == definition.name) {
                Some(position) => {
                    let mut component = earlier.remove(position);
                    component.redefine(definition, revisions);
                    component
                }
                None => Component::new(definition, revisions),
            });
        }
        for mut component in earlier {
            component.redefine(emptied(&component.definition), self.definitions.keys().copied().collect());
            self.components.push(component);
        }
    }

    /// Puts back a stored instance. False if no revision has its component.
    pub fn restore_instance(&mut self, name: &str, ordinal: u32, instance: Instance) -> bool {
        if self.position(name).is_none() {
            let Some(last) = self.definitions.values().rev().find_map(|known| known.component(name)) else {
                return false;
            };
            self.components.push(Component::new(emptied(last), self.definitions.keys().copied().collect()));
        }
        let position = self.position(name).expect("it was just added");
        let component = &mut self.components[position];
        self.tenants.extend(instance.held().map(|held| (held.id, (name.to_owned(), ordinal))));
        component.is_open |= self.wanted.started_at.is_some() && (instance.launches > 0 || instance.held().is_some());
        component.insert(ordinal, instance);
        component.take_changed();
        true
    }

    fn forget_old_revisions(&mut self) {
        let surplus = self.wanted.revisions.len().saturating_sub(HISTORY_LENGTH);
        if surplus == 0 {
            return;
        }
        let instances = self.components.iter().flat_map(|component| component.instances().values());
        let mut in_use: BTreeSet<_> =
            instances.filter(|instance| instance.held().is_some()).map(|instance| instance.revision).collect();
        in_use.extend(self.wanted.update.map(|update| update.fallback).into_iter().chain([self.wanted.target]));
        let first_kept = self.wanted.revisions[surplus].number;
        let is_kept = |number: u32| number >= first_kept || in_use.contains(&number);
        self.wanted_mut().revisions.retain(|revision| is_kept(revision.number));
        self.definitions.retain(|&number, _| is_kept(number));
    }

    /// The latest known addresses of the wanted instances that `reference` stands for.
    pub fn addresses(&self, reference: &Reference) -> Vec<(u32, Address)> {
        let Some(component) = self.component(&reference.component) else { return Vec::new() };
        let ordinals = reference.ordinal.map_or(0..=u32::MAX, |ordinal| ordinal..=ordinal);
        let wanted = component.instances().range(ordinals).filter(|(_, instance)| !instance.is_retiring);
        wanted.filter_map(|(&ordinal, instance)| Some((ordinal, instance.address.clone()?))).collect()
    }

    /// The variables of an instance that has been placed, as they are in `revision`.
    pub fn scope<'a>(
        &'a self,
        surroundings: &'a Surroundings,
        directory: &'a Directory<'a>,
        (position, ordinal): (usize, u32),
        revision: u32,
    ) -> Option<Scope<'a>> {
        let instance = self.components[position].instances().get(&ordinal)?;
        let definition = self.definitions.get(&revision)?;
        let viewpoint = Viewpoint {
            component: definition.component(self.components[position].name())?,
            ordinal,
            container: instance.container.as_ref()?.id,
            address: instance.address.as_ref()?,
        };
        Some(Scope::new(surroundings, &self.key.user, definition, directory, Some(viewpoint)))
    }

    /// Lends the variables of an instance, as they are in the revision that it runs.
    pub fn with_scope<T>(
        &self,
        surroundings: &Surroundings,
        (position, ordinal): (usize, u32),
        read: impl FnOnce(&Scope) -> T,
    ) -> Option<T> {
        let revision = self.components[position].instances()[&ordinal].revision;
        let find = |reference: &Reference| self.addresses(reference);
        self.scope(surroundings, &Directory::new(&find), (position, ordinal), revision).map(|scope| read(&scope))
    }

    /// Saves what changed, and tells those who follow the service.
    pub fn save(&mut self, core: &mut Core) {
        let mut has_changed = std::mem::take(&mut self.is_unsaved);
        if has_changed {
            core.save(&self.key, None, Some(ServiceRecord::Service(self.key.clone(), Box::new(self.wanted.clone()))));
        }
        for component in &mut self.components {
            for (ordinal, before) in component.take_changed() {
                has_changed = true;
                // An instance that was never placed follows from the count, and needs no record.
                let is_notable = |instance: &&Instance| **instance != Instance::default();
                let (before, after) =
                    (before.as_ref().filter(is_notable), component.instances().get(&ordinal).filter(is_notable));
                if before == after {
                    continue;
                }
                let record = after.map(|instance| ServiceRecord::Instance {
                    service: self.key.clone(),
                    component: component.name().to_owned(),
                    ordinal,
                    instance: Box::new(instance.clone()),
                });
                core.save(&self.key, Some(&component.instance_name(ordinal)), record);
                if self.wanted.run.is_none() && location(before) != location(after) {
                    core.emit(located(&self.key, component, ordinal));
                }
            }
        }
        if has_changed {
            core.emit(ServiceEffect::Changed(self.key.clone()));
        }
    }
}

/// The definition of a component that the target no longer has.
fn emptied(definition: &ComponentDefinition) -> Arc<ComponentDefinition> {
    Arc::new(ComponentDefinition { count: 0, references: BTreeSet::new(), ..definition.clone() })
}

/// The address that an instance's name stands for, and whether it is ready.
fn location(instance: Option<&Instance>) -> Option<(IpAddr, bool)> {
    let instance = instance.filter(|instance| instance.stage != Stage::Stopping)?;
    Some((instance.held().and(instance.address.as_ref())?.ip, instance.stage.is_ready()))
}

pub(super) fn located(service: &ServiceKey, component: &Component, ordinal: u32) -> ServiceEffect {
    let location = location(component.instances().get(&ordinal));
    ServiceEffect::Located { service: service.clone(), component: component.name().to_owned(), ordinal, location }
}
