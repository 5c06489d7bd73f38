//! Unmodified Flink.

use anyhow::{Context, Result};
use heddle_compat::{Bundle, Plan, Product, Run};

#[test]
fn application_mode_computes_a_sum() -> Result<()> {
    let cluster = Plan::new(Product::under_test()).start()?;
    cluster.compile(Bundle::Flink, "compat/jobs/FlinkSum.java")?;
    let arguments = ["run", "-t", "yarn-application", "-Dyarn.application.name=sum", "-c", "FlinkSum", "job.jar"];
    cluster.flink()?.args(arguments).succeed()?;

    // The client returns as soon as the master is up.
    let id = cluster.find_application("sum")?.context("the job is not listed")?;
    assert_eq!(cluster.wait_for_state(&id, "FINISHED")?["finalStatus"], "SUCCEEDED");
    assert_eq!(cluster.container_logs(&id, "taskmanager.out").trim(), "500500");
    Ok(())
}
