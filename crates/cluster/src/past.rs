//! Each application's last containers, for its timeline. They are kept in memory only, for as long as its report.

use heddle_model::{ApplicationId, ContainerId, ExitStatus, NodeId, Timestamp};
use heddle_scheduler::{prefetch, prefetch_after};

use crate::Cluster;
use crate::container::Container;

const REMEMBERED_CONTAINERS: usize = 50;

/// A container that its application no longer holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PastContainer {
    pub id: ContainerId,
    pub node: NodeId,
    pub memory_mb: u64,
    /// Absent if it was never measured.
    pub peak_memory_mb: Option<u64>,
    pub granted_at: Timestamp,
    pub ended_at: Timestamp,
    pub exit_status: ExitStatus,
}

#[derive(Default)]
pub(crate) struct Past {
    ring: Vec<PastContainer>,
    oldest: usize,
}

impl Past {
    pub(crate) fn file(&mut self, container: &Container, ended_at: Timestamp, exit_status: ExitStatus) {
        let grant = &container.grant;
        let container = PastContainer {
            id: grant.id,
            node: grant.node.clone(),
            memory_mb: grant.resource.memory_mb,
            peak_memory_mb: container.peak_and_size().map(|(peak, _)| peak),
            granted_at: grant.granted_at,
            ended_at,
            exit_status,
        };
        if self.ring.len() < REMEMBERED_CONTAINERS {
            return self.ring.push(container);
        }
        self.ring[self.oldest] = container;
        self.oldest = (self.oldest + 1) % REMEMBERED_CONTAINERS;
    }

    /// The one that the next will replace.
    pub(crate) fn next_to_go(&self) -> Option<&PastContainer> {
        (self.ring.len() == REMEMBERED_CONTAINERS).then(|| &self.ring[self.oldest])
    }

    pub(crate) fn prefetch_place(&self) {
        self.next_to_go().map_or_else(|| prefetch_after(self.ring.last()), prefetch);
    }
}

impl Cluster {
    /// In the order in which they ended.
    pub fn past_containers(&self, id: ApplicationId) -> Vec<PastContainer> {
        let live = self.applications.get(&id).map(|application| &application.past);
        let Some(past) = live.or(self.reports.pasts.get(&id)) else { return Vec::new() };
        [&past.ring[past.oldest..], &past.ring[..past.oldest]].concat()
    }
}
