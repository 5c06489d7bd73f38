//! Heddle's scheduler alone, through the example program that its crate provides.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::setup::Setup;
use crate::table::{Figure, Unit};

pub fn measure(setup: Setup) -> Result<Vec<Figure>> {
    let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
    let output = Command::new(env!("CARGO"))
        .args(["run", "--quiet", "--package=heddle-scheduler", "--example=throughput", "--profile", profile, "--"])
        .arg(setup.size("plain", "--short"))
        .current_dir(heddle_compat::repository())
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run cargo")?;
    ensure!(output.status.success(), "the scheduler's example failed");
    let output = String::from_utf8(output.stdout)?;
    let rate = output.lines().last().and_then(|line| line.split_whitespace().find_map(|word| word.parse().ok()));
    let work = setup.size(
        "Containers placed by the scheduler alone: 10,000 nodes, 10,000 applications, 1,000 queues",
        "Containers placed by the scheduler alone, on a small cluster",
    );
    let rate = rate.with_context(|| format!("the scheduler's example printed {output:?}"))?;
    Ok(vec![Figure::new(work, rate, Unit::PerSecond).target("500,000")])
}
