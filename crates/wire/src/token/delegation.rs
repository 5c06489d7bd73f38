//! Delegation tokens, which stand in for their owners' Kerberos tickets: the manager's own, and those of HDFS.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::{Buf, Bytes};
use heddle_model::{Delegation, DelegationRecord, Refusal, RefusalKind, Secret, Timestamp};
use prost::Message;

use super::credentials::{put_token, take_item, take_length};
use super::{DELEGATION_KIND, Key, Password, read_writable_token};
use crate::convert::{signed, unsigned};
use crate::messages::{DelegationTokenIdentifier, Token};

/// What makes a new token's password.
pub fn delegation_secret() -> Secret {
    Secret(Bytes::copy_from_slice(&crate::random::<32>()))
}

/// Its service is for the client to fill in.
pub fn delegation_token(record: &DelegationRecord) -> Token {
    let delegation = &record.delegation;
    let identifier = DelegationTokenIdentifier {
        owner: Some(delegation.owner.clone()),
        renewer: Some(delegation.renewer.clone()),
        real_user: Some(String::new()),
        issued_at: Some(signed(delegation.issued_at.0)),
        ends_at: Some(signed(delegation.ends_at.0)),
        sequence: Some(delegation.sequence),
        key_id: Some(0),
    };
    key(record).token(DELEGATION_KIND, &identifier)
}

/// What the rightful holder of `identifier` knows. `record` is that of the identifier's sequence number.
pub fn delegation_password(record: &DelegationRecord, identifier: &[u8]) -> Password {
    key(record).sign(identifier)
}

/// Checks a whole token, as HTTP and a renewal bring it.
pub fn verify_delegation_token(record: &DelegationRecord, token: &Token) -> Result<(), Refusal> {
    let wrong = || RefusalKind::InvalidToken.because("the delegation token's password is wrong");
    key(record).has_signed(token).then_some(()).ok_or_else(wrong)
}

fn key(record: &DelegationRecord) -> Key {
    Key::new(0, &record.secret.0)
}

/// What the identifier of one of the manager's tokens says. It proves nothing.
pub fn read_delegation(identifier: &[u8]) -> Result<Delegation, Refusal> {
    let read = DelegationTokenIdentifier::decode(identifier).ok().filter(|read| read.owner.is_some());
    let read =
        read.ok_or_else(|| RefusalKind::InvalidToken.because("this is not a delegation token of the manager"))?;
    Ok(Delegation {
        sequence: read.sequence(),
        issued_at: Timestamp(unsigned(read.issued_at())),
        ends_at: Timestamp(unsigned(read.ends_at())),
        owner: read.owner.unwrap_or_default(),
        renewer: read.renewer.unwrap_or_default(),
    })
}

/// The same for a token of HDFS, whose identifier is in Hadoop's `Writable` form.
pub fn read_hdfs_delegation(identifier: &Bytes) -> Option<Delegation> {
    let body = &mut identifier.clone();
    body.try_get_u8().ok().filter(|version| *version == 0)?;
    let mut text = || String::from_utf8(take_item(body)?.into()).ok();
    let (owner, renewer, _real_user) = (text()?, text()?, text()?);
    let mut time = || take_length(body).map(|milliseconds| Timestamp(milliseconds as u64));
    let (issued_at, ends_at) = (time()?, time()?);
    Some(Delegation { owner, renewer, issued_at, ends_at, sequence: take_length(body)?.try_into().ok()? })
}

impl Token {
    /// As REST gives and takes tokens.
    pub fn to_text(&self) -> String {
        let mut bytes = Vec::new();
        put_token(&mut bytes, self);
        BASE64_URL_SAFE_NO_PAD.encode(bytes)
    }

    pub fn from_text(text: &[u8]) -> Result<Self, Refusal> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text.trim_ascii()).ok();
        let malformed = || RefusalKind::InvalidToken.because("the token is not a Hadoop token in URL-safe base64");
        bytes.and_then(|bytes| read_writable_token(&bytes)).ok_or_else(malformed)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_token_says_what_was_issued_and_fits_only_its_own_record(owner: String, renewer: String, sequence: i32) {
            let delegation = Delegation { sequence, owner, renewer, issued_at: Timestamp(5), ends_at: Timestamp(9) };
            let record = DelegationRecord { delegation, expires_at: Timestamp(7), secret: delegation_secret() };
            let token = Token::from_text(delegation_token(&record).to_text().as_bytes()).unwrap();
            prop_assert_eq!(&read_delegation(&token.identifier).unwrap(), &record.delegation);
            prop_assert!(verify_delegation_token(&record, &token).is_ok());
            let other = DelegationRecord { secret: delegation_secret(), ..record };
            prop_assert!(verify_delegation_token(&other, &token).is_err());
        }

        #[test]
        fn noise_never_panics(noise: Vec<u8>) {
            let _either = (read_delegation(&noise), Token::from_text(&noise));
            read_hdfs_delegation(&[&[0], &noise[..]].concat().into());
        }
    }
}
