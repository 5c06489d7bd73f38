//! Signing keys, and rings of them that roll without refusing a token that is still in use.

use std::fmt;

use bytes::Bytes;
use heddle_model::{NodeId, Refusal, RefusalKind, Secret};
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha1::Sha1;

use crate::direct::Written;
use crate::messages::{MasterKey, Token};

const PASSWORD_BYTES: usize = 20;

pub struct Password([u8; PASSWORD_BYTES]);

impl Password {
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Password")
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "StoredKey", into = "StoredKey")]
pub struct Key {
    stored: StoredKey,
    /// Already keyed, which halves the work of each signature.
    mac: Hmac<Sha1>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct StoredKey {
    id: i32,
    secret: Secret,
}

impl From<StoredKey> for Key {
    fn from(stored: StoredKey) -> Self {
        Self { mac: Hmac::new_from_slice(&stored.secret.0).expect("HMAC takes a key of any length"), stored }
    }
}

impl From<Key> for StoredKey {
    fn from(key: Key) -> Self {
        key.stored
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.stored == other.stored
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({})", self.id())
    }
}

impl Key {
    pub fn new(id: i32, secret: &[u8]) -> Self {
        StoredKey { id, secret: Secret(Bytes::copy_from_slice(secret)) }.into()
    }

    fn generate(id: i32) -> Self {
        Self::new(id, &crate::random::<32>())
    }

    /// A key that is in no ring, and so needs no id.
    pub fn random() -> Self {
        Self::generate(0)
    }

    pub fn id(&self) -> i32 {
        self.stored.id
    }

    pub fn sign(&self, identifier: &[u8]) -> Password {
        Password(self.mac.clone().chain_update(identifier).finalize().into_bytes().into())
    }

    pub(super) fn has_signed(&self, token: &Token) -> bool {
        self.verifies(&token.identifier, &token.password)
    }

    /// Compares in constant time.
    pub fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        self.mac.clone().chain_update(message).verify_slice(signature).is_ok()
    }

    /// A token whose service is for its holder to fill in.
    pub(super) fn token(&self, kind: &str, identifier: &impl prost::Message) -> Token {
        Written::with(|out| self.write_token(out, kind, |out| out.fields_of(identifier), None)).decode()
    }

    /// Writes the fields of a `Token`. `service` is the node that it is for.
    pub(super) fn write_token(
        &self,
        out: &mut Written,
        kind: &str,
        identifier: impl FnOnce(&mut Written),
        service: Option<&NodeId>,
    ) {
        let mut password = Password([0; PASSWORD_BYTES]);
        out.nested(1, |out| {
            let start = out.0.len();
            identifier(out);
            password = self.sign(&out.0[start..]);
        });
        out.bytes(2, password.as_bytes());
        out.bytes(3, kind);
        match service {
            Some(node) => out.address(4, &node.host, node.port),
            None => out.bytes(4, ""),
        }
    }
}

impl From<&Key> for MasterKey {
    fn from(key: &Key) -> Self {
        Self { id: Some(key.id()), secret: Some(key.stored.secret.0.clone()) }
    }
}

impl TryFrom<MasterKey> for Key {
    type Error = Refusal;

    fn try_from(key: MasterKey) -> Result<Self, Refusal> {
        match key.secret() {
            [] => Err(RefusalKind::Invalid.because(format!("key {} has no secret", key.id()))),
            secret => Ok(Self::new(key.id(), secret)),
        }
    }
}

/// The previous, current and next key of one kind of token. Tokens of any of them are accepted.
///
/// A manager rolls in two steps, so that every verifier has the next key before anything is signed with it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KeyRing {
    /// Oldest first. Empty only on a node that has not registered.
    keys: Vec<Key>,
    /// The last key is the next one, not yet the current one.
    rolling: bool,
}

impl KeyRing {
    const KEPT: usize = 3;

    pub fn generate() -> Self {
        // A random id keeps a manager that lost its state from reusing its old ids, and room is left to count up.
        Self { keys: vec![Key::generate(i32::from_be_bytes(crate::random()) & 0x3fff_ffff)], rolling: false }
    }

    /// Makes the next key, unless there is one.
    pub fn begin_roll(&mut self) {
        if !self.rolling {
            self.accept(Key::generate(self.newest().id().wrapping_add(1)));
            self.rolling = true;
        }
    }

    /// Makes the next key, if there is one, the current one.
    pub fn finish_roll(&mut self) {
        if std::mem::take(&mut self.rolling) {
            self.keys.drain(..self.keys.len() - 2);
        }
    }

    pub fn is_rolling(&self) -> bool {
        self.rolling
    }

    /// Adds a key as the newest, and forgets the oldest if there are too many.
    pub(super) fn accept(&mut self, key: Key) {
        self.keys.retain(|held| held.id() != key.id());
        self.keys.push(key);
        self.keys.drain(..self.keys.len().saturating_sub(Self::KEPT));
    }

    pub fn key(&self, id: i32) -> Result<&Key, Refusal> {
        self.keys.iter().find(|key| key.id() == id).ok_or_else(|| {
            let message = format!("the token's key {id} is unknown here: it has expired, or is another cluster's");
            RefusalKind::InvalidToken.because(message)
        })
    }

    pub(super) fn current(&self) -> &Key {
        self.keys.iter().nth_back(self.rolling.into()).expect("a manager's ring has a current key")
    }

    pub(super) fn newest(&self) -> &Key {
        self.keys.last().expect("a manager's ring has a key")
    }

    pub(super) fn newest_id(&self) -> Option<i32> {
        self.keys.last().map(Key::id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_accepted_from_before_it_signs_until_one_roll_after() {
        let mut ring = KeyRing::generate();
        let first = ring.current().id();
        ring.begin_roll();
        ring.begin_roll();
        assert_eq!((ring.current().id(), ring.newest().id()), (first, first + 1));
        ring.finish_roll();
        assert_eq!(ring.current().id(), first + 1);
        ring.begin_roll();
        assert!(ring.key(first).is_ok());
        ring.finish_roll();
        assert_eq!(ring.key(first).unwrap_err().kind, RefusalKind::InvalidToken);

        let stored: KeyRing = serde_json::from_str(&serde_json::to_string(&ring).unwrap()).unwrap();
        assert_eq!(stored.current().sign(b"x").as_bytes(), ring.current().sign(b"x").as_bytes());
    }

    #[test]
    fn passwords_are_hmac_sha1() {
        // RFC 2202, case 2.
        let password = Key::new(1, b"Jefe").sign(b"what do ya want for nothing?");
        let hex: String = password.as_bytes().iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(hex, "effcdf6ae5eb2fa2d27416d5f184df9c259a7c79");
    }
}
