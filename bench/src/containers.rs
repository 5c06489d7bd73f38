//! Real containers, for the work that measures a node.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use heddle_compat::simulated::{Master, Simulation};
use heddle_compat::{Cluster, Plan, wait_for};
use heddle_model::{Ask, LaunchSpec, Resource};

const MEGABYTES_EACH: u64 = 128;

/// Lets the node hold so many at once.
pub fn with_room_for(plan: Plan, count: usize) -> Plan {
    let room = count.max(64) as u64;
    plan.yarn("yarn.nodemanager.resource.memory-mb", room * MEGABYTES_EACH)
        .yarn("yarn.nodemanager.resource.cpu-vcores", room)
}

/// The master of a new application, which has been granted so many.
pub async fn granted(cluster: &Cluster, count: usize) -> Result<Master> {
    let mut master = Simulation::new(cluster).client("bench").await?.start_unmanaged(|_| {}).await?;
    master.ask([Ask::anywhere(1, Resource::new(MEGABYTES_EACH, 1), count.try_into()?)]).await?;
    master.allocate_until("all containers", |master| master.held.len() == count).await?;
    Ok(master)
}

pub async fn launch_all(master: &Master, launch: &LaunchSpec) -> Result<()> {
    for id in master.held.keys() {
        master.launch(*id, launch).await?;
    }
    Ok(())
}

pub fn command(text: String) -> LaunchSpec {
    LaunchSpec { commands: vec![text], ..LaunchSpec::default() }
}

/// A launch whose one command writes the time into `file`.
pub fn stamping(file: &Path) -> LaunchSpec {
    command(format!("date +%s%N >{}", file.display()))
}

/// Waits for the time that a [`stamping`] launch writes, and says how long after `start` that was.
pub fn time_until_stamp(start: SystemTime, file: &Path) -> Result<Duration> {
    let read = || Ok(fs::read_to_string(file).ok().and_then(|text| text.strip_suffix('\n')?.parse().ok()));
    let stamp = SystemTime::UNIX_EPOCH + Duration::from_nanos(wait_for("the container's command", read)?);
    Ok(stamp.duration_since(start).unwrap_or_default())
}
