//! For how long a term's work may go on.

use std::future::poll_fn;
use std::task::Poll;

use heddle_store::zookeeper::{Leadership, Lease};
use tokio_util::sync::CancellationToken;

/// Lasts until it is ended, or until the lease does where there is one. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct Tenure {
    stop: CancellationToken,
    lease: Option<Lease>,
}

impl Tenure {
    pub(crate) fn under(leadership: &Leadership) -> Self {
        Self { stop: leadership.serving.clone(), lease: Some(leadership.lease.clone()) }
    }

    /// Is cancelled at the end. Cancelling it ends the tenure, and leaves the lease for the last writes.
    pub(crate) fn stop(&self) -> &CancellationToken {
        &self.stop
    }

    /// Whether another manager may be leading by now.
    pub(crate) fn is_forfeit(&self) -> bool {
        self.lease.as_ref().is_some_and(|lease| !lease.is_held())
    }

    pub(crate) fn is_over(&self) -> bool {
        self.is_forfeit() || self.stop.is_cancelled()
    }

    /// Runs `work`, unless the lead is lost first. The lease is checked each time that it wakes, so a process that was
    /// stopped for long does not answer what has piled up.
    pub(crate) fn during<Work: Future>(&self, work: Work) -> impl Future<Output = Option<Work::Output>> + use<Work> {
        // A token of its own spares all connections one shared lock. A lone manager's work ends with its ports.
        let watched = self.lease.clone().map(|lease| (lease, Box::pin(self.stop.child_token().cancelled_owned())));
        let (mut watched, mut work) = (watched, Box::pin(work));
        poll_fn(move |context| {
            if let Some((lease, stopped)) = &mut watched
                && (!lease.is_held() || stopped.as_mut().poll(context).is_ready())
            {
                return Poll::Ready(None);
            }
            work.as_mut().poll(context).map(Some)
        })
    }
}
