//! How long a leader may act, by its own clocks.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use tokio_util::sync::CancellationToken;

/// The right to lead until a moment that each renewal moves on. Once it has ended it stays so. Clones share it.
#[derive(Clone)]
pub struct Lease(Arc<Shared>);

struct Shared {
    began: Instant,
    /// The monotonic clock stands still while the machine is suspended, and this one does not.
    began_on_wall: SystemTime,
    /// The [`Lease::age`] at which it ends, in milliseconds.
    ends_at: AtomicU64,
    ended: CancellationToken,
}

impl Lease {
    pub(super) fn new(length: Duration) -> Self {
        let (began, began_on_wall) = (Instant::now(), SystemTime::now());
        let ends_at = AtomicU64::new(length.as_millis() as u64);
        Self(Arc::new(Shared { began, began_on_wall, ends_at, ended: CancellationToken::new() }))
    }

    /// Reads the clocks, so it is right even in the instant after the process was stopped for long.
    pub fn is_held(&self) -> bool {
        let is_held = !self.remaining().is_zero();
        if !is_held {
            self.end();
        }
        is_held
    }

    /// A token that is cancelled when the lease ends.
    pub(super) fn token(&self) -> CancellationToken {
        self.0.ended.child_token()
    }

    pub(super) fn end(&self) {
        self.0.ends_at.store(0, Ordering::SeqCst);
        self.0.ended.cancel();
    }

    pub(super) fn age(&self) -> Duration {
        self.0.began.elapsed().max(self.0.began_on_wall.elapsed().unwrap_or_default())
    }

    pub(super) fn extend_to(&self, age: Duration) {
        if self.is_held() {
            let unless_ended = |ends_at| (ends_at > 0).then_some(age.as_millis() as u64);
            self.0.ends_at.fetch_update(Ordering::SeqCst, Ordering::SeqCst, unless_ended).ok();
        }
    }

    /// Returns when the lease has ended.
    pub(super) async fn lapse(&self) {
        while self.is_held() {
            tokio::time::timeout(self.remaining(), self.0.ended.cancelled()).await.ok();
        }
    }

    fn remaining(&self) -> Duration {
        Duration::from_millis(self.0.ends_at.load(Ordering::SeqCst)).saturating_sub(self.age())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_renewal_that_comes_late_does_not_revive_it() {
        let lease = Lease::new(Duration::from_millis(1));
        let token = lease.token();
        while lease.age() < Duration::from_millis(1) {}
        lease.extend_to(Duration::from_secs(3600));
        assert!(!lease.is_held() && token.is_cancelled());
    }
}
