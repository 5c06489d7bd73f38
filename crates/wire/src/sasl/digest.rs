//! DIGEST-MD5 (RFC 2831) as Hadoop uses it: the user name is a token's identifier and the password its password,
//! both as base64 text. Each side proves that it knows the password, which never travels.
//!
//! Only authentication is offered, with no integrity or privacy layer.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use heddle_model::{Refusal, RefusalKind};
use hmac::digest::CtOutput;
use md5::{Digest, Md5};

use super::DEFAULT_NAME;
use crate::messages::{SaslMethod, Token};
use crate::token::Password;

const PROTECTION: &str = "auth";
const NONCE_COUNT: &str = "00000001";
const URI: &str = "/default";

/// The server's half of one exchange.
pub struct Challenge {
    nonce: String,
}

impl Challenge {
    pub fn new() -> Self {
        Self { nonce: nonce() }
    }

    pub fn to_bytes(&self) -> Bytes {
        let nonce = &self.nonce;
        format!(r#"realm="{DEFAULT_NAME}",nonce="{nonce}",qop="{PROTECTION}",charset=utf-8,algorithm=md5-sess"#).into()
    }

    /// Gives what `read_token` made of the identifier, and the server's own proof.
    pub fn verify<T>(
        self,
        answer: &[u8],
        read_token: impl FnOnce(&[u8]) -> Result<(T, Password), Refusal>,
    ) -> Result<(T, Bytes), Refusal> {
        let answer = Directives::parse(answer)?;
        let protection = answer.find("qop").unwrap_or(PROTECTION);
        for (name, given, expected) in [
            ("nonce", answer.get("nonce")?, &*self.nonce),
            ("nc", answer.get("nc")?, NONCE_COUNT),
            ("digest-uri", answer.get("digest-uri")?, URI),
            ("qop", protection, PROTECTION),
        ] {
            if given != expected {
                return Err(malformed(&format!("its {name} is not the one that was offered")));
            }
        }
        let user = answer.get("username")?;
        let identifier = BASE64_STANDARD.decode(user).map_err(|_| malformed("its username is not base64"))?;
        let (token, password) = read_token(&identifier)?;
        let secret = Secret::new(user, DEFAULT_NAME, password.as_bytes(), &self.nonce, answer.get("cnonce")?);
        if !is_digest(answer.get("response")?, secret.digest(CLIENT)) {
            return Err(RefusalKind::InvalidToken.because("the token's password is wrong"));
        }
        Ok((token, format!("rspauth={}", hex(&secret.digest(SERVER))).into()))
    }
}

/// The client's half of one exchange.
pub struct Answer {
    text: Bytes,
    proof: [u8; 16],
}

impl Answer {
    pub fn new(offer: &SaslMethod, token: &Token) -> Result<Self, Refusal> {
        let challenge = Directives::parse(offer.challenge())?;
        if !challenge.find("qop").unwrap_or(PROTECTION).split(',').any(|offered| offered.trim() == PROTECTION) {
            let message = "the server demands RPC integrity or privacy (hadoop.rpc.protection), which is not supported";
            return Err(RefusalKind::Unsupported.because(message));
        }
        let (user, client_nonce) = (BASE64_STANDARD.encode(&token.identifier), nonce());
        let (realm, nonce) = (challenge.find("realm").unwrap_or(DEFAULT_NAME), challenge.get("nonce")?);
        let secret = Secret::new(&user, realm, &token.password, nonce, &client_nonce);
        let text = format!(
            "charset=utf-8,username=\"{user}\",realm=\"{realm}\",nonce=\"{nonce}\",nc={NONCE_COUNT},\
             cnonce=\"{client_nonce}\",digest-uri=\"{URI}\",maxbuf=65536,response={},qop={PROTECTION}",
            hex(&secret.digest(CLIENT)),
        );
        Ok(Self { text: text.into(), proof: secret.digest(SERVER) })
    }

    pub fn to_bytes(&self) -> Bytes {
        self.text.clone()
    }

    pub fn check_proof(&self, proof: &[u8]) -> Result<(), Refusal> {
        if is_digest(Directives::parse(proof)?.get("rspauth")?, self.proof) {
            return Ok(());
        }
        Err(RefusalKind::InvalidToken.because("the server did not prove that it knows the token"))
    }
}

/// What each side puts before the URI, so that neither's digest can stand for the other's.
const CLIENT: &str = "AUTHENTICATE";
const SERVER: &str = "";

/// The RFC's H(A1), from which both digests follow, as would the keys of a protection layer.
struct Secret<'a> {
    session: [u8; 16],
    nonce: &'a str,
    client_nonce: &'a str,
}

impl<'a> Secret<'a> {
    fn new(user: &str, realm: &str, password: &[u8], nonce: &'a str, client_nonce: &'a str) -> Self {
        let credentials = hash([user, realm, &BASE64_STANDARD.encode(password)]);
        Self { session: hash([&credentials, nonce.as_bytes(), client_nonce.as_bytes()]), nonce, client_nonce }
    }

    fn digest(&self, side: &str) -> [u8; 16] {
        let (session, request) = (hex(&self.session), hex(&hash([side, URI])));
        hash([&session, self.nonce, NONCE_COUNT, self.client_nonce, PROTECTION, &request])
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
        Challenge { nonce: nonce.to_owned() }.verify(answer.as_bytes(), sign).unwrap();
        let replayed = Challenge::new().verify(answer.as_bytes(), sign).unwrap_err();
        assert!(replayed.message.contains("nonce"), "{replayed}");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn both_sides_agree_exactly_when_the_password_is_right(identifier: Vec<u8>, right: bool) {
            let password = if right { key().sign(&identifier).as_bytes().to_vec() } else { identifier.clone() };
            let token = Token { identifier: identifier.clone().into(), password: password.into(), ..Token::default() };
            let challenge = Challenge::new();
            let answer = Answer::new(&crate::sasl::token_method(Some(challenge.to_bytes())), &token).unwrap();
            let verified = challenge.verify(&answer.to_bytes(), sign);
            prop_assert_eq!(verified.is_ok(), right);
            if let Ok((read, proof)) = verified {
                prop_assert_eq!(read, identifier);
                prop_assert!(answer.check_proof(&proof).is_ok());
                prop_assert!(answer.check_proof(b"rspauth=15afc34f41b7066cae9f5f3eaac7d131").is_err());
            }
        }

        #[test]
        fn noise_is_refused(noise in r#"(nonce|nc|username|response|[=,"\\ é0a])*"#) {
            prop_assert!(Challenge::new().verify(noise.as_bytes(), sign).is_err());
        }
    }
}
