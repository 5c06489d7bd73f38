//! What it costs to hold and watch 100 quiet containers of three processes each.

use std::fs;

use anyhow::{Result, ensure};
use heddle_compat::{Product, Run, simulated, wait_until};

use crate::containers::{command, granted, launch_all, with_room_for};
use crate::meter::Processes;
use crate::setup::Setup;
use crate::table::{Figure, Unit, grouped};

/// Makes a file named after its process id in the folder `$1` once its `$2` children are there.
const SLEEPERS: &str = r#"for ((i = 0; i < $2; i++)); do sleep 3600 & done; : >"$1/$$"; wait"#;

pub fn measure(setup: Setup) -> Result<Vec<Figure>> {
    let (containers, unrelated) = setup.size((100, 2000), (10, 100));
    let cluster = with_room_for(setup.plan(), containers).java_option("-Xmx128m").start()?;
    let (script, ready) = (cluster.scratch.write("sleepers", SLEEPERS)?, cluster.folder().join("ready"));
    fs::create_dir(&ready)?;
    let wait_for_scripts = |count| wait_until("the processes to start", || Ok(fs::read_dir(&ready)?.count() == count));

    let launch = command(format!("exec bash {} {} 2", script.display(), ready.display()));
    simulated::run(async { launch_all(&granted(&cluster, containers).await?, &launch).await })?;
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
