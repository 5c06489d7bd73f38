//! Keepers that wait for another family. Forking and ending one is a sixth of what a short command costs.
//!
//! A keeper comes here only when the last handle on its family is dropped, so no handle ever sees a later family.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::channel::Channel;

/// Each holds a little memory until it is dismissed.
const MOST_IDLE: usize = 16;

/// A keeper ends when its channel is dropped.
#[derive(Default)]
pub(crate) struct IdleKeepers(Mutex<Vec<Channel>>);

impl IdleKeepers {
    pub(crate) fn add(&self, keeper: &Channel) {
        let mut keepers = self.lock();
        if keepers.len() < MOST_IDLE {
            keepers.extend(keeper.renew());
        }
    }

    pub(crate) fn take(&self) -> Option<Channel> {
        self.lock().pop()
    }

    pub(crate) fn dismiss(&self) {
        self.lock().clear();
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Channel>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
