//! The MapReduce shuffle, which Tez uses too: it serves the output of maps to reducers, over HTTP.
//!
//! A request is served only if it is signed with its job's key, and files are read with the rights of the job's
//! account. A connection has one file open at most and a buffer of fixed size, and connections are limited.
//!
//! - `request` reads and checks requests, and `connection` answers them in turn.
//! - `output` finds a map's files and caches their indexes, and `transfer` sends their parts.
//! - `socket` is where TLS comes in.

mod connection;
mod output;
mod request;
mod socket;
#[cfg(test)]
mod tests;
mod transfer;

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use heddle_gate::{BindError, Gate};
use heddle_model::settings::NodeSettings;
use heddle_model::{ApplicationId, Refusal, RefusalKind};
use heddle_wire::token::{Key, read_writable_token};
use parking_lot::RwLock;
use rustix::process::{Resource, getrlimit};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use self::output::OutputCache;
use crate::StartError;
use crate::account::Account;
use crate::application::Application;
use crate::auxiliary::AuxiliaryService;
use crate::disk::Context;
use crate::folders;

const NAME: &str = "mapreduce_shuffle";
const PORT_KEY: &str = "mapreduce.shuffle.port";
/// In the state folder.
const PORT_FILE: &str = "shuffle-port";
/// Threads that may be waiting for disks at once. The node's other file work needs the rest.
const DISK_THREADS: usize = 32;
/// Connections beyond the limit that are told to come back. Any more are closed unanswered.
const MOST_TURNED_AWAY: usize = 128;
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

pub struct Shuffle {
    port: u16,
    tls: Option<Arc<rustls::ServerConfig>>,
    most_connections: usize,
    always_keeps_alive: bool,
    keep_alive_timeout: Duration,
    local_folders: Vec<PathBuf>,
    jobs: RwLock<HashMap<ApplicationId, Arc<Job>>>,
    outputs: OutputCache,
    disk_turns: Semaphore,
}

struct Job {
    id: ApplicationId,
    key: Key,
    account: Account,
    /// The application's folder on each disk.
    folders: Vec<PathBuf>,
}

impl Shuffle {
    /// Opens the port, if the shuffle is configured. Nothing is answered until [`Shuffle::run`].
    pub fn bind(
        gate: &Gate,
        settings: &NodeSettings,
        state_folder: &Path,
    ) -> Result<Option<(Arc<Self>, TcpListener)>, StartError> {
        if !settings.auxiliary_services.iter().any(|name| name == NAME) {
            return Ok(None);
        }
        let listener = listen(gate, settings, state_folder)?;
        // A connection takes two descriptors, so this leaves half of them to the rest of the node.
        let affordable = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(65_536) as usize / 4;
        let shuffle = Self {
            port: listener.local_addr()?.port(),
            tls: gate.shuffle_tls()?,
            most_connections: Some(settings.shuffle_max_connections as usize)
                .filter(|&most| most > 0)
                .unwrap_or(affordable),
            always_keeps_alive: settings.shuffle_keep_alive,
            keep_alive_timeout: settings.shuffle_keep_alive_timeout.max(Duration::from_secs(1)),
            local_folders: settings.local_folders(state_folder),
            jobs: RwLock::default(),
            outputs: OutputCache::default(),
            disk_turns: Semaphore::new(DISK_THREADS),
        };
        Ok(Some((Arc::new(shuffle), listener)))
    }

    /// Serves until it is dropped. Call it once jobs have been recovered, so that none is refused as unknown.
    pub async fn run(self: Arc<Self>, listener: TcpListener) {
        let (mut served, mut turned_away) = (JoinSet::new(), JoinSet::new());
        loop {
            let accepted = listener.accept().await;
            while served.try_join_next().or_else(|| turned_away.try_join_next()).is_some() {}
            match accepted {
                Ok((stream, _)) if served.len() < self.most_connections => {
                    served.spawn(connection::serve(Arc::clone(&self), stream));
                }
                Ok((stream, _)) if turned_away.len() < MOST_TURNED_AWAY => {
                    turned_away.spawn(connection::turn_away(Arc::clone(&self), stream));
                }
                Ok(_) => {}
                Err(error) => {
                    tracing::warn!("the shuffle cannot accept a connection: {error}");
                    tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                }
            }
        }
    }

    fn add_job(&self, id: ApplicationId, user: &str, account: Account, data: &[u8]) -> Result<(), Refusal> {
        let token = read_writable_token(data).filter(|token| !token.password.is_empty()).ok_or_else(|| {
            RefusalKind::Invalid.because(format!("the service data for {NAME} is not a job token with a password"))
        })?;
        let folders = self.local_folders.iter().map(|local| folders::application_folder(local, user, id)).collect();
        self.jobs.write().insert(id, Arc::new(Job { id, key: Key::new(0, &token.password), account, folders }));
        Ok(())
    }
}

impl AuxiliaryService for Shuffle {
    fn name(&self) -> &str {
        NAME
    }

    fn metadata(&self) -> Bytes {
        Bytes::copy_from_slice(&i32::from(self.port).to_be_bytes())
    }

    fn serve(&self, application: &Arc<Application>, data: &[u8]) -> Result<(), Refusal> {
        self.add_job(application.id, &application.user, application.account.clone(), data)
    }

    fn forget(&self, application: ApplicationId) {
        if self.jobs.write().remove(&application).is_some() {
            self.outputs.forget_job(application);
        }
    }
}

/// Masters remember the port, so a restarted daemon that may take any port tries the one that it had.
fn listen(gate: &Gate, settings: &NodeSettings, state_folder: &Path) -> Result<TcpListener, StartError> {
    let host = settings.listener(&settings.address).host;
    if settings.shuffle_port != 0 {
        return Ok(gate.bind(PORT_KEY, &host, settings.shuffle_port)?);
    }
    let path = state_folder.join(PORT_FILE);
    let earlier = fs::read_to_string(&path).ok().and_then(|text| text.parse().ok());
    let listener = match gate.bind(PORT_KEY, &host, earlier.unwrap_or(0)) {
        Err(BindError::InUse { .. }) => gate.bind(PORT_KEY, &host, 0)?,
        bound => bound?,
    };
    fs::write(&path, listener.local_addr()?.port().to_string()).cannot("write", &path)?;
    Ok(listener)
}
