//! The node's side of the conversation with its manager: registration, heartbeats and the orders that come back.
//!
//! A heartbeat goes when the manager's interval is up, when there is news, and when a Heddle manager asks. Each one
//! carries the whole truth, so a lost one needs no repair. Containers run on however long the manager is away.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::select_all;
use heddle_model::settings::Address;
use heddle_model::{
    ContainerState, Heartbeat, HeldContainer, NodeAction, NodeOrders, NodeRegistration, Refusal, RefusalKind, Timestamp,
};
use heddle_wire::messages::Empty;
use heddle_wire::protocol::{tracker, tracker_extension};
use heddle_wire::rpc::{Connection, RpcError};
use heddle_wire::token::NodeKeys;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::account::Policy;
use crate::container::as_stock_reports;
use crate::disk;
use crate::host::Host;

/// The release of YARN whose protocols these are: a stock manager can be set to demand a minimum.
const VERSION: &str = concat!("3.5.0-heddle-", env!("CARGO_PKG_VERSION"));
const KEYS: &str = "keys";
const FIRST_PAUSE: Duration = Duration::from_millis(2);
/// A refused connection costs nothing, and a manager that has come back is waiting for its nodes.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const CALL_TIMEOUT: Duration = Duration::from_secs(60);
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(2);
const DEFAULT_INTERVAL: Duration = Duration::from_secs(1);

pub struct Tracker {
    host: Arc<Host>,
    pub keys: Mutex<NodeKeys>,
    /// Why the manager sent the node away.
    dismissal: OnceLock<String>,
    is_registered: watch::Sender<bool>,
    leaving: CancellationToken,
    ended: CancellationToken,
}

/// How far the conversation has come. It outlasts a connection.
#[derive(Default)]
struct Conversation {
    connection: Option<Connection>,
    registration: Option<Registration>,
    backoff: Backoff,
}

#[derive(Default)]
struct Backoff {
    pause: Duration,
    complaint: Option<RpcError>,
}

#[derive(Clone, Copy)]
struct Registration {
    response_id: i32,
    manager_is_heddle: bool,
}

impl Tracker {
    pub fn new(host: Arc<Host>) -> Self {
        let keys = Mutex::new(host.state.journal.get(KEYS).unwrap_or_default());
        let (is_registered, leaving, ended) = Default::default();
        Self { host, keys, dismissal: OnceLock::new(), is_registered, leaving, ended }
    }

    /// Returns once the node has registered, and no new registration is under way: only then are its keys current.
    pub async fn registered(&self) {
        self.is_registered.subscribe().wait_for(|&is_registered| is_registered).await.ok();
    }

    /// Says later whether the node is still under the registration that it has now.
    pub fn registration(&self) -> impl Fn() -> bool + use<> {
        let mut changes = self.is_registered.subscribe();
        let was_registered = *changes.borrow_and_update();
        move || was_registered && matches!(changes.has_changed(), Ok(false))
    }

    pub async fn dismissed(&self) -> String {
        self.ended.cancelled().await;
        self.dismissal.get().cloned().unwrap_or_default()
    }

    pub fn is_dismissed(&self) -> bool {
        self.dismissal.get().is_some()
    }

    /// Reports for the last time and unregisters, if the manager can be reached.
    pub async fn leave(&self) {
        self.leaving.cancel();
        self.ended.cancelled().await;
    }

    pub async fn run(self: Arc<Self>) {
        let _ended = self.ended.clone().drop_guard();
        let mut conversation = Conversation::default();
        if let Some(reason) = self.leaving.run_until_cancelled(self.keep_in_touch(&mut conversation)).await {
            self.dismissal.get_or_init(|| reason);
        } else if let (Some(connection), Some(registration)) = (conversation.connection, &conversation.registration) {
            let connection = connection.with_timeout(FAREWELL_TIMEOUT);
            if self.heartbeat(&connection, *registration).await.is_ok() {
                tracker::un_register_node_manager(&connection, &(&self.host.id).into()).await.ok();
            }
        }
    }

    /// Follows the leader for ever. Returns only with a manager's reason for sending the node away.
    async fn keep_in_touch(&self, conversation: &mut Conversation) -> String {
        loop {
            // All are tried at once, as one that is frozen or cut off would keep the node from the one that took over.
            let tries = self.host.settings.managers.iter().map(|manager| Box::pin(self.reach(manager)));
            let (connection, index, _) = select_all(tries).await;
            let manager = &self.host.settings.managers[index];
            conversation.connection = Some(connection.clone());
            match self.converse(manager, connection, conversation).await {
                Ok(reason) => return format!("the manager at {manager} told the node to stop: {reason}"),
                Err(error) => conversation.backoff.fail(manager, &error, self.longest_pause()).await,
            }
            conversation.connection = None;
        }
    }

    /// Returns once this manager can be reached and, if there are several, leads.
    async fn reach(&self, manager: &Address) -> Connection {
        let mut backoff = Backoff::default();
        loop {
            let attempt = match self.host.settings.failover_patience {
                Some(patience) => tokio::time::timeout(patience, self.connect_to_leader(manager, patience)).await,
                None => Ok(self.connect(manager).await),
            };
            match attempt.unwrap_or_else(|_| Err(RpcError::Transport("it does not answer".to_owned()))) {
                Ok(connection) => return connection,
                Err(error) => backoff.fail(manager, &error, self.longest_pause()).await,
            }
        }
    }

    async fn connect_to_leader(&self, manager: &Address, patience: Duration) -> Result<Connection, RpcError> {
        let connection = self.connect(manager).await?.with_timeout(patience);
        match tracker_extension::confirm_lead(&connection, &Empty {}).await {
            // A stock manager lacks the call, and listens only while it leads.
            Ok(_) | Err(RpcError::Refused(Refusal { kind: RefusalKind::Unsupported, .. })) => Ok(connection),
            Err(error) => Err(error),
        }
    }

    async fn connect(&self, manager: &Address) -> Result<Connection, RpcError> {
        Ok(self.host.connect(manager).await?.with_timeout(CALL_TIMEOUT))
    }

    fn longest_pause(&self) -> Duration {
        self.host.settings.reconnect_ceiling.min(LONGEST_PAUSE)
    }

    async fn converse(
        &self,
        manager: &Address,
        connection: Connection,
        conversation: &mut Conversation,
    ) -> Result<String, RpcError> {
        let (patient, request) = (connection.without_timeout(), (&self.host.id).into());
        let mut nudge: Option<Pin<Box<_>>> = None;
        loop {
            let Some(registration) = &mut conversation.registration else {
                let (orders, manager_is_heddle) = self.register(&connection).await?;
                if orders.action == NodeAction::Shutdown {
                    return Ok(orders.diagnostics);
                }
                tracing::info!(node = %self.host.id, "registered with the manager at {manager}");
                self.obey(&orders);
                self.is_registered.send_replace(true);
                conversation.registration = Some(Registration { response_id: 0, manager_is_heddle });
                continue;
            };
            let orders = self.heartbeat(&connection, *registration).await?;
            match orders.action {
                NodeAction::Normal => registration.response_id = orders.response_id,
                NodeAction::Shutdown => return Ok(orders.diagnostics),
                NodeAction::Resync => {
                    (conversation.registration, nudge) = (None, None);
                    conversation.backoff.wait(LONGEST_PAUSE).await;
                    continue;
                }
            }
            let wants_nudges = registration.manager_is_heddle;
            conversation.backoff = Backoff::default();
            let interval = Some(orders.next_heartbeat).filter(|interval| !interval.is_zero());
            let parked = nudge.get_or_insert_with(|| Box::pin(tracker_extension::await_nudge(&patient, &request)));
            tokio::select! {
                () = self.host.news.notified() => {}
                () = tokio::time::sleep(interval.unwrap_or(DEFAULT_INTERVAL)) => {}
                outcome = parked, if wants_nudges => nudge = outcome.map(|_| None)?,
            }
        }
    }

    /// Also says whether the manager is Heddle's.
    async fn register(&self, connection: &Connection) -> Result<(NodeOrders, bool), RpcError> {
        self.is_registered.send_replace(false);
        let host = &self.host;
        let held = host
            .containers()
            .into_iter()
            .map(|held| HeldContainer { grant: held.grant(), status: as_stock_reports(held.status()) });
        let applications =
            host.holdings.lock().applications.values().filter(|held| !held.is_finished()).map(|held| held.id).collect();
        let registration = NodeRegistration {
            id: host.id.clone(),
            http_port: host.http_port,
            capacity: host.settings.capacity.clone(),
            version: VERSION.to_owned(),
            is_heddle: true,
            separates_accounts: !matches!(host.policy, Policy::Own),
            health: Some(host.health()),
            labels: host.settings.label.clone().map(|label| vec![label]),
            containers: held.collect(),
            applications,
        };
        let response = tracker::register_node_manager(connection, &(&registration).into()).await?;
        let is_heddle = response.heddle();
        Ok((self.learn(|keys| keys.read_registration(response))?, is_heddle))
    }

    async fn heartbeat(&self, connection: &Connection, registration: Registration) -> Result<NodeOrders, RpcError> {
        let host = &self.host;
        let _timer = crate::latency::HEARTBEAT.start();
        let worded = |status| if registration.manager_is_heddle { status } else { as_stock_reports(status) };
        let readings = *host.readings.lock();
        let heartbeat = Heartbeat {
            node: host.id.clone(),
            response_id: registration.response_id,
            health: host.health(),
            containers: host.containers().iter().map(|container| worded(container.status())).collect(),
            containers_usage: readings.containers,
            machine_usage: readings.machine,
            labels: None,
            log_aggregation: host.aggregator.unheard_reports(),
        };
        let mut request = self.keys.lock().heartbeat_request(&heartbeat);
        request.credentials_version = host.fetched_tokens.lock().version;
        let mut response = tracker::node_heartbeat(connection, &request).await?;
        host.fetched_tokens.lock().learn(&mut response);
        let orders = self.learn(|keys| keys.read_heartbeat(response))?;
        if orders.action == NodeAction::Normal {
            self.obey(&orders);
            host.aggregator.note_heard(&heartbeat.log_aggregation);
            // No master is left to take these, so a stock manager never acknowledges them.
            let reported = heartbeat.containers.iter().filter(|status| status.state == ContainerState::Complete);
            let is_over = |id| host.application(id).is_none_or(|application| application.is_finished());
            reported.filter(|status| is_over(status.id.application())).for_each(|status| host.let_go(status.id));
        }
        Ok(orders)
    }

    /// Keys are saved as they change, so that a restarted daemon honours the tokens that this one did.
    fn learn<T>(&self, read: impl FnOnce(&mut NodeKeys) -> T) -> T {
        let mut keys = self.keys.lock();
        let before = keys.clone();
        let outcome = read(&mut keys);
        if *keys != before {
            disk::warn_on_failure(self.host.state.journal.put(KEYS, &*keys));
        }
        outcome
    }

    fn obey(&self, orders: &NodeOrders) {
        let host = &self.host;
        orders.clean_up.iter().for_each(|&id| host.clean_up(id));
        orders.acknowledged.iter().for_each(|&id| host.let_go(id));
        orders.finished_applications.iter().for_each(|&id| host.finish_application(id));
        // Only the next heartbeat shows that these are gone. The others are news when they end.
        if orders.clean_up.iter().any(|&id| host.container(id).is_none()) {
            host.news.notify_one();
        }
        for (_, grant) in &orders.updated {
            if let Some(container) = host.container(grant.id) {
                container.resize(host, grant.clone(), Timestamp::default());
            }
        }
        for &(id, signal) in &orders.signals {
            if let Some(Err(error)) = host.container(id).map(|container| container.signal(signal)) {
                tracing::warn!(container = %id, "cannot deliver {signal}: {error}");
            }
        }
        if let Some(capacity) = &orders.capacity {
            *host.capacity.lock() = capacity.clone();
        }
    }
}

impl Backoff {
    async fn wait(&mut self, ceiling: Duration) {
        self.pause = (self.pause * 2).max(FIRST_PAUSE).min(ceiling);
        tokio::time::sleep(self.pause).await;
    }

    /// A failure is logged once it has lasted a while, and again only if it changes.
    async fn fail(&mut self, manager: &Address, error: &RpcError, ceiling: Duration) {
        if self.pause >= ceiling && self.complaint.replace(error.clone()).as_ref() != Some(error) {
            tracing::warn!("cannot reach a manager, and will keep trying: {manager}: {error}");
        }
        self.wait(ceiling).await;
    }
}

#[test]
fn released_records_read_whole() {
    crate::state::released::assert_reads_whole::<NodeKeys>(KEYS);
}
