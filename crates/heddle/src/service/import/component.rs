//! One Slider component as a Yarnfile's.

use anyhow::{Context, Result};
use heddle_model::service::{
    ComponentSpec, ConfigurationFile, FileKind, PlacementConstraint, PlacementKind, PlacementScope, Properties,
    ResourceSpec,
};

use super::Notes;
use super::package::{Element, Package};
use super::tokens::{Translator, variable_name, yarn_name};

/// Keys of `resources.json` whose values carry over as they are.
const RENAMED: [(&str, &str); 7] = [
    ("yarn.placement.escalate.seconds", "heddle.previous-host.wait-seconds"),
    ("yarn.container.failure.threshold", "yarn.service.container-failure-per-component.threshold"),
    ("yarn.node.failure.threshold", "yarn.service.node-blacklist.threshold"),
    ("yarn.container.health.threshold.percent", "yarn.service.container-health-threshold.percent"),
    ("yarn.container.health.threshold.window.secs", "yarn.service.container-health-threshold.window-secs"),
    ("yarn.container.health.threshold.init.delay.secs", "yarn.service.container-health-threshold.init-delay-secs"),
    ("yarn.container.failure.window.seconds", "yarn.service.failure-count-reset.window"),
];
/// The bits of `yarn.component.placement.policy`.
const STRICT: i64 = 1;
const NO_HISTORY: i64 = 2;
const ANTI_AFFINITY: i64 = 4;

pub fn convert(
    package: &Package,
    element: &Element,
    command: Option<&str>,
    translator: &mut Translator,
    notes: &mut Notes,
) -> Result<ComponentSpec> {
    let name = element.text("name");
    let mut spec = ComponentSpec { name: yarn_name(name), ..ComponentSpec::default() };
    add_resources(&mut spec, package.resources.of(name), notes).with_context(|| format!("resources.json: {name}"))?;
    add_commands(&mut spec, element, command, translator, notes)?;
    spec.configuration.env.extend(translator.settings(name, "env.")?);
    let ports = translator.ports_of(name).join(",");
    spec.configuration.properties.extend((!ports.is_empty()).then(|| ("heddle.ports".to_owned(), ports)));
    let mut exported = Vec::new();
    for file in package.application.all("configFiles/configFile") {
        let Some(rendered) = convert_file(file, name, translator, notes)? else { continue };
        let mut published = package.application.text("exportedConfigs").split(',').map(str::trim);
        exported.extend(
            published.any(|dictionary| dictionary == file.text("dictionaryName")).then(|| rendered.dest_file.clone()),
        );
        spec.configuration.files.push(rendered);
    }
    let components = package.application.all("components/component");
    let publisher = components.iter().find(|other| other.text("publishConfig") == "true").or(components.first());
    if !exported.is_empty() && publisher.is_some_and(|publisher| publisher.text("name") == name) {
        spec.configuration.properties.insert("heddle.exported-files".to_owned(), exported.join(","));
    }
    for bound in
        ["minInstanceCount", "maxInstanceCount"].into_iter().filter(|bound| !["", "0"].contains(&element.text(bound)))
    {
        notes.add(format!("{name}: {bound}: flexing has no bounds"));
    }
    Ok(spec)
}

fn add_resources(spec: &mut ComponentSpec, mut settings: Properties, notes: &mut Notes) -> Result<()> {
    settings.retain(|_, value| !value.is_empty());
    let mut number = |key: &str| {
        let parse = |text: String| {
            text.trim().parse::<i64>().with_context(|| format!("{key}: expected a number, found {text:?}"))
        };
        let text = settings.remove(key).filter(|text| {
            if text == "max" {
                notes.add(format!("{}: {key} is `max`; write the amount in `resource`", spec.name));
            }
            text != "max"
        });
        text.map(parse).transpose()
    };
    // The priority only told Slider's components apart.
    number("yarn.role.priority")?;
    let count = number("yarn.component.instances")?.unwrap_or(0);
    let (memory, cpus) = (number("yarn.memory")?.unwrap_or(256), number("yarn.vcores")?.unwrap_or(1));
    let policy = number("yarn.component.placement.policy")?.unwrap_or(0);
    let mut window = None;
    for (unit, seconds) in [("days", 86_400), ("hours", 3600), ("minutes", 60)] {
        if let Some(amount) = number(&format!("yarn.container.failure.window.{unit}"))? {
            window = Some(amount.saturating_mul(seconds).saturating_add(window.unwrap_or(0)));
        }
    }
    settings.extend(window.map(|seconds| ("yarn.container.failure.window.seconds".to_owned(), seconds.to_string())));
    spec.number_of_containers = Some(count);
    spec.resource =
        Some(ResourceSpec { cpus: Some(cpus), memory: Some(memory.to_string()), ..ResourceSpec::default() });
    let properties = &mut spec.configuration.properties;
    properties.extend(RENAMED.iter().filter_map(|(old, new)| Some(((*new).to_owned(), settings.remove(*old)?))));
    let previous_host = [(STRICT, "require"), (NO_HISTORY, "ignore")].into_iter().find(|(bit, _)| policy & bit != 0);
    properties.extend(previous_host.map(|(_, word)| ("heddle.previous-host".to_owned(), word.to_owned())));
    let on_node =
        |kind| PlacementConstraint { kind: Some(kind), scope: Some(PlacementScope::Node), ..Default::default() };
    let constraints = &mut spec.placement_policy.constraints;
    if policy & ANTI_AFFINITY != 0 {
        constraints
            .push(PlacementConstraint { target_tags: vec![spec.name.clone()], ..on_node(PlacementKind::AntiAffinity) });
    }
    if let Some(label) = settings.remove("yarn.label.expression") {
        constraints.push(PlacementConstraint { node_partitions: vec![label], ..on_node(PlacementKind::Affinity) });
    }
    if policy & !(STRICT | NO_HISTORY | ANTI_AFFINITY) != 0 {
        notes.add(format!("{}: part of yarn.component.placement.policy {policy}", spec.name));
    }
    settings.keys().for_each(|key| notes.add(format!("resources.json: {key}")));
    Ok(())
}

fn add_commands(
    spec: &mut ComponentSpec,
    element: &Element,
    given: Option<&str>,
    translator: &mut Translator,
    notes: &mut Notes,
) -> Result<()> {
    let name = element.text("name");
    let commands = element.all("commands/command");
    let mut command_for = |step: &[&str]| {
        let matching = commands.iter().filter(|command| step.contains(&command.text("name")));
        let lines =
            matching.map(|command| translator.for_component(name, command.text("exec"))).collect::<Result<Vec<_>>>()?;
        anyhow::Ok((!lines.is_empty()).then(|| lines.join(" && ")))
    };
    let start = command_for(&["", "START"])?;
    if given.is_none() && start.is_some() {
        let others =
            [("heddle.install-command", command_for(&["INSTALL"])?), ("heddle.stop-command", command_for(&["STOP"])?)];
        let pid_file = ("heddle.pid-file", translator.settings(name, "site.global.pid_file")?.remove(""));
        let set = others.into_iter().chain([pid_file]).filter_map(|(key, value)| Some((key.to_owned(), value?)));
        spec.configuration.properties.extend(set);
        spec.launch_command = start;
        return Ok(());
    }
    // A script would have read the globals, so the command that takes its place gets them as variables.
    let globals = translator.settings(name, "site.global.")?;
    spec.configuration.env.extend(globals.into_iter().map(|(key, value)| (variable_name(&key), value)));
    spec.launch_command = given.map(String::from);
    if given.is_none() {
        let script = Some(element.text("commandScript/script")).filter(|script| !script.is_empty());
        let what =
            script.map_or_else(|| "its Docker container".to_owned(), |script| format!("the Python script {script}"));
        notes.add(format!(
            "{name}: {what}; give --command {name}='...', which gets the site.global settings in capitals"
        ));
    }
    Ok(())
}

fn convert_file(
    file: &Element,
    component: &str,
    translator: &mut Translator,
    notes: &mut Notes,
) -> Result<Option<ConfigurationFile>> {
    let (name, prefix) = (file.text("fileName"), format!("site.{}.", file.text("dictionaryName")));
    let kind = match file.text("type") {
        "xml" => FileKind::Xml,
        "hadoop-xml" => FileKind::HadoopXml,
        "json" => FileKind::Json,
        "yaml" => FileKind::Yaml,
        "properties" => FileKind::Properties,
        _ => FileKind::Template,
    };
    let properties = if kind == FileKind::Template {
        let content = translator.settings(component, &format!("{prefix}content"))?.remove("");
        let Some(content) = content.filter(|content| !content.contains("{{") && !content.contains("{%")) else {
            notes
                .add(format!("{name}: made from a Jinja template; add it as a TEMPLATE file with ${{NAME}} variables"));
            return Ok(None);
        };
        [("content".to_owned(), content)].into()
    } else {
        translator.settings(component, &prefix)?
    };
    Ok(Some(ConfigurationFile {
        kind: Some(kind),
        dest_file: name.to_owned(),
        properties,
        ..ConfigurationFile::default()
    }))
}
