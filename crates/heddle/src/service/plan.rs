//! `heddle service plan`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use heddle_api::service::Services;
use heddle_model::service::{ComponentPlan, ServiceSpec};
use serde_json::{Value, json};

use super::yarnfile::Yarnfile;
use crate::client::terminal::{plain, print_json};

/// The exit status when the spec is sound and not all of it would find room.
const WOULD_NOT_FIT: u8 = 3;

#[derive(Debug, clap::Args)]
pub struct Plan {
    #[command(flatten)]
    yarnfile: Yarnfile,
    #[arg(long)]
    json: bool,
}

/// One field that differs.
#[derive(Debug, PartialEq, serde::Serialize)]
struct Change {
    field: String,
    before: Option<Value>,
    after: Option<Value>,
}

impl Plan {
    pub fn run(self, services: &Services) -> Result<ExitCode> {
        let plan = services.plan(&self.yarnfile.read()?)?;
        let changes = changes(plan.current.as_ref().map(|current| &*current.spec), &plan.spec);
        let fits = plan.components.iter().all(|component| component.obstacle.is_none());
        if self.json {
            print_json(&json!({"changes": changes, "components": plan.components, "fits": fits}))?;
        } else {
            let name = &plan.spec.name;
            let mut lines = vec![match &plan.current {
                None => format!("{name} would be created."),
                Some(current) if changes.is_empty() => {
                    format!("{name} has this spec already, as revision {}.", current.number)
                }
                Some(current) => format!("{name} would change from revision {}:", current.number),
            }];
            lines.extend(changes.iter().map(describe_change));
            lines.extend(plan.components.iter().map(describe_component));
            lines.push(if fits { "It would fit now." } else { "Some instances would wait." }.to_owned());
            writeln!(io::stdout().lock(), "{}", plain(&lines.join("\n")))?;
        }
        Ok(if fits { ExitCode::SUCCESS } else { ExitCode::from(WOULD_NOT_FIT) })
    }
}

fn describe_change(Change { field, before, after }: &Change) -> String {
    match (before, after) {
        (Some(before), Some(after)) => format!("  ~ {field}: {before} -> {after}"),
        (Some(before), None) => format!("  - {field}: {before}"),
        (None, after) => format!("  + {field}: {}", json!(after)),
    }
}

fn describe_component(plan: &ComponentPlan) -> String {
    let actions = [("start", plan.start), ("restart", plan.restart), ("stop", plan.stop)];
    let actions: Vec<_> =
        actions.iter().filter(|(_, count)| *count > 0).map(|(verb, count)| format!("{verb} {count}")).collect();
    let actions = if actions.is_empty() { "no change".to_owned() } else { actions.join(", ") };
    format!("{}: {actions}{}", plan.name, plan.obstacle.as_ref().map(|why| format!("; {why}")).unwrap_or_default())
}

fn changes(before: Option<&ServiceSpec>, after: &ServiceSpec) -> Vec<Change> {
    let (mut old, mut new) = (BTreeMap::new(), BTreeMap::new());
    flatten("", json!(before), &mut old);
    flatten("", json!(after), &mut new);
    let fields: BTreeSet<_> = old.keys().chain(new.keys()).cloned().collect();
    let all = fields.into_iter().map(|field| Change { before: old.remove(&field), after: new.remove(&field), field });
    all.filter(|change| change.before != change.after).collect()
}

/// Lists every leaf by its path. Components and files go by name, so that a new order is no difference.
fn flatten(path: &str, value: Value, leaves: &mut BTreeMap<String, Value>) {
    match value {
        Value::Null => {}
        Value::Object(members) => {
            let prefix = if path.is_empty() { String::new() } else { format!("{path}.") };
            members.into_iter().for_each(|(key, member)| flatten(&format!("{prefix}{key}"), member, leaves));
        }
        Value::Array(items) if items.iter().any(Value::is_object) => {
            for (position, item) in items.into_iter().enumerate() {
                let name =
                    item["name"].as_str().or(item["dest_file"].as_str()).map_or(position.to_string(), String::from);
                flatten(&format!("{path}[{name}]"), item, leaves);
            }
        }
        leaf => drop(leaves.insert(path.to_owned(), leaf)),
    }
}
