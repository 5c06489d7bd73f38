//! One reducer's connection. HTTP is written here, since a server library would not hand the socket to `sendfile`.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::request::{Rejection, Request};
use super::socket::Socket;
use super::transfer::{Failure, Progress, Transfer};
use super::{Job, Shuffle};

const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// A reducer that is short of memory stops reading while it merges.
const STALL_TIMEOUT: Duration = Duration::from_secs(600);
/// How long a rejected peer may take to read why.
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(2);
/// Hadoop's reducers read this header as milliseconds.
const RETRY_AFTER: &str = "Retry-After: 1000\r\n";

struct Connection {
    /// Shared with the blocking thread that is sending.
    socket: Arc<Socket>,
    unread: Vec<u8>,
}

pub async fn serve(shuffle: Arc<Shuffle>, stream: TcpStream) {
    let Ok(mut connection) = Connection::new(&shuffle, stream) else { return };
    match connection.answer_all(&shuffle).await {
        Ok(()) => drop(timeout(FAREWELL_TIMEOUT, connection.socket.finish()).await),
        Err(Failure::Socket) => {}
        Err(Failure::File(error)) => tracing::warn!("shuffle: {error}"),
        Err(Failure::Rejected(rejection)) => {
            // Anyone can cause the other kinds, and so could fill the log with them.
            match rejection.status.is_server_error() {
                true => tracing::warn!("shuffle: {}", rejection.cause),
                false => tracing::debug!("shuffle: {}", rejection.cause),
            }
            connection.reject(&rejection, "").await;
        }
    }
}

pub async fn turn_away(shuffle: Arc<Shuffle>, stream: TcpStream) {
    let limit = shuffle.most_connections;
    let cause = format!("the shuffle has its {limit} connections (mapreduce.shuffle.max.connections)");
    if let Ok(connection) = Connection::new(&shuffle, stream) {
        connection.reject(&Rejection::new(StatusCode::TOO_MANY_REQUESTS, cause), RETRY_AFTER).await;
    }
}

impl Connection {
    fn new(shuffle: &Shuffle, stream: TcpStream) -> io::Result<Self> {
        Ok(Self { socket: Arc::new(Socket::new(stream, shuffle.tls.clone())?), unread: Vec::new() })
    }

    async fn answer_all(&mut self, shuffle: &Arc<Shuffle>) -> Result<(), Failure> {
        let mut patience = FIRST_REQUEST_TIMEOUT;
        loop {
            let request = timeout(patience, self.next_request()).await.map_err(|_| Failure::Socket)??;
            let (job, countersignature) = authenticate(shuffle, &request).map_err(Failure::Rejected)?;
            let keep_alive =
                (request.asks_to_keep_alive || shuffle.always_keeps_alive).then_some(shuffle.keep_alive_timeout);
            let head = move |length| reply_head(&countersignature, keep_alive, length);
            self.send(shuffle, job, request, head).await?;
            // The reducer counts from when it has read the reply, and must be the one to give up the connection.
            let Some(promised) = keep_alive else { return Ok(()) };
            patience = promised.saturating_mul(2);
        }
    }

    async fn next_request(&mut self) -> Result<Request, Failure> {
        loop {
            if let Some((request, length)) = Request::parse(&self.unread).map_err(Failure::Rejected)? {
                self.unread.drain(..length);
                return Ok(request);
            }
            let mut bytes = [0; 4096];
            let length = self.socket.read(&mut bytes).await.ok_or(Failure::Socket)?;
            self.unread.extend(&bytes[..length]);
        }
    }

    async fn send(
        &self,
        shuffle: &Arc<Shuffle>,
        job: Arc<Job>,
        request: Request,
        head: impl FnOnce(u64) -> String + Send + 'static,
    ) -> Result<(), Failure> {
        let owner = Arc::clone(&job);
        let plan = move |shuffle: &Shuffle| Transfer::plan(owner, request, &shuffle.outputs, head);
        let mut unfinished = self.take_turn(shuffle, &job, plan).await?;
        while let Some(transfer) = unfinished {
            unfinished = self.take_turn(shuffle, &job, |_| Ok(transfer)).await?;
        }
        Ok(())
    }

    /// Waits for room in the socket, and fills it from a thread with the job's rights. Returns what is left to send.
    async fn take_turn(
        &self,
        shuffle: &Arc<Shuffle>,
        job: &Job,
        obtain: impl FnOnce(&Shuffle) -> Result<Transfer, Rejection> + Send + 'static,
    ) -> Result<Option<Transfer>, Failure> {
        let Ok(Ok(())) = timeout(STALL_TIMEOUT, self.socket.writable()).await else {
            return Err(Failure::Socket);
        };
        let _turn = shuffle.disk_turns.acquire().await;
        let (shuffle, socket) = (Arc::clone(shuffle), Arc::clone(&self.socket));
        let work = move || {
            let mut transfer = obtain(&shuffle).map_err(Failure::Rejected)?;
            let progress = transfer.advance(&socket, &shuffle.outputs)?;
            Ok(matches!(progress, Progress::SocketFull).then_some(transfer))
        };
        job.account.run(|| Ok(work())).await.map_err(Failure::File)?
    }

    async fn reject(&self, Rejection { status, cause }: &Rejection, more_headers: &str) {
        let reply = format!(
            "HTTP/1.1 {status}\r\nname: mapreduce\r\nversion: 1.0.0\r\n{more_headers}Connection: close\r\n\
             Content-Type: text/plain; charset=utf-8\r\nX-Content-Type-Options: nosniff\r\n\
             Content-Length: {}\r\n\r\n{cause}\n",
            cause.len() + 1
        );
        let farewell = async {
            self.socket.write_all(reply.as_bytes()).await?;
            // Closing with input unread would reset the connection, and could destroy the reply.
            self.socket.finish().await?;
            while self.socket.read(&mut [0; 4096]).await.is_some() {}
            io::Result::Ok(())
        };
        timeout(FAREWELL_TIMEOUT, farewell).await.ok();
    }
}

fn authenticate(shuffle: &Shuffle, request: &Request) -> Result<(Arc<Job>, String), Rejection> {
    let refuse = |why| Rejection::new(StatusCode::UNAUTHORIZED, format!("{}: {why}", request.job));
    let job = shuffle.jobs.read().get(&request.job).cloned();
    let job = job.ok_or_else(|| refuse("it has ended, or has run no task on this node"))?;
    let countersignature = request.countersign(&job.key, shuffle.port);
    Ok((job, countersignature.ok_or_else(|| refuse("the header UrlHash does not sign this request with its key"))?))
}

fn reply_head(countersignature: &str, keep_alive: Option<Duration>, length: u64) -> String {
    let connection = match keep_alive {
        Some(timeout) => format!("Keep-Alive\r\nKeep-Alive: timeout={}", timeout.as_secs()),
        None => "close".to_owned(),
    };
    format!(
        "HTTP/1.1 200 OK\r\nReplyHash: {countersignature}\r\nname: mapreduce\r\nversion: 1.0.0\r\n\
         Connection: {connection}\r\nContent-Length: {length}\r\n\r\n"
    )
}
