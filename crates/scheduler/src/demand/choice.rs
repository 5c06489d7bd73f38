//! Which nodes a demand accepts, and which of them it gets: a preferred one, or else the one with most room.

use std::cmp::Reverse;
use std::sync::Arc;

use heddle_model::Timestamp;

use super::Demand;
use super::locality::{HOSTS, RACKS};
use crate::Scheduler;
use crate::index::{Key, RoomIndex};
use crate::node::Node;
use crate::partition::Partition;
use crate::vector::Vector;

/// A place with more nodes than this, such as `/default-rack`, is searched through its partition's index.
const SCANNED_PLACE: usize = 128;

pub(super) enum Choice {
    Node(Key<Node>),
    /// It holds out for its preferred places until then.
    Wait(Timestamp),
    /// It accepts none of the nodes that have room.
    Nowhere,
}

impl Demand {
    /// The host that its constraint ties it to.
    pub fn pinned_host(&self) -> Option<&Arc<str>> {
        self.condition.as_ref()?.pinned_host()
    }

    /// Whether it names all the places where it may run.
    pub fn is_confined(&self) -> bool {
        self.locality.as_ref().is_some_and(|locality| locality.strict) || self.pinned_host().is_some()
    }

    pub fn named_places(&self) -> impl Iterator<Item = &Arc<str>> {
        let rows = self.locality.iter().flat_map(|it| it.wanted_places(HOSTS).chain(it.wanted_places(RACKS)));
        rows.chain(self.pinned_host())
    }
}

impl Scheduler {
    /// Whether the demand's blacklist, strict locality and constraint allow the node. Room and partition are not judged.
    pub(crate) fn accepts(&self, demand: &Demand, key: Key<Node>) -> bool {
        let node = &self.nodes[key];
        !self.is_blacklisted(demand, node)
            && demand.locality.as_ref().is_none_or(|it| !it.strict || it.wants(&node.id.host) || it.wants(&node.rack))
            && demand.condition.as_ref().is_none_or(|condition| self.meets(condition, key, demand.since))
    }

    pub(crate) fn is_blacklisted(&self, demand: &Demand, node: &Node) -> bool {
        let application = &self.applications[demand.application];
        let list = if demand.is_master() { &application.master_blacklist } else { &application.blacklist };
        !list.is_empty() && (list.contains(&*node.id.host) || list.contains(&*node.rack))
    }

    /// Whether the node will do once its finite containers have ended.
    pub(crate) fn could_ever_serve(&self, demand: &Demand, key: Key<Node>) -> bool {
        let node = &self.nodes[key];
        node.partition == demand.partition && demand.need.fits(&node.potential()) && self.accepts(demand, key)
    }

    /// An impatient demand takes what there is, though still its preferred places first.
    pub(super) fn choose_node(&mut self, key: Key<Demand>, patient: bool) -> Choice {
        if self.demands[key].locality.is_some() {
            for level in [HOSTS, RACKS] {
                if let Some(node) = self.preferred_node(key, level) {
                    return Choice::Node(node);
                }
                if patient && let Some(end) = self.wait_for_level(key, level) {
                    let Demand { locality, count, .. } = &self.demands[key];
                    if locality.as_ref().is_some_and(|it| it.leaves_some_free(count.outstanding())) {
                        break;
                    }
                    return Choice::Wait(end);
                }
            }
        }
        let demand = &self.demands[key];
        if demand.locality.as_ref().is_some_and(|locality| locality.strict) {
            return Choice::Nowhere;
        }
        self.node_with_room(demand, demand.partition).map_or(Choice::Nowhere, Choice::Node)
    }

    /// The roomiest node of the partition that the demand fits and accepts, whatever it prefers.
    pub(crate) fn node_with_room(&self, demand: &Demand, partition: Key<Partition>) -> Option<Key<Node>> {
        self.best_node(demand, partition, |it| &it.room, &demand.need, |node| self.accepts(demand, node))
    }

    /// Of the nodes that have `least` in the index and that `accept` passes, the one with most memory there. For a
    /// confined demand, it is that of the first of its places that has one.
    pub(crate) fn best_node(
        &self,
        demand: &Demand,
        partition: Key<Partition>,
        index: fn(&Partition) -> &RoomIndex,
        least: &Vector,
        accept: impl Fn(Key<Node>) -> bool,
    ) -> Option<Key<Node>> {
        if demand.is_confined() {
            return demand.named_places().find_map(|place| self.best_in(place, partition, index, least, &accept));
        }
        let partition = &self.partitions[partition];
        index(partition).roomiest(least, |slot| accept(partition.node_at(slot))).map(|slot| partition.node_at(slot))
    }

    pub(super) fn roomiest_in(&self, place: &str, demand: &Demand) -> Option<Key<Node>> {
        self.best_in(place, demand.partition, |it| &it.room, &demand.need, |node| self.accepts(demand, node))
    }

    fn best_in(
        &self,
        place: &str,
        key: Key<Partition>,
        index: fn(&Partition) -> &RoomIndex,
        least: &Vector,
        accept: impl Fn(Key<Node>) -> bool,
    ) -> Option<Key<Node>> {
        let (nodes, partition) = (self.places.get(place)?, &self.partitions[key]);
        let index = index(partition);
        if nodes.len() > SCANNED_PLACE {
            let inside = |node| nodes.contains(&node) && accept(node);
            return index.roomiest(least, |slot| inside(partition.node_at(slot))).map(|slot| partition.node_at(slot));
        }
        let rooms = nodes.iter().filter(|node| self.nodes[**node].partition == key);
        let rooms = rooms.map(|node| (*node, index.get(self.nodes[*node].slot as usize)));
        let fitting = rooms.filter(|(node, room)| least.fits(room) && accept(*node));
        fitting.min_by_key(|(_, room)| Reverse(room.memory())).map(|(node, _)| node)
    }
}
