//! How many containers with each tag are on each node and rack.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use heddle_model::ApplicationId;
use rustc_hash::FxHashMap;

use crate::Scheduler;
use crate::container::Container;
use crate::index::Key;
use crate::node::Node;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Site {
    Node(Key<Node>),
    Rack(Arc<str>),
}

/// By site, and by application or, under `None`, for all together. No count is zero.
type Counts = FxHashMap<(Site, Option<ApplicationId>), u32>;

#[derive(Default)]
pub(crate) struct TagCounts {
    pub containers: BTreeMap<Arc<str>, Counts>,
    /// The applications that have each application tag.
    pub applications: BTreeMap<String, BTreeSet<ApplicationId>>,
}

impl TagCounts {
    pub fn add_application(&mut self, id: ApplicationId, tags: &[String]) {
        for tag in tags {
            self.applications.entry(tag.clone()).or_default().insert(id);
        }
    }

    pub fn remove_application(&mut self, id: ApplicationId, tags: &[String]) {
        for tag in tags {
            if self.applications.get_mut(tag).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
                self.applications.remove(tag);
            }
        }
    }

    pub fn count(&self, tag: &str, site: &Site, application: Option<ApplicationId>) -> u32 {
        self.containers.get(tag).and_then(|counts| counts.get(&(site.clone(), application))).copied().unwrap_or(0)
    }

    pub fn change(&mut self, tag: &Arc<str>, container: &Container, rack: &Arc<str>, present: bool) {
        let counts = self.containers.entry(tag.clone()).or_default();
        for site in [Site::Node(container.node), Site::Rack(rack.clone())] {
            for key in [(site.clone(), None), (site, Some(container.id.application()))] {
                match counts.get_mut(&key) {
                    Some(count) if present => *count += 1,
                    Some(count) if *count > 1 => *count -= 1,
                    Some(_) => drop(counts.remove(&key)),
                    None => drop(counts.insert(key, 1)),
                }
            }
        }
        if counts.is_empty() {
            self.containers.remove(tag);
        }
    }
}

impl Scheduler {
    pub(crate) fn count_tags(&mut self, key: Key<Container>, present: bool) {
        let Some(tags) = self.containers[key].tags.clone() else { return };
        for tag in tags.iter() {
            let container = &self.containers[key];
            self.tags.change(tag, container, &self.nodes[container.node].rack, present);
            self.wake_for_tag(tag, container.id.application());
        }
    }
}
