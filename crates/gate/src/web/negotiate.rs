//! Web callers under Kerberos. Each shows a delegation token, a ticket (SPNEGO, RFC 4559), or the cookie that it got for
//! a ticket.

use std::pin::Pin;
use std::time::SystemTime;

use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, header};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use heddle_model::{Caller, Refusal, RefusalKind, Scheme, Timestamp, escaped};
use heddle_wire::messages::Token;
use heddle_wire::sasl::gssapi::with_kerberos;
use heddle_wire::token::{Key, read_delegation};

use super::WebError;
use crate::Gate;
use crate::admission::denied;

const TOKEN_HEADERS: [&str; 2] = ["x-hadoop-delegation-token", "hadoop-yarn-auth-delegation-token"];
/// Hadoop's web clients look for this name, and for the fields of [`cookie`].
const COOKIE: &str = "hadoop.auth";

/// Says whether one of the manager's delegation tokens, shown in a request for this target, is good.
pub(crate) type TokenCheck =
    Box<dyn Fn(Token, Uri) -> Pin<Box<dyn Future<Output = Result<(), WebError>> + Send>> + Send + Sync>;

/// The headers that the reply owes a caller for its ticket.
#[derive(Clone, Default)]
pub(super) struct Welcome(pub HeaderMap);

impl Gate {
    /// From now on the web ports take the delegation tokens that `check` passes. A daemon has one check for good.
    pub fn check_tokens_with<Check>(&self, check: impl Fn(Token, Uri) -> Check + Send + Sync + 'static)
    where
        Check: Future<Output = Result<(), WebError>> + Send + 'static,
    {
        self.0.token_check.get_or_init(|| Box::new(move |token, uri| Box::pin(check(token, uri))));
    }
}

/// Finds the caller, and leaves a [`Welcome`] in the request.
pub(super) async fn identify(gate: &Gate, head: &mut Parts) -> Result<Caller, WebError> {
    let (settings, realm, now) = (gate.settings(), gate.realm()?, Timestamp::from(SystemTime::now()));
    let mut welcome = HeaderMap::new();
    let caller = if let Some(text) = TOKEN_HEADERS.iter().find_map(|name| head.headers.get(*name)) {
        by_token(gate, Token::from_text(text.as_bytes())?, head.uri.clone()).await?
    } else if let Some(ticket) = ticket_in(&head.headers)? {
        let (principal, proof) = accept(gate, ticket).await?;
        let user = gate.user_of(&principal)?;
        let cookie = cookie(&realm.cookie_key, &user, now + settings.kerberos.cookie_life);
        let secure = if settings.tls.scheme == Scheme::Https { "; Secure" } else { "" };
        let value = |text: String| HeaderValue::try_from(text).expect("it is escaped or in base64");
        let set_cookie = format!("{COOKIE}=\"{cookie}\"; Path=/; HttpOnly; SameSite=Lax{secure}");
        welcome.insert(header::SET_COOKIE, value(set_cookie));
        if !proof.is_empty() {
            welcome.insert(header::WWW_AUTHENTICATE, value(format!("Negotiate {}", BASE64_STANDARD.encode(proof))));
        }
        gate.caller(&user).await
    } else if let Some(user) = cookies(&head.headers).find_map(|text| cookie_user(&realm.cookie_key, text, now)) {
        gate.caller(&user).await
    } else if head.method == Method::GET && settings.kerberos.open_paths.iter().any(|path| path == head.uri.path()) {
        Caller { lacks_ticket: true, ..gate.caller(&settings.static_web_user).await }
    } else {
        let message = "this cluster requires Kerberos: run kinit, and call with SPNEGO (curl --negotiate -u :)";
        return Err(WebError::new(StatusCode::UNAUTHORIZED, message));
    };
    head.extensions.insert(Welcome(welcome));
    Ok(caller)
}

async fn by_token(gate: &Gate, token: Token, uri: Uri) -> Result<Caller, WebError> {
    let owner = read_delegation(&token.identifier)?.owner;
    let check = gate.0.token_check.get().ok_or_else(|| RefusalKind::Unavailable.because("the daemon is starting"))?;
    check(token, uri).await?;
    Ok(Caller { lacks_ticket: true, ..gate.caller(&owner).await })
}

fn ticket_in(headers: &HeaderMap) -> Result<Option<Vec<u8>>, Refusal> {
    let words = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let ticket = words.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("Negotiate"));
    let decoded = ticket.map(|(_, ticket)| BASE64_STANDARD.decode(ticket.trim())).transpose();
    decoded
        .map_err(|_| RefusalKind::Invalid.because("what follows Negotiate in the Authorization header is not base64"))
}

/// Gives the caller's principal, and this server's proof for it.
async fn accept(gate: &Gate, ticket: Vec<u8>) -> Result<(String, Vec<u8>), Refusal> {
    let keytab = gate.realm()?.web_keytab.clone();
    let (proof, context) = with_kerberos(move || {
        let mut context = keytab.web_acceptor()?;
        Ok((context.step(&ticket)?, context))
    })
    .await?;
    let principal =
        context.caller().ok_or_else(|| denied("the request holds no Kerberos ticket; run kinit".to_owned()))?;
    Ok((principal.to_owned(), proof))
}

fn cookie(key: &Key, user: &str, expiry: Timestamp) -> String {
    let claim = format!("u={0}&p={0}&t=kerberos&e={1}", escaped(user), expiry.0);
    format!("{claim}&s={}", BASE64_URL_SAFE_NO_PAD.encode(key.sign(claim.as_bytes()).as_bytes()))
}

fn cookies(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let all =
        headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok()).flat_map(|line| line.split(';'));
    all.filter_map(|pair| Some(pair.trim().strip_prefix(COOKIE)?.strip_prefix('=')?.trim_matches('"')))
}

fn cookie_user(key: &Key, cookie: &str, now: Timestamp) -> Option<String> {
    let (claim, signature) = cookie.rsplit_once("&s=")?;
    let field =
        |wanted| form_urlencoded::parse(claim.as_bytes()).find(|(name, _)| *name == wanted).map(|(_, value)| value);
    let is_good = key.verifies(claim.as_bytes(), &BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?)
        && now < Timestamp(field("e")?.parse().ok()?);
    is_good.then_some(field("u")?.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_is_good_only_unchanged_in_time_and_where_it_was_made() {
        let (key, user) = (Key::random(), "a+d&e=9; \"a");
        let made = cookie(&key, user, Timestamp(5));
        assert_eq!(cookie_user(&key, &made, Timestamp(4)).unwrap(), user);
        assert_eq!(cookie_user(&key, &made, Timestamp(5)), None);
        assert_eq!(cookie_user(&key, &made.replace("e=5", "e=9"), Timestamp(4)), None);
        assert_eq!(cookie_user(&Key::random(), &made, Timestamp(4)), None);
    }
}
