//! Localization from, and log aggregation to, a real HDFS.

use std::os::unix::fs::PermissionsExt;

use heddle_compat::{Bundle, Hdfs, Run, Signal};
use heddle_model::{Secret, Timestamp};

use super::*;

/// `-put -p` keeps each local file's time and mode.
fn on_hdfs(cluster: &Cluster, name: &str, kind: ResourceKind, visibility: Visibility) -> Result<LocalResource> {
    let url = ResourceUrl::parse(&format!("hdfs:///in/{name}")).context("no URL")?;
    Ok(LocalResource { url, ..resource(&cluster.folder().join("in").join(name), kind, visibility)? })
}

fn upload_inputs(cluster: &Cluster) -> Result<()> {
    let numbers: String = (1..=500_000).map(|number| format!("{number}\n")).collect();
    cluster.scratch.write("in/folder/numbers", numbers)?;
    cluster.scratch.write("in/folder/empty", "")?;
    fs::set_permissions(cluster.scratch.write("in/secret", "secret")?, fs::Permissions::from_mode(0o600))?;
    cluster.scratch.command("tar").args(["czf", "in/a.tgz", "-C", "in", "folder"]).succeed()?;
    cluster.scratch.command("python3").args(["-m", "zipfile", "-c", "in/a.zip", "in/folder"]).succeed()?;
    Hdfs::shell(cluster, "-D dfs.blocksize=1048576 -put -p in /")?.succeed().map(drop)
}

#[test]
fn files_come_from_hdfs_with_their_users_rights_and_logs_go_there_after_an_outage() -> Result<()> {
    let mut cluster = plan()
        .yarn("yarn.log-aggregation-enable", true)
        .yarn("yarn.nodemanager.log.retain-seconds", 0)
        .yarn("yarn.nodemanager.linux-container-executor.nonsecure-mode.local-user", "nobody")
        .site(|site| site.set("hdfs-site.xml", "dfs.namenode.delegation.token.always-use", true))
        .prepare()?;
    let mut hdfs = Hdfs::start(&mut cluster)?;
    upload_inputs(&cluster)?;
    cluster.restart_stopped()?;
    simulated::run(async {
        let mut job = Job::start(&cluster, "ada").await?;
        let mut spec =
            script("wc -l < plain/numbers; cmp plain/numbers tar/folder/numbers; cmp zip/folder/numbers any");
        spec = with_file(spec, "plain", &on_hdfs(&cluster, "folder", ResourceKind::File, Visibility::Private)?);
        spec = with_file(spec, "tar", &on_hdfs(&cluster, "a.tgz", ResourceKind::Archive, Visibility::Public)?);
        spec = with_file(spec, "zip", &on_hdfs(&cluster, "a.zip", ResourceKind::Archive, Visibility::Application)?);
        let numbers = on_hdfs(&cluster, "folder/numbers", ResourceKind::File, Visibility::Private)?;
        spec = with_file(spec, "any", &LocalResource { timestamp: Timestamp(0), ..numbers });
        assert_eq!(job.output(&spec).await?, "500000\n");

        let secret = on_hdfs(&cluster, "secret", ResourceKind::File, Visibility::Application)?;
        let mut reads_secret = with_file(script("cat x"), "x", &secret);
        assert_ended(&job.run(&reads_secret).await?, -1000, "user=ada");
        let mut fetch_token = cluster.java(Bundle::Hdfs, "org.apache.hadoop.hdfs.tools.DelegationTokenFetcher")?;
        fetch_token.args(["--renewer", "yarn", "token"]).succeed()?;
        reads_secret.credentials = Secret(fs::read(cluster.folder().join("token"))?.into());
        assert_eq!(Job::start(&cluster, "bob").await?.output(&reads_secret).await?, "secret");

        // A name node that takes connections and answers nothing is the outage that could hang a node.
        cluster.configure_node(0, |site| site.core("ipc.client.rpc-timeout.ms", 500))?;
        cluster.nodes[0].daemon.stop()?;
        cluster.restart_stopped()?;
        wait_for("the node", || Ok(node_get(&cluster, "/ws/v1/node/info").ok()))?;
        hdfs.name_node.signal(Signal::STOP)?;
        reads_secret.credentials = Secret::default();
        assert_ended(&job.run(&reads_secret).await?, -1000, "Timed out");
        hdfs.name_node.kill()?;
        assert_ended(&job.run(&reads_secret).await?, -1000, "cannot fetch hdfs:///in/secret");
        job.client.kill(job.id).await?;
        let id = job.id.to_string();
        wait_until("the failure to show", || {
            Ok(cluster.application(&id)?["logAggregationStatus"] == "RUNNING_WITH_FAILURE")
        })?;
        assert!(job.logs.exists());
        cluster.configure_node(0, |site| site.core("ipc.client.rpc-timeout.ms", 120_000))?;
        cluster.nodes[0].daemon.stop()?;
        hdfs.restart_stopped()?;
        cluster.restart_stopped()?;
        wait_until_gone(&job.logs)?;
        wait_until("the success to show", || Ok(cluster.application(&id)?["logAggregationStatus"] == "SUCCEEDED"))?;
        let read = cluster.yarn(&format!("logs -applicationId {id}"))?.succeed()?;
        assert!(read.says("LogContents:\n500000\n"), "{read}");
        let read = cluster.heddle()?.args(["logs", &id, "--tail", "4"]).succeed()?;
        assert!(read.stdout.ends_with(" stdout <==\n000\n"), "{read}");
        Ok(())
    })
}
