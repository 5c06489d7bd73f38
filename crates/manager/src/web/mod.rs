//! The manager's two HTTP ports: REST, monitoring and pages on one, and applications' own pages on the other.
//!
//! Handlers read views and run the engine's commands, and keep no state of their own but the chart's history. Work that
//! grows with the cluster is done off the runtime's threads, which also serve RPC.

mod front;
mod history;
mod monitoring;
mod pages;
mod proxy;
mod rest;
mod totals;

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::SystemTime;

use axum::Router;
use axum::routing::any;
use heddle_api::cluster::Metrics;
use heddle_api::own::Queues;
use heddle_cluster::{NodeReports, View};
use heddle_gate::off_thread;
use heddle_model::queue::Reason;
use heddle_model::settings::{Address, Settings};
use heddle_model::{
    ApplicationId, ApplicationReport, ApplicationState, Caller, Links, NodeId, NodeReport, Refusal, RefusalKind,
    Timestamp,
};
use rustc_hash::FxHashMap;

pub(crate) use self::front::serve;
use self::history::History;
use crate::commands::Right;
use crate::engine::Engine;

/// Applications explained in one step of the core.
const REASONS_IN_A_STEP: usize = 64;

#[derive(Clone)]
struct Web {
    engine: Engine,
    started_at: Timestamp,
    /// The web port, as others are to call it.
    address: Arc<Address>,
    proxy_port: u16,
    links: Links,
    history: History,
}

/// What a term serves on the two ports.
pub(crate) struct Routes {
    web: Router,
    proxy: Router,
}

impl Routes {
    /// `settings` has the bound ports, and `extra` has further routes for the web port. The future records the chart's
    /// history for as long as it runs.
    pub(crate) fn new(engine: Engine, settings: &Settings, extra: Router) -> (Self, impl Future<Output = ()> + use<>) {
        let manager = &settings.manager;
        let web = Web {
            started_at: engine.step(|cluster| cluster.started_at()),
            address: Arc::new(manager.web_address.clone()),
            proxy_port: manager.proxy_port,
            links: manager.links(),
            history: History::default(),
            engine,
        };
        let router = Router::new()
            .merge(rest::router())
            .merge(monitoring::router())
            .merge(pages::router())
            .route("/proxy/{*rest}", any(proxy::redirect))
            .with_state(web.clone())
            .merge(extra);
        // A router makes its handlers ready at each call, unless it has been given its last state.
        let routes = Self { web: heddle_gate::with_refusals(router).with_state(()), proxy: proxy::router(web.clone()) };
        (routes, async move { web.history.record(&web.engine).await })
    }
}

impl Web {
    fn application(&self, id: ApplicationId) -> Result<Arc<ApplicationReport>, Refusal> {
        self.engine.step(|cluster| cluster.application_report(id))
    }

    async fn visible_application(&self, caller: &Caller, id: ApplicationId) -> Result<Arc<ApplicationReport>, Refusal> {
        self.engine.authorize(caller, id, Right::View).await?;
        self.application(id)
    }

    /// The applications of which the caller may see only the outline.
    async fn hidden_from(&self, caller: &Caller, view: &View) -> BTreeSet<ApplicationId> {
        let mut hidden = BTreeSet::new();
        // No user has the empty name, so this asks whether the caller may see everything.
        if !self.engine.gate().permits(caller, "", None).await {
            // The right follows from these three, and asking for it takes a step of the core.
            let mut rights = FxHashMap::default();
            for ApplicationReport { record, .. } in view.applications.values().map(Arc::as_ref) {
                let is_listed = record.acls.view.as_ref().is_some_and(|acl| acl.allows(caller));
                let may_view = match rights.entry((&record.queue, record.submitter.user == caller.user, is_listed)) {
                    Entry::Occupied(known) => *known.get(),
                    Entry::Vacant(new) => *new.insert(self.engine.has_right(caller, record, Right::View).await),
                };
                hidden.extend((!may_view).then_some(record.id));
                tokio::task::coop::consume_budget().await;
            }
        }
        hidden
    }

    async fn queues(&self) -> Result<Queues, Refusal> {
        let queues = self.engine.queue_reports("root", usize::MAX).await?;
        let (partitions, counters) =
            self.engine.step(|cluster| (cluster.scheduler().partition_reports(), cluster.queue_counters()));
        Ok(Queues { partitions, queues, counters })
    }

    fn metrics(&self, view: &View) -> Metrics {
        let (partitions, counters) =
            self.engine.step(|cluster| (cluster.scheduler().partition_reports(), cluster.counters()));
        totals::metrics(view, &partitions, counters)
    }

    /// Why each application in `view` waits, if it does.
    async fn all_reasons(&self, view: &View) -> Vec<(ApplicationId, Reason)> {
        let waits = |report: &&Arc<ApplicationReport>| {
            report.usage.pending_containers > 0 || report.record.state() == ApplicationState::Accepted
        };
        let waiting: Vec<_> = view.applications.values().filter(waits).map(|report| report.record.id).collect();
        let mut reasons = Vec::new();
        for some in waiting.chunks(REASONS_IN_A_STEP) {
            self.engine.step(|cluster| {
                for id in some {
                    reasons
                        .extend(cluster.why(*id).unwrap_or_default().reasons.into_iter().map(|reason| (*id, reason)));
                }
            });
            tokio::task::yield_now().await;
        }
        reasons
    }
}

fn now() -> Timestamp {
    SystemTime::now().into()
}

fn node_in<'a>(nodes: &'a NodeReports, id: &NodeId) -> Result<&'a NodeReport, Refusal> {
    let missing = || RefusalKind::NotFound.because(format!("there is no node {id}"));
    nodes.get(id).map(Arc::as_ref).ok_or_else(missing)
}
