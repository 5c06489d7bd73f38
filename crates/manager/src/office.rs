//! What a manager's ports see: the current term, or why there is none.
//!
//! Stock clients move to the next manager at once after one refusal, and sleep for up to 45 s after a second. So a standby
//! refuses a caller only when the leader has shown itself alive since the caller came. Until then it holds the caller,
//! whom it serves if it wins.

use std::sync::Arc;
use std::time::Duration;

use heddle_gate::{Gate, audit};
use heddle_model::settings::Availability;
use heddle_model::{Caller, Refusal, RefusalKind};
use heddle_store::zookeeper::{Leader, Witness};
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::term::Term;

/// How much longer than an election a caller is held.
const TIME_TO_LOAD: Duration = Duration::from_secs(5);
pub(crate) const HAND_OVER: &str = "hand over the lead";

pub(crate) struct Office {
    pub(crate) gate: Gate,
    pub(crate) lane: Handle,
    pub(crate) seat: Option<Seat>,
    term: watch::Sender<Option<Arc<Term>>>,
}

/// This manager's place among several.
pub(crate) struct Seat {
    pub(crate) id: String,
    pub(crate) witness: Witness,
    pub(crate) availability: Availability,
}

/// Why this manager does not serve.
pub(crate) enum Absence {
    Elsewhere(Arc<Leader>),
    InDoubt,
}

impl From<Absence> for Refusal {
    fn from(absence: Absence) -> Self {
        RefusalKind::Standby.because(match absence {
            Absence::Elsewhere(leader) => format!("this manager is a standby, and {} is active", leader.id),
            Absence::InDoubt => "this manager is not active, and cannot confirm that another is".to_owned(),
        })
    }
}

impl Office {
    pub(crate) fn new(gate: Gate, lane: Handle, seat: Option<Seat>) -> Self {
        Self { gate, lane, seat, term: watch::Sender::default() }
    }

    pub(crate) fn install(&self, term: Option<Arc<Term>>) {
        self.term.send_replace(term);
    }

    /// Does not wait.
    pub(crate) fn current(&self) -> Result<Arc<Term>, Absence> {
        self.term.borrow().clone().filter(|term| !term.tenure.is_over()).ok_or(Absence::InDoubt)
    }

    /// Waits while it is not known who leads.
    pub(crate) async fn term(&self) -> Result<Arc<Term>, Absence> {
        let mut changes = self.term.subscribe();
        let (Err(_), Some(seat)) = (self.current(), &self.seat) else { return self.current() };
        let won = async {
            while self.current().is_err() {
                changes.changed().await.ok();
            }
        };
        tokio::select! {
            () = won => self.current(),
            leader = seat.witness.confirm_leader() => Err(Absence::Elsewhere(leader)),
            () = tokio::time::sleep(seat.availability.zookeeper.timeout + TIME_TO_LOAD) => Err(Absence::InDoubt),
        }
    }

    pub(crate) fn seat(&self) -> Result<&Seat, Refusal> {
        let alone =
            || RefusalKind::Invalid.because("this is the only manager: yarn.resourcemanager.ha.enabled is false");
        self.seat.as_ref().ok_or_else(alone)
    }

    /// Ends the current term in favour of the manager `wanted`, or of any standby. Returns that manager's id.
    pub(crate) async fn hand_over(&self, caller: &Caller, wanted: Option<&str>) -> Result<String, Refusal> {
        self.gate.require_administrator(caller, HAND_OVER).await?;
        let (seat, term) = (self.seat()?, self.current()?);
        let ids: Vec<_> = seat.availability.managers.iter().map(|manager| manager.id.as_str()).collect();
        match wanted {
            Some(id) if id == seat.id => return Ok(seat.id.clone()),
            Some(id) if !ids.contains(&id) => {
                return Err(
                    RefusalKind::NotFound.because(format!("there is no manager {id:?}, only {}", ids.join(", ")))
                );
            }
            _ => {}
        }
        let present = seat.witness.candidates().await;
        let present =
            present.map_err(|cause| RefusalKind::Unavailable.because(format!("nothing was changed: {cause}")))?;
        let is_fit = |id: &&str| {
            *id != seat.id && wanted.is_none_or(|wanted| wanted == *id) && present.iter().any(|one| one == id)
        };
        let successor = ids.into_iter().find(is_fit).ok_or_else(|| {
            let who = wanted.map_or("no standby is".to_owned(), |id| format!("{id} is not"));
            RefusalKind::Invalid.because(format!("{who} in touch with ZooKeeper, so {} stays active", seat.id))
        })?;
        audit::done(caller, HAND_OVER, successor);
        Ok(term.end_in_favour_of(successor))
    }
}
