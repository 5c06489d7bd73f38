//! What a Heddle node does for a service's container beyond YARN's launch context. It travels as one JSON field.

use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use super::spec::Properties;
use super::text::substitute;

/// Stands for the container's own folder, which only the node knows. A Unicode non-character, so no text holds it.
pub const WORK_FOLDER_MARK: &str = "\u{fdd0}";
/// Stands for the container's log folder.
pub const LOG_FOLDER_MARK: &str = "\u{fdd1}";
/// Starts the diagnostics of a launch refused because one of [`LaunchExtras::ports`] is in use.
pub const PORT_IN_USE: &str = "allocated port in use";

/// Heddle's additions to a launch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LaunchExtras {
    /// The exact argument vector. When it is not empty it replaces the launch's commands, neither it nor the
    /// environment's values are expanded, and output goes to the log files `stdout` and `stderr`.
    pub arguments: Vec<String>,
    /// Where the command starts, if the container's account can enter that folder on the node; else in its own.
    pub working_folder: Option<String>,
    /// Written after localization and before the command starts.
    pub files: Vec<InlineFile>,
    /// When the command exits with status 0, the container lives on while any of its processes does.
    pub daemonizes: bool,
    /// With `daemonizes`: it lives only while the process named in this file does. Relative to the container's
    /// folder, and may hold marks: see [`fill_folders`].
    pub pid_file: Option<String>,
    /// An argument vector run inside the container, with its folder and environment, before it is signalled to stop.
    pub stop_arguments: Vec<String>,
    /// The time from the start of a stop to SIGKILL, in place of the node's own.
    pub stop_grace_ms: Option<u64>,
    /// TCP ports that the manager chose. If one cannot be bound, the launch fails with [`PORT_IN_USE`].
    pub ports: Vec<u16>,
}

/// A file that the node writes for the container, readable by its account alone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct InlineFile {
    /// Relative to the container's folder. Missing parents are created.
    pub path: String,
    /// The text, or with a `template` what is added to it.
    pub content: String,
    /// A localized file to start from.
    pub template: Option<Template>,
}

/// A localized file whose `${NAME}` variables are filled in on the node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Template {
    /// The local resource's link name, relative to the container's folder.
    pub source: String,
    pub variables: TemplateVariables,
    /// [`InlineFile::content`] goes before the last occurrence of this text; without one, at the end.
    pub insert_before: Option<String>,
}

/// Values, already escaped for the file's format. They travel as one map.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Properties")]
pub struct TemplateVariables {
    /// These take precedence.
    pub own: Properties,
    /// The addresses of all instances, which those that are launched together share.
    pub peers: Arc<Properties>,
}

impl TemplateVariables {
    fn get(&self, name: &str) -> Option<&String> {
        self.own.get(name).or_else(|| self.peers.get(name))
    }
}

impl From<Properties> for TemplateVariables {
    fn from(own: Properties) -> Self {
        Self { own, peers: Arc::default() }
    }
}

impl Serialize for TemplateVariables {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.peers.iter().filter(|(name, _)| !self.own.contains_key(*name)).chain(&self.own))
    }
}

impl InlineFile {
    /// The text to write. `template_text` is the content of [`Template::source`], or empty when there is no template.
    pub fn text(&self, template_text: &str, work_folder: &str, log_folder: &str) -> String {
        let Some(template) = &self.template else { return fill_folders(&self.content, work_folder, log_folder) };
        let mut text = substitute(template_text, |name| template.variables.get(name).cloned());
        let position = template.insert_before.as_deref().and_then(|anchor| text.rfind(anchor)).unwrap_or(text.len());
        text.insert_str(position, &self.content);
        fill_folders(&text, work_folder, log_folder)
    }
}

/// Replaces the two folder marks.
pub fn fill_folders(text: &str, work_folder: &str, log_folder: &str) -> String {
    text.replace(WORK_FOLDER_MARK, work_folder).replace(LOG_FOLDER_MARK, log_folder)
}
