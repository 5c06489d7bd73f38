//! Nodes, masters and clients that are tasks rather than processes. They speak real RPC with real tokens, so they
//! drive a stock manager and Heddle's alike.
//!
//! ```no_run
//! use heddle_compat::simulated::{self, NodePlan, Simulation};
//! use heddle_compat::{Plan, Product};
//! use heddle_model::{Ask, Resource};
//!
//! let cluster = Plan::new(Product::Stock).nodes(0).start()?;
//! simulated::run(async {
//!     let simulation = Simulation::new(&cluster);
//!     let _node = simulation.node(NodePlan::new(Resource::new(8192, 8))).await?;
//!     let client = simulation.client("ada").await?;
//!     let application = client.submit(simulated::launched_master(Resource::new(1024, 1)), |_| {}).await?;
//!     let mut master = simulation.launched_master(application).await?;
//!     master.register().await?;
//!     master.ask([Ask::anywhere(1, Resource::new(1024, 1), 3)]).await?;
//!     master.allocate_until("three containers", |master| master.held.len() == 3).await
//! })?;
//! # anyhow::Ok(())
//! ```

mod client;
mod heartbeat;
mod master;
mod node;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
pub use client::{Client, launched_master};
use heddle_model::{ApplicationId, NodeId, Timestamp};
use heddle_wire::messages::{Container, Token};
use heddle_wire::rpc::{Connection, Login};
use heddle_wire::{convert, protocol};
pub use master::Master;
pub use node::{Node, NodePlan};

use crate::{Cluster, ManagerPorts, PATIENCE};

/// Runs `work` on this thread, while simulated nodes run on another. So `work` may make blocking calls too.
pub fn run<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?.block_on(work)
}

/// [`crate::wait_for`] for a probe that makes calls.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Result<Option<T>>) -> Result<T> {
    let start = Instant::now();
    loop {
        if let Some(value) = probe().await.with_context(|| format!("while waiting for {what}"))? {
            return Ok(value);
        }
        ensure!(start.elapsed() < PATIENCE, "gave up waiting for {what} after {PATIENCE:?}");
        tokio::time::sleep((start.elapsed() / 10).clamp(Duration::from_millis(1), Duration::from_millis(200))).await;
    }
}

/// Everything simulated around one manager. Clones are the same simulation.
#[derive(Clone)]
pub struct Simulation {
    client: SocketAddr,
    scheduler: SocketAddr,
    tracker: SocketAddr,
    admin: SocketAddr,
    nodes: Arc<Mutex<HashMap<NodeId, Arc<node::Machine>>>>,
    /// The tokens of masters that were launched and are not yet claimed.
    launched: Arc<Mutex<HashMap<ApplicationId, Token>>>,
    heartbeats: Arc<AtomicU64>,
}

impl Simulation {
    pub fn new(cluster: &Cluster) -> Self {
        Self::at(&cluster.ports)
    }

    /// Around one of several managers.
    pub fn at(ports: &ManagerPorts) -> Self {
        Self {
            client: ports.client.address(),
            scheduler: ports.scheduler.address(),
            tracker: ports.tracker.address(),
            admin: ports.admin.address(),
            nodes: Arc::default(),
            launched: Arc::default(),
            heartbeats: Arc::default(),
        }
    }

    /// How many of the simulated nodes' heartbeats have been answered.
    pub fn heartbeats(&self) -> u64 {
        self.heartbeats.load(Ordering::Relaxed)
    }

    /// For the functions of `heddle_wire::protocol::admin`, as the account that runs the manager.
    pub async fn admin(&self) -> Result<Connection> {
        Ok(Connection::open(self.admin, protocol::admin::NAME, &own_login()?).await?)
    }

    /// For the functions of `heddle_wire::protocol::tracker`, as the account that runs the manager.
    pub async fn tracker(&self) -> Result<Connection> {
        Ok(Connection::open(self.tracker, protocol::tracker::NAME, &own_login()?).await?)
    }

    /// Waits until the manager launches the application's next master on a simulated node, and connects as that.
    pub async fn launched_master(&self, application: ApplicationId) -> Result<Master> {
        let token = eventually("the master's launch", async || Ok(self.take_launched(application))).await?;
        self.master(token).await
    }

    /// The token of the application's master, once, if it has been launched.
    pub fn take_launched(&self, application: ApplicationId) -> Option<Token> {
        lock(&self.launched).remove(&application)
    }

    /// Starts a container on its simulated node without the call that a master would make. The token is still
    /// verified. After `lifetime`, and once the node has reported it running, it ends with status 0.
    pub fn run_directly(&self, container: &Container, lifetime: Option<Duration>) -> Result<()> {
        let node: NodeId = convert::required(container.node_id.clone(), "node id")?;
        let machine = lock(&self.nodes).get(&node).cloned().with_context(|| format!("{node} is not simulated"))?;
        machine.start(container.token.as_ref().context("the container has no token")?, lifetime)?;
        Ok(())
    }
}

fn own_login() -> Result<Login> {
    crate::own_user().map(Login::Name)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn now() -> Timestamp {
    SystemTime::now().into()
}
