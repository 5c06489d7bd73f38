//! The fault run: two managers, three nodes and three ZooKeeper servers, each on a host of its own, under a steady load
//! and seeded faults. `HEDDLE_FAULTS` says how many faults, and `HEDDLE_FAULT_SEED` which.

mod injury;
mod ledger;
mod load;

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use heddle_compat::{Cluster, Plan, Product, Run, wait_for, wait_until, with_network_rights};
use serde_json::{Value, json};

use self::injury::{Fault, Injuries};
use self::ledger::Ledger;
use self::load::Load;

const NODES: usize = 3;
const NODE_MEGABYTES: usize = 8192;
/// Faults last from no time to twice the timeouts below, so some pass unnoticed and others do not.
const LONGEST_FAULT_MILLISECONDS: u64 = 4500;
const SERVICES: [(&str, &str); 2] = [("eager", "replace"), ("patient", "wait")];

fn setting(name: &str, default: u64) -> Result<u64> {
    std::env::var(name).map_or(Ok(default), |text| text.parse().with_context(|| format!("{name} is not a number")))
}

fn plan() -> Plan {
    let plan = Plan::new(Product::Heddle).nodes(NODES).with_standby(3).on_separate_hosts();
    plan.yarn("yarn.resourcemanager.zk-timeout-ms", 2000)
        .yarn("yarn.nm.liveness-monitor.expiry-interval-ms", 2500)
        .yarn("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", 300)
        .yarn("yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms", 1000)
        .yarn("yarn.resourcemanager.max-completed-applications", 1_000_000)
        .yarn("yarn.nodemanager.resource.memory-mb", NODE_MEGABYTES)
}

#[test]
fn nothing_is_lost_doubled_or_leaked() -> Result<()> {
    with_network_rights("faults::nothing_is_lost_doubled_or_leaked", || {
        let (count, seed) = (setting("HEDDLE_FAULTS", Fault::ALL.len() as u64)?, setting("HEDDLE_FAULT_SEED", 1)?);
        let mut cluster = plan().start()?;
        let ledger = Arc::new(Ledger::new(&cluster)?);
        for (name, on_lost_node) in SERVICES {
            let component = json!({"name": name, "number_of_containers": NODES, "resource": {"cpus": 1, "memory": "128"},
                "launch_command": ledger.instance_command(),
                "configuration": {"properties": {"heddle.on-lost-node": on_lost_node}}});
            cluster
                .scratch
                .write("service.json", json!({"name": name, "version": "1", "components": [component]}).to_string())?;
            persist(&cluster, "service apply service.json")?;
        }
        let load = Load::start(&mut cluster, ledger.clone(), seed);
        injure(&mut cluster, &ledger, count as usize, seed)?;
        load.finish()?;
        ledger.check_jobs()?;
        drain(&mut cluster)?;

        // What is listed from here on has come from ZooKeeper alone.
        cluster.manager.kill()?;
        cluster.standby().daemon.kill()?;
        cluster.spawn_all()?;
        let listing = cluster.ask_leader("/ws/v1/cluster/apps")?;
        let logs = cluster.manager.log() + &cluster.standby().daemon.log();
        eprintln!("{count} faults of seed {seed}: {}", ledger.check(&listing, &logs)?);
        Ok(())
    })
}

/// Injects one or two faults at a time, heals them, and demands a grant before it goes on.
fn injure(cluster: &mut Cluster, ledger: &Ledger, count: usize, seed: u64) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut faults: Vec<_> = Fault::ALL.into_iter().cycle().take(count).collect();
    random.shuffle(&mut faults);
    while !faults.is_empty() {
        cluster.wait_for_leader()?;
        let mut injuries = Injuries::default();
        let (together, length) = (random.usize(1..=2).min(faults.len()), random.u64(..LONGEST_FAULT_MILLISECONDS));
        for fault in faults.split_off(faults.len() - together) {
            let victim = random.usize(..NODES);
            eprintln!("{fault:?} {victim}, in a round of {length} ms; {} to go", faults.len());
            injuries.inflict(cluster, fault, victim)?;
            thread::sleep(Duration::from_millis(length / together as u64));
        }
        injuries.heal(cluster)?;
        let healed_at = Instant::now();
        wait_until("a grant after the faults", || {
            cluster.check_running()?;
            ledger.check_jobs()?;
            Ok(ledger.has_grant_since(healed_at))
        })?;
    }
    Ok(())
}

/// Checks that the services have recovered, and that nothing is left once they and the jobs have ended.
fn drain(cluster: &mut Cluster) -> Result<()> {
    for (name, _) in SERVICES {
        wait_until(&format!("{name} to be stable"), || {
            let status: Value = serde_json::from_str(&persist(cluster, &format!("service status {name} --json"))?)?;
            ensure!(status["summary"]["state"] != "failed", "{status}");
            Ok(status["summary"]["state"] == "stable")
        })?;
        persist(cluster, &format!("service stop {name}"))?;
    }
    let mut left = Value::Null;
    let is_idle = wait_until("all room to return", || {
        left = cluster.ask_leader("/ws/v1/cluster/metrics")?["clusterMetrics"].take();
        let counts = ["appsPending", "appsRunning", "allocatedMB", "reservedMB", "pendingMB", "containersAllocated"];
        Ok(counts.iter().all(|count| left[count] == 0) && left["availableMB"] == NODES * NODE_MEGABYTES)
    });
    is_idle.with_context(|| left.to_string())?;
    let mut left = Vec::new();
    let is_empty = wait_until("all processes to end", || {
        left = cluster
            .nodes
            .iter()
            .flat_map(|node| {
                let processes = node.daemon.host().into_iter().flat_map(|host| host.processes());
                processes.filter(|(id, name)| Some(*id) != node.daemon.id() && name != "heddle-nursery")
            })
            .collect();
        Ok(left.is_empty())
    });
    is_empty.with_context(|| format!("{left:?}"))
}

/// Runs one of Heddle's commands until it succeeds, as a busy machine can move the lead, and returns its output.
fn persist(cluster: &Cluster, words: &str) -> Result<String> {
    wait_for(words, || {
        let outcome = cluster.heddle()?.args(words.split(' ')).finish()?.success();
        Ok(outcome.inspect_err(|error| eprintln!("{error}")).ok().map(|finished| finished.stdout))
    })
}
