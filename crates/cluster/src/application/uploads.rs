//! Whether a finished application's logs have reached the remote folder, going by what its nodes report.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use heddle_model::{ApplicationId, LogAggregationReport, LogAggregationStatus, NodeId};

use crate::Cluster;
use crate::timers::Timer;

/// YARN's default for `yarn.log-aggregation-status.time-out.ms`.
const PATIENCE: Duration = Duration::from_secs(600);

/// Kept from an application's end until its last node has answered.
pub(crate) struct Uploads {
    awaited: BTreeSet<NodeId>,
    has_failed: bool,
}

impl Cluster {
    /// The status of an application that is still running.
    pub(crate) fn live_upload_status(&self) -> LogAggregationStatus {
        if self.settings.aggregates_logs { LogAggregationStatus::NotStarted } else { LogAggregationStatus::Disabled }
    }

    /// `awaited` are the nodes that have started a container of the application. Gives the status for now.
    pub(crate) fn await_uploads(&mut self, id: ApplicationId, awaited: BTreeSet<NodeId>) -> LogAggregationStatus {
        if awaited.is_empty() {
            return self.live_upload_status();
        }
        self.uploads.insert(id, Uploads { awaited, has_failed: false });
        self.timers.set(Timer::Uploads(id), self.now + PATIENCE);
        LogAggregationStatus::Running
    }

    pub(crate) fn take_upload_report(&mut self, node: &NodeId, report: &LogAggregationReport) {
        let id = report.application;
        let Some(uploads) = self.uploads.get_mut(&id) else { return };
        match report.status {
            LogAggregationStatus::Succeeded | LogAggregationStatus::Failed => {
                uploads.has_failed |= uploads.awaited.remove(node) && report.status == LogAggregationStatus::Failed;
            }
            // The node tries again, and may yet succeed.
            LogAggregationStatus::RunningWithFailure => return self.set_upload_status(id, report.status),
            _ => {}
        }
        if uploads.awaited.is_empty() {
            let status =
                if uploads.has_failed { LogAggregationStatus::Failed } else { LogAggregationStatus::Succeeded };
            self.end_uploads(id, status);
        }
    }

    pub(crate) fn end_uploads(&mut self, id: ApplicationId, status: LogAggregationStatus) {
        self.uploads.remove(&id);
        self.timers.cancel(&Timer::Uploads(id));
        self.set_upload_status(id, status);
    }

    fn set_upload_status(&mut self, id: ApplicationId, status: LogAggregationStatus) {
        let Some(mut record) = self.record(id).cloned() else { return };
        let outcome = Arc::make_mut(&mut record).outcome.as_mut().expect("uploads are awaited after the end");
        if std::mem::replace(&mut outcome.log_aggregation, status) != status {
            self.amend_finished(record);
        }
    }
}
