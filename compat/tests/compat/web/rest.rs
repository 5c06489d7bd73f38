//! What REST calls do: filters, changes, rights and bad input.

use anyhow::{Context, Result};
use heddle_compat::{Cluster, Product, http, wait_until};
use serde_json::{Value, json};

use super::{API, change, plan, send, submission, submit, three_jobs};

fn names(cluster: &Cluster, query: &str) -> Result<String> {
    let listing = cluster.get(&format!("{API}/apps?{query}"))?;
    let records = listing["apps"]["app"].as_array().into_iter().flatten();
    Ok(records.filter_map(|record| record["name"].as_str()).collect::<Vec<_>>().join(" "))
}

#[test]
fn applications_are_filtered_moved_reprioritized_and_killed() -> Result<()> {
    let cluster = plan(Product::Heddle).start()?;
    let jobs = three_jobs(&cluster, "launched")?;
    let waiting = format!("/apps/{}", jobs.waiting);
    let why = cluster.get(&format!("/heddle/v1{waiting}/why"))?["reasons"][0].take();
    assert_eq!(why["cause"]["kind"], "master-share", "{why}");
    assert_eq!(why["key"], "yarn.scheduler.capacity.root.default.maximum-am-resource-percent");

    assert_eq!(
        send(&cluster, "PUT", &format!("{waiting}/priority"), json!({"priority": "99"}))?.json()?["priority"],
        10
    );
    assert_eq!(send(&cluster, "PUT", &format!("{waiting}/queue"), json!({"queue": "c"}))?.json()?["queue"], "root.b.c");
    wait_until("the moved master", || Ok(cluster.application(&jobs.waiting)?["runningContainers"] == 1))?;
    let timeout = json!({"timeout": {"type": "LIFETIME", "expiryTime": "2099-01-01T01:00:00.000+0100"}});
    let granted = send(&cluster, "PUT", &format!("{waiting}/timeout"), timeout)?.json()?;
    assert_eq!(granted["timeout"]["expiryTime"], "2099-01-01T00:00:00.000+0000");

    for (query, expected) in [
        ("", "failed launched waiting"),
        ("states=failed&states=running,killed", "failed"),
        ("finalStatus=UNDEFINED&limit=1", "waiting"),
        ("queue=b", "waiting"),
        ("queue=root.default&user=ada&applicationTypes=SHELL,spark", "failed launched"),
        ("applicationTags=8,none", "launched"),
        ("name=launched&user=", "launched"),
        ("finishedTimeBegin=1", "failed"),
        ("startedTimeEnd=1", ""),
    ] {
        assert_eq!(names(&cluster, query)?, expected, "{query}");
    }

    let killed =
        send(&cluster, "PUT", &format!("{waiting}/state"), json!({"state": "KILLED", "diagnostics": "too late"}))?;
    assert_eq!(killed.json()?["state"], "KILLED");
    assert!(cluster.application(&jobs.waiting)?["diagnostics"].to_string().contains("too late"));
    Ok(())
}

#[test]
fn a_submission_carries_its_files_environment_and_secrets() -> Result<()> {
    let cluster = plan(Product::Heddle).start()?;
    let file = cluster.scratch.write("a b.txt", "from the file\n")?;
    let modified = file.metadata()?.modified()?.duration_since(std::time::UNIX_EPOCH)?.as_millis().to_string();
    let mut body = submission(&cluster, "full", "cat link; echo $COUNT; grep -ac hidden container_tokens")?;
    let url = format!("file://{}", file.display()).replace(' ', "%20");
    let resource =
        json!({"resource": url, "type": "FILE", "visibility": "APPLICATION", "size": "14", "timestamp": modified});
    body["am-container-spec"]["local-resources"] = json!({"entry": {"key": "link", "value": resource}});
    body["am-container-spec"]["environment"] = json!({"entry": [{"key": "COUNT", "value": 7}]});
    body["am-container-spec"]["credentials"] = json!({"secrets": {"entry": [{"key": "one", "value": "aGlkZGVu"}]}});
    let id = body["application-id"].as_str().context("no id")?.to_owned();
    change(&cluster, "POST", "/apps", body)?;
    cluster.wait_for_state(&id, "FAILED")?;
    assert_eq!(cluster.container_logs(&id, "stdout").trim_end(), "from the file\n7\n1");
    Ok(())
}

#[test]
fn bad_bodies_are_refused_with_their_cause_and_leave_nothing() -> Result<()> {
    let cluster = plan(Product::Heddle).nodes(0).start()?;
    for (field, value, status, cause) in [
        ("application-id", json!("7"), 400, "apps/new-application"),
        ("queue", json!("none"), 400, "none"),
        ("resource", json!({"memory": 99_999_999}), 400, "maximum"),
        ("resource", json!({"memory": "lots"}), 400, "resource.memory"),
        ("am-container-spec", json!({}), 400, "nothing to run"),
        ("reservation-id", json!("reservation_1_1"), 501, "not supported"),
    ] {
        let mut body = submission(&cluster, "bad", "true")?;
        body[field] = value;
        let reply = send(&cluster, "POST", "/apps", body)?;
        assert!(reply.status == status && reply.body.contains(cause), "{field}: {reply:?}");
    }
    assert_eq!(names(&cluster, "")?, "");
    assert_eq!(send(&cluster, "POST", "/reservation/submit", json!({}))?.status, 501);
    Ok(())
}

#[test]
fn with_acls_on_a_stranger_sees_only_the_outline_and_changes_nothing() -> Result<()> {
    let closed = plan(Product::Heddle).yarn("yarn.acl.enable", true).yarn("yarn.admin.acl", "boss");
    let cluster = closed.scheduler("root.acl_administer_queue", " ").nodes(0).start()?;
    let id = submit(&cluster, "private", "true")?;
    let diagnostics = |user: &str| -> Result<Value> {
        let one = cluster.get(&format!("{API}/apps/{id}?user.name={user}"))?["app"]["diagnostics"].take();
        let listed = cluster.get(&format!("{API}/apps?user.name={user}"))?["apps"]["app"][0]["diagnostics"].take();
        Ok(json!([one == "", listed == ""]))
    };
    assert_eq!((diagnostics("ada")?, diagnostics("bob")?), (json!([false, false]), json!([true, true])));
    for path in
        [format!("{API}/apps/{id}/appattempts"), format!("/heddle/v1/apps/{id}/why"), format!("/cluster/app/{id}")]
    {
        assert_eq!(http("GET", &cluster.ports.web, &format!("{path}?user.name=bob"), None)?.status, 403, "{path}");
    }
    let kill = |user| send(&cluster, "PUT", &format!("/apps/{id}/state?user.name={user}"), json!({"state": "KILLED"}));
    assert_eq!(
        send(&cluster, "POST", "/add-node-labels?user.name=ada", json!({"nodeLabelInfo": {"name": "x"}}))?.status,
        403
    );
    assert_eq!((kill("bob")?.status, kill("boss")?.status), (403, 200));
    Ok(())
}

/// YARN-11965 and YARN-11414: stock's totals leave out every labelled partition.
#[test]
fn metrics_show_every_partition_and_agree_with_the_nodes() -> Result<()> {
    let cluster = plan(Product::Heddle).nodes(2).start()?;
    let labelled = cluster.get(&format!("{API}/nodes"))?["nodes"]["node"][0]["id"].take();
    change(&cluster, "POST", "/add-node-labels", json!({"nodeLabelInfo": {"name": "gpu"}}))?;
    change(
        &cluster,
        "POST",
        "/replace-node-to-labels",
        json!({"nodeToLabels": [{"nodeId": labelled, "labels": ["gpu"]}]}),
    )?;
    let resize = format!("/nodes/{}/resource", labelled.as_str().context("no id")?);
    change(&cluster, "POST", &resize, json!({"resource": {"memory": 4096, "vCores": 2}, "overCommitTimeout": -1}))?;
    submit(&cluster, "one", "sleep 600")?;

    let metrics = cluster.get(&format!("{API}/metrics"))?["clusterMetrics"].take();
    let nodes = cluster.get(&format!("{API}/nodes"))?["nodes"]["node"].take();
    let sum = |field: &str| nodes.as_array().into_iter().flatten().filter_map(|node| node[field].as_u64()).sum::<u64>();
    assert_eq!((sum("usedMemoryMB"), sum("availMemoryMB")), (1024, 11_264));
    assert_eq!(
        json!([metrics["allocatedMB"], metrics["availableMB"], metrics["totalMB"]]),
        json!([1024, 11_264, 12_288])
    );
    assert_eq!(metrics["availableVirtualCores"], sum("availableVirtualCores"));
    let partitions = metrics["partitions"].as_array().into_iter().flatten();
    let sizes: Value = partitions
        .map(|one| json!([one["partitionName"], one["total"]["memory"], one["available"]["memory"]]))
        .collect();
    assert_eq!(sizes, json!([["", 8192, 7168], ["gpu", 4096, 4096]]));
    assert_eq!(
        cluster.get(&format!("{API}/label-mappings"))?["labelsToNodes"]["entry"][0]["value"]["nodes"],
        json!([labelled])
    );

    change(&cluster, "POST", "/remove-node-labels?labels=gpu", json!({}))?;
    assert_eq!(cluster.get(&format!("{API}/get-node-to-labels"))?, json!({}));
    Ok(())
}
