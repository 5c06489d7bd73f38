//! One connection on the server's side.
//!
//! Everything happens on the connection's own task. A call that is ready at once costs one read and one write, and
//! the replies to calls that arrived together leave together.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use heddle_model::{Refusal, RefusalKind};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep, timeout};

use super::call::take_call_id;
use super::frame::{Inbox, Outbox, PING_CALL, UNKNOWN_CALL};
use super::{Call, Limits, Reply, Service};

/// No more calls are begun while this much waits to be sent.
const BACKLOG_BYTES: usize = 1 << 20;

/// How long a peer gets to read a fatal error before the connection is closed under it.
const LINGER: Duration = Duration::from_secs(2);

pub(super) struct Link {
    pub stream: TcpStream,
    pub remote: SocketAddr,
    pub inbox: Inbox,
    pub outbox: Outbox,
    limits: Limits,
    /// Runs while a frame is half received or a reply half sent.
    stall: Option<Pin<Box<Sleep>>>,
}

/// Why a connection ends.
pub(super) enum End {
    /// There is nothing more to tell the peer.
    Closed,
    Fatal(Reply),
}

impl From<io::Error> for End {
    fn from(_: io::Error) -> Self {
        Self::Closed
    }
}

impl From<Refusal> for End {
    fn from(refusal: Refusal) -> Self {
        tracing::debug!(%refusal, "closing an RPC connection");
        Self::Fatal(Reply::fatal(refusal))
    }
}

/// The calls of one connection that have begun and not ended.
struct InFlight<F> {
    /// Most connections have one call at a time, which then needs no set.
    first: Option<Pin<Box<F>>>,
    others: Option<FuturesUnordered<Pin<Box<F>>>>,
}

impl<F: Future<Output = (i32, Reply)>> InFlight<F> {
    fn len(&self) -> usize {
        usize::from(self.first.is_some()) + self.others.as_ref().map_or(0, FuturesUnordered::len)
    }

    fn begin(&mut self, call: F, cx: &mut Context, out: &mut Vec<u8>) {
        let mut call = Box::pin(call);
        match call.poll_unpin(cx) {
            Poll::Ready((id, reply)) => reply.put(id, out),
            Poll::Pending if self.first.is_none() => self.first = Some(call),
            Poll::Pending => self.others.get_or_insert_default().push(call),
        }
    }

    fn collect_replies(&mut self, cx: &mut Context, out: &mut Vec<u8>) {
        if let Some(Poll::Ready((id, reply))) = self.first.as_mut().map(|call| call.poll_unpin(cx)) {
            self.first = None;
            reply.put(id, out);
        }
        while let Some(Poll::Ready(Some((id, reply)))) = self.others.as_mut().map(|calls| calls.poll_next_unpin(cx)) {
            reply.put(id, out);
        }
    }
}

impl Link {
    pub fn new(stream: TcpStream, remote: SocketAddr, limits: Limits) -> Self {
        Self { stream, remote, inbox: Inbox::default(), outbox: Outbox::default(), limits, stall: None }
    }

    pub async fn serve<S: Service>(mut self, service: Arc<S>) {
        let (patience, address) = (self.limits.patience, Some(self.remote.ip().to_canonical()));
        // Boxed, so that an idle connection does not keep the room that its greeting needed.
        let session = match Box::pin(timeout(patience, self.greet(&*service))).await {
            Ok(Ok(session)) => session,
            Ok(Err(end)) => {
                if let End::Fatal(reply) = &end
                    && let Some(cause) = reply.denial()
                {
                    S::DENIAL_LOG(None, address, "log in", cause);
                }
                return self.close(end).await;
            }
            Err(_) => {
                let message = format!("the RPC greeting was not complete after {patience:?}");
                return self.close(RefusalKind::Invalid.because(message).into()).await;
            }
        };
        let begin = |id: i32, call: Call| {
            let (method, session) = (call.method(), &session);
            service.call(session, call).map(move |reply| {
                if let Some(cause) = reply.denial() {
                    S::DENIAL_LOG(S::user(session), address, &String::from_utf8_lossy(&method), cause);
                }
                (id, reply)
            })
        };
        let mut calls = InFlight { first: None, others: None };
        let Err(end) = poll_fn(|cx| self.poll_calls(&mut calls, begin, cx)).await;
        if let End::Fatal(reply) = end {
            reply.put(UNKNOWN_CALL, &mut self.outbox.buffer);
            self.hang_up().await;
        }
        let finished = poll_fn(|cx| {
            calls.collect_replies(cx, &mut self.outbox.buffer);
            let _peer_may_be_gone = self.outbox.try_flush(&self.stream);
            if calls.len() == 0 { Poll::Ready(()) } else { Poll::Pending }
        });
        let _abandoned = Box::pin(timeout(patience, finished)).await;
    }

    fn poll_calls<F: Future<Output = (i32, Reply)>>(
        &mut self,
        calls: &mut InFlight<F>,
        begin: impl Fn(i32, Call) -> F,
        cx: &mut Context,
    ) -> Poll<Result<std::convert::Infallible, End>> {
        loop {
            while self.outbox.unsent() < BACKLOG_BYTES
                && let Some(mut frame) = self.inbox.next_frame(self.limits.frame_bytes)?
            {
                match take_call_id(&mut frame)? {
                    PING_CALL => {}
                    id @ ..0 => Err(RefusalKind::Invalid.because(format!("call id {id} came after the greeting")))?,
                    id => match self.check_room(calls.len()).and_then(|()| Call::read(frame)) {
                        Ok(call) => calls.begin(begin(id, call), cx, &mut self.outbox.buffer),
                        Err(refusal) => Reply::from(refusal).put(id, &mut self.outbox.buffer),
                    },
                }
            }
            let backlogged = self.outbox.unsent() >= BACKLOG_BYTES;
            calls.collect_replies(cx, &mut self.outbox.buffer);
            let unsent = self.outbox.unsent();
            let flushed = self.outbox.poll_flush(&self.stream, cx)?;
            if self.outbox.unsent() < unsent {
                self.stall = None;
            }
            if flushed.is_pending() {
                return self.poll_stall(cx).map(|()| Err(End::Closed));
            }
            if backlogged {
                continue;
            }
            let between_frames = self.inbox.is_empty();
            match self.inbox.poll_fill(&mut self.stream, cx)? {
                Poll::Ready(true) => self.stall = None,
                Poll::Ready(false) if between_frames => Err(End::Closed)?,
                Poll::Ready(false) => Err(self.inbox.truncation())?,
                Poll::Pending if between_frames => return Poll::Pending,
                Poll::Pending => {
                    ready!(self.poll_stall(cx));
                    Err(self.inbox.truncation())?;
                }
            }
        }
    }

    fn check_room(&self, in_flight: usize) -> Result<(), Refusal> {
        let limit = self.limits.calls_in_flight;
        if in_flight < limit {
            return Ok(());
        }
        Err(RefusalKind::Unavailable.because(format!("this connection is at its limit of {limit} calls in flight")))
    }

    fn poll_stall(&mut self, cx: &mut Context) -> Poll<()> {
        self.stall.get_or_insert_with(|| Box::pin(sleep(self.limits.patience))).poll_unpin(cx)
    }

    pub async fn turn_away(mut self, reply: Reply) {
        self.close(End::Fatal(reply)).await;
    }

    async fn close(&mut self, end: End) {
        if let End::Fatal(reply) = end {
            reply.put(UNKNOWN_CALL, &mut self.outbox.buffer);
        }
        self.hang_up().await;
    }

    /// Closing with input unread would reset the connection, and the peer would lose the error.
    async fn hang_up(&mut self) {
        let goodbye = async {
            self.outbox.flush(&self.stream).await?;
            self.stream.shutdown().await?;
            self.inbox = Inbox::default();
            while Inbox::default().fill(&mut self.stream).await? {}
            io::Result::Ok(())
        };
        let _peer_may_be_gone = Box::pin(timeout(LINGER, goodbye)).await;
    }
}
