//! Frames: a big-endian length, then messages that each carry their own length.

use std::io;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes, BytesMut};
use heddle_model::{Refusal, RefusalKind};
use prost::Message;
use tokio::io::{AsyncRead, ReadBuf};

use super::wrapping::{PIECE_BYTES, WRAPPING_BYTES, Wrapper};

pub(super) const MAGIC: &[u8] = b"hrpc";
pub(super) const VERSION: u8 = 9;
pub(super) const NO_SASL: u8 = 0;
pub(super) const WITH_SASL: u8 = 0xDF;

pub(super) const UNKNOWN_CALL: i32 = -1;
pub(super) const CONTEXT_CALL: i32 = -3;
pub(super) const PING_CALL: i32 = -4;
pub(super) const SASL_CALL: i32 = -33;

/// The largest frame of a peer that has not yet been let in.
pub(super) const GREETING_FRAME_BYTES: usize = 64 * 1024;

const LENGTH_BYTES: usize = 4;

/// Bytes received and not yet cut into frames. It holds no memory while it is empty.
#[derive(Default)]
pub(super) struct Inbox {
    buffer: BytesMut,
    /// On a protected connection, what has been unwrapped from `buffer`.
    unwrapped: Option<Box<(Wrapper, Inbox)>>,
}

/// From here on, both directions are wrapped. Nothing may be waiting to be sent.
pub(super) fn protect(inbox: &mut Inbox, outbox: &mut Outbox, wrapper: Wrapper) {
    inbox.unwrapped = Some(Box::new((wrapper.clone(), Inbox::default())));
    outbox.wrapped = Some(Box::new((wrapper, Outbox::default())));
}

impl Inbox {
    /// Reads once, and gives false at the end of the stream.
    #[inline(never)]
    pub fn poll_fill(&mut self, stream: &mut (impl AsyncRead + Unpin), cx: &mut Context) -> Poll<io::Result<bool>> {
        // Reading to the stack means that only bytes that have arrived take room on the heap.
        let mut space = [MaybeUninit::uninit(); 32 * 1024];
        let mut space = ReadBuf::uninit(&mut space);
        ready!(Pin::new(stream).poll_read(cx, &mut space))?;
        self.receive(space.filled());
        Poll::Ready(Ok(!space.filled().is_empty()))
    }

    pub async fn fill(&mut self, stream: &mut (impl AsyncRead + Unpin)) -> io::Result<bool> {
        std::future::poll_fn(|cx| self.poll_fill(stream, cx)).await
    }

    fn receive(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    pub fn waiting(&self) -> &[u8] {
        &self.buffer
    }

    pub fn is_empty(&self) -> bool {
        self.buffer.is_empty() && self.unwrapped.as_ref().is_none_or(|unwrapped| unwrapped.1.is_empty())
    }

    pub fn take(&mut self, length: usize) -> Option<Bytes> {
        match self.buffer.len().checked_sub(length)? {
            0 => Some(std::mem::take(&mut self.buffer).freeze()),
            _ => Some(self.buffer.split_to(length).freeze()),
        }
    }

    /// The next whole frame. One past `limit` is refused as soon as its length arrives.
    pub fn next_frame(&mut self, limit: usize) -> Result<Option<Bytes>, Refusal> {
        let Some(mut unwrapped) = self.unwrapped.take() else { return self.cut_frame(limit) };
        let frame = self.unwrap_frame(&mut unwrapped, limit);
        self.unwrapped = Some(unwrapped);
        frame
    }

    fn unwrap_frame(
        &mut self,
        (wrapper, plain): &mut (Wrapper, Inbox),
        limit: usize,
    ) -> Result<Option<Bytes>, Refusal> {
        loop {
            if let Some(frame) = plain.cut_frame(limit)? {
                return Ok(Some(frame));
            }
            let Some(wrapped) = self.cut_frame(limit + WRAPPING_BYTES)? else { return Ok(None) };
            plain.receive(&wrapper.open(wrapped)?);
        }
    }

    fn cut_frame(&mut self, limit: usize) -> Result<Option<Bytes>, Refusal> {
        let Some(length) = self.announced_length() else { return Ok(None) };
        if length > limit {
            let message = format!("an RPC frame of {length} bytes is over the limit of {limit} bytes");
            return Err(RefusalKind::Invalid.because(message));
        }
        Ok(self.take(LENGTH_BYTES + length).map(|mut frame| {
            frame.advance(LENGTH_BYTES);
            frame
        }))
    }

    fn announced_length(&self) -> Option<usize> {
        self.buffer.first_chunk().map(|length| u32::from_be_bytes(*length) as usize)
    }

    /// The refusal for a frame that will never be whole.
    pub fn truncation(&self) -> Refusal {
        RefusalKind::Invalid.because(match self.announced_length() {
            Some(length) => format!("truncated RPC frame: {} of {length} bytes came", self.buffer.len() - LENGTH_BYTES),
            None => "truncated RPC frame: its length did not come".to_owned(),
        })
    }
}

/// Takes the next message off the front of a frame.
pub(super) fn take_message<M: Message + Default>(frame: &mut Bytes, what: &str) -> Result<M, Refusal> {
    if frame.is_empty() {
        return Err(RefusalKind::Invalid.because(format!("the RPC frame ends before its {what}")));
    }
    M::decode_length_delimited(frame)
        .map_err(|error| RefusalKind::Invalid.because(format!("malformed {what}: {error}")))
}

pub(super) fn put_message(out: &mut Vec<u8>, message: &impl Message) {
    let length = message.encoded_len();
    out.reserve(prost::length_delimiter_len(length) + length);
    prost::encode_length_delimiter(length, out).expect("a vector grows");
    message.encode_raw(out);
}

/// Appends one frame, whose messages `content` writes.
pub(super) fn put_frame(out: &mut Vec<u8>, content: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len() + LENGTH_BYTES;
    out.resize(start, 0);
    content(out);
    // Every reader's limit is far below the largest length, so one that does not fit is refused there.
    let length = u32::try_from(out.len() - start).unwrap_or(u32::MAX);
    out[start - LENGTH_BYTES..start].copy_from_slice(&length.to_be_bytes());
}

/// Bytes waiting to be sent. It holds no memory while it is empty.
#[derive(Default)]
pub(super) struct Outbox {
    pub buffer: Vec<u8>,
    sent: usize,
    /// On a protected connection, the piece of `buffer` that is on its way.
    wrapped: Option<Box<(Wrapper, Outbox)>>,
}

impl Outbox {
    /// Writes as much as the socket takes now, and gives true when nothing is left.
    pub fn try_flush(&mut self, stream: &tokio::net::TcpStream) -> io::Result<bool> {
        if let Some((wrapper, leaving)) = self.wrapped.as_deref_mut() {
            while leaving.try_flush(stream)? && self.sent < self.buffer.len() {
                let end = self.buffer.len().min(self.sent + PIECE_BYTES);
                wrapper.put(&self.buffer[self.sent..end], &mut leaving.buffer).map_err(io::Error::other)?;
                self.sent = end;
            }
            if leaving.unsent() > 0 {
                return Ok(false);
            }
        }
        while self.sent < self.buffer.len() {
            match stream.try_write(&self.buffer[self.sent..]) {
                Ok(written) => self.sent += written,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(false),
                Err(error) => return Err(error),
            }
        }
        (self.buffer, self.sent) = (Vec::new(), 0);
        Ok(true)
    }

    pub fn poll_flush(&mut self, stream: &tokio::net::TcpStream, cx: &mut Context) -> Poll<io::Result<()>> {
        while !self.try_flush(stream)? {
            ready!(stream.poll_write_ready(cx))?;
        }
        Poll::Ready(Ok(()))
    }

    pub async fn flush(&mut self, stream: &tokio::net::TcpStream) -> io::Result<()> {
        std::future::poll_fn(|cx| self.poll_flush(stream, cx)).await
    }

    pub fn unsent(&self) -> usize {
        self.buffer.len() - self.sent + self.wrapped.as_ref().map_or(0, |wrapped| wrapped.1.unsent())
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn frames_survive_any_cutting(frames in vec(vec(any::<u8>(), 0..40), 0..8), piece in 1..50usize) {
            let mut stream = Vec::new();
            frames.iter().for_each(|frame| put_frame(&mut stream, |out| out.extend(frame)));
            let (mut inbox, mut received) = (Inbox::default(), Vec::new());
            for piece in stream.chunks(piece) {
                inbox.receive(piece);
                received.extend(std::iter::from_fn(|| inbox.next_frame(40).unwrap()));
            }
            prop_assert_eq!(received, frames);
            prop_assert_eq!(inbox.buffer.capacity(), 0);
        }
    }
}
