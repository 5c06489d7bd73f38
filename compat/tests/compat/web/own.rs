//! `/heddle/v1`: the stream of events, and the OpenAPI description against real requests and replies.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};

use anyhow::{Context, Result};
use heddle_compat::{Cluster, Product, Run, http};
use serde_json::{Value, json};

use super::{change, fetch, plan, submit, three_jobs};

fn lines(cluster: &Cluster, path: &str) -> Result<impl Iterator<Item = Value> + use<>> {
    let body = fetch(&format!("http://{}/heddle/v1{path}", cluster.ports.web), &[])?.into_body().into_reader();
    Ok(BufReader::new(body).lines().map_while(|line| serde_json::from_str(&line.ok()?).ok()))
}

/// Each event as its kind and state, up to the reader's catching up.
fn backlog(cluster: &Cluster, query: &str) -> Result<Vec<String>> {
    let events = lines(cluster, &format!("/events?{query}"))?.take_while(|event| event["kind"] != "current");
    let in_words = |event: Value| {
        [&event["kind"], &event["state"]].into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
    };
    Ok(events.map(in_words).collect())
}

#[test]
fn events_come_as_they_happen_to_those_who_may_view_them() -> Result<()> {
    let plan = plan(Product::Heddle).yarn("yarn.acl.enable", true).yarn("yarn.admin.acl", "boss");
    let cluster = plan.scheduler("root.acl_administer_queue", " ").start()?;
    let mut events = lines(&cluster, "/events?user.name=ada")?;
    assert_eq!(events.next().context("no greeting")?["kind"], "current");
    let mut next = || events.find(|event| event["kind"] != "current").context("the stream ended");
    let id = submit(&cluster, "two\nlines", "sleep 600")?;
    let accepted = next()?;
    assert_eq!(json!([accepted["id"], accepted["name"], accepted["state"]]), json!([id, "two\nlines", "ACCEPTED"]));
    change(&cluster, "PUT", &format!("/apps/{id}/state"), json!({"state": "KILLED"}))?;
    assert_eq!(next()?["state"], "KILLED");

    assert_eq!(backlog(&cluster, &format!("user.name=boss&after={}", accepted["number"]))?, ["application KILLED"]);
    assert_eq!(backlog(&cluster, "user.name=bob&after=0")?, ["missed", "node RUNNING"]);
    Ok(())
}

#[test]
fn every_operation_in_the_description_takes_and_gives_what_it_says() -> Result<()> {
    let cluster = plan(Product::Heddle).start()?;
    let waiting = three_jobs(&cluster, "launched")?.waiting;
    let description = cluster.get("/heddle/v1/openapi.json")?;
    let (mut schemas, mut values) = (Vec::new(), Vec::new());
    // These two need several managers, and are left to the tests of failover.
    let mut tried = BTreeSet::from(["GET /leader", "POST /failover"].map(str::to_owned));
    // A stream stays open to the end, since closing a run's would end the run.
    let mut streams = Vec::new();
    let mut call =
        |method: &str, pattern: &str, id: &str, body: Option<Value>| -> Result<Value> {
            let (path, pattern) =
                (pattern.replace("{id}", id).replace("{name}", id), pattern.split('?').next().unwrap_or_default());
            let operation = &description["paths"][format!("/heddle/v1{pattern}")][method.to_lowercase()];
            assert!(operation.is_object() && tried.insert(format!("{method} {pattern}")), "{method} {pattern}");
            let content = &operation["responses"]["200"]["content"];
            let (schema, reply) = if let Some(stream) = content.get("application/x-ndjson") {
                let mut events = lines(&cluster, &path)?;
                let some = Value::from_iter(events.by_ref().take(2));
                streams.push(events);
                (json!({"items": stream["schema"], "minItems": 2}), some)
            } else {
                let reply = http(method, &cluster.ports.web, &format!("/heddle/v1{path}"), body.as_ref())?;
                match content.get("application/json") {
                    None if reply.status == 200 => (json!({"const": ""}), reply.body.into()),
                    json => (json.with_context(|| format!("{reply:?}"))?["schema"].clone(), reply.json()?),
                }
            };
            schemas.extend([schema].into_iter().chain(
                body.as_ref().map(|_| operation["requestBody"]["content"]["application/json"]["schema"].clone()),
            ));
            values.extend([reply.clone()].into_iter().chain(body));
            Ok(reply)
        };
    let worker = json!({"name": "worker", "number_of_containers": 1, "launch_command": "sleep 600", "resource": {"memory": "128"}, "configuration": {"env": {"A": "b"}}});
    let spec = json!({"name": "sleeper", "version": "1", "queue": "c", "components": [worker]});
    call("POST", "/services/{name}", "sleeper", Some(json!({"apply": spec})))?;
    call("POST", "/services/{name}/plan", "sleeper", Some(spec))?;
    for path in ["/services/{name}/progress", "/services/{name}", "/services"] {
        call("GET", path, "sleeper", None)?;
    }
    for path in ["/queues", "/apps/find?text=waiting", "/apps/{id}/why", "/apps/{id}/logs", "/events?after=0"] {
        call("GET", path, &waiting, None)?;
    }
    let request = json!({"name": "run", "arguments": ["sleep", "600"], "count": 1, "queue": "c", "size": {"memory_mb": 128, "vcores": 1}});
    let run = call("POST", "/runs", "", Some(request))?;
    call("GET", "/runs/{id}/events", run.as_str().context("no id")?, None)?;
    call("DELETE", "/runs/{id}", run.as_str().context("no id")?, None)?;
    let paths = description["paths"].as_object().context("no paths")?.values();
    assert_eq!(tried.len(), paths.filter_map(Value::as_object).map(|methods| methods.len()).sum::<usize>());

    let dialect = "https://json-schema.org/draft/2020-12/schema";
    let schema = json!({"$schema": dialect, "components": description["components"], "prefixItems": schemas});
    cluster.scratch.write("schema.json", schema.to_string())?;
    cluster.scratch.write("values.json", Value::from(values).to_string())?;
    cluster.scratch.command("jsonschema").args(["-i", "values.json", "schema.json"]).succeed().map(drop)
}
