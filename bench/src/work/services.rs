//! Services through `/app/v1/services`, on YARN Services 3.4.2 and on Heddle.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use heddle_compat::{Bundle, Cluster, PATIENCE, Port, Product, Run, Running, http, own_user, wait_until};
use serde_json::{Value, json};

use crate::meter::{Processes, median_milliseconds};
use crate::setup::Setup;
use crate::table::{Figure, Unit, grouped};

/// The web servers of 3.4.2 need it on Java 17.
const OPEN_JAVA: &str = "--add-opens=java.base/java.lang=ALL-UNNAMED";

pub fn measure(setup: Setup) -> Result<Vec<Figure>> {
    let zookeeper_port = Port::free()?;
    let mut cluster = setup.quick_plan().jars(Bundle::HadoopExamples).java_option(OPEN_JAVA).prepare()?;
    let _zookeeper =
        (setup.product == Product::Stock).then(|| equip_stock(&mut cluster, &zookeeper_port)).transpose()?;
    cluster.restart_stopped()?;
    let (mut launches, mut flexes) = (Vec::new(), Vec::new());
    for round in 0..=setup.size(5, 1) {
        let name = format!("sleeper{round}");
        let launch = time_until_ready(&cluster, &name, 3, || call(&cluster, "POST", "", Some(&yarnfile(&name, 3))))?;
        let flex = json!({"state": "FLEX", "components": [{"name": "worker", "number_of_containers": 5}]});
        let flex = time_until_ready(&cluster, &name, 5, || call(&cluster, "PUT", &format!("/{name}"), Some(&flex)))?;
        call(&cluster, "DELETE", &format!("/{name}"), None)?;
        // The first round loads classes and warms caches.
        if round > 0 {
            launches.push(launch);
            flexes.push(flex);
        }
    }
    let figure = |work, samples| Figure::new(work, median_milliseconds(samples), Unit::Milliseconds).target("10x");
    let mut figures = vec![
        figure("Launch of a service until its 3 instances are ready (stock: 3.4.2)", launches),
        figure("Flex from 3 to 5 instances, until all are ready (stock: 3.4.2)", flexes),
    ];
    drop(cluster);
    figures.extend((setup.product == Product::Heddle).then(|| idle(setup)).transpose()?);
    Ok(figures)
}

/// Gives stock YARN what its services need. Masters use the jars in place, which spares them the usual upload.
fn equip_stock(cluster: &mut Cluster, port: &Port) -> Result<Running> {
    let conf = cluster.client_conf_folder(Bundle::HadoopExamples)?;
    let classpath = format!("{},{}", conf.display(), Bundle::HadoopExamples.classpath()?);
    let folder = cluster.folder().to_owned();
    cluster.configure(|site| {
        site.yarn("yarn.webapp.api-service.enable", true)
            .yarn("yarn.service.base.path", folder.join("services").display())
            .yarn("yarn.service.framework.path", folder.join("absent.tar.gz").display())
            .yarn("yarn.service.classpath", classpath)
            .core("hadoop.registry.zk.quorum", port)
    })?;
    cluster.client_conf_folder(Bundle::HadoopExamples)?;
    let settings = format!(
        "dataDir=zookeeper\nclientPortAddress=127.0.0.1\nclientPort={}\nadmin.enableServer=false\n",
        port.number()
    );
    cluster.scratch.write("zoo.cfg", settings)?;
    let server = cluster
        .java(Bundle::HadoopExamples, "org.apache.zookeeper.server.ZooKeeperServerMain")?
        .arg("./zoo.cfg")
        .start()?;
    wait_until("ZooKeeper", || Ok(std::net::TcpStream::connect(port.address()).is_ok()))?;
    Ok(server)
}

/// With its default check off, stock counts an instance ready as soon as it starts, as Heddle does.
fn yarnfile(name: &str, count: u32) -> Value {
    json!({"name": name, "version": "1",
        "configuration": {"properties": {"yarn.service.default-readiness-check.enabled": "false",
            "yarn.service.readiness-check-interval.seconds": "1"}},
        "components": [{"name": "worker", "number_of_containers": count, "launch_command": "sleep 3600",
            "resource": {"cpus": 1, "memory": "128"}}]})
}

fn call(cluster: &Cluster, method: &str, path: &str, body: Option<&Value>) -> Result<Value> {
    http(method, &cluster.ports.web, &format!("/app/v1/services{path}?user.name={}", own_user()?), body)?.json()
}

fn ready(cluster: &Cluster, name: &str) -> usize {
    // Stock answers with an error while its master is starting.
    let status = call(cluster, "GET", &format!("/{name}"), None).unwrap_or_default();
    let containers = status["components"][0]["containers"].as_array().into_iter().flatten();
    containers.filter(|container| container["state"] == "READY").count()
}

fn time_until_ready(
    cluster: &Cluster,
    name: &str,
    count: usize,
    act: impl FnOnce() -> Result<Value>,
) -> Result<Duration> {
    let start = Instant::now();
    act()?;
    while ready(cluster, name) < count {
        ensure!(start.elapsed() < PATIENCE, "{name} never had {count} instances ready");
        // The pause grows with the wait, so that it adds a twentieth at most and takes little CPU.
        std::thread::sleep((start.elapsed() / 20).max(Duration::from_micros(500)));
    }
    Ok(start.elapsed())
}

/// Stock would need a JVM for each of these services.
fn idle(setup: Setup) -> Result<Figure> {
    let count = setup.size(1000, 50);
    let cluster = setup.plan().yarn("yarn.nodemanager.resource.memory-mb", count * 128).start()?;
    for name in (0..count).map(|index| format!("idle{index}")) {
        time_until_ready(&cluster, &name, 1, || call(&cluster, "POST", "", Some(&yarnfile(&name, 1))))?;
    }
    let percent = Processes::of(&cluster.manager)?.percent_of_a_core(setup.window())?;
    Ok(Figure::new(format!("Manager CPU with {} stable services", grouped(count)), percent, Unit::PercentOfCore)
        .target("idle"))
}
