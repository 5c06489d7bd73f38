//! A client's connection. Callers write to the socket themselves; one task reads the replies.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use heddle_model::settings::Protections;
use heddle_model::{Refusal, RefusalKind};
use prost::Message;
use rustc_hash::FxHashMap;
use rustix::net::sockopt;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpStream, ToSocketAddrs};
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::Login;
use super::frame::{self, Inbox, Outbox};
use super::login::Greeter;
use crate::exception;
use crate::messages::{CallHeader, CallKind, CallOperation, MethodHeader, ReplyHeader, ReplyStatus};

const OPEN_TIMEOUT: Duration = Duration::from_secs(20);
const CALL_TIMEOUT: Duration = Duration::from_secs(120);
const REPLY_BYTES: usize = 128 << 20;

/// After this much silence the kernel starts to check that the peer's machine is still there.
pub(super) const KEEPALIVE_IDLE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RpcError {
    /// The server said no, or its answer made no sense.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// No answer came, so the call may or may not have taken effect.
    #[error("{0}")]
    Transport(String),
}

impl From<io::Error> for RpcError {
    fn from(error: io::Error) -> Self {
        Self::Transport(error.to_string())
    }
}

impl From<RpcError> for Refusal {
    fn from(error: RpcError) -> Self {
        match error {
            RpcError::Refused(refusal) => refusal,
            RpcError::Transport(message) => RefusalKind::Unavailable.because(message),
        }
    }
}

/// Clones share one socket, and their calls overlap. The socket closes with the last clone and is never reopened.
#[derive(Clone)]
pub struct Connection {
    shared: Arc<Shared>,
    timeout: Option<Duration>,
    _reader: Arc<AbortOnDropHandle<()>>,
}

struct Shared {
    writer: OwnedWriteHalf,
    client_id: Bytes,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    next_id: i32,
    waiting: FxHashMap<i32, oneshot::Sender<Result<Bytes, RpcError>>>,
    outbox: Outbox,
    /// Wakes the reading task, which also sends what a caller could not.
    reader: Option<Waker>,
    failure: Option<RpcError>,
}

/// Forgets a call whose caller has stopped waiting.
struct Waiting<'a>(&'a Shared, i32);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.state().waiting.remove(&self.1);
    }
}

impl Connection {
    /// `protocol` is a protocol's `NAME`. A server that does not admit the caller says so in answer to the first call.
    pub async fn open(address: impl ToSocketAddrs, protocol: &str, login: &Login) -> Result<Self, RpcError> {
        Self::open_protected(address, protocol, login, Protections::ALL).await
    }

    /// The same, but a login that proves anything must agree on one of `protections`.
    pub async fn open_protected(
        address: impl ToSocketAddrs,
        protocol: &str,
        login: &Login,
        protections: Protections,
    ) -> Result<Self, RpcError> {
        let (mut inbox, mut outbox) = (Inbox::default(), Outbox::default());
        let client_id = Bytes::copy_from_slice(&crate::random::<16>());
        let opening = async {
            let mut stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            sockopt::set_socket_keepalive(&stream, true).map_err(io::Error::from)?;
            sockopt::set_tcp_keepidle(&stream, KEEPALIVE_IDLE).map_err(io::Error::from)?;
            let (inbox, outbox) = (&mut inbox, &mut outbox);
            let greeter = Greeter { stream: &mut stream, inbox, outbox, client_id: &client_id, protections };
            greeter.log_in(protocol, login).await?;
            Ok(stream.into_split())
        };
        let (reader, writer) = within(OPEN_TIMEOUT, "connecting", opening).await?;
        let shared = Arc::new(Shared { writer, client_id, state: Mutex::new(State { outbox, ..State::default() }) });
        let reader = Arc::new(AbortOnDropHandle::new(tokio::spawn(shared.clone().read_replies(reader, inbox))));
        Ok(Self { shared, timeout: Some(CALL_TIMEOUT), _reader: reader })
    }

    /// The same connection, for calls that wait this long instead of two minutes.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self.clone() }
    }

    /// The same connection, for calls that the server holds.
    #[must_use]
    pub fn without_timeout(&self) -> Self {
        Self { timeout: None, ..self.clone() }
    }

    pub fn is_closed(&self) -> bool {
        self.shared.state().failure.is_some()
    }

    pub async fn call<R: Message + Default>(
        &self,
        protocol: &'static str,
        method: &'static str,
        request: &impl Message,
    ) -> Result<R, RpcError> {
        let header = MethodHeader { method: Some(method.into()), protocol: Some(protocol.into()), version: Some(1) };
        let (sender, receiver) = oneshot::channel();
        let _waiting = self.shared.send(sender, |out| {
            frame::put_message(out, &header);
            frame::put_message(out, request);
        })?;
        let reply = async { receiver.await.unwrap_or_else(|_| Err(closed())) };
        let mut body = match self.timeout {
            Some(limit) => within(limit, method, reply).await?,
            None => reply.await?,
        };
        Ok(frame::take_message(&mut body, "response")?)
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn send(
        &self,
        sender: oneshot::Sender<Result<Bytes, RpcError>>,
        content: impl FnOnce(&mut Vec<u8>),
    ) -> Result<Waiting<'_>, RpcError> {
        let mut state = self.state();
        if let Some(failure) = &state.failure {
            return Err(failure.clone());
        }
        while state.waiting.contains_key(&state.next_id) {
            state.next_id = state.next_id.wrapping_add(1).max(0);
        }
        let id = state.next_id;
        state.next_id = id.wrapping_add(1).max(0);
        state.waiting.insert(id, sender);
        put_call(&mut state.outbox.buffer, id, &self.client_id, content);
        // A failed write is left to the reader, which may yet find the server's reason.
        if !matches!(state.outbox.try_flush(self.writer.as_ref()), Ok(true)) {
            state.reader.iter().for_each(Waker::wake_by_ref);
        }
        Ok(Waiting(self, id))
    }

    async fn read_replies(self: Arc<Self>, mut reader: OwnedReadHalf, mut inbox: Inbox) {
        let Err(failure) = poll_fn(|cx| self.poll_replies(&mut reader, &mut inbox, cx)).await;
        let mut state = self.state();
        for (_, sender) in state.waiting.drain() {
            let _caller_may_be_gone = sender.send(Err(failure.clone()));
        }
        state.failure = Some(failure);
    }

    fn poll_replies(
        &self,
        reader: &mut OwnedReadHalf,
        inbox: &mut Inbox,
        cx: &mut Context,
    ) -> Poll<Result<Infallible, RpcError>> {
        {
            let mut state = self.state();
            state.reader.get_or_insert_with(|| cx.waker().clone());
            // A socket that cannot be written soon ends for reading too.
            let _reported_below = state.outbox.poll_flush(self.writer.as_ref(), cx);
        }
        loop {
            while let Some(frame) = inbox.next_frame(REPLY_BYTES)? {
                let (id, body) = read_reply(frame)?;
                if let Some(sender) = self.state().waiting.remove(&id) {
                    let _caller_may_be_gone = sender.send(body.map_err(RpcError::from));
                }
            }
            if !ready!(inbox.poll_fill(reader, cx))? {
                return Poll::Ready(Err(closed()));
            }
        }
    }
}

fn closed() -> RpcError {
    RpcError::Transport("the server closed the connection".to_owned())
}

async fn within<T>(
    limit: Duration,
    what: &str,
    work: impl Future<Output = Result<T, RpcError>>,
) -> Result<T, RpcError> {
    timeout(limit, work).await.unwrap_or_else(|_| Err(RpcError::Transport(format!("{what} timed out after {limit:?}"))))
}

pub(super) fn put_call(out: &mut Vec<u8>, call_id: i32, client_id: &Bytes, content: impl FnOnce(&mut Vec<u8>)) {
    let header = CallHeader {
        kind: Some(CallKind::Protobuf.into()),
        operation: Some(CallOperation::FinalPacket.into()),
        call_id: Some(call_id),
        client_id: client_id.clone(),
        retry_count: Some(if call_id < 0 { -1 } else { 0 }),
    };
    out.reserve(512);
    frame::put_frame(out, |out| {
        frame::put_message(out, &header);
        content(out);
    });
}

/// A call's id and its outcome. The outer error is one that ends the connection.
pub(super) fn read_reply(mut frame: Bytes) -> Result<(i32, Result<Bytes, Refusal>), Refusal> {
    let header: ReplyHeader = frame::take_message(&mut frame, "reply header")?;
    let refusal = || exception::refusal(header.exception_class(), header.error_message());
    match ReplyStatus::try_from(header.status) {
        Ok(ReplyStatus::Success) => Ok((header.call_id.cast_signed(), Ok(frame))),
        Ok(ReplyStatus::Error) => Ok((header.call_id.cast_signed(), Err(refusal()))),
        Ok(ReplyStatus::Fatal) | Err(_) => Err(refusal()),
    }
}
