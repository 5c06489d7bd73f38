//! One stretch of leading: the core and all that works on it, from loading the store to the last write. A lone manager
//! has one term. One of several has a new one each time that it wins, and carries nothing over.

use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;

use heddle_cluster::{Cluster, Effect};
use heddle_model::settings::Settings;
use heddle_store::Store;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::DropGuard;
use tracing::{error, warn};

use crate::daemon::StartError;
use crate::engine::Engine;
use crate::keys::Keys;
use crate::launcher::Launcher;
use crate::office::Office;
use crate::rpc::{ClientPort, MasterPort, TrackerPort};
use crate::service::Services;
use crate::storage::Storage;
use crate::tenure::Tenure;
use crate::topology::Topology;
use crate::web::Routes;

/// What the ports serve.
pub(crate) struct Term {
    pub(crate) tenure: Tenure,
    pub(crate) engine: Engine,
    pub(crate) topology: Arc<Topology>,
    pub(crate) client: Arc<ClientPort>,
    pub(crate) master: Arc<MasterPort>,
    pub(crate) tracker: Arc<TrackerPort>,
    pub(crate) routes: Routes,
    successor: OnceLock<String>,
}

/// A term's own tasks and threads.
pub(crate) struct Workers {
    pub(crate) term: Arc<Term>,
    stop: DropGuard,
    tasks: JoinSet<()>,
    writer: JoinHandle<()>,
}

impl Term {
    /// `settings` has the bound ports.
    pub(crate) async fn begin(
        office: &Office,
        settings: Settings,
        store: impl Store + 'static,
        tenure: Tenure,
    ) -> Result<Workers, StartError> {
        let (stop, of_manager) = (tenure.stop().clone().drop_guard(), settings.manager.clone());
        let recover = move || {
            let (storage, life, records) = Storage::open(store, of_manager.fail_fast)?;
            let cluster = Cluster::new(of_manager, life.epoch, life.started_at, records)?;
            Ok::<_, StartError>((storage, life, cluster))
        };
        let (storage, life, cluster) = tokio::task::spawn_blocking(recover).await.map_err(std::io::Error::from)??;
        let bound = cluster.settings().clone();
        let (engine, effects) = Engine::new(cluster, office.gate.clone(), office.lane.clone(), tenure.clone());

        engine.keep_tokens(&settings, tenure.clone()).await;
        let mut tasks = JoinSet::new();
        let services = Services::start(engine.clone(), &settings, tenure.stop().clone()).await?;
        let (keys, rolling) = Keys::new(life, storage.clone(), bound.clone());
        let (routes, recording) = Routes::new(engine.clone(), &settings, services.router());
        let writer = storage.start_writer(engine.clone())?;
        tasks.spawn(rolling);
        tasks.spawn(recording);
        tasks.spawn(crate::retention::expire_logs(settings.node.clone(), engine.own_access(&settings).await));
        tasks.spawn(engine.clone().keep_deadlines());
        tasks.spawn(carry_out(effects, Launcher::new(engine.clone(), keys.clone()), services, tenure.clone()));

        let topology = Arc::new(Topology::new(bound.topology.clone()));
        let term = Self {
            client: Arc::new(ClientPort::new(engine.clone(), keys.clone(), &bound)),
            master: Arc::new(MasterPort::new(engine.clone(), keys.clone())),
            tracker: Arc::new(TrackerPort::new(engine.clone(), keys, topology.clone())),
            tenure,
            engine,
            topology,
            routes,
            successor: OnceLock::new(),
        };
        Ok(Workers { term: Arc::new(term), stop, tasks, writer })
    }

    /// Returns the successor, which an earlier call may have chosen.
    pub(crate) fn end_in_favour_of(&self, successor: &str) -> String {
        let successor = self.successor.get_or_init(|| successor.to_owned()).clone();
        self.tenure.stop().cancel();
        successor
    }
}

impl Workers {
    /// Ends the term, and stores what is pending if it still may. Returns the successor, if one was chosen.
    pub(crate) async fn finish(mut self) -> Option<String> {
        drop(self.stop);
        self.tasks.shutdown().await;
        self.term.engine.close();
        if !matches!(tokio::task::spawn_blocking(|| self.writer.join()).await, Ok(Ok(()))) {
            error!("the store's writer had failed");
        }
        self.term.successor.get().cloned()
    }
}

async fn carry_out(
    mut effects: mpsc::UnboundedReceiver<Effect>,
    launcher: Launcher,
    services: Services,
    tenure: Tenure,
) {
    let mut launches = JoinSet::new();
    while let Some(effect) = effects.recv().await {
        while launches.try_join_next().is_some() {}
        match effect {
            Effect::Launch(launch) => drop(launches.spawn(tenure.during(launcher.clone().launch(launch)))),
            Effect::Service(effect) => services.perform(effect),
            Effect::Lost(node, containers) => {
                let containers = containers.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ");
                warn!(%node, containers, "a node is lost");
            }
            Effect::Nudge(_) => unreachable!("the engine nudges by itself"),
        }
    }
}
