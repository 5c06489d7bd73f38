//! All that a client sends on one connection, to a real RPC server on loopback.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use heddle_model::Refusal;
use heddle_wire::messages::{self, GroupsRequest, GroupsResponse};
use heddle_wire::protocol::admin;
use heddle_wire::rpc::{Accepts, Call, Limits, Peer, Reply, Security, Server, Service};
use heddle_wire::sasl;
use heddle_wire::token::{ClusterSecret, Password};
use prost::Message;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};

use crate::Target;

pub(crate) const TARGET: Target = Target { name: "frames", run, seeds };

static WAS_CALLED: AtomicBool = AtomicBool::new(false);
static SERVER: LazyLock<(Runtime, Server)> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().expect("a runtime");
    let start = async { Server::start(TcpListener::bind("127.0.0.1:0").await?, Arc::new(Port), Limits::default()) };
    let server = runtime.block_on(start).expect("loopback has a free port");
    (runtime, server)
});

struct Port;

impl Service for Port {
    type Token = String;
    type Session = ();

    fn accepts(&self) -> Accepts {
        Accepts::TokensOrNames
    }

    fn security(&self) -> &Security {
        Security::plain()
    }

    fn read_token(&self, identifier: &[u8]) -> Result<(String, Password), Refusal> {
        ClusterSecret::new(b"not known to the fuzzer").read_token(identifier)
    }

    async fn admit(&self, _: Peer<String>) -> Result<(), Refusal> {
        Ok(())
    }

    async fn call(&self, session: &(), call: Call) -> Reply {
        admin::dispatch(self, session, call).await
    }
}

impl admin::Handler for Port {
    async fn get_groups_for_user(&self, (): &(), _: GroupsRequest) -> Result<GroupsResponse, Refusal> {
        WAS_CALLED.store(true, Ordering::Relaxed);
        Ok(GroupsResponse::default())
    }
}

/// Whatever was sent, the server must close the connection once the client has.
fn run(input: &[u8]) -> bool {
    let (runtime, server) = &*SERVER;
    let _reset = runtime.block_on(async {
        let mut stream = TcpStream::connect(server.address()).await.expect("the server lives");
        stream.write_all(input).await?;
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    });
    WAS_CALLED.swap(false, Ordering::Relaxed)
}

fn frame(call_id: i32, messages: &[Vec<u8>]) -> Vec<u8> {
    let header = messages::CallHeader {
        kind: Some(messages::CallKind::Protobuf.into()),
        call_id: Some(call_id),
        ..Default::default()
    };
    let content = [header.encode_length_delimited_to_vec(), messages.concat()].concat();
    [(content.len() as u32).to_be_bytes().to_vec(), content].concat()
}

fn seeds() -> Vec<Vec<u8>> {
    let mut context = messages::ConnectionContext::default();
    context.user.get_or_insert_default().effective = Some("ada".to_owned());
    let (protocol, method) = (Some(admin::NAME.into()), Some("getGroupsForUser".into()));
    let method = messages::MethodHeader { protocol, method, version: Some(1) }.encode_length_delimited_to_vec();
    let argument = GroupsRequest { user: Some("ada".to_owned()) }.encode_length_delimited_to_vec();
    let calls = [frame(-3, &[context.encode_length_delimited_to_vec()]), frame(-4, &[]), frame(0, &[method, argument])];
    let step = |state: messages::SaslState, methods| {
        frame(-33, &[messages::Sasl { state: state.into(), token: None, methods }.encode_length_delimited_to_vec()])
    };
    let sasl = [
        step(messages::SaslState::Negotiate, vec![]),
        step(messages::SaslState::Initiate, vec![sasl::simple_method()]),
    ];
    vec![
        [b"hrpc\x09\x00\x00".to_vec(), calls.concat()].concat(),
        [b"hrpc\x09\x00\xdf".to_vec(), sasl.concat(), calls.concat()].concat(),
    ]
}
