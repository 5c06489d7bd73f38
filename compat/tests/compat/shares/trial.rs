//! One set-up on one manager, driven by simulated nodes and masters.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use heddle_compat::simulated::{self, Client, Master, Node, NodePlan, Simulation};
use heddle_compat::{Cluster, Plan, Product, wait_until};
use heddle_model::{AllocateRequest, ApplicationId, ApplicationState, Ask, NodeId, Resource, Submission};
use heddle_wire::messages::{AddLabelsRequest, LabelsOfNode, NodeLabel, ReplaceLabelsRequest};
use heddle_wire::protocol::admin;
use heddle_wire::rpc::RpcError;
use tokio::runtime::{Builder, Runtime};

/// The nodes' heartbeat interval, and the pause between the masters' calls.
const BEAT: Duration = Duration::from_millis(20);
/// Shares have settled when they are the same for so many beats, which is several rounds of preemption.
const SETTLED_BEATS: u32 = 25;
/// Wrong shares that have not moved for so long will not move again.
const STUCK: Duration = Duration::from_secs(60);

/// What every set-up starts from. A master that the test runs itself counts towards the masters' share on stock YARN,
/// whose asynchronous scheduling would make the last container a matter of chance.
const COMMON_SETTINGS: &str = "yarn.scheduler.minimum-allocation-mb=1024 maximum-am-resource-percent=1
    schedule-asynchronously.enable=false per-node-heartbeat.maximum-offswitch-assignments=100
    yarn.node-labels.fs-store.root-dir=file://${hadoop.tmp.dir}/labels";

/// An application. Unless told otherwise its master runs outside the cluster, and wants more containers of 1024 MB
/// and one core than any cluster here holds.
pub struct Job {
    user: &'static str,
    queue: &'static str,
    priority: Option<i32>,
    ask: Ask,
    master_size: Option<Resource>,
}

pub fn job(user: &'static str, queue: &'static str) -> Job {
    Job { user, queue, priority: None, ask: Ask::anywhere(1, Resource::new(1024, 1), 1000), master_size: None }
}

impl Job {
    pub fn asks(mut self, count: u32) -> Self {
        self.ask.count = count;
        self
    }

    pub fn size(mut self, megabytes: u64, cores: u64) -> Self {
        self.ask.size = Resource::new(megabytes, cores);
        self
    }

    pub fn label(mut self, label: &str) -> Self {
        self.ask.partition = Some(label.into());
        self
    }

    pub fn priority(self, priority: i32) -> Self {
        Self { priority: Some(priority), ..self }
    }

    /// Its master takes a container, and asks for no other.
    pub fn only_a_master(self, megabytes: u64) -> Self {
        Self { master_size: Some(Resource::new(megabytes, 1)), ..self }
    }
}

struct Submitted {
    client: Client,
    id: ApplicationId,
    master: Option<Master>,
    unsent: Option<Ask>,
}

pub struct Trial {
    /// `None` for a job that was refused in its submit call.
    jobs: Vec<Option<Submitted>>,
    nodes: Vec<Node>,
    simulation: Simulation,
    runtime: Runtime,
    cluster: Cluster,
}

impl Trial {
    /// Starts a manager with no node. `settings` are words of the form `key=value`, and a key that does not start
    /// with `yarn.` is the capacity scheduler's.
    pub fn start(product: Product, settings: &str) -> Result<Self> {
        let mut plan = Plan::new(product).nodes(0);
        plan = plan.yarn("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", BEAT.as_millis());
        for setting in COMMON_SETTINGS.split_whitespace().chain(settings.split_whitespace()) {
            let (key, value) = setting.split_once('=').expect("a setting is key=value");
            plan = if key.starts_with("yarn.") { plan.yarn(key, value) } else { plan.scheduler(key, value) };
        }
        let cluster = plan.start()?;
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        Ok(Self { jobs: Vec::new(), nodes: Vec::new(), simulation: Simulation::new(&cluster), runtime, cluster })
    }

    /// Has the jobs compete for one node of 100 GB. It is unhealthy while they ask, so that none wins by being early.
    /// It cannot simply join last: stock YARN does not count a user as active who first asked in an empty cluster.
    pub fn contest(product: Product, settings: &str, jobs: impl IntoIterator<Item = Job>) -> Result<Self> {
        let mut trial = Self::start(product, settings)?;
        trial.join(100, None)?;
        jobs.into_iter().try_for_each(|job| trial.enter(job))?;
        trial.nodes[0].set_fault(Some("closed until all have asked"));
        trial.wait_for_gigabytes(0)?;
        trial.send_asks()?;
        trial.nodes[0].set_fault(None);
        trial.wait_for_gigabytes(100)?;
        Ok(trial)
    }

    pub fn add_label(&self, name: &str, exclusive: bool) -> Result<()> {
        let labels = vec![NodeLabel { name: Some(name.to_owned()), exclusive: Some(exclusive) }];
        self.runtime.block_on(async {
            let request = AddLabelsRequest { labels, names: Vec::new() };
            admin::add_to_cluster_node_labels(&self.simulation.admin().await?, &request).await?;
            Ok(())
        })
    }

    /// Adds a partition's only node, with a core for each gigabyte.
    pub fn join(&mut self, gigabytes: u64, label: Option<&str>) -> Result<()> {
        let plan = NodePlan::new(Resource::new(gigabytes * 1024, gigabytes)).on_host(self.nodes.len().try_into()?);
        self.runtime.block_on(async {
            if let Some(label) = label {
                // Port 0 stands for every node of the host, so the node has its label from its first moment.
                let node_id = Some((&NodeId::new(plan.host().to_string(), 0)).into());
                let nodes = vec![LabelsOfNode { node_id, labels: vec![label.to_owned()] }];
                let request = ReplaceLabelsRequest { nodes, fail_on_unknown_nodes: None };
                admin::replace_labels_on_nodes(&self.simulation.admin().await?, &request).await?;
            }
            self.nodes.push(self.simulation.node(plan).await?);
            anyhow::Ok(())
        })?;
        if label.is_none() { self.wait_for_gigabytes(gigabytes) } else { Ok(()) }
    }

    /// Waits until the default partition is this large.
    fn wait_for_gigabytes(&self, gigabytes: u64) -> Result<()> {
        wait_until("the scheduler to see the node's change", || {
            Ok(self.cluster.get("/ws/v1/cluster/metrics")?["clusterMetrics"]["totalMB"] == gigabytes * 1024)
        })
    }

    pub fn submit(&mut self, job: Job) -> Result<()> {
        self.enter(job)?;
        self.send_asks()
    }

    fn enter(&mut self, job: Job) -> Result<()> {
        let submitted = self.runtime.block_on(submit(&self.simulation, job))?;
        self.jobs.push(submitted);
        Ok(())
    }

    fn send_asks(&mut self) -> Result<()> {
        for job in self.jobs.iter_mut().flatten() {
            if let Some((master, ask)) = job.master.as_mut().zip(job.unsent.take()) {
                let granted = self.runtime.block_on(master.ask([ask]))?.granted;
                granted.iter().try_for_each(|container| self.simulation.run_directly(container, None))?;
            }
        }
        Ok(())
    }

    /// Kills a job, counted from 0 in the order of submission.
    pub fn kill(&self, index: usize) -> Result<()> {
        let job = self.jobs[index].as_ref().expect("the job was accepted");
        self.runtime.block_on(job.client.kill(job.id))
    }

    /// Waits until the jobs stay as `expected`, which has one word for each: `QUEUE=CONTAINERS`, `refused` or `killed`.
    pub fn settles_at(&mut self, expected: &str) -> Result<()> {
        self.settles_at_one_of(&[expected.to_owned()])
    }

    /// For a set-up whose outcome depends on timing.
    pub fn settles_at_one_of(&mut self, expected: &[String]) -> Result<()> {
        let (mut last, mut since, mut beats) = (String::new(), Instant::now(), 0);
        let start = since;
        while !expected.contains(&last) || beats < SETTLED_BEATS {
            let jobs = self.jobs.iter_mut().map(|job| self.runtime.block_on(describe(&self.simulation, job.as_mut())));
            let current = jobs.collect::<Result<Vec<_>>>()?.join(" ");
            if current != last {
                (last, since, beats) = (current, Instant::now(), 0);
            }
            let has_time = since.elapsed() < STUCK && start.elapsed() < heddle_compat::PATIENCE;
            ensure!(expected.contains(&last) || has_time, "the shares are `{last}`, not one of {expected:?}");
            beats += 1;
            thread::sleep(BEAT);
        }
        Ok(())
    }
}

async fn submit(simulation: &Simulation, job: Job) -> Result<Option<Submitted>> {
    let client = simulation.client(job.user).await?;
    let is_unmanaged = job.master_size.is_none();
    let master = job.master_size.map_or(heddle_model::Master::Unmanaged, simulated::launched_master);
    let place =
        |submission: &mut Submission| (submission.queue, submission.priority) = (Some(job.queue.into()), job.priority);
    let id = match client.submit(master, place).await {
        Err(error) if matches!(error.downcast_ref(), Some(RpcError::Refused(_))) => return Ok(None),
        outcome => outcome?,
    };
    let state = simulated::eventually("the job to be accepted or refused", async || {
        let state = ApplicationState::from(client.report(id).await?.state());
        Ok((state.is_final() || matches!(state, ApplicationState::Accepted | ApplicationState::Running))
            .then_some(state))
    });
    let mut master = None;
    if !state.await?.is_final() && is_unmanaged {
        master.insert(simulation.master(client.master_token(id).await?).await?).register().await?;
    }
    Ok(Some(Submitted { client, id, master, unsent: Some(job.ask) }))
}

/// Lets the job's master take and start its grants, and gives the job's word.
async fn describe(simulation: &Simulation, job: Option<&mut Submitted>) -> Result<String> {
    let Some(job) = job else { return Ok("refused".to_owned()) };
    let report = job.client.report(job.id).await?;
    let containers = match (ApplicationState::from(report.state()), &mut job.master) {
        (ApplicationState::Failed, _) => return Ok("refused".to_owned()),
        (ApplicationState::Killed, _) => return Ok("killed".to_owned()),
        (_, Some(master)) => {
            for container in &master.allocate(AllocateRequest::default()).await?.granted {
                simulation.run_directly(container, None)?;
            }
            master.held.len()
        }
        // Stock YARN says -1 for an application that has no attempt yet.
        (_, None) => report.usage.as_ref().and_then(|usage| usage.used_containers().try_into().ok()).unwrap_or(0),
    };
    Ok(format!("{}={containers}", report.queue()))
}
