//! Unmodified Flink.

use anyhow::{Context, Result};
use heddle_compat::{Bundle, Plan, Product, Run, wait_for};

use crate::web::fetch;

#[test]
fn application_mode_shows_its_pages_and_computes_a_sum() -> Result<()> {
    let cluster = Plan::new(Product::under_test()).start()?;
    cluster.compile(Bundle::Flink, "compat/jobs/FlinkSum.java")?;
    let arguments = ["run", "-t", "yarn-application", "-Dyarn.application.name=sum", "-c", "FlinkSum", "job.jar"];
    cluster.flink()?.args(arguments).arg(cluster.folder().join("release")).succeed()?;

    // The client returns as soon as the master is up.
    let id = cluster.find_application("sum")?.context("the job is not listed")?;
    let page = |path: &str| {
        let mut reply = fetch(&format!("http://{}/proxy/{id}/{path}", cluster.ports.web), &[])?;
        anyhow::Ok(Some(reply.body_mut().read_to_string()?).filter(|_| reply.status() == 200))
    };
    let overview = wait_for("Flink's overview", || page("overview"))?;
    assert!(overview.contains(r#""flink-version":"2.3.0""#), "{overview}");
    let front = page("")?.context("there is no front page")?;
    let script = front.split("<script src=\"").nth(1).and_then(|rest| rest.split('"').next());
    assert!(page(script.with_context(|| front.clone())?)?.is_some_and(|code| code.contains("function")), "{front}");

    cluster.scratch.write("release", "")?;
    assert_eq!(cluster.wait_for_state(&id, "FINISHED")?["finalStatus"], "SUCCEEDED");
    assert_eq!(cluster.container_logs(&id, "taskmanager.out").trim(), "500500");
    Ok(())
}
