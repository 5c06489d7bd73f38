//! A steady stream of jobs. They call from the hub, which is never cut off, and a master stays with its manager until
//! that one lets it go. So a leader that has been frozen or cut off is still asked for containers.

use std::rc::Rc;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use heddle_compat::simulated::{self, Master, Simulation, eventually};
use heddle_compat::{Cluster, PATIENCE};
use heddle_model::{
    AllocateRequest, ApplicationId, Ask, ContainerId, FinalStatus, LaunchSpec, MasterSpec, RefusalKind, Resource,
    Submission,
};
use heddle_wire::convert::required;
use heddle_wire::messages::Token;
use heddle_wire::protocol::client;
use heddle_wire::rpc::RpcError;
use tokio::sync::oneshot;
use tokio::task::{JoinSet, LocalSet};
use tokio::time::{sleep, timeout};

use super::ledger::{Grant, Ledger};

const SIZE: Resource = Resource::new(128, 1);
const JOB_INTERVAL: Duration = Duration::from_millis(500);
const MOST_JOBS: usize = 24;
const TASKS_IN_A_JOB: usize = 2;
const LONGEST_THOUGHT_MILLISECONDS: u64 = 4000;
const LAUNCH_PATIENCE: Duration = Duration::from_secs(3);

pub struct Load {
    stop: oneshot::Sender<()>,
    thread: JoinHandle<Result<()>>,
}

struct Jobs {
    managers: [Simulation; 2],
    ledger: Arc<Ledger>,
}

impl Load {
    pub fn start(cluster: &mut Cluster, ledger: Arc<Ledger>, seed: u64) -> Self {
        let jobs = Jobs { managers: [Simulation::new(cluster), Simulation::at(&cluster.standby().ports)], ledger };
        let (stop, stopped) = oneshot::channel();
        Self { stop, thread: thread::spawn(move || simulated::run(LocalSet::new().run_until(jobs.run(seed, stopped)))) }
    }

    /// Lets the jobs that have begun come to their ends.
    pub fn finish(self) -> Result<()> {
        self.stop.send(()).ok();
        self.thread.join().map_err(|_| anyhow!("the load panicked"))?
    }
}

impl Jobs {
    async fn run(self, seed: u64, mut stopped: oneshot::Receiver<()>) -> Result<()> {
        let (jobs, mut running, mut random) = (Rc::new(self), JoinSet::new(), fastrand::Rng::with_seed(seed));
        while timeout(JOB_INTERVAL, &mut stopped).await.is_err() {
            while running.try_join_next().is_some() {}
            let (jobs, random) = (jobs.clone(), random.fork());
            if running.len() < MOST_JOBS {
                running.spawn_local(async move {
                    let failure = jobs.job(random).await.err();
                    jobs.ledger.entries().failures.extend(failure.map(|error| format!("{error:#}")));
                });
            }
        }
        Ok(timeout(PATIENCE, running.join_all()).await.map(drop)?)
    }

    async fn job(&self, mut random: fastrand::Rng) -> Result<()> {
        let task = LaunchSpec { commands: vec![self.ledger.task_command()], ..LaunchSpec::default() };
        if random.u8(..4) == 0 {
            // The manager launches this one's attempts, which end without registering.
            let spec = MasterSpec { asks: vec![Ask::anywhere(0, SIZE, 1)], launch: task };
            return self.submit(heddle_model::Master::Launched(Arc::new(spec))).await.map(drop);
        }
        let id = self.submit(heddle_model::Master::Unmanaged).await?;
        let token = self.on_leader(async |manager| manager.client("ada").await?.master_token(id).await).await?;
        let (mut master, mut tasks) = (self.attach(&token).await?, 0);
        while tasks < TASKS_IN_A_JOB {
            sleep(Duration::from_millis(random.u64(..LONGEST_THOUGHT_MILLISECONDS))).await;
            match self.take_one(&mut master).await {
                Ok(container) => {
                    // A master that hears no answer asks again, and the node must start only one.
                    for _ in 0..2 {
                        timeout(LAUNCH_PATIENCE, master.launch(container, &task)).await.ok();
                    }
                    tasks += 1;
                }
                Err(error) if is_passing(&error) => master = self.attach(&token).await?,
                Err(error) => return Err(error.context(id)),
            }
        }
        if master.finish(FinalStatus::Succeeded).await.is_err() {
            return self.on_leader(async |manager| manager.client("ada").await?.kill(id).await).await;
        }
        self.ledger.entries().submissions.insert(id, true);
        Ok(())
    }

    async fn submit(&self, master: heddle_model::Master) -> Result<ApplicationId> {
        let id = self.on_leader(async |manager| manager.client("ada").await?.new_application().await).await?;
        let request = (&Submission::new(id, master)).into();
        self.on_leader(async |manager| {
            Ok(client::submit_application(&manager.client("ada").await?.connection, &request).await?)
        })
        .await?;
        self.ledger.entries().submissions.insert(id, false);
        Ok(id)
    }

    /// A registration is never given up, as a second one with the same leader would be refused.
    async fn attach(&self, token: &Token) -> Result<Master> {
        loop {
            let mut master = self.on_leader(async |manager| manager.master(token.clone()).await).await?;
            match master.register().await {
                Err(error) if is_passing(&error) => {}
                outcome => return outcome.map(|_| master),
            }
        }
    }

    async fn take_one(&self, master: &mut Master) -> Result<ContainerId> {
        let (asked_at, mut asks) = (Instant::now(), vec![Ask::anywhere(1, SIZE, 1)]);
        let granted = eventually("a grant", async || {
            let request = AllocateRequest { asks: std::mem::take(&mut asks), ..AllocateRequest::default() };
            Ok(master.allocate(request).await?.granted.pop())
        });
        let id = required(granted.await?.id, "container id")?;
        self.ledger.entries().grants.push(Grant { id, asked_at, received_at: Instant::now() });
        Ok(id)
    }

    /// Tries the managers in turn, for a little longer each time.
    async fn on_leader<T>(&self, call: impl AsyncFn(&Simulation) -> Result<T>) -> Result<T> {
        let mut turn = 0;
        eventually("a leader", async || {
            turn += 1;
            match timeout(Duration::from_millis(400 + 100 * turn as u64), call(&self.managers[turn % 2])).await {
                Ok(Err(error)) if !is_passing(&error) => Err(error),
                outcome => Ok(outcome.ok().and_then(Result::ok)),
            }
        })
        .await
    }
}

/// Whether a stock client would try again.
fn is_passing(error: &anyhow::Error) -> bool {
    match error.downcast_ref() {
        Some(RpcError::Transport(_)) => true,
        Some(RpcError::Refused(refusal)) => matches!(refusal.kind, RefusalKind::Standby | RefusalKind::Unavailable),
        None => false,
    }
}
