//! A keeper's whole life: start the command, watch over the family, and record its end. If that leaves it as good as
//! new, it then waits for another launch from the same starter.

use std::io;
use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};

use super::KEEPER_NAME;
use super::ending::Ending;
use super::guard::{CHECK_INTERVAL, Guard};
use super::life::Life;
use super::nursery::Heritage;
use super::spawn::spawn;
use crate::channel::{Channel, News, Order, Received};
use crate::error::Failure;
use crate::identity::Identity;
use crate::record::{self, Birth, Recorder};
use crate::system::{self, ChildBell};
use crate::{Abilities, Breach, Cause, End, Launch, Lifetime, Recipient, Step, Tracker, tracker};

/// The kernel keeps one peak for all that a process has reaped, which a larger one would spoil for the next family.
const LARGEST_FORGETTABLE_BYTES: u64 = 32 << 20;

/// What a keeper has whatever its family.
struct Post<'a> {
    heritage: &'a Heritage,
    identity: Identity,
    bell: ChildBell,
    /// What commands inherit.
    priority: i32,
}

pub(super) fn run(heritage: &Heritage, mut starter: Channel) {
    let post = Post::take_up(heritage).map_err(|error| Failure::new(Step::Fork, format_args!("the keeper"), error));
    // Orders that came too late for the family before are passed over.
    while let Received::Message(launch) = starter.receive::<Launch>() {
        match post.as_ref().map_err(Failure::clone).and_then(|post| Keeper::start(post, launch, &mut starter)) {
            Ok(mut keeper) => {
                keeper.listeners.push(starter);
                let Some(renewed) = keeper.watch() else { return };
                starter = renewed;
            }
            Err(failure) => return drop(starter.send(&News::Failed(failure))),
        }
    }
}

struct Keeper<'a> {
    post: &'a Post<'a>,
    birth: Birth,
    recorder: Recorder,
    socket: UnixListener,
    /// The handles on this family: its starter's, and those of whoever adopted it.
    listeners: Vec<Channel>,
    tracker: Box<dyn Tracker>,
    guard: Guard,
    life: Life,
    leftover_grace: Duration,
    ending: Option<Ending>,
    /// Once the family is being killed for its memory, its limits no longer matter.
    condemned: bool,
    /// The CPU time of earlier families.
    reaped_before: Duration,
    /// Whether nothing so far rules out another family after this one.
    may_serve_again: bool,
}

impl<'a> Keeper<'a> {
    fn start(post: &'a Post<'a>, launch: Launch, starter: &mut Channel) -> Result<Self, Failure> {
        let folder = &launch.record_folder;
        let (birth, reaped_before) = (post.new_birth(&launch), system::reaped_use().cpu_time);
        let (mut recorder, socket) =
            Recorder::create(folder, &birth).map_err(|error| Failure::new(Step::Record, folder, error))?;
        let mut life = Life::new(&launch);
        let mut start_command = || {
            // If the starter is still there now that the record is, whoever comes after it will find the record.
            if starter.stop_blocking().is_err() || matches!(starter.receive::<Order>(), Received::Closed) {
                return Err(Failure::new(Step::Record, folder, io::ErrorKind::BrokenPipe));
            }
            let guard = Guard::new(&birth.abilities.cgroups, launch.limits, !birth.abilities.subreaper)?;
            Ok((guard, spawn(post.heritage.process, &launch, &birth)?))
        };
        let (guard, pid) = start_command().inspect_err(|_| {
            birth.abilities.cgroups.remove();
            let _ = record::remove(folder);
        })?;
        life.begin(pid);
        guard.raise_priority();
        let _ = starter.send(&News::Started { birth: Box::new(birth.clone()), pid });
        // A full disk is no reason to give up a family that is already running.
        let _ = Identity::of(pid).map(|command| recorder.note_command(command));
        Ok(Self {
            post,
            tracker: tracker::for_family(&birth, Some(pid)),
            // Without a cgroup, CPU time is read from the keeper's own totals. Reading a pid file changes its groups.
            may_serve_again: birth.abilities.cgroups.cpu_time.is_some() && launch.lifetime == Lifetime::Command,
            reaped_before,
            birth,
            recorder,
            socket,
            listeners: Vec::new(),
            guard,
            life,
            leftover_grace: launch.leftover_grace,
            ending: None,
            condemned: false,
        })
    }

    /// Gives the starter's channel back if another launch may come on it.
    fn watch(mut self) -> Option<Channel> {
        loop {
            self.sleep();
            // The kernel counts a kill before its victim can be reaped, so a check on each side of the reaping both
            // sees the victim while it is there, and never takes its death for an ordinary exit.
            self.enforce_limits();
            self.post.bell.silence();
            self.life.reap_children();
            let is_over = self.life.is_over(self.tracker.as_mut());
            if is_over {
                self.enforce_limits();
            }
            if !self.life.has_children() && (is_over || self.ending.is_some()) && self.tracker.members().is_empty() {
                return self.finish();
            }
            if is_over && self.ending.is_none() {
                self.end(Cause::Exited, self.leftover_grace);
            }
            self.accept_listeners();
            self.take_orders();
            if let Some(ending) = &mut self.ending
                && ending.press(self.tracker.as_mut())
            {
                let news = News::Unkillable(ending.unkillable().to_vec());
                self.tell(&news);
            }
        }
    }

    fn sleep(&self) {
        let now = Instant::now();
        let guard = Some(&self.guard).filter(|_| !self.condemned);
        let deadlines = [
            guard.and_then(Guard::next_check),
            self.ending.as_ref().map(|ending| ending.next_check(self.life.has_children())),
            self.life.needs_checking().then(|| now + CHECK_INTERVAL),
            self.life.has_more_to_reap().then_some(now),
        ];
        let mut sources = vec![PollFd::new(&self.post.bell, PollFlags::IN), PollFd::new(&self.socket, PollFlags::IN)];
        sources.extend(self.listeners.iter().map(|listener| PollFd::new(listener, PollFlags::IN)));
        sources.extend(guard.and_then(Guard::source));
        system::wait_for_any(&mut sources, deadlines.into_iter().flatten().min().map(|deadline| deadline - now));
    }

    fn enforce_limits(&mut self) {
        if !self.condemned {
            let breach = self.guard.check(self.tracker.as_mut());
            self.condemn(breach);
        }
    }

    fn condemn(&mut self, breach: Option<Cause>) {
        if let Some(cause) = breach {
            self.condemned = true;
            self.end(cause, Duration::ZERO);
        }
    }

    fn end(&mut self, cause: Cause, grace: Duration) {
        match &mut self.ending {
            Some(ending) => ending.shorten(grace),
            None => self.ending = Some(Ending::begin(cause, grace, self.tracker.as_mut())),
        }
    }

    fn accept_listeners(&mut self) {
        while let Ok((stream, _)) = self.socket.accept() {
            // Whoever adopts a family finds its processes beneath this one, and may do so after the end.
            self.may_serve_again = false;
            let listener = Channel::new(stream);
            if let Some(stuck @ [_, ..]) = self.ending.as_ref().map(Ending::unkillable) {
                let _ = listener.send(&News::Unkillable(stuck.to_vec()));
            }
            if listener.stop_blocking().is_ok() {
                self.listeners.push(listener);
            }
        }
    }

    fn take_orders(&mut self) {
        let mut orders = Vec::new();
        self.listeners.retain_mut(|listener| {
            loop {
                match listener.receive() {
                    Received::Message(order) => orders.push(order),
                    Received::Nothing => return true,
                    Received::Closed => return false,
                }
            }
        });
        for order in orders {
            match order {
                Order::Signal(recipient, signal) => {
                    let pids = match recipient {
                        Recipient::Command => self.life.principals(self.tracker.as_mut()),
                        Recipient::Family => self.tracker.members(),
                    };
                    pids.into_iter().for_each(|pid| system::signal(pid, signal));
                }
                Order::Stop { grace } => self.end(Cause::Stopped, grace),
                Order::Limit(limits) => {
                    let breach = self.guard.set_limits(limits, self.tracker.as_mut());
                    self.condemn(breach);
                }
            }
        }
    }

    fn tell(&self, news: &News) {
        self.listeners.iter().for_each(|listener| drop(listener.send(news)));
    }

    fn finish(mut self) -> Option<Channel> {
        let reaped = system::reaped_use();
        let mut cause = self.ending.take().map_or(Cause::Exited, |ending| ending.cause);
        if let Cause::OverLimit(Breach { by_kernel: true, largest, used_bytes, .. }) = &mut cause
            && let Some(victim) = largest.first_mut()
        {
            // The kernel picks the largest process, whose peak reaches us with its status.
            victim.memory_bytes.get_or_insert(reaped.largest_resident_bytes.min(*used_bytes));
        }
        let end = End {
            cause,
            status: self.life.status,
            peak_memory_bytes: self.guard.peak_bytes,
            cpu_time: self
                .tracker
                .usage()
                .map(|usage| usage.cpu_time)
                .max(Some(reaped.cpu_time.saturating_sub(self.reaped_before))),
        };
        self.birth.abilities.cgroups.remove();
        // If the disk is full, whoever is listening still hears the truth.
        let is_recorded = self.recorder.note_end(&end).is_ok();
        self.accept_listeners();
        let is_as_new = self.may_serve_again
            && is_recorded
            && end.cause == Cause::Exited
            && reaped.largest_resident_bytes <= LARGEST_FORGETTABLE_BYTES
            && rustix::process::setpriority_process(None, self.post.priority).is_ok();
        if !is_as_new {
            self.tell(&News::Ended(end));
            return None;
        }
        drop(self.socket);
        let starter = self.listeners.pop()?;
        starter.send(&News::Freed(end)).and_then(|()| starter.renew()).ok()
    }
}

impl<'a> Post<'a> {
    fn take_up(heritage: &'a Heritage) -> io::Result<Self> {
        system::set_name(KEEPER_NAME);
        rustix::process::setsid()?;
        if heritage.abilities.subreaper {
            system::become_subreaper()?;
        }
        let identity =
            Identity::of(std::process::id()).ok_or_else(|| io::Error::other("cannot read the process table"))?;
        let priority = rustix::process::getpriority_process(None)?;
        Ok(Self { heritage, identity, bell: ChildBell::install(heritage.process)?, priority })
    }

    fn new_birth(&self, launch: &Launch) -> Birth {
        let Heritage { abilities, boot, nursery, .. } = self.heritage;
        let name = Birth::new_name(&launch.record_folder, self.identity.pid);
        let abilities = Abilities { subreaper: abilities.subreaper, cgroups: abilities.cgroups.children(&name) };
        Birth { name, boot: boot.clone(), abilities, keeper: self.identity, nursery: *nursery }
    }
}
