//! Starting and stopping the manager. Its ports stay open for as long as it runs, and serve whichever term is current.

use std::io;
use std::path::Path;
use std::sync::Arc;

use heddle_gate::{BindError, Gate, Role, SecretError};
use heddle_model::Refusal;
use heddle_model::settings::{Address, Availability, Loader, ManagerSettings, Settings};
use heddle_store::zookeeper::{Election, Leader};
use heddle_store::{SqliteStore, StoreError};
use heddle_wire::rpc::{Limits, Server, Service};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::{error, info};

use crate::lane::Lane;
use crate::office::{Office, Seat};
use crate::rpc::AdminPort;
use crate::succession::Succession;
use crate::tenure::Tenure;
use crate::term::{Term, Workers};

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
    #[error("cannot tell which of the managers this is; set yarn.resourcemanager.ha.id")]
    Nameless,
    #[error("cannot start the manager")]
    System(#[from] io::Error),
}

/// A running manager.
pub struct Manager {
    settings: ManagerSettings,
    duty: Duty,
    servers: Vec<Server>,
    stop: CancellationToken,
    _web: AbortOnDropHandle<()>,
    _lane: Lane,
}

enum Duty {
    Alone(Workers),
    /// The task that takes part in elections, and what stops it.
    Shared(JoinHandle<()>, CancellationToken),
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
    /// Returns once it serves, or stands by. `loader` reads the configuration again.
    pub async fn start(settings: &Settings, state: &Path, loader: Loader) -> Result<Self, StartError> {
        let mut settings = settings.clone();
        settings.manager.aggregates_logs = settings.node.logs.aggregation_enabled;
        let gate = Gate::new(&settings.access)?;
        gate.log_in(Role::Manager, &settings)?;
        let listeners = Listeners::bind(&gate, &mut settings)?;
        let (stop, lane) = (CancellationToken::new(), Lane::start()?);
        let (office, duty) = if let Some(availability) = settings.manager.availability.clone() {
            let (seat, election) = join_election(&settings.manager, availability).await?;
            let office = Arc::new(Office::new(gate, lane.handle(), Some(seat)));
            let succession =
                Succession { office: office.clone(), election, settings: settings.clone(), loader: loader.clone() };
            let resign = CancellationToken::new();
            (office, Duty::Shared(tokio::spawn(succession.run(resign.clone())), resign))
        } else {
            let office = Arc::new(Office::new(gate, lane.handle(), None));
            let workers = Term::begin(&office, settings.clone(), SqliteStore::open(state)?, Tenure::default()).await?;
            office.install(Some(workers.term.clone()));
            (office, Duty::Alone(workers))
        };
        let servers = vec![
            serve(listeners.client, &office, |term| term.client.clone())?,
            lane.serve(listeners.master, |listener| serve(listener, &office, |term| term.master.clone()))?,
            lane.serve(listeners.tracker, |listener| serve(listener, &office, |term| term.tracker.clone()))?,
            Server::start(listeners.admin, Arc::new(AdminPort::new(office.clone(), loader)), Limits::default())?,
        ];
        let web = tokio::spawn(crate::web::serve(office, &settings, listeners.web, listeners.proxy, stop.clone()));
        let settings = settings.manager;
        info!(client = %settings.client_address, web = %settings.web_address, "the manager is serving");
        Ok(Self { settings, duty, servers, stop, _web: AbortOnDropHandle::new(web), _lane: lane })
    }

    /// As configured, but with the port that each listener really has.
    pub fn settings(&self) -> &ManagerSettings {
        &self.settings
    }

    /// Closes the ports and stores what is pending. Containers run on, for the next manager to take over.
    pub async fn shutdown(self) {
        // The term ends before the ports close, or it would end the runs whose clients seem to have left.
        let close_ports = futures_util::future::join_all(self.servers.into_iter().map(Server::shutdown));
        match self.duty {
            Duty::Alone(workers) => {
                workers.term.tenure.stop().cancel();
                self.stop.cancel();
                close_ports.await;
                workers.finish().await;
            }
            Duty::Shared(succession, resign) => {
                resign.cancel();
                if let Err(cause) = succession.await {
                    error!(%cause, "the election had failed");
                }
                self.stop.cancel();
                close_ports.await;
            }
        }
    }
}

/// A ZooKeeper that cannot be reached does not stop the start. One that this manager could never use does.
async fn join_election(settings: &ManagerSettings, availability: Availability) -> Result<(Seat, Election), StartError> {
    let id = availability.own_id.clone().ok_or(StartError::Nameless)?;
    let own = Leader { id: id.clone(), url: format!("{}://{}", settings.scheme, settings.web_address) };
    let election = Election::new(availability.zookeeper.clone(), own);
    match election.join().await {
        Ok(()) | Err(StoreError::ZooKeeper(_)) => {
            Ok((Seat { id, witness: election.witness(), availability }, election))
        }
        Err(error) => Err(error.into()),
    }
}

/// Gives each connection to the current term's `port`, until that term ends.
fn serve<S: Service>(listener: TcpListener, office: &Arc<Office>, port: fn(&Term) -> Arc<S>) -> io::Result<Server> {
    let office = office.clone();
    Server::start_with(listener, Limits::default(), move |visitor| {
        let office = office.clone();
        // Each step is boxed, so that a connection keeps only the room of the one that it is in.
        async move {
            match Box::pin(office.term()).await {
                Ok(term) => drop(term.tenure.during(visitor.serve(port(&term))).await),
                Err(absence) => Box::pin(visitor.turn_away(absence.into())).await,
            }
        }
    })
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
