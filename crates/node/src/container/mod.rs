//! One container: what was asked for, how far it has come, and the orders that others may give it.

mod diagnose;
mod drive;
mod life;
mod prepare;
mod process;
mod script;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use heddle_contain::{Limits, Recipient};
use heddle_model::{
    ApplicationId, ContainerId, ContainerState, ContainerStatus, ExitStatus, Grant, LaunchSpec, Signal, Timestamp,
    Usage,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use self::life::{Event, Life};
pub use self::life::{Phase, Verdict};
use self::process::Process;
use crate::application::Application;
use crate::disk;
use crate::host::Host;

const ADMISSION_PREFIX: &str = "container/";
const PROGRESS_PREFIX: &str = "progress/";

/// All that is settled when a container is accepted.
#[derive(Serialize, Deserialize)]
pub struct Admission {
    grant: Grant,
    token_expiry: Timestamp,
    spec: LaunchSpec,
    /// The local folder and the log folder that it uses, or why the node had none.
    roots: Result<(PathBuf, PathBuf), String>,
}

impl Admission {
    pub fn new(host: &Host, grant: Grant, token_expiry: Timestamp, spec: LaunchSpec) -> Self {
        let roots = host.local_folders.next().and_then(|local| Ok((local, host.log_folders.next()?)));
        Self { grant, token_expiry, spec, roots: roots.map_err(|error| error.to_string()) }
    }
}

/// All that changes afterwards and must outlast the daemon.
#[derive(Serialize, Deserialize)]
struct Progress {
    life: Life,
    grant: Grant,
    token_expiry: Timestamp,
    /// The cache entries that its files link to.
    leases: Vec<u64>,
}

pub struct Container {
    pub id: ContainerId,
    pub owner: Arc<Application>,
    spec: LaunchSpec,
    roots: Result<(PathBuf, PathBuf), String>,
    progress: watch::Sender<Progress>,
    process: Mutex<Option<Arc<Process>>>,
    usage: Mutex<Option<Usage>>,
}

impl Container {
    pub fn admit(host: &Host, owner: Arc<Application>, admission: Admission) -> io::Result<Arc<Self>> {
        host.state.journal.put(&format!("{ADMISSION_PREFIX}{}", admission.grant.id), &admission)?;
        Ok(Self::new(owner, admission, None))
    }

    fn new(owner: Arc<Application>, admission: Admission, progress: Option<Progress>) -> Arc<Self> {
        let Admission { grant, token_expiry, spec, roots } = admission;
        let id = grant.id;
        let progress = progress.unwrap_or(Progress { life: Life::default(), grant, token_expiry, leases: Vec::new() });
        let progress = watch::Sender::new(progress);
        Arc::new(Self { id, owner, spec, roots, progress, process: Mutex::default(), usage: Mutex::default() })
    }

    /// The containers in the journal. After a reboot, any that had not ended is lost.
    pub fn recover_all(
        host: &Host,
        applications: &BTreeMap<ApplicationId, Arc<Application>>,
    ) -> BTreeMap<ContainerId, Arc<Self>> {
        let recover = |admission: Admission| {
            let id = admission.grant.id;
            let Some(owner) = applications.get(&id.application()) else {
                erase(host, id);
                return None;
            };
            let progress = host.state.journal.get(&format!("{PROGRESS_PREFIX}{id}"));
            let container = Self::new(Arc::clone(owner), admission, progress);
            // Its keeper's record may not have reached the disk, and it must not be taken for one that never began.
            if host.state.rebooted() {
                container.stop(host, Verdict::new(ExitStatus::LOST, "The node's machine restarted."));
            }
            Some((id, container))
        };
        host.state.journal.all(ADMISSION_PREFIX).into_iter().filter_map(recover).collect()
    }

    /// Takes up recovered containers, and ends any command that belongs to none of them.
    pub fn resume_all<'a>(host: &Arc<Host>, containers: impl Iterator<Item = &'a Arc<Self>> + Clone) {
        let live = containers.clone().filter(|container| matches!(container.phase(), Phase::Starting | Phase::Running));
        let known: BTreeSet<_> = live.flat_map(|live| [live.keeper_folder(host), live.stopper_folder(host)]).collect();
        let folders = disk::children(&host.state.keepers()).unwrap_or_default();
        for stray in folders.into_iter().filter(|folder| !known.contains(folder)) {
            host.spawn(async { disk::warn_on_failure(Process::abolish(stray).await) });
        }
        containers.for_each(|container| container.drive(host, true));
    }

    pub fn erase(&self, host: &Host) {
        erase(host, self.id);
    }

    pub fn grant(&self) -> Grant {
        self.progress.borrow().grant.clone()
    }

    pub fn token_expiry(&self) -> Timestamp {
        self.progress.borrow().token_expiry
    }

    pub fn phase(&self) -> Phase {
        self.progress.borrow().life.phase().clone()
    }

    pub fn is_stopping(&self) -> bool {
        self.progress.borrow().life.stop_order().is_some()
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.progress.borrow().life.verdict().map(|verdict| verdict.status)
    }

    /// Waits until the container's life satisfies `condition`.
    async fn reached(&self, condition: impl Fn(&Life) -> bool) {
        self.progress.subscribe().wait_for(|progress| condition(&progress.life)).await.ok();
    }

    /// Waits until its command has begun, or never will.
    pub async fn begun(&self) {
        self.reached(|life| *life.phase() != Phase::Starting).await;
    }

    /// Waits until none of its processes is left.
    pub async fn ended(&self) {
        self.reached(|life| life.verdict().is_some()).await;
    }

    pub fn status(&self) -> ContainerStatus {
        let progress = self.progress.borrow();
        let mut status = match progress.life.phase() {
            Phase::Ended(verdict) => ContainerStatus::complete(self.id, verdict.status, &verdict.diagnostics),
            _ => ContainerStatus { usage: *self.usage.lock(), ..ContainerStatus::running(self.id) },
        };
        if *progress.life.phase() == Phase::Starting && progress.life.run() == 0 {
            status.state = ContainerState::New;
        }
        status.resource = Some(progress.grant.resource.clone());
        drop(progress);
        if let Some(process) = self.process() {
            status.diagnostics += &diagnose::unkillable(&process.unkillable());
        }
        status
    }

    /// Orders it to end, and to be reported with `verdict`. The first order stands.
    pub fn stop(&self, host: &Host, verdict: Verdict) {
        self.handle(host, Event::Stop(verdict));
    }

    pub fn signal(&self, signal: Signal) -> io::Result<()> {
        let (recipient, number) = match signal {
            // SIGQUIT makes a JVM print its threads, and kills almost anything else, so only JVMs get it.
            Signal::ThreadDump => return self.running()?.signal_java_processes(&self.owner.account),
            Signal::GracefulShutdown => (Recipient::Family, rustix::process::Signal::TERM),
            Signal::ForcefulShutdown => (Recipient::Family, rustix::process::Signal::KILL),
        };
        self.running()?.signal(recipient, number)
    }

    fn running(&self) -> io::Result<Arc<Process>> {
        self.process().ok_or_else(|| io::Error::other(format!("{} is not running", self.id)))
    }

    /// Applies a newer version of its grant. The limits follow at once.
    pub fn resize(&self, host: &Host, grant: Grant, token_expiry: Timestamp) {
        self.update(host, |progress| {
            let is_newer = grant.version > progress.grant.version && progress.life.verdict().is_none();
            if is_newer {
                progress.token_expiry = progress.token_expiry.max(token_expiry);
                // The rest is settled, and a token does not carry all of it.
                (progress.grant.version, progress.grant.resource) = (grant.version, grant.resource);
            }
            is_newer
        });
    }

    /// Measures it for the reports. Its keeper enforces the limits by itself.
    pub fn measure(&self) -> Option<Usage> {
        let usage = self.process().and_then(|process| process.usage());
        *self.usage.lock() = usage;
        usage
    }

    /// Those that it has now. It blocks.
    pub fn processes(&self) -> Vec<heddle_contain::Process> {
        self.process().map(|process| process.members()).unwrap_or_default()
    }

    /// `None` if the node had no usable disk for it.
    pub fn log_folder(&self) -> Option<PathBuf> {
        let (_, root) = self.roots.as_ref().ok()?;
        Some(self.owner.log_folder(root).join(self.id.to_string()))
    }

    fn work_folder(&self) -> Option<PathBuf> {
        let (root, _) = self.roots.as_ref().ok()?;
        Some(self.owner.local_folder(root).join(self.id.to_string()))
    }

    /// Each run has its own, so that a restarted daemon cannot take one run's end for the next's.
    fn keeper_folder(&self, host: &Host) -> PathBuf {
        host.state.keepers().join(match self.progress.borrow().life.run() {
            0 => self.id.to_string(),
            run => format!("{}-{run}", self.id),
        })
    }

    fn stopper_folder(&self, host: &Host) -> PathBuf {
        host.state.keepers().join(format!("{}-stop", self.id))
    }

    /// Whether it has an argument vector in place of shell text.
    fn is_exact(&self) -> bool {
        !self.spec.extras.arguments.is_empty()
    }

    fn process(&self) -> Option<Arc<Process>> {
        self.process.lock().clone()
    }

    fn limits(&self, host: &Host) -> Limits {
        let settings = &host.settings.containment;
        let resource = self.progress.borrow().grant.resource.clone();
        let memory_bytes = resource.memory_mb.saturating_mul(1 << 20);
        let vcores = resource.vcores.max(1);
        let cap = || {
            let cores = std::thread::available_parallelism().map_or(1, usize::from) as f64;
            let share = vcores as f64 / host.capacity.lock().vcores.max(vcores) as f64;
            (1000.0 * cores * settings.cpu_percent / 100.0 * share).ceil() as u32
        };
        Limits {
            memory_bytes: settings.enforce_physical_memory.then_some(memory_bytes),
            virtual_bytes: (settings.enforce_virtual_memory)
                .then_some((memory_bytes as f64 * settings.virtual_memory_ratio) as u64),
            cpu_weight: vcores.try_into().ok(),
            cpu_cap_millicores: settings.strict_cpu.then(cap),
        }
    }

    /// Returns whether the journal now has the change.
    fn handle(&self, host: &Host, event: Event) -> bool {
        self.update(host, |progress| progress.life.handle(event, self.spec.retry.as_ref()))
    }

    fn update(&self, host: &Host, change: impl FnOnce(&mut Progress) -> bool) -> bool {
        let mut saved = Ok(());
        self.progress.send_if_modified(|progress| {
            let changed = change(progress);
            if changed {
                saved = host.state.journal.put(&format!("{PROGRESS_PREFIX}{}", self.id), progress);
            }
            changed
        });
        let is_saved = saved.is_ok();
        disk::warn_on_failure(saved);
        is_saved
    }
}

/// Stock nodes call a container running from the moment that they accept it, and stock peers expect that.
pub fn as_stock_reports(status: ContainerStatus) -> ContainerStatus {
    let state = if status.state == ContainerState::New { ContainerState::Running } else { status.state };
    ContainerStatus { state, ..status }
}

/// In this order, so that a daemon killed between the two never sees a container without its end.
fn erase(host: &Host, id: ContainerId) {
    for prefix in [ADMISSION_PREFIX, PROGRESS_PREFIX] {
        host.state.journal.remove(&format!("{prefix}{id}"));
    }
}

#[test]
fn released_records_read_whole() {
    crate::state::released::assert_reads_whole::<Admission>(ADMISSION_PREFIX);
    crate::state::released::assert_reads_whole::<Progress>(PROGRESS_PREFIX);
}
