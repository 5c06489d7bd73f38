//! Copying one of a container's two logs to our stream of the same name.

use std::io::{self, Read, Write};
use std::time::{Duration, Instant};

use heddle_api::Client;
use heddle_api::node::RawLogQuery;
use heddle_model::ContainerId;

use crate::client::lines::{self, Stream, copy_lines};

/// How long a node may be away, as it is while its daemon restarts.
const NODE_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Every byte as it comes.
    Raw,
    /// The same bytes, held back to the end of a line so that containers' lines do not mix.
    WholeLines,
    Prefixed,
}

/// Copies the log until its container has ended.
pub fn copy(node: Client, container: ContainerId, index: u32, stream: Stream, style: Style) -> io::Result<()> {
    let file = if stream == Stream::Out { "stdout" } else { "stderr" };
    let log = ResumingLog { node, container, file, offset: 0, connection: None };
    match (style, stream) {
        (Style::Prefixed, _) => copy_lines(log, &format!("{index}| "), stream),
        (_, Stream::Out) => pass_on(log, style, io::stdout()),
        (_, Stream::Error) => pass_on(log, style, io::stderr()),
    }
}

fn pass_on(source: impl Read, style: Style, target: impl Write) -> io::Result<()> {
    lines::pass_on(source, style != Style::Raw, |bytes| bytes.into(), target)
}

/// A followed log that takes up again where a broken connection left off.
struct ResumingLog {
    node: Client,
    container: ContainerId,
    file: &'static str,
    offset: i64,
    connection: Option<Box<dyn Read>>,
}

impl Read for ResumingLog {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut failing_since = None;
        loop {
            let cause = match &mut self.connection {
                Some(connection) => match connection.read(buffer) {
                    Ok(count) => {
                        self.offset += count as i64;
                        return Ok(count);
                    }
                    Err(error) => error.to_string(),
                },
                None => {
                    match self.node.log(self.container, self.file, RawLogQuery { offset: self.offset, follow: true }) {
                        Ok(connection) => {
                            self.connection = Some(Box::new(connection));
                            continue;
                        }
                        Err(heddle_api::ClientError::Unreachable { cause, .. }) => cause,
                        Err(refusal) => return Err(io::Error::other(refusal)),
                    }
                }
            };
            self.connection = None;
            let away = failing_since.get_or_insert_with(Instant::now).elapsed();
            if away > NODE_PATIENCE {
                return Err(io::Error::other(format!("cannot reach {}: {cause}", self.node.address())));
            }
            std::thread::sleep(super::session::retry_pause(away));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Records each write apart.
    #[derive(Default)]
    struct Writes(Vec<String>);

    impl Write for Writes {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.push(String::from_utf8_lossy(bytes).into_owned());
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    #[test]
    fn lines_stay_whole_only_when_containers_share_the_stream() {
        for (style, expected) in [(Style::Raw, ["a\nb", "c", "\nd"]), (Style::WholeLines, ["a\n", "bc\n", "d"])] {
            let mut writes = Writes::default();
            pass_on(b"a\nb".chain(&b"c"[..]).chain(&b"\nd"[..]), style, &mut writes).unwrap();
            assert_eq!(writes.0, expected);
        }
    }
}
