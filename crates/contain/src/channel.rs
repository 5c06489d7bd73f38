//! The conversation between a [`Family`](crate::Family) and its keeper: lines of JSON on a Unix socket.
//!
//! A new keeper first reads a [`Launch`](crate::Launch). These messages are part of the record's format, since a
//! keeper may be older than the program that adopts it.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::Failure;
use crate::record::Birth;
use crate::{End, Limits, Process, Recipient};

/// To a keeper. No order is answered.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    Signal(Recipient, i32),
    Stop { grace: Duration },
    Limit(Limits),
}

/// From a keeper.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum News {
    Started { birth: Box<Birth>, pid: u32 },
    Failed(Failure),
    Unkillable(Vec<Process>),
    Ended(End),
}

pub(crate) enum Received<Message> {
    Message(Message),
    /// Only a socket that does not block gives this.
    Nothing,
    Closed,
}

pub(crate) struct Channel {
    stream: UnixStream,
    unread: Vec<u8>,
}

impl Channel {
    pub(crate) fn new(stream: UnixStream) -> Self {
        Self { stream, unread: Vec::new() }
    }

    pub(crate) fn stop_blocking(&self) -> io::Result<()> {
        self.stream.set_nonblocking(true)
    }

    pub(crate) fn send(&self, message: &impl Serialize) -> io::Result<()> {
        (&self.stream).write_all(&line(message)?)
    }

    /// The next message. One that this version does not know is passed over.
    pub(crate) fn receive<Message: DeserializeOwned>(&mut self) -> Received<Message> {
        let mut searched = 0;
        loop {
            if let Some(offset) = self.unread[searched..].iter().position(|&byte| byte == b'\n') {
                let rest = self.unread.split_off(searched + offset + 1);
                searched = 0;
                match serde_json::from_slice(&std::mem::replace(&mut self.unread, rest)) {
                    Ok(message) => return Received::Message(message),
                    Err(_) => continue,
                }
            }
            searched = self.unread.len();
            let mut bytes = [0; 2048];
            match self.stream.read(&mut bytes) {
                Ok(length @ 1..) => self.unread.extend_from_slice(&bytes[..length]),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Received::Nothing,
                Ok(0) | Err(_) => return Received::Closed,
            }
        }
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}

/// A value as one line, to be written in one call.
pub(crate) fn line(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec(value)?;
    bytes.push(b'\n');
    Ok(bytes)
}
