//! Reading the queues. A tree may have thousands, so their reports are made over several steps.

use heddle_model::Refusal;
use heddle_model::queue::QueueReport;

use crate::engine::Engine;

/// Keeps a step under a millisecond. A tree of no more queues is seen at one moment.
const REPORTS_IN_A_STEP: usize = 256;

impl Engine {
    /// The queue that has this path or name, and those down to `levels` beneath it, each parent before its children.
    /// One that is removed meanwhile is left out.
    pub(crate) async fn queue_reports(&self, name: &str, levels: usize) -> Result<Vec<QueueReport>, Refusal> {
        let paths = self.step(|cluster| cluster.scheduler().queue_paths_from(name, levels))?;
        let mut reports = Vec::with_capacity(paths.len());
        for some in paths.chunks(REPORTS_IN_A_STEP) {
            self.step(|cluster| {
                reports.extend(some.iter().filter_map(|path| cluster.scheduler().queue_report_at(path)))
            });
            tokio::task::yield_now().await;
        }
        Ok(reports)
    }
}
