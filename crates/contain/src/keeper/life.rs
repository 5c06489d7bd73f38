//! Reaps the keeper's children, and decides when a family's life is over and with what status.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use rustix::process::WaitOptions;

use crate::{Account, Launch, Lifetime, Status, Tracker, system};

/// A family that forks without end must not keep its keeper from its other work.
const MOST_REAPED_AT_ONCE: usize = 256;
/// A daemon may end before its pid file is read, so the last few statuses are kept.
const STATUSES_KEPT: usize = 64;

pub(super) enum Reaped {
    Child(u32, Status),
    NoneReady,
    NoChildren,
}

pub(super) fn reap() -> Reaped {
    match rustix::process::wait(WaitOptions::NOHANG) {
        Ok(Some((pid, status))) => {
            let signal = || Status::Signal(status.terminating_signal().unwrap_or_default());
            Reaped::Child(pid.as_raw_pid().cast_unsigned(), status.exit_status().map_or_else(signal, Status::Code))
        }
        Ok(None) => Reaped::NoneReady,
        Err(_) => Reaped::NoChildren,
    }
}

pub(super) fn reap_blocking() {
    let _ = rustix::io::retry_on_intr(|| rustix::process::wait(WaitOptions::empty()));
}

/// What the family's life hangs on now.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Thread {
    Command(u32),
    /// The command has daemonized, and no pid file has named a process.
    AnyProcess,
    Daemon(u32),
    Cut,
}

pub(super) struct Life {
    thread: Thread,
    daemonizes: bool,
    pid_file: Option<PidFile>,
    recent: VecDeque<(u32, Status)>,
    has_children: bool,
    more_to_reap: bool,
    pub(super) status: Option<Status>,
}

impl Life {
    /// Call this before the command starts, and [`begin`](Self::begin) after.
    pub(super) fn new(launch: &Launch) -> Self {
        let pid_file = match &launch.lifetime {
            Lifetime::PidFile(path) => Some(PidFile::new(launch.folder.join(path), launch.account.clone())),
            Lifetime::Command | Lifetime::Processes => None,
        };
        Self {
            thread: Thread::Cut,
            daemonizes: launch.lifetime != Lifetime::Command,
            pid_file,
            recent: VecDeque::new(),
            has_children: true,
            more_to_reap: false,
            status: None,
        }
    }

    pub(super) fn begin(&mut self, command: u32) {
        self.thread = Thread::Command(command);
    }

    pub(super) fn reap_children(&mut self) {
        self.more_to_reap = false;
        for _ in 0..MOST_REAPED_AT_ONCE {
            match reap() {
                Reaped::Child(pid, status) => self.note_exit(pid, status),
                outcome => return self.has_children = matches!(outcome, Reaped::NoneReady),
            }
        }
        self.more_to_reap = true;
    }

    fn note_exit(&mut self, pid: u32, status: Status) {
        match self.thread {
            Thread::Command(command) if command == pid && self.daemonizes && status == Status::Code(0) => {
                (self.thread, self.status) = (Thread::AnyProcess, Some(status));
            }
            Thread::Command(vital) | Thread::Daemon(vital) if vital == pid => {
                (self.thread, self.status) = (Thread::Cut, Some(status));
            }
            Thread::AnyProcess => self.status = Some(status),
            _ => {}
        }
        if self.pid_file.is_some() {
            self.recent.push_front((pid, status));
            self.recent.truncate(STATUSES_KEPT);
        }
    }

    pub(super) fn is_over(&mut self, tracker: &mut dyn Tracker) -> bool {
        if matches!(self.thread, Thread::AnyProcess | Thread::Daemon(_)) && self.needs_checking() {
            self.follow_daemon(tracker);
        }
        self.thread == Thread::Cut
    }

    fn follow_daemon(&mut self, tracker: &mut dyn Tracker) {
        // The file is read first, so that a process which it names is either among the members or has ended.
        let named = self.pid_file.as_ref().filter(|_| self.thread == Thread::AnyProcess).and_then(PidFile::fresh_pid);
        if let Some(pid) = named {
            self.thread = Thread::Daemon(pid);
        }
        let members = tracker.members();
        match self.thread {
            Thread::Daemon(pid) if !members.contains(&pid) => {
                self.status = self.recent.iter().find(|&&(reaped, _)| reaped == pid).map(|&(_, status)| status);
                self.thread = Thread::Cut;
            }
            Thread::AnyProcess if members.is_empty() && !self.has_children => self.thread = Thread::Cut,
            // The last process is not the keeper's child, so its status will not come here.
            Thread::AnyProcess if !self.has_children => self.status = None,
            _ => {}
        }
    }

    /// Whether the life can end with no child of the keeper ending.
    pub(super) fn needs_checking(&self) -> bool {
        match self.thread {
            Thread::AnyProcess => self.pid_file.is_some() || !self.has_children,
            Thread::Daemon(_) => true,
            Thread::Command(_) | Thread::Cut => false,
        }
    }

    pub(super) fn has_children(&self) -> bool {
        self.has_children
    }

    pub(super) fn has_more_to_reap(&self) -> bool {
        self.more_to_reap
    }

    /// The processes that a signal for the command goes to.
    pub(super) fn principals(&self, tracker: &mut dyn Tracker) -> Vec<u32> {
        match self.thread {
            Thread::Command(pid) => vec![pid],
            Thread::Daemon(pid) => tracker.members().into_iter().filter(|&member| member == pid).collect(),
            Thread::AnyProcess => tracker.members(),
            Thread::Cut => Vec::new(),
        }
    }
}

struct PidFile {
    path: PathBuf,
    account: Option<Account>,
    /// What an earlier run left there.
    stale: Option<(u32, [i64; 2])>,
}

impl PidFile {
    fn new(path: PathBuf, account: Option<Account>) -> Self {
        let file = Self { path, account, stale: None };
        Self { stale: file.read(), ..file }
    }

    fn fresh_pid(&self) -> Option<u32> {
        self.read().filter(|&content| Some(content) != self.stale).map(|(pid, _)| pid)
    }

    /// The pid and when it was written. The family chose this path, so it is opened with the family's rights.
    fn read(&self) -> Option<(u32, [i64; 2])> {
        let open = || File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(&self.path);
        let file = self.account.as_ref().map_or_else(open, |account| system::with_rights_of(account, open)).ok()?;
        let mut start = Vec::new();
        (&file).take(64).read_to_end(&mut start).ok()?;
        let pid = String::from_utf8_lossy(&start).split_whitespace().next()?.parse().ok()?;
        file.metadata().ok().map(|metadata| (pid, [metadata.mtime(), metadata.mtime_nsec()]))
    }
}
