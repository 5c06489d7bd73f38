//! The application proxy. Masters serve their pages only to the manager's address, so browsers go through here.
//!
//! Those pages are other people's scripts. They are served from a port of their own, which a browser takes for
//! another site, and the web port only redirects to it.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Router};
use heddle_api::escaped;
use heddle_gate::{PROXY_MARK, Stream, WebError};
use heddle_model::{ApplicationId, ApplicationState, Caller, RefusalKind};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpSocket, lookup_host};

use super::Web;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

/// All that is passed on. Cookies and credentials are not: a browser shares them among all ports of a host.
const REQUEST_HEADERS: [HeaderName; 8] = [
    header::ACCEPT,
    header::ACCEPT_ENCODING,
    header::ACCEPT_LANGUAGE,
    header::CONTENT_TYPE,
    header::IF_MODIFIED_SINCE,
    header::IF_NONE_MATCH,
    header::RANGE,
    header::USER_AGENT,
];

/// Those that describe one connection, and those that would reach beyond the application's own pages.
const DROPPED_REPLY_HEADERS: [&str; 9] = [
    "connection",
    "keep-alive",
    "transfer-encoding",
    "upgrade",
    "set-cookie",
    "strict-transport-security",
    "clear-site-data",
    "service-worker-allowed",
    "access-control-allow-origin",
];

pub(super) fn router(web: Web) -> Router {
    Router::new().fallback(forward).with_state(web)
}

/// One of our ports, under the name by which the browser reached us, which may not be the configured one.
fn origin_asked_for(web: &Web, headers: &HeaderMap, port: u16) -> String {
    let asked = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let host = asked.as_ref().map_or(&*web.address.host, Authority::host);
    web.links.scheme.origin(format_args!("{host}:{port}"))
}

/// On the web port.
pub(super) async fn redirect(State(web): State<Web>, uri: Uri, headers: HeaderMap) -> Redirect {
    let target = uri.path_and_query().map_or("", |target| target.as_str());
    // A master's filter sends those who call it directly to the longer form.
    let target = target.strip_prefix("/proxy/redirect").or(target.strip_prefix("/proxy")).unwrap_or_default();
    Redirect::temporary(&format!("{}/proxy{target}", origin_asked_for(&web, &headers, web.proxy_port)))
}

async fn forward(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> Result<Response, WebError> {
    let (head, body) = request.into_parts();
    let own_pages = origin_asked_for(&web, &head.headers, web.address.port);
    let Some(rest) = head.uri.path().strip_prefix("/proxy/") else {
        // Masters' pages link to the manager's by path alone. Nothing else is sent on, least of all REST.
        let is_page = head.uri.path() == "/" || head.uri.path().starts_with("/cluster");
        let elsewhere =
            || RefusalKind::NotFound.because(format!("this port serves only /proxy/; see {own_pages}")).into();
        return is_page
            .then(|| Redirect::to(&format!("{own_pages}{}", head.uri.path())).into_response())
            .ok_or_else(elsewhere);
    };
    let Some((id, rest)) = rest.split_once('/') else {
        return Ok(Redirect::temporary(&format!("/proxy/{rest}/")).into_response());
    };
    if !matches!(head.method, Method::GET | Method::HEAD | Method::PUT) {
        return Err(WebError::new(StatusCode::METHOD_NOT_ALLOWED, "the proxy passes on only GET, HEAD and PUT"));
    }
    let id: ApplicationId = id.parse()?;
    let report = web.visible_application(&caller, id).await?;
    let registered =
        report.record.current_attempt().address.as_ref().and_then(|address| base_url(&address.tracking_url));
    let query = head.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    let base = match (report.record.state(), registered) {
        (ApplicationState::Running, Some(base)) => base,
        (ApplicationState::Finished, Some(history)) => return Ok(found(&joined(&history.to_string(), rest, &query))),
        _ => return Ok(found(&format!("{own_pages}/cluster/app/{id}"))),
    };
    let mut outgoing = Request::builder().method(&head.method).uri(joined(base.path(), rest, &query));
    for name in REQUEST_HEADERS {
        outgoing = head.headers.get_all(&name).iter().fold(outgoing, |outgoing, value| outgoing.header(&name, value));
    }
    let outgoing = outgoing
        .header(header::HOST, base.authority().map_or("", Authority::as_str))
        .header(header::COOKIE, format!("proxy-user={}", escaped(&caller.user)))
        .header(PROXY_MARK, "1")
        .body(body)
        .map_err(|error| RefusalKind::Invalid.because(error.to_string()))?;
    let mut response = exchange(&web, &base, outgoing).await.map_err(|cause| {
        WebError::new(StatusCode::BAD_GATEWAY, format!("cannot fetch the page of {id} from {base}: {cause}"))
    })?;
    let headers = response.headers_mut();
    DROPPED_REPLY_HEADERS.into_iter().for_each(|name| drop(headers.remove(name)));
    if let Some(location) = headers.get_mut(header::LOCATION)
        && let Some(ours) = location.to_str().ok().and_then(|theirs| relocated(theirs, &base, id))
    {
        *location = ours;
    }
    Ok(response)
}

fn found(location: &str) -> Response {
    (StatusCode::FOUND, [(header::LOCATION, location)]).into_response()
}

/// A master's tracking URL, which may lack a scheme or be a placeholder.
fn base_url(text: &str) -> Option<Uri> {
    let text = Some(text.trim()).filter(|text| !matches!(*text, "" | "N/A"))?;
    let url: Uri = if text.contains("://") { text.parse() } else { format!("http://{text}").parse() }.ok()?;
    matches!(url.scheme_str(), Some("http" | "https")).then_some(url)
}

fn joined(base: &str, rest: &str, query: &str) -> String {
    if rest.is_empty() { format!("{base}{query}") } else { format!("{}/{rest}{query}", base.trim_end_matches('/')) }
}

/// The proxy's address for a place within the application's own pages.
fn relocated(location: &str, base: &Uri, id: ApplicationId) -> Option<HeaderValue> {
    let location: Uri = location.parse().ok()?;
    if location.authority().is_some_and(|authority| Some(authority) != base.authority()) {
        return None;
    }
    let (target, prefix) = (location.path_and_query()?.as_str(), id.proxy_path());
    let rest = target.strip_prefix(&prefix).or(target.strip_prefix(base.path().trim_end_matches('/')))?;
    format!("{prefix}{rest}").try_into().ok()
}

async fn exchange(web: &Web, base: &Uri, request: Request) -> Result<Response, String> {
    let connecting = tokio::time::timeout(CONNECT_TIMEOUT, connect(web, base)).await;
    let stream =
        connecting.map_err(|_| format!("no connection in {CONNECT_TIMEOUT:?}"))?.map_err(|error| error.to_string())?;
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(|error| error.to_string())?;
    // It ends when the reply has been read or dropped.
    tokio::spawn(connection);
    let reply = tokio::time::timeout(REPLY_TIMEOUT, sender.send_request(request)).await;
    Ok(reply.map_err(|_| format!("no answer in {REPLY_TIMEOUT:?}"))?.map_err(|error| error.to_string())?.map(Body::new))
}

async fn connect(web: &Web, base: &Uri) -> std::io::Result<Box<dyn Stream>> {
    let is_secure = base.scheme_str() == Some("https");
    let (host, port) = (base.host().unwrap_or_default(), base.port_u16().unwrap_or(if is_secure { 443 } else { 80 }));
    let source = first_address(&web.address.host, 0).await.ok();
    let target = first_address(host, port).await?;
    if web.engine.gate().is_listening_at(target) {
        return Err(std::io::Error::other("that is one of the manager's own ports"));
    }
    if !may_target(target.ip(), source.is_some_and(|source| source.ip().is_loopback())) {
        return Err(std::io::Error::other(format!("{} is private to the manager's machine", target.ip())));
    }
    let socket = if target.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // The master expects the web address's host. Behind address translation that cannot be bound, and need not be.
    if let Some(source) = source.filter(|source| source.ip().is_loopback() == target.ip().is_loopback()) {
        let _ = socket.bind(source);
    }
    let stream = socket.connect(target).await?;
    if is_secure { web.engine.gate().connect_over_tls(host, stream).await } else { Ok(Box::new(stream)) }
}

async fn first_address(host: &str, port: u16) -> std::io::Result<SocketAddr> {
    let addresses = lookup_host((host.trim_matches(['[', ']']), port)).await?;
    let address = addresses.min_by_key(SocketAddr::is_ipv6).ok_or(std::io::ErrorKind::NotFound)?;
    Ok(SocketAddr::new(address.ip().to_canonical(), port))
}

/// An application chooses the target, so it must not reach what only the manager's machine can: its loopback, unless
/// the whole cluster is there, and link-local addresses, where clouds hand out credentials.
fn may_target(address: IpAddr, cluster_is_on_loopback: bool) -> bool {
    let is_link_local = match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    !is_link_local && !address.is_unspecified() && (cluster_is_on_loopback || !address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redirects_within_an_applications_pages_stay_on_the_proxy() {
        let id = ApplicationId { cluster_timestamp: 1, sequence: 1 };
        for (base, location, expected) in [
            ("driver:4040", "http://driver:4040/jobs/?a=b", Some("/jobs/?a=b")),
            ("http://driver:4040/ui/", "/ui/stages", Some("/stages")),
            ("driver:4040", "/proxy/application_1_0001/jobs/", Some("/jobs/")),
            ("driver:4040", "http://elsewhere/jobs/", None),
        ] {
            let expected = expected.map(|rest| format!("/proxy/{id}{rest}").try_into().unwrap());
            assert_eq!(relocated(location, &base_url(base).unwrap(), id), expected, "{location}");
        }
        assert!(["", "N/A", "javascript://x/alert(1)"].into_iter().all(|text| base_url(text).is_none()));
    }

    #[test]
    fn addresses_private_to_the_managers_machine_are_no_targets() {
        let allowed = |address: &str, on_loopback| may_target(address.parse().unwrap(), on_loopback);
        assert!(allowed("10.0.0.7", false) && allowed("127.0.0.1", true));
        assert!(!allowed("127.0.0.1", false) && !allowed("0.0.0.0", true));
        assert!(!allowed("169.254.7.7", true) && !allowed("fe80::7", true));
    }
}
