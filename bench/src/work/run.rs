//! Short real containers through `heddle run`, beside the machine's own rate of spawning.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::meter::median_milliseconds;
use crate::setup::Setup;
use crate::table::{Figure, Unit, grouped};

pub fn measure(setup: Setup) -> Result<Vec<Figure>> {
    let (cluster, count) = (setup.plan().start()?, setup.size(1000, 20));
    let (mut bare, mut contained) = (Vec::new(), Vec::new());
    for _ in 0..setup.size(5, 1) {
        let each = format!("seq {count} | xargs --max-procs=8 --max-args=1 true");
        bare.push(time(cluster.scratch.command("sh").args(["-c", &each]))?);
        contained.push(time(cluster.heddle()?.args(["run", "-n", &count.to_string(), "--", "true"]))?);
    }
    let figure = |how, times| {
        let work = format!("{} runs of `true`, {how}", grouped(count));
        Figure::new(work, median_milliseconds(times), Unit::Milliseconds)
    };
    Ok(vec![
        figure("spawned by `xargs`, eight at a time", bare),
        figure("in containers, through `heddle run`", contained).target("4x that"),
    ])
}

fn time(command: &mut Command) -> Result<Duration> {
    let (start, output) = (Instant::now(), command.output()?);
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(start.elapsed())
}
