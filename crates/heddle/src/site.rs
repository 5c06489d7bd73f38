//! The configuration folder that a command was given. Starting, refreshing and `check` all judge it here, alike.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use heddle_api::Client;
use heddle_config::{Configuration, Daemons, Finding, Ports, Surroundings};
use heddle_gate::{Gate, Role};
use heddle_model::Scheme;
use heddle_model::settings::{Address, Loader, NodeSettings, Settings};

pub const FOLDER_VARIABLE: &str = "HADOOP_CONF_DIR";
const HOSTNAME_KEY: &str = "yarn.resourcemanager.hostname";

#[derive(Clone)]
pub struct Site {
    folder: Option<PathBuf>,
    surroundings: Surroundings,
    /// Which of several managers this is, where the files do not say.
    manager_id: Option<String>,
}

impl Site {
    pub fn new(folder: Option<PathBuf>) -> Self {
        let inherited = || std::env::var_os(FOLDER_VARIABLE).filter(|value| !value.is_empty()).map(PathBuf::from);
        Self { folder: folder.or_else(inherited), surroundings: Surroundings::of_this_process(), manager_id: None }
    }

    /// The site as the manager sees it whose address is this machine's, if just one of several has such an address.
    pub fn of_local_manager(&self) -> Self {
        let settings = self.outline().settings;
        let unnamed = settings.manager.availability.into_iter().filter(|several| several.own_id.is_none());
        let is_local = |address: &Address| std::net::UdpSocket::bind((&*address.host, 0)).is_ok();
        let mut local = unnamed.flat_map(|several| several.managers).filter(|one| is_local(&one.tracker_address));
        Self { manager_id: local.next().filter(|_| local.next().is_none()).map(|one| one.id), ..self.clone() }
    }

    /// `None` for the built-in defaults.
    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    fn outline(&self) -> Configuration {
        Configuration::outline(self.folder(), &self.surroundings)
    }

    /// The configuration, with every refusal that a daemon would make before it listens.
    pub fn judge(&self, ports: Ports) -> Configuration {
        let mut configuration =
            Configuration::load_as(self.folder(), &self.surroundings, ports, self.manager_id.as_deref());
        match Gate::new(&configuration.settings.access).map(|gate| gate.shuffle_tls()) {
            Err(error) => refuse(&mut configuration, Daemons::Both, &error.to_string()),
            Ok(Err(error)) => refuse(&mut configuration, Daemons::Node, &error.to_string()),
            Ok(Ok(_)) => {}
        }
        for (daemons, role) in [(Daemons::Manager, Role::Manager), (Daemons::Node, Role::Node)] {
            if configuration.refusals(daemons).next().is_none()
                && let Err(error) = role.check_keytabs(&configuration.settings)
            {
                refuse(&mut configuration, daemons, &error.to_string());
            }
        }
        // After a refusal of its own, a key's default stands in for it, and the queues may not add up for that reason.
        let is_tree_whole = queue_refusal(&configuration).is_none();
        if is_tree_whole && let Err(refusal) = heddle_scheduler::validate(&configuration.settings.manager.scheduler) {
            refuse(&mut configuration, Daemons::Manager, &refusal.message);
        }
        configuration
    }

    /// The settings for `daemons`, or all their refusals. The other findings go to the log.
    pub fn settings(&self, daemons: Daemons, ports: Ports) -> Result<Settings> {
        let configuration = self.judge(ports);
        let refusals: Vec<_> = configuration.refusals(daemons).map(Finding::to_string).collect();
        ensure!(refusals.is_empty(), "the configuration is refused\n{}", refusals.join("\n"));
        for finding in configuration.findings.iter().filter(|finding| finding.daemons.overlaps(daemons)) {
            tracing::warn!("{finding}");
        }
        Ok(configuration.settings)
    }

    /// Reads the manager's settings again, for `rmadmin`.
    pub fn loader(&self, ports: Ports) -> Loader {
        let site = self.clone();
        Arc::new(move || site.settings(Daemons::Manager, ports).map_err(|error| error.to_string()))
    }

    /// For a client that needs to know where nodes put logs.
    pub fn node_settings(&self) -> NodeSettings {
        self.outline().settings.node
    }

    /// A client of the manager's web port. Faults in keys that a client does not need do not stop it.
    pub fn client(&self) -> Result<Client> {
        let configuration = self.outline();
        let settings = &configuration.settings;
        let web_key = &*settings.manager.scheme.web_key("resourcemanager");
        let hides_address = |finding: &&Finding| match &finding.key {
            Some(key) => [web_key, HOSTNAME_KEY].iter().any(|own| key.starts_with(own)),
            None => finding.daemons == Daemons::Both,
        };
        if let Some(refusal) = configuration.refusals(Daemons::Manager).find(hides_address) {
            bail!("cannot tell where the manager is\n{refusal}");
        }
        let is_set = |key| settings.properties.iter().any(|property| property.name == key);
        let origin = settings.origin(if !is_set(web_key) && is_set(HOSTNAME_KEY) { HOSTNAME_KEY } else { web_key });
        let client = Client::new(&reachable(&settings.manager.web_address).to_string(), &origin);
        let client = match settings.manager.scheme {
            Scheme::Http => client,
            Scheme::Https => client.over_tls(&heddle_gate::trusted_certificates(&settings.access.tls)?),
        };
        Ok(match &settings.manager.availability {
            Some(several) => client
                .following(&Vec::from_iter(several.managers.iter().map(|one| reachable(&one.web_address).to_string()))),
            None => client,
        })
    }
}

/// A refusal after which the queues are not what the files meant.
pub fn queue_refusal(configuration: &Configuration) -> Option<&Finding> {
    let prefixes = [
        "yarn.scheduler.",
        "yarn.resource-types",
        "yarn.resourcemanager.scheduler.class",
        "yarn.resourcemanager.monitor.",
    ];
    let is_of_queues = |key: &String| prefixes.iter().any(|prefix| key.starts_with(prefix));
    configuration.refusals(Daemons::Manager).find(|refusal| refusal.key.as_ref().is_none_or(is_of_queues))
}

/// Places a complaint that starts with its key.
fn refuse(configuration: &mut Configuration, daemons: Daemons, complaint: &str) {
    let (key, rest) = complaint.split_once(' ').unwrap_or((complaint, ""));
    configuration.refuse(daemons, key.trim_end_matches(':'), rest.to_owned());
}

/// The address at which a client on this machine finds a listener.
pub fn reachable(address: &Address) -> Address {
    if address.is_wildcard() { Address::loopback(address.port) } else { address.clone() }
}
