//! Whether memory, open files and the store stay flat while applications, containers and services come and go.

use std::time::{Duration, Instant};

use anyhow::Result;
use heddle_compat::simulated::{self, Simulation};
use heddle_compat::{Cluster, Run};
use heddle_model::{Ask, FinalStatus, Resource};

use crate::meter::Processes;
use crate::setup::Setup;
use crate::table::{Figure, Unit, grouped};

const ROUND: Duration = Duration::from_secs(1);
const APPLICATIONS_IN_A_ROUND: u64 = 10;
const SERVICE: &str = r#"{"name": "churn", "version": "1", "components": [{"name": "sleeper",
    "number_of_containers": 2, "launch_command": "sleep 600", "resource": {"cpus": 1, "memory": "128"}}]}"#;

pub fn measure(setup: Setup) -> Result<Vec<Figure>> {
    // A node remembers an application for as long as it keeps its logs, which by default is longer than this run.
    let cluster = setup.plan().yarn("yarn.nodemanager.log.retain-seconds", 60).start()?;
    cluster.scratch.write("service.json", SERVICE)?;
    let (start, mut figures, mut rounds) = (Instant::now(), Vec::new(), 0);
    for seconds in setup.size([600, 1800, 3600], [1, 2, 3]) {
        while start.elapsed().as_secs() < seconds {
            round(&cluster, rounds)?;
            rounds += 1;
            std::thread::sleep((ROUND * rounds).saturating_sub(start.elapsed()));
        }
        eprintln!("        {} rounds after {seconds} s", grouped(rounds.into()));
        let figure = |what: &str, value, unit| {
            Figure::new(format!("{what} after {seconds} s of churn"), value, unit).target("flat")
        };
        for (name, daemon) in [("Manager", &cluster.manager), ("Node", &cluster.nodes[0].daemon)] {
            let process = Processes::of(daemon)?;
            figures.push(figure(&format!("{name} memory"), process.megabytes()?, Unit::Megabytes));
            figures.push(figure(&format!("{name}'s open files"), process.open_files()? as f64, Unit::Count));
        }
        let files = cluster.folder().join("manager/state/manager").read_dir()?;
        let bytes = files.map(|file| Ok(file?.metadata()?.len())).sum::<Result<u64>>()?;
        figures.push(figure("The store", bytes as f64 / f64::from(1 << 20), Unit::Megabytes));
    }
    Ok(figures)
}

fn round(cluster: &Cluster, number: u32) -> Result<()> {
    simulated::run(async {
        let client = Simulation::new(cluster).client(&format!("user{number}")).await?;
        for _ in 0..APPLICATIONS_IN_A_ROUND {
            let mut master = client.start_unmanaged(|_| {}).await?;
            master.ask([Ask::anywhere(number.cast_signed(), Resource::new(128, 1), 20)]).await?;
            master.finish(FinalStatus::Succeeded).await?;
        }
        Ok(())
    })?;
    let service: &[&str] = match number % 3 {
        0 => &["service", "apply", "service.json"],
        1 => &["service", "flex", "churn", "sleeper", "+1"],
        _ => &["service", "destroy", "churn"],
    };
    [&["run", "-n", "2", "--", "echo", "hello"], &["apps"][..], service]
        .into_iter()
        .try_for_each(|words| cluster.heddle()?.args(words).succeed().map(drop))
}
