//! The time that the core is given.

use std::time::{Duration, Instant, SystemTime};

use heddle_model::Timestamp;

/// Follows the wall clock forwards, as after a laptop's sleep, and keeps counting when the wall clock is set back.
pub(crate) struct Clock {
    anchored_at: Instant,
    anchor: Timestamp,
}

impl Clock {
    pub(crate) fn starting_at(anchor: Timestamp) -> Self {
        Self { anchored_at: Instant::now(), anchor }
    }

    pub(crate) fn now(&mut self) -> Timestamp {
        let (counted, wall) = (self.anchor + self.anchored_at.elapsed(), SystemTime::now().into());
        if wall > counted + Duration::from_secs(1) {
            *self = Self::starting_at(wall);
            return wall;
        }
        counted
    }
}
