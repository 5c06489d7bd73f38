//! A guarded web port that answers with the caller's name, and a client that sends exactly what it is given.

use std::net::SocketAddr;

use axum::routing::{get, post};
use axum::{Extension, Router};
use heddle_gate::{Body, Gate};
use heddle_model::Caller;
use heddle_model::settings::AccessSettings;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

/// Serves until the test's runtime ends.
pub fn serve(settings: &AccessSettings, host: &str) -> SocketAddr {
    let gate = Gate::new(settings).expect("a gate");
    let listener = gate.bind("test.address", host, 0).expect("a free port");
    let address = listener.local_addr().expect("a bound address");
    let name = |Extension(caller): Extension<Caller>| async move { caller.user.to_string() };
    let router = Router::new()
        .route("/ws/name", get(name).post(name))
        .route("/ws/number", post(|Body(number): Body<u32>| async move { number.to_string() }));
    tokio::spawn(async move { gate.serve(listener, router, CancellationToken::new()).await });
    address
}

/// The status and body that answer `request`: a method and target, then any headers, on lines of their own.
pub async fn ask(address: SocketAddr, request: &str, body: &str) -> (u16, String) {
    let mut stream = TcpStream::connect(address).await.expect("a connection");
    let mut lines: Vec<String> = request.lines().map(str::to_owned).collect();
    lines[0].push_str(" HTTP/1.1");
    for default in ["Host: localhost", "Connection: close", &format!("Content-Length: {}", body.len())] {
        if !request.contains(default.split(' ').next().unwrap_or_default()) {
            lines.push(default.to_owned());
        }
    }
    stream.write_all(format!("{}\r\n\r\n{body}", lines.join("\r\n")).as_bytes()).await.expect("a sent request");
    let mut reply = Vec::new();
    // A refusal that leaves input unread ends in a reset, after the reply.
    let _ = stream.read_to_end(&mut reply).await;
    let reply = String::from_utf8(reply).expect("text");
    (reply[9..12].parse().expect("a status"), reply.split_once("\r\n\r\n").expect("a body").1.to_owned())
}
