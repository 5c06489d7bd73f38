//! Hadoop's credentials: the blob in a launch context, and the `container_tokens` file.

use std::collections::BTreeMap;

use bytes::{Buf, Bytes};
use heddle_model::{Refusal, RefusalKind, Secret};
use prost::Message;

use crate::messages::{CredentialsFile, Token};

const MAGIC: &[u8] = b"HDTS";
const WRITABLE_FORMAT: u8 = 0;
const PROTOBUF_FORMAT: u8 = 1;

/// Tokens and secret keys, each by its alias.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Credentials {
    pub tokens: BTreeMap<Bytes, Token>,
    pub secrets: BTreeMap<Bytes, Secret>,
}

impl Credentials {
    /// Reads either of Hadoop's formats. An empty blob holds nothing.
    pub fn read(blob: &Secret) -> Result<Self, Refusal> {
        let body = || blob.0.slice(MAGIC.len() + 1..);
        let read = match blob.0.strip_prefix(MAGIC) {
            None if blob.0.is_empty() => Ok(Self::default()),
            None => Err("they do not begin with HDTS".to_owned()),
            Some([WRITABLE_FORMAT, ..]) => {
                Self::read_writable(&mut body()).ok_or("they are cut short or damaged".into())
            }
            Some([PROTOBUF_FORMAT, ..]) => Self::read_protobuf(body()).map_err(|error| error.to_string()),
            Some(_) => Err("their format is unknown".to_owned()),
        };
        read.map_err(|cause| RefusalKind::Invalid.because(format!("the launch's credentials cannot be read: {cause}")))
    }

    /// Writes the older format, the only one that Hadoop 2 reads.
    pub fn write(&self) -> Secret {
        let mut out = [MAGIC, &[WRITABLE_FORMAT]].concat();
        put_length(&mut out, self.tokens.len());
        for (alias, token) in &self.tokens {
            put_item(&mut out, alias);
            put_token(&mut out, token);
        }
        put_length(&mut out, self.secrets.len());
        for (alias, secret) in &self.secrets {
            put_item(&mut out, alias);
            put_item(&mut out, &secret.0);
        }
        Secret(out.into())
    }

    pub fn token_of_kind(&self, kind: &str) -> Option<&Token> {
        self.tokens.values().find(|token| token.kind == kind)
    }

    /// Puts each of `fresh` in place of any token of its kind for its service.
    pub fn replace_tokens(&mut self, fresh: impl IntoIterator<Item = Token>) {
        for token in fresh {
            self.tokens.retain(|_, held| (&held.kind, &held.service) != (&token.kind, &token.service));
            self.tokens.insert(token.service.clone().into(), token);
        }
    }

    /// The blob `own`, with these tokens in place of its own for the same services.
    pub fn laid_over(&self, own: &Secret) -> Result<Secret, Refusal> {
        let mut credentials = Self::read(own)?;
        credentials.replace_tokens(self.tokens.values().cloned());
        Ok(credentials.write())
    }

    fn read_writable(body: &mut Bytes) -> Option<Self> {
        let tokens = (0..take_length(body)?).map(|_| Some((take_item(body)?, take_token(body)?)));
        let tokens = tokens.collect::<Option<_>>()?;
        let secrets = (0..take_length(body)?).map(|_| Some((take_item(body)?, Secret(take_item(body)?))));
        Some(Self { tokens, secrets: secrets.collect::<Option<_>>()? })
    }

    fn read_protobuf(body: Bytes) -> Result<Self, prost::DecodeError> {
        let CredentialsFile { tokens, secrets } = CredentialsFile::decode_length_delimited(body)?;
        let tokens = tokens.into_iter().map(|entry| (entry.alias.into(), entry.token.unwrap_or_default()));
        let secrets = secrets.into_iter().map(|entry| (entry.alias.into(), Secret(entry.secret.unwrap_or_default())));
        Ok(Self { tokens: tokens.collect(), secrets: secrets.collect() })
    }
}

/// Reads one token in Hadoop's `Writable` form, as REST submissions and the shuffle's service data hold them.
pub fn read_writable_token(bytes: &[u8]) -> Option<Token> {
    take_token(&mut Bytes::copy_from_slice(bytes))
}

fn take_token(body: &mut Bytes) -> Option<Token> {
    let (identifier, password, kind) = (take_item(body)?, take_item(body)?, take_item(body)?);
    Some(Token { identifier, password, kind, service: String::from_utf8(take_item(body)?.into()).ok()? })
}

pub(super) fn put_token(out: &mut Vec<u8>, token: &Token) {
    for item in [&token.identifier, &token.password, &token.kind, token.service.as_bytes()] {
        put_item(out, item);
    }
}

pub(super) fn take_item(body: &mut Bytes) -> Option<Bytes> {
    take_length(body).filter(|length| *length <= body.len()).map(|length| body.split_to(length))
}

fn put_item(out: &mut Vec<u8>, item: &[u8]) {
    put_length(out, item.len());
    out.extend_from_slice(item);
}

/// Hadoop's variable-length integer: up to 127 in one byte, else -112 minus the number of bytes that follow.
pub(super) fn take_length(body: &mut Bytes) -> Option<usize> {
    match body.try_get_i8().ok()? {
        small @ 0.. => small.try_into().ok(),
        marker @ -120..=-113 => body.try_get_uint(marker.abs_diff(-112).into()).ok()?.try_into().ok(),
        _ => None,
    }
}

/// Appends Hadoop's variable-length integer.
pub fn put_length(out: &mut Vec<u8>, length: usize) {
    let bytes = length.to_be_bytes();
    let significant = &bytes[(length | 1).leading_zeros() as usize / 8..];
    if length > 127 {
        out.push((-112 - significant.len() as i8).cast_unsigned());
    }
    out.extend_from_slice(significant);
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn blob(bytes: &[u8]) -> Secret {
        Secret(Bytes::copy_from_slice(bytes))
    }

    #[test]
    fn both_of_hadoops_formats_are_read_and_the_older_is_written() {
        let older = blob(b"HDTS\x00\x01\x02al\x01\x01\x01\x02\x01K\x01S\x01\x01s\x01\x09");
        let newer = blob(
            b"HDTS\x01\x1c\x0a\x12\x0a\x02al\x12\x0c\x0a\x01\x01\x12\x01\x02\x1a\x01K\x22\x01S\x12\x06\x0a\x01s\x1a\x01\x09",
        );
        for form in [&older, &newer] {
            let credentials = Credentials::read(form).unwrap();
            assert_eq!(credentials.token_of_kind("K").unwrap().service, "S");
            assert_eq!(credentials.write(), older);
        }
    }

    #[test]
    fn long_lengths_have_a_marker() {
        let mut out = Vec::new();
        [0, 127, 128, 256].into_iter().for_each(|length| put_length(&mut out, length));
        assert_eq!(out, [0, 127, 0x8f, 128, 0x8e, 1, 0]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_a_whole_blob_is_read(secrets in vec(vec(any::<u8>(), 0..300), 0..4), cut: prop::sample::Index) {
            let secrets = secrets.iter().map(|secret| (Bytes::from(secret.clone()), blob(secret))).collect();
            let credentials = Credentials { secrets, ..Credentials::default() };
            let written = credentials.write();
            prop_assert_eq!(Credentials::read(&written), Ok(credentials));
            prop_assert!(Credentials::read(&blob(&written.0[..cut.index(written.0.len()).max(1)])).is_err());
        }

        #[test]
        fn noise_never_panics(format in 0..3u8, noise: Vec<u8>) {
            let _either = Credentials::read(&blob(&[MAGIC, &[format], &noise].concat()));
        }
    }
}
