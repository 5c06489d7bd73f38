//! Which logs are aggregated, and reading those of stock nodes.

use heddle_compat::{Run, Site};
use heddle_model::LogAggregation;

use super::*;

const POLICIES: &str = "org.apache.hadoop.yarn.server.nodemanager.containermanager.logaggregation";

fn aggregating(plan: Plan) -> Plan {
    plan.yarn("yarn.log-aggregation-enable", true).yarn("yarn.nodemanager.remote-app-log-dir", "${hadoop.tmp.dir}/logs")
}

async fn kill_and_aggregate(cluster: &Cluster, job: &Job) -> Result<()> {
    job.client.kill(job.id).await?;
    wait_until("the upload", || Ok(cluster.application(&job.id.to_string())?["logAggregationStatus"] == "SUCCEEDED"))
}

/// The lines that containers wrote, sorted.
fn lines(cluster: &Cluster, job: &Job) -> Result<Vec<String>> {
    let printed = cluster.heddle()?.args(["logs", &job.id.to_string()]).succeed()?.stdout;
    let mut lines: Vec<_> = printed.lines().filter_map(|line| line.strip_prefix("- ")).map(str::to_owned).collect();
    lines.sort();
    Ok(lines)
}

#[test]
fn policies_choose_containers_and_patterns_choose_files() -> Result<()> {
    let mut cluster = aggregating(plan())
        .yarn("yarn.nodemanager.log.retain-seconds", 0)
        .yarn("yarn.nodemanager.log-aggregation.roll-monitoring-interval-seconds", 1)
        .yarn(
            "yarn.nodemanager.log-aggregation.policy.class",
            format!("{POLICIES}.FailedContainerLogAggregationPolicy"),
        )
        .start()?;
    simulated::run(async {
        let mut by_default = Job::start(&cluster, "ada").await?;
        for status in [0, 3, 143] {
            by_default.run(&script(&format!("echo - {status}; exit {status}"))).await?;
        }

        let own = LogAggregation {
            policy_class: Some(format!("{POLICIES}.AllContainerLogAggregationPolicy")),
            exclude: Some("^private".to_owned()),
            rolled_include: Some(r"\.\d+$".to_owned()),
            ..LogAggregation::default()
        };
        let mut job = Job::start_with(&cluster, "ada", |submission| submission.log_aggregation = Some(own)).await?;
        let writes = "cd $LOG_DIRS; echo - open; echo - private > private; echo - rolled > new; mv new log.1";
        let id = job.launch(&script(&format!("{writes}; touch done; sleep 600"))).await?;
        wait_until("the files", || Ok(job.log_path(id, "done").exists()))?;
        wait_until_gone(&job.log_path(id, "log.1"))?;
        assert_eq!(job.log(id, "stdout"), "- open\n");
        let ended = job.run(&script("true")).await?.id;
        wait_until_gone(&job.logs.join(ended.to_string()))?;

        cluster.nodes[0].daemon.kill()?;
        cluster.restart_stopped()?;
        for (job, expected) in [(&by_default, &["3"][..]), (&job, &["open", "rolled"])] {
            kill_and_aggregate(&cluster, job).await?;
            wait_until_gone(&job.logs)?;
            assert_eq!(lines(&cluster, job)?, expected);
        }
        Ok(())
    })
}

fn writing_ifiles(site: &mut Site) -> &mut Site {
    let class = "org.apache.hadoop.yarn.logaggregation.filecontroller.ifile.LogAggregationIndexedFileController";
    site.yarn("yarn.log-aggregation.file-formats", "IFile")
        .yarn("yarn.log-aggregation.file-controller.IFile.class", class)
}

#[test]
fn stock_nodes_logs_are_read_live_and_in_both_formats_and_damage_is_named() -> Result<()> {
    let mut cluster = aggregating(Plan::new(Product::Heddle).nodes(0))
        .yarn("yarn.nodemanager.resource.memory-mb", 1024)
        .yarn("yarn.nodemanager.log-aggregation.compression-type", "gz")
        .add_node(Product::Stock, |site| site)
        .add_node(Product::Stock, writing_ifiles)
        .start()?;
    simulated::run(async {
        let mut job = Job::start(&cluster, "ada").await?;
        let ids = [job.grant(1024).await?, job.grant(1024).await?];
        for id in ids {
            job.master.launch(id, &command("(seq 100000; echo - $NM_PORT; exec sleep 600)")).await?;
        }
        wait_until("the output", || {
            Ok(cluster.container_logs(&job.id.to_string(), "stdout").matches('-').count() == 2)
        })?;
        let ports = Vec::from_iter(cluster.nodes.iter().map(|node| node.port.number().to_string()));
        let mut expected = ports.clone();
        expected.sort();
        assert_eq!(lines(&cluster, &job)?, expected);
        let mut tail = cluster.heddle()?;
        let tail = tail.args(["logs", &ids[0].to_string(), "--file", "stdout", "--tail", "15"]).succeed()?.stdout;
        assert!(ports.iter().any(|port| tail == format!("100000\n- {port}\n")), "{tail}");

        kill_and_aggregate(&cluster, &job).await?;
        cluster.nodes.iter_mut().try_for_each(|node| node.daemon.kill())?;
        assert_eq!(lines(&cluster, &job)?, expected);
        for id in ids {
            let own = cluster.heddle()?.args(["logs", &id.to_string(), "--file", "stdout"]).succeed()?.stdout;
            assert_eq!(own.lines().count(), 100_001);
        }

        let folder = cluster.folder().join(format!("tmp/logs/ada/bucket-logs-tfile/0001/{}", job.id));
        let mut files = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
        let file = files.find(|path| path.to_string_lossy().ends_with(&ports[0])).context("there is no TFile")?;
        fs::File::options().write(true).open(&file)?.set_len(1000)?;
        let read = cluster.heddle()?.args(["logs", &job.id.to_string()]).finish()?;
        let complaint = format!("{}: the aggregated log is damaged", file.display());
        assert!(!read.status.success() && read.says(&complaint) && read.says(&format!("- {}\n", ports[1])), "{read}");
        Ok(())
    })
}
