//! One pass that moves a service towards what is wanted. It takes no hint of what changed: the components' indexes
//! lead it to the instances that need something.

use std::collections::BTreeSet;

use heddle_model::service::{Ending, Goal, Instance, RestartPolicy, RunEvent, Stage, Tenancy};
use heddle_model::{ExitStatus, FinalStatus, Refusal, SchedulingRequest, Timestamp};

use super::component::{Component, Mark};
use super::recovery::orphan_pause;
use super::seam::Core;
use super::state::Service;

/// Every ask of a service has this priority: none of them should wait behind another that cannot be met.
pub(super) const PRIORITY: i32 = 1;

impl Service {
    pub fn reconcile(&mut self, core: &mut Core) {
        if self.abandoned_at.is_some_and(|deadline| deadline <= core.now) {
            self.abandoned_at = None;
            self.wanted_mut().goal = Goal::Destroy;
        }
        let mut deadlines = Vec::from_iter(self.abandoned_at);
        // Until the nodes are back, what seems to be missing may be running.
        let is_active = !core.is_recovering();
        for position in 0..self.components.len() {
            self.expire_stages(core, position);
            self.match_count(core, position);
        }
        if is_active && self.is_running() {
            self.open_components();
            deadlines.extend(self.launch_placed(core));
            self.roll(core);
            let target = self.wanted.target;
            deadlines.extend(self.watch_update(core.now));
            deadlines.extend((target != self.wanted.target).then_some(core.now));
            deadlines.extend(self.judge_health(core.now));
            self.judge_result();
        }
        if !self.is_running() {
            self.wind_down(core);
        }
        if let Err(refusal) = self.send_asks(core) {
            let cause = format!("its containers cannot be asked for: {refusal}");
            self.tell_client(core, || RunEvent::Aborted(cause.clone()));
            deadlines.extend(self.is_running().then_some(core.now));
            self.end(Ending::Failed, cause);
        }
        if !self.is_running() && self.tenants.is_empty() {
            self.finish_application(core);
        }
        self.save(core);
        let definition = self.definition().clone();
        self.components
            .retain(|component| !component.instances().is_empty() || definition.component(component.name()).is_some());
        deadlines.extend(self.components.iter().filter_map(|component| Some(component.next_due()?.0)));
        core.set_timer(&self.key, &mut self.timer, deadlines.into_iter().min());
    }

    /// Adds or retires instances until the component has its count.
    fn match_count(&mut self, core: &mut Core, position: usize) {
        let definition = self.components[position].definition.clone();
        for ordinal in self.components[position].marked(Mark::Decommissioned).clone() {
            self.retire(core, position, ordinal);
        }
        let live = self.components[position].live_count();
        if live > definition.count {
            for ordinal in self.least_missed(position, live - definition.count) {
                self.retire(core, position, ordinal);
            }
        } else if live < definition.count {
            let is_on_trial = self.is_new_in_update(position);
            let component = &mut self.components[position];
            let is_free = |ordinal: &u32| {
                let is_taken = component.instances().get(ordinal).is_some_and(|instance| !instance.is_retiring);
                !is_taken && !definition.decommissioned.contains(ordinal)
            };
            for ordinal in (0..).filter(is_free).take((definition.count - live) as usize).collect::<Vec<_>>() {
                // A name whose container is still stopping is taken up again once that has gone.
                let instance = component.instances().get(&ordinal).cloned().unwrap_or_default();
                component.insert(ordinal, Instance { is_retiring: false, is_on_trial, ..instance });
            }
        }
    }

    /// The instances to remove: unmet demand first, then what does not work, then the highest numbers. An instance
    /// that another refers to by name goes last.
    fn least_missed(&self, position: usize, count: u32) -> Vec<u32> {
        let component = &self.components[position];
        let references = self.components.iter().flat_map(|other| &other.definition.references);
        let named: BTreeSet<_> = references
            .filter(|reference| reference.component == component.name())
            .filter_map(|reference| reference.ordinal)
            .collect();
        let worth = |instance: &Instance| match instance.stage {
            Stage::Waiting => 0,
            Stage::BackingOff | Stage::Failed | Stage::CutOff | Stage::Stopping => 1,
            Stage::Placed | Stage::Starting | Stage::Unready => 2,
            Stage::Proving | Stage::Ready | Stage::Succeeded => 3,
        };
        let mut live: Vec<_> = component.instances().iter().filter(|(_, instance)| !instance.is_retiring).collect();
        live.sort_by_key(|&(&ordinal, instance)| (named.contains(&ordinal), worth(instance), u32::MAX - ordinal));
        live.into_iter().take(count as usize).map(|(&ordinal, _)| ordinal).collect()
    }

    fn retire(&mut self, core: &mut Core, position: usize, ordinal: u32) {
        let component = &mut self.components[position];
        if component.instances()[&ordinal].held().is_none() {
            return component.remove(ordinal);
        }
        component.edit(ordinal, |instance| (instance.is_retiring, instance.is_on_trial) = (true, false));
        component.stop(core, ordinal);
    }

    fn expire_stages(&mut self, core: &mut Core, position: usize) {
        while let Some((_, ordinal)) = self.components[position].next_due().filter(|&(due, _)| due <= core.now) {
            let component = &mut self.components[position];
            match component.instances()[&ordinal].stage {
                Stage::Stopping => match component.instances()[&ordinal].held().filter(|held| !core.is_ending(held)) {
                    Some(&Tenancy { id, .. }) => self.on_ended(core, id, ExitStatus::ABORTED, ""),
                    None => component.look_again(ordinal, core.now + orphan_pause(self.tenants.len())),
                },
                Stage::BackingOff => component.wait_for_container(core, ordinal),
                Stage::CutOff => component.check_lost_node(core, ordinal),
                Stage::Proving => {
                    self.progress_at = core.now;
                    component.edit(ordinal, |instance| {
                        (instance.stage, instance.due, instance.is_on_trial) = (Stage::Ready, None, false);
                    });
                }
                _ => component.edit(ordinal, |instance| (instance.due, instance.is_pinned) = (None, false)),
            }
        }
    }

    /// The first dependency of `component` that is not ready.
    pub fn unready_dependency(&self, component: &Component) -> Option<&Component> {
        let mut dependencies = component.definition.dependencies.iter().filter_map(|name| self.component(name));
        dependencies.find(|dependency| {
            !dependency.is_open
                || dependency.count(|stage| stage.is_ready() || stage == Stage::Succeeded) < dependency.definition.count
        })
    }

    fn open_components(&mut self) {
        for position in 0..self.components.len() {
            if !self.components[position].is_open && self.unready_dependency(&self.components[position]).is_none() {
                self.components[position].is_open = true;
                self.components[position].ask_again();
            }
        }
    }

    /// Tells the scheduler the demand, which is always counted afresh from the instances that wait.
    fn send_asks(&mut self, core: &mut Core) -> Result<(), Refusal> {
        let (is_running, application) = (self.is_running(), self.application());
        let mut requests = Vec::new();
        for component in &mut self.components {
            for pin in component.take_changed_asks() {
                let count = if is_running && component.is_open { component.waiting_count(&pin) } else { 0 };
                let launch = &component.definition.launch;
                let constraint = launch.placement.constraint(pin.as_deref());
                let tags = vec![component.name().into()];
                let mut request = SchedulingRequest {
                    priority: PRIORITY,
                    request_id: 0,
                    size: launch.size.clone(),
                    count,
                    tags,
                    constraint,
                };
                match component.requests.remove(&pin) {
                    Some(sent) if sent.size == request.size && sent.constraint == request.constraint => {
                        request.request_id = sent.request_id;
                    }
                    outdated => {
                        requests.extend(outdated.map(|sent| SchedulingRequest { count: 0, ..sent }));
                        if count == 0 {
                            continue;
                        }
                        self.last_request_id += 1;
                        request.request_id = self.last_request_id;
                    }
                }
                if count > 0 {
                    component.requests.insert(pin, request.clone());
                }
                requests.push(request);
            }
        }
        application.filter(|_| !requests.is_empty()).map_or(Ok(()), |application| core.ask(application, &requests))
    }

    pub fn end(&mut self, ending: Ending, cause: String) {
        if self.is_running() {
            self.wanted_mut().goal = Goal::End(ending, cause);
        }
    }

    /// Stops the containers, each component after those that depend on it.
    fn wind_down(&mut self, core: &mut Core) {
        let mut needed = BTreeSet::new();
        for component in self.components.iter_mut().rev() {
            if !component.requests.is_empty() {
                component.ask_again();
            }
            let is_needed = needed.contains(component.name());
            if !is_needed {
                for ordinal in component.select(|stage| stage.holds_container() && stage != Stage::Stopping) {
                    component.stop(core, ordinal);
                }
            }
            if is_needed || component.count(Stage::holds_container) > 0 {
                needed.extend(component.definition.dependencies.iter().cloned());
            }
        }
    }

    fn finish_application(&mut self, core: &mut Core) {
        let Some(application) = self.application() else { return };
        let (status, cause) = match (&self.wanted.goal, self.result()) {
            (Goal::End(Ending::Failed, cause), _) => (FinalStatus::Failed, cause.clone()),
            (Goal::End(Ending::Succeeded, cause), _) => (FinalStatus::Succeeded, cause.clone()),
            (Goal::End(Ending::Stopped, cause), _) => (FinalStatus::Ended, cause.clone()),
            _ if self.wanted.run.is_none() => (FinalStatus::Ended, "the service was destroyed".to_owned()),
            (_, Some((Ending::Failed, cause))) => (FinalStatus::Failed, cause),
            (_, Some((_, cause))) => (FinalStatus::Succeeded, cause),
            (_, None) => (FinalStatus::Killed, "the client was interrupted, or went away".to_owned()),
        };
        core.finish(application, status, cause);
        let wanted = self.wanted_mut();
        (wanted.started_at, wanted.update) = (None, None);
    }

    /// How the service has turned out, once its finite components decide that.
    fn result(&self) -> Option<(Ending, String)> {
        let is_done = |component: &&Component| {
            component.definition.policy.restart != RestartPolicy::Always
                && component.count(Stage::is_finished) >= component.definition.count
        };
        let failure = |component: &Component| {
            let ordinal = component.in_stage(Stage::Failed).next()?;
            Some((Ending::Failed, component.describe_failure(ordinal)))
        };
        let success = || (Ending::Succeeded, "every instance succeeded".to_owned());
        let mut deciders = self
            .components
            .iter()
            .filter(|component| component.definition.policy.decides_result && component.definition.count > 0);
        if let Some(decider) = deciders.find(is_done) {
            return Some(failure(decider).unwrap_or_else(success));
        }
        let closed = self.components.iter().filter(|component| !component.is_open && component.definition.count > 0);
        let hopeless = closed.filter_map(|component| self.unready_dependency(component)).find_map(failure);
        let wanted = || self.components.iter().filter(|component| component.definition.count > 0);
        let are_all_done = wanted().next().is_some() && wanted().all(|component| is_done(&component));
        hopeless.or_else(|| are_all_done.then(|| wanted().find_map(failure).unwrap_or_else(success)))
    }

    /// A run outlives its last container until its client has read the output.
    fn judge_result(&mut self) {
        if let Some((ending, cause)) = self.result().filter(|_| self.wanted.run.is_none()) {
            self.end(ending, cause);
        }
    }

    /// Applies the health thresholds, and says when they need another look.
    fn judge_health(&mut self, now: Timestamp) -> Option<Timestamp> {
        let started_at = self.wanted.started_at?;
        let mut first = None;
        for component in &mut self.components {
            let Some(threshold) = component.definition.policy.health else { continue };
            let ready = component.count(|stage| stage.is_ready() || stage == Stage::Succeeded);
            if ready * 100 >= threshold.percent * component.definition.count {
                component.unhealthy_since = None;
                continue;
            }
            let since = *component.unhealthy_since.get_or_insert(now);
            let deadline = since.max(started_at + threshold.initial_delay) + threshold.window;
            first = first
                .into_iter()
                .chain([(deadline, component.name().to_owned(), threshold.percent, threshold.window)])
                .min();
        }
        let (deadline, name, percent, window) = first?;
        if deadline > now {
            return Some(deadline);
        }
        let key = "yarn.service.container-health-threshold.percent";
        self.end(
            Ending::Failed,
            format!("fewer than {percent}% of {name}'s instances were ready for {window:?} ({key})"),
        );
        None
    }
}
