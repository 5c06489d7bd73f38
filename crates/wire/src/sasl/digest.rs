//! DIGEST-MD5 (RFC 2831) as Hadoop uses it: the user name is a token's identifier and the password its password,
//! both as base64 text. Each side proves that it knows the password, which never travels.

use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use heddle_model::settings::{Protection, Protections};
use heddle_model::{Refusal, RefusalKind};
use hmac::digest::CtOutput;
use md5::{Digest, Md5};

use super::digest_layer::{DigestLayer, TO_CLIENT, TO_SERVER};
use super::{DEFAULT_NAME, Layer, agree};
use crate::messages::{SaslMethod, Token};
use crate::token::Password;

const CIPHER: &str = "3des";
const NONCE_COUNT: &str = "00000001";
const URI: &str = "/default";

/// The server's half of one exchange.
pub struct Challenge {
    nonce: String,
    offered: Protections,
}

impl Challenge {
    pub fn new(offered: Protections) -> Self {
        Self { nonce: nonce(), offered }
    }

    pub fn to_bytes(&self) -> Bytes {
        let (nonce, levels) = (&self.nonce, Vec::from_iter(self.offered.iter().map(name_of)).join(","));
        let cipher = cipher_directive(self.offered);
        format!(r#"realm="{DEFAULT_NAME}",nonce="{nonce}",qop="{levels}",charset=utf-8{cipher},algorithm=md5-sess"#)
            .into()
    }

    /// Gives what `read_token` made of the identifier, the server's own proof, and any protection that was agreed.
    pub fn verify<T>(
        self,
        answer: &[u8],
        read_token: impl FnOnce(&[u8]) -> Result<(T, Password), Refusal>,
    ) -> Result<(T, Bytes, Option<Layer>), Refusal> {
        let answer = Directives::parse(answer)?;
        let level = answer.agree(|chosen| agree(self.offered, chosen))?;
        for (name, expected) in [("nonce", &*self.nonce), ("nc", NONCE_COUNT), ("digest-uri", URI)] {
            if answer.get(name)? != expected {
                return Err(malformed(&format!("its {name} is not the one that was offered")));
            }
        }
        let user = answer.get("username")?;
        let identifier = BASE64_STANDARD.decode(user).map_err(|_| malformed("its username is not base64"))?;
        let (token, password) = read_token(&identifier)?;
        let secret = Secret::new(user, DEFAULT_NAME, password.as_bytes(), [&self.nonce, answer.get("cnonce")?], level);
        if !is_digest(answer.get("response")?, secret.digest(CLIENT)) {
            return Err(RefusalKind::InvalidToken.because("the token's password is wrong"));
        }
        Ok((token, format!("rspauth={}", hex(&secret.digest(SERVER))).into(), secret.layer([TO_CLIENT, TO_SERVER])))
    }
}

/// The client's half of one exchange.
pub struct Answer {
    text: Bytes,
    proof: [u8; 16],
    layer: Option<Layer>,
}

impl Answer {
    pub fn new(offer: &SaslMethod, token: &Token, wanted: Protections) -> Result<Self, Refusal> {
        let challenge = Directives::parse(offer.challenge())?;
        let level = challenge.agree(|offered| agree(offered, wanted))?;
        let (user, client_nonce) = (BASE64_STANDARD.encode(&token.identifier), nonce());
        let (realm, nonce) = (challenge.find("realm").unwrap_or(DEFAULT_NAME), challenge.get("nonce")?);
        let secret = Secret::new(&user, realm, &token.password, [nonce, &client_nonce], level);
        let text = format!(
            "charset=utf-8,username=\"{user}\",realm=\"{realm}\",nonce=\"{nonce}\",nc={NONCE_COUNT},\
             cnonce=\"{client_nonce}\",digest-uri=\"{URI}\",maxbuf=65536,response={},qop={}{}",
            hex(&secret.digest(CLIENT)),
            name_of(level),
            cipher_directive(level.into()),
        );
        Ok(Self { text: text.into(), proof: secret.digest(SERVER), layer: secret.layer([TO_SERVER, TO_CLIENT]) })
    }

    pub fn to_bytes(&self) -> Bytes {
        self.text.clone()
    }

    /// Gives any protection that was agreed.
    pub fn check_proof(&self, proof: &[u8]) -> Result<Option<Layer>, Refusal> {
        if is_digest(Directives::parse(proof)?.get("rspauth")?, self.proof) {
            return Ok(self.layer.clone());
        }
        Err(RefusalKind::InvalidToken.because("the server did not prove that it knows the token"))
    }
}

fn name_of(level: Protection) -> &'static str {
    match level {
        Protection::Authentication => "auth",
        Protection::Integrity => "auth-int",
        Protection::Privacy => "auth-conf",
    }
}

fn cipher_directive(levels: Protections) -> String {
    if levels.contains(Protection::Privacy) { format!(",cipher=\"{CIPHER}\"") } else { String::new() }
}

/// What each side puts before the URI, so that neither's digest can stand for the other's.
const CLIENT: &str = "AUTHENTICATE";
const SERVER: &str = "";
/// What follows the URI when messages are protected.
const NO_BODY: &str = "00000000000000000000000000000000";

/// The RFC's H(A1), from which both digests and the keys of the protection follow.
struct Secret<'a> {
    session: [u8; 16],
    /// The server's, then the client's.
    nonces: [&'a str; 2],
    level: Protection,
}

impl<'a> Secret<'a> {
    fn new(user: &str, realm: &str, password: &[u8], nonces: [&'a str; 2], level: Protection) -> Self {
        let credentials = hash([user, realm, &BASE64_STANDARD.encode(password)]);
        Self { session: hash([&credentials, nonces[0].as_bytes(), nonces[1].as_bytes()]), nonces, level }
    }

    fn digest(&self, side: &str) -> [u8; 16] {
        let request =
            if self.level == Protection::Authentication { hash([side, URI]) } else { hash([side, URI, NO_BODY]) };
        hash([&hex(&self.session), self.nonces[0], NONCE_COUNT, self.nonces[1], name_of(self.level), &hex(&request)])
    }

    /// `directions` are those of sending and of receiving.
    fn layer(&self, directions: [&str; 2]) -> Option<Layer> {
        let layer = || DigestLayer::new(&self.session, directions, self.level == Protection::Privacy);
        (self.level != Protection::Authentication).then(|| Arc::new(Mutex::new(layer())) as Layer)
    }
}

/// The MD5 of the parts with colons between them.
fn hash<const N: usize>(parts: [impl AsRef<[u8]>; N]) -> [u8; 16] {
    let mut hasher = Md5::new();
    for (index, part) in parts.iter().enumerate() {
        hasher.update(if index == 0 { "" } else { ":" });
        hasher.update(part);
    }
    hasher.finalize().into()
}

fn hex(digest: &[u8; 16]) -> String {
    format!("{:032x}", u128::from_be_bytes(*digest))
}

/// Compares in constant time.
fn is_digest(text: &str, expected: [u8; 16]) -> bool {
    let comparable = |digest: [u8; 16]| CtOutput::<Md5>::new(digest.into());
    u128::from_str_radix(text, 16).is_ok_and(|given| comparable(given.to_be_bytes()) == comparable(expected))
}

fn nonce() -> String {
    BASE64_STANDARD.encode(crate::random::<24>())
}

fn malformed(cause: &str) -> Refusal {
    RefusalKind::InvalidToken.because(format!("bad DIGEST-MD5 message: {cause}"))
}

/// `name=value,name="value"`. Hadoop's values never need escapes, so none are read.
struct Directives<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Directives<'a> {
    fn parse(bytes: &'a [u8]) -> Result<Self, Refusal> {
        let mut rest = str::from_utf8(bytes).map_err(|_| malformed("it is not UTF-8"))?;
        let mut directives = Vec::with_capacity(12);
        loop {
            rest = rest.trim_start_matches([',', ' ', '\t', '\r', '\n']);
            if rest.is_empty() {
                return Ok(Self(directives));
            }
            let (name, tail) = rest.split_once('=').ok_or_else(|| malformed("a directive has no value"))?;
            let value;
            (value, rest) = match tail.trim_start().strip_prefix('"') {
                Some(quoted) => quoted.split_once('"').ok_or_else(|| malformed("a quote is not closed"))?,
                None => tail.split_once(',').unwrap_or((tail, "")),
            };
            directives.push((name.trim_end(), value.trim()));
        }
    }

    fn find(&self, wanted: &str) -> Option<&'a str> {
        self.0.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| *value)
    }

    /// The level that `pick` makes of those in the message.
    fn agree(&self, pick: impl FnOnce(Protections) -> Result<Protection, Refusal>) -> Result<Protection, Refusal> {
        let lists = |list: &str, wanted| list.split(',').any(|item| item.trim() == wanted);
        let named = self.find("qop").unwrap_or(name_of(Protection::Authentication));
        let level = pick(Protections::ALL.iter().filter(|level| lists(named, name_of(*level))).collect())?;
        if level == Protection::Privacy && !lists(self.get("cipher")?, CIPHER) {
            return Err(malformed(&format!("it lacks the cipher {CIPHER}, the only one that Heddle has")));
        }
        Ok(level)
    }

    fn get(&self, name: &str) -> Result<&'a str, Refusal> {
        self.find(name).ok_or_else(|| malformed(&format!("it has no {name}")))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::token::Key;

    fn key() -> Key {
        Key::new(7, b"kkkkkkkk")
    }

    fn sign(identifier: &[u8]) -> Result<(Vec<u8>, Password), Refusal> {
        Ok((identifier.to_vec(), key().sign(identifier)))
    }

    #[test]
    fn the_answer_of_a_java_client_is_accepted_for_its_own_nonce_only() {
        let nonce = "lA9TIxpsOjwhyaMclwkK4/1XUoXDKu1THb7syUKs";
        let answer = format!(
            "charset=utf-8,username=\"Cg0KCQgBEIDQlf+8MRABEAc=\",realm=\"default\",nonce=\"{nonce}\",nc=00000001,\
             cnonce=\"Iu/z2E9cHpnMCemHrhOVSHYOF/oYYLgDzC5jcQf7\",digest-uri=\"/default\",maxbuf=65536,\
             response=15afc34f41b7066cae9f5f3eaac7d131,qop=auth"
        );
        let verify = |challenge: Challenge| challenge.verify(answer.as_bytes(), sign).map(drop);
        verify(Challenge { nonce: nonce.to_owned(), offered: Protections::ALL }).unwrap();
        let weaker = verify(Challenge { nonce: nonce.to_owned(), offered: Protection::Privacy.into() }).unwrap_err();
        assert!(weaker.message.contains("hadoop.rpc.protection"), "{weaker}");
        let replayed = verify(Challenge::new(Protections::ALL)).unwrap_err();
        assert!(replayed.message.contains("nonce"), "{replayed}");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn both_sides_agree_exactly_when_the_password_is_right(identifier: Vec<u8>, right: bool, levels in 1..8u8) {
            let password = if right { key().sign(&identifier).as_bytes().to_vec() } else { identifier.clone() };
            let token = Token { identifier: identifier.clone().into(), password: password.into(), ..Token::default() };
            let challenge = Challenge::new(Protections::from_bits(levels));
            let offer = crate::sasl::token_method(Some(challenge.to_bytes()));
            let answer = Answer::new(&offer, &token, Protections::ALL).unwrap();
            let verified = challenge.verify(&answer.to_bytes(), sign);
            prop_assert_eq!(verified.is_ok(), right);
            if let Ok((read, proof, layer)) = verified {
                prop_assert_eq!(read, identifier);
                prop_assert_eq!([answer.check_proof(&proof).unwrap().is_some(), layer.is_some()], [levels > 1; 2]);
                prop_assert!(answer.check_proof(b"rspauth=15afc34f41b7066cae9f5f3eaac7d131").is_err());
            }
        }

        #[test]
        fn noise_is_refused(noise in r#"(nonce|nc|username|response|[=,"\\ é0a])*"#) {
            prop_assert!(Challenge::new(Protections::ALL).verify(noise.as_bytes(), sign).is_err());
        }
    }
}
