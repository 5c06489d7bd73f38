//! An instance's way from one container to the next: granted, running, ready, ended.

use std::time::Duration;

use heddle_model::service::{
    Ending, Exit, Instance, PORT_IN_USE, PreviousHost, Reference, RestartPolicy, RunEvent, Stage, Tenancy,
};
use heddle_model::{ContainerId, ExitStatus, Grant};

use super::ServiceEffect;
use super::component::{Component, Mark};
use super::seam::Core;
use super::state::Service;

/// The delay before the second restart in a row. The first has none, and each later one doubles it.
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
/// A container that lasted this long was not part of a crash loop.
const LONG_RUN: Duration = Duration::from_secs(60);
/// How often an instance that is cut off looks whether its node is back.
const LOST_NODE_CHECK: Duration = Duration::from_secs(1);
const LONGEST_DIAGNOSTICS: usize = 4096;

impl Service {
    /// Gives the container to a waiting instance, or hands it back.
    pub fn on_granted(&mut self, core: &mut Core, grant: &Grant) {
        let asker = self.components.iter().enumerate().find_map(|(position, component)| {
            let pins = [Some(grant.node.host.clone()), None];
            let mut candidates = pins.iter().filter_map(|pin| component.requests.get_key_value(pin));
            let (pin, request) = candidates.find(|(_, sent)| sent.request_id == grant.request_id)?;
            let launch = &component.definition.launch;
            let is_current =
                request.size == launch.size && request.constraint == launch.placement.constraint(pin.as_deref());
            Some((position, pin.clone(), is_current))
        });
        let Some((position, pin, is_current)) = asker else { return core.release(grant.id) };
        let is_wanted = is_current && self.is_running();
        let component = &mut self.components[position];
        let ordinal = component.first_waiting(&Some(grant.node.host.clone())).or_else(|| component.first_waiting(&pin));
        component.ask_again_for(pin);
        let Some(ordinal) = ordinal.filter(|_| is_wanted) else { return core.release(grant.id) };
        let previous = component.instances()[&ordinal].address.clone();
        let launch = &component.definition.launch;
        let ip = core.ip_of(&grant.node);
        let Some(address) = core.ports().allocate(&grant.node.host, ip, launch, previous.as_ref(), grant.id) else {
            core.release(grant.id);
            let cause = format!("heddle.port-range has no free port left on {}", grant.node.host);
            return component.back_off(core, ordinal, exit(core, ExitStatus::INVALID, &cause));
        };
        let has_moved = previous.is_some_and(|previous| previous != address);
        let (id, node) = (grant.id, grant.node.clone());
        component.edit(ordinal, |instance| {
            instance.container = Some(Tenancy { id, node, http_port: grant.http_port, granted_at: core.now });
            (instance.stage, instance.due, instance.is_pinned) = (Stage::Placed, None, false);
            instance.address = Some(address);
        });
        self.tenants.insert(id, (component.name().to_owned(), ordinal));
        if has_moved {
            self.restart_holders_of_address(position, ordinal);
        }
    }

    /// Running instances that were given the old address would never find the new one.
    fn restart_holders_of_address(&mut self, position: usize, ordinal: u32) {
        let moved = self.components[position].name().to_owned();
        let names_it = |reference: &Reference| {
            reference.component == moved && reference.ordinal.is_none_or(|named| named == ordinal)
        };
        for component in &mut self.components {
            let definition = &component.definition;
            if definition.policy.restart == RestartPolicy::Always && definition.references.iter().any(names_it) {
                for holder in component.marked(Mark::Staying).clone() {
                    component.edit(holder, |instance| instance.wants_restart = true);
                }
            }
        }
    }

    pub fn tell_client(&self, core: &mut Core, event: impl FnOnce() -> RunEvent) {
        if self.wanted.run.is_some() {
            core.emit(ServiceEffect::Run(self.key.clone(), event()));
        }
    }

    /// The container's command has started.
    pub fn on_running(&mut self, core: &mut Core, container: ContainerId) {
        let Some((position, ordinal)) = self.tenant(container) else { return };
        if self.components[position].instances()[&ordinal].stage == Stage::Starting {
            self.components[position].edit(ordinal, |instance| instance.stage = Stage::Unready);
            if !self.start_probe(core, position, ordinal) {
                self.on_probed(core, container, true);
            }
        }
    }

    /// False if the instance has the default check, which needs no probe.
    pub fn start_probe(&self, core: &mut Core, position: usize, ordinal: u32) -> bool {
        let instance = &self.components[position].instances()[&ordinal];
        let probe = self.with_scope(&core.cluster().surroundings(), (position, ordinal), |scope| scope.probe());
        let (Some(Ok(Some(probe))), Some(container)) = (probe, instance.held()) else { return false };
        core.emit(ServiceEffect::Probe(container.clone(), probe));
        true
    }

    pub fn on_probed(&mut self, core: &mut Core, container: ContainerId, is_ready: bool) {
        let Some((position, ordinal)) = self.tenant(container) else { return };
        let component = &mut self.components[position];
        let trial_end = core.now + component.definition.policy.update.min_ready;
        let instance = &component.instances()[&ordinal];
        let next = match instance.stage {
            Stage::Unready if is_ready && instance.is_on_trial => (Stage::Proving, Some(trial_end)),
            Stage::Unready if is_ready => (Stage::Ready, None),
            Stage::Proving | Stage::Ready if !is_ready => (Stage::Unready, None),
            _ => return,
        };
        component.edit(ordinal, |instance| (instance.stage, instance.due) = next);
    }

    /// The container's processes are gone, or its node is lost.
    pub fn on_ended(&mut self, core: &mut Core, container: ContainerId, status: ExitStatus, diagnostics: &str) {
        let Some((position, ordinal)) = self.tenant(container) else { return };
        self.tenants.remove(&container);
        let component = &mut self.components[position];
        let instance = component.instances()[&ordinal].clone();
        let tenancy = instance.held().expect("a tenant holds its container");
        core.ports().release(instance.address.as_ref().expect("a tenant has an address"));
        if matches!(instance.stage, Stage::Unready | Stage::Proving | Stage::Ready) && self.wanted.run.is_none() {
            core.emit(ServiceEffect::EndProbe(container));
        }
        let policy = &component.definition.policy;
        let may_live_on = policy.waits_for_lost_node && instance.stage != Stage::Placed && !core.is_gone(tenancy);
        let exit = exit(core, status, diagnostics);
        if instance.is_retiring {
            component.remove(ordinal);
        } else if may_live_on {
            component.edit(ordinal, |instance| {
                (instance.stage, instance.due) = (Stage::CutOff, Some(core.now + LOST_NODE_CHECK));
                instance.last_failure = Some(exit);
            });
        } else if matches!(instance.stage, Stage::Placed | Stage::Stopping) {
            component.wait_for_container(core, ordinal);
        } else if diagnostics.starts_with(PORT_IN_USE) {
            component.edit(ordinal, |instance| instance.address.iter_mut().for_each(|address| address.ports.clear()));
            component.back_off(core, ordinal, exit);
        } else {
            self.on_command_ended(core, position, ordinal, exit);
        }
    }

    fn on_command_ended(&mut self, core: &mut Core, position: usize, ordinal: u32, exit: Exit) {
        let component = &mut self.components[position];
        let (status, restart) = (exit.status, component.definition.policy.restart);
        let has_succeeded = status == ExitStatus::SUCCESS && restart != RestartPolicy::Always;
        if has_succeeded || restart == RestartPolicy::Never {
            component.edit(ordinal, |instance| {
                instance.stage = if has_succeeded { Stage::Succeeded } else { Stage::Failed };
                (instance.due, instance.is_on_trial) = (None, false);
                instance.last_failure = if has_succeeded { instance.last_failure.take() } else { Some(exit.clone()) };
            });
            self.tell_client(core, || RunEvent::Ended { index: ordinal, exit });
        } else if status.is_cluster_fault() {
            component.edit(ordinal, |instance| instance.last_failure = Some(exit));
            component.wait_for_container(core, ordinal);
        } else {
            component.back_off(core, ordinal, exit);
        }
        if !has_succeeded && !status.is_cluster_fault() && !self.blame_update(core.now, position, ordinal) {
            self.count_failure(core, position, ordinal);
        }
    }

    fn count_failure(&mut self, core: &Core, position: usize, ordinal: u32) {
        let component = &mut self.components[position];
        let policy = &component.definition.policy;
        let Some(threshold) = policy.failure_threshold else { return };
        while component.failures.front().is_some_and(|&oldest| core.now.since(oldest) > policy.failure_window) {
            component.failures.pop_front();
        }
        component.failures.push_back(core.now);
        if component.failures.len() > threshold as usize {
            let cause = format!(
                "{} failed more than {threshold} times (yarn.service.container-failure-per-component.threshold); {}",
                component.name(),
                component.describe_failure(ordinal)
            );
            self.end(Ending::Failed, cause);
        }
    }
}

impl Component {
    /// Releases the instance's container. It keeps its place until the container is reported ended.
    pub fn stop(&mut self, core: &mut Core, ordinal: u32) {
        let instance = &self.instances()[&ordinal];
        let Some(container) = instance.held().filter(|_| instance.stage != Stage::Stopping) else { return };
        core.emit(ServiceEffect::EndProbe(container.id));
        core.release(container.id);
        self.edit(ordinal, |instance| (instance.stage, instance.due) = (Stage::Stopping, None));
    }

    /// Makes the instance count as demand, on its previous host if it should return there.
    pub fn wait_for_container(&mut self, core: &Core, ordinal: u32) {
        let policy = &self.definition.policy;
        let instance = &self.instances()[&ordinal];
        let is_promising = instance.address.as_ref().is_some_and(|address| core.is_usable(&address.host))
            && policy.host_failure_threshold.is_none_or(|limit| instance.failures_in_a_row < limit);
        // One that restarts because another moved must not move too, or the two could chase each other for ever.
        let prefers = policy.previous_host == PreviousHost::Prefer || instance.wants_restart;
        let pin = match policy.previous_host {
            PreviousHost::Require => (instance.address.is_some(), None),
            _ if prefers && is_promising => (true, Some(core.now + policy.previous_host_wait)),
            _ => (false, None),
        };
        self.edit(ordinal, |instance| (instance.stage, (instance.is_pinned, instance.due)) = (Stage::Waiting, pin));
    }

    fn back_off(&mut self, core: &Core, ordinal: u32, exit: Exit) {
        let ceiling = self.definition.policy.longest_backoff;
        self.edit(ordinal, |instance| {
            if instance.held().is_some_and(|held| core.now.since(held.granted_at) >= LONG_RUN) {
                instance.failures_in_a_row = 0;
            }
            let delay = backoff(instance.failures_in_a_row).min(ceiling);
            // At least one tick, so that a launch that fails on the spot cannot spin within one step.
            instance.due = Some(core.now + delay.max(Duration::from_millis(1)));
            (instance.stage, instance.last_failure) = (Stage::BackingOff, Some(exit));
            instance.failures_in_a_row = instance.failures_in_a_row.saturating_add(1);
        });
    }

    pub fn check_lost_node(&mut self, core: &Core, ordinal: u32) {
        let container = self.instances()[&ordinal].container.as_ref();
        if self.definition.policy.waits_for_lost_node && container.is_some_and(|last| !core.is_gone(last)) {
            self.look_again(ordinal, core.now + LOST_NODE_CHECK);
        } else {
            self.give_up_container(core, ordinal);
        }
    }

    /// Takes the container of an instance that was cut off to be gone.
    pub fn give_up_container(&mut self, core: &Core, ordinal: u32) {
        if self.definition.policy.restart == RestartPolicy::Never && self.instances()[&ordinal].launches > 0 {
            self.edit(ordinal, |instance| (instance.stage, instance.due) = (Stage::Failed, None));
        } else {
            self.wait_for_container(core, ordinal);
        }
    }

    /// Readies the instances for a new application: all run again, and only their addresses are remembered.
    pub fn reset(&mut self, core: &Core) {
        (self.is_open, self.unhealthy_since) = (false, None);
        self.failures.clear();
        for ordinal in self.select(|stage| stage != Stage::CutOff && !stage.holds_container()) {
            self.edit(ordinal, |instance| {
                *instance = Instance { address: instance.address.take(), ..Instance::default() }
            });
            self.wait_for_container(core, ordinal);
        }
    }

    pub fn describe_failure(&self, ordinal: u32) -> String {
        let name = self.instance_name(ordinal);
        match &self.instances()[&ordinal].last_failure {
            Some(exit) if exit.diagnostics.is_empty() => format!("{name} ended with status {}", exit.status),
            Some(exit) => format!("{name} ended with status {}: {}", exit.status, exit.diagnostics),
            None => format!("{name} failed"),
        }
    }
}

fn backoff(earlier_failures: u32) -> Duration {
    earlier_failures.checked_sub(1).map_or(Duration::ZERO, |doublings| FIRST_BACKOFF * (1 << doublings.min(20)))
}

fn exit(core: &Core, status: ExitStatus, diagnostics: &str) -> Exit {
    let diagnostics = diagnostics.trim();
    let diagnostics = diagnostics[..diagnostics.floor_char_boundary(LONGEST_DIAGNOSTICS)].to_owned();
    Exit { status, diagnostics, at: core.now }
}
