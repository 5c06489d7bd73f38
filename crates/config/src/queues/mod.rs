//! `capacity-scheduler.xml` and the scheduler's keys in `yarn-site.xml`, as written. The scheduler validates them.

mod amounts;
pub mod global;
pub mod placement;
pub mod properties;

use std::collections::BTreeSet;
use std::path::Path;

use heddle_model::queue::{AutoCreation, KEY_PREFIX, QueueSettings, SchedulerSettings, Templates};
use heddle_model::settings::format::{COUNT, FLAG, NAMES};

use crate::finding::{Daemons, Fault, Position, Severity};
use crate::reader::Reader;
use crate::resources::ResourceTypes;

/// Bounds on reading alone; the scheduler has its own, lower ones.
const MAX_DEPTH: usize = 100;
const MAX_QUEUES: usize = 200_000;
pub const FAIR_SCHEDULER_REFUSAL: &str =
    "only the capacity scheduler is built in; `yarn fs2cs` converts a fair scheduler's queues";
const DEFAULT_MAX_CREATED: u32 = 1000;
const DEFAULT_CREATED_DEPTH: u32 = 2;

pub fn read(reader: &mut Reader<'_>, types: &ResourceTypes, has_queue_file: bool) -> SchedulerSettings {
    reader.daemons = Daemons::Manager;
    let has_tree = has_queue_file || reader.is_set(&format!("{KEY_PREFIX}.root.queues"));
    if !has_tree {
        refuse_fair_queues(reader);
    }
    let mut settings = if has_tree { SchedulerSettings::with_queues(Vec::new()) } else { SchedulerSettings::default() };
    global::read(reader, types, &mut settings);
    settings.placement_rules = placement::read(reader);
    Tree { reader, types, queues: 0 }.read_queue("root", &mut settings.root, 0);

    let suffixes = reader.properties.suffixes(&format!("{KEY_PREFIX}."));
    let paths = suffixes.iter().filter_map(|suffix| suffix.split_once(".auto-queue-creation-v2."));
    let paths: BTreeSet<_> =
        paths.map(|(path, _)| path).filter(|path| path.split('.').next() == Some("root")).collect();
    for path in paths {
        let mut templates = Templates::default();
        let Templates { common, leaf, parent } = &mut templates;
        for (name, template) in [("template", common), ("leaf-template", leaf), ("parent-template", parent)] {
            properties::read(reader, types, &format!("{KEY_PREFIX}.{path}.auto-queue-creation-v2.{name}."), template);
        }
        if templates != Templates::default() {
            settings.templates.insert(path.to_owned(), templates);
        }
    }
    settings
}

/// Some distributions run the fair scheduler by default, so its file may be the only sign of it.
fn refuse_fair_queues(reader: &mut Reader<'_>) {
    const FILE_KEY: &str = "yarn.scheduler.fair.allocation.file";
    if reader.is_set("yarn.resourcemanager.scheduler.class") {
        return;
    }
    let message = format!("the only queues are the fair scheduler's, and {FAIR_SCHEDULER_REFUSAL}");
    let usual_file = reader.folder.join("fair-scheduler.xml");
    if reader.is_set(FILE_KEY) {
        reader.used.insert(FILE_KEY.to_owned());
        reader.refuse(FILE_KEY, message);
    } else if reader.folder != Path::new("") && usual_file.exists() {
        reader.report_fault(Severity::Error, Fault { position: Position::whole(&usual_file), message });
    }
}

struct Tree<'tree, 'surroundings> {
    reader: &'tree mut Reader<'surroundings>,
    types: &'tree ResourceTypes,
    queues: usize,
}

impl Tree<'_, '_> {
    fn read_queue(&mut self, path: &str, queue: &mut QueueSettings, depth: usize) {
        if self.queues > MAX_QUEUES {
            return;
        }
        let prefix = format!("{KEY_PREFIX}.{path}.");
        properties::read(self.reader, self.types, &prefix, &mut queue.properties);
        queue.auto_creation = self.auto_creation(&prefix);
        let children_key = format!("{prefix}queues");
        if let Some(names) = self.reader.get(&children_key, &NAMES) {
            self.queues += if depth < MAX_DEPTH { names.len() } else { MAX_QUEUES };
            if self.queues > MAX_QUEUES {
                return self
                    .reader
                    .refuse(&children_key, format!("more than {MAX_QUEUES} queues, or {MAX_DEPTH} levels"));
            }
            queue.children = names.into_iter().map(|name| QueueSettings { name, ..QueueSettings::default() }).collect();
        }
        for child in &mut queue.children {
            self.read_queue(&format!("{path}.{}", child.name), child, depth + 1);
        }
    }

    fn auto_creation(&mut self, prefix: &str) -> AutoCreation {
        let reader = &mut *self.reader;
        let legacy = |name| format!("{prefix}auto-create-child-queue.{name}");
        let flexible = |name| format!("{prefix}auto-queue-creation-v2.{name}");
        let is_on = [legacy("enabled"), flexible("enabled")].map(|key| reader.get(&key, &FLAG).unwrap_or(false));
        match is_on {
            [false, false] => AutoCreation::Off,
            [true, true] => {
                reader.refuse(&flexible("enabled"), format!("{} is on too; choose one", legacy("enabled")));
                AutoCreation::Off
            }
            [true, false] => {
                let mut template = Box::default();
                properties::read(reader, self.types, &format!("{prefix}leaf-queue-template."), &mut template);
                AutoCreation::Legacy {
                    template,
                    maximum_queues: reader.get(&legacy("max-queues"), &COUNT).unwrap_or(DEFAULT_MAX_CREATED),
                    refuse_beyond_capacity: reader.get(&legacy("fail-on-exceeding-parent-capacity"), &FLAG)
                        == Some(true),
                }
            }
            [false, true] => {
                let depth_keys = [
                    flexible("maximum-queue-depth"),
                    format!("{KEY_PREFIX}.auto-queue-creation-v2.maximum-queue-depth"),
                ];
                let depths = depth_keys.map(|key| reader.get(&key, &COUNT));
                AutoCreation::Flexible {
                    maximum_queues: reader.get(&flexible("max-queues"), &COUNT).unwrap_or(DEFAULT_MAX_CREATED),
                    maximum_depth: depths[0].or(depths[1]).unwrap_or(DEFAULT_CREATED_DEPTH),
                }
            }
        }
    }
}
