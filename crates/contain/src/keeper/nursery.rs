//! Forks a keeper for each connection that the supervisor hands over.
//!
//! It is also the subreaper above the keepers: if one is killed, its family comes here and is killed too. So it stays
//! until the supervisor has gone and the last of its keepers has ended.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags};
use rustix::io::{Errno, FdFlags};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};

use super::life::{Reaped, reap};
use super::{NURSERY_NAME, watch};
use crate::channel::{Channel, News, Received};
use crate::error::Failure;
use crate::identity::{self, Identity};
use crate::system::{self, ChildBell, Forked, SingleThreaded};
use crate::{Abilities, Step};

/// What every keeper inherits.
pub(super) struct Heritage {
    pub(super) process: SingleThreaded,
    pub(super) abilities: Abilities,
    pub(super) boot: Option<String>,
    pub(super) nursery: Identity,
}

/// Greets the supervisor, on standard input, with an empty line or a complaint, and then serves it.
pub(super) fn run(process: SingleThreaded, abilities: &str) {
    let closed = process.close_inherited_files();
    let Ok(mut supervisor) = io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from) else { return };
    match closed.and_then(|()| detach(process, abilities)) {
        Ok((heritage, bell)) => {
            if supervisor.write_all(b"\n").is_ok() {
                serve(&heritage, supervisor, bell);
            }
        }
        Err(error) => drop(writeln!(supervisor, "{error}")),
    }
}

fn detach(process: SingleThreaded, abilities: &str) -> io::Result<(Heritage, ChildBell)> {
    let abilities: Abilities = serde_json::from_str(abilities)?;
    system::set_keeper_signals();
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    // The supervisor reaps this process at once, and is left with no child to wait for.
    if let Forked::Parent { .. } = process.fork()? {
        system::exit(0);
    }
    rustix::process::setsid()?;
    system::set_name(NURSERY_NAME);
    if abilities.subreaper {
        system::become_subreaper()?;
    }
    let nursery = Identity::of(std::process::id()).ok_or_else(|| io::Error::other("cannot read the process table"))?;
    Ok((Heritage { process, abilities, boot: identity::boot(), nursery }, ChildBell::install(process)?))
}

fn serve(heritage: &Heritage, supervisor: UnixStream, bell: ChildBell) {
    let mut supervisor = Some(supervisor);
    let mut keepers = HashSet::new();
    loop {
        let mut sources = vec![PollFd::new(&bell, PollFlags::IN)];
        sources.extend(supervisor.iter().map(|supervisor| PollFd::new(supervisor, PollFlags::IN)));
        system::wait_for_any(&mut sources, None);

        match supervisor.as_ref().map_or(Received::Nothing, take_connection) {
            Received::Message(connection) => match heritage.process.fork() {
                Ok(Forked::Parent { child }) => drop(keepers.insert(child)),
                Ok(Forked::Child) => {
                    drop((supervisor, bell));
                    watch::run(heritage, Channel::new(connection));
                    system::exit(0);
                }
                Err(error) => {
                    let failure = Failure::new(Step::Fork, format_args!("the keeper"), error);
                    let _ = Channel::new(connection).send(&News::Failed(failure));
                }
            },
            Received::Nothing => {}
            Received::Closed => supervisor = None,
        }
        bell.silence();
        if !collect(&mut keepers) && supervisor.is_none() {
            return;
        }
    }
}

/// Reaps children, kills any that a lost keeper left, and says whether there are more.
fn collect(keepers: &mut HashSet<u32>) -> bool {
    loop {
        match reap() {
            Reaped::Child(pid, status) => {
                if !keepers.remove(&pid) || status.shell_code() != 0 {
                    kill_strays(keepers);
                }
            }
            Reaped::NoneReady => return true,
            Reaped::NoChildren => return false,
        }
    }
}

#[cfg(target_os = "linux")]
fn kill_strays(keepers: &HashSet<u32>) {
    let mut strays = crate::tracker::children(std::process::id());
    strays.retain(|child| !keepers.contains(child));
    crate::tracker::kill_subtrees(strays);
}

/// Only Linux has subreapers, so no stray comes here.
#[cfg(not(target_os = "linux"))]
fn kill_strays(_: &HashSet<u32>) {}

fn take_connection(supervisor: &UnixStream) -> Received<UnixStream> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    match rustix::net::recvmsg(supervisor, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::DONTWAIT) {
        Err(Errno::AGAIN | Errno::INTR) => return Received::Nothing,
        Ok(message) if message.bytes > 0 => {}
        _ => return Received::Closed,
    }
    let Some(RecvAncillaryMessage::ScmRights(mut sent)) = control.drain().next() else { return Received::Nothing };
    let connection = sent.next().filter(|connection| rustix::io::fcntl_setfd(connection, FdFlags::CLOEXEC).is_ok());
    connection.map_or(Received::Nothing, |connection| Received::Message(connection.into()))
}
