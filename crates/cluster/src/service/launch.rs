//! Launching the instances that have a container, once the addresses that they need are known.

use std::cell::LazyCell;
use std::time::Duration;

use heddle_model::service::{Directory, RUN_COMPONENT, Reference, RunEvent, Stage};
use heddle_model::{LaunchSpec, Timestamp};

use super::component::{Component, Mark};
use super::seam::Core;
use super::state::Service;

/// Keeps a pass short when thousands become free to start at once.
const LAUNCHES_IN_A_PASS: usize = 256;
/// A later time than now, so that the rest are launched in another step.
const PAUSE: Duration = Duration::from_millis(1);

impl Service {
    /// The first of the component's references that has no address yet. A first launch waits for addresses that are
    /// current; a repair makes do with the last known.
    pub fn missing_reference<'a>(&self, component: &'a Component, is_repair: bool) -> Option<&'a Reference> {
        component.definition.references.iter().find(|reference| {
            let Some(target) = self.component(&reference.component) else { return false };
            let is_settled = |stage: Stage| stage.holds_container() || stage.is_finished();
            match reference.ordinal.map(|ordinal| target.instances().get(&ordinal)) {
                None => !is_repair && target.count(|stage| !is_settled(stage)) > 0,
                Some(None) => true,
                Some(Some(instance)) => instance.address.is_none() || !(is_repair || is_settled(instance.stage)),
            }
        })
    }

    /// Says when to go on, if some may be left.
    pub fn launch_placed(&mut self, core: &mut Core) -> Option<Timestamp> {
        let mut chosen = Vec::new();
        for (position, component) in self.components.iter().enumerate() {
            if component.in_stage(Stage::Placed).next().is_none() || self.missing_reference(component, true).is_some() {
                continue;
            }
            let (room, at) = (LAUNCHES_IN_A_PASS - chosen.len(), |ordinal| (position, ordinal));
            match self.missing_reference(component, false) {
                None => chosen.extend(component.in_stage(Stage::Placed).take(room).map(at)),
                Some(_) => chosen.extend(component.marked(Mark::Returning).iter().copied().take(room).map(at)),
            }
        }
        if chosen.is_empty() {
            return None;
        }
        for (&instance, launch) in chosen.iter().zip(self.render(core, &chosen)) {
            self.launch(core, instance, launch);
        }
        (chosen.len() == LAUNCHES_IN_A_PASS).then(|| core.now + PAUSE)
    }

    fn render(&self, core: &Core, instances: &[(usize, u32)]) -> Vec<Result<LaunchSpec, String>> {
        if let Some(run) = &self.wanted.run {
            let hosts = LazyCell::new(|| {
                let all = self.addresses(&Reference { component: RUN_COMPONENT.to_owned(), ordinal: None });
                all.iter().map(|(_, address)| &*address.host).collect::<Vec<_>>().join(",")
            });
            return instances.iter().map(|&(_, ordinal)| Ok(run.launch(ordinal, || String::clone(&hosts)))).collect();
        }
        let find = |reference: &Reference| self.addresses(reference);
        let (surroundings, directory) = (core.cluster().surroundings(), Directory::new(&find));
        let render = |&instance| {
            let scope = self.scope(&surroundings, &directory, instance, self.wanted.target);
            let scope = scope.expect("a placed instance of the target has a scope");
            scope.probe().and_then(|_| scope.launch()).map_err(|fault| fault.to_string())
        };
        instances.iter().map(render).collect()
    }

    fn launch(&mut self, core: &mut Core, (position, ordinal): (usize, u32), launch: Result<LaunchSpec, String>) {
        let container = self.components[position].instances()[&ordinal].held().expect("it is placed").clone();
        let (target, is_on_trial) = (self.wanted.target, self.is_changed_in_update(position));
        self.components[position].edit(ordinal, |instance| {
            (instance.stage, instance.revision, instance.wants_restart) = (Stage::Starting, target, false);
            instance.launches += 1;
            instance.is_on_trial |= is_on_trial;
        });
        match launch.and_then(|launch| core.suit_node(&container.node, launch)) {
            Ok(launch) => {
                core.launch(container.id, launch);
                self.tell_client(core, || RunEvent::Started { index: ordinal, container });
            }
            Err(cause) => core.fail(container.id, &cause),
        }
    }
}
