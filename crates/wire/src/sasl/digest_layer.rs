//! DIGEST-MD5's integrity and privacy (RFC 2831, 2.3 and 2.4). The cipher is triple DES, which every Hadoop client has.
//!
//! A wrapped piece is the data, any padding and ten bytes of signature, all encrypted under privacy, and then a version
//! and the piece's number.

use cbc::cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyIvInit};
use des::TdesEde2;
use heddle_model::{Refusal, RefusalKind};
use hmac::{Hmac, KeyInit, Mac};
use md5::{Digest, Md5};

use super::Protect;

const BLOCK_BYTES: usize = 8;
const SIGNATURE_BYTES: usize = 10;
const TRAILER_BYTES: usize = 6;

pub(super) const TO_SERVER: &str = "client-to-server";
pub(super) const TO_CLIENT: &str = "server-to-client";

pub(super) struct DigestLayer {
    sending: Direction<cbc::Encryptor<TdesEde2>>,
    receiving: Direction<cbc::Decryptor<TdesEde2>>,
}

struct Direction<Cipher> {
    mac: Hmac<Md5>,
    /// It runs on from one piece to the next.
    cipher: Option<Cipher>,
    number: u32,
}

impl DigestLayer {
    pub(super) fn new(session: &[u8; 16], [sending, receiving]: [&str; 2], private: bool) -> Self {
        Self {
            sending: Direction::new(session, sending, private),
            receiving: Direction::new(session, receiving, private),
        }
    }
}

impl<Cipher: KeyIvInit> Direction<Cipher> {
    fn new(session: &[u8; 16], direction: &str, private: bool) -> Self {
        let key = |from: &str, purpose: &str| -> [u8; 16] {
            let label = format!("Digest {from} to {direction} {purpose} key magic constant");
            Md5::new().chain_update(session).chain_update(label).finalize().into()
        };
        let cipher = private.then(|| {
            let sealing = key("H(A1)", "sealing");
            // DES takes seven bits from each byte of its key.
            let bits = u128::from_be_bytes(sealing);
            let spread: [u8; 16] = std::array::from_fn(|index| (bits >> (120 - 7 * index)) as u8);
            Cipher::new_from_slices(&spread, &sealing[8..]).expect("these are the sizes of triple DES")
        });
        let mac = Hmac::new_from_slice(&key("session key", "signing")).expect("HMAC takes a key of any length");
        Self { mac, cipher, number: 0 }
    }

    /// The signer and the trailer of the next piece.
    fn next(&mut self) -> Result<(Hmac<Md5>, [u8; TRAILER_BYTES]), Refusal> {
        let number @ [first, second, third, fourth] = self.number.to_be_bytes();
        let spent = || RefusalKind::Unavailable.because("this connection has used all its message numbers");
        self.number = self.number.checked_add(1).ok_or_else(spent)?;
        Ok((self.mac.clone().chain_update(number), [0, 1, first, second, third, fourth]))
    }
}

impl Protect for DigestLayer {
    fn wrap(&mut self, plain: &[u8]) -> Result<Vec<u8>, Refusal> {
        let (signer, trailer) = self.sending.next()?;
        let mut out = Vec::with_capacity(plain.len() + BLOCK_BYTES + SIGNATURE_BYTES + TRAILER_BYTES);
        out.extend_from_slice(plain);
        if self.sending.cipher.is_some() {
            let padding = BLOCK_BYTES - (plain.len() + SIGNATURE_BYTES) % BLOCK_BYTES;
            out.resize(plain.len() + padding, padding as u8);
        }
        out.extend_from_slice(&signer.chain_update(plain).finalize().into_bytes()[..SIGNATURE_BYTES]);
        if let Some(cipher) = &mut self.sending.cipher {
            out.as_chunks_mut::<BLOCK_BYTES>().0.iter_mut().for_each(|block| cipher.encrypt_block(block.into()));
        }
        out.extend_from_slice(&trailer);
        Ok(out)
    }

    fn unwrap(&mut self, wrapped: &[u8]) -> Result<Vec<u8>, Refusal> {
        // One answer for every fault tells a meddler nothing about the padding.
        let changed =
            || RefusalKind::AccessDenied.because("a protected message was changed, repeated or lost on its way");
        let (signer, trailer) = self.receiving.next()?;
        let mut body = wrapped.strip_suffix(&trailer).ok_or_else(changed)?.to_vec();
        let signed = body.len().checked_sub(SIGNATURE_BYTES).ok_or_else(changed)?;
        let (mut length, mut is_whole) = (signed, true);
        if let Some(cipher) = &mut self.receiving.cipher {
            let (blocks, []) = body.as_chunks_mut::<BLOCK_BYTES>() else { return Err(changed()) };
            blocks.iter_mut().for_each(|block| cipher.decrypt_block(block.into()));
            let padding = body[signed - 1];
            length = signed.saturating_sub(padding.into());
            is_whole =
                (1..=BLOCK_BYTES).contains(&padding.into()) && body[length..signed].iter().all(|byte| *byte == padding);
        }
        let is_signed = signer.chain_update(&body[..length]).verify_truncated_left(&body[signed..]).is_ok();
        body.truncate(length);
        (is_signed && is_whole).then_some(body).ok_or_else(changed)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn pair(private: bool) -> [DigestLayer; 2] {
        [[TO_SERVER, TO_CLIENT], [TO_CLIENT, TO_SERVER]]
            .map(|directions| DigestLayer::new(&[7; 16], directions, private))
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn pieces_arrive_once_and_in_order(private: bool, pieces in vec(vec(any::<u8>(), 0..40), 1..4)) {
            let [mut client, mut server] = pair(private);
            let mut wrapped = Vec::new();
            for piece in &pieces {
                wrapped = client.wrap(piece).unwrap();
                prop_assert_eq!(&server.unwrap(&wrapped).unwrap(), piece);
                prop_assert!(piece.len() < 8 || wrapped.starts_with(piece) != private);
            }
            prop_assert!(server.unwrap(&wrapped).is_err());
        }

        #[test]
        fn a_changed_cut_or_reflected_piece_is_refused(private: bool, piece: Vec<u8>, place: prop::sample::Index) {
            let mut wrapped = pair(private)[0].wrap(&piece).unwrap();
            let place = place.index(wrapped.len());
            prop_assert!(pair(private)[0].unwrap(&wrapped).is_err());
            prop_assert!(pair(private)[1].unwrap(&wrapped[place + 1..]).is_err());
            wrapped[place] ^= 1;
            prop_assert!(pair(private)[1].unwrap(&wrapped).is_err());
        }
    }
}
