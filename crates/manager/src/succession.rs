//! The life of one of several managers: stand by, lead for a term, and stand by again.

use std::sync::Arc;
use std::time::Duration;

use heddle_model::RefusalKind;
use heddle_model::settings::{Loader, Settings};
use heddle_store::zookeeper::{Election, Leadership};
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

use crate::daemon::StartError;
use crate::office::Office;
use crate::tenure::Tenure;
use crate::term::{Term, Workers};

/// After a failure of its own a manager lets the others go first, as its callers have already moved on to them.
const HEAD_START: Duration = Duration::from_secs(1);

pub(crate) struct Succession {
    pub(crate) office: Arc<Office>,
    pub(crate) election: Election,
    /// As at the start, with the bound ports.
    pub(crate) settings: Settings,
    pub(crate) loader: Loader,
}

impl Succession {
    /// Gives up the lead before it returns.
    pub(crate) async fn run(mut self, stop: CancellationToken) {
        info!("standing by");
        while let Some(leadership) = stop.run_until_cancelled(self.election.win()).await {
            let successor = match stop.run_until_cancelled(self.begin(&leadership)).await {
                Some(Ok(workers)) => self.lead(workers, &stop).await,
                Some(Err(cause)) => {
                    error!(%cause, "won the election, and cannot lead");
                    None
                }
                None => None,
            };
            let is_planned = successor.is_some();
            self.election.resign(leadership, successor).await;
            if !is_planned {
                stop.run_until_cancelled(tokio::time::sleep(HEAD_START)).await;
            }
        }
        self.election.leave().await;
    }

    /// Takes up whatever `rmadmin` could have refreshed, since a standby hears of no refresh.
    async fn begin(&self, leadership: &Leadership) -> Result<Workers, StartError> {
        let fresh = reload(&self.loader).await.map_err(|why| RefusalKind::Invalid.because(why))?;
        let mut settings = self.settings.clone();
        let (own, theirs) = (&mut settings.manager, fresh.manager);
        (own.scheduler, own.hosts, own.topology, own.node_capacities) =
            (theirs.scheduler, theirs.hosts, theirs.topology, theirs.node_capacities);
        self.office.gate.refresh(&fresh.access);
        Term::begin(&self.office, settings, leadership.store(), Tenure::under(leadership)).await
    }

    async fn lead(&self, workers: Workers, stop: &CancellationToken) -> Option<String> {
        let tenure = workers.term.tenure.clone();
        self.office.install(Some(workers.term.clone()));
        info!("now active");
        stop.run_until_cancelled(tenure.stop().cancelled()).await;
        tenure.stop().cancel();
        self.office.install(None);
        if tenure.is_forfeit() {
            warn!("stepping down, as ZooKeeper has not confirmed the lead or a write");
        }
        let successor = workers.finish().await;
        info!("no longer active");
        successor
    }
}

/// Reads the configuration exactly as a start does.
pub(crate) async fn reload(loader: &Loader) -> Result<Settings, String> {
    let loader = loader.clone();
    tokio::task::spawn_blocking(move || loader()).await.unwrap_or_else(|error| Err(error.to_string()))
}
