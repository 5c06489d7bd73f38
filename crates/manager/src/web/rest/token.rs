//! The manager's delegation tokens.

use axum::Extension;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use heddle_api::cluster::{RenewalReply, TokenBody, TokenReply};
use heddle_gate::{Body, WebError};
use heddle_model::{Caller, Refusal, RefusalKind};
use heddle_wire::messages::Token;
use heddle_wire::token::{DELEGATION_KIND, delegation_token};

use super::rooted;
use crate::web::Web;

/// Holds the token to renew or cancel, which a URL would leave in logs.
const HEADER: &str = "Hadoop-YARN-RM-Delegation-Token";
const ROOT: &str = "delegation-token";

pub(super) async fn issue(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Body(body): Body<TokenBody>,
) -> Result<Response, WebError> {
    let record = web.engine.issue_token(&caller, &body.renewer).await?;
    let reply = TokenReply {
        token: delegation_token(&record).to_text(),
        renewer: record.delegation.renewer.clone(),
        owner: record.delegation.owner.clone(),
        kind: DELEGATION_KIND,
        expiration_time: record.expires_at.0,
        max_validity: record.delegation.ends_at.0,
    };
    Ok(rooted(ROOT, reply))
}

pub(super) async fn renew(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
) -> Result<Response, WebError> {
    web.engine.require_ticket(&caller)?;
    let expiry = web.engine.renew_token(&caller, &named(&headers)?).await?;
    Ok(rooted(ROOT, RenewalReply { expiration_time: expiry.0 }))
}

pub(super) async fn cancel(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
) -> Result<(), WebError> {
    web.engine.require_ticket(&caller)?;
    Ok(web.engine.cancel_token(&caller, &named(&headers)?).await?)
}

fn named(headers: &HeaderMap) -> Result<Token, Refusal> {
    let missing = || RefusalKind::Invalid.because(format!("give the token in the header {HEADER}"));
    Token::from_text(headers.get(HEADER).ok_or_else(missing)?.as_bytes())
}
