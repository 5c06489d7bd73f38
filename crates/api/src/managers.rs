//! Finding the leader among several managers.

use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use crate::own::Leadership;
use crate::{Client, ClientError};

/// How long a leader is taken to lead without being asked again.
const TRUST: Duration = Duration::from_secs(2);

/// Each manager's web port, and the one that last led.
pub(crate) struct Managers {
    each: Vec<Client>,
    last: Mutex<Option<(Client, Instant)>>,
}

impl Managers {
    pub(crate) fn new(each: Vec<Client>) -> Arc<Self> {
        Arc::new(Self { each, last: Mutex::default() })
    }

    /// Makes a call to the leader. It is made again if the lead has moved and a second call can do no harm.
    pub(crate) fn call<T>(
        &self,
        is_repeatable: bool,
        call: impl Fn(&Client) -> Result<T, ClientError>,
    ) -> Result<T, ClientError> {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner).take();
        let mut tries = 0;
        loop {
            let (leader, found_at) = match last.take().filter(|(_, found_at)| found_at.elapsed() < TRUST) {
                Some(known) => known,
                None => (self.find_leader()?, Instant::now()),
            };
            tries += 1;
            match call(&leader) {
                Err(ClientError::Standby { .. }) if tries <= self.each.len() => {}
                Err(ClientError::Unreachable { .. } | ClientError::Refused { status: 503, .. })
                    if is_repeatable && tries <= self.each.len() => {}
                outcome => {
                    *self.last.lock().unwrap_or_else(PoisonError::into_inner) =
                        outcome.is_ok().then_some((leader, found_at));
                    return outcome;
                }
            }
        }
    }

    /// Asks all at once, as one that is frozen or cut off would never answer. A standby holds the call during an election.
    fn find_leader(&self) -> Result<Client, ClientError> {
        let (sender, answers) = mpsc::channel();
        for manager in self.each.iter().cloned() {
            let sender = sender.clone();
            std::thread::spawn(move || {
                sender.send(manager.get::<Leadership>("/heddle/v1/leader").map(|_| manager)).ok()
            });
        }
        drop(sender);
        let mut causes = Vec::new();
        for answer in answers {
            match answer {
                Err(error @ ClientError::Refused { status: 401 | 403, .. }) => return Err(error),
                Err(error) => causes.push(error.to_string()),
                Ok(leader) => return Ok(leader),
            }
        }
        Err(ClientError::NoLeader(causes.join("; ")))
    }
}
