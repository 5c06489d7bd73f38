//! Containers: held by an application, then draining on their node, then gone.

use std::sync::Arc;

use heddle_model::{ContainerId, Refusal, RefusalKind};

use crate::account::{Account, Usage};
use crate::application::Application;
use crate::index::Key;
use crate::node::Node;
use crate::partition::BORROWED;
use crate::reservation::Reservation;
use crate::vector::Vector;
use crate::{Restored, Scheduler};

pub(crate) struct Container {
    pub id: ContainerId,
    pub node: Key<Node>,
    /// Its place in its node's list.
    pub node_position: u32,
    pub size: Vector,
    /// `None` once it is released.
    pub holder: Option<Holder>,
    /// They count for constraints until the container is gone, as its processes may still hold ports.
    pub tags: Option<Arc<Vec<Arc<str>>>>,
}

impl Container {
    pub fn is_borrower(&self) -> bool {
        self.holder.is_some_and(|holder| holder.role == Role::Borrower)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Holder {
    pub application: Key<Application>,
    /// The application's account in the node's partition.
    pub account: Key<Account>,
    /// Its place in its application's list.
    pub position: u32,
    pub role: Role,
    pub fate: Fate,
}

/// In the order in which preemption takes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    /// It asked for the default partition, and runs in a non-exclusive one.
    Borrower,
    Worker,
    Permanent,
    Master,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Safe,
    Warned(Key<Reservation>),
    Killed,
}

impl Scheduler {
    /// The application no longer holds the container, but its room on the node stays taken until [`free`](Self::free).
    /// If its grant has not been delivered, it is asked for again.
    pub fn release(&mut self, id: ContainerId) {
        if let Some(key) = self.container_with(id) {
            self.release_container(key);
        }
    }

    /// The node has confirmed that the container is gone. This releases it too, if need be.
    pub fn free(&mut self, id: ContainerId) {
        if let Some(key) = self.container_with(id) {
            self.free_container(key);
        }
    }

    /// Counts a container from before a restart, whatever the limits. One whose application is unknown only takes room
    /// until it is freed. Restoring a container twice on one node changes nothing.
    pub fn restore(&mut self, restored: Restored<'_>) -> Result<(), Refusal> {
        let node = self.node_named(restored.node)?;
        if let Some(known) = self.container_with(restored.id) {
            let is_same = self.containers[known].node == node;
            return is_same.then_some(()).ok_or_else(|| RefusalKind::Invalid.because("it is on another node"));
        }
        let size = self.measure.vector(restored.size);
        let owner = self.application_keys.get(&restored.id.application()).copied().map(|application| {
            let role = if restored.is_master { Role::Master } else { self.applications[application].worker_role() };
            self.resume_application(application, restored.is_master.then_some((node, size)));
            (application, role)
        });
        let tags = (!restored.tags.is_empty()).then(|| Arc::new(restored.tags.to_vec()));
        self.drop_reservations_on(node);
        self.create_container(restored.id, node, size, owner, tags);
        Ok(())
    }

    pub(crate) fn container_with(&self, id: ContainerId) -> Option<Key<Container>> {
        self.container_keys.get(id, |key| self.containers[key].id == id)
    }

    pub(crate) fn create_container(
        &mut self,
        id: ContainerId,
        node: Key<Node>,
        size: Vector,
        owner: Option<(Key<Application>, Role)>,
        tags: Option<Arc<Vec<Arc<str>>>>,
    ) -> Key<Container> {
        let holder = owner.map(|(application, role)| Holder {
            application,
            account: self.application_account(application, self.nodes[node].partition),
            position: self.applications[application].containers.len() as u32,
            role,
            fate: Fate::Safe,
        });
        let node_position = self.nodes[node].containers.len() as u32;
        let key = self.containers.insert(Container { id, node, node_position, size, holder, tags });
        self.container_keys.insert(id, key);
        self.nodes[node].containers.push(key);
        if let Some((application, _)) = owner {
            self.applications[application].containers.push(key);
        }
        self.occupy(node, Vector::ZERO, size);
        self.charge_container(key);
        self.count_tags(key, true);
        key
    }

    pub(crate) fn release_container(&mut self, key: Key<Container>) {
        if self.containers[key].holder.is_some() {
            self.uncharge_container(key);
            self.disown_container(key);
            self.charge_container(key);
        }
    }

    pub(crate) fn free_container(&mut self, key: Key<Container>) {
        self.uncharge_container(key);
        self.disown_container(key);
        self.count_tags(key, false);
        let Container { id, node, node_position, size, .. } = self.containers.remove(key);
        self.container_keys.remove(id, key);
        let neighbours = &mut self.nodes[node].containers;
        neighbours.swap_remove(node_position as usize);
        if let Some(moved) = neighbours.get(node_position as usize) {
            self.containers[*moved].node_position = node_position;
        }
        self.occupy(node, size, Vector::ZERO);
    }

    fn disown_container(&mut self, key: Key<Container>) {
        let Some(holder) = self.containers[key].holder.take() else { return };
        let siblings = &mut self.applications[holder.application].containers;
        siblings.swap_remove(holder.position as usize);
        if let Some(moved) = siblings.get(holder.position as usize)
            && let Some(moved) = &mut self.containers[*moved].holder
        {
            moved.position = holder.position;
        }
        if let Fate::Warned(reservation) = holder.fate {
            self.reservations[reservation].victims.retain(|victim| *victim != key);
        }
        self.growths.cancel(key, self.containers[key].node);
        self.ask_again_if_undelivered(holder.application, self.containers[key].id);
    }

    /// Adds the container to every total but its node's `occupied`.
    pub(crate) fn charge_container(&mut self, key: Key<Container>) {
        self.tally_container(key, u64::wrapping_add);
    }

    pub(crate) fn uncharge_container(&mut self, key: Key<Container>) {
        self.tally_container(key, u64::wrapping_sub);
    }

    fn tally_container(&mut self, key: Key<Container>, operation: impl Fn(u64, u64) -> u64 + Copy) {
        let Container { node, size, holder, .. } = self.containers[key];
        let apply = |total: &mut Vector| *total = total.zip(size, operation);
        let Some(Holder { application, account, role, fate, .. }) = holder else {
            apply(&mut self.nodes[node].leaving);
            let partition = &mut self.partitions[self.nodes[node].partition];
            partition.draining = operation(partition.draining, 1);
            return;
        };
        let hold = |usage: &mut Usage| {
            usage.containers = operation(usage.containers, 1);
            apply(&mut usage.used);
        };
        self.charge(account, hold);
        if role == Role::Borrower {
            let account = self.application_account(application, BORROWED);
            self.charge(account, hold);
        }
        if role == Role::Permanent {
            self.charge(account, |usage| apply(&mut usage.permanent));
            apply(&mut self.nodes[node].permanent);
            self.index_potential(node);
        }
        if fate != Fate::Safe {
            self.charge(account, |usage| apply(&mut usage.doomed));
            apply(&mut self.nodes[node].leaving);
        }
        // A reservation may be waiting for this quota, though no demand is ranked.
        self.stir(self.accounts[account].partition);
    }

    /// Charges an uncharged container to the partition that its node now has.
    pub(crate) fn charge_relabelled_container(&mut self, key: Key<Container>) {
        if let Some(mut holder) = self.containers[key].holder {
            let partition = self.nodes[self.containers[key].node].partition;
            holder.account = self.application_account(holder.application, partition);
            if holder.role == Role::Borrower && self.partitions[partition].exclusive {
                holder.role = Role::Worker;
            }
            self.containers[key].holder = Some(holder);
        }
        self.charge_container(key);
    }

    pub(crate) fn set_fate(&mut self, key: Key<Container>, fate: Fate) {
        self.uncharge_container(key);
        if let Some(holder) = &mut self.containers[key].holder {
            holder.fate = fate;
        }
        self.charge_container(key);
    }
}
