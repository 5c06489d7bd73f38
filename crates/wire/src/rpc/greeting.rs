//! The server's side of a connection's start: preamble, SASL and context.

use bytes::Bytes;
use heddle_model::{Refusal, RefusalKind};

use super::call::take_call_id;
use super::frame::{self, CONTEXT_CALL, GREETING_FRAME_BYTES, MAGIC, NO_SASL, SASL_CALL, VERSION, WITH_SASL};
use super::session::{End, Link};
use super::{Accepts, Identity, Peer, Reply, Service};
use crate::exception;
use crate::messages::{ConnectionContext, ErrorDetail, Sasl, SaslState};
use crate::sasl::{self, digest};

const PREAMBLE_BYTES: usize = 7;

const HTTP_ANSWER: &[u8] = b"HTTP/1.1 404 Not Found\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n\
    This port speaks Hadoop RPC. Pages and REST are on the web port.\r\n";

impl Link {
    pub async fn greet<S: Service>(&mut self, service: &S) -> Result<S::Session, End> {
        let token = if self.read_preamble().await? { self.negotiate(service).await? } else { None };
        if token.is_none() && service.accepts() == Accepts::Tokens {
            Err(RefusalKind::AccessDenied.because("this port takes only callers that hold its kind of token"))?;
        }
        let context: ConnectionContext = self.receive(CONTEXT_CALL, "connection context").await?;
        let identity = token.map_or_else(|| claimed(context), |token| Ok(Identity::Token(token)))?;
        Ok(service.admit(Peer { remote: self.remote, local: self.stream.local_addr()?, identity }).await?)
    }

    /// True if SASL follows.
    async fn read_preamble(&mut self) -> Result<bool, End> {
        let preamble = loop {
            let waiting = self.inbox.waiting();
            if waiting.starts_with(b"GET ") {
                self.outbox.buffer.extend_from_slice(HTTP_ANSWER);
                return Err(End::Closed);
            } else if waiting.iter().zip(MAGIC).any(|(byte, expected)| byte != expected) {
                Err(RefusalKind::Invalid.because("this port speaks Hadoop RPC, which begins with \"hrpc\""))?;
            } else if let Some(preamble) = self.inbox.take(PREAMBLE_BYTES) {
                break preamble;
            } else if !self.inbox.fill(&mut self.stream).await? {
                Err(RefusalKind::Invalid.because("truncated RPC preamble"))?;
            }
        };
        match (preamble[4], preamble[6]) {
            (VERSION, NO_SASL) => Ok(false),
            (VERSION, WITH_SASL) => Ok(true),
            (VERSION, other) => Err(RefusalKind::Invalid.because(format!("unknown authentication protocol {other}")))?,
            (other, _) => Err(End::Fatal(Reply::failure(
                exception::VERSION_MISMATCH,
                ErrorDetail::FatalVersionMismatch,
                format!("this server speaks RPC version {VERSION}, and the client version {other}"),
            ))),
        }
    }

    /// Gives the token that the peer proved, or `None` if it chose to give only a name.
    async fn negotiate<S: Service>(&mut self, service: &S) -> Result<Option<S::Token>, End> {
        self.receive_sasl(SaslState::Negotiate).await?;
        let accepts = service.accepts();
        let challenge = (accepts != Accepts::Names).then(digest::Challenge::new);
        let by_token = challenge.as_ref().map(|challenge| sasl::token_method(Some(challenge.to_bytes())));
        let by_name = (accepts != Accepts::Tokens).then(sasl::simple_method);
        let methods = by_token.into_iter().chain(by_name).collect();
        self.send_sasl(Sasl { state: SaslState::Negotiate.into(), token: None, methods }).await?;

        let choice = self.receive_sasl(SaslState::Initiate).await?;
        match (choice.methods.first().map_or("", |method| &method.method), challenge) {
            (sasl::SIMPLE, _) => Ok(None),
            (sasl::TOKEN, Some(challenge)) => {
                let (token, proof) = challenge.verify(choice.token(), |identifier| service.read_token(identifier))?;
                self.send_sasl(Sasl { state: SaslState::Success.into(), token: Some(proof), methods: vec![] }).await?;
                Ok(Some(token))
            }
            (other, _) => Err(RefusalKind::AccessDenied.because(format!("SASL method {other:.40?} was not offered")))?,
        }
    }

    async fn send_sasl(&mut self, message: Sasl) -> Result<(), End> {
        Reply::of(Ok(message)).put(SASL_CALL, &mut self.outbox.buffer);
        Ok(self.outbox.flush(&self.stream).await?)
    }

    async fn receive_sasl(&mut self, expected: SaslState) -> Result<Sasl, End> {
        let message: Sasl = self.receive(SASL_CALL, "SASL message").await?;
        if message.state != i32::from(expected) {
            Err(RefusalKind::Invalid.because(format!("expected the SASL step {expected:?}, not {}", message.state)))?;
        }
        Ok(message)
    }

    async fn receive<M: prost::Message + Default>(&mut self, expected_id: i32, what: &str) -> Result<M, End> {
        let mut frame = self.receive_frame().await?;
        let id = take_call_id(&mut frame)?;
        if id != expected_id {
            Err(RefusalKind::Invalid.because(format!("expected a {what}, not call id {id}")))?;
        }
        Ok(frame::take_message(&mut frame, what)?)
    }

    async fn receive_frame(&mut self) -> Result<Bytes, End> {
        loop {
            if let Some(frame) = self.inbox.next_frame(GREETING_FRAME_BYTES)? {
                return Ok(frame);
            }
            if !self.inbox.fill(&mut self.stream).await? {
                return Err(self.inbox.truncation().into());
            }
        }
    }
}

fn claimed<T>(context: ConnectionContext) -> Result<Identity<T>, Refusal> {
    let names = context.user.unwrap_or_default();
    let user = names.effective.filter(|user| !user.is_empty());
    let user = user.ok_or_else(|| RefusalKind::AccessDenied.because("the connection context names no user"))?;
    Ok(Identity::Claimed { real_user: names.real.filter(|real| *real != user), user })
}
