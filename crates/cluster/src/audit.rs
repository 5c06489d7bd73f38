//! Checks that the core's structures agree with each other. The simulator runs them after every step.

use heddle_model::Resource;

use crate::Cluster;
use crate::timers::Timer;

macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(format!($($message)+));
        }
    };
}

impl Cluster {
    /// Names the first disagreement. It costs a pass over everything.
    pub fn audit(&self) -> Result<(), String> {
        self.scheduler.check_invariants()?;
        self.audit_applications()?;
        self.audit_nodes()?;
        self.audit_services()?;
        for timer in self.timers.all() {
            if let Timer::MasterLiveness(id) | Timer::Lifetime(id) = timer {
                ensure!(self.applications.contains_key(id), "{timer:?} has outlived its application");
            }
        }
        Ok(())
    }

    fn audit_applications(&self) -> Result<(), String> {
        for (id, application) in &self.applications {
            let (mut held, mut counted) = (Resource::default(), Resource::default());
            for container_id in application.containers.keys() {
                let container = self.container(*container_id).filter(|container| container.is_held());
                let container =
                    container.ok_or_else(|| format!("{id} holds {container_id}, and its node does not agree"))?;
                held += &container.grant.resource;
                counted += &container.grant.resource.times(container.is_counted.into());
            }
            ensure!(held == application.meter.held, "{id} holds {held}, and its meter says {}", application.meter.held);
            let usage = self.scheduler.application_usage(*id).unwrap_or_default();
            ensure!(counted == usage.used, "{id} holds {counted}, and the scheduler says {}", usage.used);
            let has_ended = application.record.outcome.is_some();
            ensure!(!has_ended || usage.pending_containers == 0, "{id} has ended and still asks for containers");
            for key in application.visits.nodes() {
                ensure!(self.visitors(key).any(|visitor| visitor == *id), "{id} and {} disagree", self.nodes[key].id);
            }
        }
        Ok(())
    }

    fn audit_nodes(&self) -> Result<(), String> {
        let awaited = self.nodes.all().filter(|key| self.nodes[*key].origin.is_none()).count();
        ensure!(awaited == self.nodes.awaited, "{awaited} nodes are awaited, not {}", self.nodes.awaited);
        for key in self.nodes.all() {
            let node = &self.nodes[key];
            for (id, container) in &node.containers {
                ensure!(container.is_held() == (self.node_of(*id) == Some(key)), "{id} and its application disagree");
            }
            let counted = node.containers.values().filter(|container| container.is_counted);
            let taken: Resource = counted.map(|container| &container.grant.resource).sum();
            let used = self.scheduler.node_usage(&node.id).unwrap_or_default().used;
            ensure!(taken == used, "containers on {} take {taken}, and the scheduler says {used}", node.id);
        }
        Ok(())
    }

    /// How many applications, containers and timers are kept. All three return to zero when the work has ended,
    /// but for one timer for each node.
    pub fn population(&self) -> (usize, usize, usize) {
        let containers = self.nodes.all().map(|key| self.nodes[key].containers.len()).sum();
        (self.applications.len(), containers, self.timers.all().count())
    }
}
