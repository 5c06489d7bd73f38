//! Nodes, and the indexes of their room.

use std::collections::btree_map::Entry;
use std::sync::Arc;

use heddle_model::{NodeId, Refusal, RefusalKind, Resource};
use smallvec::SmallVec;

use crate::container::Container;
use crate::index::Key;
use crate::partition::Partition;
use crate::reservation::Reservation;
use crate::vector::Vector;
use crate::{Availability, Scheduler};

#[repr(C)] // Keeps what each grant touches together.
pub(crate) struct Node {
    pub id: NodeId,
    pub partition: Key<Partition>,
    pub slot: u32,
    pub availability: Availability,
    pub containers: Vec<Key<Container>>,
    pub capacity: Vector,
    /// Held by all its containers, released or not.
    pub occupied: Vector,
    /// The part of `occupied` that is released, or that preemption has warned or is killing.
    pub leaving: Vector,
    pub reservations: SmallVec<[Key<Reservation>; 2]>,
    /// The sizes of `reservations`.
    pub claimed: Vector,
    /// The part of `occupied` that is not expected to end.
    pub permanent: Vector,
    pub rack: Arc<str>,
}

impl Node {
    pub fn is_open(&self) -> bool {
        self.availability == Availability::Open
    }

    /// Unoccupied, whether or not it is reserved.
    pub fn free(&self) -> Vector {
        if self.is_open() { self.capacity.less(self.occupied) } else { Vector::ZERO }
    }

    pub fn unreserved(&self) -> Vector {
        if self.reservations.is_empty() { self.free() } else { self.free().less(self.claimed) }
    }

    pub fn potential(&self) -> Vector {
        if self.is_open() { self.capacity.less(self.permanent) } else { Vector::ZERO }
    }

    /// Its part of its partition's size.
    pub fn contribution(&self) -> Vector {
        if self.is_open() { self.capacity } else { self.occupied }
    }
}

impl Scheduler {
    /// Adds an open node. `label` is empty for the default partition. Resource types that the cluster does not declare
    /// are ignored.
    pub fn add_node(&mut self, id: NodeId, rack: &str, capacity: &Resource, label: &str) -> Result<(), Refusal> {
        if self.node_keys.contains_key(&id) {
            return Err(RefusalKind::Invalid.because(format!("node {id} is already registered")));
        }
        let partition = self.partition_named(label)?;
        let rack: Arc<str> = self.places.get_key_value(rack).map_or_else(|| rack.into(), |(name, _)| name.clone());
        let key = self.nodes.insert(Node {
            id: id.clone(),
            partition,
            slot: 0,
            availability: Availability::Open,
            containers: Vec::new(),
            capacity: self.measure.vector(capacity),
            occupied: Vector::ZERO,
            leaving: Vector::ZERO,
            reservations: SmallVec::new(),
            claimed: Vector::ZERO,
            permanent: Vector::ZERO,
            rack: rack.clone(),
        });
        for place in [id.host.clone(), rack] {
            self.places.entry(place).or_default().insert(key);
        }
        self.node_keys.insert(id, key);
        self.attach_node(key);
        Ok(())
    }

    /// Forgets a node and its containers, as if each had been freed.
    pub fn remove_node(&mut self, id: &NodeId) {
        let Some(key) = self.node_keys.remove(id) else { return };
        self.drop_reservations_on(key);
        while let Some(container) = self.nodes[key].containers.last() {
            self.free_container(*container);
        }
        self.detach_node(key);
        self.sleepers.forget_node(key);
        let node = self.nodes.remove(key);
        for place in [&node.id.host, &node.rack] {
            if self.places.get_mut(place).is_some_and(|nodes| nodes.remove(&key) && nodes.is_empty()) {
                self.places.remove(place);
            }
        }
    }

    /// Changes a node's capacity. Containers that no longer fit keep running.
    pub fn resize_node(&mut self, id: &NodeId, capacity: &Resource) {
        let capacity = self.measure.vector(capacity);
        if let Some(key) = self.node_keys.get(id).copied().filter(|key| self.nodes[*key].capacity != capacity) {
            self.change_node(key, |node| node.capacity = capacity);
        }
    }

    /// Opens a node to new containers, or closes it.
    pub fn set_node_state(&mut self, id: &NodeId, availability: Availability) {
        if let Some(key) = self.node_keys.get(id).copied().filter(|key| self.nodes[*key].availability != availability) {
            self.change_node(key, |node| node.availability = availability);
        }
    }

    /// Moves a node, and the containers on it, to another partition.
    pub fn set_node_partition(&mut self, id: &NodeId, label: &str) -> Result<(), Refusal> {
        let (partition, key) = (self.partition_named(label)?, self.node_named(id)?);
        if self.nodes[key].partition != partition {
            self.drop_reservations_on(key);
            let containers = self.nodes[key].containers.clone();
            containers.iter().for_each(|container| self.withdraw_warning(*container));
            containers.iter().for_each(|container| self.uncharge_container(*container));
            self.change_node(key, |node| node.partition = partition);
            containers.iter().for_each(|container| self.charge_relabelled_container(*container));
        }
        Ok(())
    }

    /// A small number that stands for the node in placements. It passes to another once the node is removed.
    pub fn node_number(&self, id: &NodeId) -> Option<usize> {
        self.node_keys.get(id).map(|key| key.index())
    }

    pub(crate) fn node_named(&self, id: &NodeId) -> Result<Key<Node>, Refusal> {
        let key = self.node_keys.get(id).copied();
        key.ok_or_else(|| RefusalKind::NotFound.because(format!("node {id} is not registered")))
    }

    fn change_node(&mut self, key: Key<Node>, change: impl FnOnce(&mut Node)) {
        self.drop_reservations_on(key);
        self.detach_node(key);
        change(&mut self.nodes[key]);
        self.attach_node(key);
    }

    fn attach_node(&mut self, key: Key<Node>) {
        let node = &mut self.nodes[key];
        let partition = &mut self.partitions[node.partition];
        node.slot = partition.slots.insert(key).index() as u32;
        partition.size += node.contribution();
        partition.node_counts[node.availability as usize] += 1;
        *self.node_sizes.entry(node.capacity).or_default() += 1;
        self.largest_node = self.largest_node.most(node.capacity);
        let partition = node.partition;
        self.note_size(partition);
        self.index_potential(key);
        self.index_grown_room(key);
    }

    fn detach_node(&mut self, key: Key<Node>) {
        let node = &self.nodes[key];
        let (partition, slot) = (&mut self.partitions[node.partition], node.slot as usize);
        partition.slots.remove(Key::at(slot));
        partition.room.set(slot, Vector::ZERO);
        partition.potential.set(slot, Vector::ZERO);
        partition.size -= node.contribution();
        partition.node_counts[node.availability as usize] -= 1;
        if let Entry::Occupied(mut count) = self.node_sizes.entry(node.capacity) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
                self.largest_node = self.node_sizes.keys().copied().fold(Vector::ZERO, Vector::most);
            }
        }
        self.note_size(node.partition);
    }

    /// Replaces `old` by `new` in what the node's containers hold.
    pub(crate) fn occupy(&mut self, key: Key<Node>, old: Vector, new: Vector) {
        let node = &mut self.nodes[key];
        node.occupied += new - old;
        if !node.is_open() {
            let partition = node.partition;
            self.partitions[partition].size += new - old;
            self.note_size(partition);
        } else if old.fits(&new) {
            self.index_room(key);
        } else {
            self.index_grown_room(key);
        }
    }

    /// What the index holds for the node. A remnant that no ask fits is left out, so that searches do not chase it.
    pub(crate) fn usable_room(&self, node: &Node) -> Vector {
        let room = self.measure.need(node.unreserved());
        if self.measure.need(self.measure.minimum).fits(&room) { room } else { Vector::ZERO }
    }

    pub(crate) fn index_room(&mut self, key: Key<Node>) {
        let node = &self.nodes[key];
        let room = self.usable_room(node);
        self.partitions[node.partition].room.set(node.slot as usize, room);
    }

    /// Like `index_room`, and tells whatever may be waiting for this node.
    pub(crate) fn index_grown_room(&mut self, key: Key<Node>) {
        let node = &self.nodes[key];
        let partition = &mut self.partitions[node.partition];
        self.sleepers.note_growth(key, || partition.room.get(node.slot as usize));
        partition.ripe.extend(node.reservations.iter().filter(|it| self.reservations[**it].need.fits(&node.free())));
        self.growths.note_room(key);
        self.gangs.note_change();
        self.stir(node.partition);
        self.index_room(key);
    }

    pub(crate) fn index_potential(&mut self, key: Key<Node>) {
        let node = &self.nodes[key];
        self.partitions[node.partition].potential.set(node.slot as usize, node.potential());
    }
}
