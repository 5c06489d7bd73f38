//! A family's record folder: the keeper's socket, and a file to which the keeper appends lines of JSON.
//!
//! The socket answers exactly while the keeper has the family, so no pid is trusted to say so. The first line is written before
//! the command or its cgroups exist. A last line with no newline was cut short and does not count. Nothing is synced:
//! what loses unwritten data also ends the family.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::SystemTime;

use rustix::fs::Mode;
use serde::{Deserialize, Serialize};

use crate::channel::line;
use crate::identity::Identity;
use crate::{Abilities, End, Error};

/// Raised whenever an earlier version could misread a record, or a keeper's messages.
const FORMAT: u32 = 1;
const FILE: &str = "family.jsonl";
const SOCKET: &str = "keeper.socket";

/// All that is needed to find a family.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Birth {
    /// Unique for all time. It is the name of the family's cgroups, and the marker in its environment.
    pub(crate) name: String,
    pub(crate) boot: Option<String>,
    /// With the family's own cgroups.
    pub(crate) abilities: Abilities,
    pub(crate) keeper: Identity,
    pub(crate) nursery: Identity,
}

impl Birth {
    pub(crate) fn new_name(folder: &Path, keeper: u32) -> String {
        let label = folder.file_name().unwrap_or_default().to_string_lossy();
        let is_plain = |&c: &char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        let label: String = label.chars().filter(is_plain).take(100).collect();
        let moment = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
        format!("heddle-{label}-{keeper}-{moment:013x}")
    }

    /// The keeper's pid, if this is a family's name.
    pub(crate) fn keeper_named_in(name: &str) -> Option<u32> {
        let (rest, moment) = name.strip_prefix("heddle-")?.rsplit_once('-')?;
        let is_moment = moment.len() >= 13 && moment.bytes().all(|digit| digit.is_ascii_hexdigit());
        rest.rsplit_once('-').filter(|_| is_moment)?.1.parse().ok()
    }
}

#[derive(Serialize, Deserialize)]
enum Entry {
    Format(u32),
    Birth(Box<Birth>),
    Command(Identity),
    End(End),
}

/// A record as it was read.
#[derive(Default)]
pub(crate) struct Record {
    pub(crate) birth: Option<Birth>,
    pub(crate) command: Option<Identity>,
    pub(crate) end: Option<End>,
}

impl Record {
    pub(crate) fn read(folder: &Path) -> Result<Option<Self>, Error> {
        let path = folder.join(FILE);
        match fs::read(&path) {
            Ok(bytes) => Self::parse(&bytes).map(Some),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error.to_string()),
        }
        .map_err(|reason| Error::Record { path, reason })
    }

    fn parse(bytes: &[u8]) -> Result<Self, String> {
        let mut record = Self::default();
        let lines = bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
        for (number, line) in (1..).zip(lines) {
            match serde_json::from_slice(line).map_err(|_| format!("line {number} is damaged"))? {
                Entry::Format(FORMAT) => {}
                Entry::Format(other) => return Err(format!("it has format {other}, and this version reads {FORMAT}")),
                Entry::Birth(birth) => record.birth = Some(*birth),
                Entry::Command(command) => record.command = Some(command),
                Entry::End(end) => record.end = Some(end),
            }
        }
        Ok(record)
    }
}

/// The keeper's side of a record.
pub(crate) struct Recorder(File);

impl Recorder {
    /// Claims the folder. This changes the process's working folder and umask for a moment, so only a keeper calls it.
    pub(crate) fn create(folder: &Path, birth: &Birth) -> io::Result<(Self, UnixListener)> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut file = File::options().append(true).create_new(true).mode(0o600).open(folder.join(FILE))?;
        let opening = [line(&Entry::Format(FORMAT))?, line(&Entry::Birth(Box::new(birth.clone())))?].concat();
        let listener = listen(folder).and_then(|listener| file.write_all(&opening).map(|()| listener));
        if listener.is_err() {
            let _ = remove(folder);
        }
        Ok((Self(file), listener?))
    }

    pub(crate) fn note_command(&mut self, command: Identity) -> io::Result<()> {
        self.0.write_all(&line(&Entry::Command(command))?)
    }

    pub(crate) fn note_end(&mut self, end: &End) -> io::Result<()> {
        self.0.write_all(&line(&Entry::End(end.clone()))?)
    }
}

fn listen(folder: &Path) -> io::Result<UnixListener> {
    // A socket's path may be only about 100 bytes long, so bind from inside the folder.
    std::env::set_current_dir(folder)?;
    let umask = rustix::process::umask(Mode::RWXG | Mode::RWXO);
    let listener = UnixListener::bind(SOCKET);
    rustix::process::umask(umask);
    std::env::set_current_dir("/")?;
    listener.and_then(|listener| listener.set_nonblocking(true).map(|()| listener))
}

/// Connects to the folder's keeper; `None` if it is gone.
pub(crate) fn connect(folder: &Path) -> Result<Option<UnixStream>, Error> {
    let connected = if cfg!(target_os = "linux") {
        // This path is short, however long the folder's is.
        use std::os::fd::AsRawFd;
        File::open(folder).and_then(|open| UnixStream::connect(format!("/proc/self/fd/{}/{SOCKET}", open.as_raw_fd())))
    } else {
        UnixStream::connect(folder.join(SOCKET))
    };
    match connected {
        Ok(stream) => Ok(Some(stream)),
        Err(error) if matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::NotFound) => Ok(None),
        Err(error) => Err(Error::Record { path: folder.join(SOCKET), reason: error.to_string() }),
    }
}

/// Frees the folder for another family.
pub(crate) fn remove(folder: &Path) -> Result<(), Error> {
    [SOCKET, FILE].map(|name| folder.join(name)).into_iter().try_for_each(|path| match fs::remove_file(&path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(Error::Record { path, reason: error.to_string() }),
        _ => Ok(()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Cause, Status};

    /// As format 1 writes it. A change that fails this test strands running families at an upgrade.
    const FORMAT_ONE: &str = concat!(
        "{\"Format\":1}\n",
        r#"{"Birth":{"name":"heddle-a-1","boot":"b","abilities":{"subreaper":true,"cgroups":{"membership":"#,
        r#"{"version":"Two","folder":"/c/heddle-a-1"},"memory":{"version":"One","folder":"/m/heddle-a-1"},"#,
        r#""cpu_time":null,"cpu_limits":null}},"#,
        r#""keeper":{"pid":8,"started":5},"nursery":{"pid":7,"started":4}}}"#,
        "\n{\"Command\":{\"pid\":9,\"started\":6}}\n",
        r#"{"End":{"cause":"Exited","status":{"Code":3},"peak_memory_bytes":null,"cpu_time":{"secs":1,"nanos":0}}}"#,
        "\n"
    );

    #[test]
    fn format_one_stays_readable() {
        let record = Record::parse(FORMAT_ONE.as_bytes()).unwrap();
        assert_eq!((record.birth.unwrap().keeper.pid, record.command.unwrap().pid), (8, 9));
        let end = record.end.unwrap();
        assert_eq!((end.cause, end.status), (Cause::Exited, Some(Status::Code(3))));
        for text in FORMAT_ONE.split_inclusive('\n') {
            assert_eq!(line(&serde_json::from_str::<Entry>(text).unwrap()).unwrap(), text.as_bytes());
        }
    }

    #[test]
    fn a_record_cut_anywhere_gives_its_whole_lines() {
        for length in 0..FORMAT_ONE.len() {
            let cut = &FORMAT_ONE[..length];
            let record = Record::parse(cut.as_bytes()).unwrap();
            let lines = cut.matches('\n').count();
            assert_eq!((record.birth.is_some(), record.command.is_some(), record.end), (lines > 1, lines > 2, None));
        }
    }

    #[test]
    fn other_formats_and_damage_are_named() {
        let refusal = |text: &str| Record::parse(text.as_bytes()).err().unwrap();
        assert_eq!(refusal("{\"Format\":2}\nanything\n"), "it has format 2, and this version reads 1");
        assert_eq!(refusal("{\"Format\":1}\n{\"Bir\n"), "line 2 is damaged");
    }
}
