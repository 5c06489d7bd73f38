//! Clusters with one stock node and one of Heddle's, as a site has while it moves.

use anyhow::Result;
use heddle_compat::{Plan, Product, Run, wait_until};

use crate::distributed_shell::{assert_runs_on_both_nodes, start_waiting_job, with_small_nodes};

fn assert_both_kinds_of_node_work(manager: Product) -> Result<()> {
    let plan = Plan::new(manager).nodes(0).add_node(Product::Stock, |site| site).add_node(Product::Heddle, |site| site);
    let cluster = with_small_nodes(plan).start()?;
    assert_runs_on_both_nodes(&cluster)?;

    let (client, id) = start_waiting_job(&cluster, "killed", 6)?;
    for (command, shown) in [("nodes", "RUNNING"), ("apps", &id), ("top", "2 active")] {
        let listing = cluster.heddle()?.arg(command).succeed()?;
        assert!(listing.says(shown), "{listing}");
    }
    cluster.yarn(&format!("application -kill {id}"))?.succeed()?;
    assert!(!client.finish()?.status.success());
    for node in &cluster.nodes {
        wait_until(&format!("the {:?} node to remove the job's files", node.product), || {
            let users = node.local_folder().join("usercache").read_dir()?;
            Ok(users.flatten().all(|user| !user.path().join("appcache").join(&id).exists()))
        })?;
    }
    wait_until("all room to return", || {
        Ok(cluster.get("/ws/v1/cluster/metrics")?["clusterMetrics"]["availableMB"] == 1280)
    })
}

#[test]
fn under_a_stock_manager() -> Result<()> {
    assert_both_kinds_of_node_work(Product::Stock)
}

#[test]
fn under_heddles_manager() -> Result<()> {
    assert_both_kinds_of_node_work(Product::Heddle)
}
