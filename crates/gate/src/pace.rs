//! Holding back a client that floods a port, so that it delays neither heartbeats nor other clients.
//!
//! What is rationed is time on a processor rather than calls, since one listing can cost as much as a thousand reports.

use std::collections::HashMap;
use std::future::poll_fn;
use std::hash::Hash;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use heddle_model::{Caller, RefusalKind};
use parking_lot::Mutex;

use crate::{Gate, WebError};

/// Work is paid off in this many times its own length, which leaves a client half of one processor.
const PRICE: u32 = 2;
/// The debt that a client may run up before its calls wait.
const CREDIT: Duration = Duration::from_secs(4);
const FEWEST_TO_TIDY: usize = 1024;

tokio::task_local! {
    static PAYER: Arc<Account>;
}

/// The accounts of a port's clients, by a `Key` that tells them apart.
pub struct Pacer<Key>(Mutex<Accounts<Key>>);

struct Accounts<Key> {
    all: HashMap<Key, Arc<Account>>,
    /// The number at which those that are idle and paid are dropped.
    tidy_at: usize,
}

/// One client's debt. A connection may keep its own, and need not look it up for each call.
pub struct Account {
    paid_at: Mutex<Instant>,
    /// Waiting calls queue here, so that only the first has a timer.
    queue: tokio::sync::Mutex<()>,
}

impl<Key> Default for Pacer<Key> {
    fn default() -> Self {
        Self(Mutex::new(Accounts { all: HashMap::new(), tidy_at: FEWEST_TO_TIDY }))
    }
}

impl<Key: Eq + Hash> Pacer<Key> {
    pub fn account(&self, client: Key) -> Arc<Account> {
        let mut accounts = self.0.lock();
        if accounts.all.len() >= accounts.tidy_at {
            let now = Instant::now();
            accounts.all.retain(|_, account| Arc::strong_count(account) > 1 || *account.paid_at.lock() > now);
            accounts.tidy_at = FEWEST_TO_TIDY.max(2 * accounts.all.len());
        }
        let open = || Arc::new(Account { paid_at: Mutex::new(Instant::now()), queue: tokio::sync::Mutex::new(()) });
        accounts.all.entry(client).or_insert_with(open).clone()
    }
}

impl Account {
    /// Runs `work` as soon as the client can afford it, and charges for the time that it does not spend waiting.
    pub async fn run<F: Future>(self: Arc<Self>, work: impl FnOnce() -> F) -> F::Output {
        // Calls that never wait would otherwise keep their thread for as long as more of them have arrived.
        tokio::task::coop::consume_budget().await;
        if !self.delay().is_zero() {
            drop(Box::pin(self.turn()).await);
        }
        let mut work = pin!(PAYER.scope(self.clone(), work()));
        poll_fn(|context| self.charge(|| work.as_mut().poll(context))).await
    }

    fn delay(&self) -> Duration {
        self.paid_at.lock().saturating_duration_since(Instant::now() + CREDIT)
    }

    async fn turn(&self) -> tokio::sync::MutexGuard<'_, ()> {
        let turn = self.queue.lock().await;
        while let Some(delay) = Some(self.delay()).filter(|delay| !delay.is_zero()) {
            tokio::time::sleep(delay).await;
        }
        turn
    }

    fn charge<T>(&self, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let outcome = work();
        self.add_debt(start, start.elapsed());
        outcome
    }

    fn add_debt(&self, start: Instant, work: Duration) {
        let mut paid_at = self.paid_at.lock();
        *paid_at = start.max(*paid_at) + work * PRICE;
    }
}

impl Gate {
    /// [`Account::run`], for a client that is one user at one address.
    pub fn paced<F: Future>(&self, caller: &Caller, work: F) -> impl Future<Output = F::Output> {
        self.0.pacer.account((caller.user.clone(), caller.address)).run(|| work)
    }
}

/// Runs long work off the threads that serve heartbeats. A client has one such piece at a time, and pays for it.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, WebError> {
    let account = PAYER.try_with(Arc::clone).ok();
    let _turn = match &account {
        Some(account) => Some(account.turn().await),
        None => None,
    };
    let payer = account.clone();
    let outcome = tokio::task::spawn_blocking(move || match payer {
        Some(payer) => payer.charge(work),
        None => work(),
    });
    outcome.await.map_err(|_| RefusalKind::Unavailable.because("the daemon is stopping").into())
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[tokio::test]
    async fn a_client_in_debt_waits_and_no_other_does() {
        let pacer = Pacer::default();
        pacer.account("flood").add_debt(Instant::now(), HOUR);
        let held = tokio::time::timeout(Duration::from_millis(50), pacer.account("flood").run(async || {}));
        assert_eq!(pacer.account("other").run(|| off_thread(|| 7)).await.unwrap(), 7);
        assert!(held.await.is_err());
    }

    #[tokio::test]
    async fn work_is_charged_on_and_off_the_thread() {
        let (pacer, work, start) = (Pacer::default(), Duration::from_millis(10), Instant::now());
        let both = async {
            std::thread::sleep(work);
            off_thread(move || std::thread::sleep(work)).await.unwrap();
        };
        pacer.account("ada").run(|| both).await;
        assert!(*pacer.account("ada").paid_at.lock() >= start + 2 * work * PRICE);
    }

    #[test]
    fn only_debtors_are_remembered() {
        let pacer = Pacer::default();
        pacer.account(0).add_debt(Instant::now(), HOUR);
        (1..10 * FEWEST_TO_TIDY).for_each(|client| drop(pacer.account(client)));
        assert!(pacer.0.lock().all.len() < 5 * FEWEST_TO_TIDY);
        assert!(!pacer.account(0).delay().is_zero());
    }
}
