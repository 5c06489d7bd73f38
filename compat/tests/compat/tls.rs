//! HTTPS, with the stores that Java's `keytool` makes, and with Hadoop's own clients.

use std::path::Path;

use anyhow::{Context, Result};
use heddle_compat::{Cluster, Finished, Plan, Product, Run, Site, wait_until};

/// It would pass for a template's marker in any other key.
const PASSWORD: &str = "open{sesame}";

fn keytool(cluster: &Cluster, words: &str) -> Result<()> {
    let mut command = cluster.scratch.command("keytool");
    command.args(["-J-XX:TieredStopAtLevel=1", "-noprompt", "-storepass", PASSWORD]);
    command.args(words.split(' ')).succeed().map(drop)
}

/// Makes `NAME.store`, with a key and its self-signed certificate, and `NAME.pem` with only the certificate.
fn make_key(cluster: &Cluster, name: &str, options: &str) -> Result<()> {
    let identity = "-dname CN=localhost -ext san=dns:localhost,ip:127.0.0.1";
    keytool(cluster, &format!("-genkeypair -keystore {name}.store -alias {name} {identity} {options}"))?;
    keytool(cluster, &format!("-exportcert -rfc -keystore {name}.store -alias {name} -file {name}.pem"))
}

fn use_stores<'a>(site: &'a mut Site, key_store: &Path, trust_store: &Path) -> &'a mut Site {
    for (file, side) in [("ssl-server.xml", "server"), ("ssl-client.xml", "client")] {
        for (kind, path) in [("keystore", key_store), ("truststore", trust_store)] {
            site.set(file, &format!("ssl.{side}.{kind}.location"), path.display());
            site.set(file, &format!("ssl.{side}.{kind}.password"), PASSWORD);
        }
    }
    site
}

/// Has the shuffle speak TLS and demand a certificate. Every party shows, and trusts, the same one.
pub fn protect_shuffle(cluster: &mut Cluster) -> Result<()> {
    make_key(cluster, "shuffle", "-keyalg RSA -storetype PKCS12")?;
    let store = cluster.folder().join("shuffle.store");
    cluster.configure(|site| {
        use_stores(site, &store, &store).core("hadoop.ssl.require.client.cert", true);
        site.set("mapred-site.xml", "mapreduce.shuffle.ssl.enabled", true)
    })
}

fn curl(cluster: &Cluster, trusted: &str, url: &str) -> Result<Finished> {
    let mut command = cluster.scratch.command("curl");
    command.args(["--silent", "--show-error", "--location", "--noproxy", "*", "--cacert", trusted, url]).finish()
}

#[test]
fn the_web_ports_speak_https_and_take_up_a_renewed_certificate() -> Result<()> {
    let mut cluster = Plan::new(Product::Heddle).yarn("yarn.http.policy", "HTTPS_ONLY").prepare()?;
    make_key(&cluster, "first", "-keyalg RSA -storetype JKS -keypass another-password")?;
    keytool(&cluster, "-importcert -keystore trust.store -storetype JKS -alias first -file first.pem")?;
    let (web, node_web) = (cluster.ports.web.to_string(), cluster.nodes[0].web.to_string());
    let [key_store, trust_store] = ["first.store", "trust.store"].map(|name| cluster.folder().join(name));
    cluster.configure(|site| {
        site.yarn("yarn.resourcemanager.webapp.https.address", &web);
        use_stores(site.yarn("yarn.nodemanager.webapp.https.address", &node_web), &key_store, &trust_store)
    })?;

    let check = cluster.heddle()?.arg("check").finish()?;
    assert!(!check.status.success() && check.says("ssl-server.xml:") && check.says("keypassword"), "{check}");
    assert!(!check.says("sesame"), "{check}");
    cluster.configure(|site| site.set("ssl-server.xml", "ssl.server.keystore.keypassword", "another-password"))?;
    cluster.spawn_all()?;
    wait_until("the node to register", || {
        cluster.check_running()?;
        Ok(cluster.heddle()?.args(["nodes", "--json"]).finish()?.stdout.contains("RUNNING"))
    })?;

    // Output comes from the node's web port.
    let mut run = cluster.heddle()?.args(["run", "--", "sh", "-c", "echo over $((6*7)); sleep 600"]).start()?;
    wait_until("the command's output", || run.check_running().map(|()| run.stdout().contains("over 42")))?;
    let listing = curl(&cluster, "first.pem", &format!("https://{web}/ws/v1/cluster/apps"))?.success()?;
    let listing: serde_json::Value = serde_json::from_str(&listing.stdout)?;
    let id = listing["apps"]["app"][0]["id"].as_str().context("no application")?;
    let tracking_url = format!("https://{web}/proxy/{id}/");
    assert_eq!(listing["apps"]["app"][0]["trackingUrl"], tracking_url);
    // This command of Hadoop's trusts what its JVM does, whatever ssl-client.xml says.
    let mut logs = cluster.yarn(&format!("logs -applicationId {id} -log_files stdout"))?;
    let logs = logs.env("JAVA_TOOL_OPTIONS", "-Djavax.net.ssl.trustStore=trust.store").succeed()?;
    assert!(logs.says("over 42"), "{logs}");
    // This goes by way of the proxy's port.
    let page = curl(&cluster, "first.pem", &tracking_url)?;
    assert!(page.says("<!DOCTYPE html>"), "{page}");
    let shown = curl(&cluster, "first.pem", &format!("https://{node_web}/conf"))?;
    assert!(shown.says("ssl.server.keystore.password") && !shown.says("sesame"), "{shown}");
    let plain = curl(&cluster, "first.pem", &format!("http://{web}/"))?;
    assert_eq!(plain.stdout, "this port speaks HTTPS\n");

    make_key(&cluster, "second", "-keyalg EC -storetype PKCS12")?;
    std::fs::rename(cluster.folder().join("second.store"), &key_store)?;
    curl(&cluster, "second.pem", &format!("https://{web}/health"))?.success()?;
    let untrusted = cluster.heddle()?.arg("apps").finish()?;
    assert!(!untrusted.status.success() && untrusted.says("certificate"), "{untrusted}");
    Ok(())
}
