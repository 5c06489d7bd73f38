//! The applications and containers that the node holds: admitting them, stopping them and letting them go.
//!
//! A container is in the journal before its start is acknowledged. Once let go, its id is remembered for as long as
//! its token could be shown again, so that it never starts twice.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use heddle_model::{
    ApplicationId, ContainerId, ContainerStatus, ExitStatus, Grant, LaunchSpec, Owner, Refusal, RefusalKind, Timestamp,
};
use serde::{Deserialize, Serialize};

use crate::application::{self, Application, Record};
use crate::container::{Admission, Container, Verdict};
use crate::disk;
use crate::host::Host;

const SPENT_PREFIX: &str = "spent/";
/// YARN's lifetime of a container token, assumed for one that the node has not seen.
const TOKEN_LIFETIME: Duration = Duration::from_secs(600);

/// An id that may not start again.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Spent {
    id: ContainerId,
    status: ExitStatus,
    until: Timestamp,
}

#[derive(Default)]
pub struct Holdings {
    pub applications: BTreeMap<ApplicationId, Arc<Application>>,
    /// Those that live, and those whose end the manager has not acknowledged.
    pub containers: BTreeMap<ContainerId, Arc<Container>>,
    spent: BTreeMap<ContainerId, ExitStatus>,
    spent_until: BTreeSet<(Timestamp, ContainerId)>,
}

impl Holdings {
    pub fn containers_of(&self, application: ApplicationId) -> impl Iterator<Item = &Arc<Container>> {
        let first = ContainerId { attempt: application.attempt(0), serial: 0 };
        self.containers.range(first..).map(|(_, container)| container).take_while(move |c| c.owner.id == application)
    }

    pub fn is_spent(&self, id: ContainerId) -> bool {
        self.spent.contains_key(&id)
    }

    fn note(&mut self, spent: Spent) {
        if self.spent.insert(spent.id, spent.status).is_none() {
            self.spent_until.insert((spent.until, spent.id));
        }
    }
}

impl Host {
    pub fn container(&self, id: ContainerId) -> Option<Arc<Container>> {
        self.holdings.lock().containers.get(&id).cloned()
    }

    pub fn containers(&self) -> Vec<Arc<Container>> {
        self.holdings.lock().containers.values().cloned().collect()
    }

    pub fn application(&self, id: ApplicationId) -> Option<Arc<Application>> {
        self.holdings.lock().applications.get(&id).cloned()
    }

    /// The status of a container that the node holds or has lately let go.
    pub fn status(&self, id: ContainerId) -> Result<ContainerStatus, Refusal> {
        let holdings = self.holdings.lock();
        let spent = || holdings.spent.get(&id).map(|&status| ContainerStatus::complete(id, status, ""));
        holdings.containers.get(&id).map(|container| container.status()).or_else(spent).ok_or_else(|| self.unknown(id))
    }

    pub fn unknown(&self, id: ContainerId) -> Refusal {
        RefusalKind::NotFound.because(format!("Container {id} is not handled by this NodeManager ({})", self.id))
    }

    /// Accepts a container whose token has been checked, and sets it going. A repeat changes nothing.
    pub async fn admit(
        self: &Arc<Self>,
        owner: Owner,
        grant: Grant,
        token_expiry: Timestamp,
        spec: LaunchSpec,
        is_registration_current: impl Fn() -> bool,
    ) -> Result<(), Refusal> {
        let id = grant.id;
        let refuse = |why: String| RefusalKind::Invalid.because(format!("{id} cannot start on {}: {why}", self.id));
        check_user_name(&owner.user).and_then(|()| check_runtime(&spec)).map_err(refuse)?;
        let services = spec.service_data.iter().map(|(name, data)| Ok((self.auxiliary.find(name)?, data)));
        let services = services.collect::<Result<Vec<_>, Refusal>>()?;
        let account = match self.application(id.application()) {
            Some(application) => application.account.clone(),
            None => self.policy.account_for(&owner.user).await.map_err(|error| refuse(error.to_string()))?,
        };

        let mut holdings = self.holdings.lock();
        if holdings.containers.contains_key(&id) {
            return Ok(());
        }
        // A new manager that has been told that the container is not here may already be replacing it.
        if !is_registration_current() {
            return Err(RefusalKind::NodeNotReady.because(format!("{} is registering again", self.id)));
        }
        if holdings.is_spent(id) {
            return Err(refuse("it has already run here, or the manager has taken it back".to_owned()));
        }
        let unsaved = |error: io::Error| refuse(error.to_string());
        let application = match holdings.applications.get(&id.application()) {
            Some(application) if application.is_finished() => return Err(refuse("its application has ended".into())),
            Some(application) => {
                application.update(self, |record| record.learn_from(&spec)).map_err(unsaved)?;
                Arc::clone(application)
            }
            None => {
                let mut record = Record::new(id.application(), &owner, account);
                record.learn_from(&spec);
                application::save(self, &record).map_err(unsaved)?;
                let application = self.hold_application(&mut holdings, record);
                self.spawn(Arc::clone(&application).see_out(Arc::clone(self)));
                application
            }
        };
        services.into_iter().try_for_each(|(service, data)| service.serve(&application, &data.0))?;
        let admission = Admission::new(self, grant, token_expiry, spec);
        let container = Container::admit(self, application, admission).map_err(unsaved)?;
        holdings.containers.insert(id, Arc::clone(&container));
        container.drive(self, false);
        self.arrivals.notify_waiters();
        Ok(())
    }

    fn hold_application(&self, holdings: &mut Holdings, record: Record) -> Arc<Application> {
        let application = Arc::new(Application::new(record, self.settings.cache.concurrent_downloads));
        holdings.applications.insert(application.id, Arc::clone(&application));
        application
    }

    /// Carries out the manager's order to end a container. One that has not arrived yet never will start.
    pub fn clean_up(&self, id: ContainerId) {
        let mut holdings = self.holdings.lock();
        let status = ExitStatus::KILLED_BY_MANAGER;
        match holdings.containers.get(&id) {
            Some(container) => container.stop(self, Verdict::new(status, "Container killed by the ResourceManager.")),
            None if holdings.is_spent(id) => {}
            None => self.spend(&mut holdings, id, status, Timestamp(0)),
        }
    }

    /// Stops reporting a container whose end the manager has acknowledged.
    pub fn let_go(&self, id: ContainerId) {
        let mut holdings = self.holdings.lock();
        let Some(container) = holdings.containers.get(&id).cloned() else { return };
        if let Some(status) = container.exit_status() {
            self.judge_logs(&container);
            self.spend(&mut holdings, id, status, container.token_expiry());
            holdings.containers.remove(&id);
            container.erase(self);
        }
    }

    fn spend(&self, holdings: &mut Holdings, id: ContainerId, status: ExitStatus, token_expiry: Timestamp) {
        let spent = Spent { id, status, until: token_expiry.max(crate::now() + TOKEN_LIFETIME) };
        holdings.note(spent);
        disk::warn_on_failure(self.state.journal.put(&format!("{SPENT_PREFIX}{id}"), &spent));
    }

    /// Forgets ids whose tokens have expired.
    pub fn expire_spent_ids(&self) {
        let (mut holdings, now) = (self.holdings.lock(), crate::now());
        while let Some((_, id)) = holdings.spent_until.first().copied().filter(|(until, _)| *until < now) {
            holdings.spent_until.pop_first();
            holdings.spent.remove(&id);
            self.state.journal.remove(&format!("{SPENT_PREFIX}{id}"));
        }
    }

    pub fn finish_application(&self, id: ApplicationId) {
        let holdings = self.holdings.lock();
        let Some(application) = holdings.applications.get(&id) else { return };
        let finish = |record: &mut Record| record.finished_at = record.finished_at.or(Some(crate::now()));
        disk::warn_on_failure(application.update(self, finish));
        for container in holdings.containers_of(id) {
            container.stop(self, after_application());
        }
    }

    /// The last trace of an application goes.
    pub fn drop_application(&self, id: ApplicationId) {
        let left: Vec<ContainerId> = self.holdings.lock().containers_of(id).map(|container| container.id).collect();
        left.into_iter().for_each(|container| self.let_go(container));
        self.forget_unwanted_logs(id);
        let mut holdings = self.holdings.lock();
        holdings.applications.remove(&id);
        self.state.journal.remove(&format!("{}{id}", application::JOURNAL_PREFIX));
    }

    /// Reads back all that an earlier daemon held, clears away what it did not, and takes up its containers.
    pub fn recover(self: &Arc<Self>) {
        let mut holdings = self.holdings.lock();
        let mut kept: BTreeSet<_> = self.recover_cache().into_iter().collect();
        self.state.journal.all(SPENT_PREFIX).into_iter().for_each(|spent| holdings.note(spent));
        for record in self.state.journal.all(application::JOURNAL_PREFIX) {
            let application = self.hold_application(&mut holdings, record);
            kept.extend(self.local_folders.all().iter().map(|root| application.local_folder(root)));
        }
        for trash in self.local_folders.sweep(&kept) {
            self.spawn(async { disk::warn_on_failure(disk::blocking(move || disk::remove(&trash)).await) });
        }
        holdings.containers = Container::recover_all(self, &holdings.applications);
        for container in holdings.containers.values() {
            if container.owner.is_finished() {
                container.stop(self, after_application());
            } else if !self.settings.recovery_enabled {
                let why = "The node's daemon restarted, and yarn.nodemanager.recovery.enabled is false.";
                container.stop(self, Verdict::new(ExitStatus::ABORTED, why));
            }
        }
        Container::resume_all(self, holdings.containers.values());
        for application in holdings.applications.values() {
            for (name, data) in application.record().service_data.iter().filter(|_| !application.is_finished()) {
                if let Err(refusal) = self.auxiliary.find(name).and_then(|service| service.serve(application, &data.0))
                {
                    tracing::warn!(application = %application.id, "{refusal}");
                }
            }
            self.spawn(Arc::clone(application).see_out(Arc::clone(self)));
        }
    }
}

fn after_application() -> Verdict {
    Verdict::new(ExitStatus::KILLED_AFTER_APPLICATION, "Container killed because its application ended.")
}

/// A command that was meant for an image must not run on the bare machine.
fn check_runtime(spec: &LaunchSpec) -> Result<(), String> {
    const VARIABLE: &str = "YARN_CONTAINER_RUNTIME_TYPE";
    match spec.environment.get(VARIABLE).map(|runtime| runtime.trim()) {
        None | Some("" | "default") => Ok(()),
        Some(runtime) => Err(format!("{VARIABLE} asks for the runtime {runtime:?}, which is not supported")),
    }
}

/// A user's name becomes a folder's, and part of comma-separated lists of folders.
fn check_user_name(name: &str) -> Result<(), String> {
    let is_unfit = |character: char| character.is_control() || matches!(character, '/' | ',');
    if matches!(name, "" | "." | "..") || name.len() > 255 || name.contains(is_unfit) {
        return Err(format!("the user name {name:?} cannot be a folder's name"));
    }
    Ok(())
}

#[test]
fn released_records_read_whole() {
    crate::state::released::assert_reads_whole::<Spent>(SPENT_PREFIX);
}
