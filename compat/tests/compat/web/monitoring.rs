//! What monitoring systems read.

use anyhow::Result;
use heddle_compat::Product;
use serde_json::json;

use super::{fetch, plan, text, three_jobs};

#[test]
fn series_beans_and_configuration_describe_the_cluster() -> Result<()> {
    let cluster = plan(Product::Heddle).site(|site| site.core("fs.s3a.secret.key", "swordfish")).start()?;
    three_jobs(&cluster, "launched")?;
    assert_eq!([text(&cluster, "/health")?, text(&cluster, "/ready")?], ["ok\n", "ok\n"]);

    let series = text(&cluster, "/metrics")?;
    for line in [
        r#"heddle_applications_ended_total{state="FAILED"} 1"#,
        r#"heddle_nodes{state="RUNNING"} 1"#,
        r#"heddle_queue_memory_bytes{queue="root.default",partition="",kind="allocated"} 1073741824"#,
        r#"heddle_waiting_containers{queue="root.default",partition="",reason="master-share"} 1"#,
    ] {
        assert!(series.lines().any(|one| one == line), "no {line} in:\n{series}");
    }

    let beans = cluster.get("/jmx?qry=Hadoop:service=ResourceManager,name=QueueMetrics,q0=root")?["beans"].take();
    let root = &beans[0];
    assert_eq!(
        json!([root["AllocatedMB"], root["AvailableMB"], root["AppsPending"], root["AppsFailed"], beans[1]]),
        json!([1024, 7168, 2, 1, null])
    );
    let counters = cluster.get("/heddle/v1/queues")?["counters"].take();
    assert_eq!(counters["root.default"]["applications_failed"], 1);
    for (queue, expected) in [("default", [3, 1, 2]), ("b", [0, 0, 0])] {
        let beans =
            cluster.get(&format!("/jmx?qry=Hadoop:service=ResourceManager,name=QueueMetrics,q0=root,q1={queue}"))?;
        let counts =
            ["AppsSubmitted", "AppsFailed", "AggregateContainersAllocated"].map(|name| &beans["beans"][0][name]);
        assert_eq!(json!(counts), json!(expected), "{queue}");
    }
    assert_eq!(
        cluster.get("/jmx?get=Hadoop:service=ResourceManager,name=ClusterMetrics::NumActiveNMs")?["beans"][0]["NumActiveNMs"],
        1
    );

    assert_eq!(cluster.get("/conf?name=yarn.node-labels.enabled")?["property"]["value"], "true");
    let xml = fetch(&format!("http://{}/conf", cluster.ports.web), &[])?.body_mut().read_to_string()?;
    assert!(xml.contains("<name>fs.s3a.secret.key</name>") && !xml.contains("swordfish"), "{xml}");
    Ok(())
}
