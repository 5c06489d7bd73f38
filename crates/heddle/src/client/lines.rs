//! Copies containers' output to ours, so that many streams can share it without mixing their lines.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Read, Write};

use super::terminal::plain;

/// A longer line is passed on in parts, so that a log with no line feeds cannot fill memory.
const LONGEST_LINE_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Out,
    Error,
}

/// Copies until `source` ends, putting `prefix` before each line. A pipe gets the bytes as they are; a terminal gets
/// them as plain text.
pub fn copy_lines(source: impl Read, prefix: &str, stream: Stream) -> io::Result<()> {
    match stream {
        Stream::Out => copy(source, prefix, io::stdout().is_terminal(), io::stdout()),
        Stream::Error => copy(source, prefix, io::stderr().is_terminal(), io::stderr()),
    }
}

fn copy(source: impl Read, prefix: &str, as_text: bool, target: impl Write) -> io::Result<()> {
    pass_on(source, as_text || !prefix.is_empty(), |lines| decorate(lines, prefix, as_text).into(), target)
}

/// Copies until `source` ends, through `show`. With `in_lines`, bytes are held back to the end of a line.
pub fn pass_on(
    mut source: impl Read,
    in_lines: bool,
    show: impl Fn(&[u8]) -> Cow<[u8]>,
    mut target: impl Write,
) -> io::Result<()> {
    let (mut pending, mut chunk) = (Vec::new(), [0; 32 * 1024]);
    loop {
        let outcome = source.read(&mut chunk);
        if outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::Interrupted) {
            continue;
        }
        let count = *outcome.as_ref().unwrap_or(&0);
        pending.extend_from_slice(&chunk[..count]);
        let ready = match chunk[..count].iter().rposition(|&byte| byte == b'\n') {
            _ if count == 0 || !in_lines => pending.len(),
            Some(last) => pending.len() - count + last + 1,
            None if pending.len() >= LONGEST_LINE_BYTES => pending.len(),
            None => 0,
        };
        if ready > 0 {
            // One write holds the stream's lock, which keeps other threads' lines out.
            target.write_all(&show(&pending[..ready]))?;
            target.flush()?;
            pending.drain(..ready);
        }
        if count == 0 {
            return outcome.map(drop);
        }
    }
}

fn decorate(lines: &[u8], prefix: &str, as_text: bool) -> Vec<u8> {
    let mut shown = Vec::with_capacity(lines.len());
    for line in lines.split_inclusive(|byte| *byte == b'\n') {
        shown.extend_from_slice(prefix.as_bytes());
        shown.extend_from_slice(line);
        if !prefix.is_empty() && !line.ends_with(b"\n") {
            shown.push(b'\n');
        }
    }
    if as_text { plain(&String::from_utf8_lossy(&shown)).into_bytes() } else { shown }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn copied(parts: [&[u8]; 2], prefix: &str, as_text: bool) -> Vec<u8> {
        let mut target = Vec::new();
        copy(parts[0].chain(parts[1]), prefix, as_text, &mut target).unwrap();
        target
    }

    #[test]
    fn a_pipe_gets_every_byte_and_a_terminal_gets_text() {
        let log = "é\x1b[31m\nlast".as_bytes();
        for split in 0..log.len() {
            let parts = [&log[..split], &log[split..]];
            assert_eq!(copied(parts, "", false), log);
            assert_eq!(copied(parts, "1| ", true), "1| é\\u{1b}[31m\n1| last\n".as_bytes());
        }
    }
}
