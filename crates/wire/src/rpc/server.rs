//! Accepts connections, and gives each one a task.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use heddle_model::{Refusal, RefusalKind, Tally};
use rustix::net::sockopt;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::session::Link;
use super::{Reply, Service};

const MOST_TURNED_AWAY: usize = 256;

/// What one port puts up with. Anything past a limit gets an error that names it.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub frame_bytes: usize,
    pub connections: usize,
    pub connections_from_an_address: usize,
    /// On one connection.
    pub calls_in_flight: usize,
    /// How long a peer may take over its greeting, or stall in the middle of a frame or a reply.
    pub patience: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            frame_bytes: 16 << 20,
            connections: 100_000,
            connections_from_an_address: 20_000,
            calls_in_flight: 1024,
            patience: Duration::from_secs(30),
        }
    }
}

impl Limits {
    fn too_many_connections(&self) -> Reply {
        Reply::fatal(RefusalKind::Unavailable.because(format!(
            "this port is at its limit of {} connections, or of {} from one address",
            self.connections, self.connections_from_an_address
        )))
    }
}

/// A port that is being served. Dropping it closes the port and its connections.
pub struct Server {
    address: SocketAddr,
    stop: CancellationToken,
    task: AbortOnDropHandle<()>,
}

/// A connection from which nothing has been read yet.
pub struct Visitor(Link);

impl Visitor {
    pub fn serve<S: Service>(self, service: Arc<S>) -> impl Future<Output = ()> + Send {
        self.0.serve(service)
    }

    pub fn turn_away(self, refusal: Refusal) -> impl Future<Output = ()> + Send {
        self.0.turn_away(Reply::fatal(refusal))
    }
}

impl Server {
    pub fn start<S: Service>(listener: TcpListener, service: Arc<S>, limits: Limits) -> io::Result<Self> {
        Self::start_with(listener, limits, move |visitor| visitor.serve(service.clone()))
    }

    /// For a port whose service comes and goes.
    pub fn start_with<F: Future<Output = ()> + Send + 'static>(
        listener: TcpListener,
        limits: Limits,
        receive: impl Fn(Visitor) -> F + Send + 'static,
    ) -> io::Result<Self> {
        // Accepted sockets inherit these, which saves system calls on every container launch.
        sockopt::set_tcp_nodelay(&listener, true)?;
        sockopt::set_socket_keepalive(&listener, true)?;
        sockopt::set_tcp_keepidle(&listener, super::client::KEEPALIVE_IDLE)?;
        let (address, stop) = (listener.local_addr()?, CancellationToken::new());
        let task = AbortOnDropHandle::new(tokio::spawn(accept(listener, receive, limits, stop.clone())));
        Ok(Self { address, stop, task })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Returns when the port and its connections are closed. Calls in flight are dropped; clients repeat them.
    pub async fn shutdown(self) {
        self.stop.cancel();
        if let Err(error) = self.task.await {
            tracing::error!(address = %self.address, %error, "the RPC server had failed");
        }
    }
}

async fn accept<F: Future<Output = ()> + Send + 'static>(
    listener: TcpListener,
    receive: impl Fn(Visitor) -> F,
    limits: Limits,
    stop: CancellationToken,
) {
    let (mut connections, mut turned_away, by_address) = (JoinSet::new(), JoinSet::new(), Tally::default());
    let mut failing = false;
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        while connections.try_join_next().or_else(|| turned_away.try_join_next()).is_some() {}
        match accepted {
            Ok((stream, remote)) => {
                failing = false;
                let link = Link::new(stream, remote, limits);
                match by_address.enter(remote.ip(), limits.connections_from_an_address) {
                    Some(place) if connections.len() < limits.connections => {
                        connections.spawn(receive(Visitor(link)).map(|()| drop(place)));
                    }
                    // Past this they are closed unanswered, or they would use up the open files.
                    _ if turned_away.len() >= MOST_TURNED_AWAY => {}
                    _ => drop(turned_away.spawn(link.turn_away(limits.too_many_connections()))),
                }
            }
            Err(error) => {
                if !std::mem::replace(&mut failing, true) {
                    tracing::warn!(%error, "cannot accept RPC connections; is the open-file limit too low?");
                }
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
    }
    drop(listener);
    connections.shutdown().await;
}
