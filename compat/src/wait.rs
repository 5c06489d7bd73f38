//! Waiting for a condition, with a deadline.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

/// How long anything may take. Only a failing test waits this long, so it allows for a very busy machine.
pub const PATIENCE: Duration = Duration::from_secs(480);

const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// Calls `probe` until it gives a value. An error from it ends the wait at once.
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    wait_within(PATIENCE, what, probe)
}

/// Calls `holds` until it is true. An error from it ends the wait at once.
pub fn wait_until(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    wait_for(what, || Ok(holds()?.then_some(())))
}

/// [`wait_for`] with a deadline of the caller's.
pub fn wait_within<T>(limit: Duration, what: &str, mut probe: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let start = Instant::now();
    loop {
        if let Some(value) = probe().with_context(|| format!("while waiting for {what}"))? {
            return Ok(value);
        }
        let waited = start.elapsed();
        ensure!(waited < limit, "gave up waiting for {what} after {limit:?}");
        // The pause grows with the wait, so a wait overshoots by a tenth at most.
        thread::sleep((waited / 10).clamp(Duration::from_millis(1), LONGEST_PAUSE));
    }
}
