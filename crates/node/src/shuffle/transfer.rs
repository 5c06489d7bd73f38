//! Sends one reply: for each map, a short header and then the reduce's part of its file, untouched.
//!
//! All of this may wait for a disk, so it runs on a blocking thread, but it never waits for the reducer: it returns
//! when the socket is full, and is resumed when there is room.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use axum::http::StatusCode;
use heddle_wire::token::put_length;

use super::Job;
use super::output::{self, OutputCache};
use super::request::{Rejection, Request};
use super::socket::Socket;
use crate::disk::Context;

/// Smaller parts are gathered into one write, which costs less than a packet and a system call for each.
const LEAST_ZERO_COPY_BYTES: u64 = 16 * 1024;
const BUFFER_BYTES: usize = 64 * 1024;

struct Piece {
    map: String,
    header: Vec<u8>,
    path: PathBuf,
    range: Range<u64>,
}

pub struct Transfer {
    job: Arc<Job>,
    /// Not yet begun.
    pieces: VecDeque<Piece>,
    /// Begun, with what is left of its range.
    current: Option<(Piece, File)>,
    /// Goes out before any more of the current piece.
    buffer: Vec<u8>,
    has_sent: bool,
}

pub enum Progress {
    Done,
    SocketFull,
}

pub enum Failure {
    /// Nothing has been sent, so the reducer can be told.
    Rejected(Rejection),
    /// A file failed in the middle of the reply.
    File(io::Error),
    Socket,
}

impl Transfer {
    /// Looks up every part. `head` makes the HTTP head for a body of some length.
    pub fn plan(
        job: Arc<Job>,
        request: Request,
        outputs: &OutputCache,
        head: impl FnOnce(u64) -> String,
    ) -> Result<Self, Rejection> {
        let reduce = request.reduce as usize;
        let piece = |map: String| {
            let output = outputs.get(&job, &map).map_err(unreadable)?;
            let count = output.parts.len();
            let part = output.parts.get(reduce).ok_or_else(|| {
                Rejection::bad_request(format!("there is no reduce {reduce}: {map} has output for {count}"))
            })?;
            let mut header = Vec::with_capacity(map.len() + 16);
            put_length(&mut header, map.len());
            header.extend(map.as_bytes());
            for number in [part.length as usize, part.raw_length as usize, reduce] {
                put_length(&mut header, number);
            }
            Ok(Piece { map, header, path: output.data_path.clone(), range: part.offset..part.offset + part.length })
        };
        let pieces = request.maps.into_iter().map(piece).collect::<Result<VecDeque<_>, _>>()?;
        let lengths = pieces.iter().map(|piece| piece.header.len() as u64 + (piece.range.end - piece.range.start));
        let buffer = head(lengths.fold(0, u64::saturating_add)).into_bytes();
        Ok(Self { job, pieces, current: None, buffer, has_sent: false })
    }

    /// Sends as much as the socket takes. Call it with the job's rights.
    pub fn advance(&mut self, socket: &Socket, outputs: &OutputCache) -> Result<Progress, Failure> {
        loop {
            self.fill_buffer().map_err(|error| self.file_failed(error, outputs))?;
            let sent = match &mut self.current {
                _ if !self.buffer.is_empty() => {
                    socket.try_write(&self.buffer).map(|length| drop(self.buffer.drain(..length)))
                }
                Some((piece, file)) => send_file(socket, file, &mut piece.range),
                None => match socket.try_flush() {
                    Ok(()) => return Ok(Progress::Done),
                    failure => failure,
                },
            };
            self.has_sent = true;
            match sent.map_err(|error| (error.kind(), error)) {
                Ok(()) | Err((ErrorKind::Interrupted, _)) => {}
                Err((ErrorKind::WouldBlock, _)) => return Ok(Progress::SocketFull),
                Err((ErrorKind::BrokenPipe | ErrorKind::ConnectionReset | ErrorKind::TimedOut, _)) => {
                    return Err(Failure::Socket);
                }
                Err((_, error)) => return Err(self.file_failed(error, outputs)),
            }
        }
    }

    /// Gathers headers and small parts, until the buffer is full or a large part is next.
    fn fill_buffer(&mut self) -> io::Result<()> {
        while self.buffer.len() < BUFFER_BYTES {
            match &mut self.current {
                Some((piece, _)) if piece.range.is_empty() => self.current = None,
                Some((piece, _)) if piece.range.end - piece.range.start >= LEAST_ZERO_COPY_BYTES => break,
                Some((piece, file)) => {
                    let start = self.buffer.len();
                    self.buffer.resize(start + (piece.range.end - piece.range.start) as usize, 0);
                    file.read_exact_at(&mut self.buffer[start..], piece.range.start)?;
                    self.current = None;
                }
                None => {
                    let Some(piece) = self.pieces.front() else { break };
                    let file = output::open(&self.job, &piece.path)?;
                    self.buffer.extend(&piece.header);
                    self.current = self.pieces.pop_front().map(|piece| (piece, file));
                }
            }
        }
        Ok(())
    }

    /// What was cached of the file no longer holds, so the reducer's next try is told the cause.
    fn file_failed(&self, error: io::Error, outputs: &OutputCache) -> Failure {
        let Some(piece) = self.current.as_ref().map(|(piece, _)| piece).or(self.pieces.front()) else {
            return Failure::Socket;
        };
        outputs.forget_map(self.job.id, &piece.map);
        let Err(error) = Err::<std::convert::Infallible, _>(error).cannot("send", &piece.path);
        if self.has_sent { Failure::File(error) } else { Failure::Rejected(unreadable(error)) }
    }
}

fn unreadable(error: io::Error) -> Rejection {
    Rejection::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
}

/// Sends the start of the range, and takes that off it.
fn send_file(socket: &Socket, file: &File, range: &mut Range<u64>) -> io::Result<()> {
    let sent = socket.try_write_file(file, range)?;
    range.start += sent as u64;
    if sent == 0 { Err(io::Error::new(ErrorKind::UnexpectedEof, "it is shorter than its index says")) } else { Ok(()) }
}
