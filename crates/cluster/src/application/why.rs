//! Why an application waits.

use heddle_model::queue::{Cause, Reason};
use heddle_model::{ApplicationId, AttemptState, Explanation, Refusal};

use super::Application;
use crate::Cluster;

/// Of each kind. `heddle nodes` has the rest.
const MOST_NOTES: usize = 3;

impl Cluster {
    pub fn why(&self, id: ApplicationId) -> Result<Explanation, Refusal> {
        match self.applications.get(&id) {
            Some(application) => Ok(self.explain(application)),
            None => self.known_record(id).map(|_| Explanation::default()),
        }
    }

    pub(crate) fn explain(&self, application: &Application) -> Explanation {
        let attempt = application.record.current_attempt();
        let mut reasons = self.scheduler.why(application.record.id, self.now);
        let mut notes = Vec::new();
        if reasons.iter().any(|reason| lacks_room(&reason.cause)) {
            let unhealthy = self.nodes.unhealthy.iter().map(|key| &self.nodes[*key]).take(MOST_NOTES);
            notes.extend(unhealthy.map(|node| format!("Node {} is unhealthy: {}", node.id, node.health.report)));
            notes.extend(self.nodes.stuck.values().take(MOST_NOTES).cloned());
        }
        if let (AttemptState::Allocated | AttemptState::Launched, Some(master)) =
            (attempt.state, &attempt.master_container)
        {
            reasons.push(Reason {
                size: master.resource.clone(),
                count: 1,
                is_master: true,
                partition: master.partition.as_deref().unwrap_or_default().to_owned(),
                cause: Cause::MasterNotRegistered { node: master.node.clone() },
                waited_ms: self.now.0.saturating_sub(master.granted_at.0),
                idle_percent: 0,
            });
        }
        Explanation { reasons, notes }
    }
}

/// Whether faulty nodes could be behind it.
fn lacks_room(cause: &Cause) -> bool {
    matches!(
        cause,
        Cause::NoUsableNodes { .. }
            | Cause::LargerThanAnyNode { .. }
            | Cause::NoRoom { .. }
            | Cause::Reserved { .. }
            | Cause::Preempting { .. }
            | Cause::StrictLocality { .. }
            | Cause::GangDoesNotFit { .. }
    )
}
