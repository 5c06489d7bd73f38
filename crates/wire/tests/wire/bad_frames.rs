//! Bytes that are not good RPC get an error that names the cause, and other connections are served on.

use std::time::Duration;

use heddle_wire::messages::{CallHeader, CallKind, ConnectionContext, GroupsRequest, MethodHeader, Sasl, UserNames};
use heddle_wire::protocol::admin;
use heddle_wire::rpc::{Accepts, Limits, Server};
use proptest::prelude::*;
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::fixture::{connect, echo, seeded, serve};

const PLAIN: &[u8] = b"hrpc\x09\x00\x00";
const SASL: &[u8] = b"hrpc\x09\x00\xdf";

fn frame(parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    [&(content.len() as u32).to_be_bytes()[..], &content].concat()
}

fn header(call_id: i32) -> Vec<u8> {
    let kind = Some(CallKind::Protobuf.into());
    CallHeader { kind, call_id: Some(call_id), ..Default::default() }.encode_length_delimited_to_vec()
}

fn method(version: Option<u64>) -> Vec<u8> {
    MethodHeader { method: Some("getGroupsForUser".into()), protocol: Some(admin::NAME.into()), version }
        .encode_length_delimited_to_vec()
}

fn greeted(rest: &[u8]) -> Vec<u8> {
    let context =
        ConnectionContext { user: Some(UserNames { effective: Some("ada".into()), real: None }), protocol: None };
    [PLAIN, &frame(&[&header(-3), &context.encode_length_delimited_to_vec()]), rest].concat()
}

fn good_call() -> Vec<u8> {
    frame(&[
        &header(0),
        &method(Some(1)),
        &GroupsRequest { user: Some("hello".into()) }.encode_length_delimited_to_vec(),
    ])
}

/// All that the server says before it closes the connection.
async fn answer(server: &Server, bytes: &[u8], then_end: bool) -> std::io::Result<String> {
    let (mut stream, mut answer) = (TcpStream::connect(server.address()).await?, Vec::new());
    stream.write_all(bytes).await?;
    if then_end {
        stream.shutdown().await?;
    }
    stream.read_to_end(&mut answer).await?;
    Ok(String::from_utf8_lossy(&answer).into_owned())
}

#[tokio::test]
async fn each_fault_is_named() {
    let (server, _) = serve(Accepts::TokensOrNames, Limits::default()).await;
    let bystander = connect(&server).await;
    let sasl = |state| frame(&[&header(-33), &Sasl { state, ..Default::default() }.encode_length_delimited_to_vec()]);
    for (bytes, cause) in [
        (greeted(&[frame(&[&header(-4)]), good_call()].concat()), "hello"),
        (b"GET / HTTP/1.1\r\n\r\n".to_vec(), "404 Not Found"),
        (b"SSH-2.0".to_vec(), "speaks Hadoop RPC"),
        (b"hrp".to_vec(), "truncated RPC preamble"),
        (b"hrpc\x08\x00\x00".to_vec(), "the client version 8"),
        (b"hrpc\x09\x00\x05".to_vec(), "unknown authentication protocol 5"),
        ([PLAIN, &good_call()].concat(), "expected a connection context"),
        ([PLAIN, b"\x00\x10\x00\x00"].concat(), "over the limit of 65536 bytes"),
        ([SASL, &sasl(4)].concat(), "expected the SASL step Negotiate"),
        ([SASL, &sasl(1), &sasl(2)].concat(), "was not offered"),
        (greeted(b"\xff\xff\xff\xff"), "over the limit of 16777216 bytes"),
        (greeted(b"\x00\x00"), "its length did not come"),
        (greeted(b"\x00\x00\x00\x09abc"), "3 of 9 bytes came"),
        (greeted(&frame(&[])), "ends before its call header"),
        (greeted(&frame(&[b"\x02\xff\xff"])), "malformed call header"),
        (greeted(&frame(&[b"\x00"])), "no call id"),
        (greeted(&sasl(1)), "call id -33 came after the greeting"),
        (greeted(&frame(&[&header(0)])), "ends before its method header"),
        (greeted(&frame(&[&header(0), &method(None)])), "lacks its method, protocol or version"),
        (greeted(&frame(&[&header(0), &method(Some(2))])), "protocol version 2"),
        (greeted(&frame(&[&header(0), &method(Some(1))])), "ends before its argument"),
        (greeted(&frame(&[&header(0), &method(Some(1)), b"\x02\x08\x01"])), "malformed argument"),
    ] {
        let answer = answer(&server, &bytes, true).await.unwrap();
        assert!(answer.contains(cause), "expected {cause:?} in {answer:?}");
        echo(&bystander, "").await.unwrap();
    }
}

#[tokio::test]
async fn a_peer_that_stalls_is_told_so_and_an_idle_one_is_left_alone() {
    let (server, _) = serve(Accepts::Names, Limits { patience: Duration::from_secs(1), ..Limits::default() }).await;
    let idle = connect(&server).await;
    let half_a_frame = greeted(b"\x00\x00\x00\x09abc");
    let (silent, halfway) = tokio::join!(answer(&server, b"", false), answer(&server, &half_a_frame, false));
    assert!(silent.unwrap().contains("greeting was not complete"));
    assert!(halfway.unwrap().contains("3 of 9 bytes came"));
    echo(&idle, "").await.unwrap();
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_conversation_ends_and_harms_nobody(damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4)) {
        let mut bytes = greeted(&[good_call(), good_call()].concat());
        for (place, byte) in damage {
            *place.get_mut(&mut bytes) = byte;
        }
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let (server, _) = serve(Accepts::TokensOrNames, Limits::default()).await;
            prop_assert!(!answer(&server, &bytes, true).await?.is_empty());
            prop_assert!(echo(&connect(&server).await, "").await.is_ok());
            Ok(())
        })?;
    }
}
