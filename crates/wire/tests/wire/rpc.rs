//! Well-formed traffic: logins, pipelining, limits and endings.

use std::time::Duration;

use futures_util::future::join_all;
use heddle_model::{Refusal, RefusalKind};
use heddle_wire::messages::Empty;
use heddle_wire::protocol::{admin, client};
use heddle_wire::rpc::{Accepts, Connection, Limits, Login, RpcError};
use heddle_wire::token::ClusterSecret;

use crate::fixture::{connect, echo, secret, serve, take};

async fn log_in(accepts: Accepts, login: Login) -> Result<String, Refusal> {
    let (server, _) = serve(accepts, Limits::default()).await;
    let connection = Connection::open(server.address(), admin::NAME, &login).await?;
    Ok(echo(&connection, "").await?.remove(0))
}

#[tokio::test]
async fn a_port_knows_callers_in_the_ways_that_it_accepts() {
    let name = |name: &str| Login::Name(name.into());
    let token = || Login::Token(secret().token("node"));
    let either = || Login::TokenOrName(secret().token("node"), "ada".into());
    let wrong = || ClusterSecret::new(b"another cluster's").token("node");
    for (accepts, login, expected) in [
        (Accepts::Names, name("ada"), Ok("claimed ada")),
        (Accepts::TokensOrNames, name("ada"), Ok("claimed ada")),
        (Accepts::Tokens, token(), Ok("proved node")),
        (Accepts::TokensOrNames, either(), Ok("proved node")),
        (Accepts::Names, either(), Ok("claimed ada")),
        (Accepts::Names, name("stranger"), Err(RefusalKind::AccessDenied)),
        (Accepts::Names, name(""), Err(RefusalKind::AccessDenied)),
        (Accepts::Names, token(), Err(RefusalKind::AccessDenied)),
        (Accepts::Tokens, name("ada"), Err(RefusalKind::AccessDenied)),
        (Accepts::Tokens, Login::Token(wrong()), Err(RefusalKind::InvalidToken)),
        (Accepts::TokensOrNames, Login::TokenOrName(wrong(), "ada".into()), Err(RefusalKind::InvalidToken)),
    ] {
        let outcome = log_in(accepts, login.clone()).await;
        assert_eq!(outcome.as_deref().map_err(|refusal| refusal.kind), expected, "{accepts:?}, {login:?}: {outcome:?}");
    }
}

#[tokio::test]
async fn held_calls_do_not_hold_up_later_ones() {
    let (server, service) = serve(Accepts::Names, Limits::default()).await;
    let connection = connect(&server).await;
    let held = join_all((0..3).map(|_| echo(&connection, "held")));
    let others = async {
        take(&service.arrived, 3).await;
        let texts: Vec<_> = (0..500).map(|number| number.to_string()).collect();
        for (reply, text) in join_all(texts.iter().map(|text| echo(&connection, text))).await.into_iter().zip(&texts) {
            assert_eq!(&reply.unwrap()[1], text);
        }
        service.release.add_permits(3);
    };
    assert!(tokio::join!(held, others).0.iter().all(Result::is_ok));
}

#[tokio::test]
async fn calls_and_replies_larger_than_the_sockets_buffers_cross_together() {
    let (server, _) = serve(Accepts::Names, Limits::default()).await;
    let (connection, text) = (connect(&server).await, "x".repeat(6 << 20));
    for reply in join_all((0..4).map(|_| echo(&connection, &text))).await {
        assert!(reply.unwrap()[1] == text);
    }
}

#[tokio::test]
async fn what_is_not_served_is_named_and_the_connection_lives_on() {
    let (server, _) = serve(Accepts::Names, Limits::default()).await;
    let connection = connect(&server).await;
    for (error, cause) in [
        (admin::refresh_queues(&connection, &Empty {}).await.unwrap_err(), "refreshQueues is not supported"),
        (connection.call::<Empty>(admin::NAME, "levitate", &Empty {}).await.unwrap_err(), "levitate"),
        (client::get_cluster_metrics(&connection, &Empty {}).await.unwrap_err(), "this port serves"),
    ] {
        let refusal = Refusal::from(error);
        assert!(refusal.kind == RefusalKind::Unsupported && refusal.message.contains(cause), "{refusal:?}");
    }
    echo(&connection, "").await.unwrap();
}

#[tokio::test]
async fn limits_are_named_and_lift_again() {
    let (server, service) =
        serve(Accepts::Names, Limits { connections: 1, calls_in_flight: 1, ..Limits::default() }).await;
    let connection = connect(&server).await;
    let beyond = async {
        take(&service.arrived, 1).await;
        let call = echo(&connection, "").await.unwrap_err().to_string();
        assert!(call.contains("limit of 1 calls"), "{call}");
        let second = echo(&connect(&server).await, "").await.unwrap_err().to_string();
        assert!(second.contains("limit of 1 connections"), "{second}");
        service.release.add_permits(1);
    };
    tokio::join!(echo(&connection, "held"), beyond).0.unwrap();
    echo(&connection, "").await.unwrap();
    drop(connection);
    while echo(&connect(&server).await, "").await.is_err() {}
}

#[tokio::test]
async fn a_call_runs_to_its_end_when_its_caller_gives_up() {
    let (server, service) = serve(Accepts::Names, Limits::default()).await;
    let connection = connect(&server).await.with_timeout(Duration::from_millis(1));
    assert!(matches!(echo(&connection, "held").await, Err(RpcError::Transport(cause)) if cause.contains("timed out")));
    drop(connection);
    take(&service.arrived, 1).await;
    echo(&connect(&server).await, "").await.unwrap();
    service.release.add_permits(1);
    take(&service.finished, 1).await;
}

#[tokio::test]
async fn shutdown_fails_waiting_calls_and_frees_the_port() {
    let (server, service) = serve(Accepts::Names, Limits::default()).await;
    let (connection, address) = (connect(&server).await, server.address());
    let shutdown = async {
        take(&service.arrived, 1).await;
        server.shutdown().await;
    };
    assert!(matches!(tokio::join!(echo(&connection, "held"), shutdown).0, Err(RpcError::Transport(_))));
    assert!(connection.is_closed());
    tokio::net::TcpListener::bind(address).await.unwrap();
}
