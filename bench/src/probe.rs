//! How long `allocate` takes while a manager is under some other load.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use heddle_compat::simulated::{self, Simulation};
use heddle_model::{AllocateRequest, Ask, Resource};
use heddle_wire::messages::Token;

const PAUSE: Duration = Duration::from_millis(5);

/// A master that asks for one container and gives back the last, time after time. It has threads of its own, so that
/// its calls do not queue behind those of the load.
pub struct Probe {
    is_over: Arc<AtomicBool>,
    thread: JoinHandle<Result<Vec<Duration>>>,
}

impl Probe {
    /// Submits the application whose master a probe will be.
    pub async fn enrol(simulation: &Simulation, queue: String) -> Result<Token> {
        let client = simulation.client("probe").await?;
        let id = client.submit(heddle_model::Master::Unmanaged, |submission| submission.queue = Some(queue)).await?;
        client.master_token(id).await
    }

    pub fn start(simulation: &Simulation, token: Token) -> Self {
        let (simulation, is_over) = (simulation.clone(), Arc::new(AtomicBool::new(false)));
        let must_end = is_over.clone();
        let calls = async move {
            let (mut master, mut times) = (simulation.master(token).await?, Vec::new());
            master.register().await?;
            while times.is_empty() || !must_end.load(Ordering::Relaxed) {
                let asks = vec![Ask::anywhere(1, Resource::new(1024, 1), 1)];
                let request =
                    AllocateRequest { asks, releases: master.held.keys().copied().collect(), ..Default::default() };
                let start = Instant::now();
                master.allocate(request).await?;
                times.push(start.elapsed());
                tokio::time::sleep(PAUSE).await;
            }
            Ok(times)
        };
        Self { is_over, thread: thread::spawn(|| simulated::run(calls)) }
    }

    /// The 99th percentile, in milliseconds. A slow call also stands for the calls that it kept from being made.
    pub fn finish(self) -> Result<f64> {
        self.is_over.store(true, Ordering::Relaxed);
        let made = self.thread.join().map_err(|_| anyhow!("the probe panicked"))??;
        let with_missed = |time| std::iter::successors(Some(time), |time: &Duration| time.checked_sub(PAUSE));
        let mut times: Vec<_> = made.into_iter().flat_map(with_missed).collect();
        times.sort();
        Ok(times[times.len() * 99 / 100].as_secs_f64() * 1e3)
    }
}
