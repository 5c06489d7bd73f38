//! A simulated node's conversation with the manager.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use heddle_model::{ExitStatus, Heartbeat, HeldContainer, NodeAction, NodeOrders, NodeRegistration};
use heddle_wire::protocol::{tracker, tracker_extension};
use heddle_wire::rpc::Connection;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};

use super::node::Machine;
use super::{Simulation, lock};

const RECONNECT_PAUSE: Duration = Duration::from_millis(50);

pub(super) struct Tracker {
    simulation: Simulation,
    machine: Arc<Machine>,
    connection: Connection,
    response_id: i32,
    /// Holds the task that waits for nudges, which ends with this.
    _nudges: JoinSet<()>,
}

impl Tracker {
    pub async fn register(simulation: Simulation, machine: Arc<Machine>) -> Result<Self> {
        let connection = match &machine.plan.connection {
            Some(shared) if !shared.is_closed() => shared.clone(),
            _ => simulation.tracker().await?,
        };
        let response = tracker::register_node_manager(&connection, &(&registration(&machine)).into()).await?;
        let mut nudges = JoinSet::new();
        if response.heddle() && machine.plan.is_heddle {
            nudges.spawn(relay_nudges(connection.without_timeout(), machine.clone()));
        }
        let orders = lock(&machine.state).keys.read_registration(response)?;
        obey(&machine, orders);
        Ok(Self { simulation, machine, connection, response_id: 0, _nudges: nudges })
    }

    /// Heartbeats until told to shut down. When the manager asks for it, or is lost, the node registers again.
    pub async fn run(mut self) {
        let mut due = Instant::now() + self.machine.plan.first_pause;
        while lock(&self.machine.state).shutdown.is_none() {
            let is_due = timeout_at(due, self.machine.news.notified()).await.is_err();
            match self.heartbeat().await {
                // Counting from when it was due keeps the nodes of a large cluster spread over the interval.
                Ok(Some(interval)) if is_due => due = (due + interval).max(Instant::now()),
                Ok(Some(_)) => {}
                Ok(None) | Err(_) => match Self::register(self.simulation.clone(), self.machine.clone()).await {
                    Ok(tracker) => self = tracker,
                    Err(_) => sleep(RECONNECT_PAUSE).await,
                },
            }
        }
    }

    /// Gives the manager's interval, or `None` if the node must register again.
    async fn heartbeat(&mut self) -> Result<Option<Duration>> {
        let request = {
            let mut state = lock(&self.machine.state);
            let now = std::time::Instant::now();
            for entry in state.containers.values_mut() {
                if std::mem::replace(&mut entry.is_reported, true) && entry.ends_at.is_some_and(|end| end <= now) {
                    entry.end(ExitStatus::SUCCESS, "");
                }
            }
            state.keys.heartbeat_request(&Heartbeat {
                node: self.machine.id.clone(),
                response_id: self.response_id,
                health: state.health.clone(),
                containers: state.containers.values().map(|entry| entry.status.clone()).collect(),
                containers_usage: None,
                machine_usage: None,
                labels: None,
                log_aggregation: Vec::new(),
            })
        };
        let response = tracker::node_heartbeat(&self.connection, &request).await?;
        let orders = lock(&self.machine.state).keys.read_heartbeat(response)?;
        self.response_id = orders.response_id;
        self.simulation.heartbeats.fetch_add(1, Ordering::Relaxed);
        let interval = (orders.action != NodeAction::Resync).then_some(orders.next_heartbeat);
        obey(&self.machine, orders);
        Ok(interval)
    }
}

fn registration(machine: &Machine) -> NodeRegistration {
    let state = lock(&machine.state);
    let held = state
        .containers
        .values()
        .map(|entry| HeldContainer { grant: entry.grant.clone(), status: entry.status.clone() });
    let mut applications: Vec<_> = state.containers.keys().map(|id| id.application()).collect();
    applications.dedup();
    NodeRegistration {
        id: machine.id.clone(),
        http_port: machine.id.port,
        capacity: machine.plan.capacity.clone(),
        version: "3.5.0".to_owned(),
        is_heddle: machine.plan.is_heddle,
        separates_accounts: false,
        health: Some(state.health.clone()),
        labels: machine.plan.labels.clone(),
        containers: held.collect(),
        applications,
    }
}

fn obey(machine: &Machine, orders: NodeOrders) {
    for container in orders.clean_up {
        machine.end(container, ExitStatus::KILLED_BY_MANAGER, "Container killed by the manager.");
    }
    let mut state = lock(&machine.state);
    for container in &orders.acknowledged {
        state.containers.remove(container);
    }
    for application in orders.finished_applications {
        state.containers.retain(|id, _| id.application() != application);
    }
    for (_, grant) in orders.updated {
        state.containers.entry(grant.id).and_modify(|entry| entry.grant = grant);
    }
    state.signals.extend(orders.signals);
    if orders.action == NodeAction::Shutdown {
        state.shutdown = Some(orders.diagnostics);
    }
}

async fn relay_nudges(connection: Connection, machine: Arc<Machine>) {
    while tracker_extension::await_nudge(&connection, &(&machine.id).into()).await.is_ok() {
        machine.news.notify_one();
    }
}
