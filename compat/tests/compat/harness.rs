//! The harness's own promises.

use std::fs;

use anyhow::Result;
use heddle_compat::{Plan, Product, Run, Scratch};

#[test]
fn dropping_the_folder_ends_a_process_that_left_its_session() -> Result<()> {
    let scratch = Scratch::new()?;
    let folder = scratch.path().to_owned();
    let started = scratch.command("sh").args(["-c", "cd /; setsid sleep 600 & echo $!"]).succeed()?;
    let command_line = format!("/proc/{}/cmdline", started.stdout.trim());
    heddle_compat::wait_until("sleep to start", || Ok(fs::read(&command_line)?.starts_with(b"sleep")))?;

    drop(scratch);

    // A process that has ended, reaped or not, has no command line.
    assert_eq!(fs::read(&command_line).unwrap_or_default(), b"");
    assert!(!folder.exists());
    Ok(())
}

#[test]
fn stock_yarn_runs_a_job_under_the_harness() -> Result<()> {
    let cluster = Plan::new(Product::Stock).start()?;
    cluster.distributed_shell("greeting", 1, "echo hello")?.succeed()?;
    let id = cluster.find_application("greeting")?.expect("the job was submitted");
    assert_eq!(cluster.container_logs(&id, "stdout"), "hello\n");
    Ok(())
}
