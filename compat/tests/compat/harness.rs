//! The harness's own promises.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use anyhow::Result;
use heddle_compat::{Plan, Product, Run, Scratch, with_network_rights};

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

#[test]
fn daemons_run_on_hosts_whose_links_can_be_cut() -> Result<()> {
    with_network_rights("harness::daemons_run_on_hosts_whose_links_can_be_cut", || {
        let cluster = Plan::new(Product::Heddle).nodes(2).on_separate_hosts().start()?;
        assert!(cluster.heddle()?.args(["run", "--", "echo", "hello"]).succeed()?.says("hello"));

        let network = cluster.network.as_ref().expect("the plan asked for one");
        let [_, one, other] = network.hosts() else { panic!("three daemons have three hosts") };
        let listener = other.inside(|| Ok(TcpListener::bind((other.address(), 0))?))?;
        let address = listener.local_addr()?;
        network.cut(one, other)?;
        assert!(one.inside(|| Ok(TcpStream::connect_timeout(&address, Duration::from_millis(200))?)).is_err());
        TcpStream::connect(address)?;
        network.heal(one, other)?;
        assert_eq!(one.inside(|| Ok(TcpStream::connect(address)?))?.local_addr()?.ip(), one.address());
        Ok(())
    })
}
