//! Services: built-in masters that turn a wanted state into asks and launches.
//!
//! Invariants, which [`Cluster::audit`] checks where they are state:
//! - Demand is derived. Each ask is the number of instances that wait for it, so none outlives its need.
//! - An instance holds at most one container, and gets another only once that has ended or its node is lost.
//! - An instance's container, ports and revision are stored before its launch is sent.

mod commands;
mod component;
mod instance;
mod launch;
mod plan;
mod ports;
mod reconcile;
mod recovery;
mod reports;
mod rollout;
mod seam;
mod state;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

pub use heddle_model::service::ServiceRecord;
use heddle_model::service::{Ending, Goal, Probe, RunEvent, ServiceKey, Tenancy};
use heddle_model::{ApplicationId, ContainerId};
pub(crate) use recovery::permanent_services;
use rustc_hash::FxHashMap;

use self::ports::Ports;
use self::seam::Core;
use self::state::Service;
use crate::Cluster;
use crate::builtin::News;

/// The application type of services, as YARN's tools know it.
pub const SERVICE_KIND: &str = "yarn-service";
/// The application type of `heddle run`.
pub const RUN_KIND: &str = "heddle-run";

/// What the manager does for services. Each takes place after the state that led to it is stored.
#[derive(Debug)]
pub enum ServiceEffect {
    /// Check the container until told to stop, and report each change through [`Cluster::handle_probed`].
    Probe(Tenancy, Probe),
    EndProbe(ContainerId),
    /// The service's summary may differ, or it is gone.
    Changed(ServiceKey),
    /// News for the client of a run.
    Run(ServiceKey, RunEvent),
    /// An instance's address and whether it is ready, or `None` when it is on no node.
    Located {
        service: ServiceKey,
        component: String,
        ordinal: u32,
        location: Option<(IpAddr, bool)>,
    },
    /// A stored service could not be restored, for this cause. Its records are kept.
    SetAside(ServiceKey, String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ServiceTimer(ServiceKey);

#[derive(Default)]
pub(crate) struct Services {
    by_key: BTreeMap<ServiceKey, Service>,
    by_application: FxHashMap<ApplicationId, ServiceKey>,
    /// How many services and runs each user has, if any.
    counts: FxHashMap<Arc<str>, usize>,
    ports: Ports,
}

impl Services {
    fn add(&mut self, service: Service) {
        *self.counts.entry(service.key.user.clone()).or_default() += 1;
        self.by_application.extend(service.application().map(|id| (id, service.key.clone())));
        self.by_key.insert(service.key.clone(), service);
    }

    fn count_out(&mut self, user: &Arc<str>) {
        let others = self.counts.remove(user).filter(|&count| count > 1);
        self.counts.extend(others.map(|count| (user.clone(), count - 1)));
    }

    fn keys(&self) -> Vec<ServiceKey> {
        self.by_key.keys().cloned().collect()
    }
}

impl Cluster {
    /// Makes a change to a service, and reconciles it. `None` if there is no such service.
    fn change_service<T>(&mut self, key: &ServiceKey, change: impl FnOnce(&mut Service, &mut Core) -> T) -> Option<T> {
        let mut service = self.services.by_key.remove(key)?;
        let application = service.application();
        let mut core = Core::new(self);
        let result = change(&mut service, &mut core);
        service.reconcile(&mut core);
        let is_gone = service.wanted.goal == Goal::Destroy && service.tenants.is_empty();
        if is_gone {
            service.forget(&mut core);
        }
        drop(core);
        if application != service.application() {
            application.and_then(|id| self.services.by_application.remove(&id));
            self.services.by_application.extend(service.application().map(|id| (id, key.clone())));
        }
        if is_gone {
            self.services.count_out(&key.user);
        } else {
            self.services.by_key.insert(key.clone(), service);
        }
        Some(result)
    }

    fn change_service_of(&mut self, application: ApplicationId, change: impl FnOnce(&mut Service, &mut Core)) {
        if let Some(key) = self.services.by_application.get(&application).cloned() {
            self.change_service(&key, change);
        }
    }

    pub(crate) fn on_service_news(&mut self, application: ApplicationId, news: News) {
        self.change_service_of(application, |service, core| {
            // Ends come first, so that the room that an instance left goes back to it and not to unmet demand.
            let (held, just_granted): (Vec<_>, _) =
                news.ended.iter().partition(|end| service.tenants.contains_key(&end.id));
            held.iter().for_each(|end| service.on_ended(core, end.id, end.exit_status, &end.diagnostics));
            news.granted.iter().for_each(|grant| service.on_granted(core, grant));
            news.started.iter().for_each(|&container| service.on_running(core, container));
            just_granted.iter().for_each(|end| service.on_ended(core, end.id, end.exit_status, &end.diagnostics));
        });
    }

    pub(crate) fn on_service_timer(&mut self, ServiceTimer(key): ServiceTimer) {
        self.change_service(&key, |service, _| service.timer = None);
    }

    /// The application was ended from outside, and its containers with it. The service stays, stopped.
    pub(crate) fn on_service_killed(&mut self, application: ApplicationId) {
        let outcome = self.record(application).and_then(|record| record.outcome.clone());
        let cause = outcome.map_or_else(|| format!("{application} was killed"), |outcome| outcome.diagnostics);
        self.change_service_of(application, |service, core| {
            service.tell_client(core, || RunEvent::Aborted(cause.clone()));
            service.end(Ending::Stopped, cause);
            service.lose_application(core);
        });
    }

    /// The answer to [`ServiceEffect::Probe`].
    pub fn handle_probed(&mut self, container: ContainerId, is_ready: bool) {
        self.change_service_of(container.application(), |service, core| service.on_probed(core, container, is_ready));
    }
}
