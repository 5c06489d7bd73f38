//! Placement rules, from `queue-mappings` and application-name mappings or from JSON.

use std::path::PathBuf;

use heddle_model::queue::{Fallback, PlacementAction, PlacementMatch, PlacementRule};
use heddle_model::settings;
use heddle_model::settings::format::{Format, NAMES, OPTIONAL_PATH, OPTIONAL_TEXT};
use serde::Deserialize;

use crate::finding::{Severity, quoted};
use crate::reader::Reader;

const MAPPINGS_KEY: &str = "yarn.scheduler.capacity.queue-mappings";
const NAME_MAPPINGS_KEY: &str = "yarn.scheduler.queue-placement-rules.app-name";
const JSON_KEY: &str = "yarn.scheduler.capacity.mapping-rule-json";
const JSON_FILE_KEY: &str = "yarn.scheduler.capacity.mapping-rule-json-file";

const IS_JSON: Format<bool> = Format::new("legacy or json", |text| match text.trim() {
    "legacy" => Some(false),
    "json" => Some(true),
    _ => None,
});

settings! {
    /// Which queue an application goes to.
    pub struct PlacementKeys {
        /// Which of the keys below hold the rules.
        is_json: bool = IS_JSON("yarn.scheduler.capacity.mapping-rule-format", "legacy"),
        /// `u:USER:QUEUE` and `g:GROUP:QUEUE` rules.
        mappings: Vec<String> = NAMES("yarn.scheduler.capacity.queue-mappings", ""),
        /// `APPLICATION:QUEUE` rules, tried after those.
        name_mappings: Vec<String> = NAMES("yarn.scheduler.queue-placement-rules.app-name", ""),
        /// Rules in YARN's JSON.
        json: Option<String> = OPTIONAL_TEXT("yarn.scheduler.capacity.mapping-rule-json", ""),
        /// A file of them.
        json_file: Option<PathBuf> = OPTIONAL_PATH("yarn.scheduler.capacity.mapping-rule-json-file", ""),
    }
}

pub fn read(reader: &mut Reader<'_>) -> Vec<PlacementRule> {
    let keys = PlacementKeys::read(reader);
    let unused = [
        (MAPPINGS_KEY, keys.is_json && !keys.mappings.is_empty()),
        (NAME_MAPPINGS_KEY, keys.is_json && !keys.name_mappings.is_empty()),
        (JSON_KEY, !keys.is_json && keys.json.is_some()),
        (JSON_FILE_KEY, (!keys.is_json || keys.json.is_some()) && keys.json_file.is_some()),
    ];
    for (key, _) in unused.iter().filter(|(_, is_unused)| *is_unused) {
        reader.report(
            Severity::Warning,
            key,
            "these rules are not the ones in use; see yarn.scheduler.capacity.mapping-rule-format",
        );
    }
    if !keys.is_json {
        let mut rules = Vec::new();
        for (key, mappings, form) in [
            (MAPPINGS_KEY, &keys.mappings, "u:USER:QUEUE or g:GROUP:QUEUE"),
            (NAME_MAPPINGS_KEY, &keys.name_mappings, "APPLICATION:QUEUE"),
        ] {
            for mapping in mappings {
                match legacy_rule(mapping, key == NAME_MAPPINGS_KEY) {
                    Some(rule) => rules.push(rule),
                    None => reader.refuse(key, format!("expected {form}, found {}", quoted(mapping))),
                }
            }
        }
        rules
    } else if let Some(json) = keys.json {
        json_rules(&json).map_err(|error| reader.refuse(JSON_KEY, error.to_string())).unwrap_or_default()
    } else if let Some((path, json)) = reader.named_file(JSON_FILE_KEY, keys.json_file) {
        let rules = json_rules(&json);
        rules
            .map_err(|error| reader.report_line(Severity::Error, &path, error.line(), error.to_string()))
            .unwrap_or_default()
    } else {
        Vec::new()
    }
}

fn legacy_rule(mapping: &str, by_name: bool) -> Option<PlacementRule> {
    let parts: Vec<_> = mapping.split(':').map(str::trim).collect();
    let (matches, queue) = match (by_name, &parts[..]) {
        _ if parts.contains(&"") => return None,
        (false, ["u", "%user", queue]) | (true, ["%application", queue]) => (PlacementMatch::All, queue),
        (false, ["u", user, queue]) => (PlacementMatch::User((*user).to_owned()), queue),
        (false, ["g", group, queue]) => (PlacementMatch::Group((*group).to_owned()), queue),
        (true, [name, queue]) => (PlacementMatch::Application((*name).to_owned()), queue),
        _ => return None,
    };
    let action = PlacementAction::Place { queue: (*queue).to_owned(), create: true };
    Some(PlacementRule { matches, action, fallback: Fallback::PlaceDefault })
}

fn json_rules(json: &str) -> serde_json::Result<Vec<PlacementRule>> {
    #[derive(Deserialize)]
    struct Rules {
        rules: Vec<Checked>,
    }
    Ok(serde_json::from_str::<Rules>(json)?.rules.into_iter().map(|checked| checked.0).collect())
}

/// Converted while it is parsed, so that an error has the rule's line.
#[derive(Deserialize)]
#[serde(try_from = "JsonRule")]
struct Checked(PlacementRule);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct JsonRule {
    #[serde(rename = "type")]
    subject: Subject,
    matches: String,
    policy: Policy,
    parent_queue: Option<String>,
    fallback_result: Option<JsonFallback>,
    create: Option<bool>,
    value: Option<String>,
    custom_placement: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Subject {
    User,
    Group,
    Application,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Policy {
    Specified,
    Reject,
    DefaultQueue,
    User,
    PrimaryGroup,
    SecondaryGroup,
    PrimaryGroupUser,
    SecondaryGroupUser,
    ApplicationName,
    SetDefaultQueue,
    Custom,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum JsonFallback {
    Skip,
    Reject,
    PlaceDefault,
}

impl TryFrom<JsonRule> for Checked {
    type Error = &'static str;

    fn try_from(rule: JsonRule) -> Result<Self, Self::Error> {
        let matches = match (rule.subject, rule.matches.as_str()) {
            (_, "") => return Err("a rule's `matches` is empty"),
            (Subject::Group, "*") => return Err("a rule of type group cannot match `*`"),
            (_, "*") => PlacementMatch::All,
            (Subject::User, _) => PlacementMatch::User(rule.matches),
            (Subject::Group, _) => PlacementMatch::Group(rule.matches),
            (Subject::Application, _) => PlacementMatch::Application(rule.matches),
        };
        let place =
            |queue: &str| PlacementAction::Place { queue: queue.to_owned(), create: rule.create.unwrap_or(true) };
        let under_parent = |name: &str| match &rule.parent_queue {
            Some(parent) => place(&format!("{parent}.{name}")),
            None => place(name),
        };
        let action = match rule.policy {
            Policy::Specified => place("%specified"),
            Policy::Reject => PlacementAction::Reject,
            Policy::DefaultQueue => place("%default"),
            Policy::User => under_parent("%user"),
            Policy::PrimaryGroup => under_parent("%primary_group"),
            Policy::SecondaryGroup => under_parent("%secondary_group"),
            Policy::PrimaryGroupUser => under_parent("%primary_group.%user"),
            Policy::SecondaryGroupUser => under_parent("%secondary_group.%user"),
            Policy::ApplicationName => under_parent("%application"),
            Policy::SetDefaultQueue => {
                PlacementAction::SetDefault(rule.value.ok_or("a setDefaultQueue rule has no `value`")?)
            }
            Policy::Custom => place(&rule.custom_placement.ok_or("a custom rule has no `customPlacement`")?),
        };
        let fallback = match rule.fallback_result {
            None | Some(JsonFallback::Skip) => Fallback::Skip,
            Some(JsonFallback::Reject) => Fallback::Reject,
            Some(JsonFallback::PlaceDefault) => Fallback::PlaceDefault,
        };
        Ok(Self(PlacementRule { matches, action, fallback }))
    }
}
