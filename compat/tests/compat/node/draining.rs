//! A node that is decommissioned gracefully, with nothing left on it but maps' output.

use std::io::Read;

use heddle_compat::{Port, Reducer, Run};

use super::*;

#[test]
fn a_draining_node_serves_its_shuffle_until_the_application_ends() -> Result<()> {
    let port = Port::free()?;
    let plan = plan().with_shuffle().site(|site| site.set("mapred-site.xml", "mapreduce.shuffle.port", port.number()));
    let mut cluster = plan.start()?;
    let (excluded, gate) = (cluster.scratch.write("exclude", "127.0.0.1")?, cluster.folder().join("gate"));
    simulated::run(async {
        let mut job = Job::start(&cluster, "ada").await?;
        let map = job.launch(&Reducer::launch(&until_exists(&gate))).await?;
        cluster.configure(|site| site.yarn("yarn.resourcemanager.nodes.exclude-path", excluded.display()))?;
        cluster.yarn("rmadmin -refreshNodes -g 3600 -server")?.succeed()?;
        fs::write(gate, "")?;
        assert_ended(&job.end(map).await?, 0, "");

        let reducer = Reducer::new(&cluster.nodes[0], &port, "ada", job.id);
        reducer.write_map(0, 2, b"the map's output")?;
        let mut fetched = Vec::new();
        reducer.fetch([0], 1)?.read_to_end(&mut fetched)?;
        assert!(fetched.ends_with(b"the map's output"));
        let report = node_report(&cluster)?;
        assert!(report["state"] == "DECOMMISSIONING" && report["numContainers"] == 0, "{report}");

        job.client.kill(job.id).await?;
        wait_until("the node to leave", || Ok(node_report(&cluster)?["state"] == "DECOMMISSIONED"))?;
        cluster.nodes[0].daemon.wait().map(drop)
    })
}
