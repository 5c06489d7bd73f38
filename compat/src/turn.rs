//! Limits how many tests have clusters at once, since each may run several JVMs.

use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::{cell::RefCell, num::NonZero, thread};

const MOST_AT_ONCE: usize = 4;

static TAKEN: Mutex<usize> = Mutex::new(0);
static RETURNED: Condvar = Condvar::new();

thread_local! {
    static HELD: RefCell<Weak<Turn>> = const { RefCell::new(Weak::new()) };
}

/// A thread's right to run clusters. Its clusters share one, so that a test which compares two cannot block itself.
pub(crate) struct Turn(());

impl Turn {
    pub(crate) fn take() -> Arc<Self> {
        HELD.with_borrow_mut(|held| {
            held.upgrade().unwrap_or_else(|| {
                let limit = thread::available_parallelism().map_or(1, NonZero::get).min(MOST_AT_ONCE);
                let taken = TAKEN.lock().unwrap_or_else(PoisonError::into_inner);
                *RETURNED.wait_while(taken, |taken| *taken >= limit).unwrap_or_else(PoisonError::into_inner) += 1;
                let turn = Arc::new(Self(()));
                *held = Arc::downgrade(&turn);
                turn
            })
        })
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *TAKEN.lock().unwrap_or_else(PoisonError::into_inner) -= 1;
        RETURNED.notify_one();
    }
}
