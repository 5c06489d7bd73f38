//! `heddle service import`: a Slider package's three files as one Yarnfile.

mod component;
mod package;
mod tokens;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use heddle_model::service::{Artifact, ArtifactKind, Definition, Properties, ServiceSpec, Surroundings};

use self::package::{Element, Package};
use self::tokens::{Translator, yarn_name};
use super::assignment;
use crate::client::terminal::{plain, print_json};

#[derive(Debug, clap::Args)]
pub struct Import {
    /// The unpacked package, with metainfo.xml, appConfig.json and resources.json (or their -default forms)
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// Read this in place of the folder's appConfig.json
    #[arg(long, visible_alias = "template", value_name = "FILE")]
    app_config: Option<PathBuf>,
    /// Read this in place of the folder's resources.json
    #[arg(long, value_name = "FILE")]
    resources: Option<PathBuf>,
    /// Read this in place of the folder's metainfo.xml
    #[arg(long, value_name = "FILE")]
    metainfo: Option<PathBuf>,
    /// The service's name [default: the package's]
    #[arg(long)]
    name: Option<String>,
    /// A launch command, for a component that Slider starts with a Python script
    #[arg(long, value_name = "COMPONENT=COMMAND", value_parser = assignment)]
    command: Vec<(String, String)>,
    /// Fill in a build placeholder, such as pkg.version=2.6.4
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
}

/// What did not carry over, each said once.
#[derive(Default)]
struct Notes(BTreeSet<String>);

impl Notes {
    fn add(&mut self, note: impl Into<String>) {
        self.0.insert(note.into());
    }
}

impl Import {
    pub fn run(self) -> Result<ExitCode> {
        let placeholders: Properties = self.set.iter().cloned().collect();
        let package = Package::read(&self, &placeholders)?;
        let mut notes = Notes::default();
        let spec = self.convert(&package, &mut notes)?;
        print_json(&spec)?;
        if !notes.0.is_empty() {
            eprintln!("Not carried over:");
            notes.0.iter().for_each(|note| eprintln!("- {}", plain(note)));
        }
        if let Err(fault) = Definition::check(&spec, &Surroundings::default()) {
            eprintln!("Before this can be applied: {}", plain(&fault.to_string()));
        }
        Ok(ExitCode::SUCCESS)
    }

    fn convert(&self, package: &Package, notes: &mut Notes) -> Result<ServiceSpec> {
        let application = &package.application;
        let mut translator = Translator::new(package);
        let mut commands: BTreeMap<_, _> =
            self.command.iter().map(|(name, command)| (yarn_name(name), command)).collect();
        let mut components = Vec::new();
        for element in application.all("components/component") {
            if element.text("category") == "CLIENT" {
                notes.add(format!(
                    "{}: a client is not run; `heddle service export` gives its files",
                    element.text("name")
                ));
            } else {
                let command = commands.remove(&yarn_name(element.text("name"))).map(String::as_str);
                components.push(component::convert(package, element, command, &mut translator, notes)?);
            }
        }
        ensure!(
            commands.is_empty(),
            "--command: the package has no component {}",
            commands.into_keys().collect::<Vec<_>>().join(" or ")
        );
        let mut spec = ServiceSpec {
            name: self.name.clone().unwrap_or_else(|| yarn_name(application.text("name"))),
            version: Some(application.text("version")).filter(|version| !version.is_empty()).unwrap_or("1").to_owned(),
            description: Some(application.text("comment").split_whitespace().collect::<Vec<_>>().join(" ")),
            artifact: self.artifact(application, notes),
            quicklinks: links(application, &mut translator)?,
            components,
            ..ServiceSpec::default()
        };
        add_order(application, &mut spec, notes);
        share_files(&mut spec);
        translator.note_leftovers(notes);
        Ok(spec)
    }

    /// The first archive that is in the package's folder.
    fn artifact(&self, application: &Element, notes: &mut Notes) -> Option<Artifact> {
        let archives = application
            .all("osSpecifics/osSpecific/packages/package")
            .into_iter()
            .chain(application.all("packages/package"));
        let mut artifact = None;
        for name in archives.map(|archive| archive.text("name")) {
            let mut places =
                ["package", "package/files", ""].into_iter().map(|folder| self.folder.join(folder).join(name));
            match places.find_map(|path| path.canonicalize().ok().filter(|path| path.is_file())) {
                Some(path) if artifact.is_none() => {
                    let id = format!("file://{}", path.display());
                    artifact = Some(Artifact { id, kind: ArtifactKind::Tarball, ..Artifact::default() });
                }
                Some(_) => notes.add(format!("{name}: a service has one artifact; add this as an ARCHIVE file")),
                None => notes.add(format!("{name}: not in the package; a TARBALL artifact would be unpacked in lib/")),
            }
        }
        artifact
    }
}

fn links(application: &Element, translator: &mut Translator) -> Result<Properties> {
    let mut links = Properties::new();
    for group in application.all("exportGroups/exportGroup") {
        for export in group.all("exports/export") {
            let label = format!("{}/{}", group.text("name"), export.text("name"));
            links.insert(
                label.trim_start_matches("QuickLinks/").to_owned(),
                translator.for_clients(export.text("value"))?,
            );
        }
    }
    for component in application.all("components/component") {
        for export in component.all("componentExports/componentExport") {
            let name = component.text("name");
            let value = export.text("value").replace("${THIS_HOST}", &format!("${{{name}_HOST}}"));
            links.insert(format!("{}/{}", yarn_name(name), export.text("name")), translator.for_clients(&value)?);
        }
    }
    Ok(links)
}

fn add_order(application: &Element, spec: &mut ServiceSpec, notes: &mut Notes) {
    for order in application.all("commandOrders/commandOrder") {
        let command = order.text("command");
        for requirement in order.all("requires").into_iter().flat_map(|list| list.text("").split(',')).map(str::trim) {
            let dependent = command.strip_suffix("-START").and_then(|name| spec.component_mut(&yarn_name(name)));
            match (dependent, requirement.strip_suffix("-STARTED")) {
                (Some(dependent), Some(dependency)) => dependent.dependencies.push(yarn_name(dependency)),
                _ => {
                    notes.add(format!("{command} requires {requirement}: only a start can wait, and only for a start"))
                }
            }
        }
    }
}

/// Moves the files that every component has alike to the service.
fn share_files(spec: &mut ServiceSpec) {
    let Some(first) = spec.components.first() else { return };
    let mut shared = first.configuration.files.clone();
    shared.retain(|file| spec.components.iter().all(|component| component.configuration.files.contains(file)));
    for component in &mut spec.components {
        component.configuration.files.retain(|file| !shared.contains(file));
    }
    spec.configuration.files = shared;
}
