//! The keys that sign tokens, and their rolling.
//!
//! A new key is stored, then given to those who verify, and signs only when they have had time to fetch it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use heddle_model::Timestamp;
use heddle_model::settings::ManagerSettings;
use heddle_wire::token::{Issuer, KeyRing};
use tokio::sync::watch;
use tracing::error;

use crate::storage::{Life, Storage};

const RETRY_PAUSE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Keys(watch::Receiver<Arc<Signer>>);

pub(crate) struct Signer {
    pub(crate) issuer: Issuer,
    /// Changes whenever masters need new node tokens.
    pub(crate) node_key_generation: i32,
}

impl Keys {
    /// The future rolls the keys for as long as it runs.
    pub(crate) fn new(
        life: Life,
        storage: Storage,
        settings: Arc<ManagerSettings>,
    ) -> (Self, impl Future<Output = ()>) {
        let issuer = Issuer {
            keys: life.keys.clone(),
            manager_id: life.started_at.0,
            container_token_lifetime: settings.allocation_expiry,
        };
        let (sender, receiver) = watch::channel(Arc::new(Signer { issuer, node_key_generation: 0 }));
        (Self(receiver), roll(life, storage, settings, sender))
    }

    pub(crate) fn signer(&self) -> Arc<Signer> {
        self.0.borrow().clone()
    }
}

async fn roll(mut life: Life, storage: Storage, settings: Arc<ManagerSettings>, signer: watch::Sender<Arc<Signer>>) {
    loop {
        let mut next = life.clone();
        let Life { keys, rolled_at: [master_at, node_at, container_at], .. } = &mut next;
        let rings = [
            (&mut keys.master, master_at, settings.master_key_rolling, settings.master_expiry),
            (&mut keys.node, node_at, settings.node_key_rolling, settings.node_expiry),
            (&mut keys.container, container_at, settings.container_key_rolling, settings.node_expiry),
        ];
        let dated = rings.map(|(ring, at, interval, expiry)| (next_change(ring, *at, interval, expiry), ring, at));
        let (due, ring, rolled_at) = dated.into_iter().min_by_key(|(due, ..)| *due).expect("there are three rings");
        tokio::time::sleep(due.since(SystemTime::now().into())).await;
        if ring.is_rolling() {
            ring.finish_roll();
        } else {
            ring.begin_roll();
            *rolled_at = SystemTime::now().into();
        }

        let (storage, stored) = (storage.clone(), next.clone());
        if let Ok(Err(cause)) = tokio::task::spawn_blocking(move || storage.save_life(&stored)).await {
            error!(%cause, "cannot store a new token key; the old one stays in use");
            tokio::time::sleep(RETRY_PAUSE).await;
            continue;
        }
        let node_key_changed = life.keys.node.is_rolling() && !next.keys.node.is_rolling();
        signer.send_modify(|signer| {
            *signer = Arc::new(Signer {
                issuer: Issuer { keys: next.keys.clone(), ..signer.issuer.clone() },
                node_key_generation: signer.node_key_generation.wrapping_add(node_key_changed.into()),
            });
        });
        life = next;
    }
}

/// Whoever is silent for `expiry` is dropped, so after half as long again everyone has the new key.
fn next_change(ring: &KeyRing, rolled_at: Timestamp, interval: Duration, expiry: Duration) -> Timestamp {
    rolled_at + if ring.is_rolling() { expiry.mul_f32(1.5).min(interval / 2) } else { interval }
}
