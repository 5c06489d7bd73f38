//! Protobuf without generated messages, for what is sent once for each container.
//!
//! A generated message is built, measured and then written, with an allocation for each text in it. For grants and
//! statuses that was a quarter of a busy manager's CPU. Tests hold what is read and written here to `proto/`.

use heddle_model::{AttemptId, ContainerId, NodeId, Refusal, RefusalKind};
use prost::Message;

use crate::messages;

const NUMBER: u64 = 0;
const EIGHT_BYTES: u64 = 1;
const DELIMITED: u64 = 2;
const FOUR_BYTES: u64 = 5;
/// Marks each byte of a varint but the last.
const MORE: u8 = 0x80;

/// An encoded message, without its length.
#[derive(Default)]
pub struct Written(pub(crate) Vec<u8>);

impl<M: Message> From<M> for Written {
    fn from(message: M) -> Self {
        Self(message.encode_to_vec())
    }
}

impl Written {
    /// Panics unless it was written as an `M`.
    pub fn decode<M: Message + Default>(self) -> M {
        M::decode(bytes::Bytes::from(self.0)).expect("what is written here agrees with its definition")
    }

    pub(crate) fn with(content: impl FnOnce(&mut Self)) -> Self {
        let mut written = Self(Vec::with_capacity(256));
        content(&mut written);
        written
    }

    #[inline]
    fn varint(&mut self, mut value: u64) {
        while value >= MORE.into() {
            self.0.push(value as u8 | MORE);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    /// For `int32`, `int64` and enumerations.
    #[inline]
    pub(crate) fn number(&mut self, field: u64, value: impl Into<i64>) {
        self.varint(field << 3 | NUMBER);
        self.varint(value.into().cast_unsigned());
    }

    #[inline]
    pub(crate) fn bytes(&mut self, field: u64, bytes: impl AsRef<[u8]>) {
        self.varint(field << 3 | DELIMITED);
        self.varint(bytes.as_ref().len() as u64);
        self.0.extend_from_slice(bytes.as_ref());
    }

    #[inline]
    pub(crate) fn nested(&mut self, field: u64, content: impl FnOnce(&mut Self)) {
        self.varint(field << 3 | DELIMITED);
        let mut at = self.0.len();
        // Most lengths take one byte.
        self.0.push(0);
        content(self);
        let mut length = self.0.len() - at - 1;
        while length >= MORE.into() {
            self.0.insert(at, length as u8 | MORE);
            (at, length) = (at + 1, length >> 7);
        }
        self.0[at] = length as u8;
    }

    pub(crate) fn fields_of(&mut self, message: &impl Message) {
        message.encode_raw(&mut self.0);
    }

    pub(crate) fn message(&mut self, field: u64, message: &impl Message) {
        self.nested(field, |out| out.fields_of(message));
    }

    /// `host:port`.
    pub(crate) fn address(&mut self, field: u64, host: &str, port: u16) {
        self.nested(field, |out| {
            out.0.extend_from_slice(host.as_bytes());
            out.0.push(b':');
            out.0.extend_from_slice(itoa::Buffer::new().format(port).as_bytes());
        });
    }

    pub(crate) fn node_id(&mut self, field: u64, id: &NodeId) {
        self.nested(field, |out| {
            out.bytes(1, &*id.host);
            out.number(2, id.port);
        });
    }

    pub(crate) fn attempt_id(&mut self, field: u64, id: AttemptId) {
        let id = messages::AttemptId::from(id);
        let application = id.application_id.unwrap_or_default();
        self.nested(field, |out| {
            out.nested(1, |out| {
                out.number(1, application.id());
                out.number(2, application.cluster_timestamp());
            });
            out.number(2, id.attempt());
        });
    }

    pub(crate) fn container_id(&mut self, field: u64, id: ContainerId) {
        self.nested(field, |out| {
            out.attempt_id(2, id.attempt);
            out.number(3, id.serial.cast_signed());
        });
    }
}

pub(crate) enum Value<'a> {
    Number(i64),
    Bytes(&'a [u8]),
}

pub(crate) struct Malformed;

impl Malformed {
    pub(crate) fn refusal(self, what: &str) -> Refusal {
        RefusalKind::Invalid.because(format!("malformed {what}"))
    }
}

/// Gives each field of a message to `take`, with its number. Those of fixed width are skipped.
#[inline]
pub(crate) fn read_fields<'a>(
    mut message: &'a [u8],
    mut take: impl FnMut(u64, Value<'a>) -> Result<(), Malformed>,
) -> Result<(), Malformed> {
    while !message.is_empty() {
        let key = take_varint(&mut message)?;
        let length = match key & 7 {
            NUMBER => {
                take(key >> 3, Value::Number(take_varint(&mut message)?.cast_signed()))?;
                continue;
            }
            DELIMITED => take_varint(&mut message)?.try_into().map_err(|_| Malformed)?,
            EIGHT_BYTES => 8,
            FOUR_BYTES => 4,
            _ => return Err(Malformed),
        };
        let bytes = message.split_off(..length).ok_or(Malformed)?;
        if key & 7 == DELIMITED {
            take(key >> 3, Value::Bytes(bytes))?;
        }
    }
    Ok(())
}

#[inline(always)]
fn take_varint(bytes: &mut &[u8]) -> Result<u64, Malformed> {
    let (mut value, mut shift) = (0, 0);
    while shift < u64::BITS {
        let byte = *bytes.split_off_first().ok_or(Malformed)?;
        value |= u64::from(byte & !MORE) << shift;
        if byte < MORE {
            return Ok(value);
        }
        shift += 7;
    }
    Err(Malformed)
}

#[inline]
pub(crate) fn read_container_id(bytes: &[u8], id: &mut messages::ContainerId) -> Result<(), Malformed> {
    read_fields(bytes, |field, value| {
        match (field, value) {
            (2, Value::Bytes(bytes)) => read_attempt_id(bytes, id.attempt_id.get_or_insert_default())?,
            (3, Value::Number(number)) => id.id = Some(number),
            _ => {}
        }
        Ok(())
    })
}

#[inline]
fn read_attempt_id(bytes: &[u8], id: &mut messages::AttemptId) -> Result<(), Malformed> {
    read_fields(bytes, |field, value| {
        match (field, value) {
            (1, Value::Bytes(bytes)) => read_application_id(bytes, id.application_id.get_or_insert_default())?,
            (2, Value::Number(number)) => id.attempt = Some(number as i32),
            _ => {}
        }
        Ok(())
    })
}

#[inline]
fn read_application_id(bytes: &[u8], id: &mut messages::ApplicationId) -> Result<(), Malformed> {
    read_fields(bytes, |field, value| {
        match (field, value) {
            (1, Value::Number(number)) => id.id = Some(number as i32),
            (2, Value::Number(number)) => id.cluster_timestamp = Some(number),
            _ => {}
        }
        Ok(())
    })
}
