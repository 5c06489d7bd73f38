//! Serving HTTP. Every request passes the guards before a handler sees it, and carries its
//! [`Caller`] as an extension.

mod configuration;
mod error;
mod extract;
mod guards;
mod log_level;
mod negotiate;
mod xml;
mod xml_body;

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::{HeaderValue, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use heddle_model::{Caller, RefusalKind, Tally};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tower_service::Service;

pub use self::configuration::configuration_router;
pub use self::error::WebError;
pub use self::extract::{Body, Parameters, Segments};
pub use self::guards::PROXY_MARK;
pub use self::log_level::install_log_control;
pub(crate) use self::negotiate::TokenCheck;
use self::negotiate::Welcome;
pub use self::xml::XmlRoot;
use crate::admission::Evidence;
use crate::{Gate, Peer, audit};

const MOST_CONNECTIONS: usize = 4096;
const MOST_CONNECTIONS_FROM_AN_ADDRESS: usize = 1024;
/// Callers that can only be refused have an allowance of their own, so that they cannot crowd out the others.
const MOST_STRANGERS: usize = 64;
const MOST_HEADER_BYTES: usize = 64 * 1024;
/// How long a client may take over its headers or body, stay idle, or leave a reply unread.
const PATIENCE: Duration = Duration::from_secs(60);

/// Whose content a port serves.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    Heddle,
    Applications,
}

#[derive(Clone)]
struct Site {
    gate: Gate,
    router: Router,
    content: Content,
    admitted: Arc<Semaphore>,
    strangers: Arc<Semaphore>,
    by_address: Tally<IpAddr>,
}

impl Gate {
    /// Serves a daemon's REST API and pages, and `/logLevel`, until `stop` is cancelled.
    pub async fn serve(&self, listener: TcpListener, router: Router, stop: CancellationToken) {
        self.serve_with_own_fallback(listener, with_refusals(router), stop).await;
    }

    /// As [`serve`](Self::serve), for a router that passes other paths on.
    pub async fn serve_with_own_fallback(&self, listener: TcpListener, router: Router, stop: CancellationToken) {
        let router = router.merge(log_level::router(self.clone())).method_not_allowed_fallback(wrong_method);
        self.accept(listener, router, Content::Heddle, stop).await;
    }

    /// Serves applications' own pages, which bring their own scripts and policies, until `stop` is cancelled.
    pub async fn serve_applications(&self, listener: TcpListener, router: Router, stop: CancellationToken) {
        self.accept(listener, router, Content::Applications, stop).await;
    }

    async fn accept(&self, listener: TcpListener, router: Router, content: Content, stop: CancellationToken) {
        let site = Site {
            gate: self.clone(),
            router: router.layer(DefaultBodyLimit::disable()).with_state(()),
            content,
            admitted: Arc::new(Semaphore::new(MOST_CONNECTIONS)),
            strangers: Arc::new(Semaphore::new(MOST_STRANGERS)),
            by_address: Tally::default(),
        };
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                () = stop.cancelled() => return connections.shutdown().await,
                Some(_) = connections.join_next() => {}
                accepted = listener.accept() => match accepted {
                    Ok((stream, _)) => drop(connections.spawn(site.clone().converse(stream))),
                    Err(error) => {
                        // Usually the limit on open files, which only time relieves.
                        tracing::warn!(%error, "cannot accept a web connection");
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                },
            }
        }
    }
}

impl Site {
    async fn converse(self, stream: TcpStream) -> std::io::Result<()> {
        let peer = Peer::of(&stream)?;
        let evidence = Evidence { address: peer.address(), owner: peer.owner().await };
        let allowance = if self.gate.could_admit(evidence) { &self.admitted } else { &self.strangers };
        let of_address = self.by_address.enter(evidence.address, MOST_CONNECTIONS_FROM_AN_ADDRESS);
        let Some(_places) = of_address.and_then(|place| Some((place, allowance.try_acquire().ok()?))) else {
            let reply = b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\n\r\ntoo many connections\n";
            return tokio::io::AsyncWriteExt::write_all(&mut { stream }, reply).await;
        };
        stream.set_nodelay(true)?;
        rustix::net::sockopt::set_socket_keepalive(&stream, true)?;
        #[cfg(target_os = "linux")]
        rustix::net::sockopt::set_tcp_user_timeout(&stream, PATIENCE.as_millis() as u32)?;
        let stream = tokio::time::timeout(PATIENCE, self.gate.0.tls.accept(stream)).await??;
        let service = hyper::service::service_fn(|request: Request<_>| async {
            Ok::<_, Infallible>(self.answer(request.map(axum::body::Body::new), peer, evidence).await)
        });
        hyper::server::conn::http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(PATIENCE)
            .max_header_size(MOST_HEADER_BYTES)
            .serve_connection(TokioIo::new(stream), service)
            .await
            .map_err(std::io::Error::other)
    }

    async fn answer(&self, mut request: Request, peer: Peer, evidence: Evidence) -> Response {
        request.extensions_mut().insert(peer);
        if self.content == Content::Heddle {
            drop_trailing_slash(request.uri_mut());
        }
        let mut response = self.route(request, evidence).await;
        if self.content == Content::Heddle {
            // Logs and diagnostics are users' text: a browser must never run them, nor show them inside another site.
            let policy = "default-src 'self'; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'";
            let headers = response.headers_mut();
            headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(policy));
            headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
            headers.insert("cross-origin-resource-policy", HeaderValue::from_static("same-origin"));
            headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-cache"));
        }
        response
    }

    /// Takes a request past the guards to its handler, and records it if either denies it.
    async fn route(&self, request: Request, evidence: Evidence) -> Response {
        let (method, uri, address) = (request.method().clone(), request.uri().clone(), Some(evidence.address));
        let as_xml = self.content == Content::Heddle
            && uri.path().starts_with("/ws/v1/")
            && xml::is_preferred(request.headers());
        let in_wanted_form = async |response| if as_xml { xml::convert(response).await } else { response };
        let (user, response) = match guards::pass(&self.gate, request, evidence).await {
            Ok(mut request) => {
                let caller = request.extensions_mut().get_mut::<Caller>().expect("the guards name the caller");
                caller.address = address;
                let (caller, welcome) = (caller.clone(), request.extensions_mut().remove::<Welcome>());
                let answer = async { in_wanted_form(self.router.clone().call(request).await.into_response()).await };
                let response = self.gate.paced(&caller, answer).await;
                (Some(caller.user), (welcome.unwrap_or_default().0, response).into_response())
            }
            Err(error) => (None, in_wanted_form(error.into_response()).await),
        };
        if let Some(WebError { status: StatusCode::FORBIDDEN, message, .. }) = response.extensions().get() {
            // The query may hold a token.
            audit::refused(user.as_deref(), address, &format!("{method} {}", uri.path()), message);
        }
        response
    }
}

/// Answers what `router` does not serve with errors of the usual shape.
pub fn with_refusals(router: Router) -> Router {
    let not_found = |uri: Uri| async move {
        WebError::from(RefusalKind::NotFound.because(format!("nothing is served at {}", uri.path())))
    };
    router.fallback(not_found).method_not_allowed_fallback(wrong_method)
}

async fn wrong_method(method: Method, uri: Uri) -> Result<(), WebError> {
    // Hadoop's clients log in with `OPTIONS` before each call over HTTPS, and want 200 for it.
    if method == Method::OPTIONS {
        return Ok(());
    }
    Err(WebError::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} does not take {method}", uri.path())))
}

/// YARN's REST API takes `/ws/v1/cluster/apps/` for `/ws/v1/cluster/apps`, and scripts rely on it.
fn drop_trailing_slash(uri: &mut Uri) {
    if let Some(path) = uri.path().strip_suffix('/').filter(|path| path.starts_with("/ws/"))
        && let Ok(shorter) = format!("{path}?{}", uri.query().unwrap_or_default()).parse()
    {
        *uri = shorter;
    }
}
