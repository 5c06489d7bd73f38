//! The I/O around services' reconcilers: their REST interfaces, readiness probes and DNS names.

mod dns;
mod own;
mod probe;
mod runs;
mod stock;
mod stock_shapes;
mod stream;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::Router;
use heddle_cluster::service::ServiceEffect;
use heddle_gate::BindError;
use heddle_model::ContainerId;
use heddle_model::service::{RunEvent, ServiceKey, ServiceState, ServiceSummary};
use heddle_model::settings::Settings;
use rustc_hash::FxHashMap;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::error;

use self::dns::Names;
pub(crate) use self::stream::json_lines;
use crate::engine::Engine;

/// How long a reply waits for containers to end. Clients give up on a call after two minutes.
const LONGEST_END: Duration = Duration::from_secs(100);
const SUMMARIES_IN_A_STEP: usize = 64;

#[derive(Clone)]
pub(crate) struct Services(Arc<Shared>);

struct Shared {
    engine: Engine,
    stop: CancellationToken,
    /// Dropping an entry ends its probe.
    probes: Mutex<FxHashMap<ContainerId, DropGuard>>,
    watchers: Mutex<FxHashMap<ServiceKey, watch::Sender<()>>>,
    /// The one client of each run. Its queue holds at most two events for each container.
    run_clients: Mutex<FxHashMap<ServiceKey, mpsc::UnboundedSender<RunEvent>>>,
    names: Option<Arc<Names>>,
}

/// No holder of these locks leaves its map half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Engine {
    /// Those that still exist. Scheduling goes on while they are made.
    pub(crate) async fn service_summaries(&self, keys: &[ServiceKey]) -> Vec<ServiceSummary> {
        let mut summaries = Vec::with_capacity(keys.len());
        for some in keys.chunks(SUMMARIES_IN_A_STEP) {
            self.step(|cluster| summaries.extend(some.iter().flat_map(|key| cluster.service_summary(key))));
            tokio::task::yield_now().await;
        }
        summaries
    }
}

impl Services {
    pub(crate) async fn start(engine: Engine, settings: &Settings, stop: CancellationToken) -> Result<Self, BindError> {
        let names =
            if settings.manager.dns.enabled { Some(dns::serve(engine.gate(), settings, &stop).await?) } else { None };
        let (probes, watchers, run_clients) = Default::default();
        Ok(Self(Arc::new(Shared { engine, stop, probes, watchers, run_clients, names })))
    }

    pub(crate) fn router(&self) -> Router {
        own::routes().merge(runs::routes()).merge(stock::routes()).with_state(self.clone())
    }

    pub(crate) fn perform(&self, effect: ServiceEffect) {
        match effect {
            ServiceEffect::Probe(tenancy, check) => {
                let (id, stop) = (tenancy.id, self.0.stop.child_token());
                tokio::spawn(stop.clone().run_until_cancelled_owned(probe::watch(
                    self.0.engine.clone(),
                    tenancy,
                    check,
                )));
                lock(&self.0.probes).insert(id, stop.drop_guard());
            }
            ServiceEffect::EndProbe(container) => drop(lock(&self.0.probes).remove(&container)),
            ServiceEffect::Changed(key) => {
                let mut watchers = lock(&self.0.watchers);
                if watchers.get(&key).is_some_and(|watcher| watcher.send(()).is_err()) {
                    watchers.remove(&key);
                }
            }
            ServiceEffect::Run(key, event) => {
                lock(&self.0.run_clients).get(&key).and_then(|client| client.send(event).ok());
            }
            ServiceEffect::Located { service, component, ordinal, location } => {
                self.0.names.iter().for_each(|names| names.set(&service, &component, ordinal, location));
            }
            ServiceEffect::SetAside(service, cause) => error!(%service, cause, "a stored service is set aside"),
        }
    }

    fn summary(&self, key: &ServiceKey) -> Option<ServiceSummary> {
        self.0.engine.step(|cluster| cluster.service_summary(key).ok())
    }

    /// Is marked whenever the service may have changed.
    fn watch(&self, key: &ServiceKey) -> watch::Receiver<()> {
        let mut watchers = lock(&self.0.watchers);
        // Entries of services that never change again would otherwise stay.
        if watchers.len() == watchers.capacity() {
            watchers.retain(|_, watcher| !watcher.is_closed());
        }
        watchers.entry(key.clone()).or_default().subscribe()
    }

    /// Returns when the service has stopped stopping, or is gone.
    async fn await_end(&self, key: &ServiceKey) {
        let mut changes = self.watch(key);
        let ended = async {
            while self.summary(key).is_some_and(|summary| summary.state == ServiceState::Stopping) {
                changes.changed().await.ok();
            }
            // The state that ended the wait may not be stored yet.
            self.0.engine.commit(|_| Ok(())).await.ok();
        };
        tokio::time::timeout(LONGEST_END, self.0.stop.run_until_cancelled(ended)).await.ok();
    }
}
