//! TLS for the web ports and the shuffle, and for the proxy's calls to applications.

mod identity;
mod store;

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use heddle_model::Scheme;
use heddle_model::settings::{Password, TlsSettings};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig, version};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use self::identity::Identity;
use self::store::Store;
use crate::{Gate, SecretError};

const SERVER_TRUST_KEY: &str = "ssl.server.truststore.location";
const HANDSHAKE_RECORD: u8 = 22;

/// A connection, with or without TLS.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

pub(crate) struct Tls {
    /// As they were at the start: a refresh cannot change what a port speaks.
    settings: TlsSettings,
    web: Option<TlsAcceptor>,
    /// Made when it is first needed, which on most clusters is never.
    connector: OnceLock<TlsConnector>,
}

impl Tls {
    pub(crate) fn new(settings: &TlsSettings) -> Result<Self, SecretError> {
        let web = (settings.scheme == Scheme::Https).then(|| server(settings, None)).transpose()?;
        Ok(Self { settings: settings.clone(), web: web.map(TlsAcceptor::from), connector: OnceLock::new() })
    }

    /// A connection to a web port, after its handshake if there is to be one.
    pub(crate) async fn accept(&self, mut stream: TcpStream) -> io::Result<Box<dyn Stream>> {
        let Some(acceptor) = &self.web else { return Ok(Box::new(stream)) };
        let mut first = [0];
        stream.peek(&mut first).await?;
        if first != [HANDSHAKE_RECORD] {
            // Unread input would reset the connection under the reply.
            stream.try_read(&mut [0; 4096])?;
            stream.write_all(b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\n\r\nthis port speaks HTTPS\n").await?;
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(Box::new(acceptor.accept(stream).await?))
    }
}

impl Gate {
    /// What the web ports speak.
    pub fn scheme(&self) -> Scheme {
        self.0.tls.settings.scheme
    }

    /// `None` if the shuffle is to go in the clear.
    pub fn shuffle_tls(&self) -> Result<Option<Arc<ServerConfig>>, SecretError> {
        let settings = &self.0.tls.settings;
        if !settings.protects_shuffle {
            return Ok(None);
        }
        let clients = || {
            let unset =
                || SecretError::new(SERVER_TRUST_KEY, "is not set, and hadoop.ssl.require.client.cert needs it");
            let path = settings.server_trust_store.as_ref().ok_or_else(unset)?;
            trust_store(SERVER_TRUST_KEY, path, &settings.server_trust_store_password).map(roots)
        };
        server(settings, settings.requires_client_certificate.then(clients).transpose()?).map(Some)
    }

    /// Fails unless [`trusted_certificates`] vouch that the peer is `host`.
    pub async fn connect_over_tls(&self, host: &str, stream: TcpStream) -> io::Result<Box<dyn Stream>> {
        let Tls { settings, connector, .. } = &self.0.tls;
        let connector = match connector.get() {
            Some(connector) => connector,
            None => {
                let trusted = roots(trusted_certificates(settings).map_err(io::Error::other)?);
                let client = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
                let client = client.map_err(io::Error::other)?.with_root_certificates(trusted).with_no_client_auth();
                connector.get_or_init(|| Arc::new(client).into())
            }
        };
        let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).map_err(io::Error::other)?;
        Ok(Box::new(connector.connect(name, stream).await?))
    }
}

/// Those of the clients' trust store, or else of the system.
pub fn trusted_certificates(settings: &TlsSettings) -> Result<Vec<CertificateDer<'static>>, SecretError> {
    match &settings.client_trust_store {
        Some(path) => trust_store("ssl.client.truststore.location", path, &settings.client_trust_store_password),
        None => Ok(rustls_native_certs::load_native_certs().certs),
    }
}

fn trust_store(
    key: &'static str,
    path: &Path,
    password: &Password,
) -> Result<Vec<CertificateDer<'static>>, SecretError> {
    let trusted = Store::open(path, &password.0).and_then(|store| store.trusted());
    trusted.map_err(|problem| SecretError::in_file(key, path, problem))
}

fn roots(certificates: Vec<CertificateDer<'static>>) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    roots
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

/// With `clients`, each client must show a certificate that they vouch for.
fn server(settings: &TlsSettings, clients: Option<RootCertStore>) -> Result<Arc<ServerConfig>, SecretError> {
    let versions = [(settings.versions.has_1_2, &version::TLS12), (settings.versions.has_1_3, &version::TLS13)];
    let versions: Vec<_> = versions.into_iter().filter_map(|(is_on, version)| is_on.then_some(version)).collect();
    let verifier = match clients {
        Some(clients) => WebPkiClientVerifier::builder_with_provider(clients.into(), provider())
            .build()
            .map_err(|problem| SecretError::new(SERVER_TRUST_KEY, format_args!("is of no use: {problem}")))?,
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let builder = ServerConfig::builder_with_provider(provider()).with_protocol_versions(&versions);
    let builder = builder.expect("the provider has both versions").with_client_cert_verifier(verifier);
    Ok(Arc::new(builder.with_cert_resolver(Arc::new(Identity::load(settings)?))))
}
