//! Request bodies in XML, as YARN's manual writes them.

use anyhow::{Context, Result};
use heddle_compat::{Cluster, Product, Reply, wait_until};
use serde_json::json;

use super::{API, plan, send};

fn send_xml(cluster: &Cluster, method: &str, path: &str, body: &str) -> Result<Reply> {
    let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
    let request = ureq::http::Request::builder().method(method).uri(format!("http://{}{API}{path}", cluster.ports.web));
    let mut response = agent.run(request.header("Content-Type", "application/xml; charset=UTF-8").body(body)?)?;
    Ok(Reply { status: response.status().as_u16(), body: response.body_mut().read_to_string()? })
}

#[test]
fn an_application_is_submitted_changed_and_killed_in_xml() -> Result<()> {
    let cluster = plan(Product::Heddle).start()?;
    let id = send(&cluster, "POST", "/apps/new-application", json!({}))?.json()?["application-id"].take();
    let id = id.as_str().context("no id")?;
    let submission = format!(
        r#"<?xml version="1.0" encoding="UTF-8" standalone="yes"?>
        <application-submission-context>
          <application-id>{id}</application-id> <application-name>007</application-name> <queue/>
          <am-container-spec>
            <local-resources/>
            <environment><entry><key>A</key><value>a &amp; b</value></entry><entry><key>B</key><value/></entry></environment>
            <commands><command>printenv A B &gt;&lt;LOG_DIR&gt;/stdout; sleep 600</command></commands>
            <credentials> <tokens/> <secrets/> </credentials>
          </am-container-spec>
          <unmanaged-AM>false</unmanaged-AM> <resource><memory>1024</memory><vCores>1</vCores></resource>
          <application-tags><tag>one</tag></application-tags>
        </application-submission-context>"#
    );
    let refused = send_xml(&cluster, "POST", "/apps", &submission.replace("1024", "lots"))?;
    assert!(refused.status == 400 && refused.body.contains("resource.memory"), "{refused:?}");
    assert_eq!(send_xml(&cluster, "POST", "/apps", &submission)?.status, 202);
    wait_until("the master's output", || Ok(cluster.container_logs(id, "stdout") == "a & b\n\n"))?;

    for (part, body) in [
        ("priority", "<applicationpriority><priority>8</priority></applicationpriority>"),
        ("queue", "<appqueue><queue>c</queue></appqueue>"),
        ("timeout", "<timeout><type>LIFETIME</type><expiryTime>2099-01-01T00:00:00.000+0000</expiryTime></timeout>"),
        ("state", "<appstate><state>KILLED</state></appstate>"),
    ] {
        send_xml(&cluster, "PUT", &format!("/apps/{id}/{part}"), body)?.json()?;
    }
    let record = cluster.application(id)?;
    let fields = ["name", "applicationTags", "priority", "queue", "state"].map(|field| &record[field]);
    assert_eq!(json!(fields), json!(["007", "one", 8, "root.b.c", "KILLED"]));
    Ok(())
}
