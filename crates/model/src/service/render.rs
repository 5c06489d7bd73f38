//! An instance's launch: its scripts, files and artifacts. No value is ever parsed as shell code.

use std::cell::RefCell;
use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::component::LaunchDefinition;
use super::extras::{InlineFile, LOG_FOLDER_MARK, LaunchExtras, WORK_FOLDER_MARK};
use super::fault::{SpecFault, require};
use super::files::FileDefinition;
use super::probe::Probe;
use super::spec::{FileKind, Properties};
use super::text::{replace_shell_variables, shell_quote, substitute};
use super::variables::{OWN_VARIABLES, Scope};
use crate::{LaunchSpec, LocalResource, ResourceKind, Timestamp, Visibility};

const LAUNCH_SCRIPT: &str = ".heddle/launch.sh";
const STOP_SCRIPT: &str = ".heddle/stop.sh";
const EXPORT_FOLDERS: &str = "export WORK_DIR=\"$PWD\" LOG_DIR=\"${LOG_DIRS%%,*}\"\n";

impl Scope<'_> {
    /// The launch of the instance whose viewpoint this is.
    pub fn launch(&self) -> Result<LaunchSpec, SpecFault> {
        let launch = self.own_launch();
        let mut files: Vec<_> =
            launch.files.iter().filter(|file| !file.is_fetched()).map(|file| self.render(file)).collect();
        let mut script = |path: &str, install: Option<&str>, command: &str| {
            files.push(InlineFile { path: path.to_owned(), content: self.script(install, command), template: None });
            vec!["bash".to_owned(), path.to_owned()]
        };
        let arguments = script(LAUNCH_SCRIPT, launch.install_command.as_deref(), &launch.command);
        let stop_arguments = launch.stop_command.as_ref().map(|command| script(STOP_SCRIPT, None, command));
        let has_no_nul =
            files.iter().filter(|file| file.path.starts_with(".heddle/")).all(|file| !file.content.contains('\0'));
        require(has_no_nul, "launch_command", "commands and env cannot hold a NUL character")?;
        let extras = LaunchExtras {
            arguments,
            working_folder: None,
            files,
            daemonizes: launch.daemonizes,
            pid_file: launch.pid_file.as_ref().map(|path| self.fill(path)),
            stop_arguments: stop_arguments.unwrap_or_default(),
            stop_grace_ms: launch.stop_grace.map(|grace| grace.as_millis() as u64),
            ports: self.viewpoint.iter().flat_map(|own| own.address.ports.values().copied()).collect(),
        };
        let resources = self.resources()?;
        self.take_fault()?;
        Ok(LaunchSpec { resources, extras, ..LaunchSpec::default() })
    }

    /// The instance's readiness check, unless it has the default one.
    pub fn probe(&self) -> Result<Option<Probe>, SpecFault> {
        self.own_launch().probe.as_ref().map(|probe| probe.resolve(|text| self.fill(text))).transpose()
    }

    /// The files that the instance's component offers to clients, by name. Folders are those of the reader.
    pub fn exported_files(&self) -> Properties {
        let exported = self.viewpoint.iter().flat_map(|own| &own.component.policy.exported_files);
        let files = exported.filter_map(|name| self.own_launch().files.iter().find(|file| file.name == *name));
        let rendered = files.map(|file| (file.name.clone(), self.render(file)));
        rendered.map(|(name, file)| (name, file.text("", ".", "."))).collect()
    }

    fn render(&self, file: &FileDefinition) -> InlineFile {
        file.render(|text| self.fill(text), |is_xml| self.all_values(is_xml))
    }

    fn own_launch(&self) -> &LaunchDefinition {
        &self.viewpoint.expect("only an instance is launched").component.launch
    }

    fn script(&self, install: Option<&str>, command: &str) -> String {
        let environment = &self.own_launch().environment;
        let names = OWN_VARIABLES.map(String::from).into_iter().chain(self.own_port_names());
        let word_of = |name: String| {
            let value = self.value(&name)?;
            let word = if environment.contains_key(&name) { environment_word(&value) } else { literal_word(&value) };
            Some((name, word))
        };
        let exports: Properties = names.chain(environment.keys().cloned()).filter_map(word_of).collect();
        let exports = RefCell::new(exports);
        // A value that the shell could take for code is handed over in a variable, which it never parses.
        let fill_command = |command: &str| {
            let command = substitute(&command.replace("<LOG_DIR>", "${LOG_DIR}"), |name| {
                let value = self.value(name)?;
                let mut exports = exports.borrow_mut();
                if is_plain(&value) {
                    return Some(value);
                }
                if exports.contains_key(name) || matches!(name, "WORK_DIR" | "LOG_DIR") {
                    return None;
                }
                let carrier = format!("HEDDLE_VALUE_{}", exports.len());
                exports.insert(carrier.clone(), literal_word(&value));
                Some(format!("${{{carrier}}}"))
            });
            format!("\"$BASH\" -c {}", shell_quote(&command))
        };
        let install = install.map_or(String::new(), |install| {
            format!(
                "{} || {{ status=$?; echo 'heddle.install-command failed' >&2; exit $status; }}\n",
                fill_command(install)
            )
        });
        let command = fill_command(command);
        // One command, so that every `$NAME` means the node's value whatever the order of names.
        let exports: String = exports.take().iter().map(|(name, word)| format!(" \\\n  {name}={word}")).collect();
        format!("{EXPORT_FOLDERS}export{exports}\n{install}exec {command}\n")
    }

    fn resources(&self) -> Result<BTreeMap<String, LocalResource>, SpecFault> {
        let launch = self.own_launch();
        let tarball = launch.tarball.iter().map(|path| ("artifact.id".to_owned(), "lib".to_owned(), path, true));
        let files = launch.files.iter().enumerate().filter_map(|(position, file)| {
            let link = if file.is_fetched() { file.path() } else { file.template_link() };
            let field = format!("configuration.files[{position}].src_file");
            Some((field, link, file.source.as_ref()?, file.kind == FileKind::Archive))
        });
        let resource_of = |(field, link, path, is_archive): (String, String, &String, bool)| {
            let url = self.locate(&self.fill(path)).ok_or_else(|| {
                SpecFault::new(field, format!("{path:?} must be an absolute path, or a URL such as hdfs://name/path"))
            })?;
            let kind = if is_archive { ResourceKind::Archive } else { ResourceKind::File };
            let (timestamp, visibility) = (Timestamp(0), Visibility::Application);
            Ok((link, LocalResource { url, size: 0, timestamp, kind, visibility, pattern: None }))
        };
        tarball.chain(files).map(resource_of).collect()
    }
}

fn is_plain(value: &str) -> bool {
    value.chars().all(|character| character.is_ascii_alphanumeric() || "_-+@%:,./".contains(character))
}

/// A shell word for `text`, in which only the folder marks are expanded.
fn literal_word(text: &str) -> String {
    shell_quote(text).replace(WORK_FOLDER_MARK, "'\"$WORK_DIR\"'").replace(LOG_FOLDER_MARK, "'\"$LOG_DIR\"'")
}

/// As [`literal_word`], and a `$NAME` that is set on the node is its value there.
fn environment_word(text: &str) -> String {
    replace_shell_variables(text, literal_word, |name, written| {
        format!("\"${{{name}-{}}}\"", written.replace('$', "\\$").replace('}', "\\}"))
    })
}

/// The same launch for a stock NodeManager, which ignores the extras: one command that writes the files and starts
/// the program. Fails, saying what it lacks, if that cannot give the same result.
pub fn for_stock_node(mut launch: LaunchSpec) -> Result<LaunchSpec, String> {
    let extras = std::mem::take(&mut launch.extras);
    if extras.daemonizes || !extras.stop_arguments.is_empty() || !launch.resources.is_empty() {
        return Err(
            "a stock NodeManager cannot take a daemonizing command, a stop command, an artifact or a src_file".into()
        );
    }
    let mut script = EXPORT_FOLDERS.to_owned();
    for (name, value) in std::mem::take(&mut launch.environment) {
        script += &format!("export {}\n", shell_quote(&format!("{name}={value}")));
    }
    for InlineFile { path, content, .. } in &extras.files {
        let (folder, _) = path.rsplit_once('/').unwrap_or((".", ""));
        let (folder, path, content) = (shell_quote(folder), shell_quote(path), literal_word(content));
        script += &format!("(umask 077; mkdir -p {folder} && printf %s {content} >{path}) || exit\n");
    }
    if let Some(folder) = &extras.working_folder {
        script += &format!("cd {} 2>/dev/null\n", shell_quote(folder));
    }
    script += &extras.arguments.iter().fold("exec --".to_owned(), |line, word| format!("{line} {}", shell_quote(word)));
    // Encoded, since the stock node rewrites braces and quotes in commands.
    let encoded = STANDARD.encode(script);
    launch.commands = vec![format!(
        "echo {encoded} | base64 -d >start.sh && exec bash start.sh 1><LOG_DIR>/stdout 2><LOG_DIR>/stderr"
    )];
    Ok(launch)
}
