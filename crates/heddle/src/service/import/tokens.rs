//! Slider's tokens and cross references as a Yarnfile's variables.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use heddle_api::service::LARGEST_YARNFILE;
use heddle_model::service::{Properties, substitute};
use regex::{Captures, Regex};

use super::Notes;
use super::package::Package;

const DEEPEST_REFERENCE: usize = 16;

/// Slider's names, and what takes their place.
const TOKENS: [(&str, &str); 18] = [
    ("AGENT_WORK_ROOT", "${WORK_DIR}"),
    ("AGENT_LOG_ROOT", "${LOG_DIR}"),
    ("NN_URI", "${CLUSTER_FS_URI}"),
    ("NN_HOST", "${CLUSTER_FS_HOST}"),
    ("ZK_HOST", "${CLUSTER_ZK_QUORUM}"),
    ("DEFAULT_ZK_PATH", "${SERVICE_ZK_PATH}"),
    ("DEFAULT_DATA_DIR", "${SERVICE_HDFS_DIR}/database"),
    ("USER", "${USER}"),
    ("USER_NAME", "${USER}"),
    ("CLUSTER_NAME", "${SERVICE_NAME}"),
    ("CLUSTER_NAME.lc", "${SERVICE_NAME}"),
    ("APP_NAME", "${SERVICE_NAME}"),
    ("APP_NAME.lc", "${SERVICE_NAME}"),
    ("COMPONENT_NAME", "${COMPONENT_NAME}"),
    ("COMPONENT_NAME.lc", "${COMPONENT_NAME}"),
    ("COMPONENT_ID", "${COMPONENT_ID}"),
    ("CONTAINER_ID", "${CONTAINER_ID}"),
    ("THIS_HOST", "${THIS_HOST}"),
];
/// The globals that Slider's agent sets.
const AGENT_GLOBALS: [(&str, &str); 7] = [
    ("site.global.app_root", "${AGENT_WORK_ROOT}/lib"),
    ("site.global.app_install_dir", "${AGENT_WORK_ROOT}/lib"),
    ("site.global.app_conf_dir", "${AGENT_WORK_ROOT}/conf"),
    ("site.global.app_pid_dir", "${AGENT_WORK_ROOT}"),
    ("site.global.app_log_dir", "${AGENT_LOG_ROOT}"),
    ("site.global.app_container_id", "${CONTAINER_ID}"),
    ("site.global.app_container_tag", "${COMPONENT_ID}"),
];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns are fixed")
}

static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:\$\{|\{\$conf:)@//(site/[^}]+)\}|\$\{(site\.[^}]+)\}"));
static ALLOCATED_PORT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\$\{([\w-]+)\.ALLOCATED_PORT\}((?:\{[A-Z_0-9]+\})*)"));
static HOST_AND_PORT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\$\{([A-Z0-9-]+)_HOST\}:\$\{([A-Z0-9-]+)_PORT_(\w+)\}$"));
static UNPACKED: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\$\{WORK_DIR\})/app/(?:install|packages)"));

/// `HBASE_MASTER` is `hbase-master`.
pub fn yarn_name(name: &str) -> String {
    name.to_lowercase().replace(['_', '.', ' '], "-")
}

/// `text` in capitals, with an underscore for whatever a variable's name cannot hold.
pub fn variable_name(text: &str) -> String {
    text.to_ascii_uppercase().replace(|character: char| !character.is_ascii_alphanumeric(), "_")
}

/// Translates text, and remembers which settings were used and which tokens were not known.
pub struct Translator<'a> {
    package: &'a Package,
    used: BTreeSet<String>,
    unknown: BTreeSet<String>,
    /// The names of each component's allocated ports.
    ports: BTreeMap<String, BTreeSet<String>>,
}

impl<'a> Translator<'a> {
    pub fn new(package: &'a Package) -> Self {
        let mut ports = BTreeMap::<_, BTreeSet<_>>::new();
        let layers = package.app_config.components.values().chain([&package.app_config.global]);
        for (key, value) in layers.flatten() {
            for found in ALLOCATED_PORT.captures_iter(value) {
                ports.entry(found[1].to_owned()).or_default().insert(port_name(key));
            }
        }
        Self { package, used: BTreeSet::new(), unknown: BTreeSet::new(), ports }
    }

    pub fn ports_of(&self, component: &str) -> Vec<String> {
        self.ports.get(component).into_iter().flatten().map(|name| name.to_lowercase()).collect()
    }

    /// The settings of `component` whose keys begin with `prefix`, without it and translated.
    pub fn settings(&mut self, component: &str, prefix: &str) -> Result<Properties> {
        let settings = self.package.app_config.of(component);
        let mut found = Properties::new();
        for (key, name) in settings.keys().filter_map(|key| Some((key, key.strip_prefix(prefix)?))) {
            let value = self.setting(&settings, key, 0)?.unwrap_or_default();
            found.insert(name.to_owned(), self.replace_tokens(&value, Some(component)));
        }
        Ok(found)
    }

    /// Text in a launch of `component`.
    pub fn for_component(&mut self, component: &str, text: &str) -> Result<String> {
        let text = self.resolve(&self.package.app_config.of(component), text, 0)?;
        Ok(self.replace_tokens(&text, Some(component)))
    }

    /// Text in an export. A lone `HOST:PORT` becomes the list of every instance's.
    pub fn for_clients(&mut self, text: &str) -> Result<String> {
        let text = self.resolve(&self.package.app_config.global, text, 0)?;
        let text = self.replace_tokens(&text, None);
        let pair = HOST_AND_PORT.captures(&text).filter(|found| found[1] == found[2]);
        Ok(pair.map(|found| format!("${{{}_ADDRESS_{}}}", &found[1], &found[3])).unwrap_or(text))
    }

    fn setting(&mut self, settings: &Properties, key: &str, depth: usize) -> Result<Option<String>> {
        ensure!(depth < DEEPEST_REFERENCE, "appConfig.json: {key} refers to itself");
        let from_agent = || AGENT_GLOBALS.iter().find(|(name, _)| *name == key).map(|(_, value)| *value);
        let Some(value) = settings.get(key).map(String::as_str).or_else(from_agent) else { return Ok(None) };
        self.used.insert(key.to_owned());
        let value =
            ALLOCATED_PORT.replace_all(value, |found: &Captures| format!("${{{}:{}}}", &found[1], port_name(key)));
        self.resolve(settings, &value, depth + 1).map(Some)
    }

    fn resolve(&mut self, settings: &Properties, text: &str, depth: usize) -> Result<String> {
        let (mut resolved, mut done) = (String::new(), 0);
        for found in REFERENCE.captures_iter(text) {
            let key = found.get(1).map_or_else(|| found[2].to_owned(), |path| path.as_str().replacen('/', ".", 2));
            let whole = found.get_match();
            resolved += &text[done..whole.start()];
            resolved += self.setting(settings, &key, depth)?.as_deref().unwrap_or(whole.as_str());
            ensure!(
                resolved.len() <= LARGEST_YARNFILE,
                "appConfig.json: references to {key} expand beyond any Yarnfile"
            );
            done = whole.end();
        }
        Ok(resolved + &text[done..])
    }

    fn replace_tokens(&mut self, text: &str, own: Option<&str>) -> String {
        let components = self.package.application.all("components/component");
        let subject = |name: &str| {
            components.iter().any(|known| known.text("name") == name).then(|| yarn_name(name).to_uppercase())
        };
        let replaced = substitute(text, |name| {
            let port = name.split_once(':').and_then(|(owner, port)| Some((owner, subject(owner)?, port)));
            let known = match (port, own) {
                (Some((owner, _, port)), Some(own)) if owner == own => Some(format!("${{PORT_{port}}}")),
                // As in Slider, a launch does not wait for another component's port.
                (Some(_), Some(_)) => Some("0".to_owned()),
                (Some((_, subject, port)), None) => Some(format!("${{{subject}_PORT_{port}}}")),
                (None, _) => TOKENS.iter().find(|(token, _)| *token == name).map(|(_, value)| (*value).to_owned()),
            };
            let known = known.or_else(|| Some(format!("${{{}_HOST}}", subject(name.strip_suffix("_HOST")?)?)));
            self.unknown.extend(known.is_none().then(|| format!("${{{name}}}")));
            known
        });
        UNPACKED.replace_all(&replaced, "$1/lib").into_owned()
    }

    pub fn note_leftovers(self, notes: &mut Notes) {
        let config = &self.package.app_config;
        let all = || config.components.values().chain([&config.global]).flatten();
        let unused: BTreeSet<_> = all().map(|(key, _)| key.as_str()).filter(|key| !self.used.contains(*key)).collect();
        for key in unused {
            notes.add(match key {
                "java_home" => {
                    "appConfig.json: java_home: containers get the node's JAVA_HOME, unless env sets it".to_owned()
                }
                _ => format!("appConfig.json: {key}"),
            });
        }
        for (key, _) in all().filter(|(_, value)| value.contains("{DEFAULT_")) {
            notes.add(format!("appConfig.json: {key}: the preferred port; heddle.port-range can narrow the choice"));
        }
        if !self.unknown.is_empty() {
            let names = Vec::from_iter(self.unknown).join(", ");
            notes.add(format!("left as written, for the program, the shell or --set to fill in: {names}"));
        }
    }
}

/// `site.global.listen_port` names the port `LISTEN`.
fn port_name(key: &str) -> String {
    let name = variable_name(key.splitn(3, '.').last().unwrap_or(key));
    name.strip_suffix("_PORT").map(String::from).unwrap_or(name)
}
