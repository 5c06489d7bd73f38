//! Heddle's RPC, SASL and tokens in both directions, against a stock manager and against Heddle's.

use anyhow::Result;
use heddle_compat::simulated::{self, NodePlan, Simulation};
use heddle_compat::{Plan, Product};
use heddle_model::{ApplicationState, Ask, ContainerId, ExitStatus, FinalStatus, LaunchSpec, Resource};

const SIZE: Resource = Resource::new(1024, 1);

/// The manager logs in to the node to launch the master, the master logs in to both, and the node verifies what the
/// manager signed.
fn run_an_application(product: Product) -> Result<()> {
    let plan = Plan::new(product).nodes(0).yarn("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", 50);
    let cluster = plan.start()?;
    simulated::run(async {
        let simulation = Simulation::new(&cluster);
        let node = simulation.node(NodePlan::new(Resource::new(8192, 8)).on_host(1)).await?;
        let client = simulation.client("ada").await?;
        let application = client.submit(simulated::launched_master(SIZE), |_| {}).await?;
        let mut master = simulation.launched_master(application).await?;
        assert_eq!(master.register().await?.queue(), "root.default");

        master.ask([Ask::anywhere(3, SIZE, 2)]).await?;
        master.allocate_until("two containers", |master| master.held.len() == 2).await?;
        let held: Vec<ContainerId> = master.held.keys().copied().collect();
        master.launch(held[0], &LaunchSpec::default()).await?;
        let running: Vec<_> = node.running().iter().map(|grant| (grant.is_master, grant.priority)).collect();
        assert_eq!(running, [(true, 0), (false, 3)]);

        node.end(held[0], ExitStatus(7));
        master.release([held[1]]).await?;
        master.allocate_until("both to end", |master| master.held.is_empty()).await?;
        let status = |id| master.completed.iter().find(|status| status.id == id).map(|status| status.exit_status);
        assert_eq!([status(held[0]), status(held[1])], [Some(ExitStatus(7)), Some(ExitStatus::ABORTED)]);

        master.finish(FinalStatus::Succeeded).await?;
        node.end(node.running()[0].id, ExitStatus::SUCCESS);
        let report = client.wait_for_state(application, ApplicationState::Finished).await?;
        assert_eq!((report.user(), report.final_status().into()), ("ada", FinalStatus::Succeeded));

        let unmanaged = client.start_unmanaged(|_| {}).await?;
        client.kill(unmanaged.attempt.application).await
    })
}

#[test]
fn an_application_runs_under_a_stock_manager() -> Result<()> {
    run_an_application(Product::Stock)
}

#[test]
fn an_application_runs_under_heddle() -> Result<()> {
    run_an_application(Product::Heddle)
}
