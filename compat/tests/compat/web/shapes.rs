//! Stock YARN and Heddle are asked the same questions after the same jobs, and must answer in the same shapes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use heddle_compat::{Product, http, wait_until};
use serde_json::{Value, json};

use super::{API, change, fetch, plan, three_jobs};

/// Stock's fields that Heddle leaves out. `docs/rest.md` lists them.
const LEFT_OUT: [&str; 27] = [
    "preemptedMemorySeconds",
    "preemptedVcoreSeconds",
    "resourceRequests",
    "blacklistedNodes",
    "nodesBlacklistedBySystem",
    "exportPorts",
    "exposedPorts",
    "memUtilization",
    "cpuUtilization",
    "allocationTags",
    "nodeAttributesInfo",
    "rmSchedulerBusyPercent",
    "containerAssignedPerSecond",
    "rmEventQueueSize",
    "schedulerEventQueueSize",
    "health",
    "queueCapacityVectorInfo",
    "hideReservationQueues",
    "autoCreateChildQueueEnabled",
    "autoCreationEligibility",
    "leafQueueTemplate",
    "autoQueueTemplateProperties",
    "autoQueueParentTemplateProperties",
    "autoQueueLeafTemplateProperties",
    "user.resources",
    "resourceInfo.resourceUsagesByPartition.amLimit",
    "resourceInfo.resourceUsagesByPartition.userAmLimit",
];

/// Fields whose values must be equal too, wherever they appear.
const SAME_VALUE: [&str; 24] = [
    "user",
    "name",
    "queue",
    "state",
    "finalStatus",
    "applicationType",
    "applicationTags",
    "trackingUI",
    "allocatedMB",
    "runningContainers",
    "appAttemptState",
    "containerState",
    "queuePath",
    "capacity",
    "absoluteCapacity",
    "maxCapacity",
    "absoluteUsedCapacity",
    "numApplications",
    "usedMemoryMB",
    "availMemoryMB",
    "totalMB",
    "activeNodes",
    "appsFailed",
    "count",
];

/// Each field's place and type, with its value where that must match.
fn outline(value: &Value, place: &str, into: &mut BTreeSet<String>) {
    let is_named = |name: &&str| place.ends_with(&format!(".{name}"));
    if LEFT_OUT.iter().any(is_named) {
        return;
    }
    let kind = match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, field)| outline(field, &format!("{place}.{name}"), into));
            "object".to_owned()
        }
        Value::Array(items) => {
            items.iter().for_each(|item| outline(item, place, into));
            "list".to_owned()
        }
        _ if SAME_VALUE.iter().any(is_named) && !place.starts_with("node ") => value.to_string(),
        Value::Number(number) => if number.is_f64() { "fraction" } else { "integer" }.to_owned(),
        Value::String(_) => "text".to_owned(),
        Value::Bool(_) | Value::Null => if value.is_null() { "null" } else { "flag" }.to_owned(),
    };
    into.insert(format!("{place}: {kind}"));
}

const QUESTIONS: [&str; 30] = [
    "",
    "/info",
    "/userinfo",
    "/metrics",
    "/scheduler",
    "/appstatistics?applicationTypes=shell",
    "/apps/",
    "/apps?states=failed,killed&user=ada&applicationTags=nightly&limit=5",
    "/apps?user=nobody",
    "/apps/LAUNCHED",
    "/apps/FAILED",
    "/apps/WAITING",
    "/apps/LAUNCHED/state",
    "/apps/LAUNCHED/queue",
    "/apps/LAUNCHED/priority",
    "/apps/LAUNCHED/timeouts",
    "/apps/LAUNCHED/timeouts/LIFETIME",
    "/apps/LAUNCHED/appattempts",
    "/apps/LAUNCHED/appattempts/ATTEMPT/containers",
    "/apps/LAUNCHED/appattempts/ATTEMPT/containers/CONTAINER",
    "/nodes",
    "/nodes?states=LOST",
    "/get-node-labels",
    "/get-node-to-labels",
    "/apps/application_1_0001",
    "/apps/x",
    "/apps?states=bad",
    "/apps?limit=0",
    "/apps?queue=none",
    "/nodes/none:1",
];

const NODE_QUESTIONS: [&str; 5] =
    ["/info", "/apps/LAUNCHED", "/containers", "/containers/CONTAINER", "/containers/CONTAINER/logs"];

fn answers(product: Product) -> Result<BTreeSet<String>> {
    let mut cluster = plan(product).prepare()?;
    let labels = format!("file://{}/labels", cluster.folder().display());
    cluster.configure(|site| site.yarn("yarn.node-labels.fs-store.root-dir", labels))?;
    cluster.spawn_all()?;
    cluster.wait_until_ready()?;
    change(&cluster, "POST", "/add-node-labels", json!({"nodeLabelInfo": [{"name": "gpu", "exclusivity": false}]}))?;
    change(&cluster, "POST", "/nodes/127.0.0.9:1/replace-labels?labels=gpu", json!({}))?;
    let jobs = three_jobs(&cluster, "launched")?;
    let names =
        BTreeMap::from(
            [
                ("ATTEMPT", jobs.launched.replace("application", "appattempt") + "_000001"),
                (
                    "CONTAINER",
                    cluster.get(&format!("{API}/apps/{}/appattempts", jobs.launched))?["appAttempts"]["appAttempt"][0]
                        ["containerId"]
                        .as_str()
                        .unwrap_or_default()
                        .to_owned(),
                ),
                ("FAILED", jobs.failed),
                ("LAUNCHED", jobs.launched),
                ("WAITING", jobs.waiting),
            ],
        );
    let filled = |question: &str| names.iter().fold(question.to_owned(), |path, (name, id)| path.replace(name, id));
    let containers = filled(&format!("{API}/apps/LAUNCHED/appattempts/ATTEMPT/containers"));
    wait_until("the node's report", || Ok(cluster.get(&containers)?["container"][0]["containerState"] == "RUNNING"))?;

    let of_manager = QUESTIONS.map(|question| ("manager", &cluster.ports.web, API, question));
    let of_node = NODE_QUESTIONS.map(|question| ("node", &cluster.nodes[0].web, "/ws/v1/node", question));
    let mut answers = BTreeSet::new();
    for (daemon, port, api, question) in of_manager.into_iter().chain(of_node) {
        let (path, place) = (format!("{api}{}", filled(question)), format!("{daemon} {question} "));
        let reply = http("GET", port, &path, None)?;
        answers.insert(format!("{place}status {}", reply.status));
        outline(&serde_json::from_str(&reply.body)?, &place, &mut answers);
        let xml =
            fetch(&format!("http://{port}{path}"), &[("Accept", "application/xml")])?.body_mut().read_to_string()?;
        let root = xml.split('<').nth(2).and_then(|tag| tag.split(['>', '/']).next());
        answers.insert(format!("{place}XML root {root:?}"));
    }
    Ok(answers)
}

#[test]
fn every_field_of_stocks_answers_is_in_heddles_with_the_same_type() -> Result<()> {
    let ours = answers(Product::Heddle)?;
    let theirs = answers(Product::Stock)?;
    assert!(theirs.len() > 1000, "only {} fields were compared", theirs.len());
    let missing: Vec<_> = theirs.difference(&ours).map(String::as_str).collect();
    assert!(missing.is_empty(), "stock has:\n{}", missing.join("\n"));
    Ok(())
}
