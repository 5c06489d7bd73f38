//! Which rack a node is in: by the site's table, or by its script.

use std::net::IpAddr;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use heddle_cluster::DEFAULT_RACK;
use heddle_model::settings::TopologySettings;
use tokio::process::Command;
use tokio::sync::Semaphore;
use tracing::warn;

const SCRIPT_TIMEOUT: Duration = Duration::from_secs(10);
/// Every node registers at once after a restart.
const SCRIPTS_AT_ONCE: usize = 8;

pub(crate) struct Topology {
    settings: RwLock<Arc<TopologySettings>>,
    scripts: Semaphore,
}

impl Topology {
    pub(crate) fn new(settings: TopologySettings) -> Self {
        Self { settings: RwLock::new(Arc::new(settings)), scripts: Semaphore::new(SCRIPTS_AT_ONCE) }
    }

    /// For nodes that join from now on.
    pub(crate) fn refresh(&self, settings: TopologySettings) {
        *self.settings.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(settings);
    }

    pub(crate) async fn rack_of(&self, host: &str, address: IpAddr) -> Arc<str> {
        let settings = self.settings.read().unwrap_or_else(PoisonError::into_inner).clone();
        let rack = match &settings.script {
            Some(script) => self.ask(script, address).await.unwrap_or_else(|cause| {
                warn!(host, script = %script.display(), cause, "the topology script failed; using {DEFAULT_RACK}");
                DEFAULT_RACK.to_owned()
            }),
            None => {
                let listed = settings.table.get(host).or_else(|| settings.table.get(&address.to_string()));
                listed.map_or(DEFAULT_RACK, String::as_str).to_owned()
            }
        };
        // Masters' asks tell a rack from a host by this slash.
        format!("/{}", rack.trim_matches('/')).into()
    }

    /// Hadoop too gives the script an address, not a name.
    async fn ask(&self, script: &Path, address: IpAddr) -> Result<String, String> {
        let _turn = self.scripts.acquire().await;
        let run = Command::new(script).arg(address.to_string()).stdin(Stdio::null()).kill_on_drop(true).output();
        let output = tokio::time::timeout(SCRIPT_TIMEOUT, run).await;
        let output =
            output.map_err(|_| format!("no answer in {SCRIPT_TIMEOUT:?}"))?.map_err(|error| error.to_string())?;
        if !output.status.success() {
            return Err(format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr).trim()));
        }
        match String::from_utf8_lossy(&output.stdout).split_whitespace().collect::<Vec<_>>()[..] {
            [rack] => Ok(rack.to_owned()),
            ref racks => Err(format!("it printed {} racks for one address", racks.len())),
        }
    }
}
