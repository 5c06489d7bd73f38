//! The handle on a family.

use std::io::ErrorKind;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Weak;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};

use crate::channel::{Channel, News, Order, Received};
use crate::idle::IdleKeepers;
use crate::record::{self, Birth, Record};
use crate::{End, Error, Limits, Process, Recipient, Sample, Tracker, lost, system, tracker};

/// CPU time comes in ticks of up to 10 ms, so a rate over less than this would be noise.
const SHORTEST_RATE_WINDOW: Duration = Duration::from_millis(100);

/// Every process that descends from one command.
///
/// Its file descriptor becomes readable when [`try_end`](Self::try_end) has something new, so an event loop can wait
/// for many families. Orders go to the keeper, which carries them out even if the caller then dies; they never block,
/// and do nothing after the end. Dropping the handle leaves the family running.
pub struct Family {
    record_folder: PathBuf,
    channel: Channel,
    pid: Option<u32>,
    /// Present while the family may be running.
    tracker: Option<Box<dyn Tracker>>,
    last_sample: Option<Sample>,
    rate_window_start: Option<(Instant, Duration)>,
    unkillable: Vec<Process>,
    end: Option<End>,
    /// Where the keeper goes if it is free once this handle is dropped.
    idle_keepers: Weak<IdleKeepers>,
    is_keeper_free: bool,
}

impl Family {
    /// Takes up the family that was started with this record folder, by any earlier run of the program. One that has
    /// ended or was lost meanwhile is returned too, and has its [`End`] ready.
    ///
    /// `None` means that no command was started there, and that a start cut short by its caller's death never will be.
    pub fn adopt(record_folder: &Path) -> Result<Option<Self>, Error> {
        let Some(record) = Record::read(record_folder)? else { return Ok(None) };
        let (stream, birth) = match record::connect(record_folder)? {
            Some(stream) => (stream, record.birth.as_ref()),
            // Half of a pair reads as a keeper that has gone.
            None => (UnixStream::pair().map_err(Error::Keeper)?.0, None),
        };
        let pid = record.command.map(|command| command.pid);
        let mut family = Self::attach(record_folder.to_owned(), Channel::new(stream), birth, pid, Weak::new())?;
        if let Some(end) = record.end {
            family.conclude(end, Vec::new());
        }
        Ok(Some(family))
    }

    pub(crate) fn attach(
        record_folder: PathBuf,
        channel: Channel,
        birth: Option<&Birth>,
        pid: Option<u32>,
        idle_keepers: Weak<IdleKeepers>,
    ) -> Result<Self, Error> {
        channel.stop_blocking().map_err(Error::Keeper)?;
        Ok(Self {
            record_folder,
            channel,
            pid,
            tracker: birth.map(|birth| tracker::for_family(birth, None)),
            last_sample: None,
            rate_window_start: None,
            unkillable: Vec::new(),
            end: None,
            idle_keepers,
            is_keeper_free: false,
        })
    }

    /// The pid that the command had. It is for messages: by now it may be another process's.
    pub fn pid(&self) -> Option<u32> {
        self.pid
    }

    /// How the family ended, once every process is gone.
    ///
    /// This blocks only if the keeper was lost, while it kills what remains: milliseconds as a rule, and ten seconds at
    /// most, after which any survivors are left in [`unkillable`](Self::unkillable).
    pub fn try_end(&mut self) -> Option<End> {
        while self.end.is_none() {
            match self.channel.receive() {
                Received::Message(News::Unkillable(processes)) => self.unkillable = processes,
                Received::Message(News::Ended(end)) => self.conclude(end, Vec::new()),
                Received::Message(News::Freed(end)) => {
                    self.is_keeper_free = true;
                    self.conclude(end, Vec::new());
                }
                Received::Message(News::Started { .. } | News::Failed(_)) => {}
                Received::Nothing => return None,
                Received::Closed => {
                    let record = Record::read(&self.record_folder).ok().flatten().unwrap_or_default();
                    let (end, survivors) = lost::settle(record, self.tracker.take());
                    self.conclude(end, survivors);
                }
            }
        }
        self.end.clone()
    }

    fn conclude(&mut self, mut end: End, survivors: Vec<Process>) {
        end.peak_memory_bytes = end.peak_memory_bytes.max(self.last_sample.map(|sample| sample.peak_memory_bytes));
        (self.end, self.tracker, self.unkillable) = (Some(end), None, survivors);
    }

    /// Blocks until the family has ended.
    pub fn wait(&mut self) -> End {
        loop {
            if let Some(end) = self.try_end() {
                return end;
            }
            system::wait_for_any(&mut [PollFd::new(&self.channel, PollFlags::IN)], None);
        }
    }

    /// Sends a signal, by its number.
    pub fn signal(&self, recipient: Recipient, signal: i32) -> Result<(), Error> {
        if !(1..=system::LAST_SIGNAL).contains(&signal) {
            return Err(Error::UnknownSignal(signal));
        }
        self.order(&Order::Signal(recipient, signal))
    }

    /// Sends SIGTERM to every process, and SIGKILL to all that are there after the grace period. A second call can
    /// shorten that period, and sends no second SIGTERM. No grace at all means SIGKILL alone.
    pub fn stop(&self, grace: Duration) -> Result<(), Error> {
        self.order(&Order::Stop { grace })
    }

    /// Replaces the limits. A family that is already over a new memory limit is killed for it.
    pub fn set_limits(&self, limits: Limits) -> Result<(), Error> {
        self.order(&Order::Limit(limits))
    }

    fn order(&self, order: &Order) -> Result<(), Error> {
        use ErrorKind::{BrokenPipe, ConnectionReset, NotConnected};
        match self.channel.send(order) {
            Err(error) if !matches!(error.kind(), BrokenPipe | ConnectionReset | NotConnected) => {
                Err(Error::Keeper(error))
            }
            _ => Ok(()),
        }
    }

    /// Measures the family now; `None` once it has ended. Limits are enforced whether or not this is called.
    pub fn sample(&mut self) -> Option<Sample> {
        let usage = self.tracker.as_mut()?.usage()?;
        let now = Instant::now();
        let mut sample = Sample {
            memory_bytes: usage.memory_bytes,
            peak_memory_bytes: usage.memory_bytes,
            cpu_time: usage.cpu_time,
            cpu_millicores: None,
        };
        if let Some(last) = self.last_sample {
            sample.peak_memory_bytes = sample.peak_memory_bytes.max(last.peak_memory_bytes);
            sample.cpu_time = sample.cpu_time.max(last.cpu_time);
            sample.cpu_millicores = last.cpu_millicores;
        }
        let (since, used_before) = *self.rate_window_start.get_or_insert((now, sample.cpu_time));
        if now - since >= SHORTEST_RATE_WINDOW {
            let cores = (sample.cpu_time - used_before).div_duration_f64(now - since);
            sample.cpu_millicores = Some((cores * 1000.0).round() as u32);
            self.rate_window_start = Some((now, sample.cpu_time));
        }
        self.last_sample = Some(sample);
        self.last_sample
    }

    /// The family's processes, largest first. This costs more than a sample.
    pub fn processes(&mut self) -> Vec<Process> {
        let all = self.tracker.as_deref_mut().map(|tracker| tracker::largest(tracker, usize::MAX));
        all.into_iter().flatten().filter(|process| process.memory_bytes.is_some()).collect()
    }

    /// The sum of the processes' address spaces; `None` if there is no process.
    pub fn virtual_bytes(&mut self) -> Option<u64> {
        self.tracker.as_mut()?.virtual_bytes()
    }

    /// The largest processes that have outlived SIGKILL by seconds, as of the last [`try_end`](Self::try_end). They
    /// are stuck in the kernel, say on a dead file server, or belong to another account. The keeper keeps trying.
    pub fn unkillable(&self) -> &[Process] {
        &self.unkillable
    }

    /// Removes the record of a family that has ended, so that its folder can be used again.
    pub fn discard(mut self) -> Result<(), Error> {
        match self.try_end() {
            Some(_) => record::remove(&self.record_folder),
            None => {
                Err(Error::Record { path: self.record_folder.clone(), reason: "its family is still running".into() })
            }
        }
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        if let Some(idle) = self.idle_keepers.upgrade().filter(|_| self.is_keeper_free) {
            idle.add(&self.channel);
        }
    }
}

impl std::fmt::Debug for Family {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Family").field("record_folder", &self.record_folder).finish_non_exhaustive()
    }
}

impl AsFd for Family {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}

impl AsRawFd for Family {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}
