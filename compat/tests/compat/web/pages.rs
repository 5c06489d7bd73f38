//! The operator's pages.

use anyhow::{Context, Result};
use heddle_compat::{Product, http};
use serde_json::json;

use super::{API, fetch, plan, text, three_jobs};

#[test]
fn pages_say_what_waits_and_keep_users_text_as_text() -> Result<()> {
    let cluster = plan(Product::Heddle).start()?;
    let jobs = three_jobs(&cluster, "<blink>\"x\"")?;
    let node = cluster.get(&format!("{API}/nodes"))?["nodes"]["node"][0]["id"].take();
    for (path, expected) in [
        ("/cluster".to_owned(), "root.default.maximum-am-resource-percent"),
        ("/cluster/apps?search=%3CBLINK%3E".to_owned(), "&lt;blink&gt;&quot;x&quot;</a>"),
        ("/cluster/apps?queue=root.b&page=18446744073709551615".to_owned(), "None."),
        (format!("/cluster/app/{}", jobs.launched), "%2Fnode%2Fcontainerlogs%2F"),
        (format!("/cluster/app/{}", jobs.waiting), "Why it waits"),
        (format!("/cluster/app/{}", jobs.failed), "broken"),
        ("/cluster/scheduler".to_owned(), "queue=root.b.c"),
        ("/cluster/nodes".to_owned(), "1 GB of 8 GB"),
        (format!("/cluster/node/{}", node.as_str().context("no node")?), "01_000001"),
    ] {
        let page = text(&cluster, &path)?;
        assert!(page.contains(expected) && !page.contains("<blink>"), "{path}: {page}");
    }
    // Without a page of its own, an application's tracking URL leads to the manager's.
    for bookmark in ["/".to_owned(), "/cluster/apps/FAILED".to_owned(), format!("/proxy/{}/", jobs.failed)] {
        assert_eq!(fetch(&format!("http://{}{bookmark}", cluster.ports.web), &[])?.status(), 200, "{bookmark}");
    }
    assert_eq!(http("GET", &cluster.ports.web, "/cluster/app/application_1_1", None)?.status, 404);
    assert_eq!(http("POST", &cluster.ports.web, &format!("/cluster/app/{}/kill", jobs.waiting), None)?.status, 303);
    assert_eq!(cluster.application(&jobs.waiting)?["state"], "KILLED");
    Ok(())
}

#[test]
fn only_those_who_may_see_a_service_or_drain_a_node_can() -> Result<()> {
    let cluster = plan(Product::Heddle).yarn("yarn.admin.acl", "boss").start()?;
    let worker = json!({"name": "worker", "number_of_containers": 1, "launch_command": "sleep 600", "resource": {"cpus": 1, "memory": "128"}});
    let spec = json!({"name": "sleeper", "version": "1", "components": [worker]});
    http("POST", &cluster.ports.web, "/app/v1/services?user.name=ada", Some(&spec))?.json()?;
    let path = "/cluster/service/ada/sleeper";
    assert!(text(&cluster, "/cluster/services?user.name=ada")?.contains(path));
    assert!(!text(&cluster, "/cluster/services?user.name=bob")?.contains(path));
    let post = |path: String| http("POST", &cluster.ports.web, &path, None).map(|reply| reply.status);
    let flex = |user| post(format!("{path}/flex?component=worker&user.name={user}"));
    assert_eq!((flex("bob")?, flex("ada")?), (403, 400));

    let node = format!("/cluster/node/{}", cluster.nodes[0].port);
    let drain = |user| post(format!("{node}/drain?user.name={user}"));
    assert_eq!((drain("ada")?, drain("boss")?), (403, 303));
    for page in ["%40localhost", "/node%0D%0Ax:y"] {
        assert_eq!(http("GET", &cluster.ports.web, &format!("{node}/visit?page={page}"), None)?.status, 400);
    }
    Ok(())
}
