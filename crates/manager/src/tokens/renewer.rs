//! Keeps applications' tokens alive until their logs are uploaded, and then cancels them.
//!
//! Each application has one task. Nothing is stored: a new manager finds the tokens in the masters' launches, and renews
//! them at once.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use futures_util::future::{join, join_all};
use heddle_files::{Access, Location, tokens};
use heddle_model::settings::Settings;
use heddle_model::{ApplicationId, Refusal, RefusalKind, Secret, Timestamp};
use heddle_wire::messages::{ApplicationCredentials, HeartbeatResponse};
use heddle_wire::token::{Credentials, HDFS_KIND};
use rustc_hash::FxHashMap;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::lease::{Issuers, Lease};
use crate::engine::Engine;
use crate::tenure::Tenure;

const MOST_TOKENS: usize = 256;
/// How long a submission or a launch waits for a name node, before it goes ahead without its word.
const SHORT_WAIT: Duration = Duration::from_secs(10);
const END_CHECK_INTERVAL: Duration = Duration::from_secs(5);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub(crate) struct Renewer {
    issuers: Issuers,
    fetches_tokens: bool,
    /// Where nodes work for an application that brought no token.
    file_systems: Vec<Location>,
    state: Mutex<State>,
    tenure: Tenure,
}

#[derive(Default)]
struct State {
    /// Each is cancelled once its application has all the tokens that it can get for now.
    equipped: FxHashMap<ApplicationId, CancellationToken>,
    /// The tokens that the manager has fetched.
    fetched: BTreeMap<ApplicationId, Credentials>,
    /// Changes with `fetched`, and differs from any earlier manager's.
    version: i64,
    /// By [`Lease::key`]. A workflow's jobs share their tokens.
    holders: FxHashMap<String, Holders>,
}

#[derive(Default)]
struct Holders {
    count: usize,
    /// One of them has asked that it stay valid.
    is_kept: bool,
    /// Its issuer has checked its password, as it does not when it cancels.
    is_proved: bool,
}

/// One application's share of the work.
struct Ward {
    renewer: Arc<Renewer>,
    engine: Engine,
    id: ApplicationId,
    user: Arc<str>,
}

impl Engine {
    /// How the manager itself reaches file systems.
    pub(crate) async fn own_access(&self, settings: &Settings) -> Access {
        let (gate, properties) = (self.gate(), settings.node.file_system_properties.clone());
        Access { user: gate.own_name().await, properties, login: gate.security().keytab().map(Into::into) }
    }

    /// Under Kerberos, looks after applications' tokens from now until `tenure` ends.
    pub(crate) async fn keep_tokens(&self, settings: &Settings, tenure: Tenure) {
        if !self.gate().has_kerberos() {
            return;
        }
        let node = &settings.node;
        let logs = Some(&node.logs.remote_folder).filter(|_| node.logs.aggregation_enabled);
        let places = [&node.default_file_system].into_iter().chain(logs);
        let mut file_systems: Vec<_> = places.map(|place| Location::parse(place, &node.default_file_system)).collect();
        file_systems.retain(|place| ["hdfs", "viewfs"].contains(&&*place.scheme));
        file_systems.dedup_by(|one, other| one.authority == other.authority);
        let (started_at, live) = self.step(|cluster| (cluster.started_at(), cluster.live_applications()));
        let renewer = Renewer {
            issuers: Issuers::new(self.own_access(settings).await),
            fetches_tokens: settings.access.kerberos.fetches_tokens,
            file_systems,
            state: Mutex::new(State { version: started_at.0.cast_signed() << 20, ..State::default() }),
            tenure,
        };
        self.renewer().get_or_init(|| Arc::new(renewer));
        live.into_iter().for_each(|id| drop(self.watch_tokens(id)));
    }

    /// Refuses a submission with a token that its name node will not let the manager renew: the job would fail later.
    pub(crate) async fn check_tokens(&self, credentials: &Secret) -> Result<(), Refusal> {
        let Some(renewer) = self.renewer().get() else { return Ok(()) };
        let leases = Lease::all_in(credentials);
        if leases.len() > MOST_TOKENS {
            return Err(
                RefusalKind::Invalid.because(format!("an application has at most {MOST_TOKENS} tokens to renew"))
            );
        }
        let check = async |lease: &Lease| match timeout(SHORT_WAIT, renewer.issuers.renew(self, lease)).await {
            Ok(Err(cause)) if cause.kind() == ErrorKind::PermissionDenied => Err(RefusalKind::Invalid
                .because(format!("the manager cannot renew {lease}, whose renewer must be its principal: {cause}"))),
            _ => Ok(()),
        };
        let checks: Vec<_> = leases.iter().filter(|lease| lease.is_of_hdfs()).map(check).collect();
        join_all(checks).await.into_iter().collect()
    }

    /// Starts to look after a live application's tokens, unless that has begun. Gives its [`State::equipped`].
    pub(crate) fn watch_tokens(&self, id: ApplicationId) -> Option<CancellationToken> {
        let renewer = self.renewer().get()?;
        let (user, master) = self.step(|cluster| cluster.application_launch(id))?;
        let mut state = renewer.state();
        if let Some(equipped) = state.equipped.get(&id) {
            return Some(equipped.clone());
        }
        let equipped = state.equipped.entry(id).or_default().clone();
        let launch = master.as_ref().map(|master| &master.launch);
        let credentials = launch.map(|launch| launch.credentials.clone()).unwrap_or_default();
        let leases = Lease::all_in(&credentials);
        for lease in &leases {
            let holders = state.holders.entry(lease.key()).or_default();
            holders.count += 1;
            holders.is_kept |= launch.is_some_and(|launch| launch.keeps_tokens);
        }
        let lacks_token =
            Credentials::read(&credentials).is_ok_and(|brought| brought.token_of_kind(HDFS_KIND).is_none());
        let ward = Ward { renewer: renewer.clone(), engine: self.clone(), id, user };
        let work = renewer.tenure.during(ward.tend(leases, lacks_token, equipped.clone()));
        tokio::spawn(renewer.tenure.stop().child_token().run_until_cancelled_owned(work));
        Some(equipped)
    }

    /// Adds the tokens that the manager has fetched to a launch of its own.
    pub(crate) async fn add_fetched_tokens(&self, id: ApplicationId, credentials: &mut Secret) -> Result<(), Refusal> {
        let Some((renewer, equipped)) = self.renewer().get().zip(self.watch_tokens(id)) else { return Ok(()) };
        timeout(SHORT_WAIT, equipped.cancelled()).await.ok();
        if let Some(fetched) = renewer.state().fetched.get(&id) {
            *credentials = fetched.laid_over(credentials)?;
        }
        Ok(())
    }

    /// Gives a node all fetched tokens, unless it has this version of them. Any node may start any container.
    pub(crate) fn hand_out_tokens(&self, known_version: Option<i64>, response: &mut HeartbeatResponse) {
        let Some(renewer) = self.renewer().get() else { return };
        let state = renewer.state();
        response.credentials_version = Some(state.version);
        if known_version != response.credentials_version {
            let entry = |(id, fetched): (&ApplicationId, &Credentials)| ApplicationCredentials {
                application_id: Some((*id).into()),
                credentials: Some(fetched.write().0),
            };
            response.credentials = state.fetched.iter().map(entry).collect();
        }
    }
}

impl Renewer {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Ward {
    async fn tend(self, leases: Vec<Lease>, lacks_token: bool, equipped: CancellationToken) {
        let supply = async {
            let mut fetched = Vec::new();
            for place in self.renewer.file_systems.iter().filter(|_| lacks_token && self.renewer.fetches_tokens) {
                fetched.extend(self.fetch(place, &equipped).await);
            }
            equipped.cancel();
            self.sustain_all(fetched).await;
        };
        let work = async {
            join(supply, self.sustain_all(leases.clone())).await;
            std::future::pending().await
        };
        let end = async {
            // Its end must be stored, or the next manager would run it again with cancelled tokens.
            while self.engine.step(|cluster| cluster.needs_tokens(self.id))
                || self.engine.commit(|_| Ok(())).await.is_err()
            {
                sleep(END_CHECK_INTERVAL).await;
            }
        };
        tokio::select! {
            () = work => {}
            () = end => {}
        }
        for lease in self.release(leases) {
            match self.renewer.issuers.cancel(&self.engine, &lease).await {
                Ok(()) => info!(application = %self.id, "cancelled {lease}"),
                Err(cause) => info!(application = %self.id, %cause, "cannot cancel {lease}; it will expire"),
            }
        }
    }

    async fn sustain_all(&self, leases: Vec<Lease>) {
        join_all(leases.into_iter().map(|lease| self.sustain(lease))).await;
    }

    /// Renews a token for as long as it can be, and then goes on with a new one, if the manager may fetch one.
    async fn sustain(&self, mut lease: Lease) {
        loop {
            self.renew_to_the_end(&lease).await;
            if !(lease.is_of_hdfs() && self.renewer.fetches_tokens) {
                let advice = "see yarn.resourcemanager.proxy-user-privileges.enabled";
                return warn!(application = %self.id, "{lease} can be renewed no further; {advice}");
            }
            let fetched = self.fetch(&tokens::issuer(&lease.token.service), &CancellationToken::new()).await;
            let Some(next) = fetched.into_iter().next() else { return };
            lease = next;
            sleep(SHORTEST_PAUSE).await;
        }
    }

    /// Returns when the token is refused, or half way through its last term. Each renewal is half way through a term,
    /// which leaves the other half for an outage.
    async fn renew_to_the_end(&self, lease: &Lease) {
        let mut pause = SHORTEST_PAUSE;
        while now() < lease.says.ends_at {
            match self.renewer.issuers.renew(&self.engine, lease).await {
                Ok(expiry) => {
                    info!(application = %self.id, "renewed {lease} for {:?}", expiry.since(now()));
                    if let Some(holders) = self.renewer.state().holders.get_mut(&lease.key()) {
                        holders.is_proved = true;
                    }
                    pause = SHORTEST_PAUSE;
                    sleep(pause.max(expiry.since(now()) / 2)).await;
                    if expiry >= lease.says.ends_at {
                        return;
                    }
                }
                Err(cause) => {
                    warn!(application = %self.id, %cause, "cannot renew {lease}");
                    if cause.kind() == ErrorKind::PermissionDenied {
                        return;
                    }
                    back_off(&mut pause).await;
                }
            }
        }
    }

    /// Tries until it has tokens for the nodes. `failed` is cancelled at the first failure.
    async fn fetch(&self, place: &Location, failed: &CancellationToken) -> Vec<Lease> {
        let mut pause = SHORTEST_PAUSE;
        let leases = loop {
            match self.renewer.issuers.fetch(place, &self.user).await {
                Ok(leases) => break leases,
                Err(cause) => {
                    warn!(application = %self.id, %cause, "cannot fetch a token of {} from {place}", self.user)
                }
            }
            failed.cancel();
            back_off(&mut pause).await;
        };
        leases.iter().for_each(|lease| info!(application = %self.id, "fetched {lease}"));
        let mut state = self.renewer.state();
        state.fetched.entry(self.id).or_default().replace_tokens(leases.iter().map(|lease| lease.token.clone()));
        state.version += 1;
        leases
    }

    /// Forgets the application, and gives the tokens that are now to be cancelled.
    fn release(&self, mut leases: Vec<Lease>) -> Vec<Lease> {
        let mut state = self.renewer.state();
        state.equipped.remove(&self.id);
        leases.retain(|lease| {
            let holders = state.holders.get_mut(&lease.key()).expect("the application is among the holders");
            holders.count -= 1;
            holders.count == 0 && state.holders.remove(&lease.key()).is_some_and(|last| last.is_proved && !last.is_kept)
        });
        if let Some(fetched) = state.fetched.remove(&self.id) {
            state.version += 1;
            leases.extend(fetched.tokens.into_values().filter_map(Lease::of));
        }
        leases
    }
}

async fn back_off(pause: &mut Duration) {
    sleep(*pause).await;
    *pause = LONGEST_PAUSE.min(*pause * 2);
}

fn now() -> Timestamp {
    SystemTime::now().into()
}
