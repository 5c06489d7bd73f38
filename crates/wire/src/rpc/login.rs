//! The client's side of a connection's start: preamble, SASL and context.

use bytes::Bytes;
use heddle_model::RefusalKind;
use prost::Message;
use tokio::net::TcpStream;

use super::RpcError;
use super::client::{put_call, read_reply};
use super::frame::{self, CONTEXT_CALL, GREETING_FRAME_BYTES, Inbox, MAGIC, NO_SASL, Outbox};
use super::frame::{SASL_CALL, VERSION, WITH_SASL};
use crate::messages::{ConnectionContext, Sasl, SaslMethod, SaslState, Token, UserNames};
use crate::sasl::{self, digest};

/// How a client says who it is.
#[derive(Clone, Debug)]
pub enum Login {
    Name(String),
    /// The server must prove that it knows the token too.
    Token(Token),
    /// The token where the server takes tokens, else the name. A server that takes none proves nothing about itself.
    TokenOrName(Token, String),
}

pub(super) struct Greeter<'a> {
    pub stream: &'a mut TcpStream,
    pub inbox: &'a mut Inbox,
    pub outbox: Outbox,
    pub client_id: &'a Bytes,
}

impl Greeter<'_> {
    pub async fn log_in(mut self, protocol: &str, login: &Login) -> Result<(), RpcError> {
        let authentication = if matches!(login, Login::Name(_)) { NO_SASL } else { WITH_SASL };
        self.outbox.buffer.extend(MAGIC.iter().chain(&[VERSION, 0, authentication]));
        let effective = match login {
            Login::Name(name) => Some(name),
            Login::Token(token) => self.negotiate(token, None).await?,
            Login::TokenOrName(token, name) => self.negotiate(token, Some(name)).await?,
        };
        let user = Some(UserNames { effective: effective.cloned(), real: None });
        self.queue(CONTEXT_CALL, &ConnectionContext { user, protocol: Some(protocol.to_owned()) });
        Ok(self.outbox.flush(self.stream).await?)
    }

    /// Gives back the name if that is what the server takes.
    async fn negotiate<'n>(&mut self, token: &Token, name: Option<&'n String>) -> Result<Option<&'n String>, RpcError> {
        self.queue(SASL_CALL, &Sasl { state: SaslState::Negotiate.into(), ..Default::default() });
        let offer = self.exchange().await?;
        let offered = |wanted: SaslMethod| {
            offer.methods.iter().find(|method| method.method == wanted.method && method.mechanism == wanted.mechanism)
        };
        let choice = |method, token| Sasl { state: SaslState::Initiate.into(), token, methods: vec![method] };
        if let Some(method) = offered(sasl::token_method(None)) {
            let answer = digest::Answer::new(method, token)?;
            self.queue(SASL_CALL, &choice(sasl::token_method(None), Some(answer.to_bytes())));
            answer.check_proof(self.exchange().await?.token())?;
            Ok(None)
        } else if name.is_some() && offer.state == i32::from(SaslState::Success) {
            Ok(name)
        } else if name.is_some() && offered(sasl::simple_method()).is_some() {
            self.queue(SASL_CALL, &choice(sasl::simple_method(), None));
            Ok(name)
        } else {
            let kind = token.kind.escape_ascii();
            Err(RefusalKind::AccessDenied.because(format!("the server takes no tokens, and so no {kind} token")))?
        }
    }

    fn queue(&mut self, call_id: i32, message: &impl Message) {
        put_call(&mut self.outbox.buffer, call_id, self.client_id, |out| frame::put_message(out, message));
    }

    async fn exchange(&mut self) -> Result<Sasl, RpcError> {
        self.outbox.flush(self.stream).await?;
        loop {
            if let Some(frame) = self.inbox.next_frame(GREETING_FRAME_BYTES)? {
                let (_, body) = read_reply(frame)?;
                return Ok(frame::take_message(&mut body?, "SASL message")?);
            }
            if !self.inbox.fill(self.stream).await? {
                return Err(RpcError::Transport("the server closed the connection during SASL".to_owned()));
            }
        }
    }
}
