//! Real Prometheus on both daemons, with the rules and the dashboard in `examples`.

use std::fs::{self, File};

use anyhow::{Context, Result};
use heddle_compat::{Port, Product, Run, http, repository, wait_for, wait_until};
use heddle_model::escaped;
use serde_json::{Value, json};

use super::{plan, three_jobs};

#[test]
fn prometheus_scrapes_both_daemons_and_answers_the_rules_and_the_dashboard() -> Result<()> {
    let mut cluster = plan(Product::Heddle).prepare()?;
    cluster.nodes[0].daemon.spawn()?;
    let alone = wait_for("the node to listen", || Ok(http("GET", &cluster.nodes[0].web, "/ready", None).ok()))?;
    assert!(alone.status == 503 && alone.body.contains("has not registered"), "{alone:?}");
    cluster.restart_stopped()?;
    three_jobs(&cluster, "launched")?;
    let (manager, node) = (&cluster.ports.web, &cluster.nodes[0].web);
    let mut exposed = String::new();
    for daemon in [manager, node] {
        wait_until("the daemon to be ready", || Ok(http("GET", daemon, "/ready", None)?.status == 200))?;
        let series = http("GET", daemon, "/metrics", None)?.body;
        let file = File::open(cluster.scratch.write("series", &series)?)?;
        cluster.scratch.command("promtool").args(["check", "metrics"]).stdin(file).succeed()?;
        exposed += &series;
    }
    let rules = fs::read_to_string(repository().join("examples/prometheus/alerts.yml"))?;
    let words = rules.split(|character: char| !character.is_ascii_lowercase() && character != '_');
    for name in words.filter(|word| word.starts_with("heddle_")) {
        assert!(exposed.lines().any(|line| line.split([' ', '{']).next() == Some(name)), "no daemon has {name}");
    }

    let example = fs::read_to_string(repository().join("examples/prometheus/prometheus.yml"))?;
    let settings =
        example.replace("manager:8088", &manager.to_string()).replace("worker1:8042, worker2:8042", &node.to_string());
    cluster.scratch.write("prometheus.yml", settings.replace("15s", "1s"))?;
    cluster.scratch.write("alerts.yml", rules)?;
    cluster.scratch.command("promtool").args(["check", "config", "prometheus.yml"]).succeed()?;
    let port = Port::free()?;
    let mut prometheus = cluster.scratch.command("prometheus");
    prometheus.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        &format!("--web.listen-address={port}"),
    ]);
    let mut prometheus = prometheus.start()?;
    wait_until("Prometheus to start", || {
        prometheus.check_running().map(|()| http("GET", &port, "/-/ready", None).is_ok_and(|reply| reply.status == 200))
    })?;
    let await_result = |query: &str| {
        wait_until(query, || {
            let answer = http("GET", &port, &format!("/api/v1/query?query={}", escaped(query)), None)?.json()?;
            Ok(answer["data"]["result"] != json!([]))
        })
    };
    await_result("count(up == 1) == 2")?;
    await_result(r#"heddle_manager_latency_seconds_count{operation="submit"} == 3"#)?;
    await_result(r#"heddle_node_latency_seconds_count{operation="launch"} == 2"#)?;

    let dashboard: Value = serde_json::from_slice(&fs::read(repository().join("examples/grafana/dashboard.json"))?)?;
    for panel in dashboard["panels"].as_array().context("no panels")? {
        for target in panel["targets"].as_array().context("a panel has no queries")? {
            await_result(&target["expr"].as_str().context("no query")?.replace("$__rate_interval", "5m"))?;
        }
    }

    cluster.nodes[0].daemon.kill()?;
    await_result(r#"ALERTS{alertname="HeddleDaemonDown", job="heddle-node"}"#)
}
