use std::net::UdpSocket;

use heddle_compat::{PATIENCE, Port, wait_until};

use super::*;

/// A web server whose page is `page`. Its check asks for that page.
fn web(page: &str, command: &str) -> Value {
    let settings = json!({
        "readiness_check": {"type": "HTTP", "properties": {"url": "http://${THIS_HOST}:${PORT_HTTP}/page"}},
        "configuration": {
            "properties": {"heddle.ports": "http", "heddle.update.min-ready-seconds": 0, "heddle.exported-files": "page"},
            "files": [{"type": "TEMPLATE", "dest_file": "page", "properties": {"content": page}}]}});
    component("web", 2, command, settings)
}

const SERVE: &str = "python3 -m http.server --bind ${THIS_HOST} --directory conf ${PORT_HTTP}";

fn page(instance: &Value) -> Result<String> {
    let url = format!("http://127.0.0.1:{}/page", instance["ports"]["HTTP"]);
    Ok(ureq::get(url).config().proxy(None).build().call()?.into_body().read_to_string()?)
}

#[test]
fn a_service_is_planned_updated_and_saved_from_a_bad_version() -> Result<()> {
    let cluster = cluster(1)?;
    write_yarnfile(&cluster, "1", &[web("one ${COMPONENT_INSTANCE_NAME}", SERVE)])?;
    assert!(service(&cluster, "apply shop.json")?.says("shop is stable: web 2/2"));
    let first = instance(&status(&cluster, "shop")?, "web-1")?;
    assert_eq!(page(&first)?, "one web-1");

    write_yarnfile(&cluster, "2", &[web("two", SERVE)])?;
    let plan = service(&cluster, "plan shop.json")?;
    assert!(plan.says("~ version: \"1\" -> \"2\"") && plan.says("web: restart 2"), "{plan:?}");
    assert_eq!(page(&first)?, "one web-1");
    service(&cluster, "apply shop.json")?;
    assert_eq!(page(&first)?, "two", "it is back on the same port");

    write_yarnfile(&cluster, "3", &[web("three", "echo no licence >&2; exit 9")])?;
    let failed = try_service(&cluster, "apply shop.json")?;
    assert!(
        failed.status.code() == Some(1) && failed.says("back at version 2") && failed.says("no licence"),
        "{failed:?}"
    );
    assert_eq!(instance(&status(&cluster, "shop")?, "web-1")?["restarts"], 1, "only the first instance was risked");
    assert_eq!(service(&cluster, "export shop page")?.stdout, "two");
    assert!(service(&cluster, "history shop")?.says("given up: web-0 ended with status 9"));

    service(&cluster, "destroy shop")?;
    assert!(page(&first).is_err() && try_service(&cluster, "status shop")?.says("has no service \"shop\""));
    Ok(())
}

#[test]
fn artifacts_templates_and_hooks_reach_a_daemon_that_leaves_its_session() -> Result<()> {
    let cluster = cluster(1)?;
    cluster.scratch.write("package/bin/start", "setsid sleep 600 >/dev/null & echo $! >\"$1\"\n")?;
    cluster.scratch.command("tar").args(["-czf", "package.tar.gz", "-C", "package", "."]).succeed()?;
    cluster.scratch.write("site.xml", "<configuration>${SECRET}</configuration>")?;
    let stopped = cluster.folder().join("stopped");
    let settings = json!({
        "artifact": {"type": "TARBALL", "id": "package.tar.gz"},
        "configuration": {
            "env": {"SECRET": "a&b; $(exit 1)", "STOPPED": stopped},
            "files": [{"type": "HADOOP_XML", "dest_file": "site.xml", "src_file": "site.xml"}],
            "properties": {"heddle.daemonizes": true, "heddle.install-command": "cp lib/bin/start installed",
                "heddle.stop-command": "echo \"${SECRET}\" >\"$STOPPED\""}}});
    write_yarnfile(&cluster, "1", &[component("db", 1, "sh installed pid", settings)])?;
    service(&cluster, "apply shop.json")?;
    let folder = work_folder(&cluster, &instance(&status(&cluster, "shop")?, "db-0")?)?;
    let pid = wait_for("the daemon", || {
        Ok(std::fs::read_to_string(folder.join("pid")).ok().filter(|pid| pid.ends_with('\n')))
    })?;
    assert_eq!(
        std::fs::read_to_string(folder.join("conf/site.xml"))?,
        "<configuration>a&amp;b; $(exit 1)</configuration>"
    );
    await_status(&cluster, "shop", "a measurement", |status| instances(status)[0]["usage"].is_object())?;
    assert!(is_alive(&pid) && instances(&status(&cluster, "shop")?)[0]["restarts"] == 0);

    service(&cluster, "stop shop")?;
    assert_eq!(std::fs::read_to_string(stopped)?, "a&b; $(exit 1)\n");
    assert!(!is_alive(&pid));
    Ok(())
}

#[test]
fn another_user_cannot_see_or_change_a_service() -> Result<()> {
    let cluster = Plan::new(Product::Heddle).yarn("yarn.admin.acl", "boss").yarn("yarn.acl.enable", true).start()?;
    write_yarnfile(&cluster, "1", &[component("db", 1, "sleep 600", json!({}))])?;
    let as_user = |user: &str, words: &str| {
        cluster.heddle()?.env("HADOOP_USER_NAME", user).arg("service").args(words.split(' ')).finish()
    };
    as_user("ada", "apply shop.json")?.success()?;
    assert!(!as_user("bo", "list")?.says("shop") && as_user("bo", "stop shop")?.says("bo has no service"));
    for words in ["status shop --owner ada", "destroy shop --owner ada"] {
        assert!(!as_user("bo", words)?.status.success());
    }
    assert!(as_user("boss", "stop shop --owner ada")?.says("shop is stopped"));
    Ok(())
}

#[test]
fn instances_have_registry_names() -> Result<()> {
    let port = Port::free()?;
    let cluster = Plan::new(Product::Heddle)
        .yarn("hadoop.registry.dns.enabled", true)
        .yarn("hadoop.registry.dns.domain-name", "yarn.test")
        // The harness claims a port by holding it for UDP on 127.0.0.1.
        .yarn("hadoop.registry.dns.bind-address", "127.0.0.2")
        .yarn("hadoop.registry.dns.bind-port", port.number())
        .start()?;
    write_yarnfile(&cluster, "1", &[component("db", 1, "sleep 600", json!({}))])?;
    let as_ada =
        |words: [&str; 2]| cluster.heddle()?.env("HADOOP_USER_NAME", "ada").arg("service").args(words).succeed();
    as_ada(["apply", "shop.json"])?;
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    socket.set_read_timeout(Some(PATIENCE))?;
    let resolves = || {
        socket.send_to(
            b"\0\x07\0\0\0\x01\0\0\0\0\0\0\x04db-0\x04shop\x03ada\x04yarn\x04test\0\0\x01\0\x01",
            ("127.0.0.2", port.number()),
        )?;
        let mut reply = [0; 512];
        let length = socket.recv(&mut reply)?;
        anyhow::Ok(reply[..length].ends_with(&[0, 4, 127, 0, 0, 1]))
    };
    wait_until("the name to resolve", resolves)?;
    as_ada(["stop", "shop"])?;
    wait_until("the name to go", || Ok(!resolves()?))
}

#[test]
fn a_stock_node_runs_an_instance_with_its_files() -> Result<()> {
    let cluster = Plan::new(Product::Heddle).nodes(0).add_node(Product::Stock, |site| site).start()?;
    write_yarnfile(&cluster, "1", &[web("{{it's}} \"$x\"", SERVE)])?;
    service(&cluster, "apply shop.json")?;
    assert_eq!(page(&instance(&status(&cluster, "shop")?, "web-0")?)?, "{{it's}} \"$x\"");
    service(&cluster, "destroy shop").map(drop)
}
