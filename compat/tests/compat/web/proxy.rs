//! The application proxy.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use anyhow::{Context, Result};
use heddle_compat::simulated::{self, Simulation};
use heddle_compat::{Cluster, Plan, Product, Run, repository, wait_for};
use heddle_model::{Master, MasterAddress, MasterRegistration};
use heddle_wire::protocol::master::register_application_master;
use ureq::ResponseExt;

use super::{API, fetch};

#[test]
fn sparks_pages_work_from_an_origin_that_rest_refuses() -> Result<()> {
    let cluster = Plan::new(Product::Heddle).start()?;
    let release = format!("spark.checks.release={}/release", cluster.folder().display());
    let mut command = cluster.spark_submit()?;
    command.args(Cluster::local_spark_jars()?).args(["--name", "pages", "--num-executors", "1", "--conf", &release]);
    command.args(["--conf", "spark.ui.enabled=true", "--conf", "spark.ui.port=0", "--py-files"]);
    let mut job = command
        .args(["examples/spark/primes.py", "compat/jobs/spark_checks.py"].map(|file| repository().join(file)))
        .start()?;
    let id = wait_for("the job's answer", || {
        job.check_running()?;
        if job.stdout().contains("arguments") { cluster.find_application("pages") } else { Ok(None) }
    })?;
    let tracking = cluster.application(&id)?["trackingUrl"].as_str().context("no tracking URL")?.to_owned();
    assert_eq!(tracking, format!("http://{}/proxy/{id}/", cluster.ports.web));

    let mut front = fetch(&tracking, &[])?;
    let landed = front.get_uri().clone();
    let page = front.body_mut().read_to_string()?;
    assert_eq!(landed.path(), format!("/proxy/{id}/jobs/"), "{page}");
    assert_ne!(landed.port_u16(), Some(cluster.ports.web.number()));
    assert!(page.contains("Completed Jobs") && page.contains(&format!("/proxy/{id}/static/webui.css")), "{page}");
    let origin = format!("http://{}", landed.authority().context("no host")?);
    for path in ["static/webui.css", "stages", "api/v1/applications?status=running"] {
        assert_eq!(fetch(&format!("{origin}/proxy/{id}/{path}"), &[])?.status(), 200, "{path}");
    }
    assert_eq!(fetch(&format!("http://{}/proxy/redirect/{id}/jobs/", cluster.ports.web), &[])?.status(), 200);
    assert_eq!(fetch(&format!("{origin}{API}/apps"), &[])?.status(), 404);
    assert_eq!(fetch(&format!("http://{}{API}/apps", cluster.ports.web), &[("Origin", &origin)])?.status(), 403);

    cluster.scratch.write("release", "")?;
    job.finish()?.success()?;
    cluster.wait_for_state(&id, "FINISHED")?;
    assert_eq!(fetch(&tracking, &[])?.get_uri().path(), format!("/cluster/app/{id}"));
    Ok(())
}

/// The proxy's address for a new application that gives `tracking_url` as its page.
fn page_of(cluster: &Cluster, tracking_url: String) -> Result<String> {
    simulated::run(async {
        let simulation = Simulation::new(cluster);
        let client = simulation.client("ada").await?;
        let id = client.submit(Master::Unmanaged, |_| {}).await?;
        let master = simulation.master(client.master_token(id).await?).await?;
        let address = MasterAddress { host: "127.0.0.1".to_owned(), rpc_port: -1, tracking_url };
        let registration = MasterRegistration { address, constraints: Vec::new() };
        register_application_master(&master.connection, &(&registration).into()).await?;
        cluster.wait_for_state(&id.to_string(), "RUNNING")?;
        Ok(format!("http://{}/proxy/{id}/", cluster.ports.web))
    })
}

#[test]
fn the_proxy_names_its_caller_and_reaches_none_of_heddles_ports() -> Result<()> {
    let cluster = Plan::new(Product::Heddle).start()?;
    for (port, status, cause) in [
        (&cluster.ports.web, 502, "the manager's own ports"),
        (&cluster.ports.admin, 502, "the manager's own ports"),
        (&cluster.nodes[0].web, 403, "cannot be reached through its proxy"),
    ] {
        let mut reply = fetch(&(page_of(&cluster, port.to_string())? + "conf"), &[])?;
        let body = reply.body_mut().read_to_string()?;
        assert!(reply.status() == status && body.contains(cause), "{port}: {body}");
    }

    let listener = TcpListener::bind("127.0.0.1:0")?;
    let page = page_of(&cluster, format!("http://{}/ui/", listener.local_addr()?))?;
    std::thread::spawn(move || -> std::io::Result<()> {
        let (mut stream, _) = listener.accept()?;
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let request = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
        write!(stream, "HTTP/1.0 200 OK\r\nSet-Cookie: planted=1\r\n\r\n{request}\n")
    });
    let front = fetch(&format!("http://{}/proxy/x", cluster.ports.web), &[])?;
    // A client drops its cookies at a redirect, so this goes straight to the proxy's port.
    let page = page.replace(&cluster.ports.web.to_string(), front.get_uri().authority().context("no host")?.as_str());
    let mut reply = fetch(&format!("{page}a%20b?user.name=bob"), &[("Cookie", "proxy-user=root; session=private")])?;
    let request = reply.body_mut().read_to_string()?;
    assert!(request.starts_with("GET /ui/a%20b?user.name=bob HTTP/1.1"), "{request}");
    assert!(request.contains("cookie: proxy-user=bob\n") && !request.contains("private"), "{request}");
    assert!(!reply.headers().contains_key("set-cookie"));
    Ok(())
}
