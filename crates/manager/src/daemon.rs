//! Starting and stopping the manager.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;

use heddle_cluster::{Cluster, Effect};
use heddle_gate::{BindError, Gate, SecretError};
use heddle_model::Refusal;
use heddle_model::settings::{Address, Loader, ManagerSettings, Settings};
use heddle_store::StoreError;
use heddle_wire::rpc::{Limits, Server};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::{error, info};

use crate::engine::Engine;
use crate::keys::Keys;
use crate::launcher::Launcher;
use crate::rpc::{AdminPort, ClientPort, MasterPort, TrackerPort};
use crate::service::Services;
use crate::storage::Storage;
use crate::topology::Topology;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Secret(#[from] SecretError),
    #[error(transparent)]
    Bind(#[from] BindError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("cannot start the manager")]
    System(#[from] io::Error),
}

/// A running manager.
pub struct Manager {
    settings: Arc<ManagerSettings>,
    engine: Engine,
    servers: Vec<Server>,
    stop: CancellationToken,
    tasks: JoinSet<()>,
    writer: JoinHandle<()>,
}

struct Listeners {
    client: TcpListener,
    master: TcpListener,
    tracker: TcpListener,
    admin: TcpListener,
    web: TcpListener,
    proxy: TcpListener,
}

impl Manager {
    /// Returns once it serves. `loader` reads the configuration again for `rmadmin`.
    pub async fn start(settings: &Settings, state: &Path, loader: Loader) -> Result<Self, StartError> {
        let mut settings = settings.clone();
        settings.manager.aggregates_logs = settings.node.logs.aggregation_enabled;
        let gate = Gate::new(&settings.access)?;
        let listeners = Listeners::bind(&gate, &mut settings)?;
        let (storage, life, records) = Storage::open(state)?;
        let cluster = Cluster::new(settings.manager.clone(), life.epoch, life.started_at, records)?;
        let bound = cluster.settings().clone();
        let (engine, effects) = Engine::new(cluster, gate);

        let (stop, mut tasks) = (CancellationToken::new(), JoinSet::new());
        let services = Services::start(engine.clone(), &settings, stop.clone()).await?;
        let (keys, rolling) = Keys::new(life, storage.clone(), bound.clone());
        let writer = storage.start_writer(engine.clone())?;
        tasks.spawn(rolling);
        tasks.spawn(engine.clone().keep_deadlines());
        tasks.spawn(carry_out(effects, Launcher::new(engine.clone(), keys.clone()), services.clone()));

        let topology = Arc::new(Topology::new(bound.topology.clone()));
        let limits = Limits::default();
        let servers = vec![
            Server::start(listeners.client, Arc::new(ClientPort::new(engine.clone(), keys.clone(), &bound)), limits)?,
            Server::start(listeners.master, Arc::new(MasterPort::new(engine.clone(), keys.clone())), limits)?,
            Server::start(
                listeners.tracker,
                Arc::new(TrackerPort::new(engine.clone(), keys, topology.clone())),
                limits,
            )?,
            Server::start(listeners.admin, Arc::new(AdminPort::new(engine.clone(), loader, topology)), limits)?,
        ];
        let routes = services.router();
        tasks.spawn(crate::web::serve(engine.clone(), settings, listeners.web, listeners.proxy, routes, stop.clone()));
        info!(client = %bound.client_address, web = %bound.web_address, "the manager is serving");
        Ok(Self { settings: bound, engine, servers, stop, tasks, writer })
    }

    /// As configured, but with the port that each listener really has.
    pub fn settings(&self) -> &ManagerSettings {
        &self.settings
    }

    /// Closes the ports and stores what is pending. Containers run on, for the next manager to take over.
    pub async fn shutdown(mut self) {
        self.stop.cancel();
        for server in self.servers {
            server.shutdown().await;
        }
        self.tasks.shutdown().await;
        self.engine.close();
        if !matches!(tokio::task::spawn_blocking(|| self.writer.join()).await, Ok(Ok(()))) {
            error!("the store's writer had failed");
        }
    }
}

impl Listeners {
    /// Writes the ports that it got into the settings.
    fn bind(gate: &Gate, settings: &mut Settings) -> Result<Self, StartError> {
        let configured = settings.clone();
        let bind = |key: &str, address: &mut Address| -> Result<TcpListener, StartError> {
            let listener = configured.manager.listener(address);
            let listener = gate.bind(&configured.origin(key), &listener.host, listener.port)?;
            gate.answer_to(&address.host);
            address.port = listener.local_addr()?.port();
            Ok(listener)
        };
        let manager = &mut settings.manager;
        let mut proxy = Address { port: manager.proxy_port, ..manager.web_address.clone() };
        let listeners = Self {
            client: bind("yarn.resourcemanager.address", &mut manager.client_address)?,
            master: bind("yarn.resourcemanager.scheduler.address", &mut manager.master_address)?,
            tracker: bind("yarn.resourcemanager.resource-tracker.address", &mut manager.tracker_address)?,
            admin: bind("yarn.resourcemanager.admin.address", &mut manager.admin_address)?,
            web: bind(&manager.scheme.web_key("resourcemanager"), &mut manager.web_address)?,
            proxy: bind("heddle.web.proxy-port", &mut proxy)?,
        };
        manager.proxy_port = proxy.port;
        Ok(listeners)
    }
}

async fn carry_out(mut effects: mpsc::UnboundedReceiver<Effect>, launcher: Launcher, services: Services) {
    let mut launches = JoinSet::new();
    while let Some(effect) = effects.recv().await {
        while launches.try_join_next().is_some() {}
        match effect {
            Effect::Launch(launch) => drop(launches.spawn(launcher.clone().launch(launch))),
            Effect::Service(effect) => services.perform(effect),
            Effect::Nudge(_) => unreachable!("the engine nudges by itself"),
        }
    }
}
