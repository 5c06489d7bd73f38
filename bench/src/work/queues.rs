//! Large queue files, flat and deep, with ACLs, labels and placement rules: checking, starting, refreshing and listing.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::Result;
use heddle_compat::simulated::{self, NodePlan, Simulation, eventually};
use heddle_compat::{Cluster, Plan, Product};
use heddle_model::Resource;
use heddle_wire::messages::{AddLabelsRequest, Empty, NodeLabel, QueueRequest};
use heddle_wire::protocol::{admin, client};

use crate::meter::{download, median_milliseconds, run_quietly, typical_milliseconds};
use crate::probe::Probe;
use crate::setup::Setup;
use crate::table::{Figure, Unit, grouped};

const LABELS: [&str; 2] = ["gpu", "ssd"];
const CHILDREN_IN_A_DEEP_TREE: usize = 3;

/// Milliseconds, by the name of the work.
type Times = Vec<(&'static str, f64)>;

/// Each figure is that of the slower of the two trees.
pub fn measure(setup: Setup) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    // Stock takes minutes over the larger size.
    let counts: &[usize] = if setup.product == Product::Stock { &[500] } else { &[500, 5000] };
    for &count in setup.size(counts, &[20]) {
        let (flat, deep) = (measure_tree(setup, count, count)?, measure_tree(setup, count, CHILDREN_IN_A_DEEP_TREE)?);
        figures.extend(flat.into_iter().zip(deep).map(|((work, flat), (_, deep))| {
            Figure::new(format!("{} queues: {work}", grouped(count as u64)), flat.max(deep), Unit::Milliseconds)
        }));
    }
    Ok(figures)
}

fn measure_tree(setup: Setup, count: usize, children_each: usize) -> Result<Times> {
    let (plan, leaf) = with_tree(setup.plan().nodes(0), count, children_each);
    let (mut cluster, runs) = (plan.prepare()?, setup.size(4, 1));
    simulated::run(async {
        let (simulation, start) = (Simulation::new(&cluster), Instant::now());
        let one = QueueRequest { queue: Some(leaf.clone()), ..QueueRequest::default() };
        let answers =
            async || anyhow::Ok(client::get_queue_info(&simulation.client("bench").await?.connection, &one).await?);
        cluster.spawn_all()?;
        eventually("the manager", async || {
            cluster.check_running()?;
            Ok(answers().await.ok())
        })
        .await?;
        let mut times = vec![("the manager's start", median_milliseconds(vec![start.elapsed()]))];

        let administrator = eventually("the admin port", async || {
            let Ok(connection) = simulation.admin().await else { return Ok(None) };
            let labels = LABELS.map(|name| NodeLabel { name: Some(name.to_owned()), exclusive: Some(true) }).into();
            let added =
                admin::add_to_cluster_node_labels(&connection, &AddLabelsRequest { labels, names: Vec::new() }).await;
            Ok(added.is_ok().then_some(connection))
        })
        .await?;
        let _node = simulation.node(NodePlan::new(Resource::new(1 << 20, 1024))).await?;
        let probe = Probe::start(&simulation, Probe::enrol(&simulation, leaf.clone()).await?);
        let mut refreshes = Vec::new();
        for run in 0..runs {
            cluster.configure(|site| site.scheduler(&format!("{leaf}.user-limit-factor"), 3 + run))?;
            let start = Instant::now();
            admin::refresh_queues(&administrator, &Empty {}).await?;
            refreshes.push(start.elapsed());
        }
        times.push(("`refreshQueues`", median_milliseconds(refreshes)));
        times.push(("`allocate` meanwhile, at the 99th percentile", probe.finish()?));

        let probe = Probe::start(&simulation, Probe::enrol(&simulation, leaf.clone()).await?);
        times.extend(list(&cluster, &simulation, &one, runs).await?);
        times.push(("`allocate` during those listings, at the 99th percentile", probe.finish()?));
        if setup.product == Product::Heddle {
            for (work, command) in
                [("`heddle check`", "check"), ("`heddle queues`", "queues"), ("`heddle nodes`", "nodes")]
            {
                times.push((
                    work,
                    typical_milliseconds(runs, async || run_quietly(cluster.heddle()?.arg(command))).await?,
                ));
            }
        }
        eprintln!("        {count} queues, {children_each} to a parent: {times:.1?}");
        Ok(times)
    })
}

/// No answer is parsed, so that the time is the manager's.
async fn list(cluster: &Cluster, simulation: &Simulation, one: &QueueRequest, runs: usize) -> Result<Times> {
    let (user, mut times) = (simulation.client("bench").await?, Times::new());
    let all = QueueRequest {
        queue: Some("root".to_owned()),
        include_children: Some(true),
        recursive: Some(true),
        include_applications: None,
    };
    for (work, request) in [("one of them by RPC", one), ("all by RPC", &all)] {
        let call = async || Ok(user.connection.call::<Empty>(client::NAME, "getQueueInfo", request).await.map(drop)?);
        times.push((work, typical_milliseconds(runs, call).await?));
    }
    for (work, path, kind) in [
        ("all by REST, as JSON", "/ws/v1/cluster/scheduler", "application/json"),
        ("all by REST, as XML", "/ws/v1/cluster/scheduler", "application/xml"),
        ("their page", "/cluster/scheduler", "text/html"),
    ] {
        let url = format!("http://{}{path}", cluster.ports.web);
        times.push((work, typical_milliseconds(runs, async || download(&url, kind).map(drop)).await?));
    }
    Ok(times)
}

/// Also gives the path of a leaf. Each leaf has a rule that places one user there.
fn with_tree(plan: Plan, count: usize, children_each: usize) -> (Plan, String) {
    let (mut paths, mut children) = (vec!["root".to_owned()], BTreeMap::<_, Vec<_>>::new());
    for number in 0..count {
        let parent = paths[number / children_each].clone();
        paths.push(format!("{parent}.q{number}"));
        children.entry(parent).or_default().push(format!("q{number}"));
    }
    let leaves = paths.iter().filter(|path| !children.contains_key(*path));
    let rules: Vec<_> = leaves.enumerate().map(|(number, path)| format!("u:user{number}:{path}")).collect();
    let plan = plan.yarn("yarn.acl.enable", true).yarn("yarn.node-labels.enabled", true).site(|site| {
        for (parent, names) in &children {
            site.scheduler(&format!("{parent}.queues"), names.join(","));
        }
        for (number, path) in paths.iter().enumerate().skip(1) {
            site.scheduler(&format!("{path}.capacity"), format!("{}w", 1 + number % 3))
                .scheduler(&format!("{path}.user-limit-factor"), 2)
                .scheduler(&format!("{path}.acl_submit_applications"), format!("user{number},etl team{number}"))
                .scheduler(&format!("{path}.acl_administer_queue"), format!("user{number} operators"))
                .scheduler(&format!("{path}.accessible-node-labels"), LABELS.join(","))
                .scheduler(&format!("{path}.accessible-node-labels.gpu.capacity"), "1w");
        }
        site.scheduler("root.accessible-node-labels.gpu.capacity", 100)
            .scheduler("queue-mappings", rules.join(","))
            .scheduler("global-queue-max-application", 100)
            .scheduler("maximum-am-resource-percent", 1)
    });
    (plan, paths.swap_remove(count))
}
