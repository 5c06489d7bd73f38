//! What it costs to hold and watch 100 quiet containers of three processes each.

use std::fs;

use anyhow::{Result, ensure};
use heddle_compat::simulated::{self, Simulation};
use heddle_compat::{Cluster, Product, Run, wait_until};
use heddle_model::{Ask, ContainerId, LaunchSpec, Resource};

use crate::meter::Processes;
use crate::setup::Setup;
use crate::table::{Figure, Unit, grouped};

const SIZE: Resource = Resource::new(128, 1);

/// Makes a file named after its process id in the folder `$1` once its `$2` children are there.
const SLEEPERS: &str = r#"for ((i = 0; i < $2; i++)); do sleep 3600 & done; : >"$1/$$"; wait"#;

pub fn measure(setup: Setup) -> Result<Vec<Figure>> {
    let (containers, unrelated) = setup.size((100, 2000), (10, 100));
    let plan = setup.plan().yarn("yarn.nodemanager.resource.memory-mb", 16384).java_option("-Xmx128m");
    let cluster = plan.yarn("yarn.nodemanager.resource.cpu-vcores", 128).start()?;
    let (script, ready) = (cluster.scratch.write("sleepers", SLEEPERS)?, cluster.folder().join("ready"));
    fs::create_dir(&ready)?;
    let wait_for_scripts = |count| wait_until("the processes to start", || Ok(fs::read_dir(&ready)?.count() == count));

    start_containers(&cluster, containers, format!("exec bash {} {} 2", script.display(), ready.display()))?;
    wait_for_scripts(containers)?;
    std::thread::sleep(setup.warm_up());
    let shells = fs::read_dir(&ready)?.map(|file| Ok(file?.file_name().to_string_lossy().parse()?));
    let shells: Vec<i32> = shells.collect::<Result<_>>()?;
    let (manager, node) =
        (Processes::of(&cluster.manager)?, Processes::with_keepers(&cluster.nodes[0].daemon, &shells)?);
    ensure!(setup.product == Product::Stock || node.count() > containers, "the keepers were not all found");
    let alone = node.percent_of_a_core(setup.window())?;
    let megabytes = manager.megabytes()? + node.megabytes()?;

    let _others = cluster.scratch.command("bash").arg(&script).arg(&ready).arg(unrelated.to_string()).start()?;
    wait_for_scripts(containers + 1)?;
    let in_a_crowd = node.percent_of_a_core(setup.window())?;

    let watching = format!("Node CPU while watching {containers} quiet containers");
    let crowded = format!("{watching}, among {} unrelated processes", grouped(unrelated));
    let holding = format!("Memory of both daemons, and Heddle's keepers, with {containers} containers");
    Ok(vec![
        Figure::new(watching, alone, Unit::PercentOfCore).target("50x"),
        Figure::new(crowded, in_a_crowd, Unit::PercentOfCore).target("no growth"),
        Figure::new(holding, megabytes, Unit::Megabytes).target("10x"),
    ])
}

fn start_containers(cluster: &Cluster, count: usize, command: String) -> Result<()> {
    simulated::run(async {
        let mut master = Simulation::new(cluster).client("bench").await?.start_unmanaged(|_| {}).await?;
        master.ask([Ask::anywhere(1, SIZE, count.try_into()?)]).await?;
        master.allocate_until("all containers", |master| master.held.len() == count).await?;
        let launch = LaunchSpec { commands: vec![command], ..LaunchSpec::default() };
        for container in master.held.keys().copied().collect::<Vec<ContainerId>>() {
            master.launch(container, &launch).await?;
        }
        Ok(())
    })
}
