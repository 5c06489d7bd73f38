//! Chooses an application's queue: the one that it names, or the one that the placement rules give.

use heddle_model::queue::{Fallback, KEY_PREFIX, PlacementAction, PlacementMatch};
use heddle_model::{Refusal, RefusalKind};

use super::Queue;
use crate::index::Key;
use crate::{Admission, MAXIMUM_NAME_BYTES, MAXIMUM_QUEUE_DEPTH, Scheduler};

pub(super) const VARIABLES: [&str; 6] =
    ["%user", "%primary_group", "%secondary_group", "%application", "%specified", "%default"];

/// Clients send this when their user named no queue.
const DEFAULT_NAME: &str = "default";

impl Scheduler {
    /// The leaf for an application, created if need be.
    pub(crate) fn place_application(&mut self, admission: &Admission<'_>) -> Result<Key<Queue>, Refusal> {
        let specified = admission.queue.map(str::trim).filter(|name| !name.is_empty() && *name != DEFAULT_NAME);
        let rules_apply = !admission.recovering && (specified.is_none() || self.settings.placement_overrides_request);
        let mut default = format!("root.{DEFAULT_NAME}");
        for index in (0..self.settings.placement_rules.len()).filter(|_| rules_apply) {
            let rule = &self.settings.placement_rules[index];
            let applies = match &rule.matches {
                PlacementMatch::All => true,
                PlacementMatch::User(user) => **user == *admission.caller.user,
                PlacementMatch::Group(group) => admission.caller.groups.contains(group),
                PlacementMatch::Application(name) => name == admission.name,
            };
            let Some(rule) = applies.then(|| rule.clone()) else { continue };
            let rejection = |cause: &str| {
                let (number, user) = (index + 1, &admission.caller.user);
                let rules = format!("{KEY_PREFIX}.queue-mappings or mapping-rule-json");
                RefusalKind::AccessDenied
                    .because(format!("rule {number} of {rules} rejects user {user}'s application{cause}"))
            };
            let (pattern, create) = match &rule.action {
                PlacementAction::Place { queue, create } => (queue, *create),
                PlacementAction::Reject => return Err(rejection("")),
                PlacementAction::SetDefault(pattern) => {
                    default = self.expand(pattern, admission, specified, &default);
                    continue;
                }
            };
            let name = self.expand(pattern, admission, specified, &default);
            match (self.leaf_or_create(&name, create, false), rule.fallback) {
                (Ok(queue), _) => return Ok(queue),
                (Err(_), Fallback::Skip) => {}
                (Err(_), Fallback::PlaceDefault) => return self.leaf_or_create(&default, true, false),
                (Err(refusal), Fallback::Reject) => return Err(rejection(&format!(": {refusal}"))),
            }
        }
        self.leaf_or_create(specified.unwrap_or(DEFAULT_NAME), true, admission.recovering)
    }

    /// A variable with no value leaves an empty part, which names no queue.
    fn expand(&self, pattern: &str, admission: &Admission<'_>, specified: Option<&str>, default: &str) -> String {
        // As in YARN, a dot in a user's or a group's name does not start another level.
        let undotted = |name: &str| name.replace('.', "_dot_");
        let groups = || admission.caller.groups.iter().map(|group| undotted(group));
        let parts = pattern.split('.').map(|part| match part {
            "%user" => undotted(&admission.caller.user),
            "%primary_group" => groups().next().unwrap_or_default(),
            "%secondary_group" => groups().skip(1).find(|it| self.queue_names.contains_key(&**it)).unwrap_or_default(),
            "%application" => admission.name.to_owned(),
            "%specified" => specified.unwrap_or_default().to_owned(),
            "%default" => default.to_owned(),
            _ => part.to_owned(),
        });
        parts.collect::<Vec<_>>().join(".")
    }

    pub(crate) fn leaf_named(&mut self, name: &str) -> Result<Key<Queue>, Refusal> {
        self.leaf_or_create(name.trim(), false, false)
    }

    /// `name` is a full path, or a queue's short name followed by any path beneath it.
    fn leaf_or_create(&mut self, name: &str, create: bool, recovering: bool) -> Result<Key<Queue>, Refusal> {
        let invalid = |message: String| RefusalKind::Invalid.because(message);
        if name.len() > (MAXIMUM_NAME_BYTES + 1) * (MAXIMUM_QUEUE_DEPTH + 1) {
            return Err(invalid(format!("a queue name of {} bytes is longer than any path", name.len())));
        }
        let parts: Vec<_> = name.split('.').collect();
        let mut key = match self.queue_names.get(parts[0]).map(Vec::as_slice) {
            _ if parts[0] == "root" => super::ROOT,
            Some([only]) => *only,
            Some(namesakes) => {
                let paths: Vec<_> = namesakes.iter().take(10).map(|queue| &*self.queues[*queue].path).collect();
                return Err(invalid(format!(
                    "queue name {name:?} is ambiguous: give one of the paths {}",
                    paths.join(", ")
                )));
            }
            None => return Err(self.unknown_queue(name)),
        };
        for (depth, part) in parts.iter().enumerate().skip(1) {
            match self.queue_paths.get(&self.path_of(Some(key), part)) {
                Some(child) => key = *child,
                None if create && self.creates_queues(key) => {
                    return self.create_queues(key, &parts[depth..], recovering);
                }
                None => return Err(self.unknown_queue(name)),
            }
        }
        let Queue { is_leaf, path, .. } = &self.queues[key];
        if *is_leaf {
            Ok(key)
        } else {
            Err(invalid(format!("queue {path} is a parent: applications run only in leaf queues")))
        }
    }

    fn unknown_queue(&self, name: &str) -> Refusal {
        const SHOWN: usize = 10;
        let leaves = self.queue_paths.iter().filter(|(_, queue)| self.queues[**queue].is_leaf);
        let mut paths: Vec<_> = leaves.take(SHOWN + 1).map(|(path, _)| &**path).collect();
        if let Some(last) = paths.get_mut(SHOWN) {
            *last = "and more that `heddle queues` lists";
        }
        RefusalKind::Invalid.because(format!("unknown queue: {name:?}; the leaf queues are {}", paths.join(", ")))
    }
}
