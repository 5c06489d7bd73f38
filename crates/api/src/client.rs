//! A blocking client for either daemon's web port.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use heddle_model::{ContainerId, Scheme, escaped};
use rustls::pki_types::CertificateDer;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::ResponseExt;
pub use ureq::http::Method;
use ureq::http::{Request, Response, StatusCode, Uri, header};
use ureq::tls::{Certificate, TlsConfig};

use crate::managers::Managers;
use crate::node::RawLogQuery;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// For the whole of a call that is not a stream.
const CALL_TIMEOUT: Duration = Duration::from_secs(120);
/// `heddle run` reads the logs of many short containers at once, and a new connection costs more than such a read.
const MOST_IDLE_CONNECTIONS: usize = 64;
const LONGEST_ERROR_BYTES: u64 = 64 * 1024;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("cannot reach {address} (from {origin}): {cause}")]
    Unreachable { address: Arc<str>, origin: Arc<str>, cause: String },
    /// The daemon's own words.
    #[error("{message}")]
    Refused { status: u16, message: String },
    #[error("{address} (from {origin}) does not answer {path} as Heddle does: {cause}")]
    Unexpected { address: Arc<str>, origin: Arc<str>, path: String, cause: String },
    #[error("{address} is a standby")]
    Standby { address: Arc<str> },
    #[error("no manager is active: {0}")]
    NoLeader(String),
}

impl ClientError {
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Refused { status: 404, .. })
    }
}

/// Clones share their kept-alive connections.
#[derive(Clone)]
pub struct Client {
    agent: ureq::Agent,
    scheme: Scheme,
    address: Arc<str>,
    origin: Arc<str>,
    user: Option<Arc<str>>,
    /// With several managers, calls go to whichever leads.
    managers: Option<Arc<Managers>>,
    /// A daemon has asked for a Kerberos ticket, so later calls bring one unasked.
    shows_ticket: Arc<AtomicBool>,
}

impl Client {
    /// Calls `address` (`host:port`) as `$HADOOP_USER_NAME`, or else as this process's account. `origin` tells the
    /// reader of an error where the address came from.
    pub fn new(address: &str, origin: &str) -> Self {
        let account = || Some(nix::unistd::User::from_uid(nix::unistd::Uid::effective()).ok()??.name);
        let user = std::env::var("HADOOP_USER_NAME").ok().filter(|name| !name.is_empty()).or_else(account);
        Self {
            agent: agent(tls_trusting(&[])),
            scheme: Scheme::Http,
            address: address.into(),
            origin: origin.into(),
            user: user.map(Arc::from),
            managers: None,
            shows_ticket: Arc::default(),
        }
    }

    /// Speaks HTTPS instead, to servers that one of `trusted` vouches for.
    pub fn over_tls(self, trusted: &[CertificateDer<'_>]) -> Self {
        Self { agent: agent(tls_trusting(trusted)), scheme: Scheme::Https, ..self }
    }

    /// Calls whichever of the managers at `addresses` leads. It must be the last step in making a client.
    pub fn following(self, addresses: &[String]) -> Self {
        let each = addresses.iter().map(|address| Self { address: address.as_str().into(), ..self.clone() });
        Self { managers: Some(Managers::new(each.collect())), address: addresses.join(", ").into(), ..self }
    }

    /// A client for the node whose web port the manager gave as `address`.
    pub fn node(&self, address: &str) -> Self {
        let address = address.split_once("://").map_or(address, |(_, bare)| bare).into();
        Self { address, origin: "the manager's list of nodes".into(), managers: None, ..self.clone() }
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    /// The name that this client gives.
    pub fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }

    /// `path` may carry a query. Users' text in it must be [`escaped`].
    pub fn get<Reply: DeserializeOwned>(&self, path: &str) -> Result<Reply, ClientError> {
        self.read(path, self.exchange(Method::GET, path, Vec::new(), Some(CALL_TIMEOUT))?)
    }

    /// Sends `body` as JSON. An empty reply reads as `()`.
    pub fn send<Reply: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<Reply, ClientError> {
        let body = serde_json::to_vec(body).expect("request types have only text for keys");
        self.read(path, self.exchange(method, path, body, Some(CALL_TIMEOUT))?)
    }

    /// The body of a GET as it arrives, for however long it takes.
    pub fn stream(&self, path: &str) -> Result<impl Read + Send + use<>, ClientError> {
        Ok(self.exchange(Method::GET, path, Vec::new(), None)?.into_body().into_reader())
    }

    /// On a node: the bytes of one of a container's logs.
    pub fn log(
        &self,
        container: ContainerId,
        file: &str,
        RawLogQuery { offset, follow }: RawLogQuery,
    ) -> Result<impl Read + Send + use<>, ClientError> {
        self.stream(&format!(
            "/ws/v1/node/containers/{container}/logs/{}/raw?offset={offset}&follow={follow}",
            escaped(file)
        ))
    }

    fn exchange(
        &self,
        method: Method,
        path: &str,
        body: Vec<u8>,
        timeout: Option<Duration>,
    ) -> Result<Response<ureq::Body>, ClientError> {
        if let Some(managers) = &self.managers {
            let call = |leader: &Self| leader.exchange(method.clone(), path, body.clone(), timeout);
            return managers.call(method == Method::GET, call);
        }
        let separator = if path.contains('?') { '&' } else { '?' };
        let claim = self.user.as_ref().map(|user| format!("{separator}user.name={}", escaped(user)));
        let url = format!("{}://{}{path}{}", self.scheme, self.address, claim.unwrap_or_default());
        let url = url.parse().map_err(|error| self.unreachable(&error))?;
        let mut response = self.attempt(&method, &url, &body, timeout)?;
        if response.status() == StatusCode::UNAUTHORIZED && response.headers().contains_key(header::WWW_AUTHENTICATE) {
            self.shows_ticket.store(true, Ordering::Relaxed);
            // A ticket is for one host, and is dropped at a redirect.
            response = self.attempt(&method, response.get_uri(), &body, timeout)?;
        }
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        if status == StatusCode::TEMPORARY_REDIRECT {
            return Err(ClientError::Standby { address: self.address.clone() });
        }
        let details = response.body_mut().with_config().limit(LONGEST_ERROR_BYTES).read_json::<Value>();
        let details = details.unwrap_or_default();
        // The second form is that of YARN's services API.
        match details["RemoteException"]["message"].as_str().or(details["diagnostics"].as_str()) {
            Some(message) => Err(ClientError::Refused { status: status.as_u16(), message: message.to_owned() }),
            None => Err(self.unexpected(path, &status)),
        }
    }

    fn attempt(
        &self,
        method: &Method,
        url: &Uri,
        body: &[u8],
        timeout: Option<Duration>,
    ) -> Result<Response<ureq::Body>, ClientError> {
        let mut request = Request::builder().method(method).uri(url).header("content-type", "application/json");
        if self.shows_ticket.load(Ordering::Relaxed) {
            let host = url.host().unwrap_or_default();
            let ticket = heddle_kerberos::web_token(host).map_err(|cause| ClientError::Refused {
                status: StatusCode::UNAUTHORIZED.as_u16(),
                message: format!("{host} requires a Kerberos ticket, which kinit gets: {cause}"),
            })?;
            request = request.header(header::AUTHORIZATION, format!("Negotiate {}", BASE64_STANDARD.encode(ticket)));
        }
        let request = request.body(body).map_err(|error| self.unreachable(&error))?;
        let request = self.agent.configure_request(request).timeout_global(timeout).build();
        self.agent.run(request).map_err(|error| self.unreachable(&error.into_io()))
    }

    fn read<Reply: DeserializeOwned>(&self, path: &str, response: Response<ureq::Body>) -> Result<Reply, ClientError> {
        let mut body = Vec::new();
        response.into_body().into_reader().read_to_end(&mut body).map_err(|error| self.unreachable(&error))?;
        let parsed = if body.is_empty() { Reply::deserialize(Value::Null) } else { serde_json::from_slice(&body) };
        parsed.map_err(|error| self.unexpected(path, &error))
    }

    fn unreachable(&self, cause: &dyn ToString) -> ClientError {
        ClientError::Unreachable {
            address: self.address.clone(),
            origin: self.origin.clone(),
            cause: cause.to_string(),
        }
    }

    fn unexpected(&self, path: &str, cause: &dyn ToString) -> ClientError {
        let (address, origin) = (self.address.clone(), self.origin.clone());
        ClientError::Unexpected { address, origin, path: path.to_owned(), cause: cause.to_string() }
    }
}

fn agent(tls: TlsConfig) -> ureq::Agent {
    let settings = ureq::Agent::config_builder()
        // A proxy that is meant for the internet cannot reach a cluster, and would hide who is calling.
        .proxy(None)
        .tls_config(tls)
        .http_status_as_error(false)
        .max_redirects(0)
        .max_idle_connections(MOST_IDLE_CONNECTIONS)
        .max_idle_connections_per_host(MOST_IDLE_CONNECTIONS)
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .user_agent(concat!("heddle/", env!("CARGO_PKG_VERSION")))
        .accept("application/json, */*;q=0.5");
    settings.build().into()
}

/// Accepts only servers that one of `trusted` vouches for.
fn tls_trusting(trusted: &[CertificateDer<'_>]) -> TlsConfig {
    let roots: Vec<_> = trusted.iter().map(|certificate| Certificate::from_der(certificate).to_owned()).collect();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    TlsConfig::builder().unversioned_rustls_crypto_provider(provider).root_certs(roots.into()).build()
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    /// What a client makes of one canned reply.
    fn outcome(status: &str, body: &str) -> Result<Value, String> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = Client::new(&listener.local_addr().unwrap().to_string(), "some.key at site.xml:3");
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let (mut stream, _) = listener.accept().unwrap();
                BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
                write!(stream, "HTTP/1.1 {status}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
            });
            client.get("/ws").map_err(|error| error.to_string())
        })
    }

    #[test]
    fn a_refusal_is_the_daemons_words_and_another_server_is_named() {
        assert_eq!(outcome("202 Accepted", ""), Ok(Value::Null));
        assert_eq!(outcome("404 Not Found", r#"{"RemoteException":{"message":"no such"}}"#), Err("no such".to_owned()));
        for (status, body) in [("200 OK", "<html>"), ("502 Bad Gateway", "")] {
            let message = outcome(status, body).unwrap_err();
            assert!(message.contains("(from some.key at site.xml:3) does not answer /ws"), "{message}");
        }
    }
}
