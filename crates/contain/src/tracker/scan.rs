//! The portable back end: a family is picked out of the whole process table, by every clue that any Unix offers.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::time::{Duration, Instant};

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::MARKER;
use crate::identity::Identity;
use crate::{Process, Tracker, Usage};

/// For this long, a child with its parent's command line is taken to be about to execute something else.
const FORK_ALLOWANCE: Duration = Duration::from_secs(2);

/// Tracks a family on any Unix. A process belongs if it ever did, if its parent does, if it is in a session that a
/// member began, or if its environment has the family's marker.
pub struct Scan {
    system: Option<System>,
    /// Its children belong, though it does not.
    ancestor: Option<Identity>,
    /// They belong, if they still exist.
    founders: Vec<Identity>,
    marker: Option<OsString>,
    /// Forgotten as soon as they are empty, since their numbers can then be used again.
    sessions: HashSet<Pid>,
    known: HashMap<Pid, Member>,
    departed_cpu_time: Duration,
}

struct Member {
    start_time: u64,
    first_seen: Instant,
    cpu_time: Duration,
}

impl Scan {
    /// Tracks what descends from `pid`, but not that process. `None` if there is no such process.
    pub fn beneath(pid: u32) -> Option<Self> {
        Some(Self { marker: None, ..Self::marked("", Vec::new(), None) }.with_ancestor(Identity::of(pid)?))
    }

    pub(crate) fn marked(name: &str, founders: Vec<Identity>, session: Option<u32>) -> Self {
        Self {
            system: None,
            ancestor: None,
            founders,
            marker: Some(format!("{MARKER}={name}").into()),
            sessions: session.into_iter().map(Pid::from_u32).collect(),
            known: HashMap::new(),
            departed_cpu_time: Duration::ZERO,
        }
    }

    pub(crate) fn with_ancestor(self, ancestor: Identity) -> Self {
        Self { ancestor: Some(ancestor), ..self }
    }

    /// Reads the process table and returns the members, parents first; `None` if the table cannot be read.
    fn refresh(&mut self) -> Option<Vec<Pid>> {
        let mut system = self.system.take().or_else(|| System::new().ok())?;
        let outline = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(
            ProcessesToUpdate::All,
            true,
            outline.with_environ(UpdateKind::OnlyIfNotSet),
        );
        let members = self.select(&system);
        let details = outline.with_memory().with_cpu().with_cmd(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&members), false, details);

        let mut before = std::mem::take(&mut self.known);
        for process in members.iter().filter_map(|&pid| system.process(pid)) {
            let (pid, start_time) = (process.pid(), process.start_time());
            let same = before.get(&pid).is_some_and(|member| member.start_time == start_time);
            let first_seen =
                same.then(|| before.remove(&pid)).flatten().map_or_else(Instant::now, |old| old.first_seen);
            let cpu_time = Duration::from_millis(process.accumulated_cpu_time());
            self.known.insert(pid, Member { start_time, first_seen, cpu_time });
        }
        self.departed_cpu_time += before.values().map(|member| member.cpu_time).sum::<Duration>();
        self.system = Some(system);
        Some(members)
    }

    fn select(&mut self, system: &System) -> Vec<Pid> {
        let living_pid = |identity: &Identity| identity.exists().then(|| Pid::from_u32(identity.pid));
        let ancestor = self.ancestor.as_ref().and_then(living_pid);
        let founders: Vec<Pid> = self.founders.iter().filter_map(living_pid).collect();
        let mut outsiders: Vec<_> = (system.processes().values())
            .filter(|process| !is_zombie(process) && process.pid().as_u32() != std::process::id())
            .map(|process| (process, process.session_id()))
            .collect();
        self.sessions.retain(|&known| outsiders.iter().any(|&(_, session)| session == Some(known)));
        // A member that has not left the session in which the family was started does not make that session ours.
        let home = ancestor.and_then(|pid| system.process(pid)?.session_id());

        let mut members = Vec::new();
        let mut parents: HashSet<Pid> = ancestor.into_iter().collect();
        loop {
            let count = members.len();
            outsiders.retain(|&(process, session)| {
                let pid = process.pid();
                let belongs = process.parent().is_some_and(|parent| parents.contains(&parent))
                    || session.is_some_and(|session| self.sessions.contains(&session))
                    || self.known.get(&pid).is_some_and(|member| member.start_time == process.start_time())
                    || self.marker.as_ref().is_some_and(|marker| process.environ().contains(marker))
                    || founders.contains(&pid);
                if belongs {
                    members.push(pid);
                    parents.insert(pid);
                    // A server may run a command with our marker in its own session, which is then not ours.
                    let is_ours = |&leader: &Pid| leader == pid || system.process(leader).is_none_or(is_zombie);
                    self.sessions.extend(session.filter(|&session| Some(session) != home).filter(is_ours));
                }
                !belongs
            });
            if members.len() == count {
                break;
            }
        }
        let lineage = |pid| std::iter::successors(Some(pid), |&pid| system.process(pid)?.parent());
        members.sort_by_cached_key(|&pid| {
            lineage(pid).take_while(|pid| parents.contains(pid)).take(parents.len()).count()
        });
        members
    }

    /// Each member, with the parent whose memory it still mirrors, if any.
    fn survey(&mut self) -> Option<Vec<(&sysinfo::Process, Option<&sysinfo::Process>)>> {
        let members = self.refresh()?;
        let system = self.system.as_ref()?;
        let original = |process: &sysinfo::Process| {
            let is_young = self.known.get(&process.pid())?.first_seen.elapsed() < FORK_ALLOWANCE;
            let parent = system.process(process.parent().filter(|parent| self.known.contains_key(parent))?)?;
            (is_young && parent.cmd() == process.cmd()).then_some(parent)
        };
        Some(members.into_iter().filter_map(|pid| system.process(pid)).map(|each| (each, original(each))).collect())
    }
}

fn is_zombie(process: &sysinfo::Process) -> bool {
    process.status() == ProcessStatus::Zombie
}

/// A member's size, less that of the parent which it mirrors.
fn beyond(
    (process, original): (&sysinfo::Process, Option<&sysinfo::Process>),
    size: fn(&sysinfo::Process) -> u64,
) -> u64 {
    size(process).saturating_sub(original.map_or(0, size))
}

impl Tracker for Scan {
    fn members(&mut self) -> Vec<u32> {
        self.refresh().unwrap_or_default().into_iter().map(Pid::as_u32).collect()
    }

    fn usage(&mut self) -> Option<Usage> {
        let memory_bytes = self.survey()?.into_iter().map(|member| beyond(member, sysinfo::Process::memory)).sum();
        let cpu_time = self.departed_cpu_time + self.known.values().map(|member| member.cpu_time).sum::<Duration>();
        Some(Usage { memory_bytes, cpu_time })
    }

    fn processes(&mut self) -> Vec<Process> {
        let describe = |member @ (process, _): (&sysinfo::Process, _)| {
            let line = if process.cmd().is_empty() { process.name().into() } else { process.cmd().join(" ".as_ref()) };
            Process {
                pid: process.pid().as_u32(),
                command: Process::printable(&line.to_string_lossy()),
                memory_bytes: Some(beyond(member, sysinfo::Process::memory)),
                virtual_bytes: Some(process.virtual_memory()),
            }
        };
        self.survey().unwrap_or_default().into_iter().map(describe).collect()
    }

    fn virtual_bytes(&mut self) -> Option<u64> {
        let sizes = self.survey()?.into_iter().map(|member| beyond(member, sysinfo::Process::virtual_memory));
        sizes.reduce(u64::saturating_add)
    }
}
