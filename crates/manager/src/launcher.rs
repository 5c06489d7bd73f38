//! Starts masters and services' instances, with the same call that any master would use.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use heddle_cluster::Launch;
use heddle_model::{AttemptId, ExitStatus, NodeId, Refusal, RefusalKind};
use heddle_wire::messages::StartContainersRequest;
use heddle_wire::protocol::containers;
use heddle_wire::rpc::{Connection, Login, RpcError};
use rustc_hash::FxHashMap;
use tokio::sync::OnceCell;
use tokio::time::Instant;
use tracing::warn;

use crate::engine::Engine;
use crate::keys::Keys;

/// Long enough for a node's daemon to be restarted.
const PATIENCE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A burst of launches shares one connection for this long.
const CONNECTION_LIFE: Duration = Duration::from_secs(5);

/// A node token is for one attempt on one node, and so is the connection that shows it.
type Route = (AttemptId, NodeId);

#[derive(Clone)]
pub(crate) struct Launcher {
    engine: Engine,
    keys: Keys,
    connections: Arc<Mutex<FxHashMap<Route, Arc<OnceCell<Connection>>>>>,
}

impl Launcher {
    pub(crate) fn new(engine: Engine, keys: Keys) -> Self {
        Self { engine, keys, connections: Arc::default() }
    }

    pub(crate) async fn launch(self, mut launch: Box<Launch>) {
        let (id, node) = (launch.grant.id, launch.grant.node.clone());
        let result = match self.equip(&mut launch).await {
            Ok(()) => self.persist(&launch).await,
            Err(refusal) => Err(refusal),
        };
        let result = result.map_err(|Refusal { kind, message }| {
            warn!(container = %id, %node, cause = message, "a launch failed");
            let status = if is_the_nodes_fault(kind) { ExitStatus::ABORTED } else { ExitStatus::INVALID };
            (status, format!("Error launching {id} on {node}: {message}"))
        });
        self.engine.step(|cluster| cluster.handle_launched(id, result));
    }

    async fn equip(&self, launch: &mut Launch) -> Result<(), Refusal> {
        self.engine.add_fetched_tokens(launch.grant.id.application(), &mut launch.spec.credentials).await?;
        if launch.grant.is_master {
            let (attempt, spec) = (launch.grant.id.attempt, &mut launch.spec);
            spec.credentials = self.keys.signer().issuer.master_credentials(attempt, &spec.credentials)?;
            spec.environment.extend([
                ("APPLICATION_WEB_PROXY_BASE".to_owned(), attempt.application.proxy_path()),
                ("APP_SUBMIT_TIME_ENV".to_owned(), launch.submitted_at.0.to_string()),
                // MapReduce's master reads this in Hadoop 2.
                ("MAX_APP_ATTEMPTS".to_owned(), launch.maximum_attempts.to_string()),
            ]);
        }
        Ok(())
    }

    /// A node starts a container once, however often it is asked.
    async fn persist(&self, launch: &Launch) -> Result<(), Refusal> {
        let (deadline, mut pause) = (Instant::now() + PATIENCE, Duration::from_millis(2));
        loop {
            match self.call(launch).await.map_err(Refusal::from) {
                // It was taken back meanwhile, so there is nothing left to start or to report.
                Err(_) if self.engine.step(|cluster| cluster.container_report(launch.grant.id).is_err()) => {
                    return Ok(());
                }
                Err(refusal) if is_the_nodes_fault(refusal.kind) && Instant::now() < deadline => {}
                result => return result,
            }
            self.connections().remove(&route(launch));
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn call(&self, launch: &Launch) -> Result<(), RpcError> {
        let Launch { grant, owner, spec, .. } = launch;
        let signer = self.keys.signer();
        let open = || async {
            let login = Login::Token(signer.issuer.node_token(grant.id.attempt, &grant.node, &owner.user));
            let (node, protections) =
                ((&*grant.node.host, grant.node.port), self.engine.gate().security().protections());
            Connection::open_protected(node, containers::NAME, &login, protections).await
        };
        let shared = if grant.is_master { Arc::default() } else { self.shared_connection(route(launch)) };
        let connection = shared.get_or_try_init(open).await?.with_timeout(PATIENCE);
        let token = signer.issuer.container_token(grant, owner, SystemTime::now().into());
        Ok(containers::start_containers(&connection, &StartContainersRequest::one(spec, token)).await?.into_result()?)
    }

    fn shared_connection(&self, route: Route) -> Arc<OnceCell<Connection>> {
        let mut connections = self.connections();
        let connection = connections.entry(route.clone()).or_insert_with(|| {
            let launcher = self.clone();
            tokio::spawn(async move {
                tokio::time::sleep(CONNECTION_LIFE).await;
                launcher.connections().remove(&route);
            });
            Arc::default()
        });
        connection.clone()
    }

    fn connections(&self) -> MutexGuard<'_, FxHashMap<Route, Arc<OnceCell<Connection>>>> {
        self.connections.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn route(launch: &Launch) -> Route {
    (launch.grant.id.attempt, launch.grant.node.clone())
}

/// The tokens are our own, so a node that refuses them has yet to hear of this manager's keys.
fn is_the_nodes_fault(kind: RefusalKind) -> bool {
    matches!(kind, RefusalKind::Unavailable | RefusalKind::NodeNotReady | RefusalKind::InvalidToken)
}
