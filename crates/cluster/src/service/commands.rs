//! What owners do to services. A command is checked in full before anything changes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use heddle_model::queue::Gang;
use heddle_model::service::{
    Count, Definition, Ending, Goal, Pace, Revision, RunRequest, ServiceCommand, ServiceKey, ServiceSpec, Stage,
    WantedState, is_variable_name, split_instance_name, suggestion,
};
use heddle_model::{ApplicationId, Caller, Master, Refusal, RefusalKind, Submission};

use super::seam::Core;
use super::state::Service;
use super::{RUN_KIND, SERVICE_KIND};
use crate::Cluster;

/// Stopped services are in no queue, so the queues' limits do not bound them.
const MOST_SERVICES_PER_USER: usize = 10_000;

pub(super) fn invalid(message: impl ToString) -> Refusal {
    RefusalKind::Invalid.because(message.to_string())
}

impl Cluster {
    /// Carries out a command on the service `key`, whose owner the caller is or stands in for. The reply must wait
    /// for [`pending_commit`](Self::pending_commit).
    pub fn command_service(
        &mut self,
        caller: &Caller,
        key: &ServiceKey,
        command: ServiceCommand,
    ) -> Result<(), Refusal> {
        // A run whose client has gone must end whatever the store does: nobody is left to ask again.
        let is_run = self.services.by_key.get(key).is_some_and(|service| service.wanted.run.is_some());
        if let Some(cause) = self.outbox.store_fault.as_ref().filter(|_| !is_run) {
            return Err(RefusalKind::Unavailable.because(format!("the manager cannot store {key}: {cause}")));
        }
        if let ServiceCommand::Apply(spec) | ServiceCommand::Create { spec, .. } | ServiceCommand::Upgrade { spec, .. } =
            &command
            && *spec.name != *key.name
        {
            return Err(invalid(format!("name: the spec is for {:?}, not {:?}", spec.name, key.name)));
        }
        let may_create = caller.user == key.user && !self.services.by_key.contains_key(key);
        match command {
            ServiceCommand::Apply(spec) if may_create => self.create_service(caller, key, *spec, true),
            ServiceCommand::Create { spec, starts } if may_create => self.create_service(caller, key, *spec, starts),
            command => {
                self.service(key)?;
                self.change_service(key, |service, core| service.obey(core, caller, command)).expect("it exists")
            }
        }
    }

    fn create_service(
        &mut self,
        caller: &Caller,
        key: &ServiceKey,
        spec: ServiceSpec,
        starts: bool,
    ) -> Result<(), Refusal> {
        if self.services.counts.get(&key.user).is_some_and(|&count| count >= MOST_SERVICES_PER_USER) {
            return Err(invalid(format!("{} has {MOST_SERVICES_PER_USER} services, the most allowed", key.user)));
        }
        self.found_service(caller, key, spec, None, starts)
    }

    /// Starts a run. Its name is its application's id.
    pub fn start_run(&mut self, caller: &Caller, mut request: RunRequest) -> Result<ApplicationId, Refusal> {
        if request.arguments.is_empty() || request.count == 0 {
            return Err(invalid("a run needs a command, and at least one container"));
        }
        if let Some(name) = request.environment.keys().find(|name| !is_variable_name(name)) {
            return Err(invalid(format!("{name:?} is not the name of an environment variable")));
        }
        if request.arguments.iter().chain(request.environment.values()).any(|text| text.contains('\0')) {
            return Err(invalid("arguments and environment variables cannot hold a NUL character"));
        }
        request.size.memory_mb = request.size.memory_mb.max(self.settings.scheduler.minimum_allocation.memory_mb);
        let id = self.new_application_id();
        let key = ServiceKey { user: caller.user.clone(), name: id.to_string().into() };
        self.found_service(caller, &key, request.spec(), Some(Arc::new(request)), true)?;
        Ok(id)
    }

    fn found_service(
        &mut self,
        caller: &Caller,
        key: &ServiceKey,
        spec: ServiceSpec,
        run: Option<Arc<RunRequest>>,
        starts: bool,
    ) -> Result<(), Refusal> {
        let spec = Arc::new(ServiceSpec { state: None, ..spec });
        let revisions = vec![Revision { number: 1, applied_at: self.now, spec, failure: None }];
        let goal = Goal::End(Ending::Stopped, "it was saved, and has not been started".to_owned());
        let (application, started_at, update) = Default::default();
        let wanted =
            WantedState { owner: caller.clone(), goal, application, started_at, revisions, target: 1, update, run };
        let mut service = Service::new(key.clone(), wanted, &self.surroundings(), self.now).map_err(invalid)?;
        if starts {
            service.start(&mut Core::new(self), caller)?;
        }
        self.services.add(service);
        self.change_service(key, |service, _| service.is_unsaved = true);
        Ok(())
    }
}

impl Service {
    fn obey(&mut self, core: &mut Core, caller: &Caller, command: ServiceCommand) -> Result<(), Refusal> {
        match command {
            ServiceCommand::Destroy => self.wanted_mut().goal = Goal::Destroy,
            _ if self.wanted.run.is_some() => {
                return Err(invalid(format!("{} is a run: it can only be ended", self.key.name)));
            }
            _ if self.wanted.goal == Goal::Destroy => {
                return Err(invalid(format!("{} is being destroyed", self.key.name)));
            }
            ServiceCommand::Create { .. } => {
                return Err(invalid(format!("a service named {} exists already", self.key.name)));
            }
            ServiceCommand::Apply(spec) => self.apply(core, caller, *spec)?,
            ServiceCommand::Upgrade { spec, pace } => self.upgrade(core, *spec, pace)?,
            ServiceCommand::Approve(names) => self.approve(&names)?,
            ServiceCommand::Start if self.is_running() => self.finalize()?,
            ServiceCommand::Start => self.start(core, caller)?,
            ServiceCommand::Stop => self.end(Ending::Stopped, format!("it was stopped by {}", caller.user)),
            ServiceCommand::Flex(counts) => self.flex(core, &counts)?,
            ServiceCommand::Decommission(names) => self.decommission(core, &names)?,
            ServiceCommand::Restart(names) => self.restart(&names, |_, _| true)?,
            ServiceCommand::Replace(names) => self.replace(core, &names)?,
            ServiceCommand::RollBack(revision) => self.roll_back(core, caller, revision)?,
            ServiceCommand::SetLifetime(seconds) => {
                core.set_lifetime(self.live_application()?, Duration::from_secs(seconds))?
            }
        }
        Ok(())
    }

    pub fn live_application(&self) -> Result<ApplicationId, Refusal> {
        self.application()
            .filter(|_| self.is_running())
            .ok_or_else(|| invalid(format!("{} is not running", self.key.name)))
    }

    fn start(&mut self, core: &mut Core, caller: &Caller) -> Result<(), Refusal> {
        self.submit(core, caller, &self.definition().clone())
    }

    /// Gives the service an application. One that is still stopping is used again.
    fn submit(&mut self, core: &mut Core, caller: &Caller, definition: &Definition) -> Result<(), Refusal> {
        if self.application().is_none() {
            core.cluster().check_sizes(definition, None)?;
            let owner = if caller.user == self.key.user { caller.clone() } else { self.wanted.owner.clone() };
            let submission = self.submission(core, definition);
            let id = submission.id;
            core.submit(&owner, submission, self.wanted.run.is_none())?;
            let wanted = self.wanted_mut();
            (wanted.owner, wanted.application, wanted.started_at) = (owner, Some(id), Some(core.now));
        }
        self.wanted_mut().goal = Goal::Run;
        self.components.iter_mut().for_each(|component| component.reset(core));
        Ok(())
    }

    fn submission(&self, core: &mut Core, definition: &Definition) -> Submission {
        let id = self.key.name.parse().unwrap_or_else(|_| core.new_application_id());
        let (queue, lifetime) = (definition.queue.clone(), definition.lifetime);
        let (name, kind, tags) = match &self.wanted.run {
            Some(run) => {
                let gang = Gang { size: run.count, timeout: run.gang_timeout.unwrap_or(Gang::DEFAULT_TIMEOUT) };
                (run.name.clone(), RUN_KIND, Vec::from_iter(run.is_gang.then(|| gang.tag())))
            }
            // YARN's own client finds a service's application by this tag.
            None => (definition.name.clone(), SERVICE_KIND, vec![format!("name: {}", definition.name)]),
        };
        Submission { name, kind: kind.to_owned(), tags, queue, lifetime, ..Submission::new(id, Master::BuiltIn) }
    }

    /// The spec as it would be stored, with its checked form. Decommissioned names stay retired.
    pub fn prepare(&self, cluster: &Cluster, mut spec: ServiceSpec) -> Result<(ServiceSpec, Definition), Refusal> {
        spec.state = None;
        for current in &self.target().spec.components {
            if let Some(component) = spec.component_mut(&current.name) {
                component.decommissioned_instances.extend(current.decommissioned_instances.iter().cloned());
                component.decommissioned_instances.sort();
                component.decommissioned_instances.dedup();
            }
        }
        let definition = Definition::check(&spec, &cluster.surroundings()).map_err(invalid)?;
        if self.application().is_some() {
            let current = self.definition();
            for (field, is_same) in
                [("queue", definition.queue == current.queue), ("lifetime", definition.lifetime == current.lifetime)]
            {
                if !is_same {
                    return Err(invalid(format!("{field}: cannot change while the service runs; stop it first")));
                }
            }
            cluster.check_sizes(&definition, Some(self))?;
        }
        Ok((spec, definition))
    }

    fn apply(&mut self, core: &mut Core, caller: &Caller, spec: ServiceSpec) -> Result<(), Refusal> {
        let (spec, definition) = self.prepare(core.cluster(), spec)?;
        let is_same = spec == *self.target().spec;
        let has_succeeded = matches!(self.wanted.goal, Goal::End(Ending::Succeeded, _));
        let was_running = self.is_running();
        if !(was_running || is_same && has_succeeded) {
            self.submit(core, caller, &definition)?;
        }
        // After an update that was given up, the spec that runs is recorded again as the newest word.
        let is_newest = self.wanted.revisions.last().is_some_and(|last| last.number == self.wanted.target);
        if !is_newest || !spec.same_but_for_counts(&self.target().spec) {
            self.add_revision(core, spec, definition, was_running.then_some(Pace::Rolling));
        } else if !is_same {
            self.amend(self.wanted.target, spec, definition);
        }
        Ok(())
    }

    pub fn add_revision(&mut self, core: &Core, spec: ServiceSpec, definition: Definition, pace: Option<Pace>) {
        let number = self.wanted.revisions.last().map_or(1, |last| last.number + 1);
        self.wanted_mut().revisions.push(Revision {
            number,
            applied_at: core.now,
            spec: Arc::new(spec),
            failure: None,
        });
        self.definitions.insert(number, Arc::new(definition));
        self.begin_update(core.now, number, pace);
    }

    /// Changes a revision's counts in place.
    fn amend(&mut self, number: u32, spec: ServiceSpec, definition: Definition) {
        let revisions = &mut self.wanted_mut().revisions;
        revisions.iter_mut().find(|revision| revision.number == number).expect("it is kept").spec = Arc::new(spec);
        self.definitions.insert(number, Arc::new(definition));
        self.adopt_target();
    }

    /// Stores new counts for the target, and for the revision that a failed update would return to.
    fn recount(&mut self, core: &Core, spec: ServiceSpec) -> Result<(), Refusal> {
        let (spec, definition) = self.prepare(core.cluster(), spec)?;
        if let Some(fallback) = self.wanted.update.and_then(|update| self.revision(update.fallback)) {
            let (number, mut earlier) = (fallback.number, ServiceSpec::clone(&fallback.spec));
            for (new, _) in spec.components.iter().zip(&self.target().spec.components).filter(|(new, old)| new != old) {
                if let Some(component) = earlier.component_mut(&new.name) {
                    component.number_of_containers = new.number_of_containers;
                    component.decommissioned_instances = new.decommissioned_instances.clone();
                }
            }
            let definition = Definition::check(&earlier, &core.cluster().surroundings()).map_err(invalid)?;
            self.amend(number, earlier, definition);
        }
        self.amend(self.wanted.target, spec, definition);
        Ok(())
    }

    fn flex(&mut self, core: &Core, counts: &BTreeMap<String, Count>) -> Result<(), Refusal> {
        let mut spec = ServiceSpec::clone(&self.target().spec);
        for (name, count) in counts {
            let component = spec.component_mut(name).ok_or_else(|| self.unknown("component", name))?;
            component.number_of_containers = Some(match *count {
                Count::Exactly(count) => count,
                Count::Change(change) => component.number_of_containers.unwrap_or(0).saturating_add(change).max(0),
            });
        }
        self.recount(core, spec)
    }

    fn decommission(&mut self, core: &Core, names: &[String]) -> Result<(), Refusal> {
        let mut spec = ServiceSpec::clone(&self.target().spec);
        for name in BTreeSet::from_iter(names) {
            let (owner, ordinal) = split_instance_name(name).ok_or_else(|| self.unknown("instance", name))?;
            let component = spec.component_mut(owner).ok_or_else(|| self.unknown("instance", name))?;
            if self.definition().component(owner).is_some_and(|now| now.decommissioned.contains(&ordinal)) {
                continue;
            }
            let instance = self.component(owner).and_then(|component| component.instances().get(&ordinal));
            instance.filter(|instance| !instance.is_retiring).ok_or_else(|| self.unknown("instance", name))?;
            let mut references = self.components.iter().flat_map(|other| &other.definition.references);
            if references.any(|reference| reference.component == owner && reference.ordinal == Some(ordinal)) {
                return Err(invalid(format!("the spec refers to the address of {name}; change that first")));
            }
            component.decommissioned_instances.push(name.clone());
            component.number_of_containers = component.number_of_containers.map(|count| count - 1);
        }
        self.recount(core, spec)
    }

    fn unknown(&self, what: &str, name: &str) -> Refusal {
        let suggestion = suggestion(name, self.components.iter().map(|component| component.name()));
        invalid(format!("{} has no {what} {name:?}{suggestion}", self.key.name))
    }

    /// The instances of the named components and the named instances. No names stand for all.
    pub fn named(&self, names: &[String]) -> Result<Vec<(usize, u32)>, Refusal> {
        let all_of =
            |position: usize| self.components[position].instances().keys().map(move |&ordinal| (position, ordinal));
        if names.is_empty() {
            return Ok((0..self.components.len()).flat_map(all_of).collect());
        }
        let mut found = Vec::new();
        for name in BTreeSet::from_iter(names) {
            let instance =
                split_instance_name(name).and_then(|(owner, ordinal)| Some((self.position(owner)?, ordinal)));
            let instance =
                instance.filter(|(position, ordinal)| self.components[*position].instances().contains_key(ordinal));
            match self.position(name) {
                Some(position) => found.extend(all_of(position)),
                None => found.push(instance.ok_or_else(|| self.unknown("component or instance", name))?),
            }
        }
        Ok(found)
    }

    fn replace(&mut self, core: &Core, names: &[String]) -> Result<(), Refusal> {
        let mut named = self.named(names)?;
        named.retain(|(position, ordinal)| self.components[*position].instances()[ordinal].stage == Stage::CutOff);
        if named.is_empty() {
            return Err(invalid("none of these instances is cut off; to replace one that runs, restart it"));
        }
        named.into_iter().for_each(|(position, ordinal)| self.components[position].give_up_container(core, ordinal));
        Ok(())
    }
}
