//! A protected connection. Its frames are a stream of bytes, whose pieces travel wrapped inside SASL messages.

use std::sync::PoisonError;

use bytes::Bytes;
use heddle_model::{Refusal, RefusalKind};

use super::Reply;
use super::call::take_call_id;
use super::client::{put_call, read_reply};
use super::frame::{self, SASL_CALL};
use crate::messages::{Sasl, SaslState};
use crate::sasl::Layer;

/// With its wrapping, a piece fits the 64 KiB that peers say they take.
pub(super) const PIECE_BYTES: usize = 63 * 1024;
/// More than headers, padding and signature add to a piece. A peer may wrap a whole frame as one.
pub(super) const WRAPPING_BYTES: usize = 1024;

#[derive(Clone)]
pub(super) struct Wrapper {
    pub layer: Layer,
    /// The client's id, on the client's side.
    pub client_id: Option<Bytes>,
}

impl Wrapper {
    pub fn put(&self, piece: &[u8], out: &mut Vec<u8>) -> Result<(), Refusal> {
        let wrapped = self.layer.lock().unwrap_or_else(PoisonError::into_inner).wrap(piece)?;
        let message = Sasl::step(SaslState::Wrap, wrapped);
        match &self.client_id {
            Some(id) => put_call(out, SASL_CALL, id, |out| frame::put_message(out, &message)),
            None => Reply::of(Ok(message)).put(SASL_CALL, out),
        }
        Ok(())
    }

    pub fn open(&self, mut frame: Bytes) -> Result<Vec<u8>, Refusal> {
        let (id, body) = match self.client_id {
            Some(_) => read_reply(frame)?,
            None => (take_call_id(&mut frame)?, Ok(frame)),
        };
        let bare = || RefusalKind::AccessDenied.because("a message is not protected, though that was agreed");
        let message: Sasl =
            frame::take_message(&mut body.ok().filter(|_| id == SASL_CALL).ok_or_else(bare)?, "SASL message")?;
        if message.state != i32::from(SaslState::Wrap) {
            return Err(bare());
        }
        self.layer.lock().unwrap_or_else(PoisonError::into_inner).unwrap(message.token())
    }
}

impl Sasl {
    pub(super) fn step(state: SaslState, token: impl Into<Bytes>) -> Self {
        Self { state: state.into(), token: Some(token.into()), methods: Vec::new() }
    }
}
