//! The task that takes one container through its life, doing for each phase the work that it calls for.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use heddle_contain::{Cause, End};
use heddle_model::ExitStatus;
use heddle_model::service::LaunchExtras;
use tokio::time::Instant;

use super::life::{Ending, Event, Phase, Verdict};
use super::process::Process;
use super::{Container, diagnose};
use crate::disk;
use crate::host::Host;
use crate::localize::cache::Lease;

struct Driver {
    host: Arc<Host>,
    container: Arc<Container>,
    /// By link name, for a container that this daemon localized; else in no order.
    leases: Vec<Lease>,
}

impl Container {
    /// Sets the container going. A `recovered` one may have a command that an earlier daemon started.
    pub fn drive(self: &Arc<Self>, host: &Arc<Host>, recovered: bool) {
        // Taken before any task runs, so that no eviction comes first.
        let leases = self.progress.borrow().leases.iter().filter_map(|&number| host.renew_lease(number)).collect();
        let driver = Driver { host: Arc::clone(host), container: Arc::clone(self), leases };
        host.spawn(self.owner.drivers.track_future(driver.run(recovered)));
    }
}

impl Driver {
    async fn run(mut self, recovered: bool) {
        let (host, container) = (Arc::clone(&self.host), Arc::clone(&self.container));
        if recovered && matches!(container.phase(), Phase::Starting | Phase::Running) {
            self.adopt().await;
        }
        loop {
            match container.phase() {
                Phase::Starting => match self.start(recovered).await {
                    Ok(process) => self.note_start(process),
                    Err(verdict) => _ = container.handle(&host, Event::NotStarted(verdict)),
                },
                Phase::Running => self.supervise().await,
                Phase::Resting(pause) => {
                    let pause = pause.max(host.settings.containment.minimum_retry_interval);
                    tokio::time::timeout(pause, self.stop_ordered()).await.ok();
                    container.handle(&host, Event::Rested);
                }
                Phase::Ended(verdict) => {
                    tracing::debug!(container = %container.id, status = %verdict.status, "ended");
                    host.endings.lock().count(verdict.status);
                    host.news.notify_one();
                    return self.clear_away().await;
                }
            }
        }
    }

    async fn stop_ordered(&self) {
        self.container.reached(|life| life.stop_order().is_some()).await;
    }

    async fn adopt(&self) {
        match Process::adopt(self.container.keeper_folder(&self.host)).await {
            Ok(Some(process)) => {
                // The daemon may have died between recording a new size and applying it.
                process.set_limits(self.container.limits(&self.host));
                self.note_start(process);
            }
            Ok(None) => {}
            Err(error) => {
                let verdict = Verdict::new(ExitStatus::LOST, format!("The restarted node could not adopt it: {error}"));
                self.container.stop(&self.host, verdict);
            }
        }
    }

    /// Needs no line in the journal: the keeper's own record says that the command began.
    fn note_start(&self, process: Arc<Process>) {
        *self.container.process.lock() = Some(process);
        self.container.progress.send_modify(|progress| _ = progress.life.handle(Event::Started, None));
        // A service's readiness counts from now.
        if self.container.spec.extras != LaunchExtras::default() {
            self.host.news.notify_one();
        }
    }

    async fn start(&mut self, recovered: bool) -> Result<Arc<Process>, Verdict> {
        let is_first_run = self.container.progress.borrow().life.run() == 0;
        if let Err(why) = &self.container.roots {
            return Err(Verdict::new(ExitStatus::DISKS_FAILED, format!("The node has no usable disk: {why}")));
        }
        if is_first_run && !self.container.spec.resources.is_empty() {
            let _timer = crate::latency::LOCALIZE.start();
            self.leases = tokio::select! {
                biased;
                () = self.stop_ordered() => return Err(diagnose::abandoned()),
                leases = self.localize() => leases?,
            };
            self.container.update(&self.host, |progress| {
                progress.leases = self.leases.iter().map(|lease| lease.number).collect();
                true
            });
        }
        let (host, container) = (Arc::clone(&self.host), Arc::clone(&self.container));
        let files: Vec<_> = self.leases.iter().map(|lease| lease.path.clone()).collect();
        let _timer = crate::latency::LAUNCH.start();
        let started = tokio::task::spawn_blocking(move || {
            if is_first_run && !container.is_stopping() {
                container.prepare(&host, &files, recovered)?;
            }
            if container.is_stopping() {
                return Err(diagnose::abandoned());
            }
            let launch = container.launch(&host);
            host.supervisor.start(&launch).map_err(|error| diagnose::not_started(&container, &error))
        });
        let unwatched = |error: io::Error| diagnose::failed_in("launch", &error);
        Process::new(started.await.map_err(|error| unwatched(error.into()))??).map_err(unwatched)
    }

    /// Starts all downloads at once. The first to fail ends the others, unless another container wants them.
    async fn localize(&self) -> Result<Vec<Lease>, Verdict> {
        let fetch_one = async |(link, resource): (&String, &heddle_model::LocalResource)| {
            let fetched = async {
                let mut lease = self.host.lease(&self.container.owner, resource).await?;
                lease.ready().await.map(|()| lease)
            };
            fetched.await.map_err(|error| {
                self.host.disk_trouble.notify_one();
                diagnose::failed_in("localization", &format!("cannot fetch {} as {link:?}: {error}", resource.url))
            })
        };
        let mut fetches = Vec::new();
        for entry in &self.container.spec.resources {
            fetches.push(fetch_one(entry));
        }
        futures_util::future::try_join_all(fetches).await
    }

    /// Watches a run until its processes are gone.
    async fn supervise(&self) {
        let (host, container) = (Arc::clone(&self.host), Arc::clone(&self.container));
        let folder = container.keeper_folder(&host);
        let end = match container.process() {
            Some(process) => tokio::select! {
                end = process.end() => end,
                () = self.obey_orders(&process) => unreachable!("orders are obeyed for ever"),
            },
            None => Err(ErrorKind::NotFound.into()),
        };
        *container.process.lock() = None;
        let end = end.unwrap_or(End { cause: Cause::Lost, status: None, peak_memory_bytes: None, cpu_time: None });
        let has_stop_command = container.is_stopping() && !container.spec.extras.stop_arguments.is_empty();
        if has_stop_command {
            disk::warn_on_failure(Process::abolish(container.stopper_folder(&host)).await);
        }
        let ending = match end.cause {
            Cause::Exited if !has_stop_command => Ending::Exit,
            Cause::Exited | Cause::Stopped => Ending::Order,
            Cause::Lost if container.is_stopping() => Ending::Order,
            Cause::Lost | Cause::OverLimit(_) | Cause::MachineOutOfMemory => Ending::Accident,
        };
        let conclude = move || {
            let verdict = diagnose::ended(&host, &container, &end, ending);
            let is_saved = container.handle(&host, Event::Gone(ending, verdict, crate::now()));
            host.news.notify_one();
            // Until the journal has the end, the keeper's record is the only proof that the command ran.
            if is_saved { disk::remove(&folder) } else { Ok(()) }
        };
        disk::warn_on_failure(disk::blocking(conclude).await);
    }

    /// Applies each new size and then the order to stop. It never returns.
    async fn obey_orders(&self, process: &Process) {
        let mut progress = self.container.progress.subscribe();
        let mut applied_version = 0;
        loop {
            let version = progress.borrow_and_update().grant.version;
            if std::mem::replace(&mut applied_version, version) != version {
                process.set_limits(self.container.limits(&self.host));
            }
            if self.container.is_stopping() || progress.changed().await.is_err() {
                break;
            }
        }
        let extras = &self.container.spec.extras;
        let grace = extras.stop_grace_ms.map_or(self.host.settings.containment.kill_delay, Duration::from_millis);
        let began = Instant::now();
        if !extras.stop_arguments.is_empty()
            && let Ok(Err(error)) = tokio::time::timeout(grace, self.run_stop_command()).await
        {
            tracing::warn!(container = %self.container.id, "its stop command did not run: {error}");
        }
        process.stop(grace.saturating_sub(began.elapsed()));
        std::future::pending().await
    }

    async fn run_stop_command(&self) -> io::Result<()> {
        let stopper = match Process::adopt(self.container.stopper_folder(&self.host)).await? {
            Some(stopper) => stopper,
            None => {
                let (host, container) = (Arc::clone(&self.host), Arc::clone(&self.container));
                let start = move || {
                    // Held while it starts, so that a container which ends meanwhile finds the stopper and ends it.
                    let running = container.process.lock();
                    running.as_ref().ok_or(ErrorKind::NotFound)?;
                    host.supervisor.start(&container.stop_launch(&host)).map_err(io::Error::other)
                };
                Process::new(disk::blocking(start).await?)?
            }
        };
        stopper.end().await.map(drop)
    }

    async fn clear_away(self) {
        let Self { host, container, leases } = self;
        let (Some(folder), Some(delay)) = (container.work_folder(), host.settings.debug_delay) else { return };
        let account = container.owner.account.clone();
        let remove = async move {
            disk::warn_on_failure(account.run(move || disk::remove(&folder)).await);
            drop(leases);
        };
        if delay.is_zero() {
            remove.await;
        } else {
            host.spawn(async move {
                tokio::time::sleep(delay).await;
                remove.await;
            });
        }
    }
}
