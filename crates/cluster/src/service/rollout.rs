//! Rolling updates and restarts: one component at a time in dependency order, and within each no more instances
//! unavailable than its bound.

use heddle_model::service::{Pace, ServiceSpec, Stage, Update};
use heddle_model::{Caller, Refusal, Timestamp};

use super::commands::invalid;
use super::component::{Component, Mark};
use super::seam::Core;
use super::state::Service;

impl Service {
    fn pace(&self) -> Option<Pace> {
        self.wanted.update.map(|update| update.pace)
    }

    /// Whether the update under way launches the component differently from before.
    pub fn is_changed_in_update(&self, position: usize) -> bool {
        let update = self.wanted.update.filter(|update| update.pace != Pace::RollingBack);
        update.is_some_and(|update| !self.components[position].is_current(update.fallback))
    }

    pub fn is_new_in_update(&self, position: usize) -> bool {
        let fallback = self.wanted.update.and_then(|update| self.definitions.get(&update.fallback));
        fallback.is_some_and(|fallback| fallback.component(self.components[position].name()).is_none())
    }

    /// Makes `revision` the target. Running instances follow at `pace`; a service that was not running needs none.
    pub fn begin_update(&mut self, now: Timestamp, revision: u32, pace: Option<Pace>) {
        let fallback = self.wanted.update.map_or(self.wanted.target, |update| update.fallback);
        let update = pace.map(|pace| Update { fallback, pace });
        let wanted = self.wanted_mut();
        (wanted.target, wanted.update) = (revision, update);
        self.progress_at = now;
        self.adopt_target();
        for component in &mut self.components {
            for ordinal in component.select(|stage| stage == Stage::BackingOff) {
                // Its failures were another revision's.
                if !component.is_current(component.instances()[&ordinal].revision) {
                    component.edit(ordinal, |instance| (instance.due, instance.failures_in_a_row) = (Some(now), 0));
                }
            }
        }
    }

    /// Stops as many instances as may be replaced now.
    pub fn roll(&mut self, core: &mut Core) {
        let replaces_outdated = !matches!(self.pace(), Some(Pace::Manual { .. } | Pace::Paused));
        let mut is_earlier_busy = false;
        for component in &mut self.components {
            let has_work = component.has(Mark::Restarting) || (replaces_outdated && component.has(Mark::Outdated));
            if has_work {
                component.roll(core, replaces_outdated, is_earlier_busy);
            }
            is_earlier_busy |= has_work || component.has(Mark::OnTrial);
        }
    }

    /// Completes the update or gives it up, and otherwise says when it runs out of time.
    pub fn watch_update(&mut self, now: Timestamp) -> Option<Timestamp> {
        let pace = self.pace()?;
        let is_busy = |component: &&Component| component.has(Mark::Outdated) || component.has(Mark::OnTrial);
        let Some(busy) = self.components.iter().find(is_busy) else {
            if pace != (Pace::Manual { finalizes: false }) {
                self.wanted_mut().update = None;
            }
            return None;
        };
        if pace != Pace::Rolling {
            return None;
        }
        let policy = busy.definition.policy.update;
        let deadline = self.progress_at + policy.deadline + policy.min_ready;
        if deadline > now {
            return Some(deadline);
        }
        let cause = format!(
            "no instance of {} became ready in {:?} (heddle.update.deadline-seconds)",
            busy.name(),
            policy.deadline
        );
        self.fail_update(now, cause, policy.rolls_back);
        None
    }

    /// Gives up a rolling update if the failed instance was one of its own. True if the failure was the update's.
    pub fn blame_update(&mut self, now: Timestamp, position: usize, ordinal: u32) -> bool {
        let component = &self.components[position];
        let is_on_target = component.is_current(component.instances()[&ordinal].revision);
        match self.pace() {
            Some(Pace::Rolling) if is_on_target && self.is_changed_in_update(position) => {
                self.fail_update(
                    now,
                    component.describe_failure(ordinal),
                    component.definition.policy.update.rolls_back,
                );
                true
            }
            Some(Pace::RollingBack) => !is_on_target,
            _ => false,
        }
    }

    pub fn fail_update(&mut self, now: Timestamp, cause: String, rolls_back: bool) {
        let Some(Update { fallback, .. }) = self.wanted.update else { return };
        let wanted = self.wanted_mut();
        for revision in wanted.revisions.iter_mut().filter(|revision| revision.number == wanted.target) {
            revision.failure.get_or_insert_with(|| cause.clone());
        }
        if rolls_back {
            self.begin_update(now, fallback, Some(Pace::RollingBack));
        } else {
            wanted.update = Some(Update { fallback, pace: Pace::Paused });
        }
    }
}

/// The owner's part in updates.
impl Service {
    pub fn upgrade(&mut self, core: &Core, spec: ServiceSpec, pace: Pace) -> Result<(), Refusal> {
        self.live_application()?;
        if !matches!(pace, Pace::Rolling | Pace::Manual { .. }) {
            return Err(invalid("an upgrade is either rolling or manual"));
        }
        if spec.version == self.target().spec.version {
            return Err(invalid(format!("version: {} is at version {} already", self.key.name, spec.version)));
        }
        // YARN's client sends only what the upgrade's file holds, which need not repeat how the service was launched.
        let current = &self.target().spec;
        let (queue, lifetime) = (spec.queue.clone().or(current.queue.clone()), spec.lifetime.or(current.lifetime));
        let (spec, definition) = self.prepare(core.cluster(), ServiceSpec { queue, lifetime, ..spec })?;
        self.add_revision(core, spec, definition, Some(pace));
        Ok(())
    }

    pub fn approve(&mut self, names: &[String]) -> Result<(), Refusal> {
        if !matches!(self.pace(), Some(Pace::Manual { .. } | Pace::Paused)) {
            return Err(invalid(format!("{} has no upgrade that waits for instances to be named", self.key.name)));
        }
        self.restart(names, |component, ordinal| component.marked(Mark::Outdated).contains(&ordinal))
    }

    /// Marks the named instances that run and pass `test` to be replaced.
    pub fn restart(&mut self, names: &[String], test: impl Fn(&Component, u32) -> bool) -> Result<(), Refusal> {
        self.live_application()?;
        for (position, ordinal) in self.named(names)? {
            let component = &mut self.components[position];
            if component.instances()[&ordinal].stage.is_launched() && test(component, ordinal) {
                component.edit(ordinal, |instance| instance.wants_restart = true);
            }
        }
        Ok(())
    }

    /// Completes a manual upgrade, if there is one.
    pub fn finalize(&mut self) -> Result<(), Refusal> {
        let Some(Update { fallback, pace: Pace::Manual { .. } }) = self.wanted.update else { return Ok(()) };
        for component in &self.components {
            if let Some(&ordinal) =
                component.marked(Mark::Outdated).difference(component.marked(Mark::Restarting)).next()
            {
                return Err(invalid(format!("{} has not been upgraded yet", component.instance_name(ordinal))));
            }
        }
        self.wanted_mut().update = Some(Update { fallback, pace: Pace::Manual { finalizes: true } });
        Ok(())
    }

    pub fn roll_back(&mut self, core: &Core, caller: &Caller, revision: Option<u32>) -> Result<(), Refusal> {
        if revision.is_none() && self.pace().is_some() {
            if self.pace() != Some(Pace::RollingBack) {
                self.fail_update(core.now, format!("it was cancelled by {}", caller.user), true);
            }
            return Ok(());
        }
        let mut earlier = self.wanted.revisions.iter().rev().filter(|earlier| match revision {
            Some(number) => earlier.number == number,
            None => earlier.number < self.wanted.target && earlier.failure.is_none(),
        });
        let earlier =
            earlier.next().ok_or_else(|| invalid(format!("{}'s history has no such revision", self.key.name)))?;
        let (spec, definition) = self.prepare(core.cluster(), ServiceSpec::clone(&earlier.spec))?;
        self.add_revision(core, spec, definition, self.is_running().then_some(Pace::Rolling));
        Ok(())
    }
}

impl Component {
    fn roll(&mut self, core: &mut Core, replaces_outdated: bool, must_wait: bool) {
        let (restarting, expendable) = (self.marked(Mark::Restarting), self.marked(Mark::Expendable));
        // Replacing what is unavailable already is the quickest way out of a bad revision.
        let mut chosen: Vec<u32> = match replaces_outdated {
            true => expendable.iter().copied().collect(),
            false => expendable.intersection(restarting).copied().collect(),
        };
        let bound = if must_wait { 0 } else { self.definition.policy.update.max_unavailable as usize };
        let outdated = replaces_outdated.then(|| self.marked(Mark::Outdated).difference(restarting));
        let due = restarting.iter().chain(outdated.into_iter().flatten());
        let ready = due.filter(|ordinal| !expendable.contains(ordinal));
        chosen.extend(ready.take(bound.saturating_sub(self.marked(Mark::Unavailable).len())));
        for ordinal in chosen {
            self.edit(ordinal, |instance| (instance.is_on_trial, instance.failures_in_a_row) = (true, 0));
            self.stop(core, ordinal);
        }
    }
}
