//! Each application's last containers, for its timeline. They are kept in memory only, for as long as its report.

use heddle_model::{ApplicationId, ContainerId, ExitStatus, NodeId, Timestamp};

use crate::Cluster;
use crate::container::Container;
use crate::view::Reports;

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

impl Reports {
    pub(crate) fn file_container(&mut self, container: &Container, ended_at: Timestamp, exit_status: ExitStatus) {
        let grant = &container.grant;
        let past = self.past_containers.entry(grant.id.application()).or_default();
        if past.len() == REMEMBERED_CONTAINERS {
            past.pop_front();
        }
        past.push_back(PastContainer {
            id: grant.id,
            node: grant.node.clone(),
            memory_mb: grant.resource.memory_mb,
            peak_memory_mb: container.peak_and_size().map(|(peak, _)| peak),
            granted_at: grant.granted_at,
            ended_at,
            exit_status,
        });
    }
}

impl Cluster {
    /// In the order in which they ended.
    pub fn past_containers(&self, id: ApplicationId) -> Vec<PastContainer> {
        self.reports.past_containers.get(&id).into_iter().flatten().cloned().collect()
    }
}
