//! Asks together for the records that a call is about to visit one by one. Nothing here changes any result.
//!
//! Each loop follows one more pointer than the one before, whose records have arrived meanwhile.

use std::hint::black_box;

use heddle_model::{ApplicationId, ContainerStatus};
use heddle_scheduler::{Decision, PREFETCHED_CONTAINERS, prefetch, prefetch_after};

use crate::Cluster;
use crate::node::NodeKey;

impl Cluster {
    pub(crate) fn prefetch_for_heartbeat(&self, key: NodeKey) {
        let node = &self.nodes[key];
        prefetch(node);
        for (id, container) in node.containers.iter().take(4 * PREFETCHED_CONTAINERS) {
            prefetch(id);
            prefetch(container);
        }
        prefetch(&*node.last_orders);
        prefetch(node.acknowledged.as_slice());
    }

    pub(crate) fn prefetch_for_ends(&self, ends: &[ContainerStatus]) {
        let owners = || ends.iter().filter_map(|end| Some((end.id, &**self.applications.get(&end.id.application())?)));
        for (_, application) in owners() {
            prefetch(&application.containers);
            prefetch(&application.standing);
            prefetch(&application.meter);
            prefetch(&application.mailbox.completed);
            prefetch(&application.mailbox.preemption);
            prefetch(&application.past);
        }
        self.scheduler.prefetch_containers(ends.iter().map(|end| end.id));
        for (id, application) in owners() {
            application.past.prefetch_place();
            prefetch_after(application.mailbox.completed.last());
            black_box(application.containers.get(&id));
        }
        for (_, application) in owners() {
            application.past.next_to_go().into_iter().for_each(|container| prefetch(&*container.node.host));
        }
    }

    pub(crate) fn prefetch_for_allocate(&self, id: ApplicationId) {
        let Some(application) = self.applications.get(&id) else { return };
        prefetch(&**application);
        self.scheduler.prefetch_application(id);
        prefetch(&*application.record);
        prefetch(application.mailbox.completed.as_slice());
        let Some(session) = &application.session else { return };
        prefetch(session.repeaters.as_slice());
        let reply = &*session.last_reply;
        prefetch(reply);
        prefetch(reply.granted.as_slice());
        prefetch(reply.completed.as_slice());
        prefetch(reply.new_nodes.as_slice());
        let repeaters = || session.repeaters.iter().filter_map(|key| self.nodes.get((*key)?));
        repeaters().for_each(|node| prefetch(&node.acknowledged));
        reply.granted.iter().for_each(|grant| prefetch(&*grant.node.host));
        repeaters().for_each(|node| prefetch_after(node.acknowledged.last()));
    }

    /// For the scheduler's next [`PREFETCHED_CONTAINERS`] decisions.
    pub(crate) fn prefetch_for_grants(&self) {
        let grants = || {
            self.scheduler.decisions().take(PREFETCHED_CONTAINERS).filter_map(|decision| match decision {
                Decision::Granted(grant) => Some((grant.id, self.nodes.get(self.nodes.numbered(grant.node))?)),
                _ => None,
            })
        };
        for (_, node) in grants() {
            prefetch(&node.id);
            prefetch(&node.partition);
            prefetch(&node.containers);
            prefetch(&node.visitors);
        }
        for (id, node) in grants() {
            prefetch(&*node.id.host);
            prefetch_after(node.containers.last().map(|(_, container)| container));
            node.visitors.prefetch_place();
            black_box(node.containers.get_index_of(&id));
        }
    }
}
