//! The configuration folder that a command was given. Starting, refreshing and `check` all judge it here, alike.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use heddle_api::Client;
use heddle_config::{Configuration, Daemons, Finding, Ports, Surroundings};
use heddle_gate::Gate;
use heddle_model::settings::Address;

pub const FOLDER_VARIABLE: &str = "HADOOP_CONF_DIR";
const WEB_KEY: &str = "yarn.resourcemanager.webapp.address";
const HOSTNAME_KEY: &str = "yarn.resourcemanager.hostname";

#[derive(Clone)]
pub struct Site {
    folder: Option<PathBuf>,
    surroundings: Surroundings,
}

impl Site {
    pub fn new(folder: Option<PathBuf>) -> Self {
        let inherited = || std::env::var_os(FOLDER_VARIABLE).filter(|value| !value.is_empty()).map(PathBuf::from);
        Self { folder: folder.or_else(inherited), surroundings: Surroundings::of_this_process() }
    }

    /// `None` for the built-in defaults.
    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    /// The configuration, with every refusal that a daemon would make before it listens.
    pub fn judge(&self, ports: Ports) -> Configuration {
        let mut configuration = Configuration::load(self.folder(), &self.surroundings, ports);
        if let Err(error) = Gate::new(&configuration.settings.access) {
            let message = format!("{:#}", anyhow::Error::from(error));
            configuration.refuse(Daemons::Both, "heddle.cluster-secret-file", message);
        }
        configuration
    }

    /// A client of the manager's web port. Faults in keys that a client does not need do not stop it.
    pub fn client(&self) -> Result<Client> {
        let configuration = Configuration::load(self.folder(), &self.surroundings, Ports::Unused);
        let hides_address = |finding: &&Finding| match &finding.key {
            Some(key) => [WEB_KEY, HOSTNAME_KEY].iter().any(|own| key.starts_with(own)),
            None => finding.daemons == Daemons::Both,
        };
        if let Some(refusal) = configuration.refusals(Daemons::Manager).find(hides_address) {
            bail!("cannot tell where the manager is\n{refusal}");
        }
        let settings = &configuration.settings;
        let is_set = |key| settings.properties.iter().any(|property| property.name == key);
        let origin = settings.origin(if !is_set(WEB_KEY) && is_set(HOSTNAME_KEY) { HOSTNAME_KEY } else { WEB_KEY });
        Ok(Client::new(&reachable(&settings.manager.web_address).to_string(), &origin))
    }
}

/// The address at which a client on this machine finds a listener.
pub fn reachable(address: &Address) -> Address {
    if address.is_wildcard() { Address::loopback(address.port) } else { address.clone() }
}
