//! What all parts of a running node share.

use std::io;
use std::path::PathBuf;

use heddle_contain::Supervisor;
use heddle_files::Access;
use heddle_gate::Gate;
use heddle_model::settings::NodeSettings;
use heddle_model::{NodeId, Resource, Secret, Timestamp};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::account::{Account, Policy};
use crate::application::Application;
use crate::auxiliary::AuxiliaryServices;
use crate::folders::Folders;
use crate::health::Findings;
use crate::helper::{Job, Order};
use crate::holdings::Holdings;
use crate::localize::cache::Cache;
use crate::logs::aggregate::Aggregator;
use crate::logs::changes::Changes;
use crate::monitor::{Endings, Readings};
use crate::state::StateFolder;
use crate::tokens::FetchedTokens;

pub struct Host {
    pub id: NodeId,
    pub http_port: u16,
    pub started_at: Timestamp,
    pub settings: NodeSettings,
    /// As configured, until an operator resizes the node through the manager.
    pub capacity: Mutex<Resource>,
    /// This program, to run helpers.
    pub program: PathBuf,
    /// The name of the account that the daemon runs as.
    pub daemon_user: String,
    pub gate: Gate,
    pub state: StateFolder,
    pub policy: Policy,
    pub public_account: Account,
    pub local_folders: Folders,
    pub log_folders: Folders,
    pub supervisor: Supervisor,
    pub auxiliary: AuxiliaryServices,
    pub cache: Cache,
    pub holdings: Mutex<Holdings>,
    pub findings: Mutex<Findings>,
    pub readings: Mutex<Readings>,
    pub endings: Mutex<Endings>,
    pub aggregator: Aggregator,
    pub log_changes: Changes,
    /// There is something that the manager should hear now.
    pub news: Notify,
    /// A container has been admitted.
    pub arrivals: Notify,
    /// A disk should be looked at now.
    pub disk_trouble: Notify,
    pub fetched_tokens: Mutex<FetchedTokens>,
    /// The daemon is stopping. Containers may live on.
    pub stopping: CancellationToken,
    pub tasks: TaskTracker,
}

impl Host {
    /// Runs `work` until it ends or the daemon stops.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(work));
    }

    /// Does long file work under `account`, with the name and tokens of an application.
    pub async fn work_for(
        &self,
        owner: &Application,
        account: &Account,
        job: Job,
        cancelled: &CancellationToken,
    ) -> io::Result<u64> {
        let access = Access {
            user: owner.user.to_string(),
            properties: self.settings.file_system_properties.clone(),
            login: None,
        };
        let own = owner.record().credentials;
        let credentials = self.fetched_tokens.lock().laid_over(owner.id, own)?;
        Order { account: account.clone(), access, credentials, job }.carry_out(&self.program, cancelled).await
    }

    /// Does long file work with the daemon's own account and name.
    pub async fn work_as_daemon(&self, job: Job) -> io::Result<u64> {
        let (user, login) = (self.daemon_user.clone(), self.gate.security().keytab().map(Into::into));
        let access = Access { user, properties: self.settings.file_system_properties.clone(), login };
        Order { account: Account::default(), access, credentials: Secret::default(), job }
            .carry_out(&self.program, &self.stopping)
            .await
    }
}
