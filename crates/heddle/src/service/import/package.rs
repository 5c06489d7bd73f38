//! The files of a Slider package.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use heddle_model::service::{Properties, substitute};
use serde_json::Value;

use super::Import;
use crate::service::yarnfile::read_text;

/// Slider's own application master, which has no counterpart here.
const APPLICATION_MASTER: &str = "slider-appmaster";
const DEEPEST_NESTING: usize = 32;

pub struct Package {
    /// The `application` element of `metainfo.xml`.
    pub application: Element,
    pub app_config: Layers,
    pub resources: Layers,
}

/// Settings for all components, and for each.
#[derive(Default)]
pub struct Layers {
    pub global: Properties,
    pub components: BTreeMap<String, Properties>,
}

pub struct Element {
    name: String,
    text: String,
    children: Vec<Element>,
}

impl Package {
    pub fn read(import: &Import, placeholders: &Properties) -> Result<Self> {
        let fill = |text: &str| substitute(text, |name| placeholders.get(name).cloned());
        let find = |given: &Option<PathBuf>, stem: &str, extension: &str| {
            let mut usual =
                ["", "-default"].into_iter().map(|kind| import.folder.join(format!("{stem}{kind}.{extension}")));
            let found = given.clone().or_else(|| usual.find(|path| path.exists()));
            found.with_context(|| format!("{} has no {stem}.{extension}", import.folder.display()))
        };
        let metainfo = Element::read(&find(&import.metainfo, "metainfo", "xml")?, &fill)?;
        let application = metainfo.children.into_iter().find(|child| child.name == "application");
        let application = application.context("metainfo.xml has no <application>")?;
        let mut app_config = Layers::read(&find(&import.app_config, "appConfig", "json")?, &fill)?;
        // A package may hold defaults for each dictionary, which appConfig.json overrides.
        for dictionary in application.all("configFiles/configFile").into_iter().map(|file| file.text("dictionaryName"))
        {
            let path = import.folder.join("configuration").join(format!("{dictionary}.xml"));
            for property in path
                .exists()
                .then(|| Element::read(&path, &fill))
                .transpose()?
                .iter()
                .flat_map(|root| root.all("property"))
            {
                let key = format!("site.{dictionary}.{}", property.text("name"));
                app_config.global.entry(key).or_insert_with(|| property.text("value").to_owned());
            }
        }
        Ok(Self {
            application,
            app_config,
            resources: Layers::read(&find(&import.resources, "resources", "json")?, &fill)?,
        })
    }
}

impl Layers {
    fn read(path: &Path, fill: &dyn Fn(&str) -> String) -> Result<Self> {
        let parse = || {
            let whole: Value = serde_json::from_str(&read_text(path)?)?;
            ensure!(
                whole["global"].is_object() || whole["components"].is_object(),
                "it has neither `global` nor `components`"
            );
            let components =
                whole["components"].as_object().into_iter().flatten().filter(|(name, _)| *name != APPLICATION_MASTER);
            let components = components.map(|(name, settings)| Ok((name.clone(), flat(settings, fill)?)));
            Ok(Self { global: flat(&whole["global"], fill)?, components: components.collect::<Result<_>>()? })
        };
        parse().with_context(|| path.display().to_string())
    }

    /// The settings as `component` sees them.
    pub fn of(&self, component: &str) -> Properties {
        self.global.clone().into_iter().chain(self.components.get(component).cloned().unwrap_or_default()).collect()
    }
}

fn flat(settings: &Value, fill: &dyn Fn(&str) -> String) -> Result<Properties> {
    let as_text = |(key, value): (&String, &Value)| match value {
        Value::String(text) => Ok((key.clone(), fill(text))),
        Value::Number(_) | Value::Bool(_) => Ok((key.clone(), value.to_string())),
        _ => bail!("{key}: expected text"),
    };
    settings.as_object().into_iter().flatten().map(as_text).collect()
}

impl Element {
    fn read(path: &Path, fill: &dyn Fn(&str) -> String) -> Result<Self> {
        let parse =
            || Self::from_node(roxmltree::Document::parse(read_text(path)?.trim_start())?.root_element(), fill, 0);
        parse().with_context(|| path.display().to_string())
    }

    fn from_node(node: roxmltree::Node, fill: &dyn Fn(&str) -> String, depth: usize) -> Result<Self> {
        ensure!(depth < DEEPEST_NESTING, "it nests more than {DEEPEST_NESTING} deep");
        let text: String = node.children().filter(roxmltree::Node::is_text).filter_map(|part| part.text()).collect();
        let children =
            node.children().filter(roxmltree::Node::is_element).map(|child| Self::from_node(child, fill, depth + 1));
        Ok(Self {
            name: node.tag_name().name().to_owned(),
            text: fill(text.trim()),
            children: children.collect::<Result<_>>()?,
        })
    }

    /// The elements at `path`, such as `components/component`. The empty path is this element.
    pub fn all(&self, path: &str) -> Vec<&Element> {
        path.split_terminator('/').fold(vec![self], |parents, name| {
            parents.into_iter().flat_map(|parent| &parent.children).filter(|child| child.name == name).collect()
        })
    }

    /// The text of the first element at `path`, which is empty if there is none.
    pub fn text(&self, path: &str) -> &str {
        self.all(path).first().map_or("", |element| &element.text)
    }
}
