//! Who leads.
//!
//! The leader acts for four fifths of the timeout from the moment that it *sent* its last renewal. Another manager takes
//! over only when it has *seen* that renewal stand for the whole timeout, or when the leader has given the lease up. So
//! two never act at once, whatever is delayed or stopped.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use heddle_model::settings::ZooKeeperSettings;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;
use zookeeper_client::{CreateMode, MultiWriteResult, SessionState, Stat};

use super::layout::{CANDIDATES, EPOCH, LEADER, QUESTION};
use super::session::Session;
use super::{Lease, ZooKeeperStore};
use crate::StoreError;

const RENEWALS_IN_A_TIMEOUT: u32 = 10;
/// Callers that come faster than this share a question.
const QUESTION_PAUSE: Duration = Duration::from_millis(20);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// A manager, as the others know it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leader {
    pub id: String,
    /// Where its pages are, without a path.
    pub url: String,
}

/// The content of the znode `leader`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Seat {
    /// `answered` is the transaction of the last question that the leader has seen.
    Held { leader: Leader, timeout: Duration, answered: i64 },
    /// For one timeout, only `successor` may take it.
    Free { successor: Option<String> },
}

impl Seat {
    fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("it has no maps")
    }
}

/// One manager's part in the election.
pub struct Election {
    settings: ZooKeeperSettings,
    own: Leader,
    /// The transaction that last changed the seat, and when this manager first saw it.
    seen: (i64, Instant),
    /// A lease that has ended, which ZooKeeper has yet to hear of.
    unreleased: Option<i32>,
    witness: Witness,
}

/// Tells a standby whether another manager leads.
#[derive(Clone, Default)]
pub struct Witness {
    /// How many callers have asked.
    asked: watch::Sender<u64>,
    /// How many of them a leader has answered, and which one.
    confirmed: watch::Sender<Option<(u64, Arc<Leader>)>>,
    /// The latest, which may have ended.
    session: watch::Sender<Option<Session>>,
}

impl Witness {
    /// Returns once another manager has shown that it leads at some moment after this call, which may be never.
    pub async fn confirm_leader(&self) -> Arc<Leader> {
        let mut ticket = 0;
        self.asked.send_modify(|asked| {
            *asked += 1;
            ticket = *asked;
        });
        let mut confirmed = self.confirmed.subscribe();
        loop {
            if let Some((_, leader)) = confirmed.borrow_and_update().clone().filter(|(count, _)| *count >= ticket) {
                return leader;
            }
            confirmed.changed().await.ok();
        }
    }

    pub fn is_connected(&self) -> bool {
        self.session.borrow().as_ref().is_some_and(|session| session.client.state() == SessionState::SyncConnected)
    }

    /// The ids of the managers that have a session.
    pub async fn candidates(&self) -> Result<Vec<String>, StoreError> {
        let session = self.session.borrow().clone().ok_or(StoreError::Deposed)?;
        session.client.sync(CANDIDATES).await?;
        let names = session.client.list_children(CANDIDATES).await?;
        Ok(names.iter().filter_map(|name| Some(name.rsplit_once('-')?.0.to_owned())).collect())
    }
}

/// A lease that is being renewed.
pub struct Leadership {
    pub lease: Lease,
    /// Is cancelled when the lease ends. Cancel it before any caller is let go: from then on no standby is told that this
    /// manager leads, so they hold its callers.
    pub serving: CancellationToken,
    session: Session,
    epoch: i32,
    _renewing: AbortOnDropHandle<()>,
}

impl Leadership {
    /// Call it inside a runtime, and use the store outside.
    pub fn store(&self) -> ZooKeeperStore {
        ZooKeeperStore::new(self.session.clone(), self.epoch, self.lease.clone())
    }
}

impl Election {
    pub fn new(settings: ZooKeeperSettings, own: Leader) -> Self {
        Self { settings, own, seen: (0, Instant::now()), unreleased: None, witness: Witness::default() }
    }

    pub fn witness(&self) -> Witness {
        self.witness.clone()
    }

    /// Tries once to reach ZooKeeper, and checks that its state is of this manager's kind.
    pub async fn join(&self) -> Result<(), StoreError> {
        self.session().await.map(drop)
    }

    /// Stands by until this manager leads, however long ZooKeeper is away.
    pub async fn win(&mut self) -> Leadership {
        let mut complaint = String::new();
        loop {
            match self.stand_by().await {
                Ok(leadership) => return leadership,
                // Another manager was quicker.
                Err(StoreError::Deposed) => continue,
                Err(cause) if cause.to_string() == complaint => {}
                Err(cause) => {
                    complaint = cause.to_string();
                    warn!(%cause, servers = self.settings.servers, "cannot take part in the election, and will keep trying");
                }
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Ends the lease, and lets `successor`, or else anyone, lead at once. The manager must have stopped acting.
    pub async fn resign(&mut self, leadership: Leadership, successor: Option<String>) {
        leadership.lease.end();
        self.unreleased = Some(leadership.epoch);
        // If this fails it is tried again, and the others take over in any case when the timeout has passed.
        timeout(self.settings.timeout / 4, self.release(&leadership.session, successor)).await.ok();
    }

    /// Tells the other managers at once that this one is gone.
    pub async fn leave(self) {
        let (session, patience) = (self.witness.session.send_replace(None), self.settings.timeout / 4);
        let Some(mut state) = session.map(|session| session.client.state_watcher()) else { return };
        // The session closes with its last handle.
        let closed = async {
            while !state.state().is_terminated() {
                state.changed().await;
            }
        };
        timeout(patience, closed).await.ok();
    }

    async fn session(&self) -> Result<Session, StoreError> {
        let latest = self.witness.session.borrow().clone();
        if let Some(session) = latest.filter(|session| !session.client.state().is_terminated()) {
            return Ok(session);
        }
        let session = Session::open(&self.settings).await?;
        let (path, options) =
            (format!("{CANDIDATES}/{}-", self.own.id), session.creating(CreateMode::EphemeralSequential));
        session.client.create(&path, &[], &options).await?;
        self.witness.session.send_replace(Some(session.clone()));
        Ok(session)
    }

    async fn release(&mut self, session: &Session, successor: Option<String>) -> Result<(), StoreError> {
        let Some(epoch) = self.unreleased else { return Ok(()) };
        let mut writer = session.client.new_multi_writer();
        writer.add_set_data(EPOCH, &[], Some(epoch))?;
        writer.add_set_data(LEADER, &Seat::Free { successor }.encode(), None)?;
        match writer.commit().await.map_err(StoreError::from) {
            Ok(_) | Err(StoreError::Deposed) => self.unreleased = None,
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn stand_by(&mut self) -> Result<Leadership, StoreError> {
        let (session, witness) = (self.session().await?, self.witness());
        self.release(&session, None).await?;
        let seats = watch::Sender::new(None);
        let seat = tokio::select! {
            seat = self.await_vacancy(&session, &seats) => seat?,
            Err(error) = question(&session, &witness, seats.subscribe()) => return Err(error),
        };
        session.check_format().await?;
        self.take(session, &seat).await
    }

    /// Returns the state of the seat in which it may be taken.
    async fn await_vacancy(
        &mut self,
        session: &Session,
        seats: &watch::Sender<Option<Seat>>,
    ) -> Result<Stat, StoreError> {
        loop {
            let (bytes, stat, watcher) = session.client.get_and_watch_data(LEADER).await?;
            if stat.mzxid != self.seen.0 {
                self.seen = (stat.mzxid, Instant::now());
            }
            let seat = serde_json::from_slice(&bytes).ok();
            let wait = match &seat {
                Some(Seat::Held { timeout, .. }) => *timeout,
                Some(Seat::Free { successor }) if successor.as_ref().is_none_or(|id| *id == self.own.id) => {
                    Duration::ZERO
                }
                None if stat.version == 0 => Duration::ZERO,
                _ => self.settings.timeout,
            };
            seats.send_replace(seat);
            tokio::select! {
                _ = watcher.changed() => {}
                () = sleep_until(self.seen.1 + wait) => return Ok(stat),
            }
        }
    }

    async fn take(&self, session: Session, seat: &Stat) -> Result<Leadership, StoreError> {
        let timeout = self.settings.timeout;
        let lease = Lease::new(lease_length(timeout));
        let mut writer = session.client.new_multi_writer();
        writer.add_set_data(
            LEADER,
            &Seat::Held { leader: self.own.clone(), timeout, answered: 0 }.encode(),
            Some(seat.version),
        )?;
        writer.add_set_data(EPOCH, &[], None)?;
        let Some(MultiWriteResult::SetData { stat }) = writer.commit().await?.pop() else {
            return Err(zookeeper_client::Error::RuntimeInconsistent.into());
        };
        let serving = lease.token();
        let renewal = Renewal {
            serving: serving.clone(),
            session: session.clone(),
            epoch: stat.version,
            lease: lease.clone(),
            own: self.own.clone(),
            timeout,
        };
        Ok(Leadership {
            lease,
            serving,
            session,
            epoch: stat.version,
            _renewing: AbortOnDropHandle::new(tokio::spawn(renewal.run())),
        })
    }
}

/// The rest of the timeout allows for clocks that run at different rates.
fn lease_length(timeout: Duration) -> Duration {
    timeout * 4 / 5
}

/// Has the leader answer for the callers that wait.
async fn question(
    session: &Session,
    witness: &Witness,
    mut seats: watch::Receiver<Option<Seat>>,
) -> Result<Infallible, StoreError> {
    let (mut asked, mut count) = (witness.asked.subscribe(), 0);
    loop {
        count = asked.wait_for(|asked| *asked > count).await.map_or(count, |asked| *asked);
        let sent = session.client.set_data(QUESTION, &[], None).await?.mzxid;
        let is_answer = |seat: &Option<Seat>| matches!(seat, Some(Seat::Held { answered, .. }) if *answered >= sent);
        if let Ok(Some(Seat::Held { leader, .. })) = seats.wait_for(is_answer).await.as_deref() {
            witness.confirmed.send_replace(Some((count, Arc::new(leader.clone()))));
        }
        sleep(QUESTION_PAUSE).await;
    }
}

struct Renewal {
    serving: CancellationToken,
    session: Session,
    epoch: i32,
    lease: Lease,
    own: Leader,
    timeout: Duration,
}

impl Renewal {
    async fn run(self) {
        let renewing = async {
            loop {
                match self.renew_until_asked().await {
                    Ok(()) => {}
                    // The client moves to another server by itself, and a renewal may be repeated.
                    Err(StoreError::ZooKeeper(_)) if !self.session.client.state().is_terminated() => {
                        sleep(QUESTION_PAUSE).await
                    }
                    Err(cause) => return warn!(%cause, "cannot renew the lease"),
                }
            }
        };
        tokio::select! {
            biased;
            () = self.lease.lapse() => {}
            () = renewing => self.lease.end(),
        }
    }

    async fn renew_until_asked(&self) -> Result<(), StoreError> {
        let (_, question, watcher) = self.session.client.get_and_watch_data(QUESTION).await?;
        let answered = if self.serving.is_cancelled() { 0 } else { question.mzxid };
        let seat = Seat::Held { leader: self.own.clone(), timeout: self.timeout, answered }.encode();
        let mut asked = pin!(watcher.changed());
        loop {
            let sent_at = self.lease.age();
            let mut writer = self.session.fenced(self.epoch)?;
            writer.add_set_data(LEADER, &seat, None)?;
            writer.commit().await?;
            self.lease.extend_to(sent_at + lease_length(self.timeout));
            if timeout(self.timeout / RENEWALS_IN_A_TIMEOUT, &mut asked).await.is_ok() {
                return Ok(());
            }
        }
    }
}
