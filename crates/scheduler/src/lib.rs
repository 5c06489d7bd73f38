//! The capacity scheduler: queues, limits, placement, preemption and reasons.
