//! Deleting aggregated logs after `yarn.log-aggregation.retain-seconds`, which YARN leaves to MapReduce's history server.

use std::io;
use std::time::{Duration, SystemTime};

use heddle_files::aggregated::{self, Expired};
use heddle_files::{Access, Location};
use heddle_model::Timestamp;
use heddle_model::settings::NodeSettings;
use tokio::sync::oneshot;
use tracing::{info, warn};

const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

/// Runs until it is dropped, if there is a retention. `access` is the manager's own.
pub(crate) async fn expire_logs(settings: NodeSettings, access: Access) {
    let logs = &settings.logs;
    let Some(retention) = logs.aggregated_retention.filter(|_| logs.aggregation_enabled) else { return };
    let interval = logs.retention_check_interval.filter(|interval| !interval.is_zero()).unwrap_or(retention / 10);
    let (own, others) = aggregated::roots(&settings);
    loop {
        let cutoff = Timestamp::from(SystemTime::now().checked_sub(retention).unwrap_or(SystemTime::UNIX_EPOCH));
        for root in [&own].into_iter().chain(&others) {
            match sweep(root.clone(), access.clone(), cutoff).await {
                Ok(Expired { files: 0, failures: 0, .. }) => {}
                Ok(Expired { files, first_failure: None, .. }) => info!(files, "deleted expired logs in {root}"),
                Ok(Expired { files, failures, first_failure: Some(cause) }) => {
                    warn!(files, failures, "some expired logs may be left: {cause}");
                }
                Err(error) => warn!("cannot look for expired logs in {root}: {error}"),
            }
        }
        tokio::time::sleep(interval.max(SHORTEST_INTERVAL)).await;
    }
}

/// On a thread that nothing waits for, so that a stalled name node does not hold up the manager's stop.
async fn sweep(root: Location, access: Access, cutoff: Timestamp) -> io::Result<Expired> {
    let (answer, answered) = oneshot::channel();
    std::thread::Builder::new().name("log-retention".to_owned()).spawn(move || {
        let files = heddle_files::connect(&root, &access);
        answer.send(files.map(|files| aggregated::remove_expired(&*files, &root, cutoff.0.cast_signed()))).ok();
    })?;
    answered.await.map_err(io::Error::other)?
}
