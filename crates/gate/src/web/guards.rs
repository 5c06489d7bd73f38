//! What a request must pass. Browsers run strangers' scripts on trusted machines, so coming from a trusted socket is
//! not enough.

use std::net::IpAddr;

use axum::extract::{Query, Request};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode, header};
use heddle_model::{Caller, Refusal, RefusalKind};
use http_body_util::LengthLimitError;
use hyper::body::Body;
use serde::Deserialize;

use super::{PATIENCE, WebError, negotiate};
use crate::admission::{Evidence, denied};
use crate::{Gate, Peer, Port};

/// A header on every request that Heddle makes to an address that a user chose. No Heddle web port serves one.
pub const PROXY_MARK: &str = "x-heddle-proxied";

const MOST_BODY_BYTES: usize = 8 * 1024 * 1024;
const FORWARDING_HEADERS: [&str; 6] =
    ["forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip"];

#[derive(Deserialize)]
struct Claim {
    #[serde(rename = "user.name")]
    user: Option<String>,
    #[serde(rename = "doAs", alias = "doas")]
    acts_for: Option<String>,
}

/// The request with its caller attached and its body read.
pub(super) async fn pass(gate: &Gate, request: Request, evidence: Evidence) -> Result<Request, WebError> {
    let (mut head, body) = request.into_parts();
    if head.headers.contains_key(PROXY_MARK) {
        return Err(denied("Heddle's own ports cannot be reached through its proxy or probes".to_owned()).into());
    }
    check_host(gate, &head.headers)?;
    check_site(&head.method, &head.headers)?;
    let Query(claim) = Query::<Claim>::try_from_uri(&head.uri)
        .map_err(|rejection| RefusalKind::Invalid.because(rejection.body_text()))?;
    let mut caller = if gate.has_kerberos() {
        negotiate::identify(gate, &mut head).await?
    } else {
        believe(gate, &head.headers, evidence, claim.user.as_deref()).await?
    };
    if let Some(user) = claim.acts_for.filter(|user| **user != *caller.user) {
        if caller.lacks_ticket {
            return Err(denied("only a caller with a Kerberos ticket may act for another".to_owned()).into());
        }
        let peer = *head.extensions.get::<Peer>().expect("the server names the peer");
        caller = gate.act_for(&caller, peer, &user).await?;
    }
    head.extensions.insert(caller);
    Ok(Request::from_parts(head, read_body(body).await?))
}

async fn believe(
    gate: &Gate,
    headers: &HeaderMap,
    mut evidence: Evidence,
    name: Option<&str>,
) -> Result<Caller, Refusal> {
    // The socket of a forwarded request is the forwarder's, and says nothing of who sent it.
    let is_forwarded = FORWARDING_HEADERS.iter().any(|name| headers.contains_key(*name));
    evidence.owner = evidence.owner.filter(|_| !is_forwarded);
    gate.admit_on(Port::Client, evidence, name).await.map_err(|mut refusal| {
        if is_forwarded {
            refusal.message.push_str(" (a forwarded request is never trusted as local)");
        }
        refusal
    })
}

/// A stranger's domain can be made to resolve to this machine, which would make its scripts same-origin.
fn check_host(gate: &Gate, headers: &HeaderMap) -> Result<(), Refusal> {
    let Some(value) = headers.get(header::HOST) else { return Ok(()) };
    let authority = Authority::try_from(value.as_bytes())
        .map_err(|_| RefusalKind::Invalid.because("the Host header is not a host and port"))?;
    let host = authority.host().trim_matches(['[', ']']).trim_end_matches('.');
    if host.parse::<IpAddr>().is_ok() || gate.answers_to(host) {
        return Ok(());
    }
    Err(denied(format!(
        "this daemon does not answer to the name {host}; if it should, list it in heddle.web.host-names"
    )))
}

/// Another site may link here and nothing more. Another port of this host is another site.
fn check_site(method: &Method, headers: &HeaderMap) -> Result<(), Refusal> {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let is_allowed = match (text("sec-fetch-site"), text("origin")) {
        (Some("same-origin" | "none"), _) | (None, None) => true,
        (Some(_), _) => method == Method::GET && text("sec-fetch-dest") == Some("document"),
        // Browsers send `Sec-Fetch-Site` only to loopback and over TLS.
        (None, Some(origin)) => origin.split_once("://").is_some_and(|(_, site)| Some(site) == text("host")),
    };
    is_allowed.then_some(()).ok_or_else(|| denied("requests from another site's pages are refused".to_owned()))
}

async fn read_body(body: axum::body::Body) -> Result<axum::body::Body, WebError> {
    let too_large =
        || WebError::new(StatusCode::PAYLOAD_TOO_LARGE, format!("a request body has at most {MOST_BODY_BYTES} bytes"));
    if body.size_hint().lower() > MOST_BODY_BYTES as u64 {
        return Err(too_large());
    }
    match tokio::time::timeout(PATIENCE, axum::body::to_bytes(body, MOST_BODY_BYTES)).await {
        Ok(Ok(bytes)) => Ok(bytes.into()),
        Ok(Err(error)) => match error.into_inner() {
            error if error.is::<LengthLimitError>() => Err(too_large()),
            error => Err(RefusalKind::Invalid.because(format!("cannot read the request body: {error}")).into()),
        },
        Err(_) => Err(WebError::new(StatusCode::REQUEST_TIMEOUT, format!("the request body took over {PATIENCE:?}"))),
    }
}
