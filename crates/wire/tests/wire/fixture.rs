//! A small server, and values that several tests use.

use std::sync::Arc;

use heddle_model::settings::Protections;
use heddle_model::{ApplicationId, AttemptId, ContainerId, Grant, NodeId, Refusal, Resource, Timestamp};
use heddle_wire::messages::{GroupsRequest, GroupsResponse};
use heddle_wire::protocol::admin;
use heddle_wire::rpc::{
    Accepts, Call, Connection, Identity, Limits, Login, Peer, Reply, RpcError, Security, Server, Service,
};
use heddle_wire::token::{ClusterSecret, Password};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

pub const ATTEMPT: AttemptId =
    AttemptId { application: ApplicationId { cluster_timestamp: 17, sequence: 4 }, number: 1 };

pub fn grant() -> Grant {
    Grant {
        id: ContainerId::new(ATTEMPT, 2, 9),
        node: NodeId::new("worker-1", 45454),
        http_port: 0,
        resource: Resource::new(2048, 2).with("yarn.io/gpu", 1),
        priority: 3,
        request_id: 12,
        tags: vec!["region".into()],
        partition: Some("gpu".into()),
        version: 1,
        is_master: false,
        granted_at: Timestamp(1000),
    }
}

pub fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}

pub fn secret() -> ClusterSecret {
    ClusterSecret::new(b"a secret that both ends have")
}

/// Answers `getGroupsForUser` with who called and what was asked. It holds calls that ask for "held".
pub struct Echo {
    accepts: Accepts,
    security: Security,
    pub arrived: Semaphore,
    pub release: Semaphore,
    pub finished: Semaphore,
}

impl Service for Echo {
    type Token = String;
    type Session = String;

    fn accepts(&self) -> Accepts {
        self.accepts
    }

    fn security(&self) -> &Security {
        &self.security
    }

    fn read_token(&self, identifier: &[u8]) -> Result<(String, Password), Refusal> {
        secret().read_token(identifier)
    }

    async fn admit(&self, peer: Peer<String>) -> Result<String, Refusal> {
        match peer.identity {
            Identity::Claimed { user, .. } if user == "stranger" => {
                Err(heddle_model::RefusalKind::AccessDenied.because("stranger is not welcome"))
            }
            Identity::Claimed { user, .. } => Ok(format!("claimed {user}")),
            Identity::Token(user) | Identity::Kerberos { principal: user, .. } => Ok(format!("proved {user}")),
        }
    }

    async fn call(&self, session: &String, call: Call) -> Reply {
        admin::dispatch(self, session, call).await
    }
}

impl admin::Handler for Echo {
    async fn get_groups_for_user(&self, caller: &String, request: GroupsRequest) -> Result<GroupsResponse, Refusal> {
        if request.user() == "held" {
            self.arrived.add_permits(1);
            take(&self.release, 1).await;
            self.finished.add_permits(1);
        }
        Ok(GroupsResponse { groups: vec![caller.clone(), request.user.unwrap_or_default()] })
    }
}

pub async fn take(permits: &Semaphore, count: u32) {
    permits.acquire_many(count).await.expect("it is never closed").forget();
}

pub async fn serve(accepts: Accepts, limits: Limits) -> (Server, Arc<Echo>) {
    serve_protected(accepts, limits, Protections::AUTHENTICATION).await
}

pub async fn serve_protected(accepts: Accepts, limits: Limits, protections: Protections) -> (Server, Arc<Echo>) {
    let [arrived, release, finished] = [0; 3].map(Semaphore::new);
    let echo = Arc::new(Echo { accepts, security: Security::new(protections, None), arrived, release, finished });
    let listener = TcpListener::bind("127.0.0.1:0").await.expect("loopback has a free port");
    (Server::start(listener, echo.clone(), limits).expect("the server starts"), echo)
}

pub async fn connect(server: &Server) -> Connection {
    Connection::open(server.address(), admin::NAME, &Login::Name("ada".into())).await.expect("the server listens")
}

pub async fn echo(connection: &Connection, text: &str) -> Result<Vec<String>, RpcError> {
    Ok(admin::get_groups_for_user(connection, &GroupsRequest { user: Some(text.into()) }).await?.groups)
}
