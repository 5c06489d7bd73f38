//! Resizing a running container. It shrinks at once, and grows as soon as its node and its limits allow.

use std::collections::{BTreeMap, BTreeSet};

use heddle_model::{ContainerId, Refusal, RefusalKind, Resource, Timestamp};

use crate::container::Container;
use crate::index::Key;
use crate::node::Node;
use crate::vector::Vector;
use crate::{Decision, Scheduler};

type Growing = (Key<Node>, Key<Container>);

#[derive(Default)]
pub(crate) struct Growths {
    /// Each container's new size, and when it was asked for.
    pub wanted: BTreeMap<Growing, (Vector, Timestamp)>,
    /// Those whose nodes are not known to be full.
    due: BTreeSet<Growing>,
}

impl Growths {
    pub fn note_room(&mut self, node: Key<Node>) {
        if !self.wanted.is_empty() {
            self.due.extend(self.wanted.range((node, Key::FIRST)..=(node, Key::LAST)).map(|(growing, _)| *growing));
        }
    }

    pub fn cancel(&mut self, container: Key<Container>, node: Key<Node>) {
        if self.wanted.remove(&(node, container)).is_some() {
            self.due.remove(&(node, container));
        }
    }
}

impl Scheduler {
    /// Asks for a container to have `size`, in place of any earlier request. [`Decision::Resized`] answers it.
    pub fn request_resize(&mut self, id: ContainerId, size: &Resource, now: Timestamp) -> Result<(), Refusal> {
        let held = self.container_with(id).and_then(|key| Some((key, self.containers[key].holder?)));
        let (key, holder) =
            held.ok_or_else(|| RefusalKind::ContainerNotFound.because(format!("{id} is not running")))?;
        let target = self.rounded_size(self.applications[holder.application].queue, size)?;
        let Container { node, size: current, .. } = self.containers[key];
        if target.fits(&current) {
            self.resize(key, target);
        } else if current.fits(&target) {
            self.growths.wanted.insert((node, key), (target, now));
            self.growths.due.insert((node, key));
            self.stirred = true;
        } else {
            let current = self.measure.resource(current);
            let message = format!("{id} cannot go from {current} to {size}: one request may grow it or shrink it");
            return Err(RefusalKind::InvalidAsk.because(message));
        }
        Ok(())
    }

    pub(crate) fn serve_growths(&mut self) {
        if self.growths.due.is_empty() {
            return;
        }
        for (node, key) in self.growths.due.clone() {
            let (Container { size, holder, .. }, (target, _)) =
                (&self.containers[key], self.growths.wanted[&(node, key)]);
            let need = self.measure.need(target - *size);
            if !self.nodes[node].is_open() || !need.fits(&self.nodes[node].unreserved()) {
                self.growths.due.remove(&(node, key));
            } else if holder.is_some_and(|holder| self.limits_allow(holder.account, &need)) {
                self.resize(key, target);
            }
        }
    }

    fn resize(&mut self, key: Key<Container>, size: Vector) {
        self.uncharge_container(key);
        let old = std::mem::replace(&mut self.containers[key].size, size);
        self.charge_container(key);
        let Container { id, node, .. } = self.containers[key];
        self.occupy(node, old, size);
        self.growths.cancel(key, node);
        self.decisions.push_back(Decision::Resized { id, size: self.measure.resource(size) });
    }
}
