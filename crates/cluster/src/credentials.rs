//! The manager's delegation tokens, and which applications still need the tokens that they brought.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use heddle_model::{ApplicationId, Delegation, DelegationRecord, MasterSpec, Refusal, RefusalKind, Secret, Timestamp};

use crate::timers::Timer;
use crate::{Cluster, Record};

/// More than one a second, for the day that a token lasts by default.
const MOST_OF_AN_OWNER: usize = 100_000;

#[derive(Default)]
pub(crate) struct Delegations {
    by_sequence: BTreeMap<i32, Arc<DelegationRecord>>,
    counts: BTreeMap<String, usize>,
    last_sequence: i32,
}

impl Cluster {
    /// It expires after `renewal`, and can be renewed until `life` has passed.
    pub fn issue_delegation(
        &mut self,
        owner: &str,
        renewer: String,
        secret: Secret,
        [renewal, life]: [Duration; 2],
    ) -> Result<Arc<DelegationRecord>, Refusal> {
        if self.delegations.counts.get(owner).is_some_and(|count| *count >= MOST_OF_AN_OWNER) {
            let message = format!("{owner} is at the limit of {MOST_OF_AN_OWNER} delegation tokens; cancel some");
            return Err(RefusalKind::Invalid.because(message));
        }
        let mut sequence = self.delegations.last_sequence;
        while sequence == self.delegations.last_sequence || self.delegations.by_sequence.contains_key(&sequence) {
            sequence = sequence.wrapping_add(1).max(1);
        }
        let (owner, issued_at) = (owner.to_owned(), self.now);
        let delegation = Delegation { sequence, owner, renewer, issued_at, ends_at: issued_at + life };
        let record = Arc::new(DelegationRecord { delegation, expires_at: issued_at + renewal.min(life), secret });
        self.restore_delegation(record.clone());
        self.delegations.last_sequence = sequence;
        self.outbox.save(key(sequence), Record::Delegation(record.clone()));
        Ok(record)
    }

    /// The record of a token that says `claim`. The token's password is still to be checked.
    pub fn delegation(&self, claim: &Delegation) -> Result<&Arc<DelegationRecord>, Refusal> {
        let record = self.delegations.by_sequence.get(&claim.sequence);
        record.filter(|record| record.delegation == *claim && record.expires_at > self.now).ok_or_else(|| {
            let sequence = claim.sequence;
            let message = format!("delegation token {sequence} has expired, was cancelled or is another cluster's");
            RefusalKind::InvalidToken.because(message)
        })
    }

    /// Gives the new expiry.
    pub fn renew_delegation(&mut self, claim: &Delegation, renewal: Duration) -> Result<Timestamp, Refusal> {
        let expires_at = claim.ends_at.min(self.now + renewal);
        let record = Arc::new(DelegationRecord { expires_at, ..(**self.delegation(claim)?).clone() });
        self.restore_delegation(record.clone());
        self.outbox.save(key(claim.sequence), Record::Delegation(record));
        Ok(expires_at)
    }

    pub fn remove_delegation(&mut self, sequence: i32) {
        let Some(record) = self.delegations.by_sequence.remove(&sequence) else { return };
        let (counts, owner) = (&mut self.delegations.counts, &record.delegation.owner);
        match counts.get_mut(owner) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(counts.remove(owner)),
        }
        self.timers.cancel(&Timer::Delegation(sequence));
        self.outbox.delete(key(sequence));
    }

    pub(crate) fn restore_delegation(&mut self, record: Arc<DelegationRecord>) {
        let (delegations, sequence) = (&mut self.delegations, record.delegation.sequence);
        self.timers.set(Timer::Delegation(sequence), record.expires_at);
        delegations.last_sequence = delegations.last_sequence.max(sequence);
        if delegations.by_sequence.insert(sequence, record.clone()).is_none() {
            *delegations.counts.entry(record.delegation.owner.clone()).or_default() += 1;
        }
    }

    /// In no particular order.
    pub fn live_applications(&self) -> Vec<ApplicationId> {
        self.applications.keys().copied().collect()
    }

    /// A live application's user, and how its master is launched.
    pub fn application_launch(&self, id: ApplicationId) -> Option<(Arc<str>, Option<Arc<MasterSpec>>)> {
        self.applications.get(&id).map(|live| (live.record.submitter.user.clone(), live.master.clone()))
    }

    /// True until an application's last container has ended and its logs are uploaded.
    pub fn needs_tokens(&self, id: ApplicationId) -> bool {
        self.applications.contains_key(&id) || self.uploads.contains_key(&id)
    }
}

fn key(sequence: i32) -> String {
    format!("token/{sequence}")
}
