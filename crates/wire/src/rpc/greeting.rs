//! The server's side of a connection's start: preamble, SASL and context.

use bytes::Bytes;
use heddle_kerberos::Keytab;
use heddle_model::{Refusal, RefusalKind};

use super::call::take_call_id;
use super::frame::{self, CONTEXT_CALL, GREETING_FRAME_BYTES, MAGIC, NO_SASL, SASL_CALL, VERSION, WITH_SASL};
use super::session::{End, Link};
use super::wrapping::Wrapper;
use super::{Accepts, Identity, Peer, Reply, Security, Service};
use crate::exception;
use crate::messages::{ConnectionContext, ErrorDetail, Sasl, SaslState};
use crate::sasl::{self, Layer, digest, gssapi};

const PREAMBLE_BYTES: usize = 7;

const HTTP_ANSWER: &[u8] = b"HTTP/1.1 404 Not Found\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n\
    This port speaks Hadoop RPC. Pages and REST are on the web port.\r\n";

/// What a peer has proved by the end of SASL.
enum Proof<T> {
    Nothing,
    Token(T),
    Principal(String),
}

impl Link {
    pub async fn greet<S: Service>(&mut self, service: &S) -> Result<S::Session, End> {
        let proof = if self.read_preamble().await? { self.negotiate(service).await? } else { Proof::Nothing };
        if matches!(proof, Proof::Nothing) && service.accepts() == Accepts::Tokens {
            Err(RefusalKind::AccessDenied.because("this port takes only callers that hold its kind of token"))?;
        } else if matches!(proof, Proof::Nothing) && service.security().keytab.is_some() {
            let message =
                "this cluster requires Kerberos: set hadoop.security.authentication to kerberos, and run kinit";
            Err(RefusalKind::AccessDenied.because(message))?;
        }
        let context: ConnectionContext = self.receive(CONTEXT_CALL, "connection context").await?;
        let identity = match proof {
            Proof::Nothing => claimed(context)?,
            Proof::Token(token) => Identity::Token(token),
            Proof::Principal(principal) => {
                let named = context.user.and_then(|names| names.effective);
                Identity::Kerberos { acts_for: named.filter(|name| !name.is_empty() && *name != principal), principal }
            }
        };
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

    async fn negotiate<S: Service>(&mut self, service: &S) -> Result<Proof<S::Token>, End> {
        self.receive_sasl(SaslState::Negotiate).await?;
        let (accepts, security) = (service.accepts(), service.security());
        let challenge = (accepts != Accepts::Names).then(|| digest::Challenge::new(security.protections));
        let keytab = security.keytab.as_ref().filter(|_| accepts != Accepts::Tokens);
        let by_token = challenge.as_ref().map(|challenge| sasl::token_method(Some(challenge.to_bytes())));
        let by_name = (accepts != Accepts::Tokens)
            .then(|| keytab.map_or_else(sasl::simple_method, |keytab| sasl::kerberos_method(keytab.principal())));
        let methods = by_token.into_iter().chain(by_name).collect();
        self.send_sasl(Sasl { state: SaslState::Negotiate.into(), token: None, methods }).await?;

        let choice = self.receive_sasl(SaslState::Initiate).await?;
        match (choice.methods.first().map_or("", |method| &method.method), challenge, keytab) {
            (sasl::SIMPLE, ..) => Ok(Proof::Nothing),
            (sasl::TOKEN, Some(challenge), _) => {
                let (token, proof, layer) =
                    challenge.verify(choice.token(), |identifier| service.read_token(identifier))?;
                self.succeed(Some(proof), layer).await?;
                Ok(Proof::Token(token))
            }
            (sasl::KERBEROS, _, Some(keytab)) => {
                let ticket = choice.token.unwrap_or_default();
                Box::pin(self.accept_ticket(keytab.clone(), ticket, security)).await.map(Proof::Principal)
            }
            (other, ..) => Err(RefusalKind::AccessDenied.because(format!("SASL method {other:.40?} was not offered")))?,
        }
    }

    /// Gives the caller's principal.
    async fn accept_ticket(&mut self, keytab: Keytab, ticket: Bytes, security: &Security) -> Result<String, End> {
        let (proof, mut context) = gssapi::with_kerberos(move || {
            let mut context = keytab.acceptor()?;
            Ok((context.step(&ticket)?, context))
        })
        .await?;
        let unfinished = || RefusalKind::AccessDenied.because("Kerberos: the first message holds no usable ticket");
        let principal = context.caller().ok_or_else(unfinished)?.to_owned();
        if !proof.is_empty() {
            self.challenge(proof).await?;
        }
        let address = self.remote.ip();
        let offer = gssapi::write_levels(&mut context, security.levels_for(&principal, address))?;
        let choice = self.challenge(offer).await.inspect_err(|_| security.note_mismatch(&principal, address))?;
        let choice = gssapi::read_levels(&mut context, &choice)?;
        let level = choice.iter().last().ok_or_else(|| RefusalKind::Invalid.because("no protection was chosen"))?;
        // Java's client tries again after any refusal during SASL, so a mismatch is reported after it.
        self.succeed(None, gssapi::layer(context, level)).await?;
        sasl::agree(security.protections, level.into())?;
        Ok(principal)
    }

    async fn challenge(&mut self, token: Vec<u8>) -> Result<Bytes, End> {
        self.send_sasl(Sasl::step(SaslState::Challenge, token)).await?;
        Ok(self.receive_sasl(SaslState::Response).await?.token.unwrap_or_default())
    }

    async fn succeed(&mut self, token: Option<Bytes>, layer: Option<Layer>) -> Result<(), End> {
        self.send_sasl(Sasl { state: SaslState::Success.into(), token, methods: Vec::new() }).await?;
        if let Some(layer) = layer {
            frame::protect(&mut self.inbox, &mut self.outbox, Wrapper { layer, client_id: None });
        }
        Ok(())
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
