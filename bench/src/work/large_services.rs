//! Services at a usual size and at ten times it, on simulated nodes: one of many instances, and many of one instance.

use std::net::{SocketAddr, UdpSocket};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use heddle_compat::simulated::{self, Node, NodePlan, Simulation};
use heddle_compat::{Cluster, PATIENCE, Port, Run, http, own_user, wait_until};
use heddle_model::Resource;
use serde_json::{Value, json};

use crate::setup::Setup;
use crate::table::{Figure, Unit, grouped};

const INSTANCES_ON_A_NODE: u32 = 20;
const CLIENTS: u32 = 8;
const DOMAIN: &str = "bench.test";

pub fn one(setup: Setup) -> Result<Vec<Figure>> {
    measure(setup, setup.size([200, 2000], [20, 40]), "instances", Trial::one)
}

pub fn many(setup: Setup) -> Result<Vec<Figure>> {
    measure(setup, setup.size([1000, 10_000], [20, 40]), "services", Trial::many)
}

fn measure(setup: Setup, counts: [u32; 2], what: &str, work: fn(&mut Trial) -> Result<()>) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for count in counts {
        // The harness claims a port by holding it for UDP on 127.0.0.1.
        let port = Port::free()?;
        let dns = SocketAddr::from(([127, 0, 0, 2], port.number()));
        let plan = setup.plan().nodes(0).scheduler("maximum-applications", 1_000_000);
        let plan = plan.yarn("hadoop.registry.dns.enabled", true).yarn("hadoop.registry.dns.domain-name", DOMAIN);
        let plan = plan.yarn("hadoop.registry.dns.bind-address", dns.ip());
        let cluster = plan.yarn("hadoop.registry.dns.bind-port", dns.port()).start()?;
        let size = format!("{} {what}", grouped(count.into()));
        let mut trial = Trial { cluster, dns, user: own_user()?, count, size, figures };
        simulated::run(async {
            let _nodes = start_nodes(&trial.cluster, count.div_ceil(INSTANCES_ON_A_NODE)).await?;
            work(&mut trial)
        })?;
        figures = trial.figures;
    }
    Ok(figures)
}

async fn start_nodes(cluster: &Cluster, count: u32) -> Result<Vec<Node>> {
    let (simulation, room) = (Simulation::new(cluster), u64::from(INSTANCES_ON_A_NODE));
    let plan = NodePlan { is_heddle: true, ..NodePlan::new(Resource::new(128 * room, room)) };
    futures_util::future::try_join_all((0..count).map(|host| simulation.node(plan.clone().on_host(host)))).await
}

fn yarnfile(name: &str, count: u32, command: &str, files: Value) -> Value {
    let properties = json!({"heddle.ports": "rpc", "heddle.update.min-ready-seconds": "0",
        "heddle.update.max-unavailable": count.div_ceil(10).to_string()});
    json!({"name": name, "version": "1", "components": [{"name": "worker", "number_of_containers": count,
        "launch_command": command, "resource": {"memory": "128"},
        "configuration": {"properties": properties, "files": files}}]})
}

struct Trial {
    cluster: Cluster,
    dns: SocketAddr,
    user: String,
    count: u32,
    /// The count in words, for the figures.
    size: String,
    figures: Vec<Figure>,
}

impl Trial {
    fn one(&mut self) -> Result<()> {
        let (count, user) = (self.count, self.user.clone());
        let apply = |trial: &mut Self, command: &str, files: Value| {
            trial.change("big", json!({"apply": yarnfile("big", count, command, files)}))?;
            // Unlike `apply`, this does not linger to see whether the new instances stay up.
            trial.command("flex big worker +0")
        };
        self.time("launch, until all are ready", |trial| apply(trial, "serve", json!([])))?;
        self.time("status by YARN's REST", |trial| trial.read("/app/v1/services/big"))?;
        self.time("`heddle service status`", |trial| trial.command("status big"))?;
        self.time("its page", |trial| trial.read(&format!("/cluster/service/{user}/big")))?;
        self.time("1,000 DNS queries for the component", |trial| trial.resolve("worker.big"))?;
        self.time("flex to half", |trial| trial.command(&format!("flex big worker {}", count / 2)))?;
        self.time("flex back", |trial| trial.command(&format!("flex big worker {count}")))?;
        self.time("rolling update, a tenth at a time", |trial| apply(trial, "serve again", json!([])))?;
        self.time("destroy", |trial| trial.command("destroy big"))?;
        self.time("launch, each with all addresses", |trial| apply(trial, "serve ${WORKER_ADDRESS_RPC}", json!([])))?;
        self.command("destroy big")?;
        let files = json!([{"type": "HADOOP_XML", "dest_file": "site.xml", "src_file": "/site.xml"}]);
        self.time("launch, each with a template on the node", |trial| apply(trial, "serve", files))
    }

    fn many(&mut self) -> Result<()> {
        self.time("create by REST, until all are stable", |trial| {
            trial.change_all(|name| json!({"apply": yarnfile(name, 1, "serve", json!([]))}))?;
            trial.await_stable(trial.count)
        })?;
        self.time("list by REST", |trial| trial.read("/heddle/v1/services"))?;
        self.time("`heddle service list`", |trial| trial.command("list"))?;
        self.time("their page", |trial| trial.read("/cluster/services"))?;
        self.time("1,000 DNS queries for an instance", |trial| trial.resolve("worker-0.service7"))?;
        self.time("`kill -9` of the manager, until it serves them", |trial| {
            trial.cluster.manager.kill()?;
            trial.cluster.manager.spawn()?;
            wait_until("the manager", || Ok(trial.read("/heddle/v1/services/service7").is_ok()))
        })?;
        wait_until("the nodes to return", || Ok(self.read("/ready").is_ok()))?;
        self.await_stable(self.count)?;
        self.time("destroy by REST", |trial| {
            trial.change_all(|_| json!("destroy"))?;
            trial.await_stable(0)
        })
    }

    fn time(&mut self, work: &str, act: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let (work, start) = (format!("{}: {work}", self.size), Instant::now());
        act(self).with_context(|| work.clone())?;
        self.figures.push(Figure::new(work, start.elapsed().as_secs_f64() * 1e3, Unit::Milliseconds));
        Ok(())
    }

    fn command(&self, words: &str) -> Result<()> {
        self.cluster.heddle()?.arg("service").args(words.split(' ')).succeed().map(drop)
    }

    fn call(&self, method: &str, path: &str, body: Option<&Value>) -> Result<String> {
        let reply = http(method, &self.cluster.ports.web, &format!("{path}?user.name={}", self.user), body)?;
        ensure!(reply.status == 200, "{path} gave {}: {}", reply.status, reply.body);
        Ok(reply.body)
    }

    fn read(&self, path: &str) -> Result<()> {
        self.call("GET", path, None).map(drop)
    }

    fn change(&self, name: &str, command: Value) -> Result<()> {
        self.call("POST", &format!("/heddle/v1/services/{name}"), Some(&command)).map(drop)
    }

    fn change_all(&self, command: fn(&str) -> Value) -> Result<()> {
        let client = |first: u32| {
            let mut names = (first..self.count).step_by(CLIENTS as usize).map(|number| format!("service{number}"));
            names.try_for_each(|name| self.change(&name, command(&name)))
        };
        std::thread::scope(|scope| {
            let clients: Vec<_> = (0..CLIENTS).map(|first| scope.spawn(move || client(first))).collect();
            clients.into_iter().try_for_each(|client| client.join().expect("no client panics"))
        })
    }

    /// Waits until there are exactly `count` services, and all are stable.
    fn await_stable(&self, count: u32) -> Result<()> {
        wait_until("the services to settle", || {
            let listing = self.call("GET", "/heddle/v1/services", None)?;
            Ok([r#""state":"#, r#""state":"stable""#]
                .iter()
                .all(|text| listing.matches(text).count() == count as usize))
        })
    }

    /// Asks for the A records of `name`, 1,000 times in turn.
    fn resolve(&self, name: &str) -> Result<()> {
        let mut query = vec![0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0];
        for label in format!("{name}.{}.{DOMAIN}.", heddle_model::service::registry_user(&self.user)).split('.') {
            query.extend([label.len() as u8].into_iter().chain(label.bytes()));
        }
        query.extend([0, 1, 0, 1]);
        let (socket, mut reply) = (UdpSocket::bind("127.0.0.1:0")?, [0; 512]);
        socket.connect(self.dns)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        for _ in 0..1000 {
            socket.send(&query)?;
            socket.recv(&mut reply)?;
            ensure!(reply[3] & 0xf == 0, "{name} is not known");
        }
        Ok(())
    }
}
