//! What an application holds, and has held over time.

use heddle_model::{Consumed, ExitStatus, Resource, Timestamp};

use crate::container::Container;

pub(crate) struct Meter {
    pub(crate) held: Resource,
    /// All but the two sums over time, which `consumed_at` adds.
    pub(crate) consumed: Consumed,
    memory_mb_milliseconds: u128,
    vcore_milliseconds: u128,
    summed_until: Timestamp,
}

impl Meter {
    pub(crate) fn new(now: Timestamp) -> Self {
        Self {
            held: Resource::default(),
            consumed: Consumed::default(),
            memory_mb_milliseconds: 0,
            vcore_milliseconds: 0,
            summed_until: now,
        }
    }

    pub(crate) fn add(&mut self, now: Timestamp, size: &Resource) {
        self.sum_until(now);
        self.held += size;
    }

    pub(crate) fn subtract(&mut self, now: Timestamp, size: &Resource) {
        self.sum_until(now);
        self.held = self.held.saturating_sub(size);
    }

    pub(crate) fn end(&mut self, now: Timestamp, container: &Container, exit_status: ExitStatus) {
        let grant = &container.grant;
        self.subtract(now, &grant.resource);
        let consumed = &mut self.consumed;
        if exit_status == ExitStatus::PREEMPTED {
            consumed.preempted_containers += 1;
            consumed.preempted_masters += u64::from(grant.is_master);
            consumed.preempted_memory_mb += grant.resource.memory_mb;
            consumed.preempted_vcores += grant.resource.vcores;
        }
        if !grant.is_master {
            consumed.peak_container_mb = consumed.peak_container_mb.max(container.peak_and_size());
        }
    }

    pub(crate) fn consumed_at(&mut self, now: Timestamp) -> Consumed {
        self.sum_until(now);
        let seconds = |milliseconds: u128| (milliseconds / 1000).try_into().unwrap_or(u64::MAX);
        Consumed {
            memory_mb_seconds: seconds(self.memory_mb_milliseconds),
            vcore_seconds: seconds(self.vcore_milliseconds),
            ..self.consumed
        }
    }

    fn sum_until(&mut self, now: Timestamp) {
        let elapsed = u128::from(now.0.saturating_sub(self.summed_until.0));
        self.memory_mb_milliseconds += u128::from(self.held.memory_mb) * elapsed;
        self.vcore_milliseconds += u128::from(self.held.vcores) * elapsed;
        self.summed_until = now;
    }
}
