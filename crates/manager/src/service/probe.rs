//! Readiness probes. The core hears only of changes, so a steady service costs it nothing.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use heddle_gate::PROXY_MARK;
use heddle_model::service::{HttpProbe, Probe, Tenancy};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::Instant;
use tracing::debug;

use crate::engine::Engine;

const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE_WHILE_UNREADY: Duration = Duration::from_secs(1);
/// An instance that starts is checked dozens of times, and each look-up of its host takes a thread and a name server.
const ADDRESS_LIFE: Duration = Duration::from_secs(30);
const LONGEST_STATUS_LINE: u64 = 1024;

/// A host's addresses, and when they were looked up.
type Resolved = Option<(Vec<SocketAddr>, Instant)>;

/// Checks the instance until the task is cancelled.
pub(super) async fn watch(engine: Engine, tenancy: Tenancy, probe: Probe) {
    let (mut reported, mut resolved) = (None, None);
    let mut changed_at = Instant::now();
    loop {
        let outcome = tokio::time::timeout(probe.timeout, check(&engine, &tenancy, &probe, &mut resolved)).await;
        let outcome = outcome.unwrap_or_else(|elapsed| Err(elapsed.into()));
        let is_ready = outcome.is_ok();
        if reported.replace(is_ready) != Some(is_ready) {
            debug!(container = %tenancy.id, ?outcome, "probed");
            changed_at = Instant::now();
            engine.step(|cluster| cluster.handle_probed(tenancy.id, is_ready));
        }
        // An instance is seen ready within a tenth of the time that it took.
        let eager = (changed_at.elapsed() / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE_WHILE_UNREADY);
        tokio::time::sleep(if is_ready { probe.interval } else { eager }).await;
    }
}

async fn check(engine: &Engine, tenancy: &Tenancy, probe: &Probe, resolved: &mut Resolved) -> io::Result<()> {
    let (targets, _) = match resolved.take().filter(|(_, at)| at.elapsed() < ADDRESS_LIFE) {
        Some(known) => resolved.insert(known),
        None => resolved.insert((lookup_host((&*tenancy.node.host, probe.port)).await?.collect(), Instant::now())),
    };
    let is_nodes = [tenancy.node.port, tenancy.http_port].contains(&probe.port);
    if is_nodes || targets.iter().any(|&target| engine.gate().is_listening_at(target)) {
        return Err(io::Error::other("the port is one of Heddle's own"));
    }
    let stream = TcpStream::connect(&targets[..]).await?;
    match &probe.http {
        Some(http) => request(stream, &format!("{}:{}", tenancy.node.host, probe.port), http).await,
        None => Ok(()),
    }
}

async fn request(mut stream: TcpStream, authority: &str, probe: &HttpProbe) -> io::Result<()> {
    let head =
        format!("GET {} HTTP/1.1\r\nHost: {authority}\r\n{PROXY_MARK}: probe\r\nConnection: close\r\n\r\n", probe.path);
    stream.write_all(head.as_bytes()).await?;
    let mut line = String::new();
    BufReader::new((&mut stream).take(LONGEST_STATUS_LINE)).read_line(&mut line).await?;
    // Many servers log an error when a reply is not read to its end, but an endless one must not fail the check.
    let mut rest = stream.take(1 << 20);
    tokio::spawn(tokio::time::timeout(Duration::from_secs(1), async move {
        tokio::io::copy(&mut rest, &mut tokio::io::sink()).await
    }));
    let status = line.strip_prefix("HTTP/").and_then(|rest| rest.split_whitespace().nth(1)?.parse().ok());
    match status {
        Some(status) if probe.passing.contains(&status) => Ok(()),
        _ => Err(io::Error::other(format!("the answer is {:?}", line.trim_end()))),
    }
}
