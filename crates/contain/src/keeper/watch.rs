//! A keeper's whole life: start the command, watch over the family, and record its end.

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
use crate::{Abilities, Breach, Cause, End, Launch, Recipient, Step, Tracker, tracker};

pub(super) fn run(heritage: &Heritage, mut starter: Channel) {
    let Received::Message(launch) = starter.receive::<Launch>() else { return };
    match Keeper::start(heritage, launch, &mut starter) {
        Ok(mut keeper) => {
            keeper.listeners.push(starter);
            keeper.watch();
        }
        Err(failure) => drop(starter.send(&News::Failed(failure))),
    }
}

struct Keeper {
    birth: Birth,
    recorder: Recorder,
    socket: UnixListener,
    /// The handles on this family: its starter's, and those of whoever adopted it.
    listeners: Vec<Channel>,
    bell: ChildBell,
    tracker: Box<dyn Tracker>,
    guard: Guard,
    life: Life,
    leftover_grace: Duration,
    ending: Option<Ending>,
    /// Once the family is being killed for its memory, its limits no longer matter.
    condemned: bool,
}

impl Keeper {
    fn start(heritage: &Heritage, launch: Launch, starter: &mut Channel) -> Result<Self, Failure> {
        let folder = &launch.record_folder;
        let (birth, bell) =
            set_up(heritage, &launch).map_err(|error| Failure::new(Step::Fork, &launch.program, error))?;
        let (mut recorder, socket) =
            Recorder::create(folder, &birth).map_err(|error| Failure::new(Step::Record, folder, error))?;
        let mut life = Life::new(&launch);
        let mut start_command = || {
            // If the starter is still there now that the record is, whoever comes after it will find the record.
            if starter.stop_blocking().is_err() || matches!(starter.receive::<Order>(), Received::Closed) {
                return Err(Failure::new(Step::Record, folder, io::ErrorKind::BrokenPipe));
            }
            let guard = Guard::new(&birth.abilities.cgroups, launch.limits, !birth.abilities.subreaper)?;
            Ok((guard, spawn(heritage.process, &launch, &birth)?))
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
            tracker: tracker::for_family(&birth, Some(pid)),
            birth,
            recorder,
            socket,
            listeners: Vec::new(),
            bell,
            guard,
            life,
            leftover_grace: launch.leftover_grace,
            ending: None,
            condemned: false,
        })
    }

    fn watch(mut self) {
        loop {
            self.sleep();
            // The kernel counts a kill before its victim can be reaped, so a check on each side of the reaping both
            // sees the victim while it is there, and never takes its death for an ordinary exit.
            self.enforce_limits();
            self.bell.silence();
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
        let mut sources = vec![PollFd::new(&self.bell, PollFlags::IN), PollFd::new(&self.socket, PollFlags::IN)];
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

    fn finish(mut self) {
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
            cpu_time: self.tracker.usage().map(|usage| usage.cpu_time).max(Some(reaped.cpu_time)),
        };
        self.birth.abilities.cgroups.remove();
        // If the disk is full, whoever is listening still hears the truth.
        let _ = self.recorder.note_end(&end);
        self.tell(&News::Ended(end));
    }
}

fn set_up(heritage: &Heritage, launch: &Launch) -> io::Result<(Birth, ChildBell)> {
    system::set_name(KEEPER_NAME);
    rustix::process::setsid()?;
    let subreaper = heritage.abilities.subreaper;
    if subreaper {
        system::become_subreaper()?;
    }
    let keeper = Identity::of(std::process::id()).ok_or_else(|| io::Error::other("cannot read the process table"))?;
    let name = Birth::new_name(&launch.record_folder, keeper.pid);
    let abilities = Abilities { subreaper, cgroups: heritage.abilities.cgroups.children(&name) };
    let birth = Birth { name, boot: heritage.boot.clone(), abilities, keeper, nursery: heritage.nursery };
    Ok((birth, ChildBell::install(heritage.process)?))
}
