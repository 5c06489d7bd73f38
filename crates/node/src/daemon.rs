//! Starting and stopping a node.

use std::fs::{self, Permissions};
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use heddle_contain::{Backend, Supervisor};
use heddle_gate::{BindError, Gate, Role, SecretError, configuration_router};
use heddle_model::settings::{NodeSettings, Settings, Tracking};
use heddle_model::{ExitStatus, NodeId};
use heddle_wire::rpc::{Limits, Server};
use nix::unistd::{Uid, User};
use parking_lot::Mutex;
use tokio::net::TcpListener;

use crate::account::Policy;
use crate::auxiliary::AuxiliaryServices;
use crate::container::Verdict;
use crate::disk::Context;
use crate::folders::{self, Folders};
use crate::host::Host;
use crate::service::ContainerService;
use crate::shuffle::Shuffle;
use crate::state::StateFolder;
use crate::tracker::Tracker;

/// How long a node that ends its containers waits for them: a process can outlive SIGKILL.
const LONGEST_ENDING: Duration = Duration::from_secs(60);

/// What a node needs besides its settings.
#[derive(Clone, Debug)]
pub struct Options {
    pub state_folder: PathBuf,
    /// Runs containers as the daemon's own account even if that is root, as `heddle up` does.
    pub own_account: bool,
    /// A program whose `main` begins with [`run_helper_if_asked`](crate::run_helper_if_asked).
    pub program: PathBuf,
}

/// What becomes of containers when the daemon stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Containers {
    /// They run on for the next daemon to adopt, unless recovery is turned off.
    Leave,
    End,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Bind(#[from] BindError),
    #[error(transparent)]
    Secret(#[from] SecretError),
    #[error(transparent)]
    Containment(#[from] heddle_contain::Error),
    /// A folder or an account. The text names it and the cause.
    #[error(transparent)]
    Machine(#[from] io::Error),
}

/// A running node.
pub struct Node {
    host: Arc<Host>,
    tracker: Arc<Tracker>,
    server: Server,
    web_address: SocketAddr,
}

impl Node {
    /// Binds the ports and adopts what an earlier daemon left. Registration goes on in the background.
    pub async fn start(settings: &Settings, options: Options) -> Result<Self, StartError> {
        let gate = Gate::new(&settings.access)?;
        gate.log_in(Role::Node, settings)?;
        let state = StateFolder::open(&options.state_folder)?;
        let listener = bind_own_port(&gate, &settings.node, &state)?;
        let web_place = settings.node.listener(&settings.node.web_address);
        let web_listener = gate.bind(&gate.scheme().web_key("nodemanager"), &web_place.host, web_place.port)?;
        let web_address = web_listener.local_addr()?;
        let id = NodeId::new(host_name(&settings.node)?, listener.local_addr()?.port());
        gate.answer_to(&id.host);

        let shuffle = Shuffle::bind(&gate, &settings.node, &state.path)?;
        let running = shuffle.iter().map(|(shuffle, _)| Arc::clone(shuffle) as _).collect();
        let auxiliary = AuxiliaryServices::new(running, &settings.node.auxiliary_services);

        let host = Arc::new(furnish(&settings.node, options, gate, state, id, web_address.port(), auxiliary)?);
        host.check_disks();
        host.recover();
        host.state.save_identity(host.id.port)?;

        let tracker = Arc::new(Tracker::new(Arc::clone(&host)));
        let server = Server::start(listener, Arc::new(ContainerService::new(&host, &tracker)), Limits::default())?;
        let router = crate::web::router(Arc::clone(&host), Arc::clone(&tracker), settings)
            .merge(configuration_router(&settings.properties));
        let (gate, stopping) = (host.gate.clone(), host.stopping.clone());
        host.tasks.spawn(async move { gate.serve(web_listener, router, stopping).await });
        crate::tokens::check_with_managers(&host);
        host.spawn(Arc::clone(&tracker).run());
        host.spawn(Arc::clone(&host).monitor());
        host.spawn(Arc::clone(&host).watch_disks());
        host.spawn(Arc::clone(&host).watch_script());
        if let Some((shuffle, listener)) = shuffle {
            host.spawn(shuffle.run(listener));
        }
        Ok(Self { host, tracker, server, web_address })
    }

    pub fn id(&self) -> &NodeId {
        &self.host.id
    }

    pub fn web_address(&self) -> SocketAddr {
        self.web_address
    }

    /// Returns once a manager has accepted the node.
    pub async fn registered(&self) {
        self.tracker.registered().await;
    }

    /// Returns, with the reason, once the manager has refused the node or told it to stop. Call [`Node::shutdown`].
    pub async fn stopped(&self) -> String {
        self.tracker.dismissed().await
    }

    /// A node that the manager has told to stop always ends its containers.
    pub async fn shutdown(self, containers: Containers) {
        let Self { host, tracker, server, .. } = self;
        server.shutdown().await;
        if containers == Containers::End || !host.settings.recovery_enabled || tracker.is_dismissed() {
            let containers = host.containers();
            let verdict = Verdict::new(ExitStatus::ABORTED, "Container killed because its node was stopped.");
            containers.iter().for_each(|container| container.stop(&host, verdict.clone()));
            let ends = futures_util::future::join_all(containers.iter().map(|container| container.ended()));
            if tokio::time::timeout(LONGEST_ENDING, ends).await.is_err() {
                tracing::warn!("some containers have not ended after {LONGEST_ENDING:?}");
            }
            tracker.leave().await;
        }
        host.stopping.cancel();
        host.tasks.close();
        host.tasks.wait().await;
    }
}

/// The port is part of the node's id, so a restarted daemon that may take any port takes the one that it had.
fn bind_own_port(gate: &Gate, settings: &NodeSettings, state: &StateFolder) -> Result<TcpListener, StartError> {
    const KEY: &str = "yarn.nodemanager.address";
    let place = settings.listener(&settings.address);
    let Some(earlier) = state.earlier_port().filter(|_| place.port == 0) else {
        return Ok(gate.bind(KEY, &place.host, place.port)?);
    };
    match gate.bind(KEY, &place.host, earlier) {
        Err(BindError::InUse { .. }) if state.rebooted() || !state.has_keepers() => {
            Ok(gate.bind(KEY, &place.host, 0)?)
        }
        Err(BindError::InUse { address, .. }) => Err(StartError::Machine(io::Error::other(format!(
            "{address} is in use by another program, and it is the address by which this node's running containers \
             are known; free it, or set a port in {KEY} and lose them"
        )))),
        bound => Ok(bound?),
    }
}

fn host_name(settings: &NodeSettings) -> io::Result<String> {
    if settings.address.is_wildcard() {
        return Ok(nix::unistd::gethostname()?.to_string_lossy().to_lowercase());
    }
    Ok(settings.address.host.clone())
}

fn furnish(
    settings: &NodeSettings,
    options: Options,
    gate: Gate,
    state: StateFolder,
    id: NodeId,
    http_port: u16,
    auxiliary: AuxiliaryServices,
) -> Result<Host, StartError> {
    let policy = choose_policy(settings, &options, &state)?;
    if gate.has_kerberos() && matches!(policy, Policy::Own) {
        tracing::warn!("containers run as this daemon's account, and can read its keytab; run `heddle node` as root");
    }
    let backend = match settings.containment.tracking {
        Tracking::Automatic => None,
        Tracking::CgroupV2 => Some(Backend::CgroupV2),
        Tracking::CgroupV1 => Some(Backend::CgroupV1),
        Tracking::Subreaper => Some(Backend::Subreaper),
        Tracking::Portable => Some(Backend::Portable),
    };
    let supervisor =
        Supervisor::new(&heddle_contain::Options { backend, cgroup: settings.containment.cgroup.clone() })?;
    let abilities = supervisor.abilities();
    tracing::info!(node = %id, "containment: {abilities}");
    abilities.caveats().into_iter().for_each(|caveat| tracing::info!("containment: {caveat}"));
    if settings.containment.strict_cpu && !abilities.limits_cpu() {
        tracing::warn!("strict-resource-usage is set, but CPU cannot be capped without the cgroup CPU controller");
    }
    Ok(Host {
        id,
        http_port,
        started_at: crate::now(),
        capacity: Mutex::new(settings.capacity.clone()),
        program: options.program,
        daemon_user: User::from_uid(Uid::effective()).ok().flatten().map_or("heddle".into(), |user| user.name),
        gate,
        public_account: policy.public_account()?,
        local_folders: Folders::open("local-dirs", &settings.local_folders(&state.path), &policy)?,
        log_folders: Folders::open("log-dirs", &settings.log_folders(&state.path), &policy)?,
        state,
        policy,
        supervisor,
        auxiliary,
        settings: settings.clone(),
        cache: Default::default(),
        holdings: Default::default(),
        findings: Default::default(),
        readings: Default::default(),
        endings: Default::default(),
        fetched_tokens: Default::default(),
        aggregator: Default::default(),
        log_changes: Default::default(),
        news: Default::default(),
        arrivals: Default::default(),
        disk_trouble: Default::default(),
        stopping: Default::default(),
        tasks: Default::default(),
    })
}

fn choose_policy(settings: &NodeSettings, options: &Options, state: &StateFolder) -> io::Result<Policy> {
    if options.own_account || !Uid::effective().is_root() {
        return Ok(Policy::Own);
    }
    let key = "yarn.nodemanager.linux-container-executor.nonsecure-mode.local-user";
    let policy = Policy::for_root(&settings.accounts).context(|| key.to_owned())?;
    if matches!(policy, Policy::Own) {
        return Ok(policy);
    }
    if settings.local_dirs.is_empty() || settings.log_dirs.is_empty() {
        // Containers pass through the state folder to theirs. All else in it is the daemon's alone.
        fs::set_permissions(&state.path, Permissions::from_mode(0o711)).cannot("change the mode of", &state.path)?;
    }
    folders::check_custody(&state.path, &policy, false).context(|| "the state folder".to_owned())?;
    Ok(policy)
}
