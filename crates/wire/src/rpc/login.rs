//! The client's side of a connection's start: preamble, SASL and context.

use bytes::Bytes;
use heddle_kerberos::Keytab;
use heddle_model::RefusalKind;
use heddle_model::settings::Protections;
use prost::Message;
use tokio::net::TcpStream;

use super::RpcError;
use super::client::{put_call, read_reply};
use super::frame::{self, CONTEXT_CALL, GREETING_FRAME_BYTES, Inbox, MAGIC, NO_SASL, Outbox};
use super::frame::{SASL_CALL, VERSION, WITH_SASL};
use super::wrapping::Wrapper;
use crate::messages::{ConnectionContext, Sasl, SaslMethod, SaslState, Token, UserNames};
use crate::sasl::{self, Layer, digest, gssapi};

/// How a client says who it is.
#[derive(Clone, Debug)]
pub enum Login {
    Name(String),
    /// The server must prove that it knows the token too.
    Token(Token),
    /// The token where the server takes tokens, else the name. A server that takes none proves nothing about itself.
    TokenOrName(Token, String),
    /// The server must prove that it is the principal `server`, in which `_HOST` stands for the name of `host`.
    Kerberos {
        keytab: Keytab,
        server: String,
        host: String,
    },
}

pub(super) struct Greeter<'a> {
    pub stream: &'a mut TcpStream,
    pub inbox: &'a mut Inbox,
    pub outbox: &'a mut Outbox,
    pub client_id: &'a Bytes,
    pub protections: Protections,
}

impl Greeter<'_> {
    pub async fn log_in(mut self, protocol: &str, login: &Login) -> Result<(), RpcError> {
        let authentication = if matches!(login, Login::Name(_)) { NO_SASL } else { WITH_SASL };
        self.outbox.buffer.extend(MAGIC.iter().chain(&[VERSION, 0, authentication]));
        let effective = match login {
            Login::Name(name) => Some(name),
            Login::Token(token) => self.negotiate(token, None).await?,
            Login::TokenOrName(token, name) => self.negotiate(token, Some(name)).await?,
            Login::Kerberos { keytab, server, host } => {
                Box::pin(self.show_ticket(keytab.clone(), server.clone(), host.clone())).await?;
                None
            }
        };
        let user = Some(UserNames { effective: effective.cloned(), real: None });
        self.queue(CONTEXT_CALL, &ConnectionContext { user, protocol: Some(protocol.to_owned()) });
        Ok(self.outbox.flush(self.stream).await?)
    }

    /// Gives back the name if that is what the server takes.
    async fn negotiate<'n>(&mut self, token: &Token, name: Option<&'n String>) -> Result<Option<&'n String>, RpcError> {
        let offer = self.ask_for_methods().await?;
        if let Some(method) = offered(&offer, &sasl::token_method(None)) {
            let answer = digest::Answer::new(method, token, self.protections)?;
            self.queue(SASL_CALL, &choice(sasl::token_method(None), Some(answer.to_bytes())));
            let layer = answer.check_proof(self.exchange().await?.token())?;
            self.protect(layer);
            Ok(None)
        } else if name.is_some() && offer.state == i32::from(SaslState::Success) {
            Ok(name)
        } else if name.is_some() && offered(&offer, &sasl::simple_method()).is_some() {
            self.queue(SASL_CALL, &choice(sasl::simple_method(), None));
            Ok(name)
        } else {
            let kind = token.kind.escape_ascii();
            Err(RefusalKind::AccessDenied.because(format!("the server takes no tokens, and so no {kind} token")))?
        }
    }

    async fn show_ticket(&mut self, keytab: Keytab, server: String, host: String) -> Result<(), RpcError> {
        let offer = self.ask_for_methods().await?;
        let method = offered(&offer, &sasl::kerberos_method(&server)).cloned().ok_or_else(|| {
            RefusalKind::AccessDenied
                .because("the server does not take Kerberos; see its hadoop.security.authentication")
        })?;
        let (ticket, mut context) = gssapi::with_kerberos(move || {
            let mut context = keytab.initiator(&heddle_kerberos::with_host(&server, &host))?;
            Ok((context.step(&[])?, context))
        })
        .await?;
        self.queue(SASL_CALL, &choice(method, Some(ticket.into())));
        // Checking the server's proof needs neither a file nor the KDC.
        let answer = context.step(self.exchange().await?.token()).map_err(gssapi::refusal)?;
        if !context.is_established() {
            Err(RefusalKind::AccessDenied.because("Kerberos: the server did not prove who it is"))?;
        }
        self.queue(SASL_CALL, &Sasl::step(SaslState::Response, answer));
        let offer = self.exchange().await?;
        let level = sasl::agree(gssapi::read_levels(&mut context, offer.token())?, self.protections)?;
        self.queue(SASL_CALL, &Sasl::step(SaslState::Response, gssapi::write_levels(&mut context, level.into())?));
        self.exchange().await?;
        self.protect(gssapi::layer(context, level));
        Ok(())
    }

    async fn ask_for_methods(&mut self) -> Result<Sasl, RpcError> {
        self.queue(SASL_CALL, &Sasl { state: SaslState::Negotiate.into(), ..Default::default() });
        self.exchange().await
    }

    fn protect(&mut self, layer: Option<Layer>) {
        if let Some(layer) = layer {
            frame::protect(self.inbox, self.outbox, Wrapper { layer, client_id: Some(self.client_id.clone()) });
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

fn offered<'a>(offer: &'a Sasl, wanted: &SaslMethod) -> Option<&'a SaslMethod> {
    offer.methods.iter().find(|method| method.method == wanted.method && method.mechanism == wanted.mechanism)
}

fn choice(method: SaslMethod, token: Option<Bytes>) -> Sasl {
    Sasl { state: SaslState::Initiate.into(), token, methods: vec![method] }
}
