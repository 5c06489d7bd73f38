//! The cluster's labels, and which node has which. A node has at most one, which names its partition.

use std::collections::BTreeMap;
use std::sync::Arc;

use heddle_model::settings::LabelSource;
use heddle_model::{NodeId, Refusal, RefusalKind};

use super::NodeKey;
use super::membership::no_such_node;
use crate::record::{LABELS_KEY, node_label_key};
use crate::{Cluster, Record};

impl Cluster {
    /// Each label with whether it is exclusive.
    pub fn labels(&self) -> &BTreeMap<Arc<str>, bool> {
        &self.nodes.labels
    }

    /// Every node that has a label, and with port 0 every host that has one.
    pub fn labelled_nodes(&self) -> BTreeMap<NodeId, Arc<str>> {
        let present = self.nodes.all().map(|key| (&self.nodes[key].id, &self.nodes[key].partition));
        let all = self.nodes.assigned_labels.iter().chain(present);
        all.filter_map(|(id, label)| Some((id.clone(), label.clone()?))).collect()
    }

    /// Adds all of them or none. A label that exists cannot change whether it is exclusive.
    pub fn add_labels(&mut self, labels: &[(String, bool)]) -> Result<(), Refusal> {
        self.require_labels()?;
        let mut all = self.nodes.labels.clone();
        for (name, exclusive) in labels {
            heddle_scheduler::check_label_name(name).map_err(|refusal| invalid(refusal.message))?;
            if all.insert(name.as_str().into(), *exclusive).is_some_and(|was| was != *exclusive) {
                return Err(invalid(format!("label {name} exists, and whether it is exclusive cannot change")));
            }
        }
        let result = self.restore_labels(all);
        self.save_labels();
        result
    }

    /// Nodes with these labels return to the default partition.
    pub fn remove_labels(&mut self, labels: &[String]) -> Result<(), Refusal> {
        self.require_labels()?;
        let queues = self.scheduler.queue_reports();
        for label in labels {
            self.existing_label(label)?;
            if let Some(queue) = queues.iter().find(|queue| queue.accessible_labels.contains(label)) {
                return Err(invalid(format!("queue {} still uses label {label}; change it first", queue.path)));
            }
        }
        for label in labels {
            for (id, _) in self.labelled_nodes().into_iter().filter(|(_, held)| **held == **label) {
                self.assign_label(id, None);
            }
            if self.nodes.labels.contains_key(label.as_str()) {
                self.scheduler.remove_label(label)?;
                self.nodes.labels.remove(label.as_str());
                self.save_labels();
            }
        }
        Ok(())
    }

    /// Gives each node, or with port 0 each node of a host, its label or none. All or nothing.
    pub fn replace_labels(
        &mut self,
        changes: Vec<(NodeId, Vec<String>)>,
        nodes_must_exist: bool,
    ) -> Result<(), Refusal> {
        self.require_labels()?;
        if self.settings.label_source == LabelSource::Distributed {
            return Err(invalid("nodes set their own labels: see yarn.node-labels.configuration-type".to_owned()));
        }
        let checked = changes.into_iter().map(|(id, labels)| {
            if nodes_must_exist && self.nodes_named(&id).is_empty() {
                return Err(no_such_node(&id));
            }
            Ok((self.single_label(&id, &labels)?, id))
        });
        for (label, id) in checked.collect::<Result<Vec<_>, _>>()? {
            self.assign_label(id, label);
        }
        Ok(())
    }

    /// Labels from a node's own configuration, which count only where the cluster is set up for that.
    pub(super) fn take_own_labels(&mut self, key: NodeKey, labels: &[String]) -> Result<(), String> {
        if self.settings.labels_enabled && self.settings.label_source == LabelSource::Distributed {
            let label = self.single_label(&self.nodes[key].id, labels).map_err(|refusal| refusal.message)?;
            self.set_partition(key, label);
        }
        Ok(())
    }

    pub(crate) fn restore_labels(&mut self, labels: BTreeMap<Arc<str>, bool>) -> Result<(), Refusal> {
        for (name, exclusive) in labels {
            if !self.nodes.labels.contains_key(&name) {
                self.scheduler.add_label(&name, exclusive)?;
                self.nodes.labels.insert(name, exclusive);
            }
        }
        Ok(())
    }

    pub(crate) fn restore_node_label(&mut self, id: NodeId, label: Option<Arc<str>>) {
        self.nodes.assigned_labels.insert(id, label);
    }

    /// Puts a node in the partition that an administrator chose for it or for its host.
    pub(super) fn update_partition(&mut self, key: NodeKey) {
        let id = &self.nodes[key].id;
        let assigned = &self.nodes.assigned_labels;
        let label = assigned.get(id).or_else(|| assigned.get(&NodeId::new(id.host.clone(), 0))).cloned().flatten();
        self.set_partition(key, label.filter(|label| self.nodes.labels.contains_key(label)));
    }

    fn set_partition(&mut self, key: NodeKey, label: Option<Arc<str>>) {
        let node = &mut self.nodes[key];
        if node.origin.is_some() && node.partition != label {
            let name = label.as_deref().unwrap_or_default();
            self.scheduler.set_node_partition(&node.id, name).expect("the node and the label are both known");
            node.partition = label;
            self.reports.touch_node(key, node);
        }
    }

    fn assign_label(&mut self, id: NodeId, label: Option<Arc<str>>) {
        let host = NodeId::new(id.host.clone(), 0);
        let assigned = &mut self.nodes.assigned_labels;
        // A host's label replaces those of its nodes.
        let replaced = id.clone()..=if id == host { NodeId::new(id.host.clone(), u16::MAX) } else { id.clone() };
        for (replaced, _) in assigned.extract_if(replaced, |_, _| true) {
            self.outbox.delete(node_label_key(&replaced));
        }
        if label.is_some() || assigned.contains_key(&host) {
            assigned.insert(id.clone(), label.clone());
            self.outbox.save(node_label_key(&id), Record::NodeLabel { node: id.clone(), label });
        }
        for key in self.nodes_named(&id) {
            self.update_partition(key);
        }
    }

    fn save_labels(&mut self) {
        self.outbox.save(LABELS_KEY.to_owned(), Record::Labels(self.nodes.labels.clone()));
    }

    fn nodes_named(&self, id: &NodeId) -> Vec<NodeKey> {
        self.nodes.on_host(&id.host).filter(|key| id.port == 0 || self.nodes[*key].id == *id).collect()
    }

    fn single_label(&self, node: &NodeId, labels: &[String]) -> Result<Option<Arc<str>>, Refusal> {
        match labels {
            [] => Ok(None),
            [label] if label.is_empty() => Ok(None),
            [label] => self.existing_label(label).map(Some),
            _ => Err(invalid(format!("a node has at most one label, and {node} was given {}", labels.len()))),
        }
    }

    fn existing_label(&self, label: &str) -> Result<Arc<str>, Refusal> {
        let known = self.nodes.labels.get_key_value(label).map(|(name, _)| name.clone());
        known.ok_or_else(|| invalid(format!("the cluster has no label {label}; add it with -addToClusterNodeLabels")))
    }

    fn require_labels(&self) -> Result<(), Refusal> {
        let refusal = || invalid("node labels are off; set yarn.node-labels.enabled".to_owned());
        self.settings.labels_enabled.then_some(()).ok_or_else(refusal)
    }
}

fn invalid(message: String) -> Refusal {
    RefusalKind::Invalid.because(message)
}
