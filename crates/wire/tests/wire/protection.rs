//! Integrity and privacy between Heddle's own client and server. Kerberos, and Java's side, are tested in `compat`.

use futures_util::future::try_join_all;
use heddle_model::settings::{Protection, Protections};
use heddle_wire::protocol::admin;
use heddle_wire::rpc::{Accepts, Connection, Limits, Login, RpcError, Server};

use crate::fixture::{echo, secret, serve_protected};

async fn open(server: &Server, protections: Protections) -> Result<Connection, RpcError> {
    Connection::open_protected(server.address(), admin::NAME, &Login::Token(secret().token("node")), protections).await
}

#[tokio::test]
async fn overlapping_calls_of_any_size_arrive_whole_at_each_level() {
    let (server, _) = serve_protected(Accepts::Tokens, Limits::default(), Protections::ALL).await;
    let texts = [0, 1, 70_000, 5, 130_000].map(|length| "x".repeat(length));
    for level in Protections::ALL.iter() {
        let connection = open(&server, level.into()).await.unwrap();
        let answers = try_join_all(texts.iter().map(|text| echo(&connection, text))).await.unwrap();
        assert!(answers.iter().map(|answer| &answer[1]).eq(&texts), "{level:?}");
    }
}

#[tokio::test]
async fn a_mismatch_and_a_frame_past_the_limit_are_refused_with_the_cause() {
    let limits = Limits { frame_bytes: 100_000, ..Limits::default() };
    let (server, _) = serve_protected(Accepts::Tokens, limits, Protection::Privacy.into()).await;
    let mismatch = open(&server, Protection::Integrity.into()).await.err().unwrap().to_string();
    assert_eq!(mismatch, r#"hadoop.rpc.protection is "privacy" on the server, and "integrity" on the client"#);
    let connection = open(&server, Protections::ALL).await.unwrap();
    let large = echo(&connection, &"x".repeat(100_001)).await.unwrap_err();
    assert!(large.to_string().contains("over the limit of 100000"), "{large}");
}
