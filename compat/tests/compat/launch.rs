//! Masters that fail on a real node: what their submitter is told, and how often they are tried.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use heddle_compat::simulated::{self, Simulation};
use heddle_compat::{Cluster, Plan, Product};
use heddle_model::{
    ApplicationState, Ask, LaunchSpec, LocalResource, Master, MasterSpec, Resource, ResourceKind, ResourceUrl,
    Visibility,
};

fn command(line: &str) -> LaunchSpec {
    LaunchSpec { commands: vec![line.to_owned()], ..LaunchSpec::default() }
}

/// A launch that needs `path` as it is now.
fn needing(path: &Path, kind: ResourceKind) -> Result<LaunchSpec> {
    let url = ResourceUrl::parse(&path.to_string_lossy()).context("the path is absolute")?;
    let timestamp = path.metadata()?.modified()?.into();
    let resource = LocalResource { url, size: 0, timestamp, kind, visibility: Visibility::Application, pattern: None };
    Ok(LaunchSpec { resources: [("input".to_owned(), resource)].into(), ..command("true") })
}

/// Submits a master that will fail, and gives the application's diagnostics.
fn failure(cluster: &Cluster, launch: LaunchSpec, maximum_attempts: Option<u32>) -> Result<String> {
    let asks = vec![Ask::anywhere(0, Resource::new(128, 1), 1)];
    simulated::run(async {
        let client = Simulation::new(cluster).client("ann").await?;
        let master = Master::Launched(Arc::new(MasterSpec { asks, launch }));
        let id = client.submit(master, |submission| submission.maximum_attempts = maximum_attempts).await?;
        Ok(client.wait_for_state(id, ApplicationState::Failed).await?.diagnostics().to_owned())
    })
}

fn assert_names(diagnostics: &str, parts: &[&str]) {
    for part in parts {
        assert!(diagnostics.contains(part), "`{part}` is not in: {diagnostics}");
    }
}

#[test]
fn a_failing_master_is_tried_as_often_as_allowed() -> Result<()> {
    let cluster = Plan::new(Product::under_test()).yarn("yarn.resourcemanager.am.max-attempts", 3).start()?;
    for (asked, expected) in [(None, 3), (Some(1), 1), (Some(2), 2), (Some(9), 3)] {
        let runs = cluster.scratch.write("runs", "")?;
        let diagnostics =
            failure(&cluster, command(&format!("echo $CONTAINER_ID >>{}; exit 3", runs.display())), asked)?;
        assert_eq!(fs::read_to_string(runs)?.lines().count(), expected, "asked for {asked:?}: {diagnostics}");
    }
    Ok(())
}

#[test]
fn a_failed_launch_names_the_phase_and_the_file_or_command() -> Result<()> {
    let cluster = Plan::new(Product::Heddle).start()?;

    let removed = cluster.scratch.write("removed.txt", "")?;
    let launch = needing(&removed, ResourceKind::File)?;
    fs::remove_file(&removed)?;
    assert_names(&failure(&cluster, launch, Some(1))?, &["localization", "removed.txt", "No such file"]);

    let damaged = cluster.scratch.write("damaged.zip", "not an archive")?;
    let launch = needing(&damaged, ResourceKind::Archive)?;
    assert_names(&failure(&cluster, launch, Some(1))?, &["localization", "damaged.zip"]);

    let launch = command("no-such-program --flag 2><LOG_DIR>/stderr");
    assert_names(&failure(&cluster, launch, Some(1))?, &["127", "no-such-program --flag", "command not found"]);

    let launch = command("(seq 100000; echo the last | tr a-z A-Z) ><LOG_DIR>/stderr; exit 5");
    let diagnostics = failure(&cluster, launch, Some(1))?;
    assert_names(&diagnostics, &["code 5", "100000\nTHE LAST"]);
    assert!(diagnostics.len() < 20_000, "only the end of the log is quoted");
    Ok(())
}
