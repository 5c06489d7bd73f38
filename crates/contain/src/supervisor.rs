//! Starts families.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{PathBuf, absolute};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags};

use crate::channel::{Channel, News, Received};
use crate::error::Failure;
use crate::idle::IdleKeepers;
use crate::keeper::{ARGUMENT, VARIABLE};
use crate::{Abilities, Backend, Error, Family, Launch, Step};

/// Overrides for probing.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Use only this back end, or fail. `None` takes the best that is available for each job.
    pub backend: Option<Backend>,
    /// An existing cgroup, named as in `/proc/self/cgroup`, beneath which families' cgroups go. `None` means the
    /// caller's own; on cgroup v2 the caller then moves into a child of it, `heddle-daemon`, as the kernel requires.
    pub cgroup: Option<PathBuf>,
}

/// Starts families. Dropping it leaves them running.
pub struct Supervisor {
    abilities: Abilities,
    nursery: Mutex<Nursery>,
}

struct Nursery {
    socket: UnixStream,
    /// Its own children: a keeper must have a nursery above it, to kill the family if the keeper is lost.
    idle: Arc<IdleKeepers>,
}

impl Supervisor {
    /// Probes the machine and starts the process that forks keepers. The program must call
    /// [`serve_keepers_if_asked`](crate::serve_keepers_if_asked).
    pub fn new(options: &Options) -> Result<Self, Error> {
        let abilities = Abilities::probe(options)?;
        abilities.cgroups.remove_abandoned_children();
        let nursery = Mutex::new(start_nursery(&abilities).map_err(Error::Keeper)?);
        Ok(Self { abilities, nursery })
    }

    /// What probing chose.
    pub fn abilities(&self) -> &Abilities {
        &self.abilities
    }

    /// Starts a family, and blocks until its program has been executed or has failed to be. Calls may overlap.
    pub fn start(&self, launch: &Launch) -> Result<Family, Error> {
        let resolve = |step, path: &PathBuf| absolute(path).map_err(|error| Failure::new(step, path, error));
        let launch = Launch {
            folder: resolve(Step::Folder, &launch.folder)?,
            record_folder: resolve(Step::Record, &launch.record_folder)?,
            ..launch.clone()
        };
        let (mut channel, idle) = match self.tell_idle_keeper(&launch) {
            Some(told) => told,
            None => self.tell_new_keeper(&launch)?,
        };
        match channel.receive_alone() {
            Received::Message(News::Started { birth, pid }) => {
                Family::attach(launch.record_folder, channel, Some(&birth), Some(pid), idle)
            }
            Received::Message(News::Failed(failure)) => Err(failure.into()),
            // The keeper died, perhaps with the command already running.
            _ => Family::adopt(&launch.record_folder)?
                .ok_or_else(|| Error::Keeper(io::Error::other("it ended before it started the command"))),
        }
    }

    /// Ends the few keepers that wait for another family after a small one. Otherwise they end with the supervisor.
    pub fn dismiss_idle_keepers(&self) {
        self.nursery().idle.dismiss();
    }

    fn tell_idle_keeper(&self, launch: &Launch) -> Option<(Channel, Weak<IdleKeepers>)> {
        let nursery = self.nursery();
        let (channel, idle) = (nursery.idle.take()?, Arc::downgrade(&nursery.idle));
        // The nursery says nothing after its greeting, so all that can be read is its end.
        let has_nursery = rustix::net::recv(&nursery.socket, &mut [0], RecvFlags::DONTWAIT) == Err(Errno::AGAIN);
        drop(nursery);
        (has_nursery && channel.send(launch).is_ok()).then_some((channel, idle))
    }

    fn tell_new_keeper(&self, launch: &Launch) -> Result<(Channel, Weak<IdleKeepers>), Error> {
        let (channel, idle) = self.new_keeper().map_err(Error::Keeper)?;
        if channel.send(launch).is_err_and(|error| error.kind() == io::ErrorKind::InvalidData) {
            return Err(Failure::new(Step::Execute, &launch.program, io::Error::other("a path is not UTF-8")).into());
        }
        Ok((channel, idle))
    }

    fn new_keeper(&self) -> io::Result<(Channel, Weak<IdleKeepers>)> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut nursery = self.nursery();
        if hand_over(&nursery.socket, &theirs).is_err() {
            *nursery = start_nursery(&self.abilities)?;
            hand_over(&nursery.socket, &theirs)?;
        }
        Ok((Channel::new(ours), Arc::downgrade(&nursery.idle)))
    }

    fn nursery(&self) -> MutexGuard<'_, Nursery> {
        self.nursery.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn hand_over(nursery: &UnixStream, connection: &UnixStream) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    let descriptors = [connection.as_fd()];
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    let send = || rustix::net::sendmsg(nursery, &[IoSlice::new(&[0])], &mut control, SendFlags::empty());
    Ok(rustix::io::retry_on_intr(send).map(drop)?)
}

fn start_nursery(abilities: &Abilities) -> io::Result<Nursery> {
    let unwired = || io::Error::other("this program does not call serve_keepers_if_asked first");
    if std::env::var_os(VARIABLE).is_some() {
        return Err(unwired());
    }
    // This link still leads to the running version after an upgrade has replaced the file.
    let program = if cfg!(target_os = "linux") { PathBuf::from("/proc/self/exe") } else { std::env::current_exe()? };
    let (ours, theirs) = UnixStream::pair()?;
    let status = Command::new(program)
        .arg0("heddle-keeper")
        .arg(ARGUMENT)
        .env(VARIABLE, serde_json::to_string(abilities)?)
        .current_dir("/")
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()?;
    let mut greeting = String::new();
    io::BufRead::read_line(&mut io::BufReader::new(&ours), &mut greeting)?;
    match greeting.strip_suffix('\n') {
        Some("") => Ok(Nursery { socket: ours, idle: Arc::default() }),
        Some(complaint) => Err(io::Error::other(complaint)),
        None if status.code().is_some() => Err(unwired()),
        None => Err(io::Error::other(format!("it ended with {status}"))),
    }
}
