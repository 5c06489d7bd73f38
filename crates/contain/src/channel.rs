//! The conversation between a [`Family`](crate::Family) and its keeper: lines of JSON on a Unix socket.
//!
//! A keeper with no family first reads a [`Launch`](crate::Launch). These messages are part of the record's format, since a
//! keeper may be older than the program that adopts it.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::net::RecvFlags;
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
    Started {
        birth: Box<Birth>,
        pid: u32,
    },
    Failed(Failure),
    Unkillable(Vec<Process>),
    Ended(End),
    /// The family has ended, and the keeper waits here for another launch. Only its starter is ever told this.
    Freed(End),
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

    /// The same connection, blocking again, for the conversation about another family.
    pub(crate) fn renew(&self) -> io::Result<Self> {
        self.stream.set_nonblocking(false)?;
        self.stream.try_clone().map(Self::new)
    }

    pub(crate) fn send(&self, message: &impl Serialize) -> io::Result<()> {
        (&self.stream).write_all(&line(message)?)
    }

    /// Blocks for the next message and reads nothing beyond it, so that the socket stays readable if more has come.
    pub(crate) fn receive_alone<Message: DeserializeOwned>(&mut self) -> Received<Message> {
        let mut bytes = [0; 2048];
        while !self.unread.ends_with(b"\n") {
            let peek = || rustix::net::recv(&self.stream, &mut bytes, RecvFlags::PEEK);
            let Ok((length @ 1.., _)) = rustix::io::retry_on_intr(peek) else { return Received::Closed };
            let length = bytes[..length].iter().position(|&byte| byte == b'\n').map_or(length, |last| last + 1);
            if self.stream.read_exact(&mut bytes[..length]).is_err() {
                return Received::Closed;
            }
            self.unread.extend_from_slice(&bytes[..length]);
        }
        self.receive()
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

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_same_again<Message: Serialize + DeserializeOwned>(text: &str) {
        let message: Message = serde_json::from_str(text).unwrap();
        assert_eq!(serde_json::to_string(&message).unwrap(), text);
    }

    #[test]
    fn what_follows_a_message_that_is_received_alone_stays_in_the_socket() {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let (mut ours, theirs, long) = (Channel::new(ours), Channel::new(theirs), "x".repeat(5000));
        [&long[..], "next"].iter().for_each(|message| theirs.send(message).unwrap());
        drop(theirs);
        assert!(matches!(ours.receive_alone::<String>(), Received::Message(first) if first == long));
        assert_eq!(io::read_to_string(ours.stream).unwrap(), "\"next\"\n");
    }

    /// A keeper of format 1 may run for months beside newer programs. An end has the same form in its record.
    #[test]
    fn what_a_keeper_of_format_one_says_and_understands_stays_the_same() {
        let orders = [
            r#"{"Signal":["Command",1]}"#,
            r#"{"Signal":["Family",15]}"#,
            r#"{"Stop":{"grace":{"secs":0,"nanos":250000000}}}"#,
            r#"{"Limit":{"memory_bytes":9,"virtual_bytes":null,"cpu_weight":2,"cpu_cap_millicores":500}}"#,
        ];
        orders.into_iter().for_each(assert_same_again::<Order>);

        let processes = r#"[{"pid":9,"command":"java","memory_bytes":7,"virtual_bytes":null}]"#;
        assert_same_again::<News>(&format!(r#"{{"Unkillable":{processes}}}"#));
        let breaches = ["Physical", "Virtual"].map(|memory| {
            let facts = r#""limit_bytes":5,"used_bytes":7,"by_kernel":false"#;
            format!(r#"{{"OverLimit":{{"memory":"{memory}",{facts},"largest":{processes}}}}}"#)
        });
        let others = ["Exited", "Stopped", "MachineOutOfMemory", "Lost"].map(|cause| format!("{cause:?}"));
        for cause in breaches.into_iter().chain(others) {
            let rest = r#""status":{"Signal":9},"peak_memory_bytes":7,"cpu_time":{"secs":1,"nanos":2}"#;
            assert_same_again::<News>(&format!(r#"{{"Ended":{{"cause":{cause},{rest}}}}}"#));
        }
    }
}
