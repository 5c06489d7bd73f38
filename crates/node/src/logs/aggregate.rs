//! When an application's logs are uploaded, and what the manager hears of it.
//!
//! Local logs are removed only after their upload is confirmed. One that fails is tried again, for as long as it takes.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::Duration;

use heddle_files::aggregated;
use heddle_model::{ApplicationId, LogAggregationReport, LogAggregationStatus, LogPolicy};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};

use super::container_folders;
use super::upload::Upload;
use crate::application::Application;
use crate::disk;
use crate::helper::Job;
use crate::host::Host;

const CONCURRENT_UPLOADS: usize = 4;
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

pub struct Aggregator {
    turns: Semaphore,
    root_made: OnceCell<u64>,
    /// The latest for each application that the manager has not heard.
    reports: Mutex<BTreeMap<ApplicationId, LogAggregationReport>>,
}

impl Default for Aggregator {
    fn default() -> Self {
        Self { turns: Semaphore::new(CONCURRENT_UPLOADS), root_made: OnceCell::new(), reports: Mutex::default() }
    }
}

impl Aggregator {
    pub fn unheard_reports(&self) -> Vec<LogAggregationReport> {
        self.reports.lock().values().cloned().collect()
    }

    pub fn note_heard(&self, heard: &[LogAggregationReport]) {
        self.reports.lock().retain(|_, report| !heard.contains(report));
    }
}

impl Host {
    /// Uploads what it can of a running application's logs at each interval, if one is set. Returns at its end.
    pub async fn roll_logs(&self, application: &Application) {
        let settings = &self.settings.logs;
        let interval = settings.rolling_interval.filter(|interval| settings.aggregation_enabled && !interval.is_zero());
        let Some(interval) = interval else { return application.finished().await };
        while tokio::time::timeout(interval, application.finished()).await.is_err() {
            match self.upload(application, true).await {
                Ok(()) => self.report(application, LogAggregationStatus::Running, String::new()),
                Err(error) => self.report_failure(application, &error),
            }
        }
    }

    /// Uploads a finished application's logs, and returns once they are stored.
    pub async fn aggregate_logs(&self, application: &Application) {
        let mut pause = FIRST_RETRY;
        while !application.record().uploaded {
            match self.upload(application, false).await {
                Ok(()) => disk::warn_on_failure(application.update(self, |record| record.uploaded = true)),
                Err(error) => {
                    self.report_failure(application, &error);
                    tokio::time::sleep(pause).await;
                    pause = LONGEST_RETRY.min(pause * 2);
                }
            }
        }
        self.report(application, LogAggregationStatus::Succeeded, String::new());
    }

    async fn upload(&self, application: &Application, is_rolling: bool) -> io::Result<()> {
        if self.log_policy(application) == LogPolicy::None {
            return Ok(());
        }
        let _turn = self.aggregator.turns.acquire().await;
        let settings = &self.settings.logs;
        let (root, _) = aggregated::roots(&self.settings);
        let make_root = async || self.work_as_daemon(Job::CreateLogRoot(root.clone())).await;
        if let Err(error) = self.aggregator.root_made.get_or_try_init(make_root).await {
            tracing::debug!("cannot create {root}, which an upload may not need: {error}");
        }
        let mut upload = Upload {
            application: application.id,
            root,
            suffix: settings.format_suffix.clone(),
            file_name: aggregated::file_name(&self.id),
            view_acl: application.view_acl().unwrap_or_default().to_string(),
            is_compressed: settings.is_compressed,
            patterns: application.log_aggregation(),
            unwanted: BTreeSet::new(),
            rolling: None,
            local_folders: application.log_folders(self),
        };
        if is_rolling {
            let (id, folders) = (application.id, upload.local_folders.clone());
            let found = application.account.run(move || container_folders(id, &folders)).await?;
            let has_ended = |id: &_| self.container(*id).is_none_or(|container| container.exit_status().is_some());
            upload.rolling = Some(found.into_iter().map(|(id, _)| id).filter(has_ended).collect());
            upload.file_name += &format!("_{}", crate::now().0);
        }
        // Asked last, so that it is final for every container that counts as ended.
        upload.unwanted = self.unwanted_logs(application);
        self.work_for(application, &application.account, Job::Upload(Box::new(upload)), &self.stopping).await.map(drop)
    }

    fn report_failure(&self, application: &Application, error: &io::Error) {
        let why = format!("{} keeps the logs and will try again: {error}", self.id);
        tracing::warn!(application = %application.id, "{why}");
        self.report(application, LogAggregationStatus::RunningWithFailure, why);
    }

    fn report(&self, application: &Application, status: LogAggregationStatus, diagnostics: String) {
        let report = LogAggregationReport { application: application.id, status, diagnostics };
        self.aggregator.reports.lock().insert(application.id, report);
        self.news.notify_one();
    }
}
