//! One call as a server receives it, and its reply.

use bytes::Bytes;
use heddle_model::{Refusal, RefusalKind};
use prost::Message;

use super::frame::{self, VERSION};
use crate::direct::Written;
use crate::exception;
use crate::messages::{CallHeader, CallKind, ErrorDetail, MethodHeader, ReplyHeader, ReplyStatus};

/// A call whose argument has not been decoded yet.
pub struct Call {
    protocol: Bytes,
    method: Bytes,
    argument: Bytes,
}

/// Takes the header off a client's frame, and gives its call id.
pub(super) fn take_call_id(frame: &mut Bytes) -> Result<i32, Refusal> {
    let header: CallHeader = frame::take_message(frame, "call header")?;
    let id = header.call_id.ok_or_else(|| RefusalKind::Invalid.because("the call header has no call id"))?;
    if id >= 0 && header.kind != Some(CallKind::Protobuf.into()) {
        return Err(RefusalKind::Invalid.because("the call header does not say protobuf, the only kind of call served"));
    }
    Ok(id)
}

impl Call {
    /// `frame` is what follows the call header.
    pub(super) fn read(mut frame: Bytes) -> Result<Self, Refusal> {
        match frame::take_message(&mut frame, "method header")? {
            MethodHeader { protocol: Some(protocol), method: Some(method), version: Some(1) } => {
                Ok(Self { protocol, method, argument: frame })
            }
            MethodHeader { protocol: Some(_), method: Some(_), version: Some(version) } => {
                Err(RefusalKind::Invalid.because(format!("protocol version {version} is not served; use version 1")))
            }
            _ => Err(RefusalKind::Invalid.because("the method header lacks its method, protocol or version")),
        }
    }

    /// For a port that serves several protocols.
    pub fn is_for(&self, protocol: &str) -> bool {
        self.protocol == protocol.as_bytes()
    }

    pub(super) fn method(&self) -> Bytes {
        self.method.clone()
    }

    pub(crate) fn is_method(&self, method: &str) -> bool {
        self.method == method.as_bytes()
    }

    pub(crate) fn take_argument<M: Message + Default>(&mut self) -> Result<M, Refusal> {
        frame::take_message(&mut std::mem::take(&mut self.argument), "argument")
    }
}

/// A response or an error, encoded but for its header.
pub struct Reply(Result<Written, Failure>);

struct Failure {
    class: &'static str,
    detail: ErrorDetail,
    message: String,
}

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Self {
        Self::failure(exception::class_of(refusal.kind), ErrorDetail::Application, refusal.message)
    }
}

impl Reply {
    pub(crate) fn of(result: Result<impl Into<Written>, Refusal>) -> Self {
        result.map_or_else(Self::from, |response| Self(Ok(response.into())))
    }

    pub(super) fn failure(class: &'static str, detail: ErrorDetail, message: String) -> Self {
        Self(Err(Failure { class, detail, message }))
    }

    /// An error after which the connection closes.
    pub(super) fn fatal(refusal: Refusal) -> Self {
        let detail = match refusal.kind {
            RefusalKind::AccessDenied | RefusalKind::InvalidToken => ErrorDetail::FatalUnauthorized,
            RefusalKind::Invalid => ErrorDetail::FatalInvalidHeader,
            _ => ErrorDetail::FatalUnknown,
        };
        Self::failure(exception::class_of(refusal.kind), detail, refusal.message)
    }

    pub(crate) fn no_such_protocol(call: &Call, served: &str) -> Self {
        let message = format!("this port serves {served}, not {}", shown(&call.protocol));
        Self::failure(exception::NO_SUCH_PROTOCOL, ErrorDetail::NoSuchProtocol, message)
    }

    pub(crate) fn no_such_method(call: &Call) -> Self {
        let message = format!("{} of {} is not supported by Heddle", shown(&call.method), shown(&call.protocol));
        Self::failure(exception::NO_SUCH_METHOD, ErrorDetail::NoSuchMethod, message)
    }

    /// The cause, if this says that the caller has no right, or a bad token.
    pub(super) fn denial(&self) -> Option<&str> {
        let classes = [RefusalKind::AccessDenied, RefusalKind::InvalidToken].map(exception::class_of);
        self.0.as_ref().err().filter(|failure| classes.contains(&failure.class)).map(|failure| &*failure.message)
    }

    pub(super) fn put(self, call_id: i32, out: &mut Vec<u8>) {
        let call_id = call_id.cast_unsigned();
        let mut header = ReplyHeader { call_id, server_version: Some(VERSION.into()), ..Default::default() };
        let body = self.0.map_err(|Failure { class, detail, message }| {
            header.set_status(if detail < ErrorDetail::FatalUnknown { ReplyStatus::Error } else { ReplyStatus::Fatal });
            header.set_error_detail(detail);
            header.exception_class = Some(class.to_owned());
            header.error_message = Some(message);
        });
        out.reserve(body.as_ref().map_or(0, |body| body.0.len()) + 32);
        frame::put_frame(out, |out| {
            frame::put_message(out, &header);
            if let Ok(Written(body)) = &body {
                prost::encode_length_delimiter(body.len(), out).expect("a vector grows");
                out.extend_from_slice(body);
            }
        });
    }
}

/// A name from a peer, made short and harmless.
fn shown(name: &[u8]) -> impl std::fmt::Display {
    name[..name.len().min(200)].escape_ascii()
}
