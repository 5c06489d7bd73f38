//! Where aggregated logs lie, which depends on the formats that a site lists.

use heddle_model::LogPolicy;
use heddle_model::settings::LogSettings;
use heddle_model::settings::format::OPTIONAL_TEXT;

use crate::finding::{Severity, quoted};
use crate::reader::Reader;

pub fn complete(reader: &mut Reader<'_>, logs: &mut LogSettings) {
    let common_folder = logs.remote_folder.clone();
    logs.format_suffix = format!("{}-tfile", logs.remote_suffix);
    let mut lists_tfile = false;
    for name in &logs.formats {
        let mut text = |key: String| reader.get(&format!("yarn.log-aggregation.{key}"), &OPTIONAL_TEXT).flatten();
        let folder = text(format!("{name}.remote-app-log-dir")).unwrap_or_else(|| common_folder.clone());
        let suffix = text(format!("{name}.remote-app-log-dir-suffix"));
        let class = text(format!("file-controller.{name}.class"));
        if !lists_tfile && class.map_or(name == "TFile", |class| class.ends_with(".LogAggregationTFileController")) {
            lists_tfile = true;
            logs.remote_folder = folder;
            logs.format_suffix = suffix.unwrap_or_else(|| format!("{}-{}", logs.remote_suffix, name.to_lowercase()));
        } else if !logs.other_remote_folders.contains(&folder) {
            logs.other_remote_folders.push(folder);
        }
    }
    logs.other_remote_folders.retain(|folder| *folder != logs.remote_folder);
    if logs.aggregation_enabled && !lists_tfile {
        let message = "nodes write TFile, and `yarn logs` reads only the formats listed here; add TFile";
        reader.refuse("yarn.log-aggregation.file-formats", message);
    }
    if LogPolicy::of_class(&logs.policy_class, "").is_none() {
        let message = format!("{} cannot be loaded, so all containers' logs are moved", quoted(&logs.policy_class));
        reader.report(Severity::Ignored, "yarn.nodemanager.log-aggregation.policy.class", message);
    }
}
