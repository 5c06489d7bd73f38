//! Asks for memory before it is needed.
//!
//! A large cluster's records do not fit the processor's caches, and a container's lie in a dozen places. Fetched as they
//! are needed, each waits for the one before. Asked for together, for all the containers of a call, they arrive together.
//! Nothing here changes any result.

use heddle_model::{ApplicationId, ContainerId};

use crate::Scheduler;
use crate::container::Container;
use crate::index::Key;

const CACHE_LINE_BYTES: usize = 64;
/// More would push out what was fetched first.
const MOST_BYTES: usize = 32 << 10;
/// The containers whose records are asked for at once.
pub const PREFETCHED_CONTAINERS: usize = 32;

/// Starts to fetch `value` itself, but nothing that it points to.
#[inline]
pub fn prefetch<T: ?Sized>(value: &T) {
    prefetch_bytes(std::ptr::from_ref(value).cast(), size_of_val(value));
}

/// Starts to fetch the place after `last`, where the next item of its list will be written.
#[inline]
pub fn prefetch_after<T>(last: Option<&T>) {
    if let Some(last) = last {
        prefetch_bytes(std::ptr::from_ref(last).wrapping_add(1).cast(), size_of::<T>());
    }
}

#[inline]
fn prefetch_bytes(start: *const u8, length: usize) {
    let end = start.wrapping_add(length.min(MOST_BYTES));
    let mut line = start.wrapping_sub(start.addr() % CACHE_LINE_BYTES);
    while length > 0 && line < end {
        prefetch_line(line);
        line = line.wrapping_add(CACHE_LINE_BYTES);
    }
}

#[inline]
#[allow(unsafe_code, reason = "stable Rust has no portable prefetch")]
fn prefetch_line(_address: *const u8) {
    // SAFETY: the instruction is a hint, which reads nothing and cannot fault at any address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch(_address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
}

impl Scheduler {
    /// Makes [`free`](Self::free) cheaper for the first [`PREFETCHED_CONTAINERS`] of `ids`.
    pub fn prefetch_containers(&self, ids: impl Iterator<Item = ContainerId>) {
        let keys = ids.take(PREFETCHED_CONTAINERS).filter_map(|id| self.container_keys.get(id, |_| true));
        let keys: smallvec::SmallVec<[Key<Container>; PREFETCHED_CONTAINERS]> = keys.collect();
        let containers = || keys.iter().map(|key| &self.containers[*key]);
        let holders = || containers().filter_map(|container| container.holder);
        containers().for_each(prefetch);
        for holder in holders() {
            let application = &self.applications[holder.application];
            prefetch(&application.containers);
            prefetch(&application.undelivered);
            prefetch(&application.attempt);
            prefetch(&self.accounts[holder.account].usage.used);
        }
        if let Some(first) = containers().next() {
            let node = &self.nodes[first.node];
            prefetch(node);
            prefetch(node.containers.as_slice());
            node.containers.iter().rev().take(keys.len()).for_each(|moved| prefetch(&self.containers[*moved].node));
        }
        for holder in holders() {
            let siblings = &self.applications[holder.application].containers;
            prefetch(&siblings[holder.position as usize]);
            siblings.last().into_iter().for_each(|moved| prefetch(&self.containers[*moved].holder));
        }
        for holder in holders() {
            self.chain(holder.account).skip(1).take(2).for_each(|(_, account)| prefetch(&account.usage.used));
        }
    }

    /// Makes the application's next asks, grants and headroom cheaper.
    pub fn prefetch_application(&self, id: ApplicationId) {
        let Some(application) = self.application_keys.get(&id).map(|key| &self.applications[*key]) else { return };
        prefetch(application);
        let queue = &self.queues[application.queue];
        prefetch(&self.members[application.member]);
        prefetch(&queue.accounts);
        prefetch_after(application.containers.last());
        for (_, account) in application.accounts.iter().flat_map(|(_, account)| self.chain(*account).take(3)) {
            prefetch(account);
            account.quota.as_deref().into_iter().for_each(prefetch);
        }
    }
}
