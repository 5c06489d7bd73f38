//! Reading a Yarnfile from disk, as JSON or YAML.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use heddle_api::service::{LARGEST_YARNFILE, describe_field_error, read_json};
use heddle_model::service::{Artifact, ArtifactKind, Configuration, FileKind, ServiceSpec};

use super::assignment;

#[derive(Debug, clap::Args)]
pub struct Yarnfile {
    /// A Yarnfile in JSON or YAML, or `-` for standard input
    file: PathBuf,
    /// Use this name, and not the file's
    #[arg(long)]
    name: Option<String>,
    /// Use this queue, and not the file's
    #[arg(long)]
    queue: Option<String>,
    /// Set a variable in the service's `configuration.env`
    #[arg(long, short, value_name = "NAME=VALUE", value_parser = assignment)]
    env: Vec<(String, String)>,
}

impl Yarnfile {
    pub fn read(&self) -> Result<ServiceSpec> {
        let mut spec = self.read_as_written().with_context(|| self.file.display().to_string())?;
        spec.name = self.name.clone().unwrap_or(spec.name);
        spec.queue = self.queue.clone().or(spec.queue);
        spec.configuration.env.extend(self.env.iter().cloned());
        ensure!(!spec.name.is_empty(), "{}: name: is required", self.file.display());
        Ok(spec)
    }

    fn read_as_written(&self) -> Result<ServiceSpec> {
        let text = if self.file == Path::new("-") { decode(std::io::stdin()) } else { read_text(&self.file) }?;
        let mut spec = parse(&text)?;
        let folder = std::path::absolute(&self.file)?.with_file_name("");
        anchor(&folder, &mut spec.artifact, &mut spec.configuration)?;
        for component in &mut spec.components {
            anchor(&folder, &mut component.artifact, &mut component.configuration)?;
        }
        Ok(spec)
    }
}

pub fn read_text(path: &Path) -> Result<String> {
    decode(File::open(path)?)
}

fn decode(source: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    source.take(LARGEST_YARNFILE as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= LARGEST_YARNFILE, "it is larger than the limit of {} MB", LARGEST_YARNFILE >> 20);
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed && !text.contains('\0'), "it is not UTF-8 text; save it as UTF-8");
    Ok(text.into_owned())
}

fn parse(text: &str) -> Result<ServiceSpec> {
    ensure!(!text.trim().is_empty(), "it is empty");
    // A comment before JSON is best refused as JSON.
    if text.trim_start().starts_with(['{', '/']) {
        return read_json(text).map_err(anyhow::Error::msg);
    }
    let mut track = serde_path_to_error::Track::new();
    let spec = serde_saphyr::with_deserializer_from_str(text, |yaml| {
        serde::Deserialize::deserialize(serde_path_to_error::Deserializer::new(yaml, &mut track))
    });
    spec.map_err(|error| {
        let complaint = error.without_snippet().render_with_formatter(&serde_saphyr::UserMessageFormatter);
        anyhow!(describe_field_error(&track.path().to_string(), &complaint))
    })
}

/// A relative path that exists beside the Yarnfile means that file. A template is read here, so that it is part of
/// the revision and no node needs to reach it.
fn anchor(folder: &Path, artifact: &mut Option<Artifact>, configuration: &mut Configuration) -> Result<()> {
    let beside = |path: &str| Some(folder.join(path)).filter(|found| Path::new(path).is_relative() && found.is_file());
    let url = |path: PathBuf| path.canonicalize().map(|path| format!("file://{}", path.display()));
    if let Some(artifact) = artifact.as_mut().filter(|artifact| artifact.kind == ArtifactKind::Tarball)
        && let Some(path) = beside(&artifact.id)
    {
        artifact.id = url(path)?;
    }
    for file in &mut configuration.files {
        let Some(path) = file.src_file.as_deref().and_then(beside) else { continue };
        if file.kind == Some(FileKind::Template) && file.properties.is_empty() {
            let content = read_text(&path).with_context(|| path.display().to_string())?;
            (file.src_file, file.properties) = (None, [("content".to_owned(), content)].into());
        } else {
            file.src_file = Some(url(path)?);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn yaml_and_json_give_the_same_spec() {
        let yaml = "name: a\nversion: 1.10\nconfiguration:\n  env: {PORT: 007, ON: yes}\ncomponents:\n  - name: b\n    \
                    number_of_containers: '2'\n    restart_policy: NEVER\n    resource: {memory: 64}\n";
        let json = r#"{"name": "a", "version": 1.10, "configuration": {"env": {"PORT": "007", "ON": "yes"}},
            "components": [{"name": "b", "number_of_containers": 2, "restart_policy": "NEVER",
            "resource": {"memory": 64}}]}"#;
        assert_eq!(parse(yaml).unwrap(), parse(json).unwrap());
    }

    #[test]
    fn a_misspelt_yaml_key_is_named_with_its_line() {
        let message = parse("name: a\ncomponents:\n  - launch_comand: x\n").unwrap_err().to_string();
        assert!(message.starts_with("components[0]") && message.contains("did you mean launch_command?"), "{message}");
    }
}
