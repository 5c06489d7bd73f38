//! The audit log: who changed what, and who was refused. Its lines are those of the daemon's log under [`TARGET`].
//!
//! Each change records itself once it is made. Refusals are recorded where replies leave a port, so none is missed.

use std::fmt::Display;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use heddle_model::Caller;
use parking_lot::Mutex;
use tracing::field::display;
use tracing::info;

pub const TARGET: &str = "audit";

/// Anyone can be refused, and must not be able to fill the disk by it.
const MOST_REFUSALS_A_SECOND: u64 = 100;
const LONGEST_TEXT: usize = 512;

/// Those who were let in have an allowance apart from strangers'.
static ALLOWANCES: Mutex<[Allowance; 2]> = Mutex::new([Allowance::NEW, Allowance::NEW]);

struct Allowance {
    since: Option<Instant>,
    refusals: u64,
}

/// `caller` has done `action` to `subject`.
pub fn done(caller: &Caller, action: &str, subject: impl Display) {
    let (address, subject) = (caller.address.map(display), subject.to_string());
    info!(target: TARGET, user = &*caller.user, address, action, subject = cut(&subject), "done");
}

/// `user` is known only for a caller that was let in.
pub fn refused(user: Option<&str>, address: Option<IpAddr>, action: &str, cause: &str) {
    let Some(left_out) = ALLOWANCES.lock()[usize::from(user.is_some())].take(Instant::now()) else { return };
    let (address, left_out_before) = (address.map(display), Some(left_out).filter(|&count| count > 0));
    info!(target: TARGET, user, address, action = cut(action), cause = cut(cause), left_out_before, "refused");
}

fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(LONGEST_TEXT)]
}

impl Allowance {
    const NEW: Self = Self { since: None, refusals: 0 };

    /// `None` if this refusal is to be left out; else how many have been, since the last that was not.
    fn take(&mut self, now: Instant) -> Option<u64> {
        let mut left_out = 0;
        if self.since.is_none_or(|since| now - since >= Duration::from_secs(1)) {
            left_out = self.refusals.saturating_sub(MOST_REFUSALS_A_SECOND);
            *self = Self { since: Some(now), refusals: 0 };
        }
        self.refusals += 1;
        (self.refusals <= MOST_REFUSALS_A_SECOND).then_some(left_out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refusals_past_the_allowance_are_counted_in_the_next_line() {
        let (mut allowance, now) = (Allowance::NEW, Instant::now());
        assert_eq!((0..250).filter_map(|_| allowance.take(now)).collect::<Vec<_>>(), [0; 100]);
        let later = now + Duration::from_secs(1);
        assert_eq!([allowance.take(later), allowance.take(later)], [Some(150), Some(0)]);
    }
}
